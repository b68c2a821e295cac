"""Sorting a graph's components into those that some multipliers close, and groups of those that are still open."""

import math
from typing import NamedTuple

import numpy as np

from polymrf.kernels.sums import accurate_sum, all_whole
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.duality import dual_bound
from polymrf.relaxations.cuts import Cuts
from polymrf.rounding import summing_error
from polymrf.solvers.multicut.network import Network
from polymrf.solvers.multicut.rows import Charge


class Division(NamedTuple):
    """The `charge` has the open groups, and proves `bound` for the rest, where the clustering pays `gap` more."""

    charge: Charge
    bound: float
    gap: float


def divided(network: Network, labels: np.ndarray, cuts: Cuts, multipliers: np.ndarray, batch: int) -> Division | None:
    """Return None for a connected graph. Open components are grouped, smallest first, by about `batch` edges."""
    of_vertex, costs = network.components(np.ones(network.m, bool)), np.abs(network.weights)
    of_edge, count = of_vertex[network.ends[:, 0]], int(of_vertex.max()) + 1
    sizes, of_row = np.bincount(of_edge, minlength=count), of_edge[cuts.A.indices[cuts.A.indptr[:-1]]]
    if np.count_nonzero(sizes) < 2:
        return None
    excess = np.bincount(of_edge, costs * network.unsatisfied(labels), count)
    bounds = np.bincount(of_edge, np.minimum(costs + multipliers @ cuts.A, 0.0), count)
    bounds -= np.bincount(of_row, multipliers * cuts.row_upper, count)
    is_open = (excess > 0) & (excess - bounds > summing_error(0, 1.0) * excess)
    order = np.flatnonzero(is_open)[np.argsort(sizes[is_open], kind="stable")]
    is_first = (sizes[order] > batch) | (np.diff(np.cumsum(sizes[order]) // max(batch, 1), prepend=-1) > 0)
    group, kept = np.full(count, -1), np.flatnonzero(~is_open[of_row])
    group[order] = np.cumsum(is_first) - 1
    cuts, multipliers, costs = cuts.subset(kept), multipliers[kept], costs * ~is_open[of_edge]
    bound = max(dual_bound(LinearProgram(cuts.A, -np.inf, cuts.row_upper, 0.0, 1.0), costs, -multipliers), 0.0)
    bound = float(math.ceil(bound)) if all_whole(costs) else bound
    gap = accurate_sum(costs[network.unsatisfied(labels)]) - bound
    return Division(Charge(cuts, multipliers, group[of_vertex]), bound, gap)
