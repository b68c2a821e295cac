"""The order of the methods for sums, and every threshold that chooses among them.

Work is counted in cells, which are the entries that an elimination visits. Each round may do three times as much as the
last. It first looks for a better order, and sums exactly as soon as that costs little more than looking further would.
"""

import math

import numpy as np

from polymrf.budget import WORK_A_SECOND, Budget
from polymrf.model.cost_tables import float_tables
from polymrf.rounding import sum_error
from polymrf.solvers.sums.bracket import Bracket, Trust
from polymrf.solvers.sums.conditioning import BYTES_AN_ENTRY, fitted, sum_case, sum_exactly
from polymrf.solvers.sums.mini_buckets import MOST_PARTS, MiniBuckets, plan_within, sample, tighten
from polymrf.solvers.sums.narrowing import narrowed, singleton_consistent, with_labels
from polymrf.solvers.sums.network import network_of
from polymrf.solvers.sums.ordering import Ordering
from polymrf.solvers.sums.passing import Passing, belief_propagation, mean_field, started, tree_reweighted
from polymrf.solvers.sums.plans import Plan, plan_for

_FIRST_ROUND, _GROWTH = 1e6, 3
_LAST_ROUND, _MOST_EXACT = 3e8, 3e10  # where there is no time limit
_EXACT_A_ROUND, _IF_SETTLED = 8, 60  # the latter once a round has gained little
_BOUNDS_FROM = 2e7  # the round, unless time is short
_PROBING_FROM = 1e9
_HOPELESS = 1e20
_PASSES = 10
_BYTES_A_COST = 40  # written out, narrowed, and with marginals
_TOLERANCE, _LEAST_GAIN = 1e-4, 1e-3
_BP_ITERATIONS = 40
_SEARCH_SECONDS = 0.3, 30  # without a time limit: at least, and as many times as long as one pass takes
_NEAR = 25.0  # the distance of the upper bound from the estimate, past which samples are of no use


