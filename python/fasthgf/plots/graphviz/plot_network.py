"""The names that PyHGF scripts import from here."""

from fasthgf.plots.deep import plot_deep_network
from fasthgf.plots.network import plot_network

__all__ = ["plot_deep_network", "plot_network"]
