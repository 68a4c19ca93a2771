"""The side of a network that scripts extend: its steps, and runs with steps of their own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fasthgf import backends
from fasthgf.checks import warn
from fasthgf.fields import Domain
from fasthgf.model import clustering, filtering, steps
from fasthgf.model.layout import Settings
from fasthgf.model.propagation import Propagation
from fasthgf.model.snapshot import Snapshot
from fasthgf.model.stream import Stream
from fasthgf.model.trials import Trials, per_trial, read_trials, row_number
from fasthgf.model.wiring import Wiring
from fasthgf.typing import Attributes, Edges, UpdateSequence
from fasthgf.typing import Sequence as Steps


class _Assigned(NamedTuple):
    """A sequence from the user, and what the network was like at the time."""

    sequence: UpdateSequence
    settings: Settings
    n_nodes: int


class Extensible(ABC):
    """The base of `Network`."""

    attributes: Attributes
    backend: str
    _run: filtering.Run | filtering.Outcome | Stream

    #: `(node_idx, function)` pairs, run between the prediction and the observation.
    action_steps: Steps | None = None
    _assigned: _Assigned | None = None
    _prepared = False

    @property
    @abstractmethod
    def edges(self) -> Edges: ...

    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def wiring(self) -> Wiring: ...

    @property
    def update_sequence(self) -> UpdateSequence | None:
        """The steps of a trial; `None` until a run or `create_belief_propagation_fn` needs them.

        A sequence that you assign is kept. Assign `None` to follow the structure again.
        """
        known = self._assigned or self._prepared or self._run.last_attributes is not None
        return self.sequence() if known else None

    @update_sequence.setter
    def update_sequence(self, sequence: UpdateSequence | None) -> None:
        assigned = None
        if sequence is not None:
            checked = steps.checked("update_sequence", sequence)
            assigned = _Assigned(checked, self.settings(), len(self.edges))
        self._assigned, self._prepared = assigned, False

    @property
    def scan_fn(self) -> Propagation | None:
        """One trial as `f(attributes, inputs) -> (attributes, attributes)`, for `jax.lax.scan`."""
        sequence = self.update_sequence
        return sequence and Propagation(sequence, self.edges, self.wiring().layout.inputs)

    def create_belief_propagation_fn(
        self, overwrite: bool = True, sampling_fn: bool = False
    ) -> Self:
        """Fill `update_sequence` and `scan_fn`. Runs and `sample` need no such call.

        Both always follow the network, so the arguments change nothing.
        """
        self.sequence()
        self._prepared = True
        return self

    def get_network(self) -> tuple[Attributes, Edges, UpdateSequence]:
        """The arguments of `fasthgf.utils.beliefs_propagation`."""
        self.create_belief_propagation_fn()
        return self.attributes, self.edges, self.sequence()

    def input_custom_sequence(
        self,
        update_branches: Sequence[UpdateSequence],
        branches_idx: Any,
        input_data: Any,
        time_steps: Any = None,
        observed: Any = None,
        input_idxs: Any = None,
        rng_keys: Any = None,
    ) -> Self:
        """As `input_data`, but trial `k` takes the steps `update_branches[branches_idx[k]]`."""
        if isinstance(update_branches, UpdateSequence) or not len(update_branches):
            raise TypeError("update_branches must be a tuple of one or more UpdateSequence.")
        branches = tuple(
            steps.checked("Each of update_branches", branch, len(self.edges))
            for branch in update_branches
        )
        start = Snapshot(self.wiring().layout, self.attributes)
        acts = any(branch.action_steps for branch in branches)
        trials = read_trials(
            start.layout, input_data, time_steps, observed, input_idxs=input_idxs, raw=acts
        )
        chosen = per_trial("branches_idx", branches_idx, len(trials.data))
        if chosen.shape[1] != 1:
            raise ValueError(f"branches_idx must have one column, but has shape {chosen.shape}.")
        known = Domain(0, len(branches) - 1, True, f"a whole number from 0 to {len(branches) - 1}")
        known.require("branches_idx", chosen[:, 0], row_number)
        backends.choose(self.backend, "custom sequences of steps")
        self._keep(
            self._run_open(start, trials, rng_keys, True, branches, chosen[:, 0].astype(np.int32))
        )
        return self

    def sequence(self) -> UpdateSequence:
        """The steps that a run would take now."""
        if self._assigned is None:
            sequence = steps.derive(self.wiring().layout)
        else:
            sequence = steps.with_settings(*self._assigned[:2], self.settings())
        if self.action_steps is not None and sequence.action_steps is None:
            sequence = sequence._replace(action_steps=self.action_steps)
        return steps.checked("update_sequence", sequence, len(self.edges))

    def has_actions(self) -> bool:
        return bool(self.action_steps or (self._assigned and self._assigned.sequence.action_steps))

    def has_own_steps(self) -> bool:
        if not (self._assigned or self.action_steps):
            return False
        own, derived = self.sequence(), steps.derive(self.wiring().layout)
        return any(own[2:]) or own[:2] != derived[:2]

    def needs_jax(self) -> str | None:
        """What in this network only JAX can run, if anything."""
        wiring = self.wiring()
        if self.has_own_steps():
            return "custom update or action steps"
        return wiring.needs_jax or (clustering.REASON if wiring.layout.clustering else None)

    def _run_open(
        self,
        start: Snapshot,
        trials: Trials,
        rng_keys: Any,
        record: bool,
        branches: tuple[UpdateSequence, ...] = (),
        chosen: Any = None,
    ) -> filtering.Outcome:
        backends.load("jax")
        from fasthgf.model import open_run

        if not branches:
            self._warn_of_nodes_without_steps()
        plan = open_run.Plan(
            branches or (self.sequence(),), self.edges, self.settings(), trials.rows, record
        )
        data = open_run.Data(trials.data, open_run.split_keys(rng_keys, len(trials.data)), chosen)
        return open_run.run(plan, start.nested(), data)

    def _keep(self, run: filtering.Run | filtering.Outcome) -> None:
        self._run = run
        if run.divergence:
            filtering.warn_of(run.divergence, self.settings().volatility_updates)

    def _warn_of_nodes_without_steps(self) -> None:
        if self._assigned and self._assigned.n_nodes < len(self.edges):
            covered = {node for entries in self.sequence() for node, _ in entries or ()}
            wanted = {node for node, _ in steps.derive(self.wiring().layout).prediction_steps}
            if left := sorted(node for node in wanted - covered if node >= self._assigned.n_nodes):
                warn(
                    f"The update_sequence that you assigned has no step for the nodes {left}, "
                    "which were added later. Set update_sequence = None, then extend the new one."
                )
