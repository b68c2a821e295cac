"""Energies: the `Model` that users build, and the merged `FactorGraph` that solvers read."""

from polymrf.model.costs import Potts, TruncatedLinear, TruncatedQuadratic
from polymrf.model.graph import FactorGraph
from polymrf.model.grids import grid_edges
from polymrf.model.model import Model

__all__ = ["FactorGraph", "Model", "Potts", "TruncatedLinear", "TruncatedQuadratic", "grid_edges"]
