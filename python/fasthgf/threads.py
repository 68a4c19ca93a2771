"""The bound on the threads that fasthgf uses."""

from fasthgf import _core
from fasthgf.checks import whole_number


def set_num_threads(threads: int) -> None:
    """Use at most so many threads, up to 4,096; 0 restores the default."""
    _core.set_num_threads(whole_number("threads", threads, maximum=4096))
