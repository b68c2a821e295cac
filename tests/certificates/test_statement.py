"""The statement against exact rational arithmetic, with the same terms added in many orders."""

import hashlib
import itertools
import math
import pickle
import struct
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.statement import exact_energy, statement_of
from polymrf.kernels.pairwise import LINEAR, SCALED_PROFILE, SCALED_TABLE
from polymrf.model.exact_sums import ExactSums
from polymrf.model.terms import expand_pairs

COUNTS = [3, 3, 3, 4, 2]


def exact(values):
    values = [float(value) for value in values]
    return math.inf if math.inf in values else sum(map(Fraction, values), Fraction(0))


def down(value):
    return math.nextafter(float(value), -math.inf) if float(value) > value else float(value)


def awkward(rng, shape=()):
    return rng.choice([0.1, -0.1, 1 / 3, 1.0, -1.0, 0.0, -0.0, 1e17, -1e17, 1e-40, -3e-200, 5e-324, 2.0**-53], shape)


def whole(rng, shape=()):
    return rng.integers(-9, 9, shape).astype(float)


def empty(counts=COUNTS):
    model = pm.Model()
    model.add_variables(len(counts), counts)
    return model


def written_out(statement):
    """Return each scope's table."""
    n_labels, pairs, factors = statement.n_labels, statement.pairs, statement.factors
    tables = {(v,): costs for v, costs in enumerate(np.split(statement.unary, np.cumsum(n_labels)[:-1]))}
    for at, ends in enumerate(pairs.ends):
        tables[tuple(ends)] = expand_pairs(pairs.subset(np.array([at])), statement.tables, n_labels[ends][None])
    for at in range(len(factors.table)):
        scope = factors.scope[factors.start[at] : factors.start[at + 1]]
        tables[tuple(scope)] = statement.tables.gathered(factors.table[at : at + 1])
    assert len(tables) == len(n_labels) + len(pairs.table) + len(factors.table)
    assert list(tables) == sorted(tables, key=lambda scope: (len(scope), scope))
    assert all(list(scope) == sorted(scope) for scope in tables) and np.isfinite(pairs.weight).all()
    return {scope: costs.reshape(n_labels[list(scope)]) for scope, costs in tables.items()}


def random_terms(rng, draw):
    """Return (scope, table, structured cost or None) for terms whose scopes often repeat."""
    terms = []
    for arity in rng.choice([0, 1, 1, 2, 3, 3, 4], 14):
        scope = np.sort(rng.choice(len(COUNTS), arity, replace=False))
        table = draw(rng, tuple(np.take(COUNTS, scope)))
        terms.append((scope, np.where(rng.random(table.shape) < 0.02 * bool(arity), np.inf, table), None))
    for _ in range(8):
        scope = np.sort(rng.choice(len(COUNTS), 2, replace=False))
        distance = np.abs(np.subtract.outer(*(np.arange(COUNTS[v]) for v in scope)))
        for kind in rng.integers(5, size=1).repeat(rng.integers(1, 4)):
            weight = float(draw(rng))
            table, cost = [
                (weight * (distance > 0), pm.Potts(weight)),
                (weight * np.minimum(distance, 2.5), pm.TruncatedLinear(weight, 2.5)),
                (weight * distance**2, pm.TruncatedQuadratic(weight)),
                (weight * np.sqrt(distance), pm.Scaled(np.sqrt(distance), weight)),
                (np.where(distance, np.inf, 0), pm.Potts(np.inf)) if rng.random() < 0.2 else (distance, None),
            ][kind]
            terms.append((scope, table, cost))
    return terms


def shuffled(rng, terms):
    model = empty()
    for at in rng.permutation(len(terms)):
        scope, table, cost = terms[at]
        axes = rng.permutation(len(scope))
        if cost is not None:
            turned = pm.Scaled(np.transpose(cost.table, axes), cost.weight) if isinstance(cost, pm.Scaled) else cost
            model.add_pairwise([scope[axes]], turned)
        elif len(scope) == 1 and rng.random() < 0.5:
            model.add_unary(scope, table)
        else:
            model.add_factor(scope[axes], table.transpose(axes))
    return model


