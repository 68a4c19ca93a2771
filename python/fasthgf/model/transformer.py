"""Attention, and GPTs in which any projection may be a predictive-coding network."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from fasthgf.checks import one_of
from fasthgf.model.pipeline.composites import HybridGPT, MultiHeadAttention, PCSequential, Residual
from fasthgf.model.pipeline.frozen import (
    attribute,
    gelu_adapter,
    layer_norm_adapter,
    linear_adapter,
    weights_of,
)
from fasthgf.model.pipeline.part import PCModule

__all__ = ["HybridGPT", "MultiHeadAttention", "hybrid_from_gpt"]

_SEPARATE = ("wq", "wk", "wv")


def _read(argument: str, model: Any, names: str) -> Any:
    for name in names.split("."):
        model, argument = attribute(argument, model, name), f"{argument}.{name}"
    return model


def _source(argument: str, attention: Any, slot: str) -> Any:
    """The linear layer of a slot, which may be a third of the model's `wqkv`."""
    if slot not in _SEPARATE or getattr(attention, slot, None) is not None:
        return attribute(argument, attention, slot)
    arrays = weights_of(f"{argument}.wqkv", attribute(argument, attention, "wqkv"))
    weight, bias = (v if v is None else np.split(v, 3)[_SEPARATE.index(slot)] for v in arrays)
    return SimpleNamespace(weight=weight, bias=bias)


def _attention(argument: str, attention: Any, given: Mapping[str, Any] | None) -> PCModule:
    if not isinstance(given, Mapping | None):
        raise TypeError(
            f"attention_parts needs a dict by slot for each block, but has {given!r:.80}."
        )
    parts = {
        one_of("attention slot", slot, (*_SEPARATE, "wqkv", "wo")): part
        for slot, part in (given or {}).items()
        if part is not None
    }
    fused = "wqkv" in parts or (
        getattr(attention, "wqkv", None) is not None and parts.keys().isdisjoint(_SEPARATE)
    )
    for slot in (*(["wqkv"] if fused else _SEPARATE), "wo"):
        if slot not in parts:
            parts[slot] = linear_adapter(_source(argument, attention, slot))
    return MultiHeadAttention(n_heads=attribute(argument, attention, "n_heads"), **parts)


def _per_block(argument: str, given: Sequence[Any] | None, blocks: int) -> Sequence[Any]:
    if given is not None and (not isinstance(given, Sequence) or len(given) != blocks):
        raise ValueError(
            f"{argument} must be a list with an entry, or None, for each of the {blocks} blocks."
        )
    return given or [None] * blocks


def hybrid_from_gpt(
    gpt: Any,
    ff_parts: Sequence[PCModule | None] | None = None,
    attention_parts: Sequence[Mapping[str, PCModule] | None] | None = None,
    head_part: PCModule | None = None,
    token_part: PCModule | None = None,
    position_part: PCModule | None = None,
) -> HybridGPT:
    """A pipeline with the structure of `gpt`. A slot that is not given is frozen at its weights.

    It reads `tok_emb.weight`, `pos_emb.weight`, `norm_f`, `head` and `blocks`, each with `n1`,
    `n2`, `attn` (`n_heads`, `wo`, and `wq`, `wk`, `wv` or `wqkv`) and `ff` (`fc1`, `fc2`).
    `attention_parts` has a dict by slot for each block, and `ff_parts` a part.
    """
    blocks, parts = list(_read("gpt", gpt, "blocks")), list[PCModule]()
    ff_parts = _per_block("ff_parts", ff_parts, len(blocks))
    attention_parts = _per_block("attention_parts", attention_parts, len(blocks))
    for at, (block, slots, ff) in enumerate(zip(blocks, attention_parts, ff_parts, strict=True)):
        name = f"gpt.blocks[{at}]"
        if ff is None:
            first, second = (linear_adapter(_read(name, block, fc)) for fc in ("ff.fc1", "ff.fc2"))
            ff = PCSequential([first, gelu_adapter(), second])
        branches = {"n1": _attention(f"{name}.attn", _read(name, block, "attn"), slots), "n2": ff}
        residuals = [
            Residual(PCSequential([layer_norm_adapter(_read(name, block, norm)), branch]))
            for norm, branch in branches.items()
        ]
        parts.append(PCSequential(residuals))
    parts.append(layer_norm_adapter(_read("gpt", gpt, "norm_f")))
    parts.append(linear_adapter(_read("gpt", gpt, "head")) if head_part is None else head_part)
    tables = (_read("gpt", gpt, name) for name in ("tok_emb.weight", "pos_emb.weight"))
    return HybridGPT(next(tables), next(tables), PCSequential(parts), token_part, position_part)
