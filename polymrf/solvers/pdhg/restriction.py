"""The local LP restricted to active labels and cheap entries, with costs reduced by the current multipliers.

A variable with one active label is fixed and has no rows. A term on fixed variables alone has no columns.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.arrays import ranges, require_memory, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.model import FactorGraph
from polymrf.model.terms import Factors, Pairs, Tables, term_cost
from polymrf.solvers.pdhg.pricing import Multipliers
from polymrf.solvers.trws.fixed_point import Grid

_BYTES_AN_ENTRY = 300  # here and in the iteration's arrays


class Entries(NamedTuple):
    """Table entries with their mass, by rising term (pairs, then factors) and rising row-major entry."""

    term: np.ndarray
    entry: np.ndarray
    mass: np.ndarray


NO_ENTRIES = Entries(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


class Restriction(NamedTuple):
    """Columns are the free variables' `labels`, then `entries`. Rows are those variables' sums, then agreements.

    With the labels' columns negated, every coefficient is one and each sum is -1.
    """

    pattern: sparse.csc_array
    costs: np.ndarray
    labels: np.ndarray  # positions in the graph's flat unary costs
    entries: Entries
    lowered: np.ndarray  # the entries whose cost is the grid's ceiling
    n_free: int
    multiplier: np.ndarray  # for each agreement row, its position in `Multipliers.values`
    owners: np.ndarray  # for each column and then each row, a variable that it concerns


def restrict(
    graph: FactorGraph,
    grid: Grid,
    duals: Multipliers,
    active: np.ndarray,
    marginals: np.ndarray,
    old: Entries,
    margin: float,
) -> Restriction:
    """Keep the entries that have mass in `old`, are within `margin` of their term's best, or are best for a label."""
    n, (variables, scope_start), least = graph.n_variables, graph.scopes, graph.extremes.least
    places = np.flatnonzero(active)
    variable_of = np.searchsorted(graph.label_start, places, side="right") - 1
    choice_start, choices = np.searchsorted(variable_of, np.arange(n + 1)), places - graph.label_start[variable_of]
    counts, links, link_start = np.diff(choice_start), variables[n:], scope_start[n:] - n
    is_free, free_links = counts > 1, counts[links] > 1
    n_free_links = np.add.reduceat(free_links, link_start[:-1], dtype=np.int64)
    n_free = int(is_free.sum())
    row_start = n_free + starts_of(counts[links] * free_links)

    arity, capacity = np.diff(link_start).max(), 2 * (len(old.term) + row_start[-1])
    while True:
        new, costs = (
            Entries(np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(capacity)),
            np.empty(capacity),
        )
        rows, lowered = np.empty(capacity * n_free_links.max(), np.int32), np.empty(capacity, bool)
        count = _select(
            *(
                graph.n_labels,
                graph.pairs,
                graph.factors,
                graph.tables,
                least[n:],
                links,
                link_start,
                n_free_links,
                row_start,
            ),
            *(
                choices,
                choice_start,
                marginals[places],
                duals.values,
                duals.start,
                grid.ceiling,
                1 / grid.unit,
                margin,
                old,
                new,
                costs,
                lowered,
                rows,
            ),
            *(np.zeros(n, np.int64), np.zeros(arity, np.int64), np.zeros((arity, counts.max()))),
        )
        require_memory(_BYTES_AN_ENTRY * count, "PDHG")
        if count <= capacity:
            break
        capacity = 2 * count
    new = Entries(*(column[:count] for column in new))

    sizes = counts[links[free_links]]
    link = np.repeat(np.flatnonzero(free_links), sizes)
    choice = ranges(choice_start[links[free_links]], sizes)
    multiplier, kept = duals.start[link] + choices[choice], is_free[variable_of]
    own = np.minimum(graph.unary[places] - least[variable_of], grid.ceiling) / grid.unit
    label_costs = own + np.bincount(choice, duals.values[multiplier], len(places))
    label_costs -= np.minimum.reduceat(label_costs, choice_start[:-1])[variable_of]
    column = np.cumsum(kept) - 1
    label_columns = np.concatenate([column[kept], column[choice]])
    label_rows = np.concatenate([(np.cumsum(is_free) - 1)[variable_of[kept]], np.arange(n_free, row_start[-1])])
    order, label_start = bucket_order(label_columns, kept.sum())
    entry_start = starts_of(n_free_links[new.term])
    indices = np.concatenate([label_rows[order], rows[: entry_start[-1]]])
    start = np.concatenate([label_start[:-1], label_start[-1] + entry_start])
    pattern = sparse.csc_array((np.ones(len(indices), np.int8), indices, start), shape=(row_start[-1], len(start) - 1))
    owners = [variable_of[kept], links[link_start[new.term]], np.flatnonzero(is_free), links[link]]
    all_costs = np.concatenate([label_costs[kept], costs[:count]])
    return Restriction(
        pattern, all_costs, places[kept], new, lowered[:count], n_free, multiplier, np.concatenate(owners)
    )


