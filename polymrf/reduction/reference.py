"""A reference solution of the original LP: it sets the default scales, and is the source of exact certificates.

HiGHS alone would call x = 1, x = 1 + 1e-9 feasible. So it solves again for the magnified exact residuals
(the iterative refinement of Gleixner, Steffy and Wolter) until they are far below anything in the data.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import highspy
import numpy as np
from scipy import sparse

from gadgets.equations import power_of_two
from gadgets.lifting import Exact
from polymrf.errors import UnsupportedModelError
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.highs import load
from polymrf.reduction.magnitudes import Magnitudes, log2, logs, scaled_float
from polymrf.reduction.standard import Equations, StandardForm, absolute, dot

_BITS_A_ROUND = 36
_NOISE_BITS = 30  # a value this close to the residuals is a zero


@dataclass(frozen=True, eq=False)
class Vertex:
    """An optimal basis of `equations`, with its primal and dual solution to 30 digits or more."""

    equations: Equations
    z: list[Exact]
    y: list[Exact]
    basic_columns: list[int]
    active_rows: list[int]

    def exact(self) -> "Vertex":
        """Solve the basis in rational arithmetic."""
        position = {column: k for k, column in enumerate(self.basic_columns)}
        rows = [self.equations.rows[i] for i in self.active_rows]
        basis = [{position[j]: value for j, value in row.items() if j in position} for row in rows]
        transposed: list[dict[int, int]] = [{} for _ in basis]
        for i, row in enumerate(basis):
            for j, value in row.items():
                transposed[j][i] = value
        z = _solve_exactly(basis, [self.equations.rhs[i] for i in self.active_rows], self.basic_columns)
        y = _solve_exactly(transposed, [self.equations.costs[j] for j in self.basic_columns], self.active_rows)
        return replace(self, z=[z.get(j, 0) for j in range(len(self.z))], y=[y.get(i, 0) for i in range(len(self.y))])


@dataclass(frozen=True, eq=False)
class Reference:
    """An LP's status. Without an optimum, `vertex` is that of least violation: a feasible z or a Farkas y."""

    status: str
    vertex: Vertex
    n_columns: int
    ray: list[Exact] | None = None

    @property
    def z(self) -> list[Exact]:
        return self.vertex.z[: self.n_columns]

    @property
    def y(self) -> list[Exact]:
        return self.vertex.y


def solve_reference(form: StandardForm) -> Reference:
    """Decide whether an LP is optimal, infeasible or unbounded, or raise if it is too ill-conditioned to tell."""
    equations, n_columns = form.equations, len(form.equations.costs)
    if vertex := _optimal_vertex(equations):
        return Reference("optimal", vertex, n_columns)
    if vertex := _optimal_vertex(_least_violation(equations)):
        if any(vertex.z[n_columns:]):
            return Reference("infeasible", vertex, n_columns)
        rays = StandardForm(form.rays())
        ray = _optimal_vertex(rays.equations)
        if ray and _is_negative(ray):
            return Reference("unbounded", vertex, n_columns, rays.recover(ray.z))
    raise UnsupportedModelError(
        "This LP is too ill-conditioned to be solved in floating point, so no safe scale can be found. "
        "The classical scaling still gives its exact circuit."
    )


def _is_negative(vertex: Vertex) -> bool:
    costs = vertex.equations.costs
    return dot(costs, vertex.z) < -dot([absolute(cost) for cost in costs], vertex.z) * power_of_two(-70)


def _least_violation(equations: Equations) -> Equations:
    """Give each row a column that can make up its right-hand side, at a price that suits the row's scale."""
    row_exponents, _ = Magnitudes.of(equations).equilibrate()
    costs: list[Exact] = [0] * len(equations.costs)
    rows = list(equations.rows)
    for i, constant in enumerate(equations.rhs):
        if constant:
            rows[i] = rows[i] | {len(costs): 1 if constant > 0 else -1}
            costs.append(power_of_two(-row_exponents[i]))
    return Equations(rows, equations.rhs, costs)


def _optimal_vertex(equations: Equations) -> Vertex | None:
    if not equations.costs:
        return None if any(equations.rhs) else Vertex(equations, [], [0] * len(equations.rhs), [], [])
    return _Refiner(equations, presolve="on").run() or _Refiner(equations, presolve="off").run()


