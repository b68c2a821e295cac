"""Certificates for models with connectivity requirements."""

import contextlib
from functools import cache

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.connectivity import COVER, INDEGREE, SEPARATOR
from polymrf.certificates.rules.layout import Refuted
from polymrf.certificates.rules.trees import CUT, NEW_SET
from polymrf.evidence import Proof
from polymrf.evidence.steps import STOP, WRITE, step
from polymrf.relaxations import connected
from polymrf.solvers.connected import arcs, case, rooted
from tests.certificates.forging import proved_by
from tests.shared_data import DATA, expected
from tests.solvers.conformance import check_certificate
from tests.solvers.connected.brute import attractive, general, optimum
from tests.solvers.connected.test_solving import speckled


def steiner(seed, coupling=0.0, scale=1.0):
    """Terminals that each touch three of the other vertices, so that the LP is often fractional."""
    random, model, k, n = np.random.default_rng(seed), pm.Model(), 12, 22
    edges = [(terminal, k + other) for terminal in range(k) for other in random.choice(n, 3, replace=False)]
    edges = np.array(edges + [(k + u, k + v) for u, v in random.integers(n, size=(25, 2)) if u != v])
    costs = scale * np.append(-random.uniform(3, 40, k), random.uniform(4, 7, n))
    model.add_unary(model.add_variables(k + n), np.outer(costs.round() if seed % 2 else costs, [0, 1]))
    if coupling:
        model.add_pairwise(edges, pm.Potts(scale * coupling))
    model.require_connected(range(k + n), edges, roots=range(k) if seed % 3 == 0 else None)
    return model


def lopsided(seed):
    """Variables with one label, tables that forbid a row or a column, and a pair that is no edge."""
    random, model = np.random.default_rng(seed), pm.Model()
    n_labels = np.append(2, np.where(random.random(8) < 0.15, 1, 2))
    edges = pm.grid_edges(model.add_variables(9, n_labels).reshape(3, 3))
    for variable, count in enumerate(n_labels):
        model.add_factor([variable], 3 * random.normal(size=count))
    for u, v in edges:
        table = random.random((2, 2)) * (1 - np.eye(2)) + random.normal(size=2) + random.normal(size=(2, 1))
        table[random.random(2) < 0.03], table[:, random.random(2) < 0.03] = np.inf, np.inf
        model.add_factor([u, v], table[: n_labels[u], : n_labels[v]])
    model.add_factor([0, 8], np.array([[1.0, 2], [3, 4]])[:, : n_labels[8]])
    model.require_connected(range(9), edges, seed % 2, roots=[0] if seed % 4 == 0 else None)
    return model


def above(best):
    return best + 1e-13 * abs(best)  # as the optimum is itself a rounded sum


def assert_certified(model, best):
    result = pm.solve(model, certify=True)
    assert (result.status, result.bound_source) == ("optimal" if best < np.inf else "infeasible", "dual")
    assert check_certificate(model, result, above(best)).bound == pytest.approx(best, rel=1e-9)
    return list(result.certificate) if isinstance(result.certificate, Proof) else []


@pytest.mark.parametrize(("build", "count"), [(attractive, 45), (lopsided, 25), (general, 12)])
def test_small_models_match_brute_force(build, count):
    for model in map(build, range(count)):
        assert_certified(model, best := optimum(model))
        check_certificate(model, pm.relax(model), above(best))


def test_larger_models_use_every_kind_of_row():
    models = [steiner(seed, coupling) for seed in range(8) for coupling in (0, 0.5)]
    models += [speckled(seed, 7) for seed in range(4)]
    steps = [each for model in models for each in assert_certified(model, pm.solve(model).energy)]
    assert "branch" in {rule for rule, _ in steps}
    assert np.any([list(map(len, arguments)) for rule, arguments in steps if rule == "tree"], axis=0).all()


@pytest.mark.parametrize("scale", [1e-9, 1e13, 1e17])
def test_scale_changes_no_verdict(scale):
    for model in steiner(2, 0.5, scale), steiner(4, 0, scale):
        assert_certified(model, pm.solve(model).energy)


def test_penalties():
    for seed in range(12):
        model = attractive(seed)
        model.add_unary(np.random.default_rng(seed).permutation(10)[:4], 1e12 * np.eye(2)[[0, 1, 0, 1]])
        assert_certified(model, optimum(model))
    model = speckled(6, 7)
    model.add_unary([3, 20], 1e9 * np.eye(2))
    check_certificate(model, pm.solve(model, certify=True, time_limit=0))  # stops while the unit is coarse


