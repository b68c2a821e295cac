"""The bridge to HiGHS: a loaded program that can be changed and solved again from its last basis."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from typing import Any

import highspy
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from polymrf.budget import Budget
from polymrf.kernels.sums import accurate_sum
from polymrf.polyhedra.duality import dual_bound
from polymrf.polyhedra.loading import check_coefficients, load
from polymrf.polyhedra.program import Program
from polymrf.polyhedra.solution import Solution
from polymrf.rounding import sum_error

__all__ = ["Session", "Solution", "cost_exponent", "in_own_terms", "load", "run"]

_Status = highspy.HighsModelStatus
# HiGHS's tolerances are absolute, so costs are scaled by a power of two until the largest lies between these.
_SMALLEST_TOP, _LARGEST_TOP = 2.0**6, 2.0**24
# While the relative gap is above the first, costs are lowered to the second times the value, and solved again.
_CLOSED_GAP, _CLIP_ABOVE_VALUE = 1e-9, 1e4
_CLIPPING_ROUNDS = 8


class Session:
    """A program loaded into HiGHS. The methods that change it keep the basis, and change `program` in step."""

    def __init__(self, program: Program, **options: Any) -> None:
        self.program = program
        if not (program.integer.any() or {"solver", "parallel"} & options.keys()):
            options = {"threads": 1} | options  # simplex is serial, so a pool would only take time to start
        self.highs = load(program, np.zeros(program.n_columns), **options)
        self._loaded_costs = np.zeros(0)
        self._budget = Budget()
        #: The largest cost is scaled up to at least this, as HiGHS's tolerances are absolute.
        self.smallest_top = _SMALLEST_TOP
        #: A search cannot be interrupted until it has solved its first LP. It times out if that takes longer than this.
        self.seconds_to_start = math.inf

    def add_rows(self, matrix: sparse.csr_array, lower: np.ndarray, upper: np.ndarray) -> None:
        """Append rows. The matrix may leave out trailing columns."""
        check_coefficients(matrix.data)
        self.highs.addRows(len(lower), lower, upper, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
        self.program.add_matrix(matrix, lower, upper, columns=np.arange(matrix.shape[1]))

    def delete_rows(self, rows: np.ndarray) -> None:
        """Remove rows, given in increasing order. The basis survives if they are among the `basic_rows`."""
        program, kept = self.program, np.delete(np.arange(self.program.n_rows), rows)
        self.highs.deleteRows(len(rows), rows.astype(np.int32))
        program.A, program.row_lower, program.row_upper = (
            part[kept] for part in (program.A, program.row_lower, program.row_upper)
        )

    def add_simplices(self, sizes: np.ndarray) -> None:
        """Append runs of costless columns, which rows to come will make sum to one, to a program of such runs."""
        program, zeros = self.program, np.zeros(sizes.sum())
        self.highs.addVars(len(zeros), zeros, zeros + np.inf)
        program.simplex_start = np.append(program.simplex_start, program.n_columns + np.cumsum(sizes))
        program.add_variables(len(zeros), lower=0.0)

    def set_limits(self, columns: np.ndarray, lower: ArrayLike, upper: ArrayLike) -> None:
        """Change the limits of distinct columns."""
        program, ordered = self.program, np.sort(columns).astype(np.int32)
        program.lower[columns], program.upper[columns] = lower, upper
        self.highs.changeColsBounds(len(ordered), ordered, program.lower[ordered], program.upper[ordered])

    def set_basis(self, columns: np.ndarray) -> None:
        """Start from these columns, one for each row. Rows are at their upper limits, other columns at their lower."""
        status, basis = highspy.HighsBasisStatus, highspy.HighsBasis()
        of_columns = np.full(self.program.n_columns, status.kLower, object)
        of_columns[columns] = status.kBasic
        basis.col_status, basis.row_status = of_columns.tolist(), [status.kUpper] * self.program.n_rows
        basis.valid, basis.alien = True, False
        self.highs.setBasis(basis)

    def basic_rows(self) -> np.ndarray:
        """Return a mask of the rows whose slack is basic, straight after a solve. None of them binds."""
        basic = np.zeros(self.program.n_rows, bool)
        if self.program.A.nnz and self.highs.getInfo().basis_validity:
            variables = self.highs.getBasicVariables()[1]
            basic[-1 - variables[variables < 0]] = True
        return basic

    def solve(self, budget: Budget, start: np.ndarray | None = None) -> Solution:
        """Solve within the budget. `start` is a feasible point from which a search may begin.

        The status is HiGHS's word, which `verdicts` checks. Without integer columns the bound holds regardless.
        """
        return in_own_terms(self.program, lambda costs: self.minimise(costs, budget, start))

    def minimise(self, costs: np.ndarray, budget: Budget, start: np.ndarray | None = None) -> Solution:
        """Minimise these costs in place of the program's objective."""
        self._budget = budget
        return self._refined(costs, self._run(costs, self.smallest_top, start))

    def _refined(self, costs: np.ndarray, best: Solution) -> Solution:
        """Where huge costs hid the ones that matter, lower them, which keeps bounds valid, and solve again."""
        covered, ceiling, latest = self.program.simplex_start[-1], np.inf, best
        clipped = costs.copy()
        for _ in range(_CLIPPING_ROUNDS):
            if latest.status != "optimal" or latest.x is None or self.program.integer.any():
                break
            if best.objective - best.bound <= _CLOSED_GAP * abs(best.objective):
                break
            ceiling = _CLIP_ABOVE_VALUE * float(np.abs(clipped * latest.x)[np.abs(latest.x) > 1e-12].sum())
            if not 0 < 2 * ceiling < clipped[:covered].max(initial=0.0):
                break
            np.minimum(clipped[:covered], ceiling, out=clipped[:covered])
            latest = self._run(clipped, _LARGEST_TOP, None)
            if latest.bound > best.bound and latest.status != "infeasible":
                best = replace(best, bound=latest.bound, duals=latest.duals)
            if latest.x is not None and costs @ latest.x < best.objective:
                best = replace(best, objective=float(costs @ latest.x), x=latest.x)
        return best

    def _run(self, costs: np.ndarray, smallest_top: float, start: np.ndarray | None) -> Solution:
        """Run HiGHS once, with the largest cost scaled up to at least `smallest_top`."""
        program, highs, searching = self.program, self.highs, self.program.integer.any()
        if program.n_columns == 0:
            value = np.inf if program.violation(0.0) else 0.0
            return Solution(
                "infeasible" if value else "optimal", "converged", value, value, np.zeros(0), np.zeros(program.n_rows)
            )
        exponent = cost_exponent(costs, smallest_top)
        scaled = np.ldexp(costs, exponent)
        if not np.array_equal(scaled, self._loaded_costs):
            highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), scaled)
            self._loaded_costs = scaled
        if start is not None:
            highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        run(highs, self._budget, searching, self.seconds_to_start)
        status = highs.getModelStatus()
        if status == _Status.kUnboundedOrInfeasible:
            return self._unbounded_or_infeasible()
        if status == _Status.kUnbounded:
            return Solution("unbounded", "converged", -np.inf, -np.inf)
        if status == _Status.kInfeasible:
            return Solution("infeasible", "converged", np.inf, np.inf) if searching else self.infeasible()
        return self._collected(costs, exponent)

    def _collected(self, costs: np.ndarray, exponent: int) -> Solution:
        """Read the point and the bound that HiGHS holds for the costs times ``2**exponent``."""
        program, searching = self.program, self.program.integer.any()
        found, info, status = self.highs.getSolution(), self.highs.getInfo(), self.highs.getModelStatus()
        feasible = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        x = np.clip(found.col_value, program.lower, program.upper) + 0.0 if feasible else None
        duals = None if searching else np.zeros(program.n_rows)
        bound = math.ldexp(info.mip_dual_bound, -exponent) if duals is None else dual_bound(program, costs, duals)
        if duals is not None and len(given := np.ldexp(found.row_dual, -exponent)) == program.n_rows:
            given_bound = dual_bound(program, costs, given)
            if given_bound >= bound or status == _Status.kOptimal:
                duals, bound = given, max(bound, given_bound)
        objective = np.inf if x is None else float(costs @ x)
        if status == _Status.kOptimal and x is not None:
            return Solution("optimal", "converged", objective, min(bound, objective), x, duals)
        if status == _Status.kTimeLimit:
            self._budget.stop("time_limit")
        return Solution("unproved", self._budget.stopped_by or "stalled", objective, min(bound, objective), x, duals)

    def _unbounded_or_infeasible(self) -> Solution:
        found = self._run(np.zeros(self.program.n_columns), _SMALLEST_TOP, None)
        if found.x is not None:
            return Solution("unbounded", "converged", -np.inf, -np.inf)
        return found if found.status == "infeasible" else replace(found, bound=-np.inf)

    def infeasible(self) -> Solution:
        """Report infeasibility, with an infinite bound only if the duals of the least violation prove it."""
        # getDualRay would solve again without presolve, which can take minutes where this takes a moment.
        program = self.program
        highs = load(program, np.zeros(program.n_columns), threads=1)
        activity = program.A @ np.clip(0.0, program.lower, program.upper)
        signs = (activity < program.row_lower) * 1.0 - (activity > program.row_upper)
        rows = np.flatnonzero(signs)
        ones = np.ones(len(rows))
        highs.addCols(len(rows), ones, 0 * ones, np.inf * ones, len(rows), np.arange(len(rows)), rows, signs[rows])
        run(highs, self._budget)
        ray = np.array(highs.getSolution().row_dual) if highs.getModelStatus() == _Status.kOptimal else None
        proved = ray is not None and dual_bound(program, np.zeros(program.n_columns), ray) > 0
        return Solution("infeasible", "converged", np.inf, np.inf if proved else -np.inf, None, ray)


