"""Exact checks of primal and dual solutions. They take nothing on trust from how a circuit was built."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product

from gadgets.circuit import Circuit
from gadgets.edges import ALL, WHOLE, Edge
from gadgets.exact import Exact
from gadgets.lifting import Message, Vector, move_costs, port_value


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
    if len(point) != circuit.n_objects:
        raise ValueError(f"The circuit has {circuit.n_objects} objects, but the point has {len(point)}.")
    for u, (allowed, values) in enumerate(zip(circuit.allowed, point, strict=True)):
        is_distribution = len(values) == len(ALL) and min(values) >= 0 and sum(values) == 1
        if not is_distribution or any(values[label] for label in ALL if label not in allowed):
            return f"object {u} does not hold a distribution over its allowed labels"
    for tail, tail_labels, head, head_labels, _ in circuit.edges:
        # The allowed pairs form full blocks, so a table exists exactly if each block gets the same mass from both ends.
        if tail_labels == WHOLE:
            agree = tuple(point[tail]) == tuple(point[head])
        else:
            agree = port_value(point[tail], tail_labels) == port_value(point[head], head_labels)
        if not agree:
            return f"the edge between objects {tail} and {head} has no table that agrees with both"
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
        move_costs((to_tail, from_head), unary[edge.tail], unary[edge.head])
        allowed: list[Exact] = []
        forbidden: list[Exact] = []
        for row, column in product(ALL, ALL):
            cost = from_head[column] - to_tail[row] if to_tail[row] else from_head[column]
            (allowed if edge.allows(row, column) else forbidden).append(cost)
        yield min(allowed), min(forbidden, default=None)
    for labels, values in zip(circuit.allowed, unary, strict=True):
        yield min(values[k] for k in labels), min((values[k] for k in ALL if k not in labels), default=None)
