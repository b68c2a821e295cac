"""Separating forest cuts in a planar network, where each is a closed curve between the root and a terminal.

The curve goes from face to face. It crosses an edge and pays x for the arc inwards, or it runs along a few vertices
and pays y for one of them and z for the arcs towards that one. So the lightest curve that crosses a path to the
terminal once, at a given place, is a shortest path (Itai and Shiloach, "Maximum flow in planar networks", 1979).
As in Reif's divide and conquer (1983), each curve then splits the region in which later ones are sought.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from polymrf.budget import WORK_A_SECOND, Budget
from polymrf.graphs.planarity import Embedding, planar_embedding
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.solvers.connected.forest_cuts import rows_of
from polymrf.solvers.connected.network import Network, Star

# A curve is at a vertex v before its payer (state v), at or after its payer (state n + v), or in a face f (2n + f).
# Its moves are numbered by kind, and then by arc or, for paying, by vertex. It enters and leaves by the arc's tail.
_CROSS, _ENTER, _LEAVE, _BEFORE, _AFTER, _PAY = range(6)
_MOVE = np.dtype([("weight", np.float32), ("ends", np.int32, 2), ("one", np.int32), ("other", np.int32)])
_ENTRY = np.dtype([("state", np.int32), ("next", np.int32)])
_FIRST, _LAST = range(2)
_WIDTH, _MOST_BUCKETS = 0.08, 4000  # a bucket's width is this share of the most creep
_VERTICES_A_THREAD, _MOST_THREADS = 5000, 8  # each has its own copy of the moves
_LONGEST_WAIT = 0.5  # seconds between polls
_FAINT = 1e-3  # an arc's value below which the paths to terminals take it for unused
_WORK_A_MOVE = 3.0


class _Moves(NamedTuple):
    """The moves from state s are ``first[0, s]`` to ``first[0, s + 1]``. ``first[1]`` splits `arriving` likewise."""

    first: np.ndarray
    table: np.ndarray  # of _MOVE. It lies in the regions of `one` and the `other` vertex
    arriving: np.ndarray  # the moves, in the order of their ends
    column: np.ndarray  # that it pays, or -1
    place: np.ndarray  # of each numbered move


class _Search(NamedTuple):
    distance: np.ndarray
    via: np.ndarray
    seen: np.ndarray
    entries: np.ndarray  # of _ENTRY
    buckets: np.ndarray  # by distance and direction: the ends of a queue
    scale: float  # buckets for each unit of distance
    curve: np.ndarray
    region: np.ndarray  # by vertex
    wall: np.ndarray  # by arc: the last region that it bounded


class Curves:
    """Finds violated forest cuts. Values and weights are by column, as in `forest_cuts`."""

    @classmethod
    def of(cls, network: Network, root: int, usable: np.ndarray) -> "Curves | None":
        """Return None unless the network is coupled and planar."""
        embedding = planar_embedding(network.size, network.edges) if network.boundary.any() else None
        return None if embedding is None else cls(network, root, usable, embedding)

    def __init__(self, network: Network, root: int, usable: np.ndarray, embedding: Embedding) -> None:
        self.network, self.root, self.usable, self.following = network, root, usable, embedding.following
        self.random = np.random.default_rng(0)
        n, tail, head, face = network.size, network.tail, network.head, 2 * network.size + embedding.face
        m, arcs, vertices = len(tail), np.arange(len(tail)), np.arange(n)
        start = np.concatenate([face, face, n + tail, tail, n + tail, vertices])
        order, first = bucket_order(start, face.max(initial=2 * n) + 1)
        table = np.zeros(len(order), _MOVE)
        end = np.concatenate([face[arcs ^ 1], tail, face, head, n + head, n + vertices])[order]
        arriving, first_arriving = bucket_order(end, len(first) - 1)
        table["ends"] = np.column_stack([start[order], end])
        table["one"] = np.concatenate([tail, tail, tail, head, head, vertices])[order]
        table["other"] = np.concatenate([head, tail, tail, head, head, vertices])[order]
        column = np.concatenate([np.where(usable, arcs, -1), np.full(2 * m, -1), m + arcs, m + (arcs ^ 1)])
        self.moves = _Moves(
            np.array([first, first_arriving]),
            table,
            arriving.astype(np.int32),
            np.append(column, 2 * m + vertices)[order],
            np.argsort(order),
        )
        uncoupled = np.concatenate([np.zeros(3 * m, bool), np.tile(~network.coupled, 2), np.zeros(n, bool)])
        self.barred = uncoupled[order] | np.isin(table["ends"], [root, n + root]).any(axis=1)

    def violated(
        self, values: np.ndarray, creep: np.ndarray, by: float, budget: Budget, share: float = 1.0, threads: int = 1
    ) -> sparse.csr_array:
        """Return cuts violated `by` so much, light in `values` plus `creep`, from a `share` of the places."""
        network, moves, random = self.network, self.moves, self.random
        n, m = network.size, len(network.tail)
        chosen, via, terminals = values[2 * m :], self._tree(values[:m]), network.terminals_but(self.root)
        moves.table["weight"] = np.where(self.barred, np.inf, np.append(values + creep, 0.0)[moves.column])
        terminals = terminals[np.argsort(by * random.random(len(terminals)) - chosen[terminals])]
        done, paths = np.zeros(n, np.bool_), []
        for terminal in terminals[chosen[terminals] > by]:
            if budget.exhausted():
                break
            crossing, places = _crossings(network.tail, self.following, network.prize, via, terminal, done)
            if len(places := random.permutation(places[random.random(len(places)) < share])):
                paths.append((terminal, moves.place[crossing], moves.place[places]))
        search = partial(self._search, values, float(creep.max()), by, budget)
        threads = min(threads, 1 + n // _VERTICES_A_THREAD, _MOST_THREADS)
        with ThreadPoolExecutor(threads, initializer=budget.watch.make_current) as pool:
            found = (pool.map if threads > 1 else map)(search, [paths[start::threads] for start in range(threads)])
            rows = rows_of(np.concatenate(list(found)), len(values))
        rows.sum_duplicates()
        rows.data = np.sign(rows.data)  # a curve may run along an arc before a payer and after one
        return rows

    def _search(self, values: np.ndarray, creep: float, by: float, budget: Budget, paths: list[Any]) -> np.ndarray:
        network, moves = self.network, self.moves._replace(table=self.moves.table.copy())
        n, m, n_states = network.size, len(network.tail), moves.first.shape[1] - 1
        margin, found = 2 * np.sqrt(n) * creep, [np.zeros(0, np.int64)]  # what creep may add to a curve
        width = max(_WIDTH * creep, (1 + margin) / _MOST_BUCKETS)
        search = _Search(
            np.full((n_states, 2), np.inf, np.float32),
            np.empty((n_states, 2), np.int32),
            np.empty(2 * n_states + 3, np.int32),
            np.empty(2 * len(moves.table) + 2, _ENTRY),
            np.empty((int((1 + margin) / width) + 3, 2, 2), np.int32),
            1 / width,
            np.empty(2 * n_states + 1, np.int64),
            np.zeros(n, np.int32),
            np.zeros(m, np.int32),
        )
        for terminal, crossing, places in paths:
            if budget.exhausted():
                break
            wanted, search.region[:] = min(values[2 * m + terminal], 1.0), 0
            limits = wanted - by, wanted + margin, WORK_A_SECOND * min(budget.remaining, _LONGEST_WAIT) / _WORK_A_MOVE
            found.append(_curves(network.star, moves, search, values, terminal, crossing, places, *limits, creep))
        return np.concatenate(found)

    def _tree(self, used: np.ndarray) -> np.ndarray:
        """Return the arc into each vertex, or -1, on paths from the root that follow the well used arcs."""
        from scipy.sparse.csgraph import dijkstra

        network, arcs = self.network, np.flatnonzero(self.usable)
        tail, head, n = network.tail[arcs], network.head[arcs], network.size
        lengths = self.random.uniform(0.5, 1.5, len(arcs)) / (np.maximum(used[arcs], 0.0) + _FAINT)
        before = dijkstra(sparse.csr_array((lengths, (tail, head)), (n, n)), True, self.root, True)[1]
        via = np.full(n, -1)
        via[head[before[head] == tail]] = arcs[before[head] == tail]
        return via


@kernel
def _crossings(
    tail: np.ndarray, following: np.ndarray, prize: np.ndarray, via: np.ndarray, terminal: int, done: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the moves that cross a line just beside the path to a terminal, and some that all cross it one way.

    The latter are at the vertices that no earlier path has `done`.
    """
    m, vertex, onward = len(tail), terminal, -1
    crossing, places = [m][:0], [m][:0]
    while via[vertex] >= 0:
        arc = via[vertex]
        crossing.append(_CROSS * m + arc)
        crossing.append(_CROSS * m + (arc ^ 1))
        if not done[vertex]:
            places.append(_CROSS * m + arc)
        beside, is_place = arc ^ 1, not done[vertex] and prize[vertex] == 0
        while onward >= 0 and beside != onward:
            beside = following[beside]
            for kind in range(_ENTER, _BEFORE if beside == onward else _PAY):
                crossing.append(kind * m + beside)
                if kind >= _BEFORE:
                    crossing.append(kind * m + (beside ^ 1))
                if is_place and kind != _LEAVE:
                    places.append(crossing[-1])
        done[vertex], onward, vertex = True, arc, tail[arc]
    return np.array(crossing), np.array(places)


