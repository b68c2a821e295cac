"""The cutting-plane loop: one warm HiGHS session, the cuts that it holds, and the separators that find more.

Every labelling meets every cut, so the bound that `polyhedra.duality` works out from any multipliers holds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import require_memory
from polymrf.budget import Budget
from polymrf.errors import TooLargeError
from polymrf.evidence import CutDuals
from polymrf.evidence.multipliers import CutSteps
from polymrf.evidence.steps import WRITE, Steps
from polymrf.kernels.paths import VIOLATED_BY
from polymrf.kernels.sums import accurate_sum
from polymrf.model import FactorGraph
from polymrf.polyhedra import LinearProgram, Polyhedron
from polymrf.polyhedra.duality import dual_bound
from polymrf.polyhedra.highs import Session
from polymrf.relaxations.clusters import Clusters
from polymrf.relaxations.cuts import Cuts, Point, Separator
from polymrf.relaxations.cycles import Cycles
from polymrf.rounding import sum_error
from polymrf.solvers.core.best import FEASIBLE_WITHIN
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.lp.formulations import Batch, EntryLimits, TableForm

# For each row of the LP: its batch, its place there, and for how many rounds it has not bound.
_ROW = np.dtype([("batch", np.int64), ("place", np.int64), ("idle", np.int64)])
_OWN = -1  # stands for the batch of a row that belongs to the formulation
_KINDS = Cycles, Cuts, EntryLimits
_IDLE_ROUNDS = 4
_MOVED_BY = 1e-9  # a relative change in the LP's value that is more than rounding
_NEARLY_CLOSED = 1e-9  # a relative gap that may be only the allowance for rounding
_FINEST_TOP = 2.0**24
_BYTES_A_NONZERO = 400
_WORK_TO_WRITE, _WORK_TO_LOAD, _WORK_TO_RESTART = 30.0, 100.0, 30.0  # for each nonzero
_TAIL_SHARE = 0.05  # of what is at stake; a window of rounds that gains less has tailed off


@dataclass(frozen=True, eq=False)
class Round:
    """One solve of the current LP, in terms of the graph's excess."""

    bound: float  # valid however the solve ended, within the columns' current limits; inf if they allow no point
    duals: np.ndarray | None
    values: np.ndarray | None = None  # of the formulation's columns; this and the rest only at an optimum
    point: Point | None = None
    excess: float = np.inf


class Form(Protocol):
    """A formulation. For `certificate`, it also needs the `family` and `moved` of a `TableForm`."""

    graph: FactorGraph
    excess: np.ndarray  # the costs of `Point.x`
    rounding: float  # what rounding the costs can add to a bound

    @property
    def program(self) -> LinearProgram: ...

    def point(self, values: np.ndarray, budget: Budget) -> Point: ...

    def own_cuts(self, point: Point) -> Sequence[Batch]: ...

    def rows(self, cuts: Batch) -> Cuts: ...

    def entries_at_one(self, column: int) -> np.ndarray: ...


def local_nonzeros(graph: FactorGraph) -> float:
    """Estimate the size of the local LP: an entry of a pair's table is in two rows."""
    return 2.0 * graph.entry_start[-1]


def obstacle(budget: Budget, nonzeros: float, work_each: float = _WORK_TO_LOAD) -> str | None:
    """Name the limit, if any, that setting up an LP would break. The setting up cannot be interrupted."""
    try:
        require_memory(_BYTES_A_NONZERO * nonzeros, "The LP")
    except TooLargeError:
        return "memory_limit"
    return None if budget.affords(work_each * nonzeros) else "time_limit"


def affords(budget: Budget, nonzeros: float, work_each: float = _WORK_TO_LOAD) -> bool:
    """Whether to go on and set up an LP. If not, the budget tells why."""
    if reason := obstacle(budget, nonzeros, work_each):
        budget.stop(reason)
    return not budget.exhausted()


