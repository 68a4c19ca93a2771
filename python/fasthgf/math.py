"""Densities, surprises and sigmoids, on NumPy arrays and JAX tracers alike."""

from importlib import import_module
from typing import Any

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array, is_traced, namespace, numbers

_LOG_TAU = float(np.log(2 * np.pi))
_CLIPPING = 1e-6


def _arrays(**arguments: Any) -> tuple[Any, ...]:
    """The array module that suits the arguments, then each as an array."""
    arrays = [numbers(name, value) for name, value in arguments.items()]
    return namespace(arrays), *arrays


def _special(*values: Array) -> Any:
    return import_module("jax.scipy.special" if is_traced(*values) else "scipy.special")


def sigmoid(x: Array) -> Array:
    """The logistic function."""
    xp, x = _arrays(x=x)
    with np.errstate(invalid="ignore"):
        return xp.exp(-xp.logaddexp(0.0, -x))


def binary_surprise(x: Array, expected_mean: Array, clipping: bool = True) -> Array:
    """Minus the log-probability of the outcome `x`, where `expected_mean` is that of a 1.

    With `clipping`, probabilities stay 1e-6 away from 0 and 1. The surprise of a NaN is NaN.
    """
    xp, x, probability = _arrays(x=x, expected_mean=expected_mean)
    if clipping:
        probability = xp.clip(probability, _CLIPPING, 1 - _CLIPPING)
    poison = xp.where(xp.isnan(x), x, 0.0)
    with np.errstate(divide="ignore"):
        return poison - xp.log(xp.where(x != 0, probability, 1 - probability))


def gaussian_surprise(x: Array, expected_mean: Array, expected_precision: Array) -> Array:
    """Minus the log-density of `x` under a normal distribution."""
    xp, x, mean, precision = _arrays(
        x=x, expected_mean=expected_mean, expected_precision=expected_precision
    )
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        return (_LOG_TAU - xp.log(precision) + precision * (x - mean) ** 2) / 2


def gaussian_density(x: Array, mean: Array, precision: Array) -> Array:
    """The density of `x` under a normal distribution."""
    surprise = gaussian_surprise(x, mean, precision)
    return namespace(surprise).exp(-surprise)


def binary_surprise_finite_precision(
    value: Array,
    expected_mean: Array,
    expected_precision: Array,
    eta0: Array = 0.0,
    eta1: Array = 1.0,
) -> Array:
    """The surprise of a noisy percept, centred on `eta1` after a 1 and on `eta0` after a 0."""
    one, zero = (
        -gaussian_surprise(value, centre, expected_precision)
        - binary_surprise(outcome, expected_mean, clipping=False)
        for outcome, centre in ((1.0, eta1), (0.0, eta0))
    )
    return -namespace(one, zero).logaddexp(one, zero)


def sigmoid_inverse_temperature(x: Array, temperature: Array) -> Array:
    """`x**t / (x**t + (1 - x)**t)`, computed from the log-odds so that a large `t` is safe."""
    xp, x, temperature = _arrays(x=x, temperature=temperature)
    inside = (x != 0) & (x != 1)
    safe = xp.where(inside, x, 0.5)
    at_the_ends = 0.5 + xp.sign(temperature) * (x - 0.5)
    logit = temperature * (xp.log(safe) - xp.log1p(-safe))
    return xp.where(inside, sigmoid(logit), at_the_ends)[()]


def parametrised_sigmoid(x: Array, theta: Array, phi: Array) -> Array:
    """A sigmoid with its midpoint at `theta` and the steepness `phi`."""
    _, x, theta, phi = _arrays(x=x, theta=theta, phi=phi)
    return sigmoid(phi * (x - theta))


def smoothed_rectangular(
    x: Array, theta_l: Array, phi_l: Array = 8.0, theta_r: Array = 0.0, phi_r: Array = 1.0
) -> Array:
    """A window that opens at `theta_l` and closes at `theta_r`, with the steepnesses `phi`."""
    return parametrised_sigmoid(x, theta_l, phi_l) * (1 - parametrised_sigmoid(x, theta_r, phi_r))


