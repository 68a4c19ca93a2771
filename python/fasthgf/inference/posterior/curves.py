"""Finds a curved ridge along which parameters make up for one another, for chains to follow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fasthgf.checks import Array
from fasthgf.inference.posterior.hierarchy import Hierarchy

#: From (..., participant, parameter) to the log-likelihood and its gradient on the last axis.
Evaluate = Callable[[Array], Array]

#: A ridge is followed for at most so many knots each way, or until the density falls this far.
_KNOTS, _DEPTH = 40, 12.0
#: A ridge that strays from a straight line by fewer of its own widths needs no curve.
_STRAIGHT = 3.0


class Curve(NamedTuple):
    """How far the other parameters move with `driver`: a cubic for each piece and parameter."""

    driver: int
    start: float
    spacing: float
    cubics: Array

    def at(self, thetas: Array, derivative: int = 0) -> Array:
        from scipy.interpolate import PPoly

        cubics = np.moveaxis(self.cubics.reshape(-1, thetas.shape[-1], 4), -1, 0)
        knots = self.start + self.spacing * np.arange(cubics.shape[1] + 1)
        return PPoly(cubics, knots)(thetas[..., self.driver], derivative)

    def straightened(self, evaluate: Evaluate) -> Evaluate:
        """The likelihood as a function of theta less the curve."""

        def along(straight: Array) -> Array:
            results = evaluate(straight + self.at(straight))
            with np.errstate(all="ignore"):
                results[..., 1 + self.driver] += (results[..., 1:] * self.at(straight, 1)).sum(-1)
            return results

        return along


def alike(thetas: Array) -> Array:
    """The parameters in which participants differ less than their mean varies between draws."""
    return np.flatnonzero(thetas.mean(axis=0).std(axis=0) < thetas.mean(axis=1).std(axis=0))


def find_curve(
    hierarchy: Hierarchy, thetas: Array, curvatures: Array, evaluate: Evaluate
) -> Curve | None:
    """The most curved ridge through these draws, which are (draw, participant, parameter)."""
    centres, sds = thetas.mean(axis=0), thetas.mean(axis=1).std(axis=0)
    precision = curvatures.sum(axis=0) + np.diag(hierarchy.sds**-2)

    def log_density(shift: Array) -> tuple[float, Array]:
        """Of moving all participants alike, and its gradient."""
        offset = (centres.mean(axis=0) + shift - hierarchy.means) / hierarchy.sds
        with np.errstate(all="ignore"):
            total = evaluate(centres + shift).sum(axis=0)
            return total[0] - offset @ offset / 2, total[1:] - offset / hierarchy.sds

    best, most = None, _STRAIGHT
    for driver in alike(thetas) if len(sds) > 1 else ():
        spacing = min(0.4 * sds[driver], 0.08 * hierarchy.sds[driver])
        below, above = (_ridge(log_density, precision, driver, s * spacing) for s in (-1, 1))
        ridge = np.array(below[:0:-1] + above)
        if len(ridge) < 5:
            continue
        line = np.vander(ridge[:, driver], 2)
        strays = ridge - line @ np.linalg.lstsq(line, ridge)[0]
        stray = np.sqrt(((strays @ precision) * strays).sum(axis=1).max())
        if stray > most:
            first = centres[:, driver].mean() + ridge[0, driver]
            best, most = _spline(int(driver), first, spacing, ridge - above[0]), stray
    return best


def _ridge(
    log_density: Callable[[Array], tuple[float, Array]], precision: Array, driver: int, step: float
) -> list[Array]:
    """The best shift of the other parameters, for each multiple of `step` in the driver."""
    others = np.arange(len(precision)) != driver
    inverse = np.zeros_like(precision)
    inverse[np.ix_(others, others)] = np.linalg.inv(precision[np.ix_(others, others)])
    points: list[Array] = []
    shift, highest = np.zeros(len(precision)), -np.inf
    for _ in range(_KNOTS):
        (value, gradient), reach = log_density(shift), 1.0
        for _ in range(6):
            move = reach * inverse @ np.nan_to_num(gradient, posinf=0, neginf=0)
            if move @ precision @ move < 1e-3:
                break
            moved = log_density(shift + move)
            if moved[0] > value:
                shift, (value, gradient) = shift + move, moved
            else:
                reach /= 3
        highest = max(highest, value)
        if not value > highest - _DEPTH:
            break
        points.append(shift)
        shift = 2 * shift - points[-2] if len(points) > 1 else shift + step * ~others
    return points


def _spline(driver: int, first: float, spacing: float, ridge: Array) -> Curve:
    """The smooth curve through the ridge, with a straight piece at each end."""
    from scipy.interpolate import CubicSpline

    ridge[:, driver] = 0
    spline = CubicSpline(spacing * np.arange(len(ridge)), ridge, bc_type="natural")
    slopes, zero = spline(spline.x[[0, -1]], 1), np.zeros(ridge.shape[1])
    before = np.stack([zero, zero, slopes[0], ridge[0] - spacing * slopes[0]])
    after = np.stack([zero, zero, slopes[1], ridge[-1]])
    cubics = np.concatenate([before[:, None], spline.c, after[:, None]], axis=1)
    return Curve(driver, first - spacing, spacing, cubics.reshape(4, -1).T)
