"""The USD/CHF rate, and 60 more days as a fan."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from fasthgf import Network, load_data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="forecast.png", help="where to save the figure")
    parser.add_argument("--quick", action="store_true", help="sample 200 paths, not 2,000")
    options = parser.parse_args()

    rates = load_data("continuous")[:200]
    network = (
        Network()
        .add_nodes(precision=1e5, name="USD/CHF")
        .add_nodes(value_children=0, mean=rates[0], precision=1e4, tonic_volatility=-10.0)
        .add_nodes(volatility_children=1, name="Volatility")
    )
    network.input_data(rates).sample(200 if options.quick else 2000, np.ones(60))
    network.plot_samples(node_idxs=[2, 0], figsize=(8, 4.4), n_paths=3)
    plt.savefig(options.figure, dpi=90)


if __name__ == "__main__":
    main()
