"""The local LP restricted to active labels and cheap entries, with costs reduced by the current multipliers.

A variable with one active label is fixed and has no rows. A term on fixed variables alone has no columns.
"""

from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import ranges, require_memory, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.atomics import observe
from polymrf.solvers.dual.feasible_points import Entries, Terms, term_excess, terms_of
from polymrf.solvers.dual.pdhg.pricing import Multipliers

_BYTES_AN_ENTRY = 300  # here and in the iteration's arrays
# Counting stops at this multiple of the room, because where nearly all entries tie it could take minutes.
_MOST_OVERFLOW = 8


class Restriction(NamedTuple):
    """Columns are `entries`. A row says that a term's entries with some label add up to that label's marginal.

    Under the current multipliers, all of a free variable's labels cost the same.
    """

    entries: Entries
    costs: np.ndarray  # by entry
    arity: np.ndarray  # by entry: how many rows it is in
    rows: np.ndarray  # by nonzero, entry after entry
    columns: np.ndarray  # likewise
    multiplier: np.ndarray  # by row, its position in `Multipliers.values`
    label_of: np.ndarray  # by row, among `labels`
    labels: np.ndarray  # the free variables' active ones, as positions in the graph's flat unary costs
    variable_of: np.ndarray  # by label, among `variables`
    variables: np.ndarray  # the free ones


class _Walk(NamedTuple):
    """For going through a term's entries on its variables' *choices*, or active labels, and reducing their costs."""

    terms: Terms
    label: np.ndarray  # by choice
    mass: np.ndarray
    start: np.ndarray  # of each variable's choices
    row_start: np.ndarray  # by link; only free variables have rows
    n_free_links: np.ndarray  # by term
    ceiling: float
    per_unit: float
    moved: np.ndarray
    moved_start: np.ndarray  # by link
    ranks: np.ndarray  # by axis: the label's rank among the variable's active ones
    minima: np.ndarray  # [axis, rank]: the least cost of an entry with that label


def restrict(
    duals: Multipliers, active: np.ndarray, marginals: np.ndarray, old: Entries, margins: np.ndarray
) -> Restriction:
    """Write out the LP on the `active` labels, and on the entries that `_selection` keeps."""
    graph, scale = duals.passing.graph, duals.passing.scale
    terms, flat = terms_of(graph), np.flatnonzero(active)
    counts = np.add.reduceat(active, graph.label_start[:-1], dtype=np.int64)
    owner, choice_start = np.repeat(np.arange(graph.n_variables), counts), starts_of(counts)
    labels, degree = flat - graph.label_start[owner], np.bincount(terms.links, minlength=graph.n_variables)
    is_free = (counts > 1) & (degree > 0)
    rows_of_link, kept, variables = (counts * is_free)[terms.links], is_free[owner], np.flatnonzero(is_free)

    # Each row belongs to one link, and to one of its variable's choices.
    choice = ranges(choice_start[terms.links], rows_of_link)
    multiplier = np.repeat(duals.start, rows_of_link) + labels[choice]
    label_of, variable_of = (np.cumsum(kept) - 1)[choice], np.repeat(np.arange(len(variables)), counts[variables])
    # A label hands what it costs above its variable's cheapest to its terms, in equal shares.
    above = np.minimum(graph.unary[flat[kept]] - graph.extremes.least[owner[kept]], scale.ceiling) / scale.unit
    above += np.bincount(label_of, duals.values[multiplier], len(above))
    above -= np.minimum.reduceat(above, starts_of(counts[variables])[:-1])[variable_of]
    duals.values[multiplier] -= (above / degree[owner[kept]])[label_of]

    n_free_links = np.add.reduceat(rows_of_link > 0, terms.link_start[:-1], dtype=np.int64)
    choices = labels, marginals[flat], choice_start, starts_of(rows_of_link), n_free_links
    prices, most = (scale.ceiling, 1 / scale.unit, duals.values, duals.start), np.diff(terms.link_start).max()
    walk = _Walk(terms, *choices, *prices, np.zeros(most, np.int64), np.zeros((most, counts.max())))
    entries, costs, rows = _selection(walk, duals, old, margins)
    duals.passing.poll()
    arity = n_free_links[entries.term]
    matrix = arity, rows, np.repeat(np.arange(len(arity)), arity)
    return Restriction(entries, costs, *matrix, multiplier, label_of, flat[kept], variable_of, variables)


