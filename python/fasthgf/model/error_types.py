"""The two signs of errors, and a check that a frozen part keeps to the right one."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fasthgf.checks import Array, numbers
from fasthgf.model.pipeline import setting
from fasthgf.model.pipeline.part import (
    DescentError,
    ObservedMinusPredicted,
    PCModule,
    backward,
    forward,
    require_part,
)

__all__ = ["DescentError", "ObservedMinusPredicted", "validate_error_convention"]


def validate_error_convention(
    part: PCModule, x: Any, y: Any, rtol: float = 1e-4, atol: float = 1e-5
) -> bool:
    """Whether the part's backward pass of `output - y` is the gradient of its forward pass.

    Both are taken in float64: the gradient by JAX if that is loaded and can trace the part, and
    otherwise by finite differences, which suit a small `x`.
    """
    require_part("part", part)
    x, y = numbers("x", x), numbers("y", y)
    with setting.applied(setting.Setting("jax" if "jax" in sys.modules else "rust", "float64")):
        state = part.init_state()
        output, cache = forward(part, state, x)
        if output.shape != y.shape:
            raise ValueError(f"y has shape {y.shape}, but the output has shape {output.shape}.")
        error = output - y
        found = backward(part, state, cache, error)[0]
        expected = _gradient(lambda x: (forward(part, state, x)[0] * error).sum(), x)
        return bool(np.allclose(np.asarray(found), np.asarray(expected), rtol, atol))


def _gradient(function: Callable[[Array], Array], x: Array) -> Array:
    jax = sys.modules.get("jax")
    if jax is not None:
        try:
            return jax.grad(function)(x)
        except (TypeError, ValueError):
            pass
    gradient = np.empty_like(x)
    for place, value in np.ndenumerate(x):
        step = np.zeros_like(x)
        step[place] = 1e-6 * max(1.0, abs(value))
        gradient[place] = (function(x + step) - function(x - step)) / (2 * step[place])
    return gradient
