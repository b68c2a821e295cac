"""Wong's dual ascent ("A dual ascent approach for Steiner tree problems on a directed graph", 1984), with couplings.

Let x mark the arcs of a tree from the root, y the chosen vertices, and z the boundary arcs paid. For a set W that
holds a terminal t and not the root, the directed cut inequality is ``x(arcs into W) >= y[t]``. Now take a forest F
of boundary arcs that leads some vertices to *payers* P. If such a vertex is chosen, then its payer is chosen too or an
arc on the way is paid. So ``x(arcs into W whose head is not in F) + z(F) + y(P) + (1 - y[t]) >= 1``.
A step takes one amount off the cost of every term on the left and adds it to the bound, so no tree's total rises.
W grows backwards from t along the arcs whose cost is used up, wherever no forest can stand in for them.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.budget import Budget
from polymrf.kernels import kernel
from polymrf.kernels.paths import heap_pop, heap_push
from polymrf.solvers.connected.network import Network, Star
from polymrf.solvers.connected.proofs import CUT, NEW_SET, Trail

_VERTEX = np.dtype(
    [
        ("inside", np.int64),  # the last visit whose set held it
        ("served", np.int64),  # the last step whose forest held it
        ("charged", np.int64),  # the last step that had it on the set's front
        ("via", np.int64),  # the arc by which the search for a forest came, if it is `seen`
        ("depth", np.int64),  # in that search
        ("waiters", np.int64),  # the first terminal that relies on this one's cuts, or -1
        ("next", np.int64),  # among the same waiters
        ("held", np.float64),  # the sum of the amounts of the sets that held it, where there are no couplings
        ("handicap", np.float32),  # a share that is added to the size of its cuts, to vary the order
        ("state", np.int8),
        ("seen", np.bool_),
        ("open", np.bool_),  # whether it has no payer, so that the set grows past it
    ],
    align=True,
)
_IDLE, _ACTIVE, _ROOTED = range(3)  # states
# Counters: of visits and steps, of terminals in the heap, of the log's columns and room, of the trail's items and cuts.
_CLOCK, _QUEUED, _WRITTEN, _ROOM, _ITEMS, _CUTS = range(6)
_FRONT, _CUT, _SEARCH, _BLOCKED = _LISTS = range(4)  # rows of scratch space
_OVERSHOOT, _OVERSHOOT_ARCS = 1.25, 4  # a terminal keeps its turn until its cut is this far past the next one's
_SEARCHED, _NEARBY = 100, 4  # vertices that one search for a forest may see, and the depth at which it prefers to join
_WORK_BETWEEN_POLLS = 2_000_000
_TRAIL_ITEMS, _TRAIL_ITEMS_A_VERTEX = 2**16, 16  # between polls
_BEYOND_ANY_COST = 2.0**1000  # stands for the infinite multiplier of a cut that no arc enters
# A large coupled network gives up remainders below this share of a typical cost, so that a step spends many arcs.
_LARGE, _CRUMB = 20_000, 0.01


class Ascent(NamedTuple):
    """Any tree from the root has an excess of at least `gain` plus `base`, plus what it pays of `reduced`."""

    gain: float
    reduced: np.ndarray
    #: Inequalities ``rows @ x >= 0`` over arcs in the tree, then boundary arcs paid, then vertices chosen.
    rows: sparse.csr_array
    trail: Trail  # every cut, if that was asked for; the rows are then the first of them


class _State(NamedTuple):
    tail: np.ndarray
    left: np.ndarray  # each arc's reduced cost as a step of the tree, and then as a boundary arc
    prize: np.ndarray
    table: np.ndarray  # of _VERTEX
    keys: np.ndarray  # with `queued`, the heap of terminals by the size of their cuts
    queued: np.ndarray
    counts: np.ndarray
    lists: np.ndarray
    log: np.ndarray
    trail: np.ndarray  # empty unless it is wanted
    amounts: np.ndarray
    guide: np.ndarray  # by arc, or empty: a tree that the cuts should cross only once


def ascend(
    network: Network,
    root: int,
    usable: np.ndarray,
    enough: float,
    budget: Budget,
    room: int = 0,
    traced: bool = False,
    arc_cost: np.ndarray | float = 0.0,
) -> Ascent:
    """Raise the bound on trees of usable arcs until it gains `enough`, and keep up to `room` nonzeros of the cuts."""
    n, m = network.size, len(network.tail)
    left = np.concatenate([np.where(usable, network.cost[network.head] + arc_cost, np.inf), network.boundary])
    state = _start(network.tail, left, network.prize.copy(), root, room, traced)
    counts, log, trail, gain, coupled = state.counts, state.log, state.trail, 0.0, bool(network.boundary.any())
    state.table["open"] = np.bincount(network.tail, network.boundary, n) == 0
    crumb = _CRUMB * float(np.median(network.cost)) if n > _LARGE and coupled else 0.0
    items, amounts = [trail[:0].copy()], [np.zeros(0)]
    while counts[_QUEUED] and gain < enough and not budget.exhausted():
        gain += _ascend(network.star, state, enough - gain, crumb, coupled)
        items.append(trail[: counts[_ITEMS]].copy())
        amounts.append(np.minimum(state.amounts[: counts[_CUTS]], _BEYOND_ANY_COST))
        counts[_ITEMS] = counts[_CUTS] = 0
    columns = log[: counts[_WRITTEN]]  # a row ends with the complement of its terminal's column
    layout = np.sign(columns + 0.5), np.maximum(columns, ~columns), np.append(0, np.flatnonzero(columns < 0) + 1)
    rows = sparse.csr_array(layout, shape=(len(layout[2]) - 1, 2 * m + n))
    return Ascent(gain, left[:m], rows, Trail(np.concatenate(items), np.concatenate(amounts), n))


def ascend_arcs(
    star: Star,
    tail: np.ndarray,
    left: np.ndarray,
    prize: np.ndarray,
    root: int,
    enough: float,
    budget: Budget,
    random: np.random.Generator,
    guide: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """Do the same where only arcs cost, and reduce `left` and `prize` in place. Each call takes another order.

    Return the gain, and by vertex the part of it that came from sets which held the vertex.
    """
    state, gain = _start(tail, left, prize, root, 0, False, guide), 0.0
    random.shuffle(terminals := state.queued[: state.counts[_QUEUED]])
    state.table["handicap"][terminals] = random.random() * random.random(len(terminals))
    while state.counts[_QUEUED] and gain < enough and not budget.exhausted():
        gain += _ascend(star, state, enough - gain, 0.0, False)
    return gain, state.table["held"]


def _start(
    tail: np.ndarray,
    left: np.ndarray,
    prize: np.ndarray,
    root: int,
    room: int,
    traced: bool,
    guide: np.ndarray | None = None,
) -> _State:
    n, prize[root] = len(prize), 0.0
    table, queued, terminals = np.zeros(n, _VERTEX), np.empty(n + 1, np.int64), prize.nonzero()[0]
    table["waiters"], queued[: len(terminals)], states = -1, terminals, table["state"]
    states[terminals], states[root] = _ACTIVE, _ROOTED
    counts, log = np.array([0, len(terminals), 0, room, 0, 0]), np.empty(room, np.int64)
    lists = np.empty((len(_LISTS), 2 * len(tail) + 2 * n + _SEARCHED), np.int64)
    trail = np.empty(traced * (_TRAIL_ITEMS + _TRAIL_ITEMS_A_VERTEX * n), np.int32)
    amounts, guide = np.empty(len(trail)), np.zeros(0, np.bool_) if guide is None else guide
    return _State(tail, left, prize, table, np.zeros(n + 1), queued, counts, lists, log, trail, amounts, guide)


@kernel(allocates=False)
def _ascend(star: Star, state: _State, enough: float, crumb: float, coupled: bool) -> float:
    """Work on the terminal with the smallest cut, until it is well past the next one's."""
    _, left, prize, table, keys, queued, counts, lists, log, trail, _, guide = state
    gain, work, front, charged = 0.0, 0, lists[_FRONT], lists[_CUT]
    full = len(trail) - 4 * len(table) - 2 if len(trail) else 1  # which leaves room for a step
    while counts[_QUEUED] and work < _WORK_BETWEEN_POLLS and gain < enough and counts[_ITEMS] < full:
        terminal = heap_pop(keys, queued, counts[_QUEUED])
        counts[_QUEUED] -= 1
        limit = _OVERSHOOT * keys[0] + _OVERSHOOT_ARCS if counts[_QUEUED] else np.inf
        counts[_CLOCK] += 1
        visit, front[0], n_front, met, steps = counts[_CLOCK], terminal, 1, -1, 0
        table[terminal].inside, traced, size, n_known = visit, counts[_ITEMS], 0, 0
        _trace(trail, counts, NEW_SET)
        _trace(trail, counts, terminal)
        while met < 0 and prize[terminal] > 0:
            if coupled:
                n_front, met, scanned = _spread(star, left, table, front, n_front, visit, trail, counts)
                counts[_CLOCK] += 1
                size = _cover(star, state, n_front, visit, counts[_CLOCK]) if met < 0 else -1
            else:
                n_front, size, met, scanned = _widen(star, state, n_known, n_front, size, visit)
                for vertex in front[n_known:n_front]:
                    table[vertex].held -= gain
                n_known = n_front
            work += scanned
            if met >= 0 or size < 0:
                continue
            key = size * (1.0 + table[terminal].handicap) + _surplus_crossings(guide, charged[:size]) * len(guide)
            if key > limit or (steps and (work > 4 * _WORK_BETWEEN_POLLS or traced >= full)):
                counts[_QUEUED] = heap_push(keys, queued, counts[_QUEUED], key, terminal)
                break
            amount = _charge(star, left, charged[:size], prize[terminal], crumb)
            if len(trail):
                traced = _trace_cut(state, charged[:size], amount)
            if amount == np.inf:
                return amount
            gain, prize[terminal], steps = gain + amount, prize[terminal] - amount, steps + 1
            if counts[_WRITTEN] + size < counts[_ROOM]:
                for place in range(size):
                    log[counts[_WRITTEN] + place] = charged[place]
                log[counts[_WRITTEN] + size] = ~(len(left) + terminal)
                counts[_WRITTEN] += size + 1
            elif len(trail):
                counts[_ROOM] = 0
        for vertex in front[:n_known]:
            table[vertex].held += gain
        counts[_ITEMS] = traced  # what the set took in after its last cut is of no use
        if met >= 0 or prize[terminal] == 0:
            _retire(state, terminal, met)
    return gain


