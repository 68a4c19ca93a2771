"""What `Model.fit` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from fasthgf.checks import numbers, whole_number
from fasthgf.inference.cohort import Cohort, position_of
from fasthgf.inference.estimates import Estimates, pooled
from fasthgf.inference.summaries import data_frame, listed

if TYPE_CHECKING:
    import pandas as pd

_SCORES = ("log_likelihood", "log_joint", "log_evidence", "aic", "bic")
_REPORTED = (*_SCORES, "n_trials", "n_scored", "n_missed", "converged", "failure")


class Source(NamedTuple):
    """The `Model` as it was when fitted, the data, and the shared parameters."""

    model: Any
    cohort: Cohort
    shared: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class _Fitted(Estimates):
    source: Source
    #: The values of the model's derived parameters.
    derived: dict[str, Any]
    log_likelihood: Any
    log_joint: Any
    log_evidence: Any
    aic: Any
    bic: Any
    n_trials: Any
    n_scored: Any
    #: Why a fit did not converge, or `None`.
    failure: Any
    #: Where the beliefs diverge at the estimates, or `None`.
    divergence: Any
    #: The likelihoods and gradients that the search took.
    evaluations: Any
    #: Where in the source's cohort.
    position: Any

    @property
    def converged(self) -> Any:
        """Whether the search found a true maximum, at which no belief diverges."""
        converged = np.equal(self.failure, np.array(None))
        return converged if converged.ndim else bool(converged)

    @property
    def n_missed(self) -> Any:
        """The trials that were not scored."""
        return self.n_trials - self.n_scored

    @cached_property
    def participants(self) -> list[Any]:
        return [self.source.cohort.participants[at] for at in np.atleast_1d(self.position)]

    @property
    def cohort(self) -> Cohort:
        """The data of these participants."""
        whole, positions = self.source.cohort, np.atleast_1d(self.position)
        is_whole = np.array_equal(positions, np.arange(len(whole)))
        return whole if is_whole else whole.select(positions)

    def to_pandas(self, level: float = 0.95) -> "pd.DataFrame":
        """A row per participant: estimates with their intervals, scores, trials and convergence."""
        columns: dict[str, Any] = {"participant": self.participants}
        for name, (lower, upper) in self.intervals(level).items():
            columns |= {name: self.params[name], f"{name}_lower": lower, f"{name}_upper": upper}
        return data_frame(columns | self.derived | {key: getattr(self, key) for key in _REPORTED})

    def regressors(self) -> "pd.DataFrame":
        """`Model.regressors` at the estimates: a row per trial, joined to the data."""
        return self.source.model.regressors(self.params, self.cohort)

    def plot_estimates(self, level: float = 0.95, **options: Any) -> Any:
        """Draw each participant's estimates with their intervals."""
        from fasthgf.plots.study import plot_estimates

        return plot_estimates(self, level, **options)

    def plot_responses(self, simulations: int = 100, seed: int = 0, **options: Any) -> Any:
        """Draw the observed responses against those that the estimates simulate, trial by trial."""
        from fasthgf.plots.study import plot_responses

        cohort, count = self.cohort, whole_number("simulations", simulations, 1)
        if cohort.responses is None:
            raise ValueError("This model scores its inputs, so it has no responses to draw.")
        params = {name: np.tile(values, (count, 1)) for name, values in self.params.items()}
        simulated = self.source.model.simulate(params, cohort, seed=seed)
        simulated = simulated.reshape(*simulated.shape[:3], -1)
        observed = cohort.padded(numbers("responses", cohort.responses), np.nan)
        return plot_responses(observed.reshape(simulated.shape[1:]), simulated, **options)

    def plot_regressors(self, columns: list[str] | None = None, **options: Any) -> Any:
        """Draw the correlations among regressors, without those that are constant.

        Participants whose beliefs diverge would swamp the rest, and are left out.
        """
        from fasthgf.plots.study import plot_regressors

        sound = np.equal(self.divergence, np.array(None))
        shown = self[sound] if isinstance(self, Fits) and sound.any() else self
        return plot_regressors(shown.regressors(), columns, **options)


