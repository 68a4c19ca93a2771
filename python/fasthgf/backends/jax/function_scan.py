"""What stands in for a scan when its step is Python that cannot be made a program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from fasthgf._core import Program
from fasthgf.backends.jax.loop import Padded
from fasthgf.backends.jax.replay import evaluate, precision
from fasthgf.checks import Array

#: From a job's parameters, its rows and which of them are real (`None` if all), to its results
#: and what it emitted on each row.
Job = Callable[[list[Array], Array, Array | None], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class FunctionScan:
    """Has the attributes of a `Scan` that the JAX backend and fits use."""

    job: Job
    dtype: str
    n_parameters: int
    n_results: int
    n_emitted: int

    def reparametrised(self, map: Program) -> "FunctionScan":
        def job(parameters: list[Array], rows: Array, running: Array | None) -> tuple[Array, Array]:
            return self.job(evaluate(map, parameters), rows, running)

        return replace(self, job=job, n_parameters=map.n_inputs)

    def differentiated(self, moving: Sequence[int]) -> "FunctionScan":
        def job(parameters: list[Array], rows: Array, running: Array | None) -> tuple[Array, Array]:
            def results(vector: Array) -> tuple[Array, Array]:
                values = self.job(list(vector), rows, running)[0]
                return values, values

            slopes, values = jax.jacfwd(results, has_aux=True)(jnp.array(parameters, rows.dtype))
            return jnp.append(values, slopes.T[np.array(moving, int)]), rows[:, :0]

        return replace(self, job=job, n_results=self.n_results * (1 + len(moving)), n_emitted=0)


@partial(jax.jit, static_argnums=0)
def run(scan: FunctionScan, fixed: list[Array], data: Padded, series: Array) -> tuple[Array, Array]:
    """As `loop.run`."""

    def one(parameters: list[Array], series: Array) -> tuple[Array, Array]:
        rows = data.rows[:, :, series if data.rows.shape[2] > 1 else 0].astype(
            precision(scan.dtype)
        )
        if data.lengths is None:
            return scan.job(parameters, rows, None)
        running = jnp.arange(len(rows)) < data.lengths[series]
        results, emitted = scan.job(parameters, rows, running)
        return results, jnp.where(running[:, None], emitted, jnp.nan)

    if series.ndim:
        return jax.vmap(one)(fixed, series)
    results, emitted = one(fixed, series)
    return results[None], emitted[None]
