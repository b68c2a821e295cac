"""What a rule is applied to: costs, whose least sum over some labellings is to be bounded from below."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from polymrf.arrays import require_memory
from polymrf.certificates.rules.layout import Layout, fill_labels, part_of, scope_of
from polymrf.certificates.rules.rounding import add_down, sum_down
from polymrf.errors import TooLargeError
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import LINEAR, QUADRATIC, SCALED_PROFILE, SCALED_TABLE, TABLE, pair_cost
from polymrf.model.connectivity import Connectivity
from polymrf.model.constraints import Constraint

MOST_ENTRIES = 2**28  # that one rule may write out
_BYTES_AN_ENTRY = 32  # with the copies and indices that a rule works with


@dataclass
class Meter:
    """Counts work, in about one step for each entry read."""

    limit: float
    spent: float = 0.0

    def spend(self, work: float) -> None:
        self.spent += float(work)
        if self.spent > self.limit:
            raise TooLargeError(f"Checking the certificate takes more than {self.limit:.3g} steps, which is max_work.")

    def allocate(self, entries: int) -> int:
        if entries > MOST_ENTRIES:
            raise TooLargeError(f"The certificate's tables have {entries:,} entries; the limit is {MOST_ENTRIES:,}.")
        require_memory(_BYTES_AN_ENTRY * entries, "A step of the certificate")
        self.spend(entries)
        return entries


class Conditions(NamedTuple):
    """What the labellings of a case are known to meet. To forget it is always sound."""

    connected: tuple[Connectivity, ...] = ()
    one_of: np.ndarray | None = None  # marks labels, of which at least one is taken
    constraints: tuple[Constraint, ...] = ()


@dataclass(eq=False)
class Case:
    layout: Layout
    meter: Meter
    conditions: Conditions


#: A rule with subcases yields each, is sent its bound, and returns its own.
Derivation = Generator[Case, float, float]


class Formulas(NamedTuple):
    """The terms after the variables' own, each as `pair_cost` takes it. Larger factors are of kind TABLE."""

    kind: np.ndarray
    weight: np.ndarray
    cap: np.ndarray
    table: np.ndarray
    pool: np.ndarray
    pool_start: np.ndarray

    def subset(self, which: np.ndarray) -> "Formulas":
        return Formulas(
            self.kind[which], self.weight[which], self.cap[which], self.table[which], self.pool, self.pool_start
        )

    def with_tables(self, numbers: np.ndarray) -> "Formulas":
        """Add terms that are these tables of the pool."""
        count = len(numbers)
        kind, table = np.append(self.kind, np.full(count, TABLE, np.uint8)), np.append(self.table, numbers)
        weight, cap = np.append(self.weight, np.zeros(count)), np.append(self.cap, np.ones(count))
        return Formulas(kind, weight, cap, table, self.pool, self.pool_start)


class Excess(NamedTuple):
    """Nonnegative costs: the labels' `own`, and each formula less its `least`."""

    own: np.ndarray
    formulas: Formulas
    least: np.ndarray
    forbids: np.ndarray  # whether a formula has an infinite cost

    def subset(self, which: np.ndarray) -> "Excess":
        return Excess(self.own, self.formulas.subset(which), self.least[which], self.forbids[which])


@dataclass(eq=False)
class Terms(Case):
    """Costs that need not be written out. Rules never change their arrays."""

    excess: Excess

    def without(self, labels: np.ndarray) -> "Terms":
        return replace(self, excess=self.excess._replace(own=np.where(labels, np.inf, self.excess.own)))

    def written(self) -> np.ndarray:
        """Return every table's entries, with inf for each that has a forbidden label."""
        cost, forbidden = np.empty(self.meter.allocate(self.layout.start[-1])), self.excess.own == np.inf
        _write_all(self.layout, self.excess, cost)
        if forbidden.any():
            fill_labels(self.layout, self.layout.links(), forbidden, cost, np.inf)
        return cost


@dataclass(eq=False)
class Tables(Case):
    """Costs of either sign, written out, plus constants. Rules change them in place."""

    cost: np.ndarray
    constants: list[np.ndarray]


def as_terms(case: Case, own: np.ndarray, formulas: Formulas, constants: np.ndarray | float = 0.0) -> Derivation:
    """Bound these costs: take out each term's least, and add those to a bound on the excess that is left."""
    return sum_down((yield from bound_in_parts(case, own, formulas)), constants)


