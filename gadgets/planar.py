"""An equivalent planar circuit, with the crossing gadget wherever two edges would cross."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from gadgets.circuit import Circuit
from gadgets.edges import WHOLE, Port
from gadgets.rewiring import MAX_OBJECTS, CircuitTooLargeError, Rewiring, to_graph

_OBJECTS_A_CROSSING = 13
_FEWEST_NONPLANAR_EDGES = 9  # those of K3,3

_Step = tuple[int, list[tuple[Port, int]]]
"""An object, and for each edge to an earlier object that object's port and the edge's number."""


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
    result = Rewiring.without_edges(source)
    # Blocks meet only at cut vertices, so each can be drawn on its own.
    for pairs in nx.biconnected_component_edges(graph):
        numbers = sorted(graph[u][v]["number"] for u, v in pairs)
        if len(pairs) < _FEWEST_NONPLANAR_EDGES or nx.is_planar(nx.Graph(pairs)):
            for number in numbers:
                result.keep(number, *source.edges[number].ports)
            continue
        steps, room = _sweep_order(source, numbers), max_objects - result.circuit.n_objects
        # Counting the crossings first refuses a hopeless job before it is built.
        crossings = accumulate(len(between) for _, between, _ in _branches(steps))
        if any(_OBJECTS_A_CROSSING * count > room for count in crossings):
            raise refusal
        _build(result, steps)
    return result


def _sweep_order(source: Circuit, numbers: list[int]) -> list[_Step]:
    """Order a block's objects as they were made, but with each input just before its first use."""
    incoming: dict[int, list[tuple[Port, int]]] = {}
    for number in numbers:
        edge = source.edges[number]
        if edge.tail_labels == WHOLE:
            raise ValueError("An edge between copies of an object cannot be crossed: planarize before limit_degree.")
        earlier, later = sorted(edge.ports)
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
    gap = 0  # the current object lies just left of this wire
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
        tail, head = result.source.edges[number].ports
        result.keep(number, *((end, head) if port == tail else (tail, end)))
