"""The joint mode when participants share some parameters.

An outer search moves the shared values, and at each of its points every participant's own are
fitted anew. At those optima the outer gradient is the sum of the participants' partial gradients.
"""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from fasthgf.checks import Array
from fasthgf.inference.optimising import Modes, Objective, Starts, find_modes, optimise

#: The outer values carry the error of the inner searches.
_OUTER_EPSILON = 1e-9
_STEP = 1e-4


def find_shared_modes(
    objective: Objective, tied: Array, alone: Modes, starts: Starts, executor: Executor | None
) -> tuple[Modes, Array]:
    """The modes, and who had a say in the shared values. `alone` holds the fits without sharing.

    Without a mode of their own, one participant would make the outer search fail for all. So those
    have a say who have a mode alone, and then those who have one at the values found.
    """
    possible, heard = np.isfinite(alone.log_likelihood), np.isfinite(alone.log_evidence)
    heard = heard if heard.any() else possible
    modes, settled = _joint_mode(objective, tied, heard, starts, executor)
    settled &= possible
    if settled.any() and (settled != heard).any():
        heard = settled
        modes, _ = _joint_mode(objective, tied, heard, starts, executor)
    modes.status[~heard & (modes.status == "converged")] = "unheard"
    return modes, heard


def _joint_mode(
    objective: Objective, tied: Array, heard: Array, starts: Starts, executor: Executor | None
) -> tuple[Modes, Array]:
    """The modes, and who has one of their own at the shared values."""
    shared, own = np.flatnonzero(tied), np.flatnonzero(~tied)
    count, size = len(heard), len(tied)
    everyone = np.arange(count, dtype=np.uintp)

    def given(values: Array) -> tuple[Modes, Array]:
        """The fits of the participants' own parameters, and their whole positions."""
        positions = np.zeros((count, size))
        positions[:, shared] = values
        if not len(own):
            scores = objective(everyone, positions)[:, 0]
            status = np.where(np.isfinite(scores), "converged", "invalid").astype(object)
            empty = np.zeros((count, 0)), np.zeros((count, 0, 0))
            return Modes(status, scores, scores, np.ones(count, int), *empty), positions
        means = objective.means + objective.sds * positions[0]
        modes = find_modes(replace(objective, means=means, moving=own), starts, executor)
        positions[:, own] = modes.position
        return modes, positions

    def profile(values: Array) -> Array:
        positions = given(values)[1]
        total = objective(everyone, positions)[heard].sum(axis=0)
        return np.append(total[0] - 0.5 * (positions[heard][:, own] ** 2).sum(), total[1 + shared])

    epsilon = max(_OUTER_EPSILON, float(np.finfo(objective.scan.dtype).eps))
    with np.errstate(invalid="ignore"):
        outer = optimise(
            lambda _, points: np.array([profile(values) for values in points]),
            1,
            len(shared),
            Starts(min(starts.first, 2), 2),
            epsilon,
        )
        values, uncertainty = outer.position[0], outer.covariance[0]
        inner, positions = given(values)

        # How each whole optimum follows the shared values.
        following = np.zeros((count, size, len(shared)))
        following[:, shared] = np.eye(len(shared))
        for at, step in enumerate(_STEP * np.eye(size)[shared]):
            rise = objective(everyone, positions + step) - objective(everyone, positions - step)
            following[:, own, at] = np.einsum(
                "sij,sj->si", inner.covariance, rise[:, 1 + own] / (2 * _STEP)
            )
    covariance = following @ uncertainty @ following.transpose(0, 2, 1)
    covariance[:, own[:, None], own] += inner.covariance
    occam = outer.log_evidence[0] - outer.log_likelihood[0]
    modes = Modes(
        np.where(inner.status == "converged", outer.status[0], inner.status),
        inner.log_likelihood,
        inner.log_evidence + occam / heard.sum(),
        inner.evaluations * outer.evaluations[0],
        positions,
        covariance,
    )
    return modes, np.isfinite(inner.log_evidence)
