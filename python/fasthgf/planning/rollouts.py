"""Values of actions from sampled trajectories."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fasthgf import _core, backends
from fasthgf.checks import Array, numbers, require_memory
from fasthgf.model.sampling import random_table
from fasthgf.progress import Progress

#: The numbers that one batch of trajectories may hold.
_BATCH_CELLS = 1 << 22


class Trajectory(NamedTuple):
    """One sampled future, with a row per step."""

    actions: Array
    #: Each action's reward plus the utility of its outcome, without discount.
    utilities: Array
    information_gains: Array
    #: A column for each that `input_data` takes; NaN where it was not observed.
    outcomes: Array


Score = Callable[[Trajectory], Any]


class Rollouts(NamedTuple):
    """So many trajectories for each of `actions` first moves. All actions meet the same luck."""

    scan: _core.Scan
    actions: int
    horizon: int
    paths: int

    def appraise(
        self, planner_numbers: list[float], seed: int, backend: str, score: Score | None
    ) -> Array:
        """Rows of values, first utilities, first gains and the values' standard errors."""
        scan, runner = self.scan, backends.load(backend)
        cells = self.horizon * (scan.n_columns + self.actions * scan.n_emitted)
        cells += self.actions * scan.n_parameters
        require_memory(
            8 * (cells + 4 * self.paths * self.actions), "Lower the horizon or the rollouts."
        )
        batch = max(1, _BATCH_CELLS // cells)
        time_steps = np.full(self.horizon, planner_numbers[0])
        openings = np.array([[*planner_numbers, action] for action in range(self.actions)])
        found = np.empty((self.paths, self.actions, scan.n_results))
        with Progress("Planning", self.paths, "rollout") as progress:
            for first in range(0, self.paths, batch):
                paths = range(first, min(first + batch, self.paths))
                series = np.arange(len(paths), dtype=np.uintp).repeat(self.actions)
                table = random_table(scan, time_steps, seed, paths)
                results, emitted = runner.run(
                    scan, np.tile(openings, (len(paths), 1)), table, series
                )
                if score is not None:
                    results[:, 0] = [_scored(score, steps) for steps in emitted]
                found[paths.start : paths.stop] = results.reshape(len(paths), self.actions, -1)
                progress(paths.stop)
        with np.errstate(invalid="ignore"):
            spread = (
                found[..., 0].std(axis=0, ddof=1)
                if self.paths > 1
                else np.full(self.actions, np.nan)
            )
            return np.vstack([found.mean(axis=0).T, spread / np.sqrt(self.paths)])


def _scored(score: Score, steps: Array) -> float:
    value = score(Trajectory(steps[:, 0].astype(int), steps[:, 1], steps[:, 2], steps[:, 3:]))
    if not isinstance(value, float):
        array = numbers("The result of score", value)
        if array.size != 1:
            raise ValueError(f"score must return one number, but returned shape {array.shape}.")
        value = array.item()
    if value != value:
        raise ValueError(
            "score returned NaN. Outcomes are NaN where they were not observed; use numpy.nansum."
        )
    return value
