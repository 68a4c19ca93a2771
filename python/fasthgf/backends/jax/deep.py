"""Runs deep networks with JAX: the loop over steps, gradients, and the optimiser."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from fasthgf.backends.deep.interface import COUNT, Job, Matrices, Moments, Result, Rule, Weights
from fasthgf.backends.deep.structure import FIELD_ROWS, Layer, Request, Structure
from fasthgf.backends.jax.deep_sweep import Fields, Replay, Sinks
from fasthgf.backends.jax.kernels import ONE_THREAD, as_one_kernel
from fasthgf.backends.jax.products import dot
from fasthgf.backends.jax.replay import evaluate, precision
from fasthgf.checks import Array, is_traced
from fasthgf.jax_scopes import concretely

_CARRIED = [FIELD_ROWS[name] for name in ("precision", "mean_vol", "precision_vol")]
_FEW_WEIGHTS = 1 << 19


class _Manner(NamedTuple):
    """All that a compiled run is made for."""

    structure: Structure
    request: Request
    rule: Rule | None
    batch: int
    #: Whether each step looks for values that are not finite, or only the last.
    careful: bool
    one_kernel: bool


def _split(structure: Structure, matrices: Matrices) -> Weights:
    """A bias stands apart from its matrix, so that no product needs a slice."""

    def parts(layer: Layer, matrix: Array) -> tuple[Array, ...]:
        if matrix is None:
            return ()
        return (matrix[:, :-1], matrix[:, -1]) if layer.add_constant_input else (matrix,)

    return [parts(*pair) for pair in zip(structure.layers[1:], matrices, strict=True)]


def _join(xp: Any, weights: Weights) -> list[Array]:
    return [
        xp.column_stack(parts) if len(parts) > 1 else xp.array(parts[0]) if parts else None
        for parts in weights
    ]


def pack(structure: Structure, matrices: Matrices) -> Weights:
    parts = _split(structure, matrices)
    if is_traced(matrices):
        return parts
    with concretely():
        return jax.device_put(jax.tree.map(lambda part: np.array(part, structure.dtype), parts))


def unpack(structure: Structure, weights: Weights) -> list[Array]:
    return _join(jnp if is_traced(weights) else np, weights)


def run(structure: Structure, job: Job, weights: Weights, units: Array, moments: Moments) -> Result:
    """See `DeepBackend.run`. Tracers give tracers, in JAX's precision."""
    request, inputs, batch, time_steps, rule, row_weights, gain, recorded, spare = job
    numbers = (time_steps, gain, rule.settings if rule else (), row_weights, recorded)
    rule, state = rule and rule._replace(settings=()), (weights, units, moments)
    one_step, retired = len(inputs[0]) == batch, []
    if is_traced(inputs, state):
        how = _Manner(structure, request, rule, batch, careful=True, one_kernel=False)
        changed, outputs, record, failure = _compiled(how, state, inputs, numbers)
    else:
        light = not (one_step or request.batched) and _is_light(structure, rule)
        compiled: Callable[..., Any] = _compiled_for_one_thread if light else _compiled
        if spare is not None and rule is not None and rule.moments:
            retired = jax.tree.leaves([moments[name] for name, _ in rule.moments])
            compiled = partial(_compiled_into, _spare_like(retired, spare))
        # A value that is not finite stays so. Only to find the step is every one checked.
        for careful in (one_step, True):
            how = _Manner(structure, request, rule, batch, careful, one_kernel=light)
            with concretely():
                changed, outputs, record, failure = compiled(how, state, inputs, numbers)
            step, layer = np.asarray(failure).tolist()
            if careful or step < 0:
                break
        failure = None if step < 0 else (step, layer)
    weights, units, moments = (
        old if new is None else new for old, new in zip(state, changed, strict=True)
    )
    return Result(weights, units, moments, outputs, record, failure, retired)


def _is_light(structure: Structure, rule: Rule | None) -> bool:
    """Whether a row's step is plain arithmetic, too short to share between threads."""
    users_code = any(layer.coupling.function for layer in structure.layers) or (rule and rule.apply)
    return structure.weight_starts[-1] < _FEW_WEIGHTS and not users_code


