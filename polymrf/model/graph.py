"""The merged, read-only form of a model, which every relaxation and solver reads."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polymrf.arrays import require_memory
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.hints import keep_rolled
from polymrf.kernels.sums import all_whole, carried_add, carried_total
from polymrf.model.consistency import propagate
from polymrf.model.extremes import Extremes, Totals, own_extremes, term_extremes, totals_of
from polymrf.model.kinds import has_whole_pairs
from polymrf.model.ledger import Ledger, ledger_of
from polymrf.model.spacing import common_divisor, stored_costs, typical_step
from polymrf.model.terms import Factors, GraphCosts, Pairs, Tables, cost_under, write_pairs
from polymrf.rounding import EXACT_BELOW, sum_error

_FEW_ENTRIES = 2000  # up to which `cost_step` looks at every cost
_WORTH_A_LEDGER = 256  # variables


@dataclass(frozen=True, eq=False)
class FactorGraph:
    """An energy with evidence applied, increasing scopes, and one term for each set of variables.

    Terms are numbered: one for each variable, then `pairs` in sorted order, then `factors`, which have
    three or more variables. Solvers work on the *excess*, the energy less `floor`. It is never negative,
    and a constant added to any term leaves it unchanged.
    """

    n_labels: np.ndarray
    label_start: np.ndarray  # variable v's costs are unary[label_start[v]:label_start[v + 1]]
    unary: np.ndarray
    pairs: Pairs
    factors: Factors
    tables: Tables
    constant: float
    # A sum of fractions can round to a whole number, which must not then pass for exact.
    whole_summands: bool = True
    whole_constants: bool = True

    @property
    def n_variables(self) -> int:
        return len(self.n_labels)

    @property
    def n_pairs(self) -> int:
        return len(self.pairs.table)

    @property
    def n_factors(self) -> int:
        return len(self.factors.table)

    @property
    def n_terms(self) -> int:
        return len(self.n_labels) + len(self.pairs.table) + len(self.factors.table)

    @cached_property
    def scopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The variables of every term end to end, and where each term's start."""
        own, after = np.arange(n := self.n_variables), n + 2 * self.n_pairs
        variables = np.concatenate([own, self.pairs.ends.ravel(), self.factors.scope])
        return variables, np.concatenate([own, np.arange(n, after, 2), after + self.factors.start])

    @cached_property
    def incidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Each variable's terms end to end, counting the pairs and then the factors from 0, and where each starts."""
        (variables, start), n = self.scopes, self.n_variables
        order, first = bucket_order(variables[n:], n)
        return np.repeat(np.arange(len(start) - 1 - n), np.diff(start[n:]))[order], first

    @cached_property
    def entry_start(self) -> np.ndarray:
        """Where each term's table starts in `entries`."""
        start = np.empty(self.n_terms + 1, np.int64)
        _count_entries(self.n_labels, self.pairs.ends, self.factors.table, self.tables.start, start)
        return start

    def entries(self) -> np.ndarray:
        """Write out every term as a flat table, end to end. Only explicit LPs and files need this."""
        return self._written_out(np.zeros(self.n_terms))

    def _written_out(self, less: np.ndarray) -> np.ndarray:
        size = int(self.entry_start[-1])
        require_memory(8 * size, f"Writing out {size:,} costs")
        costs, shapes = np.empty(size), self.n_labels[self.pairs.ends]
        _write_terms(self.unary, self.pairs, self.factors.table, self.tables, shapes, self.entry_start, less, costs)
        return costs

    @cached_property
    def extremes(self) -> Extremes:
        return term_extremes(self.unary, self.label_start, self.pairs, self.factors, self.tables)

    @cached_property
    def costs(self) -> GraphCosts:
        terms = self.unary, self.pairs, self.factors, self.tables
        return GraphCosts(self.n_labels, self.label_start, *terms, self.extremes.least)

    @cached_property
    def supported(self) -> np.ndarray | None:
        """Which labels, laid out as `unary`, survive arc consistency; None if some variable loses them all.

        The others have pseudomarginal 0 everywhere in the local polytope, so dropping them changes no value.
        """
        allowed, hard = self.unary < np.inf, self.extremes.forbids[self.n_variables :]
        if hard.any() and not propagate(self.costs, *self.scopes, *self.incidence, hard, allowed):
            return None
        return allowed if self.floor < np.inf else None

    @cached_property
    def ledger(self) -> Ledger | None:
        """The totals in parts, for a pairwise graph of many variables with two labels each."""
        n = self.n_variables
        if n < _WORTH_A_LEDGER or self.n_factors or len(self.unary) != 2 * n or self.n_labels.max() > 2:
            return None
        if not (self.unary.flags.c_contiguous and self.pairs.ends.flags.c_contiguous):
            return None
        return ledger_of(self.unary, self.pairs, self.tables, lambda: self.extremes)

    @property
    def known_ledger(self) -> Ledger | None:
        """The ledger, if it has been worked out."""
        return vars(self).get("ledger")

    def inherit(self, ledger: Ledger, changed: np.ndarray) -> None:
        """Start from the ledger of a graph that differs only in the unary costs of the chunks marked as `changed`."""
        vars(self)["ledger"] = ledger.updated(self.unary, changed)

    @cached_property
    def totals(self) -> Totals:
        return totals_of(self.extremes, self.constant) if self.ledger is None else self.ledger.totals(self.constant)

    @property
    def floor(self) -> float:
        """The constant plus every term's least cost; infinite if some term forbids everything."""
        return self.totals.floor

    @cached_property
    def integral(self) -> bool:
        """Whether every cost, the constant aside, is a whole number."""
        if self.ledger is not None:
            return self.whole_summands and self.ledger.is_whole
        return self.whole_summands and all_whole(self.unary) and has_whole_pairs(self.pairs, self.tables)

    @cached_property
    def divisor(self) -> int:
        """An integer that divides every labelling's excess, if the costs are integers; else 1."""
        if not self.integral or self.extremes.spread.max(initial=0.0) >= EXACT_BELOW:
            return 1
        return common_divisor(self.unary, self.label_start, self.pairs, self.factors, self.tables, self.extremes)

    @cached_property
    def cost_step(self) -> float:
        """The typical distance between distinct costs, which is tiny beside their size if they hold penalties."""
        step, spread = typical_step(self.unary, *stored_costs(self.pairs, self.tables)), self.extremes.spread
        # Where most distinct costs are penalties, so is that distance, and the ordinary costs lie below it.
        if self.entry_start[-1] > _FEW_ENTRIES:
            return float(spread.max(initial=0.0, where=spread < step / 2)) or step
        sizes = self.excess_entries()
        return float(sizes.min(initial=step, where=sizes > sum_error(1, spread.max(initial=0.0))))

    def has_cost_step(self, size: float) -> bool:
        """Whether `cost_step` is at least this, which a ledger can mostly tell without a look at every term."""
        if self.ledger is not None and len(self.unary) + 4 * self.n_pairs > _FEW_ENTRIES:
            return size <= self.ledger.least_step(self.unary) or size <= self.cost_step
        return size <= self.cost_step

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "ledger"}  # its stamps are this process's

    def with_unary(self, unary: np.ndarray) -> "FactorGraph":
        """Return the graph with these own costs and no constant, sharing what is known of the other terms."""
        graph, n = replace(self, unary=unary, constant=0.0, whole_summands=False), self.n_variables
        vars(graph).update(
            {name: vars(self)[name] for name in ("scopes", "incidence", "entry_start") & vars(self).keys()}
        )
        own = own_extremes(unary, self.label_start)
        vars(graph)["extremes"] = Extremes(
            *(np.append(mine, old[n:]) for mine, old in zip(own, self.extremes, strict=True))
        )
        return graph

    def excess_entries(self) -> np.ndarray:
        """Write out every term less its least cost. The floor must be finite."""
        return self._written_out(self.extremes.least)

    def beyond_binary_pairwise(self) -> str | None:
        """Say what a method for binary pairwise graphs needs and this one lacks, if anything."""
        if self.n_factors:
            scope = tuple(self.factors.scope[: self.factors.start[1]].tolist())
            return f"pairwise terms, but there is a factor on {scope}"
        if self.n_labels.max(initial=0) > 2:
            variable = np.argmax(self.n_labels > 2)
            return f"binary variables, but variable {variable} has {self.n_labels[variable]} labels"
        return None

    def bound_from_excess(self, excess: float) -> float:
        """Turn a lower bound on the excess into one on the energy, allowing for every rounding on the way."""
        bound, magnitude = self.floor + excess, self.totals.magnitude + excess
        exact = magnitude < EXACT_BELOW and excess % 1 == self.constant % 1 == 0 and self.whole_constants
        # The roundings are those of a cost less its least, of the floor's sum, of this sum, and of a merged cost.
        return bound if (exact and self.integral) or bound == np.inf else bound - sum_error(4, magnitude)

    def evaluate(self, labels: np.ndarray) -> tuple[float, float]:
        """Return the energy and the excess of valid int64 `labels`."""
        return evaluate(self.costs, self.constant, np.ascontiguousarray(labels))


