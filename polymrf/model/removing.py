"""Taking the costs on some edges out of the terms as they were added. No array is changed, as copies share them."""

from collections.abc import Callable

import numpy as np

from polymrf.arrays import starts_of
from polymrf.model.collecting import joined_blocks, joined_pairs
from polymrf.model.pairwise import SharedTables
from polymrf.model.terms import Factors, Pairs, Tables

Blocks = list[tuple[Factors, Tables]]
_MOST_PARTS = 16  # more are joined, which spares later calls a step for each


def without_edges(
    ends: np.ndarray, n_variables: int, structured: list[Pairs], shared: SharedTables, blocks: Blocks
) -> tuple[list[Pairs], SharedTables, Blocks]:
    """Drop every term on the two ends of an edge, either way round, and the tables that only those used."""
    is_listed = _lookup(ends, n_variables)
    kept_pairs, kept_blocks = [], []
    for pairs in structured if len(structured) <= _MOST_PARTS else [joined_pairs(structured)]:
        if not (gone := is_listed(pairs.ends)).all():
            kept_pairs.append(pairs.subset(~gone) if gone.any() else pairs)
    for factors, tables in blocks if len(blocks) <= _MOST_PARTS else [joined_blocks(blocks)]:
        if len(factors.scope) == 2 * len(factors.table):
            gone = is_listed(factors.scope.reshape(-1, 2))
        else:
            gone = factors.arity == 2
            gone[gone] = is_listed(factors.subset(gone).scope.reshape(-1, 2))
        if not gone.all():
            kept_blocks.append(_with_own_tables(factors.subset(~gone), tables) if gone.any() else (factors, tables))
    return *_with_used_tables(kept_pairs, shared), kept_blocks


def _lookup(ends: np.ndarray, n_variables: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that marks the edges that are among these. The same ones in the same order need no search."""

    def keys_of(edges: np.ndarray) -> np.ndarray:
        return np.minimum(edges[:, 0], edges[:, 1]) * n_variables + np.maximum(edges[:, 0], edges[:, 1])

    def is_listed(edges: np.ndarray) -> np.ndarray:
        if np.array_equal(edges, ends) or np.array_equal(own := keys_of(edges), listed := keys_of(ends)):
            return np.ones(len(edges), bool)
        listed = np.append(np.sort(listed), n_variables**2)
        return listed[listed.searchsorted(own)] == own

    return is_listed


def _with_own_tables(factors: Factors, tables: Tables) -> tuple[Factors, Tables]:
    used, table = np.unique(factors.table, return_inverse=True)
    return factors._replace(table=table), Tables(tables.gathered(used), starts_of(np.diff(tables.start)[used]))


def _with_used_tables(structured: list[Pairs], shared: SharedTables) -> tuple[list[Pairs], SharedTables]:
    used = np.zeros(len(shared) + 1, bool)  # the last place is for the pairs that have no table
    for pairs in structured if shared else ():
        used[pairs.table] = True
    if used[:-1].all():
        return structured, dict(shared)
    number = np.append(np.cumsum(used[:-1]) - 1, -1)
    renumbered = {table: int(number[old]) for table, old in shared.items() if used[old]}
    return [pairs._replace(table=number[pairs.table]) for pairs in structured], renumbered
