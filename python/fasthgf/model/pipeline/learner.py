"""The part that learns: a deep network."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fasthgf.backends.deep.interface import Formula, Moments
from fasthgf.checks import Array, require_memory
from fasthgf.model.deep_network import DeepNetwork, data
from fasthgf.model.deep_network.layers import scalar
from fasthgf.model.deep_network.machine import BEFORE_BACKWARD, Machine, Snapshot, State, Training
from fasthgf.model.deep_network.rules import SYNAPTIC
from fasthgf.model.pipeline import setting
from fasthgf.model.pipeline.part import Backward, DescentError, PCModule
from fasthgf.optim import Optimiser


class LearnerState(NamedTuple):
    network: State
    optimiser: Moments

    @classmethod
    def of(cls, state: State) -> "LearnerState":
        weights, units, beliefs, optimiser = state
        return cls(State(weights, units, beliefs, {}), optimiser)

    @property
    def whole(self) -> State:
        (weights, units, beliefs, _), optimiser = self
        return State(weights, units, beliefs, optimiser)


class _Sweep(NamedTuple):
    shape: tuple[int, ...]
    rows: Array
    drives: Sequence[Array]


class Binding(NamedTuple):
    """A learning part on one backend."""

    machine: Machine
    training: Training

    def state_of(self, snapshot: Snapshot) -> LearnerState:
        return LearnerState.of(
            self.machine.prepared(self.machine.state_of(snapshot), self.training)
        )

    def snapshot_of(self, state: LearnerState) -> Snapshot:
        return self.machine.snapshot_of(state.whole)

    def weights_of(self, state: LearnerState) -> list[Array]:
        return self.machine.backend.unpack(self.machine.structure, state.network.weights)


class DeepNetworkAdapter(PCModule):
    """A network as a part. Its backward pass is one `batch_update` on all rows.

    `optimiser=None` freezes the weights, except under `"synaptic_uncertainty"`. `weight_reuse`
    multiplies the gradient: set it to the rows that this part sees for each row of the pipeline's
    output. A binary or categorical output takes the error at its logits, so such a part comes last.
    """

    def __init__(
        self,
        net: DeepNetwork,
        optimiser: Any = None,
        learning_kind: str = "precision_weighted",
        learning_kwargs: Mapping[str, Any] | None = None,
        update_precisions: bool = False,
        time_step: float = 1.0,
        weight_reuse: float = 1.0,
    ) -> None:
        if not isinstance(net, DeepNetwork):
            raise TypeError(f"net must be a DeepNetwork, but is {net!r:.80}.")
        if net.n_layers < 2 or "continuous" in net.layer_kinds:
            raise ValueError(
                f"net needs at least two layers, none of them continuous, but is {net!r}. Call"
                " add_layer for the outputs, then for any hidden layers, then for the inputs."
            )
        self.net, self.optimiser = net, optimiser
        self.learning_kind, self.learning_kwargs = learning_kind, learning_kwargs
        self.update_precisions, self.time_step = update_precisions, time_step
        self.weight_reuse = weight_reuse
        self.bind()
        if learning_kind == SYNAPTIC:
            net.install_weight_belief()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"optimiser": self.portable_optimiser()}

    def portable_optimiser(self) -> Any:
        """The optimiser without functions in it, if it can be had so."""
        if self.optimiser is None or isinstance(self.optimiser, Optimiser | Formula):
            return self.optimiser
        rule = self.bind().training.rule
        if rule is None or self.learning_kind == SYNAPTIC:
            return None
        if rule.apply is not None:
            return self.optimiser
        return Formula(rule.core.program, rule.moments, rule.keys)

    def bind(self, backend: str | None = None) -> Binding:
        """Check the settings, and fix them for a backend: by default the network's own."""
        machine = self.net.machine(backend)
        training = machine.training(
            self.optimiser,
            self.learning_kind,
            self.learning_kwargs,
            self.update_precisions,
            self.time_step,
            scalar("weight_reuse", self.weight_reuse, 0),
        )
        return Binding(machine, training)

    def _binding(self, state: LearnerState) -> Binding:
        bound = setting.current().bindings.get(id(self))
        return bound or self.bind(
            "rust" if isinstance(state.network.weights, np.ndarray) else "jax"
        )

    def init_state(self) -> LearnerState:
        """The network's state and its optimiser's."""
        current = setting.current()
        state = self.bind(current.backend).state_of(self.net.snapshot())
        if current.begun is not None:
            current.begun.append((self, state))
        return state

    def forward(self, state: LearnerState, x: Array) -> tuple[Array, Any]:
        machine, x = self._binding(state).machine, setting.floats(x)
        structure = machine.structure
        setting.require_features(self, x, structure.layers[-1].size)
        rows, shape = _rows(machine, x), (*x.shape[:-1], structure.layers[0].size)
        if not len(rows):
            return setting.floats(np.zeros(shape)), _Sweep(x.shape, rows, ())
        units = structure.unit_starts[-1]
        require_memory(3 * rows.dtype.itemsize * len(rows) * units, "Use smaller batches.")
        y, drives, failure = machine.forward(state.network, rows, BEFORE_BACKWARD)
        self._verify(failure)
        return setting.floats(y.reshape(shape)), _Sweep(x.shape, rows, drives)

    def backward(
        self, state: LearnerState, cache: Any, error: DescentError, input_error: bool = True
    ) -> Backward:
        (machine, training), (shape, rows, drives) = self._binding(state), cache
        error = _rows(machine, setting.floats(error))
        # On Rust, the norm waits until a report is asked for.
        size = error if isinstance(error, np.ndarray) else (error * error).sum() ** 0.5
        reports = [{"part": self, "error": size}]
        if not len(rows):
            return setting.floats(rows.reshape(shape)), state, reports
        # The network takes this error's negative as its own prediction error, so no target is
        # formed and a small error keeps all its digits.
        below, new, failure = machine.backward(
            state.whole, rows, drives, error, training, input_error
        )
        self._verify(failure)
        below = setting.floats(below.reshape(shape)) if input_error else None
        return below, LearnerState.of(new), reports

    def _verify(self, failure: Array) -> None:
        if failure is not None:
            setting.verify(failure, partial(_judge, setting.path(self)))


def _rows(machine: Machine, values: Array) -> Array:
    rows = values.reshape(-1, values.shape[-1])
    if machine.backend_name == "rust":
        return data.dense(rows, machine.structure.dtype)
    return rows


def _judge(path: str, failure: list[int]) -> None:
    step, layer = failure
    if step >= 0:
        what = "The input" if layer < 0 else f"The weights or beliefs of layer {layer}"
        raise diverged(f"{what} of {path}")


def diverged(what: str) -> FloatingPointError:
    return FloatingPointError(
        f"{what} stopped being finite. The pipeline is as it was before this call. Try a lower"
        " learning rate, or data on a scale near 1."
    )
