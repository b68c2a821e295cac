"""Sparse and robust Gaussian Markov random fields, solved exactly by submodular minimisation."""

from polymrf.gaussian.denoise import robust, sparse
from polymrf.gaussian.oracles import minimize_capped_linear, minimize_convex
from polymrf.gaussian.path import PenaltyPath, minimize_path, robust_path, sparse_path
from polymrf.gaussian.quadratic import chain_values, minimize
from polymrf.gaussian.solution import Solution
from polymrf.gaussian.submodular import SetSolution, minimize_submodular
from polymrf.gaussian.terms import ConicQuadratic, ConvexDifferences, LogSumExp, RotatedCone, Separable

__all__ = [
    "ConicQuadratic",
    "ConvexDifferences",
    "LogSumExp",
    "PenaltyPath",
    "RotatedCone",
    "Separable",
    "SetSolution",
    "Solution",
    "chain_values",
    "minimize",
    "minimize_capped_linear",
    "minimize_convex",
    "minimize_path",
    "minimize_submodular",
    "robust",
    "robust_path",
    "sparse",
    "sparse_path",
]
