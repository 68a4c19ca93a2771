"""The extension's kernels against plain NumPy, and their backward passes against differences."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

import fasthgf
from fasthgf import model
from fasthgf.model import conv

sizes, small = st.integers(1, 40), st.integers(1, 3)
pairs = st.tuples(small, small)


def check(part, x, function):
    rng, pipeline = np.random.default_rng(0), model.FusedPipeline(part, lambda _, e: e, "rows")
    expected, direction = function(x), 1e-7 * rng.normal(size=x.shape)
    error = rng.normal(size=expected.shape)
    output, pulled = pipeline.step(x, error)
    np.testing.assert_allclose(output, expected, atol=1e-11)
    change = (function(x + direction) - function(x - direction)) / 2
    assert np.vdot(pulled, direction) == pytest.approx(np.vdot(error, change), 1e-5, 1e-12)
    np.testing.assert_allclose(pipeline.predict(x.astype(np.float32)), expected, atol=3e-4)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def image(channels, last):
    return normal(2, 7, 6, channels).transpose(0, 3, 1, 2) if last else normal(2, channels, 7, 6)


def windows(x, shape, strides):
    return sliding_window_view(x, shape, (2, 3))[:, :, :: strides[0], :: strides[1]]


@given(small, pairs, pairs, st.tuples(*[st.tuples(*[st.integers(0, 2)] * 2)] * 2), st.booleans())
def test_patches(channels, shape, strides, padding, last):
    def patches(x):
        views = windows(np.pad(x, ((0, 0), (0, 0), *padding)), shape, strides)
        return views.transpose(0, 2, 3, 1, 4, 5).reshape(2, -1, channels * shape[0] * shape[1])

    check(conv.im2col_adapter(shape, strides, padding), image(channels, last), patches)


@given(st.sampled_from([1, 3, 4, 8, 13]), pairs, pairs, st.booleans(), st.booleans())
def test_pools(channels, shape, strides, largest, last):
    part = (conv.max_pool_adapter if largest else conv.avg_pool_adapter)(shape, strides)
    reduce = np.max if largest else np.mean
    check(part, image(channels, last), lambda x: reduce(windows(x, shape, strides), (4, 5)))


def test_the_first_maximum_takes_the_error(backend):
    pipeline = model.FusedPipeline(conv.max_pool_adapter(), backend=backend)
    _, error = pipeline.step([[[[0, 1], [1, 1]]]], [[[[-1]]]])
    assert error.tolist() == [[[[0, 2], [0, 0]]]]


@given(sizes, small, st.integers(1, 20))
def test_attention(length, heads, width):
    def attend(x):
        q, k, v = x.reshape(2, length, 3, heads, width).transpose(2, 0, 3, 1, 4)
        weights = softmax(np.where(np.tri(length), q @ k.mT / width**0.5, -np.inf), -1)
        return (weights @ v).swapaxes(1, 2).reshape(2, length, -1)

    same = model.PCSequential([])
    part = model.MultiHeadAttention(wqkv=same, wo=same, n_heads=heads)
    check(part, normal(2, length, 3 * heads * width), attend)


@given(sizes, sizes, sizes, st.booleans())
def test_linear_layers_and_norms(rows, inputs, outputs, biased):
    assume(inputs > 2)
    x, weight, scale = normal(rows, inputs), normal(outputs, inputs), normal(inputs)
    linear = SimpleNamespace(weight=weight, bias=normal(outputs) if biased else None)
    check(model.linear_adapter(linear), x, lambda x: x @ weight.T + biased * normal(outputs))

    def normalised(x):
        n = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.01)
        return n + scale if biased else n * scale

    norm = SimpleNamespace(
        weight=None if biased else scale, bias=scale if biased else None, eps=0.01
    )
    check(model.layer_norm_adapter(norm), x, normalised)


def test_gelu_on_enough_numbers_for_threads():
    def gelu(x):
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))

    check(model.gelu_adapter(), 4 * normal(301, 333), gelu)


def test_threads_change_nothing():
    block, _ = conv.conv_block(3, 8, 20, 20, pool_kind="max", optimiser=fasthgf.optim.adam(0.1))
    results = []
    try:
        for threads in (1, 3):
            fasthgf.set_num_threads(threads)
            pipeline = model.FusedPipeline(block)
            results.append(
                [pipeline.step(normal(17, 3, 20, 20), normal(17, 8, 10, 10))[1] for _ in "ab"]
            )
    finally:
        fasthgf.set_num_threads(0)
    np.testing.assert_array_equal(*results)


def test_output_shapes():
    assert conv.conv_output_shape(7, 8, (3, 2), (2, 3)) == (4, 3)
    assert conv.conv_output_shape(7, 8, (3, 2), (2, 3), "VALID") == (3, 3)
    assert conv.conv_output_shape(7, 8, (3, 3), padding=((1, 0), (2, 2))) == (6, 10)


def test_the_error_convention_is_checked():
    x, y = normal(3, 4), normal(4, 3).T
    assert model.validate_error_convention(model.gelu_adapter(), x, y)
    for sign in (1, -1):
        part = model.EquinoxAdapter(
            lambda x: (np.sin(x), x), lambda x, e, s=sign: s * e * np.cos(x)
        )
        assert model.validate_error_convention(part, x, y) is (sign == 1)
