"""An agent that plans, acts and learns, in a closed loop with an environment."""

import math
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array, numbers, one_of, warn, whole_number
from fasthgf.fields import FINITE, NOT_NEGATIVE, Field
from fasthgf.model.layout import Layout
from fasthgf.model.network import Network
from fasthgf.planning.actions import Action
from fasthgf.planning.planner import FORMULA_POINTS, PREFERENCES, Plan, Planner
from fasthgf.progress import Progress
from fasthgf.typing import Attributes, recorded

if TYPE_CHECKING:
    import pandas as pd

#: From the action, then the observation, the reward and the info that it brought, to its outcome.
Outcome = Callable[[int, Any, Any, Any], Any]
_OUTCOMES: dict[str, Outcome] = {
    "observation": lambda action, observation, reward, info: observation,
    "reward": lambda action, observation, reward, info: reward,
}


class Environment(Protocol):
    """The part of Gymnasium's interface that an agent uses."""

    def reset(self, *, seed: int | None = None) -> Any: ...
    def step(self, action: int) -> tuple[Any, Any, bool, bool, Any]: ...


@dataclass(frozen=True, repr=False, eq=False)
class Episode:
    """The record of a run, with a row per step."""

    choices: Array
    #: As the environment gave them.
    rewards: Array
    #: What the network saw, with NaN for the inputs that were not observed.
    inputs: Array
    #: (steps, actions), before each choice.
    values: Array
    probabilities: Array
    #: Its last run is this episode, for tables and plots.
    network: Network

    @property
    def beliefs(self) -> Attributes:
        """The network's `node_trajectories`."""
        return recorded(self.network)

    def to_pandas(self) -> "pd.DataFrame":
        """The network's table, with the choices, the rewards and each action's value."""
        columns = {"choice": self.choices, "reward": self.rewards}
        for name, table in ("value", self.values), ("probability", self.probabilities):
            columns |= {f"{name}_{action}": column for action, column in enumerate(table.T)}
        return self.network.to_pandas().assign(**columns)

    def __repr__(self) -> str:
        return f"Episode({len(self.choices)} steps, total reward {self.rewards.sum():g})"


