"""Recorded runs of PyHGF 0.3.2, and a case from the equations where PyHGF loses its digits."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fasthgf import model, optim

CASES = json.loads((Path(__file__).parents[1] / "cases" / "pipelines.json").read_text())["cases"]


def network(described, **options):
    net = model.DeepNetwork(volatility_updates="unbounded", **described["options"], **options)
    for call in described["calls"]:
        getattr(net, call["call"])(**call["args"])
    return net.set_weights(described["weights"])


def part(described, nets, **options):
    kind, arguments = described["part"], described.get("args", {}) | described.get("arrays", {})
    if "optimiser" in arguments:
        rule = arguments["optimiser"]
        arguments["optimiser"] = getattr(optim, rule["name"])(rule["learning_rate"])
    for slot, inner in described.get("slots", {}).items():
        arguments[slot] = part(inner, nets, **options)
    if "parts" in described:
        arguments["parts"] = [part(inner, nets, **options) for inner in described["parts"]]
    if "network" in described:
        nets.append(network(described["network"], **options))
        arguments["patch_net" if kind == "conv_block" else "net"] = nets[-1]
    if kind in ("layer_norm_adapter", "linear_adapter"):
        return getattr(model, kind)(SimpleNamespace(**arguments))
    made = getattr(model.conv if hasattr(model.conv, kind) else model, kind)(**arguments)
    return made[0] if kind == "conv_block" else made


def compare(found, expected, case):
    if isinstance(expected, dict):
        for name, own in expected.items():
            compare(found[name], own, case)
    elif isinstance(found, np.ndarray) and expected is not None:
        np.testing.assert_allclose(found, expected, case["rtol"], case["atol"])
    elif expected is not None:
        for pair in zip(found, expected, strict=True):
            compare(*pair, case)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, backend):
    described, nets = case["pipeline"], []
    pipeline = model.FusedPipeline(
        part(described["root"], nets, backend=backend, dtype=case["dtype"]),
        (lambda _, target: target) if described.get("target_is_error") else None,
    )
    assert pipeline.backend == backend
    for operation in case["operations"]:
        seen = {"result": getattr(pipeline, operation["op"])(**operation.get("args", {}))}
        seen["weights"] = [net.get_weights() for net in nets]
        seen["state"] = [[net.layer_state(at) for at in range(net.n_layers)] for net in nets]
        compare(seen, operation["expect"], case)
