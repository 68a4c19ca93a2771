"""A run with Python in its trials, as a loop in JAX over the nested attributes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fasthgf.backends.jax import calls, trees
from fasthgf.checks import Array, is_traced
from fasthgf.model import steps
from fasthgf.model.filtering import Outcome, divergence_from
from fasthgf.model.layout import Settings
from fasthgf.model.trials import Rows
from fasthgf.model.wiring import Wiring
from fasthgf.typing import Attributes, Edges, UpdateSequence


class Plan(NamedTuple):
    """All of a run but its numbers."""

    branches: tuple[UpdateSequence, ...]
    edges: Edges
    settings: Settings
    rows: Rows
    record: bool = False


class Data(NamedTuple):
    """What varies by trial. `None` stands for no keys, the only branch, and every row."""

    rows: Array
    keys: Array | None = None
    branches: Array | None = None
    running: Array | None = None


class Looped(NamedTuple):
    last: Attributes
    history: Attributes | None
    #: The first divergence (trial, node, cause), then a number that is NaN if beliefs were invalid.
    health: Array
    read: Any


#: Maps the attributes after a trial, and the columns that the trial left unread, to a result.
Readout = Callable[[Attributes, Array], Any]


def run(plan: Plan, attributes: Attributes, data: Data) -> Outcome:
    last, history, health, _ = calls.call(_compiled, plan, attributes, data)
    return Outcome(history, last, None if is_traced(health) else divergence_from(health[:3]))


def predict(plan: Plan, attributes: Attributes, time_step: Array) -> Attributes:
    """The first half of a trial whose values are not known yet."""
    return calls.call(_predicted, plan, attributes, time_step)


@partial(jax.jit, static_argnums=0)
def _predicted(plan: Plan, attributes: Attributes, time_step: Array) -> Attributes:
    wiring = Wiring.of(plan.edges, plan.settings.under_jax())
    return steps.predicted(
        wiring, plan.branches[0], attributes, _filled(wiring, jnp.nan), time_step
    )


def sample(plan: Plan, start: Attributes, time_steps: Array, key: Array, paths: int) -> Attributes:
    """Runs in which every input is drawn, with the leading axes (paths, trials)."""
    return calls.call(_sampled, (plan, paths), start, time_steps, key)


@partial(jax.jit, static_argnums=0)
def _sampled(what: tuple[Plan, int], start: Attributes, time_steps: Array, key: Array) -> Any:
    plan, paths = what
    wiring, inputs = Wiring.of(plan.edges, plan.settings.under_jax()), plan.rows.inputs
    values, observed = _filled(wiring, 0.0), (jnp.ones((), int),) * len(inputs)

    def advance(before: Attributes, given: tuple[Array, Array]) -> tuple[Attributes, None]:
        trial = values, observed, *given
        return steps.trial(wiring, plan.branches[0], inputs, before, trial, "generative"), None

    def path(key: Array) -> Any:
        given = time_steps, jax.random.split(key, len(time_steps))
        return trees.scan([advance], None, start, given, record=True)[1]

    return jax.vmap(path)(jax.random.split(key, paths))


def _filled(wiring: Wiring, value: float) -> tuple[Array, ...]:
    layout = wiring.layout
    return tuple(jnp.full(len(layout.kinds[node].support), value) for node in layout.inputs)


def split_keys(rng_keys: Any, trials: int) -> Array | None:
    """A key per trial, from a key or a seed."""
    if rng_keys is None:
        return None
    key = jax.random.PRNGKey(rng_keys) if isinstance(rng_keys, int | np.integer) else rng_keys
    try:
        return jax.random.split(key, trials)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"rng_keys must be one JAX key or a seed, but is {rng_keys!r:.60}."
        ) from error


def loop(plan: Plan, start: Attributes, data: Data, readout: Readout | None = None) -> Looped:
    """Trace the run."""
    wiring = Wiring.of(plan.edges, plan.settings.under_jax())
    layout, check = wiring.layout, wiring.layout.graph.health_check()
    reports = [slot for slot in layout.written if not layout.matters[slot]]

    def advance(sequence: UpdateSequence, state: Any, given: Data) -> tuple[Any, Any]:
        before, health = state
        values, observed, time_step, reset, rest = _unpack(wiring, plan.rows, given.rows)
        if plan.rows.resets:
            before = trees.choose(reset > 0, start, before)
        inputs = values, observed, time_step, given.keys
        after = steps.trial(wiring, sequence, plan.rows.inputs, before, inputs)
        if plan.rows.skips:
            kept = wiring.written(before, reports, wiring.read(after, reports))
            after = trees.choose(jnp.stack(observed).any(), after, kept)
        *divergence, poison = wiring.evaluate(check, after, health[:3])
        following = after, [*divergence, health[3] + poison]
        if given.running is not None:
            following = trees.choose(given.running, following, state)
        return following, readout and readout(after, rest)

    advances = [partial(advance, sequence) for sequence in plan.branches]
    state = start, [-1.0, 0.0, 0.0, 0.0]
    (last, health), history, read = trees.scan(advances, data.branches, state, data, plan.record)
    return Looped(last, history and history[0], jnp.stack(health), read)


_compiled = jax.jit(loop, static_argnums=0)


def _unpack(wiring: Wiring, rows: Rows, row: Array) -> tuple[Any, Any, Array, Array, Array]:
    """The values, their flags, the time step, the reset flag and the remaining columns."""
    widths = [len(wiring.layout.kinds[node].support) for node in rows.inputs]
    widths += [len(rows.inputs) * rows.masked, rows.timed, rows.resets]
    *values, mask, time_step, reset, rest = jnp.split(row, np.cumsum(widths))
    observed = mask if rows.masked else jnp.ones(len(values))
    return (
        tuple(values),
        tuple(observed.astype(int)),
        time_step[0] if rows.timed else jnp.ones((), row.dtype),
        reset.sum(),
        rest,
    )
