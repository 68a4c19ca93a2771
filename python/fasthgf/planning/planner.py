"""The value of each action: its options, the search, and the result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fasthgf import _core, backends
from fasthgf.caching import Memo
from fasthgf.checks import Array, is_traced, namespace, one_of, whole_number
from fasthgf.fields import FINITE, UNIT, Domain, Field
from fasthgf.model.layout import Layout, lower
from fasthgf.model.network import Network
from fasthgf.model.online import TIME_STEP
from fasthgf.model.sampling import seed_of
from fasthgf.planning.actions import Action, Utility, lowered, require_function
from fasthgf.planning.rollouts import Rollouts, Score
from fasthgf.progress import Progress

Select = Callable[[Array, "np.random.Generator"], Any]

_UP_TO_INFINITY = Domain(0.0, math.inf, False, "at least 0")
#: In the order in which the core takes them, before the rewards.
PREFERENCES = (
    Field("choice_precision", [math.inf], False, _UP_TO_INFINITY),
    Field("information_weight", [0.0], False, FINITE),
    Field("discount", [1.0], False, UNIT),
)
_PRUNE = Field("prune", [0.0], False, UNIT)
_MARGIN = Field("prune_margin", [math.inf], False, _UP_TO_INFINITY)
#: The points with which a trajectory values its next step.
_ROLLOUT_POINTS = 5
#: The points of a search that is repeated on every trial, or recorded as one program.
FORMULA_POINTS = 15
#: Values that differ by less than this fraction differ by rounding, and are tied.
_TIE = 1e-12
_LARGEST = 2**62
_STREAM = 0xA6E47


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """What planning found. Each array has an entry per action."""

    #: The expected discounted total of taking the action now, and choosing again at each step.
    values: Array
    #: The softmax of `choice_precision` times the values.
    probabilities: Array
    #: The reward plus the expected utility of the first step.
    expected_utility: Array
    #: What the first step is expected to teach, in nats.
    information_gain: Array
    #: Of values from rollouts; 0 for a search.
    standard_errors: Array
    #: The one selected; `None` inside a JAX transformation.
    action: int | None
    names: tuple[str, ...]

    def __repr__(self) -> str:
        if self.action is None:
            return f"Plan(values={self.values})"
        width = max(len("action"), *map(len, self.names))
        lines = [f"{'action':{width}}        value  probability      utility  information"]
        columns = self.values, self.probabilities, self.expected_utility, self.information_gain
        for at, (name, *cells) in enumerate(zip(self.names, *columns, strict=True)):
            row = "".join(f"{cell:13.6f}" for cell in cells)
            lines.append(f"{name:{width}}{row}{'  <- selected' * (at == self.action)}")
        return "\n".join(lines)


class Tree(NamedTuple):
    """The shape of a search, as the core's `plan::Tree` describes."""

    horizon: int
    points: int
    curious: bool
    softmax: bool
    least_probability: float
    margin: float


