"""A scan as a `lax.scan` whose every value is a vector with an entry per job."""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from fasthgf._core import Program, Scan
from fasthgf.backends.interface import Table
from fasthgf.backends.jax import grouped
from fasthgf.backends.jax.forward import differentiable_apart
from fasthgf.backends.jax.replay import evaluate, precision
from fasthgf.checks import Array, is_traced

#: XLA runs a loop over scalars ten times faster while its arrays are small, so a long run is a loop
#: over stretches of rows. A step in groups has arrays of its own, and takes shorter stretches.
_STRETCH_CELLS = 1 << 16
#: A step with more operations is evaluated in groups. Batches and derivatives run several times
#: slower so, and take it only where they would otherwise compile for minutes.
_LONG_STEP_ALONE, _LONG_STEP = 600, 3000


#: A list of arrays, since XLA would compile a kernel to cut each out of one; for a long step, the
#: rows of one array.
Values = Any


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


@lru_cache(maxsize=64)
def _is_long(scan: Scan, alone: bool = False) -> bool:
    limit = _LONG_STEP_ALONE if alone else _LONG_STEP
    return isinstance(scan, Scan) and len(scan.step.ops) > limit


def by_job(scan: Scan, parameters: Array, series: Array) -> tuple[Values, Array]:
    """The parameters with the jobs last. A single job has scalars, which XLA loops over faster."""
    fixed, series = (parameters[0], series[0]) if len(series) == 1 else (parameters.T, series)
    alone = series.ndim == 0 and not is_traced(fixed)
    return fixed if _is_long(scan, alone) else list(fixed), series


@partial(jax.jit, static_argnums=0)
def run(scan: Scan, fixed: Values, data: Padded, series: Array) -> tuple[Array, Array]:
    """See `Backend.run`; `fixed` and `series` are as `by_job` gives them."""
    results, emitted = _loop(scan, fixed, data, series, apart=False)
    results = _stacked(scan, results, series).reshape(scan.n_results, series.size)
    emitted = emitted.reshape(len(data.rows), scan.n_emitted, series.size)
    return results.T, jnp.moveaxis(emitted, 2, 0)


@partial(jax.jit, static_argnums=0)
@differentiable_apart
def run_apart(scan: Scan, fixed: list[Array], rows: Array) -> tuple[list[Array], list[Array]]:
    """One job, with an array per result and per emitted value.

    JAX can then drop what a caller never reads, and differentiate in the traced parameters alone.
    """
    values = jnp.array(fixed) if _is_long(scan) else fixed
    results, emitted = _loop(scan, values, Padded(rows[:, :, None], None), np.int32(0), apart=True)
    return list(results), list(emitted.T if _is_long(scan) else emitted)


def _stacked(scan: Scan, values: Values, series: Array) -> Array:
    array = jnp.asarray(values, precision(scan.dtype))
    if array.ndim <= series.ndim:
        array = array[:, None]
    return jnp.broadcast_to(array, (len(array), *series.shape))


def _loop(
    scan: Scan, fixed: Values, data: Padded, series: Array, apart: bool
) -> tuple[Values, Values]:
    step, lengths = scan.step, data.lengths
    rows, columns, n_series = data.rows.shape
    in_groups = not isinstance(fixed, list)
    cells = rows * (columns * n_series + scan.n_emitted) * (8 if in_groups else 1)
    stretches = min(math.ceil(cells / _STRETCH_CELLS), rows) if series.size == 1 and cells else 1
    stretch = math.ceil(rows / stretches)
    if lengths is None and stretches * stretch > rows:
        lengths = jnp.full(n_series, rows)

    def apply(program: Program, *parts: Values) -> Values:
        if in_groups:
            inputs = [_stacked(scan, part, series) for part in (fixed, *parts)]
            return grouped.evaluate(program, jnp.concatenate(inputs))
        outputs = evaluate(program, [value for part in (fixed, *parts) for value in part])
        return [jnp.broadcast_to(value, series.shape) for value in outputs]

    # In reverse mode, computing a step again costs less than storing its slopes.
    @partial(jax.checkpoint, prevent_cse=False)
    def advance(state: Values, given: tuple[Array, Array]) -> tuple[Values, Values]:
        number, cells = given
        row = cells[:, 0] if n_series == 1 else cells[:, series]
        outputs = apply(step, state, row)
        following, emitted = outputs[: len(state)], outputs[len(state) :]
        if lengths is not None:
            running = number < lengths[series]
            following = jax.tree.map(partial(jnp.where, running), following, state)
            emitted = jax.tree.map(lambda value: jnp.where(running, value, jnp.nan), emitted)
        return following, emitted if apart else _stacked(scan, emitted, series)

    state = apply(scan.start)
    numbered = jnp.arange(stretches * stretch).reshape(stretches, stretch)
    if stretches == 1:
        state, emitted = lax.scan(advance, state, (numbered[0], data.rows))
    else:
        given = numbered, jnp.take(data.rows, numbered, axis=0, mode="clip")
        state, emitted = lax.scan(partial(lax.scan, advance), state, given)
        emitted = jax.tree.map(lambda x: x.reshape(numbered.size, *x.shape[2:])[:rows], emitted)
    return apply(scan.finish, state), emitted
