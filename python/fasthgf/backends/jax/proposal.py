"""The sorting inside a Dirichlet-process node."""

import jax
import jax.numpy as jnp
from jax import lax

from fasthgf._core import proposal_programs
from fasthgf.backends.jax.replay import evaluate, precision
from fasthgf.checks import Array

#: XLA ranks float32 values much faster, so a few more than needed are first chosen that way.
_MARGIN = 48

#: Means and sigmas.
Normals = tuple[Array, Array]


@jax.jit
def propose(
    needed: Array, value: Array, sensory_precision: Array, clusters: Normals, candidates: Normals
) -> Normals:
    """The weighted mean of the heaviest candidates; zeros unless it is `needed`."""
    dtype = precision()
    fitness_of, log_weight_of, count = proposal_programs(len(clusters[0]), dtype)

    def weighted_mean() -> Array:
        fitness = evaluate(fitness_of, [*clusters[0], *clusters[1], *candidates])
        bounds = [bound(each) for bound in (jnp.min, jnp.max) for each in fitness]
        shared = [jnp.where(needed, value, 0.0), sensory_precision, *bounds]
        (logs,) = evaluate(log_weight_of, [*shared, *candidates, *fitness])
        _, near = lax.top_k((logs - logs.max()).astype(jnp.float32), count + _MARGIN)
        logs, order = lax.top_k(logs[near], count)
        return jnp.stack([each[near[order]] for each in candidates]) @ jax.nn.softmax(logs)

    mean, sigma = lax.cond(needed, weighted_mean, lambda: jnp.zeros(2, dtype))
    return mean, sigma
