"""Random graphs with extreme parameters and data: no crash, and no NaN without a report."""

import os
import pickle
import warnings
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from networks import SCHEMES
from numpy.testing import assert_allclose, assert_array_equal

from fasthgf import DeepNetwork, Model, Network
from fasthgf.inference.fitting import FitWarning
from fasthgf.model import DeadGradientWarning, DivergenceWarning
from fasthgf.optim import adam, sgd
from fasthgf.planning import Action, plan
from fasthgf.priors import Normal

#: Raise this after a change to the equations.
SEEDS = range(int(os.environ.get("FASTHGF_FUZZ_ROUNDS", 150)) // 3)
TRIALS = 10
SIZES = [1e-300, 1e-40, 1e-8, 50.0, 800.0, 1e8, 1e20, 1e40, 1e160, 1e300]
COUPLINGS = [None, None, "tanh", "relu", "softplus", "sin", "gelu", np.exp, np.log]
#: A kind, its options, and its data from numbers of either sign.
INPUTS = [
    *[("continuous-state", {}, np.positive), ("binary-state", {}, np.signbit)] * 4,
    ("categorical-state", {"n_categories": 2}, np.signbit),
    ("ef-state", {}, np.positive),
    ("ef-state", {"learning": "hgf-2"}, np.positive),
    ("ef-state", {"distribution": "gamma"}, np.abs),
    ("ef-state", {"distribution": "poisson"}, lambda x: np.abs(x).round()),
    ("ef-state", {"distribution": "von-mises"}, np.arctan),
    *[(kind, {}, np.signbit) for kind in ("rescorla-wagner", "pearce-hall", "sutton-k1")],
    ("kalman", {}, np.positive),
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def numbers(rng, shape=(), wild=0.05):
    """Mostly near 1, of either sign."""
    sizes = np.where(rng.random(shape) < wild, rng.choice(SIZES, shape), rng.uniform(0.1, 2, shape))
    return sizes * rng.choice([-1, 1], shape)


@contextmanager
def reports():
    """Collects the warnings that explain a bad result. Any other is an error."""
    with warnings.catch_warnings(record=True) as caught:
        for category in (DivergenceWarning, FitWarning, DeadGradientWarning):
            warnings.simplefilter("always", category)
        yield caught


def random_run(seed):
    """A network, its data and its time steps."""
    rng = np.random.default_rng(seed)
    network = Network(
        pick(rng, SCHEMES),
        pick(rng, [1e10, 1e10, np.inf, 1e-3]),
        rng.random() < 0.3,
        pick(rng, [1e-6, 1e-6, 0.0]),
        dtype=pick(rng, ["float64", "float64", "float32"]),
    )
    columns, linkable = [], []
    for _ in range(rng.integers(1, 3)):
        (kind, options, data), node = pick(rng, INPUTS), network.n_nodes
        network.add_nodes(kind, **options)
        columns.append(data(numbers(rng, TRIALS, 0.02)))
        if kind in ("continuous-state", "binary-state"):
            network.add_nodes(value_children=node, coupling_fn=pick(rng, COUPLINGS))
            linkable += [node, node + 1]
    for _ in range(rng.integers(6) if linkable else 0):
        side, child = pick(rng, ["value", "volatility"]), pick(rng, linkable)
        with suppress(ValueError):
            if rng.random() < 0.3:
                network.add_edges(pick(rng, linkable[1::2]), child, side, numbers(rng))
            else:
                network.add_nodes(**{f"{side}_children": ([child], [numbers(rng)])})
                linkable += [network.n_nodes - 1] * 2
    for node in set(linkable[1::2]):
        network.attributes[node].update(
            mean=numbers(rng),
            precision=abs(numbers(rng)),
            tonic_volatility=numbers(rng) - 3,
            tonic_drift=numbers(rng) / 10,
        )
    data = np.where(rng.random((TRIALS, len(columns))) < 0.15, np.nan, np.stack(columns, axis=1))
    return network, data, abs(numbers(rng, TRIALS, 0.02)) * (rng.random(TRIALS) < 0.9)


def beliefs(attributes):
    names = ("expected_mean", "expected_precision", "precision", "xis")
    own = [attributes[node].get(name, ()) for node in attributes for name in names]
    return np.concatenate([np.ravel(values) for values in own])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_node_network(seed):
    network, data, steps = random_run(seed)
    try:
        with reports() as caught:
            network.input_data(data, steps)
    except ValueError as error:
        assert "float32" in str(error) or "below 1e75" in str(error)
        return
    assert len(caught) == (network.divergence is not None)
    sound = not caught
    assert not (sound and np.isnan(beliefs(network.node_trajectories)).any())
    tables = network.to_pandas().filter(regex="_surprise|precision"), network.regressors()
    assert not (sound and tables[0].drop(columns="total_surprise").isna().any(axis=None))
    assert not (sound and tables[1][~np.isnan(data).any(axis=1)].isna().any(axis=None))

    online = pickle.loads(pickle.dumps(network))
    online.last_attributes = None
    with reports():
        for row, time_step in zip(data, steps, strict=True):
            online.step(row, time_step)
    assert online.divergence == network.divergence or not sound
    if sound:
        assert_array_equal(beliefs(online.last_attributes), beliefs(network.last_attributes))

    with reports() as caught:
        paths = network.sample(3, steps[:3]).samples
    assert caught or not sound or not np.isnan(beliefs(paths)).any()
    with suppress(ValueError):
        found = plan(
            network,
            [Action(), Action(observes=[0])],
            2,
            information_weight=1.0,
            quadrature_points=3,
        )
        assert np.isfinite([found.values, found.information_gain]).all()
        assert_allclose(found.probabilities.sum(), 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model(seed):
    (network, data, steps), rng = random_run(seed), np.random.default_rng(seed)
    network.dtype = pick(rng, ["float64"] * 3 + [network.dtype])
    try:
        names = rng.permutation(Model(network).parameter_names)[:2].tolist()
        model = Model(network, priors={names[0]: Normal(0.5, 2)})
        model.n_scored(data, time_steps=steps)
    except ValueError as error:
        assert "float32" in str(error) or "below 1e75" in str(error)
        return
    params = {name: np.append(numbers(rng, 9, 0.5), [0, np.inf, np.nan]) for name in names}
    values, _ = model.value_and_grad(params, data, time_steps=steps)
    assert not np.isnan(values).any() and values[-1] == values[-2] == -np.inf
    terms = model.pointwise_log_likelihood(params, data, time_steps=steps)
    assert not np.isnan(terms).any()
    usual = np.abs(values) < 1e6
    assert_allclose(terms[usual].sum(axis=1), values[usual], rtol=1e-3, atol=1e-3)
    with reports() as caught:
        fit = model.fit(data, time_steps=steps, starts=1)
    assert caught or np.isfinite([fit.log_evidence, *fit.theta]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_deep_network(seed):
    rng = np.random.default_rng(seed)
    network = DeepNetwork(
        pick(rng, ["identity", "tanh", "relu", "gelu"]),
        pick(rng, SCHEMES),
        predict_precision=rng.random() < 0.7,
        feedforward_uncertainty=rng.random() < 0.3,
        dtype=pick(rng, ["float32", "float64"]),
    )
    kind, sizes = pick(rng, ["volatile", "binary", "categorical"]), rng.choice([2, 3, 17, 33], 4)
    rows = pick(rng, [1, 2, 9, 65])
    x, y = (
        numbers(rng, (rows, sizes[-1]), 0.3 / rows / sizes[-1]),
        numbers(rng, (rows, sizes[0]), 0),
    )
    y = y if kind == "volatile" else np.eye(sizes[0])[y.argmax(axis=1)]
    y[rng.random(y.shape) < 0.05] = np.nan
    network.add_layer(sizes[0], kind)
    for size in sizes[rng.integers(1, 4) :]:
        precision = np.clip(abs(numbers(rng, wild=0.2)), 1e-30, 1e30)
        network.add_layer(size, volatility_parent=rng.random() < 0.6, precision=precision)
    optimiser = pick(rng, [adam, sgd])(abs(numbers(rng, wild=0.1)) / 100)
    with reports(), suppress(ValueError, FloatingPointError):
        network.fit(x, y, optimiser, batch_size=pick(rng, [None, 4]), epochs=2)
        assert np.isfinite(network.predictions).all()
    assert all(np.isfinite(matrix).all() for matrix in network.get_weights())
    with suppress(ValueError, FloatingPointError):
        assert np.isfinite(network.predict(x)).all()