class Fit(_Fitted):
    """One participant's estimates and evidence. What could not be computed is NaN."""

    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        (label,), (_, table) = self.participants, super()._summary()
        who = "" if label is None else f" of participant {label!r}"
        state = "converged" if self.converged else f"not converged: {self.failure}"
        scores = ", ".join(f"{key} {getattr(self, key):.2f}" for key in _SCORES)
        trials = f"{self.n_scored} trials scored, {self.n_missed} missed"
        return f"Fit{who}: {trials}; {state}\n{scores}", table


class Fits(_Fitted):
    """The fields of `Fit`, as arrays whose first axis is the participant."""

    def __len__(self) -> int:
        return len(self.theta)

    def __iter__(self) -> Iterator[Fit]:
        return (self[at] for at in range(len(self)))

    @overload
    def __getitem__(self, which: int | str | tuple[Any, ...]) -> Fit: ...
    @overload
    def __getitem__(self, which: slice | list[Any] | np.ndarray) -> "Fits": ...
    def __getitem__(self, which: Any) -> "Fit | Fits":
        """A `Fit` by position or label; `Fits` for a slice, a mask or a list of positions.

        A whole number is a position, so give a label that is a number as text.
        """
        if isinstance(which, str | tuple) or (
            isinstance(which, Integral) and int(which) >= len(self)
        ):
            which = position_of(which, self.participants)
        parts = {
            field.name: _picked(getattr(self, field.name), which)
            for field in fields(self)
            if field.name not in ("priors", "source")
        }
        kind = Fit if parts["theta"].ndim == 1 else Fits
        return kind(priors=self.priors, source=self.source, **parts)

    def average(self) -> Estimates:
        """See `fasthgf.average_parameters`."""
        return average_parameters(self)

    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        lines = [
            f"Fits of {len(self)} participants: {self.converged.sum()} converged; "
            f"{self.n_scored.sum()} trials scored, {self.n_missed.sum()} missed"
        ]
        if self.source.shared:
            lines.append(f"Shared: {', '.join(self.source.shared)}")
        values = data_frame(self.params | {key: getattr(self, key) for key in _SCORES})
        table = values.quantile([0, 0.25, 0.5, 0.75, 1]).T
        table.columns = ["min", "25%", "median", "75%", "max"]
        return "\n".join(lines + self.failures()), table

    def failures(self, most: int = 5) -> list[str]:
        """A line for each of the first participants whose fit did not converge."""
        failed = np.flatnonzero(~self.converged)
        lines = [f"{fit.participants[0]!r}: {fit.failure}" for fit in self[failed[:most]]]
        return lines + [f"and {len(failed) - most} more; see .failure"] * (len(failed) > most)


def _picked(values: Any, which: Any) -> Any:
    if isinstance(values, dict):
        return {name: _picked(column, which) for name, column in values.items()}
    picked = values[which]
    return picked.item() if isinstance(picked, np.generic) else picked


def average_parameters(fits: Iterable[Fit]) -> Estimates:
    """Pool fits of one model, on the assumption that all have the same true parameters.

    The result has `params`, `covariance` and `intervals()`.
    """
    each: list[_Fitted] = [fits] if isinstance(fits, Fits) else list(fits)
    if not all(isinstance(fit, _Fitted) for fit in each):
        raise TypeError("fits must be the result of fitting a Cohort, or a list of single fits.")
    if not sum(fit.theta.size for fit in each):
        raise ValueError("fits is empty, so there is nothing to average.")
    priors, size = each[0].priors, len(each[0].priors)
    if any(fit.source.shared for fit in each):
        raise ValueError("Fits with shared parameters are not independent. Fit without shared=.")
    if any([*fit.priors.items()] != [*priors.items()] for fit in each):
        raise ValueError("Fits can be averaged only if they have the same priors, in one order.")
    if failed := np.flatnonzero(~np.hstack([fit.converged for fit in each])).tolist():
        raise ValueError(
            f"The fits at positions {listed(failed)} did not converge. "
            "Leave them out, as in fits[fits.converged]."
        )
    thetas = np.vstack([fit.theta for fit in each])
    covariances = np.vstack([fit.covariance for fit in each]).reshape(-1, size, size)
    return pooled(Estimates(priors, thetas, covariances))
