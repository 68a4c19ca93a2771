"""Train a predictive-coding network on three spirals, then swap two labels and watch it notice."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import fasthgf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--figure", default="deep_spiral.png", help="where to save the figure")
parser.add_argument("--quick", action="store_true", help="train for 5 epochs")
options = parser.parse_args()

rng = np.random.default_rng(0)
along, arm = rng.random(900), rng.integers(3, size=900)
angle = 2 * np.pi * (1.25 * along + arm / 3)
x = (0.2 + 1.8 * along)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
x += rng.normal(0, 0.06, x.shape)
y, train, test = np.eye(3)[arm], slice(720), slice(720, None)

net = fasthgf.DeepNetwork().add_layer(3, kind="binary")
net.add_layer_stack([16] * 4, coupling_fn="tanh").add_layer(2)
adam = fasthgf.optim.adam(1e-3)
net.fit(x[train], y[train], adam, epochs=5 if options.quick else 80, shuffle=True)
print(f"Test accuracy {np.mean(net.predict(x[test]).argmax(1) == arm[test]):.3f}")

figure = plt.figure(figsize=(10, 3.6), layout="constrained")
plane, course = figure.subplots(1, 2, width_ratios=(1, 1.8))
grid = np.stack(np.meshgrid(*[np.linspace(-2.2, 2.2, 200)] * 2), -1)
classes = net.predict(grid.reshape(-1, 2)).argmax(1).reshape(200, 200)
plane.contourf(
    grid[..., 0], grid[..., 1], classes, [-0.5, 0.5, 1.5, 2.5], cmap="viridis", alpha=0.25
)
plane.scatter(*x[test].T, s=9, c=arm[test], cmap="viridis")
plane.set(
    title="Learnt classes, with the test points", xlabel="x[0]", ylabel="x[1]", aspect="equal"
)

swapped = np.concatenate([y[train], y[train][:, [1, 0, 2]], y[train][:, [1, 0, 2]]])
net.fit(np.tile(x[train], (3, 1)), swapped, adam, record=["mean_vol"])
net.plot_layers(1, "mean_vol", mode="mean_ci", axs=course)
course.axvline(720, color="black", linestyle=":")
course.set(title="Volatility of layer 1 (mean ± 1.96 s.e.); labels swap at the line")
figure.savefig(options.figure, dpi=90)
print(f"Saved {options.figure}")
