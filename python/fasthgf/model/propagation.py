"""One trial as a pure function, for users' own loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fasthgf import backends
from fasthgf.checks import Array, is_traced, numbers
from fasthgf.fields import NOT_NEGATIVE
from fasthgf.model import filtering, steps
from fasthgf.model.layout import Settings
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.steps import BuiltInStep, Inputs
from fasthgf.model.stream import Stream
from fasthgf.model.trials import chosen_inputs, read_trials
from fasthgf.model.wiring import Wiring
from fasthgf.typing import Attributes, Edges, UpdateSequence

#: For a sequence without built-in steps, in which they have no effect.
_ANY_SETTINGS = Settings("robust", False, 1e10, "float64")


@dataclass(frozen=True)
class Propagation:
    """`beliefs_propagation` for one network: a function of `(attributes, inputs)`."""

    update_sequence: UpdateSequence
    edges: Edges
    input_idxs: tuple[int, ...]
    observations: str = "external"

    def __call__(self, attributes: Attributes, inputs: Inputs) -> tuple[Attributes, Attributes]:
        if not isinstance(inputs, tuple | list) or len(inputs) != 4:
            raise ValueError("inputs must be (values, observed, time_step, rng_key or None).")
        functions = steps.functions_in(self.update_sequence)
        wiring = self._wiring()
        if self.input_idxs != wiring.layout.inputs:
            chosen_inputs(wiring.layout, self.input_idxs)
        time_step = numbers("time_step", inputs[2]).reshape(-1)
        NOT_NEGATIVE.require("time_step", time_step, lambda _: "this trial")
        start = Snapshot(wiring.layout, attributes, check=False)
        if start.traced or is_traced(start.own, inputs):
            attributes = self._trial(attributes, inputs)
            return attributes, attributes
        built_in = all(isinstance(step, BuiltInStep) for step in functions)
        if wiring.needs_jax or not built_in or self.observations == "generative":
            backends.load("jax")
            from fasthgf.backends.jax import calls

            attributes = calls.call(_compiled(), self, attributes, tuple(inputs))
        elif self.observations == "external" and self._is_usual(wiring):
            attributes = self._whole_trial(start, inputs)
        else:
            attributes = self._trial(attributes, inputs)
        return attributes, attributes

    def _is_usual(self, wiring: Wiring) -> bool:
        return self.update_sequence == steps.derive(wiring.layout)

    def _whole_trial(self, start: Snapshot, inputs: Inputs) -> Attributes:
        """The usual steps are one compiled kernel."""
        values, observed, time_step, _ = inputs
        steps.require_entry_per_input(self.input_idxs, values, observed)
        values, observed = _row("values", values), _row("observed", observed)
        time_step = np.ravel(time_step)
        if self.input_idxs == start.layout.inputs and len(time_step) == 1:
            stream = Stream(start)
            if stream.stepper.advance(values[0], time_step[0], observed[0]) is not None:
                return stream.last_attributes
        trials = read_trials(
            start.layout,
            values,
            time_step,
            observed,
            input_idxs=self.input_idxs,
            argument="values",
            where=lambda _: "this trial",
        )
        return filtering.run(start, trials, "rust", record=False).last_attributes

    def _wiring(self) -> Wiring:
        functions = steps.functions_in(self.update_sequence)
        built_in = (step.settings for step in functions if isinstance(step, BuiltInStep))
        return Wiring.of(self.edges, next(built_in, _ANY_SETTINGS))

    def _trial(self, attributes: Attributes, inputs: Inputs) -> Attributes:
        return steps.trial(
            self._wiring(),
            self.update_sequence,
            self.input_idxs,
            attributes,
            inputs,
            self.observations,
        )


def _row(argument: str, entries: Any) -> Array:
    if isinstance(entries, np.ndarray):
        return entries.reshape(1, -1)
    return np.concatenate([numbers(argument, entry).ravel() for entry in entries])[None]


@cache
def _compiled() -> Any:
    import jax

    return jax.jit(Propagation._trial, static_argnums=0)


def beliefs_propagation(
    attributes: Attributes,
    inputs: Inputs,
    update_sequence: UpdateSequence,
    edges: Edges,
    input_idxs: Sequence[int],
    observations: str = "external",
) -> tuple[Attributes, Attributes]:
    """Run one trial, and return the new attributes twice, as `jax.lax.scan` wants them.

    Built-in steps on concrete numbers run in Rust; tracers and your own steps run on JAX.

    Args:
        attributes: The state before the trial, which stays as it is.
        inputs: `(values, observed, time_step, rng_key)`, with a value and a flag per input.
        update_sequence: The steps, as from `Network.get_network`.
        edges: The network's edges.
        input_idxs: The inputs that take the values, in order. Any other is missing.
        observations: "external" observes the values, "generative" observes a draw from the
            network's prediction, and "deprived" leaves the inputs as they were.
    """
    sequence = steps.checked("update_sequence", update_sequence, len(edges))
    return Propagation(sequence, tuple(edges), tuple(input_idxs), observations)(attributes, inputs)
