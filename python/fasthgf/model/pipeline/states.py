"""A pipeline's state as a flat list: the states of its networks, and the values of users' parts."""

import sys
from collections.abc import Callable
from typing import Any

from fasthgf.model.pipeline.learner import LearnerState


def mapped(function: Callable[[Any], Any], state: Any) -> Any:
    """The same tree with `function` applied to each leaf, in the order that JAX takes them."""
    if isinstance(state, LearnerState):
        return function(state)
    if isinstance(state, tuple | list):
        items = [mapped(function, item) for item in state]
        return type(state)(*items) if hasattr(state, "_fields") else type(state)(items)
    if type(state) is dict:
        return {key: mapped(function, state[key]) for key in sorted(state)}
    if "jax" in sys.modules:
        return sys.modules["jax"].tree.map(
            function, state, is_leaf=lambda leaf: isinstance(leaf, LearnerState)
        )
    return None if state is None else function(state)


def leaves(state: Any) -> list[Any]:
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    mapped(note, state)
    return found


def refilled(state: Any, new: list[Any]) -> Any:
    """The same tree with these leaves."""
    remaining = iter(new)
    return mapped(lambda _: next(remaining), state)
