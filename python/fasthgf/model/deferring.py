"""A run that leaves out the trajectories which no update needs, until somebody reads them.

A covariance's factors or a Dirichlet divergence cost several times as much as the filter itself.
"""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from fasthgf import _core
from fasthgf.backends import Table, rust
from fasthgf.model import filtering
from fasthgf.model.kinds import CATEGORICAL, EXPONENTIAL
from fasthgf.model.layout import Layout
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.trials import Trials
from fasthgf.typing import Attributes

_DEFERRED = {
    EXPONENTIAL: ("mean", "observation_ss", "surprise"),
    CATEGORICAL: ("alpha", "kl_divergence", "surprise"),
}


class PartialDict(dict[str, Any]):
    """A dictionary that fetches the rest of its entries before any use but reading one it has."""

    def __init__(self, ready: dict[str, Any], fetch: Callable[[], dict[str, Any]]) -> None:
        super().__init__(ready)
        self._fetch: Callable[[], dict[str, Any]] | None = fetch

    def complete(self) -> None:
        if self._fetch:
            whole, self._fetch = self._fetch(), None
            self.clear()
            self.update(whole)

    def __missing__(self, key: str) -> Any:
        if not self._fetch:
            raise KeyError(key)
        self.complete()
        return self[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


def _completing(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: PartialDict, *arguments: Any, **keywords: Any) -> Any:
        for each in self, *arguments:
            if isinstance(each, PartialDict):
                each.complete()
        return method(self, *arguments, **keywords)

    return call


_USES = """__contains__ __delitem__ __eq__ __ior__ __iter__ __len__ __ne__ __or__ __repr__
__reversed__ __ror__ __setitem__ clear copy get items keys pop popitem setdefault update values"""
for _name in _USES.split():
    setattr(PartialDict, _name, _completing(getattr(dict, _name)))


def _deferred_keys(layout: Layout) -> dict[int, tuple[str, ...]]:
    types = {node: int(layout.edges[node].node_type) for node in layout.inputs}
    return {node: _DEFERRED[code] for node, code in types.items() if code in _DEFERRED}


def applies(layout: Layout) -> bool:
    """Not if JAX is in use, since its tree functions take plain dictionaries only."""
    return "jax" not in sys.modules and bool(
        layout.memo.get("deferred", partial(_deferred_keys, layout))
    )


def _lean_scan(start: Snapshot, trials: Trials) -> tuple[_core.Scan, dict[int, int]]:
    layout, built_in = start.layout, filtering.built_in_values(start)

    def record() -> tuple[_core.Scan, dict[int, int]]:
        keys = _deferred_keys(layout)
        places = (place for place in layout.places if place.key in keys.get(place.node, ()))
        slots = sorted(set(layout.written).difference(*(place.slots for place in places)))
        return filtering.recording_scan(layout, trials.rows, built_in, slots, last_beliefs=False)

    return layout.memo.get(("lean", trials.rows, built_in), record)


class DeferringRun:
    """As `filtering.Run`, on the Rust backend. What it left out comes from a second, whole run."""

    def __init__(self, start: Snapshot, trials: Trials) -> None:
        scan, columns = _lean_scan(start, trials)
        (results,), table = rust.run(scan, start.parameters(), Table.single(trials.data))
        table.setflags(write=False)
        self._lean = filtering.Run(start, results, table[0].T, len(trials.data), columns)
        self.divergence = self._lean.divergence
        # The caller may go on to change the data.
        self._whole = _Whole(start, trials._replace(data=trials.data.copy()))

    @cached_property
    def last_attributes(self) -> Attributes:
        return self._whole.run(record=False).last_attributes

    @cached_property
    def node_trajectories(self) -> Attributes:
        paths = dict(self._lean.node_trajectories or {})
        for node, keys in _deferred_keys(self._whole.start.layout).items():
            ready = {key: path for key, path in paths[node].items() if key not in keys}
            paths[node] = PartialDict(ready, partial(self._whole.of_node, node))
        return paths


class _Whole:
    """Apart from the run, so that its trajectories are in no cycle and are freed at once."""

    def __init__(self, start: Snapshot, trials: Trials) -> None:
        self.start, self._trials = start, trials

    def run(self, record: bool) -> filtering.Run:
        return filtering.run(self.start, self._trials, "rust", record)

    @cached_property
    def _trajectories(self) -> Attributes:
        return self.run(record=True).node_trajectories or {}

    def of_node(self, node: int) -> dict[str, Any]:
        return self._trajectories[node]
