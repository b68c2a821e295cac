"""Dynamic programming on the trees of a graph, with no table written out.

A variable with one neighbour adds to that neighbour's costs the least that it and their pair can cost. This changes
no least energy, takes O(labels) memory a variable, and in the end removes every tree.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.hints import keep_rolled
from polymrf.kernels.lanes import aligned_zeros, first_lane, least, load, minimum, splat, store
from polymrf.kernels.pairwise import LINEAR, PROFILE, QUADRATIC, SCALED_PROFILE, SCALED_TABLE, TABLE, pair_cost
from polymrf.kernels.sums import accurate_sum
from polymrf.model.graph import FactorGraph
from polymrf.model.subgraphs import induced
from polymrf.model.terms import GraphCosts, cost_under

_LANES = (0,) * 4
_ROWS_BETWEEN_LOOKS = 16  # at the dearest message so far, which no label that costs more by itself can lower


class Peeled(NamedTuple):
    """The variables that have gone, in `order`, each with the `pair` to its parent or else -1."""

    costs: GraphCosts  # of the source, but each variable's own hold its subtree's, less a constant
    order: np.ndarray
    pair: np.ndarray
    kept: np.ndarray

    def decode(self, labels: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(self.kept), np.int64)
        whole[self.kept] = labels
        _label_downwards(self.costs, self.order, self.pair, whole)
        return whole


def peeled(graph: FactorGraph, fewest: float, most_entries: float) -> tuple[FactorGraph, float, Peeled] | None:
    """Return what is left, its offset and the way back; or None if too few variables go, or too many tables stay."""
    order, pair, kept = leaves_first(graph)
    if len(order) < fewest:
        return None
    costs, taken, _ = folded(graph, order, pair)
    rest = replace(graph, unary=costs.unary)
    offset = accurate_sum(taken + rest.extremes.least[: graph.n_variables])
    target = induced(rest, kept, most_entries) if offset < np.inf else None
    return None if target is None else (target, offset, Peeled(costs, order, pair, kept))


def leaves_first(graph: FactorGraph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `order`, `pair` and `kept` of `Peeled`."""
    n, ends = graph.n_variables, graph.pairs.ends
    degree, order, pair = np.bincount(ends.ravel(), minlength=n), np.empty(n, np.int64), np.zeros(n, np.int64)
    if graph.n_factors:
        degree[graph.factors.scope] += 2
    return order[: _order_leaves(ends, degree, order, pair)], pair, degree > 1


def folded(
    graph: FactorGraph, order: np.ndarray, pair: np.ndarray, record: tuple[np.ndarray, np.ndarray] | None = None
) -> tuple[GraphCosts, np.ndarray, float]:
    """Return the `costs` of `Peeled`, the constants taken from them, and the sum of every step's largest finite result.

    A `record` is an array and each pair's start in it. It receives the cost that the pair moved to its first variable.
    """
    costs, taken = graph.costs._replace(unary=np.empty(len(graph.unary))), np.zeros(graph.n_variables)
    work = aligned_zeros(2 * graph.n_labels.max(initial=0), float).reshape(2, -1)
    return costs, taken, _fold_upwards(graph.unary, costs, order, pair, taken, work, *(record or (taken[:0], pair[:0])))


@kernel(allocates=False)
def _order_leaves(ends: np.ndarray, degree: np.ndarray, order: np.ndarray, pair: np.ndarray) -> int:
    """List and count the variables that go. `pair` holds the exclusive or of a variable's pairs, and so its last."""
    count = 0
    for number in range(len(ends)):
        pair[ends[number, 0]] ^= number
        pair[ends[number, 1]] ^= number
    for variable in range(len(degree)):
        leaf = variable
        while 0 <= degree[leaf] <= 1:  # so that a chain goes from its first variable to its last
            order[count], count, is_root, degree[leaf] = leaf, count + 1, degree[leaf] == 0, -1
            if is_root:
                pair[leaf] = -1
                break
            parent = ends[pair[leaf], 0] + ends[pair[leaf], 1] - leaf
            pair[parent], degree[parent] = pair[parent] ^ pair[leaf], degree[parent] - 1
            leaf = parent
    return count


