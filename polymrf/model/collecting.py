"""Collecting terms in one set of arrays, with scopes in increasing order. Costs are moved, and never added."""

import numpy as np

from polymrf.arrays import group_rows, starts_of
from polymrf.kernels import kernel
from polymrf.model.terms import Factors, Pairs, Tables, table_pairs

_NO_FACTORS = Factors(np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64))
_NO_TABLES = Tables(np.zeros(0), np.zeros(1, np.int64))
_NO_PAIRS = table_pairs(np.zeros((0, 2), np.int64), np.zeros(0, np.int64))


def collected_terms(
    n_labels: np.ndarray, structured: list[Pairs], blocks: list[tuple[Factors, Tables]]
) -> tuple[Pairs, Factors, Tables]:
    """Return the terms on two variables, and those on more. The scopes in `blocks` may be in any order.

    Any table that a `structured` pair numbers is in the first block's pool.
    """
    factors, tables = _sort_scopes(n_labels, *joined_blocks(blocks))
    edges, larger = factors, _NO_FACTORS
    if len(factors.scope) > 2 * len(factors.table):
        edges, larger = factors.subset(factors.arity == 2), factors.subset(factors.arity > 2)
    tabled = [table_pairs(edges.scope.reshape(-1, 2), edges.table)] if len(edges.table) else []
    return joined_pairs(tabled + structured), larger, tables


def joined_pairs(parts: list[Pairs]) -> Pairs:
    if len(parts) <= 1:
        return parts[0] if parts else _NO_PAIRS
    return Pairs(*map(_join, zip(*parts, strict=True)))


def _join(arrays: "list[np.ndarray] | tuple[np.ndarray, ...]") -> np.ndarray:
    """Concatenate, without copying a lone large array."""
    filled = [array for array in arrays if len(array)]
    return filled[0] if len(filled) == 1 else np.concatenate(arrays)


def joined_blocks(blocks: list[tuple[Factors, Tables]]) -> tuple[Factors, Tables]:
    if len(blocks) <= 1:
        return blocks[0] if blocks else (_NO_FACTORS, _NO_TABLES)
    first_table = starts_of(np.array([len(pool.start) - 1 for _, pool in blocks], np.int64))
    factors = Factors(
        _join([block.scope for block, _ in blocks]),
        starts_of(_join([block.arity for block, _ in blocks])),
        _join([block.table + first for (block, _), first in zip(blocks, first_table, strict=False)]),
    )
    sizes = _join([pool.start[1:] - pool.start[:-1] for _, pool in blocks])
    return factors, Tables(_join([pool.values for _, pool in blocks]), starts_of(sizes))


def _sort_scopes(n_labels: np.ndarray, factors: Factors, tables: Tables) -> tuple[Factors, Tables]:
    unsorted_arity = np.zeros(len(factors.table), np.int64)
    if not _mark_unsorted(factors.scope, factors.start, unsorted_arity):
        return factors, tables
    scope, table = factors.scope.copy(), factors.table.copy()
    for count in np.bincount(unsorted_arity).nonzero()[0]:
        if count == 0:
            continue
        which = (unsorted_arity == count).nonzero()[0]
        slots = factors.start[which, None] + np.arange(count)
        given, sources = scope[slots], table[which]
        axes, shapes, group = given.argsort(axis=1), n_labels[given], np.arange(len(which))
        scope[slots] = scope[slots[:, :1] + axes]
        if (sources[1:] <= sources[:-1]).any():  # factors that share a table and an order of axes go on sharing
            leaders, group = group_rows(np.column_stack([sources, axes]))
            sources, axes, shapes = sources[leaders], axes[leaders], shapes[leaders]
        sizes = tables.start[sources + 1] - tables.start[sources]
        transposed = np.empty(sizes.sum())
        _transpose(tables.values, tables.start[sources], shapes, axes, transposed)
        tables, numbers = tables.extended(transposed, sizes)
        table[which] = numbers[group]
    return Factors(scope, factors.start, table), tables


@kernel(allocates=False)
def _mark_unsorted(scope: np.ndarray, start: np.ndarray, unsorted_arity: np.ndarray) -> bool:
    """Write down the arity of each scope that is out of order, and return whether any is."""
    found = False
    for factor in range(len(unsorted_arity)):
        for slot in range(start[factor] + 1, start[factor + 1]):
            if scope[slot] < scope[slot - 1]:
                unsorted_arity[factor], found = start[factor + 1] - start[factor], True
    return found


@kernel
def _transpose(values: np.ndarray, starts: np.ndarray, shapes: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    arity = shapes.shape[1]
    strides, counter = np.empty(arity, np.int64), np.empty(arity, np.int64)
    written = 0
    for table in range(len(starts)):
        size, source = 1, starts[table]
        for axis in range(arity - 1, -1, -1):
            strides[axis], counter[axis] = size, 0
            size *= shapes[table, axis]
        for _ in range(size):
            out[written] = values[source]
            written += 1
            for place in range(arity - 1, -1, -1):
                axis = axes[table, place]
                counter[axis] += 1
                source += strides[axis]
                if counter[axis] < shapes[table, axis]:
                    break
                source -= counter[axis] * strides[axis]
                counter[axis] = 0
