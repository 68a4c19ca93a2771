"""Reference values from the Matlab HGF toolbox, version 8.2."""

import json
from pathlib import Path

import numpy as np
import pytest

from fasthgf import Network

_DOCUMENT = json.loads((Path(__file__).with_name("cases") / "toolbox.json").read_text())


def cases(kind):
    return [
        pytest.param(case, id=case["name"].partition("/")[2])
        for case in _DOCUMENT["cases"]
        if case["kind"] == kind
    ]


def data_of(case):
    return {
        argument: np.array(_DOCUMENT["series"][name], float)
        for argument, name in case["data"].items()
    }


def network_of(case, backend):
    network = Network(**case["network"]["kwargs"], backend=backend)
    for call in case["network"]["calls"]:
        links = {
            key: (value["nodes"], value["strengths"])
            for key, value in call["kwargs"].items()
            if isinstance(value, dict)
        }
        getattr(network, call["method"])(**call["kwargs"] | links)
    return network
