"""A linear program as a three-label model, with the way back."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import highspy
import numpy as np

import gadgets
from gadgets.exact import Exact, power_of_two
from gadgets.lifting import Message, Vector
from polymrf.arrays import finite_array
from polymrf.budget import Budget, TimeLimit
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.model import Model
from polymrf.polyhedra.highs import load, run
from polymrf.polyhedra.rational.magnitudes import log2
from polymrf.polyhedra.rational.standard import Bound, ExactProgram, StandardForm, absolute, dot
from polymrf.reduction.accuracy import TOLERANCE, VERTEX_TOLERANCE, Yardstick
from polymrf.reduction.answers import Decoded, Verification
from polymrf.reduction.construction import Construction, circuit_model
from polymrf.reduction.program import exact_vector
from polymrf.relaxations.local import local_polytope
from polymrf.solvers.core.result import Result
from polymrf.solvers.relax import relax

# Solvers accept errors of 1e-7, about 2^-23, in a signal. These limits are on log2 of what magnifies them.
_HOPELESS_BITS, _DOUBTFUL_BITS = 23, 10
_SAFE_CLASSICAL_BITS = 16
_CHEAP_TRIAL_OBJECTS, _TRIAL_SECONDS = 2000, 600
# Costs up to 2^8 stand well clear of solvers' tolerances, and exp(-cost) still fits a float.
_COST_BITS = 8
_FLOAT_BITS = 1000


class Reduction:
    """An LP as a model whose local-polytope optimum, times `scale` plus `offset`, is the LP's. See `reduce_lp`.

    Attributes
    ----------
    circuit : gadgets.Circuit
        The model's objects and edges.
    costs : dict
        The exact cost of label 0, by object.
    scale, offset : Fraction
        The scale is a power of two, negative for a maximisation.
    depth : int or None
        The classical scaling's d.
    grid : ndarray or None
        In the grid variant, the variable at each cell.
    """

    def __init__(
        self,
        program: ExactProgram,
        scaling: str = "adaptive",
        finite: bool = False,
        planar: bool = False,
        degree3: bool = False,
        grid: bool = False,
    ) -> None:
        self.scaling, self._finite = scaling, finite
        self._form = form = StandardForm(program)
        self._yardstick = Yardstick(form)
        rows, rhs, costs = form.equations.rows, form.equations.rhs, form.equations.costs
        self.depth = None
        if scaling == "classical":
            self._determinant_bits, self.depth = gadgets.classical_exponents(rows, rhs, len(costs))
            encoding = gadgets.encode_classical(rows, rhs, len(costs), self.depth)
            self._cost_exponent = self.depth + min(0, math.floor(max(map(log2, filter(None, costs)), default=0)))
        else:
            encoding = gadgets.encode(rows, rhs, self._yardstick.column_exponents)
            costs = costs if self.expected_status == "optimal" else [0] * len(costs)
            sizes = [log2(cost) + scale for cost, scale in zip(costs, encoding.column_exponents, strict=True) if cost]
            self._cost_exponent = math.ceil(max(sizes, default=_COST_BITS)) - _COST_BITS
        self._construction = Construction.rewired(encoding, planar, degree3, grid)
        self.circuit = self._construction.circuit
        self.costs = self._construction.object_costs(costs, self._cost_exponent)
        self.scale, self.offset = form.sign * power_of_two(self._cost_exponent), Fraction(form.offset)
        shape = self._construction.rewirings[-1].shape if grid else None
        self.grid = None if shape is None else np.arange(self.circuit.n_objects).reshape(shape)

    def __repr__(self) -> str:
        return f"<Reduction: {self.circuit.n_objects:,} objects, {len(self.circuit.edges):,} edges, {self.scaling}>"

    @property
    def expected_status(self) -> str | None:
        """The status that the solve for the adaptive scales found; None for the classical scaling."""
        return None if self.scaling == "classical" else self._yardstick.reference.status

    @cached_property
    def penalty(self) -> Exact | None:
        """The cost of a forbidden label or pair in the finite variant; otherwise None."""
        if not self._finite:
            return None
        if self.scaling == "classical":
            # Hadamard's bound on the dual vertices: each row of the local LP has at most four entries, all ±1.
            n_rows = self.circuit.n_objects + 6 * len(self.circuit.edges)
            return 2**n_rows * sum(map(absolute, self.costs.values())) + 1
        needed: Exact = 0
        if self.costs:
            messages = self._construction.lift_dual(self._yardstick.reference.y, self._cost_exponent)
            needed = gadgets.least_penalty(self.circuit, self.costs, messages)
        return max(math.ceil(2 * needed), 2**_COST_BITS)

    @cached_property
    def model(self) -> Model:
        """The model in floating point. Raises `UnsupportedModelError` where solvers would get it wrong."""
        lost_bits = self._lost_bits()
        if lost_bits > _HOPELESS_BITS:
            raise self._refusal(f"a solver's tolerance of 1e-7 would be magnified about 2^{lost_bits:.0f} times")
        exponents = [abs(self._cost_exponent), *self._construction.encoding.column_exponents, log2(self.offset)]
        if max(exponents) > _FLOAT_BITS:
            raise UnsupportedModelError(
                f"This LP's solution or objective is near 2^±{max(exponents):.0f}, beyond a float."
            )
        model = circuit_model(self.circuit, self.costs, np.inf if self.penalty is None else float(self.penalty))
        doubtful, is_small = lost_bits > _DOUBTFUL_BITS, self.circuit.n_objects <= _CHEAP_TRIAL_OBJECTS
        if (doubtful or (is_small and self.depth is None)) and (fault := self._trial(model, doubtful)):
            raise self._refusal(f"in a trial with HiGHS, {fault}")
        return model

    def rays(self) -> "Reduction":
        """Reduce the ray problem min c.r, Ar = 0, sum(r) <= 1, r >= 0 of the LP's standard form.

        A feasible LP is unbounded exactly if that has a negative optimum.
        """
        return Reduction(self._form.rays(), self.scaling)

    def decode(self, solution: Any, time_limit: float | None = None) -> Decoded:
        """Turn a solution of the model's local LP into the original LP's x, objective and status.

        x and the objective come from the pseudomarginals alone. The status is "unproved" unless they meet
        the LP's constraints and its dual bound to a relative 1e-6. Unboundedness is shown by solving the
        reduced ray problem too, and infeasibility by an exact check of a lifted Farkas vector.

        The scale magnifies the tolerance at which a first-order method stops. So if `relax` converged short of
        a vertex's accuracy, the model's local LP is first solved to a vertex with HiGHS.

        Parameters
        ----------
        solution : Result, MarginalSolution or (n, 3) array_like
            From `relax`, from ``local_polytope(model).solve()``, or the pseudomarginals themselves.
        time_limit : float, optional
            Seconds for that solve and the ray problem.
        """
        budget = TimeLimit(time_limit)
        decoded, worst = self._read(self._polished(solution, budget)), self._form.sign * math.inf
        if decoded.status == "infeasible":
            proof = self.verify()
            if not proof:
                return Decoded("unproved", math.nan, reason=proof.reason)
            return Decoded("infeasible", worst, farkas=_floats(proof.y or [], normalize=True))
        if decoded.status == "unbounded":
            # Any ray will do, and holding the columns that the reference ray leaves at 0 shrinks the model.
            upper: list[Bound] = [None if value else 0 for value in self._yardstick.reference.ray or []]
            rays = Reduction(replace(self._form.rays(), upper=upper))
            best = rays.decode(relax(rays.model, method="highs", time_limit=budget.remaining))
            if best.status != "optimal" or best.x is None or best.objective >= 0:
                return replace(decoded, status="unproved", reason=f"the ray problem showed no ray: {best.reason}")
            ray = self._form.recover(list(map(Fraction, best.x)), direction=True)
            return replace(decoded, objective=-worst, ray=self._visible(ray))
        return decoded

    def lift_primal(self, x: Any) -> list[Vector]:
        """Return the exact pseudomarginals, three an object, that stand for a point of the LP."""
        x = exact_vector(x, "x", len(self._form.program.costs))
        return self._construction.lift_primal(self._form.lift_primal(x))

    def lift_dual(self, y: Any, farkas: bool = False) -> list[Message]:
        """Return the exact messages, one an edge, that stand for multipliers of the LP's rows.

        The reduced costs are ``c - y @ A``, with c = 0 for a `farkas` vector.
        """
        y = exact_vector(y, "y", len(self._form.program.rows))
        return self._construction.lift_dual(self._form.lift_dual(y, farkas), self._cost_exponent)

    def verify(self, x: Any = None, y: Any = None, farkas: Any = None) -> Verification:
        """Lift a primal and a dual solution, or a Farkas vector, into the model and check them in rationals.

        Whatever is left out is found by solving the LP exactly. Floats mean their shortest decimal forms,
        so a solver's rounded solution does not pass.
        """
        form = self._form
        if farkas is not None:
            return self._verify_infeasible(form.lift_dual(exact_vector(farkas, "farkas", len(form.program.rows)), True))
        if x is None or y is None:
            reference = self._yardstick.reference
            reference = replace(reference, vertex=reference.vertex.exact())
            if reference.status == "infeasible":
                return self._verify_infeasible(reference.y)
        x = form.recover(reference.z) if x is None else exact_vector(x, "x", len(form.program.costs))
        z = form.lift_primal(x)
        point = self._construction.lift_primal(z)
        if form.recover(z) != x or min(z, default=0) < 0 or any(form.equations.residuals(z)):
            return Verification("unproved", x=x, reason="x breaks a constraint of the LP")
        if violation := gadgets.find_violation(self.circuit, point):
            return Verification("unproved", x=x, reason=f"x lies outside the model's scales: {violation}")
        if y is None and reference.status == "unbounded":
            ray = self.rays().verify()
            if ray and ray.objective is not None and ray.objective < 0:
                return Verification("unbounded", x=x)
            return Verification("unproved", x=x, reason="the ray problem showed no ray")
        prices = reference.y if y is None else form.lift_dual(exact_vector(y, "y", len(form.program.rows)))
        return self._verify_optimal(x, point, prices)

    def _verify_optimal(self, x: list[Exact], point: list[Vector], prices: list[Exact]) -> Verification:
        objective = self.scale * sum(cost * point[u][0] for u, cost in self.costs.items()) + self.offset
        found = Verification("unproved", objective, x=x, y=self._form.recover_dual(prices))
        # Without this the bound would hold only for points within the model's scales.
        if min(self._form.equations.reduced_costs(prices), default=0) < 0:
            return replace(found, reason="y gives a reduced cost of the wrong sign")
        messages = self._construction.lift_dual(prices, self._cost_exponent)
        bound = self.scale * gadgets.lower_bound(self.circuit, self.costs, messages, self.penalty) + self.offset
        if bound != objective:
            return replace(found, bound=bound, reason="the bound from y does not meet the value of x")
        return replace(found, status="optimal", bound=bound)

    def _verify_infeasible(self, prices: list[Exact]) -> Verification:
        y = self._form.recover_dual(prices, farkas=True)
        if min(self._form.equations.without_costs().reduced_costs(prices), default=0) < 0:
            return Verification("unproved", y=y, reason="the Farkas vector gives a reduced cost of the wrong sign")
        if gadgets.lower_bound(self.circuit, {}, self._construction.lift_dual(prices)) <= 0:
            return Verification("unproved", y=y, reason="the Farkas vector's bound is not positive")
        return Verification("infeasible", y=y)

    def _polished(self, solution: Any, budget: Budget) -> Any:
        if not isinstance(solution, Result) or solution.stopped_by != "converged" or solution.stage == "highs":
            return solution
        if self._read(solution, VERTEX_TOLERANCE).status != "unproved":
            return solution
        vertex = relax(self.model, method="highs", time_limit=budget.remaining)
        return vertex if vertex.stopped_by == "converged" else solution

    def _read(self, solution: Any, tolerance: Fraction = TOLERANCE) -> Decoded:
        """Decode, and hold the answer against the reference solution. Proofs of a status are left to `decode`."""
        status, marginals = self._yardstick.reference.status, _marginals(solution)
        # No point of finite cost can be dearer than all the positive costs together.
        if (
            getattr(solution, "bound", 0) > sum(cost for cost in self.costs.values() if cost > 0)
            and status == "infeasible"
        ):
            return Decoded("infeasible", math.nan)
        if marginals is None:
            return Decoded("unproved", math.nan, reason="the solver returned no pseudomarginals")
        if marginals.shape != (self.circuit.n_objects, 3) and (marginals.size or self.circuit.n_objects):
            raise InputError(
                f"This model has pseudomarginals of shape ({self.circuit.n_objects}, 3), not {marginals.shape}."
            )
        signals = np.maximum(marginals.reshape(-1, 3)[self._construction.column_objects, 0], 0)
        z = self._construction.columns_of(list(map(Fraction, signals.tolist())))
        x, program, fault = self._form.recover(z), self._form.program, self._yardstick.find_fault(z, tolerance)
        objective = float(dot(program.costs, x) + program.offset)
        return Decoded("unproved" if fault else status, objective, self._visible(x), reason=fault)

    def _trial(self, model: Model, must_finish: bool) -> str | None:
        """Solve the model as a user would, with HiGHS's own tolerances, and describe any wrong answer."""
        program = local_polytope(model)
        highs = load(program, program.c, threads=1)
        run(highs, Budget(_TRIAL_SECONDS))
        status, infeasible = highs.getModelStatus(), self._yardstick.reference.status == "infeasible"
        if status == highspy.HighsModelStatus.kInfeasible:
            return None if infeasible else "it passed for infeasible"
        if status != highspy.HighsModelStatus.kOptimal:
            return "there was no answer" if must_finish and program.n_columns else None
        if infeasible and self._finite and highs.getObjectiveValue() > TOLERANCE:
            return None
        return self._read(np.reshape(highs.getSolution().col_value[: 3 * model.n_variables], (-1, 3))).reason

    def _visible(self, x: list[Exact]) -> np.ndarray:
        columns = self._form.program.visible
        return _floats(x) if columns is None else _floats([*x, 0])[columns]

    def _lost_bits(self) -> float:
        encoding = self._construction.encoding
        if self.depth is None:
            return self._yardstick.lost_bits(encoding.row_exponents, encoding.column_exponents)
        if self.penalty is not None:
            return log2(self.penalty)
        # Every nonzero signal at a vertex is at least 2^-(depth + determinant bits).
        if self.depth + self._determinant_bits <= _SAFE_CLASSICAL_BITS:
            return 0
        return max(self.depth, _DOUBTFUL_BITS + 1)

    def _refusal(self, cause: str) -> UnsupportedModelError:
        if self.expected_status == "infeasible":
            why = "The LP is infeasible, but by so little that rounding hides it; its data may have been rounded too."
        elif self.depth is None:
            why = "The LP's answer rests on terms of very different sizes, which no scaling evens out."
        else:
            why = f"The classical scale is 2^-{self.depth}, and the default scaling avoids it."
        return UnsupportedModelError(
            f"The reduced model cannot be solved reliably in floating point: {cause}. {why} "
            "From Python, the reduction's circuit and verify() still work, in exact arithmetic."
        )


def _marginals(solution: Any) -> np.ndarray | None:
    if not hasattr(solution, "bound"):
        return finite_array(solution, "pseudomarginals")
    if getattr(solution, "x", True) is None or solution.marginals is None:
        return None
    return np.asarray(solution.marginals)


def _floats(values: list[Exact], normalize: bool = False) -> np.ndarray:
    largest = max(map(absolute, values), default=0) if normalize else 0
    return np.array([float(Fraction(value) / (largest or 1)) for value in values])
