"""Putting terms in one form: scopes in increasing order, and one term for each set of variables."""

import numpy as np

from polymrf.arrays import group_rows, ranges, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import PROFILE, TABLE
from polymrf.model.terms import Factors, Pairs, Tables, expand_pairs, table_pairs

_NO_FACTORS = Factors(np.zeros(0, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int64))


def merge_terms(
    n_labels: np.ndarray, structured: list[Pairs], blocks: list[tuple[Factors, Tables]]
) -> tuple[Pairs, Factors, Tables]:
    """Merge what users added. The tables in `blocks` are on two or more variables, in any order."""
    factors, tables = _sort_scopes(n_labels, *_join_blocks(blocks))
    pairwise = factors.arity == 2
    edges, larger = (factors, _NO_FACTORS) if pairwise.all() else (factors.subset(pairwise), factors.subset(~pairwise))
    parts = [table_pairs(edges.scope.reshape(-1, 2), edges.table), *structured]
    pairs = Pairs(*(_join(column) for column in zip(*parts, strict=True)))
    pairs, tables = _merge_pairs(n_labels, pairs, tables)
    return (pairs, *_merge_factors(larger, tables)) if len(larger.table) else (pairs, larger, tables)


def _join(arrays: "list[np.ndarray] | tuple[np.ndarray, ...]") -> np.ndarray:
    """Concatenate, without copying a lone large array."""
    filled = [array for array in arrays if len(array)]
    return filled[0] if len(filled) == 1 else np.concatenate(arrays)


def _join_blocks(blocks: list[tuple[Factors, Tables]]) -> tuple[Factors, Tables]:
    if len(blocks) == 1:
        return blocks[0]
    none = np.empty(0, np.int64)
    first_table = starts_of(np.array([len(pool.start) - 1 for _, pool in blocks], np.int64))
    factors = Factors(
        _join([none, *(block.scope for block, _ in blocks)]),
        starts_of(_join([none, *(block.arity for block, _ in blocks)])),
        _join([none, *(block.table + first for (block, _), first in zip(blocks, first_table, strict=False))]),
    )
    sizes = _join([none, *(pool.start[1:] - pool.start[:-1] for _, pool in blocks)])
    return factors, Tables(_join([np.empty(0), *(pool.values for _, pool in blocks)]), starts_of(sizes))


def _sort_scopes(n_labels: np.ndarray, factors: Factors, tables: Tables) -> tuple[Factors, Tables]:
    descents = factors.scope[1:] < factors.scope[:-1]
    descents[factors.start[1:-1] - 1] = False
    if not descents.any():
        return factors, tables
    arity = factors.arity
    owner = np.repeat(np.arange(len(arity)), arity)
    order = np.argsort(owner * len(n_labels) + factors.scope, kind="stable")
    unsorted = np.zeros(len(arity), bool)
    unsorted[owner[1:][descents]] = True
    table = factors.table.copy()
    for count in np.unique(arity[unsorted]):
        which = np.flatnonzero(unsorted & (arity == count))
        slots = factors.start[which, None] + np.arange(count)
        axes = order[slots] - slots[:, :1]
        # Factors that share a table and an order of axes go on sharing.
        leaders, group = group_rows(np.column_stack([table[which], axes]))
        sources, shapes = table[which[leaders]], n_labels[factors.scope[slots[leaders]]]
        sizes = shapes.prod(axis=1)
        transposed = np.empty(sizes.sum())
        _transpose(tables.values, tables.start[sources], shapes, axes[leaders], transposed)
        tables, numbers = tables.extended(transposed, sizes)
        table[which] = numbers[group]
    return Factors(factors.scope[order], factors.start, table), tables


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


def _merge_pairs(n_labels: np.ndarray, pairs: Pairs, tables: Tables) -> tuple[Pairs, Tables]:
    keys = pairs.ends[:, 0] * len(n_labels) + pairs.ends[:, 1]
    if (keys[1:] < keys[:-1]).any():
        order = keys.argsort(kind="stable")
        pairs, keys = pairs.subset(order), keys[order]
    if (keys[1:] > keys[:-1]).all() and np.isfinite(pairs.weight).all():
        return pairs, tables
    leads = np.diff(keys, prepend=-1) > 0
    first, group = np.flatnonzero(leads), np.cumsum(leads) - 1
    merged = pairs.subset(first)
    merged.weight[:] = np.add.reduceat(pairs.weight, first)

    # Weights simply add where kinds and caps agree. The other edges get a table or a profile of their own.
    has_table = np.logical_or.reduceat(pairs.kind == TABLE, first)
    unlike = (pairs.kind != merged.kind[group]) | (pairs.cap != merged.cap[group])
    rebuilt = np.logical_or.reduceat(unlike | (~leads & has_table[group]), first) | np.isinf(merged.weight)
    if rebuilt.any():
        shapes = n_labels[merged.ends]
        shapes[~has_table] = np.stack([np.ones(len(shapes), np.int64), shapes.max(axis=1)], axis=1)[~has_table]
        members = rebuilt[group]
        costs = expand_pairs(pairs.subset(members), tables, shapes[group[members]])
        tables, numbers = _add_sums(tables, costs, group[members], shapes.prod(axis=1) * rebuilt)
        merged.table[rebuilt] = numbers
        merged.kind[rebuilt] = np.where(has_table[rebuilt], TABLE, PROFILE)
        merged.weight[rebuilt], merged.cap[rebuilt] = 0.0, 1.0
    return merged, tables


def _merge_factors(factors: Factors, tables: Tables) -> tuple[Factors, Tables]:
    arity = factors.arity
    leader = np.arange(len(arity))
    for count in np.unique(arity):
        which = np.flatnonzero(arity == count)
        leaders, group = group_rows(factors.scope[factors.start[which, None] + np.arange(count)])
        leader[which] = which[leaders[group]]
    copies = np.bincount(leader, minlength=len(arity))
    if (copies == 1).all():
        return factors, tables
    members, table = copies[leader] > 1, factors.table.copy()
    sizes = np.diff(tables.start)[table] * (copies > 1)
    tables, table[copies > 1] = _add_sums(tables, tables.gathered(table[members]), leader[members], sizes)
    return factors._replace(table=table).subset(copies > 0), tables


def _add_sums(tables: Tables, costs: np.ndarray, group: np.ndarray, sizes: np.ndarray) -> tuple[Tables, np.ndarray]:
    """Sum the tables in `costs` by group, and add one table to the pool for each group of nonzero size."""
    starts = starts_of(sizes)
    sums = np.bincount(ranges(starts[group], sizes[group]), costs, starts[-1])
    return tables.extended(sums, sizes[sizes > 0])
