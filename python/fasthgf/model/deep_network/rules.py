"""Turns an optimiser, or the settings of synaptic uncertainty, into a backend's rule."""

import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from fasthgf._core import DeepOptimiser
from fasthgf.backends.deep.interface import COUNT, Formula, Rule
from fasthgf.backends.deep.structure import Structure
from fasthgf.checks import one_of
from fasthgf.model.deep_network.layers import scalar
from fasthgf.optim import Optimiser

SYNAPTIC = "synaptic_uncertainty"
LEARNING_KINDS = ("precision_weighted", "standard", SYNAPTIC)
#: The one moment of synaptic uncertainty: each weight's precision beyond its prior's.
BELIEF = "weights_precision_delta"

_SYNAPTIC_DEFAULTS = {
    "prior_variance": 1.0,
    "prior_mean": 0.0,
    "learning_rate": 1.0,
    "increment_scale": 1.0,
}


def rule_for(
    structure: Structure,
    optimiser: Any,
    learning_kind: str,
    learning_kwargs: Mapping[str, Any] | None,
) -> Rule | None:
    """The rule that these arguments ask for; None if the weights stay."""
    if one_of("learning_kind", learning_kind, LEARNING_KINDS) == SYNAPTIC:
        return _synaptic(structure, learning_kwargs or {})
    if learning_kwargs:
        raise ValueError(
            f"learning_kwargs belong to learning_kind={SYNAPTIC!r}. With {learning_kind!r}, the"
            " optimiser holds the settings."
        )
    if optimiser is None:
        return None
    if isinstance(optimiser, Optimiser):
        return _built_in(structure.dtype, optimiser)
    if isinstance(optimiser, Formula):
        return optimiser.rule()
    if "jax" in sys.modules and all(
        callable(getattr(optimiser, name, None)) for name in ("init", "update")
    ):
        return import_module("fasthgf.model.deep_network.optax_rules").rule_for(
            structure, optimiser
        )
    raise TypeError(
        "optimiser must be one such as fasthgf.optim.adam(1e-3) or optax.adam(1e-3),"
        f" but is {optimiser!r}."
    )


@cache
def _named(dtype: str, name: str) -> DeepOptimiser:
    return DeepOptimiser.named(dtype, name)


@lru_cache(maxsize=64)
def _built_in(dtype: str, optimiser: Optimiser) -> Rule:
    names = optimiser.moments
    keys = frozenset([*names, COUNT] if names else [])
    return Rule(
        _named(dtype, optimiser.name),
        tuple((name, 0.0) for name in names),
        keys,
        optimiser.settings,
    )


def _synaptic(structure: Structure, given: Mapping[str, Any]) -> Rule:
    if structure.options.mean_field_updates:
        raise ValueError(f"learning_kind={SYNAPTIC!r} needs a network without mean_field_updates.")
    for name in given:
        one_of("key of learning_kwargs", name, ["window", *_SYNAPTIC_DEFAULTS])
    if "window" not in given or scalar("window", given["window"]) < 1:
        raise ValueError(
            f"learning_kind={SYNAPTIC!r} needs the number of steps that a weight remembers, at"
            " least 1, as in learning_kwargs={'window': 1000}."
        )
    settings = _SYNAPTIC_DEFAULTS | dict(given)
    variance, rate, scale = (
        scalar(name, settings[name], above=0)
        for name in ("prior_variance", "learning_rate", "increment_scale")
    )
    window, mean = (scalar(name, settings[name]) for name in ("window", "prior_mean"))
    core = _named(structure.dtype, SYNAPTIC)
    return Rule(
        core, ((BELIEF, 0.0),), frozenset([BELIEF]), (window, 1 / variance, mean, rate, scale)
    )
