"""Variable elimination: the terms on one variable give way to the least of their sum over its labels."""

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.certificates.rules.cases import Conditions, Derivation, Excess, Terms, write_term
from polymrf.certificates.rules.layout import Layout, match, require, require_below, scope_of, stride_of
from polymrf.certificates.rules.reductions import within
from polymrf.certificates.rules.rounding import add_down, sum_down
from polymrf.kernels import kernel

_LEAST_BLOCK, _BLOCK = 32, 512  # entries that are filled at once


def eliminate(
    case: Terms, order: np.ndarray, bag_sizes: np.ndarray, bags: np.ndarray, arity: np.ndarray, scope: np.ndarray
) -> Derivation:
    """Eliminate the variables in `order`. Each leaves a table on its bag, which must hold all of its neighbours."""
    old, n, count = case.layout, len(case.layout.n_labels), len(order)
    require_below(order, n, "order")
    layout, step_of = old.extended(bag_sizes, bags), np.full(n, count)
    step_of[order] = np.arange(count)
    require(len(bag_sizes) == count and (step_of[order] == np.arange(count)).all(), "A variable goes twice.")
    require((step_of[bags] > np.repeat(np.arange(count), bag_sizes)).all(), "A bag has a variable that has gone.")
    # A table belongs to the first step that takes one of its variables.
    step = np.minimum.reduceat(np.append(step_of[layout.scope], count), layout.scope_start[:-1])
    step[layout.arity == 0] = count + 1
    by_step, first = np.argsort(step, stable=True), starts_of(np.bincount(step, minlength=count + 2))
    reads = layout.sizes[old.n_tables :] * np.diff(first[:-2]).astype(float)  # by step, for each of its labels
    case.meter.spend(reads @ old.n_labels[order])
    case.meter.allocate(int(reads.max(initial=0)) // _LEAST_BLOCK)  # where each block starts in each table
    case.meter.allocate(int(np.bincount(step, layout.sizes)[:count].max(initial=0)))
    made, taken = np.empty(case.meter.allocate(layout.start[-1] - old.start[-1])), np.zeros(count)
    require(_eliminate(layout, case.excess, order, by_step, first, made, taken), "A bag lacks a neighbour.")

    left = old.n_tables + np.flatnonzero(step[old.n_tables :] == count)
    made = made[ranges(layout.start[left] - old.start[-1], layout.sizes[left])]
    excess = _with_tables(case.excess, made, layout.sizes[left])
    rest = Terms(layout.subset(np.append(np.arange(n, old.n_tables), left)), case.meter, Conditions(), excess)
    return sum_down(taken, (yield from within(rest, step_of == count, arity, scope)))


def _with_tables(excess: Excess, cost: np.ndarray, sizes: np.ndarray) -> Excess:
    """Add nonnegative tables."""
    old, count = excess.formulas, len(sizes)
    pool, pool_start = np.append(old.pool, cost), starts_of(np.append(np.diff(old.pool_start), sizes))
    formulas = old._replace(pool=pool, pool_start=pool_start).with_tables(len(old.pool_start) - 1 + np.arange(count))
    return Excess(
        excess.own, formulas, np.append(excess.least, np.zeros(count)), np.append(excess.forbids, np.ones(count, bool))
    )


@kernel
def _eliminate(
    layout: Layout,
    excess: Excess,
    order: np.ndarray,
    by_step: np.ndarray,
    first: np.ndarray,
    made: np.ndarray,
    taken: np.ndarray,
) -> bool:
    """Fill each step's table in `made`, less the least entry, which is `taken`. Return whether the bags sufficed."""
    n_terms = len(layout.start) - 1 - len(order)
    start = layout.start - layout.start[n_terms]
    for step, variable in enumerate(order):
        bag, out = scope_of(layout, n_terms + step), made[start[n_terms + step] : start[n_terms + step + 1]]
        bucket, n_outer, size = by_step[first[step] : first[step + 1]], len(bag), 1
        while n_outer and (size < _LEAST_BLOCK or size * layout.n_labels[bag[n_outer - 1]] <= _BLOCK):
            n_outer, size = n_outer - 1, size * layout.n_labels[bag[n_outer - 1]]
        outer, inner = np.empty((len(bucket), len(out) // size), np.int64), np.empty((len(bucket), size), np.int64)
        tables, strides, sums = [made[:0] for _ in bucket], np.empty(len(bucket), np.int64), np.empty(size)
        for row, term in enumerate(bucket):
            shared = match(layout, term, bag[:n_outer], outer[row]) + match(layout, term, bag[n_outer:], inner[row])
            if shared + 1 != len(scope_of(layout, term)):
                return False
            strides[row] = stride_of(layout, term, variable)
            if term < n_terms:
                tables[row] = np.empty(start[term + 1] - start[term])
                write_term(layout, excess, term, tables[row])
            else:
                tables[row] = made[start[term] : start[term + 1]]
        out[:] = np.inf
        for block in range(len(out) // size):
            for label in range(layout.n_labels[variable]):
                sums[:] = 0.0
                for row in range(len(bucket)):
                    _add_entries(tables[row][outer[row, block] + label * strides[row] :], inner[row], sums)
                for entry in range(np.uint64(size)):
                    place = np.uint64(block * size) + entry
                    out[place] = min(out[place], sums[entry])
        taken[step] = out.min()
        for entry in range(len(out)):
            out[entry] = add_down(out[entry], -taken[step])
    return True


@kernel(allocates=False, inline=True)
def _add_entries(table: np.ndarray, entries: np.ndarray, sums: np.ndarray) -> None:
    for place in range(np.uint64(len(entries))):
        sums[place] = add_down(sums[place], table[np.uint64(entries[place])])
