import copy
import pickle
import pydoc
import re

import numpy as np
import pytest

import polymrf as pm
from tests.random_models import random_case


def test_energy_matches_exact_sums():
    for seed in range(300):
        case = random_case(seed, max_arity=4)
        for labels in list(case.labellings())[::3]:
            size = sum(abs(table[tuple(labels[v] for v in scope)]) for scope, table in case.terms)
            exact = float(case.energy(labels))
            assert case.model.energy(labels) == pytest.approx(exact, rel=0, abs=min(1e-15 * size, 1e300)), seed


def test_terms_on_one_set_of_variables_merge():
    for seed in range(100):
        case = random_case(seed, max_arity=4)
        variables, start = case.model.graph.scopes
        merged = [tuple(scope) for scope in np.split(variables, start[1:-1]) if len(scope) > 1]
        assert sorted(merged) == sorted({tuple(sorted(scope)) for scope, _ in case.terms if len(scope) > 1})


def test_shared_tables_stay_shared_in_either_direction():
    model = pm.Model()
    x = model.add_variables((20, 20), labels=3)
    edges = pm.grid_edges(x)
    edges[::2] = edges[::2, ::-1]
    table = np.arange(9.0).reshape(3, 3) ** 2
    model.add_pairwise(edges, table)
    labels = np.random.default_rng(0).integers(3, size=400)
    assert model.energy(labels) == table[labels[edges[:, 0]], labels[edges[:, 1]]].sum()
    assert len(model.graph.tables.values) == 18


def test_different_structured_costs_on_an_edge_take_linear_memory():
    model = pm.Model()
    model.add_variables(2, labels=100)
    model.add_pairwise([[0, 1]], pm.Potts(2))
    model.add_pairwise([[1, 0]], pm.TruncatedLinear(1, cap=5))
    assert [model.energy([7, b]) for b in (7, 9, 90)] == [0, 4, 7]
    assert len(model.graph.tables.values) == 100


def test_ragged_tables_with_sharing():
    model = pm.Model()
    model.add_variables(3, labels=[2, 3, 2])
    model.add_tables([2, 0, 1, 2], [0, 1, 2, 2, 1], [0, 1, 2, 3, 4, 5, 100, 10, 20], table_numbers=[0, 1, 2, 0])
    assert model.energy([1, 2, 0]) == 5 + 100 + 10 + 2


