import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from studies import BETA, OMEGA, Regression, choices, hgf, outcomes

from fasthgf import Model, Network, compare, models, recover_models, recover_parameters
from fasthgf.priors import LogNormal, Normal


def test_recovery_of_a_linear_model_matches_theory():
    study = Regression([9])
    recovery = recover_parameters(study.model, np.full(9, np.nan), participants=2000)
    variances, table = np.diag(recovery.fits.covariance[0]), recovery.statistics()
    assert_allclose(table["correlation"], np.sqrt(1 - variances / study.sds**2), atol=0.01)
    assert_allclose(table["rmse"], np.sqrt(variances), rtol=0.06)
    assert_allclose(table["coverage"], 0.95, atol=0.02)


def test_a_seed_fixes_a_recovery():
    runs = [recover_parameters(hgf(), outcomes(), participants=9, seed=s) for s in (1, 1, 2)]
    assert runs[0].to_pandas().equals(runs[1].to_pandas())
    assert not runs[0].to_pandas().equals(runs[2].to_pandas())


def test_true_values_may_be_given():
    cohort = choices(4)
    recovery = recover_parameters(hgf(), cohort, {OMEGA: [-4, -3, -2, -1] * 2, BETA: 2})
    assert recovery.to_pandas()[f"{OMEGA}_true"].tolist() == [-4, -3, -2, -1] * 2
    assert_array_equal(recovery.fits.n_scored, np.tile(cohort.lengths, 2))
    assert np.isnan(recovery.correlation[BETA]) and "8 simulated" in repr(recovery)
    fits = hgf().fit(cohort)
    assert_array_equal(recover_parameters(hgf(), cohort, fits).truth[BETA], fits.params[BETA])


def test_draws_with_invalid_beliefs_are_replaced():
    priors = {"x_1_precision": Normal(0.5, 1), BETA: LogNormal()}
    model = Model(hgf().network, "unit_square_sigmoid", priors)
    recovery = recover_parameters(model, outcomes(20), participants=30)
    assert recovery.redrawn > 0 and (recovery.truth["x_1_precision"] > 0).all()
    with pytest.raises(ValueError, match="participants 1 become invalid"):
        recover_parameters(model, outcomes(20), {"x_1_precision": [1, -1]})


def test_draws_whose_beliefs_run_away_are_replaced_unless_they_were_asked_for():
    drift, inputs = "x_1_tonic_drift", np.ones(60)
    model = Model(hgf().network, "unit_square_sigmoid", {drift: Normal(1, 2)}, {BETA: 1.0})
    recovery = recover_parameters(model, inputs, participants=30)
    assert recovery.redrawn > 0 and recovery.truth[drift].max() < 100 / 60
    kept = recover_parameters(model, inputs, {drift: [0.0, 5.0]})
    assert kept.redrawn == 0 and kept.fits.n_scored.tolist() == [60, 60]


def test_participants_whose_choices_decide_their_validity_are_each_redrawn_alone():
    payoffs = np.column_stack([outcomes(200, seed) for seed in range(3)])
    model = models.bandit_hgf(3, volatility_updates="standard", fixed={BETA: 1.0})
    recovery = recover_parameters(
        model, payoffs, {"omega": -1.9, "x_6_tonic_volatility": -6}, participants=300, starts=1
    )
    assert recovery.redrawn > 0 and (recovery.fits.n_scored == 200).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"omega": 1}}, "Unknown free parameter"),
        ({"params": {BETA: -1}}, "possible under LogNormal"),
        ({"params": {BETA: [1, 2]}, "participants": 3}, "each of 3"),
        ({"participants": 0}, "at least 1"),
        ({"model": Model(hgf().network, None, {OMEGA: Normal()})}, "needs a response model"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        recover_parameters(**{"model": hgf(), "inputs": outcomes()} | options)


@pytest.fixture(scope="module")
def rivals():
    still = Network().add_nodes(kind="binary-state")
    still.add_nodes(value_children=0, precision=1e6, tonic_volatility=-30.0)
    biased = Model(still, "unit_square_sigmoid", {"x_1_mean": Normal()}, {BETA: 1.0})
    return recover_models({"hgf": hgf(), "$bias^$": biased}, outcomes(), participants=20)


def test_distinct_models_are_told_apart(rivals):
    assert (np.diag(rivals.confusion) >= 0.85).all()
    assert_allclose(rivals.to_pandas().sum(axis=1), 1)
    assert rivals.comparisons["hgf"].exceedance[0] > 0.99 and "$bias^$" in repr(rivals)


def test_figures_show_the_results(rivals):
    fits = hgf().fit(choices(5))
    recovery = recover_parameters(hgf(), outcomes(), participants=9)
    scatter, estimates = recovery.plot()[0], fits.plot_estimates()[1]
    assert_array_equal(scatter.lines[0].get_xdata(), recovery.truth[OMEGA])
    assert f"r = {recovery.correlation[OMEGA]:.2f}" in scatter.get_title()
    assert_array_equal(estimates.lines[0].get_xdata(), fits.params[BETA])
    assert_array_equal(rivals.plot().images[0].get_array(), rivals.confusion)
    comparison = compare(rivals.fits["hgf"])
    assert_allclose([bar.get_width() for bar in comparison.plot()[0].patches], comparison.frequency)
    assert_allclose(np.diag(fits.plot_correlations().images[0].get_array()), 1)
    assert np.isfinite(fits.plot_regressors().images[0].get_array().data).all()
    observed = fits[0].plot_responses(simulations=5, window=1)[0].lines[1]
    assert_allclose(observed.get_ydata(), fits[0].cohort.responses, atol=1e-12)
    for number in plt.get_fignums():
        plt.figure(number).draw_without_rendering()
    plt.close("all")
