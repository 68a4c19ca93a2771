"""Where PyHGF scripts find the network diagrams. Matplotlib draws them."""

from fasthgf.plots.deep import plot_deep_network

__all__ = ["plot_deep_network"]
