"""Exact checks of primal and dual solutions. They read only which labels and pairs are allowed."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from gadgets.circuit import ALL, Circuit, Edge
from gadgets.lifting import Exact, Message, Vector


def joint(edge: Edge, tail: Vector, head: Vector) -> list[list[Exact]]:
    """Return an edge's 3x3 pseudomarginals: zero on forbidden pairs, and right at both ends if any table is.

    >>> from gadgets.elementary import copy
    >>> joint(copy().circuit.edges[0], (0, 1, 0), (0, 0, 1))
    [[0, 0, 0], [0, 0, Fraction(1, 1)], [0, 0, 0]]
    """
    table: list[list[Exact]] = [[0, 0, 0] for _ in ALL]
    for row in ALL:
        partners = [column for column in ALL if tail[row] and head[column] and edge.allows(row, column)]
        total = sum(head[column] for column in partners)
        for column in partners:
            table[row][column] = Fraction(tail[row] * head[column], total)
    return table


def find_violation(circuit: Circuit, point: Sequence[Vector]) -> str | None:
    """Describe why these pseudomarginals are not in the local polytope at finite cost; None if they are.

    >>> from gadgets.elementary import copy
    >>> find_violation(copy().circuit, [(1, 0, 0), (0, 1, 0)])
    'the edge between objects 0 and 1 has no table that agrees with both'
    """
    for u, (allowed, values) in enumerate(zip(circuit.allowed, point, strict=True)):
        if min(values) < 0 or sum(values) != 1 or any(values[label] for label in ALL if label not in allowed):
            return f"object {u} does not hold a distribution over its allowed labels"
    for edge in circuit.edges:
        tail, head = list(point[edge.tail]), list(point[edge.head])
        table = joint(edge, tail, head)
        row_sums = [sum(filter(None, row)) for row in table]
        column_sums = [sum(filter(None, column)) for column in zip(*table, strict=True)]
        if row_sums != tail or column_sums != head:
            return f"the edge between objects {edge.tail} and {edge.head} has no table that agrees with both"
    return None


def lower_bound(
    circuit: Circuit, costs: Mapping[int, Exact], messages: Sequence[Message], penalty: Exact | None = None
) -> Exact:
    """Return the bound on the local-polytope optimum that any messages prove.

    Parameters
    ----------
    costs : mapping
        The cost of label 0, by object.
    penalty : int or Fraction, optional
        The cost of a forbidden label or pair, if it is finite.

    Examples
    --------
    >>> from gadgets.elementary import copy
    >>> lower_bound(copy().circuit, {0: -1, 1: 3}, [((2, 0, 0), (2, 0, 0))])
    0
    """
    bound: Exact = 0
    for allowed, forbidden in _least_costs(circuit, costs, messages):
        bound += allowed if penalty is None or forbidden is None else min(allowed, forbidden + penalty)
    return bound


def least_penalty(circuit: Circuit, costs: Mapping[int, Exact], messages: Sequence[Message]) -> Exact:
    """Return the least finite cost for what is forbidden at which the messages still prove their bound.

    If the messages are optimal, any larger cost leaves the optimal pseudomarginals as they are.
    """
    deficits = (
        allowed - forbidden for allowed, forbidden in _least_costs(circuit, costs, messages) if forbidden is not None
    )
    return max(0, max(deficits, default=0))


def _least_costs(
    circuit: Circuit, costs: Mapping[int, Exact], messages: Sequence[Message]
) -> Iterator[tuple[Exact, Exact | None]]:
    """Yield each edge's and object's least reparametrised cost, over its allowed and its forbidden entries."""
    unary: list[list[Exact]] = [[costs.get(u, 0), 0, 0] for u in range(circuit.n_objects)]
    for edge, (to_tail, from_head) in zip(circuit.edges, messages, strict=True):
        if not any(to_tail) and not any(from_head):
            continue
        allowed: list[Exact] = []
        forbidden: list[Exact] = []
        for row in ALL:
            unary[edge.tail][row] += to_tail[row]
            unary[edge.head][row] -= from_head[row]
            for column in ALL:
                (allowed if edge.allows(row, column) else forbidden).append(from_head[column] - to_tail[row])
        yield min(allowed), min(forbidden, default=None)
    for labels, values in zip(circuit.allowed, unary, strict=True):
        yield min(values[k] for k in labels), min((values[k] for k in ALL if k not in labels), default=None)
