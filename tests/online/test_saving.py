import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from networks import chain
from online.examples import NAMES, assert_same, curved, example

import fasthgf
from fasthgf import Network
from fasthgf.model import DivergenceWarning

RESULTS = ("attributes", "last_attributes", "node_trajectories", "samples")


@pytest.fixture(params=["file", "pickle", "deepcopy"])
def duplicate(request, tmp_path):
    def through_file(network):
        network.save(tmp_path / "network.safetensors")
        return fasthgf.load(tmp_path / "network.safetensors")

    return {
        "file": through_file,
        "pickle": lambda network: pickle.loads(pickle.dumps(network)),
        "deepcopy": copy.deepcopy,
    }[request.param]


@pytest.mark.parametrize("name", NAMES)
def test_a_duplicate_holds_everything_and_goes_on_alike(name, duplicate):
    network, data, steps = example(name, volatility_updates="eHGF", max_posterior_precision=1e6)
    network.input_data(data[:9], steps[:9])
    if name != "clusters":
        network.sample(3, [1, 1])
    twin = duplicate(network)
    assert [lists[:5] for lists in twin.edges] == [lists[:5] for lists in network.edges]
    assert twin.settings() == network.settings()
    for result in RESULTS:
        assert_same(getattr(twin, result), getattr(network, result))
    stepped = duplicate(twin.step(data[9]))
    network.input_data(data[9:], resume=True)
    assert_same(stepped.input_data(data[10:], resume=True).last_attributes, network.last_attributes)


def test_a_duplicate_is_independent(duplicate):
    network = chain().step(1.0)
    twin = duplicate(network)
    twin.attributes[1]["value_coupling_children"][0] = 3.0
    twin.last_attributes[1]["mean"] = 7.0
    twin.add_nodes(volatility_children=1)
    assert_same(network.step(2.0).last_attributes, chain().step(1.0).step(2.0).last_attributes)
    assert network.attributes[1]["value_coupling_children"][0] == 1


def test_keys_of_your_own_keep_their_types(duplicate):
    own = {
        "name": 'Müller "1"',
        "flags": (True, None, [2**70, -np.inf]),
        "by_index": {3: np.int16(4), (1, 2): np.arange(6, dtype=np.uint8).reshape(2, 3).T},
        "labels": np.array(["left", "right"]),
        "level": np.array(0.5, np.float32),
        "none": np.zeros((0, 2)),
    }
    network = chain()
    network.attributes[-1].update(own)
    kept = duplicate(network).attributes[-1]
    assert repr({key: kept[key] for key in own}) == repr(own)


def test_own_statistics_survive(duplicate):
    network = Network().add_nodes("ef-state", sufficient_statistics=lambda x: [x**3], xis=[0.0])
    assert duplicate(network).step(2.0).last_attributes[0]["xis"] == pytest.approx([2.0])


def test_a_loaded_function_keeps_its_name_and_can_be_called(tmp_path):
    chain().add_nodes(value_children=1, coupling_fn=np.sin).save(tmp_path / "a")
    (function,) = fasthgf.load(tmp_path / "a").edges[2].coupling_fn
    assert function.__name__ == "sin"
    np.testing.assert_allclose(function([0.0, 1.0]), np.sin([0.0, 1.0]), 1e-14)


def test_unfinished_and_diverged_networks_survive(duplicate):
    assert duplicate(Network()).n_nodes == 0
    assert duplicate(Network().add_nodes("binary-state")).add_nodes(value_children=0).step(1)
    network = chain(volatility_updates="standard").add_nodes(volatility_children=1)
    with pytest.warns(DivergenceWarning):
        network.input_data([None, 300.0, 0.0])
    assert duplicate(network).divergence == network.divergence
    assert_same(duplicate(network).last_attributes, network.last_attributes)


def test_constant_trajectories_take_no_room(tmp_path):
    chain().input_data(np.zeros(10_000)).save(tmp_path / "a")
    assert (tmp_path / "a").stat().st_size < 8 * 10_000 * 22


def test_what_a_file_cannot_hold_is_refused_and_the_old_file_stays(tmp_path):
    network, path = chain(), tmp_path / "a"
    saved = network.save(path) and path.read_bytes()
    network.attributes[1]["helper"] = object()
    with pytest.raises(TypeError, match=r"attributes\[1\]\['helper'\].*pickle"):
        network.save(path)
    network = chain()
    network.action_steps = ((0, print),)
    with pytest.raises(ValueError, match=r"action steps.*pickle"):
        network.save(path)
    assert path.read_bytes() == saved


def test_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "a"
    content = chain().input_data([1.0, 2.0]).save(path) and path.read_bytes()
    for damaged in content[:-9], content[:-1] + bytes([content[-1] ^ 1]), b"":
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"cut short|damaged"):
            fasthgf.load(path)


def network_of_format_1():
    """What network_format_1.safetensors holds. Later releases must not write that file again."""
    network = curved().add_nodes("ef-state", distribution="poisson", learning="hgf-1")
    network.attributes[-1]["session"] = {"day": np.int32(3), "limits": (0.0, np.inf)}
    return network.input_data([[0.1, 0.2, 3], [0.3, None, 5]])


def test_format_1_still_opens():
    loaded = fasthgf.load(Path(__file__).with_name("network_format_1.safetensors"))
    network = network_of_format_1()
    for result in RESULTS:
        assert_same(getattr(loaded, result), getattr(network, result), 1e-12)
    row = [0.2, 0.1, 4]
    assert_same(loaded.step(row).last_attributes, network.step(row).last_attributes, 1e-12)