@pytest.mark.parametrize("draw", [awkward, whole, lambda rng, shape=(): rng.normal(size=shape)])
@pytest.mark.parametrize("seed", range(10))
def test_every_cost_is_the_exact_sum_rounded_down_in_any_order(seed, draw):
    rng = np.random.default_rng(seed)
    terms, by_scope = random_terms(rng, draw), defaultdict(list)
    for scope, table, _ in terms:
        by_scope[tuple(scope)].append(table)
    models = [shuffled(rng, terms) for _ in range(3)]
    assert len({statement_of(model).fingerprint for model in models}) == 1
    for model in models:
        statement = statement_of(model)
        tables = written_out(statement)
        assert exact(statement.constants) == exact(by_scope[()]) and by_scope.keys() - tables.keys() == {()}
        for scope, table in tables.items():
            for index in np.ndindex(table.shape):
                assert table[index] == down(exact(given[index] for given in by_scope[scope]))
        for labels in rng.integers(COUNTS, size=(10, len(COUNTS))):
            assert exact_energy(model, labels) == float(exact(table[tuple(labels[s])] for s, table, _ in terms))


def test_sums_keep_every_bit_in_few_rows():
    rng = np.random.default_rng(0)
    for spread in 1, 60, 990:
        costs = rng.choice([-1, 1, 1.5, -0.1], (30, 200)) * 2.0 ** rng.integers(-spread, spread, (30, 200))
        costs = rng.permutation(np.vstack([costs, -costs[:27]]))
        sums = ExactSums(np.zeros(200))
        sums.add(np.array([0, 200]), np.zeros(len(costs), np.int64), costs.ravel())
        assert sums.rounded_down().tolist() == [down(exact(column)) for column in costs.T]
    sums = ExactSums(np.zeros(1))
    sums.add(np.array([0, 1]), np.zeros(100_000, np.int64), rng.random(100_000))
    assert len(sums.errors) == 1


def test_an_overflow_is_refused_until_the_costs_are_replaced():
    model = empty([2])
    model._unary.add(np.array([0, 2]), np.zeros(3, np.int64), np.array([0.9e308, 0]))
    for ask in statement_of, lambda model: exact_energy(model, [0]):
        with pytest.raises(pm.TooLargeError, match="Scale them down"):
            ask(model)
    model.set_unary(0, [1, 2])
    assert statement_of(model).unary.tolist() == [1, 2]


@pytest.mark.parametrize("seed", range(20))
def test_multiples_of_one_table_stay_unexpanded_and_below_their_sum(seed):
    rng, edges = np.random.default_rng(seed), np.array([[0, 1], [1, 2], [0, 2]] * 3)
    table = whole(rng, (3, 3)) if seed % 2 else rng.normal(size=(3, 3))
    table[0, 1] = np.inf
    weights = np.abs(whole(rng, 9)) + 1 if seed % 4 < 2 else rng.random(9)
    if tiny := seed >= 16:
        weights *= 1e-320
    statements = []
    for order in np.arange(9), rng.permutation(9):
        model = empty()
        model.add_pairwise(edges[order], pm.Scaled(table, weights[order]))
        statements.append(statement_of(model))
    assert statements[0].fingerprint == statements[1].fingerprint
    assert tiny or (statements[0].pairs.kind == SCALED_TABLE).all()
    for at, index in itertools.product(range(3), np.ndindex(3, 3)):
        cost, total = written_out(statements[0])[tuple(edges[at])][index], exact(weights[at::3] * table[index])
        assert cost == total or (seed % 4 != 1 and total - 12 * math.ulp(total) <= cost < total)


def test_costs_by_distance_keep_their_form_where_that_is_exact():
    model = empty([100] * 4)
    model.add_pairwise([[0, 1], [1, 0]], pm.Potts([0.1, 0.7]))
    model.add_pairwise([[1, 2], [2, 1]], pm.TruncatedLinear([3, -8]))
    model.add_pairwise([[2, 3], [3, 2]], pm.TruncatedLinear([0.1, 0.7], cap=9))
    statement = statement_of(model)
    assert statement.pairs.kind.tolist() == [LINEAR, LINEAR, SCALED_PROFILE] and len(statement.tables.values) == 10


def test_unary_sums_survive_replacing_growing_copying_and_pickling():
    model = empty([2, 2])
    model.add_unary([0, 1, 0, 1, 0, 1], np.repeat([1e17, 1, -1e17], 2)[:, None] * [1, -1])
    for cost in 1e17, 3, -1e17:
        model.add_constant(cost)
    before, twins = statement_of(model), [model.copy(), pickle.loads(pickle.dumps(model))]
    assert not model.graph.unary.any() and model.graph.constant == 0
    model.set_unary(1, [5, 6])
    model.add_unary(model.add_variables(1), [7, np.inf])
    model.add_unary(0, [0.5, np.inf])
    assert statement_of(model).unary.tolist() == [1.5, np.inf, 5, 6, 7, np.inf]
    for statement in before, *map(statement_of, twins):
        assert statement.unary.tolist() == [1, -1, 1, -1] and statement.constants.tolist() == [3]


