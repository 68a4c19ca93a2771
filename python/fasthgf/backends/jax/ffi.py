"""Rust inside JAX: a scan as one operation of a traced function, through XLA's FFI."""

from functools import cache, lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from fasthgf._core import Scan, ffi_handler, ffi_text
from fasthgf.backends.interface import Table
from fasthgf.backends.jax.forward import differentiable
from fasthgf.checks import Array, is_traced

_TARGET = "fasthgf_scan"


def available() -> bool:
    """Whether traced functions run where Rust does."""
    return jax.default_backend() == "cpu"


def run(
    scan: Scan, parameters: Array, table: Table, series: NDArray[np.uintp] | None = None
) -> Array:
    """The results of `Backend.run`, for a scan that emits nothing, under any transformation.

    Rust computes in the scan's precision, and reads concrete rows unrounded, whatever JAX's is.
    """
    if not available():
        raise ValueError(
            f"backend='rust' cannot run inside a function that JAX compiles for a "
            f"{jax.default_backend()}. Use backend='jax' or 'auto'."
        )
    _register()
    rows, bounds = table
    if not is_traced(rows):
        rows = np.ascontiguousarray(rows, np.float64)
        rows = rows if jax.config.jax_enable_x64 else rows.view(np.uint32)  # type: ignore[attr-defined]
    if series is None:
        series = np.arange(len(parameters), dtype=np.uintp) % (len(bounds) - 1)
    data = rows, bounds.astype(np.uint32), series.astype(np.uint32)
    return _compiled(scan, jnp.asarray(parameters, float), data)


@cache
def _register() -> None:
    # With the backend running, a handler that XLA refuses is an exception and nothing worse.
    jax.devices("cpu")
    jax.ffi.register_ffi_target(_TARGET, ffi_handler(), platform="cpu")


_text = lru_cache(maxsize=64)(ffi_text)


def _call(scan: Scan, parameters: Array, data: tuple[Array, Array, Array]) -> Array:
    results = jax.ShapeDtypeStruct((len(parameters), scan.n_results), parameters.dtype)
    call = jax.ffi.ffi_call(_TARGET, results, vmap_method="expand_dims")
    return call(parameters, *data, scan=_text(scan))


_compiled = jax.jit(differentiable(_call), static_argnums=0)
