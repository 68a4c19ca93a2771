"""A saved or pickled pipeline goes on as if it had never stopped."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from pipeline_models import Builder, targets

import fasthgf
from fasthgf.model import FusedPipeline, step_report
from fasthgf.optim import adam, sgd


def trained(name, optimiser, **options):
    root, x, _ = getattr(Builder(optimiser, dtype="float32"), name)()
    pipeline = FusedPipeline(root, **options)
    batch = x, targets(pipeline, x)
    for _ in range(2):
        pipeline.step(*batch)
    return pipeline, batch


def assert_resume(batch, original, *copies):
    for _ in range(2):
        expected = original.step(*batch)
        for copy in copies:
            np.testing.assert_equal(copy.step(*batch), expected)
            assert step_report(copy) == step_report(original)


@pytest.mark.parametrize("name", ["mlp", "convolutional", "gpt"])
def test_every_way_resumes_exactly(name, tmp_path):
    pipeline, batch = trained(name, adam(0.01))
    pipeline.save(path := tmp_path / "pipeline")
    other = FusedPipeline(getattr(Builder(adam(0.01), 5, "float32"), name)().root)
    copies = fasthgf.load(path), other.load(path), pickle.loads(pickle.dumps(pipeline))
    assert_resume(batch, pipeline, *copies)


def test_an_optax_schedule_is_saved(backend, tmp_path):
    optax = pytest.importorskip("optax")
    optimiser = optax.adamw(optax.cosine_decay_schedule(0.1, 10))
    pipeline, batch = trained("mlp", optimiser, backend=backend)
    pipeline.save(tmp_path / "pipeline")
    loaded = fasthgf.load(tmp_path / "pipeline")
    assert loaded.backend == pickle.loads(pickle.dumps(pipeline)).backend == backend
    assert_resume(batch, pipeline, loaded)


def test_python_code_must_be_given_again(tmp_path):
    optax, path = pytest.importorskip("optax"), tmp_path / "pipeline"
    clipped = optax.chain(optax.clip_by_block_rms(0.1), optax.adam(0.01))
    pipeline, batch = trained("mlp", clipped)
    pipeline.save(path)
    with pytest.raises(ValueError, match=r"parts\[0\].optimiser is Python code"):
        fasthgf.load(path)
    assert_resume(batch, pipeline, FusedPipeline(pipeline.part).load(path))

    pipeline, batch = trained("mlp", sgd(0.1), error_fn=lambda y, t: np.sign(y - t))
    pipeline.save(path)
    loaded = fasthgf.load(path)
    with pytest.raises(ValueError, match=r"Set pipeline\.error_fn"):
        loaded.step(*batch)
    loaded.error_fn = pipeline.error_fn
    assert_resume(batch, pipeline, loaded)


@pytest.mark.parametrize(
    ("name", "optimiser", "message"),
    [("convolutional", adam(0.1), "5 parts in the file and 4"), ("mlp", sgd(0.1), "optimiser")],
)
def test_another_pipeline_refuses_the_file(name, optimiser, message, tmp_path):
    trained("mlp", adam(0.1))[0].save(tmp_path / "pipeline")
    other, (x, _) = trained(name, optimiser)
    before = other.predict(x)
    with pytest.raises(ValueError, match=message):
        other.load(tmp_path / "pipeline")
    np.testing.assert_array_equal(other.predict(x), before)


@pytest.mark.parametrize("name", ["convolutional", "gpt"])
def test_format_1_opens(name):
    pipeline, batch = trained(name, adam(0.01))
    loaded = fasthgf.load(Path(__file__).with_name(f"{name}_format_1.safetensors"))
    for own in (pipeline, loaded):
        own.step(*batch)
    np.testing.assert_allclose(loaded.predict(batch[0]), pipeline.predict(batch[0]), atol=1e-3)
