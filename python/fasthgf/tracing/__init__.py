"""Turns a user's Python function into a program, which either backend runs at compiled speed."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from fasthgf._core import Program
from fasthgf.tracing import functions, numpy_tracer, symbol
from fasthgf.tracing.symbol import Scalar, Symbol, Untraceable

__all__ = ["Untraceable", "trace"]

Function = Callable[[list[Any]], Iterable[Any]]


def trace(function: Function, n_inputs: int, dtype: str = "float64") -> Program:
    """Record `function`, which maps a list of `n_inputs` scalars to a list of scalars.

    It may use plain Python, NumPy and `scipy.special`, or JAX. A returned array counts as its
    cells, in order. `checks.namespace(*scalars).stack(scalars)` makes an array of the inputs.

    Raises `Untraceable`, whose `__cause__` is the function's own error if it raised one.
    """
    inputs = symbol.inputs(n_inputs)
    token = functions.DTYPE.set(dtype)
    try:
        return symbol.assemble(dtype, n_inputs, _results(function, inputs))
    except Untraceable:
        raise
    except Exception as error:
        summary = str(error).partition("\n")[0]
        raise Untraceable(f"it raised {type(error).__name__}: {summary}") from error
    finally:
        functions.DTYPE.reset(token)


def _results(function: Function, inputs: list[Symbol]) -> list[Scalar]:
    try:
        return numpy_tracer.results(function, inputs)
    except Exception as error:
        if "jax" not in sys.modules:
            raise
        as_numpy = error
    from jax import errors

    from fasthgf.tracing import jax_tracer

    try:
        return jax_tracer.results(function, inputs)
    except (
        errors.ConcretizationTypeError,
        errors.TracerArrayConversionError,
        errors.TracerIntegerConversionError,
    ):
        # JAX's own refusal of a stand-in, a TypeError, says less than its error just now.
        if isinstance(as_numpy, TypeError) and "Number" in str(as_numpy):
            raise
        raise as_numpy from as_numpy.__cause__
