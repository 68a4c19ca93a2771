"""Times response models, a traced Python function beside its built-in twin, slopes and tables."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fasthgf import Cohort, Model, Network, load_data, models
from fasthgf.distributions import Bernoulli
from fasthgf.priors import Normal

SETS = 4096
INPUTS, _ = load_data("binary")


def seconds(job: Callable[[], Any]) -> float:
    job()
    return min(timeit.repeat(job, number=1, repeat=3))


def by_distribution(x_0_expected_mean: Any, inverse_temperature: Any) -> Any:
    x = x_0_expected_mean
    return Bernoulli(logit=inverse_temperature * np.log(x / (1 - x)))


def by_powers(response: Any, x_0_expected_mean: Any, inverse_temperature: Any) -> Any:
    yes, no = x_0_expected_mean**inverse_temperature, (1 - x_0_expected_mean) ** inverse_temperature
    return np.log(np.where(response == 1, yes, no) / (yes + no))


def row(label: str, model: Model, inputs: Any, responses: Any = None) -> None:
    spread = np.linspace(-0.1, 0.1, SETS)
    params = {name: prior.native(prior.mean + spread) for name, prior in model.priors.items()}
    jobs = [
        lambda: model.log_likelihood(params, inputs, drawn),
        lambda: model.value_and_grad(params, inputs, drawn),
    ]
    drawn = model.simulate({}, inputs, seed=0) if responses is None else responses
    if responses is None:
        jobs.append(lambda: model.simulate(params, inputs, seed=0))
    print(f"{label:34}", *(f"{1e9 * seconds(job) / SETS / len(inputs):9.1f}" for job in jobs))


def cost_of_derivatives(choices: Any) -> None:
    network = Network().add_nodes(kind="binary-state").add_nodes(value_children=0)
    network.add_nodes(volatility_children=1)
    model = Model(network, "unit_square_sigmoid", response_parameters={"inverse_temperature": 2})
    usual = {"tonic_volatility": -4, "mean": 0, "precision": 1, "tonic_drift": 0}
    every = [(f"x_{node}_{key}", value) for key, value in usual.items() for node in (1, 2)]
    for count in (1, 2, 4, 8):
        params = {name: value + np.linspace(0, 0.01, SETS) for name, value in every[:count]}
        plain, sloped = (
            seconds(partial(call, params, INPUTS, choices))
            for call in (model.log_likelihood, model.value_and_grad)
        )
        print(f"values with {count} derivative(s): {sloped / plain:.1f} times the values alone")


def main() -> None:
    print(
        f"{'ns per trial and set':34}", *(f"{job:>9}" for job in ("score", "gradient", "simulate"))
    )
    built_in = models.binary_hgf()
    sharp = {"inverse_temperature": built_in.priors["inverse_temperature"]}
    row("unit_square_sigmoid", built_in, INPUTS)
    row("the same, own distribution", models.binary_hgf(by_distribution, priors=sharp), INPUTS)
    choices = built_in.simulate({}, INPUTS, seed=0)
    row("the same, own powers", models.binary_hgf(by_powers, priors=sharp), INPUTS, choices)
    for name in ("softmax_binary", "beta", "log_rt_linear"):
        row(name, models.binary_hgf(name), INPUTS)
    row("Rescorla-Wagner", models.rescorla_wagner(), INPUTS)
    payoffs = np.c_[INPUTS, 1 - INPUTS, INPUTS[::-1]]
    for scheme in ("standard", "robust"):
        bandit = models.bandit_hgf(3, volatility_updates=scheme, priors={"omega": Normal(-4, 1)})
        row(f"bandit, 3 arms, {scheme}", bandit, payoffs)

    cost_of_derivatives(choices)

    people, trials = 1000, len(INPUTS)
    table = pd.DataFrame(
        {
            "id": np.tile([f"s{number}" for number in range(people)], trials),
            "outcome": np.repeat(INPUTS, people),
            "choice": np.repeat(choices, people),
        }
    )
    cohort = Cohort.from_dataframe(table, responses="choice")
    for label, job in [
        ("from_dataframe", lambda: Cohort.from_dataframe(table, responses="choice")),
        ("regressors", lambda: built_in.regressors({}, cohort)),
    ]:
        print(f"{label}, {len(table):,} rows: {1e3 * seconds(job):.0f} ms")


if __name__ == "__main__":
    main()
