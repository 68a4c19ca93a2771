import pickle

import numpy as np
import pytest
from planning.bandits import ARMS, Bandit, two_arms
from scipy import optimize

from fasthgf import Model, Network
from fasthgf.planning import Action, Agent, plan


def test_an_episode_records_what_the_agent_knew_and_did():
    network = two_arms()
    agent = Agent(network, ARMS, 2, choice_precision=8.0)
    episode = agent.run(Bandit([0.1, 0.9], length=60), seed=3)
    assert network.last_attributes is None
    assert len(episode.to_pandas()) == 60
    assert episode.choices[30:].mean() > 0.8
    np.testing.assert_array_equal(episode.inputs[np.arange(60), episode.choices], episode.rewards)
    assert np.isnan(episode.inputs).sum() == 60
    assert episode.beliefs[3]["mean"][-1] == agent.network.last_attributes[3]["mean"]
    found = plan(network.input_data(episode.inputs[:20]), ARMS, 2, choice_precision=8.0)
    np.testing.assert_allclose(episode.values[20], found.values, 1e-12)
    np.testing.assert_allclose(episode.probabilities[20], found.probabilities, 1e-12)


def test_a_seed_repeats_a_run_and_resume_keeps_the_beliefs():
    agent, bandit = Agent(two_arms(), ARMS, choice_precision=2.0), Bandit([0.5, 0.6])
    first = agent.run(bandit, 20, seed=1)
    again = pickle.loads(pickle.dumps(agent)).run(bandit, 20, seed=1)
    np.testing.assert_array_equal(first.inputs, again.inputs)
    values = agent.plan().values
    np.testing.assert_array_equal(agent.run(bandit, 1, resume=True).values[0], values)
    np.testing.assert_array_equal(agent.reset().plan().values, first.values[0])


def test_outcomes_may_come_as_rewards():
    agent, blind = Agent(two_arms(), ARMS), Bandit([0.5, 0.6], blind=True)
    with pytest.warns(UserWarning, match="outcome='reward'"):
        agent.run(blind, 30, seed=0)
    wanted = agent.run(Bandit([0.5, 0.6]), 30, seed=0).inputs
    for outcome in "reward", lambda action, observation, reward, info: [reward, reward]:
        np.testing.assert_array_equal(agent.run(blind, 30, seed=0, outcome=outcome).inputs, wanted)


def test_acting_by_hand_with_labels_and_rollouts():
    network = Network().add_nodes("categorical-state", n_categories=3)
    actions = [Action(0.4), Action(observes=0, utility=lambda outcome: outcome[2])]
    agent = Agent(network, actions, rollouts=50)
    assert agent.act() == 0
    assert agent.observe(0).observe(1, 2).observe(1, [0, 0, 1]).act() == 1
    with pytest.raises(ValueError, match="categories 0 to 2"):
        agent.observe(1, 3)
    with pytest.raises(ValueError, match="must have the 3 value"):
        agent.observe(1, [0, 1])


def test_an_environment_must_have_gymnasiums_interface():
    agent, bandit = Agent(two_arms(), ARMS), Bandit([0.5, 0.5])
    with pytest.raises(TypeError, match="reset and step"):
        agent.run(object())
    bandit.step = lambda action: (1, 1.0, False, {})
    with pytest.raises(TypeError, match="terminated, truncated"):
        agent.run(bandit)


def test_an_agent_is_a_response_model(backend):
    options = {"choice_precision": 5.0, "information_weight": 0.7, "backup": "softmax"}
    agent = Agent(two_arms(), [*ARMS, Action(0.5)], 2, **options)
    episode = agent.run(Bandit([0.4, 0.7, 0.5]), 40, seed=0)
    model = Model(two_arms(backend=backend), response=agent)
    wanted = np.log(episode.probabilities[np.arange(40), episode.choices]).sum()
    assert model.log_likelihood({}, episode.inputs, episode.choices) == pytest.approx(wanted)


def test_an_agents_parameters_are_recovered_from_its_simulated_choices():
    network = Network().add_nodes("binary-state", n_nodes=2)
    for arm in 0, 1:
        network.add_nodes(value_children=arm, tonic_volatility=-2.0)
    model = Model(network, response=Agent(network, ARMS, 2), feedback="chosen")
    chances = np.where(np.arange(100_000)[:, None] // 30 % 2 == [0, 1], 0.75, 0.25)
    payouts = np.random.default_rng(0).random(chances.shape) < chances
    truth = {"choice_precision": 4.0, "information_weight": 1.5}
    choices = model.simulate(truth, payouts, seed=0)

    def cost(values):
        value, slopes = model.value_and_grad(
            dict(zip(truth, values, strict=True)), payouts, choices
        )
        return -value, -np.array(list(slopes.values()))

    best = optimize.minimize(cost, [1.0, 0.0], jac=True, bounds=[(0.1, 20), (-5, 5)])
    np.testing.assert_allclose(best.x, list(truth.values()), atol=0.25)
    assert (
        optimize.check_grad(lambda x: cost(x)[0], lambda x: cost(x)[1], [2.0, 1.0], epsilon=1e-5)
        < 0.1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"rollouts": 5}, "exact choice"), ({"horizon": 12}, "Lower the horizon")],
)
def test_an_agent_that_cannot_be_fitted_says_why(options, message):
    agent = Agent(two_arms(), ARMS, choice_precision=1.0, **options)
    with pytest.raises(ValueError, match=message):
        Model(two_arms(), response=agent).log_likelihood({}, [[1, None]], [0])
