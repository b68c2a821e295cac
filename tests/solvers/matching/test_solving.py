from fractions import Fraction

import numpy as np
import pytest

from polymrf.solvers.matching import solve_matching, tree
from polymrf.solvers.matching.labellings import Labeller
from tests.solvers.conformance import check_certificate, run_stage
from tests.solvers.matching.brute import matching, quadratic_assignment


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
    monkeypatch.setattr(Labeller, "step", lambda *_: None)


def test_seeded_models_agree_with_enumeration():
    statuses = [check_solved(matching(seed), threads=1 + seed % 2).status for seed in range(60)]
    assert 3 < statuses.count("infeasible") < 30


@pytest.mark.parametrize(
    "settings", [{}, {"_PATIENCE": 0.0, "_ROOT_PATIENCE": 0.0}, {"MOST_ENTRIES": 500, "SLICE": 1000, "_MOST_BYTES": 0}]
)
def test_the_search_alone_finds_the_optimum(monkeypatch, settings):
    without_local_search(monkeypatch)
    for name, value in settings.items():
        monkeypatch.setattr(tree, name, value)
    for seed in range(len(settings), 60, 3):
        check_solved(matching(seed))


def test_a_search_that_is_stopped_has_a_proof_of_its_bound(monkeypatch):
    monkeypatch.setattr(tree, "_ROOT_PATIENCE", 0.0)
    case = quadratic_assignment(0, 9)
    bounds = [watched(solve_matching, case, max_iterations=count).bound for count in (1, 2, 4)]
    assert bounds[0] < min(bounds[2], case.optimum)
    check_solved(case, threads=2)
