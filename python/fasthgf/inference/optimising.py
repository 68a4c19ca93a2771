"""Feeds the core's optimiser from either backend.

Positions here are standardised: an unconstrained value, less its prior's mean, over its prior's sd.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fasthgf import _core, backends
from fasthgf.checks import Array, require_memory
from fasthgf.inference import executors
from fasthgf.inference.estimates import moments
from fasthgf.inference.problem import Problem
from fasthgf.priors import Prior
from fasthgf.progress import Progress

#: From problems and positions to a row each: the log-likelihood, then its gradient.
Evaluate = Callable[[Array, Array], Array]

#: Starting points in reserve for each start, should beliefs be invalid there.
_SPARES = 8
#: Searches under way at once. They fill every lane, and still finish one after another.
_SEARCHES_A_THREAD, _SEARCHES_ON_JAX = 512, 1 << 14
_JAX_BLOCK = 256
_FEWEST_PARTICIPANTS = 8


class Starts(NamedTuple):
    """The further starts are taken unless the first all lead straight to one mode."""

    first: int = 3
    further: int = 13


class Modes(NamedTuple):
    """The best point of each search. `status` is "converged", or says why not."""

    status: Array
    log_likelihood: Array
    log_evidence: Array
    evaluations: Array
    position: Array
    covariance: Array


@dataclass(frozen=True)
class Objective:
    """The participants' likelihoods. `means` and `sds` are those of the priors."""

    backend: str
    #: Takes unconstrained values, and gives the log-likelihood and its gradient.
    scan: _core.Scan
    table: backends.Table
    means: Array
    sds: Array
    #: The parameters that a position lists. The others stay at `means`.
    moving: Array

    @classmethod
    def of(cls, problem: Problem, priors: Mapping[str, Prior]) -> "Objective":
        scan = problem.differentiated(problem.unconstrained(problem.likelihood(), priors))
        backend, (means, sds) = backends.choose(problem.backend), moments(priors)
        return cls(backend, scan, problem.table, means, sds, np.arange(len(priors)))

    def part(self, share: slice) -> "Objective":
        return replace(self, table=self.table.part(share.start, share.stop))

    def __len__(self) -> int:
        return len(self.table.bounds) - 1

    def __call__(self, participants: Array, positions: Array) -> Array:
        thetas, sds = np.tile(self.means, (len(positions), 1)), self.sds[self.moving]
        thetas[:, self.moving] += sds * positions
        results = self._run(thetas, participants)
        with np.errstate(all="ignore"):
            return np.concatenate([results[:, :1], sds * results[:, 1 + self.moving]], axis=1)

    def _run(self, thetas: Array, participants: Array) -> Array:
        count = len(thetas)
        if self.backend == "jax":
            # JAX compiles for each number of jobs, so only a few numbers may occur.
            most = 1 << (16 * len(self) - 1).bit_length()
            block = max(min(most, _JAX_BLOCK), min(most, 8 * _SEARCHES_ON_JAX) // 16)
            padded = np.minimum(np.arange(-(-count // block) * block), count - 1)
            thetas, participants = thetas[padded], participants[padded]
        results, _ = backends.load(self.backend).run(self.scan, thetas, self.table, participants)
        return results[:count]


def find_modes(objective: Objective, starts: Starts, executor: Executor | None = None) -> Modes:
    """Maximise each participant's log joint."""
    count = len(objective)
    if executor is None:
        window = _SEARCHES_ON_JAX
        if objective.backend == "rust":
            window = _SEARCHES_A_THREAD * _core.get_num_threads()
        epsilon = float(np.finfo(objective.scan.dtype).eps)
        return optimise(objective, count, len(objective.moving), starts, epsilon, window)
    tasks = [
        (objective.part(share), starts) for share in executors.shares(count, _FEWEST_PARTICIPANTS)
    ]
    parts = dict(executors.completed(executor, find_modes, tasks, "Fitting"))
    return Modes(*map(np.concatenate, zip(*(parts[at] for at in sorted(parts)), strict=True)))


def optimise(
    evaluate: Evaluate, problems: int, size: int, starts: Starts, epsilon: float, window: int = 1
) -> Modes:
    """Maximise each likelihood times a standard normal prior; `epsilon` is its relative error."""
    searches = min(problems, window) * (sum(starts) + 2) + problems
    require_memory(
        16 * searches * (size + 4) ** 2 + 64 * _SPARES * sum(starts) * size, "Use fewer starts."
    )
    optimiser = _core.Optimiser(problems, _candidates(size, sum(starts)), starts, epsilon, window)
    with Progress("Fitting", problems, "fit") as progress:
        while optimiser.finished < problems:
            optimiser.tell(evaluate(*optimiser.ask()).astype(np.float64, copy=False))
            progress(optimiser.finished)
    statuses, flat = optimiser.modes()
    rows = flat.reshape(problems, -1)
    return Modes(
        np.array(statuses, object),
        log_likelihood=rows[:, 0],
        log_evidence=rows[:, 1],
        evaluations=rows[:, 2].astype(int),
        position=rows[:, 3 : 3 + size],
        covariance=rows[:, 3 + size :].reshape(problems, size, size),
    )


@lru_cache(maxsize=8)
def _candidates(size: int, starts: int) -> list[list[float]]:
    """The prior's centre, a high point and a low one, then points that cover the prior evenly.

    The first three lie far apart, so that they disagree where there are several modes. The
    quantiles of the rest advance by powers of the generalised golden ratio.
    """
    ratio = 2.0
    for _ in range(50):
        ratio = (1 + ratio) ** (1 / (size + 1))
    steps = ratio ** -np.arange(1.0, size + 1)
    quantiles = (0.5 + np.arange(1, (1 + _SPARES) * starts)[:, None] * steps) % 1
    normal = NormalDist()
    even = [[normal.inv_cdf(0.02 + 0.96 * share) for share in row] for row in quantiles.tolist()]
    return [[place] * size for place in (0.0, 1.3, -1.0)] + even
