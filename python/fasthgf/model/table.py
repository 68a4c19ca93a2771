"""A network's trajectories as a table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fasthgf.model.kinds import BINARY, CATEGORICAL, CLUSTERING, CONSTANT, CONTINUOUS, EXPONENTIAL
from fasthgf.model.layout import Layout
from fasthgf.model.regressors import of_trajectories
from fasthgf.model.surprise import counted, node_surprise
from fasthgf.typing import Attributes, Filtered, recorded

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = ("mean", "precision", "observed")
#: These kinds have the columns that scripts for PyHGF expect. Any other shows all that changes.
_FIXED_COLUMNS = (CONSTANT, BINARY, CONTINUOUS, EXPONENTIAL, CLUSTERING, CATEGORICAL)


def to_pandas(network: Filtered, layout: Layout) -> "pd.DataFrame":
    import pandas as pd

    trajectories = recorded(network)
    steps = np.asarray(trajectories[-1]["time_step"])
    columns: dict[str, Any] = {"time_steps": steps, "time": np.cumsum(steps)}
    types = [lists.node_type for lists in network.edges]
    for node, node_type in enumerate(types):
        if node_type in (BINARY, CONTINUOUS):
            for key, values in sorted(trajectories[node].items()):
                if any(word in key for word in _SHOWN) and np.shape(values) == steps.shape:
                    columns[f"x_{node}_{key}"] = np.asarray(values)
    for node, node_type in enumerate(types):
        for key in ("nus", "xis", "mean") if node_type == EXPONENTIAL else ():
            columns.update(_by_element(f"x_{node}_{key}", trajectories[node][key]))
    others, own_surprises = _of_other_kinds(layout, trajectories)
    scored = [
        node
        for wanted in (BINARY, CONTINUOUS)
        for node, node_type in enumerate(types)
        if node_type == wanted
    ]
    surprises = {f"x_{node}_surprise": np.asarray(node_surprise(network, node)) for node in scored}
    surprises |= own_surprises
    total = sum(surprises.values()) if surprises else np.full(len(steps), np.nan)
    return pd.DataFrame({**columns, **others, **surprises, "total_surprise": total})


def _by_element(name: str, trajectory: Any) -> dict[str, Any]:
    values = np.asarray(trajectory)
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{at}": path for at, path in enumerate(values.T)}


def _of_other_kinds(layout: Layout, trajectories: Attributes) -> tuple[dict[str, Any], ...]:
    """Their beliefs, and the surprises of those that score an input."""
    nodes = {at for at, lists in enumerate(layout.edges) if lists.node_type not in _FIXED_COLUMNS}
    if not nodes:
        return {}, {}
    beliefs, written = {}, set(layout.written)
    for name, (node, group, key, _, slots) in layout.named.items():
        if node in nodes and not group and slots.start in written:
            beliefs.update(_by_element(name, trajectories[node][key]))
    found = of_trajectories(layout, trajectories)
    return beliefs, {
        name: counted(found[name], trajectories[node]["observed"] != 0)
        for node in sorted(nodes)
        if (name := f"x_{node}_surprise") in found
    }
