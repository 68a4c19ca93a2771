"""JAX transformations, optax, and users' coupling functions."""

import copy

import numpy as np
import pytest
from deep.nets import ADAM, assert_same, data, small

from fasthgf import DeepNetwork

OPTIMISERS = {
    "adamw": (True, lambda optax: optax.adamw(0.01, weight_decay=0.1)),
    "momentum": (True, lambda optax: optax.sgd(0.01, momentum=0.9, nesterov=True)),
    "adagrad": (True, lambda optax: optax.adagrad(0.1)),
    "schedule": (True, lambda optax: optax.adam(optax.cosine_decay_schedule(0.01, 4))),
    "by_matrix": (
        False,
        lambda optax: optax.chain(optax.clip_by_block_rms(0.01), optax.adam(0.01)),
    ),
    "clipped": (True, lambda optax: optax.chain(optax.clip_by_global_norm(0.1), optax.adam(0.01))),
    "masked": (False, lambda optax: optax.adamw(0.01, weight_decay=0.5, mask=[True, False])),
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optax_optimiser_steps_as_optax_does(jax, optax, name, backend):
    traced, make = OPTIMISERS[name]
    if backend == "jax" and name not in ("schedule", "clipped", "by_matrix"):
        pytest.skip("the three sorts of optimiser are enough")
    optimiser, (x, y) = make(optax), data(5)
    net = small("identity", predict_precision=False, backend=backend)
    weights = net.get_weights()
    state, update = optimiser.init(weights), jax.jit(optimiser.update)
    twin = small("identity", predict_precision=False)
    for row in range(5):
        twin.set_weights(weights).fit(x[[row]], y[[row]], optax.sgd(1.0))
        gradients = [old - new for old, new in zip(weights, twin.get_weights(), strict=True)]
        changes, state = update(gradients, state, weights)
        weights = [old + np.asarray(change) for old, change in zip(weights, changes, strict=True)]
    net.fit(x, y, optimiser, check_gradient_health=False)
    np.testing.assert_allclose(
        np.hstack([w.ravel() for w in net.get_weights()]),
        np.hstack([w.ravel() for w in weights]),
        atol=2e-5,
    )
    assert (net.machine().training(optimiser).rule.apply is None) == traced


@pytest.mark.parametrize("rows", [1, 40])
def test_clipping_sees_the_norm_of_every_sort_of_weight(optax, rows, backend):
    def stepped(optimiser):
        net = DeepNetwork("tanh", backend=backend).add_layer(21).add_layer(130)
        net.add_layer(130, fully_connected=False, add_constant_input=False).add_layer(3)
        old = net.get_weights()
        net.fit(x, y, optimiser, batch_size=rows if rows > 1 else None, check_gradient_health=False)
        return np.hstack([np.ravel(a - b) for a, b in zip(old, net.get_weights(), strict=True)])

    x, y = np.split(np.random.default_rng(0).normal(size=(rows, 24)), [3], axis=1)
    change = stepped(optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(1.0)))
    assert np.linalg.norm(change) == pytest.approx(0.1, 1e-4)


def test_a_long_fit_takes_any_optimiser_into_a_compiled_loop(optax):
    optimiser, (x, y) = OPTIMISERS["by_matrix"][1](optax), data(100)
    nets = [small(backend=name, predict_precision=False) for name in ("auto", "rust")]
    for net in nets:
        net.fit(x, y, optimiser).batch_update(x, y, optimiser)
    assert_same(*nets, 1e-3)


def test_memory_that_batches_use_again_holds_no_live_state():
    (x, y), nets = data(), [small(backend=name) for name in ("jax", "rust")]
    for net in nets:
        net.batch_update(x, y, ADAM).batch_update(x, y, ADAM)
        with pytest.raises(FloatingPointError):
            net.batch_update(x, y * 1e38, ADAM)
        net.batch_update(x, y, ADAM, sample_weight=0).batch_update(x, y, ADAM)
        copy.copy(net).batch_update(x, y, ADAM).batch_update(x, y, ADAM)
        net.batch_update(x, y, ADAM)
    assert_same(*nets, 1e-3)


def test_optax_adam_and_ours_share_their_state(optax):
    x, y = data()
    mixed = small().fit(x, y, optax.adam(0.01)).fit(x, y, ADAM).fit(x, y, optax.adam(0.01))
    assert_same(mixed, small().fit(x, y, ADAM, epochs=3), 1e-3)


def test_the_state_of_any_optax_optimiser_is_saved(optax, tmp_path):
    optimiser, (x, y) = OPTIMISERS["by_matrix"][1](optax), data(3)
    net = small().fit(x, y, optimiser).save(tmp_path / "net")
    assert_same(small().load(tmp_path / "net").fit(x, y, optimiser), net.fit(x, y, optimiser))


@pytest.mark.parametrize("name", ["auto", "jax"])
def test_predict_works_under_jit_vmap_and_grad(jax, name):
    net, (x, _) = small(backend=name), data()
    weights, expected = net.get_weights(), small().predict(x)

    def plain(weights, x):
        hidden = jax.numpy.tanh(x @ weights[1][:, :-1].T + weights[1][:, -1])
        return (hidden @ weights[0][:, :-1].T + weights[0][:, -1]).sum()

    np.testing.assert_allclose(jax.jit(jax.vmap(net.predict))(x), expected, atol=1e-5)
    truth = jax.tree.leaves(jax.jit(jax.grad(plain, (0, 1)))(weights, x))
    for total in (
        lambda weights, x: net.predict(x, weights=weights).sum(),
        lambda weights, x: net.set_weights(weights).predict(x).sum(),
    ):
        for found, true in zip(
            jax.tree.leaves(jax.grad(total, (0, 1))(weights, x)), truth, strict=True
        ):
            np.testing.assert_allclose(found, true, atol=1e-4)
    np.testing.assert_allclose(net.predict(x), expected, atol=1e-5)


def test_rust_refuses_tracers_by_name(jax):
    with pytest.raises(ValueError, match="backend='jax'"):
        jax.jit(small(backend="rust").predict)(np.ones(3))


def test_a_function_couples_like_its_name(jax):
    x, y = data()
    for name, function in (("tanh", np.tanh), ("gelu", jax.nn.gelu), ("relu", jax.nn.relu)):
        assert_same(small(function).fit(x, y, ADAM), small(name).fit(x, y, ADAM), 1e-4)


def test_a_function_that_cannot_be_traced_runs_on_jax(jax):
    def tanh(x):
        return jax.lax.while_loop(
            lambda pair: pair[1],
            lambda pair: (jax.numpy.tanh(pair[0]), pair[0] > 1e30),
            (x, x < 1e30),
        )[0]

    x, y = data(4)
    nets = [
        small(coupling, predict_precision=False).batch_update(x, y, ADAM)
        for coupling in (tanh, "tanh")
    ]
    assert_same(*nets, 1e-4)
    with pytest.raises(ValueError, match=r"'tanh'.*backend='jax'"):
        small(tanh, backend="rust")
