"""The fixed functions between the networks of a pipeline, on either backend."""

from importlib import import_module
from typing import cast

import numpy as np

from fasthgf.backends.frozen import rust
from fasthgf.backends.frozen.interface import FrozenBackend
from fasthgf.checks import Array


def of(x: Array) -> FrozenBackend:
    """The backend whose array this is."""
    if isinstance(x, np.ndarray):
        return rust
    return cast(FrozenBackend, import_module("fasthgf.backends.jax.frozen"))
