"""Collecting terms in one set of arrays, with scopes in increasing order. Costs are moved, and never added."""

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.model.terms import Factors, Pairs, Tables, table_pairs

_NO_FACTORS = Factors(np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64))
_NO_TABLES = Tables(np.zeros(0), np.zeros(1, np.int64))
_NO_PAIRS = table_pairs(np.zeros((0, 2), np.int64), np.zeros(0, np.int64))
_MIXER = 0x5851F42D4C957F2D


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
    """Give each factor whose scope is out of order a transposed table. Those that shared theirs go on sharing."""
    if not (count := _count_unsorted(factors.scope, factors.start)):
        return factors, tables
    ordered = Factors(factors.scope.copy(), factors.start, factors.table.copy())
    axes, start = np.empty(len(factors.scope), np.int64), np.empty(len(tables.start) + count, np.int64)
    leaders = np.zeros(2 << count.bit_length(), np.int64)
    start = start[: _order_axes(*ordered, factors.table, tables.start, axes, leaders, start)]
    values = np.empty(start[-1])
    values[: len(tables.values)] = tables.values
    _transpose(n_labels, *factors, ordered.table, axes, values, start, len(tables.start) - 1)
    return ordered, Tables(values, start)


@kernel(allocates=False, inline=True)
def _is_unsorted(scope: np.ndarray, first: int, end: int) -> bool:
    found = False
    for slot in range(first + 1, end):
        found |= scope[slot] < scope[slot - 1]
    return found


@kernel(allocates=False)
def _count_unsorted(scope: np.ndarray, start: np.ndarray) -> int:
    count = 0
    for factor in range(len(start) - 1):
        count += _is_unsorted(scope, start[factor], start[factor + 1])
    return count


@kernel(allocates=False)
def _order_axes(
    scope: np.ndarray,
    start: np.ndarray,
    table: np.ndarray,
    source: np.ndarray,
    source_start: np.ndarray,
    axes: np.ndarray,
    leaders: np.ndarray,
    table_start: np.ndarray,
) -> int:
    """Sort the scopes, note their old `axes`, and place new tables after the old. Return the number of starts.

    `leaders` becomes a hash table of the first factor, counted from 1, with each source and order of axes.
    """
    count = len(source_start)
    for old in range(count):
        table_start[old] = source_start[old]
    for factor in range(len(table)):
        first, end, key = start[factor], start[factor + 1], source[factor]
        if not _is_unsorted(scope, first, end):
            continue
        for slot in range(first, end):
            variable, place = scope[slot], slot
            while place > first and scope[place - 1] > variable:
                scope[place], axes[place], place = scope[place - 1], axes[place - 1], place - 1
            scope[place], axes[place], key = variable, slot - first, (key + place - first) * _MIXER
        bucket = (key >> 32) & (len(leaders) - 1)
        while leaders[bucket] and not _are_alike(start, source, axes, leaders[bucket] - 1, factor):
            bucket = (bucket + 1) & (len(leaders) - 1)
        if leaders[bucket]:
            table[factor] = table[leaders[bucket] - 1]
        else:
            leaders[bucket], table[factor] = factor + 1, count - 1
            table_start[count] = (
                table_start[count - 1] + source_start[source[factor] + 1] - source_start[source[factor]]
            )
            count += 1
    return count


@kernel(allocates=False, inline=True)
def _are_alike(start: np.ndarray, source: np.ndarray, axes: np.ndarray, one: int, other: int) -> bool:
    are_alike = source[one] == source[other]
    for axis in range(start[one + 1] - start[one] if are_alike else 0):
        are_alike &= axes[start[one] + axis] == axes[start[other] + axis]
    return are_alike


@kernel
def _transpose(
    n_labels: np.ndarray,
    scope: np.ndarray,
    start: np.ndarray,
    source: np.ndarray,
    table: np.ndarray,
    axes: np.ndarray,
    values: np.ndarray,
    table_start: np.ndarray,
    new_table: int,
) -> None:
    """Fill the tables from `new_table` on, which the factors come to in order."""
    strides, counter = np.empty(len(scope), np.int64), np.empty(len(scope), np.int64)
    for factor in range(len(table)):
        if table[factor] != new_table:
            continue
        first, arity, size, entry = start[factor], start[factor + 1] - start[factor], 1, table_start[source[factor]]
        for axis in range(arity - 1, -1, -1):
            strides[axis], counter[axis] = size, 0
            size *= n_labels[scope[first + axis]]
        for written in range(table_start[new_table], table_start[new_table + 1]):
            values[written] = values[entry]
            for place in range(arity - 1, -1, -1):
                axis = axes[first + place]
                counter[axis] += 1
                entry += strides[axis]
                if counter[axis] < n_labels[scope[first + axis]]:
                    break
                entry -= counter[axis] * strides[axis]
                counter[axis] = 0
        new_table += 1
