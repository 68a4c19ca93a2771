"""Response models: from a trial's beliefs to the probability of what a participant did."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import isnan, nan
from typing import Any, NamedTuple

from fasthgf import _core
from fasthgf.caching import Memo
from fasthgf.inference.own_response import OwnFunction
from fasthgf.inference.terms import BuiltIn, Chooser, Chosen, Part, Term, Untraced, if_number
from fasthgf.inference.untraced import Completion
from fasthgf.model.layout import Layout
from fasthgf.priors import Prior
from fasthgf.tracing import symbol
from fasthgf.tracing.symbol import Scalar, Symbol


class ResponseModel:
    """One response model, or several that score a column of responses each."""

    def __init__(self, response: Any) -> None:
        if isinstance(response, Mapping):
            labelled = [(f"{label}_", given) for label, given in response.items()]
        else:
            several = isinstance(response, list | tuple)
            labelled = [("", given) for given in (response if several else [response])]
        if not labelled:
            raise ValueError("response lists no response model. To score the inputs, give None.")
        self.parts = [_part(given) for _, given in labelled]
        names = [part.name for part in self.parts]
        self.name = names[0] if len(names) == 1 else names
        prefixed = [(prefix, part) for (prefix, _), part in zip(labelled, self.parts, strict=True)]
        self.parameters = [
            field._replace(name=prefix + field.name)
            for prefix, part in prefixed
            for field in part.parameters
        ]
        #: The Matlab toolbox's priors, for the parameters that it leaves free.
        self.default_priors: dict[str, Prior] = {
            prefix + name: prior
            for prefix, part in prefixed
            for name, prior in part.default_priors.items()
        }
        self.reads_covariates = any(
            part.covariates is None or part.covariates for part in self.parts
        )
        own = [field.name for field in self.parameters]
        for name in (name for name in own if own.count(name) > 1):
            raise ValueError(
                f"Two response models have a parameter {name!r}. Label them, as in "
                f"response={{'a': ..., 'b': ...}}, to get 'a_{name}' and 'b_{name}'."
            )
        self._memo = Memo(8)

    def check(self, layout: Layout) -> None:
        for part in self.parts:
            part.check(layout)

    def readouts(self, layout: Layout, n_covariates: int, n_responses: int) -> "Readouts":
        """For data with so many columns of each."""
        return self._memo.get(
            (layout, n_covariates, n_responses),
            lambda: self._readouts(layout, n_covariates, n_responses),
        )

    def _readouts(self, layout: Layout, n_covariates: int, n_responses: int) -> "Readouts":
        placed, parameter, response, column = [], layout.size, 0, 0
        for part, covariates in zip(self.parts, self._shared_out(n_covariates), strict=True):
            offered = max(n_responses, 1) if len(self.parts) == 1 else 1
            term = part.term(layout, len(covariates), offered)
            parameters = range(parameter, parameter + len(part.parameters))
            responses = range(response, response + len(term.support))
            width = len(covariates) + term.reads_previous + len(responses)
            columns = range(column, column + width)
            placed.append(Placed(part, term, parameters, covariates, responses, columns))
            parameter, response, column = parameters.stop, responses.stop, columns.stop
        return Readouts(layout, placed)

    def _shared_out(self, count: int) -> list[Sequence[int | float]]:
        """Each part's covariates. Built-in models take theirs in turn, and functions the rest."""
        fields = [field for part in self.parts for field in part.covariates or ()]
        required = [field for field in fields if isnan(field.default[0])]
        takes_rest = any(part.covariates is None for part in self.parts)
        if not (count > len(fields) if takes_rest else count in (len(fields), len(required))):
            wanted = [field.name for field in fields] + ["your function's own"] * takes_rest
            raise ValueError(
                f"response={self.name!r} reads these columns of covariates: {', '.join(wanted)}. "
                f"The data have {count}."
                if wanted
                else f"response={self.name!r} reads no covariates. Leave them out."
            )
        columns = iter(range(count))
        return [
            range(len(fields), count)
            if part.covariates is None
            else [
                next(columns) if count >= len(fields) or field in required else field.default[0]
                for field in part.covariates
            ]
            for part in self.parts
        ]


def _part(given: Any) -> Part:
    if given is None or isinstance(given, str):
        return BuiltIn(given)
    if isinstance(given, Chooser):
        return Chosen(given)
    if not callable(given):
        raise TypeError(
            f"response must be a name, None, a function, an Agent or a list, not {given!r}."
        )
    return OwnFunction(given)


class Placed(NamedTuple):
    """A term, and where it finds what it reads."""

    part: Part
    term: Term
    #: Among the inputs of a readout.
    parameters: range
    #: Each a column of the user's covariates (an int), or the value that stands in (a float).
    covariates: Sequence[int | float]
    #: Among the user's responses.
    responses: range
    #: Among the readout's columns: its covariates, the previous response if read, its responses.
    columns: range

    @property
    def previous(self) -> int | None:
        return self.columns.start + len(self.covariates) if self.term.reads_previous else None


