"""A network's trajectories as a table."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fasthgf.model.kinds import BINARY, CONTINUOUS, EXPONENTIAL
from fasthgf.model.surprise import node_surprise
from fasthgf.typing import Filtered, recorded

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = ("mean", "precision", "observed")


def to_pandas(network: Filtered) -> "pd.DataFrame":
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
            name, values = f"x_{node}_{key}", np.asarray(trajectories[node][key])
            each = {
                f"{name}_{at}": path for at, path in enumerate(values.T if values.ndim > 1 else ())
            }
            columns.update(each or {name: values})
    scored = [
        node
        for wanted in (BINARY, CONTINUOUS)
        for node, node_type in enumerate(types)
        if node_type == wanted
    ]
    surprises = {f"x_{node}_surprise": np.asarray(node_surprise(network, node)) for node in scored}
    total = sum(surprises.values()) if scored else np.full(len(steps), np.nan)
    return pd.DataFrame({**columns, **surprises, "total_surprise": total})
