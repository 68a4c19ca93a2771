import math

import numpy as np
import pytest
from networks import binary_network, reversals
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from fasthgf import Cohort, Model, Network, models, response
from fasthgf.distributions import Bernoulli, Beta, Categorical, Gaussian

U, Y = reversals(40, period=10), reversals(40, seed=1, period=10)
Y[[0, 7]] = np.nan
X = binary_network().input_data(U).node_trajectories[0]["expected_mean"]
PARAMS = {"x_1_tonic_volatility": np.array([-4.0, -2.0]), "inverse_temperature": 3.0}


def as_distribution(x_0_expected_mean, inverse_temperature):
    return Bernoulli(logit=inverse_temperature * special.logit(x_0_expected_mean))


def with_branches(response, x_0_expected_mean, inverse_temperature=1.0):
    yes, no = x_0_expected_mean**inverse_temperature, (1 - x_0_expected_mean) ** inverse_temperature
    return np.log((yes if response == 1 else no) / (yes + no))


def in_jax(x_1_expected_mean, inverse_temperature):
    import jax

    return Categorical(
        jax.nn.softmax(jax.numpy.array([0, inverse_temperature * x_1_expected_mean]))
    )


def solved(x):
    import jax.numpy as jnp

    return jnp.linalg.solve(jnp.array([[2.0, 0.0], [x, 1.0]]), jnp.array([2 * x, 0.0]))[0]


def untraceable(x_1_expected_mean, inverse_temperature):
    return Bernoulli(logit=inverse_temperature * solved(x_1_expected_mean))


def untraceable_score(response, x_1_expected_mean, inverse_temperature):
    import jax

    return jax.nn.log_sigmoid((2 * response - 1) * inverse_temperature * solved(x_1_expected_mean))


@pytest.mark.parametrize(
    ("function", "backend"),
    [
        (as_distribution, "rust"),
        (as_distribution, "jax"),
        (with_branches, "rust"),
        (in_jax, "rust"),
        (untraceable, "auto"),
        (untraceable_score, "auto"),
    ],
)
def test_a_function_equals_the_built_in_model_that_it_restates(function, backend):
    if backend != "rust" or function is in_jax:
        pytest.importorskip("jax")
    cohort = Cohort([U, U[:25]], [Y, Y[:25]])
    own, built_in = (
        Model(binary_network(2, backend=where), how).value_and_grad(PARAMS, cohort)
        for how, where in [(function, backend), ("unit_square_sigmoid", "rust")]
    )
    assert_allclose(own[0], built_in[0], rtol=1e-10)
    assert_allclose(list(own[1].values()), list(built_in[1].values()), rtol=1e-8)


def test_an_untraceable_function_simulates_on_jax_and_is_refused_on_rust():
    pytest.importorskip("jax")
    own, built_in = (Model(binary_network(2), how) for how in (untraceable, "unit_square_sigmoid"))
    assert_array_equal(own.simulate(PARAMS, U, seed=0), built_in.simulate(PARAMS, U, seed=0))
    with pytest.raises(
        ValueError, match="backend='rust' cannot run the response function 'untraceable'"
    ):
        Model(binary_network(backend="rust"), untraceable).log_likelihood(PARAMS, U, Y)


def test_functions_read_covariates_and_the_previous_response():
    def rating(x_0_expected_mean, previous_response, covariates, pull, sd=0.2):
        last = np.where(np.isnan(previous_response), 0.5, previous_response)
        return Gaussian(x_0_expected_mean + pull * last + covariates @ np.array([1, -2]), sd)

    covariates = np.random.default_rng(0).normal(size=(40, 2))
    covariates[[0, 7]] = np.nan
    model = Model(binary_network(), rating)
    drawn = model.simulate({"pull": 0.5}, U, seed=0, covariates=covariates)
    made = ~np.isnan(Y)
    assert_array_equal(np.isnan(drawn), ~made)
    mean = (X + covariates @ [1, -2])[made] + 0.5 * np.r_[0.5, drawn[made][:-1]]
    assert np.std(drawn[made] - mean) == pytest.approx(0.2, rel=0.3)
    found = model.log_likelihood({"pull": 0.5}, U, drawn, covariates=covariates)
    assert found == pytest.approx(stats.norm(mean, 0.2).logpdf(drawn[made]).sum())


