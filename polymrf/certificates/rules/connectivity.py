"""Rules for connectivity requirements: inequalities on the chosen vertices, and on a tree that joins them.

y[v] says that vertex v is chosen. Arc 2e runs along a requirement's edge e and arc 2e + 1 against it. x[a] says that
the tree has the arc a, and z[a] that its tail is chosen and its head is not. If every labelling meets ``g >= 0``,
then taking a nonnegative multiple of g off the costs raises no labelling's total.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from polymrf.arrays import starts_of
from polymrf.certificates.rules.cases import Case, Conditions, Derivation, Tables, as_terms, table_formulas
from polymrf.certificates.rules.layout import laid_out, require, require_below, require_runs
from polymrf.certificates.rules.rounding import add_down, sum_down
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model.connectivity import Connectivity, pieces, simple_edges

SEPARATOR, INDEGREE, COVER = range(3)  # kinds of rows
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


def connected(
    case: Tables, number: int, multipliers: np.ndarray, kinds: np.ndarray, lengths: np.ndarray, vertices: np.ndarray
) -> Tables:
    """Add inequalities on the chosen vertices, each given by a list.

    A separator row, i and j and then S, is ``y[i] + y[j] - y(S) <= 1``: every path from i to j meets S. An indegree
    row lists an end of each edge, and is ``y(all) - y(ends) <= 1``: k connected vertices have k - 1 edges or more.
    A cover is ``y(list) >= 1``.
    """
    needed, layout = _requirement(case, number), case.layout
    n, edges, start = len(needed.variables), needed.edges, starts_of(lengths)
    require(len(multipliers) == len(kinds) == len(lengths), "The rows' arrays differ in length.")
    require((multipliers >= 0).all(), "A multiplier is negative.")
    require_runs(lengths, len(vertices), "vertices")
    require_below(vertices, n, "vertices")
    case.meter.spend(len(kinds) * (100 + n + len(edges)) + len(case.cost))
    charges = np.zeros(n)
    for row, (kind, multiplier) in enumerate(zip(kinds, multipliers, strict=True)):
        listed, others = vertices[start[row] : start[row + 1]], np.ones(n, bool)
        if kind == SEPARATOR:
            plus, minus = listed[:2], listed[2:]
            others[minus] = False
            require(len(set(pieces(edges, others)[plus])) == 2, "A separator does not separate.")
        elif kind == INDEGREE:
            plus, minus = np.arange(n), listed
            require(len(listed) == len(edges) and (listed == edges.T).any(axis=0).all(), "An edge's end is wrong.")
        else:
            plus, minus, others[listed] = listed[:0], listed, False
            is_met = not others[needed.roots].all() or not (needed.allow_empty or others.any())
            require(kind == COVER and is_met, "A cover has neither a root nor all of a set that may not be empty.")
        _add(charges, plus, multiplier)
        _add(charges, minus, -multiplier)
    vertex, which = np.nonzero(needed.labels < layout.n_labels[needed.variables, None])
    _add(case.cost, layout.start[needed.variables[vertex]] + needed.labels[which], charges[vertex])
    case.constants.append(np.where(kinds == COVER, multipliers, -multipliers))
    return case


def contract(case: Tables, number: int, group: np.ndarray, coupled: bool) -> Derivation:
    """Go on with a binary variable for each group of vertices, which is 1 if any is chosen. Those are connected too.

    Each table is replaced by its least entry for what the groups tell of its first and last variable. It goes to
    their group's table, or to their edge's if `coupled`. Otherwise only its least entry of all is kept.
    """
    needed, old, n = _requirement(case, number), case.layout, len(case.layout.n_labels)
    require(len(group) == len(needed.variables) == n, "The groups and the requirement must cover every variable.")
    require_below(group + 1, n + 1, "group")
    case.meter.spend(10 * (len(case.cost) + len(needed.edges)))
    ends = old.scope[np.stack([old.scope_start[:-1], old.scope_start[1:] - 1])]
    table = np.repeat(np.arange(old.n_tables), old.sizes)
    entry, least = np.arange(len(table)) - old.start[table], np.full((old.n_tables, 2, 2), np.inf)
    labels = entry // (old.sizes // old.n_labels[ends[0]])[table], entry % old.n_labels[ends[1]][table]
    np.minimum.at(least.reshape(-1), 4 * table + np.array([2, 1]) @ np.isin(labels, needed.labels), case.cost)
    least[needed.roots, 0, 0] = np.inf
    require((least[:n, 1, 1] == np.inf)[group < 0].all(), "A vertex that may be chosen is in no group.")
    for way, vague in zip((least, least.swapaxes(1, 2)), np.bincount(group + 1)[group[ends] + 1] > 1, strict=True):
        way[vague, 1] = way[vague].min(axis=1)  # a group of several can be chosen without this member
    (first, last), size, links = group[ends], group.max(initial=-1) + 1, group[needed.edges]
    least[first > last] = least[first > last].swapaxes(1, 2)
    edges, low = simple_edges(links[links.min(axis=1) >= 0], size), np.minimum(first, last)
    pairs = edges if coupled else edges[:0]
    keys, key = pairs[:, 0] * size + pairs[:, 1], low * size + np.maximum(first, last)
    on_one, on_pair = (low >= 0) & (first == last), (low >= 0) & np.isin(key, keys)
    cost, starts = np.zeros(2 * size + 4 * len(pairs)), 2 * size + 4 * np.searchsorted(keys, key[on_pair])
    _add(cost, 2 * low[on_one, None] + np.arange(2), least[on_one].diagonal(0, 1, 2))
    _add(cost, starts[:, None] + np.arange(4), least[on_pair])
    layout = laid_out(np.full(size, 2), np.full(len(pairs), 2), pairs.ravel())
    left = Conditions((Connectivity(np.arange(size), edges, np.array([1]), group[:0], True),))
    constants = np.concatenate([least[~(on_one | on_pair)].min(axis=(1, 2)), *case.constants], axis=None)
    return as_terms(Case(layout, case.meter, left), *table_formulas(layout, cost), constants)


def roots(case: Tables, terminals: np.ndarray, counts: np.ndarray, preferred: np.ndarray) -> Derivation:
    """For each count, bound the labellings whose first chosen terminal is the next one. Then bound the rest.

    That terminal is the root, and has so many preferred edges. They hold no cycle, so a labelling's chosen vertices
    have a spanning tree with all that lie among them. Its paths from the root to terminals are the labelling's tree.
    If no table couples vertices, those off the tree are relabelled 0, which then costs the lesser of their two costs.
    """
    needed, layout, n = _requirement(case, 0), case.layout, len(case.layout.n_labels)
    tail, coupled, bound = needed.edges.ravel(), layout.n_tables > n, np.inf
    is_binary = len(needed.variables) == n and (layout.n_labels == 2).all() and needed.labels.tolist() == [1]
    is_on_edges = (layout.arity[n:] == 2).all() and np.array_equal(layout.scope[n:], tail)
    require(is_binary and (is_on_edges or not coupled), "The tables are not those that a contraction leaves.")
    require(len(counts) <= len(terminals), "There are more roots than terminals.")
    require_below(terminals, n, "terminals")
    require_below(preferred, len(needed.edges), "preferred")
    require_runs(counts, len(preferred), "preferred")
    terminal, head = np.bincount(terminals, minlength=n) > 0, needed.edges[:, ::-1].ravel()
    spanned = terminal | (not coupled)
    for root, forest in zip(terminals[: len(counts)], np.split(preferred, np.cumsum(counts)), strict=False):
        case.meter.spend(len(case.cost) + len(tail))
        require(pieces(needed.edges[forest], np.ones(n, bool)).max() + len(forest) < n, "Preferred edges hold a cycle.")
        cost = case.cost.copy()
        own = cost[: 2 * n].reshape(n, 2)
        own[:, 0] = np.where(spanned & ~terminal, np.minimum(*own.T), own[:, 0])
        own[root, 0], case.cost[2 * root + 1], possible = np.inf, np.inf, own[:, 1] < np.inf
        tree = int(root), tail, possible[tail] & possible[head] & (head != root), terminal, spanned, forest, coupled
        bound = min(bound, (yield Rooted(layout, case.meter, Conditions(), cost, case.constants.copy(), *tree)))
    return min(bound, (yield case))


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
    bound, reduced = _reduced_costs(case, multipliers, items, passing, onward, paired)
    through = _drop(case, dropped, reduced) if len(dropped) else np.inf
    del reduced
    return max(bound, min(sum_down(bound, through), (yield case)))


def _drop(case: Rooted, dropped: np.ndarray, reduced: np.ndarray) -> float:
    """Drop these arcs, and return the least length of a path through one."""
    n, arcs, case.usable = len(case.terminal), np.flatnonzero(case.usable), case.usable.copy()
    case.usable[dropped] = False
    tail, head, gone, others = case.tail[arcs], case.tail[arcs ^ 1], ~case.usable[arcs], np.arange(n) != case.root
    before = _distances(~others, *bucket_order(tail, n), head, reduced)
    after = _distances(case.terminal & others, *bucket_order(head, n), tail, reduced)
    return _sum(reduced[gone], before[tail[gone]], after[head[gone]]).min(initial=np.inf)


def _reduced_costs(
    case: Rooted, multipliers: np.ndarray, items: np.ndarray, passing: np.ndarray, onward: np.ndarray, pairs: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the bound, and what each usable arc costs beyond the cheapest way for its head."""
    n, tail, arcs, meter = len(case.terminal), case.tail, np.flatnonzero(case.usable), case.meter
    sizes = np.array([np.count_nonzero(items == CUT), len(passing), len(onward), len(pairs)])
    require(sizes.sum() == len(multipliers) and (multipliers >= 0).all(), "A multiplier is missing or negative.")
    require((items[-1:] == CUT).all(), "The items do not end with a cut.")
    require_below(items - NEW_SET, 2 * n + case.coupled * len(tail) - NEW_SET, "items")
    require_below(passing, n, "passing")
    require_below(np.append(onward, pairs), len(tail), "onward or paired")
    require(not case.terminal[passing].any() and case.root not in tail[onward], "A row does not hold at its vertex.")
    require(not len(pairs) or (case.coupled and np.isin(pairs // 2, case.preferred).all()), "A pair is not preferred.")
    meter.spend(len(case.cost) + len(tail) + 20 * len(arcs) + len(items) + len(multipliers))
    for_cuts, for_passing, for_onward, for_pairs = np.split(multipliers, np.cumsum(sizes)[:-1])
    cost, on_arc, (entering, leaving), head = case.cost.copy(), np.zeros(len(tail)), np.zeros((2, n)), tail[arcs ^ 1]
    order, first = bucket_order(head, n)
    graph = case.root, case.spanned, tail, arcs[order], first
    work = _charge_cuts(items, for_cuts, *graph, cost, on_arc, meter.limit - meter.spent)
    require(work >= 0, "A cut's set holds the root or starts off the tree, or its forest leads nowhere.")
    meter.spend(work)
    # Only terminals are leaves: x(out of v) >= x(into v).
    _add(leaving, passing, -for_passing)
    _add(entering, passing, for_passing)
    # The tree came to u by another edge than it leaves by: x(into u) >= x[u, v] + x[v, u].
    _add(entering, tail[onward], -for_onward)
    # It comes to a preferred edge at most once: y[v] + z[u, v] + x[u, v] + x[v, u] >= x(into u) + x(into v).
    _add(cost, 2 * tail[pairs ^ 1] + 1, -for_pairs)
    _add(cost, 2 * n + 2 * pairs + 2 - 3 * (pairs % 2), -for_pairs)
    for way in 0, 1:
        _add(on_arc, np.append(onward, pairs) ^ way, np.append(for_onward, -for_pairs))
        _add(entering, tail[pairs ^ way], for_pairs)
    price, least = _sum(cost[2 * head + 1], on_arc[arcs], entering[head], leaving[tail[arcs]]), cost[: 2 * n].copy()
    least[1::2][case.spanned & (np.arange(n) != case.root)] = np.inf
    least = np.minimum(least[::2], least[1::2])
    np.minimum.at(least, head, price)
    bound = sum_down(least, np.minimum.reduceat(cost, case.layout.start[n:-1]), *case.constants)
    return bound, np.maximum(_sum(price, -least[head]), 0.0)


def _requirement(case: Case, number: int) -> Connectivity:
    require(0 <= number < len(case.conditions.connected), "The case has no such connectivity requirement.")
    return case.conditions.connected[number]


def _add(costs: np.ndarray, places: np.ndarray, amounts: np.ndarray | float) -> None:
    _add_at(costs, places.flatten(), np.full(places.size, np.ravel(amounts)))


def _sum(total: np.ndarray, *parts: np.ndarray) -> np.ndarray:
    total = total.copy()
    for part in parts:
        _add_at(total, np.arange(len(total)), part)
    return total


@kernel(allocates=False)
def _add_at(costs: np.ndarray, places: np.ndarray, amounts: np.ndarray) -> None:
    for number, place in enumerate(places):
        costs[place] = add_down(costs[place], amounts[number])


@kernel
def _charge_cuts(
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
    """Charge ``x(arcs into W whose head is not served) + y(payers) + z(forest) >= y[t]``. Return the work, or -1.

    W grows from its first vertex t. A payer is served, and so is the tail of a forest arc whose head is. If t is
    chosen, the tree enters W. From a served vertex, the forest leads out of the chosen set or to a chosen payer.
    """
    n, front = len(spanned), np.empty(len(into), np.int64)
    inside, served, current, cut, target, size, work = np.full(n, -1), np.full(n, -1), 0, 0, -1, 0, 0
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
        elif item >= n:
            arc = item - 2 * n
            if arc >= 0 and served[tail[arc ^ 1]] != cut:
                return -1
            vertex = item - n if arc < 0 else tail[arc]
            entry = 2 * vertex + 1 if arc < 0 else 2 * n + 2 * arc + 2 - 3 * (arc % 2)
            served[vertex], cost[entry] = cut, add_down(cost[entry], -amounts[cut])
        elif inside[item] != current:
            inside[item], target = current, item if target < 0 else target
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
