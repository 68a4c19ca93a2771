"""Small bandits, and a planner that knows nothing but `step` and `predict_next`."""

from copy import deepcopy

import numpy as np

from fasthgf import Network
from fasthgf.planning import Action


def risky_arm(kind="binary-state", **options):
    """An input whose parent does not drift."""
    network = Network(**options).add_nodes(kind)
    return network.add_nodes(value_children=0, tonic_volatility=-50.0)


def two_arms(**options):
    network = Network(**options).add_nodes("binary-state", n_nodes=2)
    network.add_nodes(value_children=0, mean=0.3, precision=4.0, tonic_volatility=-2.0)
    network.add_nodes(value_children=1, precision=0.5, tonic_volatility=-2.0)
    return network.add_nodes(volatility_children=[2, 3])


ARMS = [Action(observes=[0]), Action(observes=[1])]


def by_brute_force(network, actions, horizon, weight=0.0, discount=1.0, precision=None):
    """For binary inputs, of which an action observes one at most."""
    predicted, values = network.predict_next(), []
    hidden = [node for node in range(network.n_nodes) if node not in network.input_idxs]
    for action in actions:
        branches = [(1.0, None)]
        for node in action.observes:
            chance = predicted[node]["expected_mean"]
            branches = [(chance, 1.0), (1 - chance, 0.0)]
        values.append(action.reward)
        for probability, outcome in branches:
            row = [outcome if node in action.observes else None for node in network.input_idxs]
            after = deepcopy(network).step(row)
            worth = (outcome or 0) + weight * sum(_taught(after.last_attributes[n]) for n in hidden)
            if horizon > 1:
                later = by_brute_force(after, actions, horizon - 1, weight, discount, precision)
                odds = np.exp(precision * later) if precision else later == later.max()
                worth += discount * np.average(later, weights=odds)
            values[-1] += probability * worth
    return np.array(values)


def _taught(node):
    ratio = node["expected_precision"] / node["precision"]
    moved = (node["mean"] - node["expected_mean"]) ** 2 * node["expected_precision"]
    return (ratio - 1 - np.log(ratio) + moved) / 2


class Bandit:
    def __init__(self, chances, length=None, blind=False):
        self.chances, self.length, self.blind = chances, length, blind

    def reset(self, seed=None):
        self.generator, self.trial = np.random.default_rng(seed), 0
        return 0, {}

    def step(self, action):
        self.trial += 1
        reward = float(self.generator.random() < self.chances[action])
        return 0 if self.blind else reward, reward, False, self.trial == self.length, {}
