"""LPs go through the reduced model and come back with their own answer."""

from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import gadgets
import polymrf as pm
from polymrf.reduction import reduce_polytope
from tests.shared_data import DATA, expected, needs_data

EXAMPLE = {"c": [2, -5, 1], "A_eq": [[1, 2, 2], [1, -3, 0]], "b_eq": [3, 1]}
X, Y = [Fraction(11, 5), Fraction(2, 5), 0], [Fraction(1, 5), Fraction(9, 5)]
VARIANTS = [
    {},
    {"finite": True},
    {"planar": True},
    {"degree3": True},
    {"planar": True, "degree3": True},
    {"grid": True},
]


def round_trip(*arguments, **options):
    reduction = pm.reduce_lp(*arguments, **options)
    return reduction.decode(pm.relax(reduction.model))


@pytest.mark.parametrize(
    "variant",
    [*VARIANTS, {"grid": True, "finite": True}, {"scaling": "classical"}, {"scaling": "classical", "grid": True}],
    ids=str,
)
def test_worked_example(variant):
    reduction = pm.reduce_lp(**EXAMPLE, **variant)
    model, result = reduction.model, pm.relax(reduction.model)
    answer = reduction.decode(result)
    assert (answer.status, answer.objective) == ("optimal", pytest.approx(2.4))
    assert answer.x == pytest.approx([2.2, 0.4, 0], abs=1e-8)
    assert reduction.scale * result.bound + reduction.offset == pytest.approx(2.4)
    proof = reduction.verify(X, Y)
    assert (proof.status, proof.objective, proof.bound) == ("optimal", Fraction(12, 5), Fraction(12, 5))
    assert set(model.n_labels) == {3}

    program = pm.local_polytope(model)
    graph = nx.Graph(program.variables[model.n_variables :].reshape(-1, 2).tolist())
    assert graph.number_of_edges() == len(reduction.circuit.edges)
    assert (program.upper > 0).all() == ("finite" in variant)
    if variant.keys() & {"planar", "grid"}:
        assert nx.is_planar(graph)
    if variant.keys() & {"degree3", "grid"}:
        assert max(degree for _, degree in graph.degree) == 3
    if "grid" in variant:
        assert {frozenset(edge) for edge in graph.edges} <= set(map(frozenset, pm.grid_edges(reduction.grid).tolist()))


def test_a_loose_first_order_solution_is_polished_but_a_stopped_one_is_not():
    reduction = pm.reduce_lp(**EXAMPLE, finite=True)
    loose = pm.relax(reduction.model, method="pdhg", tolerance=1e-2)
    assert reduction.decode(loose.marginals).status == "unproved"
    assert reduction.decode(loose).x == pytest.approx([2.2, 0.4, 0], abs=1e-10)
    assert reduction.decode(loose, time_limit=0).status == "unproved"
    assert reduction.decode(pm.relax(reduction.model, max_iterations=1)).status == "unproved"


def test_classical_example_has_the_published_size_and_solves_nothing(monkeypatch):
    monkeypatch.setattr("highspy.Highs", None)
    reduction = pm.reduce_lp(**EXAMPLE, scaling="classical")
    assert (reduction.depth, reduction.model.n_variables, len(reduction.circuit.edges)) == (9, 49, 63)
    assert reduction.verify(X, Y).objective / reduction.scale == Fraction(3, 640)


def test_classical_finite_weights_are_exact_only():
    reduction = pm.reduce_lp(**EXAMPLE, scaling="classical", finite=True)
    assert reduction.verify(X, Y).status == "optimal"
    with pytest.raises(pm.UnsupportedModelError, match="floating point"):
        _ = reduction.model


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        ([2.2, 0.4000000001, 0], Y, "breaks a constraint"),
        ([1, 0, 1], Y, "does not meet"),
        (X, [1, 1.8], "wrong sign"),
        (X, [0, 1.8], "does not meet"),
    ],
)
def test_wrong_solutions_do_not_verify(x, y, reason):
    proof = pm.reduce_lp(**EXAMPLE, scaling="classical").verify(x, y)
    assert not proof and reason in proof.reason


def test_wrong_marginals_are_not_called_optimal():
    reduction = pm.reduce_lp(**EXAMPLE, scaling="classical")
    assert reduction.decode(reduction.lift_primal(X)).status == "optimal"
    assert "optimum" in reduction.decode(reduction.lift_primal([1, 0, 1])).reason
    assert "constraint" in reduction.decode(reduction.lift_primal([1.2, 0, 0])).reason
    with pytest.raises(pm.InputError, match="shape"):
        reduction.decode(np.ones((4, 3)))


