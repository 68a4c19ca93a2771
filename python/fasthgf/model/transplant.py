"""Deep networks that compute the same function as a layer of another library.

Layers are read by attribute, so Equinox modules serve, as does any object with a `weight` and a
`bias`. `leaf_kwargs` go to the output's `add_layer`, `layer_kwargs` to that of the other layers,
and `network_kwargs` to the constructor. There is a bias column exactly where the source has a bias.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fasthgf.checks import Array
from fasthgf.model.deep_network import DeepNetwork
from fasthgf.model.deep_network.couplings import CouplingFn
from fasthgf.model.pipeline.frozen import attribute, bias_for, constant, weights_of

__all__ = ["from_conv", "from_embedding", "from_feedforward", "from_linear", "from_linears"]

Keywords = Mapping[str, Any] | None


def _network(
    layers: Sequence[tuple[Array, Array, CouplingFn]],
    leaf_kwargs: Keywords,
    layer_kwargs: Keywords,
    network_kwargs: Keywords,
) -> DeepNetwork:
    """`layers` has each layer's weight, bias and coupling, from the output up."""
    for name in {"size", "coupling_fn"} & dict(layer_kwargs or {}).keys():
        raise ValueError(f"layer_kwargs cannot hold {name!r}: the source decides that.")
    net = DeepNetwork(**network_kwargs or {}).add_layer(len(layers[0][0]), **leaf_kwargs or {})
    for weight, bias, coupling in layers:
        arguments = {"add_constant_input": bias is not None, **(layer_kwargs or {})}
        if arguments["add_constant_input"] != (bias is not None):
            raise ValueError(
                "layer_kwargs cannot change add_constant_input: the source decides that."
            )
        net.add_layer(weight.shape[1], coupling_fn=coupling, **arguments)
    return net.set_weights(
        [weight if bias is None else np.column_stack([weight, bias]) for weight, bias, _ in layers]
    )


def from_linear(
    linear: Any,
    leaf_kwargs: Keywords = None,
    layer_kwargs: Keywords = None,
    network_kwargs: Keywords = None,
) -> DeepNetwork:
    """Two layers, from a `weight` of shape (out, in) and a `bias` or None."""
    layers = [(*weights_of("linear", linear), "identity")]
    return _network(layers, leaf_kwargs, layer_kwargs, network_kwargs)


def from_linears(
    linears: Iterable[Any],
    leaf_kwargs: Keywords = None,
    layer_kwargs: Keywords = None,
    network_kwargs: Keywords = None,
) -> DeepNetwork:
    """Two layers that give several linear layers' outputs side by side, such as `[q | k | v]`."""
    pairs = [weights_of(f"linears[{at}]", linear) for at, linear in enumerate(linears)]
    forms = [(weight.shape[1], bias is not None) for weight, bias in pairs]
    if len(set(forms)) != 1:
        raise ValueError(
            "linears needs at least one layer, and all must agree in their inputs and in having a"
            f" bias; (inputs, bias) are {forms}."
        )
    weights, biases = zip(*pairs, strict=True)
    bias = None if biases[0] is None else np.concatenate(biases)
    layers = [(np.concatenate(weights), bias, "identity")]
    return _network(layers, leaf_kwargs, layer_kwargs, network_kwargs)


def from_feedforward(
    fc1: Any,
    fc2: Any,
    activation: CouplingFn = "gelu",
    leaf_kwargs: Keywords = None,
    layer_kwargs: Keywords = None,
    network_kwargs: Keywords = None,
) -> DeepNetwork:
    """Three layers that compute `fc2(activation(fc1(x)))`."""
    first, second = weights_of("fc1", fc1), weights_of("fc2", fc2)
    if len(first[0]) != second[0].shape[1]:
        raise ValueError(
            f"fc2 must take the output of fc1, but their weights have shapes {second[0].shape} and"
            f" {first[0].shape}. Each is (out, in)."
        )
    layers = [(*second, activation or "identity"), (*first, "identity")]
    return _network(layers, leaf_kwargs, layer_kwargs, network_kwargs)


def from_embedding(
    embedding: Any,
    leaf_kwargs: Keywords = None,
    layer_kwargs: Keywords = None,
    network_kwargs: Keywords = None,
) -> DeepNetwork:
    """Two layers that take one-hot rows, from a `weight` of shape (entries, width)."""
    table = constant(
        "embedding.weight", attribute("embedding", embedding, "weight"), "entries", "width"
    )
    return _network([(table.T, None, "identity")], leaf_kwargs, layer_kwargs, network_kwargs)


def from_conv(
    kernel: Any,
    bias: Any = None,
    leaf_kwargs: Keywords = None,
    layer_kwargs: Keywords = None,
    network_kwargs: Keywords = None,
) -> DeepNetwork:
    """Two layers that take `im2col_adapter`'s patches, from a kernel (out, in, height, width)."""
    kernel = constant("kernel", kernel, "out", "in", "height", "width")
    layers = [(kernel.reshape(len(kernel), -1), bias_for("bias", bias, len(kernel)), "identity")]
    return _network(layers, leaf_kwargs, layer_kwargs, network_kwargs)
