"""The data of several participants."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from fasthgf.caching import Memo
from fasthgf.checks import Array, namespace, numbers, suggestion
from fasthgf.fields import FLAG
from fasthgf.model.regressors import joined
from fasthgf.model.trials import mask_array, row_number

_OPTIONAL = ("responses", "observed", "time_steps", "covariates", "resets")


class Cohort:
    """Series of any lengths, one per participant. Each argument lists an array per participant.

    A cohort copies its data, and holds each argument as one read-only array of all rows in turn.

    Args:
        inputs: What each participant saw, as for `Network.input_data`.
        responses: What each did. NaN marks a missed response, which is not scored.
        observed: 0 where an input is missing.
        time_steps: The time since the previous trial. One number may stand for all.
        covariates: Per-trial data that only the response model reads.
        resets: 1 on the trials at which beliefs start afresh, such as the first of a block.
        participants: Their labels, by default 0, 1, 2...
    """

    inputs: Array
    responses: Array | None
    observed: Array | None
    time_steps: Array | None
    covariates: Array | None
    resets: Array | None
    memo: Memo
    #: The user's table, and the row in it of each joined row.
    _source: tuple[Any, Array] | None = None

    def __init__(
        self,
        inputs: Sequence[Any],
        responses: Sequence[Any] | None = None,
        observed: Sequence[Any] | None = None,
        time_steps: Sequence[Any] | float | None = None,
        covariates: Sequence[Any] | None = None,
        resets: Sequence[Any] | None = None,
        participants: Sequence[Any] | None = None,
    ) -> None:
        count = _count("inputs", inputs)
        labels = range(count) if participants is None else participants
        self.participants = list(labels) if isinstance(labels, Iterable) else []
        if not count:
            raise ValueError("inputs lists no participant.")
        distinct = {label for label in self.participants if isinstance(label, Hashable)}
        if len(distinct) != count or len(self.participants) != count:
            raise ValueError(
                f"participants must hold {count} different labels, one for each series of inputs."
            )
        series = [
            numbers(f"inputs of participant {label!r}", values)
            for label, values in zip(self.participants, inputs, strict=True)
        ]
        if any(values.ndim == 0 for values in series):
            raise ValueError(
                "inputs must list a series per participant. For one participant, give [inputs]."
            )
        self.lengths = np.array([len(values) for values in series])
        #: Participant `i` has the rows `bounds[i]:bounds[i + 1]`.
        self.bounds = _bounds(self.lengths)
        self.inputs = self._joined("inputs", series)
        for name, given in zip(
            _OPTIONAL, (responses, observed, time_steps, covariates, resets), strict=True
        ):
            setattr(self, name, None if given is None else self._joined(name, given))
        if self.resets is not None:
            if self.resets.ndim != 1:
                raise ValueError("resets must hold one flag per trial, in a single column.")
            FLAG.require(
                "resets, which flags each block's first trial,", self.resets, self.describe_row
            )

    @classmethod
    def from_dataframe(
        cls,
        table: Any,
        participant: Any = "id",
        inputs: Any = "outcome",
        responses: Any = None,
        block: Any = None,
        *,
        trial: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
        mapping: Mapping[Any, Mapping[Any, Any]] | None = None,
    ) -> Self:
        """Read a pandas or Polars table with a row per trial.

        Each argument names a column, or lists several.

        Args:
            table: Its rows may be interleaved across participants.
            participant: Who did the trial. Participants come in order of first appearance.
            inputs: What they saw. An empty cell is a missing input.
            responses: What they did. An empty cell is a missed response.
            block: Beliefs start afresh whenever this changes within a participant.
            trial: Numbers or times that order a participant's rows, in place of the table's order.
            observed: As for `Cohort`.
            time_steps: As for `Cohort`.
            covariates: As for `Cohort`.
            mapping: For columns with other codings, as in `{"choice": {"left": 0, "right": 1}}`.
                Map a code to `None` if it stands for a missed trial. The key `None` gives empty
                cells a code.
        """
        from fasthgf.inference.long_table import read_study

        keys = {"participant": participant, "block": block, "trial": trial}
        data = {
            "inputs": inputs,
            "responses": responses,
            "observed": observed,
            "time_steps": time_steps,
            "covariates": covariates,
        }
        study = read_study(table, keys, data, mapping)
        self = cls.__new__(cls)
        for name, values in study.data.items():
            setattr(self, name, values)
        self.participants, self.lengths = study.participants, study.lengths
        self.bounds = _bounds(self.lengths)
        self._source = copy(table), study.rows
        return self

    @classmethod
    def of_one(cls, inputs: Any, **data: Any) -> Self:
        """One series, without a copy. The keywords are those of the constructor."""
        self, series = cls.__new__(cls), numbers("inputs", inputs)
        length = len(series) if series.ndim else 0
        vars(self).update(
            {name: data.get(name) for name in _OPTIONAL},
            inputs=series,
            participants=[None],
            lengths=np.array([length]),
            bounds=np.array([0, length], np.uintp),
            memo=Memo(1),
        )
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        # Models keep what they made of the data in `memo`, and would miss an edit in place.
        if name == "inputs" or name in _OPTIONAL:
            self.memo = Memo(4)
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self.participants)

    def __repr__(self) -> str:
        shortest, longest = self.lengths.min(), self.lengths.max()
        trials = f"{shortest} to {longest}" if shortest < longest else f"{longest}"
        missed = (
            "" if self.responses is None else f", {np.isnan(self.responses).sum()} missed responses"
        )
        return f"Cohort({len(self)} participants, {trials} trials each{missed})"

    def __getitem__(self, participant: Any) -> Self:
        """The cohort of one participant, by position, or by a label as text or a tuple."""
        return self.select([position_of(participant, self.participants)])

    def select(self, participants: Any) -> Self:
        """The cohort of some participants: positions, which may repeat, a slice or a mask."""
        index = participants if isinstance(participants, slice) else np.array(participants)
        try:
            positions = np.arange(len(self))[index]
        except IndexError:
            positions = np.arange(0)
        if positions.ndim != 1 or not positions.size:
            raise ValueError(
                f"select needs at least one participant, as a list of positions below {len(self)} "
                f"or a mask, but has {participants!r:.60}."
            )
        chosen = copy(self)
        rows, chosen.bounds = self.rows_of(positions)
        chosen.participants = [self.participants[at] for at in positions]
        chosen.lengths = self.lengths[positions]
        for name in ("inputs", *_OPTIONAL):
            if (values := getattr(self, name)) is not None:
                array = mask_array(values) if name == "observed" else numbers(name, values)
                setattr(chosen, name, array[rows] if array.ndim else array)
        if self._source and len(set(positions)) == len(positions):
            table, places = self._source[0], self._source[1][rows]
            kept = np.sort(places)
            part = table.iloc[kept] if hasattr(table, "iloc") else table[kept]
            chosen._source = part, np.searchsorted(kept, places)
        else:
            chosen._source = None
        return chosen

    def with_responses(self, responses: Any) -> Self:
        """The same design with other responses, padded as `Model.simulate` returns them."""
        array, wanted = numbers("responses", responses), (len(self), int(self.lengths.max()))
        if array.shape[:2] != wanted or array.ndim > 3:
            raise ValueError(
                f"responses must have shape {wanted}, a row per participant padded to the longest, "
                f"but has shape {array.shape}."
            )
        changed = copy(self)
        changed.responses = self.unpadded(array)
        return changed

    def rows_of(self, positions: Array) -> tuple[Array, Array]:
        """The joined rows of these participants in turn, and the bounds of each among those."""
        lengths = self.lengths[positions]
        bounds = _bounds(lengths)
        shifts = self.bounds[positions].astype(np.intp) - bounds[:-1].astype(np.intp)
        return np.arange(int(bounds[-1])) + np.repeat(shifts, lengths), bounds

    def totals(self, values: Array) -> Array:
        """Each participant's sum of a whole number per joined row."""
        xp = namespace(values)
        return xp.diff(xp.pad(xp.cumsum(values), (1, 0))[self.bounds.astype(np.intp)])

    def padded(self, values: Array, fill: Any) -> Array:
        """A value per joined row as (participants, longest series, ...)."""
        filled = self._filled()
        spread = values[np.maximum(np.cumsum(filled).reshape(filled.shape) - 1, 0)]
        return namespace(values).where(
            filled.reshape(filled.shape + (1,) * (values.ndim - 1)), spread, fill
        )

    def unpadded(self, values: Array) -> Array:
        """The reverse of `padded`."""
        return values[self._filled()]

    def column(self, name: str) -> Any:
        """A column of the table that the cohort was read from, as a Series of the joined rows."""
        import pandas as pd

        from fasthgf.inference.table_columns import find

        if self._source is None:
            raise ValueError(
                f"{name!r} names a column, but the cohort was not made by Cohort.from_dataframe. "
                f"Give a value per participant, as in {{{name!r}: values}}."
            )
        table, rows = self._source
        column = find(table, "predictors", name)
        return pd.Series(column.array if hasattr(column, "array") else column.to_numpy()).iloc[rows]

    def table_with(self, columns: Mapping[str, Array]) -> Any:
        """The user's table, or a new one, with these columns of a value per joined row."""
        if self.participants == [None]:
            return joined(None, columns)
        if self._source is None:
            labels = np.fromiter(self.participants, object, len(self))
            keys = {
                "participant": np.repeat(labels, self.lengths),
                "trial": self._filled().nonzero()[1],
            }
            return joined(joined(None, keys).infer_objects(), columns)
        table, rows = self._source
        placed = np.full((len(columns), len(table)), np.nan)
        placed[:, rows] = np.reshape(list(columns.values()), (-1, len(rows)))
        return joined(table, dict(zip(columns, placed, strict=True)))

    def _filled(self) -> Array:
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    def describe_row(self, row: int) -> str:
        """Name one of the joined rows, for an error."""
        at = int(np.searchsorted(self.bounds, row, side="right")) - 1
        label, own = self.participants[at], row_number(row - int(self.bounds[at]))
        if self._source:
            return f"row {self._source[1][row]} of the table (participant {label!r})"
        return own if label is None else f"{own} of participant {label!r}"

    def _joined(self, name: str, given: Any) -> Array:
        if name == "time_steps" and isinstance(given, Real):
            given = [given] * len(self)
        if _count(name, given) != len(self):
            raise ValueError(
                f"{name} lists {len(given)} participants, but inputs lists {len(self)}."
            )
        parts = []
        for label, length, values in zip(self.participants, self.lengths, given, strict=True):
            argument = f"{name} of participant {label!r}"
            array = mask_array(values) if name == "observed" else numbers(argument, values)
            if name == "time_steps" and array.ndim == 0:
                array = namespace(array).full(length, array)
            if array.shape[:1] != (length,) or array.ndim > 2:
                raise ValueError(
                    f"{argument} must have a row for each of {length} trials, "
                    f"but has shape {array.shape}."
                )
            parts.append(array[:, 0] if array.shape[1:] == (1,) and name != "observed" else array)
        filled = [part for part in parts if len(part)] or parts[:1]
        if len({part.shape[1:] for part in filled}) > 1:
            raise ValueError(f"{name} must have the same number of columns for every participant.")
        return namespace(filled).concatenate(filled)


