"""Tree-reweighted sum-product above, mean field below, and loopy belief propagation for a guess in between."""

import math
from typing import NamedTuple

import numpy as np

from polymrf.budget import Budget
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.model.terms import expand_pairs
from polymrf.rounding import sum_error
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.sums.bracket import Bracket, Trust
from polymrf.solvers.sums.messages import scratch_for
from polymrf.solvers.sums.network import Network, network_of
from polymrf.solvers.sums.sweep import BACKWARD, COLLECT, FORWARD, LARGEST_MESSAGE, MEAN_FIELD, State, sweep

_WINDOW = 3
_CLOSED = 1e-5  # no larger gap is put down to rounding
_MOST_DAMPING = 0.9
_UNCUT_SPREAD = 600.0  # no message of a pair whose costs lie this close underflows


class Swept(NamedTuple):
    value: float
    error: float
    change: float


class Passing:
    """Beliefs and messages, which are also the marginals that they imply."""

    def __init__(self, graph: FactorGraph, net: Network, allowed: np.ndarray, messages: np.ndarray) -> None:
        self.graph, self.net = graph, net
        self.state = State(allowed, np.zeros(len(allowed)), np.zeros(len(allowed)), messages)

    def run(self, mode: int, budget: Budget, damping: float = 0.0, n_summed: int | None = None) -> Swept | None:
        """Make one pass, unless the budget runs out."""
        n, costs, done = self.graph.n_variables, self.graph.costs, 0
        report, scratch, n_summed = np.empty((3, n)), scratch_for(self.graph), n if n_summed is None else n_summed
        while (done := sweep(costs, self.net, self.state, scratch, mode, damping, n_summed, done, report)) < n:
            if budget.exhausted():
                return None
        value = -accurate_sum(report[0])
        return Swept(value, 2 * float(report[1].sum()) + sum_error(1, abs(value)), float(report[2].max(initial=0)))

    def of_variables(self) -> np.ndarray:
        return self.state.chances

    def of_terms(self, terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        graph, net, terms = self.graph, self.net, terms - self.graph.n_variables
        if len(shape) == 2:
            costs = expand_pairs(graph.pairs.subset(terms), graph.tables, np.tile(shape, (len(terms), 1)))
        else:
            costs = graph.tables.gathered(graph.factors.table[terms - graph.n_pairs])
        costs = costs.reshape(len(terms), -1) - graph.extremes.least[terms + graph.n_variables, None]
        weight = net.weight[terms, None]
        for axis, count in enumerate(shape):
            links, labels = net.scope_start[terms] + axis, np.arange(count)
            belief = self.state.beliefs[graph.label_start[net.scope[links], None] + labels]
            share = weight * belief - self.state.messages[net.message_start[links, None] + labels]
            costs.reshape(len(terms), math.prod(shape[:axis]), count, -1)[:] += share[:, None, :, None]
        with np.errstate(over="ignore"):
            chances = np.exp((costs.min(axis=1, keepdims=True) - costs) / weight)
        return (chances / chances.sum(axis=1, keepdims=True)).reshape(-1, *shape)


def started(
    graph: FactorGraph, allowed: np.ndarray, messages: np.ndarray | None = None, net: Network | None = None
) -> Passing:
    """Return beliefs from a copy of these messages, or from none."""
    net = net or network_of(graph, allowed)
    passing = Passing(graph, net, allowed, np.zeros(net.message_start[-1]) if messages is None else messages.copy())
    passing.run(COLLECT, Budget())
    return passing


def tree_reweighted(bracket: Bracket, passing: Passing, budget: Budget, tolerance: float, least_gain: float) -> bool:
    """Lower the bound until no marginal moves by more than `tolerance`, and return whether that happened.

    Give up once a few iterations close no more than the share `least_gain` of the gap, if that is not 0.
    """
    progress, damping, before, first = Progress(), 0.0, math.inf, math.nan
    is_exact = not bracket.has_switches and _is_exact(passing)
    # The first iteration may take all the time there is, as nothing else would give a bound sooner.
    while not bracket.should_stop() and (swept := _iterate(passing, bracket if math.isnan(first) else budget, damping)):
        first = swept.value if math.isnan(first) else first
        if swept.value > before + swept.error:
            damping = min((1 + 3 * damping) / 4, _MOST_DAMPING)
        bracket.offer_upper(swept.value + swept.error, "tree-reweighted")
        bracket.offer_guess(swept.value, passing, Trust.BOUND)
        if is_exact and passing.run(FORWARD, bracket) is not None:
            bracket.offer_exact(swept.value - swept.error, swept.value, bracket.upper, passing, "sum-product")
            return True
        bracket.record()
        progress.note(-min(before, swept.value))
        before = swept.value
        if swept.change <= tolerance * (1 - damping):
            return True
        if budget.exhausted():
            break
        if least_gain and progress.stalled(_WINDOW, least_gain * min(bracket.gap, abs(first - before) + 1)):
            break
    return False


def _iterate(passing: Passing, budget: Budget, damping: float) -> Swept | None:
    return passing.run(FORWARD, budget, damping) and passing.run(BACKWARD, budget, damping)


def _is_exact(passing: Passing) -> bool:
    """Whether the terms form a forest, and no cost or message can have been cut."""
    net, extremes, n = passing.net, passing.graph.extremes, passing.graph.n_variables
    return bool(
        net.weight.min(initial=1) == 1
        and not extremes.forbids[n:].any()
        and extremes.spread[n:].max(initial=0) <= _UNCUT_SPREAD
        and extremes.spread.max(initial=0) <= LARGEST_MESSAGE
    )


def belief_propagation(
    bracket: Bracket, start: Passing, budget: Budget, tolerance: float, most_iterations: int
) -> None:
    """Give every term the weight 1. At a fixed point, the pass's value is Bethe's approximation, and bounds nothing."""
    net = start.net._replace(weight=np.ones(len(start.net.weight)))
    passing, swept = started(start.graph, start.state.allowed, start.state.messages, net), None
    for iteration in range(most_iterations):
        if budget.exhausted() or (latest := _iterate(passing, budget, 0.5 * (4 * iteration > most_iterations))) is None:
            break
        if (swept := latest).change <= tolerance:
            break
    if swept is not None and (
        swept.change <= tolerance or bracket.lower - bracket.gap / 10 < swept.value < bracket.upper
    ):
        bracket.offer_guess(swept.value, passing, Trust.BETHE)


def mean_field(bracket: Bracket, start: Passing, labels: np.ndarray | None, budget: Budget, least_gain: float) -> None:
    """Raise the bound from a labelling, or else from the beliefs of `start`."""
    graph, n_summed, before = start.graph, bracket.model.n_variables, -math.inf
    passing = Passing(graph, start.net, start.state.allowed, np.zeros(0))
    if labels is None:
        passing.state.beliefs[:] = start.state.beliefs
    else:
        passing.state.beliefs[:] = np.inf
        passing.state.beliefs[graph.label_start[:-1] + labels] = 0.0
    while not (bracket.should_stop() or (before > -math.inf and budget.exhausted())):
        if (swept := passing.run(MEAN_FIELD, bracket, n_summed=n_summed)) is None or swept.value == -math.inf:
            return
        bracket.offer_lower(swept.value - swept.error, "mean field")
        if bracket.gap <= min(4 * swept.error, _CLOSED) and bracket.upper_stage == "tree-reweighted":
            bracket.offer_exact(bracket.lower, swept.value, bracket.upper, start, "mean field")  # independent variables
            return
        bracket.record()
        if swept.value - before <= least_gain * (bracket.upper - swept.value) + swept.error:
            return
        before = swept.value
