"""Derivatives of a scan's results from the scan that carries them along, in place of JAX's own."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from fasthgf._core import Scan
from fasthgf.checks import Array

#: Maps a scan, `(jobs, n_parameters)` parameters and the data to `(jobs, n_results)` results.
Results = Callable[[Scan, Array, Any], Array]


@lru_cache(maxsize=64)
def _differentiated(scan: Scan) -> Scan:
    return scan.differentiated(range(scan.n_parameters))


def differentiable(results: Results) -> Results:
    """`results` with derivatives of any order in the parameters, in both of JAX's modes."""
    function = jax.custom_jvp(results, nondiff_argnums=(0,))

    def with_tangents(scan: Scan, arguments: Any, directions: Any) -> tuple[Array, Array]:
        if not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(directions[1])):
            raise ValueError(
                "backend='rust' has no derivatives in the data. Use backend='jax' or 'auto'."
            )
        both = function(_differentiated(scan), *arguments)
        both = both.reshape(len(both), 1 + scan.n_parameters, scan.n_results)
        values = both[:, 0]
        # A job that diverged must not spoil the gradient of a caller who leaves it out.
        slopes = jnp.where(jnp.isfinite(both[:, :1]), both[:, 1:], 0)
        return values, (slopes * directions[0][:, :, None]).sum(axis=1)

    function.defjvp(with_tangents, symbolic_zeros=True)
    return function
