"""A network as pure functions of its state, on either backend.

Nothing here changes its arguments. On JAX, `forward` and `backward` can be traced.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fasthgf._core import DEEP_FIELDS
from fasthgf.backends import deep
from fasthgf.backends.deep.interface import COUNT, Job, Moments, Result, Rule, Weights
from fasthgf.backends.deep.structure import Request, Structure
from fasthgf.checks import Array
from fasthgf.model.deep_network.layers import flag, scalar
from fasthgf.model.deep_network.migration import as_moments
from fasthgf.model.deep_network.rules import BELIEF, SYNAPTIC, rule_for

#: The forward passes: alone, for an update on targets, and for `Machine.backward`.
PREDICT, FORWARD, BEFORE_BACKWARD = (
    Request("predict"),
    Request("forward"),
    Request("forward", descent=True),
)


class State(NamedTuple):
    """All that training changes, in a backend's layout. It is a JAX pytree."""

    weights: Weights
    #: A row for each field, with the layers side by side.
    units: Array
    #: Holds `BELIEF` once synaptic uncertainty is in use.
    beliefs: Moments
    optimiser: Moments


class Snapshot(NamedTuple):
    """The same as NumPy arrays, for any backend. A moment is a list like `weights`."""

    weights: list[Array]
    #: Each layer's columns of the table.
    units: list[Array]
    #: For each layer from 1 up, an array like its weights or None.
    beliefs: list[Array]
    optimiser: Moments


class Training(NamedTuple):
    """How a step learns. Get one from `Machine.training`."""

    #: None, like the rule, if the weights stay.
    learning_kind: str | None
    rule: Rule | None
    update_precisions: bool
    time_step: float
    gain: float


