"""Draws as an `xarray.DataTree` with the groups and names that ArviZ expects."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fasthgf import _core
from fasthgf.checks import Array
from fasthgf.inference.cohort import Cohort

_SAMPLE = ("chain", "draw")
_STATISTIC_TYPES = {
    "n_steps": np.int64,
    "tree_depth": np.int64,
    "diverging": bool,
    "reached_max_treedepth": bool,
}
#: Trial-by-trial values are computed for about so many trials at a time.
_BATCH_TRIALS = 1 << 21
_TIE = 1e-9


class Tree:
    """Collects the groups. Without `labelled`, the one participant gets no dimension."""

    def __init__(self, cohort: Cohort, labelled: bool, scored: Array) -> None:
        self._cohort, self._labelled = cohort, labelled
        self._participants = pd.Index(cohort.participants, tupleize_cols=False).to_numpy()
        self._rows = np.flatnonzero(scored)
        self._owners = np.repeat(np.arange(len(cohort)), cohort.lengths)[self._rows]
        self._trials = self._rows - cohort.bounds[self._owners].astype(int)
        self._groups: dict[str, xr.Dataset] = {}

    def add_posterior(self, natives: Mapping[str, Array], group: Mapping[str, Array]) -> None:
        own = {
            name: ((*_SAMPLE, "participant"), values)
            if self._labelled
            else (_SAMPLE, values[..., 0])
            for name, values in natives.items()
        }
        variables = {name: (_SAMPLE, values) for name, values in group.items()} | own
        self._add(
            "posterior", variables, {"participant": self._participants} if self._labelled else {}
        )

    def add_statistics(self, statistics: Mapping[str, Array]) -> None:
        variables = {
            name: (_SAMPLE, values.astype(_STATISTIC_TYPES.get(name, float)))
            for name, values in statistics.items()
        }
        self._add("sample_stats", variables, {})

    def add_observed(self) -> None:
        cohort = self._cohort
        data = np.asarray(cohort.inputs if cohort.responses is None else cohort.responses, float)
        self._add_observations("observed_data", (), data[self._rows])

    def add_by_trial(
        self, group: str, natives: Mapping[str, Array], compute: Callable[[dict[str, Array]], Array]
    ) -> None:
        """`compute` maps (draw, participant) values to (draw, participant, trial[, column])."""
        chains, draws, count = next(iter(natives.values())).shape
        flat = {name: values.reshape(-1, count) for name, values in natives.items()}
        batch = max(1, _BATCH_TRIALS // (count * int(self._cohort.lengths.max())))
        values = np.empty(0)
        for start in range(0, chains * draws, batch):
            part = compute({name: array[start : start + batch] for name, array in flat.items()})
            if not start:
                values = np.empty((chains * draws, len(self._rows), *part.shape[3:]))
            values[start : start + batch] = part[:, self._owners, self._trials]
        if group == "log_likelihood":
            _break_ties(values)
        self._add_observations(group, _SAMPLE, values.reshape(chains, draws, *values.shape[1:]))

    def finished(self) -> xr.DataTree:
        return xr.DataTree.from_dict(self._groups)

    def _add_observations(self, group: str, leading: tuple[str, ...], values: Array) -> None:
        if values.shape[len(leading) + 1 :] == (1,):
            values = values[..., 0]
        dims = (*leading, "observation", "column")[: values.ndim]
        coords = {"observation": np.arange(len(self._rows)), "trial": ("observation", self._trials)}
        if self._labelled:
            coords["participant"] = ("observation", self._participants[self._owners])
        self._add(group, {"response": (dims, values)}, coords)

    def _add(self, group: str, variables: Mapping[str, Any], coords: Mapping[str, Any]) -> None:
        attrs = {"inference_library": "fasthgf", "inference_library_version": _core.__version__}
        dataset = xr.Dataset(variables, coords, attrs)
        self._groups[group] = dataset.assign_coords(
            {dim: np.arange(dataset.sizes[dim]) for dim in _SAMPLE if dim in dataset.sizes}
        )


def _break_ties(log_likelihoods: Array) -> None:
    """ArviZ cannot smooth a flat tail, as that of a first trial, which no parameter affects."""
    lowest = log_likelihoods <= log_likelihoods.min(axis=0) + _TIE / 1000
    noise = np.random.default_rng(0).uniform(-_TIE, _TIE, len(log_likelihoods))
    for observation in np.flatnonzero(lowest.sum(axis=0) > 4):
        log_likelihoods[:, observation] += noise
