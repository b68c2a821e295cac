"""Rules on integer costs. Sums are then exact, so a few numbers suffice to repeat millions of a solver's moves."""

import math
from dataclasses import dataclass

import numpy as np

from polymrf.arrays import starts_of
from polymrf.certificates.rules.cases import Case, Conditions, Derivation, Terms, as_terms, table_formulas
from polymrf.certificates.rules.layout import (
    Layout,
    fill_labels,
    laid_out,
    match,
    part_of,
    require,
    require_below,
    require_runs,
    scope_of,
)
from polymrf.certificates.rules.rounding import EXACT_BELOW, add_down, sum_down
from polymrf.kernels import kernel

_TAKES, _GIVES = 1, 2
_STEPS_A_SWEEP = 1000
_ASIDE = 2**62  # stands for the top while costs may be of any size


@dataclass(eq=False)
class Integers(Case):
    """Costs from 0 to `top`, plus `constant`. Rules change them in place.

    A labelling is *set aside* if it is known to cost at least `limit`, which is at most `top`. The tables keep the
    total of every other labelling, which therefore pays no entry at `top`. Bounds are cut off at `limit`.
    """

    cost: np.ndarray
    constant: int
    top: int
    limit: int
    unit: float


def integers(case: Terms, unit: float, spare: float, top: int, cost: np.ndarray) -> Derivation:
    """Take ``unit - spare`` times these integers off the terms. Bound what is left by its least entries."""
    are_exact = math.frexp(unit)[0] == 0.5 and math.frexp(spare)[0] in (0, 0.5) and unit * top < math.inf
    require(are_exact and spare < unit and 0 <= top <= EXACT_BELOW, "The unit, the spare or the top is wrong.")
    require(len(cost) == case.layout.start[-1], "The length of cost is wrong.")
    require(0 <= cost.min(initial=0) <= cost.max(initial=0) <= top, "An integer is out of range.")
    left = np.empty(case.layout.n_tables)
    _least_left(case.layout, case.written(), unit, spare, cost, left)
    rounded = Integers(case.layout, case.meter, case.conditions, cost, 0, top, top, unit)
    bound = max(min((yield rounded), rounded.limit), 0)
    return sum_down(left, unit * bound, -spare * bound)


def shift(
    case: Integers, parents: np.ndarray, children: np.ndarray, takes_all: np.ndarray, moved: np.ndarray
) -> Integers:
    """Move costs as the rule `move` does, and then each table's least to the constant.

    A link that `takes_all` moves the least of the parent's entries, and the others move the next amounts.
    """
    layout, sizes, cost = case.layout, case.layout.sizes, np.where(case.cost < case.top, case.cost, _ASIDE)
    require(len(parents) == len(children) == len(takes_all), "The links' arrays differ in length.")
    require_below(np.append(parents, children), layout.n_tables, "parents or children")
    require_runs(sizes[children[~takes_all]], len(moved), "moved")
    require(-_ASIDE < moved.min(initial=0) <= moved.max(initial=0) < _ASIDE, "An amount is out of range.")
    case.meter.spend(2 * sizes[parents].sum(dtype=float) + len(cost))
    scratch = np.empty((2, sizes.max(initial=0)), np.int64)
    require(
        _shift(layout, parents, children, takes_all, moved, cost, *scratch),
        "A child is not within its parent, or a sum overflows.",
    )
    least = np.minimum.reduceat(cost, layout.start[:-1])
    case.constant = case.top if _ASIDE in least else min(case.constant + sum(least.tolist()), case.top)
    require(case.constant >= 0, "The constant has become negative.")
    np.minimum(cost - np.repeat(least, sizes), case.top, out=case.cost)
    return case


