"""A response model that the user wrote as a Python function of one trial."""

import inspect
import re
from collections.abc import Callable, Sequence
from math import nan
from numbers import Real
from typing import Any, NoReturn

from fasthgf import _core
from fasthgf.checks import namespace, suggestion
from fasthgf.distributions import Distribution
from fasthgf.fields import FINITE, Field
from fasthgf.inference import untraced
from fasthgf.inference.terms import Term, Untraced, term_of_family
from fasthgf.model.layout import Layout
from fasthgf.priors import Prior
from fasthgf.tracing import Untraceable, trace

_DATA = ("response", "previous_response", "covariates", "time_step")
_OF_A_NODE = re.compile(r"x_\d+_")


class OwnFunction:
    """Its arguments are found by name: beliefs, the trial's data, and all others are parameters."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str | None = getattr(function, "__name__", type(function).__name__)
        self.default_priors: dict[str, Prior] = {}
        self._function, self._arguments, fields = function, [], []
        for name, argument in inspect.signature(function).parameters.items():
            if argument.kind not in (argument.POSITIONAL_OR_KEYWORD, argument.KEYWORD_ONLY):
                self._refuse(f"must name each argument that it takes, but has {argument}")
            if name == "hgf":
                self._refuse(
                    "takes a whole run (hgf), as Network.surprise expects. A Model takes the name "
                    "of a response model, or a function of one trial's beliefs, such as "
                    "lambda x_0_expected_mean: Bernoulli(x_0_expected_mean)"
                )
            default = nan if argument.default is argument.empty else argument.default
            if name not in _DATA and not _OF_A_NODE.match(name):
                if isinstance(default, bool) or not isinstance(default, Real):
                    continue
                fields.append(Field(name, [float(default)], False, FINITE))
            self._arguments.append(name)
        self.parameters: Sequence[Field] = fields
        self.covariates: Sequence[Field] | None = None if "covariates" in self._arguments else ()

    def check(self, layout: Layout) -> None:
        known = {**layout.named, **layout.slot_names}
        for name in filter(_OF_A_NODE.match, self._arguments):
            if name not in known:
                self._refuse(f"takes {name!r}, which the network lacks", suggestion(name, known))

    def term(self, layout: Layout, n_covariates: int, n_responses: int) -> Term:
        self.check(layout)
        n_context = layout.size + len(self.parameters) + n_covariates + 1
        n_responses *= "response" in self._arguments
        places = self._places(layout, n_covariates, n_responses)
        reads = sorted({at for place in places.values() for at in _listed(place)})
        families: set[str | None] = set()

        def call(values: list[Any]) -> list[Any]:
            given = dict(zip(reads, values, strict=True))
            returned = self._function(**{name: _taken(given, at) for name, at in places.items()})
            families.add(returned.family if isinstance(returned, Distribution) else None)
            return returned.parameters if isinstance(returned, Distribution) else [returned]

        traits: dict[str, Any] = {"needs": self._needs(layout)}
        try:
            program = trace(
                lambda inputs: call([inputs[at] for at in reads]),
                n_context + n_responses,
                layout.dtype,
            )
        except Untraceable as error:
            reason = f"the response function {self.name!r}, which cannot be traced: {error}"
            count = untraced.count_results(call, len(reads), reason, error)
            traits["untraced"] = Untraced(call, reads, count, reason)
            program = _core.Program.selection(layout.dtype, count, range(count))

        if len(families) > 1:
            self._refuse("must return the same kind of thing on every trial")
        if family := families.pop():
            if n_responses:
                self._refuse("returns a distribution, so it cannot also take the response")
            return term_of_family(family, program, n_context, **traits)
        if len(program.outputs) != 1:
            self._refuse(f"must return one log-probability, not {len(program.outputs)} numbers")
        return Term(program, self._cannot_draw, n_context, [FINITE] * n_responses, **traits)

    def _places(
        self, layout: Layout, n_covariates: int, n_responses: int
    ) -> dict[str, int | range]:
        """Where each argument is among a term's inputs. One column of data is a plain number."""
        previous = layout.size + len(self.parameters) + n_covariates
        places: dict[str, int | range] = {
            **{name: place.slots for name, place in layout.named.items()},
            **layout.slot_names,
            **{field.name: layout.size + at for at, field in enumerate(self.parameters)},
            "time_step": 0,
            "covariates": previous - 1
            if n_covariates == 1
            else range(previous - n_covariates, previous),
            "previous_response": previous,
            "response": previous + 1
            if n_responses == 1
            else range(previous + 1, previous + 1 + n_responses),
        }
        return {name: places[name] for name in self._arguments}

    def _needs(self, layout: Layout) -> list[int]:
        """The inputs whose value it reads without asking whether there is one."""
        return [
            node
            for node in layout.inputs
            if f"x_{node}_mean" in self._arguments and f"x_{node}_observed" not in self._arguments
        ]

    def _cannot_draw(self) -> NoReturn:
        self._refuse(
            "returns a log-probability, so it cannot simulate",
            "Return one of fasthgf.distributions instead.",
        )

    def _refuse(self, problem: str, remedy: str = "") -> NoReturn:
        raise ValueError(f"The response function {self.name!r} {problem}. {remedy}".strip())


def _listed(place: int | range) -> Sequence[int]:
    return [place] if isinstance(place, int) else place


def _taken(given: dict[int, Any], place: int | range) -> Any:
    values = [given[at] for at in _listed(place)]
    return values[0] if isinstance(place, int) else namespace(values).stack(values)