@pytest.mark.parametrize(
    ("shape", "diagonal", "count"),
    [((3, 4), False, 17), ((3, 4), True, 29), ((2, 2, 2), True, 28), ((5,), False, 4), ((1,), True, 0)],
)
def test_grid_edges(shape, diagonal, count):
    edges = pm.grid_edges(np.arange(np.prod(shape)).reshape(shape), diagonal=diagonal)
    steps = np.abs(np.diff(np.unravel_index(edges, shape), axis=-1))
    assert edges.shape == (count, 2)
    assert len(np.unique(np.sort(edges), axis=0)) == count
    assert (steps.max(axis=0) == 1).all() and (diagonal or (steps.sum(axis=0) == 1).all())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.add_pairwise([[0, 7]], pm.Potts(1)), "variable 7"),
        (lambda m: m.add_pairwise([[0, 1], [1, 1]], pm.Potts(1)), r"edges\[1\] is \(1, 1\)"),
        (lambda m: m.add_pairwise([[0, 1]], pm.Potts([1, 2])), "weight has shape"),
        (lambda m: m.add_pairwise([[0, 1]], pm.TruncatedLinear(1, -1)), "cap is negative"),
        (lambda m: m.add_pairwise([[0, 1]], np.zeros((2, 3))), r"shape \(2, 3\)"),
        (lambda m: m.add_pairwise([[0, 1]], np.zeros((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (lambda m: m.add_pairwise([[0, 0.5]], pm.Potts(1)), "whole number"),
        (lambda m: m.add_unary([0, 1], [[1, 2], [np.nan, 0]]), r"costs\[1, 0\] is NaN"),
        (lambda m: m.add_unary(0, [1, -np.inf]), "-inf"),
        (lambda m: m.add_unary(0, [1, 2, 3]), "variable 0 has 2"),
        (lambda m: m.add_unary(0, ["a", "b"]), "real numbers"),
        (lambda m: m.add_unary(np.array([True, False]), [1, 2]), "mask"),
        (lambda m: m.add_factor([0, 1, 0], np.zeros((2, 2, 2))), "twice"),
        (lambda m: m.add_tables([1, 2], [0, 0, 1], [1, 2, 3]), "need 6 costs"),
        (lambda m: m.add_variables(2, labels=0), "needs a label"),
        (lambda m: m.add_variables((10**6, 10**6)), "GB"),
        (lambda m: m.add_variables(2, names=["c", "a"]), "already has the name"),
        (lambda m: m.set_evidence({"a": 2}), "label 2"),
        (lambda m: m.set_evidence([1, 2]), "mapping"),
        (lambda m: m.add_unary(0, np.ma.masked_equal([1, 2], 2)), "masked"),
        (lambda m: m.energy([0]), "1 entries"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(change, message):
    model = pm.Model()
    model.add_unary(model.add_variables(2, names=["a", "b"]), [[1, 2], [3, 4]])
    before = pickle.dumps(model)
    with pytest.raises(pm.InputError, match=message):
        change(model)
    assert pickle.dumps(model) == before


def test_changes_reach_the_model_but_not_an_earlier_graph():
    model, costs = pm.Model(), np.array([[1.0, 2.0], [3.0, 4.0]])
    x = model.add_variables(2)
    model.add_unary(x, costs)
    costs[:] = 0
    graph = model.graph
    model.set_unary(1, [30, 40])
    model.add_unary([0, 0], [0.5, 0])
    assert model.energy([0, 1]) == 42
    assert graph.evaluate(np.array([0, 1]))[0] == 5


def test_names_and_evidence():
    model = pm.Model()
    model.add_variables(2, names=["rain", (0, 1)], label_names=["no", "yes"])
    model.add_variables(1, labels=3)
    model.set_evidence({"rain": "yes", 2: 1})
    assert model.named([1, 0, 1]) == {"rain": "yes", (0, 1): "no", 2: 1}
    assert (model.energy([1, 0, 1]), model.energy([0, 0, 1])) == (0, np.inf)
    model.set_evidence(None)
    assert model.energy([0, 0, 1]) == 0


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("subclass", [np.matrix, np.ma.array])
def test_whole_numbers_may_come_in_an_array_subclass(subclass):
    model = pm.Model()
    model.add_variables(3)
    model.add_pairwise(subclass([[0, 1], [2, 1]]), [[0, 1], [2, 0]])
    assert model.energy(subclass([0, 1, 1])) == 1


def test_a_masked_variable_number_is_refused():
    model = pm.Model()
    model.add_variables(3)
    with pytest.raises(pm.InputError, match="edges has masked entries"):
        model.add_pairwise(np.ma.masked_equal([[0, 1], [1, 10**12]], 10**12), pm.Potts())


def test_editing_a_shallow_copy_leaves_the_model_alone():
    model = pm.Model()
    model.add_unary(model.add_variables(2, names="ab"), [1, 2])
    assert model.graph.floor == 2
    twin = copy.copy(model)
    twin.add_unary(0, [-5, -5])
    twin.add_pairwise([0, 1], pm.Potts(7))
    twin.add_variables(1, names="c")
    model.add_variables(1, labels=3, names="c")
    assert (model.energy([0, 1, 2]), twin.energy([0, 1, 1])) == (3, 5)


@pytest.mark.parametrize("shape", [(30, 40), (3, 4), (5,), 5, [30, 40], [3, 4], [8, 8, 8], (np.int64(3), 7)])
def test_a_shape_is_no_grid(shape):
    with pytest.raises(pm.InputError, match="shape"):
        pm.grid_edges(shape)


@pytest.mark.parametrize("chain", [list(np.array([3, 4])), (0, 5), np.array([30, 40])])
def test_a_short_chain_is_a_grid(chain):
    assert pm.grid_edges(chain).tolist() == [list(chain)]


@pytest.mark.parametrize("names", [[1, 2, 3], ["1", "2", "3"], [0.5, "b", 7], [-1, 1, 2]])
def test_a_position_does_not_pass_for_a_numeric_name(names):
    model = pm.Model()
    model.add_variables(3, labels=3, names=names, label_names=names)
    model.add_variables(2)
    for observed in {0: names[0]}, {names[0]: 0}:
        with pytest.raises(pm.InputError, match="positions=True"):
            model.set_evidence(observed)
    model.set_evidence({names[0]: names[2], 4: 1})
    assert model.evidence == {0: 2, 4: 1}
    model.set_evidence({1: 1, 2: 0}, positions=True)
    assert model.evidence == {1: 1, 2: 0}


def test_positions_pass_beside_other_names():
    model = pm.Model()
    model.add_variables(2, names=["rain", "wet"], label_names=["no", "yes"])
    model.set_evidence({0: "yes", "wet": 0})
    assert model.evidence == {0: 1, 1: 0}
    with pytest.raises(pm.InputError, match="two labels"):
        model.set_evidence({0: "yes", "rain": "no"})


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.add_unary(0, [5, 5]),
        lambda m: m.set_unary(1, [5, 5]),
        lambda m: m.add_constant(1),
        lambda m: m.add_pairwise([[0, 1]], pm.Potts(2)),
        lambda m: m.add_factor([0, 1, 2], np.ones((2, 2, 2))),
        lambda m: m.add_label_costs([0, 1], [1, 1]),
        lambda m: m.require_connected([0, 1, 2], [[0, 1], [1, 2]]),
        lambda m: m.set_evidence({"a": 0}),
        lambda m: m.add_unary(m.add_variables(1, names=["d"]), [1, 1]),
    ],
)
@pytest.mark.parametrize("changed", [0, 1])
def test_a_copy_is_independent(change, changed):
    model = pm.Model()
    model.add_pairwise(pm.grid_edges(model.add_variables(3, names="abc")), pm.Potts(1))
    model.add_label_costs([1, 2], [0, 3])
    before, both = model.energy([1, 0, 1]), (model, model.copy())
    change(both[changed])
    assert both[changed].energy([1, 0, 1, 0][: both[changed].n_variables]) > before
    assert both[1 - changed].energy([1, 0, 1]) == before and list(both[1 - changed].names.numbers) == list("abc")


def test_help_shows_short_signatures():
    for subject in pm.Model, pm.read, pm.write, pm.grid_edges:
        assert not re.search("_SupportsArray|getfixture|os.PathLike", pydoc.render_doc(subject))


def test_a_files_cutoff_survives_in_a_pickle_that_kept_it_in_three_fields():
    model = pm.Model()
    model.add_unary(model.add_variables(1), [0, 3])
    old = {"_cutoff": 3.0, "_cutoff_follows_costs": True, "_cutoff_error": (), "_graph": None, "_merged": None}
    (opened := object.__new__(pm.Model)).__setstate__(model.__getstate__() | old)
    opened.add_constant(10)
    assert (opened.cutoff, opened.energy([0]), opened.energy([1])) == (13, 10, np.inf)
    assert vars(opened).keys() == vars(model).keys()
