"""Checks a network's options and layers, and gives its units their first values."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fasthgf._core import DEEP_FIELDS
from fasthgf.backends.deep.structure import FIELD_ROWS, Coupling, Layer, Options
from fasthgf.checks import numbers, one_of, suggestion, whole_number
from fasthgf.model.deep_network.couplings import CouplingFn
from fasthgf.typing import RECORD_ALL

SCHEMES = ("robust", "unbounded", "eHGF", "standard")
KINDS = ("volatile", "binary", "categorical", "continuous")

_PRECISIONS = [field for field in RECORD_ALL if "precision" in field and "effective" not in field]
_DEFAULTS = dict.fromkeys(_PRECISIONS, 1.0) | {
    "tonic_volatility_vol": -4.0,
    "tonic_volatility": -4.0,
    "autoconnection_strength": 1.0,
}
_ZERO_IN_SENSORS = ("tonic_volatility", "autoconnection_strength")
_MOST_UNITS = (1 << 28) - 1


@dataclass
class LayerConfig:
    """The arguments of one `add_layer` call. None means that an argument is not given."""

    size: int
    kind: str = "volatile"
    add_constant_input: bool | None = None
    fully_connected: bool = True
    coupling_fn: CouplingFn | None = None
    volatility_parent: bool = True
    tonic_volatility: float | None = None
    tonic_volatility_vol: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_dict(cls, config: Mapping[str, Any]) -> Self:
        for key in config:
            one_of("LayerConfig key", key, [field.name for field in fields(cls)])
        if "size" not in config:
            raise ValueError("A LayerConfig needs a 'size'.")
        return cls(**config)


def flag(argument: str, value: Any) -> bool:
    if type(value) is bool:
        return value
    if isinstance(value, str) or np.ndim(value) or value not in (0, 1):
        raise TypeError(f"{argument} must be True or False, but is {value!r}.")
    return bool(value)


def scalar(argument: str, value: Any, above: float = -math.inf, below: float = math.inf) -> float:
    """`value` as a float strictly between the limits."""
    if type(value) is not float:
        array = numbers(argument, value)
        if array.size != 1:
            raise ValueError(f"{argument} must be one number, but has shape {array.shape}.")
        value = array.item()
    if not above < value < below:
        limits = ["finite"] + [f"above {above:g}"] * (above > -math.inf)
        limits += [f"below {below:g}"] * (below < math.inf)
        raise ValueError(f"{argument} must be {' and '.join(limits)}, but is {value}.")
    return value


def checked_options(given: Options) -> Options:
    cap, clip = given.max_posterior_precision, given.precision_clipping_value
    options = Options(
        one_of("volatility_updates", given.volatility_updates, SCHEMES),
        math.inf if cap == math.inf else scalar("max_posterior_precision", cap, above=0),
        0.0 if clip == 0 else scalar("precision_clipping_value", clip, 0, 0.5),
        *map(flag, Options._fields[3:], given[3:]),
    )
    if options.mean_field_updates and options.feedforward_uncertainty:
        raise ValueError(
            "mean_field_updates passes no uncertainty between layers, so it cannot be used with"
            " feedforward_uncertainty. Turn one of them off."
        )
    return options


def next_layer(
    layers: tuple[Layer, ...],
    size: Any,
    kind: Any,
    coupling: Coupling,
    add_constant_input: Any,
    fully_connected: Any,
    volatility_parent: Any,
    edges: Mapping[str, Any],
) -> Layer:
    """The layer to put on top of `layers`. `edges` are the arguments of continuous layers."""
    size, index = whole_number("size", size, 1), len(layers)
    if size > _MOST_UNITS:
        raise ValueError(f"size is {size:,}, but a layer has at most {_MOST_UNITS:,} units.")
    kind = one_of("kind", kind.removesuffix("-state") if isinstance(kind, str) else kind, KINDS)
    _check_place(layers, kind)
    continuous, edges = kind == "continuous", {k: v for k, v in edges.items() if v is not None}
    bias = (
        not continuous
        if add_constant_input is None
        else flag("add_constant_input", add_constant_input)
    )
    if edges and not continuous:
        raise ValueError(f"{', '.join(edges)} can be given for continuous layers only.")
    if bias and continuous:
        raise ValueError(
            "A continuous layer has no bias: leave out add_constant_input, and set tonic_drift."
        )
    value_child, volatility_child = (
        _child(layers, sort, edges.get(f"{sort}_children")) for sort in ("value", "volatility")
    )
    if value_child is None and volatility_child is None and layers:
        value_child = _child(layers, "value", index - 1)
    for name in edges:
        if (value_child if name.startswith("value") else volatility_child) is None:
            raise ValueError(f"{name} is given, but layer {index} has no child of that sort.")
    layer = Layer(
        size=size,
        kind=kind,
        coupling=coupling,
        volatility_parent=flag("volatility_parent", volatility_parent) and not continuous,
        value_child=value_child,
        fully_connected=flag("fully_connected", fully_connected),
        add_constant_input=bias,
        value_coupling=scalar("value_coupling", edges.get("value_coupling", 1.0)),
        volatility_child=volatility_child,
        volatility_fully_connected=flag(
            "volatility_fully_connected", edges.get("volatility_fully_connected", True)
        ),
        volatility_coupling=scalar("volatility_coupling", edges.get("volatility_coupling", 1.0)),
    )
    for name, child in (
        ("fully_connected", value_child),
        ("volatility_fully_connected", volatility_child),
    ):
        if child is not None and not getattr(layer, name) and layers[child].size != size:
            raise ValueError(
                f"{name}=False links units one to one, but layer {index} has {size} units and"
                f" layer {child} has {layers[child].size}."
            )
    if bias and layers and not layer.fully_connected:
        raise ValueError("fully_connected=False needs add_constant_input=False.")
    return layer


def _check_place(layers: tuple[Layer, ...], kind: str) -> None:
    if not layers:
        return
    if (kind == "continuous") != (layers[0].kind == "continuous"):
        raise ValueError(
            f"Layer {len(layers)} would be {kind} and layer 0 is {layers[0].kind}, but either every"
            " layer is continuous or none is."
        )
    if kind == "categorical":
        raise ValueError("Only layer 0 can be categorical. Layers are added output first.")
    if len(layers) > 1 and layers[-1].kind == "binary":
        raise ValueError(
            f"Layer {len(layers) - 1} is binary, so it must be the top. For a hidden layer, use"
            " kind='volatile' with coupling_fn='sigmoid'."
        )


def _child(layers: tuple[Layer, ...], sort: str, given: Any) -> int | None:
    if given is None:
        return None
    child = whole_number(f"{sort}_children", given, -_MOST_UNITS)
    if not 0 <= child < len(layers):
        raise IndexError(f"{sort}_children is {child}, but there are {len(layers)} earlier layers.")
    for index, layer in enumerate(layers):
        if getattr(layer, f"{sort}_child") == child:
            raise ValueError(
                f"Layer {child} has a {sort} parent already, layer {index}, and takes one."
            )
    return child


def state_fields(layers: tuple[Layer, ...], index: int) -> tuple[str, ...]:
    """The state fields that a layer has."""
    if any(layer.volatility_child == index for layer in layers):
        return (*RECORD_ALL[:7], "volatility_prediction_error")
    return RECORD_ALL if layers[index].volatility_parent else RECORD_ALL[:7]


def first_values(
    options: Options, layer: Layer, index: int, overrides: Mapping[str, Any], dtype: str
) -> NDArray[np.floating]:
    """A layer's part of the units' table."""
    sensor = layer.kind == "continuous" and index == 0
    if layer.kind == "continuous":
        known = [*RECORD_ALL[:7], "volatility_prediction_error", "tonic_drift", *_ZERO_IN_SENSORS]
    else:
        known = [*RECORD_ALL, "tonic_volatility_vol"]
        known += ["tonic_volatility"] * (options.tonic_volatility and layer.kind == "volatile")
    table = np.zeros((len(DEEP_FIELDS), layer.size), dtype)
    for name, default in _DEFAULTS.items():
        table[FIELD_ROWS[name]] = 0.0 if sensor and name in _ZERO_IN_SENSORS else default
    limits = np.finfo(dtype)
    for name, given in overrides.items():
        if name == "tonic_volatility" and name not in known:
            raise ValueError(
                "tonic_volatility needs a volatile layer of a network that was built with"
                " DeepNetwork(tonic_volatility=True)."
            )
        if name not in known:
            arguments = [field.name for field in fields(LayerConfig)]
            raise ValueError(
                f"A {layer.kind} layer has no {name!r}. {suggestion(name, known + arguments)}"
            )
        values, where = numbers(name, given), f"{name} of layer {index}"
        if values.ndim > 1 or values.size not in (1, layer.size):
            raise ValueError(f"{where} has shape {values.shape}; give one number or {layer.size}.")
        lowest = limits.tiny if name in _PRECISIONS else limits.min
        if not np.all((values >= lowest) & (values <= limits.max)):
            needed = "positive and finite" if name in _PRECISIONS else "finite"
            raise ValueError(f"{where} must be {needed} in {dtype}, but is {given!r}.")
        if sensor and name in _ZERO_IN_SENSORS and values.any():
            raise ValueError(f"{where} must be 0: that layer holds the data, and has no memory.")
        table[FIELD_ROWS[name]] = values
    return table
