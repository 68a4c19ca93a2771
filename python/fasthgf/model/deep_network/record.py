"""The trajectories of a run: which places of the units' table to keep, and how to show them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fasthgf.backends.deep.structure import FIELD_ROWS, Structure
from fasthgf.checks import Array, one_of
from fasthgf.model.deep_network.layers import state_fields
from fasthgf.typing import RECORD_ALL

Trajectories = dict[str, tuple[Array, ...]]


class Record:
    """The places of some fields, in the order of field, layer and unit."""

    def __init__(self, structure: Structure, fields: str | Iterable[str] | None) -> None:
        if fields is not None and not isinstance(fields, Iterable):
            raise TypeError(
                f"record must name fields, as in ('mean',) or RECORD_ALL, but is {fields!r}."
            )
        layers, places = structure.layers, list[int]()
        self._columns: dict[str, list[slice | None]] = {}
        for field in [fields] if isinstance(fields, str) else () if fields is None else fields:
            if one_of("field to record", field, RECORD_ALL) in self._columns:
                continue
            self._columns[field] = [None] * len(layers)
            for index, layer in enumerate(layers):
                if field in state_fields(layers, index):
                    self._columns[field][index] = slice(len(places), len(places) + layer.size)
                    first = (
                        FIELD_ROWS[field] * structure.unit_starts[-1] + structure.unit_starts[index]
                    )
                    places += range(first, first + layer.size)
        self.width = len(places)
        self.places = np.array(places, np.uintp) if places else None

    def trajectories(self, values: Array) -> Trajectories | None:
        """Views of `values`, which has a row per step and a column per place."""
        views = {
            field: tuple(part and values[:, part] for part in parts)
            for field, parts in self._columns.items()
        }
        return views or None


def to_pandas(trajectories: Mapping[str, tuple[Array, ...]]) -> Any:
    import pandas as pd

    parts = [
        (field, layer, values)
        for field, layers in trajectories.items()
        for layer, values in enumerate(layers)
        if values is not None
    ]
    columns = [
        f"L{layer}_N{unit}_{field}"
        for field, layer, values in parts
        for unit in range(values.shape[1])
    ]
    return pd.DataFrame(
        np.hstack([values for *_, values in parts]) if parts else None, columns=columns
    )
