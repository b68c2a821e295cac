"""A fractional point of a relaxation."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from polymrf.arrays import starts_of
from polymrf.errors import InputError
from polymrf.model import FactorGraph
from polymrf.model.terms import Factors


class Entries(NamedTuple):
    """Row-major table entries with their mass, by rising term. Terms count the pairs and then the factors."""

    term: np.ndarray
    entry: np.ndarray
    mass: np.ndarray


class FractionalPoint(NamedTuple):
    """The variables' flat pseudomarginals, and at least the terms' on two or more fractional variables."""

    marginals: np.ndarray
    n_labels: np.ndarray
    terms: tuple[Entries, np.ndarray, Factors] | None  # with the graph's pairs and factors

    @classmethod
    def of(cls, graph: FactorGraph, x: np.ndarray, entries: Entries | None = None) -> "FractionalPoint":
        """Take the variables' part and the terms' entries, or else a whole point of the explicit local LP."""
        if entries is None:
            start = graph.entry_start[graph.n_variables :]
            used = start[0] + np.flatnonzero(x[start[0] : start[-1]] > 0)
            term = np.searchsorted(start, used, side="right") - 1
            entries = Entries(term, used - start[term], x[used])
        own = np.clip(x[: len(graph.unary)], 0.0, 1.0)
        return cls(own, graph.n_labels, (entries, graph.pairs.ends, graph.factors))

    def table(self, scope: np.ndarray) -> np.ndarray | None:
        """Return the pseudomarginal of the term on these variables, with axes in their order."""
        if self.terms is None:
            return None
        ordered, (entries, pairs, factors) = np.sort(scope), self.terms
        if len(scope) == 2:
            terms = np.arange(*pairs[:, 0].searchsorted([ordered[0], ordered[0] + 1]))
            terms = terms[pairs[terms, 1] == ordered[1]]
        else:
            terms = np.flatnonzero(factors.arity == len(scope))
            members = factors.scope[factors.start[terms, None] + np.arange(len(scope))]
            terms = len(pairs) + terms[(members == ordered).all(axis=1)]
        if not len(terms):
            raise InputError(f"The model has no term on the variables {tuple(scope.tolist())}.")
        own, shape = slice(*entries.term.searchsorted([terms[0], terms[0] + 1])), self.n_labels[ordered]
        table = np.bincount(entries.entry[own], entries.mass[own], shape.prod()).reshape(shape)
        return table.transpose(scope.argsort().argsort())


@dataclass(frozen=True, eq=False)
class Mixture:
    """A convex combination of points and labellings."""

    n_labels: np.ndarray
    shares: np.ndarray
    parts: list[FractionalPoint | np.ndarray]

    @cached_property
    def marginals(self) -> np.ndarray:
        total = np.zeros(self._start[-1])
        for share, part in zip(self.shares, self.parts, strict=True):
            if isinstance(part, FractionalPoint):
                total += share * part.marginals
            else:
                total[self._start[:-1] + part] += share
        return total

    def table(self, scope: np.ndarray) -> np.ndarray | None:
        total = np.zeros(self.n_labels[scope])
        for share, part in zip(self.shares, self.parts, strict=True):
            if not isinstance(part, FractionalPoint):
                total[tuple(part[scope])] += share
                continue
            rows = [part.marginals[self._start[variable] : self._start[variable + 1]] for variable in scope]
            is_product = sum(np.count_nonzero(row) > 1 for row in rows) <= 1
            total += share * (reduce(np.multiply.outer, rows) if is_product else part.table(scope))
        return total

    @cached_property
    def _start(self) -> np.ndarray:
        return starts_of(self.n_labels)
