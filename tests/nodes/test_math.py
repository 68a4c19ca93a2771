import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from fasthgf import math


def test_densities_match_scipy():
    x = np.linspace(-3, 4, 9)
    assert_allclose(math.gaussian_density(x, 1, 4), stats.norm.pdf(x, 1, 0.5))
    assert_allclose(math.binary_surprise([0, 1], 0.3), -stats.bernoulli.logpmf([0, 1], 0.3))
    assert_allclose(math.gaussian_predictive_distribution(x, [1, 5], 3), stats.t.pdf(x, 4, 1, 2))
    mixture = 0.3 * stats.norm.pdf(x, 1, 0.5) + 0.7 * stats.norm.pdf(x, 0, 0.5)
    assert_allclose(math.binary_surprise_finite_precision(x, 0.3, 4), -np.log(mixture))


def test_the_dirichlet_divergence_matches_quadrature():
    one, other = stats.beta(2, 3), stats.beta(4, 1.5)
    exact, _ = integrate.quad(lambda x: one.pdf(x) * (one.logpdf(x) - other.logpdf(x)), 0, 1)
    assert math.dirichlet_kullback_leibler([2, 3], [4, 1.5]) == pytest.approx(exact)


def test_sigmoids_hold_at_the_extremes():
    assert_allclose(math.sigmoid_inverse_temperature([0, 0.25, 1], 2), [0, 0.1, 1])
    assert_allclose(math.sigmoid_inverse_temperature([1e-3, 0.999], 2000), [0, 1])


def test_lambert_w_solves_its_equation_on_arrays_and_tracers():
    z = np.array([1e-9, 1.0, 1e200])
    w = math.lambert_w0(z)
    assert_allclose(w + np.log(w), np.log(z), atol=1e-13)
    jax = pytest.importorskip("jax")
    assert jax.grad(math.lambert_w0)(1.0) == pytest.approx(w[1] / (1 + w[1]), rel=1e-5)


def test_normal_statistics_give_back_their_parameters():
    mean, covariance = np.array([1.0, -2, 3]), np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]])
    xis = math.MultivariateNormal.sufficient_statistics_from_parameters(mean, covariance)
    got = math.MultivariateNormal.parameters_from_sufficient_statistics(xis, 3)
    assert_allclose(np.c_[got], np.c_[mean, covariance], atol=1e-15)
    xis = math.Normal.sufficient_statistics_from_parameters(mean, [1, 2, 3])
    assert_allclose(math.Normal.parameters_from_sufficient_statistics(xis), [mean, [1, 2, 3]])
