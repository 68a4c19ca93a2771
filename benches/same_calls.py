"""Times the calls that a PyHGF script makes, under PyHGF and on both of fasthgf's backends.

Unlike the race, the script is left as its author wrote it: only the import differs. Each time is
the best of repeated calls after a first, which compiles. Arguments select calls by name.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from race import peer_python

Job = Callable[[], Any]
SIZES = (30, 300, 3000)


class Script:
    """Each public method sets up a job of `size` trials."""

    def __init__(self, package: str, backend: str, size: int) -> None:
        self._module = lambda name: import_module(f"{package}.{name}")
        self._options = {"backend": backend} if package == "fasthgf" else {}
        self._size, self._rng = size, np.random.default_rng(0)
        self._flips = (self._rng.random((size, 2)) < [0.7, 0.4]).astype(float)

    def _empty(self) -> Any:
        return self._module("model").Network(volatility_updates="eHGF", **self._options)

    def _arms(self) -> Any:
        network = self._empty().add_nodes("binary-state", 2)
        network.add_nodes(value_children=0).add_nodes(value_children=1)
        return network.add_nodes(volatility_children=[2, 3], tonic_volatility=-6.0)

    def _filtering(self, network: Any, field: str, *data: Any, **options: Any) -> Job:
        return lambda: np.asarray(network.input_data(*data, **options).node_trajectories[0][field])

    def _family(self, data: Any, **options: Any) -> Job:
        return self._filtering(self._empty().add_nodes("ef-state", **options), "xis", data)

    def add_nodes(self) -> Job:
        def build() -> None:
            network = self._empty().add_nodes()
            for node in range(self._size // 10):
                network.add_nodes(value_children=node, mean=0.5)

        return build

    def input_data(self) -> Job:
        return self._filtering(self._arms(), "expected_mean", self._flips)

    def input_data_with_gaps(self) -> Job:
        seen = tuple((self._rng.random((2, self._size)) < 0.8).astype(int))
        steps = self._rng.uniform(0.5, 2, self._size)
        return self._filtering(self._arms(), "expected_mean", self._flips, steps, observed=seen)

    def curved_coupling(self) -> Job:
        network = self._empty().add_nodes(precision=4.0).add_nodes(value_children=0)
        network.add_nodes(value_children=1, coupling_fn=(import_module("jax.numpy").tanh,))
        return self._filtering(network, "expected_mean", np.sin(np.arange(self._size) / 30))

    def normal_filter(self) -> Job:
        return self._family(self._rng.normal(size=self._size))

    def driven_filter(self) -> Job:
        return self._family(self._rng.normal(size=self._size), learning="hgf-2")

    def filter_of_3_dimensions(self, dimension: int = 3) -> Job:
        data = self._rng.normal(size=(self._size, dimension))
        options = {"distribution": "multivariate-normal", "dimension": dimension, "nus": 100.0}
        return self._family(data, **options)

    def filter_of_30_dimensions(self) -> Job:
        return self.filter_of_3_dimensions(30)

    def categorical_node(self) -> Job:
        network = self._empty().add_nodes("categorical-state", n_categories=4)
        return self._filtering(network, "mean", np.eye(4)[self._rng.integers(4, size=self._size)])

    def surprise(self) -> Job:
        network = self._arms().input_data(self._flips)
        response = self._module("response").binary_softmax_inverse_temperature
        return lambda: float(network.surprise(response, self._flips[:, 0], 2.0).sum())

    def to_pandas(self) -> Job:
        return self._arms().input_data(self._flips).to_pandas

    def sample(self) -> Job:
        network = self._empty().add_nodes(precision=4.0).add_nodes(value_children=0)
        network.create_belief_propagation_fn(sampling_fn=True)
        steps, key = np.ones(self._size), import_module("jax.random").key(0)
        return lambda: np.asarray(network.sample(20, steps, key).samples[0]["mean"])

    def own_step(self) -> Job:
        network = self._arms().create_belief_propagation_fn()
        network.update_sequence = _with_own_step(network.update_sequence)
        return self._filtering(network.create_belief_propagation_fn(), "mean", self._flips)

    def beliefs_propagation(self, change: Callable[[Any], Any] = lambda steps: steps) -> Job:
        first, edges, steps = self._arms().get_network()
        advance, steps = self._module("utils").beliefs_propagation, change(steps)

        def loop() -> float:
            attributes = first
            for row in self._flips[: self._size // 10]:
                trial = row, np.ones(2), 1.0, None
                attributes, _ = advance(attributes, trial, steps, edges, (0, 1))
            return float(attributes[2]["mean"])

        return loop

    def beliefs_propagation_own_step(self) -> Job:
        return self.beliefs_propagation(_with_own_step)


def _shrink(attributes: Any, node_idx: int, edges: Any) -> Any:
    attributes[node_idx]["mean"] = 0.99 * attributes[node_idx]["mean"]
    return attributes


def _with_own_step(steps: Any) -> Any:
    return steps._replace(update_steps=(*steps.update_steps, (2, _shrink)))


def milliseconds(job: Job) -> float:
    job()
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.05:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def measured(python: str, package: str, backend: str, name: str) -> list[float]:
    command = [python, "-B", __file__, "--measure", package, backend, name]
    settings = {**os.environ, "JAX_ENABLE_X64": "1"}
    return json.loads(subprocess.run(command, env=settings, stdout=subprocess.PIPE).stdout)


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--measure"]:
        warnings.simplefilter("ignore")
        _, package, backend, name = arguments
        print([milliseconds(getattr(Script(package, backend, size), name)()) for size in SIZES])
        return
    print(f"For {SIZES} trials: PyHGF's ms | times as fast by default | on the JAX backend")
    for name in arguments or [name for name in vars(Script) if not name.startswith("_")]:
        peer = np.array(measured(peer_python("pinned"), "pyhgf", "", name))
        ours = (peer / measured(sys.executable, "fasthgf", kind, name) for kind in ("auto", "jax"))
        columns = ("".join(f"{value:9.2f}" for value in part) for part in (peer, *ours))
        print(f"{name:30}", " |".join(columns), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
