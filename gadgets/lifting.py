"""Pseudomarginals by running a circuit forwards, and dual messages by running it backwards."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from gadgets.circuit import Circuit
from gadgets.edges import ALL, CLONE, FEED, REQUIRE, SIGNAL, SPLIT, Edge, Labels
from gadgets.exact import Exact, rational

Vector = Sequence[Exact]
"""One number a label."""
Message = tuple[Vector, Vector]
"""What an edge adds to the costs of its tail, and what it subtracts from those of its head."""

SILENT: Message = ((0, 0, 0), (0, 0, 0))
_EQUALITY_EDGES = 3
_UNUSED = (1, 0, 0), (0, 1, 0), (0, 0, 1)  # an object that is given no value takes its last allowed label


def evaluate(circuit: Circuit, inputs: Mapping[int, Exact | Vector]) -> list[Vector]:
    """Return every object's pseudomarginals, given the signals (or all three values) of the inputs.

    Nothing is checked: `find_violation` tells whether the result is feasible.

    Examples
    --------
    >>> circuit = Circuit()
    >>> x = circuit.variable()
    >>> half = circuit.halve(x)
    >>> evaluate(circuit, {x: 1})[half]
    (Fraction(1, 2), Fraction(1, 2), Fraction(0, 1))
    """
    point: list[Vector] = [_UNUSED[allowed[-1]] for allowed in circuit.allowed]
    for u, given in inputs.items():
        if not 0 <= u < circuit.n_objects:
            raise ValueError(f"There is no object {u} among the circuit's {circuit.n_objects}.")
        point[u] = _distribution(given, circuit.allowed[u])
    for tail, tail_labels, head, head_labels, role in circuit.edges:
        if role is CLONE:
            point[head] = point[tail]
        elif role is SPLIT:
            value = port_value(point[tail], tail_labels)
            half = Fraction(value, 2)
            point[head] = half, half, 1 - value
        elif role is FEED:
            value, signal = port_value(point[tail], tail_labels), point[head][0]
            point[head] = (value, 0, 1 - value) if head_labels == SIGNAL else (signal, value, 1 - signal - value)
    return point


def port_value(values: Vector, labels: Labels) -> Exact:
    """Return the total pseudomarginal of some labels."""
    return values[labels[0]] if len(labels) == 1 else sum(values[label] for label in labels)


def _distribution(given: Exact | Vector, allowed: Labels) -> Vector:
    """Read an input. What a signal leaves goes to label 2, or to label 1 if that is forbidden."""
    if isinstance(given, Iterable):
        return tuple(map(rational, given))
    signal = rational(given)
    return (signal, 0, 1 - signal) if 2 in allowed else (signal, 1 - signal, 0)


def link_message(edge: Edge, multiplier: Exact) -> Message:
    """Return the message that prices the difference between an edge's two ports at `multiplier`."""
    return (
        tuple([multiplier if label in edge.tail_labels else 0 for label in ALL]),
        tuple([multiplier if label in edge.head_labels else 0 for label in ALL]),
    )


def backpropagate(circuit: Circuit, seeds: Mapping[int, Message]) -> list[Message]:
    """Extend messages on the constraining edges to all edges, so that every cost ends up on an input.

    This is reverse-mode differentiation of `evaluate`.

    Examples
    --------
    >>> circuit = Circuit()
    >>> edge = circuit.equate(circuit.variable(), circuit.unit())
    >>> backpropagate(circuit, {edge: link_message(circuit.edges[edge], 7)})
    [((7, 0, 0), (7, 0, 0)), ((7, 0, 0), (7, 0, 0))]
    """
    messages = [SILENT] * len(circuit.edges)
    costs: list[list[Exact]] = [[0, 0, 0] for _ in circuit.allowed]
    for number in reversed(range(len(circuit.edges))):
        edge = circuit.edges[number]
        at_tail, at_head = costs[edge.tail], costs[edge.head]
        if edge.role is REQUIRE:
            messages[number] = seeds.get(number, SILENT)
        elif edge.role is CLONE:
            messages[number] = tuple(at_head), tuple(at_head)
        elif edge.role is FEED:
            messages[number] = link_message(edge, at_head[edge.head_labels[0]] - at_head[2])
        else:
            # The EQUALITY that follows has gathered the head's cost on label 0, and must give half of it back.
            half = Fraction(at_head[0] - at_head[2], 2)
            messages[number] = link_message(edge, half)
            for later in range(number + 1, number + 1 + _EQUALITY_EDGES):
                messages[later] = link_message(circuit.edges[later], messages[later][0][0] - half)
        move_costs(messages[number], at_tail, at_head)
    return messages


def move_costs(message: Message, at_tail: list[Exact], at_head: list[Exact]) -> None:
    """Apply an edge's message to the costs of its two objects, in place."""
    for label, to_tail, from_head in zip(ALL, *message, strict=True):
        if to_tail:
            at_tail[label] += to_tail
        if from_head:
            at_head[label] -= from_head
