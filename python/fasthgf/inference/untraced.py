"""Runs with JAX the response functions that cannot be traced into programs."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

from fasthgf import _core, backends
from fasthgf.checks import Array
from fasthgf.inference.terms import Untraced
from fasthgf.tracing import Untraceable


def count_results(
    function: Callable[[list[Any]], list[Any]], n_inputs: int, reason: str, error: Untraceable
) -> int:
    """How many numbers `function` returns. Raises with `reason` unless JAX can run it."""
    refusal = ValueError(f"Neither backend can run {reason}.")
    if find_spec("jax") is None:
        raise refusal from error.__cause__
    backends.load("jax")
    import jax

    try:
        shapes = jax.eval_shape(function, [0.0] * n_inputs)
    except Exception:
        raise refusal from error.__cause__
    return sum(shape.size for shape in jax.tree.leaves(shapes))


class Completion(NamedTuple):
    """Finishes a trial's readout in JAX, and leaves `n_outputs` values.

    Each stage is the position of an output, a function and a program. From there the outputs are a
    number that is NaN unless the trial counts, what the function reads, and what the program reads
    after the function's results. The stage leaves the program's output in their place or, if the
    readout has `totals`, adds it to those first outputs.
    """

    stages: tuple[tuple[int, Untraced, _core.Program], ...]
    totals: int
    n_outputs: int

    def __call__(self, outputs: list[Array]) -> list[Array]:
        import jax.numpy as jnp

        from fasthgf.backends.jax.replay import evaluate

        outputs = list(outputs)
        for start, untraced, program in reversed(self.stages):
            counts, end = ~jnp.isnan(outputs[start]), start + 1 + len(untraced.reads)
            # Where the trial does not count, no derivative may come back through the function.
            given = [jnp.where(counts, value, 0.5) for value in outputs[start + 1 : end]]
            results = [cell for value in untraced.function(given) for cell in jnp.ravel(value)]
            stop = end + program.n_inputs - untraced.n_results
            (value,) = evaluate(program, [*results, *outputs[end:stop]])
            outputs[start:stop] = [] if self.totals else [jnp.where(counts, value, jnp.nan)]
            for at in range(self.totals):
                outputs[at] += jnp.where(counts, value, 0.0)
        return outputs
