"""Users' own steps, loops and graph edits."""

import copy
import math
import pickle
import subprocess
import sys
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from networks import binary_network, chain, reversals

from fasthgf import Cohort, Model, Network
from fasthgf.typing import AdjacencyLists
from fasthgf.utils import add_parent, beliefs_propagation, remove_node

jax = pytest.importorskip("jax")
jnp = jax.numpy

from fasthgf.jax_scopes import enable_x64  # noqa: E402

U = reversals(30, period=10)


def assert_same(ours, expected, tolerance=1e-11):
    """Every built-in attribute of `expected` is in `ours`."""
    for node, values in expected.items():
        for key, value in values.items():
            jax.tree.map(
                partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance, err_msg=key),
                ours[node][key],
                value,
            )


def count(attributes, node_idx, edges):
    attributes[-1]["count"] += attributes[node_idx]["mean"]
    return attributes


def counting(network):
    network.attributes[-1]["count"] = 0
    _, _, sequence = network.get_network()
    network.update_sequence = sequence._replace(post_update_steps=((0, count),))
    return network


def test_own_step_leaves_the_beliefs_alone():
    data = np.where(np.arange(30) % 7 == 3, np.nan, U), np.linspace(0, 2, 30)
    network = counting(binary_network())
    network.attributes[1]["name"] = "tendency"
    with enable_x64(False):
        network.input_data(U).input_data(*data, missing_inputs="skip")
    expected = binary_network().input_data(*data, missing_inputs="skip")
    assert_same(network.node_trajectories, expected.node_trajectories)
    assert_same(network.last_attributes, expected.last_attributes)
    np.testing.assert_array_equal(network.node_trajectories[-1]["count"], np.nancumsum(data[0]))
    assert network.attributes[-1]["count"] == 0
    assert type(network.last_attributes[1]["name"]) is str
    assert pickle.loads(pickle.dumps(network)).update_sequence == network.update_sequence
    assert len(copy.deepcopy(network).to_pandas()) == 30


def test_jitted_step_reads_edges_with_extra_fields():
    class Causal(NamedTuple):
        node_type: int
        value_parents: tuple
        volatility_parents: tuple
        value_children: tuple
        volatility_children: tuple
        coupling_fn: tuple
        causal_children: tuple

    @partial(jax.jit, static_argnames=("node_idx", "edges"))
    def learn(attributes, node_idx, edges):
        (child,) = edges[node_idx].causal_children
        own = attributes[node_idx]
        own["causal"] = own["causal"].at[0].add(attributes[child]["mean"])
        return attributes

    network = chain()
    network.attributes[1]["causal"] = np.array([0.5])
    network.edges = (network.edges[0], Causal(*network.edges[1], (0,)))
    sequence = network.create_belief_propagation_fn().update_sequence
    network.update_sequence = sequence._replace(update_steps=(*sequence.update_steps, (1, learn)))
    network.create_belief_propagation_fn().input_data(U)
    np.testing.assert_allclose(network.node_trajectories[1]["causal"][:, 0], 0.5 + np.cumsum(U))


def test_action_step_chooses_the_observation():
    def act(attributes, inputs, node_idx):
        _, observed, time_step, key = inputs
        choice = jax.random.bernoulli(key, attributes[node_idx]["expected_mean"])
        attributes[-1]["choice"] = choice
        return attributes, ((choice,), observed, time_step, key)

    network = binary_network()
    network.attributes[-1]["choice"], network.action_steps = 0, ((0, act),)

    def run(seed):
        return network.input_data(np.full(30, 0.3), rng_keys=jax.random.key(seed)).node_trajectories

    first, other, again = run(0), run(1), run(0)
    choices = first[-1]["choice"]
    assert (choices == again[-1]["choice"]).all() and (choices != other[-1]["choice"]).any()
    assert_same(first, binary_network().input_data(choices).node_trajectories)


def test_step_may_change_a_parameter_before_the_prediction():
    def steer(attributes, node_idx, edges, values_tuple):
        attributes[node_idx]["tonic_drift"] = values_tuple[0]
        return attributes

    network = chain()
    network.update_sequence = network.get_network()[2]._replace(pre_prediction_steps=[(1, steer)])
    parent = network.input_data(U).node_trajectories[1]
    np.testing.assert_allclose(parent["expected_mean"][1:], parent["mean"][:-1] + U[1:])


