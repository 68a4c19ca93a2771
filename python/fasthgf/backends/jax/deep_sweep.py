"""Replays one step of a deep network's plan. Only the sums across units are written here."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fasthgf._core import Program
from fasthgf.backends.deep.interface import Weights
from fasthgf.backends.deep.structure import Request, Structure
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


def _side_by_side(
    program: Program, inputs: list[list[Array]], rows: tuple[int, ...], widths: list[int]
) -> list[tuple[Array, ...]]:
    """Each layer's outputs. An input has an array for each layer, or one that they share."""
    joined = [jnp.concatenate(parts, -1) if len(parts) > 1 else parts[0] for parts in inputs]
    outputs = [
        jnp.broadcast_to(output, (*rows, sum(widths))) for output in evaluate(program, joined)
    ]
    return list(
        zip(
            *(jnp.split(output, np.cumsum(widths[:-1], dtype=int), -1) for output in outputs),
            strict=True,
        )
    )


def sweep(
    structure: Structure,
    request: Request,
    weights: Weights,
    units: Array,
    fields: Fields,
    inputs: Sequence[Array],
    scalars: dict[str, Array],
) -> Sinks:
    """The values of each sort of sink, in the plan's order."""
    plan, values = structure.plan(request), dict[int, Array]()
    slots, sizes = plan.slots, [layer.size for layer in structure.layers]

    def across(name: str, detail: Any, read: Array, source: int, layer: int) -> Array:
        if name in ("down", "up"):
            return _product(
                weights[(source if name == "down" else layer) - 1], read, detail, name == "down"
            )
        if name == "couple":
            return _derivative(structure.layers[layer].coupling.function, detail, read)
        return _ACROSS[name](read, detail)

    # Layers that run one program at the same point run it side by side, which XLA compiles once.
    for (name, detail), group in groupby(plan.steps, lambda step: step[:2]):
        steps = [(reads, writes) for _, _, reads, writes in group]
        for reads, writes in [] if name == "map" else steps:
            layer = slots[writes[0]][1] or 0
            if name == "stored":
                value = fields.get((detail, layer), units[detail, structure.columns(layer)])
            elif reads:
                value = across(name, detail, values[reads[0]], slots[reads[0]][1] or 0, layer)
            else:
                value = inputs[detail] if name == "given" else scalars[name]
            values[writes[0]] = value
        if name == "map":
            for _, alike in groupby(
                steps,
                lambda step: [
                    (slots[at][0], slots[at][1] is None and at) for at in step[0] + step[1]
                ],
            ):
                reading, writing = zip(*alike, strict=True)
                widths = [sizes[slots[writes[0]][1] or 0] for writes in writing]
                rows = (len(inputs[0]),) * slots[writing[0][0]][0]
                read = [
                    [values[at] for at in dict.fromkeys(same)]
                    for same in zip(*reading, strict=True)
                ]
                for writes, results in zip(
                    writing, _side_by_side(detail, read, rows, widths), strict=True
                ):
                    values.update(zip(writes, results, strict=True))
    names = ("output", "stored", "error", "activity", "evidence", "power")
    sinks = plan.sinks
    return {wanted: [values[slot] for name, slot, _ in sinks if name == wanted] for wanted in names}


_ACROSS: dict[str, Callable[[Array, int], Array]] = {
    "move": lambda value, _: value,
    "max": lambda value, _: value.max(-1, keepdims=True),
    "sum": lambda value, _: value.sum(-1, keepdims=True),
    "pick": lambda value, unit: value[..., unit, None],
}