def test_a_trail_that_outgrows_its_buffer(monkeypatch):
    monkeypatch.setattr("polymrf.solvers.connected.dual_ascent._TRAIL_ITEMS", 8)
    monkeypatch.setattr("polymrf.solvers.connected.dual_ascent._TRAIL_ITEMS_A_VERTEX", 4)
    monkeypatch.setattr(rooted, "_LOGGED_NONZEROS", 60)
    for model in speckled(0, 7), speckled(1, 7), steiner(2):
        assert_certified(model, pm.solve(model).energy)


@pytest.mark.parametrize("how", ["roots apart", "root forbidden", "no vertices", "competing"])
def test_infeasible_models(how):
    model, path = pm.Model(), [[0, 1], [1, 2]]
    model.add_unary(model.add_variables(3), [[0, 0.5], [1, np.inf if how == "root forbidden" else 0], [0, 2]])
    if how == "no vertices":
        model.require_connected([], [], allow_empty=False)
    else:
        roots = [1] if how == "root forbidden" else [0, 2]
        model.require_connected([0, 1, 2], path[: 1 if how == "roots apart" else 2], roots=roots)
    if how == "competing":
        model.require_connected([1], [], 0, allow_empty=False)
    assert_certified(model, np.inf)
    check_certificate(model, pm.relax(model))


@pytest.mark.parametrize("model", [speckled(1, 7), steiner(3, 0.5), general(1)], ids=["image", "steiner", "general"])
def test_stopped_runs(model):
    whole = pm.solve(model, certify=True)
    stops = np.unique(np.linspace(1, len(whole.history), 7).astype(int))
    for limit in [{"time_limit": 0}, *({"callback": lambda row, at=at: row.iteration >= at} for at in stops)]:
        check_certificate(model, pm.solve(model, certify=True, **limit), above(whole.energy))


@pytest.mark.parametrize("row", expected("mwcs/"), ids=lambda row: row["file"])
def test_public_files(row):
    model = pm.read(DATA / row["file"])
    result = pm.solve(model, certify=True, time_limit=60)
    assert result.status == "optimal"
    check_certificate(model, result, above(result.energy))


def assert_refused(models, reason):
    """The faulty solver may be right by luck, or notice that it is not. Otherwise the checker must notice."""
    reasons = []
    for model, best in models:
        try:
            check_certificate(model, pm.solve(model, certify=True), above(best))
        except (pm.InputError, pm.SolverError) as error:
            reasons.append(str(error))
    assert any(reason in each for each in reasons)


@cache
def solved(build, *options):
    return [(model, pm.solve(model).energy) for model in (build(seed, *options) for seed in range(8))]


def test_a_separator_that_does_not_separate(monkeypatch):
    models, minimal = solved(general), connected._minimal
    monkeypatch.setattr(connected, "_minimal", lambda *arguments: minimal(*arguments)[1:])
    assert_refused(models, "does not separate")


def test_a_contraction_that_leaves_out_a_vertex(monkeypatch):
    models, contracted = solved(steiner), rooted.contracted
    monkeypatch.setattr(rooted, "contracted", lambda whole: contracted(whole.within(np.arange(whole.size) != 20)))
    assert_refused(models, "is in no group")


def test_a_root_that_is_left_out(monkeypatch):
    models, reduce = solved(steiner), rooted.RootedSearch._reduce

    def skipping_the_first(search, case, rest):
        if len(search.log.cases) == 1:
            case.bound = search.run.excess
        reduce(search, case, rest)

    monkeypatch.setattr(rooted.RootedSearch, "_reduce", skipping_the_first)
    assert_refused(models, "The steps prove a bound of")


def test_cuts_that_miss_an_arc(monkeypatch):
    models, ascend = solved(steiner), rooted.ascend

    def blind(network, root, usable, *others):
        return ascend(network, root, usable & (np.arange(len(usable)) % 5 > 0), *others)

    monkeypatch.setattr(rooted, "ascend", blind)
    assert_refused(models, "The steps prove a bound of")


def test_useful_arcs_that_are_dropped(monkeypatch):
    models, useful = solved(steiner), case.Case.useful_arcs
    monkeypatch.setattr(case.Case, "useful_arcs", lambda self, reduced, slack: useful(self, reduced, slack / 8))
    assert_refused(models, "The steps prove a bound of")


