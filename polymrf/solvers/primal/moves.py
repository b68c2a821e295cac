"""Rounds of expansion moves, annealing, restarts, forests and neighbourhood search."""

import numpy as np

from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import suits_cuts
from polymrf.solvers.primal.annealing import annealed
from polymrf.solvers.primal.fusion import crossed, fused
from polymrf.solvers.primal.landscape import landscape_of
from polymrf.solvers.primal.local_search import cheapest_labels
from polymrf.solvers.primal.neighbourhoods import Neighbourhoods
from polymrf.solvers.primal.starts import fresh_start
from polymrf.solvers.primal.subtrees import improve_forest

_FEWEST_SWEEPS, _LONGEST_RUN = 16, 256  # the latter in multiples of the former
_SPARSE_DEGREE, _MOST_FOREST_ENTRIES = 16, 20_000_000
_MOST_DIVE_ENTRIES, _MOST_DIVE_TERMS = 3_000_000, 20_000
_FEW_IDLE_ROUNDS, _MOST_IDLE_ROUNDS, _ROUNDS_OF_CUTS_ALONE = 2, 1000, 64
# Work is counted in annealing's additions; these are what a unit of a dive's work and a call from Python take.
_DIVE_COST, _CALL_WORK = 8, 50_000
_SPARSE_RESTARTS, _DENSE_RESTARTS = 0.05, 2.0  # work on restarts, for each unit on annealing
_IN_FOREST = 0.9  # the chance that a variable may join one
_LEAST_EXPANSION_GAIN = 1e-4  # of the excess


def improve_labelling(run: Run) -> None:
    """Improve the run's labelling, or find a first one, until time is up or rounds bring nothing.

    The idle rounds allowed are as many as came before them, and some more: only a few if the run is impatient.
    Memory is O(labels) a variable beyond the graph's own, except on graphs small enough to write out.
    """
    seed = run.best.primal_runs = run.best.primal_runs + 1  # so that no run repeats an earlier one
    graph, search = run.graph, _Search(run, np.random.default_rng(seed - 1))
    patience = _FEW_IDLE_ROUNDS if run.impatience else _MOST_IDLE_ROUNDS
    rounds, improved_in, patience = 0, 0, min(graph.n_variables**2 // 4 + 4, patience)
    while not run.should_stop() and rounds < 2 * improved_in + patience:
        before, rounds = run.excess, rounds + 1
        search.run_round(rounds)
        if run.excess < before:
            improved_in = rounds
    run.record()


class _Search:
    """The moves that suit a graph, and the labelling they work on, which may break hard constraints."""

    def __init__(self, run: Run, rng: np.random.Generator) -> None:
        graph = self.graph = run.graph
        self.run, self.rng = run, rng
        self.land = landscape_of(graph, run.excess)
        self.labels = cheapest_labels(graph.unary, graph.label_start) if run.labels is None else run.labels
        n_entries, is_sparse = graph.entry_start[-1], len(self.land.scope) <= _SPARSE_DEGREE * graph.n_variables
        self.is_sparse, self.restart_share = is_sparse, _SPARSE_RESTARTS if is_sparse else _DENSE_RESTARTS
        self.grows_forests = is_sparse and n_entries <= _MOST_FOREST_ENTRIES
        self.expands = is_sparse and graph.n_pairs > 0 and graph.n_factors == 0
        self.dives = n_entries <= _MOST_DIVE_ENTRIES and graph.n_terms <= _MOST_DIVE_TERMS
        # Dives take long to compile, and where cuts suit the graph its proof usually comes before they are needed.
        self.rounds_without_dives = _ROUNDS_OF_CUTS_ALONE if suits_cuts(graph) else 0
        self.neighbourhoods: Neighbourhoods | None = None
        self.restart_credit = self.dive_credit = 0.0  # the work that each may do before annealing goes on

    def run_round(self, number: int) -> None:
        """Try each move. Runs follow the ruler sequence 1, 2, 1, 4, ..., so each length gets about equal time."""
        if self.expands:
            self._expand()
        if self.grows_forests and number == 1:
            self._adopt(self._with_forests(self.labels.copy()))
        sweeps = _FEWEST_SWEEPS * min(number & -number, _LONGEST_RUN)
        proposal, work = annealed(self.land, self.labels, sweeps, self.rng, self.run)
        if self.grows_forests and work > self.graph.entry_start[-1]:
            proposal = self._with_forests(proposal)
        self._combine(proposal)
        self.restart_credit += work * self.restart_share
        self._restart()
        if number > self.rounds_without_dives:
            self.dive_credit += work / _DIVE_COST
            self._dive()
        if self.run.labels is None:
            self.labels = proposal  # keeps moving while no labelling is feasible
        elif self.run.labels is not self.labels and self.graph.evaluate(self.labels)[1] >= self.run.excess:
            self.labels = self.run.labels
        if self.run.excess < self.land.penalty / 2:
            self.land = landscape_of(self.graph, self.run.excess)

    def _combine(self, proposal: np.ndarray) -> None:
        self._adopt(crossed(self.land, self.labels, proposal))
        if self.is_sparse and self.graph.n_factors == 0:
            self._adopt(fused(self.land, self.labels, proposal, self.run))

    def _restart(self) -> None:
        """Descend quickly from fresh labellings, which finds the narrow basins that slow cooling passes by."""
        while self.restart_credit > 0 and not self.run.should_stop():
            start = fresh_start(self.land, self.rng)
            proposal, work = annealed(self.land, start, int(self.rng.integers(2)), self.rng, self.run)
            self._combine(proposal)
            self.restart_credit -= work + _CALL_WORK

    def _dive(self) -> None:
        while self.dives and self.dive_credit > 0 and not self.run.should_stop():
            self.neighbourhoods = self.neighbourhoods or Neighbourhoods(self.run, self.rng)
            self.dive_credit -= self.neighbourhoods.search() + _CALL_WORK / _DIVE_COST

    def _expand(self) -> None:
        """Offer each label to all variables; once a whole cycle of that gains little, it is dropped."""
        before, n_labels = self.run.excess, self.graph.n_labels
        for label in self.rng.permutation(n_labels.max()):
            if not self.run.should_stop():
                self._adopt(fused(self.land, self.labels, np.where(label < n_labels, label, self.labels), self.run))
        self.expands = self.run.excess < before * (1 - _LEAST_EXPANSION_GAIN)

    def _with_forests(self, labels: np.ndarray) -> np.ndarray:
        for _ in range(2):
            if not self.run.should_stop():
                roots, may_join = self.rng.permutation(len(labels)), self.rng.random(len(labels)) < _IN_FOREST
                improve_forest(self.land, labels, roots, may_join)
        return labels

    def _adopt(self, labels: np.ndarray) -> None:
        if self.run.labels is None or not np.array_equal(labels, self.labels):
            self.labels = labels
            if self.run.offer_labels(labels):
                self.run.record()  # so that the history shows when it was found
