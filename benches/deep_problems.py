"""The data sets and networks on which deep networks are compared with backpropagation."""

from typing import Any, NamedTuple

import numpy as np

from fasthgf.model import DeepNetwork


class Problem(NamedTuple):
    x: np.ndarray
    labels: np.ndarray
    test_x: np.ndarray
    test_labels: np.ndarray
    width: int

    @property
    def y(self) -> np.ndarray:
        return np.eye(self.test_labels.max() + 1, dtype=np.float32)[self.labels]

    def accuracy(self, net: DeepNetwork) -> float:
        return 100 * float(np.mean(net.predict(self.test_x).argmax(1) == self.test_labels))


def _split(x: np.ndarray, labels: np.ndarray, width: int, seed: int) -> Problem:
    order = np.random.default_rng(seed).permutation(len(x))
    train, test = np.split(order, [len(x) * 4 // 5])
    x = x.astype(np.float32)
    return Problem(x[train], labels[train], x[test], labels[test], width)


def spiral(seed: int) -> Problem:
    """Three noisy arms of 300 points, each a turn and a quarter long."""
    along, arm = np.tile(np.linspace(0, 1, 300), 3), np.repeat(np.arange(3), 300)
    angle = 2 * np.pi * (1.25 * along + arm / 3)
    x = (0.2 + 1.8 * along)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return _split(x + np.random.default_rng([seed, 1]).normal(0, 0.06, x.shape), arm, 16, seed)


def digits(seed: int) -> Problem:
    """The 8 by 8 handwritten digits of Alpaydin and Kaynak (UCI), as scikit-learn ships them."""
    from sklearn.datasets import load_digits

    x, labels = load_digits(return_X_y=True)
    return _split(x / 16, labels, 32, seed)


#: Hidden units this sure of their prediction do not move, and their weights follow the gradient of
#: the loss: backpropagation, to rounding. `tests/deep` checks that against `jax.grad`.
PINNED: dict[str, Any] = {"volatility_parent": False, "precision": 1e9}


def classifier(
    problem: Problem, coupling: str, depth: int, seed: int, backpropagation: bool = False
) -> DeepNetwork:
    """A network with default options, or its twin with the same weights."""
    net = DeepNetwork(seed=seed).add_layer(problem.y.shape[1], kind="categorical")
    hidden = PINNED if backpropagation else {}
    net.add_layer_stack([problem.width] * depth, coupling_fn=coupling, **hidden)
    return net.add_layer(problem.x.shape[1])
