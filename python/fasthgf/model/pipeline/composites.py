"""Parts made of other parts: sequences, residual branches, attention and a GPT's embeddings."""

from collections.abc import Iterable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fasthgf.backends import frozen
from fasthgf.checks import Array, whole_number
from fasthgf.model.pipeline import setting
from fasthgf.model.pipeline.frozen import Frozen, constant
from fasthgf.model.pipeline.images import Rearrangement
from fasthgf.model.pipeline.learner import DeepNetworkAdapter
from fasthgf.model.pipeline.part import (
    Backward,
    DescentError,
    PCModule,
    Reports,
    backward,
    forward,
    require_part,
)


class PCSequential(PCModule):
    """Parts one after another."""

    def __init__(self, parts: Iterable[PCModule]) -> None:
        if not isinstance(parts, Iterable):
            raise TypeError(f"parts must be a list of parts, but is {parts!r:.80}.")
        self.parts = [require_part(f"parts[{at}]", part) for at, part in enumerate(parts)]

    def init_state(self) -> Any:
        return tuple(part.init_state() for part in self.parts)

    def forward(self, state: Any, x: Array) -> tuple[Array, Any]:
        caches = []
        for part, own in zip(self.parts, state, strict=True):
            x, cache = forward(part, own, x)
            caches.append(cache)
        return x, caches

    def backward(self, state: Any, cache: Any, error: DescentError) -> Backward:
        states, reports = list(state), Reports()
        for at in reversed(range(len(states))):
            error, states[at], own = backward(self.parts[at], state[at], cache[at], error)
            reports = own + reports
        return error, tuple(states), reports


def _require_output(part: PCModule, y: Array, expected: tuple[int, ...], why: str) -> None:
    if y.shape != expected:
        raise ValueError(
            f"{setting.path(part)} gives shape {y.shape}, but must give {expected}: {why}."
        )


class Residual(PCModule):
    """`x + branch(x)`."""

    def __init__(self, branch: PCModule) -> None:
        self.branch = require_part("branch", branch)

    def init_state(self) -> Any:
        return self.branch.init_state()

    def forward(self, state: Any, x: Array) -> tuple[Array, Any]:
        x = setting.floats(x)
        y, cache = forward(self.branch, state, x)
        _require_output(self.branch, y, x.shape, "it is added to its own input")
        return x + y, cache

    def backward(self, state: Any, cache: Any, error: DescentError) -> Backward:
        below, state, reports = backward(self.branch, state, cache, error)
        return error + below, state, reports


