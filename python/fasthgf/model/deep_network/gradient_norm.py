"""Finds the squared norm of all gradients in an optimiser's jaxpr, and makes it an input.

What is left of an optimiser that clips by the global norm then treats each weight alone.
"""

from typing import Any

#: What a value is: zero, or a matrix's gradient, its squares, or the sum of some matrices' squares.
Meaning = tuple[str, tuple[int, ...]]
_ZERO: Meaning = ("zero", ())


def _meaning(equation: Any, given: list[Meaning | None]) -> Meaning | None:
    match equation.primitive.name, given:
        case ("copy" | "convert_element_type", [same]):
            return same if equation.invars[0].aval.dtype == equation.outvars[0].aval.dtype else None
        case ("add", [same, ("zero", _)] | [("zero", _), same]):
            return same
        case ("square" | "broadcast_in_dim", [("zero", _)]):
            return _ZERO
        case ("square", [("gradient", matrix)]):
            return "squares", matrix
        case ("mul", [("gradient", matrix), ("gradient", other)]) if matrix == other:
            return "squares", matrix
        case ("reduce_sum", [("squares", matrix)]) if not equation.outvars[0].aval.shape:
            return "sum", matrix
        case ("add", [("sum", some), ("sum", others)]):
            return "sum", tuple(sorted(some + others))
    return None


def with_norm_given(jaxpr: Any, n_matrices: int) -> Any:
    """The jaxpr with the squared norm as a last input, or as it is if it has none.

    Its first inputs are the gradients.
    """
    whole = ("sum", tuple(range(n_matrices)))
    known: dict[Any, Meaning | None] = {
        variable: ("gradient", (at,)) for at, variable in enumerate(jaxpr.invars[:n_matrices])
    }

    def read(value: Any) -> Meaning | None:
        if hasattr(value, "val"):
            return _ZERO if not value.aval.shape and value.val == 0 else None
        return known.get(value)

    for equation in jaxpr.eqns:
        for result in equation.outvars[:1]:
            known[result] = _meaning(equation, list(map(read, equation.invars)))
            if known[result] == whole:
                return jaxpr.replace(invars=[*jaxpr.invars, result], eqns=_needed(jaxpr, result))
    return jaxpr


def _needed(jaxpr: Any, given: Any) -> list[Any]:
    wanted, equations = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if any(id(result) in wanted and result is not given for result in equation.outvars):
            wanted.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]
