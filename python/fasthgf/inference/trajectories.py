"""The fields that `Model.trajectories` records, and its result."""

from collections.abc import Mapping, Sequence
from typing import Any

from fasthgf.checks import Array, is_traced, suggestion
from fasthgf.model.layout import Layout, Place


class Trajectories(dict[str, Array]):
    """Arrays by name, as in `paths["x_1_mean"]`. `paths[1]["mean"]` is the same array."""

    def __missing__(self, node: Any) -> dict[str, Array]:
        prefix = f"x_{node}_"
        fields = {
            name.removeprefix(prefix): values
            for name, values in self.items()
            if name.startswith(prefix)
        }
        if not fields:
            raise KeyError(f"{node!r} was not recorded. The recorded fields are {list(self)}.")
        return fields


def recorded_places(layout: Layout, record: Sequence[str]) -> dict[str, Place]:
    """`record` lists full names, or fields of every node."""
    places = {}
    for name in record:
        found = (
            {name: layout.named[name]}
            if name in layout.named
            else {full: place for full, place in layout.named.items() if place.key == name}
        )
        if not found:
            raise ValueError(f"Unknown field {name!r} in record. {suggestion(name, layout.named)}")
        places.update(found)
    if not places:
        raise ValueError("record lists no field. Name some, as in record=['x_1_mean'].")
    return places


def by_name(places: Mapping[str, Place], emitted: Array) -> dict[str, Array]:
    """Views of `emitted`, whose last axis holds the slots of `places` in turn."""
    paths, start = {} if is_traced(emitted) else Trajectories(), 0
    for name, place in places.items():
        end = start + len(place.slots)
        paths[name] = emitted[..., slice(start, end) if place.field.is_vector else start]
        start = end
    return paths
