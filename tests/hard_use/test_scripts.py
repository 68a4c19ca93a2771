"""What scripts written for PyHGF rely on, and slips that a first script makes."""

import inspect
from pydoc import locate

import numpy as np
import pytest
from hard_use.entry_points import MODEL, OMEGA, U, Y
from networks import binary_network, chain
from numpy.testing import assert_allclose, assert_array_equal

from fasthgf import Cohort, DeepNetwork, Model, Network, response, utils
from fasthgf.model import DivergenceWarning

NETWORK = "model.network.Network"
#: The arguments that scripts give by position or by name.
SIGNATURES = {
    NETWORK: "volatility_updates max_posterior_precision mean_field_updates "
    "precision_clipping_value",
    f"{NETWORK}.add_nodes": "kind n_nodes node_parameters value_children value_parents "
    "volatility_children volatility_parents coupling_fn",
    f"{NETWORK}.add_edges": "parent_idxs children_idxs kind coupling_strengths coupling_fn",
    f"{NETWORK}.input_data": "input_data time_steps observed input_idxs rng_keys "
    "record_trajectories",
    f"{NETWORK}.surprise": "response_function response_function_inputs "
    "response_function_parameters",
    f"{NETWORK}.create_belief_propagation_fn": "overwrite sampling_fn",
    f"{NETWORK}.sample": "n_predictions time_steps rng_key",
    "plots.trajectories.plot_trajectories": "network ci show_surprise show_posterior "
    "show_total_surprise figsize axs",
    "plots.trajectories.plot_nodes": "network node_idxs ci show_surprise show_posterior "
    "figsize color axs",
    "plots.network.plot_network": "network backend",
    "plots.graphviz.plot_network.plot_deep_network": "",
    "math.binary_surprise": "x expected_mean",
    "math.gaussian_surprise": "x expected_mean expected_precision",
    "math.sigmoid_inverse_temperature": "x temperature",
    "math.gaussian_predictive_distribution": "x xi nu",
    "utils.beliefs_propagation": "attributes inputs update_sequence edges input_idxs",
    "utils.add_parent": "attributes edges index coupling_type mean",
    "utils.remove_node": "attributes edges index",
    "utils.sample.sample": "network time_steps n_predictions rng_key",
    "typing.AdjacencyLists": "node_type value_parents volatility_parents value_children "
    "volatility_children coupling_fn",
}


@pytest.mark.parametrize("path", SIGNATURES)
def test_arguments_have_their_names_and_places(path):
    found = [
        name for name in inspect.signature(locate(f"fasthgf.{path}")).parameters if name != "self"
    ]
    wanted = SIGNATURES[path].split()
    assert found[: len(wanted)] == wanted


def test_a_response_function_of_your_own_takes_keywords_and_returns_anything():
    def total(*, hgf, response_function_inputs, response_function_parameters):
        beliefs = hgf.node_trajectories[0]["expected_mean"]
        return response_function_parameters * beliefs[response_function_inputs == 1].sum()

    network = binary_network().input_data(U)
    assert_allclose(network.surprise(total, Y, 2.0), 2 * network.to_pandas().x_0_expected_mean @ Y)


def test_a_binary_node_keeps_its_two_conventions():
    binary = binary_network().input_data(U).node_trajectories[0]
    p = binary["expected_mean"]
    assert_allclose(binary["expected_precision"], p * (1 - p))
    assert_allclose(binary["temp"]["value_prediction_error"], (U - p) / (p * (1 - p)))


def test_a_network_under_vjp_with_a_branching_coupling_and_a_float_mask():
    jax = pytest.importorskip("jax")
    mask = np.resize([1.0, 0.0, 1.0], 12)

    def surprise(drift):
        def rectified(x):
            return jax.lax.cond(x > 0, lambda: x, lambda: 0.1 * x)

        network = Network().add_nodes()
        network.add_nodes(
            value_children=0, coupling_fn=rectified, tonic_drift=drift, autoconnection_strength=1
        )
        network.input_data(np.where(mask, U, np.nan), observed=mask)
        return jax.numpy.sum(network.surprise(response.total_gaussian_surprise))

    value, pull = jax.vjp(surprise, 0.3)
    assert_allclose(value, surprise(0.3), rtol=1e-5)
    assert_allclose(pull(1.0)[0], (surprise(0.31) - surprise(0.29)) / 0.02, rtol=1e-2)


def test_an_inverse_temperature_per_trial_may_be_a_column():
    network, score = binary_network().input_data(U), response.binary_softmax_inverse_temperature
    for temperature in (np.full(12, 2.0), np.full((12, 1), 2.0), [[2.0]]):
        assert_array_equal(network.surprise(score, Y, temperature), network.surprise(score, Y, 2))
    with pytest.raises(ValueError, match="response_function_parameters"):
        network.surprise(score, Y, [1.0, 2.0])


def test_a_steep_choice_rule_has_a_finite_slope_and_needs_a_binary_input():
    value, slopes = MODEL.value_and_grad({"inverse_temperature": 200.0, OMEGA: 0.0}, U, 1 - U)
    assert np.isfinite([value, *slopes.values()]).all()
    with pytest.raises(ValueError, match="needs a binary input"):
        Model(chain(), "unit_square_sigmoid")


def test_regressors_and_a_lone_trajectory_report_invalid_beliefs():
    study = Cohort([U, U], participants=["a", "b"])
    with pytest.warns(DivergenceWarning, match="of participant 'b'"):
        MODEL.regressors({OMEGA: [-3.0, np.nan]}, study)
    with pytest.warns(DivergenceWarning, match="invalid"):
        MODEL.trajectories({"x_1_precision": -1.0}, U)


def test_regressors_need_a_run_of_the_present_network():
    network = binary_network()
    with pytest.raises(ValueError, match=r"Call input_data\(\.\.\.\) first"):
        network.regressors()
    with pytest.raises(ValueError, match=r"Call input_data\(\.\.\.\) again"):
        network.input_data(U).add_edges(2, 0).regressors()
    network.attributes, network.edges = utils.remove_node(network.attributes, network.edges, 1)
    with pytest.raises(ValueError, match=r"Call input_data\(\.\.\.\) again"):
        network.to_pandas()


def test_what_single_precision_cannot_hold_is_refused_unless_masked():
    network = chain(dtype="float32")
    for arguments in (([0, 1e40],), ([0, 1], [1, 1e40])):
        with pytest.raises(ValueError, match="float32, but row 1"):
            network.input_data(*arguments)
    assert network.input_data([0, 1e40], observed=[1, 0]).divergence is None
    assert np.isneginf(Model(network).log_likelihood({"x_1_precision": [1e40, 1e-50]}, U)).all()
    with pytest.raises(ValueError, match="float32, but row 0"):
        Network(dtype="float32").add_nodes("ef-state").input_data([1e20])
    network.attributes[1]["mean"] = 1e40
    with pytest.raises(ValueError, match=r"x_1_mean must be .* float32"):
        network.input_data(U)


def test_a_prediction_that_overflows_names_its_row():
    network = DeepNetwork().add_layer(1).add_layer(2).set_weights([[[2, 2, 0]]])
    with pytest.raises(FloatingPointError, match="row 1 of x"):
        network.predict([[0, 0], [3e38, 3e38]])


def test_a_million_trials_and_a_thousand_nodes_stay_sound():
    coin = np.random.default_rng(0).random(10**6) < 0.8
    assert binary_network().input_data(coin, record_trajectories=False).divergence is None
    tall = chain()
    for child in range(1, 999):
        tall.add_nodes(volatility_children=child)
    assert np.isfinite(tall.input_data(U).last_attributes[999]["mean"])