@kernel(allocates=False)
def _select(
    n_labels: np.ndarray,
    pairs: Pairs,
    factors: Factors,
    tables: Tables,
    least: np.ndarray,
    links: np.ndarray,
    link_start: np.ndarray,
    n_free_links: np.ndarray,
    row_start: np.ndarray,
    choices: np.ndarray,
    choice_start: np.ndarray,
    choice_mass: np.ndarray,
    values: np.ndarray,
    value_start: np.ndarray,
    ceiling: float,
    scale: float,
    margin: float,
    old: Entries,
    new: Entries,
    costs: np.ndarray,
    lowered: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    ranks: np.ndarray,
    minima: np.ndarray,
) -> int:
    """Fill `new`, `costs` and `rows` as far as they go, and return the number of entries, or of enough of them."""
    count = n_rows = remembered = 0
    for term in range(len(least)):
        if count > 8 * len(costs):  # where nearly all entries tie, counting them could take minutes
            break
        first = link_start[term]
        scope, taker, lowest = links[first : link_start[term + 1]], 0, np.inf
        for axis, variable in enumerate(scope):
            options = choice_start[variable + 1] - choice_start[variable]
            taker = axis if options > 1 else taker
            for rank in range(options):
                minima[axis, rank] = np.inf
        while remembered < len(old.term) and old.term[remembered] < term:
            remembered += 1
        was_tied = remembered < len(old.term) and old.term[remembered] == term
        # The first round finds each label's best entry, and the second selects.
        for selecting in range(2 if n_free_links[term] else 1):
            more = True
            while more:
                entry, moved, mass = 0, 0.0, 0.0 if was_tied else 1.0
                for axis, variable in enumerate(scope):
                    labels[variable] = label = choices[choice_start[variable] + ranks[axis]]
                    entry, moved = entry * n_labels[variable] + label, moved + values[value_start[first + axis] + label]
                    mass *= choice_mass[choice_start[variable] + ranks[axis]]
                excess = term_cost(n_labels, pairs, factors, tables, term, labels) - least[term]
                cost = min(excess, ceiling) * scale - moved
                if selecting:
                    while remembered < len(old.term) and (old.term[remembered], old.entry[remembered]) < (term, entry):
                        remembered += 1
                    if remembered < len(old.term) and (old.term[remembered], old.entry[remembered]) == (term, entry):
                        mass = old.mass[remembered]
                    wanted = mass > 0 or cost <= lowest + margin
                    for axis in range(len(scope)):
                        if cost <= minima[axis, ranks[axis]]:
                            wanted, minima[axis, ranks[axis]] = True, -np.inf
                    if wanted and count < len(costs):
                        new.term[count], new.entry[count], new.mass[count] = term, entry, mass
                        costs[count], lowered[count] = cost - np.floor(lowest), excess > ceiling
                        for axis in range(len(scope)):
                            if row_start[first + axis + 1] > row_start[first + axis]:
                                rows[n_rows] = row_start[first + axis] + ranks[axis]
                                n_rows += 1
                    count += wanted
                else:
                    lowest = min(lowest, cost)
                    for axis in range(len(scope)):
                        minima[axis, ranks[axis]] = min(minima[axis, ranks[axis]], cost)
                more = False
                for axis in range(len(scope) - 1, -1, -1):
                    more = ranks[axis] + 1 < choice_start[scope[axis] + 1] - choice_start[scope[axis]]
                    ranks[axis] = ranks[axis] + 1 if more else 0
                    if more:
                        break
        for label in choices[choice_start[scope[taker]] : choice_start[scope[taker] + 1]]:
            values[value_start[first + taker] + label] += np.floor(lowest)
    return count
