"""Holds, shows and saves a network's options and state."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from fasthgf import backends, storage
from fasthgf.backends.deep.structure import FIELD_ROWS, Options, structure_of, weight_shape
from fasthgf.checks import Array, dtype_name, is_traced, one_of, whole_number
from fasthgf.model.deep_network import data, files
from fasthgf.model.deep_network.couplings import CouplingFn, coupling_of
from fasthgf.model.deep_network.layers import checked_options, state_fields
from fasthgf.model.deep_network.machine import Machine, Snapshot, State
from fasthgf.model.deep_network.rules import BELIEF


def _option(name: str) -> Any:
    """An attribute that reads an option, and sets it for the calls that follow."""

    def set_option(self: "LayerStack", value: Any) -> None:
        options = checked_options(self._design.options._replace(**{name: value}))
        self._rebuild(self._design._replace(options=options), self.snapshot())

    return property(lambda self: getattr(self._design.options, name), set_option)


class LayerStack:
    """Layers and their state: a snapshot while it is edited, and packed while it runs."""

    volatility_updates = _option("volatility_updates")
    max_posterior_precision = _option("max_posterior_precision")
    precision_clipping_value = _option("precision_clipping_value")
    update_input_layer = _option("update_input_layer")
    predict_precision = _option("predict_precision")
    feedforward_uncertainty = _option("feedforward_uncertainty")
    tonic_volatility = _option("tonic_volatility")
    mean_field_updates = _option("mean_field_updates")

    def __init__(
        self,
        coupling_fn: CouplingFn | None = "identity",
        volatility_updates: str = "robust",
        max_posterior_precision: float = 1e10,
        precision_clipping_value: float = 1e-6,
        update_input_layer: bool = False,
        predict_precision: bool = True,
        feedforward_uncertainty: bool = False,
        tonic_volatility: bool = False,
        mean_field_updates: bool = False,
        *,
        backend: str = "auto",
        dtype: Any = "float32",
        seed: int = 0,
    ) -> None:
        options = Options(
            volatility_updates,
            max_posterior_precision,
            precision_clipping_value,
            update_input_layer,
            predict_precision,
            feedforward_uncertainty,
            tonic_volatility,
            mean_field_updates,
        )
        self._backend = one_of("backend", backend, backends.NAMES)
        design = files.Design(
            dtype_name(dtype),
            whole_number("seed", seed),
            checked_options(options),
            coupling_of(coupling_fn, backend),
        )
        self._rebuild(design, Snapshot([], [], [], {}))
        self._forget_runs()

    def _rebuild(self, design: files.Design, snapshot: Snapshot) -> None:
        self._design, self._state = design, snapshot
        self._machine: Machine | None = None
        #: The layers that have a weight belief.
        self._believing = {
            at for at, belief in enumerate(snapshot.beliefs, 1) if belief is not None
        }
        #: Weights that a JAX transformation set, which last as long as it does.
        self._traced_weights: list[Array] | None = None
        #: Memory of an earlier state, for the next `batch_update` to use again.
        self._spare: Sequence[Array] = ()

    def _forget_runs(self) -> None:
        self.predictions: Array = None
        self.trajectories: dict[str, tuple[Array, ...]] | None = None
        #: Stands for the present weights, and is replaced when they change.
        self._weights_token = object()
        #: The epochs that were shuffled, so that a resumed run draws new orders.
        self._shuffles = 0
        #: What `prediction` leaves for `update`, and what `batch_update` leaves for `input_errors`.
        self._pending: Any = None
        self._input_errors: Any = None

    _state: Snapshot | State

    def __getstate__(self) -> dict[str, Any]:
        passing = {"_machine": None, "_traced_weights": None, "_spare": ()}
        return vars(self) | passing | {"_state": self.snapshot()}

    def __repr__(self) -> str:
        layers = ", ".join(f"{layer.size} {layer.kind}" for layer in self._design.layers)
        return f"<{type(self).__name__} [{layers}], {self.dtype}, backend={self.backend!r}>"

    @property
    def backend(self) -> str:
        return self._backend

    @backend.setter
    def backend(self, name: str) -> None:
        self._backend = one_of("backend", name, backends.NAMES)
        self._rebuild(self._design, self.snapshot())

    @property
    def dtype(self) -> str:
        return self._design.dtype

    @property
    def seed(self) -> int:
        return self._design.seed

    @property
    def n_layers(self) -> int:
        return len(self._design.layers)

    @property
    def n_nodes(self) -> int:
        return sum(self.layer_sizes)

    @property
    def layer_sizes(self) -> list[int]:
        return [layer.size for layer in self._design.layers]

    @property
    def layer_kinds(self) -> list[str]:
        return [layer.kind for layer in self._design.layers]

    @property
    def design(self) -> files.Design:
        """The options and layers, read-only."""
        return self._design

    def machine(self, backend: str | None = None) -> Machine:
        """The network as pure functions of a state, on its own backend or the one named."""
        dtype, _, options, _, layers, _ = self._design
        opaque = [at for at, layer in enumerate(layers) if layer.coupling.function]
        needs_jax = f"the coupling function of layer {opaque[0]}" if opaque else None
        return Machine(
            structure_of(dtype, options, layers),
            backends.choose(backend or self._backend, needs_jax),
        )

    def snapshot(self) -> Snapshot:
        """The state as NumPy arrays, not to be changed in place."""
        if isinstance(self._state, Snapshot):
            return self._state
        assert self._machine is not None
        snapshot = self._machine.snapshot_of(self._state)
        beliefs = [
            belief if at in self._believing else None
            for at, belief in enumerate(snapshot.beliefs, 1)
        ]
        return snapshot._replace(beliefs=beliefs)

    def restore(self, snapshot: Snapshot) -> Self:
        """Take a snapshot of a network with the same layers as this one's state."""
        self._rebuild(self._design, snapshot)
        self._weights_token = object()
        return self

    def _running(self) -> tuple[Machine, State]:
        if self._machine is None or isinstance(self._state, Snapshot):
            machine = self.machine()
            self._machine, self._state = machine, machine.state_of(self.snapshot())
        return self._machine, self._state

    def _require_layers(self, call: str) -> None:
        """Refuse a call that needs weights to learn."""
        layers = self._design.layers
        if layers and layers[0].kind == "continuous":
            raise ValueError(
                f"{call} does not apply to continuous layers, which filter a series: call"
                " input_data."
            )
        if len(layers) < 2:
            raise ValueError(
                f"{call} needs at least two layers, and the network has {len(layers)}. Call"
                " add_layer for the outputs, then for any hidden layers, then for the predictors."
            )

    def get_weights(self) -> list[Array]:
        """Copies of the matrices of layers 1 and up: (units below, own units and the bias)."""
        if self._machine is not None and isinstance(self._state, State):
            weights = self._machine.backend.unpack(self._machine.structure, self._state.weights)
        else:
            weights = self.snapshot().weights
        return [_square(matrix) for matrix in weights]

    def set_weights(self, weights: Sequence[Any]) -> Self:
        """The inverse of `get_weights`. Traced weights serve `predict` while their trace lasts."""
        matrices = self._checked_weights(weights)
        if is_traced(matrices):
            backends.choose(self._backend, "weights that JAX traces")
            self._traced_weights = matrices
            return self
        return self.restore(self.snapshot()._replace(weights=matrices))

    def _checked_weights(self, weights: Sequence[Any]) -> list[Array]:
        layers, weights = self._design.layers, list(weights)
        if len(weights) != len(layers[1:]):
            raise ValueError(
                f"weights has {len(weights)} entries, but {len(layers[1:])} layers have weights."
            )
        matrices: list[Array] = []
        for index, given in enumerate(weights):
            shape, where = weight_shape(layers, layers[index + 1]), f"weights[{index}]"
            full = shape and (shape * 2)[:2]
            matrix = given if given is None or is_traced(given) else data.array(where, given)
            if getattr(matrix, "shape", None) != full:
                bias = ", with the bias as its last column" * layers[index + 1].add_constant_input
                raise ValueError(
                    f"{where} has shape {getattr(matrix, 'shape', None)}, but layer {index + 1}"
                    f" takes {full}{bias}."
                )
            if isinstance(matrix, np.ndarray):
                if not np.all(np.abs(matrix) <= np.finfo(self.dtype).max):
                    raise ValueError(f"{where} holds a value that is not finite in {self.dtype}.")
                if shape != full and np.count_nonzero(matrix) > np.count_nonzero(matrix.diagonal()):
                    raise ValueError(
                        f"{where} must be diagonal: layer {index + 1} is not fully connected."
                    )
            matrix = matrix if shape == full else matrix.diagonal()
            matrices.append(matrix.astype(self.dtype) if isinstance(matrix, np.ndarray) else matrix)
        return matrices

    def layer_state(self, index: int) -> dict[str, Array]:
        """Copies of a layer's fields, with `weights_precision_delta` if it has a weight belief."""
        if not -self.n_layers <= whole_number("index", index, -(1 << 62)) < self.n_layers:
            raise IndexError(f"There is no layer {index}: the network has {self.n_layers}.")
        index %= self.n_layers
        machine, state = self._running()
        table = np.asarray(state.units)[:, machine.structure.columns(index)]
        fields = {
            name: table[FIELD_ROWS[name]].copy()
            for name in state_fields(self._design.layers, index)
        }
        if index in self._believing:
            fields[BELIEF] = _square(
                machine.backend.unpack(machine.structure, state.beliefs[BELIEF])[index - 1]
            )
        return fields

    def install_weight_belief(self, layers: Iterable[int] | None = None) -> Self:
        """Give these layers, by default all, the weight beliefs of synaptic uncertainty."""
        self._require_layers("install_weight_belief")
        snapshot, allowed = self.snapshot(), range(1, self.n_layers)
        beliefs = list(snapshot.beliefs)
        for index in allowed if layers is None else layers:
            if index not in allowed:
                raise ValueError(
                    f"layers holds {index!r}, but only layers 1 to {allowed[-1]} have weights."
                )
            if beliefs[int(index) - 1] is None:
                beliefs[int(index) - 1] = np.zeros_like(snapshot.weights[int(index) - 1])
        self._rebuild(self._design, snapshot._replace(beliefs=beliefs))
        return self

    def to_saved(self) -> tuple[dict[str, Any], storage.Arrays]:
        """The description and arrays that `save` writes."""
        return files.to_saved(self._design, self.snapshot(), self._shuffles)

    def save(self, path: storage.FilePath) -> Self:
        """Write the options, layers, weights, state, beliefs and optimiser state to one file."""
        storage.write(path, "DeepNetwork", *self.to_saved())
        return self

    def load(self, path: storage.FilePath) -> Self:
        """Restore a saved network into this one, which keeps its backend and dtype.

        This network is empty or has the file's options and layers. A file with Python coupling
        functions needs the latter.
        """
        _, description, arrays = storage.read(path, "DeepNetwork")
        with storage.interpreting(path):
            return self._take_saved(description, arrays)

    @classmethod
    def from_saved(cls, description: Any, arrays: storage.Arrays) -> Self:
        return cls(dtype=description["dtype"])._take_saved(description, arrays)

    def _take_saved(self, description: Any, arrays: storage.Arrays) -> Self:
        design, snapshot, shuffles = files.from_saved(description, arrays, self._design)
        # This refuses layers that do not fit.
        structure_of(design.dtype, design.options, design.layers)
        self._rebuild(design, snapshot)
        self._forget_runs()
        self._shuffles = shuffles
        return self


def _square(weights: Array) -> Array:
    """A copy, with one-to-one weights as a diagonal matrix."""
    return None if weights is None else np.diag(weights) if weights.ndim == 1 else weights.copy()
