"""Cluster pursuit (Sontag, Meltzer, Globerson, Jaakkola and Weiss 2008; Sontag, Choe and Li 2012).

It tightens the local relaxation in the dual, for models too large for an explicit linear program. A cluster is a
table of zeros, so it changes no energy, and messages then move cost through it.
"""

import math

import numpy as np

from polymrf.evidence.steps import STOP, Steps, step
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import MOST_ENTRIES
from polymrf.solvers.core.units import cutoff_of, integer_tables, offer_integer_bound, rounding_step, too_coarse
from polymrf.solvers.dual.cluster_pursuit.candidates import candidate_groups
from polymrf.solvers.dual.cluster_pursuit.passing import BACKWARD, EVEN, FORWARD, Sweeps, greedy_labels
from polymrf.solvers.dual.cluster_pursuit.regions import Regions, Scope
from polymrf.solvers.primal.fusion import crossed
from polymrf.solvers.primal.landscape import landscape_of
from polymrf.solvers.primal.local_search import cheapest_labels, improved

_ITERATIONS, _EVEN_SWEEPS = 20, 3  # in a round
_DROP_EVERY, _ROUND_EVERY = 5, 10  # iterations
_LEAST_GAIN = 2**12  # a cluster must gain one part in this many of the gap for each variable
_FEWEST_GROUPS, _FEWEST_ENTRIES = 20, 100_000  # that a round may add
_WINDOW, _STALL = 5, 0.03  # so many rounds must close this share of the gap
_WORTH_DROPPING = 0.1  # share of the labels
_EXPOSING_ROUND, _MOST_EXPOSED = 4, 30_000  # when the pairs within factors get regions, and for how many factors


def pursue_clusters(run: Run) -> None:
    """Pass messages, add the most frustrated triplets and cycles, and repeat until the gap closes or stops closing.

    Leave the reparametrised costs, less the labels that their reduced costs rule out, for branch and bound.
    """
    ascent = _Ascent(run)
    while not (run.should_stop() or ascent.closed or ascent.stalled):
        ascent.run_round()
        run.record()
        if too_coarse(run, ascent.regions.costs) and not run.should_stop():
            ascent = _Ascent(run)
    if not (ascent.closed or run.proved):
        regions = ascent.regions
        run.best.tightened = regions.costs._replace(constant=ascent.bound), ascent.steps, regions.decode


class _Ascent:
    def __init__(self, run: Run) -> None:
        tables = integer_tables(run)
        self.graph, self.run, self.regions = run.graph, run, Regions(tables)
        self.steps: list[Steps] = [rounding_step(run, tables, will_change=True)]
        self._n_logged = run.graph.n_terms  # tables that the steps know of
        self._plan()
        self.bound, self.cutoff, self.rounds, self.progress = 0, cutoff_of(run, self.regions.costs), 0, Progress()
        self.rng, self.land = np.random.default_rng(0), landscape_of(run.graph, run.excess)
        self.progress.note(0)

    @property
    def closed(self) -> bool:
        return self.bound >= self.cutoff

    @property
    def stalled(self) -> bool:
        gap = self.cutoff - self.bound if self.run.excess < math.inf else self.bound
        return self.progress.stalled(_WINDOW, _STALL * gap)

    def run_round(self) -> None:
        self.rounds += 1
        if self.rounds == _EXPOSING_ROUND and 0 < self.graph.n_factors <= _MOST_EXPOSED:
            self.regions.expose_pairs()
            self._plan()
        if self.rounds > 1:
            self._add_clusters()
        for iteration in range(1, _ITERATIONS + 1):
            self._sweep(FORWARD, BACKWARD)
            if self.closed or self.run.should_stop():
                break
            if iteration % _DROP_EVERY == 0:
                self._drop_labels()
            if iteration % _ROUND_EVERY == 0 or self.run.labels is None:
                self._round()
        if self.run.labels is None:
            self._round()
        self.progress.note(self.bound)

    def _plan(self) -> None:
        costs, first = self.regions.costs, self._n_logged
        self.sweeps, self._n_logged = Sweeps(costs, self.regions.links), len(costs.arity)
        if self.run.certifies:
            added = costs.arity[first:].copy(), costs.scope[costs.scope_start[first] :].copy()
            self.steps += [step("extend", *added), self.sweeps.step]

    def _sweep(self, *modes: int) -> None:
        costs = self.regions.costs
        for mode in modes:
            if not (self.closed or self.run.should_stop()):
                self.bound = self.sweeps.run(mode, self.bound, self.cutoff)
        offer_integer_bound(self.run, costs, self.bound, "clusters", self.closed, (self.steps, STOP))

    def _round(self) -> None:
        labels = self.regions.decode(greedy_labels(self.regions.costs))
        labels, best = improved(self.graph, labels), self.run.labels
        self.run.offer_labels(labels if best is None else crossed(self.land, best, labels))
        self.cutoff = min(self.cutoff, cutoff_of(self.run, self.regions.costs))

    def _drop_labels(self) -> None:
        costs = self.regions.costs
        kept = costs.cost[: costs.label_start[-1]] < costs.top
        if kept.mean() <= 1 - _WORTH_DROPPING:
            self.regions.keep_labels(kept)
            self.steps.append(step("shrink"))
            self._plan()

    def _add_clusters(self) -> None:
        self._sweep(*[EVEN] * _EVEN_SWEEPS)
        if self.closed or self.run.should_stop():
            return
        costs, n = self.regions.costs, self.graph.n_variables
        # Chance decides among nearly tied labels, so that each round looks for different cycles.
        unary = (costs.cost[: costs.label_start[-1]] + 1.0) * self.rng.exponential(size=costs.label_start[-1])
        labels = cheapest_labels(unary, costs.label_start)
        least_gain, most = (self.cutoff - self.bound) // (_LEAST_GAIN * n), max(_FEWEST_GROUPS, n // 8)
        room = min(max(_FEWEST_ENTRIES, len(costs.cost) // 3), MOST_ENTRIES - len(costs.cost))
        chosen: list[Scope] = []
        for group in candidate_groups(costs, labels, least_gain, most, self.run):
            size = sum(int(costs.n_labels[list(scope)].prod()) for scope in group if scope not in self.regions.number)
            if size <= room or (not chosen and size <= min(8 * room, MOST_ENTRIES - len(costs.cost))):
                chosen, room = chosen + group, room - size
        if chosen:
            self.regions.add_clusters(chosen)
            self._plan()
