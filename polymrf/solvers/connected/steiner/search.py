"""The search for a Steiner tree on a run: reductions, then branching on the ascent, and then the LP beside that.

Costs are rounded down to multiples of a power of two, so that all sums up to four times the best excess are exact.
"""

import math
from dataclasses import replace

import numpy as np

from polymrf.evidence import Argument
from polymrf.model import FactorGraph
from polymrf.model.connectivity import Connectivity
from polymrf.rounding import lowered
from polymrf.solvers.connected.network import WORTH_REPEATING, Network, contracted, network_of
from polymrf.solvers.connected.steiner.bounds import arc_bounds
from polymrf.solvers.connected.steiner.branching import Brancher
from polymrf.solvers.connected.steiner.case import Case, Frontier
from polymrf.solvers.connected.steiner.heuristics import Tree, tree_along
from polymrf.solvers.connected.steiner.linear import cutting_rounds
from polymrf.solvers.connected.steiner.reductions import reduced
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import ceiling_of, is_precise

_HEADROOM = 4
_TIES = 16  # a tie may round lower than the best tree by this many times what that has lost
_PATIENCE = 3  # rounds in a row on the whole graph that may gain nothing before the search branches
_CASES_A_ROUND, _CASES_ALONE = 16, 64  # between further such rounds, and before the LP joins in
_FIRST_RESTART, _RESTART_GROWTH = 100, 1.3  # cases after which a search that has not raised the bound starts again
# Shares of the arcs left at which it pays to start the search again, to break off an LP, and to set one up again.
_WORTH_RESTARTING, _WORTH_BREAKING_OFF, _WORTH_RESOLVING = 0.6, 0.4, 0.7
_BRANCHING_SHARE = 0.5  # of the time that the LP takes
_SCOUTING_SHARE, _SCOUTING_ITERATIONS = 0.25, 100
_LARGE, _WORK_AN_ARC = 200_000, 50.0  # arcs, and the work of growing a tree
_UNUSED = 1e-3  # in the LP's solution


