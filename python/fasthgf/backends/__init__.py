"""The backends, and the choice between them."""

from importlib import import_module
from importlib.util import find_spec
from typing import cast

from fasthgf.backends import rust
from fasthgf.backends.interface import Backend, Table

__all__ = ["NAMES", "Backend", "Table", "choose", "load"]

NAMES = ("auto", "rust", "jax")


def choose(name: str, needs_jax: str | None = None) -> str:
    """Resolve `"auto"`. `needs_jax` names what only JAX can do, if the run holds any such thing."""
    if name == "rust" and needs_jax:
        raise ValueError(f"backend='rust' cannot run {needs_jax}. Use backend='jax' or 'auto'.")
    return "jax" if name == "jax" or needs_jax else "rust"


def load(name: str) -> Backend:
    """The backend `"rust"` or `"jax"`; JAX is imported here and not before."""
    if name == "rust":
        return rust
    if find_spec("jax") is None:
        raise ImportError("The JAX backend needs JAX. Install it with `pip install jax`.")
    return cast(Backend, import_module("fasthgf.backends.jax"))
