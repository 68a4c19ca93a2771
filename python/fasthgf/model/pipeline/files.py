"""A tree of parts as the description and arrays of a saved file."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fasthgf._core import Program
from fasthgf.backends.deep.interface import Formula
from fasthgf.model.deep_network import DeepNetwork
from fasthgf.model.pipeline import composites, frozen, images
from fasthgf.model.pipeline.learner import DeepNetworkAdapter
from fasthgf.model.pipeline.part import PCModule
from fasthgf.optim import Optimiser
from fasthgf.storage import Arrays

#: Each has an attribute for each argument of its constructor.
_CLASSES: dict[str, Any] = {
    "learner": DeepNetworkAdapter,
    "sequence": composites.PCSequential,
    "residual": composites.Residual,
    "attention": composites.MultiHeadAttention,
    "gpt": composites.HybridGPT,
    "gelu": frozen.Gelu,
    "linear": frozen.Linear,
    "layer_norm": frozen.LayerNorm,
    "patches": images.Patches,
    "pool": images.Pool,
    "spatial_reshape": images.SpatialReshape,
    "flatten": images.Flatten,
}
_KINDS = {cls: kind for kind, cls in _CLASSES.items()}

REBUILD = "Build the same pipeline, then call its load method."


def _arguments(part: PCModule) -> dict[str, Any]:
    return {name: getattr(part, name) for name in inspect.signature(type(part)).parameters}


def describe(value: Any, path: str, networks: Sequence[DeepNetwork], arrays: Arrays) -> Any:
    """JSON for a part or for an argument of one. Its arrays go into `arrays`, under their paths."""
    if type(value) in _KINDS:
        arguments = _arguments(value)
        if "optimiser" in arguments:
            arguments["optimiser"] = value.portable_optimiser()
        return {
            "part": _KINDS[type(value)],
            "arguments": {
                name: describe(own, f"{path}.{name}", networks, arrays)
                for name, own in arguments.items()
            },
        }
    if isinstance(value, DeepNetwork):
        return {"network": networks.index(value)}
    if isinstance(value, Optimiser):
        return {"optimiser": [value.name, value.settings, value.moments]}
    if isinstance(value, Formula):
        return {"formula": [value.program.__getnewargs__(), value.moments, sorted(value.keys)]}
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {"settings": {name: float(own) for name, own in value.items()}}
    if type(value) in (list, tuple):
        return [describe(own, f"{path}[{at}]", networks, arrays) for at, own in enumerate(value)]
    if isinstance(value, np.ndarray) and value.ndim:
        arrays[path] = value
        return {"array": path}
    if hasattr(value, "__float__"):
        return np.asarray(value).item()
    return {"code": type(value).__name__}


def build(saved: Any, path: str, networks: Mapping[int, DeepNetwork], arrays: Arrays) -> Any:
    """The inverse of `describe`."""
    match saved:
        case {"part": kind, "arguments": arguments}:
            return _CLASSES[kind](
                **{
                    name: build(own, f"{path}.{name}", networks, arrays)
                    for name, own in arguments.items()
                }
            )
        case {"network": index}:
            return networks[index]
        case {"optimiser": [name, settings, moments]}:
            return Optimiser(name, tuple(settings), tuple(moments))
        case {"formula": [[dtype, inputs, ops, outputs], moments, keys]}:
            program = Program(dtype, inputs, list(map(tuple, ops)), outputs)
            return Formula(program, tuple(map(tuple, moments)), frozenset(keys))
        case {"settings": settings}:
            return settings
        case {"array": name}:
            return arrays[name]
        case {"code": name}:
            raise ValueError(f"{path} is Python code ({name}), which a file cannot hold. {REBUILD}")
        case list():
            return [build(own, f"{path}[{at}]", networks, arrays) for at, own in enumerate(saved)]
    return saved


def _shown(described: Any) -> str:
    if isinstance(described, dict) and "part" in described:
        return f"a part of kind {described['part']!r}"
    if isinstance(described, list) and described and isinstance(described[0], dict):
        return f"{len(described)} parts"
    return repr(described)


def changes(
    value: Any, own: Any, saved: Any, path: str, arrays: Arrays
) -> list[Callable[[], None]]:
    """What gives the frozen weights of a file to `value`, whose description is `own`.

    All else must be the same, except for the optimisers.
    """
    if type(value) in _KINDS and isinstance(saved, dict) and saved.get("part") == own["part"]:
        arguments, found = _arguments(value), []
        new = {}
        for name, argument in arguments.items():
            ours, theirs = own["arguments"][name], saved["arguments"][name]
            if ours == theirs and isinstance(argument, np.ndarray) and argument.ndim:
                new[name] = frozen.constant(
                    name, arrays[theirs["array"]], *["axis"] * argument.ndim
                )
                if new[name].shape != argument.shape:
                    raise ValueError(
                        f"{path}.{name} has shape {new[name].shape} in the file and"
                        f" {argument.shape} here."
                    )
            elif name != "optimiser":
                found += changes(argument, ours, theirs, f"{path}.{name}", arrays)
        return found + [partial(type(value).__init__, value, **arguments | new)] * bool(new)
    if isinstance(value, list) and isinstance(saved, list) and len(value) == len(saved):
        items = enumerate(zip(value, own, saved, strict=True))
        return [change for at, item in items for change in changes(*item, f"{path}[{at}]", arrays)]
    if own != saved:
        raise ValueError(f"{path} is {_shown(saved)} in the file and {_shown(own)} here.")
    return []
