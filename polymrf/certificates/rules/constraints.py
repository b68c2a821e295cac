"""Rules that draw on the model's linear and all-different constraints."""

from dataclasses import replace
from functools import reduce

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.certificates.rules.cases import Case, Derivation, Excess, Tables, Terms
from polymrf.certificates.rules.layout import Layout, require, require_below
from polymrf.certificates.rules.rounding import add_down_at, sum_down
from polymrf.model.constraints import EXEMPT, Constraint, Distinct, Linear

_ROW_BITS, _STEPS_A_CONSTRAINT = 52, 1000


def price(case: Terms, numbers: np.ndarray, rows: np.ndarray, multipliers: np.ndarray) -> Derivation:
    """Add to the labels' own costs each multiplier times its row's left side less its limit (Lagrange)."""
    require(len(numbers) == len(rows) == len(multipliers), "The arguments differ in length.")
    own, constants, order = case.excess.own.copy(), [], numbers.argsort(kind="stable")
    for run in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else ():
        _, labels, charges, refunds = _charges(case, numbers[run[0]], rows[run], multipliers[run])
        add_down_at(own, labels, charges)
        constants.append(refunds)
    least = np.minimum.reduceat(own, case.layout.label_start[:-1])
    add_down_at(own, np.arange(len(own)), -np.where(least < np.inf, least, 0.0).repeat(case.layout.n_labels))
    return sum_down(least, *constants, (yield replace(case, excess=case.excess._replace(own=own))))


def rows(case: Tables, number: int, which: np.ndarray, factors: np.ndarray, multipliers: np.ndarray) -> Tables:
    """The same on tables, where a row may first be multiplied by the indicator of a label, its factor.

    A product of two variables' indicators is an entry of their pair. If they have none, that charge is left out.
    """
    layout = case.layout
    require(len(which) == len(factors) == len(multipliers), "The arguments differ in length.")
    require_below(factors + 1, layout.label_start[-1] + 1, "factors")
    row, labels, charges, refunds = _charges(case, number, which, multipliers)
    factor, is_plain = factors[row], factors < 0
    entries = labels if is_plain.all() else np.where(factor < 0, labels, _product_entries(layout, factor, labels))
    add_down_at(case.cost, entries[entries >= 0], charges[entries >= 0])
    add_down_at(case.cost, factors[~is_plain], refunds[~is_plain])
    case.constants.append(refunds[is_plain])
    return case


def cover(case: Tables, number: int, row: int, places: np.ndarray, multiplier: float) -> Tables:
    """Charge a cover: if these labels together break a row, not all their variables take one that is as heavy."""
    constraint = _constraint(case, number)
    require(isinstance(constraint, Linear) and row in (0, 1), "A cover needs a row of a linear constraint.")
    assert isinstance(constraint, Linear)
    require(0 <= multiplier < 2.0**900, "The multiplier is negative or too large.")
    require_below(places, constraint.start[-1], "places")
    (weights, limit), member = _side(constraint, row), np.searchsorted(constraint.start, places, side="right") - 1
    require((np.diff(member) > 0).all() and weights[places].sum() > limit, "The labels are no cover.")
    sizes = constraint.n_labels[member]
    theirs = ranges(constraint.start[member], sizes)
    heavy = theirs[weights[theirs] >= weights[places].repeat(sizes)]
    add_down_at(case.cost, _labels(case.layout, constraint)[heavy], multiplier)
    case.constants.append(np.nextafter([-multiplier * (len(places) - 1)], -np.inf))
    return case


