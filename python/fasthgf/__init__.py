"""Fast Hierarchical Gaussian Filters and predictive-coding networks."""

from fasthgf._core import __version__, get_num_threads, set_num_threads, simd_level

__all__ = ["__version__", "get_num_threads", "set_num_threads", "simd_level"]
