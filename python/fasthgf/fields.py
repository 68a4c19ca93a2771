"""Named numbers, the values that they may take, and the checks of what users give for them."""

from collections.abc import Callable
from math import log
from typing import Any, NamedTuple, Self

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array, is_traced, numbers


class Domain(NamedTuple):
    """Both bounds are included. The description completes "must be ..."."""

    low: float
    high: float
    whole: bool
    description: str

    def holds(self, values: Array) -> Array:
        within = (values >= self.low) & (values <= self.high)
        return within & (values == np.floor(values)) if self.whole else within

    def holds_all(self, values: Array) -> bool:
        return _core.all_within(np.asarray(values, float), self.low, self.high, self.whole)

    def in_dtype(self, dtype: str) -> "Domain":
        """Bounds that guard against overflow shrink with the type's range of exponents."""
        if dtype == "float64" or -_LARGEST_SINGLE <= self.low <= self.high <= _LARGEST_SINGLE:
            return self
        size = min(max(-self.low, self.high), _LARGEST)
        limit = _LARGEST_SINGLE ** (log(size) / log(_LARGEST))
        description = f"{self.description}, and within ±{limit:.2g} in {dtype}"
        return Domain(max(self.low, -limit), min(self.high, limit), self.whole, description)

    def require(
        self, argument: str, values: Array, where: Callable[[int], str], skip: Array = False
    ) -> None:
        """Raise unless every row of `values` is within the domain, or is one to `skip`."""
        if is_traced(values, skip) or self.holds_all(values):
            return
        good = self.holds(values) | skip
        if good.all():
            return
        place = tuple(np.argwhere(~good)[0])
        row = where(int(place[0]))
        message = f"{argument} must be {self.description}, but {row} holds {values[place]:g}."
        found = np.unique(values[np.isfinite(values) & ~np.broadcast_to(skip, values.shape)])
        if self.whole and len(found) > 1:
            shown = ", ".join(f"{value:g}" for value in found[:8]) + ", ..." * (len(found) > 8)
            message += f" The values found are {shown}."
            if len(found) == 2 and self.high == 1:
                message += (
                    f" Recode them, for example as `values == {found[1]:g}`, keeping any NaN."
                )
        raise ValueError(message)


_LARGEST, _LARGEST_SINGLE = float(np.finfo(float).max), float(np.finfo(np.float32).max)
FINITE = Domain(-_LARGEST, _LARGEST, False, "a finite number")
NOT_NEGATIVE = Domain(0.0, _LARGEST, False, "finite and at least 0")
UNIT = Domain(0.0, 1.0, False, "between 0 and 1")
FLAG = Domain(0.0, 1.0, True, "0 or 1")


class Field(NamedTuple):
    """An attribute or a parameter. A dot in its name nests it; a NaN default means none."""

    name: str
    default: list[float]
    is_vector: bool
    domain: Domain

    @classmethod
    def from_core(cls, described: tuple[Any, ...]) -> Self:
        name, default, is_vector, domain = described
        return cls(name, default, is_vector, Domain(*domain))

    def elements(self, value: Any, owner: str, check_domain: bool = True) -> list[Any]:
        """`value` as a float, or a tracer, per element."""
        if (
            type(value) is float
            and not self.is_vector
            and self.domain.low <= value <= self.domain.high
        ):
            return [value]
        label = f"{self.name} of {owner}"
        array, size = numbers(label, value), len(self.default)
        if array.size != size:
            wanted = f"{size} numbers" if size != 1 else "one number"
            raise ValueError(f"{label} must be {wanted}, but has shape {array.shape}.")
        if is_traced(array):
            return [array] if array.ndim == 0 else list(array.reshape(-1))
        if check_domain and not self.domain.holds_all(array):
            raise ValueError(f"{label} must be {self.domain.description}, but is {value}.")
        return array.reshape(-1).tolist()
