"""The parts of a pipeline: networks that learn, frozen functions, and ways to join them."""

from fasthgf.model.pipeline.composites import PCSequential, Residual
from fasthgf.model.pipeline.frozen import (
    EquinoxAdapter,
    gelu_adapter,
    layer_norm_adapter,
    linear_adapter,
)
from fasthgf.model.pipeline.learner import DeepNetworkAdapter
from fasthgf.model.pipeline.part import DescentError, ObservedMinusPredicted, PCModule

__all__ = [
    "DeepNetworkAdapter",
    "DescentError",
    "EquinoxAdapter",
    "ObservedMinusPredicted",
    "PCModule",
    "PCSequential",
    "Residual",
    "gelu_adapter",
    "layer_norm_adapter",
    "linear_adapter",
]
