"""Figures of a study: estimates, recovery, comparisons, responses and correlations."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from scipy.ndimage import uniform_filter1d

from fasthgf.checks import Array
from fasthgf.plots.correlations import plot_correlations as plot_columns
from fasthgf.plots.correlations import plot_matrix
from fasthgf.plots.style import BLUE, GREY, INK, MAX_PANELS, RED, SKY, finish, literal, panels
from fasthgf.priors import LogNormal, Prior

Size = tuple[float, float] | None

_PANELS_A_ROW = 4
#: More participants than this go unnamed.
_MOST_NAMES = 60
_MOST_OPTIONS = 8


def plot_estimates(fits: Any, level: float = 0.95, figsize: Size = None, axs: Any = None) -> Any:
    """A panel per parameter and a line per participant. Crosses mark fits that did not converge."""
    labels, intervals = fits.participants, fits.intervals(level)
    rows, converged = np.arange(len(labels)), np.atleast_1d(fits.converged)
    named = len(labels) <= _MOST_NAMES
    axs = _grid(len(intervals), 1.2 + 0.15 * min(len(labels), _MOST_NAMES), figsize, axs, True)
    for ax, (name, (lower, upper)) in zip(axs, intervals.items(), strict=False):
        values = np.atleast_1d(fits.params[name])
        ax.hlines(rows, lower, upper, SKY, label=f"{100 * level:g}% interval")
        ax.plot(values[converged], rows[converged], "o", color=BLUE, ms=3.5 if named else 1.5)
        if not converged.all():
            ax.plot(values[~converged], rows[~converged], "x", color=RED, label="Not converged")
        _scale(ax, "x", fits.priors[name])
        ax.set(xlabel=literal(name), ylim=(len(labels) - 0.5, -0.5))
        if named:
            ax.set_yticks(rows, ["" if label is None else literal(label) for label in labels])
        ax.tick_params(axis="y", labelsize="x-small")
        ax.spines[["top", "right"]].set_visible(False)
    axs[0].set_ylabel("Participant")
    finish(axs[min(len(intervals), _PANELS_A_ROW) - 1])
    return axs


def plot_recovery(recovery: Any, figsize: Size = None, axs: Any = None) -> Any:
    """Estimates against true values, with the identity line and their correlation."""
    fits = recovery.fits
    axs, converged = _grid(len(fits.priors), 3.3, figsize, axs), fits.converged
    for ax, (name, prior) in zip(axs, fits.priors.items(), strict=False):
        true, found = recovery.truth[name], fits.params[name]
        ax.plot(true[converged], found[converged], "o", color=BLUE, ms=3.5, alpha=0.7)
        if not converged.all():
            ax.plot(true[~converged], found[~converged], "x", color=RED, label="Not converged")
        _scale(ax, "xy", prior)
        ends = [*ax.get_xlim(), *ax.get_ylim()]
        span = min(ends), max(ends)
        ax.plot(span, span, "--", color=GREY, lw=1, zorder=0)
        ax.set(xlim=span, ylim=span, xlabel="True", ylabel="Recovered", box_aspect=1)
        ax.set_title(f"{literal(name)}\nr = {recovery.correlation[name]:.2f}", fontsize="medium")
        ax.spines[["top", "right"]].set_visible(False)
    finish(axs[min(len(fits.priors), _PANELS_A_ROW) - 1])
    return axs


def plot_comparison(
    models: Sequence[Any],
    frequency: Array,
    protected_exceedance: Array,
    figsize: Size = None,
    axs: Any = None,
) -> Any:
    """A bar per model, for each of the two probabilities."""
    axs = _grid(2, 1.0 + 0.4 * len(models), figsize, axs, True)
    shown = {"Expected frequency": frequency, "Protected exceedance": protected_exceedance}
    for ax, (title, values) in zip(axs, shown.items(), strict=False):
        ax.bar_label(ax.barh(range(len(models)), values, color=BLUE), fmt="%.2f", padding=2)
        ax.axvline(1 / len(models), color=GREY, ls="--", lw=1, zorder=0, label="Chance")
        ax.set_yticks(range(len(models)), map(literal, models))
        ax.set(xlabel=title, xlim=(0, 1.15), ylim=(len(models) - 0.5, -0.5))
        ax.spines[["top", "right"]].set_visible(False)
    finish(axs[1])
    return axs


def plot_confusion(
    shares: Array, models: Sequence[Any], figsize: Size = None, ax: Axes | None = None
) -> Axes:
    """How often each model wins on the data that each model simulated."""
    ax = plot_matrix(shares, models, "Share of participants", False, figsize, ax)
    ax.set(xlabel="Best model", ylabel="Simulating model")
    return ax


def plot_correlations(
    correlations: Array,
    names: Sequence[Any],
    label: str = "Correlation",
    figsize: Size = None,
    ax: Axes | None = None,
) -> Axes:
    """A matrix of correlations."""
    return plot_matrix(correlations, names, label, True, figsize, ax)


def plot_regressors(
    table: Any, columns: Sequence[str] | None = None, figsize: Size = None, ax: Axes | None = None
) -> Axes:
    """The correlations among those `columns` of a table that vary, by default the nodes' own."""
    if columns is None:
        columns = [name for name in table.columns if str(name).startswith("x_")]
    if not hasattr(table, "iloc"):
        table = pd.DataFrame({name: table[name].to_numpy() for name in table.columns})
    return plot_columns(table, columns, figsize, ax)


