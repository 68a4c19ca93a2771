"""Draw a two-armed network whose arms share a volatility parent."""

import argparse

from fasthgf import Network

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--figure", default="network.png", help="where to save the figure")
figure = parser.parse_known_args()[0].figure

net = Network().add_nodes(kind="binary-state", n_nodes=2)
net.add_nodes(value_children=0, name="left arm").add_nodes(value_children=1, name="right arm")
net.add_nodes(volatility_children=([2, 3], [1.0, 0.5]), tonic_volatility=-6.0, name="volatility")
net.plot_network().figure.savefig(figure, dpi=90)
