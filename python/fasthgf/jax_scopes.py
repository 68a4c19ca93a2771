"""Scoped JAX settings; the global ones are the user's. Importing this module imports JAX."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.experimental

# Not from jax.extend: importing that during a trace makes JAX compile the user's function twice.
from jax._src.core import get_opaque_trace_state

# Older releases of JAX keep this elsewhere.
_home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
enable_x64 = _home.enable_x64


@contextmanager
def concretely() -> Iterator[None]:
    """Compute at once and with float64 allowed, even inside a user's transformation."""
    with jax.core.eval_context(), enable_x64(True):
        yield


def transforming() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or the like."""
    here = get_opaque_trace_state("nnx")
    with jax.core.eval_context():
        return here != get_opaque_trace_state("nnx")
