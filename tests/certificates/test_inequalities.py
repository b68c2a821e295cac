"""Branch and cut on conflicts, and the rules `inequalities` and `charge` that check it."""

import itertools
from contextlib import suppress
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.inequalities import CLIQUE, HALF
from polymrf.certificates.rules.layout import Refuted
from polymrf.evidence.steps import listed_terms
from polymrf.polyhedra import LinearProgram
from polymrf.polyhedra.duality import dual_bound
from polymrf.solvers import schedule
from polymrf.solvers.core.run import Run
from polymrf.solvers.exact.elimination import eliminate_all
from polymrf.solvers.lp import conflict_search, label_form
from polymrf.solvers.lp.conflict_search import search_with_conflicts
from polymrf.solvers.lp.cutting_planes import sharp_bound
from tests.certificates.forging import proof_of, proved_by
from tests.certificates.test_mutations import cheapened, mutated, optimum
from tests.solvers.conformance import check_certificate, knotted, model_of, run_stage

BOTH = np.array([[0, 0], [0, np.inf]])


@cache
def packing(seed, n=11):
    """Label 0 declines at a cost. Other labels conflict in twos and threes, at an infinite cost or a penalty."""
    rng = np.random.default_rng(seed)
    n_labels, hard = rng.integers(2, 4, n), [np.inf, 1024.0][seed % 3 == 0]
    prizes = rng.integers(5, 12, n) if seed % 2 else rng.integers(2**10, 2**11, n) / 2**8
    terms = [(np.array([v]), prizes[v] * (np.arange(count) == 0)) for v, count in enumerate(n_labels)]
    for scope in map(np.array, [*itertools.combinations(range(n), 2), *itertools.combinations(range(n), 3)]):
        if rng.random() < (0.5 if len(scope) == 2 else 0.1):
            table, inner = np.zeros(n_labels[scope]), (slice(1, None),) * len(scope)
            table[inner] = np.where(rng.random(table[inner].shape) < 0.7, hard, seed % 4 == 1 and rng.random() < 0.2)
            terms.append((scope, table))
    return n_labels, terms, model_of(n_labels, *terms), optimum(n_labels, terms)


def certified(model, rounds=np.inf):
    def search(run):
        (turn := run.turn()).max_iterations = rounds
        search_with_conflicts(turn)

    return run_stage(search, model, certify=True)


def kinds_in(steps):
    return {min(kind, 0) for rule, arguments in steps if rule == "inequalities" for kind in arguments[1]}


def test_packings_are_proved_with_every_kind_of_row():
    kinds = set()
    for seed in range(24):
        *_, model, least = packing(seed)
        result = certified(model)
        assert (result.status, result.energy) == ("optimal", least) and check_certificate(model, result, least), seed
        kinds |= kinds_in(proof_of(model, result))
    assert kinds == {0, CLIQUE, HALF}


def test_models_that_need_branching_are_proved():
    branched = 0
    for seed in range(30):
        model, energy = knotted(seed)
        result = certified(model)
        assert result.status != "unproved" and result.energy == pytest.approx(energy.min()), seed
        assert check_certificate(model, result, energy.min() + 1e-12), seed
        branched += any(rule == "branch" for rule, _ in proof_of(model, result))
    assert branched > 5


@pytest.mark.parametrize(("n", "n_colours"), [(7, 7), (7, 6)])
def test_an_assignment_and_the_pigeonhole_principle_need_no_branching(n, n_colours):
    model = pm.Model()
    x = model.add_variables(n, n_colours)
    model.add_unary(x, np.random.default_rng(0).integers(0, 99, (n, n_colours)))
    model.add_pairwise(list(itertools.combinations(x, 2)), np.where(np.eye(n_colours), np.inf, 0))
    result, exact = certified(model), run_stage(eliminate_all, model)
    assert (result.status, result.energy) == (exact.status, exact.energy) and check_certificate(model, result)
    assert all(rule != "branch" for rule, _ in proof_of(model, result))


def test_a_search_that_is_stopped_leaves_a_proof():
    *_, model, least = packing(4)
    bounds = {check_certificate(model, certified(model, rounds), least).bound for rounds in range(1, 8)}
    assert len(bounds) > 2


@pytest.mark.parametrize("scale", [1.0, 1e-200, 1e200])
def test_the_sharp_bound_holds_and_loses_less_to_rounding(scale):
    exact = np.frompyfunc(Fraction, 1, 1)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows, limits, duals = rng.integers(0, 4, (40, 20)), rng.integers(1, 9, 40), -scale * rng.random(40)
        program = LinearProgram(rows, row_upper=limits, lower=0, upper=1, c=duals @ rows + scale * rng.normal(size=20))
        value = exact(duals) @ limits + np.minimum(exact(program.c) - exact(duals) @ rows, 0).sum()
        loss = value - Fraction(sharp_bound(program, duals))
        assert 0 <= loss < (value - Fraction(dual_bound(program, program.c, duals))) / 4


