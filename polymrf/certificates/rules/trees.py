"""Rules on a tree that joins the chosen vertices, directed away from a root as in Steiner arborescence.

Arc 2e runs along edge e and arc 2e + 1 against it, so ``a ^ 1`` reverses arc a. y[v] says that vertex v is chosen, and
its cost is entry 2v + 1. x[a] says that the tree has the arc a, and z[a] that its tail is chosen and its head is not.
A row ``left >= right`` is *charged* by adding a nonnegative multiple of ``right - left`` to the costs.
"""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polymrf.certificates.rules.cases import Conditions, Derivation, Tables
from polymrf.certificates.rules.connectivity import requirement_of
from polymrf.certificates.rules.layout import require, require_below, require_runs
from polymrf.certificates.rules.rounding import add_down, add_down_at, sum_down
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model.connectivity import pieces

NEW_SET, CUT = -2, -1  # items that describe directed cuts


@dataclass(eq=False)
class Rooted(Tables):
    """Binary labellings, each with one tree of chosen vertices and usable arcs, whose leaves are terminals."""

    root: int
    tail: np.ndarray  # by arc
    usable: np.ndarray
    terminal: np.ndarray
    spanned: np.ndarray  # vertices that are on the tree if they are chosen
    preferred: np.ndarray  # edges in the spanning tree from which the tree was cut, if both ends are chosen
    coupled: bool  # whether table n + e is on edge e


class _Prices(NamedTuple):
    """The costs while rows are charged. An arc costs `on_arc`, plus `entering` its head and `leaving` its tail."""

    cost: np.ndarray
    on_arc: np.ndarray
    entering: np.ndarray
    leaving: np.ndarray


def roots(case: Tables, terminals: np.ndarray, counts: np.ndarray, preferred: np.ndarray) -> Derivation:
    """For each count, bound the labellings whose first chosen terminal is the next one. Then bound the rest.

    That terminal is the root, and has so many preferred edges. They hold no cycle, so a labelling's chosen vertices
    have a spanning tree with all that lie among them. Its paths from the root to terminals are the labelling's tree.
    If no table couples vertices, those off the tree are relabelled 0, which then costs the lesser of their two costs.
    """
    needed, layout, n, bound = requirement_of(case, 0), case.layout, len(case.layout.n_labels), np.inf
    is_binary = len(needed.variables) == n and (layout.n_labels == 2).all() and needed.labels.tolist() == [1]
    is_on_edges = (layout.arity[n:] == 2).all() and np.array_equal(layout.scope[n:], needed.edges.ravel())
    require(is_binary and (is_on_edges or layout.n_tables == n), "The tables are not those that a contraction leaves.")
    require(len(counts) <= len(terminals), "There are more roots than terminals.")
    require_below(terminals, n, "terminals")
    require_below(preferred, len(needed.edges), "preferred")
    require_runs(counts, len(preferred), "preferred")
    terminal = np.bincount(terminals, minlength=n) > 0
    for root, forest in zip(terminals[: len(counts)], np.split(preferred, np.cumsum(counts)), strict=False):
        bound = min(bound, (yield _rooted(case, needed.edges, int(root), terminal, forest)))
        case.cost[2 * root + 1] = np.inf
    return min(bound, (yield case))


def _rooted(case: Tables, edges: np.ndarray, root: int, terminal: np.ndarray, forest: np.ndarray) -> Rooted:
    n, tail, head = len(terminal), edges.ravel(), edges[:, ::-1].ravel()
    case.meter.spend(len(case.cost) + len(tail))
    n_pieces = pieces(edges[forest], np.ones(n, bool)).max() + 1
    require(n_pieces == n - len(forest), "Preferred edges hold a cycle.")
    cost, coupled = case.cost.copy(), case.layout.n_tables > n
    unchosen, chosen = cost[0 : 2 * n : 2], cost[1 : 2 * n : 2]
    if not coupled:
        unchosen[~terminal] = np.minimum(unchosen, chosen)[~terminal]
    unchosen[root] = np.inf
    usable = (chosen[tail] < np.inf) & (chosen[head] < np.inf) & (head != root)
    tree = root, tail, usable, terminal, terminal | (not coupled), forest, coupled
    return Rooted(case.layout, case.meter, Conditions(), cost, case.constants.copy(), *tree)


def tree(
    case: Rooted,
    multipliers: np.ndarray,
    items: np.ndarray,
    passing: np.ndarray,
    onward: np.ndarray,
    paired: np.ndarray,
    dropped: np.ndarray,
) -> Derivation:
    """Bound by inequalities on the tree. Then go on with the costs as they were, and without the `dropped` arcs.

    With the inequalities charged, each vertex pays for being unchosen, off the tree, or entered by one arc. The
    cheapest ways give a bound, and a tree also pays what its arcs cost beyond those. One that has a dropped arc pays
    that on a path through it, from the root to a terminal.
    """
    require_below(dropped, len(case.tail), "dropped")
    bound, reduced = _reduced_costs(case, _charged(case, multipliers, items, passing, onward, paired))
    through = _drop(case, dropped, reduced) if len(dropped) else np.inf
    del reduced
    return max(bound, min(sum_down(bound, through), (yield case)))


