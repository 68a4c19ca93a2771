"""From a model's free parameters to every number that a scan takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isnan
from typing import Any

from fasthgf import _core
from fasthgf.checks import suggestion
from fasthgf.fields import Field
from fasthgf.model.kinds import MATLAB_NAMES
from fasthgf.model.snapshot import Snapshot
from fasthgf.tracing import Untraceable, trace

#: Each derived parameter, with the name that it copies or its function of the other parameters.
Derived = Mapping[str, str | Callable[[Mapping[str, Any]], Any]]


class _BadName(ValueError):
    """An error of ours, to tell from those of the user's functions during tracing."""


def by_parameter(params: Any) -> dict[str, Any]:
    """The user's `params` as a dict. The columns of a pandas table serve, or one of its rows."""
    if not hasattr(params, "keys"):
        raise TypeError(
            f"params must map parameter names to values, but is a {type(params).__name__}."
        )
    return dict(params)


class Parameters:
    """The network's slots, then the response model's parameters, with the values that they keep."""

    def __init__(
        self, start: Snapshot, fields: Sequence[Field], given: Mapping[str, Any], derived: Derived
    ) -> None:
        self.layout, self.derived = start.layout, derived
        self._own = {field.name: self.layout.size + at for at, field in enumerate(fields)}
        self.values = start.values.copy()
        for field in fields:
            if field.name in given:
                self.values += field.elements(given[field.name], "response_parameters")
            else:
                self.values.append(None if isnan(field.default[0]) else field.default[0])
        #: The positions that hold tracers. They are inputs of `mapping`, after the free ones.
        self.traced = [
            at
            for at, value in enumerate(self.values)
            if value is not None and type(value) is not float
        ]

    @property
    def positions(self) -> dict[str, int]:
        """The parameters that have an effect, by name."""
        matters = self.layout.matters
        return {
            name: slot for name, slot in self.layout.slot_names.items() if matters[slot]
        } | self._own

    def key(self) -> tuple[Any, ...]:
        """Equal for parameters that give the same `mapping`."""
        numbers = (
            [value if type(value) is float else None for value in self.values]
            if self.traced
            else self.values
        )
        return self.layout, tuple(numbers), tuple(self.traced), tuple(self.derived.items())

    def mapping(self, names: Sequence[str], needs_all: bool = True) -> _core.Program:
        """The program from the named parameters, then the traced ones, to all."""
        positions = self.positions
        for name in self.derived:
            self._require_known("derived", name, positions)
            source = self.derived[name]
            if not isinstance(source, str) and not callable(source):
                raise TypeError(
                    f"derived[{name!r}] must be a parameter's name or a function of the "
                    f"parameters, but is {source!r:.60}. To fix it, set it in the network."
                )
            if name in names:
                raise ValueError(f"{name!r} is derived, so it cannot also be a free parameter.")

        def fill(inputs: list[Any]) -> list[Any]:
            values = self.values.copy()
            for at, value in zip(self.traced, inputs[len(names) :], strict=True):
                values[at] = value
            kept = {name: values[at] for name, at in positions.items() if values[at] is not None}
            known = _Known(kept | dict(zip(names, inputs, strict=False)), self.derived)
            for name in self.derived:
                known.derive(name)
            for name in names:
                if name not in known.read:
                    self._require_known("parameter", name, positions)
            for name, at in positions.items():
                if needs_all and name not in known.entries:
                    raise _BadName(
                        f"{name!r} has no value. Give it in params or priors, "
                        "or fix it in response_parameters."
                    )
                values[at] = known.entries.get(name, 0.0)
            return values

        try:
            return trace(fill, len(names) + len(self.traced), self.layout.dtype)
        except Untraceable as error:
            if isinstance(error.__cause__, _BadName):
                raise ValueError(*error.__cause__.args) from None
            raise ValueError(f"A function in derived cannot be traced: {error}") from error

    def _require_known(self, role: str, name: str, positions: dict[str, int]) -> None:
        if name in positions:
            return
        if name in self.layout.slot_names:
            raise _BadName(
                f"The {role} {name!r} has no effect: "
                "that node never reads it, or overwrites it first."
            )
        node, _, field = str(name).removeprefix("x_").partition("_")
        meant = f"x_{node}_{MATLAB_NAMES[field]}" if field in MATLAB_NAMES else name
        raise _BadName(f"Unknown {role} {name!r}. {suggestion(meant, positions)}")


class _Known(Mapping[str, Any]):
    """The values that a derived parameter may read. It notes which are read.

    One that is itself derived is computed first. A parameter that reads its own name gets the
    value that it would otherwise keep.
    """

    def __init__(self, values: dict[str, Any], derived: Derived) -> None:
        self.entries, self._waiting = values, dict(derived)
        self.read: set[str] = set()
        self._under_way: list[str] = []

    def derive(self, name: str) -> None:
        if name in self._under_way[:-1]:
            circle = " -> ".join([*self._under_way[self._under_way.index(name) :], name])
            raise _BadName(f"Derived parameters read each other in a circle: {circle}.")
        if name in self._waiting:
            source = self._waiting.pop(name)
            self._under_way.append(name)
            self.entries[name] = self[source] if isinstance(source, str) else source(self)
            self._under_way.pop()

    def __getitem__(self, name: str) -> Any:
        self.derive(name)
        if name not in self.entries:
            raise _BadName(
                f"A derived parameter reads {name!r}, which has no value. "
                f"{suggestion(name, self.entries)}"
            )
        self.read.add(name)
        return self.entries[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.entries or name in self._waiting else default

    def __contains__(self, name: object) -> bool:
        return name in self.entries or name in self._waiting

    def __iter__(self) -> Iterator[str]:
        unfinished = {*self._waiting, *self._under_way[:-1]}
        return iter([name for name in self.entries if name not in unfinished])

    def __len__(self) -> int:
        return len(list(iter(self)))
