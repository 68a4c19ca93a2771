"""Checks the data of a run, and lays it out as the rows that a scan reads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fasthgf.checks import Array, is_traced, namespace, numbers, one_of, whole_number
from fasthgf.fields import FINITE, FLAG, NOT_NEGATIVE, Domain
from fasthgf.model.kinds import Kind
from fasthgf.model.layout import Layout

MISSING_INPUTS = ("predict", "skip")


class Rows(NamedTuple):
    """Which columns follow the inputs' values, as the core's `filter::Rows` describes."""

    inputs: tuple[int, ...]
    masked: bool = False
    timed: bool = False
    resets: bool = False
    skips: bool = False


class Trials(NamedTuple):
    rows: Rows
    #: (trials, columns).
    data: Array
    #: (trials, inputs), true where observed; `None` if all were.
    observed: Array | None


class _Expected(NamedTuple):
    """What the columns of some inputs' data must hold."""

    kinds: list[Kind]
    #: Whether categories come as labels.
    labelled: bool
    supports: list[list[Domain]]
    width: int
    #: The domain of every column, if they all have the same.
    common: Domain | None

    @classmethod
    def of(cls, layout: Layout, inputs: tuple[int, ...], columns: int, raw: bool) -> "_Expected":
        kinds = [layout.kinds[node] for node in inputs]
        as_labels = [_label_support(kind) for kind in kinds]
        labelled = any(kind.is_one_hot for kind in kinds) and columns == sum(map(len, as_labels))
        supports = [
            [(FINITE if raw else domain).in_dtype(layout.dtype) for domain in support]
            for support in (as_labels if labelled else [kind.support for kind in kinds])
        ]
        domains = [domain for support in supports for domain in support]
        common = domains[0] if len(set(domains)) == 1 else None
        return cls(kinds, labelled, supports, len(domains), common)


def row_number(row: int) -> str:
    return f"row {row}"


def read_trials(
    layout: Layout,
    values: Any,
    time_steps: Any = None,
    observed: Any = None,
    *,
    input_idxs: Any = None,
    resets: Array | None = None,
    missing_inputs: str = "predict",
    raw: bool = False,
    argument: str = "input_data",
    where: Callable[[int], str] = row_number,
) -> Trials:
    """`argument` is the user's name for `values`, and `where` describes a row in errors.

    `raw` values are for action steps to turn into observations, and so may be any number.
    """
    inputs = layout.inputs if input_idxs is None else chosen_inputs(layout, input_idxs)
    values = numbers(argument, values)
    key = inputs, values.shape[1] if values.ndim == 2 else 1, raw
    kinds, labelled, supports, width, common = layout.memo.get(
        key, lambda: _Expected.of(layout, *key)
    )
    values = _matrix(argument, values, inputs, width)
    mask = None if observed is None else read_mask(observed, len(values), len(inputs), where)
    traced = is_traced(values, mask)
    if traced or not (common and common.holds_all(values)):
        mask = _check_values(argument, values, mask, inputs, supports, where)
    if mask is not None and not traced and mask.all():
        mask = None
    if labelled:
        values = _one_hot(values, kinds)
    if not raw and not traced:
        _check_rows(argument, values, mask, inputs, kinds, where)
    parts = [values] if mask is None else [values, mask]
    steps = None if time_steps is None else _time_steps(time_steps, len(values), layout, where)
    parts += [column[:, None] for column in (steps, resets) if column is not None]
    skips = one_of("missing_inputs", missing_inputs, MISSING_INPUTS) == "skip" and mask is not None
    rows = Rows(inputs, mask is not None, steps is not None, resets is not None, skips)
    return Trials(
        rows, values if len(parts) == 1 else namespace(parts).concatenate(parts, axis=1), mask
    )


def per_trial(argument: str, values: Any, trials: int) -> Array:
    """`values` as (trials, columns)."""
    array = numbers(argument, values)
    if array.ndim not in (1, 2) or len(array) != trials:
        raise ValueError(
            f"{argument} must have a row for each of the {trials} trials, but has shape "
            f"{array.shape}." + " Transpose it." * (array.ndim == 2 and array.shape[1] == trials)
        )
    return array[:, None] if array.ndim == 1 else array


def mask_array(observed: Any) -> Array:
    """A mask with the trials first, from an array or from a tuple with an array per input."""
    if not (isinstance(observed, tuple) and observed and np.ndim(observed[0])):
        return numbers("observed", observed)
    columns = [numbers("observed", column) for column in observed]
    columns = [per_trial("Each array in observed", column, len(columns[0])) for column in columns]
    return namespace(columns).concatenate(columns, axis=1)


