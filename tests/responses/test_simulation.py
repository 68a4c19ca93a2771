import numpy as np
import pytest
from networks import binary_network, chain, reversals
from scipy import special, stats

from fasthgf import Cohort, Model, Network
from fasthgf.model.filtering import DivergenceWarning

U = reversals(60, period=15)
RT = {
    "intercept": 6.0,
    "surprise_weight": 0.1,
    "outcome_variance_weight": 0.4,
    "belief_variance_weight": 0.3,
    "volatility_weight": -0.05,
    "noise_variance": 0.03,
}
SHARP = {"inverse_temperature": 3.0}


def arms(count=3, **options):
    return Network(**options).add_nodes(kind="rescorla-wagner", n_nodes=count, learning_rate=0.3)


def payoffs(trials=80, seed=0):
    return (np.random.default_rng(seed).random((trials, 3)) < [0.2, 0.5, 0.8]).astype(float)


def many(params, count):
    return {name: np.full(count, value) for name, value in params.items()}


@pytest.mark.parametrize(
    ("response", "params", "covariates"),
    [
        ("unit_square_sigmoid", SHARP, None),
        ("unit_square_sigmoid_volatility", {"x_2_mean": -0.5}, None),
        ("softmax_binary", SHARP, np.tile([1.0, 2.0], (60, 1))),
        ("conditioned_hallucination", SHARP, np.resize([0, 0.25, 0.75], 60)),
        ("conditioned_hallucination_weighted", SHARP | {"prior_weight": 2}, np.full(60, 0.25)),
    ],
)
def test_choices_are_as_frequent_as_they_are_likely(response, params, covariates):
    model = Model(binary_network(), response)
    drawn = model.simulate(many(params, 4000), U, seed=0, covariates=covariates)
    chance = np.exp(model.pointwise_log_likelihood(params, U, np.ones(60), covariates=covariates))
    assert (
        stats.chi2(60).sf(np.sum(4000 * (drawn.mean(0) - chance) ** 2 / (chance - chance**2)))
        > 1e-3
    )


@pytest.mark.parametrize("concentration", [0.5, 4.0, 300.0])
def test_ratings_follow_the_beta_distribution_without_shrinking(concentration):
    network = binary_network().input_data(U)
    x = network.node_trajectories[0]["expected_mean"]
    drawn = Model(network, "beta").simulate(many({"concentration": concentration}, 300), U, seed=0)
    ranks = stats.beta(concentration * x, concentration * (1 - x)).cdf(drawn)
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 1e-3


def test_continuous_draws_have_the_predicted_moments():
    network, u = chain(4.0), np.sin(np.arange(40) / 5)
    state = network.input_data(u).node_trajectories[1]
    mean, variance = state["expected_mean"], 1 / state["expected_precision"]
    for response, params, normal in [
        ("gaussian", {"noise_variance": 0.3, "offset": 2}, stats.norm(mean + 2, 0.3**0.5)),
        ("bayes_optimal", {"x_1_mean": 0}, stats.norm(mean, variance**0.5)),
        (None, {"x_1_mean": 0}, stats.norm(mean, (variance + 0.25) ** 0.5)),
    ]:
        drawn = Model(network, response).simulate(many(params, 300), u, seed=1)
        assert stats.kstest(normal.cdf(drawn).ravel(), "uniform").pvalue > 1e-3


def test_trials_that_would_not_be_scored_are_nan():
    u = np.where(np.arange(60) % 7 == 3, np.nan, U)
    both = Model(binary_network(), ["unit_square_sigmoid", "log_rt_linear"])
    drawn = both.simulate(SHARP | RT, u, seed=0)
    np.testing.assert_array_equal(np.isnan(drawn), np.c_[np.zeros(60), np.isnan(u)])
    for model, params in [
        (Model(binary_network(), "unit_square_sigmoid", missing_inputs="skip"), SHARP),
        (Model(binary_network()), {}),
    ]:
        np.testing.assert_array_equal(np.isnan(model.simulate(params, u, seed=0)), np.isnan(u))


def test_a_seed_fixes_the_draws_on_both_backends(backend):
    params = {"inverse_temperature": [1.0, 5.0], "stickiness": 1.0}
    model = Model(arms(backend=backend), "softmax", feedback="chosen")
    drawn = model.simulate(params, payoffs(), seed=3)
    reference = Model(arms(), "softmax", feedback="chosen")
    np.testing.assert_array_equal(drawn, reference.simulate(params, payoffs(), seed=3))
    assert (drawn != reference.simulate(params, payoffs(), seed=4)).any()


def test_a_closed_loop_learns_from_the_chosen_arm_alone():
    model, outcomes = Model(arms(), "softmax", feedback="chosen"), payoffs()
    params = {"inverse_temperature": 4.0, "stickiness": 0.8}
    uniforms, values, last, choices, total = (
        1 - np.random.default_rng(5).random(80),
        np.full(3, 0.5),
        -1,
        [],
        0,
    )
    for uniform, outcome in zip(uniforms, outcomes, strict=True):
        chances = special.softmax(4 * values + 0.8 * (np.arange(3) == last))
        last = np.searchsorted(np.cumsum(chances), uniform)
        values[last] += 0.3 * (outcome[last] - values[last])
        choices.append(last)
        total += np.log(chances[last])
    np.testing.assert_array_equal(model.simulate(params, outcomes, seed=5), choices)
    for inputs in (outcomes, outcomes[np.arange(80), choices]):
        assert model.log_likelihood(params, inputs, choices) == pytest.approx(total)

    session = model.interact(
        params, lambda t, arm: np.where(np.arange(3) == arm, outcomes[t], np.nan), 80, seed=5
    )
    np.testing.assert_array_equal(session.responses, choices)
    assert model.log_likelihood(params, *session) == pytest.approx(total)