class Planner:
    """The checked arguments of `plan`, ready for any beliefs."""

    def __init__(
        self,
        actions: Sequence[Action],
        horizon: int = 1,
        *,
        utility: Utility | None = None,
        information_weight: float = 0.0,
        discount: float = 1.0,
        choice_precision: float = math.inf,
        backup: str = "best",
        prune: float = 0.0,
        prune_margin: float = math.inf,
        quadrature_points: int | None = None,
        time_step: float = 1.0,
        rollouts: int | None = None,
        score: Score | None = None,
        select: Select | None = None,
        seed: Any = None,
    ) -> None:
        self.actions = tuple(actions) if hasattr(actions, "__iter__") else ()
        if not self.actions or not all(isinstance(action, Action) for action in self.actions):
            error = TypeError if self.actions or not hasattr(actions, "__iter__") else ValueError
            raise error(f"actions must be a list of one or more Action, but is {actions!r:.80}.")
        for name, function in ("utility", utility), ("score", score), ("select", select):
            require_function(name, function)
        self.utility, self.score, self.select = utility, score, select
        self.rollouts = None if rollouts is None else whole_number("rollouts", rollouts, 1)
        self.reseed(seed)

        fields = (*PREFERENCES, TIME_STEP, _PRUNE, _MARGIN)
        given = choice_precision, information_weight, discount, time_step, prune, prune_margin
        *preferences, self.time_step, prune, prune_margin = (
            field.elements(value, "the plan")[0] for field, value in zip(fields, given, strict=True)
        )
        self.preferences = [*preferences, *(action.reward for action in self.actions)]
        self.backup = one_of("backup", backup, ("best", "softmax"))
        self.points = quadrature_points
        if quadrature_points is not None:
            self.points = min(whole_number("quadrature_points", quadrature_points, 2), _LARGEST)
        self.tree = Tree(
            horizon=min(whole_number("horizon", horizon, 1), _LARGEST),
            points=self.points or _ROLLOUT_POINTS,
            curious=is_traced(preferences[1]) or preferences[1] != 0,
            softmax=backup == "softmax" and not _is_infinite(preferences[0]),
            least_probability=prune,
            margin=prune_margin,
        )
        if score is not None and rollouts is None:
            raise ValueError(
                "score values sampled trajectories. Ask for some, as with rollouts=1000."
            )
        if rollouts is not None and (prune > 0 or prune_margin < math.inf):
            raise ValueError("Rollouts grow no tree to prune. Leave out prune and prune_margin.")
        self._memo = Memo()

    @cached_property
    def generator(self) -> "np.random.Generator":
        """Apart from the stream of an environment that has the same seed."""
        return np.random.default_rng(None if self.seed is None else [self.seed, _STREAM])

    @cached_property
    def _luck(self) -> "np.random.Generator":
        """For rollouts, whose values repeat even without a seed."""
        return np.random.default_rng([0, _STREAM]) if self.seed is None else self.generator

    def reseed(self, seed: Any) -> None:
        self.seed = None if seed is None else seed_of("seed", seed)
        for stream in "generator", "_luck":
            self.__dict__.pop(stream, None)

    def core(self, layout: Layout) -> _core.Planner:
        return self._memo.get(layout, lambda: lowered(self.actions, self.utility, layout))

    def __call__(self, network: Network) -> Plan:
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, but is a {type(network).__name__}.")
        start = network.snapshot(resume=True)
        layout, numbers = start.layout, [self.time_step, *start.values[1:], *self.preferences]
        names = tuple(str(action.name or at) for at, action in enumerate(self.actions))
        if start.traced or is_traced(self.time_step, self.preferences):
            backends.choose(network.backend, "JAX tracers")
            values, utility, gain = self._traced(start.under_jax().layout, numbers)
            errors = np.zeros(len(names))
            return Plan(values, self._probabilities(values), utility, gain, errors, None, names)
        _require_numbers(layout, start.values)
        if layout.dtype != "float64":
            layout = lower(layout.edges, layout.settings._replace(dtype="float64"))
        appraise = self._sampled if self.rollouts else self._searched
        values, utility, gain, errors = appraise(layout, numbers, backends.choose(network.backend))
        if not (finite := np.isfinite(values)).all():
            raise ValueError(
                f"The value of action {finite.argmin()} is {values[finite.argmin()]}: a utility "
                "is not finite, or the beliefs become invalid on the way. Check the utility, or "
                "try a lower tonic_volatility."
            )
        probabilities = self._probabilities(values)
        action = self._selected(values, probabilities)
        return Plan(values, probabilities, utility, gain, errors, action, names)

    def _searched(self, layout: Layout, numbers: list[float], backend: str) -> Array:
        core, tree, evaluate = self.core(layout), self.tree, None
        if self.points is None:
            tree = tree._replace(points=core.usual_points(tree))
        if backend == "jax":
            backends.load("jax")
            from fasthgf.backends.jax import blocks

            evaluate = blocks.evaluate
        with Progress("Planning", int(min(core.size(tree), 1e9)), "branch") as progress:
            found = core.search(numbers, tree, evaluate, progress)
        return np.array([*zip(*found, strict=True), [0.0] * len(found)])

    def _sampled(self, layout: Layout, numbers: list[float], backend: str) -> Array:
        core, record = self.core(layout), self.score is not None
        step = self.tree._replace(horizon=1)
        scan = layout.memo.get((core, step, record), lambda: core.rollouts(step, record))
        rollouts = Rollouts(scan, len(self.actions), self.tree.horizon, self.rollouts or 1)
        return rollouts.appraise(numbers, int(self._luck.integers(2**63)), backend, self.score)

    def _traced(self, layout: Layout, numbers: list[Any]) -> Array:
        from fasthgf.backends.jax.blocks import evaluate_once

        if self.rollouts or self.select:
            raise ValueError("Inside a JAX transformation, plan takes neither rollouts nor select.")
        core, tree = self.core(layout), self.formula_tree()
        program = layout.memo.get((core, tree), lambda: core.unrolled(tree))
        return evaluate_once(program, numbers).reshape(-1, 3).T

    def formula_tree(self) -> Tree:
        """The tree for a search that is recorded as one program."""
        return self.tree._replace(points=self.points or FORMULA_POINTS)

    def _probabilities(self, values: Array) -> Array:
        xp, precision, best = namespace(values), self.preferences[0], values.max()
        if _is_infinite(precision):
            odds = 1.0 * (values >= best - _TIE * abs(best))
        else:
            odds = xp.exp(precision * (values - best))
        return odds / odds.sum()

    def _selected(self, values: Array, probabilities: Array) -> int:
        if self.select is None:
            if probabilities.max() == 1:
                return int(probabilities.argmax())
            return int(self.generator.choice(len(values), p=probabilities))
        action = whole_number("The result of select", self.select(values.copy(), self.generator))
        if action >= len(values):
            raise ValueError(f"select returned {action}, but there are {len(values)} actions.")
        return action


