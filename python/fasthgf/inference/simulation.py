"""Draws responses from a model, with each choice free to shape the trials that follow."""

from collections.abc import Callable, Iterator
from math import nan, prod
from typing import Any, NamedTuple

import numpy as np

from fasthgf import _core, backends
from fasthgf.checks import Array, is_traced, namespace, numbers, require_memory, warn, whole_number
from fasthgf.inference.data import revealed_by_choice
from fasthgf.inference.problem import Problem
from fasthgf.inference.summaries import listed
from fasthgf.inference.terms import if_number
from fasthgf.model.filtering import DivergenceWarning
from fasthgf.model.trials import read_trials
from fasthgf.tracing import symbol
from fasthgf.tracing.symbol import Scalar, Symbol, inputs_read

#: Each job has rows of its own, for its random numbers. Blocks of this size stay in the cache.
_BLOCK_CELLS = 1 << 18


class Session(NamedTuple):
    """What an environment gave, NaN where it showed nothing, and what the model answered."""

    inputs: Array
    responses: Array


def generator(seed: Any) -> "np.random.Generator":
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole_number("seed", seed))


def simulate(problem: Problem, jobs: Array, feedback: str, seed: Any) -> Array:
    """(jobs, longest series, columns). Job `j` reads series `j` modulo their number."""
    loop, longest = _Loop(problem, feedback == "chosen"), int(problem.cohort.lengths.max())
    shape = len(jobs), longest, loop.n_drawn
    require_memory(8 * prod(shape), "Simulate fewer parameter sets at a time.")
    blocks = _blocks(problem, loop, jobs, generator(seed))
    runs = ((own, problem.run(loop.scan, jobs[own], table)[1]) for own, table in blocks)
    if is_traced(jobs, problem.table.rows):
        xp = namespace(jobs, problem.table.rows)
        drawn = xp.full(shape, nan)
        for own, part in runs:
            drawn = drawn.at[own, : part.shape[1]].set(part)
        return _without_missing_inputs(problem, drawn)
    drawn = np.empty(shape, problem.layout.dtype)
    for own, part in runs:
        drawn[own, : part.shape[1]], drawn[own, part.shape[1] :] = part, nan
    drawn = _without_missing_inputs(problem, drawn)
    if len(jobs) == len(problem.cohort):
        _warn_of_lost(problem, drawn)
    return drawn


def _warn_of_lost(problem: Problem, drawn: Array) -> None:
    """NaN would pass for a missed response."""
    cohort = problem.cohort
    lost = cohort.totals(cohort.unpadded(np.isnan(drawn).all(axis=2)) & problem.scored)
    if lost.any():
        labels = [cohort.participants[at] for at in np.flatnonzero(lost)]
        whose = "" if labels == [None] else f" of participants {listed(labels)}"
        warn(
            f"{lost.sum()} simulated responses{whose} are NaN, because a parameter or the beliefs "
            "are invalid. Check params, or try a lower tonic_volatility.",
            DivergenceWarning,
        )


