"""A scan as a `lax.scan` whose every value is a vector with an entry per job."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from fasthgf._core import Scan
from fasthgf.backends.interface import Table
from fasthgf.backends.jax.forward import differentiable_apart
from fasthgf.backends.jax.replay import evaluate, precision
from fasthgf.checks import Array

#: XLA runs a loop over scalars ten times faster while its arrays are small, so a long run is a loop
#: over stretches of rows.
_STRETCH_CELLS = 1 << 16


class Padded(NamedTuple):
    """Series side by side, as `(rows, columns, series)`. Equal lengths are given as `None`."""

    rows: Array
    lengths: Array | None

    @classmethod
    def of(cls, table: Table) -> "Padded":
        bounds = table.bounds.astype(np.int64)
        lengths = np.diff(bounds)
        if len(lengths) == 1:
            return cls(table.rows[:, :, None], None)
        positions = np.minimum(bounds[:-1] + np.arange(lengths.max())[:, None], bounds[-1] - 1)
        ragged = lengths.min() < lengths.max()
        return cls(table.rows[positions].swapaxes(1, 2), lengths if ragged else None)


def by_job(parameters: Array, series: Array) -> tuple[list[Array], Array]:
    """An array per parameter, since XLA would compile a kernel to cut out each.

    A single job has scalars, for which XLA makes a much faster loop.
    """
    if len(series) == 1:
        return list(parameters[0]), series[0]
    return list(parameters.T), series


@partial(jax.jit, static_argnums=0)
def run(scan: Scan, fixed: list[Array], data: Padded, series: Array) -> tuple[Array, Array]:
    """See `Backend.run`; `fixed` and `series` are as `by_job` gives them."""
    jobs = series.size

    def stacked(values: list[Array]) -> Array:
        return jnp.stack(values) if values else jnp.zeros((0, *series.shape), precision(scan.dtype))

    results, emitted = _loop(scan, fixed, data, series, stacked)
    emitted = emitted.reshape(len(data.rows), scan.n_emitted, jobs)
    return stacked(results).reshape(scan.n_results, jobs).T, jnp.moveaxis(emitted, 2, 0)


@partial(jax.jit, static_argnums=0)
@differentiable_apart
def run_apart(scan: Scan, fixed: list[Array], rows: Array) -> tuple[list[Array], list[Array]]:
    """One job, with an array per result and per emitted value.

    JAX can then drop what a caller never reads, and differentiate in the traced parameters alone.
    """
    return _loop(scan, fixed, Padded(rows[:, :, None], None), np.int32(0), list)


def _loop(
    scan: Scan, fixed: list[Array], data: Padded, series: Array, pack: Callable[[list[Array]], Any]
) -> tuple[list[Array], Any]:
    step, lengths = scan.step, data.lengths
    rows, columns, n_series = data.rows.shape
    cells = rows * (columns * n_series + scan.n_emitted)
    stretches = math.ceil(cells / _STRETCH_CELLS) if series.size == 1 and cells else 1
    stretch = math.ceil(rows / stretches)
    if lengths is None and stretches * stretch > rows:
        lengths = jnp.full(n_series, rows)

    def spread(values: list[Array]) -> list[Array]:
        return [jnp.broadcast_to(value, series.shape) for value in values]

    # In reverse mode, computing a step again costs less than storing its slopes.
    @partial(jax.checkpoint, prevent_cse=False)
    def advance(state: list[Array], given: tuple[Array, Array]) -> tuple[list[Array], Any]:
        number, cells = given
        row = cells[:, 0] if n_series == 1 else cells[:, series]
        outputs = spread(evaluate(step, [*fixed, *state, *row]))
        following, emitted = outputs[: len(state)], outputs[len(state) :]
        if lengths is not None:
            running = number < lengths[series]
            following = [jnp.where(running, *pair) for pair in zip(following, state, strict=True)]
            emitted = [jnp.where(running, value, jnp.nan) for value in emitted]
        return following, pack(emitted)

    state = spread(evaluate(scan.start, fixed))
    numbered = jnp.arange(stretches * stretch).reshape(stretches, stretch)
    if stretches == 1:
        state, emitted = lax.scan(advance, state, (numbered[0], data.rows))
    else:
        given = numbered, jnp.take(data.rows, numbered, axis=0, mode="clip")
        state, emitted = lax.scan(partial(lax.scan, advance), state, given)
        emitted = jax.tree.map(lambda x: x.reshape(numbered.size, *x.shape[2:])[:rows], emitted)
    return spread(evaluate(scan.finish, [*fixed, *state])), emitted
