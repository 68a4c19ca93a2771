import matplotlib.pyplot as plt
import numpy as np
import pytest
from networks import binary_network, chain, reversals
from online.examples import assert_same, example, leaves
from scipy import stats

import fasthgf
from fasthgf import Network
from fasthgf.model import DivergenceWarning


def test_a_chain_has_the_moments_of_its_random_walk():
    network = chain(4.0)
    network.attributes[1].update(tonic_volatility=-1.0, tonic_drift=0.3)
    last, steps = network.input_data([1.0, 2.0]).last_attributes[1], np.array([1.0, 0.0, 2.5])
    drawn = network.sample(40_000, steps).samples[0]["mean"]
    times = steps.cumsum()
    covariance = 1 / last["precision"] + np.exp(-1) * np.minimum.outer(times, times) + np.eye(3) / 4
    np.testing.assert_allclose(drawn.mean(axis=0), last["mean"] + 0.3 * times, atol=0.02)
    np.testing.assert_allclose(np.cov(drawn.T), covariance, atol=0.04)
    assert stats.normaltest(drawn[:, 2]).pvalue > 1e-3


def test_separate_arms_are_independent():
    network = Network().add_nodes("binary-state", n_nodes=2)
    network.add_nodes(value_children=0, mean=1.0).add_nodes(value_children=1, mean=1.0)
    first, second = (network.sample(20_000).samples[arm]["mean"][:, 0] for arm in (0, 1))
    assert first.mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.01)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


@pytest.mark.parametrize("name", ["binary", "curved", "categorical", "driven", "vector"])
def test_a_path_is_a_run_on_its_own_draws(name):
    network, data, steps = example(name)
    samples = network.input_data(data).sample(5, steps[:6], 1).samples
    path = {at: leaf[3] for at, leaf in leaves(samples).items() if np.ndim(leaf)}
    drawn = np.column_stack([path[node, "mean"] for node in network.input_idxs])
    if name == "categorical":
        drawn = np.column_stack([path[node, "mean"] for node in (1, 2, 3)])
    rerun = leaves(network.input_data(drawn, steps[:6], resume=True).node_trajectories)
    assert_same(path, {at: leaf for at, leaf in rerun.items() if np.ndim(leaf)}, 1e-11)


def test_a_key_fixes_each_path_whatever_runs_it(backend):
    wanted = binary_network().sample(700, np.ones(30), 7).samples[2]["mean"]
    fasthgf.set_num_threads(1)
    try:
        network = binary_network(backend=backend)
        fewer = fasthgf.utils.sample.sample(network, np.ones(30), 9, rng_key=7)
    finally:
        fasthgf.set_num_threads(0)
    assert network.samples is None
    np.testing.assert_allclose(fewer[2]["mean"], wanted[:9], 1e-11)
    assert not np.allclose(
        binary_network().sample(9, np.ones(30), 8).samples[2]["mean"], wanted[:9]
    )


def test_jax_keys_and_tracers():
    jax = pytest.importorskip("jax")
    for key in jax.random.key(5), jax.random.PRNGKey(5):
        assert_same(chain().sample(2, rng_key=key).samples, chain().sample(2, rng_key=5).samples)

    def centre(mean):
        network = Network().add_nodes().add_nodes(value_children=0, mean=mean)
        return network.sample(4).samples[0]["mean"].mean()

    assert jax.grad(centre)(1.0) == pytest.approx(1.0)


def test_action_steps_take_part():
    pytest.importorskip("jax")

    def look_away(attributes, node_idx, inputs):
        values, _, time_step, key = inputs
        return attributes, (values, (1 * (attributes[0]["mean"] <= 0),), time_step, key)

    network = chain()
    network.action_steps = ((0, look_away),)
    samples = network.sample(400, [1, 1]).samples[0]
    assert samples["mean"][:, 0].var() == pytest.approx(1.03, abs=0.2)
    np.testing.assert_array_equal(samples["observed"][:, 1], samples["mean"][:, 0] <= 0)


def test_diverged_paths_are_counted():
    network = chain(volatility_updates="standard", mean_field_updates=True)
    network.add_nodes(volatility_children=1, precision=0.01)
    with pytest.warns(DivergenceWarning, match=r"in \d+ of 500 sampled paths"):
        network.sample(500, np.ones(20))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((0,), ValueError, "n_predictions"),
        ((2.5,), TypeError, "n_predictions"),
        ((2, [1, -1]), ValueError, "row 1"),
        ((2, np.ones((2, 2))), ValueError, "time_steps"),
        ((2, None, "seed"), TypeError, "rng_key"),
        ((10**12, np.ones(100)), MemoryError, "fewer paths"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        chain().sample(*arguments)


def test_clusters_cannot_be_sampled():
    with pytest.raises(ValueError, match="dp-state"):
        example("clusters")[0].sample(2)


def test_the_fan_follows_the_history():
    network = binary_network()
    with pytest.raises(ValueError, match="sample"):
        network.plot_samples()
    axs = network.input_data(reversals(40)).sample(200, np.ones(10)).plot_samples(n_paths=2)
    lines = {line.get_label(): line for line in axs[-1].lines}
    assert lines["Present"].get_xdata()[0] == 39
    np.testing.assert_array_equal(lines["Forecast median"].get_xdata(), np.arange(40, 50))
    median = np.median(network.samples[0]["expected_mean"], axis=0)
    np.testing.assert_allclose(lines["Forecast median"].get_ydata(), median)
    assert (len(axs), axs[-1].get_xlabel()) == (3, "Trial")
    stale = network.step(1).plot_samples(node_idxs=0)
    assert "Present" not in [line.get_label() for line in stale[0].lines]
    assert len(example("vector")[0].sample(20).plot_samples()[0].collections) == 6
    plt.close("all")
