"""What predictive coding learns, beside backpropagation: accuracy, interference and forgetting.

python benches/deep_learning.py [accuracy] [interference] [forgetting] [--seeds 3]
"""

import argparse
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from deep_problems import PINNED, Problem, classifier, digits, spiral

from fasthgf.model import DeepNetwork
from fasthgf.optim import adam, sgd

FIT_STEPS, BATCH_STEPS, BATCH_ROWS = 200_000, 10_000, 32
QUIET: dict[str, Any] = {"check_gradient_health": False}


def show(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    show(*columns)
    show(*["---"] * len(columns))


def trained(net: DeepNetwork, problem: Problem, steps: int, batch: int | None, seed: int) -> float:
    """Test accuracy after exactly `steps` steps, on shuffled epochs laid end to end."""
    rng, rows = np.random.default_rng([seed, 2]), steps * (batch or 1)
    epochs = [rng.permutation(len(problem.x)) for _ in range(rows // len(problem.x) + 1)]
    order = np.concatenate(epochs)[:rows]
    net.fit(problem.x[order], problem.y[order], adam(1e-3), batch_size=batch, **QUIET)
    return problem.accuracy(net)


def accuracy(seeds: Iterable[int]) -> None:
    header(
        "Test accuracy in %, default rule / backpropagation. A run that is not finite raises.",
        *("Data", "Coupling", "Hidden layers"),
        f"`fit`, {FIT_STEPS:,} steps",
        f"batches of {BATCH_ROWS}, {BATCH_STEPS:,} steps",
    )
    gaps = []
    for data in (digits, spiral):
        problems = {seed: data(seed) for seed in seeds}
        for coupling, depth in product(("relu", "leaky_relu", "tanh", "gelu"), (2, 4, 8)):
            cells = []
            for steps, batch in ((FIT_STEPS, None), (BATCH_STEPS, BATCH_ROWS)):
                ours, theirs = (
                    np.mean(
                        [
                            trained(
                                classifier(problem, coupling, depth, seed, twin),
                                problem,
                                steps,
                                batch,
                                seed,
                            )
                            for seed, problem in problems.items()
                        ]
                    )
                    for twin in (False, True)
                )
                cells.append(f"{ours:.1f} / {theirs:.1f}")
                gaps.append(ours - theirs)
            show(data.__name__, coupling, depth, *cells)
    print(
        f"\nDefault rule less backpropagation: {min(gaps):+.1f} to {max(gaps):+.1f}, mean"
        f" {np.mean(gaps):+.1f}."
    )


def interference(seeds: Iterable[int]) -> None:
    """The bear of Song et al. 2024: one cause, two outputs, and only the second reverses."""
    header(
        "Error in the two outputs, over the 20 rows after each reversal of the second.",
        *("Rule", "First output, largest", "First output, mean", "Second output, mean"),
    )
    synaptic = {"learning_kind": "synaptic_uncertainty", "learning_kwargs": {"window": 100}}
    rules: dict[str, tuple[float, dict[str, Any], dict[str, Any]]] = {
        'default rule, `"standard"` kind': (
            2,
            {},
            {"optimiser": sgd(0.2), "learning_kind": "standard"},
        ),
        "default rule": (1, {}, {"optimiser": sgd(0.2)}),
        "synaptic uncertainty": (1, {}, synaptic),
        "backpropagation": (1, PINNED, {"optimiser": sgd(0.2)}),
    }
    for name, (precision, hidden, learning) in rules.items():
        errors = []
        for seed in seeds:
            noise = np.random.default_rng(seed).normal(0, 0.01, (240, 3))
            y = np.column_stack([np.ones(240), np.repeat([1, -1, 1], 80)]) + noise[:, 1:]
            net = (
                DeepNetwork().add_layer(2, precision=precision).add_layer(1, **hidden).add_layer(1)
            )
            net.weight_initialisation("ones").fit(1 + noise[:, 0], y, **learning, **QUIET)
            errors.append(np.abs(net.predictions - y)[np.r_[80:100, 160:180]])
        first, second = np.moveaxis(errors, -1, 0)
        show(
            name, *(f"{value:.2f}" for value in (first.max(1).mean(), first.mean(), second.mean()))
        )


def forgetting(seeds: Iterable[int]) -> None:
    header(
        "Digits learnt two classes at a time, 5 epochs each; test accuracy in %.",
        *("Rule", "Each pair, just after it", "Each pair, at the end", "All ten, at the end"),
    )
    kind = {"learning_kind": "synaptic_uncertainty"}
    rules: dict[str, tuple[bool, dict[str, Any]]] = {
        "default rule, Adam 0.001": (False, {"optimiser": adam(1e-3)}),
        "default rule, SGD 0.01": (False, {"optimiser": sgd(1e-2)}),
        **{
            f"synaptic uncertainty, `prior_variance={variance}`": (
                False,
                kind | {"learning_kwargs": {"window": 1e6, "prior_variance": variance}},
            )
            for variance in (0.01, 0.1)
        },
        "the same at 0.1, with `increment_scale=100`": (
            False,
            kind
            | {"learning_kwargs": {"window": 1e6, "prior_variance": 0.1, "increment_scale": 100}},
        ),
        "backpropagation, Adam 0.001": (True, {"optimiser": adam(1e-3)}),
        "backpropagation, SGD 0.01": (True, {"optimiser": sgd(1e-2)}),
    }
    for name, (twin, learning) in rules.items():
        scores = []
        for seed in seeds:
            problem, fresh = digits(seed), []
            net = classifier(problem, "relu", 2, seed, twin)
            for pair in range(5):
                rows = problem.labels // 2 == pair
                net.fit(
                    problem.x[rows], problem.y[rows], **learning, epochs=5, shuffle=True, **QUIET
                )
                fresh.append(pair_accuracy(net, problem, pair))
            kept = [pair_accuracy(net, problem, pair) for pair in range(5)]
            scores.append((np.mean(fresh), np.mean(kept), problem.accuracy(net)))
        show(name, *(f"{score:.1f}" for score in np.mean(scores, 0)))


def pair_accuracy(net: DeepNetwork, problem: Problem, pair: int) -> float:
    """How often the network tells the two classes of a pair apart."""
    rows = problem.test_labels // 2 == pair
    chosen = net.predict(problem.test_x[rows])[:, 2 * pair : 2 * pair + 2].argmax(1)
    return 100 * float(np.mean(chosen == problem.test_labels[rows] % 2))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (accuracy, interference, forgetting)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(tables)}; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.tables or tables:
        tables[name](range(options.seeds))
