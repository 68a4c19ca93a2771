"""Functions that edit or walk a network's `attributes` and `edges`."""

from fasthgf.model.editing import add_edges, add_parent, get_input_idxs, list_branches, remove_node
from fasthgf.model.propagation import beliefs_propagation
from fasthgf.utils import sample

__all__ = [
    "add_edges",
    "add_parent",
    "beliefs_propagation",
    "get_input_idxs",
    "list_branches",
    "remove_node",
    "sample",
]
