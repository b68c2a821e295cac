"""Integer equations Ax = b, x >= 0, as circuits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gadgets.circuit import Circuit
from gadgets.exact import Exact, power_of_two, rational, set_bits, whole
from gadgets.lifting import Message, Vector, backpropagate, evaluate, link_message

Row = Mapping[int, int]
"""The nonzero coefficients of one equation, by column."""
_Term = tuple[int, int]
"""An exponent and an object: the object's signal times 2^exponent."""
_LONGEST_RUN = 16  # halvings on end, with nothing added in between
_ROUNDING_MARGIN = 1 + 1e-12


@dataclass(frozen=True, eq=False)
class Encoding:
    """A circuit whose object j has the signal x_j / 2^column_exponents[j].

    Edge `row_edges[i]` equates the two sides of row i, each divided by 2^row_exponents[i].
    """

    circuit: Circuit
    column_exponents: list[int]
    row_exponents: list[int]
    row_edges: list[int]

    def lift_primal(self, x: Sequence[Exact]) -> list[Vector]:
        """Return the pseudomarginals that stand for x."""
        columns = zip(x, self.column_exponents, strict=True)
        signals = (rational(value) * power_of_two(-exponent) for value, exponent in columns)
        return evaluate(self.circuit, dict(enumerate(signals)))

    def lift_dual(self, y: Sequence[Exact]) -> list[Message]:
        """Return messages that prove the bound b.y, if A'y <= c and object j costs c_j 2^column_exponents[j]."""
        seeds = {
            edge: link_message(self.circuit.edges[edge], -rational(value) * power_of_two(exponent))
            for edge, value, exponent in zip(self.row_edges, y, self.row_exponents, strict=True)
        }
        return backpropagate(self.circuit, seeds)


def classical_exponents(rows: Sequence[Row], rhs: Sequence[int], n_columns: int) -> tuple[int, int]:
    """Return Hadamard's bounds in bits: on any subdeterminant of [A b], and on a row's sides at any vertex.

    >>> classical_exponents([{0: 1, 1: 2, 2: 2}, {0: 1, 1: -3}], [3, 1], 3)
    (6, 9)
    """
    rows, rhs = _checked(rows, rhs, n_columns)
    largest = [1] * n_columns + [max(1, max(map(abs, rhs), default=0))]
    for row in rows:
        for column, coefficient in row.items():
            largest[column] = max(largest[column], abs(coefficient))
    # Adding logarithms takes linear time, which multiplying the integers would not.
    determinant = math.fsum([len(rows) / 2 * math.log2(max(len(rows), 1)), *map(math.log2, largest)])
    side = determinant + math.log2(sum(largest))
    return math.ceil(determinant * _ROUNDING_MARGIN), math.ceil(side * _ROUNDING_MARGIN)


def encode_classical(rows: Sequence[Row], rhs: Sequence[int], n_columns: int, depth: int | None = None) -> Encoding:
    """Encode Ax = b with one scale 2^-depth, from POWERS of each column and NEGPOWERS, in linear time.

    The default depth keeps every vertex. A smaller one may cut off solutions.

    Examples
    --------
    >>> encode_classical([{0: 1, 1: 2, 2: 2}, {0: 1, 1: -3}], [3, 1], 3).circuit
    Circuit(49 objects, 63 edges)
    """
    rows, rhs = _checked(rows, rhs, n_columns)
    depth = classical_exponents(rows, rhs, n_columns)[1] if depth is None else whole(depth)
    circuit, row_edges = Circuit(n_columns), []
    exponents = [depth] * n_columns
    for row, constant in zip(rows, rhs, strict=True):
        left, right = (
            circuit.total(circuit.shift(u, exponent - depth) for exponent, u in side)
            for side in _sides(circuit, row, constant, exponents)
        )
        row_edges.append(circuit.equate(left, right))
    return Encoding(circuit, exponents, [depth] * len(rows), row_edges)


