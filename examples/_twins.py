"""What the two pipeline examples share: options, first weights, and a backpropagation twin."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

#: With these settings for the layers above an output, a step comes within 1e-4 of backpropagation.
CONFIDENT = {"volatility_parent": False, "precision": 1e4}
#: The label, colour and line style of each model.
STYLES = [("Predictive coding", "#0072B2", "-"), ("Backpropagation", "#D55E00", "--")]


class Linear(NamedTuple):
    weight: Any
    bias: Any = None

    @classmethod
    def drawn(cls, rng: np.random.Generator, inputs: int, outputs: int, bias: bool) -> "Linear":
        weight = rng.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)
        return cls(weight, np.zeros(outputs, np.float32) if bias else None)

    def __call__(self, x: Any) -> Any:
        return x @ self.weight.T + (0 if self.bias is None else self.bias)


class Twin:
    """Trains `logits(weights, x)` by Adam on the cross-entropy, with the calls of a pipeline."""

    def __init__(self, logits: Callable[[Any, Any], Any], weights: Any, rate: float) -> None:
        adam = optax.adam(rate)

        def loss(weights: Any, x: Any, target: Any) -> tuple[Any, Any]:
            scores = logits(weights, x)
            return optax.softmax_cross_entropy(scores, target).mean(), jax.nn.softmax(scores)

        def step(weights: Any, moments: Any, x: Any, target: Any) -> tuple[Any, Any, Any]:
            gradient, output = jax.grad(loss, has_aux=True)(weights, x, target)
            changes, moments = adam.update(gradient, moments)
            return optax.apply_updates(weights, changes), moments, output

        self.weights, self.moments, self._step = weights, adam.init(weights), jax.jit(step)
        self._predict = jax.jit(lambda weights, x: jax.nn.softmax(logits(weights, x)))

    def step(self, x: Any, target: Any) -> tuple[np.ndarray, None]:
        self.weights, self.moments, output = self._step(self.weights, self.moments, x, target)
        return np.asarray(output), None

    def predict(self, x: Any) -> np.ndarray:
        return np.asarray(self._predict(self.weights, x))


def cross_entropy(probabilities: np.ndarray, target: np.ndarray) -> float:
    return float(-np.log((probabilities * target).sum(-1)).mean())


def options(description: str | None, figure: str) -> argparse.Namespace:
    """A quick run saves its figure only where it is told to."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="train for a few seconds only")
    parser.add_argument("--backend", choices=["rust", "jax"], default="rust")
    parser.add_argument("--figure", type=Path, help=f"default: docs/figures/{figure}")
    given = parser.parse_args()
    if not given.figure and not given.quick:
        given.figure = Path(__file__).parents[1] / "docs" / "figures" / figure
    return given
