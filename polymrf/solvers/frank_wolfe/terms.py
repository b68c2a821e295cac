"""Terms that are given by a min-oracle: the interface, and oracles for tables, counts and assignments."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import integer_array
from polymrf.errors import InputError
from polymrf.model.costs import cost_array


class Term(Protocol):
    """A cost on some of a model's variables. Any object with these three members will do.

    It may also have `largest_cost`, at least every finite cost, which lets infeasibility be proved.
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


class Attached(NamedTuple):
    """A term on checked variables, with the labels that they may take and its least cost."""

    term: Term
    scope: np.ndarray
    allowed: np.ndarray
    floor: float

    @classmethod
    def of(cls, term: Term, scope: np.ndarray, allowed: np.ndarray) -> "Attached":
        return cls(term, scope, allowed, ask(term, np.where(allowed, 0.0, np.inf))[1])

    @property
    def largest_cost(self) -> float:
        return getattr(self.term, "largest_cost", np.inf)


def ask(term: Term, prices: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a term's checked answer and its cost, which is inf if nothing is feasible."""
    answer, name = term.minimize(prices.copy()), f"{type(term).__name__}.minimize"
    if answer is None:
        return prices.argmin(axis=1), np.inf
    labels = integer_array(answer, f"The answer of {name}")
    if labels.shape != prices.shape[:1] or labels.min() < 0 or labels.max() >= prices.shape[1]:
        raise InputError(f"{name} must return {len(prices)} labels below {prices.shape[1]}, not {answer!r}.")
    cost = cost_of(term, labels)
    if cost == np.inf or np.inf in prices[np.arange(len(labels)), labels]:
        raise InputError(f"{name} returned {labels}, whose cost or price is inf. If all are, it must return None.")
    return labels, cost


def cost_of(term: Term, labels: np.ndarray) -> float:
    cost = cost_array(term.cost(labels.copy()), f"The value of {type(term).__name__}.cost")
    if cost.ndim:
        raise InputError(f"{type(term).__name__}.cost must return one number, not an array of shape {cost.shape}.")
    return float(cost)


class Table:
    """A table of costs whose axes follow `variables`.

    >>> Table([0, 1], [[3, 1], [2, 0]]).minimize(np.array([[0.0, 5.0], [0.0, 0.0]])).tolist()
    [0, 1]
    """

    def __init__(self, variables: ArrayLike, costs: ArrayLike) -> None:
        self.variables, self.costs = integer_array(variables, "variables").flatten(), cost_array(costs, "costs").copy()
        if self.costs.ndim != len(self.variables):
            raise InputError(f"costs has {self.costs.ndim} axes, and there are {len(self.variables)} variables.")
        self.n_labels = self.costs.shape
        self.largest_cost = self.costs.max(initial=-np.inf, where=self.costs < np.inf)

    def cost(self, labels: np.ndarray) -> float:
        return float(self.costs[tuple(labels)])

    def minimize(self, prices: np.ndarray) -> np.ndarray | None:
        total = sum(np.ix_(*(row[:size] for row, size in zip(prices, self.costs.shape, strict=True))), self.costs)
        return np.array(np.unravel_index(total.argmin(), total.shape)) if total.min() < np.inf else None


class Cardinality:
    """The constraint that from `at_least` to `at_most` of the variables take `label`.

    >>> Cardinality([0, 1, 2], at_least=2).minimize(np.array([[0.0, 3.0], [0.0, 1.0], [0.0, 2.0]])).tolist()
    [0, 1, 1]
    """

    largest_cost = 0.0

    def __init__(self, variables: ArrayLike, label: int = 1, at_least: int = 0, at_most: int | None = None) -> None:
        self.variables = integer_array(variables, "variables").flatten()
        given = {"label": label, "at_least": at_least, "at_most": len(self.variables) if at_most is None else at_most}
        for name, value in given.items():
            if not isinstance(value, int | np.integer) or value < 0:
                raise InputError(f"{name} must be a whole number of at least 0, not {value!r}.")
        self.label, self.at_least, self.at_most = given.values()

    def cost(self, labels: np.ndarray) -> float:
        return 0.0 if self.at_least <= np.count_nonzero(labels == self.label) <= self.at_most else np.inf

    def minimize(self, prices: np.ndarray) -> np.ndarray | None:
        if self.label >= prices.shape[1]:
            raise InputError(f"The cardinality constraint counts label {self.label}, which none of its variables has.")
        others = np.where(np.arange(prices.shape[1]) == self.label, np.inf, prices)
        labels, extra = others.argmin(axis=1), prices[:, self.label] - others.min(axis=1)
        count = min(max(np.count_nonzero(extra < 0), self.at_least), self.at_most)
        labels[np.argsort(extra, kind="stable")[:count]] = self.label
        feasible = self.cost(labels) == 0 and np.inf not in prices[np.arange(len(labels)), labels]
        return labels if feasible else None


class Assignment:
    """The constraint that no two of the variables take the same label, except for `unmatched` if it is given.

    >>> Assignment([0, 1]).minimize(np.array([[0.0, 1.0], [0.0, 5.0]])).tolist()
    [1, 0]
    """

    largest_cost = 0.0

    def __init__(self, variables: ArrayLike, unmatched: int | None = None) -> None:
        if unmatched is not None and (not isinstance(unmatched, int | np.integer) or unmatched < 0):
            raise InputError(f"unmatched must be None or a label, not {unmatched!r}.")
        self.variables, self.unmatched = integer_array(variables, "variables").flatten(), unmatched

    def cost(self, labels: np.ndarray) -> float:
        matched = labels[labels != self.unmatched]
        return 0.0 if len(np.unique(matched)) == len(matched) else np.inf

    def minimize(self, prices: np.ndarray) -> np.ndarray | None:
        from scipy.optimize import linear_sum_assignment

        count, columns = len(prices), np.arange(prices.shape[1])
        if self.unmatched is not None:
            if self.unmatched >= len(columns):
                raise InputError(f"unmatched is label {self.unmatched}, which none of the assignment's variables has.")
            columns = np.append(columns, np.full(count - 1, self.unmatched))
        try:
            rows, chosen = linear_sum_assignment(prices[:, columns])
        except ValueError:  # the infinite prices leave no assignment
            return None
        return columns[chosen] if len(rows) == count else None
