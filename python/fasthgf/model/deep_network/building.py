"""Adds layers to a network, and draws their weights."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from fasthgf.backends.deep.structure import structure_of, weight_shape
from fasthgf.checks import Array, one_of, require_memory
from fasthgf.model.deep_network import files, initialisation
from fasthgf.model.deep_network.couplings import CouplingFn, coupling_of
from fasthgf.model.deep_network.layers import LayerConfig, first_values, next_layer
from fasthgf.model.deep_network.machine import Snapshot
from fasthgf.model.deep_network.stack import LayerStack


class LayerBuilder(LayerStack):
    """The building calls of `DeepNetwork`."""

    def add_layer(
        self,
        size: int,
        kind: str = "volatile",
        add_constant_input: bool | None = None,
        fully_connected: bool = True,
        coupling_fn: CouplingFn | None = None,
        volatility_parent: bool = True,
        value_children: int | None = None,
        volatility_children: int | None = None,
        value_coupling: float | None = None,
        volatility_coupling: float | None = None,
        volatility_fully_connected: bool | None = None,
        **overrides: Any,
    ) -> Self:
        """Add a layer above the others: the outputs come first, and the predictors last.

        `overrides` set any state field or parameter, to one number or one per unit. The five
        arguments from `value_children` on are for continuous layers. Earlier layers keep their
        weights and state; the optimiser's state restarts.
        """
        design, index = self._design, self.n_layers
        edges = {
            "value_children": value_children,
            "volatility_children": volatility_children,
            "value_coupling": value_coupling,
            "volatility_coupling": volatility_coupling,
            "volatility_fully_connected": volatility_fully_connected,
        }
        coupling = (
            design.coupling if coupling_fn is None else coupling_of(coupling_fn, self._backend)
        )
        layer = next_layer(
            design.layers,
            size,
            kind,
            coupling,
            add_constant_input,
            fully_connected,
            volatility_parent,
            edges,
        )
        layers = (*design.layers, layer)
        cells = float(np.prod(weight_shape(layers, layer) or 0, dtype=float))
        require_memory(int(24 * cells) + 400 * layer.size, "Use smaller layers.")
        if layer.volatility_child is not None:
            structure_of(design.dtype, design.options, layers)  # It refuses too many children.
        units = first_values(design.options, layer, index, overrides, design.dtype)
        design = design._replace(layers=layers, first_units=(*design.first_units, units))
        weights, tables, beliefs, _ = self.snapshot()
        if index:
            weights, beliefs = [*weights, self._default_weights(design, index)], [*beliefs, None]
        self._rebuild(design, Snapshot(weights, [*tables, units], beliefs, {}))
        self._weights_token, self._pending = object(), None
        return self

    @staticmethod
    def _default_weights(design: files.Design, index: int) -> Array:
        weights = initialisation.default_weights(design.layers, index, design.seed)
        return None if weights is None else weights.astype(design.dtype)

    def add_layer_stack(
        self,
        layer_sizes: Iterable[int],
        kind: str = "volatile",
        add_constant_input: bool | None = None,
        fully_connected: bool = True,
        coupling_fn: CouplingFn | None = None,
        **arguments: Any,
    ) -> Self:
        """Call `add_layer` for each size. If one call fails, no layer is added."""
        if not isinstance(layer_sizes, Iterable):
            raise TypeError(f"layer_sizes must be a list of sizes, but is {layer_sizes!r}.")
        before = dict(vars(self))
        try:
            for size in layer_sizes:
                self.add_layer(
                    size, kind, add_constant_input, fully_connected, coupling_fn, **arguments
                )
        except BaseException:
            vars(self).update(before)
            raise
        return self

    @classmethod
    def from_configs(
        cls, configs: Iterable[LayerConfig | Mapping[str, Any]], *options: Any, **named_options: Any
    ) -> Self:
        """Build a network from its layers, outputs first, and the constructor's arguments."""
        for name in named_options:
            one_of("option", name, list(inspect.signature(LayerStack).parameters))
        network = cls(*options, **named_options)
        for index, config in enumerate(configs):
            arguments = config.to_dict() if isinstance(config, LayerConfig) else config
            if not isinstance(arguments, Mapping) or "size" not in arguments:
                raise ValueError(
                    f"Layer {index} must be a LayerConfig or a dict with a 'size', but is"
                    f" {config!r}."
                )
            network.add_layer(**arguments)
        if not network.n_layers:
            raise ValueError(
                "There are no layers. Give a list of them, such as [{'size': 2}, {'size': 8}]."
            )
        return network

    @classmethod
    def from_dict(cls, config: Mapping[str, Any]) -> Self:
        """Build a network from `{"layers": [...]}` and any of the constructor's options."""
        options = dict(config)
        return cls.from_configs(options.pop("layers", None) or [], **options)

    def weight_initialisation(
        self, strategy: str | None = None, key: Any = None, **settings: Any
    ) -> Self:
        """Redraw all weights.

        `strategy` is "xavier", "he", "orthogonal" (`gain`), "sparse" (`sparsity`, `std`) or "ones".
        `key` is an int or a JAX key, by default the network's seed. The optimiser's state and the
        weight beliefs restart.
        """
        self._require_layers("weight_initialisation")
        if strategy is None:
            return self
        drawn = initialisation.redrawn(
            self._design.layers, strategy, self.seed if key is None else key, settings
        )
        _, units, beliefs, _ = self.snapshot()
        beliefs = [None if belief is None else np.zeros_like(belief) for belief in beliefs]
        return self.restore(
            Snapshot([matrix.astype(self.dtype) for matrix in drawn], units, beliefs, {})
        )

    def reset(self) -> Self:
        """Return to the state just after building, and clear all results."""
        design = self._design
        weights = [self._default_weights(design, index) for index in range(1, self.n_layers)]
        self._rebuild(
            design, Snapshot(weights, list(design.first_units), [None] * len(weights), {})
        )
        self._forget_runs()
        return self
