"""Damaged files give a ValueError, or an object that works or refuses to in the usual way."""

import json
import os
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pytest
from hard_use.entry_points import LABELS, ROWS, U, deep_network
from pipeline_models import Builder, targets

import fasthgf
from fasthgf import Network, storage
from fasthgf.model import FusedPipeline
from fasthgf.optim import adam

pytestmark = pytest.mark.filterwarnings("ignore::fasthgf.model.DivergenceWarning", "ignore:Node")

#: Raise this after a change to a format.
ROUNDS = int(os.environ.get("FASTHGF_FUZZ_ROUNDS", 150))
JUNK = [None, True, -1, 0, 1, 2, 7, 2**40, 2**70, 0.5, 1e300, float("nan"), "", "tanh", [], [0], {}]


def nodes():
    network = Network().add_nodes("ef-state", learning="hgf-1").add_nodes("binary-state")
    binary = network.input_idxs[-1]
    network.add_nodes(value_children=binary, node_parameters={"own": (np.int8(1), np.array(["a"]))})
    network.add_nodes(value_children=binary + 1, coupling_fn=lambda x: x**3)
    data = np.c_[U, U]

    def use(loaded):
        # Trajectories are plain dicts, from which a key may have been dropped.
        with suppress(KeyError):
            loaded.to_pandas(), loaded.regressors()
        loaded.step(data[0]).input_data(data)

    return network.input_data(data), use


def layers():
    optimiser = adam(0.01)
    network = deep_network().batch_update(ROWS, LABELS, optimiser)
    return network, lambda it: it.batch_update(ROWS, LABELS, optimiser).predict(ROWS)


def parts(name):
    root, x, _ = getattr(Builder(adam(0.01)), name)()
    pipeline = FusedPipeline(root)
    y = targets(pipeline, x)
    pipeline.step(x, y)
    return pipeline, lambda it: it.step(x, y)


SAVED = {
    "network": nodes,
    "deep": layers,
    "convolutional": lambda: parts("convolutional"),
    "gpt": lambda: parts("gpt"),
}


@pytest.fixture(params=SAVED)
def saved(request, tmp_path, monkeypatch):
    """The path of a sound file, and a use of what it holds."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    original, use = SAVED[request.param]()
    original.save(path := tmp_path / "saved.safetensors")
    use(fasthgf.load(path))
    return path, use


def places(tree):
    """Every container in a JSON value, with each of its keys."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def mutated(description, arrays, rng):
    """Copies with one entry dropped, or replaced by junk or by another entry."""
    description, arrays = json.loads(json.dumps(description)), dict(arrays)
    if rng.random() < 0.2:
        name = rng.choice(list(arrays))
        old = arrays.pop(name)
        new = [old[..., :0], old[None], old.T, old != 0, np.full(old.shape, np.nan), -1.0 * old]
        return description, arrays | ({name: new[rng.integers(6)]} if rng.random() < 0.9 else {})
    # A section first, or trajectories would take nearly every mutation.
    section = rng.choice(list(description))
    within = description[section] if isinstance(description[section], dict | list) else []
    found = [(description, section), *places(within)]
    (holder, key), (other, other_key) = (found[at] for at in rng.integers(len(found), size=2))
    if (luck := rng.random()) < 0.15:
        del holder[key]
    else:
        holder[key] = deepcopy(other[other_key] if luck < 0.3 else JUNK[rng.integers(len(JUNK))])
    return description, arrays


def test_any_change_of_bytes_is_noticed_or_harmless(saved):
    path, _ = saved
    content, wanted, rng = path.read_bytes(), storage.read(path), np.random.default_rng(0)
    for at in rng.integers(len(content), size=ROUNDS // 5):
        flipped = content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]
        for damaged in (content[:at], flipped):
            path.write_bytes(damaged)
            with suppress(ValueError):
                np.testing.assert_equal(storage.read(path), wanted)


def test_a_wrong_description_with_a_right_checksum(saved):
    path, use = saved
    kind, *content = storage.read(path)
    rng, refused = np.random.default_rng(0), 0
    rounds = ROUNDS // 5 if kind == "FusedPipeline" else ROUNDS
    for _ in range(rounds):
        storage.write(path, kind, *mutated(*content, rng))
        try:
            loaded = fasthgf.load(path)
        except ValueError as error:
            assert path.name in str(error)
            refused += 1
        else:
            with suppress(ValueError, TypeError, MemoryError, FloatingPointError):
                use(loaded)
    assert refused > rounds / 10
