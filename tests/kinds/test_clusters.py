import numpy as np
import pytest
from scipy.stats import norm

from fasthgf import Model, Network
from fasthgf.utils import beliefs_propagation

_rng = np.random.default_rng(2)
DATA = _rng.normal(_rng.choice([-9.0, 0.0, 9.0], 60), 0.7)


def clusters(backend="auto", size=4, **options):
    return (
        Network(backend=backend)
        .add_nodes(kind="dp-state", batch_size=size, **{"alpha": 0.1, **options})
        .add_nodes(kind="ef-state", n_nodes=size, value_children=0, nus=15.0)
    )


def proposal(value, precision, means, sigmas):
    """Straight from the definition."""
    mu = np.repeat(10 * norm.ppf((np.arange(200) + 0.5) / 200), 100)
    sd = np.tile(3 * norm.ppf(0.5 + (np.arange(100) + 0.5) / 200), 200)
    means, sigmas, peak = means[:, None], sigmas[:, None], norm.pdf(0, 0, sd)
    peaks = norm.pdf(0, 0, sigmas)
    weights = norm.pdf(value, mu, sd) ** precision
    for fitness in (
        peak / (peak + norm.pdf(mu, means, sigmas).sum(axis=0)),
        (peaks / (peaks + norm.pdf(means, mu, sd))).prod(axis=0),
        norm.pdf(sd**-2, 0, 5),
    ):
        weights *= (fitness - fitness.min()) / np.ptp(fitness)
    best = np.argsort(weights)[-1000:]
    return np.average([mu[best], sd[best]], axis=1, weights=weights[best])


def test_proposals_follow_their_definition(backend):
    paths = clusters(backend, sensory_precision=1.3).input_data(DATA).node_trajectories[0]
    for trial in range(0, 20, 4):
        np.testing.assert_allclose(
            [paths["temp"][key][trial] for key in ("proposed_mean", "proposed_sigma")],
            proposal(
                DATA[trial], 1.3, paths["expected_means"][trial], paths["expected_sigmas"][trial]
            ),
            rtol=1e-10,
        )


def test_separate_sources_get_a_cluster_each():
    last = clusters().input_data(DATA, record_trajectories=False).last_attributes
    assert last[0]["n_active_cluster"] == 3
    assert sorted(last[0]["n"][:3]) == sorted(np.histogram(DATA, [-20, -4, 4, 20])[0])
    np.testing.assert_allclose(sorted(last[0]["expected_means"][:3]), [-9, 0, 9], atol=0.6)


@pytest.mark.parametrize("missing_inputs", ["predict", "skip"])
def test_every_observation_is_counted_and_filler_has_no_effect(missing_inputs):
    network, data = clusters(size=2), np.array([0, 15, np.nan, -15, 1e6])
    table = network.input_data(data, missing_inputs=missing_inputs).to_pandas()
    assert network.last_attributes[0]["n"].sum() == network.last_attributes[0]["n_total"] == 4
    network.input_data(
        np.nan_to_num(data, nan=7.0), observed=~np.isnan(data), missing_inputs=missing_inputs
    )
    assert table.equals(network.to_pandas())


def test_pieces_equal_one_run_beside_another_input():
    network = clusters().add_nodes().add_nodes(value_children=5)
    data = np.c_[DATA / 10, DATA]
    whole = network.input_data(data, input_idxs=(5, 0)).to_pandas()
    network.input_data(data[:2, ::-1]).input_data(data[2:, ::-1], resume=True)
    np.testing.assert_array_equal(network.to_pandas().iloc[:, 2:], whole.iloc[2:, 2:])
    alone = Network().add_nodes().add_nodes(value_children=0).input_data(DATA / 10)
    np.testing.assert_allclose(whole["x_6_mean"], alone.node_trajectories[1]["mean"])


def test_a_loop_of_trials_equals_one_run():
    pytest.importorskip("jax")
    attributes, edges, sequence = clusters(size=2).get_network()
    for value in DATA[:5]:
        attributes, _ = beliefs_propagation(
            attributes, ([value], [1], 1.0, None), sequence, edges, (0,)
        )
    wanted = clusters(size=2).input_data(DATA[:5]).last_attributes
    np.testing.assert_allclose(attributes[2]["xis"], wanted[2]["xis"])


def test_wrong_parents_are_refused():
    network = Network().add_nodes(kind="dp-state", batch_size=2)
    for options in {"distribution": "gamma"}, {"learning": "hgf-1"}:
        with pytest.raises(ValueError, match="normal, with a fixed nus"):
            network.add_nodes(kind="ef-state", value_children=0, **options)
    with pytest.raises(ValueError, match="already has all its 2"):
        network.add_nodes(kind="ef-state", n_nodes=3, value_children=0)
    with pytest.raises(ValueError, match="needs 2 value parents, but has 0"):
        network.input_data(DATA)
    with pytest.raises(ValueError, match="dp-state"):
        Model(clusters()).log_likelihood({}, DATA)
