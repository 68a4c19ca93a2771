import numpy as np
import pytest
from scipy import special

from fasthgf.tracing import trace

jax = pytest.importorskip("jax")

from fasthgf.backends.jax.linear import single_operation  # noqa: E402
from fasthgf.backends.jax.replay import evaluate  # noqa: E402
from fasthgf.jax_scopes import enable_x64  # noqa: E402

TRUTH = {"wright_omega": special.wrightomega, "ln": np.log, "ln_positive": np.log, "exp": np.exp}


@pytest.mark.parametrize("name", TRUTH)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-14), ("float32", 2e-6)])
def test_operations(name, dtype, tolerance):
    x = np.linspace(1.5 if name.startswith("ln") else -20, 20, 50).astype(dtype)
    with enable_x64(dtype == "float64"):
        (found,) = jax.jit(lambda x: evaluate(single_operation(name, dtype), [x]))(x)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, TRUTH[name](x.astype(float)), rtol=tolerance)


def test_unselected_branches_stay_out_of_derivatives():
    def formula(values):
        a, b = values
        return [np.where(a > 0, np.log(a) * np.sqrt(a) / a + np.exp(-900 * a) * b, a**3 * b**2)]

    program = trace(formula, 2)

    def function(point):
        return evaluate(program, list(point))[0]

    derivatives = jax.jit(lambda x: (jax.grad(function)(x), jax.jacrev(jax.grad(function))(x)))
    for a in (-2.0, 0.0):
        gradient, hessian = derivatives(np.array([a, 3.0]))
        np.testing.assert_allclose(gradient, [27 * a**2, 6 * a**3])
        np.testing.assert_allclose(hessian, [[54 * a, 18 * a**2], [18 * a**2, 2 * a**3]])


def test_inputs_broadcast():
    program = trace(lambda x: [x[0] * x[1] + x[2], 2.0, x[2]], 3, "float32")
    inputs = [np.ones((2, 1)), np.arange(3.0), 1]
    product, constant, same = evaluate(program, inputs)
    np.testing.assert_array_equal(product, [[1, 2, 3]] * 2)
    assert (constant, same) == (2, 1)
    slopes = jax.grad(lambda x: sum(evaluate(program, [x, *inputs[1:]])).sum())(inputs[0])
    np.testing.assert_array_equal(slopes, [[3], [3]])
