"""The horizontal axis of a run, and the marks that go along it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fasthgf.checks import Array, numbers
from fasthgf.plots import style

#: Longer series are averaged in bins, since no figure shows more points than this.
MAX_POINTS = 2000
_Z_95 = 1.959964


class Timeline:
    """The horizontal axis of a run, and the bins in which a long one is drawn."""

    def __init__(self, time_steps: Array) -> None:
        regular = bool((time_steps == 1).all())
        self.times = np.arange(len(time_steps)) if regular else np.cumsum(time_steps)
        self.bin = max(1, -(-len(time_steps) // MAX_POINTS))
        self.label = ("Trial" if regular else "Time") + f" (means of {self.bin} trials)" * (
            self.bin > 1
        )
        self.x = self.binned(self.times)

    def binned(self, values: Array) -> Array:
        """The mean of the finite values in each bin."""
        values = np.asarray(values, float)
        if self.bin == 1:
            return np.where(np.isfinite(values), values, np.nan)
        starts, finite = np.arange(0, len(values), self.bin), np.isfinite(values)
        counts = np.add.reduceat(finite, starts, dtype=float)
        return np.add.reduceat(np.where(finite, values, 0.0), starts) / np.where(
            counts, counts, np.nan
        )

    def line(self, ax: Axes, values: Array, **look: Any) -> None:
        ax.plot(self.x, self.binned(values), **{"linewidth": 1.2, **look})

    def dots(self, ax: Axes, values: Array, **look: Any) -> None:
        ax.plot(
            self.x,
            self.binned(values),
            **{
                "linestyle": "",
                "marker": "o",
                "markersize": 2.0,
                "color": style.INK,
                "alpha": 0.6,
                **look,
            },
        )

    def band(
        self,
        ax: Axes,
        mean: Array,
        precision: Array,
        colour: str,
        label: str | None = "95% interval",
    ) -> None:
        with np.errstate(all="ignore"):
            reach = _Z_95 / np.sqrt(precision)
            low, high = self.binned(mean - reach), self.binned(mean + reach)
        ax.fill_between(self.x, low, high, color=colour, alpha=0.2, linewidth=0, label=label)

    def series(self, argument: str, values: Any) -> Array:
        array = numbers(argument, values)
        if array.shape not in (self.times.shape, (len(self.times), 1)):
            raise ValueError(
                f"{argument} must have a value for each of {len(self.times)} trials, "
                f"but has shape {array.shape}."
            )
        return array.reshape(-1)
