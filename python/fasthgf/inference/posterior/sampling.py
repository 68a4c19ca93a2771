"""From a model and its data to a posterior."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fasthgf import _core
from fasthgf.checks import Array, require_memory, warn
from fasthgf.inference.cohort import Cohort
from fasthgf.inference.fitting import require_priors, warn_of_skipped
from fasthgf.inference.optimising import Objective
from fasthgf.inference.posterior import diagnostics
from fasthgf.inference.posterior.chains import Likelihood, Settings, run_chains
from fasthgf.inference.posterior.hierarchy import Hierarchy, spread_scales
from fasthgf.inference.posterior.predictors import read_predictors
from fasthgf.inference.posterior.starts import starting_points
from fasthgf.inference.posterior.tree import Tree
from fasthgf.inference.problem import Problem
from fasthgf.inference.simulation import generator


class SamplingWarning(RuntimeWarning):
    """The draws may not represent the posterior, or are fewer than were asked for."""


class Request(NamedTuple):
    """The arguments of `Model.sample` that shape the group model and the result."""

    predictors: Any
    shared: Any
    group_sd: Any
    log_likelihood: bool
    posterior_predictive: bool
    #: Whether the data came as a cohort, so that participants get a dimension.
    labelled: bool


def sample(
    model: Any, cohort: Cohort, request: Request, settings: Settings, seed: Any
) -> xr.DataTree:
    """See `Model.sample`."""
    require_priors(model)
    settings, rng = settings.checked(), generator(seed)
    problem = model.bind(model.priors, cohort)
    objective = Objective.of(problem, model.priors)
    if not problem.scored.any():
        raise ValueError("There is nothing to sample: no trial has a response that can be scored.")
    warn_of_skipped(model, problem)
    hierarchy = _hierarchy(dict(model.priors), cohort, request)
    _require_room(problem, hierarchy, request, settings)

    # Each takes the participants' values, and gives values trial by trial.
    extras = {}
    if request.log_likelihood:
        extras["log_likelihood"] = lambda params: model.pointwise_log_likelihood(params, cohort)
    if request.posterior_predictive:
        model.bind(model.priors, cohort, "simulate")
        extras["posterior_predictive"] = lambda params: model.simulate(params, cohort, seed=rng)

    likelihood = Likelihood(problem, objective.scan)
    starts, shapes = starting_points(hierarchy, objective, likelihood, cohort, settings.chains, rng)
    draws, statistics = run_chains(hierarchy, likelihood, starts, shapes, settings, rng)

    natives = hierarchy.natives(draws)
    group = hierarchy.group_values(draws) if len(cohort) > 1 else {}
    tree = Tree(cohort, request.labelled, problem.scored)
    tree.add_posterior(natives | _derived(problem, natives), group)
    tree.add_statistics(statistics)
    tree.add_observed()
    notes = []
    if draws.shape[1] < settings.draws:
        notes.append(f"Sampling was interrupted after {draws.shape[1]} draws in each chain.")
    try:
        notes += _doubts(group | _one_by_one(natives, cohort), statistics)
        for name, compute in extras.items():
            tree.add_by_trial(name, natives, compute)
    except KeyboardInterrupt:
        notes.append(
            "The checks or the trial-by-trial values were interrupted; the draws are kept."
        )
    if notes:
        warn(" ".join(notes), SamplingWarning)
    return tree.finished()


def _hierarchy(priors: Mapping[str, Any], cohort: Cohort, request: Request) -> Hierarchy:
    scales = spread_scales(priors, request.group_sd, request.shared)
    if len(cohort) > 1:
        predictors = read_predictors(request.predictors, list(priors), cohort)
        return Hierarchy(priors, len(cohort), predictors, scales)
    for name in ("predictors", "group_sd"):
        if getattr(request, name) is not None:
            raise ValueError(f"{name} describes a group. Give a Cohort of several participants.")
    return Hierarchy(priors, 1, {}, dict.fromkeys(priors, 0.0))


def _require_room(
    problem: Problem, hierarchy: Hierarchy, request: Request, settings: Settings
) -> None:
    each = 3 * hierarchy.draw_size + 2 * len(_core.Sampler.statistics())
    responses = problem.cohort.responses
    columns = 1 if responses is None else int(np.prod(np.shape(responses)[1:]))
    by_trial = request.log_likelihood + request.posterior_predictive * columns
    kept = settings.draws * (each + by_trial * int(problem.scored.sum()))
    remedy = " or leave out log_likelihood and posterior_predictive" * bool(by_trial)
    require_memory(
        8 * settings.chains * (kept + settings.tune * each), f"Take fewer draws{remedy}."
    )


def _derived(problem: Problem, natives: Mapping[str, Array]) -> dict[str, Array]:
    values = np.stack(list(natives.values()), axis=-1)
    derived = problem.derived(values.reshape(-1, len(natives)))
    return {name: np.reshape(column, values.shape[:-1]) for name, column in derived.items()}


def _one_by_one(natives: Mapping[str, Array], cohort: Cohort) -> dict[str, Array]:
    return {
        name if label is None else f"{name} of participant {label!r}": values[..., at]
        for name, values in natives.items()
        for at, label in enumerate(cohort.participants)
    }


def _doubts(variables: Mapping[str, Array], statistics: Mapping[str, Array]) -> list[str]:
    diverged = statistics["diverging"] > 0
    problems = diagnostics.problems(variables, diverged)
    if not problems:
        return []
    remedy = "a higher target_accept" if diverged.any() else "more draws and tune"
    return [
        f"The draws may not represent the posterior: {'; '.join(problems)}. Try {remedy}, or "
        "narrower priors on the parameters that the data say little about."
    ]
