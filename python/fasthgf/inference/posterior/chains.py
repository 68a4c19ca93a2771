"""Warms the chains up in stages, and collects their draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fasthgf import _core, backends
from fasthgf.checks import Array, numbers, whole_number
from fasthgf.inference.posterior.curves import Curve
from fasthgf.inference.posterior.hierarchy import Hierarchy
from fasthgf.inference.posterior.shapes import Shapes
from fasthgf.inference.problem import Problem
from fasthgf.progress import Progress

#: After each of these shares of the warm-up, the shapes are fitted anew to all chains' draws.
_STAGES = (0.15, 0.3)
#: Until then the coordinates may be poor, and long trajectories would waste time.
_EARLY_DEPTH = 6
_MAX_DEPTH = 10
#: A step that would change the energy by this much has hit a cliff, and is split into smaller ones.
_SPLIT_ABOVE = 100.0


class Settings(NamedTuple):
    draws: int
    tune: int
    chains: int
    target_accept: float

    def checked(self) -> "Settings":
        rate = numbers("target_accept", self.target_accept)
        if rate.size != 1 or not 0 < rate.item() < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, but is {self[-1]!r}.")
        return Settings(
            whole_number("draws", self.draws, 1),
            whole_number("tune", self.tune),
            whole_number("chains", self.chains, 1),
            rate.item(),
        )


@dataclass(frozen=True)
class Likelihood:
    """`scan` takes unconstrained values, and gives the log-likelihood and its gradient."""

    problem: Problem
    scan: _core.Scan

    def __call__(self, thetas: Array) -> Array:
        """From (..., participant, parameter) to (..., participant, 1 + parameter)."""
        results, _ = self.problem.run(self.scan, thetas.reshape(-1, thetas.shape[-1]))
        return np.asarray(results, float).reshape(*thetas.shape[:-1], -1)

    def source(self) -> Any:
        """The form that the sampler takes. Only on JAX does it call back into Python."""
        rows, bounds = self.problem.table
        if backends.choose(self.problem.backend) == "rust":
            return self.scan, np.require(rows, self.scan.dtype, ["C", "A"]), bounds
        return lambda flat: self(flat.reshape(len(bounds) - 1, -1)).ravel()


@dataclass
class _Run:
    """One call of the sampler, which reads these attributes."""

    slopes: Array
    curvatures: Array
    walls: Array
    curve: Curve | None
    starts: Array
    tune: int
    discard: int
    target_accept: float
    max_depth: int
    split_above: float | None
    seed: int
    draws: Array
    statistics: Array
    kept: Array
    progress: Callable[[int], None]


def run_chains(
    hierarchy: Hierarchy,
    likelihood: Likelihood,
    starts: Array,
    shapes: Shapes,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Array, dict[str, Array]]:
    """The draws and their statistics, as (chain, draw, ...); after Ctrl-C, those that all have."""
    sampler, names, done = hierarchy.sampler(), _core.Sampler.statistics(), 0
    source = likelihood.source()

    def prepare(tune: int, discard: int, keep: int, final: bool) -> _Run:
        return _Run(
            *shapes,
            starts=starts,
            tune=tune,
            discard=discard,
            target_accept=settings.target_accept,
            max_depth=_MAX_DEPTH if final else _EARLY_DEPTH,
            split_above=_SPLIT_ABOVE if final else None,
            seed=int(rng.integers(1 << 63)),
            draws=np.empty((settings.chains, keep, hierarchy.draw_size)),
            statistics=np.empty((settings.chains, keep, len(names))),
            kept=np.zeros(settings.chains, np.uintp),
            progress=lambda count: progress(done * settings.chains + count),
        )

    total = settings.chains * (settings.tune + settings.draws)
    with Progress("Sampling", total, "draw") as progress:
        for length in (int(share * settings.tune) for share in _STAGES):
            keep = length * 2 // 3
            if keep < 5 or keep * settings.chains < 5 * len(hierarchy.priors):
                continue
            run = prepare(length, length - keep, keep, final=False)
            sampler.run(source, run)
            starts, done = run.draws[:, -1], done + length
            thetas = np.concatenate(hierarchy.thetas(run.draws))
            shapes = Shapes.around(hierarchy, thetas, likelihood)

        run = prepare(settings.tune - done, settings.tune - done, settings.draws, final=True)
        try:
            sampler.run(source, run)
        except KeyboardInterrupt:
            if not run.kept.min():
                raise
    kept = int(run.kept.min())
    statistics = np.moveaxis(run.statistics[:, :kept], -1, 0)
    return run.draws[:, :kept], dict(zip(names, statistics, strict=True))
