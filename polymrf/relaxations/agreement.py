"""Rows that make one table of pseudomarginals sum to another."""

import numpy as np
from scipy import sparse

from polymrf.arrays import starts_of
from polymrf.kernels import kernel


def agreement_rows(
    n_labels: np.ndarray, variables: np.ndarray, scope_start: np.ndarray, column_start: np.ndarray, links: np.ndarray
) -> sparse.csr_array:
    """For each link (parent, child), return one row an entry of the child: the parent's entries less the child's.

    Table t is over the increasing ``variables[scope_start[t]:scope_start[t + 1]]``, and its columns start at
    ``column_start[t]``. A child's variables are among its parent's, and its columns come earlier.
    """
    sizes = np.diff(column_start)
    parent_size, child_size = sizes[links[:, 0]], sizes[links[:, 1]]
    row_start = starts_of(np.repeat(parent_size // child_size + 1, child_size))
    index_type = np.int32 if max(row_start[-1], column_start[-1]) < 2**31 else np.int64
    columns, values = np.empty(row_start[-1], index_type), np.ones(row_start[-1])
    values[row_start[:-1]] = -1.0
    scratch = np.zeros((2, np.diff(scope_start).max(initial=0)), np.int64)
    _fill_columns(n_labels, variables, scope_start, column_start, links, scratch[0], scratch[1], columns)
    return sparse.csr_array(
        (values, columns, row_start.astype(index_type)), shape=(len(row_start) - 1, column_start[-1])
    )


@kernel(allocates=False)
def _fill_columns(
    n_labels: np.ndarray,
    variables: np.ndarray,
    scope_start: np.ndarray,
    column_start: np.ndarray,
    links: np.ndarray,
    steps: np.ndarray,
    counter: np.ndarray,
    columns: np.ndarray,
) -> None:
    first = 0
    for link in range(len(links)):
        parent, child = links[link, 0], links[link, 1]
        scope = variables[scope_start[parent] : scope_start[parent + 1]]
        child_size = column_start[child + 1] - column_start[child]
        row_length = (column_start[parent + 1] - column_start[parent]) // child_size + 1
        for entry in range(child_size):
            columns[first + entry * row_length] = column_start[child] + entry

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
                columns[position + label * step] = column + label
            for axis in range(last - 1, -1, -1):
                counter[axis] += 1
                position += steps[axis]
                if counter[axis] < n_labels[scope[axis]]:
                    break
                position -= counter[axis] * steps[axis]
                counter[axis] = 0
        first += child_size * row_length
