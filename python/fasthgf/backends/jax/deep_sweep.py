"""Replays one step of a deep network's plan. Only the sums across units are written here."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any

import jax
import jax.numpy as jnp

from fasthgf._core import DeepPlan, Program
from fasthgf.backends.deep.interface import Weights
from fasthgf.backends.deep.structure import Structure
from fasthgf.backends.jax.products import dot
from fasthgf.backends.jax.replay import evaluate
from fasthgf.checks import Array

#: The stored fields that a plan touches, by their row in the units' table and their layer.
Fields = dict[tuple[int, int], Array]
Sinks = dict[str, list[Array]]


def _product(parts: tuple[Array, ...], value: Array, squared: bool, downward: bool) -> Array:
    matrix = parts[0] ** 2 if squared else parts[0]
    result = value * matrix if matrix.ndim == 1 else dot(value, matrix, -1, int(downward))
    return result + parts[1] if downward and not squared and len(parts) > 1 else result


def _derivative(function: Any, order: int, value: Array) -> Array:
    def scalar(x: Array) -> Array:
        return jnp.asarray(function(x), x.dtype)

    return jnp.vectorize([scalar, jax.jacfwd(scalar), jax.jacfwd(jax.jacfwd(scalar))][order])(value)


@dataclass
class Replay:
    """One step, with the value of each slot that it has filled."""

    structure: Structure
    plan: DeepPlan
    weights: Weights
    units: Array
    #: These stand in for their places in `units`.
    fields: Fields
    inputs: Sequence[Array]
    scalars: dict[str, Array]

    def __post_init__(self) -> None:
        self._slots, self._values = self.plan.slots, dict[int, Array]()

    def sinks(self) -> Sinks:
        """Run the step. Gives the values of each sort of sink, in the plan's order."""
        for (name, detail, _), alike in groupby(self.plan.steps, self._likeness):
            steps = [(reads, writes) for *_, reads, writes in alike]
            if name == "map":
                self._side_by_side(detail, *zip(*steps, strict=True))
            else:
                for reads, (slot,) in steps:
                    self._values[slot] = self._filled(name, detail, reads, self._layer(slot))
        sinks: Sinks = defaultdict(list)
        for name, slot, _ in self.plan.sinks:
            sinks[name].append(self._values[slot])
        return sinks

    def _layer(self, slot: int) -> int:
        return self._slots[slot][1] or 0

    def _likeness(self, step: tuple[str, Any, list[int], list[int]]) -> tuple[Any, ...]:
        """Steps are alike if they do the same, to values of like shapes and to the same scalars."""
        name, detail, reads, writes = step
        slots = [(self._slots[at], at) for at in reads + writes]
        return name, detail, [(per_row, layer is None and at) for (per_row, layer), at in slots]

    def _filled(self, name: str, detail: Any, reads: list[int], layer: int) -> Array:
        """The result of a step that is not a program, for a slot of `layer`."""
        if name == "stored":
            stored = self.units[detail, self.structure.columns(layer)]
            return self.fields.get((detail, layer), stored)
        if not reads:
            return self.inputs[detail] if name == "given" else self.scalars[name]
        value = self._values[reads[0]]
        if name in ("down", "up"):
            parent = self._layer(reads[0]) if name == "down" else layer
            return _product(self.weights[parent - 1], value, detail, name == "down")
        if name == "couple":
            return _derivative(self.structure.layers[layer].coupling.function, detail, value)
        return _ACROSS[name](value, detail)

    def _side_by_side(
        self, program: Program, reading: Sequence[list[int]], writing: Sequence[list[int]]
    ) -> None:
        """Runs a program on several layers joined into one, which XLA compiles once."""
        widths = [self.structure.layers[self._layer(writes[0])].size for writes in writing]
        per_row = self._slots[writing[0][0]][0]
        shape = (len(self.inputs[0]), sum(widths)) if per_row else (sum(widths),)
        inputs = []
        for slots in zip(*reading, strict=True):
            parts = [self._values[slot] for slot in dict.fromkeys(slots)]
            inputs.append(jnp.concatenate(parts, -1) if len(parts) > 1 else parts[0])
        outputs = evaluate(program, inputs)
        for slots, output in zip(zip(*writing, strict=True), outputs, strict=True):
            parts = jnp.split(jnp.broadcast_to(output, shape), list(accumulate(widths[:-1])), -1)
            self._values.update(zip(slots, parts, strict=True))


_ACROSS: dict[str, Callable[[Array, int], Array]] = {
    "move": lambda value, _: value,
    "max": lambda value, _: value.max(-1, keepdims=True),
    "sum": lambda value, _: value.sum(-1, keepdims=True),
    "pick": lambda value, unit: value[..., unit, None],
}
