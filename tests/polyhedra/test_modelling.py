"""Building polyhedra and combining them, against point clouds."""

import copy
import itertools

import cvxpy
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.spatial import ConvexHull

import polymrf as pm
from polymrf import polyhedra as ph
from polymrf.plot.polyhedra import draw_polyhedron
from tests.random_models import random_case, triangle


def hull_of(points):
    """An extended formulation of the points' hull."""
    simplex = pm.Polyhedron(np.ones((1, len(points))), 1, 1, lower=0)
    return ph.affine_image(simplex, np.transpose(points))


def facets_of(points):
    planes = ConvexHull(points).equations
    return pm.Polyhedron(planes[:, :-1], row_upper=-planes[:, -1])


@pytest.mark.parametrize("seed", range(4))
def test_operations_match_point_clouds(seed):
    rng = np.random.default_rng(seed)
    one, two, matrix = rng.normal(size=(8, 3)), rng.normal(size=(9, 3)) + 0.3, rng.normal(size=(4, 3))
    first, second = hull_of(one), facets_of(two)
    for polyhedron, points in (
        (ph.minkowski_sum(first, second), [a + b for a in one for b in two]),
        (ph.convex_hull(first, second, ph.box([2, 2, -3], [2, 2, -3])), [*one, *two, [2, 2, -3]]),
        (ph.product(first, second), [[*a, *b] for a in one for b in two]),
        (ph.affine_image(second, matrix, [1, 2, 3, 4]), two @ matrix.T + [1, 2, 3, 4]),
        (second.project([2, 0]), two[:, [2, 0]]),
        (ph.intersection(second.project([1, 1])), two[:, [1, 1]]),
    ):
        directions = rng.normal(size=(6, polyhedron.n_visible))
        assert polyhedron.support(directions) == pytest.approx((directions @ np.transpose(points)).max(axis=1))
    probes = rng.normal(size=(40, 3)) / 2
    inside = [max(facets_of(one).violation(probe), second.violation(probe)) == 0 for probe in probes]
    assert ph.intersection(first, second).contains(probes).tolist() == inside


def test_empty_and_unbounded_sets():
    empty, ray = pm.Polyhedron([[1, 0], [1, 0]], [1, -np.inf], [np.inf, 0]), ph.box([0, 0], [np.inf, 0])
    assert (empty.support([1, 0]), empty.contains([0, 0]), ray.support([1, 0])) == (-np.inf, False, np.inf)
    assert ph.convex_hull(empty, ray).support([[0, 1], [1, 0], [-1, 0]]).tolist() == [0, np.inf, 0]
    assert ph.is_empty(ph.convex_hull(empty, empty)) and ph.outline(empty).shape == (0, 2)
    with pytest.raises(pm.InputError, match="unbounded"):
        ph.outline(ray)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_outline_finds_exactly_the_vertices(scale):
    for rng in map(np.random.default_rng, range(10)):
        points = rng.integers(0, 5, (14, 2)) * scale
        expected = points[ConvexHull(points).vertices]
        found = ph.outline(hull_of(points))
        assert np.roll(found, -np.abs(found - expected[0]).sum(axis=1).argmin(), axis=0) == pytest.approx(expected)
    assert len(ph.outline(hull_of([[0, 0], [1, 1], [3, 3]]))) == 2
    assert ph.outline(ph.box([1, 2], [1, 2])).tolist() == [[1, 2]]


def test_a_tiny_polyhedron_is_not_lost_in_tolerances():
    tiny = pm.Polyhedron([[1, 2], [2, 1]], row_upper=3e-15, lower=0)
    assert tiny.support([1, 1]) == pytest.approx(2e-15, rel=1e-12, abs=0) and len(ph.outline(tiny)) == 4
    assert ph.is_empty(ph.intersection(tiny, ph.box([2e-15, 0], [3e-15, 0])))


def test_rows_added_one_by_one_leave_copies_alone():
    grown = pm.Polyhedron()
    snapshots = []
    for step in range(30):
        column = grown.add_variables(upper=step)
        grown.add_rows([column, column, 0], [1, 1, -1], upper=step)
        snapshots.append(copy.copy(grown))
    snapshots[-2].add_rows([0], 7, upper=-1)
    expected = 2 * np.eye(30)
    expected[:, 0] -= 1
    assert (grown.A.toarray() == expected).all() and grown.row_upper.tolist() == list(range(30))
    assert snapshots[-2].A.toarray()[-1, 0] == 7 and (snapshots[9].A.toarray() == expected[:10, :10]).all()


def test_a_budget_on_a_labels_area(tmp_path):
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables((2, 4))
    model.add_unary(x, rng.random((2, 4, 2)) + np.array([2, 0]))
    model.add_pairwise(pm.grid_edges(x), pm.Potts(0.5))
    best = min(
        model.energy(labels) + 0.7 * max(sum(labels) - 3, 0)
        for labels in itertools.product([0, 1], repeat=8)
        if sum(labels) <= 5
    )
    program = pm.local_polytope(model, integer=True)
    overrun = program.add_variables(lower=0, upper=2, cost=0.7, name="over run")
    program.add_rows(np.append(program.variable_columns(x)[..., 1], overrun), [1] * 8 + [-1], upper=3)
    solution = program.solve()
    assert solution.objective == pytest.approx(best) == program.to_cvxpy().solve(solver="HIGHS")
    assert solution.marginals[:, 1].sum() == pytest.approx(3 + solution.x[overrun])
    program.write(tmp_path / "budget.mps")
    again = pm.read_lp(tmp_path / "budget.mps")
    assert again.solve().objective == pytest.approx(best) and f"v{overrun}.over_run" in again.variable_names
    program.integer[:] = False
    relaxed = program.solve()
    assert relaxed.objective - 1e-9 <= relaxed.bound <= best