@kernel(allocates=False, inline=True)
def _trace(trail: np.ndarray, counts: np.ndarray, item: int) -> None:
    if len(trail):
        trail[counts[_ITEMS]] = item
        counts[_ITEMS] += 1


@kernel(allocates=False)
def _trace_cut(state: _State, columns: np.ndarray, amount: float) -> int:
    """Add a cut's payers and forest to the trail, and return its length. The set implies the arcs into it."""
    trail, counts, n, m = state.trail, state.counts, len(state.table), len(state.tail)
    for column in columns:
        if column >= m:
            _trace(trail, counts, n + column - 2 * m if column >= 2 * m else 2 * n + column - m)
    _trace(trail, counts, CUT)
    state.amounts[counts[_CUTS]] = amount
    counts[_CUTS] += 1
    return counts[_ITEMS]


@kernel(allocates=False, inline=True)
def _retire(state: _State, terminal: int, met: int) -> None:
    """End the work on a terminal whose set has `met` another's or the root's, or else whose prize is spent."""
    table, keys, queued, counts = state.table, state.keys, state.queued, state.counts
    if met < 0:
        table[terminal].state, waiter = _IDLE, table[terminal].waiters
        while waiter >= 0:
            table[waiter].state = _ACTIVE
            counts[_QUEUED], waiter = heap_push(keys, queued, counts[_QUEUED], 0.0, waiter), table[waiter].next
    elif table[met].state == _ACTIVE:  # its cuts serve this terminal too, while its prize lasts
        table[terminal].state, table[terminal].next = _IDLE, table[met].waiters
        table[met].waiters = terminal
    else:
        table[terminal].state = _ROOTED


