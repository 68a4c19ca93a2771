"""Beliefs over time, a panel per node."""

from collections.abc import Sequence
from typing import Any, Protocol, cast

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.axes_grid1 import make_axes_locatable

from fasthgf.checks import Array, whole_number
from fasthgf.plots import style
from fasthgf.plots.families import PANELS, Believing
from fasthgf.plots.timeline import Timeline
from fasthgf.typing import Filtered, recorded

_STRIP_HEIGHT = 0.5


class Tabled(Filtered, Protocol):
    def to_pandas(self) -> Any: ...
    def regressors(self) -> Any: ...


def plot_trajectories(
    network: Tabled,
    ci: bool = True,
    show_surprise: bool = True,
    show_posterior: bool = False,
    show_total_surprise: bool = False,
    figsize: tuple[float, float] | None = None,
    axs: Any = None,
    *,
    responses: Any = None,
    true_probability: Any = None,
    block_edges: Sequence[int] = (),
    show_learning_rate: bool = False,
) -> Any:
    """Draw every node, with the inputs at the bottom. Returns the axes from the top down.

    Args:
        network: One that has run.
        ci: Shade each prediction's 95% interval.
        show_surprise: Add a strip with each input's surprise.
        show_posterior: Draw the posterior means beside the predictions.
        show_total_surprise: Add a strip with the surprise of all nodes together.
        figsize: In inches.
        axs: Axes to draw in, at least one per node.
        responses: A response per trial, drawn with the first input. NaN marks a missed one.
        true_probability: What the first input's prediction aims at, per trial.
        block_edges: The trials at which blocks begin.
        show_learning_rate: Add a strip with each hidden node's learning rate.
    """
    paths, inputs = recorded(network), network.input_idxs
    nodes = style.chosen_nodes(network)
    hidden = sorted(set(nodes) - set(inputs))
    time = Timeline(np.asarray(paths[-1]["time_step"]))
    responses = None if responses is None else time.series("responses", responses)
    truth = None if true_probability is None else time.series("true_probability", true_probability)
    starts = [whole_number("block_edges", trial) for trial in block_edges]
    if any(trial >= len(time.times) for trial in starts):
        raise ValueError(f"block_edges must be trials below {len(time.times)}, but is {starts}.")

    strips = {}
    if show_learning_rate:
        strips["Learning\nrate"] = _columns(network, network.regressors(), hidden, "learning_rate")
    table = network.to_pandas() if show_surprise or show_total_surprise else {}
    if show_surprise:
        strips["Surprise\n(nats)"] = _columns(network, table, inputs, "surprise")
    if show_total_surprise:
        strips["Total\nsurprise"] = {"All nodes": table["total_surprise"]}

    axs = _draw(network, time, nodes, strips, ci, show_posterior, style.BLUE, figsize, axs)
    first_input = axs[len(nodes) - 1]
    if truth is not None:
        time.line(
            first_input, truth, color=style.INK, linestyle="--", linewidth=1.0, label="True value"
        )
    if responses is not None:
        _responses(first_input, time, responses, style.kind_name(network, inputs[0]) == "binary")
    for ax in axs:
        for trial in starts:
            ax.axvline(time.times[trial], color=style.GREY, linewidth=0.8, linestyle=":")
        style.finish(ax)
    return axs


def plot_nodes(
    network: Tabled,
    node_idxs: int | Sequence[int],
    ci: bool = True,
    show_surprise: bool = True,
    show_posterior: bool = False,
    figsize: tuple[float, float] | None = None,
    color: Any = None,
    axs: Any = None,
) -> Any:
    """Draw the chosen nodes in the order given, then a strip with their surprise.

    The other arguments are those of `plot_trajectories`.
    """
    paths = recorded(network)
    nodes, strips = style.chosen_nodes(network, node_idxs), {}
    if show_surprise:
        strips["Surprise\n(nats)"] = _columns(network, network.to_pandas(), nodes, "surprise")
    time, colour = (
        Timeline(np.asarray(paths[-1]["time_step"])),
        style.BLUE if color is None else color,
    )
    axs = _draw(network, time, nodes, strips, ci, show_posterior, colour, figsize, axs)
    for ax in axs:
        style.finish(ax)
    return axs


