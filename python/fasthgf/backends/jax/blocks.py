"""Evaluates a program for a caller in Rust, a block of lanes at a time."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from fasthgf._core import Program
from fasthgf.backends.jax import replay
from fasthgf.checks import Array
from fasthgf.jax_scopes import concretely

#: Blocks are padded to a multiple of this, so that a program compiles once.
_LANES = 2048


def evaluate(program: Program, shared: list[float], columns: Array, lanes: int) -> Array:
    """The outputs' columns joined, from the first inputs and the other inputs' columns joined."""
    width = lanes + -lanes % _LANES
    padded = np.zeros((len(columns) // lanes, width))
    padded[:, :lanes] = columns.reshape(-1, lanes)
    with concretely():
        outputs = _stacked(program, np.array(shared), padded)
    return np.asarray(outputs)[:, :lanes].flatten()


def evaluate_once(program: Program, inputs: list[Array]) -> Array:
    """The outputs as a vector, from scalars that may be tracers."""
    return _stacked(program, jnp.array(inputs), np.zeros((0, 1)))[:, 0]


@partial(jax.jit, static_argnums=0)
def _stacked(program: Program, shared: Array, columns: Array) -> Array:
    outputs = replay.evaluate(program, [*shared, *columns])
    return jnp.stack([jnp.broadcast_to(output, columns.shape[1:]) for output in outputs])
