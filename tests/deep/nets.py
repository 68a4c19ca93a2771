"""Small networks and data that the tests share."""

import numpy as np

from fasthgf import DeepNetwork
from fasthgf.optim import adam

ADAM = adam(0.01)
SYNAPTIC = {"learning_kind": "synaptic_uncertainty", "learning_kwargs": {"window": 50}}


def small(coupling="tanh", hidden=(4,), output="volatile", **options):
    net = DeepNetwork(**options).add_layer(2, kind=output)
    return net.add_layer_stack(hidden, coupling_fn=coupling).add_layer(3)


def data(rows=12, seed=0, inputs=3, outputs=2):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, inputs)), rng.normal(size=(rows, outputs))


def assert_same(one, other, tolerance=0.0):
    """The two networks have the same weights, state, beliefs and optimiser state."""
    (_, these), (_, those) = one.to_saved(), other.to_saved()
    assert these.keys() == those.keys()
    for name, values in these.items():
        np.testing.assert_allclose(values, those[name], tolerance, tolerance, err_msg=name)