@kernel(allocates=False)
def _count_entries(
    n_labels: np.ndarray, ends: np.ndarray, factor_table: np.ndarray, table_start: np.ndarray, start: np.ndarray
) -> None:
    n, m = len(n_labels), len(ends)
    start[0] = 0
    for variable in range(n):
        start[variable + 1] = start[variable] + n_labels[variable]
    for pair in range(m):
        start[n + pair + 1] = start[n + pair] + n_labels[ends[pair, 0]] * n_labels[ends[pair, 1]]
    for factor, table in enumerate(factor_table):
        start[n + m + factor + 1] = start[n + m + factor] + table_start[table + 1] - table_start[table]


@kernel(allocates=False)
def _write_terms(
    unary: np.ndarray,
    pairs: Pairs,
    factor_table: np.ndarray,
    tables: Tables,
    shapes: np.ndarray,
    start: np.ndarray,
    less: np.ndarray,
    costs: np.ndarray,
) -> None:
    first_factor = len(less) - len(factor_table)
    n = first_factor - len(shapes)
    write_pairs(pairs, tables, shapes, costs[start[n] :])
    for term in range(len(less)):
        out, least = costs[start[term] : start[term + 1]], less[term]
        given = unary[start[term] :] if term < n else out
        if term >= first_factor:
            given = tables.values[tables.start[factor_table[term - first_factor]] :]
        for entry in range(len(out)):
            keep_rolled()
            out[entry] = given[entry] - least


@kernel(allocates=False)
def evaluate(costs: GraphCosts, constant: float, labels: np.ndarray) -> tuple[float, float]:
    least, energy, energy_lost, excess, excess_lost = costs.least, constant, 0.0, 0.0, 0.0
    for term in range(len(least)):
        cost = cost_under(costs, term, labels)
        energy, energy_lost = carried_add(energy, energy_lost, cost)
        excess, excess_lost = carried_add(excess, excess_lost, cost - least[term])
    if energy == np.inf:
        return np.inf, np.inf
    return carried_total(energy, energy_lost), carried_total(excess, excess_lost)
