"""Optimiser states that were saved in another form than their optimiser now runs in."""

import re
from collections.abc import Set

from fasthgf.backends.deep.interface import COUNT, Moments

#: A leaf of an optax state: its place, the index of its layer unless it counts steps, its shape.
_LEAF = re.compile(r"optax(?P<place>.*?)(\[(?P<layer>\d+)\]\(.+\)|\(\))")


def as_moments(saved: Moments, keys: Set[str]) -> Moments | None:
    """The leaves of an optax state as the moments `keys` of a compiled rule, if they are those."""
    moments: Moments = {}
    leaves = [_LEAF.fullmatch(name) for name in saved]
    for leaf in sorted(filter(None, leaves), key=lambda leaf: int(leaf["layer"] or 0)):
        value, name = saved[leaf.string], leaf["place"].rpartition(".")[2]
        if leaf["layer"] is None:
            moments[COUNT] = int(value)
        else:
            moments.setdefault(name if name in keys else f"moment{leaf['place']}", []).append(value)
    return moments if leaves and all(leaves) and moments.keys() == keys else None