def encode(rows: Sequence[Row], rhs: Sequence[int], column_exponents: Sequence[int]) -> Encoding:
    """Encode exactly the solutions of Ax = b with 0 <= x_j <= 2^column_exponents[j].

    Each side of a row is summed by Horner's rule, smallest term first. Nothing is ever doubled, so a
    floating-point solver's errors shrink as they pass through.

    Examples
    --------
    >>> from fractions import Fraction
    >>> encoding = encode([{0: 3}], [1], [0])
    >>> encoding.lift_primal([Fraction(1, 3)])[0][0]
    Fraction(1, 3)
    """
    rows, rhs = _checked(rows, rhs, len(column_exponents))
    column_exponents = list(map(whole, column_exponents))
    circuit = Circuit(len(column_exponents))
    row_exponents, row_edges = [], []
    for row, constant in zip(rows, rhs, strict=True):
        sides = _sides(circuit, row, constant, column_exponents)
        padding = _padding(circuit, sides)
        sums = [_horner(circuit, side + padding) for side in sides]
        top = max((term[0] for term in sums if term), default=0)
        left, right = (circuit.shift(term[1], term[0] - top) if term else circuit.zero() for term in sums)
        row_exponents.append(top)
        row_edges.append(circuit.equate(left, right))
    return Encoding(circuit, column_exponents, row_exponents, row_edges)


def _checked(rows: Sequence[Row], rhs: Sequence[int], n_columns: int) -> tuple[list[Row], list[int]]:
    """Return the equations in Python's own integers."""
    if len(rows) != len(rhs):
        raise ValueError(f"There are {len(rows)} rows but {len(rhs)} right-hand sides.")
    for row in rows:
        if not isinstance(row, Mapping):
            raise ValueError(f"A row must map columns to coefficients, and cannot be a {type(row).__name__}.")
        for column in row:
            if not 0 <= column < n_columns:
                raise ValueError(f"A row names column {column}, but there are {n_columns} columns.")
    return [{whole(column): whole(value) for column, value in row.items()} for row in rows], list(map(whole, rhs))


def _sides(circuit: Circuit, row: Row, constant: int, exponents: Sequence[int]) -> tuple[list[_Term], list[_Term]]:
    """Split a row into one term for each set bit, with positive coefficients on both sides."""
    sides: tuple[list[_Term], list[_Term]] = ([], [])
    for column, coefficient in row.items():
        sides[int(coefficient < 0)].extend((bit + exponents[column], column) for bit in set_bits(abs(coefficient)))
    sides[int(constant > 0)].extend((bit, circuit.unit()) for bit in set_bits(abs(constant)))
    return sides


def _padding(circuit: Circuit, sides: tuple[list[_Term], list[_Term]]) -> list[_Term]:
    """Return terms in a free object, to add to both sides if either would be halved many times on end.

    Such a run confines a signal to a range below solvers' tolerance. Their presolve then fixes it, and with it
    the large signal that it came from, which can fake infeasibility.
    """
    ladders = [sorted(exponent for exponent, _ in side) for side in sides if side]
    top = max((ladder[-1] for ladder in ladders), default=0)
    if all(high - low <= _LONGEST_RUN for ladder in ladders for low, high in pairwise([*ladder, top])):
        return []
    free, lowest, step = circuit.variable(), min(ladder[0] for ladder in ladders), _LONGEST_RUN // 2
    return [(exponent, free) for exponent in range(top - step, lowest, -step)]


def _horner(circuit: Circuit, terms: list[_Term]) -> _Term | None:
    """Sum terms, halving the running total just often enough that it stays at most 1 whatever their signals."""
    if not terms:
        return None
    (exponent, total), *rest = sorted(terms)
    lowest = exponent
    largest_sum = 1  # in units of 2^lowest
    for term_exponent, u in rest:
        largest_sum += 1 << term_exponent - lowest
        needed = lowest + (largest_sum - 1).bit_length()
        total = circuit.add(circuit.shift(total, exponent - needed), circuit.shift(u, term_exponent - needed))
        exponent = needed
    return exponent, total
