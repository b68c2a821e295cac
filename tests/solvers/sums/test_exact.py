import itertools
import math
import pickle
from decimal import Decimal

import numpy as np
import pytest

import polymrf as pm
from tests.random_models import random_case
from tests.random_requirements import all_energies, required_model
from tests.solvers.exact.test_buckets import dense_case
from tests.solvers.sums.truth import assert_matches, grid, precise_log_z


@pytest.mark.parametrize("seed", range(100))
def test_awkward_models_in_exact_arithmetic(seed):
    case = random_case(seed, scaled=seed % 2)
    log_z = precise_log_z(map(case.energy, case.labellings()))
    sums, bound = pm.log_partition(case.model), pm.log_partition(case.model, method="trw", max_iterations=5)
    assert sums.exact
    assert sums.lower <= log_z <= sums.upper
    assert bound.lower <= log_z <= bound.upper
    assert sums.gap <= 1e-11 * (1 + case.magnitude() + abs(log_z))
    for result in (sums, bound) if log_z > -np.inf else ():
        assert result.marginals.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(60))
def test_potentials_constraints_connectivity_and_cutoffs(seed):
    model = required_model(seed, connected=seed % 3 == 0)
    if seed % 4 == 0:
        model.cutoff = np.sort(all_energies(model), axis=None)[min(seed // 4, 3)]
    assert_matches(pm.log_partition(model), all_energies(model), [(1, 0), range(model.n_variables)])


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("memory", [2e4, 3e5])
@pytest.mark.parametrize("n_labels", [[2] * 15, [3, 2, 5, 1, 4, 3, 2, 3, 7, 2]])
def test_conditioning_where_memory_is_short(n_labels, memory, threads):
    model, energies = dense_case(1, n_labels)
    sums = pm.log_partition(model, memory_limit=memory, threads=threads)
    assert_matches(sums, energies, [(3, 0, 2), (2, 0)])
    assert (sums.history.lower <= sums.upper).all()
    assert memory > 2e4 or len(sums.history) > 4


def test_a_long_model_is_checkpointed_and_not_split():
    model, log_z = grid(0, (60, 7), 2)
    roomy, tight = pm.log_partition(model), pm.log_partition(model, memory_limit=1.5e5)
    assert tight.lower <= log_z <= tight.upper
    assert len(tight.history) == 1
    np.testing.assert_allclose(tight.marginals, roomy.marginals, atol=1e-12)


def test_potentials_of_extreme_size():
    model, edges = pm.Model(), list(itertools.combinations(range(6), 2))
    model.add_variables(6, labels=3)
    model.add_pairwise(edges, math.log(10) * np.random.default_rng(0).choice([-100, 0, 100], (len(edges), 3, 3)))
    assert_matches(pm.log_partition(model), all_energies(model), edges[:3])


@pytest.mark.parametrize(("method", "shape"), [("auto", "ring"), ("trw", "chain")])
def test_rounding_is_counted_along_thousands_of_steps(method, shape):
    model, n, weight = pm.Model(), 5000, 0.1
    x = model.add_variables(n)
    model.add_pairwise(np.column_stack([x, np.roll(x, -1)])[: n - (shape == "chain")], pm.Potts(weight))
    gain, sums = Decimal(-weight).exp(), pm.log_partition(model, method=method)
    log_z = ((1 + gain) ** n + (1 - gain) ** n if shape == "ring" else 2 * (1 + gain) ** (n - 1)).ln()
    assert sums.lower <= log_z <= sums.upper < sums.lower + 1e-7


def test_a_callback_may_not_change_the_model():
    model = grid(0, (3, 3), 2)[0]
    with pytest.raises(pm.InputError, match="callback changed"):
        pm.log_partition(model, callback=lambda _: model.add_constant(1))


def test_a_penalty_that_nobody_pays_blurs_nothing():
    model = pm.Model()
    model.add_variables(4)
    model.add_pairwise([[0, 1], [1, 2], [2, 3], [0, 3]], [[0, 1], [0.5, 1e300]])
    assert_matches(pm.log_partition(model), all_energies(model))


def test_counting_permutations_and_subsets():
    model = pm.Model()
    model.require_distinct(model.add_variables(8, labels=8))
    model.add_constraint(model.add_variables(60), [0, 1], lower=20, upper=20)
    sums = pm.log_partition(model)
    assert sums.estimate == pytest.approx(math.log(math.factorial(8) * math.comb(60, 20)), abs=1e-10)
    assert sums.marginals[8:, 1] == pytest.approx(1 / 3)


def test_derangements_of_twelve():
    model = pm.Model()
    x = model.add_variables(12, labels=12)
    model.add_unary(x, np.where(np.eye(12), np.inf, 0))
    model.require_distinct(x)
    assert math.exp(pm.log_partition(model).estimate) == pytest.approx(math.factorial(12) / math.e, abs=0.5)


def test_models_without_variables_or_terms():
    model = pm.Model()
    model.add_constant(2.0)
    assert pm.log_partition(model).estimate == -2
    for model.cutoff, log_z in (3, -2), (2, -np.inf):
        assert pm.log_partition(model).estimate == log_z
    model = pm.Model()
    model.add_variables(3, labels=[1, 2, 3], names="abc")
    sums = pickle.loads(pickle.dumps(pm.log_partition(model)))
    assert_matches(sums, np.zeros((1, 2, 3)), [(2, 1)])
    assert sums.named_marginals["b"] == {0: 0.5, 1: 0.5}


def test_a_distant_cutoff_is_ignored_and_a_near_one_refused():
    model, log_z = grid(0, (12, 4), 3)
    model.add_unary(0, [0, 0, 1e6])
    free = pm.log_partition(model).estimate
    model.cutoff = 1000
    assert pm.log_partition(model).estimate == free < log_z
    model.cutoff = 0
    with pytest.raises(pm.UnsupportedModelError, match="cut-off"):
        pm.log_partition(model)


def test_connectivity_on_a_large_grid_is_refused():
    model = pm.Model()
    x = model.add_variables((30, 30))
    model.require_connected(x, pm.grid_edges(x))
    with pytest.raises(pm.TooLargeError, match="connectivity"):
        pm.log_partition(model)


@pytest.mark.parametrize(
    "options", [{"method": "bp"}, {"memory_limit": 0}, {"warm_start": [0]}, {"threads": 0}, {"time_limit": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(pm.InputError, match=next(iter(options))):
        pm.log_partition(pm.Model(), **options)
