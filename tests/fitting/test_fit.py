import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag
from scipy.optimize import minimize
from studies import BETA, OMEGA, Regression, choices, exact_posterior, hgf, outcomes

import fasthgf
from fasthgf import Cohort, Model, Network
from fasthgf.inference.fitting import FitWarning
from fasthgf.inference.optimising import Starts, optimise
from fasthgf.model.filtering import DivergenceWarning
from fasthgf.priors import LogitNormal, LogNormal, Normal

EPSILON = np.finfo(float).eps


def test_a_linear_model_has_its_exact_posterior():
    study = Regression()
    fits = study.model.fit(study.cohort)
    for fit, design, ratings in zip(fits, study.designs, study.ratings, strict=True):
        mean, covariance, evidence = exact_posterior(design, ratings, study.means, study.sds)
        assert_allclose(fit.theta, mean, atol=1e-4)
        assert_allclose(fit.covariance, covariance, rtol=1e-6)
        assert fit.log_evidence == pytest.approx(evidence, abs=1e-6)
        reach = 1.644854 * covariance[0, 0] ** 0.5
        assert_allclose(
            fit.intervals(0.9)["x_1_mean"], [mean[0] - reach, mean[0] + reach], atol=1e-4
        )


def test_averaging_and_sharing_everything_equal_one_pooled_regression():
    study = Regression()
    pooled = np.concatenate(study.designs), np.concatenate(study.ratings)
    mean, covariance, evidence = exact_posterior(*pooled, study.means, study.sds)
    fits = study.model.fit(study.cohort)
    shared = study.model.fit(study.cohort, shared=list(study.model.priors))
    for result in (fits.average(), fasthgf.average_parameters(list(fits)), shared[1]):
        assert_allclose(list(result.params.values()), mean, atol=2e-4)
        assert_allclose(result.covariance, covariance, rtol=1e-5)
    assert shared.log_evidence.sum() == pytest.approx(evidence, abs=1e-5)
    assert shared.bic.sum() == pytest.approx(2 * np.log(28) - 2 * shared.log_likelihood.sum())


def test_a_shared_slope_with_own_intercepts():
    study = Regression()
    intercepts = block_diag(*(design[:, :1] for design in study.designs))
    design = np.column_stack([intercepts, np.concatenate(study.designs)[:, 1]])
    each = [0, 0, 0, 1]
    mean, covariance, evidence = exact_posterior(
        design, np.concatenate(study.ratings), study.means[each], study.sds[each]
    )
    fits = study.model.fit(study.cohort, shared="x_1_tonic_drift")
    assert fits.converged.all()
    for at, fit in enumerate(fits):
        assert_allclose(fit.theta, mean[[at, 3]], atol=5e-4)
        assert_allclose(fit.covariance, covariance[np.ix_([at, 3], [at, 3])], rtol=5e-3)
    assert fits.log_evidence.sum() == pytest.approx(evidence, abs=5e-3)
    assert fits.aic.sum() == pytest.approx(8 - 2 * fits.log_likelihood.sum())


def test_scipy_finds_nothing_better(backend):
    cohort, model = choices(4), hgf()
    for at, fit in enumerate(hgf(backend).fit(cohort)):

        def cost(theta, own=cohort[at]):
            prior = sum(p.log_density(t) for p, t in zip(model.priors.values(), theta, strict=True))
            return -model.log_likelihood({OMEGA: theta[0], BETA: np.exp(theta[1])}, own)[0] - prior

        assert fit.log_joint == pytest.approx(-cost(fit.theta), abs=1e-8)
        assert fit.log_joint >= -minimize(cost, [-3, 0.7]).fun - 1e-8


def test_a_fit_depends_on_neither_company_nor_threads():
    cohort, model = choices(70), hgf()
    together = model.fit(cohort)
    try:
        fasthgf.set_num_threads(1)
        assert_array_equal(model.fit(cohort).covariance, together.covariance)
    finally:
        fasthgf.set_num_threads(0)
    assert_array_equal(model.fit(cohort[41]).theta[0], together["p41"].theta)


def test_single_precision_converges_near_double():
    cohort = choices()
    single, double = hgf(dtype="float32").fit(cohort), hgf().fit(cohort)
    assert_allclose(single.theta, double.theta, atol=0.01)
    assert_allclose(single.log_evidence, double.log_evidence, atol=0.02)


def test_further_starts_find_the_higher_of_two_modes():
    def bumps(_, z):
        low, high = np.exp(-8 * (z - 0.1) ** 2), 1e3 * np.exp(-8 * (z + 1.9) ** 2)
        return np.hstack(
            [np.log(low + high), -16 * (low * (z - 0.1) + high * (z + 1.9)) / (low + high)]
        )

    assert optimise(bumps, 1, 1, Starts(1, 0), EPSILON).position == pytest.approx(
        1.6 / 17, abs=1e-4
    )
    assert optimise(bumps, 1, 1, Starts(), EPSILON).position == pytest.approx(-30.4 / 17, abs=1e-4)


