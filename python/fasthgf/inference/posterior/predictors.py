"""Participant-level predictors, from the forms that users give to columns of numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fasthgf.checks import Array, suggestion
from fasthgf.inference.cohort import Cohort
from fasthgf.inference.table_columns import MISSING, plain, require_one_spelling


def read_predictors(
    given: Any, names: Sequence[str], cohort: Cohort
) -> dict[str, dict[str, Array]]:
    """For each parameter that has any, its predictors by name, with a value per participant."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        given = dict.fromkeys(names, given)
    for name in given:
        if name not in names:
            raise ValueError(
                f"predictors names {name!r}, which is not a free parameter. "
                f"{suggestion(name, names)} Write predictors={{{names[0]!r}: {{'age': ages}}}}."
            )
    return {
        name: {
            column: values
            for label, raw in _by_name(predictors, cohort).items()
            for column, values in _columns(str(label), _aligned(label, raw, cohort)).items()
        }
        for name, predictors in given.items()
    }


def _by_name(given: Any, cohort: Cohort) -> Mapping[Any, Any]:
    if isinstance(given, Mapping | pd.DataFrame):
        return dict(given.items())
    if isinstance(given, pd.Series):
        return {"predictor" if given.name is None else given.name: given}
    labels = [given] if isinstance(given, str) else given
    is_list = isinstance(labels, list | tuple) and all(isinstance(item, str) for item in labels)
    if is_list and (len(labels) != len(cohort) or len(set(labels)) == len(labels)):
        return {label: _table_column(label, cohort) for label in labels}
    return {"predictor": given}


def _table_column(label: str, cohort: Cohort) -> pd.Series:
    cells = cohort.column(label)
    return cells.set_axis(pd.Index(cohort.participants, tupleize_cols=False).repeat(cohort.lengths))


def _aligned(label: Any, values: Any, cohort: Cohort) -> pd.Series:
    """The values in the cohort's order. A Series or a mapping is matched by participant."""
    participants = pd.Index(cohort.participants, tupleize_cols=False)
    if not isinstance(values, pd.Series | Mapping):
        if np.shape(values) not in ((len(cohort),), (len(cohort), 1)):
            raise ValueError(
                f"The predictor {label!r} needs a value for each of {len(cohort)} participants, "
                f"but has shape {np.shape(values)}."
            )
        return _tidied(
            pd.Series(np.ravel(values) if np.ndim(values) == 2 else values, participants)
        )
    series = _tidied(pd.Series(values))
    absent = participants[~participants.isin(series.index)]
    # Row numbers that happen to include the labels would pair people with others' values.
    numbered = isinstance(series.index, pd.RangeIndex) and series.index.name is None
    if len(absent) or (numbered and len(series) != len(cohort)):
        lacks = f"lacks participant {absent.tolist()[0]!r}" if len(absent) else "holds row numbers"
        raise ValueError(
            f"The index of the predictor {label!r} {lacks}. Index it by participant, as in "
            "table.set_index('id'), or give an array in the cohort's order."
        )
    by_participant = series[series.index.isin(participants)].groupby(level=0, sort=False)
    changing = by_participant.nunique() > 1
    if changing.any():
        raise ValueError(
            f"The predictor {label!r} changes within participant "
            f"{changing.index[changing].tolist()[0]!r}, but must have one value for each."
        )
    return by_participant.first().reindex(participants)


def _tidied(values: pd.Series) -> pd.Series:
    """With plain labels, and NaN for those that spell a missing value. "none" may be a level."""

    def tidy(cell: Any) -> Any:
        cell = plain(cell)
        return np.nan if isinstance(cell, str) and cell.lower() in MISSING - {"none"} else cell

    changes = {} if values.dtype.kind in "fiub" else {c: tidy(c) for c in values.dropna().unique()}
    return values if all(old == new for old, new in changes.items()) else values.map(changes)


def _columns(label: str, values: pd.Series) -> dict[str, Array]:
    """Numbers as they are; labels as an indicator for each but the first."""
    values = values.infer_objects()
    missing = values.isna() | values.isin([np.inf, -np.inf])
    if missing.any():
        raise ValueError(
            f"The predictor {label!r} has no value for participant "
            f"{values.index[missing].tolist()[0]!r}. Fill it in, or leave that participant out."
        )
    if values.nunique() < 2:
        raise ValueError(f"The predictor {label!r} is the same for all participants. Leave it out.")
    if pd.api.types.is_numeric_dtype(values):
        return {label: values.to_numpy(float)}
    levels = list(values.astype("category").cat.remove_unused_categories().cat.categories)
    require_one_spelling(f"The predictor {label!r}", levels)
    if len(levels) > max(2, len(values) / 2):
        raise ValueError(
            f"The predictor {label!r} holds {len(levels)} different labels, such as {levels[0]!r}, "
            f"for {len(values)} participants. If it is a quantity, convert it to numbers."
        )
    return {f"{label}_{level}": (values == level).to_numpy(float) for level in levels[1:]}
