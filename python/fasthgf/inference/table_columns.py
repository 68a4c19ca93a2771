"""Reads one column of a pandas or Polars table, as labels or as numbers."""

import unicodedata
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fasthgf.checks import Array, suggestion

#: How files spell a missing value. Polars, unlike pandas, leaves these as text.
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_TRUTH = {"true": 1.0, "false": 0.0}
#: These have no width, but within a word they are part of its spelling.
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


class Labels(NamedTuple):
    """The distinct values in order of appearance, and which one each row holds; -1 if none."""

    name: Any
    values: list[Any]
    codes: Array


def find(table: Any, argument: str, name: Any) -> Any:
    """The column, or the level of the index, that `argument` names."""
    if not isinstance(name, str | int):
        raise TypeError(
            f"{argument} must name columns of the table, but holds a {type(name).__name__}."
        )
    columns = list(table.columns)
    if name not in columns:
        name = next((column for column in columns if plain(column) == plain(name)), name)
    if columns.count(name) > 1:
        raise ValueError(f"The table has several columns named {name!r}. Rename all but one.")
    if name in columns:
        return table[name]
    if name in getattr(getattr(table, "index", None), "names", ()):
        return table.index.get_level_values(name)
    hint = suggestion(name, [str(column) for column in columns])
    if len(columns) == 1:
        hint = f"Its only column is {columns[0]!r:.80}; check the file's separator and header."
    raise ValueError(f"{argument} names the column {name!r}, which the table lacks. {hint}")


def plain(value: Any) -> Any:
    """Text without the spaces around it or invisible characters, and with accents in one form."""
    if not isinstance(value, str):
        return value
    if not value.isprintable():
        kept = (one for one in value if one.isspace() or one in _JOINERS or _is_visible(one))
        value = "".join(kept).strip().strip(_JOINERS)
    return unicodedata.normalize("NFC", value.strip())


def _is_visible(character: str) -> bool:
    return unicodedata.category(character) not in ("Cc", "Cf")


def number(value: Any) -> float | None:
    """What a cell says, or `None` if that is no number."""
    if isinstance(value, str):
        if value.lower() in MISSING:
            return np.nan
        value = None if "_" in value else _TRUTH.get(value.lower(), value)
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def as_labels(name: Any, cells: Array) -> Labels:
    """Labels that may or may not be one and the same are refused."""
    codes, found = pd.factorize(cells)
    values = pd.Index(found).tolist()
    # An empty cell turns a column of whole numbers into floats.
    whole = all(isinstance(value, float) and value.is_integer() for value in values)
    if cells.dtype.kind not in "OUT":
        return Labels(name, list(map(int, values)) if whole else values, codes)
    known: dict[Any, int] = {}
    merged = []
    for at, value in enumerate(values):
        label = int(value) if whole else plain(value)
        if isinstance(label, str) and ("\x1b" in value or any(mark in label for mark in "\t\n\r")):
            raise ValueError(
                f"Row {np.argmax(codes == at)} of the column {name!r} holds {value!r:.80}. "
                "A label cannot hold a tab, a line break or a colour code; remove it."
            )
        merged.append(-1 if label == "" else known.setdefault(label, len(known)))
    require_one_spelling(f"The column {name!r}", list(known))
    return Labels(name, list(known), np.array([*merged, -1])[codes])


def require_one_spelling(owner: str, labels: list[Any]) -> None:
    first: dict[Hashable, Any] = {}
    for label in labels:
        if (earlier := first.setdefault(_gist(label), label)) is not label:
            raise ValueError(
                f"{owner} holds both {earlier!r} and {label!r}. "
                "If they are one, spell them alike; if not, rename one."
            )


def _gist(label: Any) -> Hashable:
    """Equal for labels that differ in case, width, spacing, a full stop or leading zeros."""
    if not isinstance(label, str):
        return label
    text = "".join(filter(_is_visible, unicodedata.normalize("NFKC", label)))
    text = "".join(text.casefold().split()).rstrip(".")
    digits = text.removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 100 else text


def as_numbers(name: Any, cells: Array, coding: Mapping[Any, Any] | None) -> tuple[Array, Array]:
    """Each row's number, and whether its cell holds anything."""
    if coding is None and cells.dtype.kind in "fiub":
        values = cells.astype(float)
        return values, ~np.isnan(values)
    codes, distinct = pd.factorize(cells)
    # The code of an empty cell is -1, so that comes last.
    said = [*map(plain, pd.Index(distinct).tolist()), np.nan]
    found = [number(value) for value in said]
    filled = np.array([value == value for value in found])
    if coding is not None:
        if (codes < 0).any():
            _require_words_kept(name, coding, said)
        found = _coded(name, coding, said, found)
    if None in found:
        at = found.index(None)
        shown = ", ".join(map(repr, said[:-1][:8])) + ", ..." * (len(distinct) > 8)
        raise ValueError(
            f"Row {np.argmax(codes == at)} of the column {name!r} holds {said[at]!r}, which is "
            f"{'not a number' if coding is None else 'not in its mapping'}. The values found are "
            f"{shown:.200}. Say what each stands for, with None for a missed trial, as in "
            f"mapping={{{name!r}: {{{said[at]!r}: 0, ...}}}}, or convert the column."
        )
    return np.array(found)[codes], filled[codes]


def _coded(
    name: Any, coding: Mapping[Any, Any], said: list[Any], numbers: list[float | None]
) -> list[float | None]:
    """A cell that spells a missing value has the code of that word, or else of an empty cell."""
    codes: dict[Any, float | None] = {None: np.nan}
    for key, code in coding.items():
        read = codes[None if _is_empty(key) else plain(key)] = number("" if code is None else code)
        if read is None:
            raise ValueError(f"mapping of {name!r} must give numbers, but gives {code!r}.")
    return [
        codes.get(value, None if read is None else codes.get(read if read == read else None))
        for value, read in zip(said, numbers, strict=True)
    ]


def _is_empty(key: Any) -> bool:
    return pd.isna(key) is True or plain(key) == ""


def _require_words_kept(name: Any, coding: Mapping[Any, Any], said: list[Any]) -> None:
    """pandas reads words such as "None" as empty cells, which would count as missed."""
    for key, code in () if any(map(_is_empty, coding)) else coding.items():
        is_lost = isinstance(key, str) and key != "none" and key.lower() in MISSING
        if is_lost and key not in said and not pd.isna(code):
            raise ValueError(
                f"mapping of {name!r} gives {key!r} a code, but the column has empty cells in its "
                "place. Read the file with keep_default_na=False, or give empty cells their code "
                "with the key None."
            )
