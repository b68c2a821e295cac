import itertools

import numpy as np
import pytest

import polymrf as pm
from polymrf.graphs.chordal import cliques, elimination_bags
from polymrf.relaxations.sherali_adams import sherali_adams_size
from tests.random_models import random_case, triangle
from tests.relaxations.checker import naive_level
from tests.relaxations.frustrated import frustrated_case, quadratic, spin_glass


def value(model, k, clusters="all", integer=False):
    return pm.sherali_adams(model, k, clusters, integer).solve().objective


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_levels_match_their_definition(k):
    for seed in range(3):
        case = frustrated_case(seed, 5, labels=(1, 2, 2, 3), forbidden=0.05 * seed, arities=(3, 3, 4, 5)[seed:])
        assert value(case.model, k) == pytest.approx(naive_level(case, k), abs=1e-7)


def test_size_is_known_before_building():
    for seed, k, clusters in itertools.product(range(12), [1, 2, 3, 9], ["all", "chordal", "triangles"]):
        model = random_case(seed, max_arity=4).model
        program = pm.sherali_adams(model, k, clusters)
        assert sherali_adams_size(model, k, clusters) == (program.n_rows, program.n_columns, program.A.nnz)


def test_top_level_and_integer_program_are_exact():
    case = frustrated_case(0, 5, labels=(3,), field=0.05)
    assert value(case.model, 5) == pytest.approx(float(case.optimum()))
    assert value(case.model, 2, integer=True) == pytest.approx(float(case.optimum()))
    assert value(case.model, 2) == pytest.approx(pm.local_polytope(case.model).solve().objective)


def test_the_graphs_own_triangles_miss_a_frustrated_square():
    model = quadratic([0, -2, -2, 0], {(0, 1): 2, (1, 2): 2, (2, 3): 2, (0, 3): -2})
    assert value(model, 3, "triangles") == pytest.approx(-1)
    for clusters in "all", "chordal", "special", [[2, 1, 0], {0, 2, 3}], [range(4)], np.array([[0, 1, 3], [1, 2, 3]]):
        assert value(model, 3, clusters) == pytest.approx(0, abs=1e-9)


def test_k4_is_the_smallest_failure():
    model = quadratic([1] * 4, dict.fromkeys(itertools.combinations(range(4), 2), -1))
    assert [value(model, k) for k in (2, 3, 4)] == pytest.approx([-2, -4 / 3, -1])
    assert pm.sherali_adams(model, 3).solve().marginal([2, 0, 1])[1, 0, 0] == pytest.approx(1 / 3)
    with pytest.raises(pm.UnsupportedModelError, match="no special vertex"):
        pm.sherali_adams(model, 3, "special")


def test_chordal_equals_the_full_third_level_of_binary_models():
    for seed in range(4):
        model = frustrated_case(seed, 10, density=0.7, field=0.05).model
        assert value(model, 3, "chordal") == pytest.approx(value(model, 3))


def test_cliques_and_completions():
    rng = np.random.default_rng(0)
    pairs = [pair for pair in itertools.combinations(range(12), 2) if rng.random() < 0.6]
    for size in 3, 4:
        every = [c for c in itertools.combinations(range(12), size) if set(itertools.combinations(c, 2)) <= set(pairs)]
        assert sorted(map(tuple, cliques(12, np.array(pairs), size).tolist())) == every
    bags = list(elimination_bags(12, np.array(pairs)))
    completed = {frozenset((bag[0], other)) for bag in bags for other in bag[1:]}
    assert set(map(frozenset, pairs)) <= completed
    assert all(frozenset(pair) in completed for bag in bags for pair in itertools.combinations(bag, 2))


@pytest.mark.parametrize("k", [3, 50, 10**6])
def test_what_cannot_fit_is_refused_with_its_size(k):
    with pytest.raises(pm.TooLargeError, match="columns"):
        pm.sherali_adams(spin_glass((100, 100)), k)


@pytest.mark.parametrize(
    ("k", "clusters", "message"),
    [
        (0, "all", "level"),
        (2.5, "all", "level"),
        (True, "all", "level"),
        (3, "some", "clusters must be"),
        (3, 7, "clusters must be"),
        (3, [0, 1, 2], r"clusters\[0\] must be a list"),
        (3, [[0, 1], [0, 3]], r"clusters\[1\]"),
        (3, [[1, 1, 2]], "distinct"),
    ],
)
def test_bad_arguments(k, clusters, message):
    with pytest.raises(pm.InputError, match=message):
        pm.sherali_adams(triangle(), k, clusters)


def test_connectivity_is_not_dropped_silently():
    model = triangle()
    model.require_connected([0, 1, 2], [[0, 1], [1, 2]])
    model.add_unary([0, 1, 2], [[9, 0], [0, 5], [9, 0]])
    assert pm.sherali_adams(model, 3, integer=True).solve().objective == pytest.approx(model.energy([1, 1, 1]))


def test_clusters_as_an_array_are_those_of_the_list():
    model, rows = pm.Model(), np.array([[2, 0, 1], [1, 3, 2]])
    model.add_variables(4)
    assert sherali_adams_size(model, 3, rows) == sherali_adams_size(model, 3, rows.tolist())
    with pytest.raises(pm.InputError, match=r"clusters\[1\]"):
        pm.sherali_adams(model, 3, np.array([[0, 1, 2], [1, 1, 3]]))
