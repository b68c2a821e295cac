"""Inequalities that cut off points which meet all the cycle inequalities. Here x is 1 on an edge that is cut."""

import numpy as np
from scipy import sparse

from polymrf.arrays import ranges, starts_of
from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.paths import odd_cycles
from polymrf.model.connectivity import pieces
from polymrf.relaxations.cuts import Cuts
from polymrf.relaxations.zero_half import lightest_odd_sums
from polymrf.solvers.multicut.cycles import Runs
from polymrf.solvers.multicut.network import Arcs, Network, arc_towards

_FRACTIONAL, _LEAST_VIOLATION = 1e-6, 0.02
_MOST_SPOKES = 12
_MOST_CANDIDATES = 64  # spokes at one hub, those nearest to half cut
_ROWS_AT_ONCE = 1500  # of separate fractional regions, in one elimination


def hubs_and_rims(network: Network, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fractional spokes, by hub; where each hub's start; and (spoke, spoke, edge) for each triangle."""
    arcs = network.arcs
    depth = np.minimum(x, 1 - x)[arcs.edge]
    chosen = np.flatnonzero(depth > _FRACTIONAL)
    hub = np.searchsorted(arcs.first, chosen, side="right") - 1
    chosen, start = chosen[np.lexsort((-depth[chosen], hub))], starts_of(np.bincount(hub))
    sizes = np.minimum(np.diff(start), _MOST_CANDIDATES) * (np.diff(start) >= 3)
    chosen, start = chosen[ranges(start[:-1], sizes)], starts_of(sizes)
    triangles = np.empty((sizes @ (sizes - 1) // 2, 3), np.int64)
    return arcs.edge[chosen], start, triangles[: _list_triangles(arcs, arcs.head[chosen], start, triangles)]


def odd_wheels(
    spokes: np.ndarray, triangles: np.ndarray, x: np.ndarray, budget: Budget
) -> tuple[Runs, sparse.csr_array]:
    """Find violated odd wheels (Chopra and Rao 1993), as odd cycles among each hub's spokes (Deza and others 1992).

    With k spokes, x(rim) - x(spokes) <= (k - 1) / 2. That is half the sum of the wheel's triangles and of the limits
    x <= 1 on its rim, rounded down. Return those triangles, and the matrix that adds them up.
    """
    lengths = 1 - 2 * x[triangles[:, 2]] + x[spokes[triangles[:, :2]]].sum(axis=1)
    triangles, lengths = triangles[lengths < 0.5], lengths[lengths < 0.5]
    if len(triangles):
        found = odd_cycles(len(spokes), np.ascontiguousarray(triangles[:, :2]), 1 - lengths, budget)
        is_wheel, sizes = np.logical_and.reduceat(found.crosses, found.start[:-1]), np.diff(found.start)
        triangles, sizes = triangles[found.edge[np.repeat(is_wheel, sizes)]], sizes[is_wheel]
    else:
        sizes = np.zeros(0, np.int64)
    count, edges = len(triangles), np.column_stack([triangles[:, 2], spokes[triangles[:, :2]]])
    sums = sparse.csr_array((np.ones(count), np.arange(count), starts_of(sizes)), shape=(len(sizes), count))
    return Runs(3 * np.arange(count + 1), edges.ravel()), sums


def stars(spokes: np.ndarray, start: np.ndarray, triangles: np.ndarray, x: np.ndarray) -> tuple[Runs, np.ndarray]:
    """Grow violated 2-partition inequalities with a single hub greedily (Grötschel and Wakabayashi 1990).

    Return their edges and their numbers of spokes, as `Rows.stars` takes them.
    """
    items, n_spokes = np.empty(32 * len(spokes) + _MOST_SPOKES**2, np.int64), np.empty(len(spokes), np.int64)
    scratch = (
        np.empty((_MOST_CANDIDATES,) * 2, np.int64),
        np.empty(_MOST_CANDIDATES),
        np.empty((2, _MOST_CANDIDATES), int),
    )
    n_spokes = n_spokes[: _grow_stars(spokes, start, triangles, x, *scratch, items, n_spokes)]
    runs = starts_of(n_spokes * (n_spokes + 1) // 2)
    return Runs(runs, items[: runs[-1]]), n_spokes


def odd_sums(rows: Cuts, z: np.ndarray, most: int, budget: Budget) -> sparse.csr_array:
    """Find sums of the rows whose halves are violated. Among them are wheels with paths for spokes and rim."""
    distance, slack = np.minimum(z, 1 - z), rows.row_upper - rows.A @ z
    odd = rows.A.copy()
    odd.data %= 2
    is_odd = (rows.row_upper + odd @ (z > 0.5)) % 2 == 1
    odd.data *= distance[odd.indices] > _FRACTIONAL
    odd.eliminate_zeros()
    chosen = np.flatnonzero((np.diff(odd.indptr) > 0) & (slack < 0.5))
    links = odd[chosen].tocoo()
    ends = np.column_stack([links.row, len(chosen) + links.col]).astype(np.int64)
    region = pieces(ends, np.ones(len(chosen) + len(z), bool))[: len(chosen)]
    batch = (starts_of(np.bincount(region))[:-1] // _ROWS_AT_ONCE)[region]
    found = [sparse.csr_array((0, rows.n_rows))]
    for number in np.unique(batch):
        if not budget.exhausted():
            some = chosen[batch == number]
            found.append(lightest_odd_sums(odd, is_odd, slack, distance, some, np.unique(odd[some].indices), most))
    return sparse.vstack(found, format="csr")


@kernel(allocates=False)
def _list_triangles(arcs: Arcs, tips: np.ndarray, start: np.ndarray, triangles: np.ndarray) -> int:
    count = 0
    for hub in range(len(start) - 1):
        for left in range(start[hub], start[hub + 1]):
            for right in range(left + 1, start[hub + 1]):
                arc = arc_towards(arcs, tips[left], tips[right])
                if arcs.head[arc] == tips[right]:
                    triangles[count, 0], triangles[count, 1], triangles[count, 2] = left, right, arcs.edge[arc]
                    count += 1
    return count


@kernel(allocates=False)
def _grow_stars(
    spokes: np.ndarray,
    start: np.ndarray,
    triangles: np.ndarray,
    x: np.ndarray,
    rim: np.ndarray,
    gain: np.ndarray,
    lists: np.ndarray,
    items: np.ndarray,
    n_spokes: np.ndarray,
) -> int:
    """From each spoke that is in no star yet, add the spoke that raises the violation most."""
    members, is_used, triangle, count, size = lists[0], lists[1], 0, 0, 0
    for hub in range(len(start) - 1):
        first, degree = start[hub], start[hub + 1] - start[hub]
        rim[:degree, :degree], is_used[:degree] = -1, 0
        while triangle < len(triangles) and triangles[triangle, 0] < first + degree:
            left, right = triangles[triangle, 0] - first, triangles[triangle, 1] - first
            rim[left, right] = rim[right, left] = triangles[triangle, 2]
            triangle += 1
        for seed in range(degree):
            if is_used[seed] or size + _MOST_SPOKES**2 > len(items):
                continue
            for spoke in range(degree):
                gain[spoke] = 1 - x[spokes[first + spoke]]
            best, k, violation = seed, 0, -1.0
            while k < _MOST_SPOKES and gain[best] > _FRACTIONAL:
                members[k], added, violation, k = best, best, violation + gain[best], k + 1
                for spoke in range(degree):
                    gain[spoke] -= np.inf if rim[added, spoke] < 0 else 1 - x[rim[added, spoke]]
                for spoke in range(degree):
                    best = spoke if gain[spoke] > gain[best] else best
            if violation > _LEAST_VIOLATION:
                for place in range(k):
                    items[size], is_used[members[place]], size = spokes[first + members[place]], 1, size + 1
                for place in range(k):
                    for before in range(place):
                        items[size], size = rim[members[place], members[before]], size + 1
                n_spokes[count], count = k, count + 1
    return count