def in_own_terms(program: Program, minimise: Callable[[np.ndarray], Solution]) -> Solution:
    """Hand `minimise` the objective as plain costs, and restore the sense and the constants in its answer."""
    sign = -1.0 if program.maximize else 1.0
    costs, covered = sign * program.c, program.simplex_start[-1]
    # A constant on a run that sums to one moves to the offset, so that it cannot drown the differences.
    allowed = program.upper[:covered] > 0
    least = np.minimum.reduceat(np.where(allowed, costs[:covered], np.inf), program.simplex_start[:-1])
    if np.isinf(least).any():
        return Solution("infeasible", "converged", sign * np.inf, sign * np.inf)
    shifts = np.repeat(least, np.diff(program.simplex_start))
    costs[:covered] = np.where(allowed, costs[:covered] - shifts, 0.0)
    found = minimise(costs)
    constants = np.append(least, sign * program.offset)
    constant, size = accurate_sum(constants), float(np.abs(constants).sum())
    allowance = sum_error(2, size + abs(found.bound)) if size and math.isfinite(found.bound) else 0.0
    duals = found.duals
    if duals is not None and found.status != "infeasible":
        duals = sign * duals
    return replace(
        found,
        objective=sign * (found.objective + constant),
        bound=sign * (found.bound + constant - allowance),
        duals=duals,
    )


