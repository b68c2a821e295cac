"""Where the factor of a graph's matrix has entries, and an order of the variables that keeps them few."""

import numpy as np
from scipy.sparse import csc_array

from polymrf.arrays import ranges, require_memory, starts_of
from polymrf.gaussian.graph import Graph
from polymrf.kernels import kernel

_WORTH_ORDERING = 100  # variables
_BYTES_PER_ENTRY = 56  # the pattern, and the few copies of the values that a search holds


def elimination_order(graph: Graph) -> np.ndarray:
    """A minimum-degree order; the given one for a small or dense graph."""
    size, counts = graph.size, np.diff(graph.starts)
    if size <= _WORTH_ORDERING or graph.is_dense():
        return np.arange(size)
    from scipy.sparse.linalg import splu

    # scipy offers the order only with a factorisation, so give it a matrix that needs no pivoting.
    rows = np.insert(graph.neighbours, graph.starts[:-1], np.arange(size))
    values, starts = np.full(len(rows), -1.0), starts_of(counts + 1)
    values[starts[:-1]] = counts + 1
    dominant = csc_array((values, rows, starts), shape=(size, size))
    return np.argsort(splu(dominant, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).perm_c)


def factor_pattern(graph: Graph) -> tuple[np.ndarray, ...]:
    """The first five fields of a `Factor`: the entries below the diagonal by columns, then by rows."""
    size = graph.size
    if 2 * len(graph.neighbours) > size**2:  # the whole triangle is at most twice the pattern, and needs no tracing
        counts, row_starts = np.arange(size)[::-1], starts_of(np.arange(size))
        starts, rows = starts_of(counts), ranges(size - counts, counts).astype(np.uint32)
    else:
        counts, row_starts = np.zeros(size, np.int64), np.zeros(size + 1, np.int64)
        _trace_pattern(graph, counts, row_starts, np.zeros(0, np.uint32))
        require_memory(_BYTES_PER_ENTRY * row_starts[-1], f"Factorising a graph of {size:,} variables")
        starts, rows = starts_of(counts), np.empty(row_starts[-1], np.uint32)
        _trace_pattern(graph, starts[:-1].copy(), row_starts, rows)
    row_columns, row_entries = np.empty(len(rows), np.uint32), np.empty(len(rows), np.int64)
    _index_rows(starts, rows, row_starts.copy(), row_columns, row_entries)
    return starts, rows, row_starts, row_columns, row_entries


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
