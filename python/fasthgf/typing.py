"""The types in which a network shows itself to scripts."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

from fasthgf._core import DEEP_FIELDS

#: Every state field of a deep layer: seven of the value level, then six of the volatility level.
RECORD_ALL = tuple(DEEP_FIELDS[:13])

#: Node index to attribute name to value. The entry -1 holds what belongs to no node.
Attributes = dict[int, dict[str, Any]]
CouplingFunction = Callable[[Any], Any] | str | None
Options = tuple[tuple[str, Any], ...]


class NodeType(int):
    """A `node_type` that also carries the options with which its node was added."""

    options: Options

    def __new__(cls, code: int, options: Options = ()) -> Self:
        node_type = super().__new__(cls, code)
        node_type.options = options
        return node_type

    def __eq__(self, other: object) -> bool:
        return int(self) == other if type(other) is not NodeType else _key(self) == _key(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


def _key(node_type: NodeType) -> tuple[int, Options]:
    return int(node_type), node_type.options


class AdjacencyLists(NamedTuple):
    """A node's kind and its neighbours, each list in order of creation or `None` if empty."""

    node_type: int
    value_parents: tuple[int, ...] | None
    volatility_parents: tuple[int, ...] | None
    value_children: tuple[int, ...] | None
    volatility_children: tuple[int, ...] | None
    #: An entry per value child, or `(None,)` if there is none.
    coupling_fn: tuple[CouplingFunction, ...]


Edges = tuple[AdjacencyLists, ...]
#: Pairs of a node index and the function to call for it.
Sequence = tuple[tuple[int, Callable[..., Any]], ...]


class UpdateSequence(NamedTuple):
    """The steps of one trial."""

    prediction_steps: Sequence
    update_steps: Sequence
    pre_prediction_steps: Sequence | None = None
    post_update_steps: Sequence | None = None
    action_steps: Sequence | None = None


class Divergence(NamedTuple):
    """Where beliefs first went wrong; `cause` is "invalid" (NaN) or "runaway"."""

    node: int
    trial: int
    cause: str


class Filtered(Protocol):
    """What tables, plots and response functions read of a network."""

    attributes: Attributes

    @property
    def edges(self) -> Edges: ...
    @property
    def input_idxs(self) -> tuple[int, ...]: ...
    @property
    def node_trajectories(self) -> Attributes | None: ...
    @property
    def last_attributes(self) -> Attributes | None: ...
    @property
    def divergence(self) -> Divergence | None: ...


def recorded(network: Filtered) -> Attributes:
    """The network's trajectories, or an error that says which call is missing."""
    trajectories = network.node_trajectories
    if trajectories is None:
        how = "" if network.last_attributes is None else " with record_trajectories=True"
        raise ValueError(f"The network has no trajectories yet. Call input_data(...){how} first.")
    if len(trajectories.keys() - {-1}) != len(network.edges):
        raise ValueError("The nodes changed since the last run. Call input_data(...) again.")
    return trajectories