def affords_writing(run: Run) -> bool:
    """Whether to write out the local LP of the run's graph, where each entry is in a row for each of its variables."""
    return affords(run, float(np.diff(run.graph.entry_start) @ np.diff(run.graph.scopes[1])), _WORK_TO_WRITE)


def usable_duals(program: Polyhedron, duals: np.ndarray) -> np.ndarray:
    """Drop the multipliers whose sign calls for a limit that their row lacks."""
    return np.where(np.isfinite(np.where(duals > 0, program.row_lower, program.row_upper)), duals, 0.0)


def sharp_bound(program: LinearProgram, duals: np.ndarray) -> float:
    """Return `dual_bound` with far less allowed for rounding, if the rows are of whole numbers; else -inf.

    No column may be negative. The multipliers' leading bits give exact sums, so only the rest of them is rounded.
    """
    duals = usable_duals(program, duals)
    limits = np.where(duals > 0, program.row_lower, np.where(duals < 0, program.row_upper, 0.0))
    largest = max((abs(duals) @ abs(program.A)).max(initial=0.0), abs(duals * limits).max(initial=0.0))
    if (program.A.data % 1).any() or (limits % 1).any() or not 2.0**-900 < largest < 2.0**900:
        return -np.inf
    unit = 2.0 ** (np.ceil(np.log2(largest)) - 50)
    leading = np.trunc(duals / unit) * unit
    rest = dual_bound(program, np.nextafter(program.c - leading @ program.A, -np.inf), duals - leading)
    total = accurate_sum(np.append(leading * limits, [rest, program.offset]))
    return total - sum_error(4, abs(total) + abs(rest))  # and each cost is a rounded difference


def _is_near(run: Run, last: Round) -> bool:
    return 0 < run.excess - last.bound < _NEARLY_CLOSED * last.bound


