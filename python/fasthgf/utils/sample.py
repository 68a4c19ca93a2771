"""Sampling as a function."""

from typing import Any

from fasthgf.model.network import Network
from fasthgf.typing import Attributes


def sample(
    network: Network, time_steps: Any = None, n_predictions: int = 1, rng_key: Any = 0
) -> Attributes:
    """What `Network.sample` would store in `samples`. The network stays as it is."""
    return network.sampled(n_predictions, time_steps, rng_key)
