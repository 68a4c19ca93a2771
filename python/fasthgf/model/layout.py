"""Lowers a network's edges to the core's graph, and says which slot holds each attribute."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from fasthgf import _core
from fasthgf.caching import Memo
from fasthgf.checks import Array, dtype_name, numbers, one_of
from fasthgf.fields import Field
from fasthgf.model.editing import COUPLINGS, functions_of, get_input_idxs
from fasthgf.model.kinds import CLUSTERING, CONSTANT, SHARED_FIELDS, STRENGTHS, kind_of
from fasthgf.tracing import Untraceable, trace
from fasthgf.typing import AdjacencyLists, CouplingFunction, Edges

SCHEMES = _core.Graph.schemes()


class Settings(NamedTuple):
    """The options of a network that shape its equations."""

    volatility_updates: str
    mean_field_updates: bool
    max_posterior_precision: float
    dtype: str

    def checked(self) -> "Settings":
        scheme, mean_field, cap, dtype = self
        if mean_field not in (True, False):
            raise TypeError(f"mean_field_updates must be True or False, but is {mean_field!r}.")
        if type(cap) is not float:
            cap = numbers("max_posterior_precision", cap)
            cap = cap.item() if cap.size == 1 else cap.tolist()
        if type(cap) is not float or not cap > 0:
            raise ValueError(f"max_posterior_precision must be one number above 0, but is {cap}.")
        return Settings(
            one_of("volatility_updates", scheme, SCHEMES), bool(mean_field), cap, dtype_name(dtype)
        )

    def under_jax(self) -> "Settings":
        """In the precision that JAX computes in now, which sets the overflow guards."""
        from fasthgf.backends.jax.replay import precision

        return self._replace(dtype=precision(self.dtype))


class Place(NamedTuple):
    """An attribute, at `attributes[node][group][key]` or `attributes[node][key]`."""

    node: int
    group: str
    key: str
    field: Field
    slots: range


class Layout:
    """Everything about a network that does not depend on its numbers.

    The slots are the shared fields, each node's fields in turn, then each edge's strength.
    """

    def __init__(self, edges: Edges, settings: Settings) -> None:
        self.edges, self.settings, self.dtype = edges, settings, settings.dtype
        self.kinds = [kind_of(lists.node_type) for lists in edges]
        self.inputs = get_input_idxs(edges)
        #: The Dirichlet-process nodes.
        self.clustering = [node for node in self.inputs if edges[node].node_type == CLUSTERING]
        self.places: list[Place] = []
        self.size = 0
        for node, fields in [
            (-1, SHARED_FIELDS),
            *enumerate(list(kind.fields.values()) for kind in self.kinds),
        ]:
            for field in fields:
                group, _, key = field.name.rpartition(".")
                self.places.append(
                    Place(node, group, key, field, range(self.size, self.size + len(field.default)))
                )
                self.size += len(field.default)

        links = _links(edges, self.dtype)
        #: The slot of each edge's strength, by parent, child and kind of coupling.
        self.edge_slots = {link[:3]: self.size + at for at, link in enumerate(links)}
        self.size += len(links)
        self.graph = _core.Graph([kind.core for kind in self.kinds], links, *settings)
        #: For each list of strengths: the node, the attribute and the slots.
        self.strengths = self._strength_lists()
        usage = self.graph.usage()
        #: By slot: whether its first value matters, as a parameter or as an initial belief.
        self.matters = [read for read, _ in usage]
        self.written = [slot for slot, (_, written) in enumerate(usage) if written]
        self.parameter_slots = [
            slot for slot, (read, written) in enumerate(usage) if read and not written
        ]
        #: What has been recorded or compiled for this layout.
        self.memo = Memo()

    def __reduce__(self) -> tuple[type, tuple[Edges, Settings]]:
        return Layout, (self.edges, self.settings)

    @cached_property
    def named(self) -> dict[str, Place]:
        """Each node's attributes, as `x_<node>_<attribute>`."""
        return {f"x_{place.node}_{place.key}": place for place in self.places if place.node >= 0}

    @cached_property
    def slot_names(self) -> dict[str, int]:
        """The slot that each name of a number stands for; vectors have a name per element."""
        names = {}
        for name, place in self.named.items():
            for element, slot in enumerate(place.slots):
                names[f"{name}_{element}" if place.field.is_vector else name] = slot
        for (parent, child, coupling), slot in self.edge_slots.items():
            names[f"x_{parent}_{coupling}_coupling_{child}"] = slot
        return names

    @cached_property
    def defaults(self) -> list[float]:
        of_nodes = [value for place in self.places for value in place.field.default]
        return of_nodes + [1.0] * len(self.edge_slots)

    def _strength_lists(self) -> list[tuple[int, str, list[int]]]:
        found = []
        for node, lists in enumerate(self.edges):
            for side, key in STRENGTHS.items():
                coupling, _, relation = side.partition("_")
                others = getattr(lists, side) or ()
                pairs = [(node, at) if relation == "children" else (at, node) for at in others]
                slots = [self.edge_slots[above, below, coupling] for above, below in pairs]
                if slots:
                    found.append((node, key, slots))
        return found


