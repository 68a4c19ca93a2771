"""Data in the forms that users give it."""

import numpy as np
import pandas as pd
import pytest
from networks import binary_network, chain, reversals
from numpy.testing import assert_allclose, assert_array_equal

from fasthgf import Network, response

DATA = reversals(12)


def means(*data, **options):
    return binary_network().input_data(*data, **options).node_trajectories[1]["mean"]


def read_only(array):
    array.setflags(write=False)
    return array


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Series,
        pd.DataFrame,
        lambda x: pd.Series(x, index=np.arange(len(x))[::-1], dtype="category"),
        lambda x: x == 1,
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        lambda x: x[:, None],
        lambda x: np.repeat(x, 2)[::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: read_only(x.copy()),
        lambda x: np.frombuffer(b" " + x.tobytes(), offset=1),
    ],
)
def test_every_form_of_the_same_data_gives_the_same_beliefs(form):
    assert_array_equal(means(form(DATA)), means(DATA))


@pytest.mark.parametrize(
    "data",
    [
        [1, None, 0],
        np.ma.masked_array([1, 7, 0], [0, 1, 0]),
        pd.Series([1, pd.NA, 0], dtype="Int64"),
        pd.Series([True, pd.NA, False], dtype="boolean"),
    ],
)
def test_every_form_of_a_missing_entry_is_unobserved(data):
    assert_array_equal(means(data), means([1, 0, 0], observed=[1, 0, 1]))


def test_time_steps_may_be_a_number_or_any_sequence():
    assert_array_equal(means(DATA, 2), means(DATA, np.full(12, 2.0)))
    assert_array_equal(means(DATA, range(12)), means(DATA, np.arange(12.0)[:, None]))


def test_masks_may_be_shared_by_column_or_by_tuple():
    network = Network().add_nodes(n_nodes=2).add_nodes(value_children=[0, 1])
    data, mask = np.asfortranarray(np.arange(8.0).reshape(4, 2)), np.array([1, 0, 1, 1])
    first, *rest = (
        network.input_data(data, observed=form).to_pandas()
        for form in (mask, np.c_[mask, mask], (mask, mask == 1))
    )
    assert all(first.equals(other) for other in rest)
    assert (
        network.input_data(data[:, ::-1], observed=mask, input_idxs=(1, 0))
        .to_pandas()
        .equals(first)
    )
    with pytest.raises(ValueError, match=r"\(4, 2\) with a column per input"):
        network.input_data(data, observed=mask[:, None])
    with pytest.raises(ValueError, match=r"\(trials, 2\).*\(2, 4\)\. Transpose"):
        network.input_data(data.T)
    with pytest.raises(ValueError, match="input_idxs"):
        network.input_data(data, input_idxs=(0, 2))


def test_no_trials_and_one_trial_work(backend):
    network = binary_network(backend=backend)
    assert len(network.input_data([]).to_pandas()) == 0
    assert network.last_attributes[1]["precision"] == 1
    assert len(network.input_data([1]).to_pandas()) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"input_data": [1, 2, 1]},
            "must be 0 or 1, but row 1 holds 2. The values found are 1, 2. Recode",
        ),
        ({"input_data": [1, -1]}, "values found are -1, 1"),
        ({"input_data": [1, np.inf]}, "row 1 holds inf"),
        ({"input_data": [1, "left"]}, "row 1, holds 'left'"),
        ({"input_data": [[1], [1, 0]]}, "rows of different lengths"),
        ({"input_data": 1.0}, r"shape \(\)"),
        ({"input_data": [1, 0], "time_steps": [1, -1]}, "time_steps .* row 1 holds -1"),
        ({"input_data": [1, 0], "time_steps": [np.nan, 1]}, "time_steps .* row 0 holds nan"),
        ({"input_data": [1, 0], "time_steps": [1]}, r"shape \(2,\), but has shape \(1,\)"),
        ({"input_data": [1, 0], "observed": [1, 2]}, "observed must be 0 or 1"),
    ],
)
def test_bad_data_is_refused_and_the_last_run_is_kept(arguments, message):
    network = binary_network().input_data(DATA)
    with pytest.raises(ValueError, match=message):
        network.input_data(**arguments)
    assert len(network.to_pandas()) == 12


def test_responses_are_checked_and_missed_ones_are_not_scored():
    network, score = binary_network().input_data(DATA), response.binary_softmax_inverse_temperature
    whole = network.surprise(score, DATA, 2.0)
    assert_array_equal(network.surprise(score, DATA[:, None], np.array([2.0])), whole)
    assert_array_equal(network.surprise(score, [None, *DATA[1:]], 2.0), [0, *whole[1:]])
    assert np.isfinite(network.surprise(score, 1 - DATA, 200.0)).all()
    assert_allclose(
        network.surprise(response.binary_softmax, DATA), network.surprise(score, DATA, 1)
    )
    for arguments, message in [
        ((DATA + 1, 2.0), "values found are 1, 2"),
        ((DATA[1:], 2.0), "12 trials"),
        ((DATA,), "inverse temperature"),
    ]:
        with pytest.raises(ValueError, match=message):
            network.surprise(score, *arguments)
    with pytest.raises(ValueError, match="node 0 to be binary-state"):
        chain().input_data(DATA).surprise(response.binary_softmax, DATA)


@pytest.mark.parametrize("method", ["to_pandas", "plot_trajectories"])
def test_a_read_out_before_a_run_names_the_missing_call(method):
    network = binary_network()
    with pytest.raises(ValueError, match=r"Call input_data\(\.\.\.\) first"):
        getattr(network, method)()
    with pytest.raises(ValueError, match="record_trajectories=True"):
        getattr(network.input_data(DATA, record_trajectories=False), method)()


def test_a_learner_s_table_has_its_beliefs_and_surprise():
    network = Network().add_nodes("rescorla-wagner", learning_rate=0.5)
    table = network.input_data([1, 1, None, 0]).to_pandas()
    np.testing.assert_allclose(table["x_0_expected_mean"], [0.5, 0.75, 0.875, 0.875])
    np.testing.assert_allclose(table["x_0_value"], [0.75, 0.875, 0.875, 0.4375])
    np.testing.assert_allclose(table["total_surprise"], -np.log([0.5, 0.75, 1, 0.125]))
