"""Long steps, which JAX evaluates in groups, against the Rust backend."""

import numpy as np
import pytest

from fasthgf import Cohort, Model, Network
from fasthgf.tracing import trace

jax = pytest.importorskip("jax")

from fasthgf.backends.jax import grouped, loop  # noqa: E402
from fasthgf.jax_scopes import enable_x64  # noqa: E402

DATA = np.random.default_rng(0).normal(size=(30, 3))


def arms(backend, count=3):
    network = Network("eHGF", backend=backend).add_nodes(n_nodes=count, precision=2.0)
    for arm in range(count):
        network.add_nodes(value_children=arm, tonic_drift=0.1 * arm)
    return network.add_nodes(volatility_children=list(range(count, 2 * count)))


@pytest.fixture
def always_in_groups(monkeypatch):
    monkeypatch.setattr(loop, "_is_long", lambda *_: True)


@pytest.mark.parametrize("seed", range(4))
def test_groups_give_the_values_of_a_random_program(seed):
    rng = np.random.default_rng(seed)
    functions = [np.add, np.subtract, np.multiply, np.minimum, lambda a, b: np.tanh(a) / (2 + b**2)]

    def formula(inputs):
        values = [*inputs, 0.5]
        for _ in range(80):
            a, b = rng.integers(len(values), size=2)
            values.append(functions[rng.integers(len(functions))](values[a], values[b]))
        return [*values[::3], 2.0]

    program, points = trace(formula, 6), rng.uniform(-1, 1, (6, 2))
    with enable_x64(True):
        found = jax.jit(grouped.evaluate, static_argnums=0)(program, points)
    np.testing.assert_allclose(found.T, [program(x) for x in points.T], rtol=1e-9, atol=1e-12)


def test_a_wide_network_runs_in_groups():
    data = np.tile(DATA, 4)
    ours, expected = (arms(name, 12).input_data(data).node_trajectories for name in ("jax", "rust"))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-11), ours, expected)


def test_a_ragged_sweep_in_groups(always_in_groups):
    params, cohort = {"x_3_tonic_volatility": [[-3.0], [-2.0]]}, Cohort([DATA, DATA[:7]])
    ours, expected = (
        Model(arms(name), None).pointwise_log_likelihood(params, cohort) for name in ("jax", "rust")
    )
    np.testing.assert_allclose(ours, expected, rtol=1e-11)


def test_derivatives_in_the_data_pass_through_groups(always_in_groups):
    def belief(data):
        return arms("auto", 2).input_data(data).node_trajectories[4]["mean"][-1]

    data, direction = DATA[:5, :2], DATA[5:10, :2]
    with enable_x64(True):
        slope = np.vdot(jax.grad(belief)(data), direction)
    expected = (belief(data + 1e-6 * direction) - belief(data - 1e-6 * direction)) / 2e-6
    assert slope == pytest.approx(expected, rel=1e-6)
