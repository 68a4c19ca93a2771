import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from studies import BETA, OMEGA, choices, hgf, outcomes

from fasthgf import Model, Network, recover_models, recover_parameters
from fasthgf.priors import Normal

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_sweeps_equal_local_ones(client):
    cohort, executor = choices(9, 30), client.get_executor()
    model = Model(hgf().network, "unit_square_sigmoid", derived={BETA: lambda p: p["root"] ** 2})
    params = {OMEGA: np.linspace(-5, -1, 150)[:, None], "root": np.linspace(1, 2, 9)}
    for sweep in (model.log_likelihood, model.value_and_grad, model.trajectories):
        assert_equal(sweep(params, cohort, executor=executor), sweep(params, cohort))


def test_recovery_equals_the_local_one(client):
    models = {"one": hgf(), "other": hgf(mean_field_updates=True)}
    for recover, given in ((recover_parameters, hgf()), (recover_models, models)):
        spread = recover(given, outcomes(), participants=10, executor=client.get_executor())
        assert spread.to_pandas().equals(recover(given, outcomes(), participants=10).to_pandas())


def test_python_that_only_jax_can_run_reaches_the_workers(client):
    lax = pytest.importorskip("jax").lax

    def looped_identity(x):
        return lax.while_loop(lambda s: s[0] < 0 * x + 1, lambda s: (s[0] + 1, s[1]), (0.0, x))[1]

    looped, plain = (
        Model(
            Network().add_nodes().add_nodes(value_children=0, coupling_fn=g),
            None,
            {OMEGA: Normal()},
        )
        for g in (looped_identity, None)
    )
    inputs = np.sin(np.arange(30.0))
    assert looped.network.needs_jax()
    spread = looped.fit(inputs, executor=client.get_executor())
    assert spread.params == pytest.approx(plain.fit(inputs).params)


def test_fits_equal_local_ones_when_a_worker_is_killed_midway(client, tmp_path):
    note = tmp_path / "killed"

    class Crash(distributed.WorkerPlugin):
        """The first worker to begin its third task dies."""

        begun = 0

        def transition(self, key, start, finish, **_):
            self.begun += finish == "executing"
            if self.begun == 3 and not note.exists():
                note.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(Crash(), name="crash")
    cohort = choices(100)
    spread = hgf().fit(cohort, executor=client.get_executor())
    client.unregister_worker_plugin("crash")
    assert int(note.read_text()) not in client.run(os.getpid).values()
    local = hgf().fit(cohort)
    assert spread.to_pandas().equals(local.to_pandas())
    assert_array_equal(spread.covariance, local.covariance)


def test_an_error_cancels_the_tasks_that_wait():
    begun = []

    def fail():
        begun.append(True)
        time.sleep(0.05)
        raise OSError("the worker is gone")

    class Failing(ThreadPoolExecutor):
        def submit(self, *_):
            return super().submit(fail)

    with Failing(1) as executor, pytest.raises(OSError, match="worker is gone"):
        hgf().fit(choices(400, 10), executor=executor)
    assert len(begun) < 50
