"""Runs scans in the extension, on every core."""

import numpy as np
from numpy.typing import NDArray

from fasthgf._core import Scan
from fasthgf.backends.interface import Table, allocate
from fasthgf.checks import Array
from fasthgf.progress import Progress


def run(
    scan: Scan, parameters: Array, table: Table, series: NDArray[np.uintp] | None = None
) -> tuple[Array, Array]:
    """See `Backend.run`."""
    dtype, jobs, n_series = np.dtype(scan.dtype), len(parameters), len(table.bounds) - 1
    results, emitted = allocate(scan, jobs, table)
    if series is None:
        series = (
            np.arange(jobs, dtype=np.uintp) % n_series if n_series > 1 else np.zeros(jobs, np.uintp)
        )
    rows, parameters = _dense(table.rows, dtype), _dense(parameters, dtype)
    with Progress("Filtering", jobs * len(rows) // n_series) as progress:
        scan.run(rows, table.bounds, series, parameters, results, emitted, progress)
    return results, emitted


def _dense(array: Array, dtype: np.dtype) -> Array:
    if array.dtype != dtype:
        # Filler under a mask may be too large for single precision.
        with np.errstate(over="ignore"):
            array = array.astype(dtype)
    array = np.ascontiguousarray(array)
    return array if array.flags.aligned else array.copy()
