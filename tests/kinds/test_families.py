import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kinds.sources import SOURCES, filter_of

from fasthgf import Model

every_family = pytest.mark.parametrize("name", SOURCES)


@every_family
def test_surprise_is_minus_scipys_log_density(name, backend):
    source = SOURCES[name]
    data, network = source.draw(40), filter_of(name, backend, nus=6.0)
    paths = network.input_data(data).node_trajectories[0]
    before = network.distribution_parameters(xis=[network.attributes[0]["xis"], *paths["xis"]])
    wanted = [
        -source.log_density(x, {key: values[trial] for key, values in before.items()})
        for trial, x in enumerate(data)
    ]
    np.testing.assert_allclose(paths["surprise"], wanted, rtol=1e-9, atol=1e-10)


@every_family
def test_known_parameters_are_recovered(name):
    network = filter_of(name, nus=10_000.0).input_data(SOURCES[name].draw(100_000))
    found = network.distribution_parameters(xis=network.last_attributes[0]["xis"])
    assert found.keys() == SOURCES[name].truth.keys()
    for key, truth in SOURCES[name].truth.items():
        np.testing.assert_allclose(found[key], truth, rtol=0.05)


_positive = st.floats(-3, 4).map(lambda power: 10.0**power)
_PARAMETERS = {
    "gamma": {"shape": _positive, "rate": _positive},
    "beta": {"alpha": _positive, "beta": _positive},
    "dirichlet": {"concentration": st.lists(_positive, min_size=3, max_size=3)},
    "von-mises": {"mean": st.floats(-3.14, 3.14), "concentration": _positive},
}


@pytest.mark.parametrize("name", _PARAMETERS)
@given(data=st.data())
def test_solvers_invert_the_exact_moments(name, data):
    truth = data.draw(st.fixed_dictionaries(_PARAMETERS[name]))
    found = filter_of(name).distribution_parameters(xis=SOURCES[name].moments(**truth))
    for key, value in truth.items():
        np.testing.assert_allclose(found[key], value, rtol=1e-6, atol=1e-14)


@pytest.mark.parametrize("concentration", [1e-4, 17.9, 18.1, 5e3])
def test_von_mises_density_on_both_sides_of_its_series(concentration):
    source, truth = SOURCES["von-mises"], {"mean": 1.0, "concentration": concentration}
    network = filter_of("von-mises", xis=source.moments(**truth)).input_data([1.01])
    assert network.last_attributes[0]["surprise"] == pytest.approx(
        -source.log_density(1.01, truth), abs=1e-10
    )


@every_family
def test_data_outside_the_support_is_refused_unless_masked(name):
    data, network = SOURCES[name].draw(5), filter_of(name)
    data[3] = SOURCES[name].outside
    with pytest.raises(ValueError, match=r"for node 0 must .* row 3"):
        network.input_data(data)
    masked = network.input_data(data, observed=[1, 1, 1, 0, 1]).node_trajectories[0]
    deleted = network.input_data(np.delete(data, 3, axis=0)).node_trajectories[0]
    assert masked["surprise"][3] == 0
    np.testing.assert_array_equal(masked["xis"][[0, 1, 2, 4]], deleted["xis"])


@every_family
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_constant_stream_keeps_the_surprise_finite(name, dtype):
    network, (first, *others) = filter_of(name), SOURCES[name].draw(4)
    network.dtype = dtype
    network.input_data([first] * 3000 + others)
    assert np.isfinite(network.node_trajectories[0]["surprise"]).all()
    assert all(np.isfinite(path).all() for path in network.distribution_parameters().values())


@every_family
def test_sweeps_sum_the_surprise_and_have_exact_slopes(name):
    data, nus = SOURCES[name].draw(60), np.array([2.0, 5.0, 40.0])
    data[7] = np.nan
    model = Model(filter_of(name))
    values, slopes = model.value_and_grad({"x_0_nus": nus}, data)
    runs = [filter_of(name, nus=each).input_data(data).node_trajectories[0] for each in nus]
    np.testing.assert_allclose(values, [-run["surprise"].sum() for run in runs])
    low, high = (model.log_likelihood({"x_0_nus": nus + step}, data) for step in (-1e-4, 1e-4))
    np.testing.assert_allclose(slopes["x_0_nus"], (high - low) / 2e-4, rtol=1e-5)


def test_impossible_statistics_warn_and_score_minus_infinity():
    with pytest.warns(UserWarning, match="mean\\*\\*2 \\+ variance"):
        network = filter_of("normal", xis=[5.0, 1.0])
    assert network.input_data([5.0]).last_attributes[0]["surprise"] == np.inf
    assert Model(network).log_likelihood({}, [5.0]) == -np.inf
    with pytest.raises(ValueError, match="xis of node 0 must be between 0 and 1"):
        filter_of("bernoulli", xis=[1.5])
