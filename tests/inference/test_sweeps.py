"""Likelihoods, gradients and trajectories of many parameter sets."""

import numpy as np
import pytest
from networks import SCHEMES, binary_network, chain, reversals
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fasthgf import Cohort, Model, Network
from fasthgf.response import binary_softmax_inverse_temperature

INPUTS, CHOICES = reversals(80), reversals(80, seed=1)
GRID = {
    "x_1_tonic_volatility": np.linspace(-5, -2, 7)[:, None],
    "inverse_temperature": [0.5, 1.0, 2.0],
}


def choice_model(**options):
    return Model(binary_network(**options), "unit_square_sigmoid")


def test_a_sweep_equals_one_network_per_set(backend):
    model = choice_model(backend=backend)
    swept = model.log_likelihood(GRID, INPUTS, CHOICES)
    paths = model.trajectories(GRID, INPUTS, record=["x_2_mean", "precision"])
    assert (swept.shape, paths["x_2_mean"].shape) == ((7, 3), (7, 3, 80))
    for row, column in np.ndindex(7, 3):
        network = binary_network()
        network.attributes[1]["tonic_volatility"] = GRID["x_1_tonic_volatility"][row, 0]
        surprise = network.input_data(INPUTS).surprise(
            binary_softmax_inverse_temperature, CHOICES, GRID["inverse_temperature"][column]
        )
        assert swept[row, column] == pytest.approx(-surprise.sum(), rel=1e-12)
        assert_allclose(
            paths[1]["precision"][row, column], network.node_trajectories[1]["precision"]
        )


def test_the_likelihood_of_a_chain_is_that_of_the_joint_gaussian():
    data, times = np.random.default_rng(0).normal(size=15), np.arange(1, 16)
    covariance = 1 + np.exp(-1) * np.minimum.outer(times, times) + np.eye(15) / 4
    got = Model(chain()).log_likelihood({"x_0_precision": 4, "x_1_tonic_volatility": -1}, data)
    assert got == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(data))


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("mean_field", [False, True])
def test_gradients_in_every_parameter_match_finite_differences(scheme, mean_field):
    network = (
        Network(scheme, mean_field_updates=mean_field).add_nodes(kind="binary-state").add_nodes()
    )
    network.add_nodes(value_children=0).add_nodes(value_children=[1, 2], coupling_fn=(None, "tanh"))
    network.add_nodes(volatility_children=[1, 2, 3]).add_nodes(
        volatility_children=2, value_children=4
    )
    network.add_nodes(kind="constant-state", value_children=3, mean=0.01)
    rng, model = np.random.default_rng(3), Model(network)
    data, steps = np.c_[INPUTS[:25], rng.normal(size=25)], rng.choice([0, 0.3, 0.5], 25)
    data[rng.random((25, 2)) < 0.2] = np.nan
    names = model.parameter_names
    centre = np.array(
        [
            rng.uniform(0.2, 0.5)
            - 3 * name.endswith("tonic_volatility")
            + 2 * name.endswith("precision")
            for name in names
        ]
    )
    value, slopes = model.value_and_grad(
        dict(zip(names, centre, strict=True)), data, time_steps=steps
    )
    moved = centre + np.array([1e-6, -1e-6])[:, None, None] * np.eye(len(names))
    above, below = model.log_likelihood(
        dict(zip(names, np.moveaxis(moved, -1, 0), strict=True)), data, time_steps=steps
    )
    assert len(names) > 30 and np.isfinite(value)
    assert_allclose(list(slopes.values()), (above - below) / 2e-6, rtol=1e-5, atol=1e-6)


def test_gradients_stay_finite_at_no_coupling_and_a_steep_choice_rule(backend):
    params = {
        "x_2_volatility_coupling_1": 0.0,
        "x_1_tonic_volatility": -1.0,
        "inverse_temperature": 200.0,
    }
    value, slopes = choice_model(backend=backend).value_and_grad(params, INPUTS, CHOICES)
    assert np.isfinite([value, *slopes.values()]).all()


def test_invalid_sets_give_minus_infinity_and_spare_the_rest():
    model = Model(chain(volatility_updates="standard").add_nodes(volatility_children=1))
    got = model.log_likelihood(
        {"x_1_precision": [1.0, -1.0, np.nan, 1.0], "x_1_mean": [5, 5, 5, -50]}, [5.0]
    )
    assert np.isfinite(got[0])
    assert_array_equal(got[1:], -np.inf)


