"""Networks to build and run."""

from fasthgf.model.filtering import DivergenceWarning
from fasthgf.model.network import Network

__all__ = ["DivergenceWarning", "Network"]
