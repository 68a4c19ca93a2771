"""Checks the data that a network is given, without copying large arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasthgf.backends.deep.structure import Layer
from fasthgf.backends.interface import dense
from fasthgf.checks import Array, is_traced, numbers

_LARGEST = {dtype: float(np.finfo(dtype).max) for dtype in ("float32", "float64")}
#: The rows that are searched at a time.
_PART = 4096


def array(argument: str, value: Any) -> Array:
    """`value` as a NumPy array of numbers, in their own type."""
    if type(value) is not np.ndarray:
        if is_traced(value):
            raise TypeError(
                f"{argument} is traced by JAX, but this call changes or reads the network's state."
                " Of a DeepNetwork's methods, predict works under jit, vmap and grad."
            )
        if hasattr(value, "__array__") and not hasattr(value, "filled"):
            value = np.asarray(value)
    return (
        value
        if type(value) is np.ndarray and value.dtype.kind in "fiub"
        else numbers(argument, value)
    )


def table(argument: str, value: Any, layer: Layer, column: bool = False) -> Array:
    """Rows as wide as `layer`. With `column`, a vector stands for the rows of a single unit."""
    values = array(argument, value)
    if column and values.ndim == 1 and layer.size == 1:
        return values[:, None]
    if values.ndim != 2 or values.shape[1] != layer.size:
        raise shape_error(argument, values.shape, layer, f"(rows, {layer.size})")
    return values


def row(argument: str, value: Any, layer: Layer) -> Array:
    """One sample, as a table of one row."""
    values = array(argument, value)
    if values.size != layer.size or values.shape[-1:] not in ((), (layer.size,)):
        raise shape_error(argument, values.shape, layer, f"({layer.size},)")
    return values.reshape(1, layer.size)


def shape_error(argument: str, shape: tuple[int, ...], layer: Layer, expected: str) -> ValueError:
    hint = "Layers are added output first: layer 0 takes y, and the last layer takes x."
    if layer.kind == "categorical" and shape[1:] in ((), (1,)):
        hint = f"Make class labels one-hot, as with np.eye({layer.size})[labels]."
    elif len(shape) == 2 and shape[0] == layer.size:
        hint = "Each sample is a row; is it transposed?"
    return ValueError(f"{argument} has shape {shape}, but its layer takes {expected}. {hint}")


def _refuse_outside(
    argument: str, values: Array, low: float, high: float, gaps: bool, rule: str
) -> bool:
    """Returns whether any value is NaN, which only `gaps` allows."""
    if values.size == 0 or (low <= float(values.min()) and float(values.max()) <= high):
        return False
    for first in range(0, len(values), _PART):
        part = values[first : first + _PART].astype(np.float64)
        bad = (part < low) | (part > high) | (np.isnan(part) & (not gaps))
        for at, column in np.argwhere(bad)[:1]:
            raise ValueError(
                f"{argument} holds {part[at, column]:g} in row {first + at}, column {column}."
                f" {rule}"
            )
    return True


def check_predictors(x: Array, dtype: str) -> None:
    rule = f"Predictors must be finite in {dtype}: drop that row, or fill the value in."
    _refuse_outside("x", x, -_LARGEST[dtype], _LARGEST[dtype], False, rule)


def predictors(x: Array, dtype: str) -> Array:
    """`x` for a backend, which finds what is not finite. A cast could overflow before that."""
    if x.dtype != dtype:
        check_predictors(x, dtype)
    return dense(x, dtype)


def check_targets(argument: str, y: Array, layer: Layer, dtype: str) -> bool:
    """Returns whether any is missing."""
    if layer.kind not in ("binary", "categorical"):
        rule = f"Values must be finite in {dtype}; NaN marks one that is missing."
        return _refuse_outside(argument, y, -_LARGEST[dtype], _LARGEST[dtype], True, rule)
    rule = f"A {layer.kind} layer takes 0 and 1, or probabilities, and NaN for missing. Recode it."
    missing = _refuse_outside(argument, y, -1e-6, 1 + 1e-6, True, rule)
    if layer.kind == "categorical":
        for first in range(0, len(y), _PART):
            totals = y[first : first + _PART].sum(axis=1)
            for at in np.flatnonzero(totals > 1.1)[:1]:
                raise ValueError(
                    f"Row {first + at} of {argument} sums to {totals[at]:g}, but a categorical"
                    " layer takes one class, or a distribution, in each row. For several labels,"
                    " use kind='binary'."
                )
    return missing


def with_gaps(y: Array, layer: Layer) -> tuple[Array, NDArray[np.float64]]:
    """The targets as a backend takes them, and 1 for each row that shows anything."""
    gaps = np.isnan(y)
    unseen = gaps.any(axis=1) if layer.kind == "categorical" else gaps.all(axis=1)
    return np.where(unseen[:, None], y.dtype.type(np.nan), y), 1.0 - unseen


def same_rows(x: Array, y: Array) -> None:
    if len(x) != len(y):
        raise ValueError(
            f"x has {len(x)} rows and y has {len(y)}, but each sample needs a row in both."
        )


def per_row(argument: str, value: Any, rows: int) -> NDArray[np.float64]:
    """A number for each row: finite, and not negative."""
    values = numbers(argument, array(argument, value))
    if values.shape not in ((), (rows,), (rows, 1)):
        raise ValueError(f"{argument} has shape {values.shape}, but there are {rows} rows.")
    values = np.broadcast_to(values.reshape(-1), rows)
    rule = "Each must be finite and at least 0."
    _refuse_outside(argument, values[:, None], 0.0, _LARGEST["float64"], False, rule)
    return np.array(values)
