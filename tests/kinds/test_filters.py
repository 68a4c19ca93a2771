import pickle

import numpy as np
import pytest
from kinds.sources import SOURCES, filter_of
from scipy import stats

from fasthgf import Model, Network


@pytest.mark.parametrize("name", ["normal", "poisson", "von-mises"])
def test_one_level_makes_the_statistics_follow_their_trackers(name):
    network = filter_of(name, learning="hgf-1").input_data(SOURCES[name].draw(50))
    paths = network.node_trajectories
    trackers = [paths[node]["mean"] for node in range(2, network.n_nodes, 2)]
    np.testing.assert_allclose(paths[0]["xis"], np.transpose(trackers), atol=1e-12)


def test_the_driven_rate_rises_after_a_change_and_falls_while_stable(backend):
    data = np.random.default_rng(0).poisson(np.repeat([30.0, 5.0], 200))
    network = filter_of("poisson", backend, learning="hgf-2", xis=[30.0])
    network.attributes[1]["precision"] = 1 / 30
    network.attributes[3]["tonic_volatility"] = -1.0
    rate = 1 / (1 + network.input_data(data).node_trajectories[0]["nus"])
    before, after, later = rate[180:200].mean(), rate[200:220].max(), rate[380:].mean()
    assert after > 2 * before
    assert later < after / 2


def test_several_driven_filters_come_first_and_fill_from_the_last():
    network = Network().add_nodes(kind="ef-state", n_nodes=2, learning="hgf-1")
    assert [lists.value_parents for lists in network.edges[:2]] == [(6, 8), (2, 4)]


def test_options_may_come_in_node_parameters_and_survive_a_pickle():
    options = {"distribution": "categorical", "n_categories": 3, "nus": 1}
    network = pickle.loads(pickle.dumps(Network().add_nodes("ef-state", node_parameters=options)))
    assert "distribution" not in network.attributes[0]
    assert network.attributes[0]["dimension"] == 3
    np.testing.assert_allclose(
        network.input_data([2]).last_attributes[0]["xis"], [1 / 6, 1 / 6, 2 / 3]
    )


def log_normal(backend="auto", **options):
    def log_density(x, xis):
        variance = xis[1] - xis[0] ** 2
        return (
            -np.log(x) - (np.log(2 * np.pi * variance) + (np.log(x) - xis[0]) ** 2 / variance) / 2
        )

    return Network(backend=backend).add_nodes(
        kind="ef-state",
        sufficient_statistics=lambda x: [np.log(x), np.log(x) ** 2],
        log_density=log_density,
        xis=[0.0, 1.0],
        **options,
    )


def test_own_statistics_equal_the_built_in_family_of_the_transformed_data(backend):
    data = np.exp(SOURCES["normal"].draw(30))
    own = log_normal(backend).input_data(data).node_trajectories[0]
    normal = filter_of("normal").input_data(np.log(data)).node_trajectories[0]
    np.testing.assert_allclose(own["xis"], normal["xis"])
    np.testing.assert_allclose(own["surprise"], normal["surprise"] + np.log(data))
    assert own["surprise"][0] == pytest.approx(-stats.lognorm(1).logpdf(data[0]))
    assert Model(log_normal(backend)).log_likelihood({}, data) == pytest.approx(
        -own["surprise"].sum()
    )


def test_own_statistics_refuse_data_outside_their_support():
    with pytest.raises(ValueError, match="finite sufficient statistics, but row 1"):
        log_normal().input_data([1.0, -1.0])
    with pytest.raises(ValueError, match=r"within its support.* row 2"):
        log_normal(support=lambda x: x < 10).input_data([1.0, np.nan, 11.0])


def test_own_statistics_of_a_vector_need_no_density():
    network = Network().add_nodes(
        kind="ef-state", dimension=2, sufficient_statistics=lambda x: x[0] * x[1], nus=1
    )
    network.input_data([[2, 3], [1, 5]])
    np.testing.assert_array_equal(network.distribution_parameters()["xis"], [[3], [4]])
    with pytest.raises(ValueError, match="predictive density"):
        Model(network).log_likelihood({}, [[2, 3]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distribution": "poison"}, "Did you mean 'poisson'"),
        ({"learning": "hgf2"}, "Did you mean 'hgf-2'"),
        ({"dimension": 2}, "multivariate-normal"),
        ({"distribution": "dirichlet"}, "dimension from 2 to 100"),
        ({"distribution": "multivariate-normal", "dimension": 10**6}, "dimension from 1 to 100"),
        ({"xis": [0.0]}, "xis of node 1 must be 2 numbers"),
        ({"nus": -1}, "nus of node 1 must be"),
        ({"value_parents": 0}, "takes no parents"),
        ({"value_parents": 0, "learning": "hgf-1"}, "already has all its 2 value parents"),
        ({"sufficient_statistics": np.sort, "distribution": "beta"}, "not both"),
        ({"sufficient_statistics": float}, "'float' cannot be traced"),
        ({"sufficient_statistics": abs, "log_density": max}, "Give them as xis"),
        ({"sufficient_statistics": abs, "support": lambda x: [x, x]}, "support must return one"),
    ],
)
def test_bad_options_raise_and_change_nothing(options, message):
    network = Network().add_nodes()
    with pytest.raises(ValueError, match=message):
        network.add_nodes(kind="ef-state", **options)
    assert network.edges == Network().add_nodes().edges
    assert network.attributes == Network().add_nodes().attributes


def test_a_filter_built_under_jax_grad():
    jax = pytest.importorskip("jax")
    data = SOURCES["exponential"].draw(20)

    def log_likelihood(nus):
        network = filter_of("exponential", nus=nus).input_data(data)
        return -network.node_trajectories[0]["surprise"].sum()

    _, slopes = Model(filter_of("exponential")).value_and_grad({"x_0_nus": 4.0}, data)
    assert jax.grad(log_likelihood)(4.0) == pytest.approx(slopes["x_0_nus"], rel=1e-4)


def test_the_surprise_can_be_left_out():
    data = SOURCES["multivariate-normal"].draw(10)
    whole, lean = (
        filter_of("multivariate-normal", **options).input_data(data).node_trajectories[0]
        for options in ({}, {"log_density": False})
    )
    assert whole.keys() - lean.keys() == {"surprise"}
    np.testing.assert_array_equal(whole["xis"], lean["xis"])
