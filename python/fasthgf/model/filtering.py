"""One run of a network over a series of trials."""

from functools import cached_property
from typing import Any, NamedTuple

from fasthgf import _core, backends
from fasthgf.checks import Array, is_traced, warn
from fasthgf.model.layout import Layout
from fasthgf.model.snapshot import Changed, Snapshot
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
        """`emitted` holds a series for each column.

        `results` end with the divergence. Last beliefs stand before it, or else in the last row.
        """
        self._trials = trials
        self._start, self._results, self._emitted, self._columns = start, results, emitted, columns
        self.divergence = None if is_traced(results) else divergence_from(results)

    @cached_property
    def last_attributes(self) -> Attributes:
        written = self._start.layout.written
        if self._columns is not None and len(self._results) == 3:
            last = Changed(written, self._columns, self._emitted[:, -1].copy())
        else:
            last = Changed(written, range(len(written)), self._results)
        return self._start.nested((), last)

    @cached_property
    def node_trajectories(self) -> Attributes | None:
        if self._columns is None:
            return None
        changed = Changed(self._start.layout.written, self._columns, self._emitted)
        return self._start.nested((self._trials,), changed)


def divergence_from(results: Array) -> Divergence | None:
    """Read the last three results of a scan that looks for divergence."""
    cause = _CAUSES[int(results[-1])]
    return Divergence(int(results[-2]), int(results[-3]), cause) if cause else None


def run(start: Snapshot, trials: Trials, backend: str, record: bool) -> Run:
    traced = start.traced or is_traced(trials.data)
    runner = backends.load(backends.choose(backend, "JAX tracers" if traced else None))
    start = start.under_jax() if traced else start
    # A recorded run need not store its beliefs twice. JAX drops whichever copy nobody reads.
    last_beliefs = traced or not (record and len(trials.data))
    scan, columns = filter_scan(start, trials.rows, record, last_beliefs)
    if traced:
        from fasthgf.backends.jax.loop import run_apart

        results, emitted = run_apart(scan, start.values, trials.data)
    else:
        results, table = runner.run(scan, start.parameters(), backends.Table.single(trials.data))
        # Equal trajectories share a column.
        table.setflags(write=False)
        results, emitted = results[0], table[0].T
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


def filter_scan(
    start: Snapshot, rows: Rows, record: bool, last_beliefs: bool = True
) -> tuple[_core.Scan, list[int]]:
    """The scan, and the column in which it emits each written slot.

    Its results are the written slots' last values, if asked for, then the divergence.
    """
    key = rows, built_in_values(start), record, last_beliefs
    return start.layout.memo.get(key, lambda: _record(start.layout, *key))


def _record(
    layout: Layout, rows: Rows, simple: tuple[Any, ...], record: bool, last_beliefs: bool
) -> tuple[_core.Scan, list[int]]:
    fixed = dict(zip(layout.parameter_slots, simple, strict=True))
    readout = _core.Program.selection(layout.dtype, layout.size, layout.written if record else [])
    scan = layout.graph.scan(
        rows,
        [fixed.get(slot) for slot in range(layout.size)],
        readout,
        last_beliefs=last_beliefs,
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
