"""The example data that ship with the package."""

from pathlib import Path
from typing import Any

import numpy as np

from fasthgf.checks import one_of

_FILES = {"binary": ("binary_input", "binary_response"), "continuous": ("usdchf",)}


def load_data(dataset: str) -> Any:
    """Load "binary" (a 320-trial task's inputs and responses) or "continuous" (USD/CHF rates)."""
    names = _FILES[one_of("dataset", dataset, _FILES)]
    arrays = tuple(np.loadtxt(Path(__file__).with_name("data") / f"{name}.txt") for name in names)
    return arrays if len(arrays) > 1 else arrays[0]
