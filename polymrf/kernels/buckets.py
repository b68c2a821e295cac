"""Sorting by small whole keys, in linear time."""

import numpy as np

from polymrf.kernels import kernel


def bucket_order(keys: np.ndarray, n_buckets: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable order of keys below `n_buckets`, and where each key's run starts in it.

    >>> bucket_order(np.array([2, 0, 2]), 3)
    (array([1, 0, 2]), array([0, 1, 1, 3]))
    """
    order, start = np.empty(len(keys), np.int64), np.zeros(n_buckets + 2, np.int64)
    fill_bucket_order(np.ascontiguousarray(keys, np.int64), order, start)
    return order, start[:-1]


@kernel(allocates=False)
def fill_bucket_order(keys: np.ndarray, order: np.ndarray, start: np.ndarray) -> None:
    for key in keys:
        start[key + 2] += 1
    for bucket in range(2, len(start)):
        start[bucket] += start[bucket - 1]
    for item in range(len(keys)):
        order[start[keys[item] + 1]] = item
        start[keys[item] + 1] += 1
