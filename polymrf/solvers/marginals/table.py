"""What `min_marginals` returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polymrf.arrays import padded_rows
from polymrf.rounding import sum_error
from polymrf.solvers.core.result import Result
from polymrf.solvers.marginals.brackets import Brackets


@dataclass(frozen=True, eq=False, repr=False)
class MinMarginals:
    """``lower[i, a] <= the least energy of a labelling with x[i] = a <= upper[i, a]``, whenever the solver stopped.

    Attributes
    ----------
    lower, upper : (n, most labels) ndarray
        Both are inf for a label that is impossible, or that the variable lacks. A finite `upper` rests on a
        labelling.
    exact : bool
        Whether every bracket has closed, rounding aside.
    labels, energy, bound
        The best labelling found or None, its energy, and a bound on the optimum, as in a `Result`.
    stopped_by : {"converged", "stalled", "time_limit", "interrupt", "callback"}
        "stalled" means that closing the other brackets would take too long.
    """

    lower: np.ndarray
    upper: np.ndarray
    exact: bool
    labels: np.ndarray | None
    energy: float
    bound: float
    stopped_by: str
    seconds: float

    @cached_property
    def confidence(self) -> np.ndarray:
        """By variable: a labelling that differs from `labels` there costs at least this much more than `energy`.

        It is 0 where nothing is proved, and inf where no other label is possible.
        """
        return self.margins(self.lower)

    def margins(self, side: np.ndarray) -> np.ndarray:
        """Return, by variable, how far `lower` or `upper` is above `energy` for the cheapest label not in `labels`."""
        if self.labels is None:
            return np.zeros(len(side))
        is_other = np.arange(side.shape[1]) != self.labels[:, None]
        return np.maximum(side.min(axis=1, initial=np.inf, where=is_other) - self.energy, 0.0)

    def __repr__(self) -> str:
        state = f"{len(self.lower):,} variables, {'exact' if self.exact else 'bracketed'}"
        values = f"energy {self.energy:.10g}, bound {self.bound:.10g}"
        return f"<MinMarginals: {state}, {values}; {self.stopped_by} after {self.seconds:.3g} s>"


def table_of(brackets: Brackets, result: Result, cutoff: float, stopped_by: str | None) -> MinMarginals:
    """Turn excesses into energies, which uses up the brackets."""
    graph, is_closed = brackets.graph, brackets.is_closed()
    lower, upper = brackets.lower[: brackets.count], brackets.upper[: brackets.count]
    if cutoff < np.inf:
        lower[lower >= brackets.ceiling] = np.inf
    if graph.floor < np.inf:
        is_exact = graph.integral and brackets.has_exact_energies(
            max(side.max(initial=0.0, where=side < np.inf) for side in (lower, upper))
        )
        # The roundings are those of `FactorGraph.bound_from_excess`, and of these two steps.
        error = 0.0 if is_exact else sum_error(6, 1.0)
        for side, sign in (lower, -1), (upper, 1):
            if error:
                side *= 1 + sign * error
            side += graph.floor + sign * error * graph.totals.magnitude
    if cutoff < np.inf:
        lower[lower >= cutoff] = upper[upper >= cutoff] = np.inf
        is_closed &= np.array_equal(lower == np.inf, upper == np.inf)
    sides = (as_rows(side, graph.n_labels[: brackets.n_variables], np.inf) for side in (lower, upper))
    reason = "converged" if is_closed else stopped_by or "stalled"
    return MinMarginals(
        next(sides), next(sides), is_closed, result.labels, result.energy, result.bound, reason, result.seconds
    )


def as_rows(values: np.ndarray, n_labels: np.ndarray, missing: float) -> np.ndarray:
    widest = n_labels.max(initial=0)
    if len(values) == len(n_labels) * widest:
        return values.reshape(len(n_labels), widest)
    return np.where(np.arange(widest) < n_labels[:, None], padded_rows(values, n_labels), missing).astype(values.dtype)
