"""Rules on costs that are written out: moving them, adding valid inequalities, and branching."""

from dataclasses import replace

import numpy as np

from polymrf.arrays import starts_of
from polymrf.certificates.rules.cases import Derivation, Excess, Tables, Terms
from polymrf.certificates.rules.layout import Layout, match, part_of, require, require_below, require_runs, scope_of
from polymrf.certificates.rules.rounding import add_down
from polymrf.kernels import kernel


def write(case: Terms) -> Tables:
    return Tables(case.layout, case.meter, case.conditions, case.written(), [])


def extend(case: Tables, arity: np.ndarray, scope: np.ndarray) -> Tables:
    """Add tables of zeros."""
    require(arity.all(), "A table needs a variable.")
    case.layout = case.layout.extended(arity, scope)
    case.cost = np.pad(case.cost, (0, case.meter.allocate(case.layout.start[-1]) - len(case.cost)))
    return case


def move(case: Tables, parents: np.ndarray, children: np.ndarray, moved: np.ndarray) -> Tables:
    """Move an amount to each entry of a child from the parent's entries that agree with it. No total changes."""
    layout, sizes = case.layout, case.layout.sizes
    require(len(parents) == len(children), "There are not as many parents as children.")
    require_below(np.append(parents, children), layout.n_tables, "parents or children")
    require_runs(sizes[children], len(moved), "moved")
    case.meter.spend(sizes[parents].sum(dtype=float))
    scratch = np.empty(sizes.max(initial=0), np.int64)
    require(
        _move(layout, parents, children, moved, case.cost, scratch), "A child has a variable that its parent lacks."
    )
    return case


def cycles(
    case: Tables,
    multipliers: np.ndarray,
    lengths: np.ndarray,
    variables: np.ndarray,
    tables: np.ndarray,
    crosses: np.ndarray,
    sides: np.ndarray,
) -> Tables:
    """Add cycle inequalities. Round a cycle, a labelling changes sides an even number of times.

    An odd number of steps are marked `crosses`, so at least one step does not do as it is marked.
    """
    layout, start = case.layout, starts_of(lengths)
    require(len(variables) == len(tables) == len(crosses), "The steps' arrays differ in length.")
    require_runs(lengths, len(tables), "the steps")
    require_below(variables, len(layout.n_labels), "variables")
    require_below(tables, layout.n_tables, "tables")
    require_runs(layout.n_labels[variables], len(sides), "sides")
    require(len(multipliers) == len(lengths) and (multipliers >= 0).all(), "A multiplier is missing or negative.")
    require((np.diff(starts_of(crosses)[start]) % 2).all(), "A cycle has an even number of crossing steps.")
    case.meter.spend(2 * layout.sizes[tables].sum(dtype=float))
    following, weights = np.arange(1, len(tables) + 1), np.repeat(multipliers, lengths)
    following[start[1:] - 1] = start[:-1]
    steps = tables, variables, following, starts_of(layout.n_labels[variables]), sides
    scratch = np.empty((2, layout.sizes.max(initial=0)), np.int64)
    is_closed = _charge(layout, *steps, np.where(crosses, weights, -weights), case.cost, *scratch)
    require(is_closed, "A cycle steps through a table that lacks one of its variables.")
    case.constants += [multipliers, -weights[crosses]]
    return case


def branch(case: Tables, entries: np.ndarray, first_has_them: bool) -> Derivation:
    """Bound the labellings that pay one of these entries of one table, and those that pay another of its entries."""
    start = case.layout.start
    require_below(entries, start[-1], "entries")
    table = np.searchsorted(start, entries, side="right") - 1
    require(len(table) and (table == table[0]).all(), "The entries of a branch are not those of one table.")
    case.meter.spend(len(case.cost) + len(case.constants))
    bound = yield _split_off(case, slice(*start[table[0] : table[0] + 2]), entries, first_has_them)
    return min(bound, (yield case))


def _split_off(case: Tables, table: slice, entries: np.ndarray, has_them: bool) -> Tables:
    """Return a copy that allows only these entries of the table, or only its others. The case keeps the rest."""
    copy = replace(case, cost=case.cost.copy(), constants=case.constants.copy())
    in_copy = np.full(table.stop - table.start, not has_them)
    in_copy[entries - table.start] = has_them
    copy.cost[table][~in_copy] = case.cost[table][in_copy] = np.inf
    return copy


def ray(case: Terms | Tables) -> Derivation:
    """Bound first with every finite cost set to zero. If that is positive, every labelling is forbidden (Farkas)."""
    costless: Terms | Tables
    if isinstance(case, Tables):
        case.meter.spend(len(case.cost))
        costless = replace(case, cost=_forbidden(case.cost), constants=[])
    else:
        own, formulas, least, forbids = case.excess
        case.meter.spend(len(own) + len(formulas.pool) + len(least))
        weight = np.where(np.diff(formulas.pool_start, append=0)[formulas.table] > 0, formulas.weight, 0.0)
        formulas = formulas._replace(weight=weight, pool=_forbidden(formulas.pool))
        costless = replace(case, excess=Excess(_forbidden(own), formulas, np.zeros_like(least), forbids))
    is_infeasible = (yield costless) > 0
    return max((yield case), np.inf if is_infeasible else -np.inf)


def _forbidden(costs: np.ndarray) -> np.ndarray:
    return np.where(costs == np.inf, np.inf, 0.0)


def exclude(case: Terms, labels: np.ndarray) -> Derivation:
    """Bound the labellings that take one of the marked labels, and those that take none."""
    require(len(labels) == len(case.excess.own), "The length of labels is wrong.")
    bound = yield replace(case, conditions=case.conditions._replace(one_of=labels))
    return min(bound, (yield case.without(labels)))


@kernel(allocates=False)
def _move(
    layout: Layout, parents: np.ndarray, children: np.ndarray, moved: np.ndarray, cost: np.ndarray, below: np.ndarray
) -> bool:
    place = 0
    for link, parent in enumerate(parents):
        above, child = part_of(layout, parent, cost), children[link]
        if match(layout, child, scope_of(layout, parent), below) != len(scope_of(layout, child)):
            return False
        for entry in range(np.uint64(len(above))):
            above[entry] = add_down(above[entry], -moved[np.uint64(place + below[entry])])
        for entry in range(layout.start[child], layout.start[child + 1]):
            cost[entry], place = add_down(cost[entry], moved[place]), place + 1
    return True


@kernel(allocates=False)
def _charge(
    layout: Layout,
    tables: np.ndarray,
    variables: np.ndarray,
    following: np.ndarray,
    side_start: np.ndarray,
    sides: np.ndarray,
    amounts: np.ndarray,
    cost: np.ndarray,
    here: np.ndarray,
    there: np.ndarray,
) -> bool:
    """Add each step's amount to the entries of its table that put its two variables on different sides."""
    for step, table in enumerate(tables):
        scope, entries, after = scope_of(layout, table), part_of(layout, table, cost), following[step]
        if not (match(layout, variables[step], scope, here) and match(layout, variables[after], scope, there)):
            return False
        for entry in range(len(entries)):
            if sides[side_start[step] + here[entry]] != sides[side_start[after] + there[entry]]:
                entries[entry] = add_down(entries[entry], amounts[step])
    return True
