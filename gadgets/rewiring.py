"""Equivalent circuits on simpler graphs: planar, or of degree at most 3."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from gadgets.circuit import Circuit, Edge, Port, Role
from gadgets.lifting import Message, Vector, backpropagate, evaluate, link_message


class CircuitTooLargeError(ValueError):
    """A rewired circuit would have more objects than its limit."""


MAX_OBJECTS = 3_000_000


@dataclass(frozen=True, eq=False)
class Rewiring:
    """A circuit equivalent to `source`, whose object u is `objects[u]` here and whose edge e is `edges[e]`.

    If `shape` is set, the objects are the cells of a grid of that shape, row by row.
    """

    source: Circuit
    circuit: Circuit
    objects: Sequence[int]
    edges: dict[int, int] = field(default_factory=dict)
    shape: tuple[int, int] | None = None

    def lift_primal(self, point: Sequence[Vector]) -> list[Vector]:
        """Extend the source's pseudomarginals to this circuit."""
        return evaluate(self.circuit, dict(zip(self.objects, point, strict=True)))

    def lift_dual(self, messages: Sequence[Message]) -> list[Message]:
        """Extend messages that `backpropagate` gave for the source to this circuit. They prove the same bound."""
        seeds = {}
        for there, here in self.edges.items():
            labels, message = self.source.edges[there].tail_labels, messages[there]
            # A value that has been carried across a wire sits on other labels.
            seeds[here] = link_message(self.circuit.edges[here], message[0][labels[0]]) if labels else message
        return backpropagate(self.circuit, seeds)

    def keep(self, number: int, tail: Port, head: Port) -> None:
        """Stand in for the source's edge `number` with one between these ports."""
        self.edges[number] = len(self.circuit.edges)
        self.circuit.edges.append(Edge(*tail, *head, Role.REQUIRE))

    def clone(self, original: int, copy: int) -> None:
        """Make an object with no value yet equal to another, on every label."""
        self.circuit.edges.append(Edge(original, (), copy, (), Role.CLONE))


def to_graph(circuit: Circuit) -> Any:
    """Return the networkx graph of the objects. Each edge has its position in `circuit.edges` as ``number``."""
    import networkx as nx

    graph = nx.empty_graph(circuit.n_objects)
    graph.add_edges_from((edge.tail, edge.head, {"number": number}) for number, edge in enumerate(circuit.edges))
    return graph


def limit_degree(source: Circuit) -> Rewiring:
    """Replace each object with more than three edges by a path of copies. A planar circuit stays planar.

    >>> from gadgets.elementary import crossing
    >>> max(degree for _, degree in to_graph(limit_degree(crossing().circuit).circuit).degree)
    3
    """
    import networkx as nx

    graph = to_graph(source)
    is_planar, embedding = nx.check_planarity(graph)
    result = _without_edges(source)
    facing = {}
    for u in graph:
        neighbours = list(embedding.neighbors_cw_order(u) if is_planar else graph[u])
        copy = u
        for position, v in enumerate(neighbours):
            if 2 <= position < len(neighbours) - 1:
                previous, copy = copy, result.circuit.variable()
                result.clone(previous, copy)
            facing[u, v] = copy
    for number, (tail, tail_labels, head, head_labels, _) in enumerate(source.edges):
        result.keep(number, (facing[tail, head], tail_labels), (facing[head, tail], head_labels))
    return result