def test_a_statement_shares_the_unary_costs_and_outlasts_a_change():
    model = empty([2])
    model.add_unary(0, [1, 2])
    statement = statement_of(model)
    assert np.shares_memory(statement.unary, model.graph.unary)
    model.add_unary(0, [1, 2])
    assert statement.unary.tolist() == [1, 2]


def test_the_sums_in_an_old_pickle_count_as_its_terms():
    model = pickle.loads((Path(__file__).parents[1] / "stored" / "0.1.0.pickle").read_bytes())[0]
    statement = statement_of(model)
    assert (statement.unary == model.graph.unary).all() and statement.constants.tolist() == [7]
    assert statement.cutoff.tolist() == [100]


def test_the_fingerprint_follows_its_specification():
    model = empty([1, 2, 2])
    model.add_pairwise([[0, 2], [0, 1]], [[[3, -0.0]], [[3, 0.0]]])
    model.add_pairwise([[2, 1]], pm.Potts(5))
    model.add_constant(0.5)
    arrays = [[3, 0], [1, 2, 2], [0.5], [0.0] * 5, [0, 1, 0, 2, 1, 2], [0, 0, 1], [0.0, 0.0, 5.0], [1.0] * 3]
    arrays += [[], [], [0, 0, -1], [2]]
    numbers = [number for array in arrays for number in (len(array), *array)] + [3.0, 0.0]
    data = b"".join(struct.pack("<d" if isinstance(number, float) else "<q", number) for number in numbers)
    assert statement_of(model).fingerprint == hashlib.sha256(data).hexdigest()


def test_the_fingerprint_ignores_sharing_and_sees_every_entry():
    rng = np.random.default_rng(0)
    edges = np.column_stack([np.arange(9000), np.arange(1, 9001)])
    tables, numbers = rng.random((6000, 3, 3)), rng.permutation(9000) % 6000
    shared, apart, changed = (empty([3] * 9001) for _ in range(3))
    shared.add_tables(np.full(9000, 2), edges, tables, numbers)
    apart.add_pairwise(edges[::-1, ::-1], tables[numbers[::-1]].transpose(0, 2, 1))
    own = tables[numbers]
    own[-1, -1, -1] += 1
    changed.add_pairwise(edges, own)
    assert statement_of(shared).fingerprint == statement_of(apart).fingerprint != statement_of(changed).fingerprint


def test_every_change_changes_the_fingerprint():
    changes = [
        lambda model: None,
        lambda model: model.add_variables(1, labels=1),
        lambda model: model.add_constant(1e-300),
        lambda model: model.add_unary(0, [0, 0, 1e-300]),
        lambda model: model.set_evidence({0: 1}),
        lambda model: model.add_pairwise([[0, 1]], pm.Potts(1)),
        lambda model: model.add_pairwise([[0, 2]], pm.Potts(1)),
        lambda model: model.add_pairwise([[0, 1]], pm.Potts(2)),
        lambda model: model.add_pairwise([[0, 1]], pm.TruncatedLinear(1, 2)),
        lambda model: model.add_pairwise([[0, 1]], pm.TruncatedQuadratic(1, 2)),
        lambda model: model.add_factor([0, 1, 2], np.arange(27).reshape(3, 3, 3)),
        lambda model: model.add_factor([1, 0, 2], np.arange(27).reshape(3, 3, 3)),
        lambda model: model.require_connected([0, 1], [[0, 1]]),
        lambda model: model.require_connected([0, 1], [[0, 1]], allow_empty=False),
        *PARTS,
    ]
    models = [empty() for _ in changes]
    for model, change in zip(models, changes, strict=True):
        change(model)
    assert (
        len({statement_of(model).fingerprint for model in [*models, empty([3, 3, 3, 2, 4]), pm.Model()]})
        == len(changes) + 2
    )


PARTS = [
    lambda model: model.add_patterns([[0, 1], [1, 2]], [[0, 1], [2, 2], [1, 1]], [0.1, 0.7, np.inf], 0.3),
    lambda model: model.add_robust_potts([0, 1, 2], 0.9, 2, [0.1, 0.2, 0.3]),
    lambda model: model.add_robust_potts([0, 1, 2], [np.inf, 0.3], 3, segments=[0, 1, 1]),
    lambda model: model.add_label_costs([0, 2], {0: 0.1, (1, 2): -0.7}),
    lambda model: model.add_cooccurrence([0, 1, 2], lambda used: 0.1 * (sum(used) % 3) - len(used) / 3),
    lambda model: model.require_connected([0, 1, 2], [[0, 1], [1, 2]]),
    lambda model: model.require_connected([0, 1, 2], [[0, 2], [1, 2]], label=2),
]