@pytest.mark.parametrize("certify", [False, True])
def test_the_schedule_takes_it_for_the_mip_just_if_it_certifies(certify):
    result = run_stage(schedule.search_linearly, packing(1)[2], certify=certify)
    assert (result.status, result.stage) == ("optimal", "branch and cut" if certify else "mip")


def with_a_stranger(function):
    return lambda conflicts, variable, x, by: [
        np.union1d(clique, [np.argmax(x * ~np.isin(np.arange(len(x)), clique))])
        for clique in function(conflicts, variable, x, by)
    ]


def with_more_forbidden(function):
    return lambda graph, entries: function(graph, np.union1d(entries, entries[-40:] - 1))


def with_low_halves(function):
    return lambda pool, rows, limits, sums=None: function(pool, rows, limits - (sums is not None), sums)


def with_cheap_entries_forbidden(function):
    return lambda graph, excess, forbidden: function(graph, excess, forbidden | (excess == excess[0]))


@pytest.mark.parametrize(
    ("owner", "name", "fault", "reason"),
    [
        (label_form, "violated_cliques", with_a_stranger, "share no table|not forbidden"),
        (label_form, "nogoods", with_more_forbidden, "not forbidden"),
        (label_form.RowPool, "add", with_low_halves, "prove a bound"),
        (conflict_search, "LabelForm", with_cheap_entries_forbidden, "prove a bound"),
    ],
)
def test_a_fault_in_the_solver_is_refused(owner, name, fault, reason, monkeypatch, tmp_path):
    monkeypatch.setattr(owner, name, fault(getattr(owner, name)))
    monkeypatch.setattr(Run, "offer_labels", lambda run, labels: False)  # or the solver would see its own fault
    refused = 0
    for seed in range(12):
        *_, model, least = packing(seed)
        if (result := certified(model, 20)).bound > least:
            with pytest.raises(pm.InputError, match=reason):
                pm.save_certificate(model, result, tmp_path / "false.cert")
            if (refused := refused + 1) == 2:
                return
    raise AssertionError(f"The fault made {refused} false claims.")


def pentagon_steps(marked=(), kinds=(CLIQUE,) * 5 + (HALF,), last=range(5), numbers=(5,), multipliers=(1.0,)):
    """At most two corners of a pentagon are independent, so three pay."""
    sides = [(v, (v + 1) % 5) for v in range(5)]
    model = model_of([2] * 5, *(([v], [1, 0]) for v in range(5)), *((side, BOTH) for side in sides))
    items = [*(2 * np.ravel(sides) + 1), *last]
    rows = np.isin(np.arange(30), marked), kinds, [2] * 5 + [len(last)], items
    steps = ("arrange", listed_terms(model.graph)), ("inequalities", rows), ("charge", (numbers, multipliers))
    return model, [*steps, ("stop", ())]


def test_the_rules_by_hand():
    assert 3 - 1e-14 < proved_by(*pentagon_steps()) <= 3
    assert proved_by(*pentagon_steps(marked=[0])) == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"last": [5]}, "items is out of range"),
        ({"last": []}, "no items"),
        ({"kinds": [CLIQUE] * 6, "last": [1, 5]}, "share no table"),
        ({"kinds": [CLIQUE] * 6, "last": [1, 2]}, "not forbidden"),
        ({"kinds": [CLIQUE] * 6, "last": [10]}, "items is out of range"),
        ({"kinds": [CLIQUE] * 5 + [0], "last": [1]}, "not forbidden"),
        ({"kinds": [CLIQUE] * 5 + [5], "last": [1]}, "not those of its table"),
        ({"kinds": [CLIQUE] * 5 + [10]}, "no kind"),
        ({"kinds": [CLIQUE] * 5 + [-3]}, "no kind"),
        ({"numbers": [6]}, "rows is out of range"),
        ({"numbers": [5, 5]}, "as many"),
        ({"multipliers": [-1.0]}, "negative"),
        ({"multipliers": [1e308]}, "too large"),
    ],
)
def test_a_bad_argument_is_refused(change, reason):
    with pytest.raises(Refuted, match=reason):
        proved_by(*pentagon_steps(**change))


def test_no_changed_proof_of_a_packing_passes_the_optimum(seeds=range(8)):
    replayed = 0
    for seed in seeds:
        rng, (n_labels, terms, model, _) = np.random.default_rng(seed), packing(seed, 9)
        steps = list(proof_of(model, certified(model)))
        for variant in terms, cheapened(rng, terms):
            other, least = model_of(n_labels, *variant), optimum(n_labels, variant)
            for count in range(40):
                with suppress(Refuted, pm.TooLargeError):
                    assert proved_by(other, mutated(rng, steps) if count else steps, 1e8) <= least, seed
                    replayed += 1
    assert replayed > 5 * len(seeds)
