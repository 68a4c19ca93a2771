"""Scoped JAX settings; the global ones are the user's. Importing this module imports JAX."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.experimental

# JAX 0.8 moved it to the top level.
_home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
enable_x64 = _home.enable_x64


@contextmanager
def concretely() -> Iterator[None]:
    """Compute at once and with float64 allowed, even inside a user's transformation."""
    with jax.core.eval_context(), enable_x64(True):
        yield
