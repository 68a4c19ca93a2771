import numpy as np
import pytest

from fasthgf import Model, Network
from fasthgf.math import binary_surprise, dirichlet_kullback_leibler

LABELS = np.random.default_rng(1).choice(3, 80, p=[0.6, 0.3, 0.1])
ONE_HOT = np.eye(3)[LABELS]


def categorical(**options):
    return Network().add_nodes(kind="categorical-state", n_categories=3, **options)


def test_labels_equal_one_hot_rows_beside_other_inputs():
    network = categorical().add_nodes().add_nodes(value_children=8)
    labels, rows, other = LABELS.astype(float), ONE_HOT.copy(), np.linspace(0, 1, 80)
    labels[4] = rows[4] = np.nan
    by_label = network.input_data(np.c_[labels, other]).to_pandas()
    assert by_label.equals(network.input_data(np.c_[rows, other]).to_pandas())
    assert by_label["x_1_observed"][4] == 0


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 0, 0], [1, 1, 0]], "at most one 1 in each row.* row 1"),
        ([1, 2, 3], "labels from 0 to 2.* row 2"),
        ([[0.5, 0.5, 0]], "0 or 1.* row 0"),
        (ONE_HOT.T, "Transpose"),
    ],
)
def test_bad_rows_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        categorical().input_data(data)


def test_a_row_of_zeros_lowers_every_belief_and_is_not_scored():
    assert (categorical().input_data([[0, 0, 0]]).last_attributes[0]["mean"] < 1 / 3).all()
    assert Model(categorical()).log_likelihood({}, [[0, 0, 0]]) == 0


def test_divergence_and_surprise_stay_right_for_large_counts():
    network = categorical(binary_parameters={"precision_2": 200.0, "tonic_volatility_2": -12.0})
    paths = network.input_data(LABELS).node_trajectories
    alpha = paths[0]["alpha"]
    assert alpha.sum(axis=1).min() > 171
    np.testing.assert_allclose(
        paths[0]["kl_divergence"][1:], dirichlet_kullback_leibler(alpha[:-1], alpha[1:]), atol=1e-10
    )
    predicted = np.transpose([paths[node]["expected_mean"] for node in (1, 2, 3)])
    np.testing.assert_allclose(
        paths[0]["surprise"], binary_surprise(ONE_HOT, predicted).sum(axis=1)
    )


def test_the_likelihood_is_a_distribution_over_outcomes():
    model = Model(categorical())
    last = [model.log_likelihood({}, [*LABELS, label]) for label in range(3)]
    assert np.exp(np.subtract(last, model.log_likelihood({}, LABELS))).sum() == pytest.approx(1)


def test_each_block_is_whole():
    network = categorical(n_nodes=2, node_parameters={"binary_parameters": {"mean_3": 1.0}})
    assert network.input_idxs == (0, 8)
    assert network.attributes[15]["mean"] == 1.0
    with pytest.raises(ValueError, match="Did you mean 'tonic_volatility_"):
        categorical(binary_parameters={"tonic_volatility": -2.0})
