"""Rows that make one table of pseudomarginals sum to another."""

import numpy as np
from scipy import sparse

from polymrf.kernels import kernel
from polymrf.kernels.hints import keep_rolled


def agreement_rows(
    n_labels: np.ndarray,
    variables: np.ndarray,
    scope_start: np.ndarray,
    column_start: np.ndarray,
    links: np.ndarray,
    n_totals: int = 0,
) -> sparse.csr_array:
    """For each link (parent, child), return one row an entry of the child: the parent's entries less the child's.

    Table t is over the increasing ``variables[scope_start[t]:scope_start[t + 1]]``, and its columns start at
    ``column_start[t]``. A child's variables are among its parent's.
    Before those rows, each of the first `n_totals` tables has one that adds up its entries.
    """
    sizes = np.diff(column_start)
    parent_size, child_size, n_summed = sizes[links[:, 0]], sizes[links[:, 1]], column_start[n_totals]
    n_rows, nonzeros = n_totals + child_size.sum(), n_summed + parent_size.sum() + child_size.sum()
    index_type = np.int32 if max(nonzeros, column_start[-1]) < 2**31 else np.int64
    values, columns, row_start = np.ones(nonzeros), np.empty(nonzeros, index_type), np.empty(n_rows + 1, index_type)
    columns[:n_summed], row_start[: n_totals + 1] = np.arange(n_summed), column_start[: n_totals + 1]
    scratch = np.zeros((2, np.diff(scope_start).max(initial=0)), np.int64)
    _fill_rows(n_labels, variables, scope_start, column_start, links, *scratch, values, columns, row_start[n_totals:])
    matrix = sparse.csr_array((values, columns, row_start), shape=(n_rows, column_start[-1]))
    if (links[:, 0] < links[:, 1]).any():  # each row leads with its child's column, which is then out of order
        matrix.sort_indices()
    matrix.has_canonical_format = True
    return matrix


@kernel(allocates=False)
def _fill_rows(
    n_labels: np.ndarray,
    variables: np.ndarray,
    scope_start: np.ndarray,
    column_start: np.ndarray,
    links: np.ndarray,
    steps: np.ndarray,
    counter: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    row_start: np.ndarray,
) -> None:
    first, row = np.int64(row_start[0]), 0
    for link in range(len(links)):
        parent, child = links[link, 0], links[link, 1]
        scope = variables[scope_start[parent] : scope_start[parent + 1]]
        child_size = column_start[child + 1] - column_start[child]
        row_length = (column_start[parent + 1] - column_start[parent]) // child_size + 1
        for entry in range(child_size):
            lead, row = first + entry * row_length, row + 1
            values[lead], columns[lead], row_start[row] = -1.0, column_start[child] + entry, lead + row_length

        # A kept axis of the parent moves between rows, and a summed axis moves along a row.
        between, along, kept = row_length, 1, scope_start[child + 1] - 1
        for axis in range(len(scope) - 1, -1, -1):
            if kept >= scope_start[child] and variables[kept] == scope[axis]:
                steps[axis], between, kept = between, between * n_labels[scope[axis]], kept - 1
            else:
                steps[axis], along = along, along * n_labels[scope[axis]]
        last = len(scope) - 1
        position, width, step = first + 1, n_labels[scope[last]], steps[last]
        for column in range(column_start[parent], column_start[parent + 1], width):
            for label in range(width):
                keep_rolled()
                columns[np.uint64(position + label * step)] = column + label
            for axis in range(last - 1, -1, -1):
                counter[axis] += 1
                position += steps[axis]
                if counter[axis] < n_labels[scope[axis]]:
                    break
                position -= counter[axis] * steps[axis]
                counter[axis] = 0
        first += child_size * row_length
