import numpy as np
import pandas as pd
import pytest
from networks import binary_network, chain, reversals
from numpy.testing import assert_allclose
from scipy import special, stats

from fasthgf import Cohort, Model, Network, models

U = reversals(80, period=20)
TOOLBOX = {"volatility_updates": "standard", "mean_field_updates": True}


def test_the_binary_formulas(backend):
    network = binary_network(**TOOLBOX, backend=backend).input_data(U)
    found, (outcome, state, top) = (
        network.regressors(),
        map(network.node_trajectories.get, range(3)),
    )
    x = outcome["expected_mean"]
    excess = (
        state["expected_precision"]
        * (1 / state["precision"] + (state["mean"] - state["expected_mean"]) ** 2)
        - 1
    )
    expected = {
        "x_0_prediction_error": U - x,
        "x_0_predicted_variance": x * (1 - x),
        "x_0_surprise": -stats.bernoulli(x).logpmf(U),
        "x_0_learning_rate": (special.expit(state["mean"]) - x) / (U - x),
        "x_1_precision_weight": 1 / state["precision"],
        "x_1_weighted_prediction_error": state["mean"] - state["expected_mean"],
        "x_1_volatility_prediction_error": excess,
        "x_1_surprise": network.to_pandas()["x_1_surprise"],
        "x_2_precision_weight": state["expected_precision"] / top["precision"],
        "x_2_weighted_prediction_error": state["expected_precision"] / top["precision"] * excess,
    }
    for name, values in expected.items():
        assert_allclose(found[name], values, atol=1e-12, err_msg=name)
    assert_allclose(found.x_2_learning_rate * excess, found.x_2_prediction_error, atol=1e-12)


@pytest.mark.parametrize("mean_field", [True, False])
def test_a_value_parent_moves_by_its_learning_rate_times_its_childs_error(mean_field):
    network = chain(4.0, mean_field_updates=mean_field)
    network.add_nodes(value_children=([1], [0.3]), coupling_fn="tanh")
    random = np.random.default_rng(0)
    found = network.input_data(random.normal(size=40), random.uniform(0.5, 2, 40)).regressors()
    for node in (1, 2):
        moved = found[f"x_{node}_learning_rate"] * found[f"x_{node - 1}_prediction_error"]
        assert_allclose(moved, found[f"x_{node}_prediction_error"], atol=1e-12)
    predicted = stats.norm(found.x_0_prediction, np.sqrt(found.x_1_predicted_variance + 0.25))
    assert_allclose(found.x_0_surprise, -predicted.logpdf(found.x_0_posterior))


def test_filler_under_a_mask_reaches_no_column():
    seen = np.arange(80) % 4 != 0
    found = binary_network().input_data(np.where(seen, U, 1e6), observed=seen).regressors()
    pd.testing.assert_frame_equal(
        found, binary_network().input_data(np.where(seen, U, np.nan)).regressors()
    )
    assert found.x_0_posterior[~seen].isna().all()
    assert (found.filter(regex="error|weight|rate|surprise")[~seen] == 0).all(axis=None)


def test_a_shared_parent_hears_the_chosen_arm():
    choices = np.arange(80) // 3 % 2
    found = models.bandit_hgf(2, volatility_updates="standard").regressors({}, U, choices)
    error = np.where(
        choices, found.x_3_volatility_prediction_error, found.x_2_volatility_prediction_error
    )
    assert_allclose(found.x_4_learning_rate * error, found.x_4_prediction_error, atol=1e-12)


def test_learners_and_families_have_learning_rates():
    found = Network().add_nodes(kind="pearce-hall", intensity=0.6).input_data(U).regressors()
    assert_allclose(found.x_0_learning_rate[1:], 0.6 * found.x_0_prediction_error.abs()[:-1])
    assert_allclose(found.x_0_posterior - found.x_0_prediction, found.x_0_weighted_prediction_error)
    found = Network().add_nodes(kind="ef-state", learning="hgf-2").input_data(U).regressors()
    assert np.isfinite(found).all(axis=None)
    found = Network().add_nodes(kind="categorical-state", n_categories=2).input_data(U).regressors()
    assert np.isfinite(found).all(axis=None)
    assert_allclose(found.x_2_prediction_error, U - found.x_2_prediction)


def test_a_cohort_gets_each_participants_own(backend):
    model, omegas = Model(binary_network(backend=backend)), [-3.0, -2.0]
    cohort = Cohort([U, U[:30]], participants=["a", "b"])
    found = model.regressors({"x_1_tonic_volatility": omegas}, cohort)
    network = binary_network()
    network.attributes[1]["tonic_volatility"] = -2.0
    own = network.input_data(U[:30]).regressors(
        pd.DataFrame({"participant": "b", "trial": range(30)})
    )
    pd.testing.assert_frame_equal(found[80:].reset_index(drop=True), own)
    with pytest.raises(ValueError, match="one set of params per participant"):
        model.regressors({"x_1_tonic_volatility": omegas}, U)
    with pytest.raises(ValueError, match="Call input_data"):
        binary_network().regressors()


def test_a_variance_that_overflows_leaves_the_learning_rates_at_their_limits():
    options = {"volatility_updates": "unbounded", "dtype": "float32"}
    network = Network(**options).add_nodes().add_nodes(value_children=0, tonic_volatility=100)
    found = network.add_nodes(volatility_children=1).input_data(U).regressors()
    assert found["x_2_learning_rate"][0] == pytest.approx(found["x_2_posterior_variance"][0] / 2)
    kalman = Network(**options).add_nodes(kind="kalman", tonic_volatility=100).input_data(U)
    assert (kalman.regressors()["x_0_learning_rate"] == 1).all()
