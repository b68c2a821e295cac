"""Rules that lead to other terms, mostly on fewer variables or labels.

Where a rule takes `arity` and `scope`, they list the new terms after the variables' own. Each old term is added to
the new one on the same variables. If there is none it is left out, which is sound since it is not negative.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.certificates.rules.cases import (
    Case,
    Conditions,
    Derivation,
    Excess,
    Terms,
    as_terms,
    excess_at,
    table_formulas,
)
from polymrf.certificates.rules.constraints import carried
from polymrf.certificates.rules.layout import (
    Layout,
    Links,
    fill_label,
    laid_out,
    part_of,
    require,
    require_below,
    require_runs,
    scope_of,
    stride_of,
)
from polymrf.certificates.rules.rounding import EXACT_BELOW, add_down, sum_down
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import TABLE
from polymrf.model.constraints import Constraint

_FIXED, _ABSENT = -1, -2


class _Reading(NamedTuple):
    """Old variable v has the label ``labels[first[v] + a]`` when new variable `place[v]` has label a.

    A `_FIXED` one reads a as 0. The terms on an `_ABSENT` one are left out.
    """

    place: np.ndarray
    first: np.ndarray
    labels: np.ndarray


def arrange(case: Terms, arity: np.ndarray, scope: np.ndarray) -> Terms:
    """List the same terms in another order."""
    old, n = case.layout, len(case.layout.n_labels)
    if np.array_equal(old.scope[n:], scope) and np.array_equal(old.arity[n:], arity):
        return case
    order = n + np.argsort(_homes(old, np.arange(n), laid_out(old.n_labels, arity, scope))[n:])
    layout = old.subset(order)
    require(np.array_equal(layout.scope[n:], scope), "The terms that are listed are not the model's.")
    return replace(case, layout=layout, excess=case.excess.subset(order - n))


def restrict(case: Terms, kept: np.ndarray, arity: np.ndarray, scope: np.ndarray) -> Derivation:
    """Keep the marked labels, and the variables that have several. Any other labelling pays a dropped label's cost."""
    require(len(kept) == len(case.excess.own), "The length of kept is wrong.")
    before, label_start = starts_of(kept), case.layout.label_start
    counts = np.diff(before[label_start])
    require(counts.all(), "A variable keeps no label.")
    labels, free = np.flatnonzero(kept) - np.repeat(label_start[:-1], counts), counts > 1
    reading = _Reading(np.where(free, np.cumsum(free) - 1, _FIXED), before[label_start[:-1]], labels)
    intact, constraints = counts == case.layout.n_labels, carried(case, kept, counts)
    bound = yield from _recast(case, reading, counts[free], intact, arity, scope, constraints)
    return min(bound, case.excess.own.min(initial=np.inf, where=~kept))


def follow(case: Terms, leader: np.ndarray, partners: np.ndarray, arity: np.ndarray, scope: np.ndarray) -> Derivation:
    """Let a leader's label decide its follower's. Any other labelling pays another entry of their pair."""
    n_labels = case.layout.n_labels
    require(len(leader) == len(n_labels), "The length of leader is wrong.")
    require_below(leader, len(leader), "leader")
    leads = leader == np.arange(len(leader))
    require(leads[leader].all(), "A leader follows another.")
    sizes = np.where(leads, 0, n_labels[leader])
    require_runs(sizes, len(partners), "partners")
    require_below(partners, np.repeat(n_labels, sizes), "partners")
    first = np.where(leads, len(partners), starts_of(sizes)[:-1])
    reading = _Reading((np.cumsum(leads) - 1)[leader], first, np.append(partners, np.arange(n_labels.max(initial=0))))
    astray = np.where(leads, np.inf, 0.0)
    case.meter.spend(case.layout.start[-1])
    _price_straying(case.layout, case.excess, leader, reading, astray)
    return min((yield from _recast(case, reading, n_labels[leads], leads, arity, scope)), astray.min(initial=np.inf))


def split(case: Terms, inside: np.ndarray, arity: np.ndarray, scope: np.ndarray) -> Derivation:
    """Add a bound on the terms that avoid the marked variables to one on the terms within them."""
    layout, n = case.layout, len(case.layout.n_labels)
    require(len(inside) == n, "The length of inside is wrong.")
    outside = np.flatnonzero(~np.logical_or.reduceat(inside[layout.scope], layout.scope_start[n:-1]))
    own = np.where(np.repeat(inside, layout.n_labels), 0.0, case.excess.own)
    bound = yield Terms(
        layout.subset(n + outside), case.meter, Conditions(), case.excess.subset(outside)._replace(own=own)
    )
    return sum_down(bound, (yield from within(case, inside, arity, scope)))


def within(case: Terms, inside: np.ndarray, arity: np.ndarray, scope: np.ndarray) -> Derivation:
    n_labels, place = case.layout.n_labels, np.where(inside, np.cumsum(inside) - 1, _ABSENT)
    reading = _Reading(place, np.zeros_like(place), np.arange(n_labels.max(initial=0)))
    return _recast(case, reading, n_labels[inside], inside, arity, scope)