def _require_numbers(layout: Layout, values: list[float]) -> None:
    if not math.isnan(sum(values)):
        return
    for node, _, key, _, slots in layout.places:
        if any(layout.matters[slot] and math.isnan(values[slot]) for slot in slots):
            raise ValueError(
                f"The beliefs are invalid: {key} of node {node} is NaN. See network.divergence, "
                "and run the network again, such as with a lower tonic_volatility."
            )


def _is_infinite(precision: Any) -> bool:
    return type(precision) is float and precision == math.inf


def plan(network: Network, actions: Sequence[Action], horizon: int = 1, **options: Any) -> Plan:
    """Value each action by looking `horizon` steps ahead. The network stays as it is.

    For every action and outcome, a copy of the beliefs is updated and the choice is made again;
    the values are averaged back. The beliefs are `last_attributes`, or `attributes` before any run.

    Args:
        network: The beliefs. It also decides the backend.
        actions: What can be done at each step.
        horizon: The number of steps, this one included.
        **options: Any of the following.

    Keyword Args:
        utility: A function of the outcome, for the actions that have none of their own.
        information_weight: What a nat of information gain is worth; by default 0.
        discount: The worth of each step relative to the one before; by default 1.
        choice_precision: The inverse temperature of choices; by default infinite.
        backup: Whether later choices are the "best" (default), or follow the "softmax".
        prune: Do not search past beliefs that are reached with a lower probability.
        prune_margin: Do not search past later actions whose first step is so much below the best.
        quadrature_points: Branches per continuous dimension of an outcome; by default from 4,097
            in a small tree down to 7.
        time_step: The time between steps; by default 1.
        rollouts: Sample so many trajectories per action, and do not search.
        score: With rollouts, a function from a `Trajectory` to its value.
        select: A function from the values and a NumPy generator to the index of an action.
        seed: Fixes the rollouts and the selection. Without one, only the selection varies.
    """
    return Planner(actions, horizon, **options)(network)
