"""Spreads work over a `concurrent.futures.Executor`.

A task holds recorded programs and its own share of the data, so workers need none of the user's
functions. Tasks have no side effects, so an executor may run one again.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from typing import Any, TypeVar

import numpy as np

from fasthgf import _core, backends
from fasthgf.backends.interface import allocate
from fasthgf.checks import Array, is_traced
from fasthgf.progress import Progress

Answer = TypeVar("Answer")

_MOST_TASKS = 256
#: Fewer sets than this would leave lanes empty, and cost more to send than to run.
_FEWEST_SETS = 512


def shares(count: int, fewest: int) -> list[slice]:
    """Consecutive parts of `count` items, a task each."""
    size = max(fewest, -(-count // _MOST_TASKS))
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def completed(
    executor: Executor, work: Callable[..., Answer], tasks: Sequence[tuple[Any, ...]], label: str
) -> Iterator[tuple[int, Answer]]:
    """Each task's position and `work(*task)`, as they finish. An error cancels the rest."""
    if not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, but is a {type(executor).__name__}. "
            "For a Dask client, give client.get_executor()."
        )
    positions = {}
    try:
        for at, task in enumerate(tasks):
            positions[executor.submit(work, *task)] = at
        with Progress(label, len(tasks), "task") as progress:
            for done, future in enumerate(as_completed(positions), 1):
                yield positions.pop(future), future.result()
                progress(done)
    finally:
        for future in positions:
            future.cancel()


def sweep(
    executor: Executor, backend: str, scan: _core.Scan, jobs: Array, table: backends.Table
) -> tuple[Array, Array]:
    """`Backend.run`, with the jobs shared out so that a task needs few series."""
    if is_traced(jobs, table.rows):
        raise TypeError(
            "An executor cannot take JAX tracers. Leave it out under jit, vmap or grad."
        )
    results, emitted = allocate(scan, len(jobs), table)
    series = np.arange(len(jobs), dtype=np.uintp) % (len(table.bounds) - 1)
    order = np.argsort(series, kind="stable")
    chosen = [order[share] for share in shares(len(jobs), _FEWEST_SETS)]
    tasks = []
    for own in chosen:
        first, last = series[own[[0, -1]]]
        tasks.append((backend, scan, jobs[own], table.part(first, last + 1), series[own] - first))
    for at, (own_results, own_emitted) in completed(executor, _run, tasks, "Filtering"):
        own, longest = chosen[at], own_emitted.shape[1]
        results[own] = own_results
        emitted[own, :longest], emitted[own, longest:] = own_emitted, np.nan
    return results, emitted


def _run(backend: str, *arguments: Any) -> tuple[Array, Array]:
    return backends.load(backend).run(*arguments)