def cost_exponent(costs: np.ndarray, smallest_top: float = _SMALLEST_TOP) -> int:
    """Return the power of two by which HiGHS gets these costs multiplied."""
    top = float(np.abs(costs).max(initial=0.0)) or 1.0
    return round(math.log2(min(max(top, smallest_top), _LARGEST_TOP)) - math.log2(top))


def run(highs: highspy.Highs, budget: Budget, searching: bool = False, seconds_to_start: float = math.inf) -> None:
    """Run HiGHS within the budget, on a pool of threads that lives only as long as the run.

    HiGHS keeps a pool for each calling thread. One that is left behind fixes the `threads` of later runs, and has
    no workers in a forked child. So where the caller's own highspy has left one, the run moves to a new thread.
    """
    # The LP solvers' clock runs on from earlier solves; the search starts its own.
    limit = budget.remaining + (0.0 if searching else highs.getRunTime())
    highs.setOptionValue("time_limit", min(limit, seconds_to_start))
    if seconds_to_start < limit:
        highs.cbMipInterrupt.subscribe(_extension(highs, seconds_to_start, limit))
    if not highspy.Highs.getThreadSchedulerNumThreads():
        return _run_here(highs, budget)
    with ThreadPoolExecutor(1) as elsewhere:
        try:
            elsewhere.submit(copy_context().run, _run_here, highs, budget).result()  # so it polls as this thread
        except KeyboardInterrupt:
            budget.stop("interrupt")
            raise


def _extension(highs: highspy.Highs, seconds_to_start: float, limit: float) -> Callable[[Any], None]:
    """Return a callback that gives the search its whole time limit, if its bound rises or it branches in time."""
    first_bound = math.inf

    def extend(event: Any) -> None:
        nonlocal first_bound
        now = event.data_out
        if math.isfinite(now.mip_dual_bound):
            first_bound = min(first_bound, now.mip_dual_bound)
        if now.running_time < seconds_to_start and (now.mip_node_count or now.mip_dual_bound > first_bound):
            highs.setOptionValue("time_limit", limit)

    return extend


def _run_here(highs: highspy.Highs, budget: Budget) -> None:
    events = highs.cbSimplexInterrupt, highs.cbIpmInterrupt, highs.cbMipInterrupt
    for event in events:
        event.subscribe(_poll, budget)
    try:
        highs.run()
    finally:
        highspy.Highs.resetThreadScheduler(True)
        for event in events:
            event.clear()


def _poll(event: Any) -> None:
    # Running Python here also gives a pending Ctrl-C the chance to reach the budget.
    event.interrupt(event.user_data.exhausted())
