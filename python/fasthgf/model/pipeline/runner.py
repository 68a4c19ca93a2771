"""`FusedPipeline`: holds the state of a tree of parts, and runs it on a backend."""

import copy
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

from fasthgf import backends, storage
from fasthgf.checks import Array, is_traced, one_of
from fasthgf.model.deep_network import DeepNetwork, data
from fasthgf.model.deep_network import files as network_files
from fasthgf.model.deep_network.migration import as_moments
from fasthgf.model.pipeline import files, passes, setting, states
from fasthgf.model.pipeline.composites import probability_source
from fasthgf.model.pipeline.frozen import EquinoxAdapter
from fasthgf.model.pipeline.learner import DeepNetworkAdapter, LearnerState
from fasthgf.model.pipeline.part import PCModule, Reports, require_part, walk
from fasthgf.model.pipeline.setting import Setting


def _lost_error_fn(output: Array, target: Any) -> Array:
    raise ValueError(
        "This pipeline was saved with an error_fn, which a file cannot hold. Set pipeline.error_fn"
        " to the same function before the next step."
    )


def _paths(root: PCModule) -> dict[int, str]:
    paths: dict[int, str] = {}
    for path, part in walk(root, type(root).__name__):
        paths[id(part)] = f"{paths[id(part)]} (also {path})" if id(part) in paths else path
    return paths


