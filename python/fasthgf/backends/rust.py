"""Runs scans in the extension, on every core."""

import numpy as np
from numpy.typing import NDArray

from fasthgf._core import Scan
from fasthgf.backends.interface import Table, allocate, dense
from fasthgf.checks import Array
from fasthgf.progress import Progress


def run(
    scan: Scan, parameters: Array, table: Table, series: NDArray[np.uintp] | None = None
) -> tuple[Array, Array]:
    """See `Backend.run`."""
    jobs, n_series = len(parameters), len(table.bounds) - 1
    results, emitted = allocate(scan, jobs, table)
    if series is None:
        series = (
            np.arange(jobs, dtype=np.uintp) % n_series if n_series > 1 else np.zeros(jobs, np.uintp)
        )
    rows, parameters = dense(table.rows, results.dtype), dense(parameters, results.dtype)
    with Progress("Filtering", jobs * len(rows) // n_series) as progress:
        scan.run(rows, table.bounds, series, parameters, results, emitted, progress)
    return results, emitted