def _blocks(
    problem: Problem, loop: "_Loop", jobs: Array, random: "np.random.Generator"
) -> Iterator[tuple[slice, backends.Table]]:
    """Stretches of the jobs, each with a series per job that ends in its own uniform numbers."""
    design, cohort, dtype = loop.table(), problem.cohort, problem.layout.dtype
    known = design.shape[1]
    size = max(64, _BLOCK_CELLS // (int(cohort.lengths.max()) * (known + loop.n_uniforms) + 1))
    # Blocks of whole cohorts differ in their random numbers alone.
    size -= size % len(cohort) * (size > len(cohort))
    last, traced = None, is_traced(jobs, design)
    for first in range(0, len(jobs), size):
        series = np.arange(first, min(first + size, len(jobs))) % len(cohort)
        if last is None or not np.array_equal(series, last):
            last, (rows, bounds) = series, cohort.rows_of(series)
            xp = namespace(design)
            table = xp.pad(design, ((0, 0), (0, loop.n_uniforms))).astype(float).take(rows, axis=0)
        uniforms = random.random((len(rows), loop.n_uniforms), np.dtype(dtype))
        if traced:
            table = xp.concatenate([table[:, :known], 1 - uniforms], axis=1)
        else:
            np.subtract(1, uniforms, out=table[:, known:])
        yield slice(first, first + size), backends.Table(table, bounds)


def _without_missing_inputs(problem: Problem, drawn: Array) -> Array:
    """Blank the draws of inputs that were missing, which no score would count."""
    readouts, observed = problem.readouts, problem.data.observed
    if observed is None or all(one.responses for one in readouts.placed):
        return drawn
    xp, layout, parts = namespace(drawn, observed), problem.layout, []
    widths = np.array([len(layout.kinds[node].support) for node in layout.inputs])
    for one, draw in zip(readouts.placed, readouts.draws, strict=True):
        shown = xp.repeat(observed, widths, axis=1)[:, : len(draw.outputs)]
        parts.append(xp.ones_like(shown) if one.responses else shown)
    kept = problem.cohort.padded(xp.concatenate(parts, axis=1), False)
    return xp.where(kept[np.arange(len(drawn)) % len(kept)], drawn, nan)


def interact(
    problem: Problem,
    jobs: Array,
    shape: tuple[int, ...],
    environment: Callable[[int, Array], Any],
    seed: Any,
) -> Session:
    """Alternate between the model's response and the environment's answer to it."""
    loop, random = _Loop(problem, chosen=False, stepwise=True), generator(seed)
    loop.require_response_first()
    scan, layout = loop.one_trial(), problem.layout
    count, n_trials = len(jobs), len(problem.table.rows)
    width, n_inputs = loop.mask.start, len(loop.mask)
    require_memory(8 * count * n_trials * (width + loop.n_drawn), "Run fewer sets at a time.")
    inputs = np.empty((count, n_trials, width))
    responses = np.empty((count, n_trials, loop.n_drawn))
    table, bounds = loop.table(), np.arange(count + 1, dtype=np.uintp)

    def run(scan: _core.Scan, parameters: Array, rows: Array) -> tuple[Array, Array]:
        return problem.run(scan, parameters, backends.Table(rows, bounds))

    rows = np.zeros((count, table.shape[1] + loop.n_uniforms))
    state, _ = run(loop.start(), jobs, rows[:, :0])
    for trial in range(n_trials):
        parameters = np.concatenate([jobs, state], axis=1)
        rows[:, : table.shape[1]] = table[trial]
        rows[:, table.shape[1] :] = 1 - random.random(
            (count, loop.n_uniforms), np.dtype(layout.dtype)
        )
        responses[:, trial] = run(scan, parameters, rows)[1][:, 0]
        answer = environment(trial, shaped(responses[:, trial].copy(), shape)[()])
        argument = f"What environment returned on trial {trial}"
        inputs[:, trial] = _broadcast(argument, answer, shape, width).reshape(count, width)
        seen = read_trials(layout, inputs[:, trial], argument=argument, where=lambda _: "it")
        rows[:, :width] = inputs[:, trial]
        rows[:, width : width + n_inputs] = True if seen.observed is None else seen.observed
        state, _ = run(scan, parameters, rows)
    return Session(shaped(inputs, (*shape, n_trials)), shaped(responses, (*shape, n_trials)))


def shaped(values: Array, shape: tuple[int, ...]) -> Array:
    """With these leading axes, and no last one for a single column."""
    return values.reshape(shape if values.shape[-1] == 1 else (*shape, values.shape[-1]))


def _broadcast(argument: str, answer: Any, shape: tuple[int, ...], width: int) -> Array:
    values, wanted = numbers(argument, answer), (*shape, width) if width > 1 else shape
    if values.shape not in (wanted, (width,), wanted[len(shape) :]):
        raise ValueError(
            f"{argument} must have shape {wanted}, with NaN for an input that is not shown, but "
            f"has shape {values.shape}."
        )
    return np.broadcast_to(values.reshape(()) if values.size == 1 else values, wanted)


class _Loop:
    """A scan that draws, and feeds each draw to the terms that read the previous response and, if
    only the `chosen` option is observed, to the mask."""

    def __init__(self, problem: Problem, chosen: bool, stepwise: bool = False) -> None:
        self._problem, self._readouts = problem, problem.readouts
        layout, rows, readouts = problem.layout, problem.rows, problem.readouts
        self._adds_mask = chosen and not rows.masked
        self._rows = rows = rows._replace(masked=rows.masked or self._adds_mask)
        values = sum(len(layout.kinds[node].support) for node in rows.inputs)
        self.mask = range(values, values + rows.masked * len(rows.inputs))
        self._first_column = self.mask.stop + rows.timed + rows.resets
        self.n_uniforms = sum(readouts.n_uniforms)
        self.n_drawn = sum(len(draw.outputs) for draw in readouts.draws)
        self._chosen = revealed_by_choice(readouts) if chosen else None
        self._remembered = [one for one in readouts.placed if one.previous is not None]
        self._open = problem.scan(readouts.draw, rows=rows)
        self.scan = self._open
        if isinstance(self._open, _core.Scan):
            if chosen or self._remembered:
                self.scan = layout.memo.get(("closed", self._open, readouts, chosen), self._closed)
        elif chosen or stepwise or (self._remembered and self._previous_matters()):
            raise ValueError(
                "Simulated responses cannot shape later trials (feedback='chosen', stickiness, "
                f"previous_response or an environment) in a model that holds {problem.needs_jax}."
            )

    def table(self) -> Array:
        """The cohort's rows, without the uniform numbers."""
        table, observed = self._problem.table.rows, self._problem.data.observed
        if self._chosen and observed is not None and not is_traced(observed):
            for row in np.flatnonzero(observed.any(axis=1) & ~observed.all(axis=1))[:1].tolist():
                raise ValueError(
                    "To simulate with feedback='chosen', inputs must hold what every option would "
                    f"give, but some are missing in {self._problem.cohort.describe_row(row)}."
                )
        if not self._adds_mask:
            return table
        ones, at = np.ones((len(table), len(self.mask))), self.mask.start
        return namespace(table).concatenate([table[:, :at], ones, table[:, at:]], axis=1)

    def require_response_first(self, columns: range | None = None) -> None:
        """Refuse responses that depend on their own trial's inputs."""
        step, known = self._open.step, self._open.finish.n_inputs
        emitted = step.outputs[len(self._open.start.outputs) :]
        outputs = emitted if columns is None else [emitted[at] for at in columns]
        read = inputs_read(_core.Program(step.dtype, step.n_inputs, step.ops, outputs))
        if not self._readouts.n_responses or read & set(range(known, known + self.mask.stop)):
            names = [one.part.name for one in self._readouts.placed]
            raise ValueError(
                f"The response model {names} reads a trial's outcome, so its response cannot "
                "decide that outcome. Use one that reads predictions only, such as 'softmax'."
            )

    def start(self) -> _core.Scan:
        """A scan whose results are the first state."""
        start = self.scan.start
        return _keeping_state(start, start.n_inputs, None)

    def one_trial(self) -> _core.Scan:
        """A scan whose parameters end with a state, and whose results are the next."""
        scan = self.scan
        given, size = scan.finish.n_inputs, len(scan.start.outputs)
        start = _core.Program.selection(scan.dtype, given, range(given - size, given))
        inputs = symbol.inputs(scan.step.n_inputs + size)
        step = symbol.inline(scan.step, inputs[: given - size] + inputs[given:])
        return _keeping_state(start, given, symbol.assemble(scan.dtype, len(inputs), step))

    def _previous_matters(self) -> bool:
        """Whether a previous response is still read once the fixed parameters are filled in."""
        mapping, draw = self._problem.mapping(), self._readouts.draw.program
        inputs: list[Scalar] = list(symbol.inputs(draw.n_inputs))
        fixed = symbol.inline(mapping, [inputs[0]] * mapping.n_inputs)
        inputs[self._problem.layout.size : len(fixed)] = fixed[self._problem.layout.size :]
        read = inputs_read(symbol.assemble(draw.dtype, len(inputs), symbol.inline(draw, inputs)))
        return any(len(fixed) + (one.previous or 0) in read for one in self._remembered)

    def _emitted_by(self, term: int) -> int:
        return sum(len(draw.outputs) for draw in self._readouts.draws[:term])

    def _closed(self) -> _core.Scan:
        scan, placed, dtype = self._open, self._readouts.placed, self._open.dtype
        known, size, extra = scan.finish.n_inputs, len(scan.start.outputs), len(self._remembered)
        inputs = symbol.inputs(scan.step.n_inputs + extra)
        row: list[Scalar] = list(inputs[known + extra :])
        reset = row[self._first_column - 1] if self._rows.resets else 0.0
        memories = [Symbol("select_lt", 0.0, reset, nan, last) for last in inputs[known:][:extra]]
        for one, memory in zip(self._remembered, memories, strict=True):
            row[self._first_column + (one.previous or 0)] = memory

        def advance() -> list[Symbol]:
            return symbol.inline(scan.step, [*inputs[:known], *row])

        if self._chosen:
            # The prediction is the same in both passes, so the program computes it once.
            chooser, revealed = self._chosen
            at = self._emitted_by(placed.index(chooser))
            self.require_response_first(range(at, at + 1))
            choice = advance()[size + at]
            for column, options in zip(self.mask, revealed.T, strict=True):
                flags = (
                    Symbol("select_eq", choice, k, row[column], 0.0)
                    for k in np.flatnonzero(options).tolist()
                )
                row[column] = sum(flags)
        outputs = advance()
        latest = [outputs[size + self._emitted_by(placed.index(one))] for one in self._remembered]
        kept = [if_number(new, new, old) for new, old in zip(latest, memories, strict=True)]
        first = symbol.inline(scan.start, inputs[: scan.n_parameters])
        return _core.Scan(
            symbol.assemble(dtype, scan.n_parameters, [*first, *[nan] * extra]),
            symbol.assemble(dtype, len(inputs), [*outputs[:size], *kept, *outputs[size:]]),
            _core.Program.selection(dtype, known + extra, []),
        )


def _keeping_state(start: _core.Program, given: int, step: _core.Program | None) -> _core.Scan:
    """The scan whose results are its last state. Without a step, that is its first."""
    end = given + len(start.outputs)
    state = _core.Program.selection(start.dtype, end, range(given, end))
    return _core.Scan(start, step or state, state)
