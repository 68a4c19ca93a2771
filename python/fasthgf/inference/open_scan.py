"""The scans of a model that holds Python which only JAX can run."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fasthgf._core import Program
from fasthgf.backends.jax import calls
from fasthgf.backends.jax.function_scan import FunctionScan
from fasthgf.caching import Memo
from fasthgf.checks import Array
from fasthgf.inference.responses import Readout
from fasthgf.jax_scopes import transforming
from fasthgf.model import open_run
from fasthgf.model.network import Network
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.trials import Rows
from fasthgf.model.wiring import Wiring
from fasthgf.typing import Attributes


def record(
    network: Network,
    rows: Rows,
    readout: Readout,
    mapping: Program,
    summed: int,
    divergence: bool,
    memo: Memo,
) -> FunctionScan:
    """As `Problem.scan`; `mapping` gives the slots and the response parameters."""
    wiring, n_values = network.wiring(), len(mapping.outputs)
    start = Snapshot(wiring.layout, network.attributes)
    plan = open_run.Plan((network.sequence(),), network.edges, network.settings(), rows)

    def make() -> FunctionScan:
        template = calls.passable(start.nested())

        def job(values: list[Array], rows: Array, running: Array | None) -> tuple[Array, Array]:
            data = open_run.Data(rows, running=running)
            totals, emitted, health = _job(wiring, plan, template, values, data, readout, summed)
            return jnp.concatenate([totals, health[: 3 * divergence]]), emitted

        count = readout.completion.n_outputs if readout.completion else len(readout.program.outputs)
        sizes = n_values, summed + 3 * divergence, count - summed
        return FunctionScan(job, mapping.dtype, *sizes).reparametrised(mapping)

    if transforming():
        return make()
    return memo.get((plan, readout, mapping, summed, divergence, _fingerprint(start.own)), make)


def _job(
    wiring: Wiring,
    plan: open_run.Plan,
    template: Attributes,
    values: list[Array],
    data: open_run.Data,
    readout: Readout,
    summed: int,
) -> tuple[Array, Array, Array]:
    layout = wiring.layout
    start = wiring.written(template, range(layout.size), values[: layout.size])

    def read(attributes: Attributes, columns: Array) -> Array:
        terms = wiring.evaluate(readout.program, attributes, [*values[layout.size :], *columns])
        return jnp.array(readout.completion(terms) if readout.completion else terms, columns.dtype)

    _, _, health, terms = open_run.loop(plan, start, data, read)
    scored = terms[:, :summed]
    totals = (scored if data.running is None else jnp.where(data.running[:, None], scored, 0)).sum(
        0
    )
    valid = ~jnp.isnan(health[3] + totals)
    for place in layout.places:
        for slot in filter(layout.matters.__getitem__, place.slots):
            limits = np.clip(place.field.domain[:2], *_range_of(totals.dtype))
            valid &= (values[slot] >= limits[0]) & (values[slot] <= limits[1])
    return jnp.where(valid, totals, -jnp.inf), terms[:, summed:], health


def _range_of(dtype: Any) -> tuple[float, float]:
    return float(np.finfo(dtype).min), float(np.finfo(dtype).max)


def _fingerprint(own: Any) -> tuple[Any, ...]:
    """Equal for equal values of the user's own keys."""
    leaves, structure = jax.tree.flatten(own)
    keyless = (jax.random.key_data(leaf) if calls.is_key(leaf) else leaf for leaf in leaves)
    return structure, *((a.dtype, a.shape, a.tobytes()) for a in map(np.asarray, keyless))
