import itertools
import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import polymrf as pm
from polymrf.cli.export import export
from tests.random_models import random_case, triangle
from tests.relaxations.checker import certified_bound, naive_cycles, naive_level
from tests.relaxations.frustrated import frustrated_case, quadratic, spin_glass
from tests.shared_data import DATA, expected

KINDS = {
    "binary": {"n": 9, "field": 0.05},
    "max-cut": {"n": 9, "field": 0},
    "binary, forbidding": {"n": 6, "forbidden": 0.08},
    "three labels": {"n": 5, "labels": (3,), "field": 0.05},
    "mixed, forbidding": {"n": 6, "labels": (1, 2, 3, 3), "forbidden": 0.2},
    "sparse": {"n": 8, "labels": (2, 3), "density": 0.5, "field": 0.05},
    "higher-order": {"n": 6, "arities": (3, 3, 3, 4, 4, 5), "density": 0.5},
}


def solved(case, relaxation):
    """Relax, and check all that must hold for any model."""
    result, optimum = pm.relax(case.model, relaxation), case.optimum()
    assert result.bound <= optimum
    assert result.stopped_by == "converged"
    assert (result.status == "infeasible") == (result.bound == np.inf)
    if result.stage == "cuts":
        assert result.bound <= certified_bound(case.model, result.certificate)
    if result.status == "optimal":
        assert result.energy == pytest.approx(float(optimum), rel=1e-5, abs=1e-5 * case.magnitude())
    if result.status != "infeasible":
        assert result.bound <= result.relaxation_value
        assert result.marginals.sum(axis=1) == pytest.approx(1)
    return result


@pytest.mark.parametrize("kind", KINDS)
def test_levels_reach_the_explicit_value(kind):
    for seed, k in itertools.product(range(3), [2, 3]):
        case = frustrated_case(seed, **KINDS[kind])
        assert solved(case, k).bound == pytest.approx(naive_level(case, k), abs=1e-5)


@pytest.mark.parametrize("k", [3, 4])
def test_wide_blocks_get_every_subset_they_need(k):
    for seed in range(2):
        case = frustrated_case(seed, 6 if k == 3 else 5, labels=(3,) if k == 3 else (4,), density=0.95, field=0.01)
        assert solved(case, k).bound == pytest.approx(pm.sherali_adams(case.model, k).solve().objective, abs=1e-5)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "higher-order"])
def test_cycles_reach_the_value_of_all_cycles_and_partitions(kind):
    for seed in range(2):
        case = frustrated_case(seed, **KINDS[kind])
        assert solved(case, "cycles").bound == pytest.approx(naive_cycles(case), abs=1e-5)


@pytest.mark.parametrize("shape", [{"max_arity": 4}, {"max_labels": 2, "max_arity": 2, "max_variables": 6}])
def test_awkward_models(shape):
    for seed in range(30):
        case = random_case(seed, **shape)
        for relaxation in "cycles", 2, 3:
            solved(case, relaxation)
        assert solved(case, 6).status in ("optimal", "infeasible")


@pytest.mark.parametrize("relaxation", ["cycles", 3, 4])
def test_triangle_at_every_scale(relaxation):
    for model in triangle(), triangle(0, 1e-9), triangle(0, 1e12), triangle(1e7, 1e7 + 1):
        assert pm.relax(model, relaxation).status == "optimal"
    assert pm.relax(triangle(0, 1e15), relaxation).bound == pytest.approx(1e15, rel=1e-13)
    result = pm.relax(hard := triangle(0, np.inf), relaxation)
    assert (result.status, result.bound, result.gap) == ("infeasible", np.inf, 0)
    assert certified_bound(hard, result.certificate) == np.inf
    stopped = pm.relax(triangle(), relaxation, time_limit=0)
    assert (stopped.status, stopped.stopped_by, stopped.bound) == ("unproved", "time_limit", 0)
    assert pm.relax(pm.Model(), relaxation).status == "optimal"


def test_a_huge_cost_does_not_drown_the_others():
    model = quadratic([1] * 4 + [0], dict.fromkeys(itertools.combinations(range(4), 2), -1) | {(0, 4): -1e15})
    result = pm.relax(model, 3)
    assert (result.stopped_by, result.energy, result.fractional[:4].tolist()) == ("converged", -1, [0, 1, 2, 3])
    assert [result.bound, result.relaxation_value] == pytest.approx([-4 / 3] * 2)


def test_cycles_pass_through_higher_order_terms():
    model = pm.Model()
    model.add_variables(6)
    model.add_factors([[0, 1, 3], [1, 2, 4], [0, 2, 5]], np.repeat(np.eye(2)[:, :, None], 2, axis=2))
    assert [pm.relax(model, relaxation).bound for relaxation in (2, "cycles", 3)] == pytest.approx([0, 1, 1])


def test_every_round_is_a_valid_and_repeatable_stop():
    model = spin_glass((12, 12))
    full = pm.relax(model, "cycles")
    assert full.status == "optimal" and len(full.history) > 3
    for rounds in 1, 2, 3:
        part = pm.relax(model, "cycles", max_iterations=rounds)
        assert part.bound == full.history.bound[rounds - 1] <= certified_bound(model, part.certificate) <= full.energy
        assert (part.stopped_by, part.relaxation_value) == ("max_iterations", None)
    warm = pm.relax(model, "cycles", warm_start=pickle.loads(pickle.dumps(full)))
    assert warm.status == "optimal" and len(warm.history) < len(full.history)


def test_a_warm_start_from_other_edges_is_only_a_labelling():
    path = pm.Model()
    path.add_variables(4)
    ring = quadratic([0, -2, -2, 0], {(0, 1): 2, (1, 2): 2, (2, 3): 2, (0, 3): -2})
    path.add_pairwise([[0, 1], [0, 2], [0, 3], [1, 2]], pm.Potts([1, 1, -1, 1]))
    assert pm.relax(path, "cycles", warm_start=pm.relax(ring, "cycles")).bound == pytest.approx(-1)


def test_time_limit():
    model = frustrated_case(0, 150, density=0.5).model
    pm.relax(spin_glass((4, 4)), 3)  # compiles
    result = pm.relax(model, 3, time_limit=0.5)
    assert result.stopped_by == "time_limit" and result.seconds < 1.55
    assert result.bound < result.energy < np.inf


@pytest.mark.parametrize("row", [row for row in expected("uai") if row["cycle_lp"]], ids=lambda row: row["file"])
def test_published_cycle_bounds(row):
    result = pm.relax(pm.read(DATA / row["file"]), "cycles")
    assert result.bound == pytest.approx(float(row["cycle_lp"]), abs=1e-5)


@pytest.mark.parametrize("options", [["3"], ["3", "--clusters", "chordal"], ["cycles"], ["2", "--integer"]])
def test_export(tmp_path, options):
    model = frustrated_case(1, 6).model
    pm.write(model, source := tmp_path / "model.uai")
    run = CliRunner().invoke(export, [str(source), "-o", str(tmp_path / "lp.mps"), "--json", "--relaxation", *options])
    program = pm.read_lp(tmp_path / "lp.mps")
    assert json.loads(run.stdout)["rows"] == program.n_rows
    assert program.solve().objective == pytest.approx(pm.relax(model, 3).bound)
    assert pm.relax(model, "local", "highs").bound < pm.relax(model, 3).bound - 0.1


@pytest.mark.parametrize("arguments", [("cycle",), (0,), (3.0,), (True,), ("3",), ("cycles", "trws"), (3, "roof")])
def test_bad_arguments(arguments):
    with pytest.raises(pm.InputError, match="relaxation"):
        pm.relax(triangle(), *arguments)
