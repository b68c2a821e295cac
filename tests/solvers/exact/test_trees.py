import math

import numpy as np
import pytest

import polymrf as pm
from tests.random_models import random_scaled, structured_table


def random_forest(seed, n, most_labels):
    """Return a model with every kind of cost on shuffled variables, and its optimum by a plain recursion."""
    rng, model = np.random.default_rng(seed), pm.Model()
    counts, forbidden = rng.integers(1, most_labels + 1, n), rng.choice([0, 0, 0.02, 0.2])
    scales, is_whole = [[1.0], [1.0], [1e-9], [1.0, 1.0, 1e12]][seed % 4], seed % 3 == 0

    def draw(shape):
        return (rng.integers(-3, 9, shape) if is_whole else rng.normal(2, 2, shape)) * rng.choice(scales, shape)

    model.add_variables(n, counts)
    beliefs, order, optimum = [draw(count) for count in counts], rng.permutation(n), 0.0
    for variable in range(n):
        model.add_unary(variable, beliefs[variable])
    for place in range(n - 1, -1, -1):
        child, parent = order[place], order[max(place - rng.integers(1, 4), 0)]
        if place == 0 or rng.random() < 0.05:
            optimum += beliefs[child].min()
            continue
        shape, weight, cap = (counts[parent], counts[child]), float(draw(())), rng.choice([1, 2.5, np.inf])
        costs = [random_scaled(rng, shape, draw, forbidden), pm.TruncatedLinear(weight, cap)]
        costs += [pm.TruncatedQuadratic(weight, cap), np.where(rng.random(shape) < forbidden, np.inf, draw(shape))]
        table = 0.0
        for cost in (costs[number] for number in rng.integers(4, size=rng.integers(1, 3))):
            model.add_pairwise([parent, child], cost)
            table = table + (cost if isinstance(cost, np.ndarray) else structured_table(cost, shape))
        beliefs[parent] = beliefs[parent] + (table + beliefs[child]).min(axis=1)
    return model, optimum


@pytest.mark.parametrize(("n", "most_labels", "seeds"), [(1, 3, 4), (6, 4, 60), (40, 14, 36), (600, 9, 4), (9, 70, 12)])
def test_a_forest_is_solved_with_a_bound_that_the_checker_confirms(n, most_labels, seeds, tmp_path):
    for seed in range(seeds):
        model, optimum = random_forest(seed, n, most_labels)
        result = pm.solve(model, certify=seed % 4 == 3)
        assert result.status == ("optimal" if optimum < math.inf else "infeasible")
        assert result.energy == pytest.approx(optimum, rel=1e-12, abs=1e-13 * model.graph.totals.magnitude)
        assert result.bound_source == "dual"
        pm.save_certificate(model, result, tmp_path / "proof")
        verdict = pm.verify_certificate(model, tmp_path / "proof")
        assert verdict.holds and verdict.proved_bound == pytest.approx(result.energy, rel=1e-8)
        assert result.bound <= verdict.proved_bound or result.bound == pytest.approx(verdict.proved_bound, rel=1e-13)


def test_a_graph_with_few_edges_and_a_cycle_is_not_taken_for_a_forest():
    model = pm.Model()
    model.add_variables(5)
    model.add_pairwise([[0, 1], [1, 2], [0, 2], [2, 3]], np.eye(2))
    assert (pm.solve(model).bound, pm.relax(model).bound) == (1, 0)
