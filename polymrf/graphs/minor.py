"""A signed minor under construction, which remembers enough to lift a witness back to the first graph."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from polymrf.graphs.frustration import balance
from polymrf.graphs.signed import SignedGraph

# The signs between two vertices are a set of bits: bit 0 for a positive edge, bit 1 for a negative one.
POSITIVE, NEGATIVE, BOTH = 1, 2, 3

Neighbours = dict[int, dict[int, int]]
Placement = dict[int, tuple[int, int]]  # a vertex's branch set, and whether it is flipped


def in_series(first: int, second: int) -> int:
    """Return the signs of two edges end to end."""
    return BOTH if BOTH in (first, second) else POSITIVE if first == second else NEGATIVE


class _Merge(NamedTuple):
    """`vertex` was contracted into `into`, after a flip if the edge was negative."""

    vertex: int
    into: int
    flip: int

    def lift(self, placement: Placement) -> None:
        if self.into in placement:
            branch, flip = placement[self.into]
            placement[self.vertex] = branch, flip ^ self.flip


class _Shortcut(NamedTuple):
    """The vertices of `side` were replaced by edges from `start` to `end`, with the signs of their paths."""

    side: Neighbours
    start: int
    end: int
    signs: int

    def lift(self, placement: Placement) -> None:
        _place_path(placement, self.start, self.end, self.signs, lambda: Minor.around(self.side))


class _Rest(NamedTuple):
    """The side of a shortcut was kept, and the rest replaced. To save a copy, the rest is rebuilt when needed."""

    earlier: "Minor"
    shortcuts: Any  # the history of the rest, which adds only shortcuts to that of `earlier`
    signs: int

    def lift(self, placement: Placement) -> None:
        last = self.shortcuts[0]
        _place_path(placement, last.start, last.end, self.signs, self._rebuild)

    def _rebuild(self) -> "Minor":
        rest = self.earlier.copy()
        last, *steps = _steps(self.shortcuts, until=rest.history)
        for step in reversed(steps):
            rest.remove(step.side)
            rest.join(step.start, step.end, step.signs)
        rest.remove(last.side)
        return rest


@dataclass(eq=False)
class Minor:
    """A loopless signed graph on some of the first graph's vertex numbers."""

    neighbours: Neighbours
    history: Any = None  # (last step, earlier history), so that copies share their past

    @classmethod
    def of(cls, graph: SignedGraph) -> "Minor":
        minor = cls({vertex: {} for vertex in np.unique(graph.edges).tolist()})
        for u, v, negative in zip(*graph.edges.T.tolist(), graph.negative.tolist(), strict=True):
            minor.join(u, v, 1 << negative)
        return minor

    @classmethod
    def around(cls, side: Neighbours) -> "Minor":
        """The edges at these vertices, with their far ends."""
        minor = cls({vertex: dict(row) for vertex, row in side.items()})
        for vertex, row in side.items():
            for other, signs in row.items():
                minor.neighbours.setdefault(other, {})[vertex] = signs
        return minor

    def __len__(self) -> int:
        return len(self.neighbours)

    def edges(self) -> list[tuple[int, int, int]]:
        """List (u, v, 1 if negative), with u < v."""
        rows = self.neighbours.items()
        return [
            (u, v, bit) for u, row in rows for v, signs in row.items() if u < v for bit in (0, 1) if signs >> bit & 1
        ]

    def arrays(self) -> SignedGraph:
        """The same graph, renumbered, with its present numbers as names."""
        names = np.array(sorted(self.neighbours), np.int64)
        rows = np.array(self.edges(), np.int64).reshape(-1, 3)
        return SignedGraph(len(names), np.searchsorted(names, rows[:, :2]), rows[:, 2] == 1, names)

    def networkx(self) -> Any:
        """The graph without its signs."""
        import networkx as nx

        return nx.from_dict_of_lists(self.neighbours)

    def induced(self, vertices: Collection[int]) -> "Minor":
        # Each row is read from its shorter end, or a hub would be read once for each of its many blocks.
        keep, rows = dict.fromkeys(vertices), self.neighbours
        shared = {u: rows[u].keys() & keep.keys() for u in keep}
        return Minor({u: {v: rows[u][v] for v in others} for u, others in shared.items()}, self.history)

    def copy(self) -> "Minor":
        return Minor({vertex: dict(row) for vertex, row in self.neighbours.items()}, self.history)

    def join(self, u: int, v: int, signs: int) -> None:
        if u != v:
            self.neighbours[u][v] = self.neighbours[v][u] = self.neighbours[u].get(v, 0) | signs

    def unjoin(self, u: int, v: int, signs: int) -> None:
        rest = self.neighbours[u].pop(v) & ~signs
        del self.neighbours[v][u]
        if rest:
            self.join(u, v, rest)

    def remove(self, vertices: Collection[int]) -> Neighbours:
        """Delete vertices, and return their rows."""
        side = {vertex: self.neighbours.pop(vertex) for vertex in vertices}
        for vertex, row in side.items():
            for other in row:
                if other not in side:
                    del self.neighbours[other][vertex]
        return side

    def contract(self, vertex: int, into: int, flip: int) -> None:
        """Contract an edge, which is negative if `flip`."""
        for other, signs in self.remove([vertex])[vertex].items():
            self.join(into, other, in_series(signs, 1 << flip))
        self.history = _Merge(vertex, into, flip), self.history

    def shortcut(self, side: Neighbours, start: int, end: int, signs: int) -> None:
        """Stand in for a `side`, already removed, that met the rest in two vertices."""
        self.join(start, end, signs)
        self.history = _Shortcut(side, start, end, signs), self.history

    def cut_off(self, start: int, end: int, seed: int, earlier: "Minor") -> "Minor | None":
        """Replace the side of two vertices that holds `seed` by an edge, and return it with an edge for the rest.

        `earlier` is a copy of this 2-connected graph, since which only this method has changed it.
        """
        colours, balanced = self.explore(seed, (start, end))
        if len(colours) == len(self):
            return None
        rows = self.remove([vertex for vertex in colours if vertex not in (start, end)])
        rest_signs = BOTH  # a balanced side is almost balanced whatever the rest is
        if not balanced:
            rest_colours, rest_balanced = self.explore(start, (), until_frustrated=True)
            rest_signs = 1 << rest_colours[end] if rest_balanced else BOTH
        side, past = Minor.around(rows), self.history
        self.shortcut(rows, start, end, 1 << (colours[start] ^ colours[end]) if balanced else BOTH)
        side.join(start, end, rest_signs)
        side.history = _Rest(earlier, self.history, rest_signs), past
        return side

    def explore(self, seed: int, boundary: Collection[int], until_frustrated: bool = False) -> tuple[dict, bool]:
        """Colour what `seed` reaches, up to and including `boundary`; and say whether all that is balanced."""
        colours, queue, balanced = {seed: 0}, [seed], True
        for vertex in queue:
            for other, signs in self.neighbours[vertex].items():
                asked = colours[vertex] ^ (signs == NEGATIVE)
                if other not in colours and other not in boundary:
                    queue.append(other)
                if colours.setdefault(other, asked) != asked or signs == BOTH:
                    balanced = False
            if until_frustrated and not balanced:
                break
        return colours, balanced

    def lift(self, placement: Placement) -> Placement:
        """Extend a placement of this graph's vertices to the first graph's."""
        for step in _steps(self.history):
            step.lift(placement)
        return placement


