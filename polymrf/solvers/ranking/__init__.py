"""The k best labellings, all those within a window of the optimum, and diverse ones."""

from polymrf.solvers.ranking.api import Ranking, k_best

__all__ = ["Ranking", "k_best"]
