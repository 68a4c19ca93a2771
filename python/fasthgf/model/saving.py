"""A network as a JSON description and named arrays, and back."""

import math
import pickle
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fasthgf._core import Program
from fasthgf.checks import Array, is_traced
from fasthgf.model.editing import functions_of
from fasthgf.model.kinds import KIND_NAMES, NODE_TYPES, STRENGTHS
from fasthgf.model.layout import RecordedFunction, coupling_program
from fasthgf.storage import Arrays
from fasthgf.tracing import Untraceable
from fasthgf.typing import AdjacencyLists, CouplingFunction, Edges, NodeType

USE_PICKLE = "A saved file holds no Python code or objects; use pickle for this network."


@dataclass
class Codec:
    """Turns nested values into JSON and back. An object with one key stands for what JSON lacks."""

    arrays: Arrays = field(default_factory=dict)

    def encode(self, value: Any, place: str) -> Any:
        """`place` names the value in errors, and its arrays in the file."""
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"float": str(float(value))}
        if value is None or isinstance(value, str | int):
            return value
        if type(value) in (list, tuple):
            items = [self.encode(item, f"{place}[{at}]") for at, item in enumerate(value)]
            return items if type(value) is list else {"tuple": items}
        if type(value) is dict:
            pairs = [
                [self.encode(key, place), self.encode(item, f"{place}[{key!r}]")]
                for key, item in value.items()
            ]
            return {"dict": pairs}
        if isinstance(value, Program):
            return {"program": self.encode(value.__getnewargs__(), place)}
        if isinstance(value, RecordedFunction):
            return {"function": [value.__name__, self.encode(value.program, place)]}
        if is_traced(value):
            raise TypeError(
                f"Cannot save {place}, which is a JAX tracer. Save outside the transformation."
            )
        if hasattr(value, "__array_namespace__") and not isinstance(value, np.ma.MaskedArray):
            kind, size = getattr(value.dtype, "kind", "?"), value.dtype.itemsize
            if (kind in "fiub" and size <= 8) or kind == "U":
                return self._encode_array(value, place)
        raise TypeError(f"Cannot save {place}, which is {value!r:.60}. {USE_PICKLE}")

    def _encode_array(self, value: Array, place: str) -> Any:
        array = np.asarray(value)
        if isinstance(value, np.generic):
            return {"scalar": [array.dtype.name, self.encode(array.item(), place)]}
        if array.dtype.kind == "U":
            return {"text": [array.shape, array.reshape(-1).tolist()]}
        # An axis along which the array was broadcast is stored once.
        once = array[(..., *(slice(None if stride else 1) for stride in array.strides))]
        self.arrays[place] = once.astype(once.dtype.newbyteorder("="), copy=False)
        return {"array": [place, array.shape]}

    def decode(self, encoded: Any) -> Any:
        match encoded:
            case list():
                return [self.decode(item) for item in encoded]
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"array": [name, shape]}:
                array = self.arrays[name]
                return array if list(array.shape) == shape else np.broadcast_to(array, shape)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"float": text}:
                return float(text)
            case {"scalar": [dtype, number]}:
                return np.dtype(dtype).type(self.decode(number))
            case {"text": [shape, texts]}:
                return np.array(texts, str).reshape(shape)
            case {"program": arguments}:
                return Program(*self.decode(arguments))
            case {"function": [name, program]}:
                return RecordedFunction(name, self.decode(program))
            case dict():
                raise ValueError(f"it holds a value of the unknown type {list(encoded)}.")
        return encoded


def describe_edges(edges: Edges, dtype: str, codec: Codec) -> list[Any]:
    described = []
    for node, lists in enumerate(edges):
        if len(lists) != len(AdjacencyLists._fields):
            raise TypeError(
                f"Cannot save edges[{node}], which has fields of your own. {USE_PICKLE}"
            )
        try:
            functions = [_recorded(function, dtype) for function in functions_of(lists)]
        except Untraceable as error:
            raise ValueError(f"Cannot save node {node}. {error} {USE_PICKLE}") from error
        options = dict(getattr(lists.node_type, "options", ()))
        described.append(
            {
                "kind": KIND_NAMES[int(lists.node_type)],
                "options": {name: codec.encode(value, name) for name, value in options.items()},
                **{side: list(map(int, getattr(lists, side) or ())) for side in STRENGTHS},
                "coupling_fn": codec.encode(functions, "coupling_fn"),
            }
        )
    return described


def edges_from(described: list[Any], codec: Codec) -> Edges:
    def lists(node: dict[str, Any]) -> AdjacencyLists:
        code = NODE_TYPES[node["kind"]]
        options = tuple((name, codec.decode(value)) for name, value in node["options"].items())
        neighbours = (tuple(node[side]) or None for side in STRENGTHS)
        functions = tuple(codec.decode(node["coupling_fn"])) or (None,)
        return AdjacencyLists._make(
            (NodeType(code, options) if options else code, *neighbours, functions)
        )

    return tuple(map(lists, described))


def picklable(lists: AdjacencyLists, dtype: str) -> AdjacencyLists:
    """With a recording in place of each coupling function that pickle refuses, such as a lambda."""

    def substitute(function: CouplingFunction) -> CouplingFunction:
        try:
            pickle.dumps(function)
        except (pickle.PicklingError, AttributeError, TypeError):
            try:
                return _recorded(function, dtype)
            except Untraceable:
                pass
        return function

    if not any(map(callable, lists.coupling_fn or ())):
        return lists
    return lists._replace(coupling_fn=tuple(map(substitute, lists.coupling_fn)))


def _recorded(function: CouplingFunction, dtype: str) -> CouplingFunction:
    program = coupling_program(function, dtype) if callable(function) else None
    return (
        RecordedFunction(getattr(function, "__name__", "function"), program)
        if program
        else function
    )
