"""Networks to build and run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fasthgf.model.filtering import DivergenceWarning
from fasthgf.model.network import Network

if TYPE_CHECKING:
    from fasthgf.model.deep_network import *  # noqa: F403
    from fasthgf.model.error_types import *  # noqa: F403
    from fasthgf.model.fused import *  # noqa: F403
    from fasthgf.model.hybrid import *  # noqa: F403
    from fasthgf.model.transformer import *  # noqa: F403
    from fasthgf.model.transplant import *  # noqa: F403

# The names of these modules load on first use.
_LAZY = {
    "deep_network": (
        "RECORD_ALL",
        "DeadGradientWarning",
        "DeepNetwork",
        "LayerConfig",
        "resolve_coupling_fn",
    ),
    "conv": (),
    "error_types": ("DescentError", "ObservedMinusPredicted", "validate_error_convention"),
    "fused": ("FusedPipeline", "step_report"),
    "hybrid": (
        "DeepNetworkAdapter",
        "EquinoxAdapter",
        "PCModule",
        "PCSequential",
        "Residual",
        "gelu_adapter",
        "layer_norm_adapter",
        "linear_adapter",
    ),
    "transformer": ("HybridGPT", "MultiHeadAttention", "hybrid_from_gpt"),
    "transplant": (
        "from_conv",
        "from_embedding",
        "from_feedforward",
        "from_linear",
        "from_linears",
    ),
}

__all__ = ["DivergenceWarning", "Network"]
__all__ += [name for names in _LAZY.values() for name in names]


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return import_module(f"{__name__}.{name}")
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