def test_a_mode_on_a_kink_has_the_curvature_beside_it():
    def ridge(_, z):
        across = z[:, :1] + z[:, 1:] - 1
        return np.hstack([-3 * np.abs(across), *[-3 * np.sign(across)] * 2])

    mode = optimise(ridge, 1, 2, Starts(), EPSILON)
    assert mode.status[0] == "converged"
    assert_allclose(mode.position[0], [0.5, 0.5], atol=1e-3)
    assert_allclose(mode.covariance[0], np.eye(2), atol=1e-6)


@pytest.mark.parametrize(
    ("status", "likelihood"),
    [
        ("invalid", lambda z: np.hstack([z - np.inf, z])),
        ("edge", lambda z: np.hstack([np.where(z < 1, 5 * z, -np.inf), 5 + 0 * z])),
        ("indefinite", lambda z: np.hstack([z**2 - z**4, 2 * z - 4 * z**3])),
    ],
)
def test_a_search_without_a_mode_has_no_evidence(status, likelihood):
    mode = optimise(lambda _, z: likelihood(z), 1, 1, Starts(1, 0), EPSILON)
    assert mode.status[0] == status
    assert np.isnan(mode.log_evidence).all() and np.isnan(mode.covariance).all()


@pytest.mark.parametrize(("cliff", "status", "position"), [(2, "converged", -1), (9, "edge", 2)])
def test_a_cliff_gives_way_to_a_mode_that_is_nearly_as_high(cliff, status, position):
    """The log joint has a mode of 0 at -1, and past 1 climbs to `cliff`, where it ends."""

    def likelihood(_, z):
        climb = np.where(z < 2, cliff + 20 * (z - 2), -np.inf)
        value, slope = np.where(z < 1, -((z + 1) ** 2), climb), np.where(z < 1, -2 * (z + 1), 20)
        return np.hstack([value + z**2 / 2, slope + z])

    mode = optimise(likelihood, 1, 1, Starts(), EPSILON)
    assert (mode.status[0], mode.position[0, 0]) == (status, pytest.approx(position, abs=1e-3))


def test_the_autoregressive_model_converges_on_its_own_data():
    rates = fasthgf.load_data("continuous")[:100]
    recovery = fasthgf.recover_parameters(fasthgf.models.ar1_hgf(rates), rates, participants=20)
    assert recovery.fits.converged.sum() >= 19


def test_a_prior_for_another_scale_of_data_is_reported():
    points = np.repeat([80.0, 210, 140], 40) + 10 * np.random.default_rng(0).normal(size=120)
    ratings = fasthgf.models.kalman(points).simulate({"noise_variance": 25}, points, seed=1)
    with pytest.warns(FitWarning, match="'noise_variance' lies .* suits the scale"):
        fasthgf.models.kalman(points).fit(points, ratings)
    fit = fasthgf.models.kalman(points, priors={"noise_variance": LogNormal(3, 2)}).fit(
        points, ratings
    )
    lower, upper = fit.intervals(0.999)["noise_variance"]
    assert lower < 25 < upper


def test_a_participant_without_a_mode_does_not_spoil_a_shared_value():
    model, top = fasthgf.models.binary_hgf(), "x_2_tonic_volatility"
    inputs = fasthgf.load_data("binary")[0]
    with pytest.warns(DivergenceWarning, match="participants 0 are NaN"):
        truth = {OMEGA: [-0.85, -3, -2.5, -2.2], BETA: 3.0}
        cohort = Cohort([inputs] * 4, model.simulate(truth, Cohort([inputs] * 4), seed=0))
    with pytest.warns(FitWarning, match="1 of 4"):
        fits = model.fit(cohort, shared=top)
    assert_allclose(
        fits[1:].theta, model.fit(cohort.select([1, 2, 3]), shared=top).theta, atol=0.01
    )


def test_a_ready_model_says_when_it_skips_responses():
    inputs, responses = np.where(np.arange(160) < 100, outcomes(), np.nan), outcomes(seed=1)
    with pytest.warns(FitWarning, match="60 responses are not scored"):
        fasthgf.models.rescorla_wagner().fit(inputs, responses)
    for choice, count in ("skip", 100), ("predict", 160):
        model = fasthgf.models.rescorla_wagner(missing_inputs=choice)
        assert model.fit(inputs, responses).n_scored == count


def test_a_cohort_with_covariates_serves_a_model_that_reads_none():
    plain = choices(2)
    rewards = [np.ones((length, 2)) for length in plain.lengths]
    cohort = Cohort(
        [one.inputs for one in plain], [one.responses for one in plain], covariates=rewards
    )
    assert_array_equal(hgf().fit(cohort).theta, hgf().fit(plain).theta)


