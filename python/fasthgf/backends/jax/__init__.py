"""Runs scans with JAX, on its default device or spread over all the devices of that kind."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from fasthgf._core import Scan, get_num_threads
from fasthgf.backends.interface import Table, allocate, dense
from fasthgf.backends.jax import function_scan, loop
from fasthgf.backends.jax.forward import FEW_PARAMETERS, differentiable
from fasthgf.backends.jax.function_scan import FunctionScan
from fasthgf.backends.jax.replay import precision
from fasthgf.checks import Array, is_traced
from fasthgf.jax_scopes import concretely, transforming
from fasthgf.progress import Progress

#: The jobs that a device takes at once. On a CPU, more would fall out of the cache.
_CPU_JOBS, _ACCELERATOR_JOBS = 256, 1 << 16
#: A series is short if the longest is so many times as long.
_SHORT = 4
_PADDING_WORTH_COMPILING = 1 << 20


def run(
    scan: Scan, parameters: Array, table: Table, series: NDArray[np.uintp] | None = None
) -> tuple[Array, Array]:
    """See `Backend.run`. Tracers give tracers, in JAX's precision; all else gives NumPy arrays."""
    if series is None:
        series = np.arange(len(parameters), dtype=np.uintp) % (len(table.bounds) - 1)
    # Python functions may hold tracers of their own.
    if is_traced(parameters, table.rows) or (isinstance(scan, FunctionScan) and transforming()):
        data = loop.Padded.of(table), series.astype(np.int32)
        if _suits_forward_mode(scan, table):
            results = _forward(scan, jnp.asarray(parameters, precision(scan.dtype)), data)
            return results, np.empty((len(parameters), len(data[0].rows), 0))
        return _run_traced(scan, parameters, data)
    table = table._replace(rows=dense(table.rows, scan.dtype))
    return _run_by_length(scan, np.asarray(parameters, scan.dtype), table, series.astype(np.int32))


def _run_by_length(
    scan: Scan, parameters: Array, table: Table, series: NDArray[np.int32]
) -> tuple[Array, Array]:
    """Series are padded to the longest, so much shorter ones run apart."""
    lengths = np.diff(table.bounds).astype(np.int64)
    is_short = lengths * _SHORT < lengths.max(initial=0)
    short_jobs = is_short[series]
    if short_jobs.sum() * lengths.max(initial=0) < _PADDING_WORTH_COMPILING:
        return _run_in_blocks(scan, parameters, table, series)
    results, emitted = allocate(scan, len(series), table)
    emitted.fill(np.nan)
    for chosen, jobs in (is_short, short_jobs), (~is_short, ~short_jobs):
        bounds = np.append(0, np.cumsum(lengths[chosen])).astype(np.uintp)
        part = Table(table.rows[np.repeat(chosen, lengths)], bounds)
        renumbered = (np.cumsum(chosen, dtype=np.int32) - 1)[series[jobs]]
        results[jobs], own = _run_by_length(scan, parameters[jobs], part, renumbered)
        emitted[jobs, : own.shape[1]] = own
    return results, emitted


def _run_traced(
    scan: Scan, parameters: Array, data: tuple[loop.Padded, Array]
) -> tuple[Array, Array]:
    fixed, series = loop.by_job(scan, parameters, data[1])
    return _loop_of(scan)(scan, fixed, data[0], series)


_forward = jax.jit(differentiable(lambda *arguments: _run_traced(*arguments)[0]), static_argnums=0)


def _suits_forward_mode(scan: Scan, table: Table) -> bool:
    few = isinstance(scan, Scan) and scan.n_parameters <= FEW_PARAMETERS
    return few and not scan.n_emitted and not is_traced(table.rows)


def _loop_of(scan: Scan | FunctionScan) -> Callable[..., tuple[Array, Array]]:
    return function_scan.run if isinstance(scan, FunctionScan) else loop.run


def _run_in_blocks(
    scan: Scan, parameters: Array, table: Table, series: NDArray[np.int32]
) -> tuple[Array, Array]:
    jobs = len(parameters)
    results, emitted = allocate(scan, jobs, table)
    if jobs == 0:
        return results, emitted
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    devices = jax.local_devices(backend=chosen) if isinstance(chosen, str | None) else [chosen]
    devices = devices[:jobs]
    on_cpu = devices[0].platform == "cpu"
    blocks = math.ceil(jobs / (len(devices) * (_CPU_JOBS if on_cpu else _ACCELERATOR_JOBS)))
    size = math.ceil(jobs / (blocks * len(devices))) * len(devices)
    mesh = Mesh(np.array(devices), "jobs")
    with concretely():
        data = jax.device_put(loop.Padded.of(table), NamedSharding(mesh, PartitionSpec()))

    def shard(array: Array) -> Array:
        axes = *[None] * (array.ndim - 1), "jobs"
        return jax.device_put(array, NamedSharding(mesh, PartitionSpec(*axes)))

    def run_block(first: int) -> int:
        # The last block repeats its last job, so that one compiled shape serves all.
        block, end = np.minimum(np.arange(first, first + size), jobs - 1), min(first + size, jobs)
        with concretely():
            own = loop.by_job(scan, parameters[block], series[block])
            fixed, own_series = jax.tree.map(shard, own) if len(devices) > 1 else own
            answers = _loop_of(scan)(scan, fixed, data, own_series)
        for whole, part in zip((results, emitted), answers, strict=True):
            whole[first:end] = np.asarray(part)[: end - first]
        return end

    if size >= jobs:
        run_block(0)
        return results, emitted
    # XLA runs a loop on one core, so a single CPU device is kept busy from several threads.
    threads = get_num_threads() if on_cpu and len(devices) == 1 else 1
    with ThreadPoolExecutor(threads) as pool, Progress("Filtering", jobs, "set") as progress:
        for done in pool.map(run_block, range(0, jobs, size)):
            progress(done)
    return results, emitted
