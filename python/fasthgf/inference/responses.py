"""Response models: from a trial's beliefs to the probability of what a participant did."""

from fasthgf import _core
from fasthgf.checks import Array, namespace, one_of
from fasthgf.fields import Domain, Field
from fasthgf.inference.cohort import Cohort
from fasthgf.model.layout import Layout
from fasthgf.model.trials import Trials, per_trial

_OF_INPUTS = "inputs"


class ResponseModel:
    """A response model, as the readout of a scan and the columns of data that it reads."""

    def __init__(self, response: str | None) -> None:
        known = [name for name in _core.Response.names() if name != _OF_INPUTS]
        self.name = response
        core = self._built_in(
            _OF_INPUTS if response is None else one_of("response", response, known)
        )
        self.parameters = [Field.from_core(field) for field in core.parameters]
        self.support = [Domain(*domain) for domain in core.support]

    @staticmethod
    def _built_in(name: str | None) -> _core.Response:
        return _core.Response(name or _OF_INPUTS)

    def score(self, layout: Layout) -> _core.Program:
        """From the slots, the parameters and the `columns` to a trial's log-probability."""
        return layout.memo.get(
            ("score", self.name), lambda: self._built_in(self.name).score(layout.graph)
        )

    def columns(self, cohort: Cohort, trials: Trials) -> list[Array]:
        """The checked responses, NaN on the trials that are not scored."""
        if cohort.covariates is not None:
            raise ValueError(f"The response model {self.name!r} reads no covariates.")
        if (cohort.responses is None) == bool(self.support):
            raise ValueError(
                f"The response model {self.name!r} needs responses."
                if self.support
                else "With response=None the model scores the inputs, and reads no responses. Name a response model."
            )
        if not self.support:
            return []
        responses = per_trial("responses", cohort.responses, len(trials.data))
        if responses.shape[1] != len(self.support):
            raise ValueError(
                f"responses must have {len(self.support)} column(s), but has shape {responses.shape}."
            )
        xp = namespace(responses, trials.observed)
        for column, domain in zip(responses.T, self.support, strict=True):
            domain.require("responses", column, cohort.describe_row, xp.isnan(column))
        if trials.rows.skips and trials.observed is not None:
            responses = xp.where(trials.observed.any(axis=1, keepdims=True), responses, xp.nan)
        return [responses]
