import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import polymrf as pm
from polymrf.model import constraint_sets


@pytest.mark.parametrize(
    ("weights", "upper", "holds"),
    [
        ([0.1, 0.2], 0.3, True),
        (np.float32([0.1, 0.2]), 0.3, True),
        ([0.1 + 0.2, 0], 0.3, False),
        ([0.3, 1e-300], 0.3, False),
        ([1e300, -1e-300], 1e300, True),
        ([2**70, 1], 2**70, False),
        ([2**53 + 1, 0], 2**53, False),
        (np.array([2**62, 2**62]), 2**63, True),
        ([Fraction(1, 3), Fraction(2, 3)], 1, True),
        ([Decimal("0.10000000000000000001"), 0], 0.1, False),
        ([True, True], 1, False),
    ],
)
def test_the_sum_is_exact(weights, upper, holds):
    model = pm.Model()
    table = weights[:, None] if isinstance(weights, np.ndarray) else [[weight] for weight in weights]
    model.add_constraint(model.add_variables(2, 1), table, upper=upper)
    assert (model.energy([0, 0]) == 0) == holds
    assert pm.solve(model).status == ("optimal" if holds else "infeasible")


def test_weights_broadcast_over_shapes_and_unlike_label_counts():
    model = pm.Model()
    x = model.add_variables((2, 2), [[2, 3], [4, 2]])
    model.add_constraint(x.T, [[[0, 1, 2, 3]], [[0, 10, 20, 30]]], 22, 23)
    assert [model.energy(labels) for labels in ([1, 2, 1, 0], [0, 1, 3, 1], [1, 2, 3, 0])] == [0, 0, np.inf]


def test_values_say_what_must_differ():
    model = pm.Model()
    model.require_distinct(model.add_variables(2, 3), values=[[7, 4, -1], [4, 9, -1]])
    assert [model.energy(labels) for labels in ([0, 0], [1, 0], [2, 2])] == [0, np.inf, 0]


@pytest.mark.parametrize(
    ("add", "cause"),
    [
        (lambda model: model.add_constraint([0, 1, 0], [0, 1]), "variable 0 twice"),
        (lambda model: model.add_constraint([0, 5], [0, 1]), "variable 5"),
        (lambda model: model.add_constraint([0, 1, 2], [1, 1, 1]), "one for each label"),
        (lambda model: model.add_constraint([0, 1], np.ones((3, 2))), "shape"),
        (lambda model: model.add_constraint([0, 1], [0, np.inf]), "infinite"),
        (lambda model: model.add_constraint([0, 1], [0, 1], upper=np.nan), "NaN"),
        (lambda model: model.add_constraint([0, 1], [0, 1], upper=[1, 2]), "upper"),
        (lambda model: model.add_constraint([0, 1], [0, 1], 2, 1), "above upper"),
        (lambda model: model.require_distinct([1, 1]), "twice"),
        (lambda model: model.require_distinct([0, 1], except_label=2), "except_label"),
        (lambda model: model.require_distinct([0, 1], values=[0, -2]), "counts from 0"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(add, cause):
    model = pm.Model()
    model.add_variables(3)
    with pytest.raises(pm.InputError, match=cause):
        add(model)
    assert not model.constraints


def test_copies_and_pickles_keep_their_own_constraints():
    model, weights = pm.Model(), np.array([0, 1])
    model.add_constraint(x := model.add_variables(2), weights, upper=1)
    weights[:] = 0
    twin = model.copy()
    twin.require_distinct(x)
    opened = pickle.loads(pickle.dumps(twin))
    assert [each.energy([0, 0]) for each in (model, twin, opened)] == [0, np.inf, np.inf]
    assert model.energy([1, 1]) == np.inf and model.without_constraints().energy([1, 1]) == 0


@pytest.mark.parametrize("big", [1e10, -1e10, 1e17, -1e17])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_huge_weight_does_not_drown_the_others(big, sign):
    model = pm.Model()
    model.add_unary(x := model.add_variables(6), [[0, 9]] + [[0, -1]] * 5)
    model.add_constraint(x, sign * np.outer([big, 1, 1, 1, 1, 1], [0, 1]), *sorted([-sign * np.inf, sign * 2]))
    assert pm.local_polytope(model, integer=True).solve().objective == pytest.approx(-2)
    assert pm.relax(model).bound == pytest.approx(-2) and pm.check_tightness(model, level=2).tight


def test_propagation_along_a_chain_visits_each_constraint_a_few_times(monkeypatch):
    model, visits, supported = pm.Model(), [], constraint_sets._supported
    x = model.add_variables(200)
    for pair in pm.grid_edges(x):
        model.add_constraint(pair, [[0, 1], [0, -1]], lower=0)
    model.set_evidence({199: 1})
    monkeypatch.setattr(constraint_sets, "_supported", lambda *given: visits.append(1) or supported(*given))
    assert pm.solve(model).labels.all() and len(visits) < 1000
