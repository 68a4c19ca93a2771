"""How surprised each node was, from its trajectories."""

from fasthgf.checks import Array, namespace
from fasthgf.math import binary_surprise, gaussian_surprise
from fasthgf.model.kinds import BINARY
from fasthgf.typing import Filtered, recorded


def counted(surprise: Array, counts: Array) -> Array:
    """0 where a trial does not count, and infinite where beliefs are invalid."""
    xp = namespace(surprise, counts)
    return xp.where(counts, xp.where(xp.isnan(surprise), xp.inf, surprise), 0.0)


def observation(beliefs: dict[str, Array]) -> tuple[Array, Array]:
    """A node's means with filler removed, so that none reaches a gradient, and where they count."""
    counts = beliefs["observed"] != 0
    return namespace(counts, beliefs["mean"]).where(counts, beliefs["mean"], 0.0), counts


def node_surprise(hgf: Filtered, node: int) -> Array:
    """The surprise of a binary or continuous node's mean under its own prediction."""
    beliefs = recorded(hgf)[node]
    mean, counts = observation(beliefs)
    if hgf.edges[node].node_type == BINARY:
        return counted(binary_surprise(mean, beliefs["expected_mean"]), counts)
    return counted(
        gaussian_surprise(mean, beliefs["expected_mean"], beliefs["expected_precision"]), counts
    )
