"""A convolutional network and a character GPT, built through the names that both packages have."""

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from problems import Job, Workload

#: The settings under which a step equals backpropagation.
LEAF = {"volatility_parent": False}
LAYER = {"volatility_parent": False, "precision": 1e4, "expected_precision": 1e4}


class Builder:
    """Draws the same weights for either package. `place` makes the package's own arrays."""

    def __init__(
        self, package: str, work: Workload, optimiser: Any, place: Callable[[np.ndarray], Any]
    ) -> None:
        self.model = import_module(f"{package}.model")
        self.conv = import_module(f"{package}.model.conv")
        self.work, self.optimiser, self.place = work, optimiser, place
        self.rng = np.random.default_rng(work["seed"])

    def normal(self, *shape: int, sd: float = 1.0) -> Any:
        return self.place(self.rng.normal(0, sd, shape).astype("float32"))

    def one_hot(self, classes: int, *shape: int) -> Any:
        return self.place(np.eye(classes, dtype="float32")[self.rng.integers(classes, size=shape)])

    def linear(self, inputs: int, outputs: int, bias: bool = False) -> Any:
        weight = self.normal(outputs, inputs, sd=inputs**-0.5)
        return SimpleNamespace(weight=weight, bias=self.normal(outputs, sd=0.1) if bias else None)

    def norm(self, width: int) -> Any:
        weight, bias = 1 + self.normal(width, sd=0.1), self.normal(width, sd=0.1)
        return SimpleNamespace(weight=weight, bias=bias, eps=1e-5)

    def learner(self, transplant: str, *layers: Any, leaf: dict[str, Any] = LEAF) -> Any:
        net = getattr(self.model, transplant)(*layers, leaf_kwargs=leaf, layer_kwargs=LAYER)
        return self.model.DeepNetworkAdapter(net, optimiser=self.optimiser)

    def convolutional(self) -> tuple[Any, Any, Any]:
        """The root part, a batch of images and their classes."""
        work, parts = self.work, []
        shape = work["image"]
        for channels in work["channels"]:
            patch = self.linear(9 * shape[0], channels, bias=True)
            block, shape = self.conv.conv_block(
                shape[0],
                channels,
                *shape[1:],
                pool_kind="max",
                optimiser=self.optimiser,
                patch_net=self.model.from_linear(patch, leaf_kwargs=LEAF, layer_kwargs=LAYER),
            )
            parts.append(block)
        hidden, classes = work["hidden"], work["classes"]
        layers = self.linear(int(np.prod(shape)), hidden), self.linear(hidden, classes)
        head = self.learner("from_feedforward", *layers, leaf={"kind": "categorical"})
        root = self.model.PCSequential([*parts, self.conv.flatten_adapter(*shape), head])
        return (
            root,
            self.normal(work["batch"], *work["image"]),
            self.one_hot(classes, work["batch"]),
        )

    def gpt(self) -> tuple[Any, Any, Any]:
        """The root part, a batch of ids and their successors."""
        work, linear, learner = self.work, self.linear, self.learner
        width, hidden, symbols = work["width"], work["hidden"], work["symbols"]
        blocks = [
            SimpleNamespace(
                n1=self.norm(width),
                n2=self.norm(width),
                attn=SimpleNamespace(
                    n_heads=work["heads"], wqkv=linear(width, 3 * width), wo=linear(width, width)
                ),
                ff=SimpleNamespace(
                    fc1=linear(width, hidden, True), fc2=linear(hidden, width, True)
                ),
            )
            for _ in range(work["blocks"])
        ]
        gpt = SimpleNamespace(
            tok_emb=SimpleNamespace(weight=self.normal(symbols, width)),
            pos_emb=SimpleNamespace(weight=self.normal(work["context"], width)),
            blocks=blocks,
            norm_f=self.norm(width),
            head=linear(width, symbols),
        )
        root = self.model.hybrid_from_gpt(
            gpt,
            ff_parts=[learner("from_feedforward", block.ff.fc1, block.ff.fc2) for block in blocks],
            attention_parts=[
                {slot: learner("from_linear", getattr(block.attn, slot)) for slot in ("wqkv", "wo")}
                for block in blocks
            ],
            head_part=learner("from_linear", gpt.head, leaf={"kind": "categorical"}),
            token_part=learner("from_embedding", gpt.tok_emb),
            position_part=learner("from_embedding", gpt.pos_emb),
        )
        shape = work["batch"], work["context"]
        ids = self.place(self.rng.integers(symbols, size=shape, dtype="int32"))
        return root, ids, self.one_hot(symbols, *shape)

    def job(self, **options: Any) -> Job:
        """One training step. Two come before it, so that its result shows what they learnt."""
        root, x, target = getattr(self, self.work["network"])()
        pipeline = self.model.FusedPipeline(root, **options)
        for _ in range(2):
            pipeline.step(x, target)

        def step() -> Any:
            output, _ = pipeline.step(x, target)
            return np.asarray(output)[..., 0]

        return step
