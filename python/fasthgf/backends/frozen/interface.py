"""What a backend computes for the frozen parts of a pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fasthgf.checks import Array

Pair = tuple[int, int]
#: An output, and the function from the error at the output to the error at the input.
Pulled = tuple[Array, Callable[[Array], Array]]


@dataclass(frozen=True, eq=False)
class Affine:
    """Weights that never change, so that a backend may keep them in its own layout."""

    weight: Array
    bias: Array


class Windows(NamedTuple):
    """A filter's places on images of one size. Each field has the vertical axis first."""

    size: Pair
    filter: Pair
    strides: Pair
    padding: tuple[Pair, Pair]

    @property
    def padded(self) -> Pair:
        return self.size[0] + sum(self.padding[0]), self.size[1] + sum(self.padding[1])

    @property
    def counts(self) -> Pair:
        down, across = zip(self.padded, self.filter, self.strides, strict=True)
        return (down[0] - down[1]) // down[2] + 1, (across[0] - across[1]) // across[2] + 1


class FrozenBackend(Protocol):
    """`x` is a float array of the right shape. Images are (batch, channels, height, width)."""

    def gelu(self, x: Array) -> Pulled: ...

    def linear(self, x: Array, affine: Affine) -> Pulled: ...

    def layer_norm(self, x: Array, affine: Affine, eps: float) -> Pulled:
        """A weight or bias without axes serves all features."""
        ...

    def attention(self, x: Array, heads: int) -> Pulled:
        """Causal attention on (batch, positions, `[q | k | v]`)."""
        ...

    def patches(self, x: Array, windows: Windows) -> Pulled: ...

    def pool(self, x: Array, windows: Windows, kind: str) -> Pulled: ...
