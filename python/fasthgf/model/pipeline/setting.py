"""What every part can ask while a pipeline runs it: the backend, the dtype and its own path."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from fasthgf.checks import Array, is_traced

#: Raises if the two whole numbers that it is given show a fault.
Verdict = Callable[[list[int]], None]


class Setting(NamedTuple):
    """Outside a pipeline nothing is set, and parts follow the arrays that they are given."""

    backend: str | None = None
    dtype: str | None = None
    #: The path of each part, by its `id`.
    paths: Mapping[int, str] = {}
    #: How each learning part runs, by its `id`. It is fixed when the pipeline is made.
    bindings: Mapping[int, Any] = {}
    #: Collects each learning part and its state, while a pipeline is made.
    begun: list[tuple[Any, Any]] | None = None
    #: Collects what can be judged only after a compiled call.
    checks: list[tuple[Array, Verdict]] | None = None


_CURRENT: ContextVar[Setting] = ContextVar("setting", default=Setting())  # noqa: B039
current = _CURRENT.get


@contextmanager
def applied(setting: Setting) -> Iterator[None]:
    """Users' own JAX code computes in float64 if the pipeline does."""
    wide = setting.dtype == "float64" and "jax" in sys.modules
    scope = import_module("fasthgf.jax_scopes").enable_x64(True) if wide else nullcontext()
    token = _CURRENT.set(setting)
    try:
        with scope, np.errstate(over="ignore", invalid="ignore"):
            yield
    finally:
        _CURRENT.reset(token)


def namespace(x: Any) -> Any:
    """NumPy or `jax.numpy`."""
    backend = current().backend
    if type(x) is np.ndarray and backend != "jax":
        return np
    own = backend is None and isinstance(x, getattr(sys.modules.get("jax"), "Array", ()))
    return import_module("jax.numpy") if own or backend == "jax" or is_traced(x) else np


def floats(x: Any) -> Array:
    """`x` as the backend's array, in the pipeline's dtype."""
    own = current()
    if own.backend == "rust":
        return np.asarray(x, own.dtype)
    xp, dtype = namespace(x), own.dtype
    if dtype is None:
        x = xp.asarray(x)
        return x if x.dtype == np.float32 else x.astype(float, copy=False)
    return xp.asarray(x, dtype)


def path(part: object) -> str:
    return current().paths.get(id(part)) or type(part).__name__


def mismatch(part: object, given: tuple[int, ...], expected: Any, hint: str = "") -> ValueError:
    shown = str(tuple(expected)).replace("'", "")
    hint = hint or "Make it agree with what comes before it."
    return ValueError(f"{path(part)} takes shape {shown}, but is given {given}. {hint}")


def require_features(part: object, x: Array, width: int) -> None:
    if x.shape[-1:] != (width,):
        raise mismatch(part, x.shape, (*x.shape[:-1], width))


def verify(values: Any, verdict: Verdict) -> None:
    """Pass two whole numbers to `verdict`: now, or as soon as they are known."""
    checks = current().checks
    if not is_traced(values):
        verdict([int(value) for value in values])
    elif checks is not None:
        checks.append((values, verdict))
