"""Arrays of symbols: NumPy object arrays whose cells are symbols or plain numbers."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasthgf.tracing.functions import ELEMENTWISE, if_below
from fasthgf.tracing.symbol import Scalar, Symbol, Untraceable, lift

Cells = NDArray[np.object_]

#: Each cell becomes operations of its own, so arrays have to be small.
MAX_CELLS = 10_000

_NEUTRAL = {"add": 0.0, "multiply": 1.0, "logical_and": 1.0, "logical_or": 0.0}


def cellwise(function: Callable[..., Any], *arrays: Any) -> Cells:
    """`function` of each cell of the broadcast arrays."""
    together = np.broadcast(*(np.asarray(array, dtype=object) for array in arrays))
    if together.size > MAX_CELLS:
        raise Untraceable(f"it computes an array of more than {MAX_CELLS:,} numbers")
    result = np.empty(together.size, dtype=object)
    for at, cells in enumerate(together):
        result[at] = function(*cells)
    return result.reshape(together.shape)


def elementwise(name: str, *arrays: Any) -> Cells:
    if name not in ELEMENTWISE:
        raise Untraceable(f"it uses {name}, which programs do not have")
    return cellwise(lambda *cells: ELEMENTWISE[name](*map(lift, cells)), *arrays)


def reduced(name: str, array: Cells, axes: Sequence[int]) -> Cells:
    """Combines the cells along `axes` with an elementwise function."""
    moved = np.moveaxis(array, axes, range(len(axes)))
    kept = moved.shape[len(axes) :]
    slices = moved.reshape(math.prod(moved.shape[: len(axes)]), *kept)
    if len(slices) == 0:
        return np.full(kept, _NEUTRAL[name], dtype=object)
    return np.asarray(reduce(lambda a, b: elementwise(name, a, b), slices), dtype=object)


def accumulated(name: str, array: Cells, axis: int) -> Cells:
    totals = np.moveaxis(array.astype(object), axis, 0)
    for at in range(1, len(totals)):
        totals[at, ...] = elementwise(name, totals[at - 1], totals[at])
    return np.moveaxis(totals, 0, axis)


def position_of_largest(array: Cells, axis: int) -> Cells:
    """The first, if several are equal."""

    def search(first: Scalar, *others: Scalar) -> Scalar:
        best: Scalar = first
        position: Scalar = 0.0
        for at, cell in enumerate(others, start=1):
            best, position = if_below(best, cell, cell, best), if_below(best, cell, at, position)
        return position

    return cellwise(search, *np.moveaxis(array, axis, 0))


def is_symbolic(array: NDArray[Any]) -> bool:
    return array.dtype == object and any(isinstance(cell, Symbol) for cell in array.flat)
