"""A scan as a `lax.scan` whose every value is a vector with an entry per job."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from fasthgf._core import Scan
from fasthgf.backends.interface import Table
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
    jobs, shape, step = series.size, series.shape, scan.step

    rows, columns, n_series = data.rows.shape
    cells = rows * (columns * n_series + scan.n_emitted * jobs)
    stretches = math.ceil(cells / _STRETCH_CELLS) if jobs == 1 and cells else 1
    stretch = math.ceil(rows / stretches)
    lengths = data.lengths
    if lengths is None and stretches * stretch > rows:
        lengths = jnp.full(n_series, rows)

    def spread(values: list[Array]) -> list[Array]:
        return [jnp.broadcast_to(value, shape) for value in values]

    def stacked(values: list[Array]) -> Array:
        return (
            jnp.stack(spread(values)) if values else jnp.zeros((0, *shape), precision(scan.dtype))
        )

    def advance(state: list[Array], given: tuple[Array, Array]) -> tuple[list[Array], Array]:
        number, cells = given
        row = cells[:, 0] if cells.shape[1] == 1 else cells[:, series]
        outputs = evaluate(step, [*fixed, *state, *row])
        following, emitted = outputs[: len(state)], stacked(outputs[len(state) :])
        if lengths is not None:
            running = number < lengths[series]
            following = [jnp.where(running, *pair) for pair in zip(following, state, strict=True)]
            emitted = jnp.where(running, emitted, jnp.nan)
        return spread(following), emitted

    state = spread(evaluate(scan.start, fixed))
    numbered = jnp.arange(stretches * stretch).reshape(stretches, stretch)
    if stretches == 1:
        state, emitted = lax.scan(advance, state, (numbered[0], data.rows))
    else:
        given = numbered, data.rows.at[numbered].get(mode="clip")
        state, emitted = lax.scan(partial(lax.scan, advance), state, given)
        emitted = emitted.reshape(numbered.size, *emitted.shape[2:])[:rows]
    results = stacked(evaluate(scan.finish, [*fixed, *state])).reshape(scan.n_results, jobs)
    return results.T, jnp.moveaxis(emitted.reshape(len(data.rows), scan.n_emitted, jobs), 2, 0)
