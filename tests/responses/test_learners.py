import numpy as np
import pytest
from networks import chain, reversals
from scipy import special, stats

from fasthgf import Model, Network, load_data, models

U, Y = load_data("binary")
KALMAN = {"gain": 0.5, "tonic_volatility": -3.0, "precision": 4.0}
WORKED = [
    ("rescorla-wagner", {"learning_rate": 0.3}, 0.0441581278),
    ("pearce-hall", {"associability": 0.5, "intensity": 0.6}, 0.0086867139),
    ("sutton-k1", {"meta_learning_rate": 1.0, "trace": 0.005}, 0.1160962816),
    ("kalman", KALMAN, 0.0294848290),
]


def predictions(kind, parameters, u, **options):
    network = Network(**options).add_nodes(kind=kind, **parameters).input_data(u)
    return network.node_trajectories[0]["expected_mean"]


@pytest.mark.parametrize(("kind", "parameters", "last"), WORKED)
def test_the_last_prediction_is_the_toolboxs(kind, parameters, last, backend):
    assert predictions(kind, parameters, U, backend=backend)[-1] == pytest.approx(last, abs=1e-10)


@pytest.mark.parametrize(("kind", "parameters", "_"), WORKED)
def test_a_missing_input_changes_nothing(kind, parameters, _):
    gaps = np.where(np.arange(320) % 5 == 2, np.nan, U)
    kept = ~np.isnan(gaps)
    np.testing.assert_array_equal(
        predictions(kind, parameters, gaps)[kept], predictions(kind, parameters, U[kept])
    )


@pytest.mark.parametrize(("kind", "parameters", "_"), WORKED)
def test_choices_are_scored_and_differentiated(kind, parameters, _):
    x, model = (
        predictions(kind, parameters, U),
        Model(Network().add_nodes(kind=kind), "unit_square_sigmoid"),
    )
    params = {f"x_0_{name}": value for name, value in parameters.items()} | {
        "inverse_temperature": 2
    }
    value, slopes = model.value_and_grad(params, U, Y)
    assert value == pytest.approx(
        stats.bernoulli(special.expit(2 * special.logit(x))).logpmf(Y).sum()
    )
    for name, at in params.items():
        ends = model.log_likelihood(params | {name: [at - 1e-6, at + 1e-6]}, U, Y)
        assert slopes[name] == pytest.approx(np.diff(ends)[0] / 2e-6, rel=1e-5, abs=1e-6)


def test_the_kalman_learner_is_a_chain_of_two_nodes():
    u, network = np.cumsum(np.random.default_rng(0).normal(size=100)), chain(4.0)
    network.attributes[1] |= {"mean": 0.5, "precision": 4.0 / 0.5, "tonic_volatility": -3.0}
    learner = Model(Network().add_nodes(kind="kalman", **KALMAN))
    assert learner.log_likelihood({}, u) == pytest.approx(Model(network).log_likelihood({}, u))


def test_dual_rescorla_wagner_moves_the_other_option_the_opposite_way(backend):
    rewards, choices = reversals(50), reversals(50, seed=1, period=7)
    choices[10] = np.nan
    values, total = np.full(2, 0.5), 0.0
    for reward, choice in zip(
        np.delete(rewards, 10), np.delete(choices, 10).astype(int), strict=True
    ):
        total += special.log_softmax(3 * values)[choice]
        values[choice] += 0.4 * (reward - values[choice])
        values[1 - choice] += 0.25 * 0.4 * (1 - reward - values[1 - choice])
    params = {"alpha": 0.4, "kappa": 0.25, "inverse_temperature": 3}
    model = models.dual_rescorla_wagner(backend=backend)
    assert model.log_likelihood(params, rewards, choices) == pytest.approx(total)


def test_a_learning_rate_outside_its_range_is_impossible():
    found = models.rescorla_wagner().log_likelihood({"x_0_learning_rate": [-0.1, 0, 1, 1.1]}, U, Y)
    np.testing.assert_array_equal(np.isfinite(found), [False, True, True, False])


def test_inputs_that_are_no_probabilities_are_refused_where_that_matters():
    with pytest.raises(ValueError, match="between 0 and 1, but row 0 holds 2"):
        models.rescorla_wagner().log_likelihood({}, U + 1, Y)
    with pytest.raises(ValueError, match="must be 0 or 1"):
        models.pearce_hall(None).log_likelihood({}, U / 2)
    assert np.isfinite(models.rescorla_wagner("gaussian").log_likelihood({}, U + 1, Y))
