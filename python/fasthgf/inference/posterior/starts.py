"""Where the chains begin: scattered around each participant's own fit."""

import numpy as np

from fasthgf.checks import Array
from fasthgf.inference.cohort import Cohort
from fasthgf.inference.optimising import Objective, Starts, find_modes
from fasthgf.inference.posterior.curves import Evaluate
from fasthgf.inference.posterior.hierarchy import Hierarchy
from fasthgf.inference.posterior.shapes import Shapes

#: The spread around a mode whose curvature is unknown, as a share of the prior's sd.
_UNKNOWN_SPREAD = 0.2


def starting_points(
    hierarchy: Hierarchy,
    objective: Objective,
    evaluate: Evaluate,
    cohort: Cohort,
    chains: int,
    rng: np.random.Generator,
) -> tuple[Array, Shapes]:
    """A draw for each chain to start from, and a first guess at the likelihoods' shapes."""
    found = find_modes(objective, Starts())
    _require(np.isfinite(found.log_likelihood), cohort, "anywhere that was tried under the priors")
    known = np.isfinite(found.covariance).all(axis=(1, 2), keepdims=True)
    standardised = np.where(
        known, found.covariance, _UNKNOWN_SPREAD**2 * np.eye(len(objective.sds))
    )
    modes = hierarchy.means + hierarchy.sds * found.position
    covariances = standardised * np.outer(hierarchy.sds, hierarchy.sds)

    noise = rng.standard_normal((chains, *modes.shape, 1))
    steps = hierarchy.sds * (np.linalg.cholesky(standardised) @ noise)[..., 0]
    # A posterior that is far from normal may end at a cliff: step back from those.
    floor = found.log_likelihood - 10 - modes.shape[1]
    for shrinkage in (0.5, 0.5, 0.3, 0.1, 0.01, 0):
        results = evaluate(modes + steps)
        steps[~((results[..., 0] > floor) & np.isfinite(results).all(axis=-1))] *= shrinkage

    # Shared parameters take one value: the typical one, or failing that some participant's.
    shared = np.ones(modes.shape[1], bool)
    shared[hierarchy.varying] = False
    starts = np.empty((chains, hierarchy.draw_size))
    for chain, thetas in enumerate(modes + steps):
        for values in [np.median(thetas, axis=0), *rng.permutation(thetas)[:50]]:
            starts[chain] = hierarchy.draw_near(np.where(shared, values, thetas))
            valid = np.isfinite(evaluate(hierarchy.thetas(starts[chain]))).all(axis=1)
            if valid.all():
                break
        _require(valid, cohort, "at any starting point that suits the whole cohort")
    return starts, Shapes.at_modes(hierarchy, modes, covariances)


def _require(valid: Array, cohort: Cohort, where: str) -> None:
    if not valid.all():
        label = cohort.participants[int(valid.argmin())]
        whose = "" if label is None else f" of participant {label!r}"
        raise ValueError(
            f"The log-likelihood{whose} is not finite {where}. Check the scale of the data, "
            "lower the priors on volatility, or use volatility_updates='robust'."
        )
