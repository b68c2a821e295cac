"""Inequalities ``sum of coefficient * [label is taken] <= limit``, derived once and then used in any subcase."""

from dataclasses import dataclass

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.certificates.rules.cases import MOST_ENTRIES, Derivation, Tables, Terms
from polymrf.certificates.rules.layout import require, require_below, require_runs
from polymrf.certificates.rules.rounding import add_down_at
from polymrf.errors import TooLargeError

CLIQUE, HALF = -1, -2
_LARGEST, _STEPS_A_ROW = 2**24, 1000  # the first keeps every sum of coefficients exact

Row = tuple[np.ndarray, np.ndarray, int]  # labels, their coefficients, and the limit: whole and not negative


@dataclass(eq=False)
class Inequalities(Tables):
    """Tables, and rows that every labelling of finite cost meets."""

    rows: list[Row]


def inequalities(
    case: Terms, marked: np.ndarray, kinds: np.ndarray, sizes: np.ndarray, items: np.ndarray
) -> Derivation:
    """Write the tables out with the marked entries forbidden, and derive a row of each kind from its run of items.

    No cost is negative, so a labelling that pays a marked entry costs at least the least of them. The others take:

    - at most one label of a CLIQUE, in which any two are of one variable or make a forbidden entry;
    - fewer of some labels of a table's variables than it has variables, if it forbids every entry made of them;
    - at most HALF the sum of earlier rows. The coefficients may be rounded down, as no indicator is negative, and
      then the limit, as the left side is whole (Chvátal-Gomory).
    """
    layout, cost, rows, held = case.layout, case.written(), list[Row](), 0
    require(len(marked) == len(cost) and len(kinds) == len(sizes), "The length of marked or kinds is wrong.")
    require_runs(sizes, len(items), "items")
    require(((kinds >= HALF) & (kinds < layout.n_tables) & (sizes > 0)).all(), "A row has no kind or no items.")
    elsewhere, cost[marked] = float(cost.min(initial=np.inf, where=marked)), np.inf
    n, pairs = len(layout.n_labels), np.flatnonzero(layout.arity == 2)
    keys = layout.scope[layout.scope_start[pairs]] * n + layout.scope[layout.scope_start[pairs] + 1]
    pairs, keys = pairs[np.argsort(keys)], np.append(np.sort(keys), n * n)
    for kind, start, size in zip(kinds, starts_of(sizes), sizes, strict=False):
        case.meter.spend(_STEPS_A_ROW + size)
        listed = np.unique(items[start : start + size])
        require_below(listed, len(rows) if kind == HALF else layout.start[n], "items")
        if kind == HALF:
            rows.append(_halved(case, [rows[row] for row in listed]))
            if (held := held + len(rows[-1][0])) > MOST_ENTRIES:
                raise TooLargeError(f"The certificate's rows have more than {MOST_ENTRIES:,} entries, the limit.")
            continue
        variable = np.searchsorted(layout.start, listed, side="right") - 1
        label = listed - layout.start[variable]
        if kind == CLIQUE:
            later = len(listed) - np.searchsorted(variable, variable, side="right")  # labels of later variables
            case.meter.allocate(8 * later.sum())
            one, other = np.repeat(np.arange(len(listed)), later), ranges(len(listed) - later, later)
            found = np.searchsorted(keys, wanted := variable[one] * n + variable[other])
            require((keys[found] == wanted).all(), "Two variables of a clique share no table.")
            entries = layout.start[pairs[found]] + label[one] * layout.n_labels[variable[other]] + label[other]
        else:
            scope, entries = layout.scope[layout.scope_start[kind] : layout.scope_start[kind + 1]], np.zeros(1, int)
            require(np.array_equal(np.unique(variable), scope), "A row's variables are not those of its table.")
            for member in scope:
                entries = np.add.outer(entries * layout.n_labels[member], label[variable == member]).ravel()
                case.meter.spend(len(entries) + len(listed))
            entries += layout.start[kind]
        require((cost[entries] == np.inf).all(), "A row rules out an entry that is not forbidden.")
        rows.append((listed, np.ones(len(listed)), 1 if kind == CLIQUE else len(scope) - 1))
    return min(elsewhere, (yield Inequalities(layout, case.meter, case.conditions, cost, [], rows)))


def charge(case: Inequalities, numbers: np.ndarray, multipliers: np.ndarray) -> Tables:
    """Add to the costs each multiplier times its row's left side less its limit, which is never positive."""
    require(len(numbers) == len(multipliers) > 0, "There are no rows, or not as many multipliers.")
    require(((multipliers >= 0) & (multipliers < 2.0**999)).all(), "A multiplier is negative or too large.")
    require_below(numbers, len(case.rows), "rows")
    labels, coefficients, limits = zip(*(case.rows[number] for number in numbers), strict=True)
    case.meter.allocate(sum(sizes := list(map(len, labels))) + len(numbers))
    products = np.repeat(multipliers, sizes) * np.concatenate(coefficients)
    add_down_at(case.cost, np.concatenate(labels), np.nextafter(products, -np.inf))
    case.constants.append(np.nextafter(-multipliers * limits, -np.inf))
    return case


def _halved(case: Terms, rows: list[Row]) -> Row:
    labels, coefficients, limits = zip(*rows, strict=True)
    case.meter.allocate(sum(map(len, labels)))
    distinct, where = np.unique(np.concatenate(labels), return_inverse=True)
    halves, limit = np.bincount(where, np.concatenate(coefficients)) // 2, sum(limits) // 2
    require(max(halves.max(initial=0), limit) < _LARGEST, "A row's numbers are too large.")
    return distinct[halves > 0], halves[halves > 0], limit