def planarize(source: Circuit, max_objects: int = MAX_OBJECTS) -> Rewiring:
    """Make a circuit planar, at 13 objects a crossing.

    An edge crosses at most one wire for each value that is still needed later, so the encoding of an LP
    with n columns and L bits gets O(nL) crossings.

    Examples
    --------
    >>> import itertools, networkx as nx
    >>> circuit = Circuit()
    >>> for u, v in itertools.combinations([circuit.variable() for _ in range(5)], 2):
    ...     _ = circuit.copy(u, v)
    >>> nx.is_planar(to_graph(circuit)), nx.is_planar(to_graph(planarize(circuit).circuit))
    (False, True)
    """
    import networkx as nx

    refusal = CircuitTooLargeError(f"The planar circuit would have more than {max_objects:,} objects.")
    if source.n_objects > max_objects:
        raise refusal
    graph = to_graph(source)
    result = _without_edges(source)
    # Blocks meet only at cut vertices, so each can be drawn on its own.
    for pairs in nx.biconnected_component_edges(graph):
        numbers = sorted(graph[u][v]["number"] for u, v in pairs)
        if len(pairs) < 9 or nx.is_planar(nx.Graph(pairs)):
            for number in numbers:
                result.keep(number, source.edges[number][:2], source.edges[number][2:4])
            continue
        steps, room = _sweep_order(source, numbers), max_objects - result.circuit.n_objects
        # Counting the crossings first refuses a hopeless job before it is built.
        if any(13 * count > room for count in accumulate(len(between) for _, between, _ in _branches(steps))):
            raise refusal
        _build(result, steps)
    return result


def _without_edges(source: Circuit) -> Rewiring:
    circuit = Circuit()
    circuit.allowed = list(source.allowed)
    return Rewiring(source, circuit, range(source.n_objects))


_Step = tuple[int, list[tuple[Port, int]]]
"""An object, and for each edge to an earlier object that object's port and the edge's number."""


def _sweep_order(source: Circuit, numbers: list[int]) -> list[_Step]:
    """Order a block's objects as they were made, but with each input just before its first use."""
    incoming: dict[int, list[tuple[Port, int]]] = {}
    for number in numbers:
        edge = source.edges[number]
        if not edge.tail_labels:
            raise ValueError("An edge between copies of an object cannot be crossed: planarize before limit_degree.")
        earlier, later = sorted([edge[:2], edge[2:4]])
        incoming.setdefault(later[0], []).append((earlier, number))
    steps: dict[int, list[tuple[Port, int]]] = {}
    for u in sorted(incoming):
        for (earlier_object, _), _ in incoming[u]:
            steps.setdefault(earlier_object, [])
        steps[u] = incoming[u]
    return list(steps.items())


def _branches(steps: list[_Step]) -> Iterator[tuple[Port, list[Port], int]]:
    """Place objects from top to bottom, and yield each edge's earlier port, the wires it crosses, and its number.

    Each port that is needed further down hangs there as one wire, however many edges will branch off it.
    """
    uses = Counter(port for _, incoming in steps for port, _ in incoming)
    outgoing: dict[int, list[Port]] = {}
    for port in uses:
        outgoing.setdefault(port[0], []).append(port)
    wires: list[Port] = []  # from left to right
    gap = 0
    for u, incoming in steps:
        if incoming:
            # Settle beside the wire with most uses left, which is the likeliest to be read again.
            gap = wires.index(max(incoming, key=lambda arrival: uses[arrival[0]])[0])
            gap += any(wires.index(port) > gap for port, _ in incoming)
        nearest_first = sorted((abs(wires.index(port) + 0.5 - gap), port, number) for port, number in incoming)
        for _, port, number in nearest_first:
            position = wires.index(port)
            yield port, wires[position + 1 : gap] if position < gap else wires[gap:position][::-1], number
            uses[port] -= 1
            if not uses[port]:
                del wires[position]
                gap -= position < gap
        wires[gap:gap] = outgoing.get(u, [])


def _build(result: Rewiring, steps: list[_Step]) -> None:
    """Lead each edge's value across the wires in its way, and close the edge with it."""
    ends: dict[Port, Port] = {}  # where a wire's value is now, if it has been crossed
    for port, between, number in _branches(steps):
        end = ends.get(port, port)
        for wire in between:
            end, ends[wire] = result.circuit.cross(end, ends.get(wire, wire))
        tail, head = result.source.edges[number][:2], result.source.edges[number][2:4]
        result.keep(number, *((end, head) if port == tail else (tail, end)))
