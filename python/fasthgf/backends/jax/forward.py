"""Derivatives of a scan's results from the scan that carries them along, in place of JAX's own."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from fasthgf._core import Scan
from fasthgf.checks import Array

#: Maps a scan, `(jobs, n_parameters)` parameters and the data to `(jobs, n_results)` results.
Results = Callable[[Scan, Array, Any], Array]
#: Maps a scan, a scalar per parameter and the rows to an array per result and per emitted value.
Apart = Callable[[Scan, list[Array], Array], tuple[list[Array], list[Array]]]

#: Up to this many derivatives, carrying them along compiles sooner than reverse mode.
FEW_PARAMETERS = 6


@lru_cache(maxsize=64)
def _differentiated(scan: Scan, moving: Sequence[int]) -> Scan:
    return scan.differentiated(moving, emitting=True)


def differentiable(results: Results) -> Results:
    """`results` with derivatives of any order in the parameters, in both of JAX's modes."""
    function = jax.custom_jvp(results, nondiff_argnums=(0,))

    def with_tangents(scan: Scan, arguments: Any, directions: Any) -> tuple[Array, Array]:
        if not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(directions[1])):
            raise ValueError(
                "backend='rust' has no derivatives in the data. Use backend='jax' or 'auto'."
            )
        both = function(_differentiated(scan, range(scan.n_parameters)), *arguments)
        both = both.reshape(len(both), 1 + scan.n_parameters, scan.n_results)
        values = both[:, 0]
        # A job that diverged must not spoil the gradient of a caller who leaves it out.
        slopes = jnp.where(jnp.isfinite(both[:, :1]), both[:, 1:], 0)
        return values, (slopes * directions[0][:, :, None]).sum(axis=1)

    function.defjvp(with_tangents, symbolic_zeros=True)
    return function


def differentiable_apart(run: Apart) -> Apart:
    """`run` with the same derivatives, found this way if few parameters and no data move."""
    function = jax.custom_jvp(run, nondiff_argnums=(0,))

    def with_tangents(scan: Scan, arguments: Any, directions: Any) -> Any:
        given, tangents = [*arguments[0], arguments[1]], [*directions[0], directions[1]]
        moving = tuple(at for at, t in enumerate(tangents) if not isinstance(t, SymbolicZero))
        if len(moving) > FEW_PARAMETERS or scan.n_parameters in moving:

            def of_moving(*values: Array) -> Any:
                *fixed, rows = (
                    dict(enumerate(given)) | dict(zip(moving, values, strict=True))
                ).values()
                return run(scan, fixed, rows)

            return jax.jvp(of_moving, [given[at] for at in moving], [tangents[at] for at in moving])

        def tangent(value: Array, *slopes: Array) -> Array:
            terms = zip(slopes, moving, strict=True)
            total = sum(
                jnp.where(jnp.isfinite(slope), slope, 0) * tangents[at] for slope, at in terms
            )
            return jnp.asarray(total, value.dtype)

        def split(arrays: list[Array], size: int) -> tuple[list[Array], list[Array]]:
            return arrays[:size], [tangent(*arrays[at::size]) for at in range(size)]

        results, emitted = function(_differentiated(scan, moving), *arguments)
        return tuple(
            zip(split(results, scan.n_results), split(emitted, scan.n_emitted), strict=True)
        )

    function.defjvp(with_tangents, symbolic_zeros=True)
    return function