def read_mask(observed: Any, trials: int, inputs: int, where: Callable[[int], str]) -> Array:
    """(trials, inputs), true where observed."""
    mask = mask_array(observed)
    if mask.shape not in ((trials,), (trials, inputs)):
        raise ValueError(
            f"observed must have shape ({trials},) for all inputs alike, or ({trials}, {inputs}) "
            f"with a column per input, but has shape {mask.shape}."
        )
    FLAG.require("observed", mask, where)
    return namespace(mask).broadcast_to(
        (mask[:, None] if mask.ndim == 1 else mask) != 0, (trials, inputs)
    )


def chosen_inputs(layout: Layout, input_idxs: Any) -> tuple[int, ...]:
    inputs = tuple(whole_number("input_idxs", node) for node in np.ravel(input_idxs))
    if not inputs or len(set(inputs)) < len(inputs) or not set(inputs) <= set(layout.inputs):
        raise ValueError(
            f"input_idxs must list some of the inputs {layout.inputs}, each once, but is {inputs}."
        )
    return inputs


def _matrix(argument: str, array: Array, inputs: tuple[int, ...], width: int) -> Array:
    if array.ndim == 1 and (width == 1 or not len(array)):
        return array.reshape(len(array), width)
    if array.ndim != 2 or array.shape[1] != width:
        expected = f"(trials, {width})" if width > 1 else "(trials,) or (trials, 1)"
        hint = " Transpose it." if array.ndim == 2 and array.shape[0] == width else ""
        raise ValueError(
            f"{argument} must have shape {expected} for the input nodes {inputs!s:.80}, but has "
            f"shape {array.shape}.{hint}"
        )
    return array


def _check_values(
    argument: str,
    values: Array,
    mask: Array | None,
    inputs: tuple[int, ...],
    supports: list[Any],
    where: Callable[[int], str],
) -> Array:
    """Refuse observed values outside their support, and return the mask with NaN marked missing."""
    xp = namespace(values, mask)
    absent, seen, start = xp.isnan(values), [], 0
    for at, (node, support) in enumerate(zip(inputs, supports, strict=True)):
        present = ~absent[:, start : start + len(support)].any(axis=1)
        seen.append(present if mask is None else present & mask[:, at])
        for column, domain in enumerate(support, start):
            domain.require(f"{argument} for node {node}", values[:, column], where, ~seen[-1])
        start += len(support)
    return xp.stack(seen, axis=1)


def _label_support(kind: Kind) -> list[Domain]:
    """The columns that an input takes when categories come as labels."""
    if not kind.is_one_hot:
        return kind.support
    last = len(kind.support) - 1
    return [Domain(0, last, True, f"labels from 0 to {last}, or one-hot rows")]


def _one_hot(values: Array, kinds: list[Kind]) -> Array:
    """`values` with a column per category in place of each column of labels."""
    xp, parts, start = namespace(values), [], 0
    for kind in kinds:
        part = values[:, start : start + len(_label_support(kind))]
        start += part.shape[1]
        if kind.is_one_hot:
            part = xp.where(xp.isnan(part), xp.nan, part == np.arange(len(kind.support)))
        parts.append(part)
    return xp.concatenate(parts, axis=1)


def _check_rows(
    argument: str,
    values: Array,
    mask: Array | None,
    inputs: tuple[int, ...],
    kinds: list[Kind],
    where: Callable[[int], str],
) -> None:
    """Refuse an observation whose columns are each allowed, but not together."""
    end = 0
    for at, (node, kind) in enumerate(zip(inputs, kinds, strict=True)):
        end += len(kind.support)
        if not kind.constraint:
            continue
        (test, description), rows = kind.constraint, values[:, end - len(kind.support) : end]
        bad = test(list(np.ascontiguousarray(rows.T)))[0] == 0
        for row in np.flatnonzero(bad if mask is None else bad & mask[:, at])[:1]:
            raise ValueError(
                f"{argument} for node {node} must hold {description}, but {where(int(row))} holds "
                f"{np.array2string(rows[row], threshold=12)}."
            )


def _time_steps(
    time_steps: Any, trials: int, layout: Layout, where: Callable[[int], str]
) -> Array | None:
    steps = numbers("time_steps", time_steps)
    if steps.shape not in ((), (trials,), (trials, 1)):
        raise ValueError(
            f"time_steps must be one number or have shape ({trials},), but has shape {steps.shape}."
        )
    steps = namespace(steps).broadcast_to(steps.reshape(-1), (trials,))
    NOT_NEGATIVE.in_dtype(layout.dtype).require("time_steps", steps, where)
    return steps if is_traced(steps) or (steps != 1).any() else None
