"""Traces functions written in NumPy or plain Python, by calling them on stand-ins for numbers.

A function that branches on a value (`if`, `max`) is called once for each way through it.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from fasthgf.tracing import arrays
from fasthgf.tracing.arrays import Cells, cellwise, elementwise
from fasthgf.tracing.functions import ELEMENTWISE, pick, where
from fasthgf.tracing.symbol import Scalar, Symbol, Untraceable

MAX_PATHS = 256
_TOO_MANY_PATHS = f"it loops on a value, or has more than {MAX_PATHS} ways through its branches"

#: Answers `bool(number)` on the path being followed.
_DECIDE: ContextVar[Callable[[Symbol], bool]] = ContextVar("decide")


def _cells(value: Any) -> Cells:
    """The symbols and plain numbers in a stand-in, an array or nested lists."""
    return cellwise(lambda cell: cell.symbol if isinstance(cell, Number) else float(cell), value)


def _stand_in(cells: Cells) -> Any:
    numbers = cellwise(lambda cell: Number(cell) if isinstance(cell, Symbol) else cell, cells)
    return numbers.view(Numbers) if numbers.ndim else numbers[()]


def _apply_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    name, operands = ufunc.__name__, [_cells(value) for value in inputs]
    if options.get("where", True) is not True or "initial" in options:
        raise Untraceable(f"it passes where= or initial= to {name}")
    if method == "reduce":
        axis, ndim = options.get("axis", 0), operands[0].ndim
        axes = tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)
        result = arrays.reduced(name, operands[0], axes)
        result = np.expand_dims(result, axes) if options.get("keepdims") else result
    elif method == "accumulate":
        result = arrays.accumulated(name, operands[0], options.get("axis", 0))
    elif method != "__call__":
        raise Untraceable(f"it uses {name}.{method}")
    elif name == "matmul":
        result = np.matmul(*operands)
    else:
        result = elementwise(name, *operands)
    # Numbers are immutable, so `x += 1` rebinds; arrays change in place.
    for target in options.get("out", ()):
        if isinstance(target, np.ndarray) and target.dtype == object:
            target[...] = _stand_in(result)
            return target
        if isinstance(target, np.ndarray):
            raise Untraceable("it stores a result in an array of floats; build a new array")
    return _stand_in(result)


def _call(name: str, *values: Any) -> Any:
    return _stand_in(elementwise(name, *map(_cells, values)))


def _nan_to_num(x: Any, copy: bool = True, nan: float = 0.0, **limits: Any) -> Any:
    largest = np.finfo(float).max
    x = np.where(x == np.inf, limits.get("posinf", largest), x)
    return np.where(np.isnan(x), nan, np.where(x == -np.inf, limits.get("neginf", -largest), x))


def _argmax(array: Any, axis: int | None = None) -> Any:
    cells = _cells(array).ravel() if axis is None else _cells(array)
    return _stand_in(arrays.position_of_largest(cells, axis or 0))


#: NumPy functions whose own code would branch on each cell.
_REPLACED: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: lambda *values: _call("where", *values),
    np.nan_to_num: _nan_to_num,
    np.argmax: _argmax,
    np.argmin: lambda array, axis=None: _argmax(-array, axis),
    np.round: lambda x, decimals=0: np.rint(x * 10.0**decimals) / 10.0**decimals,
}


def _apply_function(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function in _REPLACED:
        return _REPLACED[function](*args, **kwargs)
    args = [np.asarray(a).view(Numbers) if isinstance(a, Number) else a for a in args]
    result = function._implementation(*args, **kwargs)
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(Numbers) if result.ndim else result[()]
    return result


def _convert(value: Any, dtype: Any, **_: Any) -> Any:
    kind = np.dtype(dtype).kind
    return value != 0 if kind == "b" else np.trunc(value) if kind in "iu" else value


class Numbers(np.ndarray):
    """Stands in for an array."""

    __array_ufunc__: Any = _apply_ufunc
    __array_function__: Any = _apply_function
    astype: Any = _convert

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, Number):
            return super().__getitem__(index)
        position = np.where(index < 0, index + len(self), index)
        return _stand_in(
            cellwise(lambda at, *options: pick(at, list(options)), _cells(position), *_cells(self))
        )


class Number(NDArrayOperatorsMixin):
    """Stands in for a scalar."""

    __slots__ = ("symbol",)
    __array_ufunc__ = _apply_ufunc
    __array_function__ = _apply_function
    astype = _convert
    shape, ndim, size = (), 0, 1

    def __init__(self, symbol: Symbol) -> None:
        self.symbol = symbol

    def __bool__(self) -> bool:
        return _DECIDE.get()(self.symbol)

    def __float__(self) -> NoReturn:
        raise Untraceable(
            "it needs a value as a plain number, as float(), int(), the math module and list "
            "indexes do; use NumPy's functions (np.exp for math.exp, np.where to choose)"
        )

    __int__ = __index__ = __float__

    def __getattr__(self, name: str) -> Any:
        # On plain object arrays NumPy computes `np.exp(array)` as `cell.exp()`.
        if name in ELEMENTWISE:
            return lambda *others: _call(name, self, *others)
        if name in ("sum", "mean", "prod", "squeeze", "reshape", "ravel"):
            return getattr(np.asarray(self).view(Numbers), name)
        raise AttributeError(f"a number has no attribute {name!r}")


def results(function: Callable[[list[Any]], Any], inputs: Sequence[Symbol]) -> list[Scalar]:
    """What `function` returns, with a select for each branch that it takes."""
    paths = 0

    def follow(answers: list[bool]) -> list[Scalar]:
        """The results on all paths that start with these answers."""
        nonlocal paths
        paths += 1
        asked: list[Symbol] = []

        def decide(condition: Symbol) -> bool:
            asked.append(condition)
            if paths + len(asked) - len(answers) > MAX_PATHS:
                raise Untraceable(_TOO_MANY_PATHS)
            return len(asked) <= len(answers) and answers[len(asked) - 1]

        token = _DECIDE.set(decide)
        try:
            returned = function([Number(symbol) for symbol in inputs])
        finally:
            _DECIDE.reset(token)
        merged: list[Any] = [cell for value in returned for cell in _cells(value).flat]
        for depth in reversed(range(len(answers), len(asked))):
            other = follow([*answers, *[False] * (depth - len(answers)), True])
            merged = [where(asked[depth], *pair) for pair in zip(other, merged, strict=True)]
        return merged

    return follow([])
