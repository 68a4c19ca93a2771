"""A network with a response model and priors: the thing that is swept and fitted."""

from collections.abc import Mapping, Sequence
from typing import Any

from fasthgf.caching import Memo
from fasthgf.checks import Array, is_traced, namespace, one_of, suggestion
from fasthgf.inference.cohort import Cohort
from fasthgf.inference.parameters import Derived, Parameters
from fasthgf.inference.problem import Problem
from fasthgf.inference.responses import ResponseModel
from fasthgf.model.layout import Layout, Place
from fasthgf.model.network import Network
from fasthgf.model.trials import MISSING_INPUTS, Rows, read_trials
from fasthgf.priors import Prior

_BELIEFS = ("expected_mean", "expected_precision", "mean", "precision")


class Trajectories(dict[str, Array]):
    """Arrays by name, as in `paths["x_1_mean"]`. `paths[1]["mean"]` is the same array."""

    def __missing__(self, node: Any) -> dict[str, Array]:
        prefix = f"x_{node}_"
        fields = {
            name.removeprefix(prefix): values
            for name, values in self.items()
            if name.startswith(prefix)
        }
        if not fields:
            raise KeyError(f"{node!r} was not recorded. The recorded fields are {list(self)}.")
        return fields


class Model:
    """A network, a response model and priors. It follows later edits of the network.

    Network parameters are named `x_<node>_<attribute>`, where `mean` and `precision` are the
    initial belief, and `x_<parent>_<value|volatility>_coupling_<child>`.

    Args:
        network: The perceptual model, which also decides the backend.
        response: The name of a response model, or `None` to score the inputs themselves.
        priors: The free parameters of a fit, each with its prior. Sweeps need none.
        response_parameters: Values for the response model's parameters that are not free.
        derived: Parameters that copy another (give its name) or are a function of a mapping of them.
        missing_inputs: On a trial without any input, "predict" lets time pass and scores the
            response; "skip" acts as if the row were deleted.
    """

    def __init__(
        self,
        network: Network,
        response: Any = None,
        priors: Mapping[str, Prior] | None = None,
        response_parameters: Mapping[str, Any] | None = None,
        derived: Derived | None = None,
        missing_inputs: str = "predict",
    ) -> None:
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, but is a {type(network).__name__}.")
        self.network, self.response = network, ResponseModel(response)
        self.priors, self.derived = dict(priors or {}), dict(derived or {})
        self.response_parameters = dict(response_parameters or {})
        self.missing_inputs = one_of("missing_inputs", missing_inputs, MISSING_INPUTS)
        self._memo = Memo()
        for name, prior in self.priors.items():
            if not isinstance(prior, Prior):
                raise TypeError(
                    f"The prior of {name!r} must come from fasthgf.priors, but is {prior!r}. To fix it, set it in the network."
                )
        for name in self.response_parameters:
            one_of("response parameter", name, [field.name for field in self.response.parameters])
        self.response.score(network.wiring().layout)
        if self.priors:
            self._parameters().mapping(list(self.priors), needs_all=False)

    @property
    def parameter_names(self) -> list[str]:
        """Every parameter that a sweep may vary or a fit may free."""
        return list(self._parameters().positions)

    def log_likelihood(
        self,
        params: Mapping[str, Any],
        inputs: Any,
        responses: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
    ) -> Array:
        """The log-likelihood of each parameter set; minus infinity where beliefs become invalid.

        The values of `params` broadcast together, and the result has their shape. `inputs` may be a
        `Cohort`; the last axis is then the participant.
        """
        problem = self.bind(params, cohort_of(inputs, responses, observed, time_steps, covariates))
        jobs, shape = problem.jobs(params, isinstance(inputs, Cohort))
        results, _ = problem.run(problem.scan(self.response.score(problem.layout), summed=1), jobs)
        return results.reshape(shape)[()]

    def value_and_grad(
        self,
        params: Mapping[str, Any],
        inputs: Any,
        responses: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
    ) -> tuple[Array, dict[str, Array]]:
        """`log_likelihood`, and its exact derivative in each of `params`, set by set."""
        problem = self.bind(params, cohort_of(inputs, responses, observed, time_steps, covariates))
        jobs, shape = problem.jobs(params, isinstance(inputs, Cohort))
        scan = problem.scan(self.response.score(problem.layout), summed=1)
        results, _ = problem.run(problem.differentiated(scan), jobs)
        value, *slopes = (column.reshape(shape)[()] for column in results.T)
        return value, dict(zip(problem.names, slopes, strict=True))

    def trajectories(
        self,
        params: Mapping[str, Any],
        inputs: Any,
        record: Sequence[str] | str = _BELIEFS,
        observed: Any = None,
        time_steps: Any = None,
    ) -> dict[str, Array]:
        """The beliefs of each parameter set on each trial, by name.

        `record` lists names such as "x_1_mean", or fields such as "mean" for every node. Each array
        has the shape of the sweep, then an axis of trials, which is NaN past a participant's end.
        """
        problem = self.bind(
            params, cohort_of(inputs, None, observed, time_steps, None), scored=False
        )
        places = _recorded_places(problem.layout, [record] if isinstance(record, str) else record)
        jobs, shape = problem.jobs(params, isinstance(inputs, Cohort))
        slots = [slot for place in places.values() for slot in place.slots]
        _, emitted = problem.run(problem.scan(problem.selection(slots)), jobs)
        emitted, start = emitted.reshape(*shape, *emitted.shape[1:]), 0
        paths = {} if is_traced(emitted) else Trajectories()
        for name, place in places.items():
            paths[name] = emitted[
                ..., slice(start, start + len(place.slots)) if place.field.is_vector else start
            ]
            start += len(place.slots)
        return paths

    def bind(self, names: Mapping[str, Any], cohort: Cohort, scored: bool = True) -> Problem:
        """Check the data, and prepare to vary the named parameters. Unless `scored`, drop the responses."""
        if not isinstance(names, Mapping):
            raise TypeError(
                f"params must map parameter names to values, but is a {type(names).__name__}."
            )
        parameters = self._parameters()
        layout, response = parameters.layout, self.response if scored else None

        acts = self.network.has_actions()

        def read() -> tuple[Rows, Array]:
            trials = read_trials(
                layout,
                cohort.inputs,
                cohort.time_steps,
                cohort.observed,
                resets=cohort.resets,
                missing_inputs=self.missing_inputs,
                raw=acts,
                argument="inputs",
                where=cohort.describe_row,
            )
            parts = [trials.data, *(response.columns(cohort, trials) if response else [])]
            return trials.rows, namespace(parts).concatenate(parts, axis=1)

        rows, data = cohort.memo.get((layout, response, self.missing_inputs, acts), read)
        traced = parameters.traced or is_traced(data, *names.values())
        if traced and self.network.backend != "rust":
            parameters = self._parameters(under_jax=True)
        return Problem(parameters, list(names), cohort, rows, data, self.network, self._memo)

    def __repr__(self) -> str:
        return f"Model({self.network!r}, response={self.response.name!r}, free={list(self.priors)})"

    def _parameters(self, under_jax: bool = False) -> Parameters:
        start = self.network.start()
        return Parameters(
            start.under_jax() if under_jax else start,
            self.response.parameters,
            self.response_parameters,
            self.derived,
        )


def cohort_of(
    inputs: Any, responses: Any, observed: Any, time_steps: Any, covariates: Any
) -> Cohort:
    """The data arguments of a `Model` method as a cohort."""
    data = {
        "responses": responses,
        "observed": observed,
        "time_steps": time_steps,
        "covariates": covariates,
    }
    if not isinstance(inputs, Cohort):
        return Cohort.of_one(inputs, **data)
    for name, values in data.items():
        if values is not None:
            raise ValueError(
                f"A Cohort holds its own {name}. Give them to Cohort(...), not beside it."
            )
    return inputs


def _recorded_places(layout: Layout, record: Sequence[str]) -> dict[str, Place]:
    places = {}
    for name in record:
        found = (
            {name: layout.named[name]}
            if name in layout.named
            else {full: place for full, place in layout.named.items() if place.key == name}
        )
        if not found:
            raise ValueError(f"Unknown field {name!r} in record. {suggestion(name, layout.named)}")
        places.update(found)
    if not places:
        raise ValueError("record lists no field. Name some, as in record=['x_1_mean'].")
    return places
