"""The elementwise functions of NumPy, SciPy and JAX, in the operations that programs have.

Truth values are 0 and 1, and integers are whole floats. At a kink the slope is the one JAX gives.
"""

import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import numpy as np

from fasthgf._core import Program
from fasthgf.tracing.symbol import Scalar, Symbol, inline, lift

#: The precision of the program being traced, which sets the overflow guards of special functions.
DTYPE = ContextVar("dtype", default="float64")

exp, ln, ln_1p, sqrt, floor, sin, cos, tanh = (
    partial(Symbol, name) for name in ("exp", "ln", "ln_1p", "sqrt", "floor", "sin", "cos", "tanh")
)
if_below, if_not_above, if_equal = (
    partial(Symbol, name) for name in ("select_lt", "select_le", "select_eq")
)


def _from_core(name: str) -> Callable[[Scalar], Symbol]:
    return lambda x: inline(Program.function(DTYPE.get(), name), [x])[0]


exp_m1, softplus, relu = map(_from_core, ("exp_m1", "softplus", "relu"))


def where(condition: Scalar, yes: Scalar, no: Scalar) -> Symbol:
    test = lift(condition)
    if test.name.startswith("select") and all(a.name == "constant" for a in test.arguments[2:]):
        branches = (yes if outcome.value else no for outcome in test.arguments[2:])
        return Symbol(test.name, *test.arguments[:2], *branches)
    return if_equal(test, 0.0, no, yes)


def pick(index: Scalar, options: list[Scalar], otherwise: Scalar = math.nan) -> Scalar:
    """`options[index]`."""
    for position, option in enumerate(options):
        otherwise = if_equal(index, position, option, otherwise)
    return otherwise


def absolute(x: Symbol) -> Symbol:
    return if_below(x, 0.0, -x, x)


def maximum(a: Symbol, b: Symbol) -> Symbol:
    return if_below(a, b, b, if_below(b, a, a, (a + b) * 0.5))


def minimum(a: Symbol, b: Symbol) -> Symbol:
    return if_below(a, b, a, if_below(b, a, b, (a + b) * 0.5))


def truncate(x: Symbol) -> Symbol:
    return if_below(x, 0.0, -floor(-x), floor(x))


def _is_odd(whole: Symbol) -> Symbol:
    return whole - 2.0 * floor(whole * 0.5)


def _round_to_even(x: Symbol) -> Symbol:
    below = floor(x)
    return below + if_equal(x - below, 0.5, _is_odd(below), if_below(x - below, 0.5, 0.0, 1.0))


def _whole_power(x: Symbol, exponent: int) -> Symbol:
    if exponent < 0:
        return 1.0 / _whole_power(x, -exponent)
    if exponent == 0:
        return lift(1.0)
    half = _whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def power(x: Symbol, y: Symbol) -> Symbol:
    if y.name == "constant" and y.value.is_integer() and abs(y.value) <= 1024:
        return _whole_power(x, int(y.value))
    if y.name == "constant" and y.value == 0.5:
        return sqrt(x)
    size = exp(y * ln(absolute(x)))
    negative = if_equal(floor(y), y, where(_is_odd(y), -size, size), math.nan)
    at_zero = if_equal(y, 1.0, x, if_below(y, 0.0, math.inf, 0.0))
    result = if_equal(x, 0.0, at_zero, if_below(x, 0.0, negative, size))
    return if_equal(y, 0.0, if_equal(result, 1.0, result, 1.0), result)


def log_add_exp(a: Symbol, b: Symbol) -> Symbol:
    larger, smaller = if_below(a, b, b, a), if_below(a, b, a, b)
    return if_equal(absolute(larger), math.inf, larger, larger + ln_1p(exp(smaller - larger)))


def _logistic(x: Symbol) -> Symbol:
    odds = exp(-absolute(x))
    return if_below(x, 0.0, odds, 1.0) / (1.0 + odds)


@cache
def _chebyshev(function: Callable[[Any], Any], degree: int) -> list[float]:
    return list(np.polynomial.Chebyshev.interpolate(function, degree, domain=[0, 1]).coef)