@kernel(allocates=False, inline=True)
def _surplus_crossings(guide: np.ndarray, cut: np.ndarray) -> int:
    """A cut that an optimal tree crosses twice has no multiplier in a tight bound, so such cuts wait their turn."""
    crossings = 0
    for arc in cut[: len(cut) if len(guide) else 0]:
        crossings += guide[arc]
    return max(crossings - 1, 0)


@kernel(allocates=False, inline=True)
def _widen(star: Star, state: _State, n_known: int, n_members: int, size: int, visit: int) -> tuple[int, int, int, int]:
    """Without couplings the terms are just the arcs into the set. Take in the tails of spent ones, and update the list.

    Return the numbers of members and of arcs, a rooted or active vertex if one was met, and the work done.
    """
    (first, arcs, heads), tail, left, table = star, state.tail, state.left, state.table
    members, cut, scanned, kept = state.lists[_FRONT], state.lists[_CUT], size, 0
    for arc in cut[:size]:
        other = tail[arc]
        if left[arc] == 0 and table[other].inside != visit:
            if table[other].state != _IDLE:
                return n_members, 0, other, scanned
            table[other].inside, members[n_members], n_members = visit, other, n_members + 1
            _trace(state.trail, state.counts, other)
    while n_known < n_members:
        vertex, n_known = members[n_known], n_known + 1
        scanned += first[vertex + 1] - first[vertex]
        for slot in range(first[vertex], first[vertex + 1]):
            other, arc = heads[slot], arcs[slot] ^ 1
            if left[arc] > 0:
                cut[size], size = arc, size + (left[arc] < np.inf)
            elif table[other].inside != visit:
                if table[other].state != _IDLE:
                    return n_members, 0, other, scanned
                table[other].inside, members[n_members], n_members = visit, other, n_members + 1
                _trace(state.trail, state.counts, other)
    for arc in cut[:size]:
        cut[kept], kept = arc, kept + (table[tail[arc]].inside != visit)
    return n_members, kept, -1, scanned


