"""Saving, failing, and the promises that every call keeps."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from deep.nets import ADAM, SYNAPTIC, assert_same, data, small
from safetensors.numpy import save_file

import fasthgf
from fasthgf import DeepNetwork
from fasthgf.optim import sgd


@pytest.mark.parametrize("batch_size", [None, 4])
def test_resumed_training_equals_training_that_never_stopped(tmp_path, batch_size):
    (x, y), settings = data(), {"batch_size": batch_size, "shuffle": True}
    net = small(seed=3).fit(x, y, **SYNAPTIC).fit(x, y, ADAM, **settings).save(tmp_path / "net")
    twins = [fasthgf.load(tmp_path / "net"), pickle.loads(pickle.dumps(net)), copy.deepcopy(net)]
    for each in (net, *twins):
        assert_same(each.fit(x, y, ADAM, **settings).fit(x, y, **SYNAPTIC), net)
    assert_same(twins[0].reset(), small(seed=3))


def test_a_file_moves_between_backends(tmp_path, backend):
    (x, y), path = data(), tmp_path / "net"
    net = small(predict_precision=False).batch_update(x, y, ADAM).save(path)
    DeepNetwork(backend=backend).load(path).batch_update(x, y, ADAM).save(path)
    assert_same(DeepNetwork(backend="rust").load(path), net.batch_update(x, y, ADAM), 1e-5)


def test_a_file_of_format_1_opens():
    net, (x, y) = fasthgf.load(Path(__file__).with_name("deep_format_1.safetensors")), data()
    assert_same(net.fit(x, y, ADAM), small().fit(x, y, **SYNAPTIC).fit(x, y, ADAM, epochs=2), 1e-3)


def test_a_damaged_or_foreign_file_is_a_clear_error(tmp_path):
    path, net = tmp_path / "net", small()
    content = net.save(path) and path.read_bytes()
    flipped = content[:-3] + bytes([content[-3] ^ 1]) + content[-2:]
    for damaged in (b"", b"a,b\n1,2\n", content[:40], content[:-1], flipped):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"cut short|damaged"):
            net.load(path)
    save_file({"w": np.ones(2)}, path)
    with pytest.raises(ValueError, match="did not save it"):
        fasthgf.load(path)
    assert_same(net, small())


def test_a_file_loads_only_into_its_own_network(tmp_path):
    small(lambda x: x / (1 + x * x)).save(tmp_path / "net")
    small(lambda x: x / (1 + x * x)).load(tmp_path / "net")
    for other, message in (
        (DeepNetwork(), "Python function"),
        (small(), "another coupling_fn"),
        (small(hidden=(5,)), "size=4"),
        (small(volatility_updates="eHGF"), "volatility_updates"),
    ):
        with pytest.raises(ValueError, match=message):
            other.load(tmp_path / "net")


def test_a_step_that_fails_leaves_the_steps_before_it(backend):
    (x, y), options = data(6), {"predict_precision": False, "backend": backend}
    x[3] = 1e30
    net, rule = small("identity", (), **options), sgd(0.1)
    with pytest.raises(FloatingPointError, match=r"layer 1 .* row 3"):
        net.fit(x, y, rule)
    with pytest.raises(FloatingPointError, match="layer 1"):
        net.batch_update(x, y, rule)
    assert_same(net, small("identity", (), **options).fit(x[:3], y[:3], rule), 1e-6)


WIDE = """
import numpy as np, fasthgf
x = np.random.default_rng(0).normal(size=(150, 300))
net = fasthgf.DeepNetwork("gelu").add_layer_stack([20, 200, 260, 300])
net.fit(x[:5], x[:5, :20], fasthgf.optim.adam(1e-4))
net.batch_update(x, x[:, :20], fasthgf.optim.sgd(1e-3))
print(*net.predict(x)[0].tolist(), *net.layer_state(1)["mean_vol"].tolist())
"""


def test_threads_change_nothing_and_simd_levels_only_rounding():
    def run(**environment):
        command = [sys.executable, "-c", WIDE]
        output = subprocess.check_output(command, env=os.environ | environment)
        return np.array(output.split(), float)

    alone = run(RAYON_NUM_THREADS="1")
    np.testing.assert_array_equal(run(RAYON_NUM_THREADS="3"), alone)
    np.testing.assert_allclose(run(FASTHGF_SIMD="portable"), alone, atol=1e-3)


def test_a_prediction_does_not_depend_on_the_other_rows():
    net, (x, _) = small(hidden=(40, 19)), data(211)
    np.testing.assert_array_equal(net.predict(x), [net.predict(row) for row in x])


@pytest.mark.parametrize("width", [16, 21])
def test_batches_that_are_read_in_place_keep_to_their_rows(width):
    x, y = data(250, inputs=width, outputs=width)
    whole, looped = (DeepNetwork().add_layer(width).add_layer(width) for _ in range(2))
    expected = []
    for first in range(0, 250, 60):
        expected += list(looped.predict(x[first : first + 60]))
        looped.batch_update(x[first : first + 60], y[first : first + 60], ADAM)
    np.testing.assert_array_equal(whole.fit(x, y, ADAM, batch_size=60).predictions, expected)
    assert_same(whole, looped)


def test_a_frozen_fit_equals_its_rows_in_turn():
    (x, y), whole, looped = data(), small(hidden=(5, 4)), small(hidden=(5, 4))
    y[3], y[5, 0] = np.nan, np.nan
    for row in range(len(x)):
        looped.prediction(x[row]).update(y[row])
    assert_same(whole.fit(x, y, weight_update=False), looped, 1e-6)


def test_fit_needs_no_memory_per_row_beyond_its_predictions():
    net, x = DeepNetwork().add_layer(1).add_layer(64), np.ones((200_000, 64))
    tracemalloc.start()
    net.fit(x, x[:, 0], ADAM)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < net.predictions.nbytes + 10e6 < x.nbytes / 5


def test_a_result_too_large_is_refused_before_any_work():
    with pytest.raises(MemoryError, match="Record fewer"):
        small().fit(*data(), ADAM, record=["mean"], epochs=10**12)
