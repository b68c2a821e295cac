"""Min-marginals: the least energy with each label of each variable, and the labels that near-optima can have."""

from polymrf.solvers.marginals.api import min_marginals, possible_labels
from polymrf.solvers.marginals.table import MinMarginals

__all__ = ["MinMarginals", "min_marginals", "possible_labels"]
