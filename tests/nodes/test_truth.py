"""The filter against closed forms, quadrature and symmetries."""

import numpy as np
import pytest
from networks import SCHEMES, binary_network, chain, reversals
from numpy.testing import assert_allclose, assert_array_equal

from fasthgf import Network, load_data
from fasthgf.model import DivergenceWarning
from fasthgf.response import binary_softmax_inverse_temperature, first_level_binary_surprise


def test_the_bundled_task_has_its_published_surprise():
    inputs, choices = load_data("binary")
    network = binary_network(2).input_data(inputs)
    surprise = network.surprise(binary_softmax_inverse_temperature, choices, 4.0)
    assert surprise.sum() == pytest.approx(138.899, abs=5e-4)


@pytest.mark.parametrize("mean_field", [False, True])
def test_a_chain_with_gaps_and_irregular_steps_is_the_kalman_filter(mean_field, backend):
    rng = np.random.default_rng(0)
    data, steps = rng.normal(size=60), rng.choice([0.0, 0.5, 1.0, 3.0], 60)
    data[rng.random(60) < 0.2] = np.nan
    network = chain(4.0, mean_field_updates=mean_field, backend=backend)
    network.attributes[1].update(tonic_volatility=-1.0, tonic_drift=0.3)
    beliefs = network.input_data(data, steps).node_trajectories[1]
    mean, variance = 0.0, 1.0
    for trial, (value, step) in enumerate(zip(data, steps, strict=True)):
        mean, variance = mean + 0.3 * step, variance + step * np.exp(-1)
        if not np.isnan(value):
            gain = variance / (variance + 0.25)
            mean, variance = mean + gain * (value - mean), (1 - gain) * variance
        assert_allclose([beliefs["mean"][trial], 1 / beliefs["precision"][trial]], [mean, variance])


def shared_volatility(children, **options):
    network = Network(**options).add_nodes(n_nodes=2, precision=100.0)
    return (
        network.add_nodes(value_children=0)
        .add_nodes(value_children=1)
        .add_nodes(volatility_children=children)
    )


@pytest.mark.parametrize("scheme", ["robust", "unbounded"])
@pytest.mark.parametrize("data", [(0.3, -0.5), (2.0, 0.1), (8.0, 10.0)])
def test_the_volatility_posterior_is_close_to_quadrature(scheme, data):
    network = shared_volatility([2, 3], volatility_updates=scheme, mean_field_updates=True)
    last = network.input_data([data]).last_attributes
    x = np.linspace(-10, 15, 5001)
    energy = -last[4]["expected_precision"] * x**2 / 2
    for child in (2, 3):
        variance = 1 + np.exp(x - 4)
        energy -= (
            np.log(variance) + (1 / last[child]["precision"] + last[child]["mean"] ** 2) / variance
        ) / 2
    weights = np.exp(energy - energy.max())
    mean = np.average(x, weights=weights)
    sd = np.sqrt(np.average((x - mean) ** 2, weights=weights))
    assert abs(last[4]["mean"] - mean) < 0.25 * sd
    assert last[4]["precision"] ** -0.5 == pytest.approx(sd, rel=0.2)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_order_of_children_is_immaterial_and_no_coupling_is_no_edge(scheme):
    data = np.random.default_rng(1).normal(size=(30, 2)) * 0.3
    one, swapped, alone, muted = (
        shared_volatility(children, volatility_updates=scheme).input_data(data).node_trajectories[4]
        for children in ([2, 3], [3, 2], [2], ([2, 3], [1.0, 0.0]))
    )
    for field in ("mean", "precision"):
        assert_allclose(one[field], swapped[field], rtol=1e-11)
        assert_allclose(alone[field], muted[field], rtol=1e-11)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_pinned_volatility_parent_equals_a_higher_tonic_volatility(scheme):
    pinned, raised = (
        chain(volatility_updates=scheme).add_nodes(volatility_children=1) for _ in range(2)
    )
    pinned.add_nodes(volatility_children=1, mean=4.0, precision=1e10, tonic_volatility=-40.0)
    raised.attributes[1]["tonic_volatility"] = 0.0
    means = [
        network.input_data([3.0, 2.0]).node_trajectories[2]["mean"] for network in (pinned, raised)
    ]
    assert_allclose(*means, rtol=1e-7)


