"""Traces functions written in JAX, by running their jaxpr on arrays of symbols."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.core import Literal

from fasthgf.jax_scopes import concretely
from fasthgf.tracing import arrays
from fasthgf.tracing.arrays import Cells, cellwise, elementwise, is_symbolic
from fasthgf.tracing.functions import pick, where
from fasthgf.tracing.symbol import Scalar, Symbol, Untraceable

_CALLS = {"jit", "pjit", "closed_call", "core_call", "checkpoint", "remat", "remat2"}
_CUSTOM_CALLS = {"custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr"}

#: JAX functions whose own derivative rule differs from their body's at some point.
_OWN_RULES = {"relu", "logaddexp", "xlogy", "xlog1py", "log_ndtr"}

#: Primitives that only move cells, with the positions of their arguments that are indexes.
_MOVES = {
    **dict.fromkeys(["broadcast_in_dim", "concatenate", "pad", "reshape", "rev"], slice(0)),
    **dict.fromkeys(["slice", "split", "squeeze", "stack", "tile"], slice(0)),
    **dict.fromkeys(["transpose", "unstack"], slice(0)),
    "dynamic_slice": slice(1, None),
    "dynamic_update_slice": slice(2, None),
    "gather": slice(1, 2),
    "scatter": slice(1, 2),
}
_REDUCTIONS = {
    "sum": "add",
    "prod": "multiply",
    "max": "maximum",
    "min": "minimum",
    "and": "logical_and",
    "or": "logical_or",
    "logsumexp": "logaddexp",
}
_MAX_INDEXES = 1000


def results(function: Callable[[list[Any]], Any], inputs: Sequence[Symbol]) -> list[Scalar]:
    """What `function` returns. Its constants are kept in double precision."""
    with concretely():
        scalars = [jax.ShapeDtypeStruct((), np.float64)] * len(inputs)
        # Without jit, loops of fixed length unroll.
        with jax.disable_jit():
            jaxpr = jax.make_jaxpr(lambda values: list(map(jnp.asarray, function(values))))(scalars)
        outputs = _run(jaxpr, [np.array(symbol, dtype=object) for symbol in inputs])
    return [cell for output in outputs for cell in output.flat]


def _run(closed: Any, arguments: Sequence[Any]) -> list[Any]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    if any(isinstance(constant, jax.core.Tracer) for constant in constants):
        raise Untraceable("it reads a JAX tracer from outside")
    values = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(variable: Any) -> Any:
        return np.asarray(variable.val if isinstance(variable, Literal) else values[variable])

    for equation in jaxpr.eqns:
        outputs = _equation(equation, [read(variable) for variable in equation.invars])
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def _equation(equation: Any, operands: list[Any]) -> list[Any]:
    name, params = equation.primitive.name, equation.params
    if name in _CALLS or name in _CUSTOM_CALLS:
        return _call(name, params, operands)
    if equation.effects or "callback" in name:
        raise Untraceable(f"it has a side effect ({name})")
    if not any(map(is_symbolic, operands)):
        return _bind(equation, operands)
    if name in _MOVES:
        return _move(equation, operands)
    if name == "cond":
        branches = [_run(branch, operands[1:]) for branch in params["branches"]]
        return [cellwise(_choose, operands[0], *cases) for cases in zip(*branches, strict=True)]
    return [_compute(name, params, operands, equation.outvars[0].aval.dtype, equation.invars)]


def _call(name: str, params: dict[str, Any], operands: list[Any]) -> list[Any]:
    body = next(params[key] for key in ("jaxpr", "call_jaxpr", "fun_jaxpr") if key in params)
    if name in _CUSTOM_CALLS:
        function, _, source = getattr(body, "jaxpr", body).debug_info.func_src_info.partition(
            " at "
        )
        if not Path(source).is_relative_to(Path(jax.__file__).parent):
            raise Untraceable(f"{function} has a derivative rule of its own")
        if function.lstrip("_") in _OWN_RULES:
            return [elementwise(function.lstrip("_"), *operands)]
    return _run(body, operands)


def _bind(equation: Any, operands: Sequence[Any]) -> list[Any]:
    """Runs the primitive on plain numbers."""
    typed = [np.asarray(x, v.aval.dtype) for x, v in zip(operands, equation.invars, strict=True)]
    return _outputs(equation, typed)


def _outputs(equation: Any, operands: Sequence[Any]) -> list[Any]:
    outputs = equation.primitive.bind(*operands, **equation.params)
    return list(map(np.asarray, outputs if equation.primitive.multiple_results else [outputs]))


def _move(equation: Any, operands: list[Any]) -> list[Any]:
    """Runs the primitive on the cells' numbers, to see where each cell goes."""
    indexes = range(len(operands))[_MOVES[equation.primitive.name]]
    for at in indexes:
        for place, cell in np.ndenumerate(operands[at]):
            if isinstance(cell, Symbol):
                return _move_by_each_index(equation, operands, at, place)
    cells: list[Scalar] = []
    numbered = []
    for at, operand in enumerate(operands):
        if at in indexes:
            numbered.append(np.asarray(operand, equation.invars[at].aval.dtype))
        else:
            numbered.append(
                np.arange(operand.size, dtype=float).reshape(operand.shape) + len(cells)
            )
            cells.extend(operand.flat)

    def cell_numbered(number: float) -> Scalar:
        return cells[int(number)] if 0 <= number < len(cells) else np.nan

    return [cellwise(cell_numbered, output) for output in _outputs(equation, numbered)]