def search_steiner(run: Run, requirement: Connectivity) -> None:
    """Search if only single binary variables cost, once any few couplings are contracted, and one has a prize.

    This logs no proof, so a run that certifies gets only the best tree of a short search.
    """
    if (network := _network_of(run.graph, requirement)) is None or not network.prize.any() or network.base == np.inf:
        return
    if run.certifies:
        run = run.scout(run.best.goal._replace(certifying=False), _SCOUTING_SHARE * run.remaining)
        run.max_iterations = _SCOUTING_ITERATIONS
    label, unit = int(requirement.labels[0]), math.inf
    run.offer_labels(np.where(network.vertex_of == network.prize.argmax(), label, 1 - label))
    while _unit_of(run) < unit and (unit == math.inf or not run.should_stop()):
        unit = _unit_of(run)
        rounded = network
        if network.boundary.any():
            rounded = contracted(replace(network.rounded_down(unit), base=network.base // unit * unit))
        if rounded.boundary.any() or not rounded.prize.any():
            return
        _Search(run.turn(), rounded, label, unit).solve()


def _network_of(graph: FactorGraph, requirement: Connectivity) -> Network | None:
    """Return the network unless it has many couplings, which contraction would not all remove."""
    n, edges, (least, spread, forbids) = graph.n_variables, requirement.edges, graph.extremes
    if len(requirement.variables) != n or len(requirement.labels) != 1 or (graph.n_labels != 2).any():
        return None
    if n_couplings := np.count_nonzero((spread[n:] > 0) | forbids[n:]):
        return network_of(graph, requirement) if 2 * n_couplings < len(edges) else None
    prize, cost = (graph.unary[label::2] - least[:n] for label in (1 - requirement.labels[0], requirement.labels[0]))
    prize[requirement.roots] = np.inf
    return Network(0.0, cost, prize, edges, np.zeros(edges.size), np.arange(n))


def _unit_of(run: Run) -> float:
    return math.ulp(_HEADROOM * ceiling_of(run))


class _Search:
    """Has two search trees on the `whole` reduced graph, of which either may finish: a quick one, and one with the LP.

    It ends early if a better tree calls for a finer unit, or if it is out of memory and must leave the rest to others.
    """

    def __init__(self, run: Run, network: Network, label: int, unit: float) -> None:
        self.run, self.network, self.label, self.unit = run, network, label, unit
        ceiling, edges = math.floor(ceiling_of(run) / unit) * unit, network.edges
        self.brancher = Brancher(ceiling, run, np.random.default_rng(0), self._offer)
        cost, prize = (np.floor(np.minimum(costs, ceiling) / unit) * unit for costs in (network.cost, network.prize))
        if run.labels is not None:
            chosen = network.mask(run.labels == label)
            self._offer(Tree(network.base + float(np.where(chosen, cost, prize).sum()), chosen))
        plain = np.zeros(len(edges)), edges.flatten(), np.zeros(edges.size, np.bool_)
        graph, owner = reduced(network.base, cost, prize, *plain, self.brancher.cutoff)
        self.whole = Case(graph, graph.base, (owner[: len(cost)],))
        # A table is split in a few steps, and then a vertex's cost sums its pairs' parts, twice over.
        self.roundings = 2 * int(np.bincount(run.graph.pairs.ends.ravel(), minlength=1).max()) + 8
        self.bound, self.n_cases, self.owed = 0.0, 0, 0.0  # the last is time that the quick tree has yet to get

    def solve(self) -> None:
        run, idle, size = self.run, 0, self.whole.size
        # Where the first ascent may not finish, begin with a tree.
        if run.labels is None or ((size > _LARGE or run.exhausted()) and run.affords(_WORK_AN_ARC * size)):
            self.brancher.grow(self.whole)
        if size > _LARGE and self._is_open():  # a thorough round would keep the first bound waiting
            self.whole = self.brancher.tightened(self.whole)
            self._report()
        while idle < _PATIENCE and self._is_open():
            idle = 0 if self._improves() else idle + 1
            self._report()
        self._restart()
        while self.n_cases < _CASES_ALONE and self._is_open():
            self._branch()
        slow = Frontier(self.whole)
        while self._is_open() and not slow.is_full:
            self._cut(slow)
            if (case := slow.only_case) and case.size < self.whole.size:
                self.whole = replace(case)
            self.bound = max(self.bound, slow.bound)
        self._report()
        del self.brancher  # which breaks a cycle, so that the cases are freed at once

    def _is_open(self) -> bool:
        self.bound = max(self.bound, self.whole.bound)
        return self.brancher.is_open(self.bound)

    def _improves(self) -> bool:
        """Try to reduce the whole graph, or else to find a better tree in it."""
        brancher, size, cutoff = self.brancher, len(self.whole.graph.length), self.brancher.cutoff
        self.whole = brancher.tightened(self.whole, thorough=True)
        if len(self.whole.graph.length) < WORTH_REPEATING * size:
            return True
        if self._is_open():
            brancher.recombine(self.whole)
        return brancher.cutoff < cutoff

    def _restart(self) -> None:
        self.quick, self.started_on = Frontier(self.whole), self.whole.size
        self.restart_at = _FIRST_RESTART + _RESTART_GROWTH * self.n_cases

    def _branch(self) -> None:
        """Work on a case of the quick tree."""
        self.brancher.step(self.quick)
        self.n_cases, self.bound = self.n_cases + 1, max(self.bound, self.quick.bound)
        if self.n_cases % _CASES_A_ROUND == 0 and self._is_open():
            self._improves()
        is_stuck = self.n_cases >= self.restart_at and self.quick.bound <= self.whole.bound
        if is_stuck or self.quick.is_full or self.whole.size < _WORTH_RESTARTING * self.started_on:
            self._restart()
        self._report()

    def _cut(self, slow: Frontier) -> None:
        """Work on a case of the tree that has the LP. The quick one gets its share of the time between rounds."""
        brancher, since = self.brancher, self.run.elapsed
        case = smaller = brancher.shrunk(slow.pop())
        graph, n, merit = case.graph, len(case.graph.cost), None
        has_lp = case.root >= 0 and brancher.is_open(case.bound)
        for bounds, taken in cutting_rounds(case, brancher.cutoff, self.unit, self.run) if has_lp else ():
            case.bound = smaller.bound = max(case.bound, float(self._rounded_up(bounds.least)[0]))
            if brancher.is_open(case.bound):
                tree = tree_along(graph, case.root, bounds.arc_cost * (1 + _UNUSED - taken), bounds.terminal)
                brancher.search_within(case, (taken[::2] + taken[1::2] > _UNUSED) | tree.elements[n:], tree)
            self.bound = max(self.bound, min(case.bound, slow.bound))
            self._report()
            if not (brancher.is_open(case.bound) and self._is_open()):
                break
            through = self._rounded_up(arc_bounds(graph, bounds, brancher.cutoff))
            smaller = brancher.without(case, bounds, through >= brancher.cutoff, by_distance=True)
            if smaller.size < _WORTH_BREAKING_OFF * case.size:
                break
            leaving, chosen = (
                np.bincount(graph.tail, taken, n),
                np.bincount(graph.tail, taken.reshape(-1, 2)[:, ::-1].ravel(), n),
            )
            merit, since = np.minimum(chosen, 1 - chosen) * (1 + leaving), self._catch_up(since)
        if smaller.size < _WORTH_RESOLVING * case.size:
            slow.add(smaller)
        else:
            brancher.split(case, slow, merit)
        self._catch_up(since)

    def _catch_up(self, since: float) -> float:
        """Give the quick tree its share of the time that the LP has had, and return the time after that."""
        until = self.run.elapsed + _BRANCHING_SHARE * (self.run.elapsed - since) + self.owed
        while self.run.elapsed < until and self._is_open():
            self._branch()
        self.owed = until - self.run.elapsed
        return self.run.elapsed

    def _rounded_up(self, bounds: np.ndarray) -> np.ndarray:
        return np.ceil(bounds) if self.run.graph.integral else bounds

    def _offer(self, tree: Tree) -> None:
        self.run.offer_labels(np.where(self.network.taken(tree.elements), self.label, 1 - self.label))
        self._lower_cutoff(tree.excess)

    def _lower_cutoff(self, excess: float) -> None:
        """Seek only the trees that beat this one by more than rounding, or than the user's tolerance."""
        run, best, margin = self.run, self.run.best, 0.0
        if not best.counts_units:
            ties = min(_TIES * max(run.excess - excess, 0.0), best.accepted_gap / 2)
            margin = max(ties, best.goal.tolerance * run.excess / 2)
        self.brancher.cutoff = min(self.brancher.cutoff, excess - math.floor(margin / self.unit) * self.unit)
        if not is_precise(run, self.unit) and _unit_of(run) < self.unit:
            run.stop("stalled")

    def _report(self) -> None:
        run, cutoff, bound = self.run, self.brancher.cutoff, max(self.bound, self.whole.bound)
        evidence = Argument.COMPLETE_SEARCH if bound >= cutoff and is_precise(run, self.unit) else Argument.OPEN_SEARCH
        run.offer_bound(lowered(min(bound, cutoff), self.roundings, run.graph.integral), "dual ascent", evidence)
        run.record()
