"""Draws docs/figures/forecast.png: the USD/CHF rate, and 60 more days as a fan."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from fasthgf import Network, load_data


def main() -> None:
    rates = load_data("continuous")[:200]
    network = (
        Network()
        .add_nodes(precision=1e5, name="USD/CHF")
        .add_nodes(value_children=0, mean=rates[0], precision=1e4, tonic_volatility=-10.0)
        .add_nodes(volatility_children=1, name="Volatility")
    )
    network.input_data(rates).sample(2000, np.ones(60))
    network.plot_samples(node_idxs=[2, 0], figsize=(8, 4.4), n_paths=3)
    plt.savefig(Path(__file__).parents[1] / "docs" / "figures" / "forecast.png", dpi=90)


if __name__ == "__main__":
    main()
