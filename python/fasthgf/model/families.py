"""The distribution that an exponential-family node believes in, from its expected statistics."""

from math import prod
from typing import Any

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array, is_traced, namespace, numbers, require_memory, whole_number
from fasthgf.model.kinds import EXPONENTIAL, kind_of
from fasthgf.typing import Filtered, recorded


def distribution_parameters(network: Filtered, node_idx: Any, xis: Any) -> dict[str, Array]:
    """See `Network.distribution_parameters`."""
    filters = [node for node, lists in enumerate(network.edges) if lists.node_type == EXPONENTIAL]
    node = whole_number("node_idx", node_idx)
    if node not in filters:
        raise ValueError(f"node_idx must be an ef-state node, but is {node}. Those are {filters}.")
    xis = recorded(network)[node]["xis"] if xis is None else xis
    if getattr(xis, "dtype", None) != np.float32:
        xis = numbers("xis", xis)
    described = kind_of(network.edges[node].node_type).parameters(xis.dtype.name)
    assert described
    program, shapes = described
    if xis.shape[-1:] != (program.n_inputs,):
        raise ValueError(f"xis must end in an axis of {program.n_inputs}, but is {xis.shape}.")
    cells, found = _evaluate(program, xis.reshape(-1, program.n_inputs).T), {}
    for name, shape in shapes:
        own, cells = cells[: prod(shape)], cells[prod(shape) :]
        found[name] = namespace(xis).stack(own, axis=-1).reshape((*xis.shape[:-1], *shape))
    return found


def _evaluate(program: _core.Program, columns: Array) -> list[Array]:
    if is_traced(columns):
        from fasthgf.backends.jax.replay import evaluate

        return evaluate(program, list(columns))
    require_memory(16 * len(program.outputs) * columns.shape[1], "Pass part of xis at a time.")
    return _core.Elementwise(program)(list(np.ascontiguousarray(columns)))
