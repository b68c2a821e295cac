"""The order of the work: contract, cluster, pack cycles, solve the LP, and branch on each component that is left."""

import itertools
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from polymrf.budget import Budget
from polymrf.evidence import Argument
from polymrf.evidence.steps import STOP, Branching, Steps, joined
from polymrf.kernels.sums import accurate_sum
from polymrf.model import Model
from polymrf.model.multicut import MulticutProblem
from polymrf.model.spacing import sampled, typical_step
from polymrf.relaxations.cuts import Cuts
from polymrf.rounding import lowered, summing_error
from polymrf.solvers.core.result import INTEGRAL_WITHIN
from polymrf.solvers.core.run import Run
from polymrf.solvers.lp.branch_and_cut import SearchLog, branch_and_cut
from polymrf.solvers.lp.cutting_planes import Round, affords
from polymrf.solvers.multicut.components import divided
from polymrf.solvers.multicut.cycles import packed_cycles
from polymrf.solvers.multicut.local_search import (
    annealed,
    carried_over,
    exchanged,
    fused,
    greedy_contraction,
    kernighan_lin,
    louvain,
    multilevel,
)
from polymrf.solvers.multicut.network import Network, quotient
from polymrf.solvers.multicut.persistency import contract_persistent
from polymrf.solvers.multicut.relaxation import EdgeForm
from polymrf.solvers.multicut.rows import Charge, Derived, Rows

_EDGES_A_BATCH = 5000  # smaller components share an LP, as each has a fixed cost
# So few edges take a moment, and even a run that is out of time wants a fair answer.
_ALWAYS_CONTRACTED, _ALWAYS_IMPROVED = 500_000, 20_000
_ROOT_PATIENCE = 8
_SLOW_GAIN = 0.3  # of the gap; a round that gains less suggests that the clustering is at fault
_WORTH_ANOTHER_SHAKE = 0.02  # of the gap
_WIDE_GAP = 0.1  # of the excess; beyond it the LP will be slow, so the clustering is worth more effort first
_FRUITLESS_RESTARTS, _FRUITFUL = 6, 0.001  # of the gap
_WORTH_RESTARTS, _PIVOTED_ROWS_AN_EDGE = 0.005, 100  # a gap beside the excess; the LP's work that earns one restart
_DENSE = 16  # edges a vertex, from which greedy contraction makes a poor start
_STAGES = "persistency", "cycle packing", "cutting planes", "branch and cut"


def edge_model(weights: np.ndarray, signed: bool = False, cost_step: float | None = None) -> Model:
    """Return a model with a label for each edge, 1 if it is cut. Its runs are offered only the cuts of clusterings."""
    model = Model()
    costs = np.maximum([-weights, weights], 0.0) if signed else np.array([np.zeros(len(weights)), weights])
    model.add_unary(model.add_variables(len(weights)), costs.T)
    # Weights that cancel leave traces of rounding, beside which no gap would count as closed.
    vars(model.graph)["cost_step"] = cost_step or _cost_step(np.abs(weights))
    return model


def _cost_step(sizes: np.ndarray) -> float:
    """As `FactorGraph.cost_step`, but blind to weights that are only rounding beside the usual ones."""
    sizes = sizes[sizes > summing_error(0, float(np.median(sampled(sizes[sizes > 0]))))] if sizes.any() else sizes
    step = typical_step(sizes, np.zeros(1))
    return float(sizes.max(initial=0.0, where=sizes < step / 2)) or step


def solve_multicut(run: Run, problem: MulticutProblem, start: np.ndarray | None) -> None:
    """Work on a run of the problem's `edge_model`, perhaps from these labels."""

    def offer(labels: np.ndarray) -> None:
        run.offer_labels(problem.cut(labels).astype(np.int64))

    network, shared = quotient(problem.edges, problem.weights, np.arange(problem.n_vertices))
    kernel = contract_persistent(network, run)
    part = Part(run, kernel.target, lambda labels: offer(labels[kernel.groups]))

    def pass_bound() -> None:
        bound = lowered(shared + kernel.offset + part.run.bound, 4, run.graph.integral)
        run.offer_bound(bound, part.stage, _grounds(part.run.proved), joined(kernel.steps, part.steps))

    part.listen(pass_bound)
    if start is not None:
        offer(start)
        part.offer(carried_over(start, kernel.groups))
    part.cluster()
    part.split(_EDGES_A_BATCH)
    part.relax()
    part.search()
    if limit := part.limit_met():
        run.stop(limit)


