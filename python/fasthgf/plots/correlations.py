"""How the columns of a table of trials correlate."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from fasthgf.plots.style import INK, literal

#: More columns than these cannot be told apart, or leave no room for numbers in the cells.
MAX_COLUMNS, _MAX_ANNOTATED = 100, 24


def plot_correlations(
    table: Any,
    columns: list[str] | None = None,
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
    table = table.select_dtypes("number").replace([np.inf, -np.inf], np.nan)
    # A constant that was computed may wobble in its last bits.
    table = table.loc[:, table.max() - table.min() > 1e-12 * table.abs().max()]
    size = table.shape[1]
    if not 2 <= size <= MAX_COLUMNS:
        raise ValueError(
            f"The plot needs 2 to {MAX_COLUMNS} columns that vary, but there are {size}. "
            "Choose some with columns=, or run more trials."
        )
    correlations = table.corr().to_numpy()
    if ax is None:
        side = 2.4 + min(0.42 * size, 14.0)
        _, ax = plt.subplots(figsize=figsize or (side + 1, side), layout="constrained")
    image = ax.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1)
    labels = list(map(literal, table.columns))
    ax.set_xticks(range(size), labels, rotation=45, ha="right", rotation_mode="anchor", size=8)
    ax.set_yticks(range(size), labels, size=8)
    ax.figure.colorbar(image, ax=ax, label="Pearson correlation", shrink=0.7)
    for (row, column), r in np.ndenumerate(correlations) if size <= _MAX_ANNOTATED else ():
        colour = "white" if abs(r) > 0.6 else INK
        ax.text(column, row, f"{r:.2f}", ha="center", va="center", size=7, color=colour)
    return ax
