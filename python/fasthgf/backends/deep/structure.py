"""The fixed part of a deep network: its options and layers, and the plans of its sweeps."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from fasthgf._core import DEEP_FIELDS, DeepArchitecture, DeepPlan, Program

#: The row of each field in the units' table.
FIELD_ROWS = {field: row for row, field in enumerate(DEEP_FIELDS)}


class Options(NamedTuple):
    volatility_updates: str
    max_posterior_precision: float
    precision_clipping_value: float
    update_input_layer: bool
    predict_precision: bool
    feedforward_uncertainty: bool
    tonic_volatility: bool
    mean_field_updates: bool


class Coupling(NamedTuple):
    """A coupling function: a name, else programs in float32 and float64, else a JAX function."""

    name: str | None = None
    programs: tuple[Program, Program] | None = None
    function: Callable[[Any], Any] | None = None

    def program(self, dtype: str) -> Program | None:
        if self.name is not None:
            return Program.function(dtype, self.name)
        return None if self.programs is None else self.programs[dtype == "float64"]


class Layer(NamedTuple):
    size: int
    kind: str
    coupling: Coupling
    volatility_parent: bool
    #: The layer that its weights predict, if it has weights.
    value_child: int | None
    fully_connected: bool
    add_constant_input: bool
    value_coupling: float
    volatility_child: int | None
    volatility_fully_connected: bool
    volatility_coupling: float


class Request(NamedTuple):
    """What a call wants of the sweeps; `Request` in the Rust core explains each choice."""

    sweep: str
    batched: bool = True
    learning_kind: str | None = None
    update_precisions: bool = False
    masked: bool = False
    drives_given: bool = False
    descent: bool = False
    input_error: bool = False


def weight_shape(layers: tuple[Layer, ...], layer: Layer) -> tuple[int, ...] | None:
    """The shape of a layer's weights, bias column included. One-to-one weights are a vector."""
    if layer.value_child is None:
        return None
    if not layer.fully_connected:
        return (layer.size,)
    return layers[layer.value_child].size, layer.size + layer.add_constant_input


class Structure:
    """Get one from `structure_of`, so that equal networks share their compiled plans."""

    def __init__(self, dtype: str, options: Options, layers: tuple[Layer, ...]) -> None:
        self.dtype, self.options, self.layers = dtype, options, layers
        couplings = [layer.coupling.program(dtype) for layer in layers]
        self._core = DeepArchitecture(dtype, options, layers, couplings)
        self.unit_starts, self.weight_starts = self._core.unit_starts, self._core.weight_starts
        #: For layers 1 and up, as are all lists of weights.
        self.shapes = tuple(weight_shape(layers, layer) for layer in layers[1:])
        self._plans: dict[Request, DeepPlan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return structure_of, (self.dtype, self.options, self.layers)

    def plan(self, request: Request) -> DeepPlan:
        if request not in self._plans:
            self._plans[request] = self._core.plan(request)
        return self._plans[request]

    def columns(self, layer: int) -> slice:
        """Where a layer's units are in the units' table."""
        return slice(self.unit_starts[layer], self.unit_starts[layer] + self.layers[layer].size)


@lru_cache(maxsize=128)
def structure_of(dtype: str, options: Options, layers: tuple[Layer, ...]) -> Structure:
    return Structure(dtype, options, layers)
