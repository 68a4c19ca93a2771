"""Networks and data that several test files use."""

import numpy as np

from fasthgf import Network

SCHEMES = ("robust", "unbounded", "eHGF", "standard")


def binary_network(levels=3, **options):
    network = Network(**options).add_nodes(kind="binary-state").add_nodes(value_children=0)
    for child in range(1, levels - 1):
        network.add_nodes(volatility_children=child)
    return network


def chain(input_precision=100.0, **options):
    """A continuous input with a value parent."""
    return Network(**options).add_nodes(precision=input_precision).add_nodes(value_children=0)


def reversals(trials, seed=0, period=50):
    """Coin flips whose bias alternates between 0.8 and 0.2."""
    bias = np.where(np.arange(trials) // period % 2, 0.2, 0.8)
    return (np.random.default_rng(seed).random(trials) < bias).astype(float)