class FusedPipeline:
    """Trains a tree of parts. The parts and their networks do not change until `merge`.

    `error_fn(output, target)` gives the error at the output, by default `output - target`.
    `error_normalisation="active"` averages over the rows with any error, so that padding does not
    dilute a step, and `"rows"` over all rows. `backend` is by default that of the networks.
    """

    def __init__(
        self,
        part: PCModule,
        error_fn: passes.ErrorFn | None = None,
        error_normalisation: str = "active",
        *,
        backend: str | None = None,
    ) -> None:
        self.part, self.error_fn = require_part("part", part), error_fn
        self.error_normalisation = error_normalisation
        self._check_options()
        self._requested = one_of("backend", "auto" if backend is None else backend, backends.NAMES)
        named = None if self._requested == "auto" else self._requested
        begun: list[tuple[DeepNetworkAdapter, LearnerState]] = []
        with setting.applied(Setting(named, paths=_paths(part), begun=begun)):
            self.state = part.init_state()
            owners = {id(state): learner for learner, state in begun}
            #: For each leaf of the state, its learning part; or None for a value of a user's part.
            self._owners = [owners.get(id(leaf)) for leaf in states.leaves(self.state)]
            self._check_parts()
        self._backend = named or self._backend_of_networks()
        self._start(
            [leaf if owner is None else owner.net.snapshot() for owner, leaf in self._leaves()]
        )

    def _check_options(self) -> None:
        one_of("error_normalisation", self.error_normalisation, ("active", "rows"))
        if self.error_fn is not None and not callable(self.error_fn):
            raise TypeError(f"error_fn must be a function or None, but is {self.error_fn!r:.80}.")

    def _check_parts(self) -> None:
        for path, part in walk(self.part, type(self.part).__name__):
            if type(part).forward is PCModule.forward or type(part).backward is PCModule.backward:
                raise TypeError(
                    f"{path} needs the methods forward(state, x) -> (y, cache) and backward(state,"
                    " cache, error) -> (input error, new state, reports)."
                )
            probability_source(part)
        first: dict[int, PCModule] = {}
        for learner in self._learners:
            if id(learner.net) in first:
                places = dict.fromkeys(map(setting.path, (first[id(learner.net)], learner)))
                raise ValueError(
                    f"One network is in two slots: {' and '.join(places)}. Each would train a copy"
                    " of it; give each its own, as from copy.deepcopy(net)."
                )
            first[id(learner.net)] = learner

    @property
    def _learners(self) -> list[DeepNetworkAdapter]:
        return [owner for owner in self._owners if owner is not None]

    def _backend_of_networks(self) -> str:
        nets = [learner.net for learner in self._learners]
        if all(net.machine().backend_name == "rust" for net in nets):
            return "rust"
        if any(net.backend == "rust" for net in nets):
            raise ValueError(
                "Some networks ask for backend='rust' and others for JAX, but a pipeline runs on"
                " one. Choose it, as in FusedPipeline(part, backend='jax')."
            )
        return "jax"

    @property
    def backend(self) -> str:
        """The backend that it runs on, `"rust"` or `"jax"`."""
        return self._backend

    def _leaves(self) -> list[tuple[DeepNetworkAdapter | None, Any]]:
        return list(zip(self._owners, states.leaves(self.state), strict=True))

    def _portable(self) -> list[Any]:
        """The leaves of the state, with a snapshot for each network."""
        bindings = self._setting.bindings
        return [
            leaf if owner is None else bindings[id(owner)].snapshot_of(leaf)
            for owner, leaf in self._leaves()
        ]

    def _on(self, backend: str, portable: list[Any]) -> tuple[Setting, Any]:
        """The setting and the state for a backend."""
        backends.load(backend)
        bindings = {id(learner): learner.bind(backend) for learner in self._learners}
        dtype = max((learner.net.dtype for learner in self._learners), default=None)
        leaves = [
            copy.deepcopy(leaf) if owner is None else bindings[id(owner)].state_of(leaf)
            for owner, leaf in zip(self._owners, portable, strict=True)
        ]
        own = Setting(backend, dtype, _paths(self.part), bindings)
        return own, states.refilled(self.state, leaves)

    def _start(self, portable: list[Any]) -> None:
        self._setting, state = self._on(self._backend, portable)
        if self._backend == "jax":
            placed = import_module("fasthgf.model.pipeline.compiled").placed
            with setting.applied(self._setting):
                state = states.mapped(lambda v: placed(v) if type(v) is LearnerState else v, state)
        self.state = state
        self._source = probability_source(self.part)
        #: Each pass as it was last made, with the options that it was made for.
        self._passes: dict[Callable[..., Any], tuple[Any, Callable[..., Any]]] = {}
        #: The states before and after the last step, and its reports.
        self._last: tuple[Any, Any, Reports] = ((), (), [])

    def __getstate__(self) -> dict[str, Any]:
        shape = states.mapped(lambda _: 0, self.state)
        kept = {
            name: vars(self)[name] for name in vars(self).keys() - {"_setting", "_passes", "_last"}
        }
        return kept | {"state": shape, "portable": self._portable(), "report": step_report(self)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        portable, report = saved.pop("portable"), saved.pop("report")
        vars(self).update(saved)
        self._start(portable)
        self._last = ((), (), report)

    def _run(
        self, function: Callable[..., Any], options: tuple[Any, ...], own: Setting, *batch: Any
    ) -> Any:
        if function not in self._passes or self._passes[function][0] != options:
            self._check_options()
            made: Any = partial(function, self.part, *options)
            if self._backend == "jax":
                parts = [part for _, part in walk(self.part, "")]
                users = any(not part._built_in or type(part) is EquinoxAdapter for part in parts)
                compiled = import_module("fasthgf.model.pipeline.compiled")
                made = compiled.Compiled(made, users or any(map(callable, options)))
            self._passes[function] = (options, made)
        with setting.applied(own):
            return self._passes[function][1](self.state, *batch)

    def _input(self, x: Any) -> tuple[Array, Setting]:
        """Without networks, a pipeline computes in the precision of its input."""
        x, own = data.array("x", x), self._setting
        dtype = own.dtype or ("float64" if x.dtype == np.float64 else "float32")
        return passes.finite("x", x, dtype), own if own.dtype else own._replace(dtype=dtype)

    def _target(self, target: Any, dtype: str) -> Array:
        target = passes.finite("target", data.array("target", target), dtype, gaps=True)
        layer = self._source and self._source.net.design.layers[0]
        if layer and target.ndim < 4 and target.shape[-1] == layer.size and target.size:
            rows = target.reshape(-1, layer.size)
            # A vector of class labels may happen to be as long as a row.
            if target.ndim > 1 and data.check_targets("target", rows, layer, dtype):
                return data.with_gaps(rows, layer)[0].reshape(target.shape)
        return target

    def step(self, x: Any, target: Any) -> tuple[Array, Array]:
        """Learn from one batch. Returns the output before the step, and the error at the input.

        Without an `error_fn`, NaN in `target` is missing. A step that fails changes nothing.
        """
        if is_traced(x, target):
            raise TypeError(
                "step changes the pipeline, so JAX cannot trace it. With backend='jax' it is"
                " compiled already; predict works under jit, vmap and grad."
            )
        x, own = self._input(x)
        if self.error_fn is None:
            target = self._target(target, str(own.dtype))
        elif _is_nested_list(target) or hasattr(target, "to_numpy"):
            target = data.array("target", target)
        options = (self.error_fn, self.error_normalisation)
        (output, input_error, state), reports = self._run(passes.step, options, own, x, target)
        self._last, self.state = (self.state, state, reports), state
        return _result(output), _result(input_error)

    def predict(self, x: Any) -> Array:
        """The output for `x`, which JAX may be tracing. Nothing changes."""
        if not is_traced(x):
            x, own = self._input(x)
            return _result(self._run(passes.predict, (), own, x)[0])
        asked = [learner.net.backend for learner in self._learners if self._requested == "auto"]
        for backend in (self._requested, *asked):
            backends.choose(backend, "predict under jit, vmap or grad")
        own, state = self._on("jax", self._portable())
        dtype = own.dtype and import_module("fasthgf.backends.jax.replay").precision(own.dtype)
        with setting.applied(own._replace(dtype=dtype)):
            return passes.predict(self.part, state, x)[0]

    def merge(self) -> PCModule:
        """Copy the state, with that of the optimisers, into the networks. Returns the root part."""
        for owner, snapshot in zip(self._owners, self._portable(), strict=True):
            if owner is not None:
                owner.net.restore(snapshot)
        return self.part

    def _describe(self, arrays: storage.Arrays) -> Any:
        networks = [learner.net for learner in self._learners]
        return files.describe(self.part, "root", networks, arrays)

    def save(self, path: storage.FilePath) -> Self:
        """Write the parts and the present state to one file, for `fasthgf.load` or `load`."""
        arrays: storage.Arrays = {}
        leaves = []
        for at, (owner, leaf) in enumerate(zip(self._owners, self._portable(), strict=True)):
            if owner is None:
                described, own = None, {"value": data.array("The state of a user's part", leaf)}
            else:
                described, own = network_files.to_saved(owner.net.design, leaf, 0)
            leaves.append(described)
            arrays |= {f"state/{at}/{name}": values for name, values in own.items()}
        description = {
            "root": self._describe(arrays),
            "state": leaves,
            "error_fn": self.error_fn is not None,
            "error_normalisation": self.error_normalisation,
            "backend": self._backend,
        }
        storage.write(path, "FusedPipeline", description, arrays)
        return self

    @classmethod
    def from_saved(cls, description: Any, arrays: storage.Arrays) -> Self:
        saved = [leaf for leaf in _saved_leaves(description, arrays) if leaf[0] is not None]
        networks = {at: DeepNetwork.from_saved(*leaf) for at, leaf in enumerate(saved)}
        return cls(
            files.build(description["root"], "root", networks, arrays),
            _lost_error_fn if description["error_fn"] else None,
            description["error_normalisation"],
            backend="jax" if description["backend"] == "jax" and find_spec("jax") else None,
        )

    def load(self, path: storage.FilePath) -> Self:
        """Take the state and frozen weights of a saved pipeline that was built like this one.

        This one keeps its backend, dtype, optimisers and Python code.
        """
        _, description, arrays = storage.read(path, "FusedPipeline")
        with storage.interpreting(path):
            root = type(self.part).__name__
            changes = files.changes(
                self.part, self._describe({}), description["root"], root, arrays
            )
            options = {
                "error_fn": self.error_fn is not None,
                "error_normalisation": self.error_normalisation,
            }
            for name, own in options.items():
                files.changes(own, own, description[name], name, arrays)
            saved, own = _saved_leaves(description, arrays), self._leaves()
            if [leaf[0] is None for leaf in saved] != [owner is None for owner, _ in own]:
                raise ValueError("its state belongs to other parts than this pipeline's.")
            portable = [
                self._read_leaf(*ours, *theirs) for ours, theirs in zip(own, saved, strict=True)
            ]
        for change in changes:
            change()
        self._start(portable)
        return self

    def _read_leaf(
        self, owner: DeepNetworkAdapter | None, leaf: Any, described: Any, arrays: storage.Arrays
    ) -> Any:
        if owner is None:
            value = arrays["value"]
            if value.shape != np.shape(leaf):
                raise ValueError(
                    f"a user's part has shape {value.shape} in it and {np.shape(leaf)} here."
                )
            return value.item() if isinstance(leaf, int | float) else value
        path = self._setting.paths.get(id(owner))
        try:
            snapshot = network_files.from_saved(described, arrays, owner.net.design)[1]
        except ValueError as error:
            raise ValueError(f"in {path}, {error}") from error
        if owner.optimiser is None or snapshot.optimiser.keys() == leaf.optimiser.keys():
            return snapshot
        if same := as_moments(snapshot.optimiser, leaf.optimiser.keys()):
            return snapshot._replace(optimiser=same)
        raise ValueError(f"{path} was saved with another sort of optimiser than it has here.")


def _saved_leaves(description: Any, arrays: storage.Arrays) -> list[tuple[Any, storage.Arrays]]:
    """The description and arrays of each leaf of a saved state."""
    leaves = [(described, storage.Arrays()) for described in description["state"]]
    for name, values in arrays.items():
        if name.startswith("state/"):
            _, at, own = name.split("/", 2)
            leaves[int(at)][1][own] = values
    return leaves


def _is_nested_list(value: Any) -> bool:
    """Whether it is a list of numbers or of such lists, and not of arrays."""
    first = value[0] if type(value) is list and value else None
    return isinstance(first, int | float) or (first is not None and _is_nested_list(first))


def _result(values: Array) -> Array:
    if values is None:
        return None
    return np.ascontiguousarray(values) if type(values) is np.ndarray else np.array(values)


def _norm(*arrays: Array) -> float:
    flat = (values.ravel() for values in arrays)
    return float(np.sqrt(sum(np.einsum("i,i", values, values, dtype=float) for values in flat)))


def step_report(pipeline: FusedPipeline) -> Reports:
    """A dict for each learning part on the last step, or `[]` before the first.

    It holds the `part`'s path, its `layer_sizes`, the `update_norm` of all its weights' changes,
    and the `error_norm` of what it received. Users' parts add their own dicts.
    """
    if not isinstance(pipeline, FusedPipeline):
        raise TypeError(f"pipeline must be a FusedPipeline, but is {pipeline!r:.80}.")
    (before, after, reports), own = pipeline._last, pipeline._setting
    stages = zip(pipeline._owners, states.leaves(before), states.leaves(after), strict=False)
    moves = {id(owner): move for owner, *move in stages}

    def completed(report: dict[str, Any]) -> dict[str, Any]:
        part = report["part"]
        if not isinstance(part, DeepNetworkAdapter):
            return {
                name: v.item() if getattr(v, "shape", None) == () else v
                for name, v in report.items()
            }
        old, new = map(own.bindings[id(part)].weights_of, moves[id(part)])
        return {
            "part": own.paths.get(id(part), type(part).__name__),
            "layer_sizes": part.net.layer_sizes,
            "update_norm": _norm(*map(np.subtract, new, old)),
            "error_norm": _norm(np.asarray(report["error"])),
        }

    return list(map(completed, reports))
