"""Small pipelines, each with the same model written directly in JAX."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fasthgf import model
from fasthgf.model import conv

CATEGORICAL = {"kind": "categorical"}


class Example(NamedTuple):
    root: Any
    x: Any
    #: Maps the matrices of `Builder.nets`, in one list, and x to the output or its logits.
    oracle: Callable[[list, Any], Any]


def affine(matrix, x):
    return x @ matrix[:, :-1].T + matrix[:, -1]


def normalised(norm, x):
    centred = x - x.mean(-1, keepdims=True)
    return (
        centred / ((centred**2).mean(-1, keepdims=True) + norm.eps) ** 0.5 * norm.weight + norm.bias
    )


class Builder:
    """Its networks have the settings under which a step equals backpropagation."""

    def __init__(self, optimiser, seed=0, dtype="float64"):
        self.optimiser, self.rng, self.nets = optimiser, np.random.default_rng(seed), []
        self.keywords = {
            "layer_kwargs": {"volatility_parent": False, "precision": 1e8},
            "network_kwargs": {"dtype": dtype},
        }

    def linear(self, inputs, outputs, bias=True):
        weight = self.rng.normal(0, inputs**-0.5, (outputs, inputs))
        return SimpleNamespace(weight=weight, bias=self.rng.normal(size=outputs) if bias else None)

    def norm(self, width):
        weight, bias = self.rng.normal([[1], [0]], 0.2, (2, width))
        return SimpleNamespace(weight=weight, bias=bias, eps=1e-5)

    def net(self, transplant, *layers, leaf=None):
        self.nets.append(transplant(*layers, leaf_kwargs=leaf, **self.keywords))
        return self.nets[-1]

    def learner(self, transplant, *layers, leaf=None):
        return model.DeepNetworkAdapter(self.net(transplant, *layers, leaf=leaf), self.optimiser)

    def weights(self):
        return [matrix for net in self.nets for matrix in net.get_weights()]

    def mlp(self):
        norm, fixed = self.norm(5), self.linear(5, 4)
        first = self.learner(model.from_linear, self.linear(3, 5))
        inner = self.learner(model.from_feedforward, self.linear(5, 7), self.linear(7, 5), "tanh")
        residual = model.Residual(model.PCSequential([model.layer_norm_adapter(norm), inner]))
        last = self.learner(model.from_linear, self.linear(4, 2))
        parts = [first, model.gelu_adapter(), residual, model.linear_adapter(fixed), last]

        def oracle(w, x):
            import jax

            x = jax.nn.gelu(affine(w[0], x))
            x += affine(w[1], jax.numpy.tanh(affine(w[2], normalised(norm, x))))
            return affine(w[3], x @ fixed.weight.T + fixed.bias)

        return Example(model.PCSequential(parts), self.rng.normal(size=(6, 3)), oracle)

    def convolutional(self):
        parts, shape = [], (2, 9, 10)
        blocks = [(4, (3, 2), (1, 1), "max", 2), (3, (2, 3), (2, 1), "avg", 1)]
        for channels, size, strides, kind, stride in blocks:
            kernel = self.rng.normal(0, 0.4, (channels, shape[0], *size))
            net = self.net(model.from_conv, kernel, self.rng.normal(size=channels))
            block, shape = conv.conv_block(
                shape[0],
                channels,
                *shape[1:],
                size,
                strides,
                pool_kind=kind,
                pool_stride=stride,
                optimiser=self.optimiser,
                patch_net=net,
            )
            parts.append(block)
        layers = self.linear(np.prod(shape), 6), self.linear(6, 3)
        head = self.learner(model.from_feedforward, *layers, leaf=CATEGORICAL)

        def oracle(w, x):
            import jax

            for matrix, (channels, size, strides, kind, stride) in zip(w, blocks, strict=False):
                x = jax.lax.conv(x, matrix[:, :-1].reshape(channels, -1, *size), strides, "SAME")
                x = jax.nn.gelu(x + matrix[:, -1, None, None])
                how = (x, -np.inf, jax.lax.max) if kind == "max" else (x / 4, 0.0, jax.lax.add)
                x = jax.lax.reduce_window(*how, (1, 1, 2, 2), (1, 1, stride, stride), "VALID")
            return affine(w[2], jax.nn.gelu(affine(w[3], x.reshape(len(x), -1))))

        root = model.PCSequential([*parts, conv.flatten_adapter(*shape), head])
        return Example(root, self.rng.normal(size=(4, 2, 9, 10)), oracle)

    def source_gpt(self):
        """Its first block has one projection for q, k and v, and its second has three."""
        slots = [{"wqkv": 18, "wo": 6}, {"wq": 6, "wk": 6, "wv": 6, "wo": 6}]
        blocks = [
            SimpleNamespace(
                n1=self.norm(6),
                n2=self.norm(6),
                attn=SimpleNamespace(n_heads=2, **{k: self.linear(6, v) for k, v in own.items()}),
                ff=SimpleNamespace(fc1=self.linear(6, 8), fc2=self.linear(8, 6)),
            )
            for own in slots
        ]
        tables = {"tok_emb": self.linear(6, 7, False), "pos_emb": self.linear(6, 6, False)}
        return SimpleNamespace(**tables, blocks=blocks, norm_f=self.norm(6), head=self.linear(6, 7))

    def gpt(self, head=CATEGORICAL):
        gpt, attention, ff = self.source_gpt(), [], []
        for block in gpt.blocks:
            slots = [item for item in vars(block.attn).items() if item[0] != "n_heads"]
            attention.append({name: self.learner(model.from_linear, own) for name, own in slots})
            ff.append(self.learner(model.from_feedforward, block.ff.fc1, block.ff.fc2))
        last = self.learner(model.from_linear, gpt.head, leaf=head)
        tables = [self.learner(model.from_embedding, own) for own in (gpt.tok_emb, gpt.pos_emb)]

        def oracle(w, ids):
            import jax

            x, rest = w[-2].T[ids] + w[-1].T[: ids.shape[1]], iter(w)
            for block, slots in zip(gpt.blocks, attention, strict=True):
                joined = jax.numpy.concatenate([next(rest) for _ in range(len(slots) - 1)])
                heads = affine(joined, normalised(block.n1, x)).reshape(*ids.shape, 3, 2, 3)
                q, k, v = heads.transpose(2, 0, 3, 1, 4)
                seen = np.tri(ids.shape[1], dtype=bool)
                mixed = jax.nn.softmax(q @ k.mT / 3**0.5, where=seen) @ v
                x += affine(next(rest), mixed.swapaxes(1, 2).reshape(x.shape))
                x += affine(next(rest), jax.nn.gelu(affine(next(rest), normalised(block.n2, x))))
            return affine(next(rest), normalised(gpt.norm_f, x))

        root = model.hybrid_from_gpt(gpt, ff, attention, last, *tables)
        return Example(root, self.rng.integers(7, size=(4, 5)), oracle)


def targets(pipeline, x, seed=1):
    shape = pipeline.predict(x).shape
    return np.eye(shape[-1])[np.random.default_rng(seed).integers(shape[-1], size=shape[:-1])]
