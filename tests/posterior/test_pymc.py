"""The likelihood as a PyTensor operation. The manual's example samples with it."""

import pickle

import numpy as np
import pytest
from networks import binary_network, reversals

from fasthgf import Cohort, Model
from fasthgf.jax_scopes import enable_x64
from fasthgf.response import first_level_binary_surprise

pytensor = pytest.importorskip("pytensor")
pt = pytensor.tensor
log_likelihood = pytest.importorskip("fasthgf.pymc").log_likelihood

OMEGA, BETA = "x_1_tonic_volatility", "inverse_temperature"
COHORT = Cohort([reversals(n, n) for n in (20, 30, 25)], [reversals(n) for n in (20, 30, 25)])


def chooser():
    return Model(binary_network(2), "unit_square_sigmoid")


def test_values_and_broadcast_gradients_match_differences():
    model, omega, beta = chooser(), pt.dvector(), pt.dscalar()
    weights, point = np.array([1.0, 2.0, -0.5]), np.array([-3.0, -2.0, -4.0, 1.5])
    total = log_likelihood(model, {OMEGA: omega, BETA: beta}, COHORT) @ weights
    outputs = [total, *pytensor.grad(total, [omega, beta])]
    function = pickle.loads(pickle.dumps(pytensor.function([omega, beta], outputs, "FAST_COMPILE")))

    def expected(x):
        return model.log_likelihood({OMEGA: x[:3], BETA: x[3]}, COHORT) @ weights

    value, *slopes = function(point[:3], point[3])
    differences = [(expected(point + h) - expected(point - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    assert value == pytest.approx(expected(point))
    np.testing.assert_allclose(np.hstack(slopes), differences, rtol=1e-5)


def test_one_series_is_fixed_when_the_tensor_is_made():
    model, inputs, omega = chooser(), reversals(20), pt.dscalar()
    expected = model.log_likelihood({OMEGA: -3, BETA: 2}, inputs, inputs)
    tensor = log_likelihood(model, {OMEGA: omega, BETA: 2}, inputs, inputs)
    inputs[:] = 0
    model.network.attributes[1]["mean"] = 1.0
    assert pytensor.function([omega], tensor, "FAST_COMPILE")(-3.0) == pytest.approx(expected)


def test_mistakes_surface_before_sampling():
    with pytest.raises(ValueError, match="Did you mean 'x_1_tonic_volatility'"):
        log_likelihood(chooser(), {"x_1_tonic_volatilty": pt.dscalar(), BETA: 2}, COHORT)
    with pytest.raises(ValueError, match="3 participants on its last axis"):
        log_likelihood(chooser(), {OMEGA: np.zeros(5), BETA: 2}, COHORT)


def test_a_network_built_inside_wrap_jax_has_the_models_gradient():
    inputs, omega = reversals(20), pt.scalar()

    @pytensor.wrap_jax
    def surprise(tonic_volatility):
        network = binary_network(2)
        network.attributes[1]["tonic_volatility"] = tonic_volatility
        return network.input_data(inputs).surprise(first_level_binary_surprise).sum()

    with enable_x64():
        total = surprise(omega)
        found = pytensor.function([omega], [total, pytensor.grad(total, omega)], "FAST_COMPILE")(-3)
    value, slopes = Model(binary_network(2)).value_and_grad({OMEGA: -3.0}, inputs)
    np.testing.assert_allclose(found, [-value, -slopes[OMEGA]], rtol=1e-5)
