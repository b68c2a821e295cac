"""The rule `match`, with planted faults."""

from contextlib import suppress

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.layout import Refuted
from polymrf.solvers.matching import solve_matching, tree
from tests.certificates.forging import proof_of, proved_by
from tests.certificates.test_mutations import cheapened, mutated
from tests.solvers.conformance import run_stage
from tests.solvers.matching.brute import matching, quadratic_assignment

STOP = "stop", ()


def fork(values=(0, 1, 2)):
    """Two variables hang on a first. Each pays 1 unless it takes the label after the first's, which only one can."""
    model = pm.Model()
    model.require_distinct(model.add_variables(3, 3), values=values)
    model.add_pairwise([[0, 1], [0, 2]], 1 - np.roll(np.eye(3), 1, axis=1))
    return model


def match(**changes):
    arguments = {"number": 0, "unit": 1.0, "moved": [2] * 3 + [0] * 3 + [2] * 3 + [0] * 3}
    arguments |= {"variables": [0, 0, 0], "values": [1, 2, 0], "charged": np.eye(3).ravel()}
    return "match", list((arguments | {"prices": np.zeros(3), "dropped": []} | changes).values())


def test_products_prove_what_the_rows_alone_do_not():
    assert proved_by(fork(), [match(), STOP]) == 1 == pm.solve(fork()).energy
    assert proved_by(fork(), [match(charged=np.zeros(9)), STOP]) == 0


def test_exempt_labels_are_not_charged():
    model, step = fork([0, -1, 1]), match(values=[0, 1, 0], prices=np.zeros(2))
    assert proved_by(model, [step, STOP]) == 0 == model.energy([0, 1, 1])


def test_a_dropped_label_keeps_its_own_bound():
    model = fork()
    model.add_unary([0], [[0, 5, 5]])
    assert proved_by(model, [match(dropped=[1, 2]), STOP]) == 1
    assert proved_by(model, [match(dropped=[0]), match(moved=[], variables=[], values=[], charged=[]), STOP]) == 1


def test_marks_force_a_label_only_if_they_are_on_one_variable():
    model, plain = pm.Model(), match(moved=[], variables=[], values=[], charged=[])
    model.require_distinct(model.add_variables(2, 3))
    model.add_unary([0, 1], [[5, 0, 5], [0, 7, 7]])
    assert proved_by(model, [("exclude", [np.isin(np.arange(6), [0, 3])]), plain, STOP, plain, STOP]) == 0
    model.add_unary([1], [[6, -7, 0]])
    assert proved_by(model, [("exclude", [np.arange(6) == 1]), plain, STOP, plain, STOP]) == 5


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"number": 1}, "no all-different"),
        ({"number": -1}, "no all-different"),
        ({"unit": -1.0}, "negative"),
        ({"unit": 1e308}, "not finite"),
        ({"prices": [0, -1, 0]}, "negative"),
        ({"prices": [0, 0]}, "length"),
        ({"moved": [0]}, "length"),
        ({"charged": [1]}, "length"),
        ({"values": [1, 2, -1]}, "out of range"),
        ({"variables": [0, 0, 3]}, "out of range"),
        ({"dropped": [9]}, "out of range"),
    ],
)
def test_a_faulty_step_is_refuted(fault, reason):
    with np.errstate(over="ignore"), pytest.raises(Refuted, match=reason):
        proved_by(fork(), [match(**fault), STOP])


def test_the_rule_needs_the_constraint():
    linear = fork().without_constraints()
    linear.add_constraint([0, 1], [0, 1, 1], upper=1)
    for model in fork().without_constraints(), linear:
        with pytest.raises(Refuted, match="no all-different"):
            proved_by(model, [match(), STOP])


def test_no_changed_proof_and_no_cheaper_model_gives_a_false_bound(monkeypatch):
    monkeypatch.setattr(tree, "_ROOT_PATIENCE", 0.0)
    rng, lowered, rules = np.random.default_rng(0), 0, set()
    for case in [*(matching(seed, 5) for seed in range(20)), *(quadratic_assignment(seed, 5) for seed in range(4))]:
        result = run_stage(solve_matching, case.model, certify=True, threads=1)
        steps = list(proof_of(case.model, result))
        rules |= {rule for rule, _ in steps}
        for trial in range(12):
            other = case.with_terms(cheapened(rng, case.terms)) if trial % 2 else case
            with suppress(Refuted):
                bound = proved_by(other.model, steps if trial % 2 else mutated(rng, steps))
                assert bound <= other.optimum
                lowered += bound < result.bound - 1e-9
    assert lowered > 20 and {"match", "exclude"} <= rules