def test_a_bare_polyhedron_is_exported(tmp_path):
    shape = ph.minkowski_sum(ph.disc(3), ph.disc(2))
    assert set(shape.blocks) == {"x", "x'"}
    shape.write(tmp_path / "shape.mps")
    assert pm.read_lp(tmp_path / "shape.mps").project([0, 1]).support([1, 2]) == pytest.approx(shape.support([1, 2]))


def test_cvxpy_agrees_with_highs():
    for seed in range(25):
        case = random_case(seed)
        program = pm.local_polytope(case.model, integer=seed % 2)
        if np.abs(program.c).max() + abs(program.offset) < 1e3:
            assert program.to_cvxpy().solve(solver="HIGHS") == pytest.approx(program.solve().objective, abs=1e-6)


def test_marginals_are_expressions_to_constrain():
    problem = pm.local_polytope(triangle()).to_cvxpy()
    assert problem.solve() == pytest.approx(0, abs=1e-6)
    assert problem.extended([problem.marginals([0, 1, 2])[:, 1] >= 0.75]).solve() == pytest.approx(1.5)
    assert problem.extended([problem.marginal([1, 0])[1, 0] == 1]).solve() == pytest.approx(1)
    assert problem.marginal(1).value == pytest.approx([0, 1], abs=1e-6)
    disc = ph.disc(4).to_cvxpy()
    assert disc.extended(objective=cvxpy.Maximize(disc.take("x")[0])).solve() == pytest.approx(1.004839, abs=1e-6)
    assert disc.visible.shape == (2,)


def test_drawing_shows_the_projection():
    cube = ph.box([0, 0, 0], [1, 2, 3])
    for source in cube, ph.Polytope.of(cube):
        ax = Figure().subplots()
        assert draw_polyhedron(source, ax, coordinates=(2, 0)) is ax
        assert set(map(tuple, ax.lines[0].get_xydata())) == {(0, 0), (3, 0), (3, 1), (0, 1)}


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p: p.add_rows([0, 99], upper=1), r"columns\[1\] is 99"),
        (lambda p: p.add_rows([0, 1], [1, 2, 3]), "coefficients has shape"),
        (lambda p: p.add_rows([0, 1], lower=np.nan), "NaN"),
        (lambda p: p.add_matrix([[1, 2]]), "has 2 columns"),
        (lambda p: p.add_variables(2, name="x"), "no other block"),
        (lambda p: p.add_variables(2, upper=[1, 2, 3]), "upper has shape"),
        (lambda p: p.add_variables(10**13), "memory"),
        (lambda p: p.constrain([0], p), "2 coordinates"),
        (lambda p: p.support([1, 2, 3]), "2 visible"),
        (lambda p: p.contains([1]), "2 visible"),
        (lambda p: p.to_cvxpy().marginal(0), "relaxation"),
        (lambda p: ph.intersection(p, ph.ball(3)), "equally many"),
        (lambda p: ph.product(pm.local_polytope(triangle(), integer=True)), "integer columns"),
        (lambda p: draw_polyhedron(ph.ball(3)), "pick two"),
    ],
)
def test_misuse_is_named_and_changes_nothing(misuse, message):
    polyhedron = ph.disc(2)
    with pytest.raises(pm.InputError, match=message):
        misuse(polyhedron)
    assert polyhedron.A.shape == (len(polyhedron.row_lower), len(polyhedron.lower)) == (12, 8)


@pytest.mark.parametrize("scale", [1e-6, 1e4, 1e6, 1e8, 1e12])
def test_the_support_of_an_image_scales_with_it(scale):
    rng = np.random.default_rng(0)
    for disc in ph.disc(4), ph.disc(12):
        for matrix in rng.normal(size=(3, 2, 2)):
            directions = rng.normal(size=(10, 2))
            found = ph.affine_image(disc, scale * matrix, scale).support(directions) / scale
            assert found == pytest.approx(disc.support(directions @ matrix) + directions.sum(axis=1), abs=1e-9)


def test_a_rotation_by_a_right_angle_is_taken():
    cos, sin = np.cos(np.pi / 2), np.sin(np.pi / 2)
    turned = ph.affine_image(ph.box([0, 0], [1, 2]), [[cos, -sin], [sin, cos]])
    assert turned.support([[-1, 0], [0, 1]]) == pytest.approx([2, 1])


@pytest.mark.parametrize("query", [ph.outline, ph.is_empty])
def test_queries_refuse_what_is_no_polyhedron(query):
    with pytest.raises(pm.InputError, match="Expected a Polyhedron"):
        query([[0, 1]])


def test_a_faint_cost_counts_along_a_very_long_axis():
    assert ph.box([0, 0], [1, 1e15]).support([1, 1e-15]) == pytest.approx(2)
    assert len(ph.outline(ph.box([0, 0], [1e-12, 1e12]))) == 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ph.box([[0, 0], [0]], 1), "rectangular"),
        (lambda: ph.outline(ph.disc(2), -1), "tolerance"),
        (lambda: ph.outline(ph.disc(2), np.nan), "tolerance"),
        (lambda: ph.Polytope(ph.disc(2)), "Polytope.of"),
        (lambda: ph.Polyhedron(sparse.csr_array([[1j]])), "real numbers"),
    ],
)
def test_awkward_arguments_are_named(call, message):
    with pytest.raises(pm.InputError, match=message):
        call()
