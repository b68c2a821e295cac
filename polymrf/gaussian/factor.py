"""A sparse LDL' factorisation of the free variables' matrix, updated as variables are pinned and freed.

The pattern is that of the whole matrix, so no update allocates. Rows are added and deleted as Davis and
Hager do it; factorising from scratch is freeing the variables in order.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import splu

from polymrf.arrays import require_memory, starts_of
from polymrf.gaussian.problem import Graph
from polymrf.kernels import kernel

LEAST_PIVOT = 1e-15  # relative to the diagonal; a singular matrix then gives a long step along its null vector


class Factor(NamedTuple):
    """Unit lower triangle by columns, with an index by rows. Pinned variables have zero rows and columns."""

    starts: np.ndarray
    rows: np.ndarray
    row_starts: np.ndarray
    row_columns: np.ndarray
    row_entries: np.ndarray
    diagonal: np.ndarray
    values: np.ndarray
    pivots: np.ndarray
    free: np.ndarray
    ends: np.ndarray  # columns stop short of the rows that have never been free
    reached: np.ndarray  # one number: the first such row
    work: np.ndarray  # all zero between calls

    def copy(self) -> "Factor":
        return self._replace(**{name: getattr(self, name).copy() for name in self._fields[6:]})


def elimination_order(graph: Graph) -> np.ndarray:
    """A minimum-degree order; the given one for a small or dense graph."""
    size = len(graph.starts) - 1
    if size <= 100 or graph.is_dense():
        return np.arange(size)
    pattern = graph._replace(weights=np.ones(len(graph.weights))).matrix()
    dominant = (diags_array(np.diff(graph.starts) + 1.0) - pattern).tocsc()
    return np.argsort(splu(dominant, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).perm_c)


def empty_factor(graph: Graph, diagonal: np.ndarray) -> Factor:
    """Lay out the factor of ``diag(diagonal) - weights``, with every variable pinned."""
    size = len(diagonal)
    counts, row_starts, nothing = np.zeros(size, np.int64), np.zeros(size + 1, np.int64), np.zeros(0, np.uint32)
    _trace_pattern(graph, counts, row_starts, nothing)
    require_memory(56 * row_starts[-1], f"Factorising a graph of {size:,} variables")
    starts, rows = starts_of(counts), np.zeros(row_starts[-1], np.uint32)
    _trace_pattern(graph, starts[:-1].copy(), row_starts, rows)
    row_columns, row_entries = np.zeros(len(rows), np.uint32), np.zeros(len(rows), np.int64)
    _index_rows(starts, rows, row_starts.copy(), row_columns, row_entries)
    pattern = starts, rows, row_starts, row_columns, row_entries
    numbers = diagonal, np.zeros(len(rows)), np.ones(size), np.zeros(size, bool)
    return Factor(*pattern, *numbers, starts[:-1].copy(), np.zeros(1, np.int64), np.zeros(size))


@kernel
def _trace_pattern(graph: Graph, cursor: np.ndarray, row_starts: np.ndarray, rows: np.ndarray) -> None:
    # A row's entries are the paths from its earlier neighbours up the elimination tree. Empty `rows` only counts.
    parent, mark = np.zeros(cursor.size, np.int64), np.zeros(cursor.size, np.int64)
    total = 0
    for row in range(cursor.size):
        for column in graph.neighbours[graph.starts[row] : graph.starts[row + 1]]:
            while column < row and mark[column] != row:
                mark[column] = row
                if rows.size:
                    rows[cursor[column]] = row
                cursor[column] += 1
                total += 1
                if parent[column] == 0:
                    parent[column] = row
                column = parent[column]
        row_starts[row + 1] = total


@kernel(allocates=False)
def _index_rows(
    starts: np.ndarray, rows: np.ndarray, cursor: np.ndarray, columns: np.ndarray, entries: np.ndarray
) -> None:
    for column in range(starts.size - 1):
        for entry in range(starts[column], starts[column + 1]):
            slot = cursor[rows[entry]]
            columns[slot], entries[slot] = column, entry
            cursor[rows[entry]] += 1


@kernel(allocates=False, inline=True)
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Inner product over the length of `first`, in four sums that the processor can overlap."""
    one = two = three = four = 0.0
    for block in range(first.size // 4):
        one += first[4 * block] * second[4 * block]
        two += first[4 * block + 1] * second[4 * block + 1]
        three += first[4 * block + 2] * second[4 * block + 2]
        four += first[4 * block + 3] * second[4 * block + 3]
    for index in range(first.size // 4 * 4, first.size):
        one += first[index] * second[index]
    return (one + two) + (three + four)


@kernel(allocates=False, inline=True)
def subtract(target: np.ndarray, multiple: float, vector: np.ndarray) -> None:
    """``target -= multiple * vector``, over the length of `vector`."""
    for index in range(vector.size):
        target[index] -= multiple * vector[index]


@kernel(allocates=False, inline=True)
def _column(factor: Factor, column: int | np.int64) -> tuple:
    # The last item says that the rows are consecutive, which allows vector instructions.
    start, end = factor.starts[column], factor.ends[column]
    rows = factor.rows[start:end]
    return rows, factor.values[start:end], end - start > 8 and np.int64(rows[-1]) - np.int64(rows[0]) < end - start


@kernel(allocates=False, inline=True)
def _eliminate(factor: Factor, column: int, multiple: float, vector: np.ndarray) -> None:
    rows, values, consecutive = _column(factor, column)
    if consecutive:
        subtract(vector[rows[0] :], multiple, values)
    else:
        for index in range(rows.size):
            vector[rows[index]] -= multiple * values[index]


@kernel(allocates=False)
def solve_in_place(factor: Factor, vector: np.ndarray) -> None:
    """Solve for the free variables. `vector` must be zero at the pinned ones, and stays so."""
    for column in range(factor.reached[0]):
        if vector[column] != 0.0:
            _eliminate(factor, column, vector[column], vector)
            vector[column] /= factor.pivots[column]
    for column in range(factor.reached[0] - 1, -1, -1):
        if factor.free[column]:
            rows, values, consecutive = _column(factor, column)
            if consecutive:
                vector[column] -= dot(values, vector[rows[0] :])
            else:
                total = 0.0
                for index in range(rows.size):
                    total += values[index] * vector[rows[index]]
                vector[column] -= total


@kernel(allocates=False)
def follow(factor: Factor, graph: Graph, node: int, direction: np.ndarray) -> None:
    """Fill `direction` with how the free variables follow a pinned one that moves by 1."""
    for other in range(direction.size):
        direction[other] = 0.0
    for entry in range(graph.starts[node], graph.starts[node + 1]):
        if factor.free[graph.neighbours[entry]]:
            direction[graph.neighbours[entry]] = graph.weights[entry]
    solve_in_place(factor, direction)
    direction[node] = 1.0


@kernel(allocates=False)
def _rank_one(factor: Factor, first: int, scale: float) -> None:
    # Add scale * work * work', whose entries lie on the tree path from `first`.
    work, column = factor.work, np.int64(first)
    while True:
        rows, values, _ = _column(factor, column)
        lead = work[column]
        if lead != 0.0:
            work[column] = 0.0
            pivot = max(factor.pivots[column] + scale * lead * lead, LEAST_PIVOT * factor.diagonal[column])
            gain = scale * lead / pivot
            scale *= factor.pivots[column] / pivot
            factor.pivots[column] = pivot
            for index in range(rows.size):
                remainder = work[rows[index]] - lead * values[index]
                work[rows[index]] = remainder
                values[index] += gain * remainder
        if rows.size == 0:
            return
        column = np.int64(rows[0])


@kernel(allocates=False)
def stiffen(factor: Factor, node: int, amount: float) -> None:
    """Add `amount` to a free variable's diagonal entry."""
    factor.work[node] = 1.0
    _rank_one(factor, node, amount)


@kernel(allocates=False)
def pin(factor: Factor, node: int) -> None:
    """Delete a free variable's row and column."""
    factor.free[node] = False
    for entry in factor.row_entries[factor.row_starts[node] : factor.row_starts[node + 1]]:
        factor.values[entry] = 0.0
    for entry in range(factor.starts[node], factor.ends[node]):
        factor.work[factor.rows[entry]] = factor.values[entry]
        factor.values[entry] = 0.0
    _rank_one(factor, node, factor.pivots[node])


@kernel(allocates=False)
def release(factor: Factor, graph: Graph, node: int, extra: float) -> float:
    """Add a pinned variable's row and column, with `extra` on its diagonal. Returns its pivot, unclamped."""
    work = factor.work
    while factor.reached[0] <= node:
        row = factor.reached[0]
        for column in factor.row_columns[factor.row_starts[row] : factor.row_starts[row + 1]]:
            factor.ends[column] += 1
        factor.reached[0] += 1
    for entry in range(graph.starts[node], graph.starts[node + 1]):
        if factor.free[graph.neighbours[entry]]:
            work[graph.neighbours[entry]] = -graph.weights[entry]
    pivot = factor.diagonal[node] + extra
    for slot in range(factor.row_starts[node], factor.row_starts[node + 1]):
        earlier = np.int64(factor.row_columns[slot])
        lead = work[earlier]
        if lead != 0.0:
            work[earlier] = 0.0
            _eliminate(factor, earlier, lead, work)
            factor.values[factor.row_entries[slot]] = lead / factor.pivots[earlier]
            pivot -= lead * lead / factor.pivots[earlier]
    factor.free[node] = True
    factor.pivots[node] = max(pivot, LEAST_PIVOT * factor.diagonal[node], 1e-150)
    for entry in range(factor.starts[node], factor.ends[node]):
        work[factor.rows[entry]] /= factor.pivots[node]
        factor.values[entry] = work[factor.rows[entry]]
    _rank_one(factor, node, -factor.pivots[node])
    return pivot


@kernel
def release_all(factor: Factor, graph: Graph, chosen: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """Free the chosen variables in order. Returns their pivots, unclamped."""
    pivots = np.zeros(chosen.size)
    for node in range(chosen.size):
        if chosen[node]:
            pivots[node] = release(factor, graph, node, extra[node])
    return pivots


def solved(factor: Factor, right_side: np.ndarray) -> np.ndarray:
    """Solve for the free variables; the pinned ones get zero."""
    vector = np.where(factor.free, right_side, 0.0)
    solve_in_place(factor, vector)
    return vector
