"""Runs deep networks in the extension."""

import numpy as np
from numpy.typing import NDArray

from fasthgf._core import DEEP_LINE
from fasthgf.backends.deep.interface import COUNT, Job, Matrices, Moments, Result, Weights
from fasthgf.backends.deep.structure import Structure
from fasthgf.checks import Array


def _panels(structure: Structure, weights: Weights, index: int) -> NDArray[np.floating]:
    """A view of the weights of layer `index + 1`, by panel, child unit in the panel and column."""
    start, end = structure.weight_starts[index + 1 : index + 3]
    shape = structure.shapes[index] or ()
    return weights[start:end].reshape(-1, (*shape, 1, 1)[1], DEEP_LINE).transpose(0, 2, 1)


def pack(structure: Structure, matrices: Matrices) -> Weights:
    weights = np.zeros(structure.weight_starts[-1], structure.dtype)
    for index, matrix in enumerate(matrices):
        if matrix is not None:
            panels = _panels(structure, weights, index)
            padded = np.zeros((len(panels) * DEEP_LINE, panels.shape[2]), structure.dtype)
            padded[: len(matrix)] = np.reshape(matrix, (len(matrix), -1))
            panels[...] = padded.reshape(panels.shape)
    return weights


def unpack(structure: Structure, weights: Weights) -> list[Array]:
    def matrix(index: int, shape: tuple[int, ...]) -> Array:
        panels = _panels(structure, weights, index).copy()
        return panels.reshape(-1, *shape[1:])[: shape[0]]

    return [shape and matrix(index, shape) for index, shape in enumerate(structure.shapes)]


def run(structure: Structure, job: Job, weights: Weights, units: Array, moments: Moments) -> Result:
    """See `DeepBackend.run`."""
    request, inputs, batch, time_steps, rule, row_weights, gain, recorded, _ = job
    learning = None
    if rule is not None:
        if rule.apply is not None:
            return _run_stepwise(structure, job, weights, units, moments)
        old = [moments[name] for name, _ in rule.moments]
        learning = (rule.core, rule.settings, old, moments.get(COUNT, 0))
    failure, learnt, steps, new_units, outputs, record = structure.plan(request).run(
        weights, units, inputs, batch, row_weights, time_steps, gain, learning, recorded
    )
    if learnt and rule is not None:
        weights, count = learnt[0], moments.get(COUNT)
        moments = {name: learnt[at] for at, (name, _) in enumerate(rule.moments, 1)}
        if count is not None:
            moments[COUNT] = count + steps
    units = units if new_units is None else new_units
    place = failure and (failure[0], -1 if failure[1] is None else failure[1])
    return Result(weights, units, moments, outputs, record, place)


def _run_stepwise(
    structure: Structure, job: Job, weights: Weights, units: Array, moments: Moments
) -> Result:
    """Takes each step's gradients to an optimiser that is not elementwise."""
    assert job.rule is not None and job.rule.apply is not None
    gradient_rule, matrices = job.rule._replace(apply=None), unpack(structure, weights)
    outputs, records = [], []
    for step, first in enumerate(range(0, len(job.inputs[0]), job.batch)):
        one = job.part(first, first + job.batch)._replace(rule=gradient_rule)
        result = run(structure, one, weights, units, {})
        failed = [result.failure[1]] if result.failure else []
        if not failed and result.weights is not weights:
            stepped, moments = job.rule.apply(unpack(structure, result.weights), matrices, moments)
            matrices = list(stepped)
            weights = pack(structure, [np.asarray(matrix) for matrix in matrices])
            failed = [at for at, new in enumerate(matrices, 1) if not np.isfinite(new).all()]
        if failed:
            return result._replace(failure=(step, failed[0]))
        units = result.units
        outputs.append(result.outputs)
        records.append(result.recorded)
    joined = [np.concatenate(parts) for parts in zip(*outputs, strict=True)]
    record = None if job.recorded is None else np.concatenate(records)
    return Result(weights, units, moments, joined, record, None)