def _charged(
    case: Rooted, multipliers: np.ndarray, items: np.ndarray, passing: np.ndarray, onward: np.ndarray, pairs: np.ndarray
) -> _Prices:
    n, n_arcs = len(case.terminal), len(case.tail)
    sizes = np.array([np.count_nonzero(items == CUT), len(passing), len(onward), len(pairs)])
    require(sizes.sum() == len(multipliers) and (multipliers >= 0).all(), "A multiplier is missing or negative.")
    case.meter.spend(len(case.cost) + n_arcs + 20 * int(case.usable.sum()) + len(items) + len(multipliers))
    prices = _Prices(case.cost.copy(), np.zeros(n_arcs), np.zeros(n), np.zeros(n))
    for_cuts, for_passing, for_onward, for_pairs = np.split(multipliers, np.cumsum(sizes)[:-1])
    _charge_cuts(case, prices, items, for_cuts)
    _charge_passing(case, prices, passing, for_passing)
    _charge_onward(case, prices, onward, for_onward)
    _charge_pairs(case, prices, pairs, for_pairs)
    return prices


def _charge_cuts(case: Rooted, prices: _Prices, items: np.ndarray, amounts: np.ndarray) -> None:
    """``x(arcs into W whose head is not served) + y(payers) + z(forest) >= y[t]``.

    W grows from its first vertex t. A payer is served, and so is the tail of a forest arc whose head is. If t is
    chosen, the tree enters W. From a served vertex, the forest leads out of the chosen set or to a chosen payer.
    Item v puts vertex v into W, n + v makes it a payer of the next cut, and 2n + a puts arc a into that cut's forest.
    """
    n, arcs, meter = len(case.terminal), np.flatnonzero(case.usable), case.meter
    end = 2 * n + (len(case.tail) if case.coupled else 0)
    require(((items >= NEW_SET) & (items < end)).all(), "An entry of items is out of range.")
    require((items[-1:] == CUT).all(), "The items do not end with a cut.")
    by_head, first = bucket_order(case.tail[arcs ^ 1], n)
    graph = case.root, case.spanned, case.tail, arcs[by_head], first
    work = _grow_cuts(items, amounts, *graph, prices.cost, prices.on_arc, meter.limit - meter.spent)
    require(work >= 0, "A cut's set holds the root or starts off the tree, or its forest leads nowhere.")
    meter.spend(work)


def _charge_passing(case: Rooted, prices: _Prices, vertices: np.ndarray, amounts: np.ndarray) -> None:
    """``x(out of v) >= x(into v)``, since only terminals are leaves."""
    require_below(vertices, len(case.terminal), "passing")
    require(not case.terminal[vertices].any(), "A row does not hold at its vertex.")
    add_down_at(prices.leaving, vertices, -amounts)
    add_down_at(prices.entering, vertices, amounts)


def _charge_onward(case: Rooted, prices: _Prices, arcs: np.ndarray, amounts: np.ndarray) -> None:
    """``x(into u) >= x[u, v] + x[v, u]``, since the tree came to u by another edge than it leaves by."""
    require_below(arcs, len(case.tail), "onward")
    require(case.root not in case.tail[arcs], "A row does not hold at its vertex.")
    add_down_at(prices.entering, case.tail[arcs], -amounts)
    add_down_at(prices.on_arc, arcs, amounts)
    add_down_at(prices.on_arc, arcs ^ 1, amounts)


