"""Scoped JAX settings; the global ones are the user's. Importing this module imports JAX."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.experimental
import jax.extend.core

# Older releases of JAX keep these elsewhere.
_home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
enable_x64 = _home.enable_x64
_core_home: Any = (
    jax.extend.core if hasattr(jax.extend.core, "get_opaque_trace_state") else jax.core
)


@contextmanager
def concretely() -> Iterator[None]:
    """Compute at once and with float64 allowed, even inside a user's transformation."""
    with jax.core.eval_context(), enable_x64(True):
        yield


def transforming() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or the like."""
    here = _core_home.get_opaque_trace_state("nnx")
    with jax.core.eval_context():
        return here != _core_home.get_opaque_trace_state("nnx")
