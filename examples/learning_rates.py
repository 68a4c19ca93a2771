"""Draws learning-rates.png: an HGF-driven learning rate beside two fixed ones."""

import matplotlib.pyplot as plt
import numpy as np

from fasthgf import Network
from fasthgf.plots import style

TRUE_RATE = np.repeat([30.0, 5.0, 30.0], 200)


def filters() -> dict[str, Network]:
    def poisson(**options: object) -> Network:
        return Network().add_nodes(kind="ef-state", distribution="poisson", xis=[30.0], **options)

    driven = poisson(learning="hgf-2")
    driven.attributes[1]["precision"] = 1 / 30
    driven.attributes[3]["tonic_volatility"] = -1.0
    return {"nus = 2": poisson(nus=2.0), "nus = 30": poisson(nus=30.0), "hgf-2": driven}


def main() -> None:
    counts = np.random.default_rng(0).poisson(TRUE_RATE)
    beliefs, rates = style.panels([1.4, 1.0], figsize=(8, 4.4))
    beliefs.plot(counts, ".", color=style.GREY, markersize=2, label="Counts")
    looks = [(style.ORANGE, "-", 0.6), (style.GREEN, "--", 1.3), (style.BLUE, "-", 1.5)]
    for (name, network), (colour, line, width) in zip(filters().items(), looks, strict=True):
        paths = network.input_data(counts).node_trajectories[0]
        look = {"color": colour, "linestyle": line, "linewidth": width, "label": name}
        beliefs.plot(network.distribution_parameters()["rate"], **look)
        rates.plot(1 / (1 + paths["nus"]), **look)
        print(f"{name}: {paths['surprise'].mean():.2f} nats a trial")
    beliefs.set(ylabel="Poisson rate")
    rates.set(ylabel="Learning rate", xlabel="Trial", ylim=(0, None))
    for ax in beliefs, rates:
        style.finish(ax)
    plt.savefig("learning-rates.png", dpi=90)


if __name__ == "__main__":
    main()
