"""Polyhedra and linear programs as users meet them: to query, solve, export or hand to cvxpy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.budget import TimeLimit
from polymrf.files import PathLike
from polymrf.polyhedra.constraints import Constraints, with_infinities
from polymrf.polyhedra.export import write_program
from polymrf.polyhedra.highs import Session
from polymrf.polyhedra.mixed import solve_mixed
from polymrf.polyhedra.program import Program
from polymrf.polyhedra.queries import contains, support
from polymrf.polyhedra.solution import Solution
from polymrf.polyhedra.solution_files import read_point
from polymrf.polyhedra.verdicts import solve_checked

if TYPE_CHECKING:
    from polymrf.polyhedra.cvxpy_problem import CvxpyProblem


@dataclass(eq=False, repr=False)
class Polyhedron(Constraints):
    """The points v with ``row_lower <= A v <= row_upper`` and ``lower <= v <= upper``.

    `A` may be dense or sparse, and is kept as a `scipy.sparse.csr_array`. The limits may be numbers or
    arrays, and are kept as arrays. A limit that is left out is infinite, so variables are free by default.
    So is one of 1e20 or more in size.

    Parameters
    ----------
    visible : array_like of int, optional
        The columns that are coordinates of the set, by default all. The others are auxiliary: a point
        belongs to the set if some values of theirs complete it.
    blocks : dict, optional
        Named arrays of column numbers.

    Examples
    --------
    >>> import numpy as np
    >>> from polymrf import Polyhedron
    >>> diamond = Polyhedron()
    >>> x = diamond.add_variables(2, name="x")
    >>> size = diamond.add_variables(2, visible=False)
    >>> rows = diamond.add_rows(np.column_stack([size, x]), [[[1, 1]], [[1, -1]]], lower=0)
    >>> row = diamond.add_rows(size, upper=1)
    >>> diamond.support([3, 4]), diamond.contains([0.5, 0.6])
    (4.0, False)
    """

    def project(self, columns: ArrayLike) -> Polyhedron:
        """Return the polyhedron in which only these columns are visible. No column is eliminated."""
        limits = self.row_lower, self.row_upper, self.lower, self.upper
        return Polyhedron(self.A.copy(), *limits, visible=columns, blocks=self.blocks)

    def program(self, costs: ArrayLike = 0.0, maximize: bool = False) -> LinearProgram:
        """Return the continuous LP over this polyhedron with these costs on the visible coordinates."""
        return LinearProgram.over(self, costs, maximize)

    def support(self, direction: ArrayLike) -> Any:
        """Return the most that ``direction @ x`` reaches over the visible points x: -inf if there are none.

        Leading axes of `direction` list several, each solved from the basis of the one before.
        """
        return support(self, direction)

    def contains(self, point: ArrayLike, tolerance: float = 1e-9) -> Any:
        """Whether a point in visible coordinates is in the set, or within `tolerance` of it in each coordinate.

        For a coordinate above 1 in size, the tolerance is relative to it. Leading axes list several points.
        """
        return contains(self, point, tolerance)

    def write(self, path: PathLike) -> None:
        """Write an .mps or .lp file with no objective."""
        self.program().write(path)

    def to_cvxpy(self) -> CvxpyProblem:
        """Return a `cvxpy.Problem` with these constraints, which also offers the columns as expressions."""
        return self.program().to_cvxpy()


@dataclass(eq=False, repr=False)
class LinearProgram(Program, Polyhedron):
    """Minimise ``c @ v + offset`` over a `Polyhedron`.

    Parameters
    ----------
    integer : bool or array_like of bool
        The columns that must be whole numbers.
    maximize : bool
    simplex_start : ndarray
        Where runs of leading columns start and end that the rows force to be nonnegative and sum to one.
        Knowing them sharpens `Solution.bound`, and lets costs of any scale be solved.

    Examples
    --------
    >>> from polymrf import LinearProgram
    >>> LinearProgram([[1, 2]], row_lower=2, lower=0, upper=5, c=[3, 4], offset=1).solve().objective
    5.0
    """

    def solve(self, time_limit: float | None = None, **options: Any) -> Solution:
        """Solve with HiGHS, and check its verdict, refining the solution until the evidence holds.

        Integer columns are searched to a zero gap. `options` are HiGHS's own, such as `threads`.
        """
        for name in "row_lower", "row_upper", "lower", "upper":  # they may have been assigned to
            if not np.array_equal(limits := with_infinities(getattr(self, name)), getattr(self, name)):
                setattr(self, name, limits)
        with TimeLimit(time_limit) as budget:
            return (solve_mixed if self.integer.any() else solve_checked)(Session(self, **options), budget)

    def write(self, path: PathLike) -> None:
        """Write an .mps or .lp file, compressed if .gz or .xz follows. The offset is a column fixed at 1."""
        write_program(self, path)

    def to_cvxpy(self) -> CvxpyProblem:
        """Return this program as a `cvxpy.Problem`, which also offers the columns as expressions.

        Examples
        --------
        >>> from polymrf import LinearProgram
        >>> problem = LinearProgram([[1, 2]], row_lower=2, lower=0, c=[3, 4]).to_cvxpy()
        >>> float(problem.extended([problem.x[1] <= 0.5]).solve(solver="HIGHS"))
        5.0
        """
        from polymrf.polyhedra.cvxpy_problem import cvxpy_problem

        return cvxpy_problem(self)

    def read_solution(self, path: PathLike, tolerance: float = 1e-6) -> Solution:
        """Read what HiGHS, SCIP, Gurobi, CPLEX, CBC or GLPK found for the exported program.

        The point must be feasible within `tolerance`, beyond what the file's own rounding explains.
        The status is "unproved", since the file's word is no proof of optimality.
        """
        x = read_point(self, path, tolerance)
        no_bound = np.inf if self.maximize else -np.inf
        return Solution("unproved", "file", float(self.c @ x + self.offset), no_bound, x)
