"""The three ways to run a scan, against a recurrence written out in Python."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fasthgf._core import Scan
from fasthgf.backends import Table, load
from fasthgf.tracing import trace

jax = pytest.importorskip("jax")
jnp = jax.numpy

from fasthgf.backends.jax import ffi  # noqa: E402
from fasthgf.jax_scopes import enable_x64  # noqa: E402


def learner(emits):
    """Rescorla-Wagner, with parameters (rate, first value), summing its squared errors."""

    def step(values):
        rate, _, value, cost, outcome = values
        state = [value + rate * (outcome - value), cost + (outcome - value) ** 2]
        return state + state[:emits]

    return Scan(
        trace(lambda p: [p[1], 0], 2), trace(step, 5), trace(lambda x: [np.log1p(x[3]), x[2]], 4)
    )


def truth(parameters, outcomes, xp=np):
    (rate, value), cost = parameters, 0
    for outcome in outcomes:
        value, cost = value + rate * (outcome - value), cost + (outcome - value) ** 2
    return xp.stack([xp.log1p(cost), value])


RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(12, 1))
RAGGED = Table(ROWS, np.array([0, 3, 3, 8, 12], np.uintp))
TRACED = {"jax": lambda *arguments: load("jax").run(*arguments)[0], "ffi": ffi.run}


@pytest.mark.parametrize(("jobs", "table"), [(1, Table.single(ROWS)), (0, RAGGED), (601, RAGGED)])
def test_concrete_runs_are_double_without_x64(jobs, table):
    parameters, scan = RNG.uniform(size=(jobs, 2)), learner(emits=1)
    with enable_x64(False):
        found = load("jax").run(scan, parameters, table)
    for ours, expected in zip(found, load("rust").run(scan, parameters, table), strict=True):
        assert type(ours) is np.ndarray and ours.dtype == np.float64
        np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-15, strict=True)


def test_concrete_run_inside_a_transformation():
    parameters = np.array([[0.3, 0.1]])

    @jax.jit
    def outer(x):
        results, _ = load("jax").run(learner(emits=0), parameters, Table.single(ROWS))
        np.testing.assert_allclose(results[0], truth(parameters[0], ROWS[:, 0]), rtol=1e-13)
        return x

    outer(1.0)


@pytest.mark.parametrize("way", TRACED)
@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-11), (False, 2e-4)])
def test_derivatives_under_jit_and_vmap(way, x64, tolerance):
    series, scan = np.array([3, 0], np.uintp), learner(emits=0)

    def ours(p):
        return TRACED[way](scan, jnp.stack([p, p / 2]), RAGGED, series).sum()

    def expected(p):
        return (truth(p, ROWS[8:, 0], jnp) + truth(p / 2, ROWS[:3, 0], jnp)).sum()

    def orders(function):
        each = lambda p: (*jax.value_and_grad(function)(p), jax.hessian(function)(p))  # noqa: E731
        return jax.jit(jax.vmap(each))(np.array([[0.3, 0.1], [0.8, -1.0], [0.5, 0.5]]))

    with enable_x64(x64):
        for found, wanted in zip(orders(ours), orders(expected), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=tolerance, strict=True)


@pytest.mark.parametrize("way", TRACED)
def test_nested_vmap_over_parameters_and_data(way):
    parameters, tables = RNG.uniform(size=(3, 2)), RNG.normal(size=(2, 5, 1))

    def one(p, rows):
        return TRACED[way](learner(emits=0), p[None], Table.single(rows))[0]

    found = jax.vmap(jax.vmap(one, (0, None)), (None, 0))(parameters, tables)
    expected = [[truth(p, rows[:, 0]) for p in parameters] for rows in tables]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_ffi_reads_rows_unrounded_without_x64():
    rows = 1e6 + ROWS / 100
    with enable_x64(False):
        found = jax.jit(lambda p: ffi.run(learner(0), p, Table.single(rows)))(
            np.array([[0.5, 1e6]])
        )
    np.testing.assert_allclose(found[0], truth([0.5, 1e6], rows[:, 0]), rtol=1e-6)


def test_only_jax_differentiates_in_the_data():
    def slope(way):
        run = lambda rows: way(learner(0), np.array([[0.3, 0.1]]), Table.single(rows))[0, 0]  # noqa: E731
        return jax.grad(run)(ROWS)

    expected = jax.grad(lambda rows: truth([0.3, 0.1], rows[:, 0], jnp)[0])(ROWS)
    np.testing.assert_allclose(slope(TRACED["jax"]), expected, rtol=1e-4)
    with pytest.raises(ValueError, match="backend='jax'"):
        slope(ffi.run)


def test_ffi_errors_are_raised():
    with pytest.raises(Exception, match="must have 1 columns"):
        ffi.run(learner(0), np.zeros((1, 2)), Table.single(np.zeros((3, 2)))).block_until_ready()


def test_scans_pickle():
    assert pickle.loads(pickle.dumps(learner(1))) == learner(1) != learner(0)


def test_sweeps_spread_over_devices():
    script = """
from test_scans import *
from fasthgf.backends.jax import loop
run, used = loop.run, set()
def watched(*arguments):
    answers = run(*arguments)
    used.update(shard.device for shard in answers[0].addressable_shards if len(shard.data) < 256)
    return answers
loop.run = watched
test_concrete_runs_are_double_without_x64(1001, RAGGED)
assert len(used) == 3
"""
    environment = {**os.environ, "XLA_FLAGS": "--xla_force_host_platform_device_count=3"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=environment, check=True
    )


def test_long_run_in_stretches():
    arguments = learner(emits=2), np.array([[0.3, 0.1]]), Table.single(RNG.normal(size=(50_002, 1)))
    for ours, expected in zip(
        load("jax").run(*arguments), load("rust").run(*arguments), strict=True
    ):
        np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-14, strict=True)


def test_series_of_very_different_lengths():
    lengths = [3, 6000, 0, *[5] * 200]
    table = Table(RNG.normal(size=(sum(lengths), 1)), np.cumsum([0, *lengths]).astype(np.uintp))
    arguments = learner(emits=1), RNG.uniform(size=(2 * len(lengths), 2)), table
    for ours, expected in zip(
        load("jax").run(*arguments), load("rust").run(*arguments), strict=True
    ):
        np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-14, strict=True)