def reals(case: Integers) -> Derivation:
    """Go on with terms: `unit` times the integers, and inf for those at the top."""
    case.meter.spend(len(case.cost))
    require(case.layout.arity[len(case.layout.n_labels) :].min(initial=2) > 1, "A term needs two variables.")
    cost = np.where(case.cost < case.top, case.cost * case.unit, np.inf)
    bound = yield from as_terms(case, *table_formulas(case.layout, cost))
    return case.constant + math.floor(min(max(bound / case.unit, 0), case.top))


def shrink(case: Integers) -> Integers:
    """Drop from every table the labels whose own cost is at the top."""
    layout, n = case.layout, len(case.layout.n_labels)
    case.meter.spend(len(case.cost) * layout.arity.max(initial=1))
    gone = case.cost[: layout.start[n]] == case.top
    counts = np.add.reduceat(~gone, layout.label_start[:-1], dtype=np.int64)
    require(counts.all(), "A variable keeps no label.")
    fill_labels(layout, layout.links(), gone, case.cost, -1)
    case.layout, case.cost = laid_out(counts, layout.arity[n:], layout.scope[n:]), case.cost[case.cost >= 0]
    case.conditions = Conditions()
    return case


def sweep(
    case: Integers,
    children: np.ndarray,
    degrees: np.ndarray,
    parents: np.ndarray,
    actions: np.ndarray,
    fractions: np.ndarray,
    modes: np.ndarray,
    cutoffs: np.ndarray,
) -> Integers:
    """Pass messages: each child takes its parents' least costs, pays its own least into the constant, and gives back.

    A mode is a row of `actions` and of `fractions`. The odd ones visit the children backwards.
    """
    layout, sizes, n_modes = case.layout, case.layout.sizes, len(fractions) // max(len(children), 1)
    require_runs(degrees, len(parents), "parents")
    require_below(np.append(children, parents), layout.n_tables, "children or parents")
    require(len(degrees) == len(children) and len(cutoffs) == len(modes), "The sweeps' arrays differ in length.")
    require((len(fractions), len(actions)) == (n_modes * len(children), n_modes * len(parents)), "A mode is cut short.")
    require(((fractions >= 0) & (fractions <= 1)).all(), "A fraction is out of range.")
    require_below(modes, n_modes, "modes")
    require_below(cutoffs, case.top + 1, "cutoffs")
    links = children, starts_of(degrees), parents
    scratch = np.empty((2, sizes.max(initial=0)), np.int64)
    for mode, cutoff in zip(modes.tolist(), cutoffs.tolist(), strict=True):
        case.meter.spend(_STEPS_A_SWEEP + 2 * sizes[parents].sum(dtype=float) + sizes[children].sum(dtype=float))
        how = actions.reshape(n_modes, -1)[mode], fractions.reshape(n_modes, -1)[mode], mode % 2 == 1
        case.limit = min(case.limit, cutoff)
        case.constant = _sweep(layout, *links, *how, case.cost, case.constant, cutoff, case.top, *scratch)
        require(case.constant >= 0, "A child is not within its parent, or gives more than it has.")
    return case


@kernel(allocates=False)
def _least_left(
    layout: Layout, cost: np.ndarray, unit: float, spare: float, taken: np.ndarray, left: np.ndarray
) -> None:
    for table in range(len(left)):
        least = np.inf
        for entry in range(np.uint64(layout.start[table]), np.uint64(layout.start[table + 1])):
            least = min(least, add_down(add_down(cost[entry], -unit * taken[entry]), spare * taken[entry]))
        left[table] = least