def dominate(case: Terms, variables: np.ndarray, labels: np.ndarray, rivals: np.ndarray) -> Derivation:
    """Remove each label in turn, and take off the bound the most that changing it to its rival can cost."""
    layout, losses = case.layout, np.zeros(len(variables))
    require(len(variables) == len(labels) == len(rivals), "The lengths of labels and rivals are wrong.")
    require_below(variables, len(layout.n_labels), "variables")
    require_below(np.stack([labels, rivals]), layout.n_labels[variables], "labels or rivals")
    require((labels != rivals).all(), "A label is its own rival.")
    case.meter.spend(
        (np.bincount(layout.scope, np.repeat(layout.sizes, layout.arity)) / layout.n_labels)[variables].sum()
    )
    cost = case.written()
    _dominate(layout, layout.links(), cost, variables, labels, rivals, losses)
    left = replace(case.without(cost[: len(case.excess.own)] == np.inf), conditions=Conditions())
    del cost
    return sum_down(losses, (yield left))


def whole(case: Terms, step: int, divides: bool) -> Derivation:
    """Round the costs to multiples of `step`, at a loss if that raises any, and the bound up to the next multiple.

    If `divides`, the subcase has those costs divided by `step`.
    """
    require(0 < step < EXACT_BELOW, "The step is out of range.")
    own, formulas, *_ = case.excess
    unit, losses = step if divides else 1, np.zeros(0)
    numbers = own, formulas.pool, formulas.weight, formulas.weight * formulas.cap
    case.meter.spend(sum(map(len, numbers)))
    if step == 1 and all((np.rint(array) == array).all() for array in numbers):
        bound = yield case
    else:
        cost, losses = case.written(), np.empty(case.layout.n_tables)
        require(_round(case.layout, cost, step, unit, losses), "The costs are too large to be rounded to that step.")
        bound = yield from as_terms(case, *table_formulas(case.layout, cost))
    if not 0 < bound < np.inf:
        return sum_down(losses, max(bound, 0.0))
    total = -(-int(np.ceil(bound)) * unit // step) * step
    return sum_down(losses, float(total) if float(total) <= total else np.nextafter(float(total), 0))


def _recast(
    case: Terms,
    reading: _Reading,
    n_labels: np.ndarray,
    intact: np.ndarray,
    arity: np.ndarray,
    scope: np.ndarray,
    constraints: tuple[Constraint, ...] = (),
) -> Derivation:
    """Bound the terms as `reading` sees them. A formula on `intact` variables stays one, if it is alone on them."""
    require(arity.min(initial=2) > 1, "A term needs two variables.")
    old, new, (_, formulas, least, _) = case.layout, laid_out(n_labels, arity, scope), case.excess
    n, home = len(old.n_labels), _homes(old, reading.place, new)
    is_compact = (formulas.kind != TABLE) | (np.bincount(formulas.table + 1)[formulas.table + 1] > 1)
    is_compact &= np.logical_and.reduceat((intact & (reading.place >= 0))[old.scope], old.scope_start[n:-1])
    stays = np.flatnonzero(is_compact & (home[n:] >= len(n_labels)) & (np.bincount(home + 2)[home[n:] + 2] == 1))
    target, sizes = home[n + stays], new.sizes
    home[n + stays], sizes[target] = _ABSENT, 0
    start = starts_of(sizes)
    cost, constants = np.zeros(case.meter.allocate(start[-1])), np.zeros(old.n_tables)
    case.meter.spend(sizes[home[home >= 0]].sum() + len(old.scope))
    _add_terms(old, case.excess, reading, home, new._replace(start=start), cost, constants)
    own, made = table_formulas(new._replace(start=start), cost)
    if len(stays):
        used, number = np.unique(formulas.table[stays], return_inverse=True)
        lengths = np.where(used < 0, 0, formulas.pool_start[used + 1] - formulas.pool_start[used])
        for mine, theirs in zip(made[:3], formulas[:3], strict=True):
            mine[target - len(n_labels)] = theirs[stays]
        made.table[target - len(n_labels)] = len(arity) + number
        pool = np.append(made.pool, formulas.pool[ranges(formulas.pool_start[used], lengths)])
        made = made._replace(pool=pool, pool_start=starts_of(np.append(np.diff(made.pool_start), lengths)))
        constants[n + stays] = -least[stays]
    return as_terms(Case(new, case.meter, Conditions(constraints=constraints)), own, made, constants)


def _homes(old: Layout, place: np.ndarray, new: Layout) -> np.ndarray:
    """Return the new table on the places of each old one's variables; or `_FIXED`, or `_ABSENT` if there is none."""
    home = np.empty(old.n_tables, np.int64)
    _find_homes(old, place, new, np.full(2 * new.n_tables + 1, _ABSENT), np.empty(len(old.scope), np.int64), home)
    return home


@kernel(allocates=False)
def _find_homes(
    old: Layout, place: np.ndarray, new: Layout, slots: np.ndarray, image: np.ndarray, home: np.ndarray
) -> None:
    for table in range(len(new.start) - 1):
        slots[_slot(new, slots, scope_of(new, table))] = table
    for term in range(len(home)):
        count, is_absent = 0, False
        for variable in scope_of(old, term):
            is_absent |= place[variable] == _ABSENT
            if place[variable] >= 0 and not (count and image[count - 1] == place[variable]):
                image[count], count = place[variable], count + 1
        if count == 2 and image[0] > image[1]:  # only a follower's place is out of order
            image[0], image[1] = image[1], image[0]
        home[term] = _ABSENT if is_absent else slots[_slot(new, slots, image[:count])] if count else _FIXED


@kernel(allocates=False, inline=True)
def _slot(layout: Layout, slots: np.ndarray, scope: np.ndarray) -> int:
    """Return where a hash table with linear probing has this scope, or would put it."""
    key = np.uint64(0)
    for variable in scope:
        key = (key + np.uint64(variable + 1)) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
    slot = int(np.int64(key % np.uint64(len(slots))))
    while slots[slot] >= 0:
        other = scope_of(layout, slots[slot])
        is_same = len(other) == len(scope)
        for axis in range(len(scope)):
            is_same = is_same and other[axis] == scope[axis]
        if is_same:
            break
        slot = (slot + 1) % len(slots)
    return slot


@kernel
def _add_terms(
    old: Layout,
    excess: Excess,
    reading: _Reading,
    home: np.ndarray,
    new: Layout,
    cost: np.ndarray,
    constants: np.ndarray,
) -> None:
    largest = 1
    for table in range(len(new.start) - 1):
        largest = max(largest, new.start[table + 1] - new.start[table])
    source = np.empty(largest, np.int64)  # the old entry for each new one
    for term in range(len(home)):
        if home[term] == _ABSENT:
            continue
        source[0], known = _offset(old, reading, term, _FIXED, 0), 1
        if home[term] == _FIXED:
            constants[term] = excess_at(old, excess, term, source[0])
            continue
        for variable in scope_of(new, home[term])[::-1]:
            for label in range(new.n_labels[variable] - 1, -1, -1):
                offset = _offset(old, reading, term, variable, label)
                for entry in range(known):
                    source[label * known + entry] = source[entry] + offset
            known *= new.n_labels[variable]
        table = part_of(new, home[term], cost)
        for entry in range(known):
            table[entry] = add_down(table[entry], excess_at(old, excess, term, source[entry]))


@kernel(allocates=False, inline=True)
def _offset(old: Layout, reading: _Reading, term: int, place: int, label: int) -> int:
    """Return what the old variables with this place add to the number of a term's entry."""
    offset = 0
    for variable in scope_of(old, term):
        offset *= old.n_labels[variable]
        if reading.place[variable] == place:
            offset += reading.labels[reading.first[variable] + label]
    return offset


@kernel(allocates=False)
def _price_straying(layout: Layout, excess: Excess, leader: np.ndarray, reading: _Reading, astray: np.ndarray) -> None:
    """Find the least that each follower's pair with its leader costs at another label than the partner."""
    for term in range(len(leader), len(layout.start) - 1):
        ends = scope_of(layout, term)
        for side in range(2 if len(ends) == 2 else 0):
            follower, head, least = ends[side], ends[1 - side], np.inf
            if leader[follower] == head:
                for label in range(layout.n_labels[head]):
                    for other in range(layout.n_labels[follower]):
                        if other != reading.labels[reading.first[follower] + label]:
                            entry = label * stride_of(layout, term, head) + other * stride_of(layout, term, follower)
                            least = min(least, excess_at(layout, excess, term, entry))
                astray[follower] = least


@kernel(allocates=False)
def _dominate(
    layout: Layout,
    links: Links,
    cost: np.ndarray,
    variables: np.ndarray,
    labels: np.ndarray,
    rivals: np.ndarray,
    losses: np.ndarray,
) -> None:
    for step, variable in enumerate(variables):
        gain = 0.0  # of the change, at worst
        for link in links.by_variable[links.variable_start[variable] : links.variable_start[variable + 1]]:
            table, stride, worst = part_of(layout, links.table[link], cost), links.stride[link], np.inf
            for block in range(0, len(table), stride * layout.n_labels[variable]):
                for entry in range(block, block + stride):
                    before, after = table[entry + labels[step] * stride], table[entry + rivals[step] * stride]
                    worst = min(worst, add_down(before, -after))
            gain = add_down(gain, worst)
        losses[step] = min(gain, 0.0)
        fill_label(layout, links, variable, labels[step], cost, np.inf)


@kernel(allocates=False)
def _round(layout: Layout, cost: np.ndarray, step: int, unit: int, losses: np.ndarray) -> bool:
    for table in range(len(losses)):
        losses[table] = 0.0
        for entry in range(layout.start[table], layout.start[table + 1]):
            rounded = step * np.rint(cost[entry] / step)
            if step > 1 and EXACT_BELOW <= rounded < np.inf:
                return False
            losses[table], cost[entry] = min(losses[table], add_down(cost[entry], -rounded)), rounded / unit
    return True
