"""A reference solution of the original LP: it sets the default scales, and is the source of exact certificates.

HiGHS alone would call x = 1, x = 1 + 1e-9 feasible. So it solves again for the magnified exact residuals
(the iterative refinement of Gleixner, Steffy and Wolter) until they are far below anything in the data.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import highspy
import numpy as np
from scipy import sparse

from gadgets.exact import Exact, power_of_two
from polymrf.errors import UnsupportedModelError
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.highs import load
from polymrf.reduction.magnitudes import Magnitudes, log2, scaled_float
from polymrf.reduction.standard import Equations, StandardForm, absolute, dot

_MOST_ROUNDS = 40
_BITS_A_ROUND = 36  # the most that a round's magnification exceeds the last one's by
_MOST_MAGNIFICATION_BITS, _LARGEST_UNMAGNIFIED = 600, 1e100  # their product still fits a float
# The residuals must fall this many bits below 1, and further by the length of the LP's own numbers, up to a limit.
_GOAL_BITS, _MOST_EXTRA_GOAL_BITS = 100, 400
_NOISE_BITS = 30  # a value this close to the residuals is a zero
_RAY_GAIN = power_of_two(-70)  # a ray that gains a smaller share of its terms' size may be rounding
_LARGEST_COST_BITS = 30
# What HiGHS can hold. The exact residuals make up for whatever is cut off.
_SMALLEST_ENTRY, _LARGEST_ENTRY, _LARGEST_COST, _LARGEST_SIDE = 1e-12, 1e14, 1e15, 1e18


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
    return dot(costs, vertex.z) < -dot([absolute(cost) for cost in costs], vertex.z) * _RAY_GAIN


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


@dataclass
class _FixedPoint:
    """The exact numbers numerators / 2^bits. Sums of integers are many times cheaper than sums of fractions."""

    numerators: list[int]
    bits: int = 0

    def add(self, steps: list[float], exponents: list[int]) -> None:
        """Add step * 2^exponent to each number, taking on as many bits as that needs."""
        ratios = [step.as_integer_ratio() for step in steps]
        places = [bottom.bit_length() - 1 - exponent for (_, bottom), exponent in zip(ratios, exponents, strict=True)]
        bits = max([self.bits, *places])
        self.numerators = [
            (numerator << bits - self.bits) + (top << bits - place)
            for numerator, (top, _), place in zip(self.numerators, ratios, places, strict=True)
        ]
        self.bits = bits

    def fractions(self, noise_exponents: list[int]) -> list[Exact]:
        """Return the numbers, with zero for each that is below 2 to its noise exponent."""
        return [
            0 if log2(numerator) - self.bits < noise else Fraction(numerator, 1 << self.bits)
            for numerator, noise in zip(self.numerators, noise_exponents, strict=True)
        ]


class _Refiner:
    """An equilibrated copy of the LP in HiGHS, and exact iterates z and y."""

    def __init__(self, equations: Equations, presolve: str) -> None:
        magnitudes = Magnitudes.of(equations)
        self.equations = equations
        self.row_exponents, self.column_exponents = magnitudes.equilibrate()
        costs = (magnitudes.costs + self.column_exponents)[np.isfinite(magnitudes.costs)]
        self.cost_exponent = round(max(np.median(costs), costs.max() - _LARGEST_COST_BITS)) if costs.size else 0
        longest = max(magnitudes.entries.max(initial=0), magnitudes.rhs.max(initial=0))
        spread = np.ptp(costs) if costs.size else 0
        self.goal_bits = _GOAL_BITS + math.ceil(min(longest + spread, _MOST_EXTRA_GOAL_BITS))
        self.z, self.y = _FixedPoint([0] * len(equations.costs)), _FixedPoint([0] * len(equations.rhs))
        self.basic = np.zeros(len(equations.costs), bool)
        self.highs = self._load(magnitudes, presolve)

    def run(self) -> Vertex | None:
        """Return the optimal vertex; None if HiGHS finds none."""
        primal_bits = dual_bits = 0
        for attempt in range(_MOST_ROUNDS):
            residuals, reduced, values = self._errors()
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

    def _errors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return b - Az, c - A'y and z in the equilibrated scales, computed exactly and then rounded."""
        equations, z, y = self.equations, self.z, self.y
        residuals = replace(equations, rhs=[constant << z.bits for constant in equations.rhs]).residuals(z.numerators)
        # The costs may be fractions, so they join last and the long sums stay in integers.
        priced = equations.without_costs().reduced_costs(y.numerators)
        reduced = [cost * (1 << y.bits) + rest for cost, rest in zip(equations.costs, priced, strict=True)]
        return (
            _scaled(residuals, [-exponent - z.bits for exponent in self.row_exponents]),
            _scaled(reduced, [exponent - self.cost_exponent - y.bits for exponent in self.column_exponents]),
            _scaled(z.numerators, [-exponent - z.bits for exponent in self.column_exponents]),
        )

    def _load(self, magnitudes: Magnitudes, presolve: str) -> highspy.Highs:
        entries = np.array(
            [
                scaled_float(value, self.column_exponents[column] - exponent)
                for row, exponent in zip(self.equations.rows, self.row_exponents, strict=True)
                for column, value in row.items()
            ]
        )
        entries = np.clip(entries, -_LARGEST_ENTRY, _LARGEST_ENTRY) * (np.abs(entries) > _SMALLEST_ENTRY)
        shape = len(self.row_exponents), len(self.column_exponents)
        matrix = sparse.coo_array((entries, (magnitudes.row, magnitudes.column)), shape=shape)
        program = LinearProgram(matrix, 0, 0, lower=0)
        return load(program, program.c, presolve=presolve, infinite_bound=1e20)

    def _correct(
        self, residuals: np.ndarray, reduced: np.ndarray, values: np.ndarray, primal_bits: int, dual_bits: int
    ) -> bool:
        """Solve for the magnified errors, and add the result to z and y."""
        highs, columns = self.highs, np.arange(len(values))
        sides = np.clip(np.ldexp(residuals, primal_bits), -_LARGEST_SIDE, _LARGEST_SIDE)
        highs.changeRowsBounds(len(sides), np.arange(len(sides)), sides, sides)
        highs.changeColsBounds(len(columns), columns, -np.ldexp(values, primal_bits), np.full(len(columns), np.inf))
        costs = np.clip(np.ldexp(reduced, dual_bits), -_LARGEST_COST, _LARGEST_COST)
        highs.changeColsCost(len(columns), columns, costs)
        highs.run()
        # HiGHS says "unknown" of an optimal basis whose two objectives differ by rounding. The residuals decide.
        usable = (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kUnknown)
        solution, basis = highs.getSolution(), highs.getBasis()
        if highs.getModelStatus() not in usable or not (basis.valid and solution.value_valid and solution.dual_valid):
            return False
        self.basic = np.array([status == highspy.HighsBasisStatus.kBasic for status in basis.col_status])
        self.z.add(solution.col_value, [exponent - primal_bits for exponent in self.column_exponents])
        for column in np.flatnonzero(~self.basic).tolist():
            self.z.numerators[column] = 0
        self.y.add(solution.row_dual, [self.cost_exponent - exponent - dual_bits for exponent in self.row_exponents])
        return True

    def _vertex(self) -> Vertex:
        noise = _NOISE_BITS - self.goal_bits
        statuses = self.highs.getBasis().row_status
        return Vertex(
            self.equations,
            self.z.fractions([noise + exponent for exponent in self.column_exponents]),
            self.y.fractions([noise + self.cost_exponent - exponent for exponent in self.row_exponents]),
            np.flatnonzero(self.basic).tolist(),
            [i for i, status in enumerate(statuses) if status != highspy.HighsBasisStatus.kBasic],
        )


def _scaled(values: Sequence[Exact], exponents: list[int]) -> np.ndarray:
    floats = [scaled_float(value, exponent) for value, exponent in zip(values, exponents, strict=True)]
    return np.clip(floats, -_LARGEST_UNMAGNIFIED, _LARGEST_UNMAGNIFIED)


def _magnification(error: float, bits_before: int) -> int:
    """Return the power of two that brings an error near 1, within the limits."""
    wanted = -math.frexp(error)[1] if error else _MOST_MAGNIFICATION_BITS
    return max(0, min(wanted, bits_before + _BITS_A_ROUND, _MOST_MAGNIFICATION_BITS))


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