def bound_in_parts(case: Case, own: np.ndarray, formulas: Formulas) -> Generator[Case, float, np.ndarray]:
    layout, n, own = case.layout, len(case.layout.n_labels), own.copy()
    case.meter.spend(len(own) + len(formulas.pool) + layout.n_tables)
    (least, spread), forbids = np.empty((2, layout.n_tables)), np.empty(layout.n_tables, bool)
    _measure(layout, own, formulas, least, spread, forbids)
    excess = yield Terms(layout, case.meter, case.conditions, Excess(own, formulas, least[n:], forbids[n:]))
    if excess > spread.sum() / 2 and excess > -sum_down(-spread):  # more than any finite costs add up to
        excess = np.inf
    return np.append(least, max(excess, 0.0))


def table_formulas(layout: Layout, cost: np.ndarray) -> tuple[np.ndarray, Formulas]:
    """Part written-out tables into the variables' own and the others."""
    n = len(layout.n_labels)
    count, first = layout.n_tables - n, layout.start[n]
    columns = np.full(count, TABLE, np.uint8), np.zeros(count), np.ones(count), np.arange(count)
    return cost[:first], Formulas(*columns, cost[first:], layout.start[n:] - first)


@kernel
def _measure(
    layout: Layout, own: np.ndarray, formulas: Formulas, least: np.ndarray, spread: np.ndarray, forbids: np.ndarray
) -> None:
    """Find each term's least cost, how far above it the largest finite one is, and whether any is infinite."""
    n, pool_start = len(layout.n_labels), formulas.pool_start
    limits = [_limits(formulas.pool[pool_start[at] : pool_start[at + 1]]) for at in range(len(pool_start) - 1)]
    for term in range(len(least)):
        if term < n:
            low, most, top = _limits(part_of(layout, term, own))
            for label in range(layout.start[term], layout.start[term + 1]):
                own[label] = add_down(own[label], -low)
        elif formulas.kind[term - n] == LINEAR or formulas.kind[term - n] == QUADRATIC:
            farthest = formulas.weight[term - n] * formulas.cap[term - n]
            low, most, top = min(farthest, 0.0), max(farthest, 0.0), max(farthest, 0.0)
        elif formulas.kind[term - n] > SCALED_PROFILE:
            raise NotImplementedError("The checker has no limits for this kind of pairwise cost.")
        else:
            weight = formulas.weight[term - n] if formulas.kind[term - n] >= SCALED_TABLE else 1.0
            low, most, top = limits[formulas.table[term - n]]
            low, most, top = weight * low, weight * most, weight * top
        least[term], spread[term], forbids[term] = low, -add_down(low, -most), top == np.inf


@kernel(allocates=False, inline=True)
def _limits(costs: np.ndarray) -> tuple[float, float, float]:
    low, most, top = np.inf, -np.inf, -np.inf
    for cost in costs:
        low, most, top = min(low, cost), max(most, cost if cost < np.inf else most), max(top, cost)
    return low, most, top


@kernel(allocates=False, inline=True)
def excess_at(layout: Layout, excess: Excess, term: int, entry: int) -> float:
    formulas, number = excess.formulas, term - len(layout.n_labels)
    if number < 0:
        return excess.own[layout.start[term] + entry]
    kind, start = formulas.kind[number], formulas.pool_start[formulas.table[number]]
    if kind == TABLE:
        return add_down(formulas.pool[start + entry], -excess.least[number])
    width = layout.n_labels[scope_of(layout, term)[1]]
    weight, cap = formulas.weight[number], formulas.cap[number]
    cost = pair_cost(kind, weight, cap, formulas.pool, start, width, entry // width, entry % width)
    return add_down(cost, -excess.least[number])


@kernel(allocates=False)
def write_term(layout: Layout, excess: Excess, term: int, out: np.ndarray) -> None:
    formulas, number, size = excess.formulas, term - len(layout.n_labels), layout.start[term + 1] - layout.start[term]
    if number >= 0 and formulas.kind[number] == TABLE:  # the same as below, in a loop that can be vectorised
        table, least = formulas.pool[formulas.pool_start[formulas.table[number]] :], excess.least[number]
        for entry in range(np.uint64(size)):
            out[entry] = add_down(table[entry], -least)
    else:
        for entry in range(size):
            out[entry] = excess_at(layout, excess, term, entry)


@kernel(allocates=False)
def _write_all(layout: Layout, excess: Excess, cost: np.ndarray) -> None:
    for term in range(len(layout.start) - 1):
        write_term(layout, excess, term, part_of(layout, term, cost))