def _move_by_each_index(equation: Any, operands: list[Any], at: int, place: Any) -> list[Any]:
    """Tries every value of an index that is a symbol. Values out of range act as the nearest."""
    symbols = sum(isinstance(cell, Symbol) for cell in operands[at].flat)
    size = max(operands[0].shape)
    if size**symbols > _MAX_INDEXES:
        raise Untraceable("it indexes a large array by a value")
    cases = []
    for value in range(size):
        index = operands[at].copy()
        index[place] = value
        cases.append(_move(equation, [*operands[:at], index, *operands[at + 1 :]]))
    chosen = elementwise("maximum", operands[at][place], 0.0)
    return [cellwise(_choose, chosen, *options) for options in zip(*cases, strict=True)]


def _choose(index: Scalar, *options: Scalar) -> Scalar:
    if len(options) == 2:
        return where(index, options[1], options[0])
    return pick(index, list(options[:-1]), options[-1])


def _compute(name: str, params: Any, operands: list[Any], dtype: Any, variables: Any) -> Cells:
    """The primitives with one result."""
    first = operands[0]
    if name == "convert_element_type":
        source = variables[0].aval.dtype
        if dtype.kind == "b":
            return elementwise("not_equal", first, 0.0)
        return elementwise("trunc", first) if dtype.kind in "iu" and source.kind == "f" else first
    if name == "select_n":
        return cellwise(_choose, *operands)
    if name == "integer_pow":
        return elementwise("power", first, params["y"])
    if name == "round" and params["rounding_method"] == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        return elementwise("rint", first)
    if name == "div" and dtype.kind in "iu":
        return elementwise("trunc", elementwise(name, *operands))
    if name in ("and", "or", "xor", "not") and dtype.kind != "b":
        raise Untraceable("it uses bit operations on integers")
    if name.removeprefix("reduce_") in _REDUCTIONS and "axes" in params:
        return arrays.reduced(_REDUCTIONS[name.removeprefix("reduce_")], first, params["axes"])
    if name.startswith("cum"):
        axis, function = params["axis"], _REDUCTIONS[name.removeprefix("cum")]
        flipped = (axis,) if params["reverse"] else ()
        return np.flip(arrays.accumulated(function, np.flip(first, flipped), axis), flipped)
    if name in ("argmax", "argmin"):
        signed = first if name == "argmax" else elementwise("negative", first)
        return arrays.position_of_largest(signed, params["axes"][0])
    if name == "dot_general":
        return _dot(first, operands[1], *params["dimension_numbers"])
    return elementwise(name, *operands)


def _dot(left: Cells, right: Cells, contracted: Any, batch: Any) -> Cells:
    """Both sides are laid out as (batch, own axes of the left, of the right, contracted)."""
    n_batch, n_contracted = len(batch[0]), len(contracted[0])
    n_left, n_right = (side.ndim - n_batch - n_contracted for side in (left, right))
    left, right = (
        np.moveaxis(side, (*shared, *summed), (*range(n_batch), *range(-n_contracted, 0)))
        for side, shared, summed in zip((left, right), batch, contracted, strict=True)
    )
    products = elementwise(
        "multiply",
        np.expand_dims(left, tuple(range(n_batch + n_left, n_batch + n_left + n_right))),
        np.expand_dims(right, tuple(range(n_batch, n_batch + n_left))),
    )
    return arrays.reduced("add", products, range(products.ndim - n_contracted, products.ndim))
