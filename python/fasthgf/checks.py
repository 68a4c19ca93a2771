"""Checks of arguments that every entry point shares."""

import operator
import sys
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np

#: A NumPy array, a JAX array or a JAX tracer.
Array = Any

DTYPES = ("float64", "float32")
_CONCRETE = {float, np.float64, np.ndarray, type(None)}
_ALWAYS_FITS = 1 << 27


def suggestion(name: object, known: Collection[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or lists them."""
    by_lower_case = {option.lower(): option for option in known}
    for nearest in get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest]!r}?"
    shown = ", ".join(map(repr, list(known)[:20]))
    return f"Choose from {shown}{', ...' if len(known) > 20 else ''}."


def one_of(argument: str, value: object, known: Collection[str]) -> str:
    """Return `value` if it is among the known names."""
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"Unknown {argument} {value!r}. {suggestion(value, known)}")
    return value


def dtype_name(dtype: Any) -> str:
    """The name of a supported floating-point type."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    with suppress(TypeError, ValueError):
        dtype = np.dtype(dtype).name
    return one_of("dtype", dtype, DTYPES)


def whole_number(argument: str, value: Any, minimum: int = 0, maximum: int | None = None) -> int:
    """Return `value` as an int within the bounds."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{argument} must be a whole number, but is {value!r}.") from None
    if number < minimum:
        raise ValueError(f"{argument} must be at least {minimum}, but is {number}.")
    if maximum is not None and number > maximum:
        raise ValueError(f"{argument} must be at most {maximum:,}, but is {number}.")
    return number


def dictionary(argument: str, value: Any) -> dict[Any, Any]:
    """A mapping as a new dict; `None` as an empty one."""
    if value is not None and not hasattr(value, "keys"):
        raise TypeError(f"{argument} must be a dict, but is {value!r:.60}.")
    return {} if value is None else dict(value)


def name_list(argument: str, value: Any) -> list[str]:
    """One name or several, as a list."""
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be a name or a list of names, but is {value!r:.60}.")
    return names


def is_traced(*values: Any) -> bool:
    """Whether any value is, or holds, a JAX tracer. It never imports JAX."""
    if "jax.core" not in sys.modules:
        return False
    # The class may be missing yet, while another thread imports JAX.
    tracer = getattr(sys.modules["jax.core"], "Tracer", None)
    return tracer is not None and _holds(values, tracer)


def _holds(values: Iterable[Any], kind: type) -> bool:
    for value in values:
        if type(value) in _CONCRETE:
            continue
        if isinstance(value, dict | list | tuple):
            if _holds(value.values() if isinstance(value, dict) else value, kind):
                return True
        elif isinstance(value, kind):
            return True
    return False


def namespace(*values: Any) -> Any:
    """`jax.numpy` if any value is traced, else NumPy."""
    return sys.modules["jax"].numpy if is_traced(*values) else np


def numbers(argument: str, value: Any) -> Array:
    """`value` as a float64 array with NaN for `None` and masked entries. Tracers stay tracers."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value.astype(np.float64, copy=not value.flags.aligned)
    if is_traced(value):
        return sys.modules["jax"].numpy.asarray(value, dtype=float)
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{argument} has rows of different lengths.") from None
    if array.dtype.kind in "mM":
        raise ValueError(
            f"{argument} holds times ({array.dtype}), not numbers. Choose their unit, as in "
            "`durations / numpy.timedelta64(1, 's')`."
        )
    if hasattr(value, "filled"):
        missing: Any = np.nan if array.dtype.kind in "fiub" else None
        array = np.where(np.ma.getmaskarray(value), missing, array)
    if array.dtype.kind in "fiub":
        return array.astype(np.float64)
    cells = np.asarray(value if isinstance(value, list | tuple) else array, dtype=object)
    converted = np.empty(cells.shape)
    for place, cell in np.ndenumerate(cells):
        converted[place] = _number(cell, argument + (f", row {place[0]}," if place else ""))
    return converted


def _number(cell: Any, where: str) -> float:
    if cell is None or type(cell).__name__ == "NAType":
        return np.nan
    if not isinstance(cell, str | bytes | complex | np.complexfloating):
        try:
            return float(cell)
        except OverflowError:
            return np.inf if cell > 0 else -np.inf
        except (TypeError, ValueError):
            pass
    raise ValueError(
        f"{where} holds {cell!r:.60}, which is not a number. Convert it to numbers first."
    )


def require_memory(n_bytes: int, remedy: str) -> None:
    """Refuse a result that would not fit in the memory that is free."""
    if n_bytes > _ALWAYS_FITS:
        import psutil

        free = psutil.virtual_memory().available
        if n_bytes > free:
            raise MemoryError(
                f"The result needs {n_bytes / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free. "
                f"{remedy}"
            )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that led here."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
