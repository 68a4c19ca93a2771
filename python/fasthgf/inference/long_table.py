"""Reads a study from a pandas or Polars table with a row per trial."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from fasthgf.checks import Array, suggestion
from fasthgf.model.regressors import is_table

#: How files spell a missing value. Polars, unlike pandas, leaves these as text.
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_TRUTH = {"true": 1.0, "false": 0.0}


class Study(NamedTuple):
    """The trials of each participant in turn; `rows` says where in the table each one is."""

    participants: list[Any]
    lengths: Array
    rows: Array
    data: dict[str, Array | None]


class _Column(NamedTuple):
    """The distinct values in order of appearance, and which one each row holds; -1 if none."""

    name: Any
    values: list[Any]
    codes: Array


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
        argument: [(name, _cells(table, argument, name)) for name in _listed(names)]
        for argument, names in {**keys, **data}.items()
    }
    if not cells["participant"] or not cells["inputs"]:
        raise ValueError("participant and inputs must each name a column of the table.")
    codings = _codings(mapping, [name for argument in data for name, _ in cells[argument]])
    values = {
        argument: [_numbers(name, column, codings.get(name)) for name, column in cells[argument]]
        for argument in data
    }
    labels = {argument: [_labels(*column) for column in cells[argument]] for argument in keys}

    # Spreadsheets leave rows in which every cell is empty.
    filled = [column.codes >= 0 for columns in labels.values() for column in columns]
    filled += [~np.isnan(column) for columns in values.values() for column in columns]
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
    arrays = {argument: _stacked(columns, rows) for argument, columns in values.items()}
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


def _cells(table: Any, argument: str, name: Any) -> Array:
    if not isinstance(name, str | int):
        raise TypeError(
            f"{argument} must name columns of the table, but holds a {type(name).__name__}."
        )
    columns = list(table.columns)
    if name not in columns:
        name = next((column for column in columns if _plain(column) == _plain(name)), name)
    if columns.count(name) > 1:
        raise ValueError(f"The table has several columns named {name!r}. Rename all but one.")
    if name in columns:
        column = table[name]
    elif name in getattr(getattr(table, "index", None), "names", ()):
        column = table.index.get_level_values(name)
    else:
        hint = suggestion(name, [str(column) for column in columns])
        if len(columns) == 1:
            hint = f"Its only column is {columns[0]!r:.80}; check the file's separator and header."
        raise ValueError(f"{argument} names the column {name!r}, which the table lacks. {hint}")
    return column.to_numpy()


def _plain(value: Any) -> Any:
    """Text without the spaces around it, and with its accents in one form."""
    return normalize("NFC", value.strip()) if isinstance(value, str) else value


def _distinct(name: Any, cells: Array) -> _Column:
    codes, values = pd.factorize(cells)
    return _Column(name, [_plain(value) for value in pd.Index(values).tolist()], codes)


def _labels(name: Any, cells: Array) -> _Column:
    _, values, codes = _distinct(name, cells)
    # An empty cell turns a column of whole numbers into floats.
    whole = all(isinstance(value, float) and value.is_integer() for value in values)
    known: dict[Any, int] = {}
    merged = [
        -1 if value == "" else known.setdefault(int(value) if whole else value, len(known))
        for value in values
    ]
    spelling: dict[str, str] = {}
    for value in known:
        if isinstance(value, str) and spelling.setdefault(value.casefold(), value) != value:
            raise ValueError(
                f"The column {name!r} holds both {spelling[value.casefold()]!r} and {value!r}. "
                "If they are one, spell them alike; if not, rename one."
            )
    return _Column(name, list(known), np.array([*merged, -1])[codes])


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
    return {
        name: {_plain(key): code for key, code in coding.items()}
        for name, coding in mapping.items()
    }


def _number(value: Any) -> float | None:
    """What a cell says, or `None` if that is no number."""
    if isinstance(value, str):
        if value.lower() in _MISSING:
            return np.nan
        value = None if "_" in value else _TRUTH.get(value.lower(), value)
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _numbers(name: Any, cells: Array, coding: Mapping[Any, Any] | None) -> Array:
    if coding is None and cells.dtype.kind in "fiub":
        return cells.astype(float)
    _, values, codes = _distinct(name, cells)
    found = [_number(value) for value in values]
    if coding is not None:
        found = [_coded(name, coding, *pair) for pair in zip(values, found, strict=True)]
    if None in found:
        at, shown = (
            found.index(None),
            ", ".join(map(repr, values[:8])) + ", ..." * (len(values) > 8),
        )
        raise ValueError(
            f"Row {np.argmax(codes == at)} of the column {name!r} holds {values[at]!r}, which is "
            f"{'not a number' if coding is None else 'not in its mapping'}. The values found are "
            f"{shown:.200}. Say what each stands for, with None for a missed trial, as in "
            f"mapping={{{name!r}: {{{values[at]!r}: 0, ...}}}}, or convert the column."
        )
    return np.array([*found, np.nan])[codes]


def _coded(name: Any, coding: Mapping[Any, Any], value: Any, number: float | None) -> float | None:
    for key in (value, number):
        if key is not None and key in coding:
            code = np.nan if coding[key] is None else _number(coding[key])
            if code is None:
                raise ValueError(
                    f"mapping of {name!r} must give numbers, but gives {coding[key]!r}."
                )
            return code
    return number if number is not None and np.isnan(number) else None


def _groups(argument: str, columns: list[_Column], rows: Array) -> Array:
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
    labels: dict[str, list[_Column]], people: Array, blocks: Array, rows: Array
) -> list[Array]:
    """What orders a participant's trials, least significant first; the table's order by default."""
    if not labels["trial"]:
        return []
    trials = _groups("trial", labels["trial"], rows)
    keys = [_ranks(column, required=True)[rows] for column in reversed(labels["trial"])]
    if not _repeats(people, trials).any():
        return keys
    # Trial numbers start again in each block. Blocks with names come in order of appearance.
    for row in rows[_repeats(people, blocks, trials)][:1]:
        raise ValueError(
            f"Row {row} repeats a trial of its participant. Drop it if it is a duplicate. If the "
            "count starts again, name the column that says when, as in trial=['run', 'trial']."
        )
    if all(_number(value) is not None for column in labels["block"] for value in column.values):
        return keys + [_ranks(column)[rows] for column in reversed(labels["block"])]
    return [*keys, pd.factorize(people * (blocks.max() + 1) + blocks)[0]]


def _repeats(*keys: Array) -> Array:
    return pd.DataFrame(dict(enumerate(keys))).duplicated().to_numpy()


def _ranks(column: _Column, required: bool = False) -> Array:
    """Each row's place in the order of numbers or of times."""
    values = [_number(value) if isinstance(value, str) else value for value in column.values]
    if required and (
        unordered := [v for v, n in zip(column.values, values, strict=True) if pd.isna(n)]
    ):
        raise ValueError(
            f"The column {column.name!r} must order the trials by number or time, "
            f"but holds {unordered[0]!r}."
        )
    return pd.Index(values).argsort().argsort()[column.codes]


def _stacked(columns: list[Array], rows: Array) -> Array | None:
    if not columns:
        return None
    return columns[0][rows] if len(columns) == 1 else np.stack(columns, axis=1)[rows]