def test_a_curved_coupling_moves_towards_the_exact_mode():
    network = (
        Network()
        .add_nodes(precision=10.0)
        .add_nodes(value_children=0, coupling_fn="sin", tonic_drift=np.pi)
    )
    last = network.input_data([0.3]).last_attributes[1]
    x = np.linspace(2, 4, 20001)
    energy = -last["expected_precision"] * (x - np.pi) ** 2 - 10 * (0.3 - np.sin(x)) ** 2
    assert last["mean"] == pytest.approx(x[energy.argmax()], abs=0.005)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("filler", [np.nan, np.inf, 1e6])
def test_nothing_is_learnt_from_a_missing_trial(scheme, filler):
    data, observed = reversals(40), np.arange(40) % 4 != 1
    network = binary_network(volatility_updates=scheme)
    masked = network.input_data(np.where(observed, data, filler), observed=observed).to_pandas()
    absent = network.input_data(np.where(observed, data, np.nan)).to_pandas()
    assert masked.drop(columns="x_0_mean").equals(absent.drop(columns="x_0_mean"))
    gaps = masked[~observed]
    for name in ("x_1_{}mean", "x_2_{}mean", "x_1_{}precision", "x_2_{}precision"):
        assert_array_equal(gaps[name.format("")], gaps[name.format("expected_")])
    assert not gaps["total_surprise"].any()


def test_a_skipped_trial_is_as_if_deleted():
    data, kept = reversals(40), np.arange(40) % 4 != 1
    skipped = binary_network().input_data(data, observed=kept, missing_inputs="skip").to_pandas()
    deleted = binary_network().input_data(data[kept]).to_pandas()
    assert_array_equal(skipped[kept].iloc[:, 2:], deleted.iloc[:, 2:])


def test_defaults_survive_reversals_and_approach_the_entropy():
    for seed in range(20):
        network = binary_network().input_data(reversals(2000, seed))
        assert network.divergence is None
        assert network.surprise(first_level_binary_surprise).mean() < 0.66
    steady = binary_network().input_data([1, 1, 1, 1, 0] * 400)
    assert 0.50 < steady.surprise(first_level_binary_surprise).mean() < 0.56


def test_a_runaway_is_reported_with_node_trial_and_remedy(backend):
    network = binary_network(volatility_updates="unbounded", backend=backend)
    with pytest.warns(DivergenceWarning, match=r"node 0 .* trial \d+.*'robust'") as caught:
        network.input_data([1, 1, 1, 1, 0] * 400)
    first = np.flatnonzero(abs(network.node_trajectories[1]["expected_mean"]) > 100)[0]
    assert (len(caught), network.divergence) == (1, (0, first, "runaway"))
    assert caught[0].filename == __file__


def test_invalid_beliefs_are_reported_even_when_nothing_is_recorded():
    network = chain(volatility_updates="standard").add_nodes(volatility_children=1)
    with pytest.warns(DivergenceWarning, match="node 2 became invalid .* trial 2"):
        network.input_data([None, None, 50.0, 0.0], record_trajectories=False)
    assert network.divergence == (2, 2, "invalid")


def test_large_offsets_lose_no_accuracy():
    data = np.random.default_rng(2).normal(size=50) * 0.01
    near, far = chain(1e4), chain(1e4)
    far.attributes[1]["mean"] = 1e6
    surprises = [
        network.input_data(values).to_pandas()["x_0_surprise"]
        for network, values in ((near, data), (far, data + 1e6))
    ]
    assert_allclose(*surprises, atol=1e-5)
    assert np.isfinite(chain().input_data([1e20, -1e20]).to_pandas()["total_surprise"]).all()


def test_single_precision_stays_close():
    single, double = (
        binary_network(dtype=dtype).input_data(reversals(300)).node_trajectories[2]["mean"]
        for dtype in (np.float32, float)
    )
    assert single.dtype == np.float32
    assert_allclose(single, double, atol=1e-4)
