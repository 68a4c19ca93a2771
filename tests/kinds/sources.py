"""A source of data for each exponential family, with SciPy's view of that family."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from fasthgf import Network


class Source(NamedTuple):
    #: From parameters by name to a SciPy distribution.
    frozen: Any
    #: From parameters by name to the expected sufficient statistics.
    moments: Any
    truth: dict
    dimension: int = 1
    outside: Any = np.inf

    def draw(self, size, seed=0):
        return self.frozen(**self.truth).rvs(size, random_state=seed).astype(float)

    def log_density(self, x, parameters):
        frozen = self.frozen(**parameters)
        return (getattr(frozen, "logpmf", None) or frozen.logpdf)(x)


def _expected_logs(concentration):
    return special.digamma(concentration) - special.digamma(np.sum(concentration))


def _resultant(mean, concentration):
    length = special.i1e(concentration) / special.i0e(concentration)
    return [length * np.cos(mean), length * np.sin(mean)]


SOURCES = {
    "normal": Source(
        lambda mean, variance: stats.norm(mean, np.sqrt(variance)),
        lambda mean, variance: [mean, mean**2 + variance],
        {"mean": 2.0, "variance": 0.5},
    ),
    "multivariate-normal": Source(
        lambda mean, covariance: stats.multivariate_normal(mean, covariance),
        lambda mean, covariance: [*mean, *(covariance + np.outer(mean, mean))[np.tril_indices(3)]],
        {
            "mean": np.array([1.0, -2.0, 0.5]),
            "covariance": np.array([[1.0, 0.5, -0.4], [0.5, 2.0, 0.6], [-0.4, 0.6, 0.7]]),
        },
        3,
        [0.0, np.inf, 0.0],
    ),
    "bernoulli": Source(
        lambda probability: stats.bernoulli(probability),
        lambda probability: [probability],
        {"probability": 0.7},
        outside=0.5,
    ),
    "categorical": Source(
        lambda probabilities: stats.multinomial(1, probabilities / probabilities.sum()),
        lambda probabilities: probabilities,
        {"probabilities": np.array([0.5, 0.2, 0.3])},
        3,
        [0, 0, 0],
    ),
    "poisson": Source(
        lambda rate: stats.poisson(rate), lambda rate: [rate], {"rate": 6.0}, outside=2.5
    ),
    "exponential": Source(
        lambda rate: stats.expon(scale=1 / rate), lambda rate: [1 / rate], {"rate": 0.4}, outside=-1
    ),
    "gamma": Source(
        lambda shape, rate: stats.gamma(shape, scale=1 / rate),
        lambda shape, rate: [shape / rate, special.digamma(shape) - np.log(rate)],
        {"shape": 3.0, "rate": 0.5},
        outside=0,
    ),
    "beta": Source(
        lambda alpha, beta: stats.beta(alpha, beta),
        lambda alpha, beta: _expected_logs([alpha, beta]),
        {"alpha": 0.6, "beta": 4.0},
        outside=1,
    ),
    "dirichlet": Source(
        lambda concentration: stats.dirichlet(concentration),
        _expected_logs,
        {"concentration": np.array([0.7, 2.0, 5.0])},
        3,
        [0.2, 0.2, 0.2],
    ),
    "von-mises": Source(
        lambda mean, concentration: stats.vonmises(concentration, mean),
        _resultant,
        {"mean": -2.5, "concentration": 4.0},
        outside=90,
    ),
}


def filter_of(name, backend="auto", **options):
    return Network(backend=backend).add_nodes(
        kind="ef-state", distribution=name, dimension=SOURCES[name].dimension, **options
    )
