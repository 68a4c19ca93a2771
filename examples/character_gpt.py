"""Draws docs/figures/character_gpt.png: a GPT learns a sonnet beside its backpropagation twin.

The text is Shakespeare's Sonnet 18. It needs JAX and optax, for the twin.
"""

import time
from types import SimpleNamespace
from typing import Any

import jax
import matplotlib.pyplot as plt
import numpy as np
from _twins import CONFIDENT, STYLES, Linear, Twin, cross_entropy, options

from fasthgf.model import DeepNetworkAdapter, FusedPipeline, hybrid_from_gpt
from fasthgf.model.transplant import from_embedding, from_feedforward, from_linear
from fasthgf.optim import adam

TEXT = """Shall I compare thee to a summer's day?
Thou art more lovely and more temperate:
Rough winds do shake the darling buds of May,
And summer's lease hath all too short a date;
Sometime too hot the eye of heaven shines,
And often is his gold complexion dimm'd;
And every fair from fair sometime declines,
By chance or nature's changing course untrimm'd;
But thy eternal summer shall not fade,
Nor lose possession of that fair thou ow'st;
Nor shall death brag thou wander'st in his shade,
When in eternal lines to time thou grow'st:
So long as men can breathe or eyes can see,
So long lives this, and this gives life to thee.
"""
SYMBOLS = sorted(set(TEXT))
IDS = np.array([SYMBOLS.index(symbol) for symbol in TEXT])
CONTEXT, WIDTH, HEADS, HIDDEN, BATCH, RATE, EPS = 32, 64, 4, 128, 16, 2e-3, 1e-5


def first_weights(rng: np.random.Generator, blocks: int) -> dict[str, Any]:
    sizes = {
        "wqkv": (WIDTH, 3 * WIDTH, False),
        "wo": (WIDTH, WIDTH, False),
        "fc1": (WIDTH, HIDDEN, True),
        "fc2": (HIDDEN, WIDTH, True),
    }
    return {
        "tokens": Linear.drawn(rng, WIDTH, len(SYMBOLS), False),
        "positions": Linear.drawn(rng, WIDTH, CONTEXT, False),
        "blocks": [{k: Linear.drawn(rng, *v) for k, v in sizes.items()} for _ in range(blocks)],
        "head": Linear.drawn(rng, WIDTH, len(SYMBOLS), False),
    }


def pipeline(weights: dict[str, Any], backend: str) -> FusedPipeline:
    def learner(transplant: Any, *layers: Linear, **output: str) -> DeepNetworkAdapter:
        net = transplant(*layers, leaf_kwargs=output, layer_kwargs=CONFIDENT)
        return DeepNetworkAdapter(net, adam(RATE))

    # Slots that get a part are not read from the model, so it needs little more than its norms.
    norm, blocks = SimpleNamespace(weight=None, bias=None, eps=EPS), weights["blocks"]
    gpt = SimpleNamespace(
        tok_emb=weights["tokens"],
        pos_emb=weights["positions"],
        blocks=[SimpleNamespace(n1=norm, n2=norm, attn=SimpleNamespace(n_heads=HEADS))]
        * len(blocks),
        norm_f=norm,
    )
    root = hybrid_from_gpt(
        gpt,
        ff_parts=[learner(from_feedforward, block["fc1"], block["fc2"]) for block in blocks],
        attention_parts=[
            {slot: learner(from_linear, block[slot]) for slot in ("wqkv", "wo")} for block in blocks
        ],
        head_part=learner(from_linear, weights["head"], kind="categorical"),
        token_part=learner(from_embedding, weights["tokens"]),
        position_part=learner(from_embedding, weights["positions"]),
    )
    return FusedPipeline(root, backend=backend)


def twin_logits(weights: dict[str, Any], ids: Any) -> Any:
    x = weights["tokens"].weight[ids] + weights["positions"].weight
    for block in weights["blocks"]:
        heads = block["wqkv"](jax.nn.standardize(x, epsilon=EPS)).reshape(*ids.shape, 3, HEADS, -1)
        mixed = jax.nn.dot_product_attention(*jax.numpy.unstack(heads, axis=2), is_causal=True)
        x += block["wo"](mixed.reshape(x.shape))
        x += block["fc2"](jax.nn.gelu(block["fc1"](jax.nn.standardize(x, epsilon=EPS))))
    return weights["head"](jax.nn.standardize(x, epsilon=EPS))


def train(model: Any, steps: int) -> list[float]:
    rng, losses = np.random.default_rng(1), []
    for _ in range(steps):
        windows = IDS.take(
            rng.integers(len(IDS), size=(BATCH, 1)) + range(CONTEXT + 1), mode="wrap"
        )
        target = np.eye(len(SYMBOLS), dtype=np.float32)[windows[:, 1:]]
        losses.append(cross_entropy(model.step(windows[:, :-1], target)[0], target))
    return losses


def continued(model: Any) -> str:
    """The text's opening, then the likeliest next character again and again."""
    ids = list(IDS[:CONTEXT])
    while len(ids) < len(IDS):
        ids.append(model.predict(np.array([ids[-CONTEXT:]]))[0, -1].argmax())
    return "".join(SYMBOLS[at] for at in ids)


def main() -> None:
    given = options(__doc__, "character_gpt.png")
    weights = first_weights(np.random.default_rng(0), 1 if given.quick else 2)
    models = pipeline(weights, given.backend), Twin(twin_logits, weights, RATE)
    figure, (curves, page) = plt.subplots(
        1, 2, figsize=(9, 3.4), width_ratios=[4, 5], layout="constrained"
    )
    for model, (label, colour, style) in zip(models, STYLES, strict=True):
        start = time.perf_counter()
        losses = np.reshape(train(model, 100 if given.quick else 1500), (-1, 20)).mean(1)
        seconds = time.perf_counter() - start
        contexts = np.lib.stride_tricks.sliding_window_view(IDS[:-1], CONTEXT)
        right = np.sum(model.predict(contexts)[:, -1].argmax(1) == IDS[CONTEXT:])
        print(
            f"{label}: loss {losses[-1]:.3f} in {seconds:.1f} s;"
            f" {right} of {len(TEXT) - CONTEXT} next characters right"
        )
        curves.plot(10 + 20 * np.arange(len(losses)), losses, style, color=colour, label=label)
    text = continued(models[0])
    print(text)
    curves.set(xlabel="Step", ylabel="Cross-entropy per character", ylim=(0, None))
    curves.legend(frameon=False)
    curves.spines[["top", "right"]].set_visible(False)
    page.set_title(f"Predictive coding, given the first {CONTEXT} characters", size=10, loc="left")
    page.text(0, 0.98, text, family="monospace", size=9, va="top", linespacing=1.4, clip_on=True)
    page.set_axis_off()
    if given.figure:
        figure.savefig(given.figure, dpi=90)


if __name__ == "__main__":
    main()
