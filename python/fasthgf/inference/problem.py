"""A model bound to data and to a choice of free parameters, ready for a backend."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, cast

import numpy as np

from fasthgf import _core, backends
from fasthgf.caching import Memo
from fasthgf.checks import Array, is_traced, namespace, numbers, require_memory
from fasthgf.inference import executors
from fasthgf.inference.cohort import Cohort
from fasthgf.inference.data import Data
from fasthgf.inference.parameters import Parameters
from fasthgf.inference.responses import Readout
from fasthgf.model.filtering import divergence_from, warn_of
from fasthgf.model.network import Network
from fasthgf.model.regressors import recorded_regressors
from fasthgf.model.trials import Rows
from fasthgf.priors import Prior
from fasthgf.tracing import trace


class Problem:
    """Scans whose parameters are `names`, in order, and the table of data that they read."""

    def __init__(
        self,
        parameters: Parameters,
        names: Sequence[str],
        cohort: Cohort,
        data: Data,
        network: Network,
        memo: Memo,
    ) -> None:
        self.layout, self.names, self.cohort = parameters.layout, tuple(names), cohort
        self.rows, self.backend = data.rows, network.backend
        self.data, self._network, self.needs_jax = data, network, network.needs_jax()
        if data.readouts_for:
            self.readouts = data.readouts_for(self.layout)
            self.needs_jax = self.needs_jax or self.readouts.needs_jax
            if self.needs_jax and self.readouts.starts:
                raise ValueError(f"A model with an agent cannot hold {self.needs_jax}.")
        if self.needs_jax:
            self.backend = backends.choose(self.backend, self.needs_jax)
        self.table = backends.Table(data.table, cohort.bounds)
        self._parameters, self._memo = parameters, memo

    @property
    def scored(self) -> Array:
        """For each of the cohort's rows, whether it adds to the likelihood."""
        return self.data.scored

    @property
    def n_scored(self) -> Array:
        """For each participant, the number of trials that add to the likelihood."""
        return self.cohort.totals(self.scored)

    def likelihood(self, divergence: bool = False) -> _core.Scan:
        """The scan whose first result is the log-likelihood."""
        return self.scan(self.readouts.score, summed=1, divergence=divergence)

    def pointwise(self, jobs: Array) -> Array:
        """(jobs, longest series): each trial's term, 0 if unscored and NaN past the end."""
        totals, emitted = self.run(self.scan(self.readouts.pointwise, summed=1), jobs)
        terms, xp = emitted[..., 0], namespace(emitted)
        if not is_traced(totals) and np.isfinite(totals).all():
            return terms
        scored = self.cohort.padded(self.scored, False)[np.arange(len(terms)) % len(self.cohort)]
        # A set that is invalid as a whole has no trial to blame, so all are impossible.
        impossible = scored & ~(terms > -np.inf)
        invalid = (totals == -np.inf) & ~impossible.any(axis=1, keepdims=True)
        return xp.where(impossible | (scored & invalid), -np.inf, terms)

    def mapping(self) -> _core.Program:
        """From `names` to the slots and the response parameters."""
        needs_all = self.data.readouts_for is not None
        return self._memo.get(
            (self._parameters.key(), self.names, needs_all),
            lambda: self._parameters.mapping(self.names, needs_all=needs_all),
        )

    def scan(
        self, readout: Readout, summed: int = 0, divergence: bool = False, rows: Rows | None = None
    ) -> _core.Scan:
        """The run with a readout of the slots, the response parameters and its own columns."""
        layout, mapping, rows = self.layout, self.mapping(), rows or self.rows
        if self.needs_jax:
            backends.load("jax")
            from fasthgf.inference import open_scan

            request = rows, readout, mapping, summed, divergence
            return cast(_core.Scan, open_scan.record(self._network, *request, self._memo))

        def record() -> _core.Scan:
            unbound = [None] * len(self._parameters.values)
            return layout.graph.scan(
                rows,
                unbound,
                readout.program,
                starts=readout.starts,
                summed=summed,
                divergence=divergence,
            ).reparametrised(mapping)

        return layout.memo.get((rows, readout, summed, divergence, mapping), record)

    def selection(self, slots: Sequence[int]) -> Readout:
        """The readout that emits these slots."""
        return Readout(
            _core.Program.selection(self.layout.dtype, len(self._parameters.values), slots)
        )

    def emitted(
        self, readout: Readout, jobs: Array, watched: bool, executor: Executor | None = None
    ) -> Array:
        """What a readout emits. If `watched`, the first job whose beliefs diverge is reported."""
        watched = watched and not is_traced(jobs, self.table.rows)
        results, emitted = self.run(self.scan(readout, divergence=watched), jobs, executor=executor)
        if not watched or is_traced(results):
            return emitted
        for job in np.flatnonzero(results[:, -1])[:1]:
            label = self.cohort.participants[job % len(self.cohort)]
            whose = "" if label is None else f" of participant {label!r}"
            if found := divergence_from(results[job]):
                warn_of(found, self.layout.settings.volatility_updates, whose)
        return emitted

    def divergences(self, jobs: Array, executor: Executor | None = None) -> tuple[Array, Array]:
        """Each job's log-likelihood, and where its beliefs diverge or `None`."""
        results, _ = self.run(self.likelihood(divergence=True), jobs, executor=executor)
        found = np.full(len(jobs), None)
        for at in np.flatnonzero(np.isfinite(jobs).all(axis=1) & (results[:, -1] != 0)):
            found[at] = divergence_from(results[at])
        return results[:, 0], found

    def regressors(self, jobs: Array) -> dict[str, Array]:
        """Each regressor for the cohort's joined rows, given a job per participant."""
        names, program = recorded_regressors(self.layout)
        padded = _core.Program(
            program.dtype, len(self._parameters.values), program.ops, program.outputs
        )
        emitted = self.emitted(Readout(padded), jobs, watched=True)
        return dict(zip(names, self.cohort.unpadded(emitted).T, strict=True))

    def unconstrained(self, scan: _core.Scan, priors: Mapping[str, Prior]) -> _core.Scan:
        """`scan`, with each of `names` computed from the unconstrained value of its prior."""
        if self._parameters.traced or is_traced(self.table.rows):
            raise TypeError(
                "Fits and posteriors need concrete numbers, but the network or the data hold JAX "
                "tracers. Call them outside jit, vmap and grad."
            )
        chosen = tuple(priors[name] for name in self.names)

        def natives(thetas: list[Any]) -> list[Any]:
            return [prior.native(theta) for prior, theta in zip(chosen, thetas, strict=True)]

        return self.layout.memo.get(
            ("unconstrained", scan, chosen),
            lambda: scan.reparametrised(trace(natives, len(chosen), self.layout.dtype)),
        )

    def derived(self, jobs: Array) -> dict[str, Array]:
        """The value of each derived parameter, for each job."""
        parameters = self._parameters
        if not parameters.derived:
            return {}
        mapping, positions = self.mapping(), parameters.positions
        outputs = [mapping.outputs[positions[name]] for name in parameters.derived]
        program = _core.Program(mapping.dtype, mapping.n_inputs, mapping.ops, outputs)
        columns = _core.Elementwise(program)(list(np.ascontiguousarray(jobs.T, mapping.dtype)))
        return dict(zip(parameters.derived, np.array(columns, float), strict=True))

    def differentiated(self, scan: _core.Scan) -> _core.Scan:
        """`scan`, with its results followed by their derivatives in each of `names`."""
        return self.layout.memo.get(
            ("derivatives", scan), lambda: scan.differentiated(range(len(self.names)))
        )

    def jobs(
        self, params: Mapping[str, Any], per_participant: bool
    ) -> tuple[Array, tuple[int, ...]]:
        """The broadcast parameters as a row per job, and the shape that they broadcast to."""
        arrays = [numbers(name, params[name]) for name in self.names]
        arrays += [self._parameters.values[at] for at in self._parameters.traced]
        shapes = [array.shape for array in arrays] + [(len(self.cohort),)] * per_participant
        try:
            shape = shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
        except ValueError:
            shown = ", ".join(
                f"{name} {array.shape}" for name, array in zip(self.names, arrays, strict=False)
            )
            last = f", with the {len(self.cohort)} participants on the last axis" * per_participant
            raise ValueError(
                f"The shapes of params must broadcast together{last}, but are: {shown}."
            ) from None
        count = int(np.prod(shape, dtype=object))
        if is_traced(arrays):
            xp = namespace(arrays)
            return xp.stack([xp.broadcast_to(array, shape) for array in arrays], axis=-1).reshape(
                count, len(arrays)
            ), shape
        require_memory(8 * count * (len(arrays) + 2), "Sweep fewer parameter sets at a time.")
        jobs = np.empty((*shape, len(arrays)), self.layout.dtype)
        with np.errstate(over="ignore"):  # What single precision cannot hold is out of range.
            for at, array in enumerate(arrays):
                jobs[..., at] = array
        return jobs.reshape(count, len(arrays)), shape

    def run(
        self,
        scan: _core.Scan,
        jobs: Array,
        table: backends.Table | None = None,
        executor: Executor | None = None,
    ) -> tuple[Array, Array]:
        """The results and the emitted values of each job, on the backend that suits."""
        table = table or self.table
        if executor is not None:
            return executors.sweep(executor, backends.choose(self.backend), scan, jobs, table)
        traced = is_traced(jobs, table.rows)
        if traced and self.backend == "rust" and not scan.n_emitted:
            backends.load("jax")
            from fasthgf.backends.jax import ffi

            return ffi.run(scan, jobs, table), None
        runner = backends.load(
            backends.choose(self.backend, "JAX tracers here" if traced else None)
        )
        return runner.run(scan, jobs, table)
