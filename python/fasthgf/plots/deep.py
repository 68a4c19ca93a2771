"""A deep network's layers, and the course of their fields."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from fasthgf.checks import Array, one_of
from fasthgf.plots import style
from fasthgf.plots.timeline import MAX_POINTS
from fasthgf.typing import RECORD_ALL

_PWPE_FIELDS = ("mean", "expected_mean", "expected_precision")
_KIND_COLOURS = dict(
    zip(("volatile", "binary", "categorical", "continuous"), style.COLOURS, strict=False)
)
_MOST_DOTS = 8


def plot_layers(
    network: Any,
    layers: int | Sequence[int] | None = None,
    variables: str | Sequence[str] = ("expected_mean",),
    mode: str = "all",
    figsize: tuple[float, float] | None = None,
    color: Any = None,
    axs: Any = None,
) -> Any:
    """See `DeepNetwork.plot_layers`."""
    one_of("mode", mode, ("all", "mean_ci"))
    count, names = network.n_layers, [variables] if isinstance(variables, str) else list(variables)
    chosen = list(range(count)) if layers is None else np.ravel(layers).tolist()
    for layer in chosen:
        if not isinstance(layer, int) or not -count <= layer < count:
            raise ValueError(
                f"layers holds {layer!r}, but the network has layers 0 to {count - 1}."
            )
    rows = [
        [_values(network.trajectories or {}, name, layer) for layer in chosen] for name in names
    ]
    grid = _grid((len(names), len(chosen)), figsize, axs)
    for (row, column), ax in np.ndenumerate(grid):
        layer = chosen[column] % count
        _draw_field(ax, rows[row][column], mode, color)
        ax.spines[["top", "right"]].set_visible(False)
        if row == 0:
            ax.set_title(f"Layer {layer}: {_units(network.layer_sizes[layer])}", fontsize="medium")
        if column == 0:
            ax.set_ylabel(names[row].replace("_", " "))
        if row == len(names) - 1:
            ax.set_xlabel("Step")
    if mode == "mean_ci" and axs is None:
        grid[0, 0].figure.suptitle("Mean over units, ± 1.96 standard errors", fontsize="small")
    return grid


def _units(size: int) -> str:
    return f"{size:,} unit{'s' * (size != 1)}"


def _values(trajectories: Mapping[str, Sequence[Array]], name: str, layer: int) -> Array:
    fields = _PWPE_FIELDS if one_of("variable", name, (*RECORD_ALL, "PWPE")) == "PWPE" else (name,)
    if not all(field in trajectories for field in fields):
        raise ValueError(f"{name!r} was not recorded. Pass record={fields} to fit or input_data.")
    first, *others = (trajectories[field][layer] for field in fields)
    return np.abs(first - others[0]) * others[1] if others else first


def _grid(shape: tuple[int, int], figsize: tuple[float, float] | None, axs: Any) -> Any:
    panels = shape[0] * shape[1]
    if not 0 < panels <= style.MAX_PANELS:
        raise ValueError(
            f"A figure holds 1 to {style.MAX_PANELS} panels, not {panels}. Choose layers and"
            " variables."
        )
    if axs is not None:
        if np.size(axs) != panels:
            raise ValueError(f"This figure needs {shape} axes, but axs has {np.size(axs)}.")
        return np.reshape(axs, shape)
    size = figsize or (0.6 + 2.8 * shape[1], 0.7 + 2.0 * shape[0])
    return plt.subplots(*shape, figsize=size, sharex=True, squeeze=False, layout="constrained")[1]


def _draw_field(ax: Axes, values: Array, mode: str, color: Any) -> None:
    if values is None:
        ax.text(
            0.5, 0.5, "not in this layer", ha="center", color=style.GREY, transform=ax.transAxes
        )
        ax.set_yticks([])
        return
    steps, units = np.arange(len(values)), values.shape[1]
    if mode == "all":
        colours = [color] if color is not None else style.COLOURS
        ax.set_prop_cycle(color=colours)
        ax.plot(*_extremes(steps, values), linewidth=0.9, alpha=1.0 if units <= 6 else 0.5)
        return
    colour, mean = style.BLUE if color is None else color, values.mean(axis=1)
    ax.plot(*_extremes(steps, mean), color=colour, linewidth=1.1)
    if units > 1:
        half = 1.96 * values.std(axis=1, ddof=1) / np.sqrt(units)
        starts = steps[:: max(1, len(steps) // MAX_POINTS)]
        band = np.minimum.reduceat(mean - half, starts), np.maximum.reduceat(mean + half, starts)
        ax.fill_between(starts, *band, color=colour, alpha=0.25, linewidth=0)


def _extremes(steps: Array, values: Array) -> tuple[Array, Array]:
    """A long series as the lowest and highest value of each short stretch, which looks the same."""
    if len(steps) <= 2 * MAX_POINTS:
        return steps, values
    starts = steps[:: len(steps) // MAX_POINTS]
    pairs = np.stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)], 1)
    return np.repeat(starts, 2), pairs.reshape(-1, *values.shape[1:])


def plot_deep_network(
    deep_network: Any,
    filename: str | os.PathLike[str] | None = None,
    view: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the layers, with the outputs at the bottom, and the links between them.

    Args:
        deep_network: The network, which need not have run.
        filename: Where to save the figure, if anywhere.
        view: Accepted, and changes nothing: Matplotlib shows figures in its usual way.
        ax: Axes to draw on instead.
    """
    layers = deep_network.design.layers
    if not layers:
        raise ValueError("The network has no layers. Add some with add_layer().")
    if ax is None:
        _, ax = plt.subplots(figsize=(7.5, min(0.6 + 0.8 * len(layers), 60)), layout="constrained")
    dots = [
        np.arange(min(layer.size, _MOST_DOTS)) - (min(layer.size, _MOST_DOTS) - 1) / 2
        for layer in layers
    ]
    for index, layer in enumerate(layers):
        colour = _KIND_COLOURS[layer.kind]
        ax.scatter(
            dots[index],
            np.full(len(dots[index]), index),
            130,
            colour,
            edgecolors=style.INK,
            zorder=3,
        )
        if layer.size > _MOST_DOTS:
            ax.text(0, index, "…", ha="center", va="center")
        ax.text(
            _MOST_DOTS / 2 + 0.3, index, _description(layer, index), va="center", fontsize="small"
        )
        for child, dense, line in (
            (layer.value_child, layer.fully_connected, "-"),
            (layer.volatility_child, layer.volatility_fully_connected, "--"),
        ):
            if child is not None:
                _draw_links(ax, dots, index, child, dense, line)
    if any(layer.volatility_child is not None for layer in layers):
        key = [Line2D([], [], color=style.GREY, linestyle=line) for line in ("-", "--")]
        ax.legend(
            key, ["value", "volatility"], loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
    ax.set(xlim=(-_MOST_DOTS / 2 - 1, _MOST_DOTS * 1.4), ylim=(-0.4, len(layers) - 0.6))
    ax.set_axis_off()
    if filename is not None:
        ax.figure.figure.savefig(filename)  # type: ignore[union-attr]
    return ax


def _description(layer: Any, index: int) -> str:
    details = [layer.kind]
    if layer.value_child is not None:
        details += [layer.coupling.name or "own coupling"] + ["bias"] * layer.add_constant_input
    return f"Layer {index}: {_units(layer.size)}\n{', '.join(details)}"


def _draw_links(
    ax: Axes, dots: list[Array], parent: int, child: int, dense: bool, line: str
) -> None:
    """A link that skips layers bows out, so as not to run through their units."""
    ends = np.broadcast_arrays(dots[parent][:, None] if dense else dots[parent], dots[child])
    along = np.linspace(0, 1, 17)
    bow = 9.0 * (parent - child > 1) * along * (1 - along)
    across = np.outer(ends[0], 1 - along) + np.outer(ends[1], along) - bow
    heights = np.broadcast_to(parent + (child - parent) * along, across.shape)
    width = 0.4 if len(across) > _MOST_DOTS else 1.0
    ax.add_collection(
        LineCollection(
            list(np.dstack([across, heights])), colors=style.GREY, linestyles=line, linewidths=width
        )
    )
