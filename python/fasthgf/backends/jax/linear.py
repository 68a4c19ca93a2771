"""The linearisation of a program, in a form that is safe to transpose.

Reverse mode multiplies the zero that an unselected branch receives by that branch's slopes, which
may be infinite or NaN. So a slope that is not finite counts as zero. The slopes are outputs of a
program themselves, which makes the same hold for derivatives of every order.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

from fasthgf._core import Program
from fasthgf.tracing import symbol
from fasthgf.tracing.functions import if_below
from fasthgf.tracing.symbol import Symbol

_FLAT = ("constant", "floor", "shift_left", "shift_right", "bit_and", "bit_add")


class Step(NamedTuple):
    """How the tangent of the operation at `at` is found. Factors are positions of outputs.

    - `"input"`: it is the direction given for input `arguments[0]`.
    - `"select"`: that of the first argument where the one factor is 1, else that of the second.
    - `"sum"`: the sum of the arguments' tangents, each times its factor.
    """

    at: int
    name: str
    arguments: list[int]
    factors: list[int]


@cache
def single_operation(name: str, dtype: str, n_arguments: int = 1) -> Program:
    """The program of a single operation."""
    return symbol.assemble(dtype, n_arguments, [Symbol(name, *symbol.inputs(n_arguments))])


@cache
def _slope(name: str, dtype: str, n_arguments: int, argument: int) -> Program:
    return single_operation(name, dtype, n_arguments).derivative(argument)


@lru_cache(maxsize=512)
def linearised(program: Program, moving: tuple[bool, ...]) -> tuple[Program, list[Step]]:
    """The program with the factors as further outputs, and the steps that use them."""
    values = symbol.every_value(program, symbol.inputs(program.n_inputs))
    outputs = [values[at] for at in program.outputs]
    steps: dict[int, Step] = {}

    def output(value: Symbol) -> int:
        outputs.append(value)
        return len(outputs) - 1

    for at, (name, arguments, index) in enumerate(program.ops):
        operands = [values[argument] for argument in arguments]
        if name == "input":
            if moving[int(index)]:
                steps[at] = Step(at, name, [int(index)], [])
        elif name.startswith("select"):
            if any(argument in steps for argument in arguments[2:]):
                flag = Symbol(name, *operands[:2], 1.0, 0.0)
                steps[at] = Step(at, "select", arguments[2:], [output(flag)])
        elif name not in _FLAT and any(argument in steps for argument in arguments):
            steps[at] = step = Step(at, "sum", [], [])
            for position, argument in enumerate(arguments):
                if argument in steps:
                    formula = _slope(name, program.dtype, len(arguments), position)
                    (slope,) = symbol.inline(formula, operands)
                    step.arguments.append(argument)
                    step.factors.append(output(_finite(slope)))
    return symbol.assemble(program.dtype, program.n_inputs, outputs), list(steps.values())


def _finite(x: Symbol) -> Symbol:
    return if_below(x, math.inf, if_below(-math.inf, x, x, 0.0), 0.0)
