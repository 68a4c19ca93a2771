"""A deep network as the description and arrays of a saved file."""

from typing import Any, NamedTuple

import numpy as np

from fasthgf._core import DEEP_FIELDS
from fasthgf.backends.deep.interface import COUNT
from fasthgf.backends.deep.structure import Coupling, Layer, Options, weight_shape
from fasthgf.checks import Array, dtype_name, whole_number
from fasthgf.model.deep_network.couplings import are_alike, coupling_of, samples
from fasthgf.model.deep_network.layers import checked_options
from fasthgf.model.deep_network.machine import Snapshot
from fasthgf.storage import Arrays

_LAYER_SETTINGS = [name for name in Layer._fields if name != "coupling"]


class Design(NamedTuple):
    """All that building a network settles."""

    dtype: str
    seed: int
    options: Options
    #: The coupling function of layers that name none.
    coupling: Coupling
    layers: tuple[Layer, ...] = ()
    #: Each layer's columns of the units' table, as they were built.
    first_units: tuple[Array, ...] = ()


def _coupling_text(coupling: Coupling) -> Any:
    return coupling.name or samples(coupling)


def to_saved(design: Design, snapshot: Snapshot, shuffles: int) -> tuple[dict[str, Any], Arrays]:
    arrays: Arrays = {}
    for prefix, tables in (("first", design.first_units), ("units", snapshot.units)):
        for index, table in enumerate(tables):
            arrays |= {
                f"{prefix}/{index}/{field}": row
                for field, row in zip(DEEP_FIELDS, table, strict=True)
            }
    lists = {"weights": snapshot.weights, "beliefs": snapshot.beliefs}
    for name, value in snapshot.optimiser.items():
        if isinstance(value, list):
            lists[f"optimiser/{name}"] = value
        elif name != COUNT:
            arrays[f"optimiser/{name}"] = value
    for prefix, matrices in lists.items():
        arrays |= {
            f"{prefix}/{at}": matrix for at, matrix in enumerate(matrices, 1) if matrix is not None
        }
    description = {
        "dtype": design.dtype,
        "seed": design.seed,
        "shuffles": shuffles,
        "options": design.options._asdict(),
        "coupling": _coupling_text(design.coupling),
        "layers": [
            layer._asdict() | {"coupling": _coupling_text(layer.coupling)}
            for layer in design.layers
        ],
        "optimiser": {
            name: snapshot.optimiser[name] if name == COUNT else None for name in snapshot.optimiser
        },
    }
    return description, arrays


def _coupling(text: Any, built: Coupling | None, whose: str) -> Coupling:
    if built is None:
        if isinstance(text, str):
            return coupling_of(text, "auto")
        raise ValueError(
            f"{whose} has a Python function as its coupling_fn, which a file cannot hold. Build the"
            " same network, then call its load method."
        )
    saved = samples(coupling_of(text, "auto")) if isinstance(text, str) else text
    if not are_alike(saved, samples(built)):
        raise ValueError(f"{whose} has another coupling_fn in the file than in this network.")
    return built


def _require_same(whose: str, saved: dict[str, Any], built: Any) -> None:
    for name, value in saved.items():
        if value != getattr(built, name):
            raise ValueError(
                f"{whose} has {name}={value!r} in the file and {getattr(built, name)!r} here. Load"
                " it into an empty DeepNetwork, or with fasthgf.load."
            )


def _design(description: Any, built: Design) -> Design:
    """The file's design, which must be that of `built` if that has layers."""
    options, saved = checked_options(Options(**description["options"])), description["layers"]
    if built.layers:
        if len(saved) != len(built.layers):
            raise ValueError(
                f"it has {len(saved)} layers, and this network has {len(built.layers)}."
            )
        _require_same("the network", options._asdict(), built.options)
    layers = []
    for index, given in enumerate(saved):
        settings = {name: given[name] for name in _LAYER_SETTINGS}
        own = built.layers[index] if built.layers else None
        if own:
            _require_same(f"layer {index}", settings, own)
        coupling = _coupling(given["coupling"], own.coupling if own else None, f"layer {index}")
        layers.append(Layer(coupling=coupling, **settings))
    text = description["coupling"]
    coupling = coupling_of(text, "auto") if isinstance(text, str) else built.coupling
    return Design(
        built.dtype, whole_number("seed", description["seed"]), options, coupling, tuple(layers)
    )


def from_saved(description: Any, arrays: Arrays, built: Design) -> tuple[Design, Snapshot, int]:
    """What `to_saved` was given, in the dtype of `built`."""
    design = _design(description, built)
    layers, dtype = design.layers, dtype_name(built.dtype)

    def take(name: str, shape: tuple[int, ...] | None) -> Array:
        if shape is None:
            return None
        with np.errstate(over="ignore"):
            values = arrays[name].astype(dtype)
        if values.shape != shape or np.any(np.isfinite(values) != np.isfinite(arrays[name])):
            raise ValueError(f"its array {name!r} does not fit a layer of this size in {dtype}.")
        return values

    def tables(prefix: str) -> list[Array]:
        return [
            np.stack([take(f"{prefix}/{index}/{field}", (layer.size,)) for field in DEEP_FIELDS])
            for index, layer in enumerate(layers)
        ]

    def matrices(prefix: str, optional: bool = False) -> list[Array]:
        names = {f"{prefix}/{at}": weight_shape(layers, layers[at]) for at in range(1, len(layers))}
        return [
            None if optional and name not in arrays else take(name, shape)
            for name, shape in names.items()
        ]

    def moment(name: str, count: Any) -> Any:
        if name == COUNT:
            return whole_number(name, count, maximum=2**62)
        leaf = arrays.get(f"optimiser/{name}")
        if leaf is None:
            return matrices(f"optimiser/{name}")
        return leaf.astype(dtype) if leaf.dtype == description["dtype"] else leaf

    optimiser = {name: moment(name, count) for name, count in description["optimiser"].items()}
    snapshot = Snapshot(matrices("weights"), tables("units"), matrices("beliefs", True), optimiser)
    shuffles = whole_number("shuffles", description["shuffles"])
    return design._replace(first_units=tuple(tables("first"))), snapshot, shuffles
