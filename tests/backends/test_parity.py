"""Rust and JAX agree on random graphs, schemes and masks. Every node kind takes part."""

import os
from functools import partial

import numpy as np
import pytest
from networks import SCHEMES

from fasthgf import Model, Network
from fasthgf.utils import beliefs_propagation

jax = pytest.importorskip("jax")

from fasthgf.jax_scopes import enable_x64  # noqa: E402

# The backends must agree on beliefs that diverge too.
pytestmark = pytest.mark.filterwarnings("ignore:The beliefs of node")

TRIALS = 25
#: Each problem costs seconds of compilation. Raise this after a change to the replay.
PROBLEMS = int(os.environ.get("FASTHGF_PARITY_PROBLEMS", 4))
COUPLINGS = [None, "tanh", "softplus", lambda x: x / np.sqrt(1 + x**2)]


def continuous_input(network, rng):
    network.add_nodes(precision=rng.uniform(0.5, 2))
    return rng.normal(0, 0.5, (TRIALS, 1))


def binary_input(network, rng):
    network.add_nodes(kind="binary-state")
    return rng.integers(0, 2, (TRIALS, 1))


def ef_input(network, rng):
    network.add_nodes(kind="ef-state", dimension=2, distribution="multivariate-normal")
    return rng.normal(size=(TRIALS, 2))


def learning_ef_input(network, rng):
    network.add_nodes(kind="ef-state", learning="hgf-1")
    return rng.normal(size=(TRIALS, 1))


def categorical_input(network, rng):
    network.add_nodes(kind="categorical-state", n_categories=2)
    return np.eye(2)[rng.integers(0, 2, TRIALS)]


def clustering_input(network, rng):
    node = network.n_nodes
    network.add_nodes(kind="dp-state", batch_size=2).add_nodes("ef-state", 2, value_children=node)
    return rng.normal(0, 5, (TRIALS, 1))


def learners(network, rng):
    kinds = "rescorla-wagner", "pearce-hall", "sutton-k1", "kalman"
    for kind in kinds:
        network.add_nodes(kind=kind)
    return rng.integers(0, 2, (TRIALS, len(kinds)))


#: Inputs that bring their own parents. Each takes part in one problem in turn.
WHOLE_INPUTS = [learners, ef_input, learning_ef_input, categorical_input, clustering_input, None]


def random_problem(seed):
    """A network, and the arguments of a run."""
    rng = np.random.default_rng(seed)
    network = Network(SCHEMES[seed % 4], mean_field_updates=seed // 4 % 2 == 1)
    makers = rng.choice([continuous_input, binary_input], rng.integers(1, 3))
    data = np.hstack([make(network, rng) for make in makers])
    inputs = list(range(network.n_nodes))

    def add_hidden(**links):
        network.add_nodes(
            mean=rng.normal(0, 0.3),
            precision=rng.uniform(2, 5),
            tonic_volatility=rng.uniform(-4, -2),
            tonic_drift=rng.normal(0, 0.02),
            autoconnection_strength=rng.uniform(0.8, 1),
            **links,
        )

    def some(nodes):
        chosen = rng.choice(nodes, min(len(nodes), rng.integers(1, 3)), replace=False)
        return chosen.tolist(), rng.uniform(0.2, 0.8, len(chosen)) * rng.choice([1, 1, -1])

    add_hidden(value_children=inputs, coupling_fn=COUPLINGS[rng.integers(4)])
    for coupling in "volatility", rng.choice(["value", "volatility"]):
        continuous = [node for node, lists in enumerate(network.edges) if lists.node_type == 2]
        add_hidden(**{f"{coupling}_children": some(continuous)})
    if rng.random() < 0.5:
        network.add_nodes(kind="constant-state", mean=0.1, value_children=some(inputs))
    if make := WHOLE_INPUTS[(seed + seed // 12) % len(WHOLE_INPUTS)]:
        data = np.hstack([data, make(network, rng)])
    observed = rng.random(data.shape) < 0.8
    time_steps = rng.choice([0, 0.5, 1, 2], TRIALS)
    return network, np.where(observed, data, np.nan), time_steps


def on(backend, network):
    network.backend = backend
    return network


@pytest.mark.parametrize("seed", range(2 + PROBLEMS))
def test_values_agree(seed):
    network, data, time_steps = random_problem(seed)
    with enable_x64(False):
        rust, ours = (
            on(backend, network).input_data(data, time_steps).node_trajectories
            for backend in ("rust", "jax")
        )
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-10), ours, rust)


@pytest.mark.parametrize("seed", range(5, 5 + PROBLEMS))
def test_gradients_agree(seed):
    """Rust carries derivatives forward; a derivative in the data makes JAX use reverse mode."""
    network, data, time_steps = random_problem(seed)
    rng = np.random.default_rng(seed)
    names = [
        name for name in Model(network).parameter_names if "coupling" in name or "tonic" in name
    ]
    params = {name: rng.uniform(-0.8, -0.3) for name in rng.choice(names, 3, replace=False)}
    value, slopes = Model(on("auto", network)).value_and_grad(params, data, time_steps=time_steps)

    def log_likelihood(params, data):
        return Model(on("jax", network)).log_likelihood(params, data, time_steps=time_steps)

    with enable_x64(True):
        ours, gradients = jax.jit(
            jax.value_and_grad(log_likelihood, (0, 1) if seed % 3 == 2 else (0,))
        )(params, data)
    assert float(ours) == pytest.approx(value, rel=1e-10)
    if np.isfinite(value):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
        assert jax.tree.map(float, gradients[0]) == pytest.approx(slopes, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("seed", range(2 * PROBLEMS))
def test_step_by_step_equals_a_run(seed):
    network, data, time_steps = random_problem(seed)
    attributes, edges, sequence = network.get_network()
    # An empty slot is enough to make the steps run one by one.
    sequence = sequence._replace(post_update_steps=())
    inputs = network.input_idxs
    widths = [np.size(attributes[node]["mean"]) for node in inputs]
    for row, time_step in zip(data, time_steps, strict=True):
        trial = np.split(row, np.cumsum(widths)[:-1]), [1] * len(inputs), time_step, None
        attributes, _ = beliefs_propagation(attributes, trial, sequence, edges, inputs)
    expected = network.input_data(data, time_steps).last_attributes
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-10), attributes, expected)
