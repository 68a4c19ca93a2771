"""Trial-wise prediction errors, precision weights, learning rates and surprise, as a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fasthgf import _core
from fasthgf.checks import Array
from fasthgf.model.layout import Layout
from fasthgf.tracing.symbol import inputs_read
from fasthgf.typing import Attributes


def recorded_regressors(layout: Layout) -> tuple[list[str], _core.Program]:
    """Their names, and the program from the slots after a trial to their values."""

    def record() -> tuple[list[str], _core.Program]:
        places, program = _core.Response.regressors(layout.graph)
        return [f"x_{node}_{name}" for node, name in places], program

    return layout.memo.get("regressors", record)


def of_trajectories(layout: Layout, trajectories: Attributes) -> dict[str, Array]:
    names, program = recorded_regressors(layout)
    compiled, read = layout.memo.get(
        "compiled regressors", lambda: (_core.Elementwise(program), inputs_read(program))
    )
    if not read:
        return {}
    slots = [np.zeros(len(trajectories[-1]["time_step"]), layout.dtype)] * layout.size
    for node, group, key, field, places in layout.places:
        if places.start in read and not field.is_vector:
            holder = trajectories[node][group] if group else trajectories[node]
            slots[places.start] = np.ascontiguousarray(holder[key], layout.dtype)
    for node, key, edges in layout.strengths:
        strengths = np.asarray(trajectories[node][key])
        if strengths.shape[1:] != (len(edges),):
            raise ValueError("The edges changed since the last run. Call input_data(...) again.")
        for slot, column in zip(edges, strengths.T, strict=True):
            slots[slot] = np.ascontiguousarray(column, layout.dtype)
    return dict(zip(names, compiled(slots), strict=True))


def is_table(value: Any) -> bool:
    """Whether it is a DataFrame of pandas or of Polars."""
    return type(value).__name__ != "LazyFrame" and (
        hasattr(value, "with_columns") or hasattr(value, "assign")
    )


def joined(table: Any, columns: Mapping[str, Array]) -> Any:
    """A pandas or Polars `table` with these columns added, or without one a new pandas table."""
    if table is not None and not is_table(table):
        raise TypeError(
            f"table must be a pandas or Polars DataFrame, not a {type(table).__name__}."
        )
    for values in list(columns.values())[:1]:
        if table is not None and len(table) != len(values):
            raise ValueError(f"table has {len(table)} rows, but the run had {len(values)} trials.")
    if hasattr(table, "with_columns"):
        return table.with_columns(**columns)
    import pandas as pd

    if table is None:
        return pd.DataFrame(columns)
    kept = table.drop(columns=list(columns), errors="ignore")
    return pd.concat([kept, pd.DataFrame(columns, index=table.index)], axis=1)
