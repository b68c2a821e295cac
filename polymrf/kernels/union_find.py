"""Disjoint sets, as an array of parents in which a root is its own."""

import numpy as np

from polymrf.kernels import kernel


@kernel(allocates=False, inline=True)
def root_of(parent: np.ndarray, item: int) -> int:
    """Return the root of an item's set, and halve the path to it."""
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item
