"""How a network runs steps on rows of data, and keeps those that succeed."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fasthgf.backends.deep.interface import Job, Result
from fasthgf.backends.deep.structure import Request
from fasthgf.checks import Array, require_memory
from fasthgf.model.deep_network import data
from fasthgf.model.deep_network import record as recording
from fasthgf.model.deep_network.building import LayerBuilder
from fasthgf.model.deep_network.initialisation import stream
from fasthgf.model.deep_network.machine import State, Training, raise_failure
from fasthgf.model.deep_network.rules import SYNAPTIC
from fasthgf.progress import Progress

#: A backend is handed this much at a time: few enough values to cast, and a short wait for Ctrl-C.
_CHUNK_VALUES, _CHUNK_WEIGHT_STEPS = 1 << 20, 1 << 27
#: What one row costs besides its weights, counted in weights.
_ROW_COST = 8192
#: Rust calls an optimiser that it cannot compile from Python, once a step.
_STEPS_WORTH_COMPILING = 100


class DeadGradientWarning(UserWarning):
    """Some weights receive no error to learn from, while others do."""


class Stepper(LayerBuilder):
    """What the training calls of `DeepNetwork` share."""

    def _update_job(
        self,
        inputs: list[Array],
        training: Training,
        batched: bool,
        gaps: bool,
        weights: Array = None,
    ) -> Job:
        """One step on all the rows. The inputs are `x`, `y`, and the drives if they are known."""
        if gaps:
            inputs[1], seen = data.with_gaps(inputs[1], self._design.layers[0])
            weights = seen if weights is None else seen * weights
        kind, rule, update_precisions, time_step, _ = training
        request = Request(
            "update", batched, kind, update_precisions, weights is not None, len(inputs) > 2
        )
        return Job(request, inputs, len(inputs[0]), time_step, rule, weights)

    def _commit(self, state: State, job: Job) -> None:
        if isinstance(self._state, State) and state.weights is not self._state.weights:
            self._weights_token = object()
        if job.request.learning_kind == SYNAPTIC:
            self._believing = set(range(1, self.n_layers))
        self._state = state

    def _step(self, state: State, job: Job) -> tuple[State, Result]:
        """Run one step, and raise if it fails."""
        state, result = self._running()[0].run(state, job)
        if result.failure is not None:
            data.check_predictors(job.inputs[0], self.dtype)
            raise_failure(result.failure)
        return state, result

    def _chunks(self, rows: int, batch: int, width: int) -> Iterator[tuple[slice, int]]:
        """Ranges of rows, each with a batch size that divides it."""
        machine, _ = self._running()
        structure = machine.structure
        cost = (structure.weight_starts[-1] + _ROW_COST) * (1 + batch // 8)
        values = batch * (structure.layers[0].size + structure.layers[-1].size) + width
        length = batch * max(1, min(_CHUNK_WEIGHT_STEPS // cost, _CHUNK_VALUES // values))
        whole = rows - rows % batch
        for first in range(0, whole, length):
            yield slice(first, min(first + length, whole)), batch
        if whole < rows:
            yield slice(whole, rows), rows - whole

    def _run_rows(
        self,
        rows: int,
        job_for: Callable[[Any], Job],
        training: Training,
        fields: Iterable[str] | None,
        epochs: int = 1,
        batch: int = 1,
        shuffle: bool = False,
    ) -> None:
        """Run the job that `job_for` makes of each chunk of rows, and keep the results."""
        machine, state = self._running()
        record, steps = recording.Record(machine.structure, fields), epochs * -(-rows // batch)
        shapes = [(rows, self._design.layers[0].size), (steps if record.width else 0, record.width)]
        cells = sum(height * width for height, width in shapes) + 4 * batch * self.n_nodes
        require_memory(
            cells * np.dtype(self.dtype).itemsize, "Record fewer fields, or fit the rows in parts."
        )
        (predictions, recorded), done = (np.empty(shape, self.dtype) for shape in shapes), 0
        state, self._pending = machine.prepared(state, training), None
        foreign = training.rule and training.rule.apply and machine.backend_name == "rust"
        borrows = foreign and self._backend == "auto" and steps >= _STEPS_WORTH_COMPILING
        run = machine.run_on_jax if borrows else machine.run
        label = "Training" if training.rule else "Filtering"
        with Progress(label, epochs * rows, "row") as progress:
            for epoch in range(epochs if rows else 0):
                order = self._shuffled(rows) if shuffle else None
                for span, size in self._chunks(rows, batch, record.width):
                    chosen: Any = span if order is None else order[span]
                    job = job_for(chosen)._replace(batch=size, recorded=record.places)
                    new_state, result = run(state, job)
                    if result.failure is not None:
                        good = result.failure[0] * size
                        if good:
                            self._commit(run(state, job.part(0, good))[0], job)
                        row = span.start + good if order is None else chosen[good]
                        place = "in the batch that starts with" if batch > 1 else "at"
                        of_epoch = f" of epoch {epoch + 1}" * (epochs > 1)
                        raise_failure(result.failure, f"{place} row {row}{of_epoch}")
                    self._commit(state := new_state, job)
                    predictions[chosen] = result.outputs[0]
                    if record.width:
                        recorded[done : (done := done + len(result.recorded))] = result.recorded
                    progress(epoch * rows + span.stop)
        self.predictions, self.trajectories = predictions, record.trajectories(recorded)

    def _shuffled(self, rows: int) -> Array:
        self._shuffles += 1
        return stream([self.seed], 0, self._shuffles - 1).permutation(rows)

    def _probe(
        self, x: Array, y: Array, gaps: bool, training: Training, floor: float
    ) -> dict[str, list[Any]]:
        inputs = [data.predictors(x, self.dtype), data.dense(y, self.dtype)]
        job = self._update_job(inputs, training, False, gaps)
        job = job._replace(request=job.request._replace(sweep="probe"), rule=None)
        magnitudes = [
            float(np.abs(np.asarray(error)).max())
            for error in self._step(self._running()[1], job)[1].outputs
        ]
        dead = [
            at
            for at, size in enumerate(magnitudes, 1)
            if size == 0 or size < floor * max(magnitudes)
        ]
        return {"magnitudes": [None, *magnitudes], "dead": dead, "quantised": []}

    def _warn_of_dead_gradients(self, x: Array, y: Array, gaps: bool, training: Training) -> None:
        for row in reversed(range(len(x))):
            targets = data.dense(y[row : row + 1], self.dtype)
            if not gaps or data.with_gaps(targets, self._design.layers[0])[1].any():
                dead = self._probe(x[row : row + 1], targets, gaps, training, 1e-9)["dead"]
                if 0 < len(dead) < self.n_layers - 1:
                    warnings.warn(
                        f"No error from row {row} reaches the weights of layers {dead}, so they may"
                        " not be learning. Look for units that are all off or saturated, or weights"
                        " of 0; check_gradient_health=False silences this.",
                        DeadGradientWarning,
                        stacklevel=3,
                    )
                return
