"""Hints for loops of small steps on a CPU, where XLA's dispatch costs more than the arithmetic."""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import xla_metadata

#: `compiler_options` under which no operation is split between threads.
ONE_THREAD = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, compiled whole where JAX can ask for that. It must call no library routine."""
    hinted = getattr(xla_metadata, "xla_metadata_call", None)
    if hinted is None or jax.default_backend() != "cpu":
        return function
    return hinted(function, xla_cpu_small_call="true", inlineable="false")
