"""What is known of each label's min-marginal, in terms of the excess."""

import math

import numpy as np

from polymrf.evidence import Argument, Bound
from polymrf.rounding import EXACT_BELOW, ROUNDING_GAP, excess_error, negligible_gap, sum_error
from polymrf.solvers.core.best import Best


class Brackets:
    """``lower <= the least excess of a labelling with this label <= upper``, laid out as the graph's unary costs.

    Labellings must meet the requirements of `best.model`, if there is one. Its cut-off is left to the caller. Only
    the first `count` labels are its own, and the rest are switch states.
    """

    def __init__(self, best: Best) -> None:
        self.best, self.graph, model = best, best.graph, best.model
        self.n_variables = self.graph.n_variables if model is None else model.n_variables
        self.count = int(self.graph.label_start[self.n_variables])
        self.lower, self.upper = np.zeros(len(self.graph.unary)), np.full(len(self.graph.unary), np.inf)
        self.settled = np.zeros(self.count, bool)  # by a proof that leaves only rounding between the two
        #: The model, if it has requirements that the graph knows nothing of.
        self.required = model if model is not None and (model.constraints or model.connectivity) else None
        #: No labelling below the cut-off has this much excess.
        self.ceiling = math.inf
        if model is not None and model.cutoff < math.inf and self.graph.floor < math.inf:
            self.ceiling = room = model.cutoff - self.graph.floor
            if abs(room) < math.inf and not self.has_exact_energies(abs(room)):
                self.ceiling += sum_error(16, self.graph.totals.magnitude + abs(room))

    def has_exact_energies(self, largest_excess: float) -> bool:
        graph = self.graph
        is_whole = graph.integral and graph.whole_constants and graph.constant % 1 == 0
        return is_whole and graph.totals.magnitude + largest_excess < EXACT_BELOW

    def raised(self, excess: float) -> float:
        """Return at least the true excess of a labelling, given the computed one."""
        return excess if self.graph.integral and excess < EXACT_BELOW else excess + excess_error(excess)

    def note_labels(self, labels: np.ndarray, excess: float) -> None:
        """Take a labelling that meets the requirements."""
        chosen = self.graph.label_start[:-1] + labels
        self.upper[chosen] = np.minimum(self.upper[chosen], self.raised(excess))

    def take(self, lower: np.ndarray, upper: np.ndarray, is_exact: bool) -> None:
        """Take brackets on at least the model's own labels."""
        own = slice(self.count)
        np.maximum(self.lower[own], lower[own], out=self.lower[own])
        np.minimum(self.upper[own], upper[own], out=self.upper[own])
        self.settled |= is_exact

    def take_best(self) -> None:
        """Apply the best labelling and the bound on the optimum to every label."""
        best = self.best
        np.maximum(self.lower, best.bound.value, out=self.lower)
        if best.labels is not None:
            self.note_labels(best.labels, best.excess)
            if best.proved:
                self.settled[(self.graph.label_start[:-1] + best.labels)[: self.n_variables]] = True

    def offer_bound(self, stage: str, is_complete: bool) -> None:
        """Every labelling has one of each variable's labels, so the least of their bounds holds for all."""
        if self.n_variables:
            least = np.minimum.reduceat(self.lower[: self.count], self.graph.label_start[: self.n_variables]).max()
            evidence = Argument.COMPLETE_SEARCH if is_complete else Argument.OPEN_SEARCH
            self.best.offer_bound(Bound(float(least), stage, evidence))

    def open(self) -> np.ndarray:
        """Mark the model's own labels whose brackets are wider than rounding explains."""
        lower, upper = self.lower[: self.count], self.upper[: self.count]
        is_open = ~self.settled & (lower < self.ceiling) & (lower < upper)
        if not self.graph.integral and (near := is_open & (lower >= upper * (1 - ROUNDING_GAP))).any():
            is_open[near] = upper[near] - lower[near] > negligible_gap(math.inf, self.graph.cost_step)
        return is_open

    def is_closed(self) -> bool:
        """A look at the first few labels mostly tells that they are not."""
        first = slice(min(self.count, 1000))
        lower, upper = self.lower[first], self.upper[first]
        is_wide = (lower < np.minimum(upper * (1 - ROUNDING_GAP), self.ceiling)) & ~self.settled[first]
        return not (is_wide.any() or self.open().any())
