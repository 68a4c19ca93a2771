"""Dirichlet-process nodes, whose proposals need a sort that no program can do."""

from functools import cache

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array, require_memory
from fasthgf.model.filtering import Run
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.trials import Trials
from fasthgf.model.wiring import copied
from fasthgf.progress import Progress
from fasthgf.typing import Attributes, Edges

#: Why the calls that need a trial as one program cannot take such a network.
REASON = "a dp-state node (Rust runs one in input_data and step only)"


@cache
def _candidates() -> tuple[Array, Array]:
    """The means and the sigmas of possible clusters: a grid over the quantiles of their priors."""
    from statistics import NormalDist

    means = [NormalDist(sigma=10).inv_cdf((at + 0.5) / 200) for at in range(200)]
    sigmas = [NormalDist(sigma=3).inv_cdf(0.5 + (at + 0.5) / 200) for at in range(100)]
    return np.repeat(means, len(sigmas)), np.tile(sigmas, len(means))


def run(start: Snapshot, trials: Trials, record: bool) -> Run:
    """A run on the Rust backend."""
    layout, data = start.layout, np.require(trials.data, np.float64, ["C", "A"])
    shape = len(data) * record, len(layout.written)
    require_memory(8 * shape[0] * shape[1], "Set record_trajectories=False, or run it in parts.")
    recorded = np.empty(shape)
    with Progress("Clustering", len(data)) as progress:
        results = _core.filter_with_clusters(
            layout.graph, trials.rows, data, start.values, _candidates(), recorded, progress
        )
    recorded = recorded.astype(layout.dtype, copy=False)
    recorded.setflags(write=False)
    columns = list(range(len(layout.written))) if record else None
    return Run(start, np.array(results, layout.dtype), recorded.T, len(data), columns)


def propose_cluster(attributes: Attributes, node_idx: int, edges: Edges) -> Attributes:
    """The step, on JAX, that fills in the cluster which this trial's observation might open."""
    from fasthgf.backends.jax.proposal import propose

    attributes = copied(attributes)
    own = attributes[node_idx]
    own["temp"]["proposed_mean"], own["temp"]["proposed_sigma"] = propose(
        (own["observed"] != 0) & (own["n_active_cluster"] < len(own["n"])),
        own["mean"],
        own["sensory_precision"],
        (own["expected_means"], own["expected_sigmas"]),
        _candidates(),
    )
    return attributes
