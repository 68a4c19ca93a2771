"""Reads a study from a pandas or Polars table with a row per trial."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fasthgf.checks import Array, suggestion
from fasthgf.inference.table_columns import Labels, as_labels, as_numbers, find, number
from fasthgf.model.regressors import is_table


class Study(NamedTuple):
    """The trials of each participant in turn; `rows` says where in the table each one is."""

    participants: list[Any]
    lengths: Array
    rows: Array
    data: dict[str, Array | None]


def read_study(
    table: Any,
    keys: Mapping[str, Any],
    data: Mapping[str, Any],
    mapping: Mapping[Any, Mapping[Any, Any]] | None,
) -> Study:
    """`keys` names the participant, block and trial columns, and `data` those of each argument."""
    if not is_table(table):
        raise TypeError(
            f"table must be a pandas or Polars DataFrame, but is a {type(table).__name__}."
            + " Call collect() on it." * hasattr(table, "collect")
        )
    cells = {
        argument: [(name, find(table, argument, name).to_numpy()) for name in _listed(names)]
        for argument, names in {**keys, **data}.items()
    }
    if not cells["participant"] or not cells["inputs"]:
        raise ValueError("participant and inputs must each name a column of the table.")
    codings = _codings(mapping, [name for argument in data for name, _ in cells[argument]])
    values = {
        argument: [as_numbers(name, column, codings.get(name)) for name, column in cells[argument]]
        for argument in data
    }
    labels = {argument: [as_labels(*column) for column in cells[argument]] for argument in keys}

    # Spreadsheets leave rows in which every cell is empty.
    filled = [column.codes >= 0 for columns in labels.values() for column in columns]
    filled += [held for columns in values.values() for _, held in columns]
    rows = np.flatnonzero(np.any(filled, axis=0))
    if not rows.size:
        raise ValueError("The table has no trials.")
    people, blocks = (_groups(key, labels[key], rows) for key in ("participant", "block"))
    order = np.lexsort([*_sort_keys(labels, people, blocks, rows), people])
    rows, people, blocks = rows[order], people[order], blocks[order]

    first = np.flatnonzero(np.diff(people, prepend=-1))
    named = [
        [column.values[code] for code in column.codes[rows[first]]]
        for column in labels["participant"]
    ]
    arrays = {
        argument: _stacked([numbers for numbers, _ in columns], rows)
        for argument, columns in values.items()
    }
    arrays["resets"] = (np.diff(blocks, prepend=-1) != 0).astype(float) if labels["block"] else None
    return Study(
        named[0] if len(named) == 1 else list(zip(*named, strict=True)),
        np.diff(first, append=len(rows)),
        rows,
        arrays,
    )


def _listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, list | tuple | pd.Index) else [names]


def _codings(mapping: Any, names: list[Any]) -> Mapping[Any, Mapping[Any, Any]]:
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping) or not all(
        isinstance(m, Mapping) for m in mapping.values()
    ):
        raise TypeError(
            f"mapping must give a coding per column, as in mapping={{{names[-1]!r}: "
            f"{{'left': 0, 'right': 1}}}}, but is {mapping!r:.80}."
        )
    for name in mapping:
        if name not in names:
            hint = suggestion(name, [str(known) for known in names])
            raise ValueError(f"mapping names {name!r}, which is not a column that is read. {hint}")
    return mapping


def _groups(argument: str, columns: list[Labels], rows: Array) -> Array:
    """For each of `rows`, the number of its combination of labels, in order of appearance."""
    groups = np.zeros(len(rows), np.intp)
    for name, values, codes in columns:
        for row in rows[codes[rows] < 0][:1]:
            raise ValueError(
                f"Row {row} has no {argument}: its {name!r} is empty. Fill it in, or drop the row."
            )
        groups = pd.factorize(groups * len(values) + codes[rows])[0]
    return groups


def _sort_keys(
    labels: dict[str, list[Labels]], people: Array, blocks: Array, rows: Array
) -> list[Array]:
    """What orders a participant's trials, least significant first; the table's order by default."""
    if not labels["trial"]:
        return []
    trials = _groups("trial", labels["trial"], rows)
    keys = [_ranks(column)[rows] for column in reversed(labels["trial"])]
    if not _repeats(people, trials).any():
        return keys
    # Trial numbers start again in each block. Blocks with names come in order of appearance.
    for row in rows[_repeats(people, blocks, trials)][:1]:
        raise ValueError(
            f"Row {row} repeats a trial of its participant. Drop it if it is a duplicate. If the "
            "count starts again, name the column that says when, as in trial=['run', 'trial']."
        )
    if pd.notna([number(value) for column in labels["block"] for value in column.values]).all():
        return keys + [_ranks(column)[rows] for column in reversed(labels["block"])]
    return [*keys, pd.factorize(people * (blocks.max() + 1) + blocks)[0]]


def _repeats(*keys: Array) -> Array:
    return pd.DataFrame(dict(enumerate(keys))).duplicated().to_numpy()


def _ranks(column: Labels) -> Array:
    """Each row's place in the order of numbers or of times."""
    values = [number(value) if isinstance(value, str) else value for value in column.values]
    for at in np.flatnonzero(pd.isna(values))[:1]:
        raise ValueError(
            f"The column {column.name!r} must order the trials by number or time, "
            f"but holds {column.values[at]!r}."
        )
    return pd.Index(values).argsort().argsort()[column.codes]


def _stacked(columns: list[Array], rows: Array) -> Array | None:
    if not columns:
        return None
    return columns[0][rows] if len(columns) == 1 else np.stack(columns, axis=1)[rows]
