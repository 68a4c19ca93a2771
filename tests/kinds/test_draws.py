import numpy as np
import pytest
from kinds.sources import SOURCES, filter_of
from scipy import stats

from fasthgf import Model, Network
from fasthgf.priors import LogNormal

FURTHER = [
    ("poisson", {"rate": 0.2}),
    ("poisson", {"rate": 10.0}),
    ("poisson", {"rate": 800.0}),
    ("gamma", {"shape": 0.1, "rate": 3.0}),
    ("von-mises", {"mean": 3.0, "concentration": 0.05}),
    ("von-mises", {"mean": 0.3, "concentration": 900.0}),
]


@pytest.mark.parametrize(
    ("name", "truth"), [(name, source.truth) for name, source in SOURCES.items()] + FURTHER
)
def test_draws_follow_the_believed_distribution(name, truth):
    source = SOURCES[name]._replace(truth=truth)
    network = filter_of(name, xis=source.moments(**truth)).sample(40_000, rng_key=1)
    drawn = network.samples[0]["mean"][:, 0]
    filter_of(name).input_data(drawn)
    wanted = source.draw(40_000)
    weights = np.arange(1.0, source.dimension + 1)
    projected = (values.reshape(40_000, -1) @ weights for values in (drawn, wanted))
    assert stats.ks_2samp(*projected).pvalue > 1e-3


def test_categories_are_drawn_in_proportion_to_their_predictions():
    network = Network().add_nodes(kind="categorical-state", n_categories=3)
    samples = network.input_data([0, 0, 0, 1]).sample(20_000).samples
    predicted = np.array([samples[node]["expected_mean"][0, 0] for node in (1, 2, 3)])
    drawn = np.array([samples[node]["mean"][:, 0] for node in (1, 2, 3)])
    assert (drawn.sum(axis=0) == 1).all()
    np.testing.assert_allclose(drawn.mean(axis=1), predicted / predicted.sum(), atol=0.01)


def test_clusters_cannot_be_drawn():
    network = Network().add_nodes(kind="dp-state", batch_size=1)
    with pytest.raises(ValueError, match="dp-state"):
        network.add_nodes(kind="ef-state", value_children=0).sample(1)


@pytest.mark.parametrize("name", SOURCES)
def test_a_fit_recovers_the_pseudo_count_that_made_the_data(name):
    source = SOURCES[name]
    network = filter_of(name, nus=60.0, xis=source.moments(**source.truth))
    data = network.sample(12, np.ones(400), rng_key=3).samples[0]["mean"]
    model = Model(network, priors={"x_0_nus": LogNormal(3.0, sd=2.0)})
    estimates = [model.fit(series).params["x_0_nus"] for series in data]
    assert np.median(estimates) == pytest.approx(60.0, rel=0.35)