@kernel
def _curves(
    star: Star,
    moves: _Moves,
    search: _Search,
    values: np.ndarray,
    terminal: int,
    crossing: np.ndarray,
    places: np.ndarray,
    violated_below: float,
    heaviest: float,
    most_work: float,
    bump: float,
) -> np.ndarray:
    """Close a curve from each of the `places`, by no other `crossing` move. List the violated ones for `rows_of`."""
    table, n, m = moves.table, len(search.region), len(search.wall)
    weights, found, work = np.empty(len(crossing)), [m][:0], 0
    for number, move in enumerate(crossing):
        weights[number], table[move].weight = table[move].weight, np.inf
    for place in places:
        if work > most_work:
            break
        weight = np.inf
        for number, move in enumerate(crossing):
            weight = weights[number] if move == place else weight
        count, scanned = _close(moves, search, place, heaviest - weight, terminal)
        work += scanned + len(crossing)
        if not count:
            continue
        total, is_ring, payer = 0.0, True, 2 * m + table[place].one
        for move in search.curve[:count]:
            total += values[moves.column[move]] if moves.column[move] >= 0 else 0.0
            is_ring &= table[move].ends[0] < 2 * n
            payer = 2 * m + table[move].one if values[2 * m + table[move].one] < values[payer] else payer
        if total + is_ring * values[payer] < violated_below:
            if is_ring:  # it meets no face, so it has no payer yet
                found.append(payer)
            for move in search.curve[:count]:
                if moves.column[move] >= 0:
                    found.append(moves.column[move])
                    table[move].weight += bump  # so that the next curves spread out
            found.append(~(2 * m + terminal))
        _split(star, moves, search, count, place)
    for number, move in enumerate(crossing):
        table[move].weight = weights[number]
    return np.array(found)