@kernel(allocates=False)
def _fold_upwards(
    given: np.ndarray,
    costs: GraphCosts,
    order: np.ndarray,
    pair: np.ndarray,
    taken: np.ndarray,
    work: np.ndarray,
    moved: np.ndarray,
    moved_start: np.ndarray,
) -> float:
    unary, start, ends, magnitude = costs.unary, costs.label_start, costs.pairs.ends, 0.0
    for variable in range(len(taken)):
        for entry in range(np.uint64(start[variable]), np.uint64(start[variable + 1])):
            keep_rolled()
            unary[entry] = given[entry] - costs.least[variable]
    for leaf in order:
        own, lowest, edge = unary[start[leaf] : start[leaf + 1]], np.inf, pair[leaf]
        for cost in own:
            lowest = cost if cost < lowest else lowest
        taken[leaf] = lowest
        if lowest == np.inf:
            break
        for label in range(len(own)):  # so that a penalty drowns no later sums
            keep_rolled()
            own[label] -= lowest
        if edge >= 0:
            parent, is_first = ends[edge, 0] + ends[edge, 1] - leaf, ends[edge, 0] == leaf
            message, theirs, largest = work[0, : costs.n_labels[parent]], unary[start[parent] :], 0.0
            _send(costs, edge, is_first, own, work[1], message)
            for label in range(len(message)):
                theirs[label] = total = theirs[label] + message[label]
                largest = total if largest < total < np.inf else largest
            magnitude += largest
            if len(moved):
                source, sign, out = own if is_first else message, -1.0 if is_first else 1.0, moved[moved_start[edge] :]
                for label in range(len(source)):
                    keep_rolled()
                    out[label] = sign * source[label] if source[label] < np.inf else 0.0
    return magnitude


@kernel(allocates=False, inline=True)
def _send(costs: GraphCosts, edge: int, is_first: bool, own: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """For each label at the other end, minimise the pair's excess plus `own`, whose least entry is 0."""
    pairs, pool, floor = costs.pairs, costs.tables.values, costs.least[len(costs.n_labels) + edge]
    kind, weight, start = pairs.kind[edge], pairs.weight[edge], costs.tables.start[pairs.table[edge]]
    if kind in (TABLE, SCALED_TABLE):
        weight = 1.0 if kind == TABLE else weight
        for label in range(len(out)):
            out[label] = np.inf if is_first else _least_sum(pool[start + label * len(own) :], weight, floor, own)
        top, offered = np.inf, 0
        for label in range(len(own) if is_first else 0):
            if own[label] < top:
                _offer(pool[start + label * len(out) :], weight, floor, own[label], out)
                offered += 1
                if offered % _ROWS_BETWEEN_LOOKS == 0:
                    top = 0.0
                    for cost in out:
                        top = cost if cost > top else top
    elif kind in (LINEAR, QUADRATIC, PROFILE, SCALED_PROFILE):
        top, size = 0.0, max(len(own), len(out))
        for distance in range(size):
            keep_rolled()
            work[distance] = pair_cost(kind, weight, pairs.cap[edge], pool, start, 0, 0, distance) - floor
            top = max(top, work[distance])
        for label in range(len(out)):
            keep_rolled()
            out[label] = top  # no distance from the best label costs more
        for distance in range(size):
            if work[distance] < top:
                _offer(own, 1.0, 0.0, work[distance], out[distance : distance + len(own)])
                _offer(own[distance:], 1.0, 0.0, work[distance], out[: max(len(own) - distance, 0)])
    else:
        raise NotImplementedError("This kind of pairwise cost has no message across a tree.")


@kernel(allocates=False, inline=True)
def _offer(row: np.ndarray, weight: float, floor: float, added: float, out: np.ndarray) -> None:
    whole = len(out) & -len(_LANES)
    for label in range(0, whole, len(_LANES)):
        costs = _excesses(row, label, weight, floor) + splat(added, row, _LANES)
        store(out, label, minimum(costs, load(out, label, _LANES)))
    for label in range(whole, len(out)):
        keep_rolled()
        out[label] = min((weight * row[label] - floor) + added, out[label])


@kernel(allocates=False, inline=True)
def _least_sum(row: np.ndarray, weight: float, floor: float, added: np.ndarray) -> float:
    whole, best = len(added) & -len(_LANES), splat(np.inf, row, _LANES)
    for label in range(0, whole, len(_LANES)):
        best = minimum(_excesses(row, label, weight, floor) + load(added, label, _LANES), best)
    lowest = first_lane(least(best))
    for label in range(whole, len(added)):
        keep_rolled()
        lowest = min(lowest, (weight * row[label] - floor) + added[label])
    return lowest


@kernel(allocates=False, inline=True)
def _excesses(row: np.ndarray, label: int, weight: float, floor: float) -> Any:
    return splat(weight, row, _LANES) * load(row, label, _LANES) - splat(floor, row, _LANES)


@kernel(allocates=False)
def _label_downwards(costs: GraphCosts, order: np.ndarray, pair: np.ndarray, labels: np.ndarray) -> None:
    """Give each variable its best label for its parent's."""
    for leaf in order[::-1]:
        lowest, best, term = np.inf, 0, len(labels) + pair[leaf]
        for label in range(costs.n_labels[leaf]):
            labels[leaf] = label
            excess = cost_under(costs, term, labels) - costs.least[term] if pair[leaf] >= 0 else 0.0
            total = cost_under(costs, leaf, labels) + excess
            if total < lowest:
                lowest, best = total, label
        labels[leaf] = best