def lambert_w0(z: Array) -> Array:
    """The `w` that solves `w * exp(w) = z`, for `z` of at least 0."""
    xp, z = _arrays(z=z)
    if xp is np:
        return _special().lambertw(z).real
    from fasthgf.backends.jax.replay import evaluate

    ops: list[Any] = [("input", [], 0), ("ln", [0], 0), ("wright_omega", [1], 0)]
    (w,) = evaluate(_core.Program(z.dtype.name, 1, ops, [2]), [xp.where(z == 0, 1.0, z)])
    return xp.where(z == 0, z, w)


def dirichlet_kullback_leibler(alpha_1: Array, alpha_2: Array) -> Array:
    """KL(Dirichlet(alpha_1) || Dirichlet(alpha_2)), with the categories on the last axis."""
    _, a, b = _arrays(alpha_1=alpha_1, alpha_2=alpha_2)
    special = _special(a, b)
    each = (
        special.gammaln(b)
        - special.gammaln(a)
        + (a - b) * (special.digamma(a) - special.digamma(a.sum(-1, keepdims=True)))
    )
    return special.gammaln(a.sum(-1)) - special.gammaln(b.sum(-1)) + each.sum(-1)


def gaussian_predictive_distribution(x: Array, xi: Array, nu: Array) -> Array:
    """The Student density of `x` given the expected statistics `xi` and the pseudo-count `nu`."""
    xp, x, xi, nu = _arrays(x=x, xi=xi, nu=nu)
    centre, variance = Normal.parameters_from_sufficient_statistics(xi)
    spread, gammaln = (nu + 1) * variance, _special(nu).gammaln
    scale = gammaln(nu / 2 + 1) - gammaln((nu + 1) / 2) - xp.log(np.pi * spread) / 2
    return xp.exp(scale - (nu / 2 + 1) * xp.log1p((x - centre) ** 2 / spread))


class Normal:
    """The normal family, whose sufficient statistics `x` and `x**2` lie along the first axis."""

    @staticmethod
    def sufficient_statistics_from_observations(x: Array) -> Array:
        return Normal.sufficient_statistics_from_parameters(x, 0.0)

    @staticmethod
    def sufficient_statistics_from_parameters(mean: Array, variance: Array) -> Array:
        xp, mean, variance = _arrays(mean=mean, variance=variance)
        return xp.stack(xp.broadcast_arrays(mean, mean**2 + variance))

    @staticmethod
    def parameters_from_sufficient_statistics(xis: Array) -> tuple[Array, Array]:
        """The mean and the variance."""
        xis = numbers("xis", xis)
        return xis[0], xis[1] - xis[0] ** 2

    @staticmethod
    def base_measure() -> float:
        return MultivariateNormal.base_measure(1)


class MultivariateNormal:
    """The statistics are `x`, then the lower triangle of `x x^T` by rows, on the last axis."""

    @staticmethod
    def sufficient_statistics_from_observations(x: Array) -> Array:
        return MultivariateNormal.sufficient_statistics_from_parameters(x, 0.0)

    @staticmethod
    def sufficient_statistics_from_parameters(mean: Array, covariance: Array) -> Array:
        xp, mean, covariance = _arrays(mean=mean, covariance=covariance)
        moments = mean[..., :, None] * mean[..., None, :] + covariance
        return xp.concatenate([mean, moments[..., *np.tril_indices(mean.shape[-1])]], axis=-1)

    @staticmethod
    def parameters_from_sufficient_statistics(xis: Array, dimension: int) -> tuple[Array, Array]:
        """The mean and the covariance."""
        xis = numbers("xis", xis)
        if xis.shape[-1:] != (dimension * (dimension + 3) // 2,):
            raise ValueError(
                f"In dimension {dimension}, xis must end in an axis of "
                f"{dimension * (dimension + 3) // 2}, but has shape {xis.shape}."
            )
        low, high = np.sort(np.indices((dimension, dimension)), axis=0)
        mean, moments = xis[..., :dimension], xis[..., dimension + high * (high + 1) // 2 + low]
        return mean, moments - mean[..., :, None] * mean[..., None, :]

    @staticmethod
    def base_measure(k: int) -> float:
        return (2 * np.pi) ** (-k / 2)
