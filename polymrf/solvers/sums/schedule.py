"""The order of the methods for sums, and the thresholds that choose among them.

Work is counted in cells, which are the entries that an elimination visits. Each round may do three times as much as the
last. It looks for a better order, and the exact sum starts as soon as it costs little more than looking further would.
While that is far off, a round also tightens the bracket.
"""

import math

import numpy as np

from polymrf.budget import WORK_A_SECOND, Budget
from polymrf.model import Model
from polymrf.model.cost_tables import float_tables
from polymrf.solvers.core.result import Result
from polymrf.solvers.sums.bracket import Bracket, Trust, UnaryMarginals
from polymrf.solvers.sums.conditioning import BYTES_AN_ENTRY, sum_exactly
from polymrf.solvers.sums.labellings import likeliest, offer_labelling, search, sum_around
from polymrf.solvers.sums.mini_buckets import MOST_PARTS, MiniBuckets, plan_within, sample, tighten
from polymrf.solvers.sums.narrowing import narrowed, singleton_consistent
from polymrf.solvers.sums.ordering import Ordering
from polymrf.solvers.sums.passing import Passing, belief_propagation, mean_field, started, tree_reweighted

_FIRST_ROUND, _GROWTH = 3e5, 3
_LAST_ROUND, _MOST_EXACT = 1e8, 2e10  # where there is no time limit
_EXACT_A_ROUND = 6, 18, 60  # by how many rounds in a row have found no much better order
_BOUNDS_FROM = 2e7  # the round, and the exact sum that is worth a quick bracket first; less if time is short
_PROBING_FROM, _MOST_PROBING = 1e9, 10.0  # cells, seconds
_ORDERING_A_LINK, _LONG_ORDERING = 500, 3e7  # from which messages come before even a greedy order
_HOPELESS = 1e18
_PASSES, _LAST_PASSES = 10, 40
_BYTES_A_COST = 40  # written out, narrowed, and with marginals
_TOLERANCE, _LEAST_GAIN, _BP_ITERATIONS = 1e-4, 1e-3, 40
_LEAST_SEARCH, _SEARCH_A_LABEL = 2e7, 200
_NEAR = 25.0  # the distance of the upper bound from the estimate, past which samples are of no use


