"""Deep predictive-coding networks."""

from fasthgf.model.deep_network.couplings import resolve_coupling_fn
from fasthgf.model.deep_network.layers import RECORD_ALL, LayerConfig
from fasthgf.model.deep_network.network import DeadGradientWarning, DeepNetwork

__all__ = ["RECORD_ALL", "DeadGradientWarning", "DeepNetwork", "LayerConfig", "resolve_coupling_fn"]
