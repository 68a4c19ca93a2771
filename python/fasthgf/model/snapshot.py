"""Reads `attributes` into slots, and writes slots back in the same nested form."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np

from fasthgf.checks import Array, is_traced, namespace, warn
from fasthgf.model.editing import strength_list
from fasthgf.model.kinds import CONTINUOUS, SHARED_FIELDS, STRENGTHS
from fasthgf.model.layout import Layout, lower
from fasthgf.typing import Attributes

_SHARED_KEYS = {field.name for field in SHARED_FIELDS}
_NO_STRENGTHS = dict.fromkeys(STRENGTHS.values())
_UNUSED_BY_SENSORS = ("tonic_volatility", "autoconnection_strength")


class Snapshot:
    """A network's attributes at one moment: a float or a tracer per slot, and the user's own keys.

    With `check=False`, values outside their domains pass, as beliefs that diverged must.
    """

    def __init__(self, layout: Layout, attributes: Attributes, check: bool = True) -> None:
        self.layout = layout
        self.values: list[Any] = []
        self.traced = False
        if len(attributes) <= len(layout.edges):
            missing = [node for node in range(-1, len(layout.edges)) if node not in attributes]
            raise ValueError(f"attributes has no entry for node {missing[0]}, which edges has.")
        self._read_fields(attributes, check)
        self._read_strengths(attributes)
        #: Keys that no rule reads, by node and group.
        self.own: dict[tuple[int, str], dict[str, Any]] = {}
        self._read_own_keys(attributes, check)

    def under_jax(self) -> "Snapshot":
        """The same numbers, for a run inside the user's JAX transformation."""
        twin = copy(self)
        twin.layout = lower(self.layout.edges, self.layout.settings.under_jax())
        return twin

    def parameters(self) -> Array:
        """The slots as the parameters of one job."""
        return namespace(self.values if self.traced else None).array([self.values])

    def nested(self, shape: tuple[int, ...], changed: Iterable[tuple[int, Array]]) -> Attributes:
        """Attributes whose values have the leading axes `shape`. Slots not `changed` are broadcast."""
        fixed = np.array(
            [0.0 if is_traced(value) else value for value in self.values]
            if self.traced
            else self.values,
            self.layout.dtype,
        )
        columns = list(
            _repeated(fixed, (*fixed.shape, *shape), (*fixed.strides, *[0] * len(shape)))
        )
        varying = dict(changed)
        if self.traced:
            varying = {
                slot: _spread(value, shape)
                for slot, value in enumerate(self.values)
                if is_traced(value)
            } | varying
        for slot, column in varying.items():
            columns[slot] = column

        def vector(slots: Any) -> Array:
            if varying.keys().isdisjoint(slots):
                return _spread(fixed.take(slots), shape)
            parts = [columns[slot] for slot in slots]
            return namespace(parts).stack(parts, axis=-1)

        nested: Attributes = {-1: {}} | {
            node: _NO_STRENGTHS.copy() for node in range(len(self.layout.edges))
        }
        for node, group, key, field, slots in self.layout.places:
            holder = nested[node].setdefault(group, {}) if group else nested[node]
            holder[key] = vector(slots) if field.is_vector else columns[slots.start]
        for node, key, edge_slots in self.layout.strengths:
            nested[node][key] = vector(edge_slots)
        for (node, group), own in self.own.items():
            holder = nested[node].setdefault(group, {}) if group else nested[node]
            holder.update(_spread(own, shape))
        return nested

    def _read_fields(self, attributes: Attributes, check: bool) -> None:
        values, matters = self.values, self.layout.matters
        for node, group, key, field, slots in self.layout.places:
            value = (attributes[node].get(group, {}) if group else attributes[node]).get(key, field)
            if (
                type(value) is float
                and not field.is_vector
                and (not matters[slots.start] or field.domain.low <= value <= field.domain.high)
            ):
                values.append(value)
            elif value is field:
                values += field.default
            else:
                elements = field.elements(value, f"node {node}", check and matters[slots.start])
                self.traced = self.traced or type(elements[0]) is not float
                values += elements

    def _read_strengths(self, attributes: Attributes) -> None:
        values = self.values
        values += [None] * len(self.layout.edge_slots)
        for node, key, slots in self.layout.strengths:
            strengths = strength_list(f"{key} of node {node}", attributes[node].get(key))
            if len(strengths) != len(slots):
                raise ValueError(
                    f"{key} of node {node} has {len(strengths)} strengths for {len(slots)} edges."
                )
            for slot, strength in zip(slots, strengths, strict=True):
                if type(strength) is not float:
                    self.traced, values[slot] = True, strength
                elif values[slot] is None:
                    values[slot] = strength
                elif type(values[slot]) is float and values[slot] != strength:
                    parent, child, coupling = next(
                        edge for edge, at in self.layout.edge_slots.items() if at == slot
                    )
                    raise ValueError(
                        f"The two ends of an edge disagree on its strength, {values[slot]} and {strength}. Set both "
                        f"attributes[{parent}]['{coupling}_coupling_children'] and "
                        f"attributes[{child}]['{coupling}_coupling_parents']."
                    )

    def _read_own_keys(self, attributes: Attributes, check: bool) -> None:
        if attributes[-1].keys() != _SHARED_KEYS:
            self._keep(-1, "", attributes[-1], _SHARED_KEYS)
        for node, kind in enumerate(self.layout.kinds):
            own = attributes[node]
            if own.keys() != kind.keys:
                kept = self._keep(node, "", own, kind.keys)
                for key in kept if check else ():
                    kind.warn_if_misspelt(key, node)
            if own.get("temp", {}).keys() != kind.temp_keys:
                self._keep(node, "temp", own.get("temp", {}), kind.temp_keys)
        for node in self.layout.inputs if check else ():
            if self.layout.edges[node].node_type == CONTINUOUS:
                self._warn_of_unused(node)

    def _keep(self, node: int, group: str, values: dict[str, Any], known: Any) -> dict[str, Any]:
        own = {key: _copied(value) for key, value in values.items() if key not in known}
        self.own[node, group] = own
        return own

    def _warn_of_unused(self, node: int) -> None:
        for key in _UNUSED_BY_SENSORS:
            slot = self.layout.slot_names[f"x_{node}_{key}"]
            if is_traced(self.values[slot]) or self.values[slot] in (
                0.0,
                self.layout.defaults[slot],
            ):
                continue
            warn(
                f"{key} has no effect on node {node}, which is an input. Its noise is 1/precision; set {key} on a parent."
            )


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return copy(value) if isinstance(value, np.ndarray | list) else value


def _repeated(values: np.ndarray, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """`numpy.broadcast_to` for a contiguous array, at a fifth of its cost."""
    view = np.ndarray(shape, values.dtype, values, 0, strides)
    view.setflags(write=False)
    return view


def _spread(value: Any, shape: tuple[int, ...]) -> Any:
    """`value` with the leading axes `shape`. Text and objects stay as they are."""
    if isinstance(value, dict):
        return {key: _spread(item, shape) for key, item in value.items()}
    if not shape:
        return _copied(value)
    if (
        type(value) is np.ndarray
        and value.dtype.kind in "fiub"
        and value.size
        and value.flags.c_contiguous
    ):
        return _repeated(value, (*shape, *value.shape), (*[0] * len(shape), *value.strides))
    if isinstance(value, list | tuple):
        return (
            type(value)(_spread(item, shape) for item in value)
            if type(value) in (list, tuple)
            else value
        )
    if hasattr(value, "__array_namespace__") or isinstance(value, int | float):
        xp = value.__array_namespace__() if hasattr(value, "__array_namespace__") else np
        return xp.broadcast_to(value, (*shape, *np.shape(value)))
    return value
