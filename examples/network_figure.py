"""Draws docs/figures/network.png."""

from pathlib import Path

from fasthgf import Network

net = Network().add_nodes(kind="binary-state", n_nodes=2)
net.add_nodes(value_children=0, name="left arm").add_nodes(value_children=1, name="right arm")
net.add_nodes(volatility_children=([2, 3], [1.0, 0.5]), tonic_volatility=-6.0, name="volatility")
net.plot_network().figure.savefig(Path(__file__).parents[1] / "docs/figures/network.png", dpi=90)
