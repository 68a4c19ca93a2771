"""Frozen parts on JAX: each is a function and its `vjp`."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from fasthgf._core import Program
from fasthgf.backends.frozen.interface import Affine, Pulled, Windows
from fasthgf.backends.jax.products import einsum
from fasthgf.backends.jax.replay import evaluate
from fasthgf.checks import Array

jax.tree_util.register_dataclass(Affine)


@jax.jit
def _pull(vjp: Callable[[Array], tuple[Array]], error: Array) -> Array:
    return vjp(error)[0]


def _pulled(*static: int) -> Callable[[Callable[..., Array]], Callable[..., Pulled]]:
    """Adds the pullback. Both are compiled, for parts that are called outside a pipeline."""

    def decorate(function: Callable[..., Array]) -> Callable[..., Pulled]:
        @partial(jax.jit, static_argnums=static)
        def with_vjp(x: Array, *settings: Any) -> tuple[Array, Any]:
            return jax.vjp(lambda x: function(x, *settings), x)

        def with_pullback(x: Array, *settings: Any) -> Pulled:
            y, vjp = with_vjp(x, *settings)
            return y, jax.tree_util.Partial(_pull, vjp)

        return with_pullback

    return decorate


@_pulled()
def gelu(x: Array) -> Array:
    return evaluate(Program.function(x.dtype.name, "gelu"), [x])[0]


@_pulled()
def linear(x: Array, affine: Affine) -> Array:
    return einsum("...i,oi->...o", x, affine.weight.astype(x.dtype)) + affine.bias.astype(x.dtype)


@_pulled(2)
def layer_norm(x: Array, affine: Affine, eps: float) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + eps)
    return centred * scale * affine.weight.astype(x.dtype) + affine.bias.astype(x.dtype)


@_pulled(1)
def attention(x: Array, heads: int) -> Array:
    batch, length, width = len(x), x.shape[1], x.shape[2] // 3
    q, k, v = jnp.unstack(
        x.reshape(batch, length, 3, heads, width // heads).transpose(2, 0, 3, 1, 4)
    )
    scores = einsum("bhid,bhjd->bhij", q / math.sqrt(width // heads), k)
    weights = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -np.inf))
    return einsum("bhij,bhjd->bhid", weights, v).swapaxes(1, 2).reshape(batch, length, width)


def _taps(x: Array, windows: Windows, axis: int) -> list[Array]:
    """For each pixel of the filter along an axis, its value in every window. Channels come last.

    On a CPU, XLA's own pooling and patches have far slower transposes than these slices.
    """
    span, stride = windows.padded[axis] - windows.filter[axis] + 1, windows.strides[axis]
    taps = range(windows.filter[axis])
    return [lax.slice_in_dim(x, tap, tap + span, stride, axis + 1) for tap in taps]


@_pulled(1)
def patches(x: Array, windows: Windows) -> Array:
    shape = len(x), math.prod(windows.counts), x.shape[1] * math.prod(windows.filter)
    x = jnp.pad(x.transpose(0, 2, 3, 1), ((0, 0), *windows.padding, (0, 0)))
    for axis in (0, 1):
        x = jnp.stack(_taps(x, windows, axis), -1)
    return x.reshape(shape)


def _first_largest(best: Array, value: Array) -> Array:
    return jnp.where((value > best) | jnp.isnan(value), value, best)


@_pulled(1, 2)
def pool(x: Array, windows: Windows, kind: str) -> Array:
    x = x.transpose(0, 2, 3, 1)
    for axis in (1, 0):
        taps = _taps(x, windows, axis)
        x = reduce(lax.add, taps) / len(taps) if kind == "avg" else reduce(_first_largest, taps)
    return x.transpose(0, 3, 1, 2)
