"""Putting terms in one form: scopes in increasing order, and one term for each set of variables."""

import numpy as np

from polymrf.arrays import group_rows, ranges, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.hints import peek, unchecked
from polymrf.kernels.pairwise import PROFILE, TABLE
from polymrf.model.collecting import collected_terms
from polymrf.model.kinds import by_pair
from polymrf.model.terms import Factors, Pairs, Tables, expand_pairs

_NO_EDGES = np.zeros((0, 2), np.int64)


class PairOrder:
    """Sorts pairs, and remembers how, so that new costs on the same edges are only copied to their places."""

    def __init__(self) -> None:
        self._given = self._ends = self._order = _NO_EDGES

    def sorted(self, pairs: Pairs, n_variables: int) -> Pairs:
        if len(pairs.ends) != len(self._given) or not np.array_equal(pairs.ends, self._given):
            self._given, self._order = pairs.ends, _keys(pairs, n_variables).argsort(kind="stable")
            self._ends = pairs.ends.take(self._order, axis=0)
        return Pairs(self._ends, *[column.take(self._order) for column in pairs[1:]])


def merge_terms(
    n_labels: np.ndarray,
    structured: list[Pairs],
    blocks: list[tuple[Factors, Tables]],
    order: PairOrder | None = None,
) -> tuple[Pairs, Factors, Tables]:
    """Merge what users added, given as `collected_terms` takes it."""
    pairs, larger, tables = collected_terms(n_labels, structured, blocks)
    pairs, tables = _merge_pairs(n_labels, pairs, tables, order or PairOrder())
    return (pairs, *_merge_factors(larger, tables)) if len(larger.table) else (pairs, larger, tables)


def _keys(pairs: Pairs, n_variables: int) -> np.ndarray:
    return pairs.ends[:, 0] * n_variables + pairs.ends[:, 1]


def _merge_pairs(n_labels: np.ndarray, pairs: Pairs, tables: Tables, order: PairOrder) -> tuple[Pairs, Tables]:
    if _is_merged(np.ascontiguousarray(pairs.ends), pairs.weight):
        return pairs, tables
    pairs = order.sorted(pairs, len(n_labels))
    if _is_merged(pairs.ends, pairs.weight):
        return pairs, tables
    leads = np.diff(_keys(pairs, len(n_labels)), prepend=-1) > 0
    first, group = np.flatnonzero(leads), np.cumsum(leads) - 1
    merged = pairs.subset(first)
    merged.weight[:] = np.add.reduceat(pairs.weight, first)

    # Weights simply add where all else agrees. The other edges get a table or a profile of their own.
    has_table = np.logical_or.reduceat(by_pair(pairs, lambda kind, _: not kind.by_distance, bool), first)
    unlike = (
        (pairs.kind != merged.kind[group]) | (pairs.cap != merged.cap[group]) | (pairs.table != merged.table[group])
    )
    unlike |= ~leads & by_pair(pairs, lambda kind, _: not kind.weighted, bool)
    rebuilt = np.logical_or.reduceat(unlike, first) | np.isinf(merged.weight)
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


@kernel(allocates=False)
def _is_merged(ends: np.ndarray, weight: np.ndarray) -> bool:
    """Whether the pairs strictly increase, with no infinite weight."""
    merged, flat = len(ends) == 0 or weight[0] < np.inf, unchecked(ends, 0)
    for pair in range(len(ends) - 1):  # no early exit, so that the loop is vectorised
        rise, further = flat[2 * pair + 2] - flat[2 * pair], flat[2 * pair + 3] > flat[2 * pair + 1]
        merged &= (rise + further > 0) & (rise >= 0) & (peek(weight, pair + 1) < np.inf)
    return merged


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
