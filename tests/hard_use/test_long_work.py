"""Ctrl-C, memory, threads and processes, at the entry points that do long work."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from hard_use.entry_points import (
    ARMS,
    ENTRY_POINTS,
    LABELS,
    MODEL,
    OMEGA,
    ROWS,
    U,
    Y,
    deep_network,
    pipeline,
)
from networks import binary_network, chain, reversals
from numpy.testing import assert_array_equal

import fasthgf
from fasthgf import Cohort, DeepNetwork, Network, models
from fasthgf.optim import sgd
from fasthgf.planning import Agent, plan

LONG = np.tile(reversals(100), 3_000)
STUDY = Cohort([reversals(60, seed) for seed in range(40)], [reversals(60, 99)] * 40)


def wide():
    return (
        Network()
        .add_nodes()
        .add_nodes(n_nodes=100, value_children=0)
        .add_nodes(volatility_children=range(1, 101))
    )


#: Left alone, each would take from several seconds to days.
ENDLESS = {
    "input_data": lambda: wide().input_data(LONG.repeat(10), record_trajectories=False),
    "value_and_grad": lambda: MODEL.value_and_grad({OMEGA: np.zeros(10**6)}, LONG, LONG),
    "fit": lambda: MODEL.fit(LONG, LONG, starts=20_000),
    "sample": lambda: MODEL.sample(LONG[:3000], LONG[:3000], tune=10**5, draws=1),
    "search": lambda: plan(binary_network(), ARMS, 18),
    "rollouts": lambda: plan(binary_network(), ARMS, 10**4, rollouts=10**6),
    "train": lambda: deep_network().fit(ROWS, LABELS, sgd(0.0), epochs=10**9),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_work_that_holds_no_lock(name):
    # The timer needs the GIL to fire.
    timer = threading.Timer(0.25, signal.raise_signal, (signal.SIGINT,))
    # Python drops an interrupt that lands in a collector's callback, and JAX installs one.
    gc.disable()
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            ENDLESS[name]()
    finally:
        timer.cancel()
        gc.enable()
    assert np.isfinite(MODEL.log_likelihood({}, U, Y))


TOO_LARGE = {
    "add_nodes": lambda: Network().add_nodes(n_nodes=10**12),
    "ready model": lambda: models.bandit_hgf(10**12),
    "paths": lambda: chain().sample(10**13),
    "rollouts": lambda: plan(chain(), ARMS, 10**13, rollouts=2),
    "simulate": lambda: MODEL.simulate({OMEGA: np.broadcast_to(0.0, 10**7)}, LONG),
    "pointwise": lambda: MODEL.pointwise_log_likelihood({OMEGA: np.zeros(10**7)}, LONG, LONG),
    "interact": lambda: MODEL.interact({}, max, 10**13),
    "fit": lambda: MODEL.fit(U, Y, starts=10**12),
    "sample": lambda: MODEL.sample(U, Y, draws=10**13),
    "recovery": lambda: fasthgf.recover_parameters(MODEL, U, participants=10**12),
    "layers": lambda: DeepNetwork().add_layer(10**5).add_layer(10**8),
    "train": lambda: deep_network().fit(ROWS, LABELS, sgd(0.1), record=["mean"], epochs=10**12),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_result_too_large_is_refused_with_a_remedy(name):
    with pytest.raises(MemoryError, match=r"GB are free\. \w+"):
        TOO_LARGE[name]()


def test_a_sweep_needs_no_memory_per_set_and_trial():
    def peak(sets):
        tracemalloc.start()
        MODEL.value_and_grad({OMEGA: np.full(sets, -3.0)}, LONG[:2000], LONG[:2000])
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(1000) - peak(1) < 200 * 1000


def results():
    """Of every entry point, then of work that is large enough for several threads."""
    rows = np.random.default_rng(0).normal(size=(600, 200))
    wide_layers = DeepNetwork().add_layer(200).add_layer(200)
    return [
        *(np.asarray(call()) for name, call in ENTRY_POINTS.items() if name != "sample_hierarchy"),
        MODEL.fit(STUDY).theta,
        MODEL.simulate({OMEGA: np.full((50, 1), -3.0)}, STUDY, seed=1),
        binary_network().sample(3000, np.ones(10)).samples[2]["mean"],
        plan(binary_network(), ARMS, 9).values,
        plan(binary_network(), ARMS, 9, rollouts=2000).values,
        wide_layers.batch_update(rows, rows, sgd(0.1)).predict(rows),
    ]


def test_results_depend_on_no_thread_count():
    wanted = results()
    try:
        for threads in (1, 3):
            fasthgf.set_num_threads(threads)
            np.testing.assert_equal(results(), wanted)
    finally:
        fasthgf.set_num_threads(0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork()")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_everything_works_after_a_fork():
    wanted = results()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.apply_async(results).get(120), wanted)


@pytest.mark.parametrize("threads", [-1, 10**6, 1.5, None])
def test_an_impossible_thread_count_is_refused(threads):
    with pytest.raises((ValueError, TypeError), match="threads must be"):
        fasthgf.set_num_threads(threads)


def test_threads_share_objects_that_a_call_leaves_alone():
    network, layers, parts = binary_network().step(1), deep_network(), pipeline()
    calls = 4 * [
        lambda: MODEL.fit(STUDY).theta,
        lambda: MODEL.simulate({}, STUDY, seed=0),
        lambda: plan(network, ARMS, 5).values,
        lambda: layers.predict(ROWS),
        lambda: parts.predict(ROWS),
    ]
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(lambda call: call(), calls)), [c() for c in calls])


def test_another_thread_may_be_importing_jax(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", type(sys)("jax"))
    monkeypatch.delitem(sys.modules, "jax.core", raising=False)
    assert np.isfinite(MODEL.log_likelihood({OMEGA: [-3.0]}, list(U), list(Y))).all()


OBJECTS = {
    "ready model": (models.ar1_binary_hgf, lambda it: it.log_likelihood({}, U, Y)),
    "cohort": (lambda: STUDY, lambda it: MODEL.log_likelihood({}, it)),
    "fit": (lambda: MODEL.fit(U, Y), lambda it: it.regressors()),
    "comparison": (lambda: fasthgf.compare(-ROWS), lambda it: it.protected_exceedance),
    "recovery": (
        lambda: fasthgf.recover_parameters(MODEL, U, participants=3),
        lambda it: it.statistics(),
    ),
    "plan": (lambda: plan(chain(), ARMS), lambda it: it.values),
    "agent": (
        lambda: Agent(binary_network(), ARMS, 2, choice_precision=1.0, seed=0).observe(1, 1.0),
        lambda it: [it.act() for _ in range(9)],
    ),
    "deep": (
        lambda: deep_network().prediction(ROWS[0]),
        lambda it: it.update(LABELS[0], sgd(0.1)).predict(ROWS),
    ),
    "pipeline": (pipeline, lambda it: it.step(ROWS, LABELS)[1]),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_objects_pickle_and_copy(name):
    make, use = OBJECTS[name]
    original = make()
    twins = pickle.loads(pickle.dumps(original)), deepcopy(original)
    wanted = use(original)
    for twin in twins:
        assert_array_equal(use(twin), wanted)
