"""A diagram of a network: its nodes, their parameters and the edges between them."""

from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from fasthgf.checks import one_of
from fasthgf.plots.style import BLUE, INK, RED, kind_name, literal, node_label
from fasthgf.typing import Filtered

_EDGE_STYLES: dict[str, tuple[str, Any]] = {"value": (BLUE, "-"), "volatility": (RED, "--")}
_MARKERS = {"continuous": "o", "binary": "s", "constant": "D", "categorical": "p", "ef": "h"}
_INPUT_FILL = "#D9D9D9"

#: Attributes that runs overwrite before they read them, or that are shown elsewhere.
_HIDDEN = {"expected_mean", "expected_precision", "observed", "kl_divergence", "surprise", "name"}
#: Attributes that say nothing at these values.
_NEUTRAL = {"tonic_drift": 0, "autoconnection_strength": 1}

#: Inches for a node with its text, and for a node alone.
_FULL_CELL, _BARE_CELL = np.array([2.1, 1.45]), np.array([0.55, 0.8])
_LARGEST_FIGURE = np.array([24.0, 20.0])


class _Edge(NamedTuple):
    parent: int
    child: int
    coupling: str
    label: str
    #: Whether it is a volatility edge between nodes that also have a value edge.
    doubles: bool


def plot_network(
    network: Filtered,
    backend: str | None = None,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the nodes, with the inputs at the bottom and an arrow from each parent to its child.

    A network too large for its text to be read shows indexes and edges alone.

    Args:
        network: The network, which need not have run.
        backend: "graphviz" and "networkx" are accepted, and change nothing: Matplotlib draws.
        figsize: The size of a new figure, in inches.
        ax: Axes to draw on instead.
    """
    one_of("backend", backend or "matplotlib", ("matplotlib", "graphviz", "networkx"))
    if not network.edges:
        raise ValueError("The network has no nodes. Add some with add_nodes().")
    edges = list(_edges(network))
    places = _places(len(network.edges), edges)
    extent = np.ptp(places, axis=0) + 1
    detailed = bool((extent * _FULL_CELL <= _LARGEST_FIGURE).all())
    cell = _FULL_CELL if detailed else np.minimum(_BARE_CELL, _LARGEST_FIGURE / extent)
    if ax is None:
        width, height = np.maximum(extent * cell, (3.0, 1.5)) + np.array([1.9, 0.2])
        _, ax = plt.subplots(figsize=figsize or (width, height), layout="constrained")
    diameter = min(28.0, 45 * cell.min())
    for edge in edges:
        _draw_edge(ax, edge, places, cell, diameter, detailed)
    for node, place in enumerate(places):
        _draw_node(ax, network, node, place, diameter, detailed)
    (left, bottom), (right, top) = places.min(axis=0), places.max(axis=0)
    ax.set(xlim=(left - 0.4, right + 0.8), ylim=(bottom - 0.5, top + 0.5))
    ax.set_axis_off()
    ax.legend(
        handles=_key(network),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )
    return ax


def _edges(network: Filtered) -> Iterator[_Edge]:
    for parent, lists in enumerate(network.edges):
        for coupling in _EDGE_STYLES:
            children = getattr(lists, f"{coupling}_children") or ()
            strengths = np.ravel(network.attributes[parent][f"{coupling}_coupling_children"])
            for at, child in enumerate(children):
                label = f"{strengths[at]:.3g}"
                function = lists.coupling_fn[at % len(lists.coupling_fn)]
                if coupling == "value" and function is not None:
                    name = (
                        function
                        if isinstance(function, str)
                        else getattr(function, "__name__", "g")
                    )
                    label += f" \N{MULTIPLICATION SIGN} {literal(name.replace('<lambda>', 'g'))}"
                doubles = coupling == "volatility" and child in (lists.value_children or ())
                yield _Edge(parent, child, coupling, label, doubles)


def _places(n_nodes: int, edges: list[_Edge]) -> np.ndarray:
    """Each node one level above its highest child, and over its children where there is room."""
    children: dict[int, list[int]] = {node: [] for node in range(n_nodes)}
    for edge in edges:
        children[edge.parent].append(edge.child)
    places = np.zeros((n_nodes, 2))
    for node in TopologicalSorter(children).static_order():
        places[node, 1] = places[children[node], 1].max(initial=-1) + 1
    for level in np.unique(places[:, 1]):
        nodes = np.flatnonzero(places[:, 1] == level).tolist()
        wanted = np.array([places[children[node], 0].mean() if level else 0.0 for node in nodes])
        order, steps = np.argsort(wanted, kind="stable"), np.arange(len(nodes))
        # Crowded nodes are pushed to the right and to the left; the mean keeps them centred.
        rightwards = np.maximum.accumulate(wanted[order] - steps)
        leftwards = np.minimum.accumulate((wanted[order] - steps)[::-1])[::-1]
        places[np.take(nodes, order), 0] = (rightwards + leftwards) / 2 + steps
    return places


def _draw_edge(
    ax: Axes, edge: _Edge, places: np.ndarray, cell: np.ndarray, diameter: float, labelled: bool
) -> None:
    start, end = places[edge.parent], places[edge.child]
    colour, style = _EDGE_STYLES[edge.coupling]
    # Edges bend round the levels that they skip, and round each other.
    bend = 0.25 * (start[1] - end[1] > 1) + 0.35 * edge.doubles
    gap = diameter / 2 + 1
    arrow = FancyArrowPatch(
        start,
        end,
        arrowstyle="-|>",
        connectionstyle=f"arc3,rad={bend}",
        mutation_scale=diameter / 2,
        shrinkA=gap,
        shrinkB=gap,
        color=colour,
        linestyle=style,
    )
    ax.add_artist(arrow).set_in_layout(False)
    if labelled:
        across, down = (end - start) * cell
        x, y = (start + end) / 2 + np.array([down, -across]) * bend / 2 / cell
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        ax.text(x, y, edge.label, color=colour, size=8, ha="center", va="center", bbox=box)


def _draw_node(
    ax: Axes, network: Filtered, node: int, place: Any, diameter: float, detailed: bool
) -> None:
    kind, lists = kind_name(network, node), network.edges[node]
    is_input = not (lists.value_children or lists.volatility_children)
    ax.add_line(_symbol(place, kind, is_input, diameter))
    if diameter > 10:
        ax.text(
            place[0],
            place[1],
            str(node),
            size=diameter / 2.8,
            ha="center",
            va="center_baseline",
            zorder=4,
        )
    if detailed:
        named = "name" in network.attributes[node]
        lines = [f"{node_label(network, node):.24}"] * named + [kind + " input" * is_input]
        lines += list(_parameters(network.attributes[node], kind, is_input))[:5]
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
        offset = {"xytext": (diameter * 0.75, 0), "textcoords": "offset points"}
        ax.annotate("\n".join(lines), place, size=8, va="center", color=INK, bbox=box, **offset)  # type: ignore[arg-type]


def _parameters(attributes: dict[str, Any], kind: str, is_input: bool) -> Iterator[str]:
    if kind == "binary":
        return
    for key, value in attributes.items():
        if (
            key in _HIDDEN
            or "_coupling_" in key
            or np.shape(value)
            or np.asarray(value).dtype.kind not in "fiu"
        ):
            continue
        if kind == "continuous" and is_input and key not in ("precision", "tonic_drift"):
            continue
        unused = (key == "mean" and is_input) or (key == "precision" and kind == "constant")
        if not unused and value != _NEUTRAL.get(key):
            yield f"{literal(key).replace('_strength', '').replace('_', ' ')} {value:.3g}"


def _symbol(place: Any, kind: str, is_input: bool, size: float, label: str = "") -> Line2D:
    return Line2D(
        place[:1],
        place[1:],
        marker=_MARKERS.get(kind, "8"),
        markersize=size * (0.8 if kind == "constant" else 1),
        markerfacecolor=_INPUT_FILL if is_input else "white",
        markeredgecolor=INK,
        linestyle="",
        label=label,
        zorder=3,
    )


def _key(network: Filtered) -> list[Line2D]:
    kinds = dict.fromkeys(kind_name(network, node) for node in range(len(network.edges)))
    return [
        *(
            Line2D([], [], color=colour, linestyle=style, label=f"{coupling} coupling")
            for coupling, (colour, style) in _EDGE_STYLES.items()
        ),
        *(_symbol((), kind, False, 9, kind) for kind in kinds),
        _symbol((), "continuous", True, 9, "input (shaded)"),
    ]