@kernel(allocates=False)
def _spread(
    star: Star,
    left: np.ndarray,
    table: np.ndarray,
    front: np.ndarray,
    n_front: int,
    visit: int,
    trail: np.ndarray,
    counts: np.ndarray,
) -> tuple[int, int, int]:
    """Take in the tails of spent arcs at open vertices, and keep in `front` the vertices that arcs still enter.

    Return their number, a rooted or active vertex if one was met, and the work done.
    """
    (first, arcs, heads), place, kept, scanned = star, 0, 0, 0
    while place < n_front:
        vertex, entered = front[place], False
        for slot in range(first[vertex], first[vertex + 1]):
            other = heads[slot]
            if table[other].inside == visit:
                continue
            if left[arcs[slot] ^ 1] > 0 or not table[vertex].open:
                entered |= left[arcs[slot] ^ 1] < np.inf
            elif table[other].state != _IDLE:
                return kept, other, scanned
            else:
                table[other].inside, front[n_front], n_front = visit, other, n_front + 1
                _trace(trail, counts, other)
        front[kept] = vertex
        place, kept, scanned = place + 1, kept + entered, scanned + first[vertex + 1] - first[vertex]
    return kept, -1, scanned


@kernel(allocates=False)
def _cover(star: Star, state: _State, n_front: int, visit: int, step: int) -> int:
    """List the terms of the set's inequality and count them. If a vertex has no payer, open it and return -1."""
    (first, arcs, heads), tail, left, table, lists = star, state.tail, state.left, state.table, state.lists
    front, charged, size, n_blocked = lists[_FRONT, :n_front], lists[_CUT], 0, 0
    for vertex in front:
        if not table[vertex].open:
            spent = False
            for slot in range(first[vertex], first[vertex + 1]):
                spent |= table[heads[slot]].inside != visit and left[arcs[slot] ^ 1] == 0
            lists[_BLOCKED, n_blocked], n_blocked = vertex, n_blocked + spent
        table[vertex].charged = step
    failed = False
    for vertex in lists[_BLOCKED, :n_blocked]:
        end = _nearest_payer(star, left, table, lists[_SEARCH], vertex, step)
        if end < 0:
            table[vertex].open, failed = True, True
            continue
        if table[end].served != step:
            table[end].served, charged[size], size = step, len(left) + end, size + 1
        while end != vertex:
            charged[size], size, end = len(tail) + table[end].via, size + 1, tail[table[end].via]
            table[end].served = step
    for vertex in front:
        if table[vertex].served != step:
            for slot in range(first[vertex], first[vertex + 1]):
                if table[heads[slot]].inside != visit and left[arcs[slot] ^ 1] < np.inf:
                    charged[size], size = arcs[slot] ^ 1, size + 1
    return -1 if failed else size


