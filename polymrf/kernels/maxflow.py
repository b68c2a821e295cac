"""Maximum flow on real capacities, extended to signed edges.

A network is read as an energy over sides 0 (source) and 1 (sink). Node v pays ``excess[v]`` more on side 1
than on side 0. Edge e = (u, v) asks for ``side[v] == side[u] ^ flips[e]`` and pays ``residual[e, side[u]]``
otherwise. Without flips this is an ordinary cut. With flips it is the doubled network of roof duality, whose sink
tree mirrors its source tree, so that one copy of each node and edge is enough.

No tolerance is needed: the least residual of a path is subtracted from itself, which leaves an exact zero.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import broadcast, first_entry, integer_array, real_array
from polymrf.errors import InputError
from polymrf.kernels import kernel
from polymrf.kernels.arcs import as_int, edge_array, signed_arcs
from polymrf.kernels.search_trees import FREE, SIDE, Network, Region, gather, plant, search
from polymrf.kernels.sums import CHUNK_BITS

UNLIMITED = 2**62
FIRST_ROUND = 32  # steps for each node and edge, before a search counts as slow


@dataclass(frozen=True, eq=False)
class Cut:
    """A maximum flow and a minimum cut. Where `value` is infinite, the other fields mean nothing."""

    value: float
    source_side: np.ndarray  #: the smallest source side of a minimum cut, as a mask
    sink_side: np.ndarray  #: the smallest sink side; the nodes in neither can join either one together
    flow: np.ndarray  #: net flow along each edge


def max_flow(
    edges: ArrayLike, capacity: ArrayLike, source: ArrayLike, sink: ArrayLike, *, reverse: ArrayLike = 0.0
) -> Cut:
    """Find a maximum flow. Capacities are nonnegative reals, and may be infinite.

    Parameters
    ----------
    edges : (m, 2) array_like
    capacity, reverse : float or (m,) array_like
        Capacity along each edge, and against it.
    source, sink : (n,) array_like
        Capacity from the source to each node, and from each node to the sink.

    Examples
    --------
    >>> cut = max_flow([(0, 1), (1, 2)], [np.inf, 0.25], source=[1, 0, 0], sink=[0, 0, 1])
    >>> cut.value, cut.source_side.tolist()
    (0.25, [True, True, False])
    """
    supply = _capacities(source, "source").ravel()
    demand = broadcast(_capacities(sink, "sink"), np.shape(source), "sink").ravel()
    ends = edge_array(integer_array(edges, "edges"), len(supply))  # no matrix, whose arcs would lose a direction
    residual = np.empty((len(ends), 2))
    residual[:, 0] = broadcast(_capacities(capacity, "capacity"), (len(ends),), "capacity")
    residual[:, 1] = broadcast(_capacities(reverse, "reverse"), (len(ends),), "reverse")
    flow, side = np.zeros(len(ends)), np.full(len(supply), FREE, np.int8)
    value = np.minimum(supply, demand).sum()
    if value < np.inf:
        value += push_flow(supply - demand, ends, np.zeros(len(ends), np.bool_), residual, flow, side, UNLIMITED)[0]
    return Cut(float(value), side == 0, side == 1, flow)


def _capacities(values: ArrayLike, name: str) -> np.ndarray:
    array = real_array(values, name)
    if (array < 0).any():
        raise InputError(f"{first_entry(name, array < 0)} is negative, and a capacity cannot be.")
    return array


@kernel
def push_flow(
    excess: np.ndarray,
    edges: np.ndarray,
    flips: np.ndarray,
    residual: np.ndarray,
    flow: np.ndarray,
    side: np.ndarray,
    budget: int,
) -> tuple[float, bool]:
    """Augment in place, for about `budget` steps at most. Return the flow added, and whether it is maximal.

    Arrays are contiguous and unchecked: `excess` (n,), `residual` (m, 2) and `flow` (m,) float64, `edges` (m, 2)
    int64, `flips` (m,) bool. `side` (n,) int8 receives 0, 1 or FREE. A second call goes on from the first, also
    after capacities were changed. The flow added is infinite if a path of infinite capacity joins the terminals.
    """
    n, (first, arcs) = excess.size, signed_arcs(excess.size, edges, flips)
    nodes, marks = np.empty((n, 8), np.int32), np.zeros((n >> CHUNK_BITS) + 1, np.bool_)
    network = Network(excess, first, arcs, residual.reshape(-1), flow, nodes, marks)
    region = Region(as_int(0), n, np.empty(n + 1, np.uint32), np.empty(n + 1, np.uint32), np.zeros(3, np.int64))
    total, allowed = 0.0, FIRST_ROUND * (n + len(edges) + 1)
    while True:
        total += plant(network, region, edges, flips, np.int64(0), np.bool_(True))
        if total == np.inf:
            return total, True
        added, finished = search(network, region, min(allowed, budget))
        total, budget, allowed = total + added, budget - allowed, 2 * allowed
        if finished or budget <= 0:
            break
        total += gather(network, region, 1e6 * total)
    for node in range(n):
        side[node] = nodes[node, SIDE]
    return total, finished