@kernel(allocates=False)
def _close(moves: _Moves, search: _Search, place: int, heaviest: float, terminal: int) -> tuple[int, int]:
    """Put in `curve` the lightest cycle with the move `place` in its region, if any. Return its length, and the work.

    The search runs both ways. Most of the weight is near the place, and one search alone would flood the empty faces
    before it paid for the last moves. Each keeps its states in buckets by distance (Dial, 1969), and scans each once,
    so the cycle may be a little heavier than the lightest.
    """
    (distance, via, seen, entries, buckets, scale, curve, region, _), first, table = search, moves.first, moves.table
    within, n_seen, n_entries, work, middle, lead = region[table[place].other], 2, 2, 0, -1, 0
    buckets[:, :, _FIRST] = -1
    for way in range(2):
        state = table[place].ends[1 - way]
        distance[state, way], via[state, way], seen[way] = 0.0, -1, state
        _enqueue(entries, buckets, way, 0, way, state)
    if seen[0] == seen[1]:  # a bridge
        middle, heaviest = seen[0], 0.0
    forward, backward = 0, 0
    while forward + backward < heaviest * scale:
        way, bucket = (1, backward) if lead > 0 else (0, forward)
        entry = buckets[bucket, way, _FIRST]
        if entry < 0:
            forward, backward = forward + 1 - way, backward + way
            continue
        state, buckets[bucket, way, _FIRST] = entries[entry].state, entries[entry].next
        near = distance[state, way]
        count = first[way, state + 1] - first[way, state] if int(near * scale) == bucket else 0
        work, lead = work + count, lead + (1 - 2 * way) * count
        for slot in range(first[way, state], first[way, state] + count):
            move = moves.arriving[slot] if way else slot
            end, far = table[move].ends[1 - way], near + table[move].weight
            if far >= distance[end, way] or far >= heaviest or end == terminal:
                continue
            if region[table[move].one] == within or region[table[move].other] == within:
                seen[n_seen], n_seen = end, n_seen + (distance[end, way] == np.inf)
                if distance[end, way] * scale >= int(far * scale) + 1:
                    _enqueue(entries, buckets, n_entries, int(far * scale), way, end)
                    n_entries += 1
                distance[end, way], via[end, way] = far, move
                if far + distance[end, 1 - way] < heaviest:
                    middle, heaviest = end, far + distance[end, 1 - way]
    for state in seen[:n_seen]:
        distance[state, 0] = distance[state, 1] = np.inf
    curve[0], count = place, 1 if middle >= 0 else 0
    for way in range(2 * count):
        state = middle
        while via[state, way] >= 0:
            curve[count] = via[state, way]
            count, state = count + 1, table[via[state, way]].ends[way]
    return count, work


