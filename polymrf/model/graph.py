"""The merged, read-only form of a model, which every relaxation and solver reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.sums import EPSILON, accurate_sum, all_whole, run_extremes
from polymrf.model.terms import Factors, Pairs, Tables, expand_pairs, term_cost


class Extremes(NamedTuple):
    """One entry a term."""

    least: np.ndarray
    spread: np.ndarray  # the largest finite cost, less the least
    forbids: np.ndarray  # whether any cost is infinite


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

    @cached_property
    def scopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The variables of every term end to end, and where each term's start."""
        n, m = self.n_variables, self.n_pairs
        variables = np.concatenate([np.arange(n), self.pairs.ends.ravel(), self.factors.scope])
        return variables, starts_of(np.concatenate([np.full(n, 1), np.full(m, 2), self.factors.arity]))

    @cached_property
    def incidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Each variable's terms end to end, counting the pairs and then the factors from 0, and where each starts."""
        (variables, start), n = self.scopes, self.n_variables
        order, first = bucket_order(variables[n:], n)
        return np.repeat(np.arange(len(start) - 1 - n), np.diff(start[n:]))[order], first

    @cached_property
    def entry_start(self) -> np.ndarray:
        """Where each term's table starts in `entries`."""
        shapes, factor_sizes = self.n_labels[self.pairs.ends], np.diff(self.tables.start)[self.factors.table]
        return starts_of(np.concatenate([self.n_labels, shapes[:, 0] * shapes[:, 1], factor_sizes]))

    def entries(self) -> np.ndarray:
        """Write out every term as a flat table, end to end. Only explicit LPs and files need this."""
        pair_costs = expand_pairs(self.pairs, self.tables, self.n_labels[self.pairs.ends])
        return np.concatenate([self.unary, pair_costs, self.tables.gathered(self.factors.table)])

    @cached_property
    def extremes(self) -> Extremes:
        pairs = self.pairs
        by_variable = run_extremes(self.unary, self.label_start)
        # Structured pairs have table -1, and so pick up the appended zero.
        by_table = [np.concatenate([column, [0.0]]) for column in run_extremes(*self.tables)]
        numbers = np.concatenate([pairs.table, self.factors.table])
        least, top, largest = (
            np.concatenate([own, pool[numbers]]) for own, pool in zip(by_variable, by_table, strict=True)
        )
        edges, reach = slice(self.n_variables, self.n_variables + self.n_pairs), pairs.weight * pairs.cap
        least[edges] += np.minimum(reach, 0)
        top[edges] += np.maximum(reach, 0)
        spread = np.subtract(top, least, out=np.zeros(len(top)), where=least < np.inf)
        return Extremes(least, spread, largest == np.inf)

    @cached_property
    def floor(self) -> float:
        """The constant plus every term's least cost; infinite if some term forbids everything."""
        return accurate_sum(np.concatenate([self.extremes.least, [self.constant]]))

    @cached_property
    def integral(self) -> bool:
        """Whether every cost, the constant aside, is a whole number."""
        weight, cap = self.pairs.weight, self.pairs.cap
        return self.whole_summands and all(map(all_whole, (self.unary, self.tables.values, weight, weight * cap)))

    @cached_property
    def _magnitude(self) -> float:
        return float(np.abs(self.extremes.least).sum()) + abs(self.constant)

    def bound_from_excess(self, excess: float) -> float:
        """Turn a lower bound on the excess into one on the energy, allowing for every rounding on the way."""
        bound, magnitude = self.floor + excess, self._magnitude + excess
        exact = magnitude < 2**53 and excess % 1 == self.constant % 1 == 0 and self.whole_constants and self.integral
        return bound if exact or bound == np.inf else bound - 4 * EPSILON * magnitude

    def evaluate(self, labels: np.ndarray) -> tuple[float, float]:
        """Return the energy and the excess of valid int64 `labels`."""
        costs = np.empty(self.n_variables + self.n_pairs + self.n_factors + 1)
        _term_costs(self.n_labels, self.label_start, self.unary, self.pairs, self.factors, self.tables, labels, costs)
        costs[-1] = self.constant
        energy = accurate_sum(costs)
        return energy, energy if energy == np.inf else float((costs[:-1] - self.extremes.least).sum())


@kernel(allocates=False)
def _term_costs(
    n_labels: np.ndarray,
    label_start: np.ndarray,
    unary: np.ndarray,
    pairs: Pairs,
    factors: Factors,
    tables: Tables,
    labels: np.ndarray,
    costs: np.ndarray,
) -> None:
    n = len(labels)
    for variable in range(n):
        costs[variable] = unary[label_start[variable] + labels[variable]]
    for term in range(len(pairs.table) + len(factors.table)):
        costs[n + term] = term_cost(n_labels, pairs, factors, tables, term, labels)
