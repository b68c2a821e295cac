"""Reductions that carry the constraints along: dropping labels, and turning small constraints into tables."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations

import numpy as np

from polymrf.evidence import Argument
from polymrf.evidence.steps import Steps, listed_terms, step
from polymrf.model import FactorGraph
from polymrf.model.constraint_sets import propagated, restricted_constraints
from polymrf.model.constraints import EXEMPT, Constraint, Distinct
from polymrf.model.subgraphs import with_tables
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.core.run import Run
from polymrf.solvers.presolve.restriction import removes_share, restricted


def narrowed(run: Run, allowed: np.ndarray, steps: Steps, least_share: float) -> Reduction | None:
    """Keep what the constraints leave of the `allowed` labels, to which the `steps` lead, if that is worth it."""
    graph, constraints = run.graph, run.best.constraints
    steps = steps, step("propagate", np.array(propagated(constraints, graph.label_start, allowed), np.int64))
    if not np.logical_or.reduceat(allowed, graph.label_start[:-1]).all() or (len(allowed) == 0 and _is_broken(run)):
        run.offer_bound(math.inf, "propagation", Argument.SEARCH, steps)
        return None
    if not graph.n_variables or not removes_share(graph, allowed, least_share):
        return None
    reduction = restricted(graph, allowed, "propagation")
    left = restricted_constraints(constraints, graph.label_start, allowed)
    return reduction and reduction.after(steps)._replace(constraints=left)


def _is_broken(run: Run) -> bool:
    return not all(constraint.holds(np.zeros(0, np.int64)) for constraint in run.best.constraints)


def table_entries(constraint: Constraint) -> float:
    """Count the entries of a linear constraint's table, or of an all-different's pairs."""
    sizes = constraint.n_labels.astype(float)
    if not constraint.can_break:
        return 0.0
    if isinstance(constraint, Distinct):
        return float(sizes.sum() ** 2 - sizes @ sizes) / 2
    return 2.0 ** min(float(np.log2(sizes).sum()), 100.0)


def tabulated(graph: FactorGraph, constraints: Sequence[Constraint], chosen: np.ndarray) -> Reduction:
    """Turn the chosen constraints into forbidden entries. They must be propagated, and no variable have one label."""
    numbers, scopes, costs = list[int](), [np.zeros(0, np.int64)], list[np.ndarray]()
    for number in np.flatnonzero(chosen).tolist():
        for scope, broken in _broken_entries(constraints[number]):
            if broken.any():
                numbers.append(number)
                scopes.append(scope)
                costs.append(np.where(broken.ravel(), np.inf, 0.0))
    arity, scope = np.array(list(map(len, scopes[1:])), np.int64), np.concatenate(scopes)
    first = step("tabulate", np.array(numbers, np.int64), arity, scope, ~chosen)
    left = [constraint for constraint, is_chosen in zip(constraints, chosen, strict=True) if not is_chosen]
    if not numbers:
        return Reduction("propagation", graph, 0.0, 0, _same, _same, first, constraints=left)
    target, offset = with_tables(graph, arity, scope, np.concatenate(costs))
    steps = first, step("restrict", np.ones(len(graph.unary), bool), *listed_terms(target))
    return Reduction("propagation", target, offset, 1, _same, _same, steps, constraints=left)


def _broken_entries(constraint: Constraint) -> list[tuple[np.ndarray, np.ndarray]]:
    variables, cuts = constraint.variables, constraint.start[1:-1]
    if len(variables) < 2 or not constraint.can_break:
        return []
    if isinstance(constraint, Distinct):
        values = np.split(constraint.values, cuts)
        return [
            (variables[[one, other]], np.equal.outer(values[one], values[other]) & (values[other] != EXEMPT))
            for one, other in combinations(range(len(variables)), 2)
        ]
    sums = reduce(np.add.outer, np.split(constraint.weights, cuts))
    return [(variables, (sums < constraint.lower) | (sums > constraint.upper))]


def _same(labels: np.ndarray) -> np.ndarray:
    return labels
