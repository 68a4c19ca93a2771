from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import binary_network, chain, reversals
from online.examples import NAMES, TRIALS, assert_same, example

from fasthgf import Network
from fasthgf.model import DivergenceWarning


@pytest.mark.parametrize("name", NAMES)
def test_steps_equal_one_run(name):
    whole, data, steps = example(name)
    stepped = example(name)[0]
    for value, time_step in zip(data, steps, strict=True):
        stepped.step(value, time_step)
    assert_same(stepped.last_attributes, whole.input_data(data, steps).last_attributes, 1e-13)


@given(st.sampled_from(NAMES[:-1]), st.lists(st.integers(0, TRIALS), max_size=8), st.booleans())
def test_any_split_equals_one_run(name, cuts, peek):
    whole, data, steps = example(name)
    pieces, top = example(name)[0], whole.n_nodes - 1
    means = []
    for start, end in pairwise([0, *sorted(cuts), TRIALS]):
        if end - start <= 2:
            for trial in range(start, end):
                means += list(pieces.step(data[trial], steps[trial]).node_trajectories[top]["mean"])
        else:
            pieces.input_data(data[start:end], steps[start:end], resume=True)
            means += list(pieces.node_trajectories[top]["mean"])
        if peek:
            pieces.predict_next(), pieces.last_attributes
    whole.input_data(data, steps)
    np.testing.assert_allclose(means, whole.node_trajectories[top]["mean"], 1e-13, 1e-13)
    assert_same(pieces.last_attributes, whole.last_attributes, 1e-13)


@pytest.mark.parametrize("options", [{"backend": "jax"}, {"dtype": "float32"}])
def test_steps_on_jax_and_in_single_precision(options):
    if "backend" in options:
        pytest.importorskip("jax")
    whole, stepped, data = binary_network(), binary_network(**options), reversals(8)
    for value in data:
        stepped.step(value)
    tolerance = 1e-5 if "dtype" in options else 1e-12
    assert_same(stepped.last_attributes, whole.input_data(data).last_attributes, tolerance)


@pytest.mark.parametrize(
    "value",
    [1, True, np.int64(1), np.True_, np.float32(1), [1], (1.0,), np.ones(1), np.ones((1, 1))],
)
def test_a_value_may_have_any_numeric_type(value):
    stepped = binary_network().step(0).step(value, np.int8(2))
    assert_same(stepped.last_attributes, binary_network().step(0.0).step(1.0, 2.0).last_attributes)


@pytest.mark.parametrize("gap", [None, np.nan, np.ma.masked, np.ma.array([1.0], mask=True)])
def test_a_gap_lets_time_pass(gap):
    beliefs = chain().step(1.0).step(gap).last_attributes
    assert beliefs[0]["observed"] == 0
    assert beliefs[1]["precision"] == beliefs[1]["expected_precision"]


@pytest.mark.parametrize("mask", [[1, 0], np.array([True, False])])
def test_a_mask_hides_a_filler(mask):
    masked = example("curved")[0].step([0.1, 0.2]).step([0.3, 1e6], observed=mask)
    gap = example("curved")[0].step([0.1, 0.2]).step([0.3, None])
    assert masked.last_attributes[2]["mean"] == gap.last_attributes[2]["mean"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2,), "0 or 1"),
        ((np.inf,), "0 or 1"),
        (("yes",), "not a number"),
        (([1, 0],), "shape"),
        (([[1], [0]],), "resume=True"),
        ((1, -1), "time_step"),
        ((1, None), "time_step"),
        ((1, 1, 0.5), "observed"),
    ],
)
def test_bad_input_changes_nothing(arguments, message):
    for network in binary_network(), binary_network().step(1):
        before = network.predict_next()
        with pytest.raises(ValueError, match=message):
            network.step(*arguments)
        assert_same(network.predict_next(), before)


def test_a_row_with_two_categories_is_refused():
    with pytest.raises(ValueError, match="value"):
        example("categorical")[0].step([1, 0, 0]).step([1, 1, 0])


@pytest.mark.parametrize("name", NAMES)
def test_predict_next_is_what_the_next_trial_predicts(name):
    network, data, _ = example(name)
    last = network.input_data(data[:8]).last_attributes
    predicted = network.predict_next(2.5)
    assert network.last_attributes is last
    after = network.step(data[8], 2.5).last_attributes
    for node, beliefs in after.items():
        for key in {"expected_mean", "expected_precision", "expected_means"} & beliefs.keys():
            np.testing.assert_allclose(predicted[node][key], beliefs[key], 1e-12)


def test_edits_of_the_last_attributes_are_followed():
    def edited(network):
        network.last_attributes[1]["tonic_volatility"] = 0.0
        network.step(2.0)
        for node, key in (1, "value_coupling_children"), (0, "value_coupling_parents"):
            network.last_attributes[node][key][0] = 0.5
        return network.step(3.0).last_attributes

    stepped = edited(chain().step(1.0))
    assert stepped[0]["expected_mean"] == stepped[1]["expected_mean"] / 2
    assert stepped[1]["tonic_volatility"] == 0
    assert_same(stepped, edited(chain().input_data([1.0])))


def test_what_was_handed_out_does_not_move():
    network = chain().step(1.0)
    earlier = network.last_attributes
    mean = float(earlier[1]["mean"])
    assert network.step(5.0).last_attributes[1]["mean"] > earlier[1]["mean"] == mean


def test_later_nodes_and_options_apply():
    network = chain().step(1.0)
    before = network.last_attributes[1]["mean"]
    network.add_nodes(volatility_children=1, mean=2.0)
    assert network.step(9.0).last_attributes[1]["expected_mean"] == before
    assert network.last_attributes[2]["mean"] > 2
    network.max_posterior_precision = 3.0
    assert network.step(9.0).last_attributes[1]["precision"] == 3


def test_divergence_is_reported_once_with_its_trial():
    data = [None, None, 300.0, 0.0, 0.0]

    def build():
        return chain(volatility_updates="standard").add_nodes(volatility_children=1)

    with pytest.warns(DivergenceWarning):
        wanted = build().input_data(data).divergence
    network = build()
    with pytest.warns(DivergenceWarning) as caught:
        for value in data:
            network.step(value)
    assert len(caught) == 1
    assert network.divergence == wanted


def test_custom_steps_run_online():
    pytest.importorskip("jax")

    def count(attributes, node_idx, inputs):
        attributes[-1]["count"] = attributes[-1]["count"] + 1
        return attributes, inputs

    network = chain()
    network.attributes[-1]["count"] = 0
    network.step(1.0)
    network.action_steps = ((0, count),)
    assert network.step(1.0).step(1.0).last_attributes[-1]["count"] == 2
    assert network.predict_next()[0]["expected_mean"] == network.last_attributes[1]["mean"]


def test_steps_can_be_differentiated():
    jax = pytest.importorskip("jax")

    def belief(value):
        return chain(1.0).step(value).predict_next()[1]["expected_mean"]

    assert jax.grad(belief)(1.0) == pytest.approx(belief(1.0), rel=1e-5)


def test_an_empty_network_says_what_to_add():
    with pytest.raises(ValueError, match="add_nodes"):
        Network().step(1.0)