class MultiHeadAttention(PCModule):
    """Causal attention on (batch, positions, features), between projections that are parts.

    Give `wo`, and either `wq`, `wk` and `wv`, or one `wqkv` whose output is `[q | k | v]`.
    """

    def __init__(
        self,
        wq: PCModule | None = None,
        wk: PCModule | None = None,
        wv: PCModule | None = None,
        wo: PCModule | None = None,
        n_heads: int = 1,
        *,
        wqkv: PCModule | None = None,
    ) -> None:
        slots = {"wq": wq, "wk": wk, "wv": wv, "wqkv": wqkv, "wo": wo}
        given = [name for name, part in slots.items() if part is not None]
        if given not in (["wq", "wk", "wv", "wo"], ["wqkv", "wo"]):
            raise ValueError(
                f"Attention needs wo, and either all of wq, wk and wv or one wqkv, but has {given}."
            )
        for name in given:
            require_part(name, slots[name])
        self.wq, self.wk, self.wv, self.wqkv, self.wo = wq, wk, wv, wqkv, wo
        self.n_heads = whole_number("n_heads", n_heads, 1)

    def slots(self) -> list[PCModule]:
        """The projections, and last `wo`."""
        return [
            part for part in (self.wq, self.wk, self.wv, self.wqkv, self.wo) if part is not None
        ]

    def init_state(self) -> Any:
        return tuple(part.init_state() for part in self.slots())

    def forward(self, state: Any, x: Array) -> tuple[Array, Any]:
        x, (*projections, last) = setting.floats(x), self.slots()
        if x.ndim != 3:
            raise setting.mismatch(self, x.shape, ("batch", "positions", "features"))
        outputs, caches = zip(*map(partial(forward, x=x), projections, state), strict=True)
        multiple = 3 * self.n_heads // len(projections)
        expected = (*x.shape[:2], -(-outputs[0].shape[-1] // multiple) * multiple)
        for part, y in zip(projections, outputs, strict=True):
            _require_output(
                part, y, expected, "q, k and v are equally wide, and n_heads divides that"
            )
        joined = setting.namespace(x).concatenate(outputs, -1) if len(outputs) > 1 else outputs[0]
        mixed, pull = frozen.of(joined).attention(joined, self.n_heads)
        y, cache = forward(last, state[-1], mixed)
        return y, (caches, pull, cache)

    def backward(self, state: Any, cache: Any, error: DescentError) -> Backward:
        (*projections, last), (caches, pull, own) = self.slots(), cache
        error, last_state, last_reports = backward(last, state[-1], own, error)
        error = pull(error)
        width = error.shape[-1] // len(projections)
        shares = [error[..., at * width : (at + 1) * width] for at in range(len(projections))]
        errors, states, reports = zip(
            *map(backward, projections, state, caches, shares), strict=True
        )
        ordered = (last_reports, *reports) if self.wqkv is None else (*reports, last_reports)
        flat = [report for own in ordered for report in own]
        return sum(errors[1:], errors[0]), (*states, last_state), flat


class HybridGPT(PCModule):
    """Feeds `pipeline` with the embeddings of ids (batch, positions) and of their positions.

    A given part replaces its table, which then only gives the width of the one-hot rows that the
    part receives. The error that comes back is the one at the embeddings.
    """

    def __init__(
        self,
        tok_table: Array,
        pos_table: Array,
        pipeline: PCModule,
        token_part: PCModule | None = None,
        position_part: PCModule | None = None,
    ) -> None:
        self.tok_table = constant("tok_table", tok_table, "vocabulary", "width")
        self.pos_table = constant("pos_table", pos_table, "context", "width")
        self.pipeline = require_part("pipeline", pipeline)
        self.token_part = None if token_part is None else require_part("token_part", token_part)
        self.position_part = (
            None if position_part is None else require_part("position_part", position_part)
        )

    def init_state(self) -> Any:
        parts = (self.pipeline, self.token_part, self.position_part)
        return tuple(() if part is None else part.init_state() for part in parts)

    def _ids(self, x: Array) -> Array:
        xp, context = setting.namespace(x), len(self.pos_table)
        x = xp.asarray(x)
        if x.ndim != 2 or x.shape[1] > context:
            hint = "Give it the ids of tokens, for no more positions than pos_table has."
            raise setting.mismatch(self, x.shape, ("batch", f"up to {context}"), hint)
        vocabulary = len(self.tok_table)
        sound = xp is np and x.dtype.kind == "i" and x.size and 0 <= x.min() <= x.max() < vocabulary
        if x.size and not sound:
            bad = xp.ravel(~((x >= 0) & (x <= vocabulary - 1.0) & (x == xp.floor(x))))
            verdict = partial(_judge_ids, setting.path(self), x.shape[1], vocabulary)
            setting.verify([bad.any(), bad.argmax()], verdict)
        return x.astype(np.int32)

    def forward(self, state: Any, x: Array) -> tuple[Array, Any]:
        ids = self._ids(x)
        places = setting.namespace(ids).arange(ids.shape[1])
        tokens, token_cache = _embed(self.token_part, state[1], self.tok_table, ids)
        positions, position_cache = _embed(self.position_part, state[2], self.pos_table, places)
        if tokens.shape[1:] != positions.shape:
            raise ValueError(
                f"In {setting.path(self)}, the tokens' embeddings have shape {tokens.shape} and the"
                f" positions' {positions.shape}, but they must be equally wide."
            )
        y, cache = forward(self.pipeline, state[0], tokens + positions)
        return y, (cache, token_cache, position_cache)

    def backward(self, state: Any, cache: Any, error: DescentError) -> Backward:
        states = list(state)
        error, states[0], reports = backward(self.pipeline, state[0], cache[0], error)
        for at, part in ((1, self.token_part), (2, self.position_part)):
            if part is None or not len(error):
                continue
            given = (state[at], cache[at], error if at == 1 else error.mean(0))
            if type(part) is DeepNetworkAdapter:
                _, states[at], own = part.backward(*given, input_error=False)
            else:
                _, states[at], own = backward(part, *given)
            reports = reports + own
        return error, tuple(states), reports


def _embed(part: PCModule | None, state: Any, table: Array, ids: Array) -> tuple[Array, Any]:
    xp = setting.namespace(ids)
    if part is None:
        return setting.floats(xp.asarray(table)[ids]), ()
    if xp is np:
        one_hot = np.zeros((*ids.shape, len(table)), setting.current().dtype)
        one_hot.reshape(-1, len(table))[np.arange(ids.size), ids.ravel()] = 1
    else:
        one_hot = ids[..., None] == xp.arange(len(table), dtype=ids.dtype)
    return forward(part, state, setting.floats(one_hot))


def _judge_ids(path: str, length: int, vocabulary: int, found: list[int]) -> None:
    if found[0]:
        row, position = divmod(found[1], length)
        raise ValueError(
            f"{path} takes ids, whole numbers from 0 to {vocabulary - 1}, but is given something"
            f" else in row {row}, position {position}."
        )


def probability_source(part: PCModule | None) -> DeepNetworkAdapter | None:
    """The learning part whose probabilities are this part's output, if there is one.

    It takes the error at its logits, so it is refused where a built-in part would send another.
    """
    if isinstance(part, DeepNetworkAdapter):
        return part if part.net.layer_kinds[0] != "volatile" else None
    inner: list[Any] = []
    last = None
    if isinstance(part, PCSequential):
        computing = [own for own in part.parts if not isinstance(own, Rearrangement)]
        known = Frozen | DeepNetworkAdapter | Residual | MultiHeadAttention
        inner = [own for own, after in pairwise(computing) if isinstance(after, known)]
        last = computing[-1] if computing else None
    elif isinstance(part, Residual):
        inner = [part.branch]
    elif isinstance(part, MultiHeadAttention):
        *inner, last = part.slots()
    elif isinstance(part, HybridGPT):
        inner, last = [part.token_part, part.position_part], part.pipeline
    for source in filter(None, map(probability_source, inner)):
        raise ValueError(
            f"{setting.path(source)} has a {source.net.layer_kinds[0]} output, which takes the"
            " error at its logits, so it must come last. Give it a volatile output instead."
        )
    return None if last is None else probability_source(last)
