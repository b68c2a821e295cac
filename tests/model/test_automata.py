import numpy as np
import pytest

import polymrf as pm
from polymrf.model.automata import deterministic_form
from tests.random_requirements import all_energies, required_model


def finite_labellings(model):
    """Extend labellings one variable at a time, and drop those that a finished term forbids."""
    graph, rows = model.graph, np.zeros((1, 0), int)
    (scope, start), costs = graph.scopes, graph.entries()
    for variable, count in enumerate(graph.n_labels):
        rows = np.column_stack([rows.repeat(count, axis=0), np.tile(np.arange(count), len(rows))])
        for term in np.flatnonzero(scope[start[1:] - 1] == variable):
            on = scope[start[term] : start[term + 1]]
            entry = np.ravel_multi_index(rows[:, on].T, graph.n_labels[on])
            rows = rows[costs[graph.entry_start[term] + entry] < np.inf]
    return rows if graph.constant < np.inf else rows[:0]


@pytest.mark.parametrize("seed", range(60))
def test_labellings_correspond_one_to_one(seed):
    model = required_model(seed, connected=seed % 2)
    form, energies = deterministic_form(model, connectivity=True), all_energies(model)
    assert not form.constraints
    assert not form.connectivity
    assert form.graph.n_variables == form.n_variables
    rows = finite_labellings(form)
    assert rows[:, : model.n_variables].tolist() == np.argwhere(energies < np.inf).tolist()
    assert [form.energy(row) for row in rows] == pytest.approx(energies[energies < np.inf], abs=1e-12)


def test_potentials_and_connectivity_can_stay():
    model = pm.Model()
    x = model.add_variables(3, names="abc")
    model.add_label_costs(x, [1, 2])
    model.add_constraint(x, [0, 1], lower=2, upper=2)
    model.require_connected(x, [[0, 1], [1, 2]])
    model.cutoff = 10
    form = deterministic_form(model, potentials=False)
    assert (form.n_variables, form.graph.n_variables, len(form.connectivity), form.cutoff) == (5, 7, 1, 10)
    assert pm.solve(form).energy == 3
    assert (model.n_variables, len(model.constraints)) == (3, 1)


def test_many_values_get_an_automaton_each():
    model = pm.Model()
    model.require_distinct(model.add_variables(3, labels=12), except_label=0)
    assert len(finite_labellings(deterministic_form(model))) == 11 * 10 * 9 + 3 * 11 * 10 + 3 * 11 + 1


@pytest.mark.parametrize("n", [60, 100_000])
def test_too_many_states_are_refused(n):
    model = pm.Model()
    weights = np.random.default_rng(0).integers(10**9, size=(n, 2))
    model.add_constraint(model.add_variables(n), weights, upper=int(weights.sum()) // 2)
    with pytest.raises(pm.TooLargeError, match="too many states"):
        deterministic_form(model)
