import copy
import pickle
import sys

import numpy as np
import pytest

from fasthgf import Network, load

DATA = np.c_[np.arange(30) % 3, np.random.default_rng(0).normal(size=(30, 2))]
DATA[4, 0] = DATA[7, 1] = np.nan


def run(data):
    network = Network().add_nodes(kind="categorical-state", n_categories=3)
    network.add_nodes(kind="ef-state", distribution="multivariate-normal", dimension=2)
    return network.input_data(data)


@pytest.mark.parametrize(
    "use",
    [
        dict,
        copy.deepcopy,
        lambda paths: pickle.loads(pickle.dumps(paths)),
        lambda paths: {**paths},
        lambda paths: {} | paths,
        lambda paths: dict(paths.items()),
        lambda paths: {key: paths[key] for key in paths},
    ],
)
def test_deferred_trajectories_equal_those_of_a_whole_run(use, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fasthgf.model.deferring.applies", lambda _: False)
        whole = run(DATA)
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    deferred = run(DATA)
    assert type(deferred.node_trajectories[8]) is not dict
    for node in 0, 8:
        np.testing.assert_equal(
            use(deferred.node_trajectories[node]), whole.node_trajectories[node]
        )
    np.testing.assert_equal(deferred.last_attributes, whole.last_attributes)


def test_deferred_trajectories_are_saved(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    run(DATA).save(tmp_path / "network")
    np.testing.assert_equal(
        load(tmp_path / "network").node_trajectories, run(DATA).node_trajectories
    )


def test_later_edits_do_not_reach_deferred_trajectories(monkeypatch):
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    data = DATA[8:, 1].copy()
    network = Network().add_nodes(kind="ef-state").input_data(data)
    data[:] = network.attributes[0]["xis"][:] = 0
    paths = network.node_trajectories[0]
    assert paths["surprise"][0] == pytest.approx((np.log(2 * np.pi) + DATA[8, 1] ** 2) / 2)
    with pytest.raises(KeyError):
        paths["missing"]
