"""What a network has seen, and a fan of what it expects next."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes

from fasthgf.checks import Array, whole_number
from fasthgf.plots import style
from fasthgf.plots.timeline import MAX_POINTS, Timeline
from fasthgf.plots.trajectories import draw_node
from fasthgf.typing import Attributes, Filtered

_COVERAGES = (95, 80, 50)


class Sampled(Filtered, Protocol):
    samples: Attributes | None


def plot_samples(
    network: Sampled,
    axs: Any = None,
    figsize: tuple[float, float] | None = None,
    *,
    node_idxs: int | Sequence[int] | None = None,
    show_history: bool = True,
    n_paths: int = 0,
) -> Any:
    """Draw the last run, a line at the present, then the samples' median and quantiles.

    Returns the axes from the top down. A binary node's fan is its predicted probability, and any
    other's is its `mean`: the drawn values of an input, or the beliefs that they lead to.

    Args:
        network: One on which `sample` was called.
        axs: Axes to draw in, one per node.
        figsize: In inches.
        node_idxs: The nodes to draw; by default all, with the inputs at the bottom.
        show_history: Draw the last run's trajectories too, if there are any.
        n_paths: Draw so many single paths over the fan.
    """
    samples = network.samples
    if samples is None or len(samples) != len(network.edges) + 1:
        raise ValueError("The network has no samples of its nodes yet. Call sample(...) first.")
    nodes, n_paths = style.chosen_nodes(network, node_idxs), whole_number("n_paths", n_paths)
    past = network.node_trajectories if show_history else None
    before = np.zeros(0) if past is None else np.asarray(past[-1]["time_step"])
    whole = Timeline(np.concatenate([before, np.asarray(samples[-1]["time_step"])[0]]))
    history, future = Timeline(before), whole.times[len(before) :]
    history.times = whole.times[: len(before)]
    history.x = history.binned(history.times)

    axs = style.panels([1.0] * len(nodes), figsize, axs)[: len(nodes)]
    for ax, node in zip(axs, nodes, strict=True):
        kind = style.kind_name(network, node)
        if len(before):
            draw_node(ax, history, network, node, False, False, style.BLUE)
            ax.axvline(history.times[-1], color=style.INK, linestyle=":", label="Present")
        else:
            style.title(ax, network, node)
        paths = np.asarray(samples[node]["expected_mean" if kind == "binary" else "mean"])
        columns = paths[..., None] if paths.ndim == 2 else paths
        for at in range(columns.shape[-1] if len(future) else 0):
            colour = style.COLOURS[(at + 1) % len(style.COLOURS)]
            name = "Forecast median" if paths.ndim == 2 else f"Column {at}, median"
            _fan(ax, future, columns[..., at], colour, name, at == 0, n_paths)
        style.finish(ax)
    axs[-1].set_xlabel(whole.label.partition(" ")[0])
    return axs


def _fan(
    ax: Axes, times: Array, paths: Array, colour: str, name: str, keyed: bool, n_paths: int
) -> None:
    every = -(-len(times) // MAX_POINTS)
    times, paths = times[::every], paths[:, ::every]
    if len(times) == 1:
        times, paths = times + np.array([-0.25, 0.25]), paths[:, [0, 0]]
    paths = np.where(np.isfinite(paths), paths, np.nan)
    alive = ~np.isnan(paths).all(axis=0)
    times, paths = times[alive], paths[:, alive]
    if not len(times):
        return
    for coverage, opacity in zip(_COVERAGES, (0.15, 0.25, 0.4), strict=True):
        low, high = np.nanpercentile(paths, [50 - coverage / 2, 50 + coverage / 2], axis=0)
        label = f"{coverage}% of paths" if keyed else None
        ax.fill_between(times, low, high, color=colour, alpha=opacity, linewidth=0, label=label)
    for at, path in enumerate(paths[:n_paths]):
        label = "Single paths" if keyed and at == 0 else None
        ax.plot(times, path, color=style.INK, linewidth=0.5, alpha=0.5, label=label)
    ax.plot(times, np.nanmedian(paths, axis=0), color=colour, linewidth=1.5, label=name)
