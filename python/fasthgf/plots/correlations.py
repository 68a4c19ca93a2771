"""How the columns of a table of trials correlate, and other squares of numbers."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from fasthgf.checks import Array
from fasthgf.plots.style import INK, literal

#: More columns than these cannot be told apart, leave no room for numbers, or need small print.
MAX_COLUMNS, _MOST_WRITTEN, _MOST_ROOMY = 100, 24, 12


def plot_correlations(
    table: Any,
    columns: Sequence[str] | None = None,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the correlation of each pair of numeric columns, over the trials where both are finite.

    Args:
        table: A pandas table, such as a network's `to_pandas()` or `regressors()`.
        columns: Those to show; by default all but the time. Constant ones are always left out.
        figsize: The size of a new figure, in inches.
        ax: Axes to draw on instead.
    """
    if columns is None:
        table = table.drop(columns=["time", "time_steps"], errors="ignore")
    elif unknown := [name for name in columns if name not in table]:
        raise ValueError(f"columns names {unknown}, which the table lacks.")
    else:
        table = table[list(columns)]
    table = table.select_dtypes(["number", "bool"]).astype(float).replace([np.inf, -np.inf], np.nan)
    # A constant that was computed may wobble in its last bits.
    table = table.loc[:, table.max() - table.min() > 1e-12 * table.abs().max()]
    size = table.shape[1]
    if not 2 <= size <= MAX_COLUMNS:
        raise ValueError(
            f"The plot needs 2 to {MAX_COLUMNS} columns that vary, but there are {size}. "
            "Choose some with columns=, or run more trials."
        )
    correlations = table.corr().to_numpy()
    return plot_matrix(correlations, table.columns, "Pearson correlation", figsize=figsize, ax=ax)


def plot_matrix(
    values: Array,
    names: Sequence[Any],
    label: str,
    signed: bool = True,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A square of values up to 1: from -1 if `signed`, and else from 0."""
    labels, size = [literal(name) for name in names], len(names)
    roomy, written = size <= _MOST_ROOMY, size <= _MOST_WRITTEN
    if ax is None:
        cells = max(2.5, min(size * (0.55 if roomy else 0.42 if written else 0.25), 14))
        side = cells + 0.6 + 0.06 * min(max(map(len, labels)), 40)
        _, ax = plt.subplots(figsize=figsize or (side + 1.6, side), layout="compressed")
    image = ax.imshow(
        values, cmap="RdBu_r" if signed else "Blues", vmin=-1 if signed else 0, vmax=1
    )
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.8)
    ax.set_xticks(range(size), labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(size), labels)
    ax.tick_params(labelsize="medium" if roomy else "small")
    for (row, column), value in np.ndenumerate(values if written else []):
        colour, font = "white" if abs(value) > 0.6 else INK, "small" if roomy else "x-small"
        text = ax.text(
            column, row, f"{value:z.2f}", ha="center", va="center", color=colour, size=font
        )
        text.set_in_layout(False)
    return ax
