"""Times the public calls at three sizes, on networks and shapes that the race does not use.

A row is marked where ten times the job takes more than fifteen times as long.
"""

import argparse
import copy
import pickle
import tempfile
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fasthgf
from fasthgf import Cohort, DeepNetwork, Model, Network
from fasthgf.model import DeepNetworkAdapter, FusedPipeline, PCSequential, gelu_adapter
from fasthgf.planning import Action, plan
from fasthgf.priors import LogNormal, Normal
from fasthgf.response import total_gaussian_surprise

Jobs = dict[str, Callable[[], Any]]
SCALES = (1, 10, 100)
PRIORS = {"x_2_tonic_volatility": Normal(-3, 1), "inverse_temperature": LogNormal(1, 0.5)}


def two_arms(backend: str) -> Network:
    network = Network(backend=backend).add_nodes("binary-state", 2)
    network.add_nodes(value_children=0).add_nodes(value_children=1)
    return network.add_nodes(volatility_children=[2, 3], tonic_volatility=-6)


def outcomes(*shape: int) -> np.ndarray:
    return (np.random.default_rng(0).random((*shape, 2)) < [0.7, 0.4]).astype(float)


def by_trials(scale: int, backend: str, folder: Path) -> Jobs:
    data, rng = outcomes(200 * scale), np.random.default_rng(1)
    network, gaps = two_arms(backend).input_data(data), rng.random(data.shape) < 0.8
    steps, listed = rng.uniform(0.5, 2, len(data)), data.tolist()
    network.save(folder / "nodes")

    def filtering(kind: str, values: Any, **options: Any) -> Callable[[], Any]:
        return lambda: (
            Network(backend=backend).add_nodes(kind, **options).input_data(values).node_trajectories
        )

    return {
        "input_data": lambda: network.input_data(data).node_trajectories,
        "input_data, gaps and steps": lambda: (
            network.input_data(data, steps, gaps).node_trajectories
        ),
        "input_data, from lists": lambda: network.input_data(listed).node_trajectories,
        "gamma filter": filtering("ef-state", steps, distribution="gamma", learning="hgf-1"),
        "categorical node": filtering(
            "categorical-state", rng.integers(5, size=len(data)), n_categories=5
        ),
        "surprise": lambda: network.surprise(total_gaussian_surprise),
        "to_pandas": network.to_pandas,
        "regressors": network.regressors,
        "save": lambda: network.save(folder / "nodes"),
        "load": lambda: fasthgf.load(folder / "nodes"),
        "pickle, deepcopy": lambda: copy.deepcopy(pickle.loads(pickle.dumps(network))),
    }


def by_sets(scale: int, backend: str, _: Path) -> Jobs:
    network, data = two_arms(backend), outcomes(150)
    model, actions = Model(network, "softmax"), [Action(observes=[0]), Action(observes=[1])]
    params = {"x_2_tonic_volatility": np.linspace(-5, -2, 50 * scale), "inverse_temperature": 2.0}
    return {
        "log_likelihood": lambda: model.log_likelihood(params, data, data[:, 0]),
        "value_and_grad": lambda: model.value_and_grad(params, data, data[:, 0]),
        "pointwise_log_likelihood": lambda: model.pointwise_log_likelihood(
            params, data, data[:, 0]
        ),
        "trajectories": lambda: model.trajectories(params, data, "mean"),
        "simulate": lambda: model.simulate(params, data, seed=0),
        "Network.sample": lambda: network.sample(50 * scale, np.ones(30)),
        "plan, by rollouts": lambda: plan(network, actions, 20, rollouts=50 * scale),
    }


def by_participants(scale: int, backend: str, _: Path) -> Jobs:
    model, inputs = Model(two_arms(backend), "softmax", PRIORS), outcomes(3 * scale, 100)
    truth = {"x_2_tonic_volatility": -3.0, "inverse_temperature": 3.0}
    choices = model.simulate(truth, Cohort(inputs), seed=0)
    cohort = Cohort(inputs, choices)
    table = pd.DataFrame(inputs.reshape(-1, 2), columns=["left", "right"])
    table = table.assign(choice=choices.ravel(), id=np.arange(len(table)) // 100)
    fits = model.fit(cohort)
    return {
        "Cohort": lambda: Cohort(inputs, choices),
        "Cohort.from_dataframe": lambda: Cohort.from_dataframe(
            table, "id", ["left", "right"], "choice"
        ),
        "fit": lambda: model.fit(cohort),
        "Fits.to_pandas": fits.to_pandas,
        "Fits.regressors": fits.regressors,
        "compare": lambda: fasthgf.compare({"one": fits, "other": fits}),
        "recover_parameters": lambda: fasthgf.recover_parameters(model, Cohort(inputs), seed=0),
    }


def by_rows(scale: int, backend: str, _: Path) -> Jobs:
    def stack(*sizes: int) -> DeepNetwork:
        return DeepNetwork("tanh", backend=backend).add_layer(sizes[0]).add_layer_stack(sizes[1:])

    x, y = (np.random.default_rng(0).normal(size=(30 * scale, size)) for size in (45, 7))
    network, adam = stack(7, 100, 19, 45), fasthgf.optim.adam(1e-3)
    parts = [
        DeepNetworkAdapter(stack(50, 45), adam),
        gelu_adapter(),
        DeepNetworkAdapter(stack(7, 50), adam),
    ]
    pipeline = FusedPipeline(PCSequential(parts))
    return {
        "DeepNetwork.fit": lambda: network.fit(x, y, adam),
        "batch_update": lambda: network.batch_update(x, y, adam),
        "predict": lambda: network.predict(x),
        "FusedPipeline.step": lambda: pipeline.step(x, y),
    }


def milliseconds(job: Callable[[], Any]) -> float:
    job()
    return 1e3 * min(timeit.repeat(job, number=1, repeat=3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="rust", choices=["rust", "jax"])
    backend = parser.parse_args().backend
    warnings.simplefilter("ignore")
    groups = [
        (by_trials, 200, "trials"),
        (by_sets, 50, "sets"),
        (by_participants, 3, "participants"),
        (by_rows, 30, "rows"),
    ]
    for group, smallest, unit in groups:
        print(f"\n{'ms for ' + unit:30}", *(f"{smallest * scale:9,}" for scale in SCALES))
        with tempfile.TemporaryDirectory() as folder:
            times = [
                {
                    name: milliseconds(job)
                    for name, job in group(scale, backend, Path(folder)).items()
                }
                for scale in SCALES
            ]
        for name in times[0]:
            small, usual, large = (each[name] for each in times)
            mark = "  <- grows faster than its job" * (large > 15 * usual or usual > 15 * small)
            print(f"{name:30} {small:9.2f} {usual:9.2f} {large:9.2f}{mark}", flush=True)


if __name__ == "__main__":
    main()
