"""The two passes through a tree of parts, for both backends, and the checks of their data."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fasthgf.checks import Array
from fasthgf.model.pipeline import setting
from fasthgf.model.pipeline.learner import diverged
from fasthgf.model.pipeline.part import PCModule, Reports, backward, call_users, forward

ErrorFn = Callable[[Array, Any], Array]


def finite(argument: str, values: Array, dtype: str, gaps: bool = False) -> Array:
    """Floats in `dtype`, and whole numbers as they are. `gaps` allows NaN."""
    if not values.ndim or 0 in values.shape[1:]:
        raise ValueError(f"{argument} has shape {values.shape}, but needs an axis of features.")
    if values.dtype.kind != "f":
        # JAX would cut larger ones to 32 bits without a word.
        wide = values.itemsize >= 4 and values.size and max(-int(values.min()), values.max()) >> 31
        return values.astype(dtype) if wide else values
    with np.errstate(over="ignore"):
        cast = values.astype(dtype, copy=False)
    if np.isfinite(cast).all():
        return cast
    bad = np.isinf(cast) if gaps else ~np.isfinite(cast)
    if bad.any():
        place = tuple(np.argwhere(bad)[0].tolist())
        remedy = "NaN marks one that is missing" if gaps else "drop that row, or fill the value in"
        raise ValueError(
            f"{argument} holds {values[place]:g} at {place}. Values must be finite in {dtype};"
            f" {remedy}."
        )
    return cast


def _require_finite(values: Array, error: Callable[[], Exception]) -> None:
    setting.verify([setting.namespace(values).isfinite(values).all(), 0], partial(_judge, error))


def _judge(error: Callable[[], Exception], found: list[int]) -> None:
    if not found[0]:
        raise error()


def _output(root: PCModule, state: Any, x: Array) -> tuple[Array, Any]:
    output, cache = forward(root, state, x)
    output = setting.floats(output)
    _require_finite(output, partial(diverged, "The output"))
    return output, cache


def predict(root: PCModule, state: Any, x: Array) -> tuple[Array, Reports]:
    return _output(root, state, x)[0], []


def _error(error_fn: ErrorFn | None, output: Array, target: Any) -> Array:
    if error_fn is not None:
        error = setting.floats(call_users("error_fn", error_fn, output, target, at=0))
        if error.shape != output.shape:
            raise ValueError(
                f"error_fn returns shape {error.shape}, but the output has shape {output.shape}."
            )
        _require_finite(error, partial(ValueError, "error_fn returns values that are not finite."))
        return error.copy() if error is target else error
    if output.shape not in (target.shape, (*target.shape, 1)):
        labels = f" Make class labels one-hot, as with np.eye({output.shape[-1]})[labels]."
        raise ValueError(
            f"target has shape {target.shape}, but the output has shape {output.shape}."
            + labels * (output.shape[:-1] in (target.shape, target.shape[:-1]))
        )
    xp, target = setting.namespace(output), setting.floats(target).reshape(output.shape)
    missing = xp.isnan(target)
    return (
        output - target if xp is np and not missing.any() else xp.where(missing, 0, output - target)
    )


def step(
    root: PCModule, error_fn: ErrorFn | None, normalisation: str, state: Any, x: Array, target: Any
) -> tuple[tuple[Array, Array, Any], Reports]:
    """The output, the error at the input and the new state; and the reports."""
    output, cache = _output(root, state, x)
    error = _error(error_fn, output, target)
    if normalisation == "active":
        xp = setting.namespace(error)
        active = xp.maximum((error != 0).any(-1).sum(), 1).astype(error.dtype)
        factor = math.prod(error.shape[:-1]) / active
        error = error if xp is np and factor == 1 else error * factor
    input_error, state, reports = backward(root, state, cache, error)
    return (output, input_error, state), reports