def propagate(case: Terms, numbers: np.ndarray) -> Terms | float:
    """For each constraint in turn, forbid the labels that cannot meet it with any of the others' that remain."""
    allowed = case.excess.own < np.inf
    for number in numbers:
        constraint = _constraint(case, number)
        labels, first, sizes = _labels(case.layout, constraint), constraint.start[:-1], constraint.n_labels
        left = allowed[labels]
        if isinstance(constraint, Linear):
            for weights, limit in _side(constraint, 0), _side(constraint, 1):
                least = np.minimum.reduceat(np.where(left, weights, weights.max(initial=0)), first)
                if least.sum() > limit:
                    return np.inf
                left &= weights - least.repeat(sizes) <= limit - least.sum()
        else:
            values = constraint.values
            is_sure = left & (np.add.reduceat(left, first) == 1).repeat(sizes) & (values != EXEMPT)
            if len(np.unique(values[is_sure])) < is_sure.sum():
                return np.inf
            left &= is_sure | ~np.isin(values, values[is_sure])
        allowed[labels] = left
    return case.without(~allowed) if np.logical_or.reduceat(allowed, case.layout.label_start[:-1]).all() else np.inf


def tabulate(case: Terms, numbers: np.ndarray, arity: np.ndarray, scope: np.ndarray, kept: np.ndarray) -> Terms:
    """Add terms that forbid what each of these constraints does on a scope, or for -1 nothing. Keep the marked ones."""
    require(len(numbers) == len(arity) and len(kept) == len(case.conditions.constraints), "A length is wrong.")
    require(arity.min(initial=2) > 1, "A term needs two variables.")
    layout, (own, formulas, least, forbids) = case.layout.extended(arity, scope), case.excess
    sizes, start = layout.sizes[case.layout.n_tables :], starts_of(arity)
    case.meter.allocate(sizes.sum() + len(formulas.pool))
    broken = [
        np.zeros(sizes[at], bool)
        if number == -1
        else _broken(_constraint(case, number), scope[start[at] : start[at + 1]])
        for at, number in enumerate(numbers)
    ]
    pool = np.concatenate([formulas.pool, *(np.where(table.ravel(), np.inf, 0.0) for table in broken)])
    tables, pool_start = len(formulas.pool_start) - 1 + np.arange(len(arity)), len(formulas.pool) + starts_of(sizes)
    formulas = formulas._replace(pool=pool, pool_start=np.append(formulas.pool_start[:-1], pool_start))
    more = np.append(least, np.zeros(len(arity))), np.append(forbids, np.ones(len(arity), bool))
    left = tuple(constraint for constraint, keep in zip(case.conditions.constraints, kept, strict=True) if keep)
    conditions = case.conditions._replace(constraints=left)
    return Terms(layout, case.meter, conditions, Excess(own, formulas.with_tables(tables), *more))


def carried(case: Terms, kept: np.ndarray, counts: np.ndarray) -> tuple[Constraint, ...]:
    """Return what the constraints say of the `kept` labels, on the variables whose `counts` of those are above 1."""
    place, new = np.cumsum(counts > 1) - 1, list[Constraint]()
    for number in range(len(case.conditions.constraints)):
        old = _constraint(case, number)
        stays, sizes = kept[_labels(case.layout, old)], counts[old.variables]
        if isinstance(old, Distinct):
            free = sizes > 1
            values = old.values[stays][free.repeat(sizes)]
            new.append(Distinct(place[old.variables[free]], starts_of(sizes[free]), values))
            continue
        least = np.minimum.reduceat(old.weights[stays], starts_of(sizes)[:-1])
        weights, paid = old.weights[stays] - least.repeat(sizes), int(least.sum())
        free = np.maximum.reduceat(weights, starts_of(sizes)[:-1]) > 0
        limits = old.lower - paid, old.upper - paid
        new.append(Linear(place[old.variables[free]], starts_of(sizes[free]), weights[free.repeat(sizes)], *limits))
    return tuple(new)


def _constraint(case: Case, number: int) -> Constraint:
    require(0 <= number < len(case.conditions.constraints), "The case has no such constraint.")
    constraint = case.conditions.constraints[number]
    case.meter.spend(_STEPS_A_CONSTRAINT + 4 * constraint.start[-1])
    return constraint


def _labels(layout: Layout, constraint: Constraint) -> np.ndarray:
    return ranges(layout.start[constraint.variables], constraint.n_labels)


