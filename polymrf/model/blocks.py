"""Users' edges, scopes and costs, checked and copied into the arrays that a model keeps."""

import math

import numpy as np

from polymrf.arrays import broadcast, first_entry, real_array
from polymrf.errors import InputError
from polymrf.kernels.pairwise import QUADRATIC
from polymrf.model.checks import check_scopes
from polymrf.model.costs import LARGEST_COST, StructuredCost, cost_array
from polymrf.model.terms import Factors, Pairs, Tables


def structured_block(n_labels: np.ndarray, ends: np.ndarray, cost: StructuredCost) -> Pairs:
    """Put the lower variable first, and lower each cap to its edge's largest distance."""
    count = len(ends)
    check_scopes(Factors(ends.ravel(), np.arange(0, 2 * count + 1, 2), np.empty(0)), len(n_labels), "edges")
    weight, cap = broadcast(cost_array(cost.weight, "weight"), (count,), "weight"), real_array(cost.cap, "cap")
    if (cap < 0).any():
        raise InputError(f"{first_entry('cap', cap < 0)} is negative.")
    low, high = np.minimum(ends[:, 0], ends[:, 1]), np.maximum(ends[:, 0], ends[:, 1])
    farthest = np.maximum(n_labels[low], n_labels[high]) - 1.0
    cap = np.minimum(broadcast(cap, (count,), "cap"), farthest**2 if cost.kind == QUADRATIC else farthest)
    weight = np.where(cap > 0, weight, 0.0)
    cap[cap == 0] = 1.0
    overflows = (np.abs(weight) > LARGEST_COST / np.maximum(cap, 1)) & (weight < np.inf)
    if overflows.any():
        raise InputError(f"{first_entry('weight', overflows)} makes a cost larger than {LARGEST_COST}.")
    return Pairs(np.stack([low, high], axis=1), np.full(count, cost.kind, np.uint8), weight, cap, np.full(count, -1))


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
    check_scopes(factors, len(n_labels), name)
    wrong = n_labels[scopes] != shape
    if wrong.any():
        scope = scopes[wrong.any(axis=1)][0]
        counts = tuple(n_labels[scope].tolist())
        raise InputError(f"The table has shape {shape}, but variables {tuple(scope.tolist())} have {counts} labels.")
    return factors, Tables(costs.flatten(), np.arange(0, costs.size + 1, math.prod(shape) or 1))
