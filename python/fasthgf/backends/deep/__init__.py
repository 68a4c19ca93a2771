"""What a backend does for deep networks: hold weights in its own layout, and run a plan on them."""

from importlib import import_module
from typing import cast

from fasthgf import backends
from fasthgf.backends.deep import rust
from fasthgf.backends.deep.interface import DeepBackend


def load(name: str) -> DeepBackend:
    """The backend `"rust"` or `"jax"`."""
    if name == "rust":
        return rust
    backends.load(name)
    return cast(DeepBackend, import_module("fasthgf.backends.jax.deep"))
