"""Loops over nested values that users' functions edit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from fasthgf.backends.jax.calls import Tree
from fasthgf.checks import Array

#: From the state and a trial's data to the next state and whatever else to keep of the trial.
Advance = Callable[[Tree, Tree], tuple[Tree, Tree]]


def choose(condition: Array, yes: Tree, no: Tree) -> Tree:
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), yes, no)


def scan(
    advances: Sequence[Advance], chosen: Array | None, state: Tree, given: Tree, record: bool
) -> tuple[Tree, Tree | None, Tree]:
    """Run trial `k` with `advances[chosen[k]]`, or the only one.

    Returns the last state, every state if `record`, and what else the trials kept. Unlike
    `lax.scan`, it lets a leaf start as an integer or a scalar and become more.
    """
    leaves, structure = jax.tree.flatten(state)
    leaves = [jnp.asarray(leaf) for leaf in leaves]
    trials = len(jax.tree.leaves(given)[0])
    row = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), given)
    changing = _settle(advances, leaves, structure, row)

    def merged(own: list[Array], others: list[Array]) -> Tree:
        return jax.tree.unflatten(
            structure, (dict(enumerate(others)) | dict(zip(changing, own, strict=True))).values()
        )

    def conforming(advance: Advance) -> Callable[[list[Array], Tree], tuple[list[Array], Tree]]:
        def step(carry: list[Array], row: Tree) -> tuple[list[Array], Tree]:
            state, kept = advance(merged(carry, leaves), row)
            following = jax.tree.leaves(state)
            return [_like(leaves[at], following[at]) for at in changing], kept

        return step

    @partial(jax.checkpoint, prevent_cse=False)
    def body(carry: list[Array], indexed: tuple[Array, Tree]) -> tuple[list[Array], Tree]:
        steps, (index, row) = list(map(conforming, advances)), indexed
        carry, kept = (
            steps[0](carry, row) if index is None else lax.switch(index, steps, carry, row)
        )
        return carry, (carry if record else [], kept)

    last, (history, kept) = lax.scan(body, [leaves[at] for at in changing], (chosen, given))
    if not record:
        return merged(last, leaves), None, kept
    repeated = [lax.broadcast(leaf, (trials,)) for leaf in leaves]
    return merged(last, leaves), merged(history, repeated), kept


def _settle(
    advances: Sequence[Advance], leaves: list[Array], structure: Any, row: Tree
) -> list[int]:
    """Widen `leaves` to the types that trials give them, and return the positions that change."""
    changing: set[int] = set()

    def probe(advance: Advance, before: list[Array], row: Tree) -> list[Array]:
        state = structure.unflatten(before)
        paths = _paths(state)
        state, _ = advance(state, row)
        if different := paths ^ _paths(state):
            raise ValueError(
                f"A step adds, removes or restructures attributes{min(different)[3:]}. Every trial "
                "must keep the same keys, so give it a first value before the run."
            )
        after = jax.tree.leaves(state)
        changing.update(at for at, leaf in enumerate(after) if leaf is not before[at])
        return after

    # A widened leaf can widen another, but one that still grows after these rounds always will.
    for _ in range(4):
        settled = True
        for advance in advances:
            types = jax.eval_shape(lambda *values: probe(advance, *values), leaves, row)  # noqa: B023
            for at in changing:
                old, new = leaves[at], types[at]
                dtype = old.dtype if old.dtype == new.dtype else jnp.result_type(old, new)
                shape = old.shape if old.size >= new.size else new.shape
                settled &= (dtype, shape) == (old.dtype, old.shape)
                leaves[at] = _like(jax.ShapeDtypeStruct(shape, dtype), old)
        if settled:
            break
    return sorted(changing)


def _paths(state: Tree) -> set[str]:
    return {jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(state)}


def _like(model: Any, value: Array) -> Array:
    value = jnp.asarray(value, model.dtype)
    if value.shape == model.shape:
        return value
    return (
        value.reshape(model.shape)
        if value.size == model.size
        else jnp.broadcast_to(value, model.shape)
    )
