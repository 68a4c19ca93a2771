"""Maximum a posteriori fits: from a bound model to its results."""

from collections.abc import Sequence
from concurrent.futures import Executor
from copy import copy, deepcopy
from typing import Any

import numpy as np

from fasthgf.checks import Array, name_list, one_of, warn, whole_number
from fasthgf.inference.cohort import Cohort
from fasthgf.inference.estimates import moments
from fasthgf.inference.fits import Fit, Fits, Source
from fasthgf.inference.optimising import Modes, Objective, Starts, find_modes
from fasthgf.inference.problem import Problem
from fasthgf.inference.sharing import find_shared_modes
from fasthgf.typing import Divergence

_FAILURES = {
    "converged": None,
    "sloping": "the gradient does not vanish at the best point; try more starts or narrower priors",
    "indefinite": (
        "the Hessian is not positive definite at the best point; try more starts or narrower priors"
    ),
    "edge": "the best point borders on parameters whose beliefs are invalid",
    "invalid": "the log-likelihood is not finite at any start; check the data and the priors",
    "unheard": "no mode was found at first, so the shared values were estimated from the others",
    "empty": "no trial is scored",
}
#: In prior standard deviations. A prior so far from an estimate was meant for other data.
_FARTHEST = 8


class FitWarning(RuntimeWarning):
    """Some fits did not converge, a prior does not suit the data, or responses go unused."""


def require_priors(model: Any) -> None:
    if not model.priors:
        raise ValueError("The model has no free parameter. Give it priors={name: Normal(...)}.")


def warn_of_skipped(model: Any, problem: Problem) -> None:
    if model.skips_unasked and (count := problem.data.skipped_responses(problem.cohort.responses)):
        warn(
            f"{count} responses are not scored, because their trials have no input, and ready "
            "models skip those as the Matlab toolbox does. Give missing_inputs='predict' to score "
            "them, or missing_inputs='skip' to confirm.",
            FitWarning,
        )


def fit(
    model: Any,
    cohort: Cohort,
    starts: int | None,
    shared: Sequence[str] | str,
    executor: Executor | None,
) -> Fits:
    """See `Model.fit`."""
    require_priors(model)
    priors, names, count = dict(model.priors), list(model.priors), len(cohort)
    plan = Starts() if starts is None else Starts(whole_number("starts", starts, 1), 0)
    shared = name_list("shared", () if shared is None else shared)
    shared = tuple({one_of("shared parameter", name, names): None for name in shared})
    problem, tied = model.bind(priors, cohort), np.isin(names, shared)
    objective, n_scored = Objective.of(problem, priors), problem.n_scored
    if not n_scored.any():
        raise ValueError("There is nothing to fit: no trial has a response that can be scored.")

    warn_of_skipped(model, problem)
    means, sds = objective.means, objective.sds
    modes = _without(find_modes(objective, plan, executor), n_scored == 0)
    fitted = np.isfinite(modes.log_likelihood)
    if shared and fitted.any():
        modes, fitted = find_shared_modes(objective, tied, modes, plan, executor)
        modes = _without(modes, n_scored == 0)

    theta = means + sds * modes.position
    natives = np.stack([priors[name].native(theta[:, at]) for at, name in enumerate(names)], 1)
    _, divergences = problem.divergences(natives, executor)
    scheme = problem.layout.settings.volatility_updates
    failures = [_failure(*pair, scheme) for pair in zip(modes.status, divergences, strict=True)]
    # Each participant bears an equal part of a shared parameter, so that sums are the group's.
    borne = np.where(tied, 1 / max(fitted.sum(), 1), 1.0)
    log_prior = (borne * (-0.5 * modes.position**2 - np.log(sds * np.sqrt(2 * np.pi)))).sum(axis=1)
    informing = np.maximum(np.where(tied, n_scored[fitted].sum(), n_scored[:, None]), 1)
    # A lone series is still the caller's array.
    kept = deepcopy(cohort) if count == 1 else cohort
    return Fits(
        priors=priors,
        theta=theta,
        covariance=modes.covariance * np.outer(sds, sds),
        source=Source(_as_it_is_now(model), kept, shared),
        derived=problem.derived(natives),
        log_likelihood=modes.log_likelihood,
        log_joint=modes.log_likelihood + log_prior,
        log_evidence=modes.log_evidence,
        aic=2 * borne.sum() - 2 * modes.log_likelihood,
        bic=(borne * np.log(informing)).sum(axis=1) - 2 * modes.log_likelihood,
        n_trials=cohort.lengths,
        n_scored=n_scored,
        failure=np.array(failures, object),
        divergence=divergences,
        evaluations=modes.evaluations,
        position=np.arange(count),
    )


def warn_of_failures(fits: Fit | Fits) -> None:
    if np.all(fits.converged):
        return
    if isinstance(fits, Fits):
        heading = f"{(~fits.converged).sum()} of {len(fits)} fits did not converge:"
        warn("\n  ".join([heading, *fits.failures()]), FitWarning)
    else:
        warn(f"The fit did not converge: {fits.failure}.", FitWarning)


def warn_of_unsuitable_priors(fits: Fit | Fits) -> None:
    means, sds = moments(fits.priors)
    distances = np.nan_to_num(np.abs(np.atleast_2d(fits.theta) - means) / sds).max(axis=0)
    if distances.max() > _FARTHEST:
        name = list(fits.priors)[distances.argmax()]
        warn(
            f"An estimate of {name!r} lies {distances.max():.3g} standard deviations from the "
            f"centre of its prior, {fits.priors[name]}, which therefore biases it. Give it a prior "
            "that suits the scale of the data.",
            FitWarning,
        )


def _as_it_is_now(model: Any) -> Any:
    """A copy that later edits leave alone, without the network's last run."""
    kept, network = copy(model), copy(model.network)
    network.node_trajectories = network.last_attributes = None
    network.attributes, network.edges = deepcopy(network.attributes), network.edges
    kept.network, kept.derived = network, dict(model.derived)
    kept.priors, kept.response_parameters = dict(model.priors), dict(model.response_parameters)
    return kept


def _without(modes: Modes, empty: Array) -> Modes:
    """With no data the search finds the prior, which is no estimate."""
    modes.status[empty] = "empty"
    for values in (modes.log_likelihood, modes.log_evidence, modes.position, modes.covariance):
        values[empty] = np.nan
    return modes


def _failure(status: str, divergence: Divergence | None, scheme: str) -> str | None:
    remedy = "try lower priors on volatility" + " or volatility_updates='robust'" * (
        scheme != "robust"
    )
    if divergence is not None:
        node, trial, _ = divergence
        return f"at the estimates, the beliefs of node {node} diverge on trial {trial}; {remedy}"
    failure = _FAILURES[status]
    return f"{failure}; {remedy}" if status == "edge" else failure
