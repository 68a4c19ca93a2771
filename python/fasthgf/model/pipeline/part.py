"""The base class of parts, and how one part runs another."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from fasthgf.checks import Array, is_traced
from fasthgf.model.pipeline import setting

#: Prediction minus target: the gradient of one row's loss. Parts exchange errors of this sign.
DescentError: TypeAlias = Array
#: Target minus prediction, as errors are inside a network.
ObservedMinusPredicted: TypeAlias = Array

Reports = list[dict[str, Any]]
#: The error at the input, the new state, and a report for each part that learns.
Backward = tuple[DescentError, Any, Reports]


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("fasthgf.")


class PCModule:
    """A part of a pipeline. It describes a computation; what training changes is in its state.

    A subclass defines `__init__` and `init_state()`, and to run, `forward` and `backward`. These
    may use NumPy or `jax.numpy` on either backend, and may call the same methods of other parts.
    """

    #: Whether its class is the package's own, so that nothing it returns needs a check.
    _built_in = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._built_in = _is_ours(cls)
        if "__init__" not in vars(cls) or cls.init_state is PCModule.init_state:
            raise TypeError(
                f"{cls.__name__} must define __init__ and have an init_state method, which returns"
                " () if the part does not learn."
            )

    def init_state(self) -> Any:
        """Arrays and numbers, nested in tuples, lists and dicts."""
        raise NotImplementedError(f"{type(self).__name__} has no init_state method.")

    def forward(self, state: Any, x: Array) -> tuple[Array, Any]:
        """The output, and a cache for `backward`."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method.")

    def backward(self, state: Any, cache: Any, error: DescentError) -> Backward:
        """The input's error, through the weights in `state`; the new state; and report dicts."""
        raise NotImplementedError(f"{type(self).__name__} has no backward method.")


def require_part(argument: str, value: Any) -> Any:
    if not isinstance(value, PCModule):
        hint = "Wrap a network in DeepNetworkAdapter, and a pair of functions in EquinoxAdapter."
        raise TypeError(f"{argument} must be a part (a PCModule), but is {value!r:.80}. {hint}")
    return value


def walk(value: Any, path: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, PCModule]]:
    """Every part in `value` with its path, parents first."""
    if id(value) in above:
        return
    if isinstance(value, PCModule):
        yield path, value
        inside = [(f".{name}", item) for name, item in vars(value).items()]
    elif isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        inside = [(f"[{key!r}]", item) for key, item in items]
    else:
        return
    for step, item in inside:
        yield from walk(item, path + step, (*above, id(value)))


def _for_jax(value: Any) -> Any:
    return sys.modules["jax"].numpy.asarray(value) if type(value) is np.ndarray else value


def call_users(name: str, function: Callable[..., Any], *arguments: Any, at: int = -1) -> Any:
    """Call code that was written for NumPy or for JAX, and works on the array `arguments[at]`."""
    array, given = arguments[at], list(arguments)
    if not is_traced(array):
        given[at] = np.array(array)  # On JAX, `x *= 2` changes nobody else's array.
    try:
        try:
            return function(*given)
        except AttributeError as error:
            if not isinstance(error.obj, np.ndarray) or "jax" not in sys.modules:
                raise
        # It wants what only JAX's arrays have, such as `.at`. Networks keep their own arrays.
        given[at] = array
        tree = sys.modules["jax"].tree
        return function(*tree.map(_for_jax, given, is_leaf=lambda value: _is_ours(type(value))))
    except Exception as error:
        error.add_note(f"This was in {name}, on an array of shape {np.shape(array)}.")
        raise


def _require_tuple(result: Any, length: int, name: str, shown: str) -> Any:
    if not isinstance(result, tuple | list) or len(result) != length:
        raise TypeError(f"{name} must return {shown}, but returns {type(result).__name__}.")
    return result


def users_forward(
    part: PCModule, function: Callable[..., Any], *arguments: Any
) -> tuple[Array, Any]:
    name = f"the forward pass of {setting.path(part)}"
    y, cache = _require_tuple(call_users(name, function, *arguments), 2, name, "(output, cache)")
    x, y = arguments[-1], setting.namespace(y).asarray(y)
    # Ids have no error of their own shape.
    shape = x.shape if x.dtype.kind == "f" else None
    return setting.floats(y) if y.dtype.kind == "f" else y, (cache, shape)


def users_error(part: PCModule, error: Any, shape: tuple[int, ...] | None) -> DescentError:
    """Check what a user's backward pass returned for an input of this shape."""
    if shape is None:
        return error
    if error is None or np.shape(error) != shape:
        raise ValueError(
            f"The backward pass of {setting.path(part)} must return an error shaped like its input,"
            f" {shape}, but returns {None if error is None else np.shape(error)}."
        )
    return setting.floats(error)


def forward(part: PCModule, state: Any, x: Array) -> tuple[Array, Any]:
    """Run a part forward. Its cache goes to `backward` here."""
    return part.forward(state, x) if part._built_in else users_forward(part, part.forward, state, x)


def backward(part: PCModule, state: Any, cache: Any, error: DescentError) -> Backward:
    if part._built_in:
        return part.backward(state, cache, error)
    name = f"the backward pass of {setting.path(part)}"
    result = call_users(name, part.backward, state, cache[0], error)
    error, state, reports = _require_tuple(result, 3, name, "(input error, new state, reports)")
    reports = [reports] if isinstance(reports, dict) and reports else reports or ()
    named = [{"part": setting.path(part), **report} for report in reports]
    return users_error(part, error, cache[1]), state, named
