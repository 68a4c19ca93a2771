"""What passes between a deep network and its backend."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fasthgf._core import DeepOptimiser, Program
from fasthgf.backends.deep.structure import Request, Structure
from fasthgf.checks import Array

#: A number for each weight of a network, in a backend's own layout.
Weights = Any
#: The same as an array per layer from 1 up, of the shapes in `Structure.shapes`.
Matrices = Sequence[Array]
#: An optimiser's state: `Weights` for each moment, the `COUNT` of steps, or optax's leaves.
Moments = dict[str, Any]
COUNT = "count"


class Rule(NamedTuple):
    """How gradients become steps."""

    core: DeepOptimiser
    #: Each moment's name and first value, in the order that `core` takes them.
    moments: tuple[tuple[str, float], ...]
    #: The names in its state, which outlives the rule while they stay the same.
    keys: frozenset[str]
    settings: tuple[float, ...] = ()
    #: For a rule that is not elementwise, `core` gives the gradients. Then `begin(matrices)` is the
    #: first state, and `apply(gradients, matrices, state)` the new matrices and state.
    begin: Callable[[Matrices], Moments] | None = None
    apply: Callable[[Matrices, Matrices, Moments], tuple[Matrices, Moments]] | None = None


_compiled = lru_cache(maxsize=64)(DeepOptimiser)


class Formula(NamedTuple):
    """A traced optimiser. It holds no Python function, so files and pickles can keep it."""

    program: Program
    moments: tuple[tuple[str, float], ...]
    keys: frozenset[str]

    def rule(self) -> Rule:
        return Rule(_compiled(self.program), self.moments, self.keys)


class Job(NamedTuple):
    """Steps to run. Every input has a row for each row of the first, and `batch` divides those."""

    request: Request
    inputs: Sequence[Array]
    batch: int = 1
    #: One for all steps, or one for each.
    time_steps: float | NDArray[np.float64] = 1.0
    rule: Rule | None = None
    row_weights: NDArray[np.float64] | None = None
    gain: float = 1.0
    #: The places in the flattened units' table that are kept from each step.
    recorded: NDArray[np.uintp] | None = None
    #: For one of a series of steps: the `spare` of the last `Result`, which this job uses up.
    spare: Sequence[Array] | None = None

    def part(self, first: int, end: int) -> "Job":
        """The steps on these rows."""
        steps, weights = self.time_steps, self.row_weights
        if isinstance(steps, np.ndarray):
            steps = steps[first // self.batch : end // self.batch]
        return self._replace(
            inputs=[values[first:end] for values in self.inputs],
            time_steps=steps,
            row_weights=None if weights is None else weights[first:end],
        )


class Result(NamedTuple):
    weights: Weights
    units: Array
    moments: Moments
    outputs: Sequence[Array]
    recorded: Array
    #: None, or the first step that met a value which is not finite and its layer, which is -1 for
    #: the predictors. While tracing it is always such a pair, whose step is -1 if none failed.
    failure: Array
    #: Arrays of the old state, whose memory a later job may take once that state is given up.
    spare: Sequence[Array] = ()


class DeepBackend(Protocol):
    def pack(self, structure: Structure, matrices: Matrices) -> Weights: ...

    def unpack(self, structure: Structure, weights: Weights) -> list[Array]:
        """New arrays, which are NumPy's unless they are traced."""
        ...

    def run(
        self, structure: Structure, job: Job, weights: Weights, units: Array, moments: Moments
    ) -> Result:
        """Run the steps of `job`. No argument changes, except for its `spare`."""
        ...
