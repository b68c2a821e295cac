"""Domain splitting: where neighbouring labels have like costs, a branch takes all those on one side of a cut."""

import math

import numpy as np

from polymrf.kernels import kernel
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import integer_tables
from polymrf.solvers.exact.edac import DEAD, OWN, SIZE, Network

NO_CONTRASTS = np.zeros(0)
_FEWEST_LABELS, _FEWEST_LEFT = 8, 3
_SPARSE_DEGREE = 8  # on grids, the unary costs make single labels the better branches
_MOST_SAMPLED = 16  # pairs of a variable
_MOST_BITS = 200  # that it takes to write a labelling down
_SMOOTH = 0.5  # neighbouring labels differ less than this share of what distant ones do


def not_ordered(run: Run) -> str | None:
    is_small = np.median(run.graph.n_labels) >= _FEWEST_LABELS and np.log2(run.graph.n_labels).sum() <= _MOST_BITS
    if is_small and 2 * np.count_nonzero(label_contrasts(integer_tables(run)) >= 0) > len(run.graph.unary):
        return None
    return "a small dense graph whose labels are ordered"


def label_contrasts(costs: CostTables) -> np.ndarray:
    """Return how much each label's costs differ from the next one's, or -1 if its variable is not ordered."""
    n = len(costs.n_labels)
    if costs.n_labels.max(initial=0) < _FEWEST_LABELS or len(costs.scope) - n <= _SPARSE_DEGREE * n:
        return NO_CONTRASTS
    return _contrasts(costs, costs.term, costs.stride, *costs.incidence)


@kernel
def _contrasts(
    costs: CostTables, term: np.ndarray, stride: np.ndarray, incident: np.ndarray, start: np.ndarray
) -> np.ndarray:
    contrasts = np.zeros(costs.cost_start[len(costs.n_labels)])
    for variable, count in enumerate(costs.n_labels):
        own, near, far = contrasts[costs.cost_start[variable] : costs.cost_start[variable + 1]], 0.0, 0.0
        for item in range(start[variable], min(start[variable + 1], start[variable] + _MOST_SAMPLED)):
            link = incident[item]
            table = costs.cost[costs.cost_start[term[link]] : costs.cost_start[term[link] + 1]]
            for block in range(0, len(table) if count >= _FEWEST_LABELS else 0, count * stride[link]):
                for label in range(count - 1):
                    opposite = ((label + count // 2) % count - label) * stride[link]
                    for entry in range(block + label * stride[link], block + (label + 1) * stride[link]):
                        own[label] += abs(table[entry + stride[link]] - table[entry])
                        far += abs(table[entry + opposite] - table[entry])
        for contrast in own:
            near += contrast
        for label in range(count):
            own[label] = own[label] if near < _SMOOTH * far else -1.0
    return contrasts


@kernel(allocates=False, inline=True)
def is_ordered(net: Network, contrasts: np.ndarray, variable: int) -> bool:
    return len(contrasts) > 0 and contrasts[net.variables[variable, OWN] - 1] >= 0


@kernel(allocates=False, inline=True)
def side_of(net: Network, contrasts: np.ndarray, variable: int, label: int) -> int:
    """Return the label itself, or its side of a sharp and even cut through the live labels, as `restrict` takes it."""
    own, size = net.variables[variable, OWN], net.cells[net.variables[variable, SIZE]]
    if size < _FEWEST_LEFT or not is_ordered(net, contrasts, variable):
        return label
    last, below, cut, highest = 0, 0, 0, -1.0
    while below < size:
        below += net.cells[own + last] < DEAD
        score = math.sqrt(contrasts[own - 1 + last] + 1) * below * (size - below)
        if score > highest:
            cut, highest = last, score
        last += 1
    return -2 - 2 * cut - (label > cut)
