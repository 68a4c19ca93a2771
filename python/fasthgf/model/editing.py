"""Changes to a network's nodes and edges, each made whole or not at all."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from fasthgf.checks import (
    dictionary,
    is_traced,
    namespace,
    numbers,
    one_of,
    suggestion,
    warn,
    whole_number,
)
from fasthgf.model.kinds import (
    CONSTANT,
    CONTINUOUS,
    MATLAB_NAMES,
    STRENGTHS,
    coupling_names,
    kind_of,
)
from fasthgf.typing import AdjacencyLists, Attributes, CouplingFunction, Edges

#: Each kind of edge, and its two lists in `AdjacencyLists`.
COUPLINGS = {name: (f"{name}_parents", f"{name}_children") for name in ("value", "volatility")}
_FIELDS = {name: at for at, name in enumerate(AdjacencyLists._fields)}


class Editor:
    """Edits `attributes` and `edges` in place, and undoes it all if its `with` block raises."""

    def __init__(self, attributes: Attributes, edges: list[AdjacencyLists]) -> None:
        self.attributes, self.edges = attributes, edges
        self._old_size = len(edges)
        self._before: dict[int, tuple[AdjacencyLists, dict[str, Any]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is not None:
            for node in range(self._old_size, len(self.edges)):
                del self.attributes[node]
            del self.edges[self._old_size :]
            for node, (lists, attributes) in self._before.items():
                self.edges[node] = lists
                self.attributes[node].update(attributes)

    def add_node(
        self, node_type: int, parameters: dict[str, Any], own: dict[str, Any] | None = None
    ) -> int:
        """`parameters` must be attributes of the kind; `own` may be any, and wins."""
        kind, node = kind_of(node_type), len(self.edges)
        attributes = kind.new_attributes()
        for key in parameters:
            if key not in kind.keys:
                hint = suggestion(MATLAB_NAMES.get(key, key), kind.keys)
                raise ValueError(
                    f"A {kind.name} node has no attribute {key!r}. {hint} "
                    "Keys of your own go in node_parameters."
                )
        for key, value in ({**parameters, **own} if own else parameters).items():
            if field := kind.fields.get(key):
                elements = field.elements(value, f"node {node}")
                value = namespace(elements).array(elements) if field.is_vector else elements[0]
            elif key in STRENGTHS.values() and value is not None:
                side = key.replace("_coupling", "")
                raise ValueError(f"Give {key} with its edges, as {side}=(indexes, strengths).")
            elif key == "temp":
                value = attributes.get(key, {}) | dictionary("temp", value)
            elif key not in kind.keys:
                kind.warn_if_misspelt(key, node)
            attributes[key] = value
        self.attributes[node] = attributes
        self.edges.append(AdjacencyLists(node_type, None, None, None, None, (None,)))
        return node

    def link(
        self,
        coupling: str,
        parent: int,
        child: int,
        strength: Any = 1.0,
        function: CouplingFunction = None,
    ) -> None:
        """Add one edge between nodes that exist."""
        parents, children = COUPLINGS[coupling]
        above, below = self.edges[parent], self.edges[child]
        has_parents = above.value_parents or above.volatility_parents
        if (has_parents or parent == child) and (cycle := self._path_upwards(parent, child)):
            shown = " -> ".join(map(str, [parent, *cycle]))
            raise ValueError(
                f"An edge from parent {parent} to child {child} would close the cycle {shown}."
            )
        child_kind = kind_of(below.node_type)
        kind_of(above.node_type).core.check_edge(child_kind.core, coupling, parent, child)
        if parent in (getattr(below, parents) or ()):
            raise ValueError(f"Node {parent} is already a {coupling} parent of node {child}.")
        if child_kind.value_parents == len(below.value_parents or ()):
            raise ValueError(
                f"Node {child} ({child_kind.name}) already has all its "
                f"{len(below.value_parents or ())} value parents, so it cannot take node {parent}."
            )
        if function is not None and (coupling != "value" or above.node_type == CONSTANT):
            warn(
                f"The edge from node {parent} to node {child} is always linear; its coupling_fn is "
                "unused."
            )
            function = None
        self._append(parent, children, child, strength, function)
        self._append(child, parents, parent, strength, None)

    def link_all(
        self, coupling: str, parent_idxs: Any, children_idxs: Any, strengths: Any, functions: Any
    ) -> None:
        """Link every parent to every child, with a strength and a function for all or for each."""
        one_of("kind", coupling, COUPLINGS)
        parents, children = (
            self.indexes("parent_idxs", parent_idxs),
            self.indexes("children_idxs", children_idxs),
        )
        count = len(parents) * len(children)
        each = zip(
            one_or_each(
                "coupling_strengths", strength_list("coupling_strengths", strengths), count
            ),
            one_or_each("coupling_fn", function_list(functions), count),
            strict=True,
        )
        for parent in parents:
            for child in children:
                self.link(coupling, parent, child, *next(each))

    def indexes(self, argument: str, given: Any) -> list[int]:
        """One node index or several, all of nodes that exist."""
        if type(given) is int and 0 <= given < len(self.edges):
            return [given]
        several = np.ndim(given) > 0
        nodes = [whole_number(argument, node) for node in (given if several else (given,))]
        for node in nodes:
            if node >= len(self.edges):
                raise ValueError(
                    f"{argument} names node {node}, which does not exist yet. Add it first."
                )
        return nodes

    def _append(
        self, node: int, side: str, neighbour: int, strength: Any, function: CouplingFunction
    ) -> None:
        lists, attributes, key = self.edges[node], self.attributes[node], STRENGTHS[side]
        if node < self._old_size and node not in self._before:
            self._before[node] = lists, attributes.copy()
        neighbours = getattr(lists, side) or ()
        strengths = [*strength_list(key, attributes[key]), strength] if neighbours else [strength]
        may_be_traced = neighbours or type(strength) is not float
        attributes[key] = (namespace(strengths) if may_be_traced else np).array(strengths)
        fields: list[Any] = list(lists)
        fields[_FIELDS[side]] = (*neighbours, neighbour)
        if side == "value_children":
            fields[_FIELDS["coupling_fn"]] = (*functions_of(lists), function)
        self.edges[node] = tuple.__new__(type(lists), fields)

    def _path_upwards(self, start: int, goal: int) -> list[int]:
        """The nodes from `goal` down to `start`, if `goal` is `start` or one of its ancestors."""
        if start != goal and is_input(self.edges[goal]):
            return []
        child_of: dict[int, int | None] = {start: None}
        pending = [start]
        while pending and goal not in child_of:
            node = pending.pop()
            unseen = [parent for parent in parents_of(self.edges[node]) if parent not in child_of]
            child_of.update(dict.fromkeys(unseen, node))
            pending += unseen
        path = [goal] if goal in child_of else []
        while path and (below := child_of[path[-1]]) is not None:
            path.append(below)
        return path


def parents_of(lists: AdjacencyLists) -> tuple[int, ...]:
    return (*(lists.value_parents or ()), *(lists.volatility_parents or ()))


def is_input(lists: AdjacencyLists) -> bool:
    return not (lists.value_children or lists.volatility_children)


def functions_of(lists: AdjacencyLists) -> list[CouplingFunction]:
    """The function on the edge to each value child."""
    children = lists.value_children
    return (
        one_or_each("coupling_fn", function_list(lists.coupling_fn), len(children))
        if children
        else []
    )


def one_or_each(argument: str, entries: list[Any], count: int) -> list[Any]:
    if len(entries) not in (1, count):
        raise ValueError(
            f"{argument} has {len(entries)} entries for {count} edges. "
            "Give one for all, or one each."
        )
    return entries if len(entries) == count else entries * count


def function_list(functions: Any) -> list[CouplingFunction]:
    entries = list(functions) if isinstance(functions, tuple | list) else [functions]
    for function in entries:
        if function is not None and not callable(function):
            one_of("coupling_fn", function, coupling_names())
    return entries


def strength_list(argument: str, strengths: Any) -> list[Any]:
    """One strength or several, as finite floats or tracers."""
    array = numbers(argument, strengths).reshape(-1)
    if is_traced(array):
        return list(array)
    entries = array.tolist()
    if not all(entry - entry == 0 for entry in entries):
        raise ValueError(f"{argument} must hold finite numbers, but is {strengths!r}.")
    return entries


def _editor_on_copy(attributes: Attributes, edges: Edges) -> Editor:
    return Editor({node: dict(values) for node, values in attributes.items()}, list(edges))


def add_edges(
    attributes: Attributes,
    edges: Edges,
    kind: str = "value",
    parent_idxs: Any = (),
    children_idxs: Any = (),
    coupling_strengths: Any = 1.0,
    coupling_fn: Any = (None,),
) -> tuple[Attributes, Edges]:
    """Link every parent to every child, and return the new attributes and edges."""
    editor = _editor_on_copy(attributes, edges)
    editor.link_all(kind, parent_idxs, children_idxs, coupling_strengths, coupling_fn)
    return editor.attributes, tuple(editor.edges)


def add_parent(
    attributes: Attributes, edges: Edges, index: int, coupling_type: str, mean: Any
) -> tuple[Attributes, Edges]:
    """Append a continuous node as a "value" or "volatility" parent of node `index`."""
    editor = _editor_on_copy(attributes, edges)
    (child,) = editor.indexes("index", index)
    parent = editor.add_node(CONTINUOUS, {"mean": mean, "expected_mean": mean})
    editor.link(one_of("coupling_type", coupling_type, COUPLINGS), parent, child)
    return editor.attributes, tuple(editor.edges)


def remove_node(attributes: Attributes, edges: Edges, index: int) -> tuple[Attributes, Edges]:
    """Drop a node with its edges. Every higher index falls by one."""
    editor = _editor_on_copy(attributes, edges)
    (index,) = editor.indexes("index", index)
    kept, kept_edges = {-1: editor.attributes[-1]}, []
    for node, lists in enumerate(edges):
        if node == index:
            continue
        own, changes = editor.attributes[node], dict[str, Any]()
        for side, key in STRENGTHS.items():
            neighbours = getattr(lists, side) or ()
            staying = [at for at, neighbour in enumerate(neighbours) if neighbour != index]
            changes[side] = (
                tuple(neighbours[at] - (neighbours[at] > index) for at in staying) or None
            )
            if len(staying) < len(neighbours):
                own[key] = numbers(key, own[key])[np.array(staying)] if staying else None
            if side == "value_children":
                functions = functions_of(lists)
                changes["coupling_fn"] = tuple(functions[at] for at in staying) or (None,)
        kept[node - (node > index)] = own
        kept_edges.append(lists._replace(**changes))
    return kept, tuple(kept_edges)


def get_input_idxs(edges: Sequence[AdjacencyLists]) -> tuple[int, ...]:
    """The nodes without children, in increasing order."""
    return tuple(node for node, lists in enumerate(edges) if is_input(lists))


def list_branches(node_idxs: Sequence[int], edges: Edges) -> list[int]:
    """Each given node and then, depth first, every parent all of whose children are listed."""
    listed: dict[int, None] = {}

    def ready(nodes: Sequence[int]) -> Iterator[int]:
        for node in nodes:
            children = (
                *(edges[node].value_children or ()),
                *(edges[node].volatility_children or ()),
            )
            if all(child in listed for child in children):
                yield node

    pending = [iter(Editor({}, list(edges)).indexes("node_idxs", node_idxs))]
    while pending:
        node = next(pending[-1], None)
        if node is None:
            pending.pop()
        elif node not in listed:
            listed[node] = None
            pending.append(ready(parents_of(edges[node])))
    return list(listed)