def cohort_of(
    inputs: Any, responses: Any, observed: Any, time_steps: Any, covariates: Any
) -> Cohort:
    """The data arguments of a `Model` method as a cohort."""
    data = {
        "responses": responses,
        "observed": observed,
        "time_steps": time_steps,
        "covariates": covariates,
    }
    if not isinstance(inputs, Cohort):
        return Cohort.of_one(inputs, **data)
    for name, values in data.items():
        if values is not None:
            raise ValueError(
                f"A Cohort holds its own {name}. Give them to Cohort(...), not beside it."
            )
    return inputs


def position_of(which: Any, labels: Sequence[Any]) -> int:
    """A whole number is a position. Text finds a label of any type by how it is written."""
    if isinstance(which, str | tuple):
        if which in labels:
            return labels.index(which)
        written: list[Any] = list(map(str, labels))
        if which not in written:
            raise KeyError(f"No participant is labelled {which!r}. {suggestion(which, written)}")
        return written.index(which)
    if not isinstance(which, Integral):
        raise TypeError(f"A participant is a position or a label, but this is {which!r:.60}.")
    if not -len(labels) <= int(which) < len(labels):
        raise IndexError(
            f"There are {len(labels)} participants, so none is at position {which}."
            + f" For the one with that label, write ['{which}']." * (which in labels)
        )
    return int(which)


def _bounds(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.uintp)


def _count(name: str, given: Any) -> int:
    if isinstance(given, str | dict) or hasattr(given, "columns") or not hasattr(given, "__len__"):
        raise TypeError(
            f"{name} must be a list with an array per participant, but is a {type(given).__name__}."
        )
    return len(given)
