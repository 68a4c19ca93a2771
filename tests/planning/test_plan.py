from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import chain
from planning.bandits import ARMS, by_brute_force, risky_arm, two_arms
from scipy import integrate, special, stats

import fasthgf
from fasthgf import Network
from fasthgf.planning import Action, plan

SAFE_OR_RISKY = [Action(reward=0.52, name="safe"), Action(observes=[0])]
TASK_B = [Action(reward=0.1), Action(observes=[0])]


@pytest.mark.parametrize(
    ("horizon", "values"),
    [(1, [0.52, 0.5]), (2, [1.04, 1.059344]), (3, [1.579344, 1.621654]), (5, [2.704217, 2.752066])],
)
def test_a_risky_arm_is_worth_what_it_teaches(horizon, values, backend):
    network = risky_arm(backend=backend)
    found = plan(network, SAFE_OR_RISKY, horizon=horizon)
    np.testing.assert_allclose(found.values, values, rtol=0, atol=5e-7)
    assert found.action == found.probabilities.argmax() == (horizon > 1)
    assert network.last_attributes is None
    assert "safe" in repr(found)


def test_a_continuous_arm_matches_its_closed_form(backend):
    found = plan(risky_arm("continuous-state", backend=backend), TASK_B, horizon=2)
    spread = np.sqrt(0.5)
    z = 0.1 / spread
    risky = 0.1 + spread * (stats.norm.pdf(z) - z * stats.norm.sf(z))
    np.testing.assert_allclose(found.values, [0.2, risky], rtol=0, atol=3e-7)
    np.testing.assert_allclose(found.information_gain, [0, np.log(2) / 2], atol=1e-12)
    np.testing.assert_allclose(found.expected_utility, [0.1, 0], atol=1e-12)


@settings(max_examples=8)
@given(st.floats(0, 2), st.floats(0, 1), st.none() | st.floats(0.5, 8), st.floats(0.3, 0.7))
def test_the_search_equals_brute_force(weight, discount, precision, reward):
    network, actions = two_arms().input_data([[1, None], [None, 0]]), [*ARMS, Action(reward)]
    softmax = {"choice_precision": precision, "backup": "softmax"} if precision else {}
    found = plan(network, actions, 3, information_weight=weight, discount=discount, **softmax)
    wanted = by_brute_force(network, actions, 3, weight, discount, precision)
    np.testing.assert_allclose(found.values, wanted, 1e-12)
    if precision:
        np.testing.assert_allclose(found.probabilities, special.softmax(precision * wanted))


def test_threads_change_no_bit():
    wanted = plan(two_arms(), ARMS, 9).values
    fasthgf.set_num_threads(1)
    try:
        np.testing.assert_array_equal(plan(two_arms(), ARMS, 9).values, wanted)
    finally:
        fasthgf.set_num_threads(0)


def test_inputs_with_a_shared_parent_covary():
    network = Network().add_nodes(n_nodes=2, precision=4.0)
    network.add_nodes(value_children=([0, 1], [1.0, -2.0]), mean=0.5, tonic_volatility=-50.0)
    product = Action(observes=[1, 0], utility=lambda outcome: outcome[0] * outcome[1] + outcome[0])
    assert plan(network, [product]).values[0] == pytest.approx(-2 * (1 + 0.25) - 1)


def test_a_curved_coupling_and_a_kinked_utility_are_integrated():
    network = Network().add_nodes()
    network.add_nodes(value_children=0, coupling_fn="tanh", mean=0.7, tonic_volatility=-50.0)
    mean, _ = integrate.quad(lambda x: np.tanh(x) * stats.norm.pdf(x, 0.7), -10, 10)
    assert plan(network, TASK_B).values[1] == pytest.approx(mean, abs=1e-8)
    averse = plan(risky_arm("continuous-state"), TASK_B, utility=lambda x: np.minimum(x, 3 * x))
    np.testing.assert_allclose(averse.values, [0.1, -2 / np.sqrt(np.pi)], atol=1e-5)


def test_an_outcome_that_would_invalidate_the_beliefs_teaches_nothing():
    network = Network().add_nodes().add_nodes(value_children=0, coupling_fn="tanh", mean=0.7)
    with pytest.warns(fasthgf.model.DivergenceWarning):
        deepcopy(network).step(-4.0)
    searched, sampled = plan(network, TASK_B, 2), plan(network, TASK_B, 2, rollouts=4000)
    assert abs(searched.values[1] - sampled.values[1]) < 4 * sampled.standard_errors[1]


def test_an_action_may_observe_many_inputs():
    network = Network().add_nodes(n_nodes=10)
    for node in range(10):
        network.add_nodes(value_children=node, mean=node, tonic_volatility=-50.0)
    found = plan(network, [Action(observes=range(10))])
    np.testing.assert_allclose([*found.values, *found.information_gain], [45, 5 * np.log(2)])
    assert plan(network, [Action(observes=range(10))], rollouts=1).values == pytest.approx([45])


def test_other_kinds_of_outcome():
    network = Network().add_nodes("categorical-state", n_categories=3).input_data([0, 2, 2])
    odds = [network.predict_next()[node]["expected_mean"] for node in (1, 2, 3)]
    prizes = {0: 1.0, 1: -5.0, 2: 2.0}
    look = Action(observes=0, utility=lambda outcome: prizes[outcome.tolist().index(1)])
    wanted = np.average(list(prizes.values()), weights=odds)
    assert plan(network, [look]).values[0] == pytest.approx(wanted)
    counts = Network().add_nodes("ef-state", distribution="poisson", xis=[4.0])
    assert plan(counts, TASK_B).values[1] == pytest.approx(4.0, abs=0.05)


