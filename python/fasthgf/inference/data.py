"""Checks a cohort against a model, and lays it out as the rows that its scans read."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from fasthgf.checks import Array, is_traced, namespace
from fasthgf.fields import FINITE, FLAG, UNIT
from fasthgf.inference.cohort import Cohort
from fasthgf.inference.responses import Placed, Readouts, ResponseModel
from fasthgf.model.layout import Layout
from fasthgf.model.trials import per_trial, read_mask, read_trials

_RECODING = "A missed response is NaN. Cohort.from_dataframe recodes columns with mapping=."
FEEDBACKS = ("full", "chosen")
#: Only to filter, to score the cohort's responses, to draw new ones, or to draw with no inputs yet.
Purpose = Literal["filter", "score", "simulate", "interact"]


class Data:
    """`table` holds the columns that `rows` describes, then those that the readouts read."""

    def __init__(
        self,
        layout: Layout,
        cohort: Cohort,
        response: ResponseModel,
        missing_inputs: str,
        feedback: str,
        purpose: Purpose,
        raw: bool,
    ) -> None:
        self._layout, self._where = layout, cohort.describe_row
        self._length = int(cohort.bounds[-1])
        self._bounds, self._resets = cohort.bounds.astype(np.intp), cohort.resets
        #: Gives the readouts on a layout, which may be this one in another precision.
        self.readouts_for: Callable[[Layout], Readouts] | None = None
        self._counted: list[Array] = []
        draws = purpose in ("simulate", "interact")
        follows_choice = feedback == "chosen" and not draws
        inputs, observed = cohort.inputs, cohort.observed
        if purpose != "filter" or (follows_choice and cohort.responses is not None):
            # One cohort serves rival models, of which only some may read its covariates.
            unread = cohort.participants != [None] and not response.reads_covariates
            covariates = self._columns("covariates", None if unread else cohort.covariates)
            responses = self._columns("responses", None if draws else cohort.responses)
            widths = {"n_covariates": covariates.shape[1], "n_responses": responses.shape[1]}
            readouts = response.readouts(layout, **widths)
            if draws:
                responses = np.zeros((self._length, readouts.n_responses))
            else:
                self._check_responses(readouts, responses, response.name)
            if follows_choice:
                inputs, observed = self._as_chosen(readouts, inputs, observed, responses)

        if feedback == "chosen" and draws and inputs.shape[1:] != (len(layout.inputs),):
            raise ValueError(
                "To simulate with feedback='chosen', inputs must hold what every option would "
                f"give, in {len(layout.inputs)} columns, but has shape {inputs.shape}. The rewards "
                "received do not say what another choice would have brought."
            )
        trials = read_trials(
            layout,
            inputs,
            cohort.time_steps,
            observed,
            resets=cohort.resets,
            missing_inputs=missing_inputs,
            raw=raw,
            argument="inputs",
            where=self._where,
        )
        self.rows, self.table, self.observed = trials
        if follows_choice and cohort.responses is None and self.observed is None and self._length:
            raise ValueError(
                "With feedback='chosen', the choices decide what is observed. Give responses, or "
                "NaN for the inputs that were not shown."
            )
        if purpose == "interact":
            self.observed = None
        if purpose != "filter":
            self.readouts_for, parts = partial(response.readouts, **widths), [trials.data]
            for one in readouts.placed:
                if purpose != "interact":
                    self._check_learners(one)
                parts += self._term_columns(one, covariates, responses, draws)
            self.table = namespace(parts).concatenate(parts, axis=1)

    @cached_property
    def scored(self) -> Array:
        """For each row, whether any response model scores it."""
        xp = namespace(self._counted)
        return xp.stack(self._counted).any(axis=0)

    def skipped_responses(self, responses: Any) -> int:
        """How many trials have a response, but are skipped because they have no input."""
        if not self.rows.skips or responses is None or is_traced(self.table):
            return 0
        answered = ~np.isnan(self._columns("responses", responses)).all(axis=1)
        return int((answered & ~self.scored).sum())

    def _columns(self, argument: str, values: Any) -> Array:
        if values is None:
            return np.empty((self._length, 0))
        return per_trial(argument, values, self._length)

    def _check_responses(self, readouts: Readouts, responses: Array, name: object) -> None:
        wanted, given = readouts.n_responses, responses.shape[1]
        if not wanted and given:
            raise ValueError(
                f"With response={name!r} the model scores the inputs, and reads no responses. "
                "Name a response model that does."
            )
        if wanted != given:
            found = f"but they have shape {responses.shape}" if given else "but there are none"
            raise ValueError(f"response={name!r} needs responses with {wanted} column(s), {found}.")
        domains = [domain for one in readouts.placed for domain in one.term.support]
        for at, (domain, column) in enumerate(zip(domains, responses.T, strict=True)):
            argument = f"Column {at} of responses" if wanted > 1 else "responses"
            try:
                domain.require(argument, column, self._where, column != column)
            except ValueError as error:
                raise ValueError(f"{error} {_RECODING}") from None
        for one in readouts.placed:
            if one.part.name == "log_rt_linear":
                _require_logarithms(responses[:, one.responses.start])

    def _as_chosen(
        self, readouts: Readouts, inputs: Array, observed: Any, responses: Array
    ) -> tuple[Array, Array]:
        """The inputs with a column per option, and the mask of what each choice revealed."""
        chooser, revealed = revealed_by_choice(readouts)
        choices = responses[:, chooser.responses.start]
        xp, shape = namespace(inputs, choices), (self._length, revealed.shape[1])
        mask = (choices[:, None] == np.arange(len(revealed))) @ revealed
        if observed is not None:
            mask = mask & read_mask(observed, *shape, self._where)
        if inputs.shape in (shape[:1], (self._length, 1)):
            inputs = xp.broadcast_to(inputs.reshape(-1, 1), shape)
        return inputs, mask

    def _check_learners(self, one: Placed) -> None:
        """Learners take any number, but some uses of them make sense only for probabilities."""
        layout, column = self._layout, 0
        for at, node in enumerate(layout.inputs):
            kind = layout.kinds[node]
            if "temp.step_size" in kind.fields:
                domain = FINITE
                if one.part.name is None and kind.name != "kalman":
                    domain = FLAG
                elif (one.term.reads_probability and not at) or layout.edges[node].value_parents:
                    domain = UNIT
                argument = f"With response={one.part.name!r}, the inputs of node {node}"
                missing = False if self.observed is None else ~self.observed[:, at]
                domain.require(argument, self.table[:, column], self._where, missing)
            column += len(kind.support)

    def _possible(self, one: Placed) -> Array:
        """Where the inputs allow a term to be scored."""
        if self.observed is None:
            return np.ones(self._length, bool)
        needed = [self._layout.inputs.index(node) for node in one.term.needs]
        if needed:
            return self.observed[:, np.array(needed)].all(axis=1)
        if self.rows.skips or one.part.name is None:
            return self.observed.any(axis=1)
        return np.ones(self._length, bool)

    def _term_columns(
        self, one: Placed, covariates: Array, responses: Array, simulating: bool
    ) -> list[Array]:
        responses = responses[:, one.responses.start : one.responses.stop]
        xp = namespace(responses, covariates, self.observed)
        counts = self._possible(one) & ~xp.isnan(responses).any(axis=1)
        columns = []
        for at, source in enumerate(one.covariates):
            if isinstance(source, float):
                columns.append(np.full((self._length, 1), source))
                continue
            column = covariates[:, source]
            if simulating:
                counts = counts & ~xp.isnan(column)
            domain = one.part.covariates[at].domain if one.part.covariates else FINITE
            domain.require(f"Column {source} of covariates", column, self._where, ~counts)
            columns.append(xp.where(counts, column, 0.5)[:, None])
        responses = xp.where(counts[:, None], responses, xp.nan)
        if one.term.reads_previous:
            if not one.responses:
                raise ValueError(f"{one.part.name!r} reads previous_response, but has no response.")
            columns.append(self._previous(responses[:, 0])[:, None])
        self._counted.append(counts)
        return [*columns, responses]

    def _previous(self, responses: Array) -> Array:
        """The last response that was scored in the same block; NaN if there is none."""
        xp, rows = namespace(responses, self._resets), np.arange(self._length)
        first = np.repeat(self._bounds[:-1], np.diff(self._bounds))
        if self._resets is not None:
            first = xp.maximum.accumulate(xp.where(self._resets != 0, rows, first))
        latest = xp.maximum.accumulate(xp.where(xp.isnan(responses), -1, rows))
        earlier = xp.concatenate([np.array([-1]), latest])[:-1]
        source = xp.asarray(responses) if is_traced(earlier) else responses
        return xp.where(earlier >= first, source[earlier], xp.nan)


def _require_logarithms(times: Array) -> None:
    """No reaction time has a logarithm above 50, and few take fewer milliseconds."""
    if not is_traced(times) and (times > 50).sum() > (times <= 50).sum():
        raise ValueError(
            "response='log_rt_linear' scores the logarithm of milliseconds, but the typical "
            f"response is {np.nanmedian(times):g}. Take numpy.log of the reaction times."
        )


def revealed_by_choice(readouts: Readouts) -> tuple[Placed, Array]:
    """The term that chooses, and for each of its options whether it observes each input."""
    inputs = readouts.layout.inputs
    for one in readouts.placed:
        reveals = one.term.reveals
        if reveals is not None:
            return one, np.array([[node in seen for node in inputs] for seen in reveals])
        if one.term.options == len(inputs):
            return one, np.eye(len(inputs), dtype=bool)
    raise ValueError(
        f"feedback='chosen' needs an input for each option, and a response model that chooses "
        f"among them, such as 'softmax'. This network has {len(inputs)} input(s)."
    )