class Schedule:
    """One call of `run` closes the bracket, or narrows it as far as the time and the memory allow."""

    def __init__(self, bracket: Bracket, allowed: np.ndarray, threads: int, memory: float) -> None:
        self.bracket, self.graph = bracket, bracket.graph
        self.allowed, self.threads, self.memory = allowed, threads, memory
        self.passing: Passing | None = None
        self.labels: np.ndarray | None = None
        self.has_passed = self.has_searched = self.has_probed = False

    def run(self, passing: Passing | None) -> None:
        self.passing, entries = passing, self.graph.entry_start[-1]
        if (
            self.bracket.has_switches
            or entries * _BYTES_A_COST > max(self.memory, 2**27)
            or not self.bracket.affords(10 * entries)
        ):
            self._pass_messages(share=0.5)
            self._search()
            self._guess()
            return
        if self.graph.n_variables > 10**4 and len(self.graph.scopes[0]) > 4 * self.graph.n_variables:
            self._pass_messages(share=0.3)  # as even a greedy order takes long
        if not self.bracket.should_stop():
            self.tables = float_tables(self.graph)
            self._narrow()
            self._work_in_rounds()

    def _narrow(self) -> None:
        self.part = narrowed(self.tables, self.allowed)
        self.ordering = Ordering(self.part.tables, self._turn(0.5))

    def _turn(self, share: float) -> Budget:
        return Budget(share * self.bracket.remaining, self.bracket)

    def _work_in_rounds(self) -> None:
        bracket, work, before, is_last = self.bracket, _FIRST_ROUND, math.inf, False
        while not bracket.should_stop():
            exact, time_for = self.ordering.work, bracket.remaining * WORK_A_SECOND
            is_settled = exact > 0.8 * before or not self.ordering.can_improve
            is_in_reach = exact <= (_MOST_EXACT if time_for == math.inf else 2 * time_for * self.threads)
            if exact > min(_BOUNDS_FROM, time_for / 4) and not self.has_passed:
                self._pass_messages(share=0.2)
            elif is_in_reach and (
                is_last or work > time_for / 8 or exact <= work * (_IF_SETTLED if is_settled else _EXACT_A_ROUND)
            ):
                sum_exactly(bracket, self.tables, self.allowed, self.ordering.sequence, self.memory, self.threads)
            elif is_last:
                return
            else:
                before = exact
                if exact < _HOPELESS or work < _BOUNDS_FROM:
                    self.ordering.improve(work, self._turn(0.3))
                is_last = work * _GROWTH > _LAST_ROUND and time_for == math.inf
                if (
                    work >= min(_BOUNDS_FROM / _GROWTH, time_for / 10)
                    and self.ordering.work > _PROBING_FROM
                    and self._probe()
                ):
                    before, is_last = math.inf, False
                elif work >= min(_BOUNDS_FROM, time_for / 10) and self.ordering.work > min(
                    work * _IF_SETTLED, time_for
                ):
                    is_last |= not self._bound(min(work, time_for / 2))
                work *= _GROWTH

    def _probe(self) -> bool:
        """Return whether probing has ruled out labels."""
        if self.has_probed or not self.graph.extremes.forbids[self.graph.n_variables :].any():
            return False
        self.has_probed, seconds = True, min(self.bracket.remaining / 4, 10.0)
        if (allowed := singleton_consistent(self.graph, self.allowed, Budget(seconds, self.bracket))) is None:
            self.bracket.offer_infeasible("probing")
        elif allowed.sum() < self.allowed.sum():
            self.allowed, sequence = allowed, self.ordering.sequence
            self._narrow()
            self.ordering.try_sequence(sequence)
            return True
        return False

    def _pass_messages(self, share: float) -> None:
        bracket, self.has_passed = self.bracket, True
        if self.passing is None and bracket.affords(20 * len(self.graph.scopes[0]) + 2 * len(self.allowed)):
            self.passing = started(self.graph, network_of(self.graph), self.allowed)
        if self.passing is not None:
            tree_reweighted(bracket, self.passing, self._turn(share), _TOLERANCE, _LEAST_GAIN)
            if not bracket.should_stop():
                mean_field(bracket, self.passing, None, self._turn(share), _LEAST_GAIN)

    def _search(self) -> None:
        """Bound the sum on both sides by the least energy, and start mean field from the best labelling."""
        from polymrf.solvers.core.call import Call
        from polymrf.solvers.solve import solve_model

        bracket, n_labels = self.bracket, len(self.graph.unary)
        if bracket.should_stop() or (self.has_searched and self.labels is not None):
            return
        self.has_searched = True
        seconds = _SEARCH_SECONDS[0] + _SEARCH_SECONDS[1] * 10 * n_labels / WORK_A_SECOND
        with Call(
            bracket.model, searching=True, time_limit=min(seconds, bracket.remaining / 3), threads=self.threads
        ) as call:
            solve_model(call)
        if call.run.bound == math.inf:
            bracket.offer_infeasible("search")
            return
        bracket.offer_upper(bracket.most - call.run.bound, "least energy")
        if call.run.labels is not None and call.run.excess < math.inf:
            self.labels = call.run.labels
            bracket.offer_lower(-call.run.excess - sum_error(2, call.run.excess), "one labelling")
        bracket.record()
        if self.passing is not None and self.labels is not None:
            mean_field(bracket, self.passing, self.labels, self._turn(0.4), _LEAST_GAIN)

    def _guess(self, share: float = 0.9) -> None:
        if self.passing is not None and self.bracket.trust < Trust.BETHE and not self.bracket.should_stop():
            belief_propagation(self.bracket, self.passing, self._turn(share), 10 * _TOLERANCE, _BP_ITERATIONS)

    def _bound(self, work: float) -> bool:
        """Tighten both sides with this much work, and return whether more could do better."""
        bracket, tables, is_first = self.bracket, self.part.tables, not self.has_searched
        self._search()
        if is_first:
            self._guess(0.3)
        cells, degree = min(work / _PASSES * 3, self.memory / BYTES_AN_ENTRY), np.bincount(tables.scope).astype(float)
        if degree.max() > MOST_PARTS or bracket.should_stop():
            return False
        if cells > 2 * len(tables.cost) and work > 10 * degree @ degree:
            plan = plan_within(tables, self.ordering.sequence, cells)
            parts = MiniBuckets(self.part, plan)
            bound = tighten(bracket, parts, self._turn(0.8), _PASSES)
            if bound is not None and (bracket.trust < Trust.BETHE or bound - bracket.estimate < _NEAR):
                sample(bracket, parts, bound, work, self._turn(0.3))
            del parts
            self._sum_around_labels(plan)
        return cells < self.memory / BYTES_AN_ENTRY

    def _sum_around_labels(self, plan: Plan) -> None:
        """Fix the variables whose buckets were split to the best labelling's labels, which leaves none to split."""
        if self.labels is None or self.bracket.should_stop():
            return
        fixed = np.flatnonzero(np.bincount(plan.variable) > 1)
        if (allowed := with_labels(self.graph, self.allowed, fixed, self.labels[fixed])) is not None:
            part = narrowed(self.tables, allowed)
            case = fitted(part, plan_for(part.tables, self.ordering.sequence), self.memory)
            if case is not None and (total := sum_case(case, self.bracket, with_beliefs=False)) is not None:
                self.bracket.offer_lower(total.value - total.error, "summed labellings")
                self.bracket.record()
