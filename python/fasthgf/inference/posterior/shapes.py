"""The rough shape of each participant's log-likelihood. It sets the speed, never the answer."""

from typing import NamedTuple, Self

import numpy as np

from fasthgf.checks import Array
from fasthgf.inference.posterior.curves import Curve, Evaluate, alike, find_curve
from fasthgf.inference.posterior.hierarchy import Hierarchy

#: The distances at which to look for a wall, in posterior standard deviations.
_LADDER = 0.25 * 1.12 ** np.arange(34)
#: A wall rises between the places where a log-likelihood falls this far short of its quadratic.
_FOOT, _TOP = 1.0, 5.0
#: Where the quadratic has itself fallen this far, chains seldom come.
_OUT_OF_REACH = 6.0
#: Steps slow down over this share of a wall's rise, which counts as at least so many sds long.
_EASING, _NARROWEST = 0.9, 0.5


class Shapes(NamedTuple):
    """A quadratic `slope @ d - d @ curvature @ d / 2` in `d = theta - prior mean`, and walls."""

    slopes: Array
    curvatures: Array
    #: (participant, parameter, 2): a place, and a width that is negative below and 0 for no wall.
    #: A last row holds the walls of the group means.
    walls: Array
    #: If there is one, the rest describe the likelihood of theta less the curve.
    curve: Curve | None = None

    @classmethod
    def at_modes(cls, hierarchy: Hierarchy, modes: Array, covariances: Array) -> Self:
        """From each participant's own posterior mode, and the covariance there."""
        points, units = modes - hierarchy.means, np.outer(hierarchy.sds, hierarchy.sds)
        curvatures = _without_negative(np.linalg.inv(covariances / units) - np.eye(len(units)))
        return cls._through(points, points / hierarchy.sds**2, curvatures / units)

    @classmethod
    def around(cls, hierarchy: Hierarchy, thetas: Array, evaluate: Evaluate) -> Self:
        """From some draws, which are (draw, participant, parameter)."""
        gradients, curvatures = _regression(thetas, evaluate, hierarchy.sds)
        curve = find_curve(hierarchy, thetas, curvatures, evaluate)
        if curve:
            thetas, evaluate = thetas - curve.at(thetas), curve.straightened(evaluate)
            gradients, curvatures = _regression(thetas, evaluate, hierarchy.sds)
        points = thetas.mean(axis=0) - hierarchy.means
        shapes = cls._through(points, gradients, curvatures)
        for at in hierarchy.varying:
            quadratic = gradients[:, at], curvatures[:, at, at]
            distances, widths = _nearest_walls(evaluate, thetas, int(at), *quadratic)
            shapes.walls[:-1, at] = np.stack([points[:, at] + distances, widths], axis=1)

        means, centres = thetas.mean(axis=1, keepdims=True), thetas.mean(axis=0)

        def pooled(mean: Array) -> Array:
            """The whole cohort's likelihood, as all move alike."""
            return evaluate(mean + centres - centres.mean(axis=0)).sum(axis=-2, keepdims=True)

        for at in alike(thetas):
            quadratic = gradients[:, at].sum(), curvatures[:, at, at].sum()
            (distance,), (width,) = _nearest_walls(pooled, means, at, *quadratic)
            shapes.walls[-1, at] = points[:, at].mean() + distance, width
        return shapes._replace(curve=curve)

    @classmethod
    def _through(cls, points: Array, gradients: Array, curvatures: Array) -> Self:
        curvatures = np.ascontiguousarray((curvatures + curvatures.mT) / 2)
        slopes = gradients + (curvatures @ points[..., None])[..., 0]
        return cls(
            np.ascontiguousarray(slopes),
            curvatures,
            np.zeros((len(points) + 1, points.shape[1], 2)),
        )


def _regression(thetas: Array, evaluate: Evaluate, units: Array) -> tuple[Array, Array]:
    """The mean gradients, and the curvatures that explain their changes by least squares."""
    gradients = np.nan_to_num(evaluate(thetas)[..., 1:], posinf=0, neginf=0)
    offsets = np.moveaxis(thetas - thetas.mean(axis=0), 0, -1)
    root = np.linalg.cholesky(offsets @ offsets.mT / len(thetas) + np.diag((1e-6 * units) ** 2))
    whitener = np.linalg.inv(root)
    cross = (whitener @ offsets) @ (np.moveaxis(gradients, 0, 1) @ root) / len(thetas)
    return gradients.mean(axis=0), whitener.mT @ _without_negative(-cross) @ whitener


def _nearest_walls(
    evaluate: Evaluate, thetas: Array, parameter: int, slopes: Array, curvatures: Array
) -> tuple[Array, Array]:
    """Along one parameter from the mean of the draws: each wall's signed distance and width."""
    centres, sds = thetas.mean(axis=0), thetas[..., parameter].std(axis=0)
    everyone, axis = np.arange(len(centres)), np.eye(centres.shape[1])[parameter]
    steps = np.multiply.outer(np.outer([1, -1], _LADDER), sds)
    expected = steps * slopes - steps**2 * curvatures / 2
    with np.errstate(invalid="ignore"):
        actual = evaluate(centres + steps[..., None] * axis)[..., 0] - evaluate(centres)[:, 0]
    # A fall that is only somewhat steeper than expected is no wall.
    shortfall = 1.5 * np.minimum(expected, 0) - actual
    foot, top = (shortfall > _FOOT).argmax(axis=1), (shortfall > _TOP).argmax(axis=1)
    reached = np.take_along_axis(expected, foot[:, None], axis=1)[:, 0] > -_OUT_OF_REACH
    found = (shortfall > _TOP).any(axis=1) & reached
    side = np.where(found, top, len(_LADDER)).argmin(axis=0)
    near, far = _LADDER[foot[side, everyone]], _LADDER[top[side, everyone]]
    units = (1 - 2 * side) * sds * found[side, everyone]
    return far * units, _EASING * np.maximum(far - near, _NARROWEST) * units


def _without_negative(matrices: Array) -> Array:
    """The nearest positive semi-definite matrices."""
    values, vectors = np.linalg.eigh((matrices + matrices.mT) / 2)
    return (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT
