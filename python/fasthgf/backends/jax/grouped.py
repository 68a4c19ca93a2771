"""Evaluates a long program with JAX, an array operation for each group of like operations.

XLA compiles thousands of separate operations slowly, and runs them slower still. Operations that
are equally deep in a program cannot depend on each other, so those of one name form a group.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from fasthgf._core import Program
from fasthgf.backends.jax import replay
from fasthgf.backends.jax.linear import single_operation
from fasthgf.checks import Array

#: The first two tables of values; a table per group follows.
_INPUTS, _CONSTANTS = 0, 1
#: A group is split along what later groups read of it, if that makes at most so many parts.
_MOST_PARTS = 4


class _Pick(NamedTuple):
    """Some rows of some tables joined; `None` for all of them, in order."""

    tables: list[int]
    rows: Array | None


class _Plan(NamedTuple):
    constants: Array
    #: Each group's operation and arguments.
    groups: list[tuple[str, list[_Pick]]]
    outputs: _Pick


def evaluate(program: Program, inputs: Array) -> Array:
    """As `replay.evaluate`, with a row per input and a row per output."""
    plan, jobs = _plan(program), inputs.shape[1:]
    if not program.outputs:
        return inputs[:0]
    tables = [inputs, plan.constants.astype(inputs.dtype).reshape(-1, *[1] * len(jobs))]

    def picked(pick: _Pick) -> Array:
        parts = [tables[at] for at in pick.tables]
        if len(parts) > 1:
            parts = [jnp.concatenate([jnp.broadcast_to(x, (len(x), *jobs)) for x in parts])]
        return parts[0] if pick.rows is None else parts[0][pick.rows]

    for name, arguments in plan.groups:
        operation = single_operation(name, program.dtype, len(arguments))
        tables += replay.evaluate(operation, list(map(picked, arguments)))
    return jnp.broadcast_to(picked(plan.outputs), (len(program.outputs), *jobs))


@lru_cache(maxsize=64)
def _plan(program: Program) -> _Plan:
    ops, constants = program.ops, list[float]()
    #: By operation: the table and the row of its value.
    places: dict[int, tuple[int, int]] = {}
    for at, (name, _, value) in enumerate(ops):
        if name == "input":
            places[at] = _INPUTS, int(value)
        elif name == "constant":
            places[at] = _CONSTANTS, len(constants)
            constants.append(value)
    sizes, groups = [program.n_inputs, len(constants)], []

    def pick(values: Sequence[int]) -> _Pick:
        wanted = [places[at] for at in (values if len(set(values)) > 1 else values[:1])]
        starts, end = {}, 0
        for table in dict.fromkeys(table for table, _ in wanted):
            starts[table], end = end, end + sizes[table]
        rows = [starts[table] + row for table, row in wanted]
        return _Pick(list(starts), None if rows == list(range(end)) else np.array(rows, np.int32))

    for members in _groups(ops):
        groups.append((ops[members[0]][0], list(map(pick, _arguments(ops, members)))))
        places.update({at: (len(sizes), row) for row, at in enumerate(members)})
        sizes.append(len(members))
    return _Plan(np.array(constants), groups, pick(program.outputs))


def _arguments(ops: list[Any], members: Sequence[int]) -> list[tuple[int, ...]]:
    return list(zip(*(ops[at][1] for at in members), strict=True))


def _groups(ops: list[Any]) -> list[Sequence[int]]:
    """Each after those that it reads. Sorts the arguments in `ops` that commute."""
    keys: list[tuple[Any, ...]] = []
    alike = defaultdict(list)
    for at, (name, arguments, _) in enumerate(ops):
        if name in ("add", "mul", "mul_add"):
            arguments[:2] = sorted(arguments[:2], key=keys.__getitem__)
        if arguments:
            depth = 1 + max(keys[argument][0] for argument in arguments)
            constants = [
                argument if ops[argument][0] == "constant" else -1 for argument in arguments
            ]
            keys.append((depth, name, *constants))
            alike[keys[-1]].append(at)
        else:
            keys.append((0, name))
    # From the outputs back, so that a group can stand in the order in which it will be read.
    read: dict[Any, dict[frozenset[int], Sequence[int]]] = defaultdict(dict)
    groups = []
    for key in sorted(alike, reverse=True):
        rest, parts = set(alike[key]), []
        for values, in_order in read[key].items():
            if values <= rest:
                rest -= values
                parts.append(in_order)
        parts += [sorted(rest)] * bool(rest)
        for members in parts if len(parts) <= _MOST_PARTS else [alike[key]]:
            groups.append(members)
            for column in _arguments(ops, members):
                if len(set(column)) == len(column) > 1:
                    read[keys[column[0]]].setdefault(frozenset(column), column)
    return groups[::-1]