def _interpolated(function: Callable[[Any], Any], degree: int, t: Symbol) -> Symbol:
    """A smooth function on [0, 1], by Clenshaw's recurrence."""
    first, *rest = _chebyshev(function, degree)
    x, last, before = 2.0 * t - 1.0, lift(0.0), lift(0.0)
    for coefficient in reversed(rest):
        last, before = Symbol("mul_add", x + x, last, coefficient - before), last
    return x * last - before + first


def _erfc_remainder(t: Any) -> Any:
    from scipy.special import erfcx

    return np.log(erfcx(2 / t - 2) / t)


def _ln_erfc_of_size(x: Symbol) -> Symbol:
    t = 2.0 / (2.0 + absolute(x))
    return ln(t) + _interpolated(_erfc_remainder, 27, t) - x * x


def _erfc(x: Symbol) -> Symbol:
    tail = exp(_ln_erfc_of_size(x))
    return if_below(x, 0.0, 2.0 - tail, tail)


def _ln_normal_cdf(x: Symbol) -> Symbol:
    ln_tail = _ln_erfc_of_size(x * math.sqrt(0.5)) - math.log(2.0)
    return if_below(x, 0.0, ln_tail, ln_1p(-exp(ln_tail)))


def _arctan_ratio(square: Any) -> Any:
    return np.arctan(np.sqrt(square)) / np.sqrt(square)


def _arctan(x: Symbol) -> Symbol:
    t = if_below(1.0, absolute(x), 1.0 / x, x)
    angle = t * _interpolated(_arctan_ratio, 20, t * t)
    return if_below(1.0, absolute(x), if_below(x, 0.0, -math.pi, math.pi) * 0.5 - angle, angle)


def _arcsin(x: Symbol) -> Symbol:
    return 2.0 * _arctan(x / (1.0 + sqrt((1.0 - x) * (1.0 + x))))


def _arcsinh(x: Symbol) -> Symbol:
    size = ln_1p(absolute(x) + x * x / (1.0 + sqrt(1.0 + x * x)))
    return if_below(x, 0.0, -size, size)


def _reflected(name: str, reflection: Callable[[Symbol, Symbol], Symbol]) -> Callable[..., Symbol]:
    """Extends a function of the gamma family to negative numbers."""

    def function(x: Symbol) -> Symbol:
        value = _from_core(name)(if_below(x, 0.0, 1.0 - x, x))
        return if_below(x, 0.0, reflection(value, x * math.pi), value)

    return function


def _times_logarithm(logarithm: Callable[[Symbol], Symbol]) -> Callable[..., Symbol]:
    def function(x: Symbol, y: Symbol) -> Symbol:
        value = logarithm(y)
        return x * if_equal(x, 0.0, if_equal(value, -math.inf, 0.0, value), value)

    return function


_ln_gamma = _reflected("ln_gamma", lambda value, turn: ln(math.pi / absolute(sin(turn))) - value)

