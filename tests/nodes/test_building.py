"""Building and editing networks, rightly and wrongly."""

from copy import deepcopy

import numpy as np
import pytest
from networks import binary_network, chain, reversals
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from fasthgf import Network, utils

DATA = np.random.default_rng(0).normal(size=(20, 2))


def test_one_graph_built_in_three_ways_runs_identically():
    upward = (
        Network()
        .add_nodes(n_nodes=2)
        .add_nodes(value_children=([0, 1], [0.5, 2.0]), coupling_fn=(None, "tanh"))
    )
    upward.add_nodes(volatility_children=np.int64(2))
    by_edges = (
        Network().add_nodes(n_nodes=4).add_edges(2, range(2), "value", [0.5, 2.0], (None, np.tanh))
    )
    by_edges.add_edges([3], 2, "volatility")
    edited = Network().add_nodes(n_nodes=3).add_nodes(value_children=[0, 2])
    parts = utils.remove_node(edited.attributes, edited.edges, 3)
    parts = utils.add_edges(*parts, "value", 2, [0, 1], [0.5, 2], (None, "tanh"))
    edited.attributes, edited.edges = utils.add_parent(*parts, 2, "volatility", 0.0)
    first, *others = (
        network.input_data(DATA).to_pandas() for network in (upward, by_edges, edited)
    )
    for other in others:
        assert_allclose(other, first, rtol=1e-12)


def test_removing_a_node_renumbers_the_rest_and_keeps_their_strengths():
    network = (
        Network()
        .add_nodes(n_nodes=3)
        .add_nodes(value_children=([0, 1, 2], [2, 3, 4]), coupling_fn=("sin", None, "tanh"))
    )
    attributes, edges = utils.remove_node(network.attributes, network.edges, 1)
    assert edges[2][3:] == ((0, 1), None, ("sin", "tanh"))
    assert edges[1].value_parents == (2,)
    assert_array_equal(attributes[2]["value_coupling_children"], [2, 4])
    assert network.n_nodes == 4
    assert utils.get_input_idxs(edges) == (0, 1)


def test_branches_stop_at_a_parent_with_an_unlisted_child():
    edges = (
        binary_network().add_nodes().add_nodes(value_children=3).add_edges(2, 4, "volatility").edges
    )
    assert utils.list_branches([0], edges) == [0, 1]
    assert utils.list_branches([0, 3], edges) == [0, 1, 3, 4, 2]


def test_a_constant_shifts_its_child_by_its_mean():
    network = chain().add_nodes(kind="constant-state", value_children=0, mean=3.0)
    shifted = network.input_data(DATA[:, 0] + 3).node_trajectories[1]["mean"]
    assert_allclose(shifted, chain().input_data(DATA[:, 0]).node_trajectories[1]["mean"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tonic_volatilty": 1}, "Did you mean 'tonic_volatility'"),
        ({"omega": 1}, "Did you mean 'tonic_volatility'"),
        ({"kind": "continous-state"}, "Did you mean 'continuous-state'"),
        ({"precision": -1}, "precision of node 3 must be finite and above 0"),
        ({"mean": np.nan}, "mean of node 3 must be a finite number"),
        ({"mean": "high"}, "mean of node 3 holds 'high'"),
        ({"mean": [1, 2]}, "mean of node 3 must be one number"),
        ({"value_children": [1, 7]}, "names node 7"),
        ({"value_children": -1}, "at least 0"),
        ({"value_children": [1, 1]}, "already a value parent"),
        ({"value_children": ([1, 2], [1.0])}, "2 indexes but 1 strengths"),
        ({"value_children": ([1], [np.inf])}, "finite"),
        ({"value_children": (0, 1)}, "give a list"),
        ({"value_children": 3}, "cycle 3 -> 3"),
        ({"value_children": 2, "value_parents": 1}, "cycle 1 -> 3 -> 2 -> 1"),
        ({"value_children": 1, "volatility_children": 0}, "value parents only"),
        ({"value_parents": 0}, "cannot be a value parent"),
        ({"value_children": 1, "coupling_fn": "tahn"}, "Did you mean 'tanh'"),
        ({"value_children": 1, "coupling_fn": (None, None)}, "2 entries for 1 edges"),
    ],
)
def test_a_bad_node_is_refused_and_changes_nothing(arguments, message):
    network = binary_network()
    before = deepcopy(network.attributes), network.edges
    with pytest.raises(ValueError, match=message):
        network.add_nodes(**arguments)
    assert_equal((network.attributes, network.edges), before)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Network(), "no nodes"),
        (Network().add_nodes(kind="binary-state"), r"add_nodes\(value_children=0\)"),
        (
            Network().add_nodes(n_nodes=1001).add_nodes(volatility_children=range(1001)),
            "at most 1000",
        ),
    ],
)
def test_a_network_that_cannot_run_says_what_to_do(network, message):
    with pytest.raises(ValueError, match=message):
        network.input_data([1.0])


