"""Reference values: PyHGF 0.3.2's where it is right, and corrected ones where it is not."""

import json
from functools import reduce
from operator import attrgetter, getitem
from pathlib import Path

import numpy as np
import pytest

import fasthgf

CASES = json.loads((Path(__file__).parents[1] / "cases" / "nodes.json").read_text())
DATA = Path(fasthgf.__file__).with_name("data")


def decode(value):
    match value:
        case list():
            return [decode(item) for item in value]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"array": items}:
            return np.array(items, dtype=float if None in np.ravel(items) else None)
        case {"file": name}:
            return np.loadtxt(DATA / name)
        case {"fn": name}:
            return name
        case dict():
            return {key: decode(item) for key, item in value.items()}
    return value


def read_out(network, what, arguments):
    match what:
        case ["node_trajectories" | "last_attributes" | "attributes" as name, *path]:
            return reduce(getitem, path, getattr(network, name))
        case ["edges"]:
            return [
                [lists[0], *(nodes and list(nodes) for nodes in lists[1:5])]
                for lists in network.edges
            ]
        case ["input_idxs"]:
            return list(network.input_idxs)
        case ["columns"]:
            return list(network.to_pandas().columns)
        case ["column", name]:
            return network.to_pandas()[name]
        case ["surprise", name]:
            return network.surprise(getattr(fasthgf.response, name), **arguments)
        case ["surprise_sum", name]:
            return read_out(network, ["surprise", name], arguments).sum()
        case ["math", *path]:
            return attrgetter(".".join(path))(fasthgf.math)(**arguments)
        case [statistic, *places]:
            draws = np.array([network.samples[node]["mean"][:, step] for node, step in places])
            return {"sample_mean": draws.mean(axis=1), "sample_covariance": np.cov(draws)}[
                statistic
            ]


# Some cases set parameters that have no effect, on purpose.
@pytest.mark.filterwarnings("ignore:.*has no effect on node")
@pytest.mark.parametrize(
    "case",
    CASES,
    ids=lambda case: case["name"],
)
def test_reference_case(case, backend):
    network = fasthgf.Network(**case["network"], backend=backend)
    for call in decode(case["calls"]):
        if "set" in call:
            node, key, value = call["set"]
            network.attributes[node][key] = value
        else:
            getattr(network, call["method"])(**call["kwargs"])
    assert case["expect"]
    for wanted in case["expect"]:
        got = read_out(network, wanted["read"], decode(wanted.get("kwargs", {})))
        if "equals" in wanted:
            assert got == wanted["equals"]
        else:
            got = np.asarray(got, dtype=float)[wanted.get("steps", ...)]
            values = np.array(wanted["values"], dtype=float)
            np.testing.assert_allclose(
                got, values, case["rtol"], case["atol"], err_msg=str(wanted["read"]), strict=True
            )
