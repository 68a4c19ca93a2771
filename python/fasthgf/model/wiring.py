"""Runs the core's programs on nested attributes, between which users' own steps can run."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from fasthgf import backends
from fasthgf._core import Program
from fasthgf.caching import Memo
from fasthgf.checks import Array, is_traced, namespace, numbers
from fasthgf.model.editing import functions_of
from fasthgf.model.layout import Layout, Settings, coupling_program, lower
from fasthgf.tracing import Untraceable
from fasthgf.typing import Attributes, Edges

#: The node, the group, the key and, in a vector, the element.
Path = tuple[int, str, str, int | None]

_wirings = Memo(16)


class Wiring:
    """A layout, with the coupling functions that only JAX can call."""

    def __init__(self, edges: Edges, settings: Settings) -> None:
        #: As the user gave them, with any fields of their own.
        self.edges = edges
        self.functions: list[Callable[[Any], Any]] = []
        #: Why only JAX can run this network, if that is so.
        self.needs_jax: str | None = None
        try:
            self.layout: Layout = lower(edges, settings)
        except Untraceable:
            if find_spec("jax") is None:
                raise
            self.layout = lower([self._with_stand_ins(own, settings) for own in edges], settings)

    @staticmethod
    def of(edges: Edges, settings: Settings) -> "Wiring":
        """Coupling functions are traced once for each tuple of edges."""
        edges = tuple(edges)
        return _wirings.get((id(edges), settings), lambda: Wiring(edges, settings))

    def evaluate(
        self,
        program: Program,
        attributes: Attributes,
        extra: Sequence[Array] = (),
        side: str = "children",
    ) -> list[Array]:
        """The outputs of a program whose inputs are the slots, then `extra`.

        `side` says which of an edge's two strengths to read.
        """
        read = self.layout.memo.get(
            ("read", program), lambda: _slots_read(program, self.layout.size)
        )
        inputs: list[Any] = [*[0.0] * self.layout.size, *extra]
        paths = self._paths[side]
        for slot in read:
            inputs[slot] = _read(attributes, paths[slot])
        if not self.functions and not is_traced(inputs):
            return program(inputs)
        backends.load("jax")
        from fasthgf.backends.jax import foreign

        return foreign.evaluate(program, inputs, self.functions)

    def read(self, attributes: Attributes, slots: Iterable[int]) -> list[Array]:
        return [_read(attributes, self._paths["children"][slot]) for slot in slots]

    def written(
        self, attributes: Attributes, slots: Iterable[int], values: Sequence[Array]
    ) -> Attributes:
        """A copy of `attributes` with new values in some slots."""
        attributes = copied(attributes)
        vectors: dict[tuple[int, str, str], list[Array]] = {}
        for slot, value in zip(slots, values, strict=True):
            for node, group, key, element in {paths[slot] for paths in self._paths.values()}:
                holder = _holder(attributes, node, group)
                if element is None:
                    holder[key] = value
                    continue
                if (node, group, key) not in vectors:
                    vectors[node, group, key] = list(numbers(key, holder[key]).reshape(-1))
                vectors[node, group, key][element] = value
        for (node, group, key), elements in vectors.items():
            _holder(attributes, node, group)[key] = namespace(elements).array(elements)
        return attributes

    @cached_property
    def _paths(self) -> dict[str, dict[int, Path]]:
        """Where each slot is, with strengths taken from the lists of "parents" or of "children"."""
        fields: dict[int, Path] = {
            slot: (node, group, key, element if field.is_vector else None)
            for node, group, key, field, slots in self.layout.places
            for element, slot in enumerate(slots)
        }
        paths = {"parents": fields, "children": fields.copy()}
        for node, key, edge_slots in self.layout.strengths:
            for element, slot in enumerate(edge_slots):
                paths[key.rpartition("_")[2]][slot] = node, "", key, element
        return paths

    def _with_stand_ins(self, lists: Any, settings: Settings) -> Any:
        from fasthgf.backends.jax import foreign

        programs = []
        for function in functions_of(lists):
            try:
                programs.append(coupling_program(function, settings.dtype))
            except Untraceable as error:
                if not callable(function) or not foreign.can_call(function):
                    raise
                programs.append(foreign.stand_in(len(self.functions), settings.dtype))
                self.functions.append(function)
                self.needs_jax = f"a function that only JAX can run. {str(error).rstrip('.')}"
        return lists._replace(coupling_fn=tuple(programs) or (None,))


def copied(attributes: Any) -> Any:
    """New dictionaries with the same values, which a step may then assign to."""
    return {key: copied(item) if type(item) is dict else item for key, item in attributes.items()}


def _holder(attributes: Attributes, node: int, group: str) -> dict[str, Any]:
    return attributes[node][group] if group else attributes[node]


def _read(attributes: Attributes, path: Path) -> Array:
    node, group, key, element = path
    try:
        value = _holder(attributes, node, group)[key]
    except KeyError:
        raise ValueError(
            f"attributes[{node}] lacks {key!r}, which the node's updates read."
        ) from None
    if isinstance(value, float):
        return value
    array = numbers(f"{key} of node {node}", value)
    if element is None and array.size != 1:
        raise ValueError(f"{key} of node {node} must be one number, but has shape {array.shape}.")
    return array.reshape(()) if element is None else array.reshape(-1)[element]


def _slots_read(program: Program, slots: int) -> list[int]:
    return [int(index) for name, _, index in program.ops if name == "input" and index < slots]
