"""The names that PyHGF scripts import from here."""

from fasthgf.model.deep_network import LayerConfig, resolve_coupling_fn

__all__ = ["LayerConfig", "resolve_coupling_fn"]