class _Refiner:
    """An equilibrated copy of the LP in HiGHS, and exact iterates z and y."""

    def __init__(self, equations: Equations, presolve: str) -> None:
        magnitudes = Magnitudes.of(equations)
        self.equations = equations
        self.row_exponents, self.column_exponents = magnitudes.equilibrate()
        costs = (magnitudes.costs + self.column_exponents)[np.isfinite(magnitudes.costs)]
        self.cost_exponent = round(max(np.median(costs), costs.max() - 30)) if costs.size else 0
        longest = max(magnitudes.entries.max(initial=0), magnitudes.rhs.max(initial=0))
        self.goal_bits = 100 + math.ceil(min(longest + (np.ptp(costs) if costs.size else 0), 400))
        self.z: list[Exact] = [0] * len(equations.costs)
        self.y: list[Exact] = [0] * len(equations.rhs)
        self.basic = np.zeros(len(self.z), bool)
        self.highs = self._load(magnitudes, presolve)

    def run(self) -> Vertex | None:
        """Return the optimal vertex; None if HiGHS finds none."""
        primal_bits = dual_bits = 0
        for attempt in range(40):
            residuals = _scaled(self.equations.residuals(self.z), [-e for e in self.row_exponents])
            reduced = _scaled(self.equations.reduced_costs(self.y), self.column_exponents, -self.cost_exponent)
            values = _scaled(self.z, [-e for e in self.column_exponents])
            primal_error = max(np.abs(residuals).max(initial=0), -values.min())
            dual_error = max(np.abs(reduced[self.basic]).max(initial=0), -reduced.min())
            if attempt:
                if max(primal_error, dual_error) <= 2.0**-self.goal_bits:
                    return self._vertex()
                primal_bits = _magnification(primal_error, primal_bits)
                dual_bits = _magnification(dual_error, dual_bits)
            # A pivot under both magnifications can be too much for floating point. One at a time is easier.
            for bits in dict.fromkeys([(primal_bits, dual_bits), (0, dual_bits), (primal_bits, 0)]):
                if self._correct(residuals, reduced, values, *bits):
                    primal_bits, dual_bits = bits
                    break
            else:
                return None
        return None

    def _load(self, magnitudes: Magnitudes, presolve: str) -> highspy.Highs:
        entries = np.array(
            [
                scaled_float(value, self.column_exponents[column] - exponent)
                for row, exponent in zip(self.equations.rows, self.row_exponents, strict=True)
                for column, value in row.items()
            ]
        )
        # What HiGHS cannot hold is left to the exact residuals.
        entries = np.clip(entries, -1e14, 1e14) * (np.abs(entries) > 1e-12)
        matrix = sparse.coo_array((entries, (magnitudes.row, magnitudes.column)), shape=(len(self.y), len(self.z)))
        program = LinearProgram(matrix, 0, 0, lower=0)
        return load(program, program.c, presolve=presolve, infinite_bound=1e20)

    def _correct(
        self, residuals: np.ndarray, reduced: np.ndarray, values: np.ndarray, primal_bits: int, dual_bits: int
    ) -> bool:
        """Solve for the magnified errors, and add the result to z and y."""
        highs, columns = self.highs, np.arange(len(self.z))
        sides = np.clip(np.ldexp(residuals, primal_bits), -1e18, 1e18)
        highs.changeRowsBounds(len(sides), np.arange(len(sides)), sides, sides)
        highs.changeColsBounds(len(columns), columns, -np.ldexp(values, primal_bits), np.full(len(columns), np.inf))
        highs.changeColsCost(len(columns), columns, np.clip(np.ldexp(reduced, dual_bits), -1e15, 1e15))
        highs.run()
        # HiGHS says "unknown" of an optimal basis whose two objectives differ by rounding. The residuals decide.
        usable = (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kUnknown)
        solution, basis = highs.getSolution(), highs.getBasis()
        if highs.getModelStatus() not in usable or not (basis.valid and solution.value_valid and solution.dual_valid):
            return False
        self.basic = np.array([status == highspy.HighsBasisStatus.kBasic for status in basis.col_status])
        for j, (step, exponent) in enumerate(zip(solution.col_value, self.column_exponents, strict=True)):
            self.z[j] = _advance(self.z[j], step, exponent - primal_bits) if self.basic[j] else 0
        for i, (step, exponent) in enumerate(zip(solution.row_dual, self.row_exponents, strict=True)):
            self.y[i] = _advance(self.y[i], step, self.cost_exponent - exponent - dual_bits)
        return True

    def _vertex(self) -> Vertex:
        noise = _NOISE_BITS - self.goal_bits
        z_is_noise = logs(self.z) - self.column_exponents < noise
        y = [
            0 if log2(v) + e - self.cost_exponent < noise else v
            for v, e in zip(self.y, self.row_exponents, strict=True)
        ]
        statuses = self.highs.getBasis().row_status
        return Vertex(
            self.equations,
            [0 if is_noise else value for value, is_noise in zip(self.z, z_is_noise, strict=True)],
            y,
            np.flatnonzero(self.basic).tolist(),
            [i for i, status in enumerate(statuses) if status != highspy.HighsBasisStatus.kBasic],
        )


def _scaled(values: list[Exact], exponents: list[int], shift: int = 0) -> np.ndarray:
    floats = [scaled_float(value, exponent + shift) for value, exponent in zip(values, exponents, strict=True)]
    return np.clip(floats, -1e100, 1e100)  # with room for a magnification of 2^600


def _magnification(error: float, bits_before: int) -> int:
    return max(0, min(bits_before + _BITS_A_ROUND, -math.frexp(error or 2.0**-600)[1], 600))


def _advance(value: Exact, step: float, exponent: int) -> Exact:
    return value + Fraction(step) * power_of_two(exponent) if step else value


def _solve_exactly(rows: list[dict[int, int]], rhs: list[Exact], names: list[int]) -> dict[int, Exact]:
    """Solve a square sparse system, and return the nonzero unknowns by name."""
    from sympy import QQ
    from sympy.polys.matrices import DomainMatrix

    size = len(rows)
    augmented = {
        i: {j: QQ(value.numerator, value.denominator) for j, value in [*row.items(), (size, constant)] if value}
        for i, (row, constant) in enumerate(zip(rows, rhs, strict=True))
    }
    echelon, pivots = DomainMatrix(augmented, (size, size + 1), QQ).rref(method="GJ")
    last = {pivots[i]: row[size] for i, row in echelon.to_dod().items() if size in row and pivots[i] < size}
    return {names[j]: Fraction(int(value.numerator), int(value.denominator)) for j, value in last.items()}