def test_python_loop_and_lax_scan_equal_a_run():
    network = binary_network()
    expected = binary_network().input_data(U)
    attributes, edges, sequence = network.get_network()
    for value in U:
        inputs = np.array([value]), np.ones(1), np.ones(1), None
        attributes, _ = beliefs_propagation(attributes, inputs, sequence, edges, network.input_idxs)
    assert_same(attributes, expected.last_attributes)
    assert network.attributes[1]["mean"] == 0
    with enable_x64(False):
        inputs = (U[:, None],), (np.ones(30, int),), np.ones(30), None
        _, paths = jax.lax.scan(network.scan_fn, network.attributes, inputs)
    assert_same(paths, expected.node_trajectories, 1e-4)


def test_built_in_steps_are_ordinary_functions():
    attributes, edges, sequence = chain(input_precision=1.0).get_network()
    attributes[1]["mean"], attributes[-1]["time_step"] = 2.0, 1.0
    for node, step in sequence.prediction_steps:
        attributes = step(attributes=attributes, node_idx=node, edges=edges)
    assert attributes[0]["expected_mean"] == 2.0
    assert attributes[1]["expected_precision"] == pytest.approx(1 / (1 + math.exp(-4)))


def test_generative_and_deprived_trials():
    attributes, edges, sequence = chain(input_precision=1.0).get_network()

    def trial(key, observations):
        inputs = None, None, 1.0, key
        return beliefs_propagation(attributes, inputs, sequence, edges, (0,), observations)[0][0]

    draws = jax.vmap(lambda key: trial(key, "generative"))(
        jax.random.split(jax.random.key(0), 4000)
    )
    assert draws["mean"].var() == pytest.approx(2 + math.exp(-4), rel=0.08)
    attributes[0]["mean"] = 0.7
    assert trial(None, "deprived")["mean"] == 0.7


def test_custom_sequence_switches_between_branches():
    network = chain()
    _, _, learning = network.get_network()
    chosen = np.arange(30) % 3 == 0
    network.input_custom_sequence((learning, learning._replace(update_steps=())), chosen, U)
    means = network.node_trajectories[1]["mean"]
    # Without its posterior, the parent keeps even its precision, as if the trial were skipped.
    expected = chain().input_data(U, observed=~chosen, missing_inputs="skip").node_trajectories
    np.testing.assert_allclose(means, expected[1]["mean"], atol=1e-12)
    with pytest.raises(ValueError, match="from 0 to 0, but row 0"):
        network.input_custom_sequence((learning,), chosen, U)


def test_graph_edits_between_trials_keep_beliefs():
    network = chain().input_data(U)
    belief = network.last_attributes[1]["mean"]
    network.attributes, network.edges = add_parent(
        network.last_attributes, network.edges, 1, "volatility", 0.5
    )
    attributes, edges, sequence = network.get_network()
    attributes, _ = beliefs_propagation(
        attributes, ((1.0,), (1,), 1.0, None), sequence, edges, (0,)
    )
    assert attributes[1]["expected_mean"] == belief and attributes[2]["mean"] != 0.5
    network.attributes, network.edges = remove_node(attributes, edges, 2)
    assert network.input_data(U).node_trajectories[1]["expected_mean"][0] == attributes[1]["mean"]


def test_sequences_follow_the_network_or_are_kept():
    network = chain()
    assert network.update_sequence is None and network.scan_fn is None
    assert len(network.input_data(U).update_sequence.prediction_steps) == 2
    assert len(network.add_nodes(volatility_children=1).update_sequence.prediction_steps) == 3
    other = binary_network(backend="rust")
    other.update_sequence = binary_network().get_network()[2]
    other.volatility_updates = "eHGF"
    expected = binary_network(volatility_updates="eHGF").input_data(U)
    assert_same(other.input_data(U).last_attributes, expected.last_attributes)
    with pytest.warns(UserWarning, match=r"no step for the nodes \[2\]"):
        counting(chain()).add_nodes(volatility_children=1).input_data(U[:0])


def test_divergence_is_reported():
    def spoil(attributes, node_idx, edges):
        attributes[node_idx]["mean"] = jnp.where(attributes[0]["mean"] > 1, jnp.nan, 0.0)
        return attributes

    network = chain()
    network.update_sequence = network.get_network()[2]._replace(post_update_steps=((1, spoil),))
    with pytest.warns(RuntimeWarning, match="node 1 became invalid .* trial 2"):
        network.input_data([0, 1, 2, 0])