def _selection(
    walk: _Walk, duals: Multipliers, old: Entries, margins: np.ndarray
) -> tuple[Entries, np.ndarray, np.ndarray]:
    """Keep the entries that have mass in `old`, are within their term's margin of its best, or are best for a label.

    Also return their reduced costs in the scale's units, and for each in turn a row for each of its free variables.
    Each term's least reduced cost moves into the multipliers of one of its variables.
    """
    room, work = 2 * (len(old.term) + walk.row_start[-1]), 10.0 * walk.row_start[-1] * walk.minima.shape[1]
    while True:
        entries = Entries(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
        costs, rows = np.empty(room), np.empty(room * walk.n_free_links.max(), np.int64)
        found, halt = (entries, costs, rows), duals.passing.costs.halt
        count, n_rows = duals.passing.call(_select, walk, old, margins, found, halt, work=work)
        require_memory(_BYTES_AN_ENTRY * count, "PDHG")
        if count <= room:
            return Entries(*(column[:count] for column in entries)), costs[:count], rows[:n_rows]
        room = 2 * count


@kernel(allocates=False)
def _select(
    walk: _Walk, old: Entries, margins: np.ndarray, found: tuple[Any, ...], halt: np.ndarray
) -> tuple[int, int]:
    """Fill `found` as far as it goes. Return the number of entries, or of enough of them, and of rows written."""
    count = n_rows = remembered = 0
    (new, costs, rows), room, terms, ranks = found, len(found[1]), walk.terms, walk.ranks
    for term in range(len(terms.link_start) - 1):
        if count > _MOST_OVERFLOW * room or observe(halt, 0):
            break
        first = terms.link_start[term]
        scope = terms.links[first : terms.link_start[term + 1]]
        lowest = _find_minima(walk, term, scope)
        while remembered < len(old.term) and old.term[remembered] < term:
            remembered += 1
        is_new = remembered == len(old.term) or old.term[remembered] > term
        more = walk.n_free_links[term] > 0
        while more:
            entry, cost, mass = _priced(walk, term, scope)
            while remembered < len(old.term) and (old.term[remembered], old.entry[remembered]) < (term, entry):
                remembered += 1
            if remembered < len(old.term) and (old.term[remembered], old.entry[remembered]) == (term, entry):
                mass = old.mass[remembered]
            elif not is_new:
                mass = 0.0
            wanted = mass > 0 or cost <= lowest + margins[term]
            for axis in range(len(scope)):
                if cost <= walk.minima[axis, ranks[axis]]:  # one best entry for each label is enough
                    wanted, walk.minima[axis, ranks[axis]] = True, -np.inf
            if wanted and count < room:
                new.term[count], new.entry[count], new.mass[count] = term, entry, mass
                costs[count] = cost - np.floor(lowest)
                for axis in range(len(scope)):
                    if walk.row_start[first + axis + 1] > walk.row_start[first + axis]:
                        rows[n_rows] = walk.row_start[first + axis] + ranks[axis]
                        n_rows += 1
            count += wanted
            more = _advance(walk, scope)
        axis = len(scope) - 1  # the last free variable, or else the first, gets the term's constant
        while axis and walk.row_start[first + axis + 1] == walk.row_start[first + axis]:
            axis -= 1
        for choice in range(walk.start[scope[axis]], walk.start[scope[axis] + 1]):
            walk.moved[walk.moved_start[first + axis] + walk.label[choice]] += np.floor(lowest)
    return count, n_rows


@kernel(allocates=False, inline=True)
def _find_minima(walk: _Walk, term: int, scope: np.ndarray) -> float:
    """Fill `walk.minima` for a term, and return the least of them."""
    for axis, variable in enumerate(scope):
        walk.minima[axis, : walk.start[variable + 1] - walk.start[variable]] = np.inf
    lowest, more = np.inf, True
    while more:
        cost = _priced(walk, term, scope)[1]
        lowest = min(lowest, cost)
        for axis in range(len(scope)):
            walk.minima[axis, walk.ranks[axis]] = min(walk.minima[axis, walk.ranks[axis]], cost)
        more = _advance(walk, scope)
    return lowest


@kernel(allocates=False, inline=True)
def _priced(walk: _Walk, term: int, scope: np.ndarray) -> tuple[int, float, float]:
    """Return the entry at `walk.ranks`, its reduced cost, and the product of its labels' masses."""
    terms, entry, moved, mass = walk.terms, 0, 0.0, 1.0
    for axis, variable in enumerate(scope):
        choice = walk.start[variable] + walk.ranks[axis]
        terms.labels[variable] = label = walk.label[choice]
        entry = entry * terms.costs.n_labels[variable] + label
        moved += walk.moved[walk.moved_start[terms.link_start[term] + axis] + label]
        mass *= walk.mass[choice]
    return entry, min(term_excess(terms, term), walk.ceiling) * walk.per_unit - moved, mass


@kernel(allocates=False, inline=True)
def _advance(walk: _Walk, scope: np.ndarray) -> bool:
    """Go to the next combination of active labels. After the last, return to the first and say False."""
    for axis in range(len(scope) - 1, -1, -1):
        if walk.ranks[axis] + 1 < walk.start[scope[axis] + 1] - walk.start[scope[axis]]:
            walk.ranks[axis] += 1
            return True
        walk.ranks[axis] = 0
    return False