def _steps(history: Any, until: Any = None) -> Iterator[Any]:
    while history is not until:
        step, history = history
        yield step


def _place_path(placement: Placement, start: int, end: int, signs: int, build: Callable[[], Minor]) -> None:
    """Add to the branch set of `start` a path that stays within it, or links it to that of `end`, if there is one."""
    if start not in placement or end not in placement:
        return
    (branch, flip), (end_branch, end_flip) = placement[start], placement[end]
    wanted = flip ^ end_flip ^ (branch != end_branch)
    if not signs >> wanted & 1:
        return
    graph = build()
    for path in _candidate_paths(graph, start, end):
        options = [graph.neighbours[u][v] for u, v in pairwise(path)]
        negative = [option == NEGATIVE for option in options]
        if BOTH in options:
            negative[options.index(BOTH)] = sum(negative) % 2 != wanted
        if sum(negative) % 2 == wanted:
            for vertex, crossed in zip(path[1:-1], negative, strict=False):
                flip ^= crossed
                placement[vertex] = branch, flip
            return


def _candidate_paths(graph: Minor, start: int, end: int) -> Iterator[list[int]]:
    """Yield paths that between them have every sign a path can. With an edge start-end the graph is 2-connected."""
    if len(graph) == 3 and end not in graph.neighbours[start]:
        yield [start, *graph.neighbours[start], end]
        return
    import networkx as nx

    plain = graph.networkx()
    yield nx.shortest_path(plain, start, end)
    # Two disjoint paths lead to a frustrated cycle, and its two arcs differ in sign.
    cycle = np.asarray(balance(graph.arrays()).cycle).tolist()
    place = {vertex: position for position, vertex in enumerate(cycle)}
    plain.add_edges_from([("ends", start), ("ends", end), *((vertex, "cycle") for vertex in cycle)])
    legs = {}
    for path in nx.node_disjoint_paths(plain, "ends", "cycle"):
        legs[path[1]] = path[1 : 1 + next(index for index, vertex in enumerate(path) if vertex in place)]
    cycle = cycle[place[legs[start][-1]] :] + cycle[: place[legs[start][-1]]]
    leave = cycle.index(legs[end][-1])
    yield legs[start] + cycle[1:leave] + legs[end][::-1]
    yield legs[start] + cycle[:leave:-1] + legs[end][::-1]
