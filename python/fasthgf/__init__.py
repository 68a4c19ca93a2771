"""Fast Hierarchical Gaussian Filters and predictive-coding networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fasthgf._core import __version__ as __version__
from fasthgf._core import get_num_threads, simd_level

if TYPE_CHECKING:
    from fasthgf.datasets import load_data as load_data
    from fasthgf.inference.cohort import Cohort as Cohort
    from fasthgf.inference.comparison import compare as compare
    from fasthgf.inference.fits import average_parameters as average_parameters
    from fasthgf.inference.model import Model as Model
    from fasthgf.inference.recovery import recover_models as recover_models
    from fasthgf.inference.recovery import recover_parameters as recover_parameters
    from fasthgf.model.deep_network import DeepNetwork as DeepNetwork
    from fasthgf.model.network import Network as Network
    from fasthgf.storage import load as load
    from fasthgf.threads import set_num_threads as set_num_threads

# Names and modules load on first use, so that a script pays only for what it calls.
_HOMES = {
    "Cohort": "inference.cohort",
    "DeepNetwork": "model.deep_network",
    "Model": "inference.model",
    "Network": "model.network",
    "average_parameters": "inference.fits",
    "compare": "inference.comparison",
    "load": "storage",
    "load_data": "datasets",
    "recover_models": "inference.recovery",
    "recover_parameters": "inference.recovery",
    "set_num_threads": "threads",
}
_MODULES = (
    "distributions",
    "math",
    "model",
    "models",
    "optim",
    "planning",
    "plots",
    "priors",
    "response",
    "typing",
    "utils",
)

__all__ = ["get_num_threads", "simd_level"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
