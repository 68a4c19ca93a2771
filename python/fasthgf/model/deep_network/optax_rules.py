"""Runs optax optimisers. One that treats each weight alone, given the gradient's norm, is traced
into a program, as fast as those built in. Any other is called on the gradients.

Importing this module imports JAX.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fasthgf import tracing
from fasthgf._core import DeepOptimiser, Program
from fasthgf.backends.deep.interface import COUNT, Formula, Matrices, Moments, Rule
from fasthgf.backends.deep.structure import Structure
from fasthgf.checks import is_traced
from fasthgf.jax_scopes import concretely
from fasthgf.model.deep_network.gradient_norm import with_norm_given

Shapes = tuple[tuple[int, ...], ...]

_ELEMENTWISE = re.compile(
    "abs|add|and|convert_element_type|copy|cos|div|eq|exp|floor|ge|gt|integer_pow|le|log|lt|max|min"
    "|mul|ne|neg|not|or|pow|rsqrt|select_n|sign|sqrt|square|stop_gradient|sub|tanh"
)


@dataclass(frozen=True)
class _Known:
    """An optimiser, equal to any other that optax made from the same arguments."""

    identity: Hashable
    optimiser: Any = field(compare=False)


def _identity(value: Any, depth: int = 0) -> Hashable:
    if isinstance(value, FunctionType) and value.__module__.startswith("optax") and depth < 16:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, _identity([cells, value.__defaults__], depth + 1)
    if isinstance(value, tuple | list):
        return tuple(_identity(item, depth) for item in value)
    plain = value is None or isinstance(value, int | float | str | np.number)
    return (type(value).__name__, value) if plain else id(value)


def rule_for(structure: Structure, optimiser: Any) -> Rule:
    if type(optimiser).__hash__ is None:
        return _rule(_Known(id(optimiser), optimiser), structure.dtype, structure.shapes)
    return _rule_of_object(optimiser, structure.dtype, structure.shapes)


@lru_cache(maxsize=64)
def _rule_of_object(optimiser: Any, dtype: str, shapes: Shapes) -> Rule:
    # Scripts often make their optimiser anew in each call, and tracing costs many steps.
    return _rule(_Known(_identity(optimiser), optimiser), dtype, shapes)


@lru_cache(maxsize=64)
def _rule(known: _Known, dtype: str, shapes: Shapes) -> Rule:
    with concretely():
        return _elementwise(known.optimiser, dtype, shapes) or _opaque(
            known.optimiser, dtype, shapes
        )


def _step(
    optimiser: Any, gradients: Matrices, matrices: Matrices, state: Any
) -> tuple[Matrices, Any]:
    updates, state = optimiser.update(list(gradients), state, list(matrices))
    return [
        (old + change).astype(old.dtype) for old, change in zip(matrices, updates, strict=True)
    ], state


def _operations(jaxpr: Any) -> Iterator[tuple[str, list[str]]]:
    """Each primitive with its literal arguments, whatever the shapes."""
    for equation in jaxpr.eqns:
        name, given = equation.primitive.name, equation.invars
        if name in ("jit", "pjit", "custom_jvp_call"):
            inner = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            yield from _operations(getattr(inner, "jaxpr", inner))
        elif name != "broadcast_in_dim" or given[0].aval.shape:
            yield name, [str(value.val) for value in given if hasattr(value, "val")]


def _traced(optimiser: Any, dtype: str, shapes: Shapes) -> tuple[Any, list[Any], bool]:
    """The jaxpr of a step, its constants, and whether it ends its inputs with the squared norm."""
    matrices = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
    state = jax.eval_shape(optimiser.init, matrices)
    closed = jax.make_jaxpr(partial(_step, optimiser))(matrices, matrices, state)
    jaxpr = getattr(closed, "jaxpr", closed)
    cut = with_norm_given(jaxpr, len(shapes))
    return cut, closed.consts, cut is not jaxpr


def _elementwise(optimiser: Any, dtype: str, shapes: Shapes) -> Rule | None:
    """The rule, if the optimiser does the same to every weight and looks at no other."""
    single = tuple((1,) * len(shape) for shape in shapes)
    operations = list(_operations(_traced(optimiser, dtype, shapes)[0]))
    if not all(_ELEMENTWISE.fullmatch(name) for name, _ in operations):
        return None
    jaxpr, constants, takes_norm = _traced(optimiser, dtype, single)
    if operations != list(_operations(jaxpr)):
        return None
    begun = [optimiser.init([np.full(shape, value, dtype) for shape in single]) for value in (1, 2)]
    leaves, others = jax.tree.leaves_with_path(begun[0]), jax.tree.leaves(begun[1])
    # For each leaf, the place in the state of its moment, or None for a count of steps.
    places = [None if np.ndim(leaf) == 0 else path[:-1] for path, leaf in leaves]
    firsts: dict[Any, float] = {}
    for place, (_, leaf), other in zip(places, leaves, others, strict=True):
        first = 0 if place is None else firsts.setdefault(place, float(np.ravel(leaf)[0]))
        counts = np.asarray(leaf).dtype.kind == "i"
        if (
            np.size(leaf) != 1
            or np.any(leaf != first)
            or np.any(other != first)
            or counts != (place is None)
        ):
            return None
    if any(places.count(place) != len(shapes) for place in firsts):
        return None

    def step(inputs: list[Any]) -> list[Any]:
        count, norm = inputs[0], [jnp.asarray(inputs[1], dtype)] * takes_norm
        gradient, _, weight, *moments = inputs[1 + takes_norm :]
        given = dict(zip(firsts, moments, strict=True)) | {None: count}
        state = [
            jnp.full(np.shape(leaf), given[place], leaf.dtype)
            for place, (_, leaf) in zip(places, leaves, strict=True)
        ]
        gradients, matrices = (
            [jnp.full(shape, value, dtype) for shape in single] for value in (gradient, weight)
        )
        return jax.core.eval_jaxpr(jaxpr, constants, *gradients, *matrices, *state, *norm)

    try:
        program = tracing.trace(step, 4 + takes_norm + len(firsts), dtype)
    except tracing.Untraceable:
        return None
    # Equal formulas are one operation of the program.
    roles = ["weight"] * len(shapes) + places
    outputs = dict(zip(roles, program.outputs, strict=True))
    if [outputs[role] for role in roles] != program.outputs:
        return None
    if None in outputs and program([7.0] * program.n_inputs)[roles.index(None)] != 8:
        return None
    kept = Program(
        dtype, program.n_inputs, program.ops, [outputs[role] for role in ("weight", *firsts)]
    )
    names = [getattr(place[-1], "name", "") if place else "" for place in firsts]
    if len({*names, COUNT, ""}) < len(names) + 2:
        names = [f"moment{jax.tree_util.keystr(place)}" for place in firsts]
    keys = frozenset(names + [COUNT] * (None in outputs))
    return Formula(kept, tuple(zip(names, firsts.values(), strict=True)), keys).rule()


def _opaque(optimiser: Any, dtype: str, shapes: Shapes) -> Rule:
    state = jax.eval_shape(optimiser.init, [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes])
    leaves, tree = jax.tree.flatten_with_path(state)
    names = [f"optax{jax.tree_util.keystr(path)}{leaf.shape}" for path, leaf in leaves]
    is_key = [jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key) for _, leaf in leaves]

    def named(state: Any) -> Moments:
        arrays = zip(names, is_key, jax.tree.leaves(state), strict=True)
        return {name: jax.random.key_data(leaf) if key else leaf for name, key, leaf in arrays}

    @jax.jit
    def compiled(
        gradients: Matrices, matrices: Matrices, moments: Moments
    ) -> tuple[Matrices, Moments]:
        old = [
            jax.random.wrap_key_data(moments[name]) if key else moments[name]
            for name, key in zip(names, is_key, strict=True)
        ]
        matrices, state = _step(optimiser, gradients, matrices, jax.tree.unflatten(tree, old))
        return matrices, {
            name: jnp.asarray(new, moments[name].dtype) for name, new in named(state).items()
        }

    def apply(
        gradients: Matrices, matrices: Matrices, moments: Moments
    ) -> tuple[Matrices, Moments]:
        if is_traced(gradients):
            return compiled(gradients, matrices, moments)
        with concretely():
            return compiled(gradients, matrices, moments)

    def begin(matrices: Matrices) -> Moments:
        with concretely():
            return named(optimiser.init([jnp.asarray(matrix) for matrix in matrices]))

    return Rule(DeepOptimiser.named(dtype, "gradient"), (), frozenset(names), (), begin, apply)
