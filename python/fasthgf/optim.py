"""Optimisers for deep networks. Any optax optimiser serves too."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fasthgf.checks import numbers

__all__ = ["Optimiser", "adam", "sgd"]


@dataclass(frozen=True)
class Optimiser:
    """A rule and its settings. Its state lives in the network that it trains."""

    name: str
    settings: tuple[float, ...]
    moments: tuple[str, ...] = ()


def sgd(lr: float | None = None, *, learning_rate: float | None = None) -> Optimiser:
    """Gradient descent: `weights -= lr * gradient`. `learning_rate` is optax's name for `lr`."""
    return Optimiser("sgd", (_rate(lr, learning_rate),))


def adam(
    lr: float | None = None,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    *,
    learning_rate: float | None = None,
) -> Optimiser:
    """Adam (Kingma and Ba, 2015). It shares its state with `optax.adam`."""
    fades = (1 - _setting(name, value, below=1) for name, value in (("b1", b1), ("b2", b2)))
    if _setting("eps", eps) == 0:
        raise ValueError("eps must be above 0, or a weight without a gradient turns NaN.")
    return Optimiser("adam", (_rate(lr, learning_rate), *fades, _setting("eps", eps)), ("mu", "nu"))


def _rate(lr: float | None, learning_rate: float | None) -> float:
    if (lr is None) == (learning_rate is None):
        raise TypeError("Give the learning rate once, as in sgd(0.1) or adam(1e-3).")
    if callable(lr) or callable(learning_rate):
        raise TypeError(
            "lr must be a number. For a schedule, use the optax optimiser of this name."
        )
    return _setting("lr", learning_rate if lr is None else lr)


def _setting(name: str, value: Any, below: float = math.inf) -> float:
    if not hasattr(value, "__float__") or np.size(value) != 1:
        raise TypeError(f"{name} must be a number, but is {value!r}.")
    number = numbers(name, value).item()
    if not 0 <= number < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, but is {value!r}.")
    return number
