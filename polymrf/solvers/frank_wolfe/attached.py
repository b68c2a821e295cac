"""Users' terms and the model's constraints, as blocks of the relaxation."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from polymrf.arrays import integer_array, padded_rows
from polymrf.errors import InputError
from polymrf.kernels.sums import all_whole
from polymrf.model import FactorGraph
from polymrf.model.checks import variable_array
from polymrf.model.constraints import Constraint
from polymrf.model.potentials import single_cost
from polymrf.solvers.frank_wolfe.constraint_oracles import cheapest
from polymrf.solvers.frank_wolfe.terms import Assignment, Cardinality, Table


class Attached:
    """A user's term on checked variables, with the labels that they may take. Its answers are checked too."""

    floor = np.inf  # its least cost
    is_foreign = False  # whether its oracle is the user's own
    constraint: Constraint | None = None

    def __init__(self, term: Any, scope: np.ndarray, allowed: np.ndarray) -> None:
        self.term, self.name, self.scope, self.allowed = term, type(term).__name__, scope, allowed
        self.is_foreign = type(term) is not Table
        self.floor = self.ask(np.where(self.allowed, 0.0, np.inf))[1]
        self.spread: float = getattr(term, "largest_cost", np.inf) - self.floor
        self.integral = all_whole(term.costs.ravel()) if isinstance(term, Table) else self.spread == self.floor % 1 == 0

    def ask(self, prices: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the term's answer and its cost, which is inf if nothing is feasible."""
        answer, name = self.term.minimize(prices.copy()), f"{self.name}.minimize"
        if answer is None and self.floor < np.inf:
            raise InputError(f"{name} returned None, though it had an answer with the same labels allowed.")
        if answer is None:
            return prices.argmin(axis=1), np.inf
        labels = integer_array(answer, f"The answer of {name}")
        if labels.shape != prices.shape[:1] or labels.min() < 0 or labels.max() >= prices.shape[1]:
            raise InputError(f"{name} must return {len(prices)} labels below {prices.shape[1]}, not {answer!r}.")
        cost = self.cost(labels)
        if cost == np.inf or np.inf in prices[np.arange(len(labels)), labels]:
            raise InputError(f"{name} returned {labels}, whose cost or price is inf. If all are, it must return None.")
        return labels, cost

    def cost(self, labels: np.ndarray) -> float:
        return single_cost(self.term.cost(labels.copy()), f"The value of {self.name}.cost")


class AttachedConstraint(Attached):
    """The cost that `ask` returns may be below 0, so that the bound holds where the labels are not the cheapest."""

    constraint: Constraint

    def __init__(self, constraint: Constraint, is_open: np.ndarray, largest_cost: float = 0.0) -> None:
        self.constraint, self.scope, most = constraint, constraint.variables, constraint.n_labels.max(initial=0)
        self.allowed, self.has_label = is_open[self.scope, :most], np.arange(most) < constraint.n_labels[:, None]
        self.floor = np.inf if self.ask(np.where(self.allowed, 0.0, np.inf))[1] == np.inf else 0.0
        self.spread, self.integral = largest_cost, largest_cost == 0

    def ask(self, prices: np.ndarray) -> tuple[np.ndarray, float]:
        return cheapest(self.constraint, prices[self.has_label]) or (np.zeros_like(self.scope), np.inf)

    def cost(self, labels: np.ndarray) -> float:
        whole = np.zeros(self.scope.max(initial=-1) + 1, np.int64)
        whole[self.scope] = labels
        return 0.0 if self.constraint.holds(whole) else np.inf


def attach(
    graph: FactorGraph, constraints: Sequence[Constraint], terms: Iterable[Any] = (), n_own: int = 0
) -> list[Attached]:
    """Return the blocks that matter. The `terms` may use the first `n_own` variables."""
    allowed = graph.supported  # on an infeasible model the terms are only checked
    is_open = padded_rows(np.ones(len(graph.unary)) if allowed is None else allowed.astype(float), graph.n_labels) > 0
    attached: list[Attached] = [AttachedConstraint(constraint, is_open) for constraint in constraints]
    for number, term in enumerate(terms):
        scope = _checked_scope(term, f"terms[{number}]", graph.n_labels[:n_own])
        if type(term) in (Assignment, Cardinality):  # a subclass may mean something else
            attached.append(AttachedConstraint(term.constraint(graph.n_labels, scope), is_open, term.largest_cost))
        else:
            attached.append(Attached(term, scope, is_open[scope, : graph.n_labels[scope].max()]))
    return [each for each in attached if each.constraint is None or each.constraint.can_break]


def _checked_scope(term: Any, name: str, n_labels: np.ndarray) -> np.ndarray:
    for member in "variables", "cost", "minimize":
        if not hasattr(term, member):
            raise InputError(f"{name} has no `{member}`. A term needs `variables`, `cost` and `minimize`.")
    scope = variable_array(term.variables, len(n_labels), f"{name}.variables").flatten()
    if not 0 < len(np.unique(scope)) == len(scope):
        raise InputError(f"{name}.variables must list at least one variable, and none twice.")
    counts = tuple(n_labels[scope].tolist())
    if tuple(getattr(term, "n_labels", counts)) != counts:
        raise InputError(f"{name} has shape {term.n_labels}, but its variables have {counts} labels.")
    return scope
