"""What a backend does for node networks: run a scan."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fasthgf._core import Scan
from fasthgf.checks import Array, require_memory


class Table(NamedTuple):
    """Series of rows, one after the other: series `s` is `rows[bounds[s]:bounds[s + 1]]`."""

    rows: Array
    bounds: NDArray[np.uintp]

    @classmethod
    def single(cls, rows: Array) -> "Table":
        return cls(rows, np.array((0, len(rows)), dtype=np.uintp))

    def part(self, first: int, end: int) -> "Table":
        """The series from `first` up to `end`."""
        bounds = self.bounds[first : end + 1]
        return Table(self.rows[bounds[0] : bounds[-1]], bounds - bounds[0])


class Backend(Protocol):
    def run(
        self, scan: Scan, parameters: Array, table: Table, series: NDArray[np.uintp] | None = None
    ) -> tuple[Array, Array]:
        """Run a job for each row of `parameters`, which is (jobs, scan.n_parameters).

        Job `j` reads the series `series[j]`, by default `j` modulo the number of series. Returns
        the results, (jobs, scan.n_results), and the emitted values, (jobs, rows of the longest
        series, scan.n_emitted), which are NaN past the end of a series.
        """
        ...


def allocate(scan: Scan, jobs: int, table: Table) -> tuple[Array, Array]:
    """Room for what `Backend.run` returns, if there is enough memory."""
    dtype = np.dtype(scan.dtype)
    longest = len(table.rows) if len(table.bounds) == 2 else int(np.diff(table.bounds).max())
    require_memory(
        jobs * (longest * scan.n_emitted + scan.n_results) * dtype.itemsize,
        "Record fewer fields (record=, record_trajectories=False), or run it in parts.",
    )
    return np.empty((jobs, scan.n_results), dtype), np.empty((jobs, longest, scan.n_emitted), dtype)


def dense(array: Array, dtype: DTypeLike) -> Array:
    """`array` as the extension reads it: contiguous, aligned and of this type."""
    if array.dtype != dtype:
        # Filler under a mask may be too large for single precision.
        with np.errstate(over="ignore"):
            array = array.astype(dtype)
    array = np.ascontiguousarray(array)
    return array if array.flags.aligned else array.copy()
