import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

from fasthgf.checks import namespace
from fasthgf.tracing import Untraceable, trace

POINTS = [(0.3, 1.7), (-1.2, 0.4), (2.5, 2.0), (-0.6, 3.0), (0.9, 0.05)]


def traced(function):
    return trace(lambda values: [function(*values)], 2, "float64")


def in_place(a, b):
    total = a
    total += b
    cells = np.stack([a, b])
    cells *= total
    return cells[1] - a


def branching(a, b):
    if a > 1 and b > 1:
        return a * b
    return max(a, b, 0.35) if a > 0 else -(abs(a) ** b)


UNARY = "exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh cbrt square sign rint ceil trunc"
NUMPY = {
    **{name: lambda a, b, name=name: getattr(np, name)(a) for name in UNARY.split()},
    **{
        name: lambda a, b, name=name: getattr(special, name)(a * 3.1)
        for name in ("expit", "log_expit", "erf", "erfc", "ndtr", "log_ndtr", "gammaln", "digamma")
    },
    "arithmetic": lambda a, b: (2 - a) / (b + 1) ** 2 + 3 * -a % b + 2**a + a // b,
    "logarithms": lambda a, b: np.log(b) + np.log2(b) + np.log10(b) + np.log1p(b) + np.sqrt(b),
    "inverses": lambda a, b: np.arcsin(a / 3) + np.arccos(b / 4) + np.arctanh(a / 3),
    "two arguments": lambda a, b: np.logaddexp(a, b) + np.hypot(a, b) + special.xlogy(a, b),
    "where": lambda a, b: np.where((a > 0) & ~(b >= 2), a, np.clip(b, 0.5, 2.5)),
    "one-sided clip": lambda a, b: np.clip(a, 0, None) + np.nan_to_num(b),
    "plain arrays": lambda a, b: np.max(np.exp(np.array([a, b, a * b])) / np.sum([a, b])),
    "stacked": lambda a, b: np.stack([a, b]) @ np.array([[1.0, 2], [3, 4]]) @ np.stack([b, a]),
    "broadcast": lambda a, b: np.mean(np.maximum(a * np.arange(20.0), b)) + np.sum(a),
    "indexed": lambda a, b: np.cumsum(a * np.arange(1, 4))[np.argmax(np.stack([a, b, 1.0]))],
    "outer": lambda a, b: np.outer(np.stack([a, b]), np.stack([a, b]))[np.tril_indices(2)].sum(),
    "in place": in_place,
    "branching": branching,
    "constant": lambda a, b: 3,
}


@pytest.mark.parametrize("name", NUMPY)
def test_numpy_function_and_its_slope(name):
    function, step = NUMPY[name], 1e-6
    program = traced(function)
    for a, b in np.array(POINTS) + 0.013:
        assert program([a, b]) == pytest.approx([float(function(a, b))], rel=1e-12, abs=1e-14)
        slope = (function(a + step, b) - function(a - step, b)) / (2 * step)
        assert program.derivative(0)([a, b]) == pytest.approx([slope], rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("base", [0.0, -2.0, 0.5, np.inf])
@pytest.mark.parametrize("exponent", [1.0, 2.0, -1.0, 0.5, 0.0])
def test_powers_at_the_edges(base, exponent):
    with np.errstate(all="ignore"):
        expected = np.power(base, exponent)
    np.testing.assert_allclose(traced(lambda a, b: a**b)([base, exponent]), expected)


def endless(a, b):
    while a < b:
        a = a + 1
    return a


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda a, b: math.exp(a), "np.exp for math.exp"),
        (lambda a, b: special.j0(a), "j0"),
        (endless, "loops on a value"),
        (lambda a, b: {}["beta"], "KeyError: 'beta'"),
    ],
)
def test_refusal_names_the_cause(function, cause):
    with pytest.raises(Untraceable, match=cause):
        traced(function)


def test_tracing_does_not_import_jax():
    script = (
        "import sys, numpy as np; from fasthgf.tracing import trace;"
        "trace(lambda x: [np.tanh(x[0])], 1); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_returned_arrays_count_as_their_cells():
    program = trace(lambda x: [namespace(*x).stack(x) * 2, x[0]], 2)
    assert program([1.0, 2.0]) == [2.0, 4.0, 1.0]