def _links(edges: Edges, dtype: str) -> list[tuple[int, int, str, _core.Program | None]]:
    links, from_children = [], set()
    for node, lists in enumerate(edges):
        programs = [
            None if lists.node_type == CONSTANT else coupling_program(function, dtype)
            for function in functions_of(lists)
        ]
        links += [
            (node, child, "value", program)
            for child, program in zip(lists.value_children or (), programs, strict=True)
        ]
        links += [(node, child, "volatility", None) for child in lists.volatility_children or ()]
        for coupling in COUPLINGS:
            from_children |= {
                (parent, node, coupling) for parent in getattr(lists, f"{coupling}_parents") or ()
            }
    for parent, child, coupling in from_children ^ {link[:3] for link in links}:
        raise ValueError(
            f"The {coupling} edge from parent {parent} to child {child} is listed at one end only. "
            "List it in the edges of both nodes, or use add_edges."
        )
    return links


class RecordedFunction:
    """A coupling function that is known by its program alone, as one from a file is."""

    def __init__(self, name: str, program: _core.Program) -> None:
        self.__name__, self.program = name, program

    def __call__(self, x: Any) -> Array:
        values = numbers("x", x).astype(self.program.dtype)
        return _core.Elementwise(self.program)([values.reshape(-1)])[0].reshape(values.shape)[()]

    def __repr__(self) -> str:
        return f"<recorded function {self.__name__}>"


def coupling_program(function: CouplingFunction, dtype: str) -> _core.Program | None:
    if isinstance(function, str):
        return _core.Program.function(dtype, function)
    if isinstance(function, RecordedFunction):
        return function.program
    if function is None or isinstance(function, _core.Program):
        return function
    try:
        return trace(lambda inputs: [function(inputs[0])], 1, dtype)
    except Untraceable as error:
        name = getattr(function, "__name__", function)
        raise Untraceable(f"The coupling function {name!r} cannot be traced: {error}") from error


_layouts = Memo(64)


def lower(edges: Sequence[AdjacencyLists], settings: Settings) -> Layout:
    """The layout of these edges. Python coupling functions are traced on every call."""
    if not edges:
        raise ValueError("The network has no nodes. Add some with add_nodes().")
    plain = tuple([_plain(lists, settings.dtype) for lists in edges])
    options = tuple([getattr(lists[0], "options", ()) for lists in edges])
    return _layouts.get((plain, options, settings), lambda: Layout(plain, settings))


def _plain(lists: AdjacencyLists, dtype: str) -> AdjacencyLists:
    """Without the user's extra fields, and with programs for functions."""
    if type(lists) is AdjacencyLists and lists.coupling_fn == (None,):
        return lists
    neighbours = (tuple(getattr(lists, side) or ()) or None for side in STRENGTHS)
    functions = tuple(coupling_program(function, dtype) for function in functions_of(lists))
    return AdjacencyLists._make((lists.node_type, *neighbours, functions or (None,)))
