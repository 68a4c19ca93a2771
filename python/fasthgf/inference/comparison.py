"""Random-effects model selection (Stephan et al., 2009; Rigoux et al., 2014)."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from fasthgf.checks import Array, numbers, one_of
from fasthgf.inference.fits import Fit, Fits
from fasthgf.inference.summaries import Summarised, data_frame, listed

if TYPE_CHECKING:
    import pandas as pd

#: What turns each field of a fit into an approximate log evidence.
CRITERIA = {"log_evidence": 1.0, "aic": -0.5, "bic": -0.5}
_NEWTON_STEPS = range(100, 200)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """Arrays follow the order of `models`; some have a row per participant."""

    models: list[Any]
    participants: list[Any]
    #: The participants left out because a fit had no evidence.
    dropped: list[Any]
    log_evidence: Array
    #: The parameters of the Dirichlet posterior over the models' frequencies.
    alpha: Array
    #: The probability that each participant uses each model.
    attribution: Array
    #: The probability that a model is the most frequent.
    exceedance: Array
    #: The Bayesian omnibus risk: the probability that all models are equally frequent.
    risk: float

    @property
    def frequency(self) -> Array:
        """The expected share of the population that uses each model."""
        return self.alpha / self.alpha.sum()

    @property
    def protected_exceedance(self) -> Array:
        """`exceedance`, allowing for the `risk` that differences are due to chance."""
        return (1 - self.risk) * self.exceedance + self.risk / len(self.models)

    def to_pandas(self) -> "pd.DataFrame":
        """A row per model. `best_for` counts the participants whose evidence favours it."""
        columns = {
            "log_evidence": self.log_evidence.sum(axis=0),
            "best_for": np.bincount(self.log_evidence.argmax(axis=1), minlength=len(self.models)),
            "frequency": self.frequency,
            "exceedance": self.exceedance,
            "protected_exceedance": self.protected_exceedance,
        }
        return data_frame(columns, self.models).rename_axis("model")

    def plot(self, **options: Any) -> Any:
        """Draw the frequencies and the protected exceedance probabilities."""
        from fasthgf.plots.study import plot_comparison

        return plot_comparison(self.models, self.frequency, self.protected_exceedance, **options)

    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        heading = (
            f"Comparison of {len(self.models)} models on {len(self.participants)} participants; "
            f"omnibus risk {self.risk:.3g}"
        )
        table = self.to_pandas().rename_axis(None).round(4)
        table["log_evidence"] = table["log_evidence"].map("{:.1f}".format)
        return heading + f"\nLeft out: {listed(self.dropped)}" * bool(self.dropped), table


def compare(
    fits: Any, *, criterion: str = "log_evidence", prior: Any = 1.0, drop_failed: bool = False
) -> Comparison:
    """Compare models, allowing for participants who differ in the model that they use.

    Args:
        fits: By model name, the fits of one cohort or a log evidence per participant. An array or
            table of log evidences, with a row per participant and a column per model, serves too.
        criterion: The field of the fits to use: "log_evidence", "aic" or "bic".
        prior: The Dirichlet prior's count, for all models or for each.
        drop_failed: Leave out participants who lack an evidence, rather than raise.
    """
    models, participants, evidence = _evidences(fits, one_of("criterion", criterion, CRITERIA))
    counts = numbers("prior", prior)
    if counts.shape not in ((), (len(models),)) or not ((counts >= 1e-9) & (counts <= 1e9)).all():
        raise ValueError(
            f"prior must be one positive number or {len(models)} of them, from 1e-9 to 1e9, "
            f"but is {prior!r}."
        )
    usable = np.isfinite(evidence.max(axis=1))
    dropped = [label for label, kept in zip(participants, usable, strict=True) if not kept]
    if dropped and not (drop_failed and usable.any()):
        culprits = [
            models[at] for at in np.flatnonzero(~np.isfinite(evidence[~usable]).all(axis=0))
        ]
        raise ValueError(
            f"The {criterion} of {listed(culprits)} is not finite for participants "
            f"{listed(dropped)}. See the fits' .failure and refit, or give drop_failed=True."
        )
    evidence, counts = evidence[usable], np.broadcast_to(counts, len(models))
    alpha, attribution, risk = _random_effects(evidence, counts)
    kept = [label for label, kept in zip(participants, usable, strict=True) if kept]
    return Comparison(models, kept, dropped, evidence, alpha, attribution, _exceedance(alpha), risk)


def _evidences(fits: Any, criterion: str) -> tuple[list[Any], list[Any], Array]:
    """The models, the participants and a row of log evidences for each."""
    if isinstance(fits, list | tuple) and fits and isinstance(fits[0], Fit | Fits):
        fits = dict(enumerate(fits))
    if isinstance(fits, Fit | Fits):
        raise TypeError(
            "compare takes the fits of several models, as in {'hgf': fits, 'rw': other}."
        )
    if isinstance(fits, Mapping):
        _require_same_kind_of_data(fits)
        models, (participants, evidence) = list(fits), _aligned(fits, criterion)
    else:
        evidence = numbers("fits", fits)
        if evidence.ndim != 2:
            raise ValueError(
                f"Log evidences need the shape (participants, models), but have {evidence.shape}."
            )
        models = list(getattr(fits, "columns", range(evidence.shape[1])))
        participants = list(fits.index if hasattr(fits, "iloc") else range(len(evidence)))
    if len(models) < 2 or not participants:
        raise ValueError(
            "compare needs at least two models and one participant, "
            f"but has {len(models)} and {len(participants)}."
        )
    return models, participants, evidence


def _require_same_kind_of_data(fits: Mapping[Any, Any]) -> None:
    scored = {}
    for model, given in fits.items():
        fit = given[0] if isinstance(given, list | tuple) and given else given
        if isinstance(fit, Fit | Fits):
            responses = fit.source.cohort.responses
            what = "the inputs"
            if responses is not None:
                what = f"{prod(np.shape(responses)[1:])} column(s) of responses"
            scored[what] = f"{model!r} scores {what}"
    if len(scored) > 1:
        raise ValueError(
            f"Evidences compare only on the same data, but {' and '.join(scored.values())}. "
            "Give every model a response model for the same columns."
        )


def _aligned(fits: Mapping[Any, Any], criterion: str) -> tuple[list[Any], Array]:
    """Match participants by label where they have labels, and else by position."""
    order: list[Any] = []
    columns, first_scored = [], None
    for model, given in fits.items():
        labels, values, scored = _column(model, given, criterion)
        order = order or labels or list(range(len(values)))
        positions = {label: at for at, label in enumerate(labels or order)}
        if len(values) != len(order) or positions.keys() != set(order):
            common = positions.keys() & order
            odd = [label for label in [*order, *positions] if label not in common]
            raise ValueError(
                f"All models need the same participants, but {model!r} has {len(values)} against "
                f"{len(order)}{f' and differs in {listed(odd)}' * bool(odd)}."
            )
        rows = list(range(len(order))) if labels in ([], order) else [*map(positions.get, order)]
        columns.append(values[rows])
        if scored is not None:
            first_scored = scored[rows] if first_scored is None else first_scored
            if unequal := [order[at] for at in np.flatnonzero(scored[rows] != first_scored)]:
                raise ValueError(
                    f"{model!r} scores other trials than the models before it, for participants "
                    f"{listed(unequal)}, so their evidences cannot be compared. Fit the same "
                    "responses, with the same missing_inputs."
                )
    return order, np.array(columns).T


def _column(model: Any, given: Any, criterion: str) -> tuple[list[Any], Array, Array | None]:
    """The labels if there are any, the log evidences, and the counts of scored trials if known."""
    if isinstance(given, Fits):
        return given.participants, CRITERIA[criterion] * getattr(given, criterion), given.n_scored
    each = [given] if isinstance(given, Fit) else given
    if isinstance(each, list | tuple) and each and all(isinstance(fit, Fit) for fit in each):
        values, scored = np.array([(getattr(fit, criterion), fit.n_scored) for fit in each]).T
        return [], CRITERIA[criterion] * values, scored
    values = numbers(f"The log evidence of {model!r}", given)
    if values.ndim != 1:
        raise ValueError(
            f"{model!r} needs a log evidence per participant, but has shape {values.shape}."
        )
    return list(given.index) if hasattr(given, "iloc") else [], values, None


def _random_effects(evidence: Array, prior: Array) -> tuple[Array, Array, float]:
    """The Dirichlet posterior, each participant's attribution, and the omnibus risk."""
    odds = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    tolerance, alpha = max(1e-10, 1e-14 * (len(odds) + prior.sum())), prior
    for iteration in count():
        weights = np.exp(np.maximum(special.digamma(alpha) - special.digamma(alpha.max()), -600))
        attribution = odds * weights / (odds @ weights)[:, None]
        step = prior + attribution.sum(axis=0) - alpha
        if np.abs(step).max() < tolerance:
            break
        # Where evidences differ little, plain steps creep. Lower counts allow several solutions.
        if iteration in _NEWTON_STEPS and prior.min() >= 1:
            step = _newton_step(alpha, attribution, step)
        alpha = alpha + step
    fit = (special.xlogy(attribution, odds) + special.entr(attribution)).sum()
    frequencies_differ = fit + _log_beta(alpha) - _log_beta(prior)
    frequencies_equal = np.log(odds.mean(axis=1)).sum()
    return alpha, attribution, float(special.expit(frequencies_equal - frequencies_differ))


def _newton_step(alpha: Array, attribution: Array, plain: Array) -> Array:
    """Towards where the plain step vanishes, but so that no count falls by more than a third."""
    spread = np.diag(attribution.sum(axis=0)) - attribution.T @ attribution
    step = np.linalg.solve(np.eye(len(alpha)) - spread * special.polygamma(1, alpha), plain)
    return step / max(1.0, 3 * (-step / alpha).max())


def _log_beta(alpha: Array) -> float:
    return special.gammaln(alpha).sum() - special.gammaln(alpha.sum())


def _exceedance(alpha: Array) -> Array:
    """The chance that each of independent gamma variables is the largest.

    In the logarithm of that largest value the integrand is smooth and dies out at both ends, so
    an even grid is exact to rounding.
    """
    lowest = max(special.gammaincinv(alpha.max(), 1e-16), 1e-300)
    x = np.geomspace(lowest, special.gammainccinv(alpha.max(), 1e-16), 4001)[:, None]
    log_below = np.log(special.gammainc(alpha, x))
    log_density = alpha * np.log(x) - x - special.gammaln(alpha)
    mass = np.exp(log_density + log_below.sum(axis=1, keepdims=True) - log_below).sum(axis=0)
    return mass / mass.sum()