class Agent:
    """Plans before every choice, and learns from what the choice reveals.

    It works on a copy of `network`. The other arguments are those of `plan`, except that
    `quadrature_points` is 15 by default. As the `response` of a `Model`, it gives the probability
    of each choice from that model's beliefs.
    """

    def __init__(
        self, network: Network, actions: Sequence[Action], horizon: int = 1, **options: Any
    ) -> None:
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, but is a {type(network).__name__}.")
        if options.get("rollouts") is None:
            options.setdefault("quadrature_points", FORMULA_POINTS)
        self._planner = Planner(actions, horizon, **options)
        self._planner.core(network.layout())
        self._first = copy(network)
        self._first.node_trajectories = self._first.samples = None
        self._first = deepcopy(self._first)
        #: The agent's current beliefs.
        self.network = copy(self._first)

    @property
    def actions(self) -> tuple[Action, ...]:
        return self._planner.actions

    def plan(self) -> Plan:
        """Value the actions from the current beliefs, and select one."""
        return self._planner(self.network)

    def act(self) -> int:
        """The index of the action to take now."""
        return whole_number("The action", self.plan().action)

    def observe(self, action: int, outcome: Any = None) -> Self:
        """Learn from an action's outcome: a value per column that it observes, or a whole row."""
        self.network.step(self._row(action, outcome), self._planner.time_step)
        return self

    def reset(self, seed: int | None = None) -> Self:
        """Go back to the first beliefs. A seed also restarts the agent's random choices."""
        if seed is not None:
            self._planner.reseed(seed)
        self.network = copy(self._first)
        return self

    def run(
        self,
        environment: Environment,
        steps: int | None = None,
        seed: int | None = None,
        *,
        outcome: str | Outcome = "observation",
        resume: bool = False,
    ) -> Episode:
        """Play until the environment ends the episode, or for at most so many `steps`.

        Args:
            environment: Anything with Gymnasium's `reset` and `step`. Actions are 0, 1, 2...
            steps: The most steps to take.
            seed: For the environment's `reset` and the agent's choices.
            outcome: What to learn from: the "observation", the "reward", or a function of
                `(action, observation, reward, info)`.
            resume: Keep the current beliefs, and do not go back to the first.
        """
        if not all(callable(getattr(environment, name, None)) for name in ("reset", "step")):
            raise TypeError("environment must have the methods reset and step, as in Gymnasium.")
        read = outcome if callable(outcome) else _OUTCOMES[one_of("outcome", outcome, _OUTCOMES)]
        steps = None if steps is None else whole_number("steps", steps, 1)
        seed = None if seed is None else whole_number("seed", seed)
        kept = self.network
        self.reset(seed)
        self.network = kept if resume else self.network
        before, record = copy(self.network), []
        environment.reset(**({} if seed is None else {"seed": seed}))
        with Progress("Acting", steps or 0, "step") as progress:
            for done in count(1):
                found = self.plan()
                action = whole_number("The action", found.action)
                observation, reward, terminated, truncated, info = _stepped(environment, action)
                row = self._row(action, read(action, observation, reward, info))
                self.network.step(row, self._planner.time_step)
                record.append((action, float(reward), row, found.values, found.probabilities))
                progress(done)
                if terminated or truncated or done == steps:
                    break
        choices, rewards, inputs, values, probabilities = map(np.array, zip(*record, strict=True))
        if outcome == "observation":
            _warn_if_uninformative(inputs, choices, rewards)
        before.input_data(inputs, self._planner.time_step, resume=True)
        return Episode(choices, rewards, inputs, values, probabilities, before)

    @property
    def choice_parameters(self) -> list[Field]:
        """What a `Model` may vary. Each keeps the agent's value, but for an infinite precision."""
        fields = [PREFERENCES[0]._replace(domain=NOT_NEGATIVE), *PREFERENCES[1:]]
        fields += [Field(f"reward_{at}", [], False, FINITE) for at in range(len(self.actions))]
        return [
            field._replace(default=[value if math.isfinite(value) else math.nan])
            for field, value in zip(fields, self._planner.preferences, strict=True)
        ]

    def choice_logits(self, layout: Layout) -> _core.Program:
        """From the slots before a trial and `choice_parameters`, to a logit per action."""
        planner = self._planner
        if planner.rollouts or planner.select:
            raise ValueError(
                "An Agent with rollouts or select has no exact choice probabilities to fit. "
                "Use one that searches, with a shorter horizon if need be."
            )
        core = planner.core(layout)
        tree = planner.formula_tree()._replace(curious=True, softmax=planner.backup == "softmax")
        return layout.memo.get(("logits", core, tree), lambda: core.logits(tree))

    def reveals(self, layout: Layout) -> list[list[int]]:
        """The input nodes that each action observes."""
        return [list(action.observes) for action in self.actions]

    def __repr__(self) -> str:
        return f"Agent({len(self.actions)} actions, horizon={self._planner.tree.horizon})"

    def _row(self, action: int, outcome: Any) -> list[float]:
        if whole_number("action", action) >= len(self.actions):
            raise ValueError(f"action must be below {len(self.actions)}, but is {action}.")
        layout = self.network.layout()
        columns = layout.memo.get("columns", lambda: _columns(layout))
        nodes = self.actions[action].observes
        seen = [column for node in nodes for column in columns[node]]
        row = [math.nan] * columns[layout.inputs[-1]].stop
        if not seen:
            return row
        values = numbers(f"The outcome of action {action}", outcome).reshape(-1).tolist()
        if len(values) == len(nodes) != len(seen):
            values = _from_labels(values, nodes, layout)
        elif len(values) == len(row) != len(seen):
            values = [values[column] for column in seen]
        if len(values) != len(seen):
            raise ValueError(
                f"The outcome of action {action} must have the {len(seen)} value(s) that it "
                f"observes, or all {len(row)} input columns, but has {len(values)}. "
                "See outcome= of Agent.run."
            )
        for column, value in zip(seen, values, strict=True):
            row[column] = value
        return row


def _columns(layout: Layout) -> dict[int, range]:
    """The columns of each input in a row of data."""
    columns, end = {}, 0
    for node in layout.inputs:
        columns[node] = range(end, end := end + len(layout.kinds[node].support))
    return columns


def _from_labels(values: list[float], nodes: Sequence[int], layout: Layout) -> list[float]:
    """With each category's label as a one-hot row."""
    cells = []
    for value, node in zip(values, nodes, strict=True):
        kind = layout.kinds[node]
        size = len(kind.support)
        if kind.is_one_hot and value == value and value not in range(size):
            raise ValueError(f"Input {node} has the categories 0 to {size - 1}, but got {value:g}.")
        row = [float(value == at) if value == value else value for at in range(size)]
        cells += row if kind.is_one_hot else [value]
    return cells


def _stepped(environment: Environment, action: int) -> tuple[Any, ...]:
    returned = environment.step(action)
    if not isinstance(returned, tuple | list) or len(returned) != 5:
        raise TypeError(
            "The environment's step must return (observation, reward, terminated, truncated, "
            f"info), but returned {returned!r:.80}."
        )
    return tuple(returned)


def _warn_if_uninformative(inputs: Array, choices: Array, rewards: Array) -> None:
    """Many bandit environments give a constant observation, and the outcome as the reward."""
    seen = ~np.isnan(inputs)
    informed = seen.any(axis=1)
    varied = (len(set(rewards[informed & (choices == at)])) > 1 for at in set(choices))
    if seen.sum() >= 10 and np.ptp(inputs[seen]) == 0 and any(varied):
        warn(
            "The observation never changed, though the rewards did. "
            "To learn from the rewards, run with outcome='reward'."
        )
