import numpy as np
import pytest

from fasthgf.tracing import Untraceable, trace

jax = pytest.importorskip("jax")
jnp, lax, nn = jax.numpy, jax.lax, jax.nn

from jax.scipy import special, stats  # noqa: E402

from fasthgf.jax_scopes import enable_x64  # noqa: E402

ACTIVATIONS = "relu softplus sigmoid log_sigmoid silu gelu elu leaky_relu selu mish"
FUNCTIONS = {
    "activations": lambda a, b: [getattr(nn, name)(a) for name in ACTIVATIONS.split()],
    "kinks": lambda a, b: [jnp.maximum(a, 0), jnp.abs(a), jnp.clip(a, 0, 1), jnp.logaddexp(a, 0)],
    "arithmetic": lambda a, b: [0.1 * a**3 + b**a, jnp.sqrt(b), a % b, jnp.round(a), jnp.tanh(a)],
    "cond": lambda a, b: [lax.cond(a > 0, lambda x: x * b, jnp.sin, a), jnp.where(b > 1, a, 0.0)],
    "softmax": lambda a, b: [nn.log_softmax(a * jnp.array([b, 1.0, a]))[b.astype(int)]],
    "arrays": lambda a, b: [
        jnp.stack([a, b]) @ jnp.arange(6.0).reshape(2, 3) @ jnp.zeros(3).at[1].set(a),
        jnp.cumsum(jnp.outer(jnp.stack([a, b]), jnp.stack([a, b]))[jnp.tril_indices(2)])[-1],
        jnp.argmax(jnp.stack([a, b])) * special.logsumexp(jnp.stack([a, b])),
    ],
    "densities": lambda a, b: [
        stats.norm.logpdf(a, 0.2, b),
        stats.norm.logcdf(a),
        stats.gamma.logpdf(b, a + 2),
        stats.bernoulli.logpmf(1, nn.sigmoid(a)),
        nn.gelu(a, approximate=False),
    ],
    "loop": lambda a, b: [lax.fori_loop(0, 3, lambda i, x: x * a + i, b), lax.stop_gradient(a) * a],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_slope_and_curvature_match_jax(name):
    function = FUNCTIONS[name]
    program = trace(lambda values: function(*values), 2)
    programs = [program, program.derivative(0), program.derivative(0).derivative(0)]

    def value(a, b):
        return jnp.stack(function(a, b))

    orders = [value, jax.jacfwd(value), jax.jacfwd(jax.jacfwd(value))]
    with enable_x64(True):
        truth = jax.jit(lambda a, b: [order(a, b) for order in orders])
        for point in [(0.0, 1.5), (0.7, 0.4), (-1.3, 2.2)]:
            found = [program(point) for program in programs]
            np.testing.assert_allclose(found, truth(*point), rtol=1e-10, atol=1e-11)


def test_tracing_inside_a_transformation():
    programs = []

    @jax.jit
    def outer(scale):
        programs.append(trace(lambda x: [jnp.sum(x[0] * jnp.arange(3.0))], 1))
        with pytest.raises(Untraceable, match="tracer from outside"):
            trace(lambda x: [scale * x[0]], 1)
        return scale

    outer(1.0)
    assert programs[0]([0.1]) == pytest.approx([0.3], rel=1e-15)


@jax.custom_jvp
def straight_through(x):
    return jnp.round(x)


straight_through.defjvps(lambda tangent, *_: tangent)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: lax.while_loop(lambda y: y < 3, lambda y: y + 1, x), "while"),
        (straight_through, "straight_through has a derivative rule"),
        (special.i0e, "i0e"),
    ],
)
def test_refusal_names_the_cause(function, cause):
    with pytest.raises(Untraceable, match=cause):
        trace(lambda x: [function(x[0])], 1)