def _side(constraint: Linear, row: int) -> tuple[np.ndarray, int]:
    """Write the upper limit (row 0) or the lower (row 1) as an upper limit on weights that are not negative."""
    if row == 0:
        return constraint.weights, constraint.upper
    most = np.maximum.reduceat(constraint.weights, constraint.start[:-1])
    return most.repeat(constraint.n_labels) - constraint.weights, int(most.sum()) - constraint.lower


def _charges(
    case: Case, number: int, rows: np.ndarray, multipliers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each charge's row, label and amount, and each row's refund, all rounded down."""
    constraint = _constraint(case, number)
    require(((multipliers >= 0) & (multipliers < 2.0**900)).all(), "A multiplier is negative or too large.")
    if isinstance(constraint, Linear):
        total = int(np.maximum.reduceat(constraint.weights, constraint.start[:-1]).sum())
        shift, sides = max(total.bit_length() - _ROW_BITS, 0), [_side(constraint, 0), _side(constraint, 1)]
        # Dropping bits lowers each weight. The left side is then whole, so the limit may be rounded down too.
        weights = np.concatenate([side >> shift for side, _ in sides]).astype(float)
        limits = np.array([min(max(limit, -1), total) >> shift for _, limit in sides], float)
        row_of, places = np.divmod(used := np.flatnonzero(weights), max(constraint.start[-1], 1))
        weights = weights[used]
    else:
        places = np.argsort(constraint.values, kind="stable")[np.count_nonzero(constraint.values == EXEMPT) :]
        values, row_of = np.unique(constraint.values[places], return_inverse=True)
        weights, limits = np.ones(len(places)), np.ones(len(values))
    require_below(rows, len(limits), "rows")
    start = starts_of(np.bincount(row_of, minlength=len(limits)))
    sizes = np.diff(start)[rows]
    case.meter.allocate(4 * sizes.sum())
    row, entries = np.repeat(np.arange(len(rows)), sizes), ranges(start[rows], sizes)
    charges, refunds = _times_down(multipliers[row], weights[entries]), _times_down(multipliers, -limits[rows])
    return row, _labels(case.layout, constraint)[places[entries]], charges, refunds


def _times_down(multipliers: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    products = multipliers * wholes
    return np.where((np.abs(wholes) <= 1) | (multipliers == 0), products, np.nextafter(products, -np.inf))


def _product_entries(layout: Layout, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the entry that is paid just if both labels are taken, or -1 if there is none."""
    n, pairs = len(layout.n_labels), np.flatnonzero(layout.arity == 2)
    keys = layout.scope[layout.scope_start[pairs]] * n + layout.scope[layout.scope_start[pairs] + 1]
    pairs, keys = np.append(pairs[np.argsort(keys)], 0), np.append(np.sort(keys), n * n)
    low, high = np.maximum(np.minimum(one, other), 0), np.maximum(one, other)
    variable = np.repeat(np.arange(n), layout.n_labels)
    u, v = variable[low], variable[high]
    found = np.searchsorted(keys, u * n + v)
    entries = layout.start[pairs[found]] + (low - layout.start[u]) * layout.n_labels[v] + high - layout.start[v]
    return np.where(one == other, one, np.where(keys[found] == u * n + v, entries, -1))


def _broken(constraint: Constraint, scope: np.ndarray) -> np.ndarray:
    """Mark the entries on all of a linear constraint's variables, or on two of an all-different's, that break it."""
    require(np.isin(scope, constraint.variables).all(), "A variable is not the constraint's.")
    parts = [slice(*constraint.start[at : at + 2]) for at in np.searchsorted(constraint.variables, scope)]
    if isinstance(constraint, Linear):
        require(len(scope) == len(constraint.variables), "A linear constraint's table lacks one of its variables.")
        sums = reduce(np.add.outer, [constraint.weights[part] for part in parts])
        return (sums < constraint.lower) | (sums > constraint.upper)
    require(len(scope) == 2, "An all-different constraint's table is no pair.")
    return np.equal.outer(*(constraint.values[part] for part in parts)) & (constraint.values[parts[1]] != EXEMPT)
