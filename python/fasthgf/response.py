"""Response functions for `Network.surprise`. Each returns a surprise per trial.

The term of a missing input, or of a response that is NaN, is 0. One whose beliefs are invalid
is infinite.
"""

from typing import Any

from fasthgf.checks import Array, is_traced, namespace, numbers
from fasthgf.fields import FINITE, FLAG
from fasthgf.math import binary_surprise, gaussian_surprise, sigmoid_inverse_temperature
from fasthgf.model.kinds import BINARY, CONTINUOUS, kind_of
from fasthgf.model.surprise import counted, node_surprise, observation
from fasthgf.model.trials import per_trial, row_number
from fasthgf.typing import Filtered, recorded


def _require_kind(hgf: Filtered, node: int, node_type: int) -> None:
    if node >= len(hgf.edges) or hgf.edges[node].node_type != node_type:
        found = (
            f"is {kind_of(hgf.edges[node].node_type).name}"
            if node < len(hgf.edges)
            else "does not exist"
        )
        raise ValueError(
            f"This response function needs node {node} to be {kind_of(node_type).name}, but it "
            f"{found}."
        )


def first_level_binary_surprise(
    hgf: Filtered, response_function_inputs: Any = None, response_function_parameters: Any = None
) -> Array:
    """The surprise of the binary inputs, added up."""
    for node in hgf.input_idxs:
        _require_kind(hgf, node, BINARY)
    return sum(node_surprise(hgf, node) for node in hgf.input_idxs)


def first_level_gaussian_surprise(
    hgf: Filtered, response_function_inputs: Any = None, response_function_parameters: Any = None
) -> Array:
    """The surprise of input 0 under the prediction of node 1, without the input's noise."""
    for node in (0, 1):
        _require_kind(hgf, node, CONTINUOUS)
    trajectories = recorded(hgf)
    (mean, counts), parent = observation(trajectories[0]), trajectories[1]
    return counted(
        gaussian_surprise(mean, parent["expected_mean"], parent["expected_precision"]), counts
    )


def total_gaussian_surprise(
    hgf: Filtered, response_function_inputs: Any = None, response_function_parameters: Any = None
) -> Array:
    """The surprise of every continuous node, added up."""
    nodes = [node for node, lists in enumerate(hgf.edges) if lists.node_type == CONTINUOUS]
    if not nodes:
        raise ValueError("This response function needs a continuous-state node, but there is none.")
    return sum(node_surprise(hgf, node) for node in nodes)


def binary_softmax(
    hgf: Filtered, response_function_inputs: Any, response_function_parameters: Any = None
) -> Array:
    """The surprise of the choices `response_function_inputs` under the prediction of node 0."""
    return _choice_surprise(hgf, response_function_inputs, None)


def binary_softmax_inverse_temperature(
    hgf: Filtered, response_function_inputs: Any, response_function_parameters: Any = 1.0
) -> Array:
    """The same, at the inverse temperature `response_function_parameters`."""
    temperature = numbers("response_function_parameters", response_function_parameters)
    if not is_traced(temperature) and not FINITE.holds(temperature).all():
        raise ValueError(
            "response_function_parameters must be the inverse temperature, but is "
            f"{response_function_parameters!r}."
        )
    if temperature.size == 1:
        temperature = temperature.reshape(())
    else:
        trials = len(recorded(hgf)[-1]["time_step"])
        temperature = _column("response_function_parameters", temperature, trials)
    return _choice_surprise(hgf, response_function_inputs, temperature)


def _column(argument: str, values: Any, trials: int) -> Array:
    table = per_trial(argument, values, trials)
    if table.shape[1] != 1:
        raise ValueError(f"{argument} must hold one number per trial, but has shape {table.shape}.")
    return table[:, 0]


def _choice_surprise(hgf: Filtered, responses: Any, temperature: Array | None) -> Array:
    _require_kind(hgf, 0, BINARY)
    beliefs, argument = recorded(hgf)[0], "response_function_inputs"
    probability = beliefs["expected_mean"]
    choices = _column(argument, responses, len(probability))
    xp = namespace(choices)
    FLAG.require(argument, choices, row_number, xp.isnan(choices))
    if temperature is not None:
        probability = sigmoid_inverse_temperature(probability, temperature)
    counts = ~xp.isnan(choices)
    return counted(binary_surprise(xp.nan_to_num(choices), probability), counts)
