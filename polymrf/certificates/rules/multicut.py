"""Rules on the clusterings of a graph. Each pays the absolute weight of the edges that it leaves unsatisfied."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from polymrf.certificates.rules.cases import Case, Conditions, Derivation, Meter
from polymrf.certificates.rules.derivation import Rule
from polymrf.certificates.rules.layout import Layout, require, require_below, require_runs
from polymrf.certificates.rules.multicut_rows import derived_rows
from polymrf.certificates.rules.rounding import add_down, add_down_at, sum_down
from polymrf.kernels import kernel

_NONE = np.zeros(0, np.int64)
_OPEN = -1


@dataclass(eq=False)
class Clusterings(Case):
    """Distinct increasing edges in sorted order, with their weights as `cost`. No weight is 0."""

    n: int
    cost: np.ndarray
    state: np.ndarray  # 1 for an edge that is known to be unsatisfied, 0 for a satisfied one, or else _OPEN
    rows: sparse.csr_array
    limits: np.ndarray

    @property
    def ends(self) -> np.ndarray:
        return self.layout.scope.reshape(-1, 2)


def _graph(n: int, ends: np.ndarray, weights: np.ndarray, meter: Meter) -> Clusterings:
    meter.spend(n + len(weights))
    layout, state = Layout(_NONE, ends.ravel(), _NONE, _NONE), np.full(len(weights), _OPEN, np.int8)
    return Clusterings(layout, meter, Conditions(), n, weights, state, sparse.csr_array((0, len(weights))), np.zeros(0))


def merged(n: int, ends: np.ndarray, weights: np.ndarray, meter: Meter) -> Derivation:
    """Bound a graph that may have loops and parallel edges."""
    low, high = ends.min(axis=1), ends.max(axis=1)
    is_loop = low == high
    keys, place = np.unique((low * n + high)[~is_loop], return_inverse=True)
    pull, push = np.zeros((2, len(keys)))
    add_down_at(pull, place, np.maximum(weights[~is_loop], 0.0))
    add_down_at(push, place, np.maximum(-weights[~is_loop], 0.0))
    common, size = np.minimum(pull, push), np.maximum(pull, push)
    add_down_at(size, np.arange(len(keys)), -common)
    kept, signed = size > 0, np.where(pull > push, size, -size)
    rest = yield _graph(n, np.column_stack(np.divmod(keys[kept], max(n, 1))), signed[kept], meter)
    return sum_down(rest, common, np.maximum(-weights[is_loop], 0.0))


def _components(n: int, ends: np.ndarray) -> np.ndarray:
    """Number the components by their first vertices."""
    links = sparse.csr_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), shape=(n, n))
    _, first, labels = np.unique(connected_components(links, directed=False)[1], True, True)
    return np.argsort(np.argsort(first))[labels]


def loosen(case: Clusterings) -> Clusterings:
    """Leaving out any edges only lowers what a clustering pays."""
    sides = _components(case.n, case.ends[case.cost > 0])[case.ends]
    kept = sides[:, 0] == sides[:, 1]
    return _graph(case.n, case.ends[kept], case.cost[kept], case.meter)


def join(case: Clusterings, pairs: np.ndarray, mutual: np.ndarray) -> Derivation:
    """An optimal clustering stays optimal as each pair in turn comes together, by moving a vertex not yet named."""
    require(len(pairs) == 2 * len(mutual), "The length of pairs is wrong.")
    require_below(pairs, case.n, "pairs")
    first_named = np.full(case.n, len(pairs))
    np.minimum.at(first_named, pairs, np.arange(len(pairs)))
    is_new = (first_named[pairs] == np.arange(len(pairs))).reshape(-1, 2)
    require((is_new[:, 0] & (is_new[:, 1] | ~mutual)).all(), "A vertex that may move has been named before.")
    tail, head = case.ends.T
    matrix = sparse.csr_array((np.tile(case.cost, 2), (np.append(tail, head), np.append(head, tail))), (case.n,) * 2)
    matrix.sort_indices()
    start, near = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    less_pull = np.zeros(case.n)
    add_down_at(less_pull, np.repeat(np.arange(case.n), np.diff(start)), -np.maximum(matrix.data, 0.0))
    case.meter.spend(32 * len(near))
    pairs = pairs.reshape(-1, 2)
    require(_moves_are_free(start, near, matrix.data, -less_pull, pairs, mutual), "A move may raise the cost.")
    groups = _components(case.n, pairs)
    return merged(int(groups.max(initial=-1)) + 1, groups[case.ends], case.cost, case.meter)


@kernel(allocates=False)
def _weight(start: np.ndarray, near: np.ndarray, weights: np.ndarray, u: int, v: int) -> float:
    place, count = start[u], start[u + 1] - start[u]
    while count > 1:
        place += count // 2 * (near[place + count // 2] <= v)
        count -= count // 2
    return weights[place] if count and near[place] == v else 0.0


@kernel(allocates=False)
def _moves_are_free(
    start: np.ndarray, near: np.ndarray, weights: np.ndarray, pull: np.ndarray, pairs: np.ndarray, mutual: np.ndarray
) -> bool:
    for number in range(len(pairs)):
        u, v = pairs[number, 0], pairs[number, 1]
        saved, other = _weight(start, near, weights, u, v) * (1 + mutual[number]), start[v]
        for place in range(start[u], start[u + 1] + 1):
            t = near[place] if place < start[u + 1] else len(pull)
            while mutual[number] and other < start[v + 1] and near[other] <= t:
                if near[other] != t and near[other] != u:
                    saved = add_down(saved, -abs(weights[other]))
                other += 1
            if t == v or t == len(pull):
                continue
            of_u, of_v = weights[place], _weight(start, near, weights, v, t)
            if mutual[number]:
                saved = add_down(saved, add_down(min(of_u, of_v), -max(of_u, of_v)))
            elif of_u > 0 or -of_v <= min(pull[v], pull[t]):  # or else no optimal clustering has t with v
                saved = add_down(saved, -abs(of_u))
        if not saved >= 0:
            return False
    return True


def derive(case: Clusterings, kinds: np.ndarray, sizes: np.ndarray, items: np.ndarray) -> Clusterings:
    require(len(kinds) == len(sizes) and sizes.min(initial=1) >= 1, "Each row needs a kind and an item.")
    require_runs(sizes, len(items), "items")
    rows, limits = derived_rows(case.n, case.ends, case.cost < 0, kinds, sizes, items, case.meter)
    return replace(case, rows=rows, limits=limits)


def branch(case: Clusterings, edge: int, first: bool) -> Derivation:
    require(0 <= edge < len(case.cost), "The edge is out of range.")
    least = math.inf
    for value in first, not first:
        state = case.state.copy()
        state[edge] = value
        least = min(least, (yield replace(case, state=state)))
    return least


def charge(case: Clusterings, rows: np.ndarray, multipliers: np.ndarray, groups: np.ndarray) -> Derivation:
    require(len(rows) == len(multipliers) and len(groups) in (0, case.n), "The arguments' lengths do not fit.")
    require(((multipliers >= 0) & (multipliers < 2.0**999)).all(), "A multiplier is negative or too large.")
    require_below(rows, len(case.limits), "rows")
    require_below(groups + 1, case.n + 1, "groups")
    sides = groups[case.ends] if len(groups) else np.full((len(case.cost), 2), -1)
    group = np.where(sides[:, 0] == sides[:, 1], sides[:, 0], -1)
    own = np.where(group < 0, np.abs(case.cost), 0.0)
    case.meter.allocate(int(np.diff(case.rows.indptr)[rows].sum()))
    used, reduced = case.rows[rows].tocoo(), own.copy()
    add_down_at(reduced, used.col.astype(np.int64), _product_down(multipliers[used.row], used.data))
    paid = np.where(case.state == _OPEN, reduced < 0, case.state == 1)
    bound = max(sum_down(reduced[paid], _product_down(multipliers, -case.limits[rows])), 0.0)
    require(bound < math.inf, "The multipliers overflow.")
    parts = [bound if (own % 1).any() else float(math.ceil(bound))]
    vertices, edges = np.argsort(groups, kind="stable"), np.argsort(group, kind="stable")
    numbers, place = np.arange(groups.max(initial=-1) + 2), np.argsort(vertices)
    vertex_start, edge_start = np.searchsorted(groups[vertices], numbers), np.searchsorted(group[edges], numbers)
    for number in numbers[:-1]:
        inside, first = edges[edge_start[number] : edge_start[number + 1]], vertex_start[number]
        n = int(vertex_start[number + 1] - first)
        parts.append((yield _graph(n, place[case.ends[inside]] - first, case.cost[inside], case.meter)))
    return sum_down(np.array(parts))


def _product_down(multipliers: np.ndarray, whole: np.ndarray) -> np.ndarray:
    product = multipliers * whole
    return np.where(np.abs(whole) <= 2, product, np.nextafter(product, -np.inf))


RULES = {
    "stop": Rule(lambda case: 0.0, Clusterings, ""),
    "loosen": Rule(loosen, Clusterings, ""),
    "join": Rule(join, Clusterings, "ib"),
    "derive": Rule(derive, Clusterings, "iii"),
    "branch": Rule(branch, Clusterings, "IB"),
    "charge": Rule(charge, Clusterings, "ifi"),
}
