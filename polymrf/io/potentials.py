"""Turning costs into potentials, where that keeps them."""

import numpy as np

from polymrf.errors import UnsupportedModelError
from polymrf.model import FactorGraph

# How far a cost may move on its way through exp and log, as a share of a typical table's spread.
_PRECISION = 1e-8


def potentials_of(costs: np.ndarray, graph: FactorGraph, advice: str) -> np.ndarray:
    """Return exp(-costs) for this graph's costs, or refuse if one would not come back."""
    spreads = graph.extremes.spread[graph.extremes.spread > 0]
    typical = np.median(spreads) if len(spreads) else np.abs(costs).max(initial=0, where=costs < np.inf)
    with np.errstate(all="ignore"):
        potentials = np.exp(-costs)
        potentials[potentials < np.finfo(float).smallest_normal] = 0
        # A forbidden entry gives NaN here, and passes.
        moved = np.abs(np.log(potentials) + costs) > _PRECISION * typical
    if moved.any():
        cost, potential = costs[moved][0], potentials[moved][0]
        fate = "overflow" if potential == np.inf else "vanish" if potential == 0 else "lose its precision"
        raise UnsupportedModelError(f"As a potential, the cost {cost:g} would {fate}. {advice}")
    return potentials
