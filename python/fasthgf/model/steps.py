"""A trial as a sequence of steps, some built in and some the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from fasthgf.checks import Array, is_traced, namespace, numbers, one_of, whole_number
from fasthgf.model.clustering import propose_cluster
from fasthgf.model.layout import Layout, Settings
from fasthgf.model.wiring import Wiring, copied
from fasthgf.typing import Attributes, Edges, UpdateSequence
from fasthgf.typing import Sequence as Steps

#: The values and whether they were observed, each with an entry per input; the time step; a key.
Inputs = tuple[Any, Any, Any, Any]

OBSERVATIONS = ("external", "generative", "deprived")
_DRAW_STREAM = 0x5EED


@dataclass(frozen=True, repr=False)
class BuiltInStep:
    """A node's "prediction", "posterior", "errors" or "finish", under a network's options."""

    name: str
    settings: Settings

    def __call__(self, attributes: Attributes, node_idx: int, edges: Edges) -> Attributes:
        return _built_in(self.settings, ((node_idx, self.name),), attributes, edges)

    @property
    def __name__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<built-in {self.name}>"


def derive(layout: Layout) -> UpdateSequence:
    """The built-in steps of a network, less those that do nothing."""

    def entries(steps: list[tuple[int, str]]) -> Steps:
        active = [step for step in steps if layout.graph.steps([step])[1]]
        return tuple((node, BuiltInStep(name, layout.settings)) for node, name in active)

    def make() -> UpdateSequence:
        proposals = tuple((node, propose_cluster) for node in layout.clustering)
        return UpdateSequence(
            entries(layout.graph.prediction_steps()),
            proposals + entries(layout.graph.update_steps()),
        )

    return layout.memo.get("sequence", make)


def checked(argument: str, sequence: Any, n_nodes: int | None = None) -> UpdateSequence:
    """`sequence` with tuples in every slot, or `None` where it has that."""
    if not isinstance(sequence, UpdateSequence):
        raise TypeError(
            f"{argument} must be a fasthgf.typing.UpdateSequence, as get_network() returns, "
            f"but is a {type(sequence).__name__}."
        )
    return UpdateSequence._make(
        None if steps is None else _checked_steps(slot, steps, n_nodes)
        for slot, steps in sequence._asdict().items()
    )


def _checked_steps(slot: str, steps: Any, n_nodes: int | None) -> Steps:
    pairs = []
    for entry in steps if isinstance(steps, tuple | list) else [steps]:
        if not (isinstance(entry, tuple | list) and len(entry) == 2 and callable(entry[1])):
            raise TypeError(
                f"{slot} must be a tuple of (node_idx, function) pairs, as in ((0, step),), "
                f"but holds {entry!r}."
            )
        node = whole_number(f"The node of a step in {slot}", entry[0], minimum=-1)
        if n_nodes is not None and node >= n_nodes:
            raise ValueError(f"{slot} has a step for node {node}, but there are {n_nodes} nodes.")
        pairs.append((node, entry[1]))
    return tuple(pairs)


def functions_in(sequence: UpdateSequence) -> list[Any]:
    return [function for steps in sequence for _, function in steps or ()]


def with_settings(sequence: UpdateSequence, old: Settings, new: Settings) -> UpdateSequence:
    """`sequence` with the built-in steps that had the `old` options given the `new` ones."""

    def moved(step: Any) -> Any:
        matches = isinstance(step, BuiltInStep) and step.settings == old
        return BuiltInStep(step.name, new) if matches else step

    return UpdateSequence._make(
        steps and tuple((node, moved(step)) for node, step in steps) for steps in sequence
    )


def trial(
    wiring: Wiring,
    sequence: UpdateSequence,
    input_idxs: Sequence[int],
    attributes: Attributes,
    inputs: Inputs,
    observations: str = "external",
) -> Attributes:
    """The attributes after one trial. Those given stay as they are."""
    attributes, edges = predicted(wiring, sequence, attributes, inputs[0], inputs[2]), wiring.edges
    for node, action in sequence.action_steps or ():
        returned = action(attributes=attributes, inputs=inputs, node_idx=node)
        if not isinstance(returned, tuple) or len(returned) != 2 or len(returned[1]) != 4:
            raise TypeError(
                f"The action step {_name(action)} must return "
                "(attributes, (values, observed, time_step, rng_key))."
            )
        attributes, inputs = returned
    if one_of("observations", observations, OBSERVATIONS) == "generative":
        observed = [1] * len(input_idxs) if inputs[1] is None else inputs[1]
        drawn = _draw(wiring, attributes, inputs[3])
        inputs = [drawn[node] for node in input_idxs], observed, *inputs[2:]
    if observations != "deprived":
        attributes = _observe(wiring, input_idxs, attributes, *inputs[:2])
    attributes = _run(sequence.update_steps, attributes, edges)
    return _run(sequence.post_update_steps, attributes, edges)


def predicted(
    wiring: Wiring, sequence: UpdateSequence, attributes: Attributes, values: Any, time_step: Any
) -> Attributes:
    """The attributes after the first half of a trial. Those given stay as they are."""
    attributes, edges = copied(attributes), wiring.edges
    attributes[-1]["time_step"] = _scalar("time_step", time_step)
    attributes = _run(sequence.pre_prediction_steps, attributes, edges, values_tuple=values)
    return _run(sequence.prediction_steps, attributes, edges)


def _run(steps: Steps | None, attributes: Attributes, edges: Edges, **more: Any) -> Attributes:
    def family(entry: tuple[int, Any]) -> tuple[Settings, bool] | None:
        step = entry[1]
        return (step.settings, step.name == "prediction") if isinstance(step, BuiltInStep) else None

    # Built-in steps that follow each other are one program, and so share their work.
    for built_in, entries in groupby(steps or (), family):
        if built_in:
            named = tuple((node, step.__name__) for node, step in entries)
            attributes = _built_in(built_in[0], named, attributes, edges)
            continue
        for node, step in entries:
            attributes = step(attributes=attributes, node_idx=node, edges=edges, **more)
            if not isinstance(attributes, dict):
                raise TypeError(
                    f"The step {_name(step)} must return the attributes, "
                    f"but returned a {type(attributes).__name__}."
                )
    return attributes


def _built_in(
    settings: Settings, steps: tuple[tuple[int, str], ...], attributes: Attributes, edges: Edges
) -> Attributes:
    wiring = Wiring.of(edges, settings.under_jax() if is_traced(attributes) else settings)
    program, slots = wiring.layout.memo.get(steps, lambda: wiring.layout.graph.steps(steps))
    side = "parents" if steps[0][1] == "prediction" else "children"
    return wiring.written(attributes, slots, wiring.evaluate(program, attributes, side=side))


def _draw(wiring: Wiring, attributes: Attributes, key: Any) -> dict[int, list[Array]]:
    """The values of every input, drawn from its prediction."""
    import jax

    if key is None:
        raise ValueError("observations='generative' needs a JAX key as the last of the inputs.")
    layout = wiring.layout
    program = layout.memo.get("draw", layout.graph.draw)
    # Action steps use the same key, and must not share its numbers.
    own_key = jax.random.fold_in(key, _DRAW_STREAM)
    uniforms = 1 - jax.random.uniform(own_key, (program.n_inputs - layout.size,))
    values = iter(wiring.evaluate(program, attributes, list(uniforms)))
    return {node: [next(values) for _ in layout.kinds[node].support] for node in layout.inputs}


def require_entry_per_input(input_idxs: Sequence[int], values: Any, observed: Any) -> None:
    for name, entries in ("values", values), ("observed", observed):
        if (
            not hasattr(entries, "__len__")
            or getattr(entries, "ndim", 1) == 0
            or len(entries) != len(input_idxs)
        ):
            raise ValueError(
                f"The {name} of a trial must have an entry for each of the inputs "
                f"{tuple(input_idxs)}, but are {entries!r:.80}."
            )


def _observe(
    wiring: Wiring, input_idxs: Sequence[int], attributes: Attributes, values: Any, observed: Any
) -> Attributes:
    layout = wiring.layout
    require_entry_per_input(input_idxs, values, observed)
    given = dict(zip(input_idxs, zip(values, observed, strict=True), strict=True))
    for node in layout.inputs:
        support = layout.kinds[node].support
        value, flag = given.get(node, ([None] * len(support), 0.0))
        value = numbers(f"The value of input {node}", value).reshape(-1)
        if len(value) != len(support):
            raise ValueError(
                f"Input {node} takes {len(support)} value(s) a trial, but got {len(value)}."
            )
        flag = _scalar(f"observed of input {node}", flag)
        present = (flag != 0) & ~namespace(value).isnan(value).any()
        for domain, cell in zip(support, value, strict=True):
            domain.require(
                f"The value of input {node}", cell[None], lambda _: "this trial", ~present
            )
        program, slots = layout.memo.get(
            ("observation", node), partial(layout.graph.observation, node)
        )
        results = wiring.evaluate(program, attributes, [*value, 1.0 * present])
        attributes = wiring.written(attributes, slots, results)
    return attributes


def _scalar(argument: str, value: Any) -> Array:
    array = numbers(argument, value)
    if array.size != 1:
        raise ValueError(f"{argument} must be one number, but has shape {array.shape}.")
    return array.reshape(())[()]


def _name(function: Any) -> str:
    return repr(getattr(function, "__name__", function))
