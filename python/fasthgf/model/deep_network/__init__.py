"""Deep predictive-coding networks."""

from fasthgf.model.deep_network.couplings import resolve_coupling_fn
from fasthgf.model.deep_network.layers import LayerConfig
from fasthgf.model.deep_network.network import DeepNetwork
from fasthgf.model.deep_network.stepping import DeadGradientWarning
from fasthgf.typing import RECORD_ALL

__all__ = ["RECORD_ALL", "DeadGradientWarning", "DeepNetwork", "LayerConfig", "resolve_coupling_fn"]
