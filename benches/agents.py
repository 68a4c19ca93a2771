"""Times online steps, sampling and planning through the public interface."""

import argparse
import itertools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

from fasthgf import Network
from fasthgf.planning import Action, plan


def jobs(backend: str) -> dict[str, Callable[[], Any]]:
    def network(kind: str) -> Network:
        return Network(backend=backend).add_nodes(kind).add_nodes(value_children=0)

    online = network("binary-state").add_nodes(volatility_children=1)
    forecast = network("continuous-state").add_nodes(volatility_children=1)
    binary, continuous = network("binary-state"), network("continuous-state")
    outcomes, actions = itertools.cycle([1.0, 0.0]), [Action(reward=0.52), Action(observes=[0])]
    return {
        "step": lambda: online.step(next(outcomes)),
        "step, then last_attributes": lambda: online.step(next(outcomes)).last_attributes,
        "step, then predict_next": lambda: online.step(next(outcomes)).predict_next(),
        "10,000 paths of 100 trials": lambda: forecast.sample(10_000, np.ones(100)),
        "binary arm, horizon 3": lambda: plan(binary, actions, 3),
        "binary arm, horizon 14": lambda: plan(binary, actions, 14),
        "continuous arm, horizon 3": lambda: plan(continuous, actions, 3),
        "1,000 rollouts of 100 steps": lambda: plan(binary, actions, 100, rollouts=1000),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="rust", choices=["rust", "jax"])
    for name, job in jobs(parser.parse_args().backend).items():
        job()
        calls = max(1, int(0.02 / timeit.timeit(job, number=1)))
        seconds = min(timeit.repeat(job, number=calls, repeat=5)) / calls
        print(f"{name:30}{seconds * 1e6:12,.1f} µs", flush=True)


if __name__ == "__main__":
    main()
