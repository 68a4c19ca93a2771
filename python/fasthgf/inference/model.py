"""A network with a response model and priors: the thing that is swept and fitted."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from fasthgf.caching import Memo
from fasthgf.checks import (
    Array,
    dictionary,
    is_traced,
    name_list,
    one_of,
    require_memory,
    whole_number,
)
from fasthgf.inference import fitting, simulation
from fasthgf.inference.cohort import Cohort, cohort_of
from fasthgf.inference.data import FEEDBACKS, Data, Purpose
from fasthgf.inference.parameters import Derived, Parameters, by_parameter
from fasthgf.inference.problem import Problem
from fasthgf.inference.responses import ResponseModel
from fasthgf.inference.trajectories import by_name, recorded_places
from fasthgf.model.network import Network
from fasthgf.model.trials import MISSING_INPUTS
from fasthgf.priors import Prior

_BELIEFS = ("expected_mean", "expected_precision", "mean", "precision")


class Model:
    """A network, a response model and priors. It follows later edits of the network.

    Network parameters are named `x_<node>_<attribute>`, where `mean` and `precision` are the
    initial belief, and `x_<parent>_<value|volatility>_coupling_<child>`.

    Args:
        network: The perceptual model, which also decides the backend.
        response: The name of a response model, `None` to score the inputs themselves, a function
            of one trial, or an agent; or a list or dict of those, a column of responses each.
        priors: The free parameters of a fit, each with its prior. Sweeps need none.
        response_parameters: Values for the response model's parameters that are not free.
        derived: Parameters that copy another (give its name), or are a function of the others.
        missing_inputs: On a trial without any input, "predict" lets time pass and scores the
            response; "skip" acts as if the row were deleted.
        feedback: "chosen" if there is an input per option, and only the chosen one is observed.
    """

    def __init__(
        self,
        network: Network,
        response: Any = None,
        priors: Mapping[str, Prior] | None = None,
        response_parameters: Mapping[str, Any] | None = None,
        derived: Derived | None = None,
        missing_inputs: str = "predict",
        feedback: str = "full",
    ) -> None:
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, but is a {type(network).__name__}.")
        self.network, self.response = network, ResponseModel(response)
        self.priors, self.derived = dictionary("priors", priors), dictionary("derived", derived)
        self.response_parameters = dictionary("response_parameters", response_parameters)
        self.missing_inputs = one_of("missing_inputs", missing_inputs, MISSING_INPUTS)
        self.feedback = one_of("feedback", feedback, FEEDBACKS)
        #: Set by the ready models, if the user left `missing_inputs` at their default.
        self.skips_unasked = False
        self._memo = Memo()
        for name, prior in self.priors.items():
            if not isinstance(prior, Prior):
                raise TypeError(
                    f"The prior of {name!r} must come from fasthgf.priors, but is {prior!r}. "
                    "To fix it, set it in the network."
                )
        for name in self.response_parameters:
            one_of("response parameter", name, [field.name for field in self.response.parameters])
        self.response.check(network.wiring().layout)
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
        executor: Executor | None = None,
    ) -> Array:
        """The log-likelihood of each parameter set; minus infinity where beliefs become invalid.

        The values of `params` broadcast together, and the result has their shape. `inputs` may be a
        `Cohort`; the last axis is then the participant. An `executor` spreads the sets over its
        workers.
        """
        problem, jobs, shape = self._sweep(
            params, inputs, responses, observed, time_steps, covariates
        )
        results, _ = problem.run(problem.likelihood(), jobs, executor=executor)
        return results.reshape(shape)[()]

    def value_and_grad(
        self,
        params: Mapping[str, Any],
        inputs: Any,
        responses: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
        executor: Executor | None = None,
    ) -> tuple[Array, dict[str, Array]]:
        """`log_likelihood`, and its exact derivative in each of `params`, set by set."""
        problem, jobs, shape = self._sweep(
            params, inputs, responses, observed, time_steps, covariates
        )
        results, _ = problem.run(
            problem.differentiated(problem.likelihood()), jobs, executor=executor
        )
        value, *slopes = (column.reshape(shape)[()] for column in results.T)
        return value, dict(zip(problem.names, slopes, strict=True))

    def fit(
        self,
        inputs: Any,
        responses: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
        *,
        starts: int | None = None,
        shared: Sequence[str] | str = (),
        executor: Executor | None = None,
    ) -> Any:
        """Estimate the parameters that have priors: a `Fit`, or for a `Cohort`, `Fits`.

        A fit that fails is flagged with its reason, and the others finish.

        Args:
            inputs, responses, observed, time_steps, covariates: As for `log_likelihood`.
            starts: The number of starting points. By default 3, and 16 where those disagree.
            shared: The parameters that take one value for the whole cohort.
            executor: Spreads the participants over its workers.
        """
        cohort = cohort_of(inputs, responses, observed, time_steps, covariates)
        fits = fitting.fit(self, cohort, starts, shared, executor)
        result = fits if isinstance(inputs, Cohort) else fits[0]
        fitting.warn_of_failures(result)
        fitting.warn_of_unsuitable_priors(result)
        return result

    def sample(
        self,
        inputs: Any,
        responses: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
        *,
        draws: int = 1000,
        tune: int = 400,
        chains: int = 4,
        seed: Any = None,
        target_accept: float = 0.9,
        predictors: Any = None,
        shared: Sequence[str] | str = (),
        group_sd: Mapping[str, float] | None = None,
        log_likelihood: bool = False,
        posterior_predictive: bool = False,
    ) -> Any:
        """Draw from the posterior with NUTS, as the `xarray.DataTree` that ArviZ reads.

        In a `Cohort`, each parameter's unconstrained value is normal across participants, and its
        prior is that of the group mean. Ctrl-C returns the draws so far.

        Args:
            inputs, responses, observed, time_steps, covariates: As for `log_likelihood`.
            draws, tune, chains: Each chain keeps `draws`, after `tune` that it discards.
            seed: Fixes the draws.
            target_accept: Nearer 1, steps are smaller and diverge less often.
            predictors: For any parameter, values per participant by name, or the names of columns
                of the cohort's table, as in `{"x_1_tonic_volatility": ["group", "age"]}`.
            shared: The parameters with no spread between participants.
            group_sd: The scale of a group sd's half-normal prior, by default half the prior's sd.
            log_likelihood: Whether to add each trial's, for `arviz.loo` and `arviz.compare`.
            posterior_predictive: Whether to add responses simulated from each draw.
        """
        from fasthgf.inference.posterior import Request, Settings, sample

        cohort = cohort_of(inputs, responses, observed, time_steps, covariates)
        extras = bool(log_likelihood), bool(posterior_predictive)
        request = Request(predictors, shared, group_sd, *extras, isinstance(inputs, Cohort))
        return sample(self, cohort, request, Settings(draws, tune, chains, target_accept), seed)

    def pointwise_log_likelihood(
        self,
        params: Mapping[str, Any],
        inputs: Any,
        responses: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
    ) -> Array:
        """`log_likelihood` with a last axis of trials: 0 if not scored, NaN past a series' end."""
        problem, jobs, shape = self._sweep(
            params, inputs, responses, observed, time_steps, covariates
        )
        terms = problem.pointwise(jobs)
        return terms.reshape(*shape, terms.shape[1])

    def n_scored(
        self,
        inputs: Any,
        responses: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
    ) -> Array:
        """The number of trials that add to the likelihood; for a cohort, per participant."""
        cohort = cohort_of(inputs, responses, observed, time_steps, covariates)
        counts = self.bind({}, cohort).n_scored
        return counts if isinstance(inputs, Cohort) else counts[0]

    def simulate(
        self,
        params: Mapping[str, Any],
        inputs: Any,
        seed: Any = None,
        observed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
    ) -> Array:
        """Draw responses: the shape of the sweep, an axis of trials, and one of columns if several.

        Trials that would not be scored get NaN, as do those past a participant's end. A cohort's
        own responses are ignored. With `feedback="chosen"`, `inputs` holds what each option would
        give, and each choice decides what is learnt.
        """
        problem, jobs, shape = self._sweep(
            params, inputs, None, observed, time_steps, covariates, purpose="simulate"
        )
        drawn = simulation.simulate(problem, jobs, self.feedback, seed)
        return simulation.shaped(drawn, (*shape, drawn.shape[1]))

    def interact(
        self,
        params: Mapping[str, Any],
        environment: Callable[[int, Array], Any],
        n_trials: int,
        seed: Any = None,
        time_steps: Any = None,
        covariates: Any = None,
    ) -> simulation.Session:
        """Simulate a task whose outcomes depend on the responses, and return both.

        On each trial the model responds, and `environment(trial, response)` returns the inputs,
        with NaN for those not shown. In a sweep, both have the sweep's shape first.
        """
        layout, count = self.network.wiring().layout, whole_number("n_trials", n_trials)
        if not callable(environment):
            raise TypeError(
                f"environment must be a function of (trial, response), but is {environment!r:.60}."
            )
        require_memory(32 * count * len(layout.inputs), "Run fewer trials.")
        unseen = np.full((count, sum(len(layout.kinds[n].support) for n in layout.inputs)), np.nan)
        sweep = self._sweep(params, unseen, None, None, time_steps, covariates, purpose="interact")
        return simulation.interact(*sweep, environment, seed)

    def trajectories(
        self,
        params: Mapping[str, Any],
        inputs: Any,
        record: Sequence[str] | str = _BELIEFS,
        observed: Any = None,
        time_steps: Any = None,
        responses: Any = None,
        executor: Executor | None = None,
    ) -> dict[str, Array]:
        """The beliefs of each parameter set on each trial, by name.

        `record` lists names such as "x_1_mean", or fields such as "mean" for every node. Each array
        has the shape of the sweep, then an axis of trials, which is NaN past a participant's end.
        `responses` matter only with `feedback="chosen"`.
        """
        problem, jobs, shape = self._sweep(
            params, inputs, responses, observed, time_steps, None, purpose="filter"
        )
        places = recorded_places(problem.layout, name_list("record", record))
        slots = [slot for place in places.values() for slot in place.slots]
        emitted = problem.emitted(problem.selection(slots), jobs, len(jobs) == 1, executor)
        return by_name(places, emitted.reshape(*shape, *emitted.shape[1:]))

    def regressors(
        self,
        params: Mapping[str, Any],
        inputs: Any,
        responses: Any = None,
        observed: Any = None,
        time_steps: Any = None,
    ) -> Any:
        """`Network.regressors` at these parameters, each one number or one per participant.

        For a cohort that came from a table, the result is that table with the columns added.
        `responses` matter only with `feedback="chosen"`.
        """
        problem, jobs, shape = self._sweep(
            params, inputs, responses, observed, time_steps, None, purpose="filter"
        )
        if len(jobs) != len(problem.cohort):
            raise ValueError(
                f"regressors takes one set of params per participant, but they have shape {shape}. "
                "For a sweep, use trajectories."
            )
        return problem.cohort.table_with(problem.regressors(jobs))

    def bind(
        self, params: Mapping[str, Any], cohort: Cohort, purpose: Purpose = "score"
    ) -> Problem:
        """Check the data, and prepare to vary the named parameters."""
        parameters = self._parameters()
        layout, acts = parameters.layout, self.network.has_actions()
        how = self.response, self.missing_inputs, self.feedback, purpose, acts
        data = cohort.memo.get((layout, *how), lambda: Data(layout, cohort, *how))
        traced = parameters.traced or is_traced(data.table, *params.values())
        if traced and self.network.backend != "rust":
            parameters = self._parameters(under_jax=True)
        return Problem(parameters, list(params), cohort, data, self.network, self._memo)

    def __repr__(self) -> str:
        return f"Model({self.network!r}, response={self.response.name!r}, free={list(self.priors)})"

    def _sweep(
        self, params: Any, inputs: Any, *data: Any, purpose: Purpose = "score"
    ) -> tuple[Problem, Array, tuple[int, ...]]:
        """The bound model, a row of parameters per job, and the shape of the sweep."""
        params = by_parameter(params)
        problem = self.bind(params, cohort_of(inputs, *data), purpose)
        return problem, *problem.jobs(params, isinstance(inputs, Cohort))

    def _parameters(self, under_jax: bool = False) -> Parameters:
        start = self.network.start()
        return Parameters(
            start.under_jax() if under_jax else start,
            self.response.parameters,
            self.response_parameters,
            self.derived,
        )
