"""States, reports, users' own parts, and what is refused."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from pipeline_models import Builder, targets

from fasthgf import model
from fasthgf.model import DeepNetwork, FusedPipeline, PCSequential, conv, step_report
from fasthgf.model import DeepNetworkAdapter as Learner
from fasthgf.optim import adam, sgd

X, Y = (np.random.default_rng(width).normal(size=(5, width)) for width in (3, 2))


def net(*sizes, **options):
    return DeepNetwork(**options).add_layer_stack(sizes)


@pytest.mark.parametrize(
    "settings",
    [
        {"optimiser": adam(0.01), "update_precisions": True, "time_step": 0.3},
        {"learning_kind": "synaptic_uncertainty", "learning_kwargs": {"window": 9}},
    ],
)
def test_a_step_is_a_batch_update_that_waits_for_merge(settings):
    alone, inside = (net(2, 4, 3, coupling_fn="tanh", dtype="float64") for _ in "ab")
    arguments = {"update_precisions": False} | settings
    for own in (alone, inside):
        own.batch_update(X, Y, **arguments)
    first, pipeline = inside.get_weights()[0], FusedPipeline(Learner(inside, **settings))
    error = pipeline.step(X, Y)[1]
    np.testing.assert_allclose(error, -alone.batch_update(X, Y, **arguments).input_errors)
    np.testing.assert_array_equal(inside.get_weights()[0], first)
    assert pipeline.merge() is pipeline.part
    pipeline.step(X, Y)
    for own in (alone, inside):
        own.batch_update(X, Y, **arguments)
    np.testing.assert_allclose(inside.predict(X), alone.predict(X))
    np.testing.assert_allclose(pipeline.predict(X), alone.predict(X))


def test_reports_name_parts_in_order():
    root, ids, _ = Builder(sgd(0.1)).gpt()
    pipeline = FusedPipeline(root)
    assert step_report(pipeline) == []
    target = targets(pipeline, ids)
    output, _ = pipeline.step(ids, target)
    reports = step_report(pipeline)
    ends = "wqkv wo parts[1] wo wq wk wv parts[1] parts[3] token_part position_part"
    assert [report["part"].split(".")[-1] for report in reports] == ends.split()
    assert reports[1]["part"] == "HybridGPT.pipeline.parts[0].parts[0].branch.parts[1].wo"
    assert reports[8]["layer_sizes"] == [7, 6]
    assert reports[8]["error_norm"] == pytest.approx(np.linalg.norm(output - target))


class Gain(model.PCModule):
    """Learns one factor on the output of another part."""

    def __init__(self, inner, style):
        self.inner, self.style = inner, style

    def init_state(self):
        return {"gain": 2.0, "inner": self.inner.init_state()}

    def forward(self, state, x):
        y, cache = self.inner.forward(state["inner"], x)
        return state["gain"] * y, (y, cache)

    def backward(self, state, cache, error):
        slope = (error * cache[0]).sum() / len(error)
        if self.style == "numpy":
            np.multiply(error, state["gain"], out=error)
        else:
            error = error.at[:].multiply(state["gain"])
        error, inner, reports = self.inner.backward(state["inner"], cache[1], error)
        new = {"gain": state["gain"] - 0.1 * slope, "inner": inner}
        return error, new, [{"slope": slope, "note": "mine"}, *reports]


@pytest.mark.parametrize("style", ["numpy", "jax"])
def test_users_parts_run_on_both_backends(backend, style, tmp_path):
    pytest.importorskip(style)
    inner = net(2, 3)
    (weight,) = inner.get_weights()
    root = PCSequential([Gain(Learner(inner, sgd(1.0)), style)])
    pipeline = FusedPipeline(root, backend=backend)
    output, error = pipeline.step(X, Y)
    np.testing.assert_allclose(error, 2 * (output - Y) @ weight[:, :3], atol=1e-5)
    own, inside = step_report(pipeline)
    slope = pytest.approx(((output - Y) * output / 2).sum() / 5, 1e-5)
    assert own == {"part": "PCSequential.parts[0]", "note": "mine", "slope": slope}
    assert inside["part"] == "PCSequential.parts[0].inner"
    pipeline.save(tmp_path / "own")
    loaded = FusedPipeline(root, backend=backend).load(tmp_path / "own")
    np.testing.assert_array_equal(loaded.predict(X), pipeline.predict(X))
    pipeline.merge()
    moved = (weight - inner.get_weights()[0])[:, :3]
    np.testing.assert_allclose(moved, 2 * (output - Y).T @ X / 5, atol=1e-5)


def test_subclasses_need_their_methods():
    for members in ({}, {"__init__": lambda self: None}, {"init_state": lambda self: ()}):
        with pytest.raises(TypeError, match="__init__ and have an init_state"):
            type("Own", (model.PCModule,), members)
    bare = type("Bare", (model.PCModule,), {"__init__": lambda _: None, "init_state": lambda _: ()})
    with pytest.raises(TypeError, match=r"parts\[0\] needs the methods"):
        FusedPipeline(PCSequential([bare()]))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda: Learner(net(2, 6)), "parts[1] takes shape (5, 6), but is given (5, 4)"),
        (
            lambda: model.Residual(Learner(net(1, 4))),
            "parts[1].branch gives shape (5, 1), but must give (5, 4)",
        ),
        (
            lambda: conv.flatten_adapter(1, 2, 2),
            "parts[1] takes shape (5, 1, 2, 2), but is given (5, 4)",
        ),
        (conv.avg_pool_adapter, "parts[1] takes shape (batch, channels, height, width), but is"),
    ],
)
def test_a_mismatch_names_the_path_and_both_shapes(backend, second, message):
    pipeline = FusedPipeline(PCSequential([Learner(net(4, 3)), second()]), backend=backend)
    with pytest.raises(ValueError, match=re.escape(f"PCSequential.{message}")):
        pipeline.step(X, Y)


def test_a_step_that_fails_changes_nothing(backend):
    pipeline = FusedPipeline(PCSequential([Learner(net(2, 3), sgd(1e30))]), backend=backend)
    before = pipeline.predict(X)
    for x, target, kind, message in [
        (X, Y * 1e20, FloatingPointError, r"layer 1 of PCSequential.parts\[0\]"),
        (np.where(X > 1, np.nan, X), Y, ValueError, r"x holds nan at \(0, 0\)"),
        (X, Y * np.inf, ValueError, "target holds"),
        (X, np.arange(5), ValueError, "one-hot"),
        (X, Y[:, :1], ValueError, r"\(5, 1\), but the output has shape \(5, 2\)"),
    ]:
        with pytest.raises(kind, match=message):
            pipeline.step(x, target)
    np.testing.assert_array_equal(pipeline.predict(X), before)
    assert step_report(pipeline) == []


def test_ids_are_checked(backend):
    gpt = model.HybridGPT(np.eye(3), np.ones((2, 3)), PCSequential([]))
    pipeline = FusedPipeline(gpt, backend=backend)
    assert pipeline.predict([[2.0, 0.0]]).tolist() == [[[1, 1, 2], [2, 1, 1]]]
    for bad in (3, -1, 0.5, 1 << 32):
        with pytest.raises(ValueError, match=r"from 0 to 2.* row 1, position 0"):
            pipeline.predict([[0, 1], [bad, 1]])
    with pytest.raises(ValueError, match=r"\(batch, up to 2\), but is given \(1, 3\)"):
        pipeline.predict([[0, 1, 2]])


@pytest.mark.parametrize("name", ["convolutional", "gpt"])
def test_an_empty_batch_teaches_nothing(name):
    root, x, _ = getattr(Builder(adam(0.1)), name)()
    pipeline = FusedPipeline(root)
    before = pipeline.predict(x)
    assert pipeline.step(x[:0], before[:0])[0].shape == (0, *before.shape[1:])
    np.testing.assert_array_equal(pipeline.predict(x), before)


def layer(outputs, inputs, bias=None):
    return SimpleNamespace(weight=np.arange(outputs * inputs).reshape(outputs, inputs), bias=bias)


def test_joined_layers_ignore_the_networks_coupling():
    layers = [layer(1, 3, [5]), layer(2, 3, [6, 7])]
    joined = model.from_linears(layers, network_kwargs={"coupling_fn": "relu"})
    assert joined.predict([1, -1, 0]).tolist() == [4, 5, 6]


SHARED, GELU = net(3, 3), model.gelu_adapter()
BINARY = DeepNetwork().add_layer(3, "binary").add_layer(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FusedPipeline(PCSequential([Learner(SHARED), Learner(SHARED)])), "two slots"),
        (lambda: FusedPipeline(PCSequential([Learner(SHARED)] * 2)), "two slots"),
        (lambda: FusedPipeline(PCSequential([Learner(BINARY), GELU])), "must come last"),
        (lambda: FusedPipeline(Learner(BINARY)).step(X, X), "takes 0 and 1"),
        (lambda: FusedPipeline(GELU, error_normalisation="mean"), "error_normalisation"),
        (lambda: FusedPipeline(GELU, lambda y, t: y.sum()).step(X, X), "error_fn returns shape"),
        (lambda: Learner(DeepNetwork()), "two layers"),
        (lambda: Learner(SHARED, sgd(1), learning_kwargs={"window": 2}), "learning_kwargs"),
        (lambda: Learner(SHARED, weight_reuse=0), "weight_reuse"),
        (lambda: model.MultiHeadAttention(GELU, wo=GELU, wqkv=GELU), "either all"),
        (lambda: conv.conv_block(1, 2, 3, 3, pool_size=(4, 4)), "larger than the feature map"),
        (lambda: conv.conv_block(1, 2, 3, 3, pool_kind="min"), "pool_kind"),
        (lambda: conv.conv_block(1, 2, 4, 4, patch_net=SHARED), r"\(2, 9\)"),
        (lambda: conv.conv_output_shape(2, 2, (3, 3), padding="VALID"), "larger than the image"),
        (lambda: model.from_linears([layer(2, 3), layer(2, 3, [0, 0])]), "must agree"),
        (lambda: model.from_feedforward(layer(2, 3), layer(2, 3)), "fc2 must take"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_backends_that_disagree_need_a_choice():
    pytest.importorskip("jax")
    root = PCSequential([Learner(net(3, 3, backend=name)) for name in ("rust", "jax")])
    with pytest.raises(ValueError, match="Choose it"):
        FusedPipeline(root)
    assert FusedPipeline(root, backend="rust").predict(X).shape == X.shape