def test_pruning_keeps_the_value_and_reaches_further():
    whole = plan(risky_arm(), SAFE_OR_RISKY, 10).values
    for pruning in {"prune": 0.02}, {"prune_margin": 0.1}:
        pruned = plan(risky_arm(), SAFE_OR_RISKY, 10, **pruning).values
        assert np.all(pruned <= whole + 1e-12)
        np.testing.assert_allclose(pruned, whole, atol=0.02)
    # With all but the root pruned, the agent looks once and then exploits.
    once = plan(risky_arm(), SAFE_OR_RISKY, 5, prune=1.0).values[1]
    assert once == pytest.approx(0.5 + 4 * (special.expit(0.4) + 0.52) / 2)
    assert plan(risky_arm(), SAFE_OR_RISKY, 40, prune=0.05, prune_margin=0.0).action == 1


def test_rollouts_approach_the_search(backend):
    found = plan(risky_arm(backend=backend), SAFE_OR_RISKY, 2, rollouts=4000)
    assert found.values[0] == pytest.approx(1.04)
    assert abs(found.values[1] - 1.059344) < 4 * found.standard_errors[1] < 0.003
    found = plan(risky_arm("continuous-state", backend=backend), TASK_B, 2, rollouts=4000)
    assert abs(found.values[1] - 0.334911) < 4 * found.standard_errors[1] < 0.03
    assert found.information_gain[1] == pytest.approx(np.log(2) / 2, abs=0.03)


def test_rollouts_follow_every_option_and_their_seed():
    options = {"information_weight": 2.0, "discount": 0.8, "choice_precision": 3.0}
    wanted = plan(two_arms(), ARMS, 2, backup="softmax", **options).values
    found, again, other = (
        plan(two_arms(), ARMS, 2, backup="softmax", rollouts=5000, seed=seed, **options)
        for seed in (1, 1, 2)
    )
    assert np.all(abs(found.values - wanted) < 4 * found.standard_errors)
    assert list(found.values) == list(again.values) != list(other.values)
    assert plan(risky_arm(), SAFE_OR_RISKY, 200, rollouts=300).action == 1


def test_your_own_score_and_selection():
    def never_loses(trajectory):
        risky = trajectory.actions == 1
        np.testing.assert_array_equal(np.isnan(trajectory.outcomes[:, 0]), ~risky)
        np.testing.assert_array_equal(trajectory.information_gains > 0, risky)
        return trajectory.utilities.min() > 0

    found = plan(
        risky_arm(),
        SAFE_OR_RISKY,
        2,
        rollouts=500,
        score=never_loses,
        select=lambda values, generator: values.argmin(),
    )
    np.testing.assert_allclose(found.values, [1, special.expit(0.4) / 2], atol=0.06)
    assert found.action == 1


def test_ties_share_the_probability():
    assert list(plan(chain(), [Action(1), Action(0), Action(1)]).probabilities) == [0.5, 0, 0.5]


def test_a_plan_can_be_differentiated():
    jax = pytest.importorskip("jax")

    def value(mean):
        network = risky_arm()
        network.attributes[1]["mean"] = mean
        return plan(network, SAFE_OR_RISKY, 2).values[1]

    assert jax.grad(value)(0.0) == pytest.approx((value(1e-5) - value(-1e-5)) / 2e-5, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"horizon": 50}, ValueError, r"\de2\d branches.*rollouts="),
        ({"horizon": 10**30}, ValueError, "branches.*rollouts="),
        ({"horizon": 0}, ValueError, "horizon"),
        ({"horizon": 10**13, "rollouts": 1}, MemoryError, "horizon"),
        ({"discount": 1.5}, ValueError, "discount"),
        ({"choice_precision": np.nan}, ValueError, "choice_precision"),
        ({"backup": "mean"}, ValueError, "backup"),
        ({"discont": 0.5}, TypeError, "discont"),
        ({"score": sum}, ValueError, "rollouts"),
        ({"score": lambda path: path.outcomes.sum(), "rollouts": 2}, ValueError, "nansum"),
        ({"select": lambda values, generator: 2}, ValueError, "2 actions"),
        ({"utility": lambda outcome: [1, 2]}, ValueError, "one number"),
        ({"utility": np.log}, ValueError, "action 1 is -inf"),
        ({"actions": []}, ValueError, "one or more Action"),
        ({"actions": [0.5]}, TypeError, "one or more Action"),
        ({"actions": [Action(observes=[1])]}, ValueError, r"input nodes \(0,\)"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        plan(risky_arm(), **{"actions": SAFE_OR_RISKY, **options})


def test_without_a_seed_the_selection_is_a_fresh_draw_and_rollouts_repeat():
    plans = [plan(risky_arm(), SAFE_OR_RISKY, 3, choice_precision=1, rollouts=5) for _ in range(60)]
    assert {found.action for found in plans} == {0, 1}
    assert len({found.values.tobytes() for found in plans}) == 1
    seeded = {plan(risky_arm(), SAFE_OR_RISKY, choice_precision=1, seed=3).action for _ in range(9)}
    assert len(seeded) == 1


def test_invalid_beliefs_are_refused_before_any_search():
    network = risky_arm().input_data([1.0, np.nan])
    assert np.isfinite(plan(network, SAFE_OR_RISKY).values).all()
    network.last_attributes[1]["mean"] = np.nan
    with pytest.raises(ValueError, match="mean of node 1 is NaN"):
        plan(network, SAFE_OR_RISKY, horizon=60, prune=1e-300)
