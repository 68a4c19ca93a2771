"""Runs frozen parts in the extension. Images may lie in memory with their channels last, as
convolutions leave them; the results then lie so too, and nothing is transposed in between."""

import math
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fasthgf._core import FrozenKernel, Program, get_num_threads
from fasthgf.backends.frozen.interface import Affine, Pulled, Windows
from fasthgf.checks import Array, require_memory

_TO_LAST, _FROM_LAST = (0, 2, 3, 1), (0, 3, 1, 2)
_NAMES = {4: "float32", 8: "float64"}

_kernel = lru_cache(maxsize=256)(FrozenKernel)
_weighted: WeakKeyDictionary[Affine, dict[Any, FrozenKernel]] = WeakKeyDictionary()


def _flat(values: Array, dtype: Any) -> Array:
    flat = np.asarray(values, dtype).ravel()
    return flat if flat.flags.aligned else flat.copy()


def _apply(kernel: FrozenKernel, x: Array, shape: tuple[int, ...]) -> Pulled:
    require_memory(math.prod(shape) * x.itemsize, "Use smaller batches.")
    flat = _flat(x, x.dtype)
    return kernel(flat).reshape(shape), lambda e: kernel(flat, _flat(e, x.dtype)).reshape(x.shape)


@cache
def _gelu(dtype: str) -> FrozenKernel:
    return FrozenKernel(dtype, "pointwise", (Program.function(dtype, "gelu"),))


def gelu(x: Array) -> Pulled:
    return _apply(_gelu(_NAMES[x.itemsize]), x, x.shape)


def _with_weights(name: str, x: Array, affine: Affine, width: int, *settings: float) -> Pulled:
    kernels, key = _weighted.setdefault(affine, {}), (x.itemsize, width, *settings)
    if key not in kernels:
        shape = np.broadcast_shapes(affine.weight.shape, x.shape[-1:])
        weight, bias = np.broadcast_to(affine.weight, shape), np.broadcast_to(affine.bias, width)
        arguments = (_flat(weight, x.dtype), _flat(bias, x.dtype), *settings)
        kernels[key] = FrozenKernel(_NAMES[x.itemsize], name, arguments)
    return _apply(kernels[key], x, (*x.shape[:-1], width))


def linear(x: Array, affine: Affine) -> Pulled:
    return _with_weights("linear", x, affine, len(affine.weight))


def layer_norm(x: Array, affine: Affine, eps: float) -> Pulled:
    return _with_weights("layer_norm", x, affine, x.shape[-1], eps)


def attention(x: Array, heads: int) -> Pulled:
    batch, length, width = len(x), x.shape[1], x.shape[2] // 3
    squares = 2 * min(batch, get_num_threads())
    require_memory(squares * length**2 * x.itemsize, "Use shorter sequences.")
    kernel = _kernel(_NAMES[x.itemsize], "attention", (length, heads, width // heads))
    return _apply(kernel, x, (batch, length, width))


def _on_windows(name: str, x: Array, windows: Windows, last: bool, shape: Any) -> Pulled:
    """`last` is whether the kernel takes the channels last."""
    channels = x.shape[1]
    threads = min(len(x), get_num_threads())
    require_memory(8 * math.prod(windows.padded) * (channels * threads + 1), "Use less padding.")
    layout = (1, channels) if last else (channels, 1)
    kernel = _kernel(_NAMES[x.itemsize], name, (layout, *windows))
    if not last:
        return _apply(kernel, x, shape)
    y, pull = _apply(kernel, x.transpose(_TO_LAST), shape)
    return y, lambda error: pull(error).transpose(_FROM_LAST)


def patches(x: Array, windows: Windows) -> Pulled:
    shape = len(x), math.prod(windows.counts), x.shape[1] * math.prod(windows.filter)
    return _on_windows("patches", x, windows, not x.flags.c_contiguous, shape)


def pool(x: Array, windows: Windows, kind: str) -> Pulled:
    if x.flags.c_contiguous:
        return _on_windows(kind, x, windows, False, (*x.shape[:2], *windows.counts))
    y, pull = _on_windows(kind, x, windows, True, (len(x), *windows.counts, x.shape[1]))
    return y.transpose(_FROM_LAST), lambda error: pull(error.transpose(_TO_LAST))
