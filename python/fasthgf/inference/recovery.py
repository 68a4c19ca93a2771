"""Simulates participants and fits them again, to learn what a design can tell."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import numpy as np

from fasthgf.checks import Array, dictionary, numbers, one_of, require_memory, whole_number
from fasthgf.inference import fitting
from fasthgf.inference.cohort import Cohort, cohort_of
from fasthgf.inference.comparison import CRITERIA, Comparison, compare
from fasthgf.inference.fits import Fit, Fits
from fasthgf.inference.model import Model
from fasthgf.inference.simulation import generator, shaped
from fasthgf.inference.summaries import Summarised, data_frame, listed
from fasthgf.model.filtering import DivergenceWarning
from fasthgf.priors import Prior

if TYPE_CHECKING:
    import pandas as pd

#: For each free parameter a prior to draw from, a value or a value per participant; or fits.
Population = Mapping[str, Any] | Fit | Fits | None

_PARTICIPANTS = 100
_MOST_DRAWS = 50


@dataclass(frozen=True, eq=False, repr=False)
class ParameterRecovery(Summarised):
    """The true parameters of simulated participants, and their fits.

    The statistics use the unconstrained scale of each prior, and every fit that has an estimate.
    """

    truth: dict[str, Array]
    fits: Fits
    #: How many draws were replaced because beliefs became invalid or ran away.
    redrawn: int

    @cached_property
    def correlation(self) -> dict[str, float]:
        """Pearson's r between true and recovered values; NaN if either is constant."""
        return dict(zip(self.truth, self.statistics()["correlation"], strict=True))

    def statistics(self, level: float = 0.95) -> "pd.DataFrame":
        """A row per parameter. `coverage` is the share of the intervals that hold the truth."""
        fits, rows = self.fits, {}
        for at, (name, (lower, upper)) in enumerate(fits.intervals(level).items()):
            truth = self.truth[name]
            both = {"true": fits.priors[name].unconstrained(truth), "found": fits.theta[:, at]}
            pairs, covered = data_frame(both), (lower <= truth) & (truth <= upper)
            errors = pairs["found"] - pairs["true"]
            rows[name] = {
                "correlation": pairs.corr().iloc[0, 1],
                "bias": errors.mean(),
                "rmse": (errors**2).mean() ** 0.5,
                "coverage": covered.sum() / max(np.isfinite(lower).sum(), 1),
            }
        return data_frame(rows).T

    def to_pandas(self) -> "pd.DataFrame":
        """`fits.to_pandas()`, with a column `<parameter>_true` before each estimate."""
        table = self.fits.to_pandas()
        for name, values in self.truth.items():
            table.insert(list(table).index(name), f"{name}_true", values)
        return table

    def plot(self, **options: Any) -> Any:
        """Draw the estimates against the true values."""
        from fasthgf.plots.study import plot_recovery

        return plot_recovery(self, **options)

    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        heading = (
            f"Recovery of {len(self.fits)} simulated participants: "
            f"{self.fits.converged.sum()} fits converged"
        )
        redrawn = f"; {self.redrawn} draws whose beliefs diverged were replaced" * bool(
            self.redrawn
        )
        return heading + redrawn, self.statistics().round(3)


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecovery(Summarised):
    """`fits[simulating][fitted]` holds one model's fits to the data of another."""

    fits: dict[Any, dict[Any, Fits]]
    criterion: str

    @property
    def models(self) -> list[Any]:
        return list(self.fits)

    @cached_property
    def comparisons(self) -> dict[Any, Comparison]:
        """For each simulating model, `compare` of the participants who have every evidence."""
        return {
            name: compare(fits, criterion=self.criterion, drop_failed=True)
            for name, fits in self.fits.items()
        }

    @property
    def confusion(self) -> Array:
        """A row per simulating model: the share of its participants whom each model fits best."""
        counts = np.array([each.to_pandas()["best_for"] for each in self.comparisons.values()])
        return counts / counts.sum(axis=1, keepdims=True)

    def to_pandas(self) -> "pd.DataFrame":
        """`confusion`, with the models' names."""
        table = data_frame(self.confusion, self.models, self.models)
        return table.rename_axis(index="simulating", columns="best")

    def plot(self, **options: Any) -> Any:
        """Draw the confusion matrix."""
        from fasthgf.plots.study import plot_confusion

        return plot_confusion(self.confusion, self.models, **options)

    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        dropped = sum(len(each.dropped) for each in self.comparisons.values())
        heading = f"Share of simulated participants best fitted by each model ({self.criterion})"
        note = f"\n{dropped} participants lack an evidence, and are left out" * bool(dropped)
        return heading + note, self.to_pandas().round(3)


def recover_parameters(
    model: Model,
    inputs: Any,
    params: Population = None,
    *,
    participants: int | None = None,
    seed: Any = 0,
    observed: Any = None,
    time_steps: Any = None,
    covariates: Any = None,
    starts: int | None = None,
    executor: Executor | None = None,
) -> ParameterRecovery:
    """Simulate participants with known parameters, and fit them.

    Args:
        model: What simulates, and is fitted.
        inputs: One design for all, or a `Cohort` whose designs the participants take in turn.
        params: For any free parameter, a prior to draw from, a value, or a value per participant.
            The rest are drawn from the model's priors. Fits stand for their estimates.
        participants: How many: by default as many as `params` or the cohort has, or else 100.
        seed: Fixes the parameters and the responses.
        observed, time_steps, covariates, starts, executor: As for `Model.fit`.
    """
    design = cohort_of(inputs, None, observed, time_steps, covariates)
    truth, cohort, redrawn = _simulated(model, design, params, participants, generator(seed))
    return ParameterRecovery(truth, fitting.fit(model, cohort, starts, (), executor), redrawn)