def random_program(seed):
    """Small decimals around a point where many constraints are tight, so most optima are degenerate."""
    rng = np.random.default_rng(seed)
    m, n = rng.integers(1, 5), rng.integers(1, 6)
    tenths = rng.integers(-25, 26, (m, n)) * (rng.random((m, n)) < 0.7)
    tenths[-1] = tenths[0] if seed % 3 == 0 else tenths[-1]
    point = rng.integers(-2, 4, n) * (rng.random(n) < 0.6)
    activity = tenths @ point + (rng.random(m) < 0.35) * rng.integers(-60, 60, m)

    def limits(middle, sign):
        return np.where(rng.random(len(middle)) < 0.7, middle + sign * rng.integers(0, 2, len(middle)), sign * np.inf)

    sides = limits(activity, -1) / 10, limits(activity, 1) / 10, limits(point, -1), limits(point, 1)
    return pm.LinearProgram(tenths / 10, *sides, c=rng.integers(-9, 10, n) / 4, offset=1.5, maximize=seed % 2 == 1)


@pytest.mark.parametrize("seed", range(36))
def test_random_programs_round_trip(seed):
    program = random_program(seed)
    truth, sign = program.solve(presolve="off"), -1 if program.maximize else 1
    reduction = pm.reduce_lp(program, **VARIANTS[seed // 2 % 4 if seed < 16 else 0])
    answer, proof = reduction.decode(pm.relax(reduction.model)), reduction.verify()
    assert answer.status == proof.status == truth.status
    assert answer.objective == pytest.approx(truth.objective)
    classical = pm.reduce_lp(program, scaling="classical")
    assert (classical.verify().status, classical.verify().objective) == (truth.status, proof.objective)
    if truth.status == "infeasible":
        assert classical.verify(farkas=proof.y).status == "infeasible"
        return
    assert program.violation(answer.x) < 1e-7
    if truth.status == "optimal":
        assert classical.verify(proof.x, proof.y).bound == proof.objective
    else:
        assert program.violation(answer.x + 100 * answer.ray) < 1e-6 and sign * program.c @ answer.ray < 0


def test_random_programs_have_every_status():
    statuses = [random_program(seed).solve().status for seed in range(36)]
    assert min(map(statuses.count, ["optimal", "infeasible", "unbounded"])) >= 4


@pytest.mark.parametrize("scaling", ["adaptive", "classical"])
@pytest.mark.parametrize(
    ("program", "status", "objective"),
    [
        ({"c": [-1, 0], "A_eq": [[1, -7]], "b_eq": [0], "bounds": [(0, None), (0, 1)]}, "optimal", -7),
        ({"c": [1, -1], "A_eq": [[1, -1]], "b_eq": [2]}, "optimal", 2),
        ({"c": [1, 0], "A_eq": [[1, -1]], "b_eq": [2], "maximize": True}, "unbounded", np.inf),
        ({"c": [-1, -1], "A_eq": [[1, -1], [1, -1]], "b_eq": [1, 2]}, "infeasible", np.inf),
        ({"c": [1], "bounds": (2, 1)}, "infeasible", np.inf),
        ({"c": [1], "A_eq": [[0]], "b_eq": [1]}, "infeasible", np.inf),
        ({"c": [3], "bounds": (2, 2), "offset": 1}, "optimal", 7),
        ({"c": [1], "bounds": (None, None)}, "unbounded", -np.inf),
    ],
    ids=str,
)
def test_statuses(program, status, objective, scaling):
    answer = round_trip(**program, scaling=scaling)
    assert (answer.status, answer.objective) == (status, pytest.approx(objective))


@pytest.mark.parametrize("factor", [1e-30, 1e-9, 1e12])
def test_scales_change_nothing(factor):
    answer = round_trip(**EXAMPLE | {"c": np.multiply(EXAMPLE["c"], factor)}, offset=0)
    assert (answer.status, answer.objective / factor) == ("optimal", pytest.approx(2.4))
    answer = round_trip(**EXAMPLE | {"b_eq": np.multiply(EXAMPLE["b_eq"], factor)})
    assert (answer.status, answer.objective / factor) == ("optimal", pytest.approx(2.4))


def test_far_bounds_cost_no_digits():
    answer = round_trip([1, 1], A_ub=[[-3, 0], [0, -7]], b_ub=[-1e-3, 1e-3], bounds=(-1e12, 1e12))
    assert answer.x == pytest.approx([1e-3 / 3, -1e-3 / 7], rel=1e-9)
    assert pm.reduce_lp([-1], A_ub=[[3]], b_ub=[1], bounds=(0, 1e12)).verify().objective == Fraction(-1, 3)


def test_long_decimals():
    rng = np.random.default_rng(0)
    program = {"c": -rng.random(3), "A_ub": rng.random((3, 3)), "b_ub": rng.random(3)}
    assert round_trip(**program).objective == pytest.approx(linprog(**program).fun, rel=1e-8)


@pytest.mark.parametrize(
    ("program", "status", "objective"),
    [
        ({"c": [1], "A_eq": [[1], [1]], "b_eq": [1, 1.000000001]}, "infeasible", None),
        ({"c": [0, 1], "A_eq": [[1, 1], [1, 1.0000002]], "b_eq": [1, 1.0000001]}, "optimal", 0.5),
        ({"c": [1, -1], "A_ub": [[-1, 1]], "b_ub": [-1], "A_eq": [[0, 1]], "b_eq": [1e10]}, "optimal", 1),
    ],
)
def test_what_floating_point_would_get_wrong_is_refused_but_verifies(program, status, objective):
    reduction = pm.reduce_lp(**program)
    with pytest.raises(pm.UnsupportedModelError, match="floating point"):
        _ = reduction.model
    proof = reduction.verify()
    assert (proof.status, proof.objective) == (status, objective)


def test_an_lp_with_no_reference_solution_is_refused():
    with pytest.raises(pm.UnsupportedModelError, match="floating point"):
        _ = pm.reduce_lp([0, 1], A_eq=[[1, 1], [1, 1 + 2e-15]], b_eq=[1, 1 + 1e-15]).model


def test_numbers_are_exact():
    assert pm.reduce_lp([1], A_eq=[[0.1]], b_eq=[0.3]).verify().x == [3]
    assert pm.reduce_lp([1], A_eq=sparse.csr_array(np.float32([[0.1]])), b_eq=[Fraction(1, 3)]).verify().x == [
        Fraction(10, 3)
    ]
    assert pm.reduce_lp([1], A_eq=[[1.0]], b_eq=[10**30 + 1]).verify().objective == 10**30 + 1


def test_cvxpy():
    import cvxpy as cp

    table, t = cp.Variable((2, 2), nonneg=True), cp.Variable(bounds=[-3, 5])
    goal = cp.Maximize(10 + t - cp.sum(cp.abs(table - np.array([[1, 2], [3, -4]]))))
    problem = cp.Problem(goal, [t <= 0.5 * table[0, 1]])
    answer = round_trip(problem)
    assert (answer.status, answer.objective) == ("optimal", pytest.approx(7))
    values = {table.id: [1, 2, 3, 0], t.id: [1]}
    assert answer.x == pytest.approx(np.concatenate([values[variable.id] for variable in problem.variables()]))
    with pytest.raises(pm.UnsupportedModelError, match="quadratic"):
        pm.reduce_lp(cp.Problem(cp.Minimize(t**2)))
    with pytest.raises(pm.UnsupportedModelError, match="integer"):
        pm.reduce_lp(cp.Problem(cp.Minimize(cp.Variable(boolean=True))))
    with pytest.raises(pm.UnsupportedModelError, match="not one"):
        pm.reduce_lp(cp.Problem(cp.Minimize(t), [cp.norm(table[0]) <= t]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"c": [1, np.nan]}, "c must hold finite"),
        ({"c": [1], "A_eq": [["1"]], "b_eq": [1]}, "A_eq must hold finite"),
        ({"c": [1, 2], "A_eq": [[1], [1, 2]], "b_eq": [1, 1]}, "2 columns"),
        ({"c": [1], "A_ub": [[1]]}, "together"),
        ({"c": [1], "A_ub": [[1]], "b_ub": [1, 2]}, "length 1"),
        ({"c": [1], "bounds": [1, 2, 3]}, "bounds"),
        ({"c": [1], "scaling": "fast"}, "scaling"),
        ({}, "either"),
        ({"source": pm.LinearProgram([[1]], integer=True)}, "column 0 is integer"),
        ({"source": pm.LinearProgram([[1]]), "maximize": True}, "arrays only"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.reduce_lp(**arguments)


@pytest.mark.parametrize("variant", [{}, {"planar": True}], ids=str)
def test_polytope_is_the_projection_of_a_face(variant):
    corners = [(-1, 0), (2, -1.5), (3, 1), (0, 2)]
    polygon = pm.Polyhedron([[-1, -2], [2.5, -1], [1, 3], [-2, 1]], row_upper=[1, 6.5, 6, 2])
    face = reduce_polytope(polygon, **variant)
    for corner in corners:
        point = face.lift(corner)
        assert gadgets.find_violation(face.circuit, point) is None
        assert face.project(point) == pytest.approx(corner)
    program = pm.local_polytope(face.model)
    for normal, side in zip(polygon.A.toarray(), polygon.row_upper, strict=True):
        program.c[3 * face.variables] = -normal * face.scales
        assert normal @ face.project(program.solve().marginals) == pytest.approx(side)


def test_only_polytopes_have_faces():
    with pytest.raises(pm.UnsupportedModelError, match="unbounded in column 0"):
        reduce_polytope(pm.Polyhedron([[1, -1]], 0, 0, lower=0))


QUICK = {"afiro", "sc50a", "sc50b", "sc105", "galenet", "ex72a"}


@pytest.mark.parametrize(
    "row", [row for row in expected("netlib/") if row["file"][7:-4] in QUICK], ids=lambda row: row["file"]
)
def test_netlib(row):
    answer = round_trip(DATA / row["file"])
    assert answer.status == ("infeasible" if row["optimum"] == "inf" else "optimal")
    assert answer.objective == pytest.approx(float(row["optimum"]), rel=1e-8)


@needs_data
def test_afiro_at_the_classical_scale_verifies_but_is_not_for_floats():
    reduction = pm.reduce_lp(DATA / "netlib/afiro.mps", scaling="classical")
    proof = reduction.verify()
    assert (proof.status, proof.objective, proof.bound) == ("optimal", Fraction(-406659, 875), Fraction(-406659, 875))
    with pytest.raises(pm.UnsupportedModelError, match=rf"2\^-{reduction.depth}"):
        _ = reduction.model
