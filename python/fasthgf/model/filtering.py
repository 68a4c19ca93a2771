"""One run of a network over a series of trials."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fasthgf import _core, backends
from fasthgf.checks import Array, is_traced, warn
from fasthgf.model.layout import Layout
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.trials import Rows, Trials
from fasthgf.typing import Attributes, Divergence

_CAUSES = (None, "invalid", "runaway")


class DivergenceWarning(RuntimeWarning):
    """Beliefs became NaN, or ran away."""


class Outcome(NamedTuple):
    """What a run leaves behind."""

    node_trajectories: Attributes | None = None
    last_attributes: Attributes | None = None
    divergence: Divergence | None = None


class Run:
    """An `Outcome` whose nested dictionaries are built when first read."""

    def __init__(
        self,
        start: Snapshot,
        results: Array,
        emitted: Array,
        trials: int,
        columns: list[int] | None,
    ) -> None:
        """`emitted` holds a series for each column."""
        self._trials = trials
        self._start, self._results, self._emitted, self._columns = start, results, emitted, columns
        self.divergence = None if is_traced(results) else divergence_from(results)

    @cached_property
    def last_attributes(self) -> Attributes:
        return self._start.nested(
            (), zip(self._start.layout.written, self._results[:-3], strict=True)
        )

    @cached_property
    def node_trajectories(self) -> Attributes | None:
        if self._columns is None:
            return None
        distinct = list(self._emitted)
        column_of = dict(zip(self._start.layout.written, self._columns, strict=True))

        def joined(slots: Sequence[int]) -> Array | None:
            first = column_of.get(slots[0], -1)
            in_order = all(column_of.get(slot) == at for at, slot in enumerate(slots, first))
            is_table = isinstance(self._emitted, np.ndarray)
            return self._emitted[first : first + len(slots)].T if in_order and is_table else None

        changed = zip(column_of, map(distinct.__getitem__, self._columns), strict=True)
        return self._start.nested((self._trials,), changed, joined)


def divergence_from(results: Array) -> Divergence | None:
    """Read the last three results of a scan that looks for divergence."""
    trial, node, code = map(float, results[-3:])
    cause = _CAUSES[int(code)]
    return Divergence(int(node), int(trial), cause) if cause else None


def run(start: Snapshot, trials: Trials, backend: str, record: bool) -> Run:
    traced = start.traced or is_traced(trials.data)
    runner = backends.load(backends.choose(backend, "JAX tracers" if traced else None))
    start = start.under_jax() if traced else start
    scan, columns = filter_scan(start, trials.rows, record)
    if traced:
        from fasthgf.backends.jax.loop import run_apart

        results, emitted = run_apart(scan, start.values, trials.data)
    else:
        (results,), table = runner.run(scan, start.parameters(), backends.Table.single(trials.data))
        # Equal trajectories share a column.
        table.setflags(write=False)
        emitted = table[0].T
    return Run(start, results, emitted, len(trials.data), columns if record else None)


def built_in_values(start: Snapshot) -> tuple[float | None, ...]:
    """Most parameters are 0 or 1. Building those in shortens a program, and changes no bit."""
    values = start.values
    return tuple(
        [
            value if type(value := values[slot]) is float and value in (0.0, 1.0) else None
            for slot in start.layout.parameter_slots
        ]
    )


def filter_scan(start: Snapshot, rows: Rows, record: bool) -> tuple[_core.Scan, list[int]]:
    """The scan, and the column in which it emits each written slot.

    Its results are the written slots' last values, then the divergence.
    """
    layout, simple = start.layout, built_in_values(start)
    return layout.memo.get(
        ("filter", rows, simple, record), lambda: _record(layout, rows, simple, record)
    )


def _record(
    layout: Layout, rows: Rows, simple: tuple[Any, ...], record: bool
) -> tuple[_core.Scan, list[int]]:
    fixed = dict(zip(layout.parameter_slots, simple, strict=True))
    readout = _core.Program.selection(layout.dtype, layout.size, layout.written if record else [])
    scan = layout.graph.scan(
        rows,
        [fixed.get(slot) for slot in range(layout.size)],
        readout,
        last_beliefs=True,
        divergence=True,
    )
    return scan.without_repeats()


def warn_of(divergence: Divergence, scheme: str, whose: str = "") -> None:
    node, trial, cause = divergence
    remedy = "a lower tonic_volatility on the nodes above it"
    if scheme != "robust":
        remedy = f"volatility_updates='robust', or {remedy}"
    if cause == "runaway":
        what = f"The log-odds that node {node} predicts ran away (past 100) on trial {trial}"
    else:
        what = f"The beliefs of node {node} became invalid (NaN) on trial {trial}"
        remedy += "; with a curved coupling_fn, a weaker coupling or a less precise child"
    warn(f"{what}{whose}, counting from 0. Try {remedy}.", DivergenceWarning)