class Schedule:
    """One call of `run` closes the bracket, or narrows it as far as the time and the memory allow."""

    def __init__(self, bracket: Bracket, model: Model, allowed: np.ndarray, threads: int, memory: float) -> None:
        self.bracket, self.graph, self.model = bracket, bracket.graph, model
        self.allowed, self.threads, self.memory = allowed, threads, memory
        self.passing: Passing | None = None
        self.found: Result | None = None
        self.labels: np.ndarray | None = None
        self.has_passed = self.has_probed = self.has_guessed = self.has_tried = False
        self.favourite: int | None = None
        self.pace = 1 / WORK_A_SECOND  # seconds a cell, for a pass of mini-buckets

    def run(self, passing: Passing | None) -> None:
        bracket, graph, self.passing = self.bracket, self.graph, passing
        entries, n_links = graph.entry_start[-1], len(graph.scopes[0])
        is_large = entries * _BYTES_A_COST > max(self.memory, 2**27) or not bracket.affords(5 * entries)
        if is_large or bracket.has_switches:
            self._pass_messages(0.4)
            self._guess(0.3)
            is_cold = bracket.gap > bracket.most and bracket.remaining < math.inf
            self._search(math.inf if is_cold else _LEAST_SEARCH + _SEARCH_A_LABEL * len(graph.unary), 0.8)
        elif n_links * _ORDERING_A_LINK > min(self._affordable, _LONG_ORDERING):
            self._pass_messages(0.3)
            if n_links > 4 * graph.n_variables:  # so that no order is likely to be narrow
                self._guess(0.2)
        if not (is_large or bracket.has_switches or bracket.should_stop()):
            self.tables = float_tables(graph)
            self._narrow()
            self._work_in_rounds()
        if bracket.lower == -math.inf < bracket.upper and bracket.affords(5 * len(graph.unary) + 5 * n_links):
            chances = (bracket.marginals or UnaryMarginals(graph)).of_variables()
            offer_labelling(bracket, self.allowed, likeliest(graph, chances)[: self.model.n_variables])

    @property
    def _affordable(self) -> float:
        return self.bracket.remaining * WORK_A_SECOND

    def _turn(self, share: float) -> Budget:
        return Budget(share * self.bracket.remaining, self.bracket)

    def _narrow(self) -> None:
        self.part = narrowed(self.tables, self.allowed)
        self.ordering = Ordering(self.part.tables, self._turn(0.5))

    def _work_in_rounds(self) -> None:
        bracket, work, is_over = self.bracket, _FIRST_ROUND, False
        while not bracket.should_stop():
            if not self.has_passed and self.ordering.work > min(_BOUNDS_FROM, self._affordable / 4):
                self._pass_messages(0.2)
            elif self._is_time_for_exact(math.inf if is_over else work):
                self.has_tried = True
                sum_exactly(bracket, self.tables, self.allowed, self.ordering.sequence, self.memory, self.threads)
            elif is_over:
                return
            else:
                is_over, work = not self._round(work), work * _GROWTH

    def _is_time_for_exact(self, work: float) -> bool:
        exact, affordable = self.ordering.work, self._affordable
        # Sums run at about twice the usual speed, and conditioning on forbidden entries often saves most of the work.
        reach = _MOST_EXACT if affordable == math.inf else 2 * affordable * self.threads * (4 if self._is_hard else 1)
        is_due = work > affordable / 20 or exact <= work * _EXACT_A_ROUND[min(self.ordering.n_idle, 2)]
        return exact <= reach and is_due and not self.has_tried

    @property
    def _is_hard(self) -> bool:
        return bool(self.graph.extremes.forbids[self.graph.n_variables :].any())

    def _round(self, work: float) -> bool:
        """Return whether a larger round could do better."""
        is_long = work >= min(_BOUNDS_FROM, self._affordable / 20)
        if not (is_long and (self.ordering.work > _HOPELESS or self.ordering.n_idle > 2 or self.has_tried)):
            self.ordering.improve(min(work, self._affordable / 4), self._turn(0.4))
        if work * _GROWTH >= min(_BOUNDS_FROM, self._affordable / 20) and self.ordering.work > _PROBING_FROM:
            self._probe()
        if not is_long or (
            self.ordering.work <= min(work * _EXACT_A_ROUND[-1], self._affordable) and not self.has_tried
        ):
            return True
        self._guess(0.3)
        has_optimum = self.found is not None and self.found.status == "optimal"
        if not has_optimum and (self.labels is None or self.bracket.gap > self.bracket.most):
            self._search(max(work, _LEAST_SEARCH), 0.3)
        return self._bound(work) and (work * _GROWTH <= _LAST_ROUND or self._affordable < math.inf)

    def _probe(self) -> None:
        if self.has_probed or not self._is_hard:
            return
        self.has_probed, seconds = True, min(self.bracket.remaining / 4, _MOST_PROBING)
        if (allowed := singleton_consistent(self.graph, self.allowed, Budget(seconds, self.bracket))) is None:
            self.bracket.offer_infeasible("probing")
        elif allowed.sum() < self.allowed.sum():
            self.allowed, sequence = allowed, self.ordering.sequence
            self._narrow()
            self.ordering.try_sequence(sequence)

    def _pass_messages(self, share: float) -> None:
        bracket, self.has_passed = self.bracket, True
        if self.passing is None and bracket.affords(10 * len(self.graph.scopes[0]) + 4 * len(self.allowed)):
            self.passing = started(self.graph, self.allowed)
        if self.passing is not None:
            tree_reweighted(bracket, self.passing, self._turn(share), _TOLERANCE, _LEAST_GAIN)
            mean_field(bracket, self.passing, None, self._turn(share), _LEAST_GAIN)

    def _guess(self, share: float) -> None:
        if self.passing is not None and not self.has_guessed and not self.bracket.should_stop():
            self.has_guessed = True
            belief_propagation(self.bracket, self.passing, self._turn(share), 10 * _TOLERANCE, _BP_ITERATIONS)

    def _search(self, work: float, share: float) -> None:
        if not self.bracket.should_stop():
            seconds = min(work, share * self._affordable) / WORK_A_SECOND
            self.found = search(self.bracket, self.model, seconds, self.threads, self.found)
            if self.found.labels is not None:
                self.labels = offer_labelling(self.bracket, self.allowed, self.found.labels)
            self.bracket.record()
            if self.passing is not None and self.labels is not None:
                mean_field(self.bracket, self.passing, self.labels, self._turn(share), _LEAST_GAIN)

    def _best_for_bounds(self, cells: float) -> int:
        """Try each order on small mini-buckets, as the narrowest need not give the tightest bound."""
        bounds = []
        for sequence in self.ordering.candidates():
            parts = MiniBuckets(self.part, plan_within(self.part.tables, sequence, cells))
            bound = tighten(self.bracket, parts, self._turn(0.1), _PASSES // 2)
            bounds.append(math.inf if bound is None else bound)
        return int(np.argmin(bounds))

    def _bound(self, work: float) -> bool:
        """Run mini-buckets, and return whether there is time and memory for larger ones."""
        bracket, tables = self.bracket, self.part.tables
        degree, cells = np.bincount(tables.scope).astype(float), work / 4
        most = min(0.7 * bracket.remaining / (self.pace * _PASSES), self.memory / BYTES_AN_ENTRY)
        cells, is_last = (most, True) if most < 1.5 * _GROWTH * cells else (cells, False)
        if degree.max() > MOST_PARTS or bracket.should_stop():
            return False
        if cells < 2 * len(tables.cost) or cells < 2 * degree @ degree:  # the latter is the work of planning
            return not is_last
        if self.favourite is None:
            self.favourite = self._best_for_bounds(cells / 20)
        plan, turn = plan_within(tables, self.ordering.candidates()[self.favourite], cells), self._turn(0.85)
        if self.labels is not None:
            sum_around(bracket, self.tables, self.allowed, self.labels, plan, self.memory)
        parts = MiniBuckets(self.part, plan)
        bound = tighten(bracket, parts, turn, _LAST_PASSES if is_last else _PASSES)
        self.pace = turn.elapsed / (_PASSES * plan.work)
        if bound is not None and (bracket.trust < Trust.BETHE or bound - bracket.estimate < _NEAR):
            sample(bracket, parts, bound, cells, self._turn(0.5))
        return not is_last
