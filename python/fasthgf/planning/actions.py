"""What an agent can do, and what each action is worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array, namespace, numbers, whole_number
from fasthgf.fields import FINITE, Field
from fasthgf.model.layout import Layout
from fasthgf.tracing import Untraceable, trace

Utility = Callable[[Array], Any]

REWARD = Field("reward", [0.0], False, FINITE)
_MOST_TABULATED = 256


@dataclass(frozen=True)
class Action:
    """A choice, which earns its `reward` plus the `utility` of its outcome.

    Args:
        reward: Earned for certain. A cost is a negative reward.
        observes: The input nodes that it reveals. All others are missing on that trial.
        utility: A function of the outcome, a vector of those inputs' values; by default its sum.
        name: A label for tables.
    """

    reward: float = 0.0
    observes: Sequence[int] = ()
    utility: Utility | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        given = () if self.observes is None else self.observes
        nodes = [given] if not hasattr(given, "__iter__") else list(given)
        observes = tuple(whole_number("Each node in observes", node) for node in nodes)
        object.__setattr__(self, "observes", observes)
        object.__setattr__(self, "reward", REWARD.elements(self.reward, "an Action")[0])
        require_function("utility", self.utility)
        if self.utility is not None and not observes:
            raise ValueError(
                "An Action that observes nothing has no outcome for its utility. Give it a reward."
            )


def require_function(argument: str, function: Any) -> None:
    if function is not None and not callable(function):
        raise TypeError(f"{argument} must be a function, but is {function!r:.60}.")


def lowered(actions: Sequence[Action], utility: Utility | None, layout: Layout) -> _core.Planner:
    """The core's planner. `utility` serves the actions that have none of their own."""
    described = []
    for at, action in enumerate(actions):
        observes = tuple(action.observes)
        if len(set(observes)) < len(observes) or not set(observes) <= set(layout.inputs):
            raise ValueError(
                f"Action {at} observes {list(observes)}, but must list some of the input nodes "
                f"{layout.inputs!s:.80}, each once."
            )
        function = action.utility or utility
        described.append(
            (observes, _program(function, at, observes, layout) if function and observes else None)
        )
    return layout.memo.get(("planner", *described), lambda: _core.Planner(layout.graph, described))


def _program(function: Utility, at: int, observes: Sequence[int], layout: Layout) -> _core.Program:
    width = sum(len(layout.kinds[node].support) for node in observes)
    try:
        program = trace(
            lambda cells: [function(namespace(*cells).stack(cells))], width, layout.dtype
        )
    except Untraceable as error:
        outcomes = _all_outcomes(observes, layout)
        if outcomes is None:
            raise ValueError(f"The utility of action {at} cannot be traced: {error}") from error
        table = [(row, numbers("A utility", function(np.array(row)))) for row in outcomes]
        program = trace(lambda cells: [_looked_up(table, cells)], width, layout.dtype)
    if len(program.outputs) != 1:
        raise ValueError(
            f"The utility of action {at} must return one number, not {len(program.outputs)}."
        )
    return program


def _all_outcomes(observes: Sequence[int], layout: Layout) -> list[list[float]] | None:
    """Every outcome, if they are few. Any Python function can then be tabulated."""
    each = []
    for kind in (layout.kinds[node] for node in observes):
        if not all(domain[:3] == (0, 1, True) for domain in kind.support):
            return None
        each.append(np.eye(len(kind.support)).tolist() if kind.is_one_hot else [[0.0], [1.0]])
    if prod(map(len, each)) > _MOST_TABULATED:
        return None
    return [[cell for part in parts for cell in part] for parts in product(*each)]


def _looked_up(table: list[tuple[list[float], Array]], flags: list[Any]) -> Any:
    def matches(row: list[float]) -> Any:
        return prod(flag if cell else 1 - flag for flag, cell in zip(flags, row, strict=True))

    return sum(value * matches(row) for row, value in table)
