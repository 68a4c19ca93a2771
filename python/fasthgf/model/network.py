"""A network of nodes, as scripts build it, run it and read it."""

import operator
from collections.abc import Callable
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

from fasthgf import backends, storage
from fasthgf.checks import dictionary, is_traced, one_of, whole_number
from fasthgf.model import building, clustering, families, filtering, saving, table
from fasthgf.model.editing import Editor, get_input_idxs
from fasthgf.model.kinds import SHARED_FIELDS
from fasthgf.model.layout import Layout, Settings
from fasthgf.model.online import Online
from fasthgf.model.regressors import joined, of_trajectories
from fasthgf.model.snapshot import Snapshot, require_entries
from fasthgf.model.trials import read_trials
from fasthgf.model.wiring import Wiring
from fasthgf.typing import AdjacencyLists, Attributes, Divergence, Edges, recorded

if TYPE_CHECKING:
    import pandas as pd

_settings_of = operator.attrgetter(*Settings._fields)
_SAVED = ("attributes", "last_attributes", "node_trajectories", "samples")


class Network(Online):
    """A generalised Hierarchical Gaussian Filter: nodes joined by value and volatility edges.

    Methods that build or run the network change it and return it. Every run reads the current
    `attributes`, `edges` and options, so all of them may be edited in between.

    Args:
        volatility_updates: The scheme: "robust", "unbounded", "eHGF" or "standard".
        max_posterior_precision: The cap on posterior precisions.
        mean_field_updates: Whether predictions ignore the parents' uncertainty, as in Matlab.
        precision_clipping_value: How far binary predictions stay from 0 and 1.
        backend: "rust", "jax", or "auto", which takes Rust unless the run needs JAX.
        dtype: "float64" or "float32".
    """

    def __init__(
        self,
        volatility_updates: str = "robust",
        max_posterior_precision: float = 1e10,
        mean_field_updates: bool = False,
        precision_clipping_value: float = 1e-6,
        backend: str = "auto",
        dtype: Any = "float64",
    ) -> None:
        settings = self._settings = Settings(
            volatility_updates, mean_field_updates, max_posterior_precision, dtype
        ).checked()
        (
            self.volatility_updates,
            self.mean_field_updates,
            self.max_posterior_precision,
            self.dtype,
        ) = settings
        self.backend = one_of("backend", backend, backends.NAMES)
        (clipping,) = SHARED_FIELDS[1].elements(precision_clipping_value, "the network")
        #: Each node's parameters and initial beliefs.
        self.attributes: Attributes = {-1: {"time_step": 0.0, "precision_clipping_value": clipping}}
        self._edges: list[AdjacencyLists] = []
        self._frozen_edges: Edges | None = None
        self._lowered: tuple[Edges, Settings, Wiring] | None = None
        self._run = filtering.Outcome()

    @property
    def edges(self) -> Edges:
        """Each node's kind, parents, children and coupling functions."""
        if self._frozen_edges is None:
            self._frozen_edges = tuple(self._edges)
        return self._frozen_edges

    @edges.setter
    def edges(self, edges: Edges) -> None:
        self._edges, self._frozen_edges = list(edges), None

    @property
    def n_nodes(self) -> int:
        return len(self._edges)

    @property
    def input_idxs(self) -> tuple[int, ...]:
        """The nodes without children, which take the columns of the data in this order."""
        return get_input_idxs(self._edges)

    @property
    def precision_clipping_value(self) -> float:
        return self.attributes[-1]["precision_clipping_value"]

    @precision_clipping_value.setter
    def precision_clipping_value(self, value: float) -> None:
        self.attributes[-1]["precision_clipping_value"] = value

    @property
    def node_trajectories(self) -> Attributes | None:
        """Like `attributes`, with a read-only row per trial of the last run, if recorded."""
        return self._run.node_trajectories

    @node_trajectories.setter
    def node_trajectories(self, trajectories: Attributes | None) -> None:
        self._run = filtering.Outcome(trajectories, self.last_attributes, self.divergence)

    @property
    def last_attributes(self) -> Attributes | None:
        """Like `attributes`, after the last trial of the last run."""
        return self._run.last_attributes

    @last_attributes.setter
    def last_attributes(self, attributes: Attributes | None) -> None:
        self._run = filtering.Outcome(self.node_trajectories, attributes, self.divergence)

    @property
    def divergence(self) -> Divergence | None:
        """The node and the trial at which the last run's beliefs became invalid or ran away."""
        return self._run.divergence

    def add_nodes(
        self,
        kind: str = "continuous-state",
        n_nodes: int = 1,
        node_parameters: dict[str, Any] | None = None,
        value_children: Any = None,
        value_parents: Any = None,
        volatility_children: Any = None,
        volatility_parents: Any = None,
        coupling_fn: Any = (None,),
        name: str | None = None,
        **parameters: Any,
    ) -> Self:
        """Add nodes, numbered on from the last, all with the same attributes and edges.

        Args:
            kind: "continuous-state", "binary-state", "constant-state", "categorical-state" (with
                `n_categories` and `binary_parameters`), "dp-state", or "ef-state" (with
                `distribution` or `sufficient_statistics`, `dimension` and `learning`).
            n_nodes: How many to add.
            node_parameters: Attributes, which may include keys of your own. They win over keywords.
            value_children: An index, a list of them, or the tuple `(indexes, strengths)`.
            value_parents: Likewise.
            volatility_children: Likewise.
            volatility_parents: Likewise.
            coupling_fn: For all value children or each: `None`, a name or a scalar function.
            name: A label for plots.
            **parameters: Attributes of this kind, such as `mean` or `tonic_volatility`.
        """
        links = value_children, value_parents, volatility_children, volatility_parents
        own = {} if node_parameters is None else dictionary("node_parameters", node_parameters)
        if name is not None:
            own["name"] = name
        with self._editor() as editor:
            building.add_nodes(
                editor, kind, whole_number("n_nodes", n_nodes), parameters, own, links, coupling_fn
            )
        return self

    def add_edges(
        self,
        parent_idxs: Any,
        children_idxs: Any,
        kind: str = "value",
        coupling_strengths: Any = 1.0,
        coupling_fn: Any = (None,),
    ) -> Self:
        """Link every listed parent to every listed child by a "value" or "volatility" edge.

        Give one strength and one function for all edges, or one for each, parent by parent.
        """
        with self._editor() as editor:
            editor.link_all(kind, parent_idxs, children_idxs, coupling_strengths, coupling_fn)
        return self

    def input_data(
        self,
        input_data: Any,
        time_steps: Any = None,
        observed: Any = None,
        input_idxs: Any = None,
        rng_keys: Any = None,
        record_trajectories: bool = True,
        *,
        resume: bool = False,
        missing_inputs: str = "predict",
    ) -> Self:
        """Filter a series, starting from `attributes`, which stay as they are.

        Args:
            input_data: (trials,) or (trials, columns). NaN, `None` and masked entries are missing.
            time_steps: The time since the previous trial: one number or one per trial; else 1.
            observed: 0 where an input is missing: (trials,), (trials, inputs) or a tuple of arrays.
            input_idxs: The inputs that take the columns, in order. Any other is always missing.
            rng_keys: A JAX key, split into one per trial for action steps.
            record_trajectories: Whether to keep `node_trajectories` as well as `last_attributes`.
            resume: Start from `last_attributes` instead, if there are any.
            missing_inputs: On a trial without any input, "predict" lets time pass, and "skip"
                leaves the beliefs as they were.
        """
        start, needs_jax = self.start(resume), self.needs_jax()
        trials = read_trials(
            start.layout,
            input_data,
            time_steps,
            observed,
            input_idxs=input_idxs,
            missing_inputs=missing_inputs,
            raw=self.has_actions(),
        )
        record = bool(record_trajectories)
        if not needs_jax:
            self._keep(filtering.run(start, trials, self.backend, record))
        elif needs_jax == clustering.REASON and not (
            self.backend == "jax" or start.traced or is_traced(trials.data)
        ):
            self._keep(clustering.run(start, trials, record))
        else:
            backends.choose(self.backend, needs_jax)
            self._keep(self._run_open(start, trials, rng_keys, record))
        return self

    def surprise(
        self,
        response_function: Callable[..., Any],
        response_function_inputs: Any = (),
        response_function_parameters: Any = None,
    ) -> Any:
        """Score the last run with a function such as those of `fasthgf.response`."""
        if not callable(response_function):
            raise TypeError(
                "response_function must be a function, as in fasthgf.response, but is "
                f"{response_function!r}."
            )
        return response_function(
            hgf=self,
            response_function_inputs=response_function_inputs,
            response_function_parameters=response_function_parameters,
        )

    def distribution_parameters(self, node_idx: int = 0, xis: Any = None) -> dict[str, Any]:
        """An ef-state node's parameters by name, such as "shape" and "rate", after each trial.

        Given `xis`, with the statistics on the last axis, it converts those instead.
        """
        return families.distribution_parameters(self, node_idx, xis)

    def regressors(self, table: Any = None) -> Any:
        """The last run's predictions, errors, precision weights, learning rates and surprise.

        The result is a pandas table with a row per trial or, given a pandas or Polars `table` of
        the same trials, that table with the columns added.
        """
        return joined(table, of_trajectories(self.wiring().layout, recorded(self)))

    def to_pandas(self) -> "pd.DataFrame":
        """The last run, with a row per trial and columns named `x_<node>_<field>`."""
        return table.to_pandas(self, self.wiring().layout)

    def plot_trajectories(self, *args: Any, **options: Any) -> Any:
        """Draw every node's beliefs; see `fasthgf.plots.trajectories.plot_trajectories`."""
        from fasthgf.plots.trajectories import plot_trajectories

        return plot_trajectories(self, *args, **options)

    def plot_nodes(self, *args: Any, **options: Any) -> Any:
        """Draw some nodes' beliefs; see `fasthgf.plots.trajectories.plot_nodes`."""
        from fasthgf.plots.trajectories import plot_nodes

        return plot_nodes(self, *args, **options)

    def plot_network(self, *args: Any, **options: Any) -> Any:
        """Draw the nodes and edges; see `fasthgf.plots.network.plot_network`."""
        from fasthgf.plots.network import plot_network

        return plot_network(self, *args, **options)

    def plot_correlations(self, *args: Any, **options: Any) -> Any:
        """Correlate the columns of `to_pandas`; see `fasthgf.plots.correlations`."""
        from fasthgf.plots.correlations import plot_correlations

        return plot_correlations(self.to_pandas(), *args, **options)

    def settings(self) -> Settings:
        """The options that shape the equations, as they are now."""
        now = _settings_of(self)
        if not all(map(operator.is_, now, self._settings)):
            self._settings = Settings(*now).checked()
        return self._settings

    def wiring(self) -> Wiring:
        """The current structure, with any coupling functions that only JAX can call."""
        edges, settings, lowered = self.edges, self.settings(), self._lowered
        if lowered is None or lowered[0] is not edges or lowered[1] != settings:
            lowered = self._lowered = edges, settings, Wiring(edges, settings)
        return lowered[2]

    def layout(self) -> Layout:
        """The current structure, lowered for the backends. Its programs are whole."""
        wiring = self.wiring()
        if wiring.needs_jax:
            raise ValueError(f"This call cannot take {wiring.needs_jax}.")
        return wiring.layout

    def snapshot(self, resume: bool = False) -> Snapshot:
        """`start`, for a caller that would miss custom steps and so must refuse them."""
        if reason := self.needs_jax():
            raise ValueError(f"This call cannot take {reason}.")
        return self.start(resume)

    def save(self, path: storage.FilePath) -> Self:
        """Write the structure, parameters, beliefs and results to one file, for `fasthgf.load`."""
        if self.has_own_steps():
            raise ValueError(f"Cannot save custom update or action steps. {saving.USE_PICKLE}")
        codec, settings = saving.Codec(), self.settings()
        description = {
            "options": {**settings._asdict(), "backend": self.backend},
            "nodes": saving.describe_edges(self.edges, settings.dtype, codec),
            **{name: codec.encode(getattr(self, name), name) for name in _SAVED},
            "divergence": self.divergence and self.divergence._asdict(),
        }
        storage.write(path, "Network", description, codec.arrays)
        return self

    @classmethod
    def from_saved(cls, description: Any, arrays: storage.Arrays) -> Self:
        """The network that `save` described."""
        network, codec = cls(**description["options"]), saving.Codec(arrays)
        network.edges = saving.edges_from(description["nodes"], codec)
        if description["divergence"]:
            network._run = filtering.Outcome(divergence=Divergence(**description["divergence"]))
        for name in _SAVED:
            tree = codec.decode(description[name])
            if tree is not None or name == "attributes":
                require_entries(name, tree, max(tree) + 1)
            setattr(network, name, tree)
        return network

    def __getstate__(self) -> dict[str, Any]:
        edges = [saving.picklable(lists, self.settings().dtype) for lists in self._edges]
        return self._state() | {"_edges": edges, "_frozen_edges": None, "_lowered": None}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self._state(), _edges=self._edges.copy())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.__copy__()
        # Edges and what was lowered from them never change in place.
        shared = ("_edges", "_frozen_edges", "_lowered")
        own = {name: value for name, value in vars(twin).items() if name not in shared}
        vars(twin).update(deepcopy(own, memo))
        return twin

    def _state(self) -> dict[str, Any]:
        stored = filtering.Outcome(self.node_trajectories, self.last_attributes, self.divergence)
        return {**vars(self), "_run": stored}

    def __repr__(self) -> str:
        return (
            f"Network({self.n_nodes} nodes, inputs {self.input_idxs}, "
            f"volatility_updates={self.volatility_updates!r})"
        )

    def _editor(self) -> Editor:
        self._frozen_edges = None
        return Editor(self.attributes, self._edges)