def test_an_environment_serves_a_whole_sweep():
    model = Model(binary_network(), "unit_square_sigmoid")
    params = {"inverse_temperature": np.array([[50.0], [0.0]]), "x_1_mean": [-3.0, 3.0]}
    inputs, responses = model.interact(params, lambda _, choice: choice, 200, seed=0)
    np.testing.assert_array_equal(inputs, responses)
    np.testing.assert_allclose(responses.mean(axis=2), [[0, 1], [0.5, 0.5]], atol=0.12)


def test_a_cohort_is_simulated_participant_by_participant():
    resets = [np.arange(length) % 10 == 0 for length in (80, 30)]
    cohort = Cohort([payoffs(), payoffs(30)], resets=resets)
    model = Model(arms(), "softmax", feedback="chosen")
    drawn = model.simulate(
        {"inverse_temperature": 0.0, "stickiness": [[99, 99]] * 70}, cohort, seed=0
    )
    assert drawn.shape == (70, 2, 80)
    assert np.isnan(drawn[:, 1, 30:]).all()
    blocks = drawn[:, 0].reshape(70, 8, 10)
    assert (blocks == blocks[..., :1]).all()
    assert (blocks[:, 1:, 0] != blocks[:, :-1, 0]).mean() == pytest.approx(2 / 3, abs=0.08)
    scored = model.log_likelihood(
        {"inverse_temperature": 0.0, "stickiness": 99}, cohort.with_responses(drawn[0])
    )
    np.testing.assert_allclose(scored, -np.log(3) * np.array([8, 3]))


def test_what_cannot_be_simulated_is_refused():
    chosen = Model(arms(), "softmax", feedback="chosen")
    with pytest.raises(ValueError, match="what every option would give"):
        chosen.simulate(SHARP, payoffs(), observed=np.eye(3)[np.zeros(80, int)])
    with pytest.raises(ValueError, match="what every option would give"):
        chosen.simulate(SHARP, payoffs()[:, 0])
    with pytest.raises(ValueError, match=r"on trial 0 must have shape \(3,\)"):
        chosen.interact(SHARP, lambda trial, arm: 1.0, 5)
    with pytest.raises(ValueError, match="cannot decide that outcome"):
        Model(binary_network(), "log_rt_linear").interact(RT, lambda trial, rt: 1.0, 5)
    with pytest.raises(ValueError, match="'inverse_temperature' has no value"):
        chosen.simulate({}, payoffs())
    with pytest.warns(DivergenceWarning, match="60 simulated responses are NaN"):
        Model(binary_network(), "beta").simulate({"concentration": -1.0}, U)


def test_many_sets_draw_as_they_would_in_smaller_sweeps():
    model = Model(binary_network(), "unit_square_sigmoid")
    cohort, sharpness = Cohort([U, U[:9], U[:0]]), np.linspace(0, 5, 6000).reshape(-1, 3)
    random = np.random.default_rng(0)
    parts = [
        model.simulate({"inverse_temperature": part}, cohort, random)
        for part in np.split(sharpness, 8)
    ]
    whole = model.simulate({"inverse_temperature": sharpness}, cohort, seed=0)
    np.testing.assert_array_equal(whole, np.concatenate(parts))


def test_parameters_and_inputs_may_be_tracers():
    jax = pytest.importorskip("jax")
    from fasthgf import jax_scopes

    model = Model(arms(), "gaussian")

    def ratings(variance, inputs):
        return model.simulate({"noise_variance": variance}, inputs, seed=0)

    with jax_scopes.enable_x64():
        np.testing.assert_allclose(jax.jit(ratings)(0.1, payoffs()), ratings(0.1, payoffs()))


def test_beliefs_under_chosen_feedback_need_the_choices():
    model = Model(arms(), "softmax", feedback="chosen")
    with pytest.raises(ValueError, match="Give responses"):
        model.trajectories({}, payoffs(), "value")
    shown = np.where(np.arange(3) == 1, payoffs(), np.nan)
    assert (model.trajectories({}, shown, "value")["x_0_value"] == 0.5).all()


def test_reaction_times_in_milliseconds_are_refused():
    model = Model(binary_network(), "log_rt_linear")
    with pytest.raises(ValueError, match=r"typical response is 480\. Take numpy\.log"):
        model.log_likelihood(RT, U, np.where(np.arange(60) % 7, 480, np.nan))


def test_a_simulated_cohort_names_those_whose_responses_were_lost():
    cohort, model = (
        Cohort([U, U[:9]], participants=["a", "b"]),
        Model(binary_network(), "softmax_binary"),
    )
    with pytest.warns(DivergenceWarning, match="8 simulated responses of participants 'b' are NaN"):
        model.simulate(SHARP | {"x_1_precision": [1, -1]}, cohort)
