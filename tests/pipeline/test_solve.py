"""What users see of `solve`: exactness, certificates, stages and limits."""

import itertools

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates import save_certificate, verify_certificate
from polymrf.solvers.pipeline.trackers import SearchTracker
from tests.random_models import triangle
from tests.shared_data import DATA, expected, needs_data


def spin_glass(shape, seed=0):
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables(shape)
    model.add_unary(x, rng.normal(size=(*shape, 2)) / 4)
    edges = pm.grid_edges(x)
    model.add_pairwise(edges, pm.Potts(rng.normal(size=len(edges))))
    return model


def test_huge_whole_costs_are_solved_to_the_unit():
    rng, edges = np.random.default_rng(0), np.array(list(itertools.combinations(range(4), 2)))
    for _ in range(50):
        tables, model = rng.integers(0, 2, (6, 2, 2)) * 10**15 + rng.integers(0, 4, (6, 2, 2)), pm.Model()
        model.add_variables(4)
        model.add_pairwise(edges, tables)
        least = min(
            sum(int(table[x[u], x[v]]) for table, (u, v) in zip(tables, edges, strict=True))
            for x in itertools.product(range(2), repeat=4)
        )
        result = pm.solve(model)
        assert (result.status, result.stage in ("elimination", "floor")) == ("optimal", True)
        assert result.energy == result.bound == least


@pytest.mark.parametrize(("bound", "proved"), [(0.5, True), (0.0, False)])
def test_a_bound_rounds_up_to_the_common_divisor(bound, proved):
    tracker = SearchTracker(triangle(disagree=7, agree=1007), tolerance=0)
    tracker.offer_labels(np.array([0, 1, 0]))
    tracker.offer_bound(bound, "trws")
    tracker.round_up()
    assert tracker.proved == proved and tracker.bound_source == ("search" if proved else "dual")


@pytest.mark.parametrize("model", [triangle(), spin_glass((8, 8))])
def test_certify_leaves_a_certificate_for_the_users_model(model, tmp_path):
    result = pm.solve(model, certify=True)
    assert (result.status, result.bound_source) == ("optimal", "dual")
    save_certificate(model, result, tmp_path / "proof")
    assert verify_certificate(model, tmp_path / "proof").holds
    assert pm.solve(model).energy == pytest.approx(result.energy)


def test_a_search_bound_has_no_certificate():
    result = pm.solve(triangle())
    assert (result.stage, result.bound_source, result.certificate) == ("elimination", "search", None)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_grid_beyond_dynamic_programming_is_proved(threads):
    model = spin_glass((30, 30))
    result = pm.solve(model, threads=threads)
    assert result.status == "optimal" and result.energy == model.energy(result.labels)
    assert result.energy >= pm.relax(model, method="trws").bound


def test_switch_variables_stay_hidden():
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables(6, labels=3)
    model.add_unary(x, rng.random((6, 3)))
    model.add_label_costs(x, [0.7, 0.4, 0.9])
    result = pm.solve(model)
    assert result.status == "optimal" and len(result.labels) == 6
    assert result.energy == pytest.approx(min(map(model.energy, itertools.product(range(3), repeat=6))))


def test_a_callbacks_error_reaches_the_caller():
    def fail_late(row):
        if row.seconds > 0.5:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        pm.solve(spin_glass((12, 12, 12)), callback=fail_late)


@needs_data
@pytest.mark.parametrize("name", ["csp/CSP_12", "dbn/DBN_11", "pedigree/Pedigree_11", "sidechain/pdb1kwh"])
def test_public_models_reach_their_known_optima(name):
    (row,) = expected(f"uai/{name}.")
    result = pm.solve(pm.read(DATA / row["file"], DATA / row["evidence"] if row["evidence"] else None))
    assert result.status == "optimal" and result.energy == pytest.approx(float(row["optimum"]), abs=1e-3)


def test_a_gap_below_one_is_no_proof_unless_costs_are_whole():
    tracker = SearchTracker(triangle(agree=0.25), tolerance=0)
    tracker.offer_labels(np.array([0, 0, 0]))
    tracker.round_up()
    assert not tracker.proved and tracker.bound <= 0.25
