"""Networks of every kind, each with a series that has gaps and uneven time steps."""

import numpy as np
from networks import binary_network, chain, reversals

from fasthgf import Network

TRIALS = 24


def curved(**options):
    network = Network(**options).add_nodes(n_nodes=2, precision=10.0)
    network.add_nodes(value_children=([0, 1], [1.0, 0.5]), coupling_fn=("tanh", lambda x: x**3))
    return network.add_nodes(volatility_children=2, name="Mood $1")


def clusters(**options):
    network = Network(**options).add_nodes("dp-state", batch_size=3)
    return network.add_nodes("ef-state", n_nodes=3, value_children=0)


def _normals(*shape):
    return np.random.default_rng(0).normal(0, 0.3, (TRIALS, *shape))


def _kind(kind, **attributes):
    return lambda **options: Network(**options).add_nodes(kind, **attributes)


_EXAMPLES = {
    "binary": (binary_network, reversals(TRIALS, period=6)),
    "chain": (chain, _normals()),
    "curved": (curved, _normals(2)),
    "categorical": (_kind("categorical-state", n_categories=3), np.arange(TRIALS) % 3.0),
    "driven": (_kind("ef-state", learning="hgf-2"), _normals()),
    "vector": (_kind("ef-state", distribution="multivariate-normal", dimension=2), _normals(2)),
    "clusters": (clusters, _normals() * 20),
}
NAMES = tuple(_EXAMPLES)


def example(name, **options):
    """A network, its data and its time steps."""
    build, data = _EXAMPLES[name]
    data = data.copy()
    data[[3, 4, 11]] = np.nan
    return build(**options), data, np.resize([1.0, 0.5, 2.0, 0.0, 1.0], TRIALS)


def leaves(tree, path=()):
    if not isinstance(tree, dict):
        return {path: tree}
    return {at: leaf for key in tree for at, leaf in leaves(tree[key], (*path, key)).items()}


def assert_same(got, wanted, tolerance=0.0):
    got, wanted = leaves(got), leaves(wanted)
    assert got.keys() == wanted.keys()
    for path, value in wanted.items():
        assert np.shape(got[path]) == np.shape(value), path
        if value is None or isinstance(value, str):
            assert got[path] == value
        else:
            np.testing.assert_allclose(got[path], value, tolerance, tolerance, err_msg=str(path))