def test_a_cohort_of_unequal_lengths_equals_its_members_bit_for_bit():
    lengths, model = [80, 0, 33, 1, 80, 50], choice_model()
    inputs, choices = (
        [reversals(length, seed + shift) for seed, length in enumerate(lengths)] for shift in (0, 9)
    )
    choices[2][4] = inputs[4][7] = np.nan
    params = {
        "x_1_tonic_volatility": np.linspace(-5, -2, 18).reshape(3, 6),
        "inverse_temperature": 2.0,
    }
    cohort = Cohort(inputs, choices)
    together = model.log_likelihood(params, cohort)
    for at in range(6):
        own = {**params, "x_1_tonic_volatility": params["x_1_tonic_volatility"][:, at]}
        assert_array_equal(together[:, at], model.log_likelihood(own, inputs[at], choices[at]))
    assert_array_equal(
        np.isfinite(model.trajectories(params, cohort, "x_1_mean")["x_1_mean"][0]).sum(-1), lengths
    )


def test_derived_parameters_tie_and_compute():
    derived = {
        "x_2_tonic_volatility": "omega",
        "x_1_tonic_volatility": lambda p: p["omega"] + np.log(p["ratio"]),
    }
    value, slopes = Model(binary_network(), derived=derived).value_and_grad(
        {"omega": -4.0, "ratio": 2.0}, INPUTS
    )
    plain = {"x_1_tonic_volatility": -4 + np.log(2), "x_2_tonic_volatility": -4.0}
    wanted, parts = Model(binary_network()).value_and_grad(plain, INPUTS)
    assert_allclose(
        [value, slopes["omega"], slopes["ratio"]],
        [wanted, sum(parts.values()), parts["x_1_tonic_volatility"] / 2],
    )


def test_a_model_follows_edits_of_its_network():
    model = Model(binary_network())
    swept = model.log_likelihood({"x_1_tonic_volatility": [-4, -2]}, INPUTS)
    assert model.log_likelihood({}, INPUTS) == pytest.approx(swept[0], rel=1e-13)
    model.network.attributes[1]["tonic_volatility"] = -2.0
    assert model.log_likelihood({}, INPUTS) == pytest.approx(swept[1], rel=1e-13)


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        (
            {**GRID, "x_1_tonic_volatilty": 1},
            (INPUTS, CHOICES),
            "Did you mean 'x_1_tonic_volatility'",
        ),
        ({**GRID, "x_2_omega": 1}, (INPUTS, CHOICES), "Did you mean 'x_2_tonic_volatility'"),
        ({**GRID, "x_1_expected_mean": 1}, (INPUTS, CHOICES), "has no effect"),
        ({**GRID, "x_1_mean": [1, 2]}, (INPUTS, CHOICES), r"broadcast.*x_1_mean \(2,\)"),
        ({}, (INPUTS, CHOICES), "'inverse_temperature' has no value"),
        (GRID, (INPUTS,), "needs responses"),
        (GRID, (INPUTS, CHOICES + 1), "values found are 1, 2"),
        (GRID, (INPUTS, CHOICES[1:]), "80 trials"),
        (GRID, (Cohort([INPUTS] * 2, [CHOICES] * 2),), "2 participants on the last axis"),
        (
            GRID,
            (Cohort([[1], [1, 3]], [[1], [1, 0]], participants=["a", "b"]),),
            "row 1 of participant 'b'",
        ),
    ],
)
def test_bad_sweeps_are_refused(params, data, message):
    with pytest.raises(ValueError, match=message):
        choice_model().log_likelihood(params, *data)


@pytest.mark.parametrize("order", [1, -1])
def test_derived_parameters_read_each_other_in_any_order(order):
    low, high = "x_1_tonic_volatility", "x_2_tonic_volatility"
    derived = dict([(low, "omega"), (high, lambda p: p[low] + p[high])][::order])
    network = binary_network()
    direct = {low: -2.0, high: -2.0 + network.attributes[2]["tonic_volatility"]}
    assert Model(network, derived=derived).log_likelihood({"omega": -2.0}, INPUTS) == pytest.approx(
        Model(network).log_likelihood(direct, INPUTS)
    )
    with pytest.raises(ValueError, match="in a circle"):
        Model(network, derived={low: high, high: low}).log_likelihood({}, INPUTS)
    with pytest.raises(TypeError, match="name or a function"):
        Model(network, derived={low: -2.0}).log_likelihood({}, INPUTS)


def test_no_edit_of_a_cohort_goes_unnoticed():
    cohort, model, params = Cohort([INPUTS], [CHOICES]), choice_model(), {"inverse_temperature": 2}
    model.log_likelihood(params, cohort)
    with pytest.raises(ValueError, match="read-only"):
        cohort.responses[:40] = np.nan
    cohort.responses = 1 - CHOICES
    assert model.log_likelihood(params, cohort) == model.log_likelihood(params, INPUTS, 1 - CHOICES)
