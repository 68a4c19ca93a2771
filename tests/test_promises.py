"""What every entry point promises: memory, threads, processes and Ctrl-C."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from networks import binary_network, reversals
from numpy.testing import assert_allclose, assert_array_equal

import fasthgf
from fasthgf import Cohort, Model
from fasthgf.progress import Progress

INPUTS = reversals(200)
SETS = {"x_1_tonic_volatility": np.linspace(-6, -2, 1001)}


def output_of(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return done.stdout


def test_loading_the_jax_backend_inside_jit_does_not_compile_twice():
    traces = output_of(
        "import jax, fasthgf\n"
        "model = fasthgf.Model(fasthgf.Network().add_nodes().add_nodes(value_children=0))\n"
        "f = jax.jit(lambda m: print('traced') or model.log_likelihood({'x_1_mean': m}, [1.0]))\n"
        "f(0.0), f(0.0)"
    )
    assert traces.split() == ["traced"]


def test_a_first_result_loads_no_package_but_numpy():
    loaded = output_of(
        "import sys; before = set(sys.modules); import fasthgf\n"
        "network = fasthgf.Network().add_nodes().add_nodes(value_children=0).input_data([1.0])\n"
        "fasthgf.Model(network).log_likelihood({}, [1.0])\n"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - "
        "sys.stdlib_module_names)"
    )
    assert {name for name in loaded.split() if not name.startswith("_")} == {"fasthgf", "numpy"}


@pytest.mark.parametrize("level", ["portable", "neon", "avx2", "avx512"])
def test_the_environment_chooses_simd_level_and_threads(level):
    code = (
        "import fasthgf as f; model = "
        "f.Model(f.Network().add_nodes().add_nodes(value_children=0).add_nodes(volatility_children=1))\n"
        "print(f.simd_level(), f.get_num_threads(), *model.log_likelihood({'x_1_mean': range(40)}, "
        "range(9)))"
    )
    used, threads, *values = output_of(code, FASTHGF_SIMD=level, RAYON_NUM_THREADS="3").split()
    if used != level:
        pytest.skip(f"this CPU lacks {level}")
    model = Model(
        fasthgf.Network().add_nodes().add_nodes(value_children=0).add_nodes(volatility_children=1)
    )
    assert threads == "3"
    assert_allclose(
        np.array(values, float), model.log_likelihood({"x_1_mean": range(40)}, range(9)), rtol=1e-11
    )


def test_results_depend_on_neither_threads_nor_batch():
    model = Model(binary_network())
    wanted = model.log_likelihood(SETS, INPUTS)
    try:
        for threads in (1, 3):
            fasthgf.set_num_threads(threads)
            assert fasthgf.get_num_threads() == threads
            assert_array_equal(model.log_likelihood(SETS, INPUTS), wanted)
    finally:
        fasthgf.set_num_threads(0)
    for part in (0, slice(3, 6), slice(500, 531)):
        assert_array_equal(
            model.log_likelihood({name: values[part] for name, values in SETS.items()}, INPUTS),
            wanted[part],
        )


def test_threads_share_a_model():
    names = Model(binary_network()).parameter_names * 4
    shared, cohort = Model(binary_network()), Cohort([INPUTS, INPUTS[:50]])

    def slope(model, name):
        return model.value_and_grad({name: np.linspace(0.1, 0.5, 60).reshape(30, 2)}, cohort)[1][
            name
        ]

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda name: slope(shared, name), names))
    assert_array_equal(together, [slope(Model(binary_network()), name) for name in names])


def _sweep(pickled):
    model, cohort = pickle.loads(pickled)
    return model.log_likelihood({name: values[:, None] for name, values in SETS.items()}, cohort)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork()")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_objects_pickle_and_work_after_a_fork():
    pickled = pickle.dumps((Model(binary_network().input_data(INPUTS)), Cohort([INPUTS])))
    wanted = _sweep(pickled)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(_sweep, (pickled,)).get(60), wanted)


def test_a_result_too_large_is_refused_before_any_work(backend):
    model = Model(binary_network(backend=backend))
    with pytest.raises(MemoryError, match="Record fewer"):
        model.trajectories({"x_1_mean": np.zeros(10**6)}, np.ones(10**6))
    with pytest.raises(MemoryError, match="fewer parameter sets"):
        model.log_likelihood(
            {"x_1_mean": np.zeros((10**7, 1)), "x_2_mean": np.zeros(10**7)}, INPUTS
        )


def test_memory_stays_flat_over_many_calls():
    model, data = Model(binary_network()), INPUTS[:5]

    def resident_after(rounds):
        for at in range(rounds):
            model.network.attributes[1]["tonic_volatility"] = -4 + at // 500 / 1000
            assert model.network.input_data(data).node_trajectories
            model.log_likelihood({"x_1_mean": 0.0}, data)
        return psutil.Process().memory_info().rss

    settled = resident_after(5_000)
    assert resident_after(50_000) - settled < 5e6


def test_progress_shows_in_a_terminal_only(monkeypatch, capsys):
    monkeypatch.setattr("fasthgf.progress.QUIET_SECONDS", 0.0)
    for terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda terminal=terminal: terminal)
        with Progress("Filtering", 10) as progress:
            progress(5)
        assert ("Filtering" in capsys.readouterr().err) == terminal
