"""Functions that cannot be traced into a program, but that JAX can call in the middle of one.

A program marks such a call as `bit_add(x, code)`, an operation that equations never use and that
the core neither simplifies nor differentiates. The code names the function and its derivative.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import jax
import jax.numpy as jnp

from fasthgf._core import Program
from fasthgf.backends.jax import replay
from fasthgf.checks import Array
from fasthgf.tracing import symbol
from fasthgf.tracing.symbol import Symbol

Function = Callable[[Array], Array]

#: The value, the slope and the curvature.
_ORDERS = 3


def can_call(function: Function) -> bool:
    """Whether it maps a JAX scalar to one number, and has derivatives."""
    try:
        jax.eval_shape(lambda x: _derivative(function, _ORDERS - 1, x), 0.0)
    except Exception:
        return False
    return True


def stand_in(number: int, dtype: str) -> Program:
    """The coupling function that calls function `number`."""
    (x,) = symbol.inputs(1)
    codes = range(number * _ORDERS, (number + 1) * _ORDERS)
    return symbol.assemble(dtype, 1, [Symbol("bit_add", x, code) for code in codes])


def evaluate(program: Program, inputs: list[Array], functions: Sequence[Function]) -> list[Array]:
    """`replay.evaluate` on scalars, with the calls that `stand_in` marks."""
    calls, rest = _staged(program)
    values = inputs + [0.0] * len(calls)
    for at, (code, argument) in enumerate(calls, start=len(inputs)):
        number, order = divmod(code, _ORDERS)
        values[at] = _derivative(functions[number], order, *replay.evaluate(argument, values))
    return replay.evaluate(rest, values)


def _derivative(function: Function, order: int, x: Array) -> Array:
    if order == 0:
        return jnp.asarray(function(x), x.dtype).reshape(())
    return jax.jacfwd(lambda x: _derivative(function, order - 1, x))(x)


@lru_cache(maxsize=512)
def _staged(program: Program) -> tuple[list[tuple[int, Program]], Program]:
    """Each call's code and the program of its argument, then the program of the outputs.

    All take the calls' results as further inputs.
    """
    ops = program.ops
    calls: list[tuple[int, int]] = []
    for at, (name, arguments, _) in enumerate(ops):
        if name == "bit_add":
            x, code = sorted(arguments, key=lambda argument: ops[argument][0] == "constant")
            ops[at] = "input", [], program.n_inputs + len(calls)
            calls.append((int(ops[code][2]), x))

    def part(outputs: list[int]) -> Program:
        return Program(program.dtype, program.n_inputs + len(calls), ops, outputs)

    return [(code, part([x])) for code, x in calls], part(program.outputs)