def _spare_like(arrays: list[Array], spare: Sequence[Array]) -> Sequence[Array]:
    """Fresh memory would cost a step more than its arithmetic, in page faults."""
    if [array.shape for array in spare] == [array.shape for array in arrays]:
        return spare
    with concretely():
        return jax.device_put([np.empty(array.shape, array.dtype) for array in arrays])


def _run(
    how: _Manner,
    state: tuple[Weights, Array, Moments],
    inputs: Sequence[Array],
    numbers: tuple[Any, ...],
) -> tuple[Any, ...]:
    """Returns None for each part of the state that no step changes."""
    structure, request, rule, batch, careful, one_kernel = how
    plan, dtype = structure.plan(request), precision(structure.dtype)
    (time_steps, gain, settings, row_weights, recorded), rows = numbers, len(inputs[0])
    weights, units, inputs, time_steps, gain, row_weights = jax.tree.map(
        lambda values: jnp.asarray(values, dtype),
        (*state[:2], list(inputs), time_steps, gain, row_weights),
    )
    steps, slots = rows // batch, plan.slots
    stored = [(row, slots[slot][1] or 0) for name, slot, row in plan.sinks if name == "stored"]

    def noted(failure: Array, index: Array, layer: Array) -> Array:
        first = (failure[0] < 0) & (layer > -2)
        return jnp.where(first, jnp.stack([index, layer]).astype(np.int32), failure)

    def step(carry: tuple[Any, ...], data: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
        (learnt, fields, failure), (index, given, time_step, shares) = carry, data
        total = jnp.asarray(batch, dtype) if shares is None else shares.sum()
        shares = (
            jnp.full(batch, 1 / batch, dtype)
            if shares is None
            else jnp.where(shares > 0, shares / total, 0)
        )
        scalars = {"time_step": time_step, "log_time_step": jnp.log(time_step), "gain": gain}
        scalars["row_weight"] = shares[:, None] if plan.batched else shares[0]
        own = given if plan.batched else [values[0] for values in given]
        present = learnt[0] if learnt else weights
        sinks = Replay(structure, plan, present, units, fields, own, scalars).sinks()
        for name in ("stored", "evidence", "power"):
            sinks[name] = [dot(shares, v, 0, 0) if v.ndim == 2 else v for v in sinks[name]]
        new_fields = dict(zip(stored, sinks["stored"], strict=True))
        new = _learn(structure, rule, settings, learnt, sinks) if rule else None
        if request.masked:
            keep = partial(jax.tree.map, partial(jnp.where, total > 0))
            new = keep(new, learnt)
            # A batch that weighs nothing changes nothing, but time passes for a single row.
            new_fields = keep(new_fields, fields) if plan.batched else new_fields
        if careful:
            failure = noted(
                failure, index, _first_failed(structure, rule, given[0], new, new_fields)
            )
        record = None if recorded is None else _table_at(structure, units, new_fields, recorded)
        return (new, new_fields, failure), (sinks["output"], record)

    fields = {(row, layer): units[row, structure.columns(layer)] for row, layer in stored}
    carry = ((weights, state[2]) if rule else None, fields, jnp.full(2, -1, np.int32))
    data = (
        jnp.arange(steps, dtype=np.int32),
        [values.reshape(steps, batch, values.shape[1]) for values in inputs],
        jnp.broadcast_to(time_steps, steps),
        None if row_weights is None else row_weights.reshape(steps, batch),
    )
    if steps == 1:
        carry, emitted = step(carry, jax.tree.map(lambda values: values[0], data))
        emitted = jax.tree.map(lambda values: values[None], emitted)
    else:
        loop = partial(lax.scan, step)
        carry, emitted = (as_one_kernel(loop) if one_kernel else loop)(carry, data)
    (learnt, fields, failure), (outputs, record) = carry, emitted
    if not careful:
        failure = noted(failure, 0, _first_failed(structure, rule, inputs[0], learnt, fields))
    new_weights, moments = learnt or (None, None)
    outputs = [values.reshape(rows, values.shape[-1]) for values in outputs]
    table = _table_at(structure, units, fields, ...).reshape(units.shape) if fields else None
    return (new_weights, table, moments), outputs, record, failure


def _table_at(structure: Structure, units: Array, fields: Fields, places: Any) -> Array:
    """These places of the flattened table, with `fields` written into it.

    It is one gather, since XLA would compile a kernel for each field that is written alone.
    """
    if not fields:
        return units.ravel()[places]
    sources, count = np.full(units.shape, -1, np.int32), 0
    for (row, layer), values in fields.items():
        sources[row, structure.columns(layer)] = range(count, count := count + len(values))
    chosen = jnp.asarray(sources.ravel())[places]
    written = jnp.concatenate(list(fields.values()))[chosen]
    return jnp.where(chosen < 0, units.ravel()[places], written)


_compiled = jax.jit(_run, static_argnums=0)
_compiled_for_one_thread = jax.jit(_run, static_argnums=0, compiler_options=ONE_THREAD)
#: It first takes arrays whose memory its results may use.
_compiled_into = jax.jit(
    lambda _, *arguments: _run(*arguments), static_argnums=1, donate_argnums=0, keep_unused=True
)


def _outer(parts: tuple[Array, ...], child: Array, own: Array) -> tuple[Array, ...]:
    """The outer product summed over rows, for the matrix and for the bias."""
    child, own = jnp.atleast_2d(child, own)
    if parts[0].ndim == 1:
        return ((child * own).sum(0),)
    matrix = child[0, :, None] * own if len(own) == 1 else dot(child, own, 0, 0)
    return (matrix, child.sum(0))[: len(parts)]


def _learn(
    structure: Structure,
    rule: Rule,
    settings: Sequence[Array],
    learnt: tuple[Weights, Moments],
    sinks: Sinks,
) -> tuple[Weights, Moments]:
    weights, moments = learnt
    gradients = list(map(_outer, weights, sinks["error"], sinks["activity"]))
    if rule.apply is not None:
        matrices, moments = rule.apply(_join(jnp, gradients), _join(jnp, weights), moments)
        return _split(structure, matrices), moments
    importances = list(map(_outer, weights, sinks["evidence"], sinks["power"])) or gradients
    leaves, tree = jax.tree.flatten(weights)
    operands = (gradients, importances, weights, *(moments[name] for name, _ in rule.moments))
    program, count = rule.core.program, moments.get(COUNT, 0)
    if rule.core.takes_norm:
        settings = [sum(jnp.square(part).sum() for part in jax.tree.leaves(gradients))]
    stepped = [
        [jnp.broadcast_to(new, leaf.shape) for new in evaluate(program, [count, *settings, *own])]
        for leaf, *own in zip(leaves, *map(jax.tree.leaves, operands), strict=True)
    ]
    weights, *new = (jax.tree.unflatten(tree, parts) for parts in zip(*stepped, strict=True))
    moments = {name: values for (name, _), values in zip(rule.moments, new, strict=True)}
    return weights, moments | ({COUNT: count + 1} if COUNT in rule.keys else {})


def _first_failed(
    structure: Structure,
    rule: Rule | None,
    predictors: Array,
    learnt: tuple[Weights, Moments] | None,
    fields: Fields,
) -> Array:
    """-1 if the predictors are not finite, else the first layer that is not, else -2."""
    continuous = structure.layers[0].kind == "continuous"
    carried = _CARRIED + [FIELD_ROWS["mean"]] * continuous
    checked = [] if continuous else [(-1, [predictors])]
    for layer in range(len(structure.layers)):
        checked.append((layer, [fields[row, layer] for row in carried if (row, layer) in fields]))
    if learnt is not None and rule is not None:
        states = [learnt[0], *(learnt[1][name] for name, _ in rule.moments)]
        for layer, parts in enumerate(zip(*states, strict=True), 1):
            checked += [(layer, list(alike)) for alike in zip(*parts, strict=True)]
    failed = jnp.asarray(-2, np.int32)
    for layer, arrays in reversed(checked):
        if arrays:
            # Scaled down, finite values cannot overflow the sum.
            total = lax.stop_gradient(jnp.sum(sum(values * 1e-12 for values in arrays)))
            failed = jnp.where(jnp.isfinite(total), failed, layer)
    return failed
