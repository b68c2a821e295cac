import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog

import polymrf as pm
from benchmarks.suites.matching import FOLDER, listed, planted
from polymrf.budget import Budget
from polymrf.kernels.assignment import assignment
from polymrf.solvers.matching import matching_bound, matching_labels, schedule, solve_matching, tree
from polymrf.solvers.matching.fusion import fused
from polymrf.solvers.matching.labellings import Labeller
from polymrf.solvers.matching.problem import problem_of
from polymrf.solvers.matching.symmetry import symmetries
from tests.solvers.conformance import check_certificate, run_stage
from tests.solvers.matching.brute import matching, quadratic_assignment, symmetric


def watched(stage, case, **options):
    """Run a stage, and hold each bound that it offers against the exact optimum."""
    offered = []

    def watching(run):
        run.on_bound = offered.append
        stage(run)

    result = run_stage(watching, case.model, certify=True, **options)
    if case.optimum < np.inf:
        assert all(Fraction(case.model.graph.bound_from_excess(bound.value)) <= case.optimum for bound in offered)
    check_certificate(case.model, result, case.optimum)
    return result


def check_solved(case, **options):
    result = watched(solve_matching, case, **options)
    assert result.status == ("optimal" if case.optimum < np.inf else "infeasible")
    assert result.energy == pytest.approx(float(case.optimum), rel=1e-14, abs=0 if case.optimum else 1e-15)
    return result


def without_local_search(monkeypatch):
    """The search must then find each better labelling itself, so a node that is wrongly closed shows."""
    monkeypatch.setattr(Labeller, "step", lambda self, *_: setattr(self, "work", self.work + 1e9))


def test_seeded_models_agree_with_enumeration():
    statuses = [check_solved(matching(seed), threads=1 + seed % 2).status for seed in range(60)]
    assert 3 < statuses.count("infeasible") < 30


@pytest.mark.parametrize(
    "settings",
    [
        {"_PATIENCE": 0.0, "_ROOT_PATIENCE": 0.0},
        {"MOST_ENTRIES": 500, "SLICE": 1000, "_MOST_BYTES": 0},
        {"MOST_ENTRIES": 100, "MOST_CHARGES": 100, "_PATIENCE": 1.0, "_ROOT_PATIENCE": 1.0},
    ],
)
def test_the_search_alone_finds_the_optimum(monkeypatch, settings):
    without_local_search(monkeypatch)
    for name, value in settings.items():
        monkeypatch.setattr(tree, name, value)
    for seed in range(len(settings), 60, 3):
        check_solved(matching(seed))


def test_a_search_that_is_stopped_has_a_proof_of_its_bound(monkeypatch):
    monkeypatch.setattr(schedule, "_LONGEST_TURN", 1e-3)
    model = quadratic_assignment(0, 16).model
    root = run_stage(matching_bound, model).bound
    result = run_stage(solve_matching, model, certify=True, threads=2, callback=lambda row: row.bound > 1.005 * root)
    assert result.stopped_by == "callback" and root < result.bound < result.energy
    check_certificate(model, result, result.energy)


def test_symmetries_keep_every_cost_and_lose_no_optimum(monkeypatch):
    without_local_search(monkeypatch)
    monkeypatch.setattr(tree, "_PATIENCE", 0.0)
    monkeypatch.setattr(tree, "_ROOT_PATIENCE", 0.0)
    rng, sizes = np.random.default_rng(0), set()
    for seed in range(16):
        case = symmetric(seed)
        graph, count = case.model.graph, case.values.shape[1]
        group = symmetries(graph, problem_of(graph, case.model.constraints[0]))
        labels = rng.permutation(count)[: graph.n_variables]
        for image in group[:50, graph.label_start[:-1] + labels]:
            assert case.model.energy(np.sort(image) % count) == case.model.energy(labels)
        sizes.add(len(group))
        result = run_stage(solve_matching, case.model, threads=1)
        assert (result.status, result.energy) == ("optimal", case.optimum), seed
    assert len(sizes) > 3


def level_one_optimum(n, tables):
    """The explicit LP of a square problem with a table for each pair."""
    x, *blocks = np.arange(n * n * (1 + len(tables))).reshape(-1, n, n)
    y = dict(zip(itertools.combinations(range(n), 2), blocks, strict=True))
    y |= {(j, i): block.T for (i, j), block in y.items()}
    sums = [(row, []) for row in (*x, *x.T)]
    for i, a, k in itertools.product(range(n), repeat=3):
        if k != i:
            sums += [(y[i, k][a], [x[i, a]]), (np.delete(y[i, k][a], a), [x[i, a]])]
        if k != a:
            sums.append(([y[i, j][a, k] for j in range(n) if j != i], [x[i, a]]))
    matrix = np.zeros((len(sums), n * n * (1 + len(tables))))
    for row, (columns, total) in zip(matrix, sums, strict=True):
        row[columns], row[total] = 1, -1
    return linprog(np.append(np.zeros(n * n), tables), A_eq=matrix, b_eq=[not total for _, total in sums]).fun


def test_the_root_bound_comes_near_the_level_one_optimum():
    gaps = []
    for tables in np.random.default_rng(0).random((3, 21, 7, 7)):
        terms = list(zip(map(list, itertools.combinations(range(7), 2)), tables, strict=True))
        case = quadratic_assignment(0, 7).with_terms(terms)
        bound, exact = watched(matching_bound, case).bound, level_one_optimum(7, tables)
        assert 0.995 * exact < bound <= exact + 1e-7
        gaps.append(case.optimum - exact)
    assert max(gaps) > 0.01


def test_the_parts_alone_keep_the_constraint_and_prove_their_bounds():
    found = 0
    for seed in range(40):
        watched(matching_bound, case := matching(seed))
        result = watched(matching_labels, case)
        assert result.labels is None or case.model.energy(result.labels) == result.energy
        found += result.energy == pytest.approx(float(case.optimum))
    assert found > 30


def test_fusion_keeps_the_constraint_and_often_beats_both_parents():
    model, rng, gains = planted("candidates", 100, 0)[0], np.random.default_rng(0), 0
    problem = problem_of(model.graph, model.constraints[0])
    for _ in range(10):
        costs = problem.own + rng.random((2, len(problem.own)))
        parents = [assignment(problem.label_start, problem.value, own, problem.n_values)[0] for own in costs]
        child = fused(problem, *parents, np.inf, Budget())
        first, second, energy = (model.energy(labels - problem.label_start[:-1]) for labels in (*parents, child))
        assert energy <= first + 1e-9
        gains += energy < min(first, second) - 1e-9
    assert gains > 5


@pytest.mark.parametrize(("kind", "n"), [("candidates", 150), ("lengths", 40), ("distances", 90), ("adjacency", 40)])
def test_planted_matchings_are_reached_and_proved(kind, n):
    model, truth = planted(kind, n, 1)
    result = run_stage(solve_matching, model, certify=True, threads=1, time_limit=20)
    assert result.status == "optimal" and result.energy <= model.energy(truth) + 1e-9
    check_certificate(model, result, model.energy(truth) + 1e-9)


@pytest.mark.skipif(not FOLDER.is_dir(), reason="../shared/challenges is absent")
@pytest.mark.parametrize("name", ["chr12a", "chr20a", "had12", "scr12", "nug12", "tai12a", "esc16a"])
def test_published_optima_are_proved(name):
    result = pm.solve(pm.read(FOLDER / f"{name}.dat", format="qaplib"), 20)
    assert (result.status, result.energy, result.bound) == ("optimal", listed()[name], listed()[name])
