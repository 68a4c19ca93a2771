"""Draws docs/figures/digits_convolution.png: a convolutional network and its backpropagation twin.

The images are the handwritten digits of Alpaydin and Kaynak (UCI repository), from scikit-learn.
It also needs JAX and optax, for the twin.
"""

import time
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from _twins import CONFIDENT, STYLES, Linear, Twin, cross_entropy, options
from sklearn.datasets import load_digits

from fasthgf.model import DeepNetworkAdapter, FusedPipeline, PCSequential, from_feedforward
from fasthgf.model.conv import conv_block, flatten_adapter, from_conv
from fasthgf.optim import adam

CHANNELS, HIDDEN, BATCH, RATE = (32, 64), 128, 32, 1e-3


def first_weights(rng: np.random.Generator) -> dict[str, Any]:
    filters = []
    for inputs, outputs in zip((1, *CHANNELS), CHANNELS, strict=False):
        weight, bias = Linear.drawn(rng, 9 * inputs, outputs, True)
        filters.append((weight.reshape(outputs, inputs, 3, 3), bias))
    head = Linear.drawn(rng, 4 * CHANNELS[-1], HIDDEN, True), Linear.drawn(rng, HIDDEN, 10, True)
    return {"filters": filters, "head": head}


def pipeline(weights: dict[str, Any], backend: str) -> FusedPipeline:
    parts, shape = [], (1, 8, 8)
    for kernel, bias in weights["filters"]:
        block, shape = conv_block(
            shape[0],
            len(kernel),
            *shape[1:],
            pool_kind="max",
            optimiser=adam(RATE),
            patch_net=from_conv(kernel, bias),
        )
        parts.append(block)
    head = from_feedforward(
        *weights["head"], leaf_kwargs={"kind": "categorical"}, layer_kwargs=CONFIDENT
    )
    root = PCSequential([*parts, flatten_adapter(*shape), DeepNetworkAdapter(head, adam(RATE))])
    return FusedPipeline(root, backend=backend)


def twin_logits(weights: dict[str, Any], x: Any) -> Any:
    for kernel, bias in weights["filters"]:
        x = jax.nn.gelu(jax.lax.conv(x, kernel, (1, 1), "SAME") + bias[:, None, None])
        x = x.reshape(*x.shape[:2], x.shape[2] // 2, 2, -1, 2).max((3, 5))
    first, second = weights["head"]
    return second(jax.nn.gelu(first(x.reshape(len(x), -1))))


def train(model: Any, x: Any, y: Any, test: tuple[Any, Any], epochs: int) -> np.ndarray:
    """The training loss and the test accuracy of each epoch."""
    rng, history = np.random.default_rng(1), []
    for _ in range(epochs):
        batches = rng.permutation(len(x))[: len(x) // BATCH * BATCH].reshape(-1, BATCH)
        losses = [cross_entropy(model.step(x[rows], y[rows])[0], y[rows]) for rows in batches]
        history.append(
            (np.mean(losses), 100 * np.mean(model.predict(test[0]).argmax(1) == test[1]))
        )
    return np.array(history)


def main() -> None:
    given, rng = options(__doc__, "digits_convolution.png"), np.random.default_rng(0)
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype(np.float32), digits.target
    test, rest = np.split(rng.permutation(len(images)), [len(images) // 5])
    weights, epochs = first_weights(rng), 2 if given.quick else 40
    models = pipeline(weights, given.backend), Twin(twin_logits, weights, RATE)

    figure, axs = plt.subplot_mosaic(
        [["loss", "accuracy"], ["digits", "digits"]],
        figsize=(8, 4.4),
        height_ratios=[3, 1],
        layout="constrained",
    )
    for model, (label, colour, style) in zip(models, STYLES, strict=True):
        start, targets = time.perf_counter(), np.eye(10, dtype=np.float32)[labels[rest]]
        history = train(model, images[rest], targets, (images[test], labels[test]), epochs)
        print(f"{label}: {history[-1, 1]:.1f}% in {time.perf_counter() - start:.1f} s")
        for name, values in zip(("loss", "accuracy"), history.T, strict=True):
            axs[name].plot(range(1, epochs + 1), values, style, color=colour, label=label)
    axs["loss"].set(xlabel="Epoch", ylabel="Training cross-entropy", yscale="log")
    axs["accuracy"].set(xlabel="Epoch", ylabel="Test accuracy (%)")
    axs["loss"].legend(frameon=False)

    probabilities = models[0].predict(images[test])
    hardest = np.argsort(probabilities[np.arange(len(test)), labels[test]])[:14]
    strip = np.pad(images[test[hardest], 0], ((0, 0), (0, 0), (1, 1)))
    axs["digits"].imshow(np.hstack(list(strip)), cmap="Greys")
    marks = [f"{labels[test[at]]}\u2192{probabilities[at].argmax()}" for at in hardest]
    axs["digits"].set_xticks(4.5 + 10 * np.arange(len(hardest)), marks)
    axs["digits"].set(yticks=[], xlabel="The hardest test digits: label \u2192 prediction")
    for name, ax in axs.items():
        ax.spines[list(ax.spines) if name == "digits" else ["top", "right"]].set_visible(False)
    if given.figure:
        figure.savefig(given.figure, dpi=90)


if __name__ == "__main__":
    main()