def plot_responses(
    observed: Array,
    simulated: Array,
    window: int | None = None,
    figsize: Size = None,
    axs: Any = None,
) -> Any:
    """Mean responses over participants and `window` trials, beside the range that simulations give.

    `observed` is (participants, trials, columns), and `simulated` has an axis of simulations first.
    """
    participants, trials, _ = observed.shape
    if window is None:
        window = max(trials // 200, min(trials // 8, 20) // participants, 1) | 1
    measures = _measures(observed, simulated)
    axs = panels([1.4] * len(measures), figsize, axs)
    for ax, (label, (seen, drawn)) in zip(axs, measures.items(), strict=False):
        # Both sides average over the same trials.
        counted = np.isfinite(seen) & np.isfinite(drawn).all(axis=0)
        low, middle, high = np.quantile(_smoothed(drawn, counted, window), [0.05, 0.5, 0.95], 0)
        ax.fill_between(
            range(trials), low, high, color=SKY, alpha=0.4, lw=0, label="Simulated, 90%"
        )
        ax.plot(middle, "--", color=BLUE, lw=1, label="Simulated, median")
        ax.plot(_smoothed(seen, counted, window), color=INK, lw=1.2, label="Observed")
        ax.set_ylabel(label)
        finish(ax)
    axs[len(measures) - 1].set_xlabel("Trial" + f" (running mean of {window})" * (window > 1))
    return axs


def _measures(observed: Array, simulated: Array) -> Mapping[str, tuple[Array, Array]]:
    """What to average: each continuous response, and for a choice whether each option was taken."""
    measures = {}
    for column in range(observed.shape[-1]):
        seen, drawn = observed[..., column], simulated[..., column]
        name = "response" if observed.shape[-1] == 1 else f"response {column}"
        options = np.unique(drawn[np.isfinite(drawn)])
        if not np.isin(options, range(_MOST_OPTIONS)).all():
            measures[f"Mean {name}"] = seen, drawn
            continue
        for option in options if options.max(initial=0) > 1 else [1]:
            taken = [np.where(np.isnan(side), np.nan, side == option) for side in (seen, drawn)]
            measures[f"Share with {name} = {option:g}"] = taken[0], taken[1]
    return measures


def _smoothed(values: Array, counted: Array, window: int) -> Array:
    totals, counts = (
        uniform_filter1d(np.where(counted, part, 0.0).sum(axis=-2), window, mode="constant")
        for part in (values, 1.0)
    )
    return totals / np.where(counts * window > 0.5, counts, np.nan)


def _grid(count: int, height: float, figsize: Size, axs: Any, sharey: bool = False) -> Any:
    """Rows of panels as a flat array, or the user's `axs`."""
    if axs is not None:
        return panels([1.0] * count, axs=axs)
    if count > MAX_PANELS:
        raise ValueError(f"A figure holds at most {MAX_PANELS} panels, not {count}. Give your axs.")
    rows, columns = -(-count // _PANELS_A_ROW), min(count, _PANELS_A_ROW)
    size = figsize or (1.0 + 3.0 * columns, height * rows)
    _, grid = plt.subplots(
        rows, columns, figsize=size, sharey=sharey, squeeze=False, layout="constrained"
    )
    for spare in grid.flat[count:]:
        spare.remove()
    return grid.ravel()[:count]


def _scale(ax: Axes, axes: str, prior: Prior) -> None:
    """Positive parameters get logarithmic axes, labelled with plain numbers."""
    if not isinstance(prior, LogNormal):
        return
    ax.set(**{f"{name}scale": "log" for name in axes})
    ends = [end for name in axes for end in getattr(ax, f"get_{name}lim")()]
    decades = np.log10(max(ends)) - np.log10(min(ends))
    subs = (1,) if decades > 3 else (1, 3) if decades > 2 else (1, 2, 5)
    for axis in (getattr(ax, f"{name}axis") for name in axes):
        axis.set_major_locator(LogLocator(subs=subs) if decades > 1 else MaxNLocator(4))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_locator(NullLocator())
