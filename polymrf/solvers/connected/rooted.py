"""Solving a network one root at a time, on costs that add up exactly.

Costs are rounded down to multiples of a power of two, such that the best labelling's excess is below 2^53 of them.
A set's excess is a sum of nonnegative parts, among which flows, contractions and the dual ascent only move amounts.
That is exact unless a part is above 2^53 units, and no set that pays such a part is optimal.

A run that certifies leaves out the reductions that only show another set to be as good, apart from the contraction.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polymrf.budget import Budget
from polymrf.evidence import Argument
from polymrf.evidence.steps import CONSISTENT, STOP, WRITE, Branching, Steps, joined, step
from polymrf.model.connectivity import Connectivity, pieces
from polymrf.solvers.connected.arcs import ArcForm
from polymrf.solvers.connected.case import Case
from polymrf.solvers.connected.curves import Curves
from polymrf.solvers.connected.dual_ascent import ascend
from polymrf.solvers.connected.forest_cuts import ForestCuts
from polymrf.solvers.connected.network import WORTH_REPEATING, Network, contracted, network_of, simplified
from polymrf.solvers.connected.proofs import CaseLog, Contraction, RootsLog, TreeSteps
from polymrf.solvers.connected.relax_and_cut import RelaxAndCut
from polymrf.solvers.connected.trees import Trees
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.reduction import Reduction, solve_reduced
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import ceiling_of, is_precise
from polymrf.solvers.lp.branch_and_cut import SearchLog, branch_and_cut
from polymrf.solvers.lp.cutting_planes import CuttingPlanes, Round, affords, obstacle

_REDUCED_COST_WEIGHTS = 8.0, 0.25  # beside the arcs' lengths, in the first two trees
_RETRIES = 4  # random trees in a row that may fail to improve
_LOGGED_NONZEROS, _SEED_NONZEROS = 4_000_000, 400_000  # of the ascent's cuts: kept, and given to the LP
_NONZEROS_AN_ARC = 10.0
_WORTH_RESTARTING = 0.3  # share of the arcs still useful
_PATIENCE = 15  # rounds of cuts that may gain little before the search branches
_TERMINAL_PRIORITY = 3.0  # in branching
_RIVALS, _CROSSING_ITERATIONS, _CROSSING_RETRIES = 3, 20, 10
_WORTH_RELAXING, _MOSTLY_COUPLED = 400, 0.5  # vertices, and a share of the edges
_NONZEROS_TO_RELAX = 6.0  # for each arc, of an LP that would take as much time and memory to set up
_RETRIES_BEFORE_RELAXING, _GAIN_BEFORE_RELAXING = 2, 0.02  # a crossing that closes less of the gap has failed
_ROUNDS_A_ROUNDING, _ROUNDED_RIVALS = 3, 4
_WORTH_CROSSING = 200  # vertices; below this the LP is quicker


def search_rooted(run: Run, requirement: Connectivity, crosses: bool = True) -> None:
    """Search if the run's graph is a network. Start again on a finer unit if the best labelling falls too far."""
    if (network := network_of(run.graph, requirement)) is None:
        return
    if network.base == np.inf:
        apart = step("contract", 0, np.arange(run.graph.n_variables), False)
        return run.offer_bound(np.inf, "connectivity", Argument.SEARCH, (CONSISTENT, WRITE, apart, STOP))
    label = int(requirement.labels[0])
    # A table is split in a few steps, and then a vertex's cost sums its pairs' parts, twice over.
    roundings = 2 * int(np.bincount(run.graph.pairs.ends.ravel(), minlength=1).max()) + 8

    def encode(labels: np.ndarray) -> np.ndarray:
        return rounded.mask(network.mask(labels == label)).astype(np.int64)

    def decode(labels: np.ndarray) -> np.ndarray:
        return np.where(network.taken(rounded.taken(labels == 1)), label, 1 - label)

    def too_coarse(run: Run) -> bool:
        return not is_precise(run, unit) and math.ulp(ceiling_of(run)) < unit

    def search(part: Run) -> None:
        whole = replace(rounded, base=0.0, vertex_of=np.arange(rounded.size))
        reduced = whole if run.certifies else simplified(contracted(whole))
        RootedSearch(reduced, part, crosses).search(requirement.allow_empty)

    while True:
        unit = math.ulp(ceiling_of(run))
        rounded = replace(network.rounded_down(unit), base=0.0, vertex_of=np.arange(network.size))
        opening = None
        if run.certifies:  # the checker's subcase is the contracted network, so that must be the target
            opening = Contraction(run.graph, label, network, rounded, contracted(rounded))
            rounded = opening.contracted
        target, offset = rounded.model().graph, network.base + rounded.base
        reduction = Reduction("maximum flow", target, offset, roundings, encode, decode, opening, relaxes=True)
        found = solve_reduced(run.turn(until=too_coarse), reduction, search).best
        bound, steps = reduction.lift(found.bound.value, run.graph), joined(opening, found.steps)
        if found.proved and is_precise(run, unit):
            run.offer_bound(bound, run.best.bound.stage, Argument.COMPLETE_SEARCH, steps)
        elif run.certifies and not too_coarse(run):  # no further branching will close what the LP's rounding left
            run.offer_bound(bound, run.best.bound.stage, Argument.SEARCH, steps)
        if run.should_stop() or not too_coarse(run):
            return


