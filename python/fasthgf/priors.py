"""Priors. Each is normal in an unconstrained value, from which the parameter follows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fasthgf.checks import Array, namespace, numbers
from fasthgf.math import gaussian_surprise

__all__ = ["LogNormal", "LogitNormal", "Normal", "Prior"]


@dataclass(frozen=True)
class Prior:
    """`mean` and `sd` are those of the unconstrained value. The Matlab toolbox states `sd**2`."""

    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        for name in ("mean", "sd"):
            value = numbers(name, getattr(self, name))
            if value.size != 1 or not np.isfinite(value).all():
                raise ValueError(
                    f"A prior's {name} must be one finite number, but is {getattr(self, name)!r}."
                )
            object.__setattr__(self, name, value.item())
        if self.sd <= 0:
            raise ValueError(
                f"A prior's sd must be above 0, but is {self.sd}. "
                "To fix a parameter, give it no prior."
            )

    def native(self, theta: Any) -> Array:
        """The parameter for an unconstrained value."""
        raise NotImplementedError

    def unconstrained(self, value: Any) -> Array:
        """The unconstrained value for a parameter."""
        raise NotImplementedError

    def log_density(self, theta: Any) -> Array:
        """The log-density of an unconstrained value, with no Jacobian."""
        return -gaussian_surprise(theta, self.mean, self.sd**-2)


class Normal(Prior):
    """For a parameter that may take any value."""

    def native(self, theta: Any) -> Array:
        return theta

    def unconstrained(self, value: Any) -> Array:
        return value


class LogNormal(Prior):
    """For a positive parameter, whose logarithm is normal."""

    def native(self, theta: Any) -> Array:
        return namespace(theta).exp(theta)

    def unconstrained(self, value: Any) -> Array:
        return namespace(value).log(value)


class LogitNormal(Prior):
    """For a parameter between 0 and 1, whose log-odds are normal."""

    def native(self, theta: Any) -> Array:
        xp = namespace(theta)
        return 1 / (1 + xp.exp(xp.minimum(-theta, 700.0)))

    def unconstrained(self, value: Any) -> Array:
        xp = namespace(value)
        return xp.log(value) - xp.log1p(-value)
