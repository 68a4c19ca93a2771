import pytest


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def optax():
    return pytest.importorskip("optax")


@pytest.fixture
def backend(backend, request):
    """Compiling is nearly all that these tests cost on JAX, so XLA does not optimise."""
    if backend == "jax":
        config = request.getfixturevalue("jax").config
        config.update("jax_disable_most_optimizations", True)
        request.addfinalizer(lambda: config.update("jax_disable_most_optimizations", False))
    return backend