@kernel(allocates=False)
def _nearest_payer(star: Star, left: np.ndarray, table: np.ndarray, queue: np.ndarray, start: int, step: int) -> int:
    """Follow boundary arcs to the forest or to a vertex with cost left, preferring those that pay anyway."""
    (first, arcs, heads), queue[0], place, count, fallback = star, start, 0, 1, -1
    table[start].seen, table[start].depth, found = True, 0, -1
    while place < count:
        vertex, place = queue[place], place + 1
        if fallback >= 0 and table[vertex].depth > _NEARBY:
            break
        if table[vertex].served == step:
            found = vertex
            break
        if (fallback < 0 or table[vertex].charged == step) and _cost_left(star, left, vertex) > 0:
            if table[vertex].charged == step:
                found = vertex
                break
            fallback = vertex
        for slot in range(first[vertex], first[vertex + 1]):
            other = heads[slot]
            if count < _SEARCHED and left[len(arcs) + arcs[slot]] > 0 and not table[other].seen:
                table[other].seen, table[other].via = True, arcs[slot]
                table[other].depth, queue[count], count = table[vertex].depth + 1, other, count + 1
    for vertex in queue[:count]:
        table[vertex].seen = False
    return found if found >= 0 else fallback


@kernel(allocates=False, inline=True)
def _cost_left(star: Star, left: np.ndarray, vertex: int) -> float:
    """The least that any arc into the vertex has left. With no usable arc it is off the tree, and pays nothing."""
    least = np.inf
    for slot in range(star.first[vertex], star.first[vertex + 1]):
        least = min(least, left[star.arcs[slot] ^ 1])
    return least if least < np.inf else 0.0


@kernel(allocates=False)
def _charge(star: Star, left: np.ndarray, columns: np.ndarray, amount: float, crumb: float) -> float:
    """Take as much as they all have, up to `amount`, from these columns. A vertex pays through the arcs into it."""
    for column in columns:
        amount = min(amount, left[column] if column < len(left) else _cost_left(star, left, column - len(left)))
    for column in columns[: len(columns) if amount < np.inf else 0]:
        if column < len(left):
            left[column] -= amount if left[column] - amount >= crumb else left[column]
        else:
            for slot in range(star.first[column - len(left)], star.first[column - len(left) + 1]):
                arc = star.arcs[slot] ^ 1
                left[arc] -= amount if left[arc] - amount >= crumb else left[arc]
    return amount
