"""Equivalent circuits on simpler graphs, with the way from one to the other; and the one of degree at most 3."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gadgets.circuit import Circuit
from gadgets.edges import CLONE, WHOLE, Port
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

    @classmethod
    def without_edges(cls, source: Circuit) -> "Rewiring":
        """Start from the source's objects alone."""
        circuit = Circuit()
        circuit.allowed, circuit.parts = list(source.allowed), list(source.parts)
        return cls(source, circuit, range(source.n_objects))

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
        self.edges[number] = self.circuit.require(tail, head)

    def clone(self, original: int, copy: int) -> None:
        """Make an object with no value yet equal to another, on every label."""
        self.circuit.edges.add(original, WHOLE, copy, WHOLE, CLONE)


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
    result = Rewiring.without_edges(source)
    facing = {}  # the copy of u that takes its edge to v
    for u in graph:
        neighbours = list(embedding.neighbors_cw_order(u) if is_planar else graph[u])
        copy = u
        for position, v in enumerate(neighbours):
            # The copies at the ends of the path take two edges, and the others one.
            if 2 <= position < len(neighbours) - 1:
                previous, copy = copy, result.circuit.variable(kind="COPY")
                result.clone(previous, copy)
            facing[u, v] = copy
    for number, (tail, tail_labels, head, head_labels, _) in enumerate(source.edges):
        result.keep(number, (facing[tail, head], tail_labels), (facing[head, tail], head_labels))
    return result