def _is_worth_relaxing(network: Network) -> bool:
    coupled = int(network.coupled.sum())
    return network.size > _WORTH_RELAXING and coupled > _MOSTLY_COUPLED * len(network.tail)


class RootedSearch:
    """Has a case for each terminal, in which no larger prize is taken. Dual ascent settles most, and the LP the rest.

    Arcs are removed only if no labelling as good as the best needs them, so some case always holds an optimal one.
    """

    def __init__(self, network: Network, run: Run, crosses: bool) -> None:
        self.network, self.run, self.crosses = network, run, crosses
        self.is_brief = not crosses  # a crossing wants only labellings, and soon
        self.random = np.random.default_rng(0)
        self.cases: list[Case] = []
        self.relaxing: dict[Case, RelaxAndCut] = {}
        self.relaxed: dict[Case, ForestCuts] = {}  # what that stage leaves for the LP
        self.settled = np.inf  # the least bound of what is no longer among the cases
        self.roots = np.argsort(-network.prize, kind="stable")[: np.count_nonzero(network.prize)]
        self.log = RootsLog(self.roots) if run.certifies else None

    def search(self, allow_empty: bool) -> None:
        network, run, roots = self.network, self.run, self.roots
        if allow_empty:
            self._offer(network, np.zeros(network.size, np.bool_))
        rest, kept = network.base, np.ones(network.size, np.bool_)
        self._report(rest, "maximum flow")
        for root in roots:
            if run.best.closes(rest) or (run.should_stop() and root != roots[0]):
                break
            self.cases.append(case := Case.within(network, kept, root))
            if self.log:
                case.log = CaseLog(network, kept, case.network, case.preferred.edges)
                self.log.cases.append(case.log)
            if root == roots[0]:
                trees = Trees(case.network)
                self._offer(case.network, trees.grown(case.root, trees.length))
            rest += network.prize[root]
            self._reduce(case, rest)
            kept[root] = False
            if not self.log:  # a set that touches a terminal might as well take it, and is then in that one's case
                kept[network.head[(network.tail == root) & (network.prize[network.head] == 0)]] = False
        self.settled = min(self.settled, rest)
        while self.cases and not run.should_stop():
            if (case := min(self.cases, key=lambda case: case.bound)) in self.relaxing:
                self._relax(case)
                continue
            self._reduce(case, np.inf)
            if case in self.cases and self._leads(case) and not (self._gains_by_crossing(case) or self._relaxes(case)):
                self._branch(case)
        self._report(np.inf)

    def _reduce(self, case: Case, rest: float) -> None:
        """Alternate bounds, labellings and the removal of arcs, while that shrinks the case."""
        run = self.run
        while not self._is_settled(case) and not run.should_stop():
            network, n_arcs = case.network, case.usable.sum()
            ascent = ascend(network, case.root, case.usable, run.excess - network.base, run, 0, run.certifies)
            case.raise_bound(network.base + ascent.gain, multipliers := ascent.trail.multipliers)
            # The other cases wait for the better labelling that the leading one is likeliest to hold.
            if self._leads(case) and not self._is_settled(case) and not run.exhausted():
                self._search_labels(case, ascent.reduced)
                case.shrink(case.useful_arcs(ascent.reduced, run.excess - network.base - ascent.gain), multipliers)
            self._report(rest)
            run.record()
            if case.usable.sum() >= WORTH_REPEATING * n_arcs:
                break
        if self._is_settled(case):
            self._close(case)

    def _search_labels(self, case: Case, reduced: np.ndarray) -> None:
        trees, network, failures = Trees(case.network), case.network, 0
        grown = (trees.grown(case.root, trees.length + weight * reduced) for weight in _REDUCED_COST_WEIGHTS)
        best = min(grown, key=network.excess)
        self._offer(network, best)
        while failures < _RETRIES and not (self._is_settled(case) or self.run.exhausted()):
            other = trees.improved(case.root, best, self.random)
            best, failures = (other, 0) if network.excess(other) < network.excess(best) else (best, failures + 1)
            self._offer(network, best)

    def _gains_by_crossing(self, case: Case) -> bool:
        """Recombine the best set with new ones until that fails. With couplings, the LP is slow to find labellings."""
        network, run, before = case.network, self.run, self.run.excess
        if not (self.crosses and network.size > _WORTH_CROSSING and network.boundary.any()) or run.labels is None:
            return False
        self.crosses, trees, failures = False, Trees(network), 0
        best = trees.completed(case.root, network.mask(run.labels == 1) | (np.arange(network.size) == case.root))
        # Relax and cut goes on crossing, and with better rivals.
        is_followed = _is_worth_relaxing(network)
        retries = min(_CROSSING_RETRIES, _RETRIES_BEFORE_RELAXING if is_followed else np.inf)
        least_gain = is_followed * _GAIN_BEFORE_RELAXING * (run.excess - case.bound)
        while failures < retries and not run.should_stop():
            sets = [best]
            while len(sets) <= _RIVALS and not run.exhausted():
                sets.append(trees.rival(case.root, best, self.random))
            other = trees.completed(case.root, self._crossed(case, sets))
            gain = network.excess(best) - network.excess(other)
            best, failures = other if gain > 0 else best, 0 if gain > least_gain else failures + 1
            self._offer(network, best)
        return run.excess < before

    def _crossed(self, case: Case, sets: list[np.ndarray]) -> np.ndarray:
        """Recombine the sets, by a brief search with one vertex for each stretch that the same ones share."""
        network, holders = case.network, np.column_stack(sets) @ (1 << np.arange(len(sets)))
        kind = (2 * holders + (network.prize > 0))[network.edges]
        group = np.where(holders > 0, pieces(network.edges[kind[:, 0] == kind[:, 1]], holders > 0), -1)
        small = replace(network, vertex_of=np.arange(network.size)).merged(group)
        model = small.model()
        model.require_connected(np.arange(small.size), small.edges, roots=[small.vertex_of[case.root]])
        goal = self.run.best.goal._replace(certifying=False)
        inner = Run(Best(model.graph, goal, model), within=Budget(parent=self.run))
        inner.max_iterations = _CROSSING_ITERATIONS
        inner.offer_labels(small.mask(sets[0]).astype(np.int64))
        search_rooted(inner, model.connectivity[0], crosses=False)
        return sets[0] if inner.labels is None else small.taken(inner.labels == 1)

    def _relaxes(self, case: Case) -> bool:
        """Start to relax and cut, if the case is too large for the LP and has not been through that."""
        network, run = case.network, self.run
        if case in self.relaxed or self.is_brief or run.labels is None:
            return False
        if _is_worth_relaxing(network) and not obstacle(run, _NONZEROS_TO_RELAX * len(network.tail)):
            self.relaxing[case] = RelaxAndCut(case, run.excess, run)
        return case in self.relaxing

    def _relax(self, case: Case) -> None:
        """Take a round of relax and cut. After the last, drop arcs by its reduced costs."""
        run, relaxation = self.run, self.relaxing[case]
        if not self._is_settled(case):
            relaxation.advance(run, run.threads)
            case.raise_bound(relaxation.prices.bound, relaxation.prices.multipliers)
            if relaxation.rounds % _ROUNDS_A_ROUNDING == 0 and not run.exhausted():
                relaxation.sets += self._rounded(case, relaxation.trees, relaxation.chosen)
                if len(relaxation.sets) >= _ROUNDED_RIVALS:
                    self._cross_with_best(case, relaxation.trees, relaxation.sets)
                    relaxation.sets = []
            self._report(np.inf, "forest cuts")
            run.record()
        if self._is_settled(case):
            del self.relaxing[case]
            self._close(case)
        elif relaxation.is_finished(run.excess):
            self.relaxed[case], prices = self.relaxing.pop(case).cuts, relaxation.prices
            case.shrink(case.useful_arcs(prices.arcs, run.excess - prices.bound), prices.multipliers)

    def _cross_with_best(self, case: Case, trees: Trees, sets: list[np.ndarray]) -> None:
        if self.run.labels is not None and not self.run.should_stop():
            best = case.network.mask(self.run.labels == 1)
            if best[case.root]:
                crossed = self._crossed(case, [trees.completed(case.root, best), *sets])
                self._offer(case.network, trees.completed(case.root, crossed))

    def _rounded(self, case: Case, trees: Trees, chosen: np.ndarray) -> list[np.ndarray]:
        """Offer sets that follow a fractional point, and return them."""
        network = trees.network
        likely = trees.completed(case.root, (chosen > 0.5) | (np.arange(network.size) == case.root))
        unused = 1.001 - chosen[network.head]  # never zero, so that length still breaks ties
        grown = trees.grown(case.root, trees.length * unused)
        for each in likely, grown:
            self._offer(network, each)
        return [grown, likely]

    def _branch(self, case: Case) -> None:
        """Cut at the root of the search, and start again if its reduced costs shrink the case. Otherwise, branch."""
        network, run, root = case.network, self.run, case.root
        _, _, seeds, trail = ascend(network, root, case.usable, np.inf, run, _LOGGED_NONZEROS, run.certifies)
        stride = 1 + seeds.nnz // _SEED_NONZEROS  # consecutive cuts differ little, and dense rows slow HiGHS
        seeds, items = seeds[::stride], [partial(trail.cut, row) for row in range(0, seeds.shape[0], stride)]
        if not affords(run, _NONZEROS_AN_ARC * case.usable.sum() + seeds.nnz):
            return
        form: Any = ArcForm(network, root, case.usable, run.excess, case.log, case.preferred)
        loop, trees = CuttingPlanes(form, []), Trees(network)
        if not self.is_brief:
            form.curves = Curves.of(network, root, case.usable)
        if case in self.relaxed:
            loop.add(form.forest_rows(self.relaxed[case].within(network, case.usable).rows))
        else:
            loop.add(form.lifted(seeds, items))

        def heuristic(last: Round) -> None:
            assert last.values is not None
            self._rounded(case, trees, last.values[: network.size])

        def shrinks_or_ends(last: Round) -> bool:
            if last.point is None or last.duals is None:
                return True
            heuristic(last)
            case.raise_bound(last.bound, multipliers := form.multipliers(loop, last) if case.log else None)
            self._report(np.inf, "branch and cut")
            if self._is_settled(case) or run.should_stop():
                return True
            bound, reduced = form.reduced_costs(last.duals)
            useful = case.useful_arcs(reduced, run.excess - bound)
            if len(useful) < _WORTH_RESTARTING * case.usable.sum():
                case.shrink(useful, multipliers)
            return case.network is not network

        loop.cut(run, shrinks_or_ends, _PATIENCE)
        if case.network is not network:
            return
        elsewhere = min([self.settled] + [other.bound for other in self.cases if other is not case])
        weights = np.where(network.prize > 0, _TERMINAL_PRIORITY, 1.0)
        columns, log = np.arange(network.size), self._search_log(case, loop, form)
        found = branch_and_cut(loop, run, columns, heuristic, weights=weights, elsewhere=elsewhere, log=log)
        case.bound = max(case.bound, found)
        if not (self._is_settled(case) or run.should_stop() or self.log) and (halves := case.halves()):
            self.cases += halves  # the LP's rounding left a gap, which the ascent closes once enough is decided
            case.bound = np.inf
        self._close(case)

    def _search_log(self, case: Case, loop: CuttingPlanes, form: ArcForm) -> SearchLog | None:
        if self.log is None or case.log is None:
            return None
        numbering = case.log.numbering

        def leaf(last: Round) -> Steps:
            steps = TreeSteps(numbering, form.multipliers(loop, last), np.zeros(0, np.int64)), STOP
            return (step("ray"), steps, STOP) if last.bound == np.inf else steps

        case.log.ending = tree = Branching()
        return SearchLog(tree, self.log, leaf)

    def _is_settled(self, case: Case) -> bool:
        return self.run.best.closes(case.bound)

    def _leads(self, case: Case) -> bool:
        return all(case.bound <= other.bound for other in self.cases)

    def _close(self, case: Case) -> None:
        self.cases.remove(case)
        self.settled = min(self.settled, case.bound)

    def _offer(self, network: Network, chosen: np.ndarray) -> None:
        if network.excess(chosen) < self.run.excess:
            self.run.offer_labels(network.taken(chosen).astype(np.int64))

    def _report(self, rest: float, stage: str = "dual ascent") -> None:
        """Offer the least bound over the cases, given one on the roots not yet tried."""
        bound = min(rest, self.settled, *[case.bound for case in self.cases])
        self.run.offer_bound(bound, stage, Argument.SEARCH, self.log)