class Machine:
    """Inputs are 2-D, C-contiguous arrays of the structure's dtype, with at least one row."""

    def __init__(self, structure: Structure, backend: str) -> None:
        self.structure, self.backend_name, self.backend = structure, backend, deep.load(backend)

    def __reduce__(self) -> tuple[Any, ...]:
        return Machine, (self.structure, self.backend_name)

    def state_of(self, snapshot: Snapshot) -> State:
        structure, pack = self.structure, self.backend.pack
        units = np.zeros((len(DEEP_FIELDS), structure.unit_starts[-1]), structure.dtype)
        for layer, columns in enumerate(snapshot.units):
            units[:, structure.columns(layer)] = columns
        beliefs = {}
        if any(belief is not None for belief in snapshot.beliefs):
            pairs = zip(snapshot.beliefs, snapshot.weights, strict=True)
            beliefs[BELIEF] = pack(
                structure, [np.zeros_like(w) if b is None else b for b, w in pairs]
            )
        optimiser = {
            name: pack(structure, value) if isinstance(value, list) else value
            for name, value in snapshot.optimiser.items()
        }
        return State(pack(structure, snapshot.weights), units, beliefs, optimiser)

    def snapshot_of(self, state: State) -> Snapshot:
        structure, unpack = self.structure, self.backend.unpack
        weights, table = unpack(structure, state.weights), np.asarray(state.units)
        units = [
            table[:, structure.columns(layer)].copy() for layer in range(len(structure.layers))
        ]
        beliefs = (
            unpack(structure, state.beliefs[BELIEF]) if state.beliefs else [None] * len(weights)
        )

        def portable(name: str, value: Any) -> Any:
            if name == COUNT:
                return int(value)
            return np.array(value) if name.startswith("optax") else unpack(structure, value)

        optimiser = {name: portable(name, value) for name, value in state.optimiser.items()}
        return Snapshot(weights, units, beliefs, optimiser)

    def training(
        self,
        optimiser: Any = None,
        learning_kind: str = "precision_weighted",
        learning_kwargs: Mapping[str, Any] | None = None,
        update_precisions: bool = True,
        time_step: float = 1.0,
        gain: float = 1.0,
    ) -> Training:
        """Check these arguments. `gain` multiplies gradients and importances."""
        rule = rule_for(self.structure, optimiser, learning_kind, learning_kwargs)
        update_precisions = flag("update_precisions", update_precisions)
        time_step = scalar("time_step", time_step, 0)
        return Training(rule and learning_kind, rule, update_precisions, time_step, float(gain))

    def prepared(self, state: State, training: Training) -> State:
        """The state with the moments that `training` needs. Those of the same sort carry on."""
        rule, part = training.rule, "beliefs" if training.learning_kind == SYNAPTIC else "optimiser"
        if rule is None or getattr(state, part).keys() == rule.keys:
            return state
        if same := as_moments(getattr(state, part), rule.keys):
            return self.state_of(self.snapshot_of(state)._replace(optimiser=same))
        structure, moments = self.structure, dict[str, Any]()
        if rule.begin is not None:
            moments = rule.begin(self.backend.unpack(structure, state.weights))
        for name, first in rule.moments:
            filled = [np.full(shape or (), first, structure.dtype) for shape in structure.shapes]
            moments[name] = self.backend.pack(structure, filled)
        return state._replace(**{part: moments | ({COUNT: 0} if COUNT in rule.keys else {})})

    def run(self, state: State, job: Job) -> tuple[State, Result]:
        """Run any job on a prepared state. After a failure, the new state means nothing."""
        weights, units, beliefs, optimiser = state
        synaptic = job.request.learning_kind == SYNAPTIC
        result = self.backend.run(
            self.structure, job, weights, units, beliefs if synaptic else optimiser
        )
        if synaptic:
            return State(result.weights, result.units, result.moments, optimiser), result
        return State(result.weights, result.units, beliefs, result.moments), result

    def run_on_jax(self, state: State, job: Job) -> tuple[State, Result]:
        """As `run`, for an optimiser that only JAX can compile into the loop over steps."""
        structure, own, jax = self.structure, self.backend, deep.load("jax")
        weights = jax.pack(structure, own.unpack(structure, state.weights))
        result = jax.run(structure, job, weights, state.units, state.optimiser)
        weights = own.pack(structure, jax.unpack(structure, result.weights))
        return State(weights, np.array(result.units), state.beliefs, result.moments), result

    def forward(
        self, state: State, x: Array, request: Request
    ) -> tuple[Array, Sequence[Array], Array]:
        """The predictions; the drives, if `request` asks for them; and the failure."""
        job = Job(request, [x], len(x))
        result = self.backend.run(self.structure, job, state.weights, state.units, {})
        return result.outputs[0], result.outputs[1:], result.failure

    def backward(
        self,
        state: State,
        x: Array,
        drives: Sequence[Array],
        error: Array,
        training: Training,
        input_error: bool = True,
    ) -> tuple[Array, State, Array]:
        """One batch step of a prepared state, on the excess of the predictions over their targets.

        Returns the same sort of error at the input if asked, the new state, and the failure.
        """
        kind, rule, update_precisions, time_step, gain = training
        request = _backward_request(kind, update_precisions, input_error)
        state, result = self.run(
            state, Job(request, [x, error, *drives], len(x), time_step, rule, None, gain)
        )
        return result.outputs[0] if input_error else None, state, result.failure


@cache
def _backward_request(kind: str | None, update_precisions: bool, input_error: bool) -> Request:
    request = Request("update", learning_kind=kind, update_precisions=update_precisions)
    return request._replace(drives_given=True, descent=True, input_error=input_error)


def raise_failure(failure: Array, where: str = "in this step") -> NoReturn:
    """Raise for the failure of a `Result`."""
    if failure[1] < 0:
        raise ValueError(f"The network's input is not finite {where}.")
    raise FloatingPointError(
        f"The weights or beliefs of layer {int(failure[1])} stopped being finite {where}. The"
        " network is as it was before that step. Try a lower learning rate, data on a scale near"
        " 1, or volatility_updates='robust'."
    )