def test_mistakes_are_named():
    def run(step, backend="auto"):
        network = chain(backend=backend)
        network.update_sequence = network.get_network()[2]._replace(post_update_steps=step)
        network.input_data(U)

    with pytest.raises(ValueError, match=r"backend='rust' cannot run custom .* backend='jax'"):
        run(((0, count),), "rust")
    with pytest.raises(TypeError, match="pairs"):
        run((0, count))
    with pytest.raises(ValueError, match="node 5"):
        run(((5, count),))
    with pytest.raises(TypeError, match="must return the attributes"):
        run(((0, lambda **_: None),))
    with pytest.raises(ValueError, match=r"attributes\[-1\]\['new'\]"):
        run(((0, lambda attributes, **_: attributes | {-1: attributes[-1] | {"new": 1}}),))
    attributes, edges, sequence = binary_network().get_network()
    with pytest.raises(ValueError, match="0 or 1"):
        beliefs_propagation(attributes, ((2,), (1,), 1, None), sequence, edges, (0,))


def test_model_honours_own_steps():
    def flip(attributes, inputs, node_idx):
        values, *rest = inputs
        return attributes, ((jnp.abs(attributes[-1]["flipped"] - values[0]),), *rest)

    network = binary_network(levels=2)
    network.attributes[-1]["flipped"], network.action_steps = 1.0, ((0, flip),)
    params = {"x_1_tonic_volatility": [[-3.0], [-1.0], [np.nan]], "inverse_temperature": 2.0}
    series, resets = [U, U[:11]], [np.arange(30) == 12, np.zeros(11)]
    ours, plain = (Model(net, "unit_square_sigmoid") for net in (network, binary_network(levels=2)))
    cohort = Cohort(series, series, resets=resets)
    flipped = Cohort([1 - u for u in series], series, resets=resets)
    (value, slopes), (expected, expected_slopes) = (
        ours.value_and_grad(params, cohort),
        plain.value_and_grad(params, flipped),
    )
    np.testing.assert_allclose(value, expected, rtol=1e-11)
    for name in params:
        np.testing.assert_allclose(slopes[name][:2], expected_slopes[name][:2], rtol=1e-9)
    network.attributes[-1]["flipped"] = 0.0
    np.testing.assert_allclose(
        ours.trajectories({}, cohort)["x_1_mean"], plain.trajectories({}, cohort)["x_1_mean"]
    )


def curved(function, **options):
    return (
        Network(**options).add_nodes().add_nodes(value_children=0, coupling_fn=function, mean=0.2)
    )


@jax.custom_jvp
def opaque_tanh(x):
    return jnp.tanh(x)


opaque_tanh.defjvps(lambda tangent, y, _: tangent * (1 - y**2))


def test_untraceable_coupling_runs_on_jax_alone():
    expected = curved("tanh").input_data(U).node_trajectories
    assert_same(curved(opaque_tanh).input_data(U).node_trajectories, expected)
    params = {"x_1_tonic_volatility": np.array([-3.0, -2.0])}
    ours, named = (Model(curved(g)).log_likelihood(params, U) for g in (opaque_tanh, "tanh"))
    np.testing.assert_allclose(ours, named, rtol=1e-11)
    with pytest.raises(ValueError, match=r"'opaque_tanh' cannot be traced.*backend='jax'"):
        curved(opaque_tanh, backend="rust").input_data(U)
    with pytest.raises(ValueError, match=r"np\.exp for math\.exp"):
        curved(math.exp).input_data(U)


def test_coupling_may_hold_a_tracer():
    def last_mean(gain):
        return curved(lambda x: jnp.tanh(gain * x)).input_data(U).last_attributes[1]["mean"]

    with enable_x64(True):
        slope = jax.grad(last_mean)(0.8)
    assert slope == pytest.approx((last_mean(0.8 + 1e-6) - last_mean(0.8 - 1e-6)) / 2e-6, rel=1e-6)


def test_edges_are_hashable():
    assert hash(curved(jnp.tanh).edges) and isinstance(chain().edges[0], AdjacencyLists)


def test_without_jax():
    script = """
import sys
sys.modules["jax"] = None
import numpy as np, pytest
from fasthgf import Model, Network
from fasthgf.utils import beliefs_propagation
net = Network().add_nodes().add_nodes(value_children=0, coupling_fn=np.tanh).input_data([0.5])
attributes, edges, sequence = net.get_network()
after, _ = beliefs_propagation(attributes, ([0.5], [1], 1, None), sequence, edges, (0,))
assert after[1]["mean"] == pytest.approx(net.last_attributes[1]["mean"])
assert np.isfinite(Model(net).value_and_grad({"x_1_mean": 0.1}, [0.5])[1]["x_1_mean"])
net.backend = "jax"
with pytest.raises(ImportError, match="pip install jax"):
    net.input_data([0.5])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
