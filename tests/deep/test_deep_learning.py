"""What the rules learn, against independent truth."""

import numpy as np
import pytest
from deep.nets import ADAM, SYNAPTIC, assert_same, data, small

from fasthgf import DeepNetwork, Network
from fasthgf.optim import adam, sgd

QUIET = {"check_gradient_health": False}


def test_the_default_network_stays_finite_at_a_high_rate(optax):
    for seed in range(200):
        x, y = data(8, seed, inputs=2, outputs=4)
        net = DeepNetwork(seed=seed).add_layer(size=4).add_layer(size=6).add_layer(size=2)
        assert np.isfinite(net.fit(x, y, optimiser=optax.sgd(0.2)).predict(x)).all()


@pytest.mark.parametrize("scheme", ["robust", "unbounded", "eHGF", "standard"])
def test_within_the_bounds_a_unit_is_a_node_with_a_volatility_parent(scheme):
    targets = np.random.default_rng(0).normal(0, 0.4, 30)
    layers = DeepNetwork(volatility_updates=scheme, dtype="float64").add_layer(1, precision=3)
    layers.add_layer(1, precision=4, mean_vol=-3, precision_vol=6).add_layer(1)
    layers.set_weights([[[1, 0]], [[0, 0]]])
    fields = ("mean", "precision", "mean_vol", "precision_vol")
    layers.fit(np.zeros(30), targets, weight_update=False, record=fields)
    nodes = Network(volatility_updates=scheme).add_nodes(precision=3)
    nodes.add_nodes(value_children=0, precision=4, autoconnection_strength=0, tonic_volatility=0)
    paths = (
        nodes.add_nodes(volatility_children=1, mean=-3, precision=6)
        .input_data(targets)
        .node_trajectories
    )
    for field in fields:
        expected = paths[1 + field.endswith("_vol")][field.removesuffix("_vol")]
        np.testing.assert_allclose(layers.trajectories[field][1][:, 0], expected, 1e-10)


@pytest.mark.parametrize("coupling", ["identity", "relu", "tanh"])
@pytest.mark.parametrize("output", ["volatile", "binary"])
def test_hidden_volatility_rises_after_the_targets_switch(coupling, output):
    x, _ = data(600)
    paths = []
    for sign in (-1, 1):
        y = 2 * x[:, :2] * np.repeat([1, sign], [500, 100])[:, None]
        net = small(coupling, (8,), output)
        net.fit(x, y > 0 if output == "binary" else y, ADAM, record=["mean_vol"], **QUIET)
        paths.append(net.trajectories["mean_vol"][1].mean(axis=1))
    switched, steady = paths
    assert switched[499] < -1
    assert switched[500:].max() > max(switched[499], steady[500:].max()) + 0.05


@pytest.mark.parametrize(("coupling", "limit"), [("identity", np.inf), ("tanh", 0.01)])
def test_weights_learn_from_the_activity_that_was_inferred(coupling, limit):
    net, (x, y) = small(coupling, dtype="float64"), data(1)
    before = net.get_weights()[0]
    state = net.fit(x, y, sgd(1.0)).layer_state(1)
    shift = np.abs(state["mean"] - state["expected_mean"])
    assert 0.009 < shift.max() <= limit + 1e-12
    activity = np.append(np.tanh(state["mean"]) if coupling == "tanh" else state["mean"], 1)
    np.testing.assert_allclose(
        net.get_weights()[0] - before, np.outer(y - net.predictions, activity)
    )


def test_a_unit_that_hears_nothing_stays_within_the_bounds():
    net, (x, y) = small("relu").set_weights([np.ones((2, 5)), np.zeros((4, 4))]), data(20_000)
    state = net.fit(x, y, weight_update=False).layer_state(1)
    assert state["mean_vol"].max() <= 0
    assert state["precision"].min() >= 1 and state["precision_vol"].min() >= 1


