"""First weights. Each layer draws from a stream of its own."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fasthgf.backends.deep.structure import Layer, weight_shape
from fasthgf.checks import Array, one_of, whole_number
from fasthgf.model.deep_network.couplings import is_rectifier
from fasthgf.model.deep_network.layers import scalar

if TYPE_CHECKING:
    from numpy.random import Generator

Shape = tuple[int, int]
Draw = Callable[["Generator", Shape], Array]


def entropy(key: Any) -> list[int]:
    """The numbers in a seed, which is an int or a JAX key."""
    jax = sys.modules.get("jax")
    if jax and isinstance(key, jax.Array) and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
        key = jax.random.key_data(key)
    return [whole_number("key", part) for part in (np.asarray(key) if np.ndim(key) == 1 else [key])]


def stream(seed: list[int], *purpose: int) -> "Generator":
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))


def default_weights(layers: tuple[Layer, ...], index: int, seed: int) -> Array:
    layer = layers[index]
    shape = weight_shape(layers, layer)
    if shape is None:
        return None
    if layer.kind == "continuous":
        return np.full(shape, layer.value_coupling / (layer.size if layer.fully_connected else 1))
    spread = np.sqrt((2 if is_rectifier(layer.coupling) else 1) / layer.size)
    return _drawn(layers, index, [seed], lambda rng, shape: rng.normal(0, spread, shape))


def _drawn(
    layers: tuple[Layer, ...], index: int, seed: list[int], draw: Draw, bias: float = 0
) -> Array:
    layer = layers[index]
    if not layer.fully_connected:
        return np.ones(layer.size)
    matrix = np.full((layers[index - 1].size, layer.size + layer.add_constant_input), float(bias))
    matrix[:, : layer.size] = draw(stream(seed, index), (len(matrix), layer.size))
    return matrix


def _xavier() -> Draw:
    return lambda rng, shape: rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))


def _he() -> Draw:
    return lambda rng, shape: rng.normal(0, np.sqrt(2 / shape[1]), shape)


def _ones() -> Draw:
    return lambda _, shape: np.ones(shape)


def _orthogonal(gain: float = 1.0) -> Draw:
    def draw(rng: "Generator", shape: Shape) -> Array:
        basis, triangle = np.linalg.qr(rng.normal(size=(max(shape), min(shape))))
        basis *= scalar("gain", gain) * np.copysign(1, np.diag(triangle))
        return basis if shape[0] >= shape[1] else basis.T

    return draw


def _sparse(sparsity: float = 0.9, std: float = 0.01) -> Draw:
    if not 0 <= scalar("sparsity", sparsity) <= 1:
        raise ValueError(f"sparsity is the share of weights that are 0, but is {sparsity}.")

    def draw(rng: "Generator", shape: Shape) -> Array:
        matrix = np.zeros(shape)
        count = max(1, round((1 - sparsity) * matrix.size))
        chosen = rng.choice(matrix.size, count, replace=False)
        matrix.flat[chosen] = rng.normal(0, scalar("std", std, above=0), count)
        return matrix

    return draw


_STRATEGIES: dict[str, Callable[..., Draw]] = {
    "xavier": _xavier,
    "he": _he,
    "orthogonal": _orthogonal,
    "sparse": _sparse,
    "ones": _ones,
}


def redrawn(
    layers: tuple[Layer, ...], strategy: str, key: Any, settings: Mapping[str, Any]
) -> list[Array]:
    make = _STRATEGIES[one_of("strategy", strategy, _STRATEGIES)]
    known = list(inspect.signature(make).parameters)
    for name in settings.keys() - known:
        raise ValueError(
            f"The strategy {strategy!r} has no setting {name!r}; it takes {known or 'none'}."
        )
    draw, seed = make(**settings), entropy(key)
    return [
        _drawn(layers, index, seed, draw, strategy == "ones") for index in range(1, len(layers))
    ]
