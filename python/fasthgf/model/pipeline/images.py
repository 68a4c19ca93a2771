"""Frozen parts on images, which are (batch, channels, height, width)."""

from functools import lru_cache
from typing import Any

import numpy as np

from fasthgf.backends import frozen
from fasthgf.backends.frozen.interface import Pair, Pulled, Windows
from fasthgf.checks import Array, one_of, whole_number
from fasthgf.model.pipeline import setting
from fasthgf.model.pipeline.frozen import Frozen

Padding = str | tuple[Pair, Pair]
_IMAGE = ("batch", "channels", "height", "width")


def pair(argument: str, value: Any, minimum: int = 1) -> Pair:
    """One number serves both axes."""
    values = list(value) if isinstance(value, tuple | list) or np.ndim(value) else [value] * 2
    if len(values) != 2:
        raise ValueError(f"{argument} must be two whole numbers, but is {value!r}.")
    down, across = (whole_number(argument, size, minimum, 2**31) for size in values)
    return down, across


def checked_padding(padding: Any) -> Padding:
    if isinstance(padding, str):
        return one_of("padding", padding.upper(), ("SAME", "VALID"))
    sides = padding if hasattr(padding, "__len__") else [padding] * 2
    if len(sides) != 2:
        raise ValueError(
            f"padding must be 'SAME', 'VALID' or ((top, bottom), (left, right)), but is"
            f" {padding!r}."
        )
    return pair("padding", sides[0], 0), pair("padding", sides[1], 0)


@lru_cache(maxsize=256)
def windows_on(size: Pair, filter_shape: Pair, strides: Pair, padding: Padding) -> Windows:
    """It has no positive `counts` if the filter does not fit."""

    def zeros(axis: int) -> Pair:
        if not isinstance(padding, str):
            return padding[axis]
        reach = (size[axis] - 1) // strides[axis] * strides[axis] + filter_shape[axis]
        total = max(reach - size[axis], 0) if padding == "SAME" else 0
        return total // 2, total - total // 2

    return Windows(size, filter_shape, strides, (zeros(0), zeros(1)))


def _windows(
    part: Frozen, x: Array, filter_shape: Pair, strides: Pair, padding: Padding
) -> Windows:
    if x.ndim != 4:
        raise setting.mismatch(part, x.shape, _IMAGE, "An image without colour has one channel.")
    windows = windows_on(x.shape[2:], filter_shape, strides, padding)
    if min(windows.counts) < 1:
        least = [k - sum(zeros) for k, zeros in zip(filter_shape, windows.padding, strict=True)]
        hint = f"The image must be at least that large, for a window of {filter_shape}."
        raise setting.mismatch(part, x.shape, (*x.shape[:2], *least), hint)
    return windows


class Patches(Frozen):
    def __init__(
        self, filter_shape: Any, strides: Any, padding: Any, image_shape: Any = None
    ) -> None:
        self.filter_shape = pair("filter_shape", filter_shape)
        self.strides = pair("strides", strides)
        self.padding = checked_padding(padding)
        #: The channels, height and width that it takes, if they are fixed.
        self.image_shape = image_shape and tuple(image_shape)

    def apply(self, x: Array) -> Pulled:
        if self.image_shape not in (None, x.shape[1:]):
            hint = "Images are (batch, channels, height, width)."
            raise setting.mismatch(self, x.shape, (*x.shape[:1], *self.image_shape), hint)
        return frozen.of(x).patches(
            x, _windows(self, x, self.filter_shape, self.strides, self.padding)
        )


class Pool(Frozen):
    def __init__(self, kind: str, pool_size: Any, stride: Any) -> None:
        self.kind = one_of("pool_kind", kind, ("avg", "max"))
        self.pool_size = pair("pool_size", pool_size)
        self.stride = self.pool_size if stride is None else pair("stride", stride)

    def apply(self, x: Array) -> Pulled:
        return frozen.of(x).pool(
            x, _windows(self, x, self.pool_size, self.stride, "VALID"), self.kind
        )


class Rearrangement(Frozen):
    """It only moves numbers, so the error at a network's logits may pass through it."""

    def __init__(self) -> None:
        pass

    def restore(self, error: Array) -> Array:
        raise NotImplementedError

    def backward_fn(self, cache: Any, error: Array) -> Array:
        return self.restore(setting.floats(error))


class SpatialReshape(Rearrangement):
    def __init__(self, height: int, width: int) -> None:
        self.height, self.width = whole_number("height", height, 1), whole_number("width", width, 1)

    def apply(self, x: Array) -> tuple[Array, Any]:
        expected = (
            *x.shape[:1],
            self.height * self.width,
            x.shape[2] if x.ndim == 3 else "channels",
        )
        if x.shape != expected:
            raise setting.mismatch(self, x.shape, expected)
        return x.reshape(len(x), self.height, self.width, x.shape[2]).transpose(0, 3, 1, 2), ()

    def restore(self, error: Array) -> Array:
        shape = len(error), self.height * self.width, error.shape[1]
        return error.transpose(0, 2, 3, 1).reshape(shape)


class Flatten(Rearrangement):
    def __init__(self, channels: int, height: int, width: int) -> None:
        self.channels = whole_number("channels", channels, 1)
        self.height, self.width = whole_number("height", height, 1), whole_number("width", width, 1)

    def apply(self, x: Array) -> tuple[Array, Any]:
        expected = (*x.shape[:1], self.channels, self.height, self.width)
        if x.shape != expected:
            raise setting.mismatch(self, x.shape, expected)
        return x.reshape(len(x), self.channels * self.height * self.width), ()

    def restore(self, error: Array) -> Array:
        return error.reshape(len(error), self.channels, self.height, self.width)