def test_edges_edited_by_hand_are_checked():
    network = chain()
    below, above = network.edges
    network.edges = (below._replace(value_parents=None), above)
    with pytest.raises(ValueError, match="one end only"):
        network.input_data([1.0])
    network.edges = (below._replace(value_children=(1,)), above._replace(value_parents=(0,)))
    with pytest.raises(ValueError, match=r"cycle: (0 -> 1 -> 0|1 -> 0 -> 1)"):
        network.input_data([1.0])


def test_options_are_checked():
    with pytest.raises(ValueError, match="Did you mean 'eHGF'"):
        Network(volatility_updates="ehgf")
    with pytest.raises(ValueError, match="precision_clipping_value"):
        Network(precision_clipping_value=0.7)
    with pytest.raises(ValueError, match="max_posterior_precision"):
        Network(max_posterior_precision=0)


def test_every_run_reads_the_current_network_and_leaves_it_unchanged():
    data, network = reversals(30), binary_network(2)
    earlier = network.input_data(data).node_trajectories
    network.add_nodes(volatility_children=1).volatility_updates = "eHGF"
    network.attributes[1]["tonic_volatility"] = np.array([-2])
    before = deepcopy(network.attributes)
    fresh = binary_network(volatility_updates="eHGF")
    fresh.attributes[1]["tonic_volatility"] = -2.0
    assert network.input_data(data).to_pandas().equals(fresh.input_data(data).to_pandas())
    assert_equal(network.attributes, before)
    assert_array_equal(earlier[1]["tonic_volatility"], np.full(30, -4.0))


def test_last_attributes_continue_a_run():
    data, network = reversals(30), binary_network()
    whole = network.input_data(data).node_trajectories[2]["mean"]
    network.attributes = network.input_data(data[:10]).last_attributes
    assert_array_equal(network.input_data(data[10:]).node_trajectories[2]["mean"], whole[10:])


def test_own_keys_are_carried_and_near_misses_are_pointed_out():
    network = chain()
    network.attributes[1]["weights"] = np.arange(3)
    network.attributes[-1]["reward"] = 2.0
    paths = network.input_data([1.0, 2.0]).node_trajectories
    assert (paths[1]["weights"].shape, paths[-1]["reward"].shape) == ((2, 3), (2,))
    for key in ("tonic_volatilty", "omega"):
        with pytest.warns(UserWarning, match="Did you mean 'tonic_volatility'"):
            assert key in Network().add_nodes(node_parameters={key: 1.0}).attributes[0]
    network.attributes[1]["Precision"] = 3.0
    with pytest.warns(UserWarning, match="Did you mean 'precision'"):
        network.input_data([1.0])


def test_attributes_edited_wrongly_are_refused_or_pointed_out():
    network = chain()
    network.attributes[0]["tonic_volatility"] = -2.0
    with pytest.warns(UserWarning, match="tonic_volatility has no effect on node 0"):
        network.input_data([1.0])
    for key, value, message in [
        ("precision", -1.0, "precision of node 1"),
        ("value_coupling_children", (2.0,), "two ends of an edge disagree"),
        ("value_coupling_children", np.ones(2), "2 strengths for 1 edges"),
    ]:
        network = chain()
        network.attributes[1][key] = value
        with pytest.raises(ValueError, match=message):
            network.input_data([1.0])


def test_an_edited_expected_mean_of_a_constant_is_not_ignored_in_silence():
    network = Network().add_nodes().add_nodes("constant-state", value_children=0)
    network.attributes[1]["mean"] = 2.0
    assert network.input_data([0.0]).node_trajectories[0]["expected_mean"] == 2
    network.attributes[1]["expected_mean"] = 3.0
    with pytest.warns(UserWarning, match="value of constant node 1 is its mean"):
        network.input_data([0.0])