@kernel(allocates=False)
def _shift(
    layout: Layout,
    parents: np.ndarray,
    children: np.ndarray,
    takes_all: np.ndarray,
    moved: np.ndarray,
    cost: np.ndarray,
    below: np.ndarray,
    amounts: np.ndarray,
) -> bool:
    place, fits = 0, True
    for link, parent in enumerate(parents):
        above, own = part_of(layout, parent, cost), part_of(layout, children[link], cost)
        if not (fits and _is_within(layout, children[link], parent, below)):
            return False
        if takes_all[link]:
            _minimise(above, below, amounts[: len(own)], _ASIDE)
        for entry in range(len(own)):
            if not takes_all[link]:
                amounts[entry], place = moved[place], place + 1
            if max(own[entry], amounts[entry]) == _ASIDE:
                own[entry] = amounts[entry] = _ASIDE
            else:
                own[entry] += amounts[entry]
                fits &= abs(own[entry]) < _ASIDE
        for entry in range(np.uint64(len(above))):
            amount = amounts[np.uint64(below[entry])]
            is_aside = max(above[entry], amount) == _ASIDE
            above[entry] = _ASIDE if is_aside else above[entry] - amount
            fits &= is_aside | (abs(above[entry]) < _ASIDE)
    return fits


@kernel(allocates=False, inline=True)
def _is_within(layout: Layout, child: int, parent: int, below: np.ndarray) -> bool:
    """If so, `below` gets the child's entry for each of the parent's."""
    return match(layout, child, scope_of(layout, parent), below) == len(scope_of(layout, child)) and child != parent


@kernel(allocates=False, inline=True)
def _minimise(table: np.ndarray, below: np.ndarray, minima: np.ndarray, top: int) -> None:
    minima[:] = top
    for entry in range(np.uint64(len(table))):
        minima[np.uint64(below[entry])] = min(minima[np.uint64(below[entry])], table[entry])


@kernel(allocates=False)
def _sweep(
    layout: Layout,
    children: np.ndarray,
    first: np.ndarray,
    parents: np.ndarray,
    actions: np.ndarray,
    fractions: np.ndarray,
    backwards: bool,
    cost: np.ndarray,
    constant: int,
    cutoff: int,
    top: int,
    below: np.ndarray,
    amounts: np.ndarray,
) -> int:
    """Return the new constant, or -1 if a move is not allowed."""
    for turn in range(len(children)):
        visit = len(children) - 1 - turn if backwards else turn
        child, n_shares = children[visit], 0
        own = part_of(layout, child, cost)
        for link in range(first[visit], first[visit + 1]):
            above = part_of(layout, parents[link], cost)
            n_shares += actions[link] & _GIVES != 0
            if actions[link] & _TAKES:
                if not _is_within(layout, child, parents[link], below):
                    return -1
                _minimise(above, below, amounts[: len(own)], top)
                for entry in range(len(own)):
                    own[entry], amounts[entry] = min(own[entry] + amounts[entry], top), -amounts[entry]
                _add(above, below, amounts, top)
        least = top
        for value in own:
            least = min(least, value)
        constant += least
        if constant >= cutoff:
            return cutoff
        is_pruned = False
        for entry in range(len(own)):
            if own[entry] - least >= cutoff - constant or own[entry] == top:
                own[entry], amounts[entry], is_pruned = top, top, True
            else:
                amounts[entry] = np.int64((own[entry] - least) * fractions[visit])
                if float(n_shares) * amounts[entry] > 2.0**60 or n_shares * amounts[entry] > own[entry] - least:
                    return -1
                own[entry] -= least + n_shares * amounts[entry]
        for gives in _GIVES, 0:
            for link in range(first[visit], first[visit + 1] if gives or is_pruned else 0):
                if actions[link] & _GIVES == gives:
                    if not _is_within(layout, child, parents[link], below):
                        return -1
                    _add(part_of(layout, parents[link], cost), below, amounts, top)
            for entry in range(len(own)):  # the other parents learn only what is set aside
                amounts[entry] = top if own[entry] == top else 0
    return constant


@kernel(allocates=False, inline=True)
def _add(table: np.ndarray, below: np.ndarray, amounts: np.ndarray, top: int) -> None:
    for entry in range(np.uint64(len(table))):
        table[entry] = min(table[entry] + amounts[np.uint64(below[entry])], top) if table[entry] < top else top
