"""The kinds that take options, and the parents that they bring with them."""

from collections.abc import Callable
from math import log
from typing import Any

import numpy as np

from fasthgf import _core
from fasthgf.checks import is_traced, namespace, one_of, warn, whole_number
from fasthgf.model.editing import Editor
from fasthgf.model.kinds import BINARY, CATEGORICAL, CLUSTERING, CONTINUOUS, EXPONENTIAL, kind_of
from fasthgf.tracing import Untraceable, trace
from fasthgf.typing import NodeType

#: The levels of the HGF above each statistic.
_LEVELS = {"generalised-filtering": 0, "hgf-1": 1, "hgf-2": 2, "hgf-3": 3}


class Arguments:
    """The attributes given for a node, as keywords and in `node_parameters`, among them options."""

    def __init__(self, editor: Editor, keywords: dict[str, Any], own: dict[str, Any]) -> None:
        self.editor, self.keywords, self.own = editor, dict(keywords), dict(own)

    def take(self, option: str, default: Any = None) -> Any:
        return self.own.pop(option, self.keywords.pop(option, default))

    def add(self, node_type: NodeType, size: str) -> int:
        """Add a node, whose attribute `size` shows the option of that name."""
        node = self.editor.add_node(node_type, self.keywords, self.own)
        self.editor.attributes[node][size] = dict(node_type.options)[size]
        return node


def _add_parent(editor: Editor, child: int, coupling: str, kind: int, **attributes: Any) -> int:
    parent = editor.add_node(kind, attributes)
    editor.link(coupling, parent, child)
    return parent


def add_exponential(given: Arguments, count: int) -> list[int]:
    """The filters, then any HGFs that drive them, the last filter's first."""
    learning = one_of("learning", given.take("learning", "generalised-filtering"), _LEVELS)
    node_type = NodeType(EXPONENTIAL, (("learning", learning), *_family(given).items()))
    editor, nodes = given.editor, [given.add(node_type, "dimension") for _ in range(count)]
    if nodes and ("xis" in given.keywords or "xis" in given.own):
        _warn_if_impossible(node_type, editor.attributes[nodes[0]]["xis"], nodes[0])
    for node in reversed(nodes if _LEVELS[learning] else []):
        for statistic in editor.attributes[node]["xis"]:
            carrier = _add_parent(editor, node, "value", CONTINUOUS)
            top = _add_parent(editor, carrier, "value", CONTINUOUS, mean=statistic)
            for _ in range(_LEVELS[learning] - 1):
                top = _add_parent(editor, top, "volatility", CONTINUOUS)
    return nodes


def _family(given: Arguments) -> dict[str, Any]:
    name, statistics = given.take("distribution"), given.take("sufficient_statistics")
    dimension = given.take("n_categories", 1) if name == "categorical" else 1
    dimension = whole_number("dimension", given.take("dimension", dimension), 1)
    density, support = given.take("log_density"), given.take("support")
    options: dict[str, Any] = {"dimension": dimension}
    if density is False:
        density, options["without_density"] = None, 1
    if statistics is None:
        if density is not None or support is not None:
            raise ValueError(
                "log_density and support go with sufficient_statistics. Give that too."
            )
        known = _core.Kind.distributions()
        name = one_of("distribution", "normal" if name is None else name, known)
        return {**options, "distribution": name}
    if name is not None:
        raise ValueError("Give either distribution or sufficient_statistics, not both.")
    program = _traced("sufficient_statistics", statistics, dimension)
    options["sufficient_statistics"] = program
    if density is not None:
        if "xis" not in given.keywords and "xis" not in given.own:
            raise ValueError("log_density needs the statistics to start from. Give them as xis.")
        options["log_density"] = _traced("log_density", density, dimension, len(program.outputs))
    if support is not None:
        options["support"] = _traced("support", support, dimension)
    return options


def _traced(argument: str, function: Any, dimension: int, n_xis: int = 0) -> _core.Program:
    """The program of `function(x)` or, with `n_xis`, of `function(x, xis)`."""
    if not callable(function):
        raise TypeError(f"{argument} must be a function, but is {function!r}.")

    def call(inputs: list[Any]) -> list[Any]:
        stack = namespace(*inputs).stack
        x = inputs[0] if dimension == 1 else stack(inputs[:dimension])
        result = function(x, stack(inputs[dimension:])) if n_xis else function(x)
        return list(result) if isinstance(result, list | tuple) else [result]

    try:
        return trace(call, dimension + n_xis)
    except Untraceable as error:
        name = getattr(function, "__name__", function)
        raise ValueError(f"The {argument} function {name!r} cannot be traced: {error}") from error


def _warn_if_impossible(node_type: NodeType, xis: Any, node: int) -> None:
    described = kind_of(node_type).parameters("float64")
    if described and not is_traced(xis) and np.isnan(described[0](xis.tolist())).any():
        warn(
            f"No distribution of node {node}'s family has xis={xis}, so its first surprises are "
            "infinite. xis are expected statistics: for a normal, (mean, mean**2 + variance)."
        )


def add_categorical(given: Arguments, count: int) -> list[int]:
    """Categorical inputs, each followed by its three levels."""
    size = whole_number("n_categories", given.take("n_categories", 4), 2)
    levels = _binary_levels(size, given.take("binary_parameters"))
    node_type, editor, nodes = NodeType(CATEGORICAL, (("n_categories", size),)), given.editor, []
    for _ in range(count):
        nodes.append(given.add(node_type, "n_categories"))
        binary = [_add_parent(editor, nodes[-1], "value", BINARY, **levels[0]) for _ in range(size)]
        logits = [_add_parent(editor, node, "value", CONTINUOUS, **levels[1]) for node in binary]
        top = editor.add_node(CONTINUOUS, levels[2])
        for node in logits:
            editor.link("volatility", top, node)
    return nodes


def _binary_levels(size: int, overrides: Any) -> list[dict[str, Any]]:
    levels = [
        {"mean": 1 / size, "precision": 1.0},
        {"mean": -log(size - 1), "precision": 1.0, "tonic_volatility": -4.0},
        {"mean": 0.0, "precision": 1.0, "tonic_volatility": -4.0},
    ]
    if overrides is not None and not hasattr(overrides, "items"):
        raise TypeError(f"binary_parameters must be a dict, but is {overrides!r}.")
    known = {f"{key}_{at}": (level, key) for at, level in enumerate(levels, 1) for key in level}
    for name, value in (overrides or {}).items():
        level, key = known[one_of("key of binary_parameters", name, known)]
        level[key] = value
    return levels


def add_clustering(given: Arguments, count: int) -> list[int]:
    """Dirichlet-process inputs, to which the user adds the clusters."""
    size = whole_number("batch_size", given.take("batch_size", 10), 1)
    node_type = NodeType(CLUSTERING, (("batch_size", size),))
    return [given.add(node_type, "batch_size") for _ in range(count)]


#: By `node_type`: the function that adds so many nodes, and returns their indexes.
BUILDERS: dict[int, Callable[[Arguments, int], list[int]]] = {
    EXPONENTIAL: add_exponential,
    CLUSTERING: add_clustering,
    CATEGORICAL: add_categorical,
}
