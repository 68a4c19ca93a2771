"""Reads `attributes` into slots, and writes slots back in the same nested form."""

import sys
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array, is_traced, namespace, warn
from fasthgf.fields import FINITE
from fasthgf.model.editing import is_input, strength_list
from fasthgf.model.kinds import CONSTANT, SHARED_FIELDS, STRENGTHS
from fasthgf.model.layout import Layout, lower
from fasthgf.typing import Attributes

_SHARED_KEYS = {field.name for field in SHARED_FIELDS}
_UNUSED_BY_SENSORS = ("tonic_volatility", "autoconnection_strength")


class Changed(NamedTuple):
    """New values for some slots: slot `slots[i]` holds `table[columns[i]]`."""

    slots: Sequence[int] = ()
    columns: Sequence[int] = ()
    table: Sequence[Array] = ()

    @classmethod
    def of(cls, values: dict[int, Array]) -> "Changed":
        return cls(list(values), range(len(values)), list(values.values()))


class _Plan:
    """What all snapshots of a layout share."""

    def __init__(self, layout: Layout) -> None:
        linked = {(node, key): slots for node, key, slots in layout.strengths}
        trees: dict[int, dict[str, Any]] = {-1: {}}
        for node in range(len(layout.edges)):
            trees[node] = {key: linked.get((node, key), []) for key in STRENGTHS.values()}
        bounds: list[Any] = [FINITE[:2]] * layout.size
        #: The parameters that inputs hold but never read: node, key, slot and default.
        self.unused = []
        for node, group, key, field, slots in layout.places:
            holder = trees[node].setdefault(group, {}) if group else trees[node]
            holder[key] = list(slots) if field.is_vector else slots.start
            for slot in slots:
                bounds[slot] = field.domain[:2] if layout.matters[slot] else None
            if (
                key in _UNUSED_BY_SENSORS
                and is_input(layout.edges[node])
                and not layout.matters[slots.start]
            ):
                self.unused.append((node, key, slots.start, field.default[0]))
        #: Each constant node, with the slots of its `mean` and its `expected_mean`.
        self.constants = [
            (node, trees[node]["mean"], trees[node]["expected_mean"])
            for node, lists in enumerate(layout.edges)
            if lists.node_type == CONSTANT
        ]
        self.nesting = _core.Nesting(
            [(node, _entries(tree)) for node, tree in trees.items()], bounds
        )


def _entries(tree: dict[str, Any]) -> list[tuple[str, Any]]:
    return [
        (sys.intern(key), _entries(held) if isinstance(held, dict) else held)
        for key, held in tree.items()
    ]


