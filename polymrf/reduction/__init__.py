"""The reduction of Průša and Werner: any LP as the local-polytope LP of a three-label model."""

from polymrf.reduction.answers import Decoded, Verification
from polymrf.reduction.api import reduce_lp
from polymrf.reduction.construction import circuit_model
from polymrf.reduction.polytope import Face, reduce_polytope
from polymrf.reduction.reduction import Reduction

__all__ = ["Decoded", "Face", "Reduction", "Verification", "circuit_model", "reduce_lp", "reduce_polytope"]