def _charge_pairs(case: Rooted, prices: _Prices, arcs: np.ndarray, amounts: np.ndarray) -> None:
    """``y[v] + z[u, v] + x[u, v] + x[v, u] >= x(into u) + x(into v)``: a tree with both ends has a preferred edge."""
    require_below(arcs, len(case.tail), "paired")
    require(not len(arcs) or (case.coupled and np.isin(arcs // 2, case.preferred).all()), "A pair is not preferred.")
    add_down_at(prices.cost, 2 * case.tail[arcs ^ 1] + 1, -amounts)
    add_down_at(prices.cost, _z_entry(len(case.terminal), arcs), -amounts)
    for way in arcs, arcs ^ 1:
        add_down_at(prices.on_arc, way, -amounts)
        add_down_at(prices.entering, case.tail[way], amounts)


def _reduced_costs(case: Rooted, prices: _Prices) -> tuple[float, np.ndarray]:
    """Return the bound, and what each usable arc costs beyond the cheapest way for its head."""
    n, arcs = len(case.terminal), np.flatnonzero(case.usable)
    tail, head = case.tail[arcs], case.tail[arcs ^ 1]
    unchosen, chosen = prices.cost[0 : 2 * n : 2], prices.cost[1 : 2 * n : 2]
    entered = _sum(chosen[head], prices.on_arc[arcs], prices.entering[head], prices.leaving[tail])
    needs_arc = case.spanned & (np.arange(n) != case.root)
    least = np.minimum(unchosen, np.where(needs_arc, np.inf, chosen))
    np.minimum.at(least, head, entered)
    other_tables = np.minimum.reduceat(prices.cost, case.layout.start[n:-1])
    return sum_down(least, other_tables, *case.constants), np.maximum(_sum(entered, -least[head]), 0.0)


def _drop(case: Rooted, dropped: np.ndarray, reduced: np.ndarray) -> float:
    """Drop these arcs, and return the least length of a path through one."""
    n, arcs = len(case.terminal), np.flatnonzero(case.usable)
    tail, head, is_root = case.tail[arcs], case.tail[arcs ^ 1], np.arange(n) == case.root
    from_root = _distances(is_root, *bucket_order(tail, n), head, reduced)
    to_terminal = _distances(case.terminal & ~is_root, *bucket_order(head, n), tail, reduced)
    case.usable = case.usable.copy()  # other cases may share it
    case.usable[dropped] = False
    gone = ~case.usable[arcs]
    return _sum(reduced[gone], from_root[tail[gone]], to_terminal[head[gone]]).min(initial=np.inf)


def _sum(total: np.ndarray, *parts: np.ndarray) -> np.ndarray:
    total = total.copy()
    for part in parts:
        add_down_at(total, np.arange(len(total)), part)
    return total


@kernel(allocates=False, inline=True)
def _z_entry(n: int, arc: np.ndarray) -> np.ndarray:
    """The entry of the arc's edge for labels (1, 0) if it runs along the edge, and for (0, 1) if against."""
    return 2 * n + 4 * (arc // 2) + 2 - arc % 2


@kernel
def _grow_cuts(
    items: np.ndarray,
    amounts: np.ndarray,
    root: int,
    spanned: np.ndarray,
    tail: np.ndarray,
    into: np.ndarray,
    first: np.ndarray,
    cost: np.ndarray,
    on_arc: np.ndarray,
    most_work: float,
) -> int:
    """Charge the cuts, given each vertex's usable arcs ``into[first[v]:first[v + 1]]``. Return the work, or -1."""
    n, current, cut, target, work = len(spanned), 0, 0, -1, 0
    inside, served = np.full(n, -1), np.full(n, -1)  # the last set that had each vertex, and the last cut to serve it
    front, size = np.empty(len(into), np.int64), 0  # the arcs into W, and some that have come to lie within it
    for item in items:
        if item == NEW_SET:
            current, target, size = current + 1, -1, 0
        elif item == CUT:
            if target < 0 or not spanned[target] or inside[root] == current:
                return -1
            listed, size = front[:size], 0
            for arc in listed:
                if inside[tail[arc]] != current:
                    front[size], size = arc, size + 1
                    if served[tail[arc ^ 1]] != cut:
                        on_arc[arc] = add_down(on_arc[arc], -amounts[cut])
            cost[2 * target + 1] = add_down(cost[2 * target + 1], amounts[cut])
            cut, work = cut + 1, work + len(listed)
        elif item >= 2 * n:
            arc = item - 2 * n
            if served[tail[arc ^ 1]] != cut:
                return -1
            served[tail[arc]] = cut
            cost[_z_entry(n, arc)] = add_down(cost[_z_entry(n, arc)], -amounts[cut])
        elif item >= n:
            payer = item - n
            served[payer] = cut
            cost[2 * payer + 1] = add_down(cost[2 * payer + 1], -amounts[cut])
        elif inside[item] != current:
            inside[item] = current
            target = item if target < 0 else target
            for arc in into[first[item] : first[item + 1]]:
                front[size], size, work = arc, size + 1, work + 1
        if work > most_work:
            break
    return work


@kernel
def _distances(
    sources: np.ndarray, arcs: np.ndarray, first: np.ndarray, head: np.ndarray, length: np.ndarray
) -> np.ndarray:
    """Dijkstra's algorithm, with every sum rounded down."""
    distance = np.where(sources, 0.0, np.inf)
    heap = [(0.0, vertex) for vertex in np.flatnonzero(sources)]
    while heap:
        near, vertex = heapq.heappop(heap)
        for arc in arcs[first[vertex] : first[vertex + 1] if near == distance[vertex] else 0]:
            far = max(near, add_down(near, length[arc]))
            if far < distance[head[arc]]:
                distance[head[arc]] = far
                heapq.heappush(heap, (far, head[arc]))
    return distance
