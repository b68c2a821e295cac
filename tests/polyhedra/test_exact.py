"""Exact enumeration, against Qhull and published counts."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import polymrf as pm
from polymrf import polyhedra as ph
from polymrf.relaxations.local import marginal_polytope
from tests.random_models import triangle


def test_the_triangles_fractional_vertices_go_at_level_3():
    program, marginal = pm.local_polytope(triangle()), marginal_polytope(triangle())
    local = ph.Polytope.of(program)
    assert (len(local.vertices), len(local.fractional_vertices), local.dimension, len(local.facets)) == (12, 4, 6, 12)
    assert sorted(set(local.vertices) - set(local.fractional_vertices)) == marginal.vertices
    assert all(vertex[:6] == (Fraction(1, 2),) * 6 for vertex in local.fractional_vertices)
    assert not any(map(marginal.contains, local.fractional_vertices))
    level3 = ph.Polytope.of(pm.sherali_adams(triangle(), 3))
    assert level3.fractional_vertices == [] and level3.project(range(18)).vertices == marginal.vertices
    # At least one pair agrees.
    assert (local.classify(-program.c, -1), marginal.classify(-program.c, -1)) == ("invalid", "facet")


@pytest.mark.parametrize(("n", "facets"), [(2, 4), (3, 16), (4, 56), (5, 368)])
def test_facets_of_the_boolean_quadric_polytope(n, facets):
    model = pm.Model()
    model.add_pairwise(list(itertools.combinations(model.add_variables(n), 2)), pm.Potts())
    polytope = marginal_polytope(model)
    assert (polytope.dimension, len(polytope.facets)) == (n * (n + 1) // 2, facets)


def test_forbidden_labellings_are_left_out():
    assert marginal_polytope(triangle(agree=np.inf)).dimension == -1
    assert ph.Polytope.of(pm.local_polytope(triangle(agree=np.inf))).dimension == 0
    assert len(marginal_polytope(triangle(disagree=np.inf)).vertices) == 2


@pytest.mark.parametrize("seed", range(20))
def test_degenerate_hulls_match_qhull_and_round_trip(seed):
    points = np.random.default_rng(seed).integers(-2, 3, (25, 2 + seed % 4))
    polytope, hull = ph.Polytope(points), ConvexHull(points)
    assert len(polytope.facets) == len(np.unique(hull.equations.round(9) + 0.0, axis=0))
    distinct = np.unique(points, axis=0)
    for place, point in enumerate(distinct):
        others = np.delete(distinct, place, axis=0)
        inside = pm.LinearProgram(np.vstack([others.T, np.ones(len(others))]), [*point, 1], [*point, 1], 0).solve()
        assert (tuple(point) in polytope.vertices) == (inside.status == "infeasible")
    assert ph.Polytope.of(polytope.to_polyhedron()).vertices == polytope.vertices
    assert {polytope.classify(*facet) for facet in polytope.facets} == {"facet"}


def test_unbounded_auxiliary_columns_are_eliminated():
    shadow = pm.Polyhedron([[1, -1, 0], [1, 0, 0]], row_upper=[0, 1 / 3], lower=[0.1, 0, -np.inf], visible=[0])
    assert ph.Polytope.of(shadow).vertices == [(Fraction(1, 10),), (Fraction(1, 3),)]
    with pytest.raises(pm.InputError, match="unbounded"):
        ph.Polytope.of(shadow.project([1]))


def test_flat_and_empty_polytopes():
    segment = ph.Polytope.of(ph.convex_hull(ph.box([0, 1], [0, 1]), ph.box([2, 3], [2, 3])))
    assert (segment.dimension, len(segment.equations), len(segment.facets)) == (1, 1, 2)
    assert [segment.classify(*row) for row in (([1, -1], -1), ([0, 1], 3), ([0, 1], 4))] == ["face", "facet", "valid"]
    assert segment.contains([1, 2]) and not segment.contains([1, 2 + 1e-15])
    empty = ph.Polytope.of(pm.Polyhedron([[1, 1]], row_upper=-1, lower=0))
    assert (empty.vertices, empty.facets, empty.dimension, empty.classify([1, 0], -9)) == ([], [], -1, "valid")
    assert not empty.contains([0, 0]) and ph.is_empty(empty.to_polyhedron())


def test_large_jobs_are_refused():
    model = pm.Model()
    model.add_variables(40)
    for job in (
        lambda: marginal_polytope(model),
        lambda: ph.Polytope.of(ph.ball(100)),
        lambda: ph.Polytope.of(pm.local_polytope(model)),
    ):
        with pytest.raises(pm.TooLargeError):
            job()