class Part:
    """A graph with its own run. It passes each better clustering to `on_labels`."""

    def __init__(self, parent: Run, network: Network, on_labels: Callable[[np.ndarray], object]) -> None:
        self.network, self.on_labels = network, on_labels
        self.run = parent.subproblem(edge_model(network.weights, cost_step=parent.graph.cost_step).graph)
        self.run.best.only_lps = True
        self.labels, self.random = np.arange(network.n), np.random.default_rng(0)
        self.rows = Rows(network, self.run.certifies)
        self.pieces: list[Part] = []
        #: The rows of the latest packing or LP, and their multipliers.
        self.priced = Cuts(sparse.csr_array((0, network.m))), np.zeros(0)
        self._tell: Callable[[], object] = lambda: None
        self._filled, self._last_value = np.zeros(0, np.int64), 0.0
        self._turns, self._pivots, self._credit = itertools.cycle(range(3)), 0, 0.0

    @property
    def steps(self) -> Steps:
        return self.run.best.bound.logged or STOP

    @property
    def stage(self) -> str:
        return _STAGES[0] if (stage := self.run.best.bound.stage) == "floor" else stage

    def listen(self, tell: Callable[[], object]) -> None:
        """Call this whenever the bound, or whether it is met, may have changed."""
        self._tell, self.run.on_bound = tell, lambda bound: tell()

    def offer(self, labels: np.ndarray) -> bool:
        is_better = self.run.offer_labels(self.network.cut(labels).astype(np.int64))
        if is_better or not self.network.m:
            self.labels = labels
            self.on_labels(labels)
            self._tell()
        return is_better

    def cluster(self) -> None:
        """Find a good clustering, and a packing to go with it."""
        network, run = self.network, self.run
        self.offer(greedy_contraction(network, Budget() if network.m <= _ALWAYS_CONTRACTED else run))
        if network.m <= _ALWAYS_IMPROVED and not run.proved:
            self.offer(multilevel(network, self.labels, self.random, Budget()))
        elif not run.should_stop():
            self.offer(exchanged(network, self.labels, True, run)[0])
        run.record()
        if network.m > _DENSE * network.n and not run.should_stop():
            self._restart(louvain(network, self.random, run))
        if self._shake() > 0:
            self._shake()
        self.pack()
        packed_for, failures = run.excess, 0
        while self._shake() > _WORTH_ANOTHER_SHAKE * run.gap:
            pass
        while failures < _FRUITLESS_RESTARTS and run.gap > _WIDE_GAP * run.excess and not run.should_stop():
            before = run.excess
            self._restart(self._fresh_start())
            failures = 0 if before - run.excess > _FRUITFUL * run.gap else failures + 1
            run.record()
        if run.excess < packed_for:
            self.pack()

    def pack(self) -> None:
        if not self.run.should_stop():
            cycles, amounts, self._filled = packed_cycles(self.network, self.labels, self.run)
            self.priced = self.rows.cycles(cycles), amounts
            self._offer_priced(lowered(accurate_sum(amounts), 1), _STAGES[1])
            self.run.record()

    def split(self, batch: int) -> None:
        """Leave the components that the latest multipliers do not close to parts of their own."""
        run = self.run
        if run.should_stop() or (division := divided(self.network, self.labels, *self.priced, batch)) is None:
            return
        is_settled, own_stage = run.best.closes(run.excess - division.gap), self.stage

        def gather() -> None:
            total = accurate_sum(np.array([division.bound, *(piece.run.bound for piece in self.pieces)]))
            stage = max([own_stage, *(piece.stage for piece in self.pieces)], key=_STAGES.index)
            grounds = _grounds(is_settled and all(piece.run.proved for piece in self.pieces))
            proof = self._proof(division.charge, *(piece.steps for piece in self.pieces))
            run.offer_bound(lowered(total, 1, run.graph.integral), stage, grounds, proof)

        self.pieces = [self._piece(*each) for each in self.network.pieces(division.charge.groups)]
        for piece in self.pieces:
            piece.listen(gather)
        gather()

    def relax(self) -> None:
        """Add cuts while they help. Then components that are still open go their own ways."""
        if not self.pieces:
            self.cut()
            self.split(0)
        for piece in self.pieces:
            piece.relax()

    def cut(self) -> None:
        def use(last: Round) -> bool:
            if last.bound > self.run.bound or last.point is not None:
                self.priced = self.form.priced(last)
                self._offer_priced(last.bound, _STAGES[2])
            if last.point is not None:
                self._round(last)
            return False

        if not self.run.should_stop() and affords(self.run, self.network.m + self.priced[0].A.nnz):
            self.form.loop.cut(self.run, use, _ROOT_PATIENCE, _is_fractional)

    def search(self) -> None:
        for piece in self.pieces:
            piece.search()
        if self.pieces or self.run.should_stop():
            return
        form, tree, log = self.form, Branching(), None
        if self.run.certifies:
            log = SearchLog(tree, Derived(self.rows, tree.proofs, tree), lambda last: Charge(*form.priced(last)))
        columns, weights = np.arange(self.network.m), np.sqrt(form.excess) / np.sqrt(form.excess.max())
        branch_and_cut(form.loop, self.run, columns, self._round, weights=weights, log=log, learns=True)

    def limit_met(self) -> str | None:
        """Name the limit, if any, that kept an LP from being set up."""
        reasons = [self.run.stopped_by, *(piece.limit_met() for piece in self.pieces)]
        return next((reason for reason in reasons if reason in ("time_limit", "memory_limit")), None)

    @cached_property
    def form(self) -> EdgeForm:
        return EdgeForm(self.run, self.rows, self.priced[0], self._filled)

    def _offer_priced(self, bound: float, stage: str) -> None:
        self.run.offer_bound(bound, stage, Argument.SEARCH, self._proof(Charge(*self.priced)))

    def _proof(self, charge: Charge, *subcases: Steps) -> Steps:
        return Derived(self.rows, [charge], (charge, *subcases))

    def _round(self, last: Round) -> None:
        """Offer the LP's own clusters, and search near them if the bound is slow to rise."""
        assert last.values is not None
        x, run = self.form.cut_values(last.values), self.run
        self.form.note(last)
        self.offer(self.network.components(x < 0.5))
        gain, self._last_value = last.excess - self._last_value, last.excess
        if abs(gain) < _SLOW_GAIN * (run.excess - last.excess) and not run.should_stop():
            self._restart(_contracted_by(self.network, 0.5 - x + self.random.uniform(-0.1, 0.1, len(x)), run))
        # Where the LP is hard, a small share of its work goes to clusterings that owe nothing to it.
        pivots, self._pivots = self.form.loop.pivots - self._pivots, self.form.loop.pivots
        self._credit += pivots * self.form.program.n_rows / (_PIVOTED_ROWS_AN_EDGE * (len(x) + _EDGES_A_BATCH))
        while self._credit >= 1 and run.gap > _WORTH_RESTARTS * run.excess and not run.should_stop():
            self._credit -= 1
            self._restart(self._fresh_start())

    def _fresh_start(self) -> np.ndarray:
        """Take turns, as each of these is the best on some graphs."""
        network, random, turn = self.network, self.random, next(self._turns)
        if turn == 0:
            return louvain(network, random, self.run)
        if turn == 1:
            return _contracted_by(network, network.weights * random.uniform(0.0, 2.0, network.m), self.run)
        return annealed(network, self.labels, random, self.run)

    def _shake(self) -> float:
        """Move whole pieces of clusters, and return the gain."""
        before = self.run.excess
        if not self.run.should_stop() and self.offer(multilevel(self.network, self.labels, self.random, self.run)):
            self.run.record()
        return before - self.run.excess

    def _restart(self, start: np.ndarray) -> None:
        """Improve another clustering, and mix it with the best."""
        network, run = self.network, self.run
        start = kernighan_lin(network, start, run)
        if not run.exhausted() and self.offer(fused(network, start, self.labels, self.random, run)):
            self.offer(kernighan_lin(network, self.labels, run))

    def _piece(self, vertices: np.ndarray, network: Network) -> "Part":
        def pass_labels(found: np.ndarray) -> None:
            labels = self.labels.copy()
            labels[vertices] = labels.max() + 1 + found
            self.offer(self.network.components(~self.network.cut(labels)))

        piece = Part(self.run, network, lambda labels: None)
        piece.offer(network.components(~network.cut(self.labels[vertices])))
        piece.on_labels = pass_labels
        piece.pack()
        return piece


def _contracted_by(network: Network, guide: np.ndarray, budget: Budget) -> np.ndarray:
    return greedy_contraction(Network(network.n, network.ends, guide), budget)


def _grounds(is_over: bool) -> Argument:
    return Argument.COMPLETE_SEARCH if is_over else Argument.OPEN_SEARCH


def _is_fractional(last: Round) -> bool:
    return last.values is not None and bool((np.minimum(last.values, 1 - last.values) > INTEGRAL_WITHIN).any())
