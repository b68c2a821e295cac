"""A linear program, to solve, export or hand to cvxpy."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import broadcast, finite_array
from polymrf.budget import Budget
from polymrf.errors import FormatError
from polymrf.files import PathLike
from polymrf.polyhedra.exchange import read_solution_values, write_program
from polymrf.polyhedra.highs import Session
from polymrf.polyhedra.polyhedron import Polyhedron, columns_shape
from polymrf.polyhedra.solution import Solution

if TYPE_CHECKING:
    from polymrf.polyhedra.cvxpy_problem import CvxpyProblem

__all__ = ["LinearProgram", "Solution"]


@dataclass(eq=False, repr=False)
class LinearProgram(Polyhedron):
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
    >>> LinearProgram([[1, 2]], row_lower=2, lower=0, upper=5, c=[3, 4], offset=1).solve().objective
    5.0
    """

    c: Any = 0.0
    offset: float = 0.0
    integer: Any = False
    maximize: bool = False
    simplex_start: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))

    def __post_init__(self) -> None:
        super().__post_init__()
        self.c = broadcast(finite_array(self.c, "c"), (self.n_columns,), "c").copy()
        self.offset = float(finite_array(self.offset, "offset"))
        self.integer = broadcast(np.asarray(self.integer, bool), (self.n_columns,), "integer").copy()

    def add_variables(
        self,
        shape: int | tuple[int, ...] = (),
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        *,
        name: str | None = None,
        visible: bool = True,
        cost: ArrayLike = 0.0,
        integer: ArrayLike = False,
    ) -> np.ndarray:
        """Add columns with these costs, and return their numbers as an array of this shape."""
        shape = columns_shape(shape)
        costs = broadcast(finite_array(cost, "cost"), shape, "cost")
        whole = broadcast(np.asarray(integer, bool), shape, "integer")
        columns = super().add_variables(shape, lower, upper, name=name, visible=visible)
        self._append(c=costs.ravel(), integer=whole.ravel())
        return columns

    def solve(self, time_limit: float | None = None, **options: Any) -> Solution:
        """Solve with HiGHS, to a zero gap if there are integer columns. `options` are HiGHS's own."""
        with Budget(time_limit) as budget:
            return Session(self, **options).solve(budget)

    def write(self, path: PathLike) -> None:
        """Write an .mps or .lp file, compressed if .gz or .xz follows. The offset is a column fixed at 1."""
        write_program(self, path)

    def to_cvxpy(self) -> "CvxpyProblem":
        """Return this program as a `cvxpy.Problem`, which also offers the columns as expressions.

        Examples
        --------
        >>> problem = LinearProgram([[1, 2]], row_lower=2, lower=0, c=[3, 4]).to_cvxpy()
        >>> float(problem.extended([problem.x[1] <= 0.5]).solve(solver="HIGHS"))
        5.0
        """
        from polymrf.polyhedra.cvxpy_problem import cvxpy_problem

        return cvxpy_problem(self)

    def read_solution(self, path: PathLike, tolerance: float = 1e-6) -> Solution:
        """Read what HiGHS or SCIP found for the exported program, and check that it is feasible.

        The status is "unproved", since the file's word is no proof of optimality.
        """
        x = read_solution_values(path, self.column_names())
        violation = max(self.violation(x), np.abs(x - np.round(x))[self.integer].max(initial=0.0))
        if violation > tolerance:
            raise FormatError(f"{path} is not a feasible point of this program: it is off by {violation:.3g}.")
        no_bound = np.inf if self.maximize else -np.inf
        return Solution("unproved", "file", float(self.c @ x + self.offset), no_bound, x)