_BY_NAMES: dict[str, Callable[..., Scalar]] = {
    "add add_any": operator.add,
    "subtract sub": operator.sub,
    "multiply mul": operator.mul,
    "divide div": operator.truediv,
    "negative neg": operator.neg,
    "positive conjugate real copy": lambda x: x,
    # Bit operations have no derivative.
    "stop_gradient": lambda x: Symbol("bit_and", x, x),
    "reciprocal": lambda x: 1.0 / x,
    "square": lambda x: x * x,
    "sqrt": sqrt,
    "rsqrt": lambda x: 1.0 / sqrt(x),
    "cbrt": lambda x: if_below(x, 0.0, -1.0, 1.0) * power(absolute(x), lift(1 / 3)),
    "hypot": lambda a, b: sqrt(a * a + b * b),
    "power float_power pow": power,
    "absolute fabs abs": absolute,
    "sign": lambda x: if_below(x, 0.0, -1.0, if_below(0.0, x, 1.0, if_equal(x, 0.0, 0.0, x))),
    "heaviside": lambda x, at_zero: if_equal(x, 0.0, at_zero, if_below(x, 0.0, 0.0, 1.0)),
    "maximum max": maximum,
    "minimum min": minimum,
    "fmax": lambda a, b: if_equal(b, b, if_equal(a, a, maximum(a, b), b), a),
    "fmin": lambda a, b: if_equal(b, b, if_equal(a, a, minimum(a, b), b), a),
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "trunc": truncate,
    "rint": _round_to_even,
    "floor_divide": lambda a, b: floor(a / b),
    "remainder": lambda a, b: a - b * floor(a / b),
    "fmod rem": lambda a, b: a - b * truncate(a / b),
    "exp": exp,
    "exp2": lambda x: exp(x * math.log(2.0)),
    "expm1": exp_m1,
    "log": ln,
    "log2": lambda x: ln(x) / math.log(2.0),
    "log10": lambda x: ln(x) / math.log(10.0),
    "log1p": ln_1p,
    "logaddexp": log_add_exp,
    "expit logistic": _logistic,
    "log_expit": lambda x: -softplus(-x),
    "logit": lambda p: ln(p / (1.0 - p)),
    "xlogy": _times_logarithm(ln),
    "xlog1py": _times_logarithm(ln_1p),
    "relu": relu,
    "sin": sin,
    "cos": cos,
    "tan": lambda x: sin(x) / cos(x),
    "arctan atan": _arctan,
    "arcsin asin": _arcsin,
    "arccos acos": lambda x: math.pi / 2 - _arcsin(x),
    "sinh": lambda x: (exp_m1(x) - exp_m1(-x)) * 0.5,
    "cosh": lambda x: (exp(x) + exp(-x)) * 0.5,
    "tanh": tanh,
    "arcsinh asinh": _arcsinh,
    "arccosh acosh": lambda x: ln(x + sqrt((x - 1.0) * (x + 1.0))),
    "arctanh atanh": lambda x: (ln_1p(x) - ln_1p(-x)) * 0.5,
    "erf": lambda x: if_equal(x, 0.0, x * (2 / math.sqrt(math.pi)), 1.0 - _erfc(x)),
    "erfc": _erfc,
    "ndtr": lambda x: 0.5 * _erfc(x * -math.sqrt(0.5)),
    "log_ndtr": _ln_normal_cdf,
    "gammaln lgamma": _ln_gamma,
    "betaln": lambda a, b: _ln_gamma(a) + _ln_gamma(b) - _ln_gamma(a + b),
    "psi digamma": _reflected("digamma", lambda psi, turn: psi - math.pi * cos(turn) / sin(turn)),
    "less lt": lambda a, b: if_below(a, b, 1.0, 0.0),
    "less_equal le": lambda a, b: if_not_above(a, b, 1.0, 0.0),
    "greater gt": lambda a, b: if_below(b, a, 1.0, 0.0),
    "greater_equal ge": lambda a, b: if_not_above(b, a, 1.0, 0.0),
    "equal eq": lambda a, b: if_equal(a, b, 1.0, 0.0),
    "not_equal ne": lambda a, b: if_equal(a, b, 0.0, 1.0),
    "isnan": lambda x: if_equal(x, x, 0.0, 1.0),
    "isinf": lambda x: if_equal(absolute(x), math.inf, 1.0, 0.0),
    "isfinite is_finite": lambda x: if_below(absolute(x), math.inf, 1.0, 0.0),
    "logical_not invert not": lambda x: where(x, 0.0, 1.0),
    "logical_and bitwise_and and": lambda a, b: where(a, where(b, 1.0, 0.0), 0.0),
    "logical_or bitwise_or or": lambda a, b: where(a, 1.0, where(b, 1.0, 0.0)),
    "logical_xor bitwise_xor xor": lambda a, b: where(a, where(b, 0.0, 1.0), where(b, 1.0, 0.0)),
    "where": where,
}

#: By the name of the NumPy or SciPy ufunc, or of the JAX primitive. Arguments are symbols.
ELEMENTWISE = {name: function for names, function in _BY_NAMES.items() for name in names.split()}
