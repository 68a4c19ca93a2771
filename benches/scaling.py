"""Shows that time and memory grow no faster than the job."""

import resource
import time
from collections.abc import Callable

import numpy as np

from fasthgf import Model, Network, load_data


def seconds(job: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def chains(count: int) -> Network:
    """`count` inputs, each under a value parent and two volatility parents."""
    network = Network()
    for first in range(0, 4 * count, 4):
        network.add_nodes(precision=10.0).add_nodes(value_children=first)
        network.add_nodes(volatility_children=first + 1).add_nodes(volatility_children=first + 2)
    return network


def compare(
    label: str, sizes: tuple[int, int], job_of: Callable[[int], Callable[[], object]]
) -> None:
    jobs = [job_of(size) for size in sizes]
    for when, repeats in (("first call", 1), ("later calls", 5)):
        small, large = (seconds(job, repeats) for job in jobs)
        print(
            f"{sizes[0]:,} and {sizes[1]:,} {label}, {when}: {small * 1e3:.1f} and "
            f"{large * 1e3:.1f} ms, {large / small:.1f} times"
        )


def filtering(count: int, trials: int) -> Callable[[], object]:
    data = np.random.default_rng(0).normal(size=(trials, count)) * 0.3
    return lambda: chains(count).input_data(data).node_trajectories


def main() -> None:
    network = (
        Network()
        .add_nodes(kind="binary-state")
        .add_nodes(value_children=0)
        .add_nodes(volatility_children=1)
    )
    rng, sets = np.random.default_rng(0), 10**6
    params = {
        name: rng.uniform(*span, sets)
        for name, span in (
            ("x_1_tonic_volatility", (-5, -3)),
            ("x_2_tonic_volatility", (-7, -5)),
            ("inverse_temperature", (0.5, 3)),
        )
    }
    taken = seconds(
        lambda: Model(network, "unit_square_sigmoid").log_likelihood(params, *load_data("binary")),
        1,
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes.
    print(
        f"{sets:,} sets by 320 trials: {taken:.1f} s, with a peak of {peak:.0f} MB for the process"
    )
    compare("trials", (10**5, 10**6), lambda trials: filtering(1, trials))
    compare("nodes by 1,000 trials", (100, 1000), lambda nodes: filtering(nodes // 4, 1000))


if __name__ == "__main__":
    main()
