"""Parts that do not learn: users' functions, and the fixed functions of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fasthgf.backends import frozen
from fasthgf.backends.frozen.interface import Affine, Pulled
from fasthgf.checks import Array
from fasthgf.model.deep_network import data
from fasthgf.model.deep_network.layers import scalar
from fasthgf.model.pipeline import setting
from fasthgf.model.pipeline.part import (
    Backward,
    DescentError,
    PCModule,
    call_users,
    users_error,
    users_forward,
)


class EquinoxAdapter(PCModule):
    """A frozen part: `forward_fn(x) -> (y, cache)` and `backward_fn(cache, error) -> input error`.

    The functions may use NumPy or `jax.numpy`. Equinox is not needed.
    """

    def __init__(
        self,
        forward_fn: Callable[[Array], tuple[Array, Any]],
        backward_fn: Callable[[Any, DescentError], DescentError],
    ) -> None:
        for name, function in (("forward_fn", forward_fn), ("backward_fn", backward_fn)):
            if not callable(function):
                raise TypeError(f"{name} must be a function, but is {function!r}.")
        self.forward_fn, self.backward_fn = forward_fn, backward_fn

    def init_state(self) -> Any:
        return ()

    def forward(self, state: Any, x: Array) -> tuple[Array, Any]:
        return users_forward(self, self.forward_fn, x)

    def backward(self, state: Any, cache: Any, error: DescentError) -> Backward:
        name = f"the backward pass of {setting.path(self)}"
        error = call_users(name, self.backward_fn, cache[0], error)
        return users_error(self, error, cache[1]), state, []


class Frozen(EquinoxAdapter):
    """A built-in frozen part. Its cache is the function that pulls an error back."""

    def __init__(self) -> None:
        pass

    def apply(self, x: Array) -> Pulled:
        raise NotImplementedError

    def forward_fn(self, x: Array) -> Pulled:
        return self.apply(setting.floats(x))

    def backward_fn(self, cache: Any, error: DescentError) -> DescentError:
        return cache(setting.floats(error))

    def forward(self, state: Any, x: Array) -> Pulled:
        return self.forward_fn(x)

    def backward(self, state: Any, cache: Any, error: DescentError) -> Backward:
        return self.backward_fn(cache, error), state, []


def constant(argument: str, value: Any, *axes: str) -> Array:
    """A read-only copy of fixed weights, which have these axes."""
    values = data.array(argument, value)
    if values.ndim != len(axes) or not values.size:
        raise ValueError(f"{argument} must be ({', '.join(axes)}), but has shape {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(f"{argument} holds values that are not finite.")
    values = values.astype(np.float32 if values.dtype == np.float32 else np.float64)
    values.flags.writeable = False
    return values


def bias_for(argument: str, bias: Any, outputs: int) -> Array:
    """None, or a value for each output, in any shape."""
    if bias is None:
        return None
    values = constant(argument, np.ravel(data.array(argument, bias)), "outputs")
    if len(values) != outputs:
        raise ValueError(f"{argument} has shape {np.shape(bias)}, but there are {outputs} outputs.")
    return values


def attribute(argument: str, layer: Any, name: str) -> Any:
    if not hasattr(layer, name):
        raise TypeError(
            f"{argument} must have the attribute {name!r}, which {type(layer).__name__} has not."
            " Any object serves, such as an Equinox module or a types.SimpleNamespace."
        )
    return getattr(layer, name)


def weights_of(argument: str, layer: Any) -> tuple[Array, Array]:
    """The weight and the bias, or None, of a linear layer."""
    weight = constant(f"{argument}.weight", attribute(argument, layer, "weight"), "out", "in")
    return weight, bias_for(f"{argument}.bias", getattr(layer, "bias", None), len(weight))


class Gelu(Frozen):
    def __init__(self) -> None:
        pass

    def apply(self, x: Array) -> Pulled:
        return frozen.of(x).gelu(x)


class Linear(Frozen):
    def __init__(self, weight: Array, bias: Array) -> None:
        self.weight = constant("weight", weight, "out", "in")
        self.bias = bias_for("bias", bias, len(self.weight))
        self._affine = Affine(self.weight, np.zeros(()) if bias is None else self.bias)

    def apply(self, x: Array) -> Pulled:
        setting.require_features(self, x, self.weight.shape[1])
        return frozen.of(x).linear(x, self._affine)


class LayerNorm(Frozen):
    def __init__(self, weight: Array, bias: Array, eps: float) -> None:
        self.weight = None if weight is None else constant("weight", weight, "features")
        self.bias = bias_for("bias", bias, np.size(bias if weight is None else weight))
        self.eps = scalar("eps", eps)
        if self.eps < 0:
            raise ValueError(f"eps must be at least 0, but is {eps}.")
        self._affine = Affine(
            np.ones(()) if weight is None else self.weight,
            np.zeros(()) if bias is None else self.bias,
        )

    def apply(self, x: Array) -> Pulled:
        for values in (self.weight, self.bias):
            if values is not None:
                setting.require_features(self, x, len(values))
        return frozen.of(x).layer_norm(x, self._affine, self.eps)


def gelu_adapter() -> EquinoxAdapter:
    """The gelu function, in its tanh form."""
    return Gelu()


def linear_adapter(linear: Any) -> EquinoxAdapter:
    """A frozen copy of anything with a `weight` of shape (out, in), and a `bias` or None."""
    return Linear(*weights_of("linear", linear))


def layer_norm_adapter(layer_norm: Any) -> EquinoxAdapter:
    """Normalises features, with `eps` and frozen copies of `weight` and `bias`, or None."""
    weight, bias = (getattr(layer_norm, name, None) for name in ("weight", "bias"))
    return LayerNorm(weight, bias, attribute("layer_norm", layer_norm, "eps"))
