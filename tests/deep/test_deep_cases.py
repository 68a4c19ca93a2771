"""Reference cases: PyHGF's results, and independent values where fasthgf departs from it."""

import json
from pathlib import Path

import numpy as np
import pytest

from fasthgf import DeepNetwork, optim

CASES = json.loads((Path(__file__).parents[1] / "cases" / "deep.json").read_text())["cases"]
ARRAYS = ("x", "y", "input_data", "time_steps", "sample_weight")


def build(spec, **options):
    options = {"volatility_updates": "unbounded"} | spec.get("options", {}) | options
    if "config" in spec:
        return DeepNetwork.from_dict(options | spec["config"]).set_weights(spec["weights"])
    net = DeepNetwork(**options)
    for call in spec["calls"]:
        getattr(net, call["call"])(**call["args"])
    return net.set_weights(spec["weights"])


def compare(found, expected, where, case):
    if isinstance(expected, dict):
        for key, value in expected.items():
            compare(found[key], value, f"{where}.{key}", case)
    elif isinstance(found, list | tuple):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            compare(*pair, f"{where}[{index}]", case)
    elif expected is not None:
        assert np.shape(found) == np.shape(expected), where
        np.testing.assert_allclose(found, expected, case["rtol"], case["atol"], err_msg=where)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, backend, tmp_path):
    options = {"backend": backend, "dtype": case["dtype"]}
    net = build(case["network"], **options)
    for step in case["operations"]:
        given, result = dict(step.get("args", {})), None
        given |= {name: np.array(given[name], case["dtype"]) for name in ARRAYS if name in given}
        if optimiser := given.get("optimiser"):
            given["optimiser"] = getattr(optim, optimiser["name"])(optimiser["learning_rate"])
        if given.get("predicted"):
            given["predicted"] = net.predict_states(given["x"])[1]
        if step["op"] == "fit" and backend == "jax":
            given["check_gradient_health"] = False
        if step["op"] == "save_load":
            net.save(tmp_path / "net")
            net = DeepNetwork(**options).load(tmp_path / "net")
        else:
            result = getattr(net, step["op"])(**given)
        seen = {
            "result": result,
            "weights": net.get_weights(),
            "state": [net.layer_state(index) for index in range(net.n_layers)],
        }
        expected = step.get("expect") or {}
        seen |= {name: getattr(net, name) for name in expected.keys() - seen.keys()}
        compare(seen, expected, step["op"], case)
