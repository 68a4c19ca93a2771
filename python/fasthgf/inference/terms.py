"""One response model on one network: its programs, and the data that they read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any, Protocol, runtime_checkable

from fasthgf import _core
from fasthgf.checks import one_of
from fasthgf.fields import FINITE, FLAG, Domain, Field
from fasthgf.model.layout import Layout
from fasthgf.priors import LogNormal, Normal, Prior
from fasthgf.tracing import symbol

_OF_INPUTS = "inputs"
_MATLAB_NAMES = {
    "unitsq_sgm": "unit_square_sigmoid",
    "unitsq_sgm_mu3": "unit_square_sigmoid_volatility",
    "softmax_mu3": "softmax_volatility",
    "condhalluc_obs": "conditioned_hallucination",
    "condhalluc_obs2": "conditioned_hallucination_weighted",
    "bayes_optimal_binary": None,
}
_WEIGHTS = ("surprise", "outcome_variance", "belief_variance", "volatility")
_SHARP = {"inverse_temperature": LogNormal(log(48), 1)}
_DEFAULT_PRIORS: dict[str | None, dict[str, Any]] = {
    "unit_square_sigmoid": _SHARP,
    "softmax_binary": _SHARP,
    "softmax": {"inverse_temperature": LogNormal(0, 4)},
    "gaussian": {"noise_variance": LogNormal(log(0.005), 0.1**0.5)},
    "beta": {"concentration": LogNormal(log(128), 2)},
    "log_rt_linear": {
        "intercept": Normal(log(500), 2),
        **{f"{name}_weight": Normal(0, 2) for name in _WEIGHTS},
        "noise_variance": LogNormal(log(log(20)), log(2) ** 0.5),
    },
    "conditioned_hallucination": _SHARP,
    "conditioned_hallucination_weighted": {**_SHARP, "prior_weight": LogNormal(0, 1)},
}


@dataclass(frozen=True, eq=False)
class Untraced:
    """A function that only JAX can run, of a term's inputs at the positions `reads`."""

    function: Callable[[list[Any]], list[Any]]
    reads: list[int]
    n_results: int
    reason: str


@dataclass(frozen=True)
class Term:
    """Its programs read the slots, the parameters, the covariates and the previous response; then
    `score` reads the responses, and the program that `draw` makes reads uniform numbers.

    If the term is `untraced`, they read that function's results in place of the first four.
    """

    score: _core.Program
    draw: Callable[[], _core.Program]
    #: The number of inputs up to and including the previous response.
    n_context: int
    #: The domain of each column of responses.
    support: Sequence[Domain]
    #: How many responses there are to choose from; 0 if the response is no choice.
    options: int = 0
    #: The input nodes without which a trial is not scored.
    needs: Sequence[int] = ()
    #: Whether it takes the first input's prediction for a probability.
    reads_probability: bool = False
    #: Whether it reads the slots from which a trial starts, and not those that it leaves.
    at_start: bool = False
    #: The input nodes that each option observes, if not simply an input per option.
    reveals: Sequence[Sequence[int]] | None = None
    untraced: Untraced | None = None

    @cached_property
    def reads_previous(self) -> bool:
        reads = self.untraced.reads if self.untraced else symbol.inputs_read(self.score)
        return self.n_context - 1 in reads


class Part(Protocol):
    """A response model before it meets a network."""

    name: str | None
    parameters: Sequence[Field]
    #: The columns of covariates that it reads, or `None` if it takes any number.
    covariates: Sequence[Field] | None
    default_priors: dict[str, Prior]

    def check(self, layout: Layout) -> None:
        """Raise if the network lacks something that it reads."""

    def term(self, layout: Layout, n_covariates: int, n_responses: int) -> Term:
        """The counts are the columns on offer."""


def choice_domain(options: int) -> Domain:
    description = f"a whole number from 0 to {options - 1}"
    return FLAG if options == 2 else Domain(0.0, options - 1.0, True, description)


class BuiltIn:
    """One of the core's response models."""

    def __init__(self, name: str | None) -> None:
        known = [known for known in _core.Response.names() if known != _OF_INPUTS]
        if name in _MATLAB_NAMES:
            raise ValueError(f"{name!r} is a Matlab name. Did you mean {_MATLAB_NAMES[name]!r}?")
        self.name = None if name is None else one_of("response", name, known)
        self.parameters: Sequence[Field] = list(map(Field.from_core, self._equations.parameters))
        self.covariates: Sequence[Field] | None = list(
            map(Field.from_core, self._equations.covariates)
        )
        self.default_priors: dict[str, Prior] = _DEFAULT_PRIORS.get(name, {})

    @property
    def _equations(self) -> _core.Response:
        return _core.Response(self.name or _OF_INPUTS)

    def check(self, layout: Layout) -> None:
        self.term(layout, 0, 0)

    def term(self, layout: Layout, n_covariates: int, n_responses: int) -> Term:
        return layout.memo.get(("response", self.name), lambda: self._term(layout))

    def _term(self, layout: Layout) -> Term:
        core, graph = self._equations, layout.graph
        score, options = self._explained(core.score, graph), core.options(graph)
        support = core.support and (choice_domain(options) if options else Domain(*core.support))
        return Term(
            score,
            lambda: self._explained(core.draw, graph),
            score.n_inputs - 1,
            [support] if support else [],
            options,
            needs=layout.inputs[:1] if core.needs_input else (),
            reads_probability=core.reads_probability,
        )

    def _explained(self, record: Callable[[Any], Any], graph: _core.Graph) -> _core.Program:
        try:
            return record(graph)
        except ValueError as error:
            raise ValueError(f"response={self.name!r} {error}") from None


@runtime_checkable
class Chooser(Protocol):
    """Something that picks an action from the beliefs at the start of a trial, as an agent does."""

    @property
    def choice_parameters(self) -> Sequence[Field]: ...

    def choice_logits(self, layout: Layout) -> _core.Program:
        """From the slots and the parameters to each action's log-probability, up to a constant."""

    def reveals(self, layout: Layout) -> Sequence[Sequence[int]]:
        """The input nodes that each action observes."""


class Chosen:
    """The choices of a `Chooser`."""

    covariates: Sequence[Field] | None = ()

    def __init__(self, chooser: Chooser) -> None:
        self.name: str | None = type(chooser).__name__
        self.parameters, self._chooser = chooser.choice_parameters, chooser
        self.default_priors: dict[str, Prior] = {}

    def check(self, layout: Layout) -> None:
        self._chooser.reveals(layout)

    def term(self, layout: Layout, n_covariates: int, n_responses: int) -> Term:
        logits = self._chooser.choice_logits(layout)
        width = logits.n_inputs + 1
        padded = _core.Program(logits.dtype, width, logits.ops, logits.outputs)
        return term_of_family(
            "categorical", padded, width, at_start=True, reveals=self._chooser.reveals(layout)
        )


_OPEN_UNIT = Domain(5e-324, 1 - 2**-53, False, "strictly between 0 and 1")


def term_of_family(family: str, parameters: _core.Program, n_context: int, **traits: Any) -> Term:
    """The term of a distribution whose parameters are the outputs of a program."""
    score, draw, options = _core.Response.of_family(family, parameters)
    domain = choice_domain(options) if options else _OPEN_UNIT if family == "beta" else FINITE
    return Term(score, lambda: draw, n_context, [domain], options, **traits)


def if_number(test: symbol.Scalar, yes: symbol.Scalar, no: symbol.Scalar) -> symbol.Symbol:
    """`no` where `test` is NaN."""
    return symbol.Symbol("select_eq", test, test, yes, no)
