"""`DeepNetwork`: training and prediction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, Self

import numpy as np

from fasthgf import backends
from fasthgf.backends.deep.interface import Job
from fasthgf.backends.deep.structure import FIELD_ROWS, Request, structure_of
from fasthgf.checks import Array, is_traced, one_of, require_memory, whole_number
from fasthgf.model.deep_network import data
from fasthgf.model.deep_network import record as recording
from fasthgf.model.deep_network.layers import flag, scalar
from fasthgf.model.deep_network.machine import FORWARD, PREDICT, Machine, State, Training
from fasthgf.model.deep_network.rules import LEARNING_KINDS
from fasthgf.model.deep_network.stepping import Stepper

_INPUT_ERROR = Request("input_error")


@dataclass(frozen=True, eq=False)
class PredictedStates:
    """What `predict_states` computed, for the `predicted` argument of `batch_update`."""

    weights_token: object
    x: Array
    drives: Sequence[Array]


class DeepNetwork(Stepper):
    """A predictive-coding network, whose layers learn weights, precision and volatility.

    Add layers output first, then call `fit` or `batch_update`, and `predict`. Methods that change
    the network return it.

    Args:
        coupling_fn: A name or a function, for every layer that gives none, the top included.
        volatility_updates: "robust", or a published scheme: "unbounded", "eHGF" or "standard".
        max_posterior_precision: The cap on every posterior precision.
        precision_clipping_value: How far binary predictions stay from 0 and 1.
        update_input_layer: Whether the top layer's precision is learnt.
        predict_precision: Whether precisions diffuse between samples.
        feedforward_uncertainty: Whether a layer's uncertainty widens the prediction below it.
        tonic_volatility: Whether volatile layers have a tonic volatility.
        mean_field_updates: Whether layers exchange mean-field messages.
        backend: "auto", "rust" or "jax".
        dtype: "float32" or "float64".
        seed: Fixes the first weights, and the orders that `shuffle` draws.
    """

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_input_errors": self.input_errors}

    def fit(
        self,
        x: Any,
        y: Any,
        optimiser: Any = None,
        learning_kind: str = "precision_weighted",
        learning_kwargs: Mapping[str, Any] | None = None,
        record: Iterable[str] | None = None,
        weight_update: bool = True,
        time_step: float = 1.0,
        update_precisions: bool = True,
        check_gradient_health: bool = True,
        *,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool = False,
    ) -> Self:
        """Learn from the rows of `x` and `y`, one at a time and in order. NaN in `y` is missing.

        `epochs` repeats the pass, `shuffle` draws a new order for each from the network's seed,
        and `batch_size` makes each step a `batch_update` on that many rows. Sets `predictions`,
        each row's in the last epoch before its target was seen, and `trajectories`, the `record`ed
        fields after every step. If a step fails or is interrupted, those before it are kept.
        """
        self._require_layers("fit")
        (machine, state), layers, dtype = self._running(), self._design.layers, self.dtype
        training = machine.training(
            optimiser, learning_kind, learning_kwargs, update_precisions, time_step
        )
        if not flag("weight_update", weight_update):
            training = training._replace(learning_kind=None, rule=None)
        elif training.rule is None:
            raise ValueError(
                "fit needs an optimiser, such as optimiser=fasthgf.optim.adam(1e-3). To leave the"
                " weights as they are, pass weight_update=False."
            )
        x, y = data.table("x", x, layers[-1], True), data.table("y", y, layers[0], True)
        data.same_rows(x, y)
        data.check_predictors(x, dtype)
        gaps = data.check_targets("y", y, layers[0], dtype)
        batched, shuffle = batch_size is not None, flag("shuffle", shuffle)
        batch = min(whole_number("batch_size", batch_size, 1), max(len(x), 1)) if batched else 1

        def job(rows: Any) -> Job:
            inputs = [data.dense(x[rows], dtype), data.dense(y[rows], dtype)]
            if training.rule is None and not batched:
                # Means depend on the weights alone, so all rows can go forward as one batch.
                inputs += machine.forward(state, inputs[0], FORWARD)[1]
            return self._update_job(inputs, training, batched, gaps)

        self._run_rows(
            len(x), job, training, record, whole_number("epochs", epochs, 1), batch, shuffle
        )
        if check_gradient_health and training.learning_kind:
            self._warn_of_dead_gradients(x, y, gaps, training)
        return self

    def batch_update(
        self,
        x: Any,
        y: Any,
        optimiser: Any = None,
        learning_kind: str = "precision_weighted",
        learning_kwargs: Mapping[str, Any] | None = None,
        update_precisions: bool = True,
        time_step: float = 1.0,
        predicted: PredictedStates | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Sweep every row from the same state, and take one step on the weighted mean.

        Without an optimiser the weights stay. `predicted` takes the states of `predict_states(x)`,
        which saves the forward products. Sets `input_errors`.
        """
        self._require_layers("batch_update")
        (machine, state), layers, dtype = self._running(), self._design.layers, self.dtype
        training = machine.training(
            optimiser, learning_kind, learning_kwargs, update_precisions, time_step
        )
        given, y = data.table("x", x, layers[-1]), data.table("y", y, layers[0])
        data.same_rows(given, y)
        x, gaps = data.predictors(given, dtype), data.check_targets("y", y, layers[0], dtype)
        inputs = [x, data.dense(y, dtype), *self._drives(predicted, x)]
        if sample_weight is not None:
            sample_weight = data.per_row("sample_weight", sample_weight, len(x))
            sample_weight /= sample_weight.max(initial=0.0) or 1.0
        if not len(x):
            self._input_errors = x.copy()
            return self
        require_memory(
            24 * len(x) * machine.structure.unit_starts[-1],
            "Use smaller batches, as with fit(batch_size=).",
        )
        job = self._update_job(inputs, training, True, gaps, sample_weight)
        job, self._spare = job._replace(spare=self._spare), ()
        new_state, result = self._step(machine.prepared(state, training), job)
        if job.row_weights is None or job.row_weights.any():
            self._commit(new_state, job)
            self._spare = result.spare
        # The widest product of a step is often this one, and few callers look at it.
        before = State(state.weights, state.units, {}, {})
        kept = x.copy() if np.may_share_memory(x, given) else x
        self._input_errors = partial(_input_errors, machine, before, kept, result.outputs[1])
        self._pending = None
        return self

    @property
    def input_errors(self) -> Array:
        """Each row's error in the last `batch_update`: minus its loss gradient in `x`."""
        if callable(self._input_errors):
            self._input_errors = self._input_errors()
        return self._input_errors

    def _drives(self, predicted: PredictedStates | None, x: Array) -> Sequence[Array]:
        if predicted is None:
            return ()
        if not isinstance(predicted, PredictedStates):
            raise TypeError("predicted must be the second of the two results of predict_states(x).")
        if predicted.weights_token is not self._weights_token:
            raise ValueError(
                "predicted was computed with other weights. Call predict_states again."
            )
        if not np.array_equal(predicted.x, x):
            raise ValueError(
                "predicted was computed from another x. Call predict_states on this one."
            )
        return predicted.drives

    def predict(self, x: Any, *, weights: Sequence[Any] | None = None) -> Array:
        """The output for one row or many. Nothing changes.

        `weights`, as `get_weights` gives them, stand in for the network's own. Both they and `x`
        may be traced by JAX, as under `jit`, `vmap` and `grad`.
        """
        self._require_layers("predict")
        top = self._design.layers[-1]
        matrices = (
            self._live_traced_weights() if weights is None else self._checked_weights(weights)
        )
        if (type(x) is not np.ndarray or matrices) and is_traced(x, matrices):
            return self._predict_traced(x, matrices)
        x = data.array("x", x)
        rows = data.row("x", x, top) if x.ndim < 2 else data.table("x", x, top)
        machine, state = self._running()
        if matrices is not None:
            state = state._replace(weights=machine.backend.pack(machine.structure, matrices))
        predictions = self._forward(state, data.predictors(rows, self.dtype), PREDICT)[0]
        return predictions[0] if x.ndim < 2 else predictions

    def _forward(self, state: State, x: Array, request: Request) -> tuple[Array, Sequence[Array]]:
        width = self._design.layers[0].size
        if not len(x):
            return np.empty((0, width), self.dtype), ()
        require_memory(
            8 * len(x) * (self.n_nodes if request == FORWARD else width),
            "Predict the rows in parts.",
        )
        predictions, found, failure = self._running()[0].forward(state, x, request)
        if failure is not None:
            data.check_predictors(x, self.dtype)
        predictions = predictions if type(predictions) is np.ndarray else np.array(predictions)
        if not np.isfinite(predictions).all():
            row = np.isfinite(predictions).all(axis=1).argmin()
            raise FloatingPointError(
                f"The prediction for row {row} of x overflows {self.dtype}. "
                "Put the data on a scale near 1."
            )
        return predictions, found

    def _live_traced_weights(self) -> list[Array] | None:
        if self._traced_weights is not None and any(map(_has_ended, self._traced_weights)):
            self._traced_weights = None
        return self._traced_weights

    def _predict_traced(self, x: Any, matrices: list[Array] | None) -> Array:
        backends.choose(self._backend, "predict under jit, vmap or grad")
        jnp, (dtype, _, options, _, layers, _) = import_module("jax.numpy"), self._design
        snapshot, x = self.snapshot(), jnp.asarray(x)
        if x.ndim > 2 or (*x.shape, 1)[max(x.ndim - 1, 0)] != layers[-1].size:
            raise data.shape_error("x", x.shape, layers[-1], f"(rows, {layers[-1].size})")
        traced = [value for value in (x, *(matrices or ())) if is_traced(value)]
        machine = Machine(
            structure_of(jnp.result_type(dtype, *traced).name, options, layers), "jax"
        )
        state = machine.state_of(
            snapshot._replace(weights=matrices or snapshot.weights, beliefs=[], optimiser={})
        )
        if not x.size:
            return jnp.empty((0, layers[0].size), machine.structure.dtype)
        predictions = machine.forward(state, jnp.atleast_2d(x), PREDICT)[0]
        return predictions[0] if x.ndim < 2 else predictions

    def predict_states(self, x: Any) -> tuple[Array, PredictedStates]:
        """The outputs for many rows, and states to pass to `batch_update` as `predicted`."""
        self._require_layers("predict_states")
        x = data.predictors(data.table("x", x, self._design.layers[-1]), self.dtype).copy()
        predictions, drives = self._forward(self._running()[1], x, FORWARD)
        return predictions, PredictedStates(self._weights_token, x, drives)

    def prediction(self, x: Any, time_step: float = 1.0) -> Self:
        """Run and store one row's prediction sweep. With `update`, it is `fit` on that row."""
        self._require_layers("prediction")
        x = data.predictors(data.row("x", x, self._design.layers[-1]), self.dtype).copy()
        job = Job(Request("forward", batched=False), [x], 1, scalar("time_step", time_step, 0))
        self._state, result = self._step(self._running()[1], job)
        units, *drives = map(np.asarray, (result.units, *result.outputs[1:]))
        self._pending = (units, job.time_steps, x, *drives)
        return self

    def update(
        self,
        y: Any,
        optimiser: Any = None,
        learning_kind: str = "precision_weighted",
        learning_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Run the update sweep on the last `prediction`, and learn if there is an optimiser."""
        self._require_layers("update")
        if self._pending is None:
            raise ValueError("update needs a prediction to correct. Call prediction(x) first.")
        (machine, state), output = self._running(), self._design.layers[0]
        units, time_step, x, *drives = self._pending
        training = machine.training(optimiser, learning_kind, learning_kwargs, True, time_step)
        y = data.row("y", y, output)
        gaps = data.check_targets("y", y, output, self.dtype)
        job = self._update_job([x, data.dense(y, self.dtype), *drives], training, False, gaps)
        self._commit(
            self._step(machine.prepared(state, training)._replace(units=units), job)[0], job
        )
        return self

    def input_error(self) -> Array:
        """The error at the input from the last single row, through the present weights."""
        self._require_layers("input_error")
        machine, state = self._running()
        units, columns = np.asarray(state.units), machine.structure.columns
        x = units[None, FIELD_ROWS["mean"], columns(self.n_layers - 1)]
        received = units[None, FIELD_ROWS["routed_error"], columns(self.n_layers - 2)]
        return _input_errors(machine, state, x, received)[0]

    def check_gradient_health(
        self,
        x: Any,
        y: Any,
        learning_kind: str = "precision_weighted",
        relative_floor: float = 1e-9,
    ) -> dict[str, list[Any]]:
        """Sweep one row, changing nothing, and report the largest error that reaches each matrix.

        `dead` lists the layers whose error is 0, or under `relative_floor` times the largest.
        `quantised` is always empty: errors are kept as differences, so rounding loses none.
        """
        self._require_layers("check_gradient_health")
        layers = self._design.layers
        x, y = data.row("x", x, layers[-1]), data.row("y", y, layers[0])
        training = Training(
            one_of("learning_kind", learning_kind, LEARNING_KINDS), None, False, 1.0, 1.0
        )
        gaps = data.check_targets("y", y, layers[0], self.dtype)
        return self._probe(x, y, gaps, training, scalar("relative_floor", relative_floor))

    def input_data(
        self, input_data: Any, time_steps: Any = None, record: Iterable[str] | None = None
    ) -> Self:
        """Filter a series with continuous layers, from the stored state on. NaN is missing.

        Sets `predictions` and `trajectories` as `fit` does.
        """
        layers = self._design.layers
        if not layers or layers[0].kind != "continuous":
            raise ValueError(
                "input_data needs layers of kind='continuous'. Other networks learn by fit or"
                " batch_update."
            )
        series = data.table("input_data", input_data, layers[0], True)
        data.check_targets("input_data", series, layers[0], self.dtype)
        steps = None if time_steps is None else data.per_row("time_steps", time_steps, len(series))

        def job(rows: slice) -> Job:
            values = data.dense(series[rows], self.dtype)
            own_steps = 1.0 if steps is None else steps[rows]
            return Job(Request("update", batched=False), [values, values], 1, own_steps)

        self._run_rows(len(series), job, Training(None, None, True, 1.0, 1.0), record)
        return self

    def _recorded(self, call: str) -> recording.Trajectories:
        if self.trajectories is None:
            raise ValueError(
                f"{call} needs trajectories. Pass record=('mean',), or other fields, to fit or"
                " input_data."
            )
        return self.trajectories

    def to_pandas(self) -> Any:
        """The trajectories, with a row per step and columns `L{layer}_N{unit}_{field}`."""
        return recording.to_pandas(self._recorded("to_pandas"))

    def plot_layers(
        self,
        layers: int | Sequence[int] | None = None,
        variables: str | Sequence[str] = ("expected_mean",),
        mode: str = "all",
        figsize: tuple[float, float] | None = None,
        color: Any = None,
        axs: Any = None,
    ) -> Any:
        """Plot recorded fields over time, and return the (variables, layers) array of axes.

        `mode="all"` draws a line per unit, and `"mean_ci"` their mean with a 95% interval. The
        variable `"PWPE"` is `|mean - expected_mean| * expected_precision`.
        """
        self._recorded("plot_layers")
        plots = import_module("fasthgf.plots.deep")
        return plots.plot_layers(self, layers, variables, mode, figsize, color, axs)


def _input_errors(machine: Machine, state: State, x: Array, received: Array) -> Array:
    return np.array(machine.run(state, Job(_INPUT_ERROR, [x, received], len(x)))[1].outputs[0])


def _has_ended(value: Any) -> bool:
    """Whether `value` is a tracer of a JAX transformation that is over."""
    try:
        value + 0
    except import_module("jax.errors").UnexpectedTracerError:
        return True
    return False
