"""The side of a network that goes on from its last beliefs: single trials and forecasts."""

from abc import abstractmethod
from operator import attrgetter
from typing import Any, Self

import numpy as np

from fasthgf import backends
from fasthgf.checks import Array, is_traced, numbers, whole_number
from fasthgf.fields import NOT_NEGATIVE, Field
from fasthgf.model import sampling
from fasthgf.model.extensible import Extensible
from fasthgf.model.kinds import STRENGTHS
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.stream import Stream
from fasthgf.model.trials import Rows, read_trials
from fasthgf.typing import Attributes

TIME_STEP = Field("time_step", [1.0], False, NOT_NEGATIVE)

#: All that decides how a trial runs. A tuple of them compares by identity, and so at once.
_options = attrgetter(
    "_frozen_edges",
    "volatility_updates",
    "mean_field_updates",
    "max_posterior_precision",
    "dtype",
    "backend",
    "action_steps",
    "_assigned",
)


class Online(Extensible):
    """The base of `Network` that continues from `last_attributes`."""

    #: Like `node_trajectories`, with the axes (paths, trials), after `sample`.
    samples: Attributes | None = None
    #: The slots from which the samples started.
    _sampled_from: bytes | None = None

    @abstractmethod
    def input_data(
        self,
        input_data: Any,
        time_steps: Any = None,
        observed: Any = None,
        *,
        rng_keys: Any = None,
        resume: bool = False,
    ) -> Self: ...

    def step(
        self, value: Any, time_step: Any = 1.0, observed: Any = None, rng_key: Any = None
    ) -> Self:
        """Run one trial, from `last_attributes`, or from `attributes` before any run.

        Args:
            value: One row of what `input_data` takes. NaN or `None` is missing.
            time_step: The time since the previous trial.
            observed: 0 where an input is missing: one flag, or one per input.
            rng_key: A JAX key for action steps.
        """
        stream = self._stream()
        if stream and stream.advance(value, time_step, observed):
            return self
        start = self.start(resume=True)
        row, (time_step,) = _one_row("value", value), TIME_STEP.elements(time_step, "this step")
        if observed is not None:
            observed = _one_row("observed", observed)
            observed = observed[0] if observed.size == 1 else observed
        traced = start.traced or is_traced(row, time_step, observed)
        if traced or self.backend == "jax" or self.action_steps is not None or self.needs_jax():
            return self.input_data(row, time_step, observed, rng_keys=rng_key, resume=True)
        trials = read_trials(
            start.layout, row, None, observed, argument="value", where=lambda _: "this step"
        )
        if stream is None:
            earlier = self._run.trials if isinstance(self._run, Stream) else 0
            stream = Stream(start, _options(self), earlier)
        width = sum(len(start.layout.kinds[node].support) for node in start.layout.inputs)
        checked = trials.data[0].tolist()
        self._run = stream
        stream.advance(checked[:width], time_step, checked[width:] or None)
        return self

    def predict_next(self, time_step: Any = 1.0) -> Attributes:
        """The attributes with the predictions for the coming trial. The network stays as it is.

        Read `expected_mean` and `expected_precision`; `mean` and `precision` are still the last
        posterior.
        """
        (time_step,) = TIME_STEP.elements(time_step, "the prediction")
        start = self.start(resume=True)
        layout, wiring = start.layout, self.wiring()
        if start.traced or type(time_step) is not float or wiring.functions or self.has_own_steps():
            backends.load(backends.choose(self.backend, self.needs_jax() or "JAX tracers"))
            from fasthgf.model import open_run

            return open_run.predict(self._open(), start.nested(), time_step)
        program, slots = layout.memo.get(
            "predictions", lambda: layout.graph.steps(layout.graph.prediction_steps())
        )
        values = [time_step, *start.values[1:]]
        for slot, predicted in zip(slots, program(values), strict=True):
            values[slot] = predicted
        return start.with_values(values).nested()

    def sample(self, n_predictions: int = 1, time_steps: Any = None, rng_key: Any = 0) -> Self:
        """Fill `samples` with possible futures, in which every input is drawn from its prediction.

        Args:
            n_predictions: The number of paths. Each starts from the last beliefs, and learns.
            time_steps: One for each trial of a path; by default a single trial.
            rng_key: A whole number or a JAX key. Equal keys give equal samples.
        """
        start = self.start(resume=True)
        self.samples = self.sampled(n_predictions, time_steps, rng_key)
        self._sampled_from = _fingerprint(start)
        return self

    def sampled(self, n_predictions: int, time_steps: Any, rng_key: Any) -> Attributes:
        """What `sample` would store."""
        start, needs_jax = self.start(resume=True), self.needs_jax()
        paths = whole_number("n_predictions", n_predictions, minimum=1)
        time_steps = sampling.read_time_steps(time_steps)
        start.layout.memo.get("draw", start.layout.graph.draw)  # Some inputs cannot be drawn.
        if not needs_jax and not start.traced and not is_traced(time_steps, rng_key):
            return sampling.sample(start, paths, time_steps, rng_key, self.backend)
        backends.load(backends.choose(self.backend, needs_jax or "JAX tracers"))
        from fasthgf.model import open_run

        key = rng_key if is_traced(rng_key) else sampling.key_words(rng_key)
        return open_run.sample(self._open(), start.nested(), time_steps, key, paths)

    def plot_samples(self, *args: Any, **options: Any) -> Any:
        """Draw the last run and a fan of the samples; see `fasthgf.plots.forecast.plot_samples`."""
        from fasthgf.plots.forecast import plot_samples

        follows = self._sampled_from in (None, _fingerprint(self.start(resume=True)))
        return plot_samples(self, *args, **{"show_history": follows, **options})  # type: ignore[arg-type]

    def start(self, resume: bool = False) -> Snapshot:
        """The numbers from which a run starts: `attributes`, or to resume, `last_attributes`."""
        if resume and (stream := self._stream()):
            return stream.snapshot()
        last = self._run.last_attributes if resume else None
        if last is None:
            return Snapshot(self.wiring().layout, self.attributes)
        return Snapshot(self.wiring().layout, _grown(last, self.attributes), check=False)

    def _open(self) -> Any:
        from fasthgf.model.open_run import Plan

        return Plan(
            (self.sequence(),), self.edges, self.settings(), Rows(self.wiring().layout.inputs)
        )

    def _stream(self) -> Stream | None:
        """The last run, if it was a `step` that the next can follow without a fresh start."""
        run = self._run
        if type(run) is Stream and run.options == _options(self):
            return run if not run.shown or run.takes_edits() else None
        return None


def _one_row(argument: str, given: Any) -> Array:
    array = numbers(argument, given)
    if array.ndim > 1 and array.shape[:-1] != (1,):
        raise ValueError(
            f"{argument} must be one trial, but has shape {array.shape}. "
            "For several, call input_data(..., resume=True)."
        )
    return array.reshape(1, -1)


def _fingerprint(start: Snapshot) -> bytes | None:
    return None if start.traced else np.array(start.values).tobytes()


def _grown(last: Attributes, attributes: Attributes) -> Attributes:
    """`last`, with the nodes and edges that were added since."""
    if len(last) > len(attributes):
        raise ValueError(
            "The network lost nodes since its last run, so last_attributes no longer fits. "
            "Remove them there too, or set last_attributes = None to start afresh."
        )
    merged = attributes | last
    for node in last.keys() & attributes.keys():
        for key in STRENGTHS.values():
            old, new = last[node].get(key), attributes[node].get(key)
            if old is not new and _count(old) != _count(new):
                merged[node] = merged[node] | {key: new}
    return merged


def _count(strengths: Any) -> int:
    return 0 if strengths is None else np.size(strengths)