def test_a_function_may_score_several_columns_and_needs_the_inputs_that_it_reads():
    def both(response, x_0_mean):
        return -((response[0] - x_0_mean) ** 2) - response[1]

    model, u = Model(binary_network(), both), np.where(np.arange(40) == 5, np.nan, U)
    responses = np.c_[Y, np.arange(40)]
    assert model.log_likelihood({}, u, responses) == pytest.approx(
        -np.nansum((Y - u) ** 2 + np.arange(40))
    )
    assert model.n_scored(u, responses) == 37


def test_several_models_add_up_and_each_skips_its_own_missed_trials():
    ratings = np.where(np.arange(40) % 7, X, np.nan)
    parts = {"choice": "unit_square_sigmoid", "rating": lambda x_0_expected_mean, a: Beta(a, 2)}
    model, responses = Model(binary_network(), parts), np.c_[Y, ratings]
    terms = model.pointwise_log_likelihood(
        {"choice_inverse_temperature": 1, "rating_a": 3}, U, responses
    )
    expected = np.nansum([stats.bernoulli(X).logpmf(Y), stats.beta(3, 2).logpdf(ratings)], axis=0)
    assert_allclose(terms, expected, atol=1e-12)
    assert model.n_scored(U, responses) == 38


def test_an_invalid_set_is_impossible_trial_by_trial_too():
    terms = models.binary_hgf().pointwise_log_likelihood({"x_1_precision": [1, -5]}, U, Y)
    assert np.isfinite(terms[0]).all()
    assert_array_equal(terms[1], np.where(np.isnan(Y), 0, -np.inf))


@pytest.mark.parametrize(
    "name", ["unit_square_sigmoid", "softmax_binary", "softmax", "conditioned_hallucination"]
)
def test_sharp_choices_stay_finite(name):
    three = Network().add_nodes(kind="categorical-state", n_categories=3)
    model = Model(three if name == "softmax" else binary_network(), name)
    covariates = np.full(40, 0.5) if name == "conditioned_hallucination" else None
    value, slopes = model.value_and_grad({"inverse_temperature": 1e5}, U, Y, covariates=covariates)
    assert -np.inf < value < 0
    assert -np.inf < slopes["inverse_temperature"] < 0


def test_responses_may_be_tracers():
    jax = pytest.importorskip("jax")
    model, params = models.bandit_rescorla_wagner(2), {"stickiness": 0.7}
    found = jax.jit(lambda y: model.log_likelihood(params, U, y))(Y)
    assert found == pytest.approx(model.log_likelihood(params, U, Y), rel=1e-5)


@pytest.mark.parametrize(
    ("how", "data", "message"),
    [
        ("unitsq_sgm", {}, "Did you mean 'unit_square_sigmoid'"),
        ("softmax", {}, "needs an input for each option"),
        ("bayes_optimal", {}, "needs a continuous input"),
        (
            ["gaussian", "log_rt_linear"],
            {},
            "Two response models have a parameter 'noise_variance'",
        ),
        (["beta", "gaussian"], {}, "needs responses with 2 column"),
        ("conditioned_hallucination", {}, "covariates: detection_rate. The data have 0"),
        ("softmax_binary", {"covariates": np.full((40, 2), np.nan)}, "covariates must be.*row 1"),
        ("beta", {"covariates": U}, "reads no covariates"),
        ("beta", {"responses": 100 * Y}, "between 0 and 1"),
        (lambda x_0_expected_men: 0, {}, "Did you mean 'x_0_expected_mean'"),
        (lambda response: math.exp(response), {}, "Neither backend.*np.exp for math.exp"),
        (lambda response: Bernoulli(0.5), {}, "cannot also take the response"),
        (response.binary_softmax, {}, "takes a whole run"),
    ],
)
def test_mistakes_are_named(how, data, message):
    with pytest.raises(ValueError, match=message):
        Model(binary_network(), how).log_likelihood({}, U, **{"responses": Y} | data)
