"""Users' edges, scopes and costs, checked and copied into the arrays that a model keeps."""

import math

import numpy as np

from polymrf.arrays import broadcast, first_entry, real_array
from polymrf.errors import InputError
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import QUADRATIC
from polymrf.model.checks import check_scopes
from polymrf.model.costs import LARGEST_COST, StructuredCost, cost_array
from polymrf.model.terms import Factors, Pairs, Tables


def structured_block(n_labels: np.ndarray, ends: np.ndarray, cost: StructuredCost) -> Pairs:
    """Put the lower variable first, and lower each cap to its edge's largest distance."""
    count = len(ends)
    weight, cap = cost_array(cost.weight, "weight"), real_array(cost.cap, "cap")
    if cap.size and cap.min() < 0:
        raise InputError(f"{first_entry('cap', cap < 0)} is negative.")
    kind, table = np.full(count, cost.kind, np.uint8), np.full(count, -1)
    pairs = Pairs(np.empty((count, 2), np.int64), kind, np.empty(count), np.empty(count), table)
    pairs.ends[:], pairs.weight[:] = ends, broadcast(weight, (count,), "weight")
    pairs.cap[:] = broadcast(cap, (count,), "cap")
    faulty = _normalise_pairs(n_labels, cost.kind == QUADRATIC, pairs.ends, pairs.weight, pairs.cap)
    if faulty >= 0:
        check_scopes(Factors(ends.ravel(), np.arange(0, 2 * count + 1, 2), table), "edges")
        raise InputError(f"weight[{faulty}] makes a cost larger than {LARGEST_COST}.")
    return pairs


@kernel(allocates=False)
def _normalise_pairs(n_labels: np.ndarray, squared: bool, ends: np.ndarray, weight: np.ndarray, cap: np.ndarray) -> int:
    """Work in place, and return the first edge that is a loop or whose cost is too large; -1 if none is."""
    for edge in range(len(ends)):
        low, high = min(ends[edge, 0], ends[edge, 1]), max(ends[edge, 0], ends[edge, 1])
        ends[edge, 0], ends[edge, 1] = low, high
        farthest = max(n_labels[low], n_labels[high]) - 1.0
        cap[edge] = min(cap[edge], farthest * farthest if squared else farthest)
        if cap[edge] == 0:
            weight[edge], cap[edge] = 0.0, 1.0
        if low == high or (weight[edge] < np.inf and abs(weight[edge]) * cap[edge] > LARGEST_COST):
            return edge
    return -1


def table_block(n_labels: np.ndarray, scopes: np.ndarray, costs: np.ndarray, name: str) -> tuple[Factors, Tables]:
    """Take one table for all the rows of `scopes`, or one for each. `name` is that argument's, for errors."""
    count, arity = scopes.shape
    shared = costs.ndim == arity
    if not shared and costs.shape[: max(costs.ndim - arity, 0)] != (count,):
        raise InputError(
            f"The costs have shape {costs.shape}, but {name} needs one table with {arity} axes or {count} of them."
        )
    shape = costs.shape[costs.ndim - arity :]
    table = np.zeros(count, np.int64) if shared else np.arange(count)
    factors = Factors(scopes.flatten(), arity * np.arange(count + 1), table)
    check_scopes(factors, name)
    misfit = _first_misfit(n_labels, factors.scope, np.array(shape, np.int64))
    if misfit >= 0:
        scope = scopes[misfit]
        counts = tuple(n_labels[scope].tolist())
        raise InputError(f"The table has shape {shape}, but variables {tuple(scope.tolist())} have {counts} labels.")
    return factors, Tables(costs.flatten(), np.arange(0, costs.size + 1, math.prod(shape) or 1))


@kernel(allocates=False)
def _first_misfit(n_labels: np.ndarray, scopes: np.ndarray, shape: np.ndarray) -> int:
    """Return the first of the scopes, laid end to end, whose label counts are not `shape`; -1 if there is none."""
    for scope in range(len(scopes) // max(len(shape), 1)):
        for axis, count in enumerate(shape):
            if n_labels[scopes[scope * len(shape) + axis]] != count:
                return scope
    return -1