def test_preferred_edges_that_hold_a_cycle(monkeypatch):
    models, start = solved(speckled, 6), arcs.ArcForm.__init__

    def preferring_all(form, network, *others):
        start(form, network, *others)
        form.log.preferred.update(map(tuple, form.log.numbering.vertices[network.edges].tolist()))

    monkeypatch.setattr(arcs.ArcForm, "__init__", preferring_all)
    assert_refused(models, "hold a cycle")


def tree(multipliers=(1.0,), items=(), passing=(), onward=(), paired=(), dropped=()):
    """The ends of a path of three are terminals, and the first is the root."""
    rule = step("tree", multipliers, items, passing, onward, paired, dropped)
    return step("roots", [0, 2], [0], ()), rule, STOP


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (step("connected", 1, (), (), (), ()), "no such"),
        (step("connected", 0, [-1.0], [SEPARATOR], [3], [0, 2, 1]), "negative"),
        (step("connected", 0, [1.0], [SEPARATOR], [3], [0, 0, 1]), "does not separate"),
        (step("connected", 0, [1.0], [INDEGREE], [2], [0, 0]), "end is wrong"),
        (step("connected", 0, [1.0], [COVER], [3], [0, 1, 2]), "cover"),
        (tree(items=[NEW_SET, 2, 0, CUT]), "holds the root"),
        (tree(items=[NEW_SET, 1, CUT]), "off the tree"),
        (tree(items=[NEW_SET, 2, 6 + 3, CUT]), "leads nowhere"),
        (tree([-1.0], items=[NEW_SET, 2, CUT]), "negative"),
        (tree(passing=[2]), "does not hold"),
        (tree(onward=[0]), "does not hold"),
        (tree(paired=[2]), "not preferred"),
    ],
)
def test_invalid_rows_are_refused(steps, reason):
    model, path = pm.Model(), [[0, 1], [1, 2]]
    model.add_unary(model.add_variables(3), np.outer([-3, 1, -4], [0, 1]))
    model.add_pairwise(path, pm.Potts(0.25))
    model.require_connected([0, 1, 2], path)
    with pytest.raises(Refuted, match=reason):
        proved_by(model, Proof((WRITE, steps, STOP)))


def mutated(given, random):
    array = np.ravel(given).copy()
    if not len(array):
        return random.integers(12, size=2)
    at, how = random.integers(len(array)), random.integers(5)
    if how < 2:
        return np.delete(array, at) if how else np.insert(array, at, random.choice(array))
    if array.dtype.kind == "f":
        array[at if how < 4 else slice(None)] *= random.choice([-1, 0, 1.1, 2, 1e3])
    elif array.dtype.kind == "b":
        array[at] ^= True
    else:
        array[at] = random.choice([array[at] - 1, array[at] + 1, random.choice(array), -3, 2**31 - 1])
    return array


def test_no_changed_step_proves_too_much():
    random, changed = np.random.default_rng(0), set()
    for model, best in solved(general)[:4] + solved(steiner) + solved(speckled, 6) + solved(attractive):
        proof = pm.solve(model, certify=True).certificate
        steps = list(proof) if isinstance(proof, Proof) else []
        places = [at for at, (rule, _) in enumerate(steps) if rule in ("connected", "contract", "roots", "tree")]
        for at in random.choice(places, 30) if places else ():
            (rule, arguments), forged = steps[at], steps.copy()
            which = random.integers(len(arguments))
            forged[at] = rule, [*arguments[:which], mutated(arguments[which], random), *arguments[which + 1 :]]
            with contextlib.suppress(Refuted):
                assert proved_by(model, forged) <= above(best)
                changed.add(rule)
    assert len(changed) == 4


@pytest.mark.parametrize("coupling", [0, 0.5])
def test_no_proof_hides_a_labelling_that_has_become_better(coupling):
    random = np.random.default_rng(0)
    for seed in 2, 3, 4:
        proof = list(pm.solve(steiner(seed, coupling), certify=True).certificate)
        for _ in range(5):
            model = steiner(seed, coupling)
            model.add_unary(random.choice(34, 3), np.outer(random.uniform(-9, 9, 3), [0, 1]))
            assert proved_by(model, proof) <= above(pm.solve(model).energy)