def recover_models(
    models: Mapping[Any, Model],
    inputs: Any,
    params: Mapping[Any, Population] | None = None,
    *,
    participants: int | None = None,
    seed: Any = 0,
    criterion: str = "log_evidence",
    observed: Any = None,
    time_steps: Any = None,
    covariates: Any = None,
    starts: int | None = None,
    executor: Executor | None = None,
) -> ModelRecovery:
    """Simulate participants with each model, and fit every model to all of them.

    `params` gives by model name what `recover_parameters` takes; `criterion` is as for `compare`.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError("models must name at least two models, as in {'hgf': hgf, 'rw': rw}.")
    one_of("criterion", criterion, CRITERIA)
    params = dictionary("params", params)
    if unknown := [name for name in params if name not in models]:
        raise ValueError(f"params names {listed(unknown)}, but the models are {list(models)}.")
    design, random = cohort_of(inputs, None, observed, time_steps, covariates), generator(seed)
    cohorts = {
        name: _simulated(model, design, params.get(name), participants, random)[1]
        for name, model in models.items()
    }
    fits = {
        simulating: {
            name: fitting.fit(model, cohort, starts, (), executor) for name, model in models.items()
        }
        for simulating, cohort in cohorts.items()
    }
    return ModelRecovery(fits, criterion)


def _simulated(
    model: Model, design: Cohort, params: Population, count: int | None, random: np.random.Generator
) -> tuple[dict[str, Array], Cohort, int]:
    """The true parameters, their responses, and the number of draws that had to be replaced."""
    population = _population(model, params)
    sizes = {source.size for source in population.values() if np.ndim(source)}
    if count is None:
        count = max(sizes, default=len(design) if len(design) > 1 else _PARTICIPANTS)
    count = whole_number("participants", count, 1)
    if sizes - {count}:
        raise ValueError(
            f"params must give one value, or one for each of {count} participants, "
            f"but gives {sorted(sizes)}."
        )
    problem = model.bind({}, design, "simulate")
    if not problem.readouts.n_responses:
        raise ValueError("Recovery simulates responses, so the model needs a response model.")
    require_memory(
        count * (3 * problem.table.rows.nbytes // len(design) + 1000), "Use fewer participants."
    )
    cohort = design.select(np.arange(count) % len(design))
    cohort.participants = list(range(count))
    truth = {name: np.zeros(count) for name in population}
    shape = count, int(cohort.lengths.max()), problem.readouts.n_responses
    responses, attempts, due = np.full(shape, np.nan), np.zeros(count, int), np.arange(count)
    for attempt in range(_MOST_DRAWS):
        for name, source in population.items():
            truth[name][due] = (
                source.native(random.normal(source.mean, source.sd, len(due)))
                if isinstance(source, Prior)
                else np.broadcast_to(source, count)[due]
            )
        own = {name: values[due] for name, values in truth.items()}
        drawn, valid, diverged = _trial_run(model, own, cohort.select(due), random)
        responses[due, : drawn.shape[1]] = drawn.reshape(*drawn.shape[:2], -1)
        attempts[due[valid & ~diverged]] = attempt
        invalid, due = due[~valid], due[diverged | ~valid]
        if not len(due):
            break
    # Beliefs that run away under the values that were asked for still give responses.
    if len(invalid):
        raise ValueError(
            f"The beliefs of simulated participants {listed(invalid.tolist())} become invalid. "
            "Give other params, such as lower volatilities."
        )
    return truth, cohort.with_responses(shaped(responses, shape[:2])), int(attempts.sum())


def _trial_run(
    model: Model, truth: dict[str, Array], design: Cohort, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each participant's responses, whether they are valid, and whether beliefs diverge."""
    with catch_warnings(action="ignore", category=DivergenceWarning):
        drawn = model.simulate(truth, design, seed=random)
    problem = model.bind(truth, design.with_responses(drawn))
    log_likelihood, divergences = problem.divergences(problem.jobs(truth, True)[0])
    return (
        drawn,
        np.isfinite(log_likelihood),
        np.array([found is not None for found in divergences]),
    )


def _population(model: Model, params: Population) -> dict[str, Any]:
    """For each free parameter, a prior or an array."""
    if not isinstance(model, Model):
        raise TypeError(f"Recovery needs a Model, but has a {type(model).__name__}.")
    fitting.require_priors(model)
    given = params.params if isinstance(params, Fit | Fits) else dictionary("params", params)
    population: dict[str, Any] = dict(model.priors)
    for name, source in given.items():
        prior = model.priors[one_of("free parameter", name, model.priors)]
        if not isinstance(source, Prior):
            source = numbers(name, source)
            with np.errstate(all="ignore"):
                possible = np.isfinite(prior.unconstrained(source))
            if source.ndim > 1 or not possible.all():
                raise ValueError(
                    f"params[{name!r}] must be a number or a list of them, finite and possible "
                    f"under {prior}. If it comes from fits, use fits[fits.converged]."
                )
        population[name] = source
    return population
