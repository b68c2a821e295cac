"""Sums over labellings: a bracket on the log partition function, and marginal probabilities."""

from polymrf.solvers.sums.api import log_partition
from polymrf.solvers.sums.result import Sums

__all__ = ["Sums", "log_partition"]