class CuttingPlanes:
    """An LP with its separators. `cut` alternates `solve` and `tighten`.

    Cuts hold for every labelling. So a search may call `set_limits` before any `solve`, and carry on
    with the same rows and basis.

    Separators return lists of `Cuts`, `Cycles` or `Clusters`.
    """

    def __init__(self, form: Form, separators: Sequence[Separator]) -> None:
        self.form, self.separators = form, [form.own_cuts, *separators]
        # Presolve serves only the first solve, costs more than it saves there, and does not watch the clock.
        self.session = Session(form.program, primal_feasibility_tolerance=VIOLATED_BY / 2, presolve="off")
        self.pivots = 0
        #: For how many rounds a cut may be slack before it is dropped.
        self.idle_rounds = _IDLE_ROUNDS
        #: Whether a bound that nearly closes the gap is worked out again, more exactly.
        self.sharpens = False
        #: What takes the checker to the tables that `steps` apply to.
        self.opening: Steps = WRITE
        self._batches: list[Any] = []
        self._no_cuts = Cuts.joined([], len(form.excess))
        self._rows = np.zeros(0, _ROW)
        self._note_new_rows(_OWN)
        self._purged_at = -np.inf
        self._separated = np.zeros(0)
        #: Whether `tighten` found nothing violated at the last round's point.
        self.feasible = False

    def cut(
        self,
        run: Run,
        use: Callable[[Round], bool],
        window: float = np.inf,
        may_tail_off: Callable[[Round], bool] = lambda last: True,
        by_gain: bool = False,
    ) -> Round:
        """Solve and separate, an iteration a round, until nothing is violated. Return the last round.

        `use` offers what a round gives, and returns True to end the loop. The loop also ends when a `window` of rounds
        gains little beside the gap and the bound, or if `by_gain` beside the gap and what the loop has gained.
        """
        progress, bound, first = Progress(), -np.inf, None if by_gain else 0.0
        while True:
            last = self.solve(run)
            if run.certifies or self.sharpens:  # or a search would have to enumerate what ties with the best labelling
                last = self._sharpened(run, last)
            if self.sharpens and _is_near(run, last) and not run.best.closes(last.bound):
                last = self._sharpened(run, self._solve_finely(run))
            done = use(last)
            run.record()
            if done or last.point is None or run.proved or run.exhausted():
                return last
            bound, first = max(bound, last.bound), last.bound if first is None else first
            progress.note(bound)
            tails_off = progress.stalled(window, _TAIL_SHARE * min(run.excess - bound, bound - first))
            if (tails_off and may_tail_off(last)) or not self.tighten(last):
                return last

    def solve(self, budget: Budget) -> Round:
        self.feasible = False
        if not affords(budget, self.form.program.A.nnz, _WORK_TO_RESTART):
            return Round(0.0, None)
        found = self.session.solve(budget)
        self.pivots += self.session.highs.getInfo().simplex_iteration_count
        bound = found.bound - self.form.rounding
        if found.status != "optimal" or found.x is None:
            return Round(bound, found.duals)
        self._rows["idle"] = (self._rows["idle"] + 1) * self.session.basic_rows()
        point = self.form.point(found.x, budget)
        return Round(bound, found.duals, found.x, point, float(self.form.excess @ point.x))

    def tighten(self, last: Round) -> bool:
        """Add what the separators find against the last round's point. Return whether to solve again."""
        assert last.point is not None and last.values is not None
        found = [batch for separator in self.separators for batch in separator(last.point)]
        violated = [self._violated(batch, last.values) for batch in found if not isinstance(batch, Clusters)]
        clusters = [batch.scopes for batch in found if isinstance(batch, Clusters)]
        if not affords(last.point.budget, sum(map(self._nonzeros, clusters))):
            return False
        if not clusters and not any(rows.n_rows for _, rows in violated):
            self.feasible = self.form.program.violation(last.values) <= FEASIBLE_WITHIN
            return False
        if not clusters and np.array_equal(last.values, self._separated):
            return False  # HiGHS takes the rows to hold, within its tolerance
        self._separated = last.values
        self._purge(last)
        for batch, rows in violated:
            self._append(batch, rows)
        if clusters and isinstance(self.form, TableForm):
            self.form.add_clusters(self.session, clusters)
            self._note_new_rows(_OWN)
        return True

    def set_limits(self, columns: np.ndarray, lower: ArrayLike, upper: ArrayLike) -> None:
        """Change the limits of the formulation's columns. In a `TableForm`, exclude a label by an upper limit of 0."""
        self.session.set_limits(columns, lower, upper)
        self._separated = np.zeros(0)

    def add(self, cuts: Batch) -> None:
        """Add rows, violated or not."""
        self._append(cuts, self.form.rows(cuts))

    def cycles(self) -> Cycles:
        """The cycle inequalities that the LP holds now."""
        return self._held(Cycles)[0]

    def cuts(self) -> Cuts:
        """The rows from other separators that the LP holds now."""
        return self._held(Cuts)[0]

    def priced_cuts(self, last: Round) -> tuple[Cuts, np.ndarray]:
        """Those of `cuts` that the last round's bound rests on, and their multipliers, before `tighten`."""
        duals = np.zeros(len(self._rows)) if last.duals is None else usable_duals(self.form.program, last.duals)
        cuts, rows = self._held(Cuts, duals != 0)
        return cuts, duals[rows]

    def certificate(self, last: Round) -> CutDuals:
        """Describe the last round's bound, before `tighten`. It knows nothing of limits that a search has set."""
        form: Any = self.form
        program, infeasible = form.program, last.bound == np.inf
        duals = np.zeros(program.n_rows) if last.duals is None else usable_duals(program, last.duals)
        (cycles, on_cycles), (cuts, on_cuts), (limits, on_limits) = (self._held(kind, duals != 0) for kind in _KINDS)
        charged = duals[on_cuts] @ cuts.A + np.bincount(limits.entries, duals[on_limits], cuts.n_columns)
        moved = form.moved(duals[self._rows["batch"] == _OWN], charged, infeasible or last.duals is None)
        tables = form.graph.n_labels, form.family.variables, form.family.scope_start, form.family.links
        rows = cuts.A.indptr, cuts.A.indices, cuts.A.data, np.where(duals[on_cuts] > 0, cuts.row_lower, cuts.row_upper)
        reasons = tuple(cuts.reasons or ())
        return CutDuals(*tables, moved, cycles, duals[on_cycles], *rows, duals[on_cuts], reasons, infeasible)

    def steps(self, last: Round) -> Steps:
        """Prove the last round's bound for a leaf of a search."""
        return CutSteps(self.certificate(last), self.form.graph.n_terms)

    def _sharpened(self, run: Run, last: Round) -> Round:
        if last.duals is None or not _is_near(run, last):
            return last
        return replace(last, bound=max(last.bound, sharp_bound(self.form.program, last.duals) - self.form.rounding))

    def _solve_finely(self, budget: Budget) -> Round:
        """Solve again with larger costs, of which HiGHS's tolerance is a smaller share."""
        usual, self.session.smallest_top = self.session.smallest_top, _FINEST_TOP
        last, self.session.smallest_top = self.solve(budget), usual
        return last

    def _nonzeros(self, clusters: np.ndarray) -> float:
        return clusters.shape[1] * self.form.graph.n_labels[clusters].prod(axis=1, dtype=float).sum()

    def _violated(self, batch: Batch, values: np.ndarray) -> tuple[Batch, Cuts]:
        rows = self.form.rows(batch)
        activity = rows.A @ values[: rows.n_columns]
        scale = np.minimum(abs(rows.A).sum(axis=1), 1.0) if isinstance(batch, Cuts) else 1.0
        which = np.flatnonzero(np.maximum(rows.row_lower - activity, activity - rows.row_upper) > VIOLATED_BY * scale)
        if len(which) == rows.n_rows:
            return batch, rows
        return batch.subset(which), rows.subset(which)

    def _append(self, batch: Batch, rows: Cuts) -> None:
        if rows.n_rows:
            self.session.add_rows(rows.A, rows.row_lower, rows.row_upper)
            self._note_new_rows(len(self._batches))
            self._batches.append(batch)

    def _note_new_rows(self, batch: int) -> None:
        rows = np.zeros(self.form.program.n_rows - len(self._rows), _ROW)
        rows["batch"], rows["place"] = batch, np.arange(len(rows))
        self._rows = np.concatenate([self._rows, rows])

    def _purge(self, last: Round) -> None:
        """Drop idle cuts, but only when the value has moved, so that the same ones cannot come and go for ever."""
        idle = np.flatnonzero((self._rows["batch"] != _OWN) & (self._rows["idle"] >= self.idle_rounds))
        if len(idle) and abs(last.excess - self._purged_at) > _MOVED_BY * abs(last.excess):
            self.session.delete_rows(idle)
            self._rows, self._purged_at = np.delete(self._rows, idle), last.excess
            self._merge_batches()

    def _merge_batches(self) -> None:
        """Forget deleted rows, and keep one batch of each kind."""
        held = [self._held(kind) for kind in _KINDS]
        self._batches = [batch for batch, _ in held]
        for number, (_, rows) in enumerate(held):
            self._rows["batch"][rows], self._rows["place"][rows] = number, np.arange(len(rows))

    def _held(self, kind: Any, wanted: np.ndarray | bool = True) -> tuple[Any, np.ndarray]:
        """Return the wanted rows of this kind, as one batch and as row numbers."""
        parts, numbers = [], [np.zeros(0, np.int64)]
        for number, batch in enumerate(self._batches):
            if isinstance(batch, kind) and len(rows := np.flatnonzero(wanted & (self._rows["batch"] == number))):
                numbers.append(rows)
                parts.append(batch.subset(self._rows["place"][rows]))
        if kind is Cuts:
            return Cuts.joined(parts, len(self.form.excess)) if parts else self._no_cuts, np.concatenate(numbers)
        return kind.joined(parts), np.concatenate(numbers)
