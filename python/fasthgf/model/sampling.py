"""Possible futures of a network, a SIMD lane each."""

import operator
import sys
from typing import Any

import numpy as np

from fasthgf import _core, backends
from fasthgf.checks import Array, numbers, require_memory, warn
from fasthgf.fields import NOT_NEGATIVE
from fasthgf.model.filtering import DivergenceWarning, built_in_values, divergence_from
from fasthgf.model.layout import Layout
from fasthgf.model.snapshot import Changed, Snapshot
from fasthgf.model.trials import row_number
from fasthgf.typing import Attributes


def read_time_steps(time_steps: Any) -> Array:
    """A time step per trial of a path."""
    steps = numbers("time_steps", 1.0 if time_steps is None else time_steps)
    if steps.shape[1:] not in ((), (1,)):
        raise ValueError(f"time_steps must have one number per trial, but has shape {steps.shape}.")
    NOT_NEGATIVE.require("time_steps", steps.reshape(-1), row_number)
    return steps.reshape(-1)


def seed_of(argument: str, key: Any) -> int:
    """A whole number or a JAX key, as 64 bits."""
    jax = sys.modules.get("jax")
    if jax and isinstance(key, jax.Array) and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
        key = jax.random.key_data(key)
    if getattr(key, "shape", ()) == (2,) and key.dtype == np.uint32:
        return int(key[0]) << 32 | int(key[1])
    try:
        return operator.index(0 if key is None else key) % 2**64
    except TypeError:
        raise TypeError(
            f"{argument} must be a whole number or one JAX key, but is {key!r:.60}."
        ) from None


def key_words(key: Any) -> Array:
    """A whole number or a JAX key, as a raw JAX key."""
    return np.array(divmod(seed_of("rng_key", key), 2**32), np.uint32)


def random_table(scan: _core.Scan, time_steps: Array, seed: int, paths: range) -> backends.Table:
    """A series per path, whose rows hold a time step and the uniform numbers for `scan`."""
    shape = len(paths), len(time_steps), scan.n_columns
    rows = np.empty(shape)
    _core.fill_rows(rows, np.ascontiguousarray(time_steps), seed, paths.start)
    bounds = np.arange(len(paths) + 1, dtype=np.uintp) * np.uintp(len(time_steps))
    return backends.Table(rows.reshape(-1, scan.n_columns), bounds)


def sample(start: Snapshot, paths: int, time_steps: Array, key: Any, backend: str) -> Attributes:
    """Attributes with the leading axes (paths, trials). What no draw affects is stored once."""
    layout, simple, seed = start.layout, built_in_values(start), seed_of("rng_key", key)
    simple = (1.0 if (time_steps == 1).all() else None, *simple)
    scans = layout.memo.get(("forecast", simple), lambda: _record(layout, simple))
    random, shape = scans[0][0], (paths, len(time_steps))
    require_memory(
        8 * paths * (len(time_steps) * (random.n_columns + random.n_emitted) + layout.size),
        "Sample fewer paths or trials at a time.",
    )
    runner, changed = backends.load(backends.choose(backend)), dict[int, Array]()
    for (scan, columns), jobs in zip(scans, (paths, 1), strict=True):
        parameters = np.broadcast_to(start.parameters(), (jobs, layout.size))
        table = random_table(scan, time_steps, seed, range(jobs))
        results, emitted = runner.run(scan, parameters, table)
        emitted = np.broadcast_to(emitted, (*shape, scan.n_emitted))
        changed |= {slot: emitted[..., column] for slot, column in columns.items()}
        if scan is random:
            _warn_of_divergence(results)
    return start.nested(shape, Changed.of(changed))


def _record(layout: Layout, simple: tuple[Any, ...]) -> list[tuple[_core.Scan, dict[int, int]]]:
    """The scans of what the draws affect and of the rest, with the column of each slot."""
    fixed = dict(zip([0, *layout.parameter_slots], simple, strict=True))
    found = []
    for scan, slots in _core.forecast(layout.graph, [fixed.get(at) for at in range(layout.size)]):
        distinct, columns = scan.without_repeats()
        found.append((distinct, dict(zip(slots, columns, strict=True))))
    return found


def _warn_of_divergence(results: Array) -> None:
    failed = np.flatnonzero(results[:, -1])
    if len(failed) and (first := divergence_from(results[failed[0]])):
        warn(
            f"The beliefs diverged in {len(failed)} of {len(results)} sampled paths; in path "
            f"{failed[0]}, at node {first.node} on trial {first.trial}. Try fewer trials, "
            "volatility_updates='robust' or a lower tonic_volatility.",
            DivergenceWarning,
        )
