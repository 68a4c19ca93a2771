"""Normal approximations to a posterior, and their pooling over participants."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from fasthgf.checks import Array
from fasthgf.inference.summaries import Summarised, data_frame
from fasthgf.priors import Prior

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Summarised):
    """A mode and a covariance, in the unconstrained values and in the order of `priors`."""

    priors: Mapping[str, Prior]
    theta: Array
    covariance: Array

    @cached_property
    def params(self) -> dict[str, Any]:
        """The estimates on their native scale."""
        return self._native(self.theta)

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """The lower and upper ends of central intervals, on the native scale."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, but is {level!r}.")
        sd = np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1))
        reach = NormalDist().inv_cdf(0.5 + level / 2) * sd
        lower, upper = self._native(self.theta - reach), self._native(self.theta + reach)
        return {name: (lower[name], upper[name]) for name in self.priors}

    def plot_correlations(self, **options: Any) -> Any:
        """Draw how the parameters trade off in the posterior, averaged over any participants."""
        from fasthgf.plots.study import plot_correlations

        size = len(self.priors)
        covariances = self.covariance.reshape(-1, size, size)
        covariances = covariances[np.isfinite(covariances).all(axis=(1, 2))]
        if not len(covariances):
            raise ValueError("No fit has a covariance, so there are no correlations to draw.")
        sd = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        mean = (covariances / (sd[:, :, None] * sd[:, None, :])).mean(axis=0)
        return plot_correlations(mean, list(self.priors), "Posterior correlation", **options)

    def _native(self, theta: Array) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            return {
                name: prior.native(theta[..., at].copy()[()])
                for at, (name, prior) in enumerate(self.priors.items())
            }

    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        rows = [(self.params[name], *ends) for name, ends in self.intervals().items()]
        table = data_frame(rows, list(self.priors), ["estimate", "2.5%", "97.5%"])
        return "Pooled estimates", table


def moments(priors: Mapping[str, Prior]) -> Array:
    """The means, then the standard deviations."""
    return np.array([(prior.mean, prior.sd) for prior in priors.values()]).T


def pooled(each: Estimates) -> Estimates:
    """Bayesian parameter averaging: the product of the likelihoods and one copy of the prior."""
    prior_means, prior_sds = moments(each.priors)
    precisions, surplus = np.linalg.inv(each.covariance), (len(each.theta) - 1) / prior_sds**2
    precision = precisions.sum(axis=0) - np.diag(surplus)
    if np.linalg.eigvalsh(precision * np.outer(prior_sds, prior_sds))[0] <= 0:
        raise ValueError(
            "The fits cannot be averaged: the pooled precision is not positive definite, as some "
            "posteriors are wider than the prior. Fit with shared=[...], or use Model.sample."
        )
    covariance = np.linalg.inv(precision)
    pull = np.einsum("sij,sj->i", precisions, each.theta) - surplus * prior_means
    return Estimates(each.priors, covariance @ pull, covariance)
