"""Networks and models inside JAX's transformations, as scripts write them."""

from functools import partial

import numpy as np
import pytest
from networks import binary_network, reversals

from fasthgf import Cohort, Model, Network
from fasthgf.response import binary_softmax_inverse_temperature, total_gaussian_surprise

jax = pytest.importorskip("jax")
jnp = jax.numpy

from fasthgf.jax_scopes import enable_x64  # noqa: E402

U, Y = reversals(40, period=10), reversals(40, seed=1, period=10)
PRECISIONS = pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-9), (False, 2e-3)])


def surprise(omega, temperature, inputs, choices, **options):
    network = Network(**options).add_nodes(kind="binary-state")
    network.add_nodes(value_children=0, tonic_volatility=omega).add_nodes(volatility_children=1)
    network.input_data(inputs)
    return network.surprise(binary_softmax_inverse_temperature, choices, temperature).sum()


def likelihood_in_rust(omega, temperature, inputs=U, choices=Y, levels=3):
    model = Model(binary_network(levels, backend="rust"), "unit_square_sigmoid")
    params = {"x_1_tonic_volatility": omega, "inverse_temperature": temperature}
    value, slopes = model.value_and_grad(params, inputs, choices)
    return value, tuple(slopes.values())


@PRECISIONS
def test_network_built_under_jit_grad_and_nested_vmap(x64, tolerance):
    inputs = np.stack([U, np.where(np.arange(40) % 5, Y, np.nan)])
    omegas = np.array([[-4.0, -3.0], [-2.0, -2.5], [-1.0, -5.0]])
    each = jax.vmap(jax.value_and_grad(surprise, (0, 1)), (0, None, 0, None))
    with enable_x64(x64):
        found = jax.jit(jax.vmap(each, (0, None, None, None)))(omegas, 1.5, inputs, Y)
    cohort = Cohort(list(inputs), [Y, Y])
    expected = likelihood_in_rust(omegas, 1.5, cohort, None)
    for ours, truth in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert ours.dtype == ("float64" if x64 else "float32")
        np.testing.assert_allclose(-ours, truth, rtol=tolerance, atol=tolerance)


def test_tracers_in_attributes_strengths_masks_and_time_steps():
    mask = np.arange(40) % 3 > 0

    def total(theta, mask):
        network = (
            Network().add_nodes(precision=theta[0]).add_nodes(value_children=([0], [theta[1]]))
        )
        network.add_nodes(volatility_children=1).attributes[1]["mean"] = theta[2]
        network.input_data(np.where(np.arange(40) % 3, U, np.inf), theta[3] * np.ones(40), mask)
        return network.surprise(total_gaussian_surprise).sum()

    theta = np.array([4.0, 0.8, 0.3, 0.7])
    with enable_x64(True):
        gradient = jax.jit(jax.grad(total))(theta, mask)
    slopes = [(total(theta + h, mask) - total(theta - h, mask)) / 2e-6 for h in 1e-6 * np.eye(4)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6)


def test_rust_network_refuses_tracers():
    with pytest.raises(ValueError, match="backend='jax'"):
        jax.grad(surprise)(-3.0, 1.0, U, Y, backend="rust")


def test_concrete_network_with_a_traced_response_parameter():
    slope = jax.jit(jax.grad(lambda temperature: surprise(-3.0, temperature, U, Y)))(1.5)
    assert -slope == pytest.approx(likelihood_in_rust(-3.0, 1.5)[1][1], rel=1e-4)


@PRECISIONS
def test_model_under_jit_grad_and_hessian(backend, x64, tolerance):
    model = Model(binary_network(levels=2, backend=backend), "unit_square_sigmoid")
    in_rust = partial(likelihood_in_rust, levels=2)
    inputs = np.where(np.arange(40) % 5, U, np.nan)

    def log_likelihood(theta):
        params = {"x_1_tonic_volatility": theta[0], "inverse_temperature": theta[1]}
        return model.log_likelihood(params, inputs, Y)

    theta = np.array([-2.0, 1.5])
    with enable_x64(x64):
        (value, gradient), hessian = jax.jit(
            lambda theta: (
                jax.value_and_grad(log_likelihood)(theta),
                jax.hessian(log_likelihood)(theta),
            )
        )(theta)
    expected, slopes = in_rust(*theta, inputs)
    np.testing.assert_allclose([value, *gradient], [expected, *slopes], rtol=tolerance)
    ends = np.array(
        [[in_rust(*(theta + s * h), inputs)[1] for h in 1e-5 * np.eye(2)] for s in (1, -1)]
    )
    np.testing.assert_allclose(hessian, (ends[0] - ends[1]) / 2e-5, rtol=max(tolerance, 1e-6))


def test_model_with_traced_data(backend):
    model = Model(binary_network(backend=backend), "unit_square_sigmoid")
    params = {"x_1_tonic_volatility": -3.0, "inverse_temperature": 1.5}
    found = jax.vmap(lambda u, y: model.log_likelihood(params, u, y))(
        np.stack([U, Y]), np.stack([Y, U])
    )
    np.testing.assert_allclose(
        found, [likelihood_in_rust(-3, 1.5)[0], likelihood_in_rust(-3, 1.5, Y, U)[0]], rtol=1e-4
    )


def test_jax_backend_is_double_without_x64():
    with enable_x64(False):
        ours = binary_network(backend="jax").input_data(U).node_trajectories[2]["mean"]
    expected = binary_network(backend="rust").input_data(U).node_trajectories[2]["mean"]
    np.testing.assert_allclose(ours, expected, rtol=1e-10, atol=1e-14, strict=True)