@kernel(allocates=False, inline=True)
def _enqueue(entries: np.ndarray, buckets: np.ndarray, entry: int, bucket: int, way: int, state: int) -> None:
    entries[entry].state, entries[entry].next = state, -1
    if buckets[bucket, way, _FIRST] < 0:
        buckets[bucket, way, _FIRST] = entry
    else:
        entries[buckets[bucket, way, _LAST]].next = entry
    buckets[bucket, way, _LAST] = entry


@kernel(allocates=False)
def _split(star: Star, moves: _Moves, search: _Search, count: int, place: int) -> None:
    """Give a new region to the vertices on and inside the `curve`. It is numbered by its `place`."""
    region, wall, queue, n, size = search.region, search.wall, search.seen, len(search.region), 0
    within, new = region[moves.table[place].other], place + 1
    for move in search.curve[:count]:
        if moves.table[move].ends[1] < 2 * n:
            region[moves.table[move].one] = new
    for move in search.curve[:count]:
        outer, inner = moves.table[move].one, moves.table[move].other
        if outer != inner:
            for slot in range(star.first[inner], star.first[inner + 1]):
                if star.heads[slot] == outer:
                    wall[star.arcs[slot]] = new
            if region[inner] == within:
                region[inner], queue[size], size = new, inner, size + 1
    while size:
        vertex, size = queue[size - 1], size - 1
        for slot in range(star.first[vertex], star.first[vertex + 1]):
            if region[star.heads[slot]] == within and wall[star.arcs[slot]] != new:
                region[star.heads[slot]], queue[size], size = new, star.heads[slot], size + 1
