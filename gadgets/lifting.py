"""Pseudomarginals by running a circuit forwards, and dual messages by running it backwards."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from gadgets.circuit import ALL, Circuit, Edge, Role

Exact = int | Fraction
Vector = Sequence[Exact]
"""One number a label."""
Message = tuple[Vector, Vector]
"""What an edge adds to the costs of its tail, and what it subtracts from those of its head."""

SILENT: Message = ((0, 0, 0), (0, 0, 0))


def evaluate(circuit: Circuit, inputs: Mapping[int, Exact | Vector]) -> list[Vector]:
    """Return every object's pseudomarginals, given the signals (or all three values) of the inputs.

    Nothing is checked: `find_violation` tells whether the result is feasible.

    Examples
    --------
    >>> circuit = Circuit()
    >>> x = circuit.variable()
    >>> half = circuit.halve(x)
    >>> evaluate(circuit, {x: 1})[half]
    [Fraction(1, 2), Fraction(1, 2), Fraction(0, 1)]
    """
    point: list[list[Exact]] = [[int(label == allowed[-1]) for label in ALL] for allowed in circuit.allowed]
    for u, given in inputs.items():
        point[u] = list(given) if isinstance(given, Sequence) else [given, 0, 1 - given]
    for tail, tail_labels, head, head_labels, role in circuit.edges:
        if role is Role.CLONE:
            point[head] = list(point[tail])
        elif role is not Role.REQUIRE:
            value = sum(point[tail][label] for label in tail_labels)
            for label in head_labels:
                point[head][label] = Fraction(value, 2) if role is Role.SPLIT else value
            point[head][2] = 1 - point[head][0] - point[head][1]
    return list(point)


def link_message(edge: Edge, multiplier: Exact) -> Message:
    """Return the message that prices the difference between an edge's two ports at `multiplier`."""
    return (
        [multiplier if label in edge.tail_labels else 0 for label in ALL],
        [multiplier if label in edge.head_labels else 0 for label in ALL],
    )


def backpropagate(circuit: Circuit, seeds: Mapping[int, Message]) -> list[Message]:
    """Extend messages on the constraining edges to all edges, so that every cost ends up on an input.

    This is reverse-mode differentiation of `evaluate`.

    Examples
    --------
    >>> circuit = Circuit()
    >>> edge = circuit.equate(circuit.variable(), circuit.unit())
    >>> backpropagate(circuit, {edge: link_message(circuit.edges[edge], 7)})
    [([7, 0, 0], [7, 0, 0]), ([7, 0, 0], [7, 0, 0])]
    """
    messages = [SILENT] * len(circuit.edges)
    costs: list[list[Exact]] = [[0, 0, 0] for _ in circuit.allowed]

    def send(number: int, message: Message) -> None:
        edge, (to_tail, from_head) = circuit.edges[number], message
        for label in ALL:
            if to_tail[label]:
                costs[edge.tail][label] += to_tail[label]
            if from_head[label]:
                costs[edge.head][label] -= from_head[label]
        messages[number] = message

    for number in reversed(range(len(circuit.edges))):
        edge = circuit.edges[number]
        at_head = tuple(costs[edge.head])
        if edge.role is Role.REQUIRE:
            send(number, seeds.get(number, SILENT))
        elif edge.role is Role.CLONE:
            send(number, (at_head, at_head))
        elif edge.role is Role.FEED:
            send(number, link_message(edge, at_head[edge.head_labels[0]] - at_head[2]))
        else:
            # The EQUALITY that follows has gathered the head's cost on label 0, and must give half of it back.
            half = Fraction(at_head[0] - at_head[2], 2)
            send(number, link_message(edge, half))
            for later in range(number + 1, number + 4):
                messages[later] = link_message(circuit.edges[later], messages[later][0][0] - half)
    return messages
