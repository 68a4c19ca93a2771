"""A step of sgd(1.0) is the gradient that JAX finds for the same model."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from pipeline_models import Builder

from fasthgf.model import FusedPipeline, hybrid_from_gpt, step_report
from fasthgf.optim import sgd

jax = pytest.importorskip("jax")


@cache
def truth(name):
    """Targets with NaN in padding rows, the number of rows, and the gradients in weights and x."""
    from fasthgf.jax_scopes import enable_x64

    builder = Builder(sgd(1.0))
    _, x, oracle = getattr(builder, name)()
    with enable_x64(True):
        shape = jax.eval_shape(oracle, builder.weights(), x).shape
        target = np.eye(shape[-1])[builder.rng.integers(shape[-1], size=shape[:-1])]
        active = np.arange(target[..., 0].size).reshape(shape[:-1]) % 3 != 1

        def loss(weights, x):
            y = oracle(weights, x)
            each = (y - target) ** 2 / 2 if name == "mlp" else -target * jax.nn.log_softmax(y)
            return (each.sum(-1) * active).sum() / active.sum()

        gradients = jax.jit(jax.grad(loss, (0, 1), allow_int=True))(builder.weights(), x)
    return np.where(active[..., None], target, np.nan), active.size, *jax.device_get(gradients)


@pytest.mark.parametrize("name", ["mlp", "convolutional", "gpt"])
@pytest.mark.parametrize(
    ("backend", "dtype"), [("rust", "float64"), ("rust", "float32"), ("jax", "float64")]
)
def test_a_step_is_the_gradient(name, backend, dtype):
    builder = Builder(sgd(1.0), dtype=dtype)
    (root, x, _), (target, rows, gradients, in_x) = getattr(builder, name)(), truth(name)
    before, pipeline = builder.weights(), FusedPipeline(root, backend=backend)
    output, input_error = pipeline.step(x, target)
    pipeline.merge()
    tolerance = 1e-6 if dtype == "float64" else 2e-5
    assert output.dtype == input_error.dtype == dtype
    for old, new, gradient in zip(before, builder.weights(), gradients, strict=True):
        np.testing.assert_allclose(old - new, gradient, rtol=0, atol=tolerance)
    if name != "gpt":
        np.testing.assert_allclose(input_error, rows * in_x, rtol=0, atol=tolerance)
    squares = sum(report["update_norm"] ** 2 for report in step_report(pipeline))
    assert squares == pytest.approx(sum((own**2).sum() for own in gradients), 1e-4)


def test_rows_normalisation_counts_the_padding():
    builder = Builder(sgd(1.0))
    (root, x, _), (target, _, gradients, _) = builder.mlp(), truth("mlp")
    before, pipeline = builder.weights(), FusedPipeline(root, error_normalisation="rows")
    pipeline.step(x, target)
    pipeline.merge()
    np.testing.assert_allclose(before[0] - builder.weights()[0], gradients[0] * 4 / 6, atol=1e-6)


def test_slots_that_are_not_given_compute_the_same_and_stay():
    root, ids, _ = Builder(sgd(1.0)).gpt(head=None)
    frozen = FusedPipeline(hybrid_from_gpt(Builder(None).source_gpt()))
    target = np.zeros((*ids.shape, 7))
    for found, expected in zip(
        frozen.step(ids, target), FusedPipeline(root).step(ids, target), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    assert step_report(frozen) == []


def test_predict_has_a_gradient():
    builder = Builder(None, dtype="float32")
    root, x, oracle = builder.mlp()
    pipeline = FusedPipeline(root)
    found = jax.jit(jax.grad(lambda x: pipeline.predict(x).sum()))(x)
    expected = jax.jit(jax.grad(lambda x: oracle(builder.weights(), x).sum()))(x)
    np.testing.assert_allclose(found, expected, atol=1e-5)


SHARDED = """
import numpy as np
from pipeline_models import Builder, targets
from fasthgf.model import FusedPipeline
from fasthgf.optim import adam
root, x, _ = Builder(adam(0.01)).mlp()
rust, jax = (FusedPipeline(root, backend=name) for name in ("rust", "jax"))
for rows in (x, x, x[:5]):
    target = targets(rust, rows)
    np.testing.assert_allclose(jax.step(rows, target)[1], rust.step(rows, target)[1], atol=1e-9)
assert len(jax.state[0].network.units.devices()) == 3
"""


def test_a_batch_is_shared_among_devices(tmp_path):
    flags = f"--xla_force_host_platform_device_count=3 --xla_dump_to={tmp_path}"
    subprocess.run(
        [sys.executable, "-c", SHARDED],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"},
        check=True,
    )
    programs = tmp_path.glob("*after_optimizations.txt")
    assert any("all-reduce" in program.read_text() for program in programs)
