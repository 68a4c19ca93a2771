"""Matrix products that keep all their digits, by the quickest way on each sort of device."""

import jax
from jax import lax

from fasthgf.checks import Array


def _precision(left: Array, right: Array) -> lax.Precision | lax.DotAlgorithmPreset:
    if jax.default_backend() != "cpu":
        # Accelerators would otherwise round float32 products to half as many digits.
        return lax.Precision.HIGHEST
    # A CPU rounds nothing away, but XLA chooses its routine by this: a vector's product is ten
    # times as slow under HIGHEST, and twice as slow under DEFAULT.
    if min(left.ndim, right.ndim) == 1 and left.dtype == "float32":
        return lax.DotAlgorithmPreset.F32_F32_F32
    return lax.Precision.DEFAULT


def dot(left: Array, right: Array, left_axis: int, right_axis: int) -> Array:
    axes = (((left_axis % left.ndim,), (right_axis,)), ((), ()))
    return lax.dot_general(left, right, axes, precision=_precision(left, right))


def einsum(subscripts: str, left: Array, right: Array) -> Array:
    return jax.numpy.einsum(subscripts, left, right, precision=_precision(left, right))
