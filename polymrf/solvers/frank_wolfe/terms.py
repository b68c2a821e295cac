"""Terms that are given by a min-oracle: the interface, and oracles for tables, counts and assignments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import integer_array
from polymrf.errors import InputError
from polymrf.model.constraints import Constraint, Distinct, Linear
from polymrf.model.costs import cost_array
from polymrf.solvers.frank_wolfe.constraint_oracles import cheapest


class Term(Protocol):
    """A cost on some of a model's variables. Any object with these three members will do.

    It may also have `largest_cost`, at least every finite cost, which lets infeasibility be proved.

    >>> import numpy as np
    >>> class AllEqual:
    ...     variables = [0, 1, 2]
    ...     def cost(self, labels): return 0.0 if len(set(labels)) == 1 else np.inf
    ...     def minimize(self, prices):
    ...         totals = prices.sum(axis=0)
    ...         return [totals.argmin()] * 3 if totals.min() < np.inf else None
    """

    @property
    def variables(self) -> ArrayLike:
        """The numbers of distinct variables."""

    def cost(self, labels: np.ndarray) -> float:
        """Return the cost of one label for each of `variables`; inf forbids it."""

    def minimize(self, prices: np.ndarray) -> ArrayLike | None:
        """Return labels that minimise ``cost(labels) + sum of prices[i, labels[i]]``, or None if that is always inf.

        A price is inf where the variable lacks the label or may not take it. The bound is valid only if the
        minimum is exact.
        """


class Table:
    """A table of costs whose axes follow `variables`; inf forbids an entry.

    >>> from polymrf.solvers.frank_wolfe import Table
    >>> Table([0, 1], [[3, 1], [2, 0]]).cost([0, 1])
    1.0
    """

    def __init__(self, variables: ArrayLike, costs: ArrayLike) -> None:
        self.variables, self.costs = integer_array(variables, "variables").flatten(), cost_array(costs, "costs").copy()
        if self.costs.ndim != len(self.variables):
            raise InputError(f"costs has {self.costs.ndim} axes, and there are {len(self.variables)} variables.")
        self.n_labels = self.costs.shape
        self.largest_cost = self.costs.max(initial=-np.inf, where=self.costs < np.inf)

    def cost(self, labels: ArrayLike) -> float:
        return float(self.costs[tuple(np.asarray(labels))])

    def minimize(self, prices: np.ndarray) -> np.ndarray | None:
        total = sum(np.ix_(*(row[:size] for row, size in zip(prices, self.costs.shape, strict=True))), self.costs)
        return np.array(np.unravel_index(total.argmin(), total.shape)) if total.min() < np.inf else None


class Constraining(ABC):
    """A term that stands for one of the model's kinds of constraint."""

    variables: np.ndarray
    largest_cost = 0.0

    @abstractmethod
    def constraint(self, n_labels: np.ndarray, variables: np.ndarray) -> Constraint:
        """Return the constraint on these `variables` of a model with these label counts."""

    @abstractmethod
    def _special_label(self) -> int:
        """Return the label that it singles out, or 0."""

    def cost(self, labels: ArrayLike) -> float:
        given = integer_array(labels, "labels").ravel()
        return 0.0 if self._on_own(given.max(initial=self._special_label()) + 1).holds(given) else np.inf

    def minimize(self, prices: np.ndarray) -> np.ndarray | None:
        constraint, labels = self._on_own(prices.shape[1]), prices.argmin(axis=1)
        answer = cheapest(constraint, np.asarray(prices[constraint.variables], float).ravel())
        if answer is None or prices.min(axis=1).max() == np.inf:
            return None
        labels[constraint.variables] = answer[0]
        return labels

    def _on_own(self, n_labels: int) -> Constraint:
        return self.constraint(np.full(len(self.variables), n_labels), np.arange(len(self.variables)))


class Cardinality(Constraining):
    """The constraint that from `at_least` to `at_most` of the variables take `label`.

    >>> from polymrf.solvers.frank_wolfe import Cardinality
    >>> Cardinality([0, 1, 2], label=1, at_most=1).cost([1, 0, 1])
    inf
    """

    def __init__(self, variables: ArrayLike, label: int = 1, at_least: int = 0, at_most: int | None = None) -> None:
        self.variables = integer_array(variables, "variables").flatten()
        given = {"label": label, "at_least": at_least, "at_most": len(self.variables) if at_most is None else at_most}
        for name, value in given.items():
            if not isinstance(value, int | np.integer) or value < 0:
                raise InputError(f"{name} must be a whole number of at least 0, not {value!r}.")
        self.label, self.at_least, self.at_most = given.values()

    def constraint(self, n_labels: np.ndarray, variables: np.ndarray) -> Constraint:
        if self.label >= (most := n_labels[variables].max(initial=0)):
            raise InputError(f"The cardinality constraint counts label {self.label}, which none of its variables has.")
        limits = (self.at_least, self.at_most) if self.at_least <= self.at_most else (-1, -1)
        return Linear.checked(n_labels, variables, np.arange(most) == self.label, *limits)

    def _special_label(self) -> int:
        return int(self.label or 0)


class Assignment(Constraining):
    """The constraint that no two of the variables take the same label, except for `unmatched` if it is given.

    >>> from polymrf.solvers.frank_wolfe import Assignment
    >>> Assignment([0, 1, 2], unmatched=0).cost([0, 0, 2])
    0.0
    """

    def __init__(self, variables: ArrayLike, unmatched: int | None = None) -> None:
        if unmatched is not None and (not isinstance(unmatched, int | np.integer) or unmatched < 0):
            raise InputError(f"unmatched must be None or a label, not {unmatched!r}.")
        self.variables, self.unmatched = integer_array(variables, "variables").flatten(), unmatched

    def constraint(self, n_labels: np.ndarray, variables: np.ndarray) -> Constraint:
        if self._special_label() >= n_labels[variables].max(initial=0):
            raise InputError(f"unmatched is label {self.unmatched}, which none of the assignment's variables has.")
        return Distinct.checked(n_labels, variables, self.unmatched, None)

    def _special_label(self) -> int:
        return self.unmatched or 0
