"""Coupling functions: those that have names, and users' own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from fasthgf import backends, tracing
from fasthgf._core import Elementwise, Program
from fasthgf.backends.deep.structure import Coupling
from fasthgf.checks import Array, is_traced, numbers, one_of

CouplingFn = str | Callable[[Any], Any]

_RECTIFIERS = ("relu", "leaky_relu", "gelu", "elu", "silu")
_NAMES = ("identity", "tanh", "sigmoid", "softplus", "sin", *_RECTIFIERS)
_ALIASES = {"linear": "identity", "swish": "silu"}
_PROBES = (-2.9, -1.1, -0.3, 0.2, 0.7, 1.3, 3.1)


@dataclass(frozen=True)
class NamedCoupling:
    """A coupling function that takes numbers, arrays or JAX tracers."""

    name: str

    def __call__(self, x: Any) -> Array:
        if is_traced(x):
            replay = import_module("fasthgf.backends.jax.replay")
            program = Program.function(_dtype(x, replay.precision()), self.name)
            return replay.evaluate(program, [x])[0]
        dtype = _dtype(x, "float64")
        values = np.asarray(x if dtype == "float32" else numbers("x", x))
        return _compiled(dtype, self.name)([values.flatten()])[0].reshape(values.shape)[()]


def _dtype(x: Any, otherwise: str) -> str:
    return "float32" if getattr(x, "dtype", None) == np.float32 else otherwise


@cache
def _compiled(dtype: str, name: str) -> Elementwise:
    return Elementwise(Program.function(dtype, name))


def resolve_coupling_fn(coupling_fn: CouplingFn | None) -> Callable[[Any], Any] | None:
    """The function that a name stands for. None and functions are returned as they are."""
    if coupling_fn is None or callable(coupling_fn):
        return coupling_fn
    if not isinstance(coupling_fn, str):
        raise TypeError(f"coupling_fn must be a name or a function, but is {coupling_fn!r}.")
    name = one_of("coupling_fn", coupling_fn, [*_NAMES, *_ALIASES])
    return NamedCoupling(_ALIASES.get(name, name))


def coupling_of(coupling_fn: CouplingFn | None, backend: str) -> Coupling:
    """Trace a user's function. One that cannot be traced is left to JAX, if the backend allows."""
    function = resolve_coupling_fn(coupling_fn) or NamedCoupling("identity")
    if isinstance(function, NamedCoupling):
        return Coupling(name=function.name)
    try:
        single, double = (
            tracing.trace(lambda x: [function(x[0])], 1, dtype) for dtype in ("float32", "float64")
        )
    except tracing.Untraceable as error:
        shown = getattr(function, "__name__", function)
        backends.choose(backend, f"the coupling function {shown!r}, because {error}")
        coupling = Coupling(function=function)
        try:
            samples(coupling)
        except Exception as failure:
            raise ValueError(
                f"The coupling function {shown!r} cannot be used: {error}. Write it with NumPy or"
                " jax.numpy, as a function from one number to one number."
            ) from failure
        return coupling
    if len(double.outputs) != 1:
        raise ValueError(f"coupling_fn must return one number, but returns {len(double.outputs)}.")
    return Coupling(programs=(single, double))


def samples(coupling: Coupling) -> list[float]:
    """Its values at a few points, which tell one function from another."""
    program = coupling.program("float64")
    if program is not None:
        return [program([x])[0] for x in _PROBES]
    backends.load("jax")
    with import_module("fasthgf.jax_scopes").concretely():
        values = import_module("jax").vmap(coupling.function)(np.array(_PROBES))
    return np.asarray(values, float).reshape(len(_PROBES)).tolist()


def are_alike(these: list[float], those: list[float]) -> bool:
    return np.allclose(these, those, rtol=1e-5, atol=1e-6, equal_nan=True)


def is_rectifier(coupling: Coupling) -> bool:
    """Whether it passes about half of its input. `jax.nn.relu` counts like `"relu"`."""
    if coupling.name is not None:
        return coupling.name in _RECTIFIERS
    own = samples(coupling)
    return any(np.allclose(own, samples(Coupling(name)), atol=1e-3) for name in _RECTIFIERS)
