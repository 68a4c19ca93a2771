"""Calls into compiled code with nested attributes, which hold text and many small numbers."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fasthgf.checks import Array
from fasthgf.jax_scopes import concretely, transforming

#: Nested dictionaries and tuples of arrays.
Tree = Any

#: Each array that crosses into JAX costs as much as copying thousands of numbers.
_SMALL = 64


@jax.tree_util.register_static
class _Text(str):
    """A string that passes through `jit`."""


@jax.tree_util.register_static
class _Form(tuple[Any, tuple[tuple[int, ...] | None, ...]]):
    """A tree's structure, and for each leaf its shape if it is among the joined ones."""


def passable(tree: Tree) -> Tree:
    """`tree`, with its text in a form that JAX leaves alone."""
    return jax.tree.map(lambda leaf: _Text(leaf) if isinstance(leaf, str) else leaf, tree)


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and not isinstance(leaf.dtype, np.dtype)


def call(function: Callable[..., Tree], static: Any, *arguments: Tree) -> Tree:
    """Call a function that is jitted with a static first argument. Text may be among the leaves.

    Outside any transformation it may compute in float64, and the results are NumPy's.
    """
    if transforming():
        return _plain(function(static, *passable(arguments)))
    form, numbers, others = _joined(np, arguments)
    with concretely():
        form, numbers, others = _on_joined(function, static, form, numbers, passable(others))
    return _parted(form, np.asarray(numbers), _plain(others))


@partial(jax.jit, static_argnums=(0, 1))
def _on_joined(function: Callable[..., Tree], static: Any, *joined: Any) -> Any:
    return _joined(jnp, function(static, *_parted(*joined)))


def _is_text(leaf: Any) -> bool:
    return isinstance(leaf, _Text)


def _joined(xp: Any, tree: Tree) -> tuple[_Form, Array, list[Any]]:
    """The small float64 leaves as one array, and the other leaves."""
    leaves, structure = jax.tree.flatten(tree, None if xp is np else _is_text)
    shapes: list[tuple[int, ...] | None] = []
    numbers, others = [], []
    for leaf in leaves:
        if isinstance(leaf, float):
            shapes.append(())
            numbers.append(leaf)
        elif isinstance(leaf, xp.ndarray) and leaf.dtype == np.float64 and leaf.size <= _SMALL:
            shapes.append(leaf.shape)
            numbers += leaf.ravel().tolist() if xp is np else [leaf.ravel()]
        else:
            shapes.append(None)
            others.append(leaf)
    array = np.array(numbers, float) if xp is np else jnp.hstack([np.empty(0), *numbers])
    return _Form((structure, tuple(shapes))), array, others


def _parted(form: _Form, numbers: Array, others: list[Any]) -> Tree:
    (structure, shapes), leaves, rest, end = form, [], iter(others), 0
    for shape in shapes:
        if shape is None:
            leaves.append(next(rest))
        else:
            start, end = end, end + prod(shape)
            leaves.append(numbers[start:end].reshape(shape) if shape else numbers[start])
    return structure.unflatten(leaves)


def _plain(tree: Tree) -> Tree:
    def plain(leaf: Any) -> Any:
        if isinstance(leaf, _Text):
            return str.__str__(leaf)
        return leaf if is_key(leaf) or isinstance(leaf, jax.core.Tracer) else np.asarray(leaf)[()]

    return jax.tree.map(plain, tree, is_leaf=_is_text)
