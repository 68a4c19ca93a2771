"""Evaluates a program with JAX."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from fasthgf._core import Program
from fasthgf.backends.jax.linear import linearised, single_operation
from fasthgf.checks import Array

Operations = dict[str, Callable[..., Array]]


def precision(dtype: str = "float64") -> str:
    """The type that JAX computes in when asked for `dtype`: float32 unless x64 is on."""
    return jax.dtypes.canonicalize_dtype(dtype).name


def evaluate(program: Program, inputs: Sequence[Array]) -> list[Array]:
    """The outputs of `program`, elementwise, in `precision(program.dtype)`.

    Inputs broadcast against each other; an output has the shape of the inputs that it depends on.
    Derivatives of any order ignore what an unselected branch computed, even NaN. Call it under
    `jit`: each operation is dispatched on its own otherwise.
    """
    dtype = precision(program.dtype)
    arrays = [lax.convert_element_type(value, dtype) for value in inputs]
    rank = max((array.ndim for array in arrays), default=0)
    arrays = [lax.broadcast_to_rank(array, rank) if array.ndim else array for array in arrays]
    return _differentiable(program, dtype)(*arrays)


@lru_cache(maxsize=512)
def _differentiable(program: Program, dtype: str) -> Callable[..., list[Array]]:
    function = jax.custom_jvp(lambda *inputs: _values(program, dtype, inputs, _OPERATIONS))
    function.defjvp(partial(_with_tangents, program), symbolic_zeros=True)
    return function


def _values(
    program: Program, dtype: str, inputs: Sequence[Array], operations: Operations
) -> list[Array]:
    values: list[Array] = []
    with np.errstate(over="ignore"):
        for name, arguments, value in program.ops:
            if name == "input":
                values.append(inputs[int(value)])
            elif name == "constant":
                values.append(np.array(value, dtype))
            else:
                values.append(operations[name](*(values[at] for at in arguments)))
    return [jnp.asarray(values[at]) for at in program.outputs]


def _with_tangents(
    program: Program, inputs: Sequence[Array], directions: Sequence[Array]
) -> tuple[list[Array], list[Array]]:
    moving = tuple(not isinstance(direction, SymbolicZero) for direction in directions)
    extended, steps = linearised(program, moving)
    values = evaluate(extended, inputs)
    tangents: dict[int, Array] = {}
    for at, name, arguments, factors in steps:
        given = [tangents.get(argument) for argument in arguments]
        if name == "input":
            tangents[at] = directions[arguments[0]]
        elif name == "select":
            zero = np.zeros((), values[factors[0]].dtype)
            yes, no = (zero if tangent is None else tangent for tangent in given)
            tangents[at] = _where(values[factors[0]] > 0, yes, no)
        else:
            first, *others = (t * values[f] for t, f in zip(given, factors, strict=True))
            tangents[at] = sum(others, first)
    outputs = values[: len(program.outputs)]
    return outputs, [
        jnp.broadcast_to(tangents[at], output.shape)
        if at in tangents
        else SymbolicZero(jax.typeof(output))
        for at, output in zip(program.outputs, outputs, strict=True)
    ]


def _where(condition: Array, yes: Array, no: Array) -> Array:
    shape = np.broadcast_shapes(condition.shape, yes.shape, no.shape)
    return lax.select(
        *(x if x.shape == shape else jnp.broadcast_to(x, shape) for x in (condition, yes, no))
    )


def _select(compare: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda left, right, yes, no: _where(compare(left, right), yes, no)


def _on_bits(operation: Callable[..., Array]) -> Callable[..., Array]:
    def apply(*floats: Array) -> Array:
        dtype = floats[0].dtype
        bits: list[Array] = [
            lax.bitcast_convert_type(x, f"uint{8 * dtype.itemsize}") for x in floats
        ]
        if len(bits) == 1:
            bits.append(np.array(np.finfo(dtype).nmant, bits[0].dtype))
        return lax.bitcast_convert_type(operation(*bits), dtype)

    return apply


def _subtract_as_written(a: Array, b: Array) -> Array:
    """XLA would cancel `(x + c) - c`, which is how Rust rounds."""
    return lax.sub(_where(lax.eq(a, a), a, b) if isinstance(b, np.ndarray) and b > 1e6 else a, b)


@cache
def _expanded(name: str) -> Callable[[Array], Array]:
    """An operation computed as Rust does it, in arithmetic that XLA can vectorise."""

    @jax.custom_jvp
    def function(x: Array) -> Array:
        program = single_operation(name, x.dtype.name).expanded()
        return _values(program, x.dtype.name, [x], {**_OPERATIONS, "sub": _subtract_as_written})[0]

    @function.defjvp
    def _(inputs: Any, directions: Any) -> tuple[Array, Array]:
        slope = single_operation(name, inputs[0].dtype.name).derivative(0)
        return function(*inputs), directions[0] * evaluate(slope, inputs)[0]

    return jax.jit(function, inline=True)


_OPERATIONS: Operations = {
    "neg": lax.neg,
    "sqrt": lax.sqrt,
    "floor": lax.floor,
    "exp": lax.exp,
    "ln": lax.log,
    "ln_positive": lax.log,
    "ln_1p": lax.log1p,
    "tanh": lax.tanh,
    "sin": lax.sin,
    "cos": lax.cos,
    "wright_omega": _expanded("wright_omega"),
    "shift_left": _on_bits(lax.shift_left),
    "shift_right": _on_bits(lax.shift_right_logical),
    "add": lax.add,
    "sub": lax.sub,
    "mul": lax.mul,
    "div": lax.div,
    "bit_and": _on_bits(lax.bitwise_and),
    "bit_add": _on_bits(lax.add),
    "mul_add": lambda a, b, c: lax.add(lax.mul(a, b), c),
    "select_lt": _select(lax.lt),
    "select_le": _select(lax.le),
    "select_eq": _select(lax.eq),
}