def _columns(network: Filtered, table: Any, nodes: Sequence[int], field: str) -> dict[str, Array]:
    """A field of each node that has it, from the table or else from the node's trajectories."""
    paths = recorded(network)
    found = {node: table.get(f"x_{node}_{field}", paths[node].get(field)) for node in nodes}
    return {
        style.node_label(network, node): path for node, path in found.items() if path is not None
    }


def _draw(
    network: Filtered,
    time: Timeline,
    nodes: list[int],
    strips: dict[str, dict[str, Array]],
    ci: bool,
    show_posterior: bool,
    colour: Any,
    figsize: tuple[float, float] | None,
    given: Any,
) -> Any:
    strips = {label: lines for label, lines in strips.items() if lines}
    heights = [1.0] * len(nodes) + [_STRIP_HEIGHT] * (len(strips) if given is None else 0)
    axs = list(style.panels(heights, figsize, given))[: len(nodes) + len(strips)]
    if missing := len(nodes) + len(strips) - len(axs):
        # Scripts give an axes per node, so the strips take room from the last.
        divider = make_axes_locatable(axs[-1])
        axs[-1].tick_params(labelbottom=False)
        axs += [
            divider.append_axes("bottom", "35%", pad=0.12, sharex=axs[-1]) for _ in range(missing)
        ]
    for ax, node in zip(axs, nodes, strict=False):
        draw_node(ax, time, network, node, ci, show_posterior, colour)
    for ax, (label, lines) in zip(axs[len(nodes) :], strips.items(), strict=True):
        for at, (name, values) in enumerate(lines.items()):
            look = style.line_look(at) if len(lines) > 1 else {"color": style.INK}
            time.line(ax, values, linewidth=0.8, label=name if len(lines) <= 4 else None, **look)
        ax.set_ylabel(label)
    if network.divergence:
        for ax in axs:
            note = f"Diverged at node {network.divergence.node}" if ax is axs[0] else None
            ax.axvline(
                time.times[network.divergence.trial], color=style.RED, linestyle="-.", label=note
            )
    axs[-1].set_xlabel(time.label)
    return np.array(axs, dtype=object)


def draw_node(
    ax: Axes,
    time: Timeline,
    network: Filtered,
    node: int,
    ci: bool,
    show_posterior: bool,
    colour: Any,
) -> None:
    """One node's panel."""
    beliefs, kind = recorded(network)[node], style.kind_name(network, node)
    is_data = style.takes_data(network, node)
    style.title(ax, network, node)
    if kind in PANELS:
        PANELS[kind](ax, time, cast(Believing, network), node, ci, colour)
        if is_data:
            _ticks(ax, time, np.asarray(beliefs["observed"]) == 0, 0.0, "Missing input", "|")
        return
    if "expected_mean" in beliefs:
        time.line(ax, beliefs["expected_mean"], color=colour, label="Prediction", zorder=3)
    if ci and kind == "continuous":
        time.band(ax, beliefs["expected_mean"], beliefs["expected_precision"], colour)
    if is_data:
        missing = np.asarray(beliefs["observed"]) == 0
        for at, column in enumerate(
            np.reshape(beliefs["mean"], (len(missing), -1)).T if len(missing) else ()
        ):
            time.dots(ax, np.where(missing, np.nan, column), label=None if at else "Input")
        _ticks(ax, time, missing, 0.0, "Missing input", "|")
    elif show_posterior:
        time.line(
            ax,
            beliefs["mean"],
            color=style.ORANGE,
            linestyle="--",
            linewidth=0.9,
            label="Posterior mean",
        )


def _responses(ax: Axes, time: Timeline, responses: Array, binary: bool) -> None:
    # Choices sit just outside the outcomes, so that both show.
    shown = responses * 1.16 - 0.08 if binary and time.bin == 1 else responses
    time.dots(ax, shown, marker="^", color=style.RED, label="Response")
    _ticks(ax, time, np.isnan(responses), 1.0, "Missed response", "x")


def _ticks(ax: Axes, time: Timeline, where: Array, height: float, label: str, marker: str) -> None:
    """Marks along the lower or upper edge of a panel."""
    if where.any():
        x = time.x[time.binned(where) > 0]
        ax.plot(
            x,
            np.full(len(x), height),
            marker,
            color=style.GREY,
            markersize=5,
            transform=ax.get_xaxis_transform(),
            clip_on=False,
            label=label,
        )
