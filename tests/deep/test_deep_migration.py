"""Files whose clipped optimiser was saved as the leaves of its optax state."""

from pathlib import Path

import numpy as np
import pytest

import fasthgf
from fasthgf.model import DeepNetworkAdapter, FusedPipeline

optax = pytest.importorskip("optax")

HERE = Path(__file__).parent
X, Y = (np.sin(np.arange(8.0 * size)).reshape(8, size) for size in (4, 2))


def clipped():
    return optax.chain(optax.clip_by_global_norm(0.1), optax.adam(0.05))


def network(steps):
    built = fasthgf.DeepNetwork("tanh", seed=0).add_layer(2).add_layer(3).add_layer(4)
    for _ in range(steps):
        built.batch_update(X, Y, clipped())
    return built


def pipeline(steps):
    built = FusedPipeline(DeepNetworkAdapter(network(0), clipped()))
    for _ in range(steps):
        built.step(X, Y)
    return built


def test_a_network_goes_on_with_its_moments():
    loaded = fasthgf.load(HERE / "clipped_format_1.safetensors").batch_update(X, Y, clipped())
    np.testing.assert_allclose(loaded.predict(X), network(4).predict(X), atol=1e-5)


def test_a_pipeline_goes_on_with_its_moments():
    loaded = pipeline(0).load(HERE / "clipped_pipeline_format_1.safetensors")
    loaded.step(X, Y)
    np.testing.assert_allclose(loaded.predict(X), pipeline(4).predict(X), atol=1e-5)