def test_a_deep_tanh_network_learns_a_spiral():
    rng = np.random.default_rng(0)
    along, arm = rng.random(900), rng.integers(3, size=900)
    angle = 2 * np.pi * (1.25 * along + arm / 3)
    x = (0.2 + 1.8 * along)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    net = DeepNetwork().add_layer(3, "categorical").add_layer_stack([16] * 8, coupling_fn="tanh")
    net.add_layer(2).fit(
        x[:720], np.eye(3)[arm[:720]], adam(1e-3), epochs=150, batch_size=32, shuffle=True
    )
    assert np.mean(net.predict(x[720:]).argmax(1) == arm[720:]) > 0.9


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-5)])
@pytest.mark.parametrize(
    ("sizes", "rows"),
    [((3, 17, 5, 2), 1), ((70, 300, 130, 1100), 1), ((33, 100, 49), 203), ((128, 512, 80), 30)],
)
def test_pinned_layers_backpropagate(jax, sizes, rows, dtype, tolerance):
    net = DeepNetwork(dtype=dtype).add_layer(sizes[0], "categorical")
    net.add_layer_stack(sizes[1:-1], coupling_fn="tanh", volatility_parent=False, precision=1e9)
    weights = net.add_layer(sizes[-1]).get_weights()
    x, y = data(rows, inputs=sizes[-1])[0], np.eye(sizes[0])[np.arange(rows) % sizes[0]]

    def loss(weights, x):
        for depth, matrix in enumerate(reversed(weights)):
            x = (jax.numpy.tanh(x) if depth else x) @ matrix[:, :-1].T + matrix[:, -1]
        return -(y * jax.nn.log_softmax(x)).sum() / rows

    gradients, slope = jax.jit(jax.grad(loss, (0, 1)))(weights, x)
    (net.fit if rows == 1 else net.batch_update)(x, y, sgd(1.0))
    for old, new, gradient in zip(weights, net.get_weights(), gradients, strict=True):
        np.testing.assert_allclose(old - new, gradient, atol=tolerance)
    if rows > 1:
        np.testing.assert_allclose(net.input_errors, -rows * slope, atol=tolerance)


def test_continuous_layers_are_their_nodes(backend):
    series, steps = data(15)[1], np.tile([1.0, 0.0, 0.5], 5)
    series[4, 0] = series[7] = np.nan
    layers = DeepNetwork(dtype="float64", backend=backend).add_layer(2, "continuous")
    layers.add_layer(2, "continuous", coupling_fn="tanh").add_layer(
        2, "continuous", volatility_children=1
    )
    layers.input_data(series, steps, record=["mean", "precision"])
    nodes = Network().add_nodes(n_nodes=2)
    nodes.add_nodes(n_nodes=2, value_children=([0, 1], [0.5, 0.5]), coupling_fn=("tanh",))
    nodes.add_nodes(n_nodes=2, volatility_children=([2, 3], [0.5, 0.5])).input_data(series, steps)
    for field, paths in layers.trajectories.items():
        expected = [nodes.node_trajectories[node][field] for node in range(2, 6)]
        np.testing.assert_allclose(np.hstack(paths[1:]).T, expected, 1e-9, 1e-12)


@pytest.mark.parametrize("learning", [{"optimiser": ADAM}, SYNAPTIC])
def test_epochs_and_batches_are_the_loop_that_they_save(learning):
    (x, y), looped = data(23), small()
    y[5] = y[9, 0] = np.nan
    for _ in range(2):
        for first in range(0, 23, 5):
            looped.batch_update(x[first : first + 5], y[first : first + 5], **learning)
    fitted = small().fit(x, y, **learning, epochs=2, batch_size=5, record="precision")
    assert_same(fitted, looped)
    assert fitted.trajectories["precision"][1].shape == (10, 4)


def test_shuffled_predictions_keep_the_order_of_the_rows():
    (x, y), net = data(), small()
    np.testing.assert_array_equal(
        net.fit(x, y, weight_update=False, shuffle=True).predictions, net.predict(x)
    )
    assert not np.array_equal(
        *(small().fit(x, y, ADAM, shuffle=flag).predict(x) for flag in (0, 1))
    )


def test_prediction_and_update_are_fit():
    (x, y), net = data(), small()
    for row, target in zip(x, y, strict=True):
        net.prediction(row, 0.5).update(target, ADAM)
    assert_same(net, small().fit(x, y, ADAM, time_step=0.5))
