"""What all figures share: colours that survive greyscale, labels, legends and panels."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from fasthgf import _core
from fasthgf.checks import whole_number
from fasthgf.typing import Filtered

#: Okabe and Ito's colours, dark ones first.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
INK, GREY = "#222222", "#888888"
LINE_STYLES = ("-", "--", ":", "-.")

#: More panels than this cannot be read.
MAX_PANELS = 40

_KINDS = {code: name.removesuffix("-state") for name, code in _core.Kind.node_types()}


def literal(text: object) -> str:
    """A user's text as a label, with no dollar sign read as mathematics."""
    return str(text).replace("$", r"\$")


def kind_name(network: Filtered, node: int) -> str:
    """Such as "binary" or "continuous"."""
    return _KINDS[int(network.edges[node].node_type)]


def node_label(network: Filtered, node: int) -> str:
    """The node's name if it has one, else its index."""
    name = network.attributes[node].get("name")
    return f"Node {node}" if name is None else literal(name)


def panels(
    heights: Sequence[float], figsize: tuple[float, float] | None = None, axs: Any = None
) -> Any:
    """A column of axes that share their horizontal axis, or the user's `axs` as a flat array."""
    if axs is not None:
        axs = np.ravel(axs)
        if len(axs) < len(heights):
            raise ValueError(f"This figure needs {len(heights)} axes, but axs has {len(axs)}.")
        return axs
    if len(heights) > MAX_PANELS:
        raise ValueError(
            f"A figure holds at most {MAX_PANELS} panels, not {len(heights)}. "
            "Choose some with plot_nodes."
        )
    size = figsize or (10.0, 0.7 + 1.8 * sum(heights))
    _, grid = plt.subplots(
        len(heights),
        figsize=size,
        sharex=True,
        squeeze=False,
        height_ratios=heights,
        layout="constrained",
    )
    return grid[:, 0]


def finish(ax: Axes) -> None:
    """Drop the frame, and put any legend beside the data."""
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", bbox_to_anchor=(1.0, 1.0), frameon=False, fontsize="small")


def chosen_nodes(network: Filtered, node_idxs: Any = None) -> list[int]:
    """Those that the user names, or else all but the constants, with the inputs last."""
    count = len(network.edges)
    if node_idxs is None:
        nodes = [node for node in range(count) if kind_name(network, node) != "constant"]
        return sorted(nodes, key=lambda node: (node in network.input_idxs, -node))
    nodes = [whole_number("node_idxs", node) for node in np.ravel(node_idxs)]
    if not nodes or max(nodes) >= count:
        raise ValueError(f"node_idxs must name some of the {count} nodes, but is {node_idxs!r}.")
    return nodes


def takes_data(network: Filtered, node: int) -> bool:
    return node in network.input_idxs or kind_name(network, node) == "binary"


def title(ax: Axes, network: Filtered, node: int) -> None:
    """Label a node's panel."""
    kind = kind_name(network, node)
    text = f"{node_label(network, node)}: {kind}" + " input" * takes_data(network, node)
    ax.set_title(text, loc="left", fontsize="medium")
    ax.set_ylabel("Probability" if kind == "binary" else "Value")


def line_look(at: int) -> dict[str, Any]:
    """A colour and a dash for each of several lines."""
    return {"color": COLOURS[at % len(COLOURS)], "linestyle": LINE_STYLES[at % len(LINE_STYLES)]}
