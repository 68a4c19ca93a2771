"""A small study for the tests of fits: a binary HGF, and a model whose posterior is known."""

import numpy as np

from fasthgf import Cohort, Model, Network
from fasthgf.priors import LogNormal, Normal

OMEGA, BETA = "x_1_tonic_volatility", "inverse_temperature"


def hgf(backend="rust", **options):
    network = Network(backend=backend, **options).add_nodes(kind="binary-state")
    priors = {OMEGA: Normal(-3, 1), BETA: LogNormal(0.7, 0.5)}
    return Model(network.add_nodes(value_children=0), "unit_square_sigmoid", priors)


def outcomes(trials=160, seed=0):
    chance = np.where(np.arange(trials) // 20 % 2, 0.2, 0.8)
    return (np.random.default_rng(seed).random(trials) < chance).astype(float)


def choices(participants=12, trials=160):
    """Series of unequal lengths, from agents like `hgf`."""
    inputs = [outcomes(trials - at % 7, at) for at in range(participants)]
    design = Cohort(inputs, participants=[f"p{at}" for at in range(participants)])
    params = {OMEGA: np.linspace(-4, -2, participants), BETA: 2.0}
    return design.with_responses(hgf().simulate(params, design, seed=0))


class Regression:
    """Ratings that are `x_1_mean + t * x_1_tonic_drift` plus unit noise, as no input is seen."""

    def __init__(self, lengths=(9, 14, 5)):
        network = Network().add_nodes().add_nodes(value_children=0)
        priors = {"x_1_mean": Normal(1, 2), "x_1_tonic_drift": Normal(0, 0.5)}
        self.model = Model(network, "gaussian", priors, {"noise_variance": 1.0})
        self.means, self.sds = np.array([1.0, 0.0]), np.array([2.0, 0.5])
        self.designs = [np.column_stack([np.ones(n), np.arange(1, n + 1)]) for n in lengths]
        random = np.random.default_rng(3)
        self.ratings = [x @ [0.5, 0.2] + random.normal(size=len(x)) for x in self.designs]
        self.cohort = Cohort([np.full(n, np.nan) for n in lengths], self.ratings)


def exact_posterior(design, ratings, means, sds):
    """The mean, the covariance and the log evidence of a linear model with unit noise."""
    from scipy.stats import multivariate_normal

    covariance = np.linalg.inv(design.T @ design + np.diag(sds**-2))
    marginal = multivariate_normal(design @ means, design * sds**2 @ design.T + np.eye(len(design)))
    return covariance @ (design.T @ ratings + means / sds**2), covariance, marginal.logpdf(ratings)
