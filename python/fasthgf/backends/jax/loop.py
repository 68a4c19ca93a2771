"""A scan as a `lax.scan` whose every value is a vector with an entry per job."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from fasthgf._core import Scan
from fasthgf.backends.interface import Table
from fasthgf.backends.jax.replay import evaluate
from fasthgf.checks import Array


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


@partial(jax.jit, static_argnums=0)
def run(scan: Scan, parameters: Array, data: Padded, series: Array) -> tuple[Array, Array]:
    """See `Backend.run`."""
    jobs, step = len(parameters), scan.step
    # XLA compiles a loop over scalars into much faster code.
    shape = () if jobs == 1 else (jobs,)
    fixed = [column.reshape(shape) for column in parameters.T]
    series = series.reshape(shape)

    def spread(values: list[Array]) -> list[Array]:
        return [jnp.broadcast_to(value, shape) for value in values]

    def stacked(values: list[Array]) -> Array:
        return jnp.stack(spread(values)) if values else jnp.zeros((0, *shape), parameters.dtype)

    def advance(state: list[Array], given: tuple[Array, Array]) -> tuple[list[Array], Array]:
        number, cells = given
        row = cells[:, 0] if cells.shape[1] == 1 else cells[:, series]
        outputs = evaluate(step, [*fixed, *state, *row])
        following, emitted = outputs[: len(state)], stacked(outputs[len(state) :])
        if data.lengths is not None:
            running = number < data.lengths[series]
            following = [jnp.where(running, *pair) for pair in zip(following, state, strict=True)]
            emitted = jnp.where(running, emitted, jnp.nan)
        return spread(following), emitted

    state = spread(evaluate(scan.start, fixed))
    state, emitted = lax.scan(advance, state, (jnp.arange(len(data.rows)), data.rows))
    results = stacked(evaluate(scan.finish, [*fixed, *state])).reshape(scan.n_results, jobs)
    return results.T, jnp.moveaxis(emitted.reshape(len(data.rows), scan.n_emitted, jobs), 2, 0)
