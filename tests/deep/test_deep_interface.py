"""Building, bad input, tables and figures."""

import numpy as np
import pandas as pd
import pytest
from deep.nets import ADAM, assert_same, data, small

from fasthgf import DeepNetwork
from fasthgf.model import DeadGradientWarning, LayerConfig, resolve_coupling_fn
from fasthgf.optim import adam
from fasthgf.plots.graphviz.plot_network import plot_deep_network
from fasthgf.typing import RECORD_ALL

X, Y = data()
BAD_CALLS = {
    "Did you mean 'eHGF'": lambda net: DeepNetwork(volatility_updates="ehgf"),
    "Turn one of them off": lambda net: DeepNetwork(
        mean_field_updates=True, feedforward_uncertainty=True
    ),
    "Did you mean 'precision'": lambda net: net.add_layer(2, precison=2),
    "must be positive": lambda net: net.add_layer(2, precision=0),
    "Only layer 0": lambda net: net.add_layer(2, "categorical"),
    "must be the top": lambda net: net.add_layer_stack([2, 2], "binary"),
    "or none is": lambda net: net.add_layer(2, "continuous"),
    "continuous layers only": lambda net: net.add_layer(2, value_children=0),
    "one to one": lambda net: net.add_layer(2, "volatile", False, False),
    "tonic_volatility=True": lambda net: net.add_layer(2, tonic_volatility=-2),
    "Unknown option 'sead'": lambda net: DeepNetwork.from_dict(
        {"layers": [{"size": 1}], "sead": 1}
    ),
    "has no setting": lambda net: net.weight_initialisation("he", gain=2),
    "bias as its last column": lambda net: net.set_weights([np.ones((2, 4)), np.ones((4, 4))]),
    "needs an optimiser": lambda net: net.fit(X, Y),
    "optimiser must be": lambda net: net.fit(X, Y, "adam"),
    "transposed": lambda net: net.fit(X.T, Y, ADAM),
    r"y has shape \(12, 1\)": lambda net: net.batch_update(X, Y[:, :1], ADAM),
    "x has 12 rows and y has 3": lambda net: net.fit(X, Y[:3], ADAM),
    "x holds nan in row 1": lambda net: net.batch_update(
        np.float32([X[0], X[1] * np.nan]), Y[:2], ADAM
    ),
    r"x holds 1e\+300 in row 0": lambda net: net.predict([1e300, 0, 0]),
    "y holds inf": lambda net: net.fit(X, np.abs(Y) * np.inf, ADAM),
    "not a number": lambda net: net.fit([["a", "b", "c"]], Y[:1], ADAM),
    "Recode": lambda net: small(output="binary").fit(X, (Y > 0) + 1, ADAM),
    "one-hot": lambda net: small(output="categorical").fit(X, np.zeros(12), ADAM),
    "sums to 2": lambda net: small(output="categorical").fit(X, np.ones((12, 2)), ADAM),
    "time_step must be": lambda net: net.fit(X, Y, ADAM, time_step=0),
    "sample_weight holds -1": lambda net: net.batch_update(X, Y, ADAM, sample_weight=-np.ones(12)),
    "window": lambda net: net.fit(X, Y, learning_kind="synaptic_uncertainty"),
    "learning_kwargs belong": lambda net: net.fit(X, Y, ADAM, learning_kwargs={"window": 5}),
    "Did you mean 'mean'": lambda net: net.fit(X, Y, ADAM, record=["means"]),
    "other weights": lambda net: net.batch_update(X, Y, predicted=small().predict_states(X)[1]),
    "another x": lambda net: net.batch_update(X, Y, predicted=net.predict_states(X + 1)[1]),
    r"prediction\(x\) first": lambda net: net.update(Y[0]),
    "at least two layers": lambda net: DeepNetwork().add_layer(2).predict(X),
    "kind='continuous'": lambda net: net.input_data(Y),
    "call input_data": lambda net: DeepNetwork().add_layer_stack([2, 3], "continuous").fit(X, Y),
    "volatility_fully_connected=False": lambda net: (
        DeepNetwork().add_layer(500, "continuous").add_layer(1, "continuous", volatility_children=0)
    ),
    "needs trajectories": lambda net: net.to_pandas(),
    "b1 must be": lambda net: adam(0.1, b1=1),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_names_the_fix_and_changes_nothing(message):
    net = small()
    with pytest.raises((ValueError, TypeError), match=message):
        BAD_CALLS[message](net)
    assert_same(net, small())


def test_data_may_come_in_any_usual_form():
    x, y = X.round(), np.where(Y > 1, np.nan, Y)
    forms = [
        (pd.DataFrame(x.astype(int)), pd.DataFrame(y).astype("Float64")),
        (x.tolist(), [[None if np.isnan(value) else value for value in row] for row in y]),
        (np.asfortranarray(x, ">f4"), np.ma.masked_array(Y, Y > 1)),
    ]
    for form in forms:
        assert_same(small().fit(*form, ADAM), small().fit(x, y, ADAM))
    assert small().fit(x[:0], y[:0], ADAM).predictions.shape == (0, 2)
    assert small().batch_update(x[:0], y[:0], ADAM).predict(x[:0]).shape == (0, 2)


def test_input_errors_belong_to_their_batch():
    x = X.astype(np.float32)
    expected, net = small().batch_update(x, Y, ADAM).input_errors, small().batch_update(x, Y, ADAM)
    x[:] = 0
    np.testing.assert_array_equal(net.fit(X, Y, ADAM).input_errors, expected)


def test_a_new_layer_keeps_the_others():
    net = small().fit(X, Y, ADAM)
    weights, precision = net.get_weights(), net.layer_state(1)["precision"]
    net.add_layer(5)
    np.testing.assert_array_equal(net.get_weights()[1], weights[1])
    np.testing.assert_array_equal(net.layer_state(1)["precision"], precision)
    assert (net.n_layers, net.n_nodes, net.layer_sizes) == (4, 14, [2, 4, 3, 5])


def test_configs_build_what_calls_do():
    configs = [
        LayerConfig(2),
        LayerConfig.from_dict({"size": 4, "coupling_fn": "tanh"}),
        {"size": 3},
    ]
    assert_same(DeepNetwork.from_configs(configs, seed=2), small(seed=2))


def test_first_weights_have_their_stated_spread():
    net = DeepNetwork().add_layer(200).add_layer(200, coupling_fn="relu").add_layer(200)
    spreads = [matrix[:, :-1].var() * 200 for matrix in net.get_weights()]
    np.testing.assert_allclose(spreads, [2, 1], 0.05)
    for strategy, variance in (("he", 2), ("xavier", 1), ("orthogonal", 1), ("sparse", 0.002)):
        first, second = net.weight_initialisation(strategy, key=1).get_weights()
        assert first[:, :-1].var() * 200 == pytest.approx(variance, 0.1)
        assert not first[:, -1].any() and not np.array_equal(first, second)


def test_named_couplings_are_functions():
    np.testing.assert_allclose(resolve_coupling_fn("swish")(X), X / (1 + np.exp(-X)))
    assert resolve_coupling_fn(None) is None and resolve_coupling_fn(np.tanh) is np.tanh


def test_weights_that_no_error_reaches_are_reported():
    net = small("relu").set_weights([np.ones((2, 5)), np.zeros((4, 4))])
    assert net.check_gradient_health(X[0], Y[0])["dead"] == [2]
    with pytest.warns(DeadGradientWarning, match=r"\[2\]"):
        net.fit(X, Y, ADAM)


def test_tables_and_figures_show_what_was_recorded():
    net = small().add_layer(1, volatility_parent=False).fit(X[:, 0], Y, ADAM, record=RECORD_ALL)
    table = net.to_pandas()
    assert table.shape == (12, 7 * 10 + 6 * 9) and table.columns[2] == "L1_N0_mean"
    axs = net.plot_layers(variables=["PWPE", "mean_vol"])
    error = (table.L0_N1_mean - table.L0_N1_expected_mean).abs() * table.L0_N1_expected_precision
    assert axs.shape == (2, 4)
    np.testing.assert_allclose(axs[0, 0].lines[1].get_ydata(), error)
    line = net.plot_layers(1, "mean", "mean_ci")[0, 0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), net.trajectories["mean"][1].mean(axis=1))
    assert "Layer 1: 4 units\nvolatile, tanh, bias" in [
        text.get_text() for text in plot_deep_network(net).texts
    ]
