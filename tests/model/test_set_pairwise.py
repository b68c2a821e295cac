"""Replacing pairwise costs leaves the model that adding the new ones alone would have."""

import pickle

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.statement import exact_energy, statement_of
from tests.random_models import random_case, random_scaled, structured_table
from tests.solvers.conformance import check_certificate


def test_only_the_terms_on_those_edges_go():
    for seed in range(150):
        case, rng = random_case(seed, scaled=True), np.random.default_rng(seed)
        for _ in range(3 if len(case.n_labels) > 1 else 0):
            twin, terms = case.model.copy(), case.terms
            edge = rng.permutation(len(case.n_labels))[:2]
            shape = tuple(np.array(case.n_labels)[edge])
            cost = [pm.Potts(rng.normal()), random_scaled(rng, shape, rng.random, 0.1), rng.random(shape)][seed % 3]
            before = statement_of(twin).fingerprint, twin.graph.entries()
            case.model.set_pairwise([edge], cost)
            table = cost if seed % 3 == 2 else structured_table(cost, shape)
            case.terms = [term for term in terms if set(term[0]) != set(edge)] + [(edge, table)]
            for labels in list(case.labellings())[::5]:
                assert exact_energy(case.model, labels) == float(case.energy(labels)), seed
                size = sum(abs(table[tuple(labels[v] for v in scope)]) for scope, table in case.terms)
                assert case.model.energy(labels) == pytest.approx(
                    float(case.energy(labels)), rel=0, abs=min(1e-15 * size, 1e300)
                )
            assert statement_of(twin).fingerprint == before[0] and np.array_equal(twin.graph.entries(), before[1])


@pytest.mark.parametrize("labels", [2, 4])
@pytest.mark.parametrize("kind", ["potts", "scaled", "tables"])
def test_a_training_loop_matches_fresh_models_and_does_not_grow(kind, labels):
    rng, model, earlier = np.random.default_rng(0), pm.Model(), []
    x = model.add_variables((17, 17), labels)
    edges = rng.permuted(rng.permutation(pm.grid_edges(x)), axis=1)
    for _ in range(4):
        fresh, unary = pm.Model(), rng.normal(size=(17, 17, labels))
        fresh.add_unary(fresh.add_variables((17, 17), labels), unary)
        model.set_unary(x, unary)
        for half in np.array_split(edges, 2):
            weight, table = rng.random(len(half)), rng.uniform(1, 1.2, (labels, labels)) * (1 - np.eye(labels))
            costs = {"potts": pm.Potts(weight), "scaled": pm.Scaled(table, weight)}
            cost = costs.get(kind, weight[:, None, None] * table)
            fresh.add_pairwise(half, cost)
            model.set_pairwise(half, cost)
        result = pm.solve(model, warm_start=earlier[-1][1] if earlier else None, certify=True)
        assert result.status == "optimal" and result.energy == pytest.approx(pm.solve(fresh).energy, rel=1e-12)
        assert statement_of(model).fingerprint == statement_of(fresh).fingerprint
        earlier.append((model.copy(), result, len(pickle.dumps(model))))
    assert earlier[-1][2] == earlier[1][2]
    for old, result, _ in earlier:
        check_certificate(old, result, old.energy(result.labels))


def test_multipliers_survive_new_weights():
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables((30, 30), 4)
    model.add_unary(x, rng.normal(size=(30, 30, 4)))
    model.add_pairwise(edges := pm.grid_edges(x), pm.Potts(1))
    first = pm.relax(model, method="trws")
    model.set_pairwise(edges, pm.Potts(1.001))
    cold, warm = (pm.relax(model, method="trws", max_iterations=1, warm_start=start) for start in (None, first))
    assert first.energy - warm.bound < (first.energy - cold.bound) / 10


def test_many_single_edges_are_replaced_in_part():
    model = pm.Model()
    edges = pm.grid_edges(model.add_variables(41))
    for edge in edges:
        model.add_pairwise([edge], pm.Scaled([[0, 1], [2, 0]], 1))
        model.add_factor(edge, [[0, 10], [10, 0]])
    model.set_pairwise(edges[1::2], pm.Potts(1000))
    assert model.energy(np.arange(41) % 2) == 20 * 11 + 20 * 1000


@pytest.mark.parametrize(
    ("edges", "cost"), [([[0, 1]], pm.Potts([1, 2])), ([[0, 1], [1, 1]], pm.Potts(1)), ([[0, 1]], np.zeros((2, 3)))]
)
def test_bad_costs_change_nothing(edges, cost):
    model = pm.Model()
    model.add_pairwise([model.add_variables(2)], pm.Scaled([[0, 1], [2, 0]], 3))
    before = pickle.dumps(model)
    with pytest.raises(pm.InputError):
        model.set_pairwise(edges, cost)
    assert pickle.dumps(model) == before and model.energy([1, 0]) == 6


def test_a_files_cutoff_goes_with_the_costs(tmp_path):
    (tmp_path / "m.wcsp").write_text("m 2 2 1 5\n2 2\n2 0 1 1 0\n")
    model = pm.read(tmp_path / "m.wcsp")
    assert pickle.loads(pickle.dumps(model)).cutoff == 5
    model.set_pairwise([[0, 1]], np.zeros((2, 2)))
    assert model.cutoff == np.inf
