"""A polyhedron given by sparse rows and bounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from polymrf.arrays import broadcast, finite_array, first_entry, real_array
from polymrf.errors import InputError


@dataclass(eq=False, repr=False)
class Polyhedron:
    """The points v with ``row_lower <= A v <= row_upper`` and ``lower <= v <= upper``.

    `A` may be dense or sparse, and is kept as a `scipy.sparse.csr_array`. The limits may be numbers or
    arrays, and are kept as arrays. A limit that is left out is infinite, so variables are free by default.

    Examples
    --------
    >>> Polyhedron([[1, 1]], row_upper=1, lower=0).violation([0.75, 0.5])
    0.25
    """

    A: Any
    row_lower: Any = -np.inf
    row_upper: Any = np.inf
    lower: Any = -np.inf
    upper: Any = np.inf

    def __post_init__(self) -> None:
        matrix = self.A if sparse.issparse(self.A) else finite_array(self.A, "A")
        if matrix.ndim != 2:
            raise InputError(f"A must be a matrix, not of shape {matrix.shape}.")
        self.A = sparse.csr_array(matrix, dtype=np.float64)
        finite_array(self.A.data, "A.data")
        self.A.sum_duplicates()
        self.row_lower = _limits(self.row_lower, self.n_rows, "row_lower", unreachable=np.inf)
        self.row_upper = _limits(self.row_upper, self.n_rows, "row_upper", unreachable=-np.inf)
        self.lower = _limits(self.lower, self.n_columns, "lower", unreachable=np.inf)
        self.upper = _limits(self.upper, self.n_columns, "upper", unreachable=-np.inf)

    @property
    def n_rows(self) -> int:
        return self.A.shape[0]

    @property
    def n_columns(self) -> int:
        return self.A.shape[1]

    def violation(self, point: Any) -> float:
        """Return the most by which a point, given in all columns, breaks a row or a bound."""
        point = broadcast(finite_array(point, "point"), (self.n_columns,), "point")
        rows = self.A @ point
        breaches = self.row_lower - rows, rows - self.row_upper, self.lower - point, point - self.upper
        return max(float(breach.max(initial=0.0)) for breach in breaches)

    def column_names(self) -> list[str]:
        """The columns' names in exported files."""
        return [f"v{column}" for column in range(self.n_columns)]

    def row_names(self) -> list[str]:
        """The rows' names in exported files."""
        return [f"r{row}" for row in range(self.n_rows)]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.n_rows:,} rows, {self.n_columns:,} columns, {self.A.nnz:,} nonzeros>"


def _limits(values: Any, count: int, name: str, unreachable: float) -> np.ndarray:
    limits = real_array(values, name)
    if (limits == unreachable).any():
        raise InputError(f"{first_entry(name, limits == unreachable)} is {unreachable}, which no point can meet.")
    return broadcast(limits, (count,), name).copy()
