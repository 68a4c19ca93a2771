"""The priors of a group model, and the meaning of each number in a draw."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array, name_list, numbers, one_of
from fasthgf.inference.estimates import moments
from fasthgf.priors import Prior


class Hierarchy:
    """Each participant's unconstrained value is normal about a linear function of predictors.

    The sampler's spreads and coefficients are standard normal a priori: `scales` and `design` hold
    the hyperpriors. A draw lists the spreads, the coefficients, then each participant's values.

    Args:
        priors: The priors of the group means.
        count: The number of participants.
        predictors: For any parameter, columns by name.
        spreads: The scale of each group standard deviation's half-normal prior; 0 for none.
    """

    def __init__(
        self,
        priors: Mapping[str, Prior],
        count: int,
        predictors: Mapping[str, Mapping[str, Array]],
        spreads: Mapping[str, float],
    ) -> None:
        self.priors, self.count = priors, count
        self.means, self.sds = moments(priors)
        scales = np.array([spreads[name] for name in priors])
        self.varying, self.scales = np.flatnonzero(scales), scales[scales > 0]

        #: The name of each coefficient, with the parameter that it moves and its prior's sd.
        self._terms: list[tuple[str, int, float]] = []
        columns = []
        for at, (name, prior) in enumerate(priors.items()):
            self._terms.append((f"{name}_group_mean", at, prior.sd))
            columns.append(np.full(count, prior.sd))
            for label, values in predictors.get(name, {}).items():
                # The difference between two equal groups then has the parameter's own prior sd.
                sd = prior.sd / (2 * values.std())
                self._terms.append((f"{name}_effect_{label}", at, sd))
                columns.append(sd * (values - values.mean()))
        self.design = np.stack(columns, axis=1)
        self.targets = np.array([target for _, target, _ in self._terms])
        self.draw_size = len(self.varying) + len(self.targets) + count * len(priors)

    def sampler(self) -> _core.Sampler:
        parts: list[Any] = [self.means, self.targets, self.design, self.varying, self.scales]
        return _core.Sampler(*(part.ravel().tolist() for part in parts))

    def thetas(self, draws: Array) -> Array:
        """The unconstrained values in these draws, as (..., participant, parameter)."""
        shape = (*draws.shape[:-1], self.count, len(self.priors))
        return draws[..., len(self.varying) + len(self.targets) :].reshape(shape)

    def natives(self, draws: Array) -> dict[str, Array]:
        """Each parameter on its own scale, as (..., participant)."""
        thetas = np.moveaxis(self.thetas(draws), -1, 0)
        return {
            name: np.ascontiguousarray(prior.native(theta))
            for (name, prior), theta in zip(self.priors.items(), thetas, strict=True)
        }

    def group_values(self, draws: Array) -> dict[str, Array]:
        """The group means, the effects per unit of each predictor, and the standard deviations."""
        values, names = {}, list(self.priors)
        for at, (name, target, sd) in enumerate(self._terms):
            is_mean = at == 0 or target != self.targets[at - 1]
            values[name] = sd * draws[..., len(self.varying) + at] + is_mean * self.means[target]
        for at, (varying, scale) in enumerate(zip(self.varying, self.scales, strict=True)):
            values[f"{names[varying]}_group_sd"] = scale * np.abs(draws[..., at])
        return values

    def draw_near(self, thetas: Array) -> Array:
        """A plausible draw with these values, but for those that the group leaves no freedom."""
        coefficients, residuals = np.empty(len(self.targets)), thetas - self.means
        for at in range(len(self.priors)):
            design = self.design[:, self.targets == at]
            # A ridge as strong as the prior is, for values that scatter by a tenth of its sd.
            gram = design.T @ design + (0.1 * self.sds[at]) ** 2 * np.eye(design.shape[1])
            gram[0, 0] = design[:, 0] @ design[:, 0]
            coefficients[self.targets == at] = np.linalg.solve(gram, design.T @ residuals[:, at])
            residuals[:, at] -= design @ coefficients[self.targets == at]
        free = residuals[:, self.varying]
        spreads = np.maximum(free.std(axis=0) / self.scales, 0.01)
        reached = thetas - residuals
        reached[:, self.varying] += free
        return np.concatenate([spreads, coefficients, reached.ravel()])


def spread_scales(priors: Mapping[str, Prior], given: Any, shared: Any) -> dict[str, float]:
    """The scale of each group sd's prior: as given, 0 if shared, or else half the prior's sd."""
    scales = {name: prior.sd / 2 for name, prior in priors.items()}
    for name in name_list("shared", () if shared is None else shared):
        scales[one_of("shared parameter", name, scales)] = 0.0
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"group_sd must map parameter names to numbers, but is {given!r}.")
    for name, value in (given or {}).items():
        if not scales[one_of("parameter in group_sd", name, scales)]:
            raise ValueError(f"{name!r} is shared, so it has no group_sd.")
        scale = numbers(f"group_sd of {name!r}", value)
        if scale.size != 1 or not 0 < scale.item() < np.inf:
            raise ValueError(
                f"group_sd of {name!r} must be a finite number above 0, but is {value!r}. "
                "For a parameter that does not vary, use shared=."
            )
        scales[name] = scale.item()
    return scales
