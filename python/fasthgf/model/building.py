"""What `Network.add_nodes` does with its arguments."""

from typing import Any

import numpy as np

from fasthgf.checks import one_of, require_memory, warn
from fasthgf.model.composites import BUILDERS, Arguments
from fasthgf.model.editing import Editor, function_list, one_or_each, strength_list
from fasthgf.model.kinds import CONSTANT, NODE_TYPES

_NODE_BYTES = 1000
#: The arguments that name neighbours, with the kind of edge and whether the new node is its parent.
_LINKS = (
    ("value_children", "value", True),
    ("value_parents", "value", False),
    ("volatility_children", "volatility", True),
    ("volatility_parents", "volatility", False),
)


def add_nodes(
    editor: Editor,
    kind: str,
    count: int,
    parameters: dict[str, Any],
    own: dict[str, Any],
    links: tuple[Any, ...],
    coupling_fn: Any,
) -> None:
    """Add `count` equal nodes. `links` holds what the user gave for each of `_LINKS`."""
    node_type = NODE_TYPES[one_of("kind", kind, NODE_TYPES)]
    require_memory(_NODE_BYTES * count, "Add fewer nodes.")
    if node_type == CONSTANT:
        # A constant's value may be given under either name.
        given = {**parameters, **own}
        value = given.get("mean", given.get("expected_mean", 1.0))
        own = {**own, "mean": value, "expected_mean": value}
    functions = function_list(coupling_fn)
    if links[0] is None and any(functions):
        warn("coupling_fn is unused: it goes with value_children, and these nodes have none.")
    if node_type in BUILDERS:
        nodes = BUILDERS[node_type](Arguments(editor, parameters, own), count)
    else:
        nodes = [editor.add_node(node_type, parameters, own) for _ in range(count)]
    for (argument, coupling, is_parent), given in zip(_LINKS, links, strict=True):
        if given is None:
            continue
        each = _neighbours(
            editor, argument, given, functions if argument == "value_children" else [None]
        )
        for node in nodes:
            for neighbour, strength, function in each:
                parent, child = (node, neighbour) if is_parent else (neighbour, node)
                editor.link(coupling, parent, child, strength, function)


def _neighbours(
    editor: Editor, argument: str, given: Any, functions: list[Any]
) -> list[tuple[int, Any, Any]]:
    """Each neighbour, with the strength and the function of its edge."""
    if not isinstance(given, tuple):
        nodes = editor.indexes(argument, given)
        strengths = [1.0] * len(nodes)
    elif len(given) == 2 and np.ndim(given[0]) == 1:
        nodes = editor.indexes(argument, given[0])
        strengths = strength_list(f"The strengths of {argument}", given[1])
    else:
        raise ValueError(
            f"{argument}={given!r} is a tuple, which must be (indexes, strengths), as in "
            "([0, 1], [1.0, 0.5]). For several nodes at strength 1, give a list, as in [0, 1]."
        )
    if len(nodes) != len(strengths):
        raise ValueError(f"{argument} has {len(nodes)} indexes but {len(strengths)} strengths.")
    functions = one_or_each("coupling_fn", functions, len(nodes))
    return list(zip(nodes, strengths, functions, strict=True))