class Readout(NamedTuple):
    """A program, whether it reads the slots from which a trial starts, and what JAX must add."""

    program: _core.Program
    starts: bool = False
    completion: Completion | None = None


class Readouts:
    """The terms of a response model, joined into readouts for scans.

    A readout reads the slots, the parameters and the terms' columns, in which a response is NaN on
    a trial that does not count. Draws go on to read uniform numbers. If `starts`, the slots from
    which the trial started come last.
    """

    def __init__(self, layout: Layout, placed: list[Placed]) -> None:
        self.layout, self.placed = layout, placed
        self.starts = any(one.term.at_start for one in placed)
        #: What only JAX can do, if anything.
        self.needs_jax = next(
            (one.term.untraced.reason for one in placed if one.term.untraced), None
        )
        self.n_responses, self.n_columns = placed[-1].responses.stop, placed[-1].columns.stop
        self._first_column = placed[-1].parameters.stop

    @cached_property
    def score(self) -> Readout:
        """A trial's log-probability."""
        return self._scores(1)

    @cached_property
    def pointwise(self) -> Readout:
        """`score` twice, to be summed and to be emitted."""
        return self._scores(2)

    @cached_property
    def draws(self) -> list[_core.Program]:
        """Each term's own."""
        return [one.term.draw() for one in self.placed]

    @cached_property
    def n_uniforms(self) -> list[int]:
        """For each term. Its `score` reads one response where its draw reads these."""
        pairs = zip(self.placed, self.draws, strict=True)
        return [draw.n_inputs - one.term.score.n_inputs + 1 for one, draw in pairs]

    @cached_property
    def draw(self) -> Readout:
        """Each term's draws in turn."""
        inputs, stages = self._inputs(sum(self.n_uniforms)), []
        unused, outputs = iter(inputs[self._first_column + self.n_columns :]), list[Scalar]()
        for one, draw, count in zip(self.placed, self.draws, self.n_uniforms, strict=True):
            uniforms, due = [next(unused) for _ in range(count)], self._responses(one, inputs)
            if one.term.untraced:
                stages.append((len(outputs), one.term.untraced, draw))
                outputs += [*self._handed_over(one, one.term.untraced, inputs), *uniforms]
            else:
                drawn = symbol.inline(draw, [*self._context(one, inputs), *uniforms])
                outputs += [if_number(sum(due), value, nan) for value in drawn]
        count = sum(len(draw.outputs) for draw in self.draws)
        return self._readout(inputs, outputs, Completion(tuple(stages), 0, count))

    def _scores(self, copies: int) -> Readout:
        inputs, stages, handed = self._inputs(0), [], list[Scalar]()
        total: Scalar = 0.0
        for one in self.placed:
            responses, score = self._responses(one, inputs), one.term.score
            counts = self._counts(one, inputs)
            safe = [if_number(counts, value, 0.0) for value in responses]
            if one.term.untraced:
                stages.append((copies + len(handed), one.term.untraced, score))
                handed += self._handed_over(one, one.term.untraced, inputs)
                handed += safe[: score.n_inputs - one.term.untraced.n_results]
            else:
                (value,) = symbol.inline(score, [*self._context(one, inputs), *safe, 0.0])
                total = if_number(counts, value, 0.0) + total
        outputs = [total] * copies + handed
        return self._readout(inputs, outputs, Completion(tuple(stages), copies, copies))

    def _inputs(self, extra: int) -> list[Symbol]:
        return symbol.inputs(
            self._first_column + self.n_columns + extra + self.layout.size * self.starts
        )

    def _readout(
        self, inputs: list[Symbol], outputs: Sequence[Scalar], completion: Completion
    ) -> Readout:
        program = symbol.assemble(self.layout.dtype, len(inputs), outputs)
        return Readout(program, self.starts, completion if completion.stages else None)

    def _responses(self, one: Placed, inputs: list[Symbol]) -> list[Symbol]:
        end = self._first_column + one.columns.stop
        return inputs[end - len(one.responses) : end]

    def _context(self, one: Placed, inputs: list[Symbol]) -> list[Scalar]:
        size, columns = self.layout.size, inputs[self._first_column :]
        return [
            *(inputs[-size:] if one.term.at_start else inputs[:size]),
            *(inputs[at] for at in one.parameters),
            *columns[one.columns.start :][: len(one.covariates)],
            nan if one.previous is None else columns[one.previous],
        ]

    def _counts(self, one: Placed, inputs: list[Symbol]) -> Scalar:
        """NaN unless the trial counts. A missing input has blanked any responses."""
        flags = [inputs[self.layout.slot_names[f"x_{node}_observed"]] for node in one.term.needs]
        missing = [Symbol("select_lt", 0.0, flag, 0.0, nan) for flag in flags]
        return sum(self._responses(one, inputs) or missing)

    def _handed_over(self, one: Placed, untraced: Untraced, inputs: list[Symbol]) -> list[Scalar]:
        readable = [*self._context(one, inputs), *self._responses(one, inputs)]
        return [self._counts(one, inputs), *(readable[at] for at in untraced.reads)]
