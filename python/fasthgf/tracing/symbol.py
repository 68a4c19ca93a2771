"""The symbol: a number that remembers how it was computed, and the program that this makes."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from fasthgf._core import Program

_SERIAL = count()


class Untraceable(ValueError):
    """A function does something that a program cannot express."""


def _operator(name: str, reflected: bool = False) -> Callable[["Symbol", Any], "Symbol"]:
    if reflected:
        return lambda self, other: Symbol(name, other, self)
    return lambda self, other: Symbol(name, self, other)


class Symbol:
    """One operation, named as in `Program.ops`. Arguments may be plain numbers."""

    __slots__ = ("arguments", "name", "serial", "value")

    def __init__(self, name: str, *arguments: "Scalar", value: float = 0.0) -> None:
        self.name, self.value = name, value
        self.arguments: tuple[Symbol, ...] = tuple(map(lift, arguments))
        self.serial = next(_SERIAL)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)

    def __neg__(self) -> "Symbol":
        return Symbol("neg", self)


Scalar = Symbol | float


def lift(number: Scalar) -> Symbol:
    return number if isinstance(number, Symbol) else Symbol("constant", value=float(number))


def inputs(n_inputs: int) -> list[Symbol]:
    return [Symbol("input", value=index) for index in range(n_inputs)]


def inputs_read(program: Program) -> set[int]:
    """The inputs on which some output depends."""
    return {int(index) for name, _, index in program.ops if name == "input"}


def every_value(program: Program, arguments: Sequence[Scalar]) -> list[Symbol]:
    """The result of each operation of `program`."""
    values: list[Symbol] = []
    for name, positions, value in program.ops:
        if name == "input":
            values.append(lift(arguments[int(value)]))
        else:
            values.append(Symbol(name, *(values[at] for at in positions), value=value))
    return values


def inline(program: Program, arguments: Sequence[Scalar]) -> list[Symbol]:
    """The outputs of `program`."""
    values = every_value(program, arguments)
    return [values[at] for at in program.outputs]


def assemble(dtype: str, n_inputs: int, results: Sequence[Scalar]) -> Program:
    """The simplified program that computes `results`."""
    outputs = list(map(lift, results))
    reached: dict[int, Symbol] = {}
    pending = outputs.copy()
    while pending:
        symbol = pending.pop()
        if symbol.serial not in reached:
            reached[symbol.serial] = symbol
            pending.extend(symbol.arguments)
    position = {serial: at for at, serial in enumerate(sorted(reached))}
    ops = [
        (symbol.name, [position[argument.serial] for argument in symbol.arguments], symbol.value)
        for symbol in map(reached.__getitem__, position)
    ]
    return Program(dtype, n_inputs, ops, [position[output.serial] for output in outputs])
