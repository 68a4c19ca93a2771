"""Networks to build and run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fasthgf.model.filtering import DivergenceWarning
from fasthgf.model.network import Network

if TYPE_CHECKING:
    from fasthgf.model.deep_network import *  # noqa: F403

# The names of these modules load on first use.
_LAZY = {
    "deep_network": (
        "RECORD_ALL",
        "DeadGradientWarning",
        "DeepNetwork",
        "LayerConfig",
        "resolve_coupling_fn",
    ),
}

__all__ = ["DivergenceWarning", "Network"]
__all__ += [name for names in _LAZY.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