def test_a_table_of_estimates_serves_as_params():
    cohort = choices(3)
    fits = hgf().fit(cohort)
    assert_allclose(
        hgf().log_likelihood(fits.to_pandas()[[OMEGA, BETA]], cohort), fits.log_likelihood
    )


def test_failures_are_flagged_and_the_rest_finish():
    network = Network().add_nodes().add_nodes(value_children=0)
    model = Model(network, "gaussian", {OMEGA: Normal(-3, 2), "noise_variance": LogNormal()})
    inputs = np.sin(np.arange(30.0))
    missed = np.where(np.arange(30) % 5, inputs, np.nan)
    responses = [missed, np.full(30, np.nan), inputs * 1e200, []]
    cohort = Cohort([inputs] * 3 + [[]], responses, participants=["ok", "asleep", "huge", "absent"])
    with pytest.warns(
        FitWarning, match="(?s)3 of 4 fits.*'asleep': no trial.*'huge': .*not finite"
    ):
        fits = model.fit(cohort)
    assert fits.converged.tolist() == [True, False, False, False]
    assert fits["ok"].params == model.fit(inputs, missed).params
    table = fits.to_pandas().set_index("participant")
    assert table["n_scored"].tolist() == [24, 0, 30, 0]
    assert table["n_missed"].tolist() == [6, 30, 0, 0]
    assert table.iloc[1:][[OMEGA, "log_evidence", "bic"]].isna().all(axis=None)
    assert "'asleep': no trial is scored" in repr(fits)
    with pytest.raises(ValueError, match=r"positions 1, 2, 3 did not converge"):
        fits.average()
    with pytest.warns(FitWarning, match="3 of 4"):
        assert model.fit(cohort, shared=OMEGA)["ok"].log_joint == pytest.approx(fits[0].log_joint)


def test_an_optimum_whose_beliefs_ran_away_is_flagged():
    network = Network().add_nodes(kind="binary-state").add_nodes(value_children=0, tonic_drift=5.0)
    model = Model(network, "unit_square_sigmoid", {BETA: LogNormal()})
    with pytest.warns(FitWarning, match="beliefs of node . diverge on trial"):
        fit = model.fit(np.ones(60), np.ones(60))
    assert not fit.converged and fit.divergence.cause == "runaway"


def test_derived_parameters_are_reported():
    network = Network().add_nodes(kind="binary-state").add_nodes(value_children=0)
    derived = {"x_1_autoconnection_strength": lambda p: 1 - p["phi"], OMEGA: "omega"}
    priors = {"phi": LogitNormal(-2, 1), "omega": Normal(-2, 1)}
    fit = Model(network, None, priors, derived=derived).fit(outcomes())
    assert fit.derived == pytest.approx(
        {"x_1_autoconnection_strength": 1 - fit.params["phi"], OMEGA: fit.params["omega"]}
    )
    assert fit.log_likelihood == pytest.approx(
        Model(network).log_likelihood(fit.derived, outcomes())
    )
    assert 0 < fit.intervals()["phi"][0] < fit.params["phi"] < fit.intervals()["phi"][1] < 1


def test_results_index_print_and_pickle():
    fits = pickle.loads(pickle.dumps(hgf().fit(choices(5))))
    assert fits[-1].params == fits["p4"].params == fits[fits.converged][2:][2].params
    assert fits[[3, 1]].to_pandas()["participant"].tolist() == ["p3", "p1"]
    assert fits[2].to_pandas()[OMEGA].item() == fits.params[OMEGA][2]
    assert "5 participants: 5 converged" in repr(fits) and "<table" in fits._repr_html_()
    assert "'p2': 158 trials scored, 0 missed; converged" in repr(fits[2])
    with pytest.raises(KeyError, match="labelled 'p9'"):
        fits["p9"]


def test_regressors_are_those_of_the_model_as_it_was_fitted():
    model, cohort = hgf(), choices(3)
    fits = model.fit(cohort)
    wanted = model.regressors(fits.params, cohort)
    model.network.attributes[1]["mean"] = 3.0
    assert fits.regressors().equals(wanted)
    assert_array_equal(fits[1].regressors()["x_1_posterior"], wanted["x_1_posterior"][160:319])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"starts": 0}, ValueError, "starts must be at least 1"),
        ({"starts": 10**12}, MemoryError, "fewer starts"),
        ({"shared": ["inverse_temp"]}, ValueError, "Did you mean 'inverse_temperature'"),
        ({"executor": 4}, TypeError, "get_executor"),
        ({"responses": np.full(160, np.nan)}, ValueError, "nothing to fit"),
        ({"inputs": [], "responses": []}, ValueError, "nothing to fit"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        hgf().fit(**{"inputs": outcomes(), "responses": outcomes()} | options)


def test_a_fit_needs_priors():
    with pytest.raises(ValueError, match="no free parameter"):
        Model(hgf().network).fit(outcomes())