class Snapshot:
    """A network's attributes at one moment: a float or a tracer per slot, and the user's own keys.

    With `check=False`, values outside their domains pass, as beliefs that diverged must.
    """

    def __init__(self, layout: Layout, attributes: Attributes, check: bool = True) -> None:
        self.layout, self.traced = layout, False
        self.values: list[Any]
        #: Keys that no rule reads, by node and group.
        self.own: dict[tuple[int, str], dict[str, Any]] = {}
        self._plan = layout.memo.get("nesting", lambda: _Plan(layout))
        plain = self._plan.nesting.read(attributes, check)
        self.values, has_own_keys = plain or ([], True)
        if plain is None:
            require_entries("attributes", attributes, len(layout.edges))
            self._read_fields(attributes, check)
            self._read_strengths(attributes)
        if has_own_keys:
            self._read_own_keys(attributes, check)
        if check:
            self._warn_of_unused()
            if layout.dtype != "float64" and not self.traced:
                self._require_range()

    def under_jax(self) -> "Snapshot":
        """The same numbers, for a run inside the user's JAX transformation."""
        twin = copy(self)
        twin.layout = lower(self.layout.edges, self.layout.settings.under_jax())
        return twin

    def with_values(self, values: list[float]) -> "Snapshot":
        """Other numbers in the slots, with the same keys of the user's own."""
        twin = object.__new__(Snapshot)
        vars(twin).update(vars(self), values=values)
        return twin

    def parameters(self) -> Array:
        """The slots as the parameters of one job."""
        return (namespace(self.values) if self.traced else np).array([self.values])

    def nested(self, shape: tuple[int, ...] = (), changed: Changed = Changed()) -> Attributes:  # noqa: B008
        """Attributes with the leading axes `shape`. Slots not `changed` are broadcast."""
        values = self.values
        if self.traced:
            tracers = {slot: value for slot, value in enumerate(values) if is_traced(value)}
            values = [0.0 if slot in tracers else value for slot, value in enumerate(values)]
            given = {slot: changed.table[at] for slot, at in zip(*changed[:2], strict=True)}
            changed = Changed.of(_spread(tracers, shape) | given)
        nested = self._plan.nesting.write((values, self.layout.dtype, shape), changed, _joined)
        for (node, group), own in self.own.items():
            holder = nested[node].setdefault(group, {}) if group else nested[node]
            holder.update(_spread(own, shape))
        return nested

    def _read_fields(self, attributes: Attributes, check: bool) -> None:
        values, matters = self.values, self.layout.matters
        for node, group, key, field, slots in self.layout.places:
            value = (attributes[node].get(group, {}) if group else attributes[node]).get(key, field)
            if value is field:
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
                        f"The two ends of an edge disagree on its strength, {values[slot]} and "
                        f"{strength}. Set both "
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

    def _keep(self, node: int, group: str, values: dict[str, Any], known: Any) -> dict[str, Any]:
        own = {key: _copied(value) for key, value in values.items() if key not in known}
        self.own[node, group] = own
        return own

    def _require_range(self) -> None:
        held = FINITE.in_dtype(self.layout.dtype)
        for slot in np.flatnonzero(np.abs(self.values) > held.high).tolist():
            for name in (name for name, at in self.layout.slot_names.items() if at == slot):
                raise ValueError(f"{name} must be {held.description}, but is {self.values[slot]}.")

    def _warn_of_unused(self) -> None:
        for node, key, slot, default in self._plan.unused:
            if type(value := self.values[slot]) is float and value not in (0.0, default):
                warn(
                    f"{key} has no effect on node {node}, which is an input. "
                    f"Its noise is 1/precision; set {key} on a parent."
                )
        for node, mean, expected in () if self.traced else self._plan.constants:
            if self.values[expected] not in (1.0, self.values[mean]):
                warn(
                    f"The value of constant node {node} is its mean, {self.values[mean]}. Its "
                    f"expected_mean, {self.values[expected]}, has no effect. Set both alike."
                )


def require_entries(argument: str, attributes: Attributes, n_nodes: int) -> None:
    """Refuse what does not hold a dict for each node."""
    for node in range(-1, n_nodes):
        if node not in attributes:
            raise ValueError(f"{argument} has no entry for node {node}, which edges has.")
        own = attributes[node]
        if not isinstance(own, Mapping) or not isinstance(own.get("temp", {}), Mapping):
            raise TypeError(f"{argument}[{node}] must be a dict, as must its entry 'temp'.")


def _joined(table: Sequence[Array], columns: list[int | None], elements: list[Array]) -> Array:
    """A vector's elements on the last axis; without a copy, if they stand side by side."""
    first = columns[0] or 0
    if isinstance(table, np.ndarray) and columns == list(range(first, first + len(columns))):
        return np.moveaxis(table[first : first + len(columns)], 0, -1)
    return namespace(elements).stack(elements, axis=-1)


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return copy(value) if isinstance(value, np.ndarray | list) else value


def _spread(value: Any, shape: tuple[int, ...]) -> Any:
    """`value` with the leading axes `shape`. Text and objects stay as they are."""
    if isinstance(value, dict):
        return {key: _spread(item, shape) for key, item in value.items()}
    if not shape:
        return _copied(value)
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