def least_over_switches(statement, labels):
    """Eliminate the switches in order, exactly. Each has at most one later neighbour."""
    tables, n = written_out(statement), len(labels)
    costs = {v: [exact([cost]) for cost in tables[v,]] for v in range(len(statement.n_labels))}
    for v, label in enumerate(labels):
        costs[v] = [cost if own == label else math.inf for own, cost in enumerate(costs[v])]
    linked = set()
    for u, v in statement.pairs.ends.tolist():
        linked.add(u)
        for state, column in enumerate(tables[u, v].T):
            paid = [exact([cost]) + own for cost, own in zip(column, costs[u], strict=True)]
            costs[v][state] += exact([column[labels[u]]]) if u < n else min(paid)
    return sum(min(own) for v, own in costs.items() if v < n or v not in linked)


@pytest.mark.parametrize("add", PARTS[:5])
def test_the_energy_of_a_potential_is_the_least_over_its_switches(add):
    model = empty([3, 3, 3])
    add(model)
    statement = statement_of(model)
    assert (statement.n_labels == model.graph.n_labels).all() and (statement.unary == model.graph.unary).all()
    assert (statement.pairs.ends == model.graph.pairs.ends).all()
    for labels in np.ndindex(3, 3, 3):
        assert exact_energy(model, labels) == float(least_over_switches(statement, labels))


@pytest.mark.parametrize("count", range(3, 14))
def test_switch_states_that_nearly_tie(count):
    model = empty([2] * (2 * count))
    model.add_robust_potts(np.arange(2 * count), 1, truncation=count, min_costs=[0, 1e-40])
    model.add_constant(-1)
    least = min(count * Fraction(1 / count), 1)
    assert exact_energy(model, [0, 1] * count) == float(least - 1)


@pytest.mark.parametrize("seed", range(5))
def test_parts_put_potentials_and_requirements_in_the_certificates_order(seed):
    adds, first, second = [*PARTS, PARTS[1]], empty(), empty()
    for add, at in zip(adds, np.random.default_rng(seed).permutation(len(adds)), strict=True):
        add(first), adds[at](second)
    wanted, own = statement_of(first), statement_of(second)
    found = statement_of(second, wanted.parts)
    assert (found.fingerprint, found.parts) == (wanted.fingerprint, wanted.parts) and own.parts != wanted.parts
    assert all((costs == written_out(wanted)[scope]).all() for scope, costs in written_out(found).items())
    for bad in [], wanted.parts[1:], wanted.parts[:1] * 8, wanted.parts[::-1] * 2, [[1], None], "text", 7:
        statement = statement_of(second, bad)
        assert sorted(statement.parts) == sorted(own.parts) and len(statement.requirements) == 2
        assert sorted(statement.n_labels) == sorted(own.n_labels)


def test_a_files_cutoff_moves_by_the_exact_constants(tmp_path):
    (tmp_path / "m.wcsp").write_text("m 1 2 2 6\n2\n0 2 0\n1 0 3 1 1 4\n")
    for constants in itertools.permutations([0.1, 1e6 / 3, -1e-30]):
        model = pm.read(tmp_path / "m.wcsp")
        for constant in constants:
            model.add_constant(constant)
        statement, limit = statement_of(model), exact([6, *constants])
        assert exact(statement.cutoff) == limit
        assert (exact_energy(model, [0]), exact_energy(model, [1])) == (float(limit - 1), math.inf)
    model.add_constant(np.inf)
    assert statement_of(model).constants.tolist() == [np.inf] and exact_energy(model, [0]) == np.inf


def test_forbidden_and_malformed_labellings():
    model = empty([2, 2, 2])
    model.add_unary(0, [0, 1])
    model.require_connected([0, 1, 2], [[0, 1], [1, 2]])
    model.set_evidence({2: 1})
    assert [exact_energy(model, labels) for labels in ([1, 1, 1], [1, 0, 1], [1, 1, 0])] == [1, np.inf, np.inf]
    assert statement_of(model).unary.tolist() == [0, 1, 0, 0, np.inf, 0]
    for cutoff, energy in (1, np.inf), (1.5, 1), (0, np.inf), (-np.inf, np.inf), (np.inf, 1):
        model.cutoff = cutoff
        assert (statement_of(model).cutoff.sum(), exact_energy(model, [1, 1, 1])) == (cutoff, energy)
    for labels in [0, 0], [0, 0, 2], [0, 0, -1], [0, 0.5, 1]:
        with pytest.raises(pm.InputError):
            exact_energy(model, labels)
    assert exact_energy(pm.Model(), []) == 0
