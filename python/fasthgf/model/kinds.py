"""What the core says of each node kind: its attributes, its data and its parents."""

from difflib import get_close_matches
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from fasthgf import _core
from fasthgf.checks import warn
from fasthgf.fields import Domain, Field
from fasthgf.typing import Options

NODE_TYPES: dict[str, int] = dict(_core.Kind.node_types())
KIND_NAMES = {code: name for name, code in NODE_TYPES.items()}
CONSTANT = NODE_TYPES["constant-state"]
BINARY = NODE_TYPES["binary-state"]
CONTINUOUS = NODE_TYPES["continuous-state"]
EXPONENTIAL = NODE_TYPES["ef-state"]
CLUSTERING = NODE_TYPES["dp-state"]
CATEGORICAL = NODE_TYPES["categorical-state"]

#: Each list of neighbours in `AdjacencyLists`, and the attribute that holds their strengths.
STRENGTHS = {
    "value_parents": "value_coupling_parents",
    "volatility_parents": "volatility_coupling_parents",
    "value_children": "value_coupling_children",
    "volatility_children": "volatility_coupling_children",
}
SHARED_FIELDS = [Field.from_core(field) for field in _core.Kind.shared_fields()]
MATLAB_NAMES = {
    **dict.fromkeys(("om", "omega"), "tonic_volatility"),
    **dict.fromkeys(("mu", "mu_0"), "mean"),
    **dict.fromkeys(("pi", "pi_u", "sa", "sa_0", "sigma"), "precision"),
    **dict.fromkeys(("ka", "kappa"), "volatility_coupling_children"),
    **dict.fromkeys(("phi", "lambda"), "autoconnection_strength"),
    "rho": "tonic_drift",
}


class Kind:
    """A node kind with its options."""

    def __init__(self, code: int, options: Options) -> None:
        if code not in KIND_NAMES:
            raise ValueError(f"Unknown node_type {code!r}. The types are {KIND_NAMES}.")
        self.name = KIND_NAMES[code]
        self.core = _core.Kind(self.name, dict(options))
        self.fields = {field[0]: Field.from_core(field) for field in self.core.fields}
        self.support = [Domain(*domain) for domain in self.core.support]
        self._defaults: dict[str, Any] = dict.fromkeys(STRENGTHS.values())
        for name, field in self.fields.items():
            group, _, key = name.rpartition(".")
            holder = self._defaults.setdefault(group, {}) if group else self._defaults
            holder[key] = np.array(field.default) if field.is_vector else field.default[0]
        self._mutable = [
            key for key, value in self._defaults.items() if type(value) in (dict, np.ndarray)
        ]
        self.is_one_hot, self.value_parents = self.core.is_one_hot, self.core.value_parents
        self.parameters = cache(self.core.parameters)
        self.keys = self._defaults.keys()
        self.temp_keys = self._defaults.get("temp", {}).keys()

    @cached_property
    def constraint(self) -> tuple[_core.Elementwise, str] | None:
        """What a row of its data must satisfy: a test that gives 0 or 1, and its description."""
        found = self.core.constraint()
        return found and (_core.Elementwise(found[0]), found[1])

    def new_attributes(self) -> dict[str, Any]:
        attributes = self._defaults.copy()
        for key in self._mutable:
            attributes[key] = attributes[key].copy()
        return attributes

    def warn_if_misspelt(self, key: object, node: int) -> None:
        """For a key of the user's own, which is kept in any case."""
        if meant := _meant(self, key):
            warn(f"Node {node} has the key {key!r}, which no update reads. Did you mean {meant!r}?")


@lru_cache(maxsize=256)
def _meant(kind: Kind, key: object) -> str | None:
    if MATLAB_NAMES.get(str(key)) in kind.keys:
        return MATLAB_NAMES[str(key)]
    return next(iter(get_close_matches(str(key).lower(), kind.keys, n=1, cutoff=0.85)), None)


@lru_cache(maxsize=256, typed=True)
def kind_of(node_type: int) -> Kind:
    return Kind(int(node_type), getattr(node_type, "options", ()))


@cache
def coupling_names() -> list[str]:
    return _core.Program.coupling_names()
