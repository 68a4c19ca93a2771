"""The panels of nodes whose belief is a whole distribution: filters, categories and clusters."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes

from fasthgf.checks import Array
from fasthgf.plots import style
from fasthgf.plots.timeline import Timeline
from fasthgf.typing import Filtered, recorded

#: More lines than this go without a legend.
_MAX_LABELS = 8


class Believing(Filtered, Protocol):
    def distribution_parameters(self, node_idx: int) -> dict[str, Array]: ...


def _look(at: int, count: int, colour: Any, label: str) -> dict[str, Any]:
    """How to draw one of `count` lines."""
    look = style.line_look(at) if count > 1 else {"color": colour}
    return look | {"label": label if count <= _MAX_LABELS else None, "zorder": 3}


def _columns(values: Array) -> Array:
    return np.atleast_2d(np.transpose(values))


def _filter(ax: Axes, time: Timeline, network: Believing, node: int, ci: bool, colour: Any) -> None:
    """The data with the mean that the filter expects; for own statistics, their expectations."""
    beliefs, parameters = recorded(network)[node], network.distribution_parameters(node)
    means = _columns(_mean(parameters, beliefs["xis"]))
    data = _columns(np.where(np.asarray(beliefs["observed"]) != 0, beliefs["mean"].T, np.nan).T)
    if "probabilities" in parameters:
        _probabilities(ax, time, means, data, colour)
        return
    variances = parameters.get("variance")
    if "covariance" in parameters:
        variances = np.diagonal(parameters["covariance"], axis1=1, axis2=2)
    if "concentration" in parameters and "mean" in parameters:
        # Angles go on the turn that the data use, and the line breaks where it wraps.
        start = -np.pi if (data < 0).any() else 0.0
        data, means = ((angles - start) % (2 * np.pi) + start for angles in (data, means))
        means[:, 1:][np.abs(np.diff(means)) > np.pi] = np.nan
    name = "Statistic" if "xis" in parameters else "Mean"
    for at, mean in enumerate(means):
        look = _look(at, len(means), colour, f"{name} {at}" if len(means) > 1 else name)
        time.line(ax, mean, **look)
        if ci and variances is not None:
            label = None if at else "95% of inputs"
            time.band(ax, mean, 1 / _columns(variances)[at], look["color"], label)
    for at, column in enumerate(() if "xis" in parameters else data):
        tint = {"color": _look(at, len(data), style.INK, "")["color"]}
        time.dots(ax, column, label=None if at else "Input", **tint)


def _mean(parameters: dict[str, Array], xis: Array) -> Array:
    if "mean" in parameters:
        return parameters["mean"]
    if "concentration" in parameters:
        return parameters["concentration"] / parameters["concentration"].sum(axis=1, keepdims=True)
    if "alpha" in parameters:
        return parameters["alpha"] / (parameters["alpha"] + parameters["beta"])
    return xis[:, 0] if "shape" in parameters else xis


def _probabilities(ax: Axes, time: Timeline, beliefs: Array, outcomes: Array, colour: Any) -> None:
    """A line per category, and above them a row of marks for each where it occurred."""
    for at, (belief, outcome) in enumerate(zip(beliefs, outcomes, strict=True)):
        look = _look(at, len(beliefs), colour, f"Category {at}")
        time.line(ax, belief, **look)
        if time.bin == 1:
            height = 1.3 - 0.27 * at / (len(beliefs) - 1)
            marks = np.where(outcome == 1, height, np.nan)
            time.dots(ax, marks, color=look["color"], marker="|", markersize=4, alpha=1)
    ax.set_ylabel("Probability")
    ax.set_yticks([0, 0.5, 1])


def _categories(
    ax: Axes, time: Timeline, network: Believing, node: int, ci: bool, colour: Any
) -> None:
    paths = recorded(network)
    outcomes = [
        np.where(paths[parent]["observed"], paths[parent]["mean"], np.nan)
        for parent in network.edges[node].value_parents or ()
    ]
    _probabilities(ax, time, _columns(paths[node]["mean"]), outcomes, colour)


def _clusters(
    ax: Axes, time: Timeline, network: Believing, node: int, ci: bool, colour: Any
) -> None:
    """Each cluster from the trial that opened it, with the observations that it took."""
    paths, parents = recorded(network), network.edges[node].value_parents or ()
    activated = _columns(paths[node]["activated"])
    joined = np.array([paths[parent]["observed"] for parent in parents]) != 0
    opened = (paths[node]["observed"] != 0) & ~joined.any(axis=0)
    used = np.flatnonzero(activated.any(axis=1))
    for at in used:
        parameters = network.distribution_parameters(parents[at])
        mean = np.where(activated[at], parameters["mean"], np.nan)
        look = _look(int(at), len(used), colour, f"Cluster {at}")
        time.line(ax, mean, **look)
        if ci:
            label = "95% of inputs" if at == used[0] else None
            time.band(ax, mean, 1 / parameters["variance"], look["color"], label)
        took = joined[at] | (opened & (paths[node]["n_active_cluster"] == at + 1))
        time.dots(ax, np.where(took, paths[node]["mean"], np.nan), color=look["color"])


#: By the name of the kind.
PANELS: dict[str, Callable[[Axes, Timeline, Believing, int, bool, Any], None]] = {
    "ef": _filter,
    "categorical": _categories,
    "dp": _clusters,
}
