"""Derivations and files that no solver writes, each aimed at one weak spot of the checker."""

import hashlib
import itertools
import json
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.rounding import add_down
from polymrf.certificates.version1 import merged_statement
from polymrf.evidence.steps import CONSISTENT, STOP, WRITE, step
from tests.certificates.forging import proved_by
from tests.solvers.conformance import model_of

LARGEST, ITS_ULP = float(np.finfo(float).max), 2.0**971


def test_sums_are_rounded_down_at_the_ends_of_the_range():
    sizes = [0.0, 5e-324, 2.0**-1021, 1.0, ITS_ULP / 2, 1.5 * ITS_ULP, LARGEST / 2, LARGEST - ITS_ULP, LARGEST]
    for left, right in itertools.product([*sizes, *(-size for size in sizes)], repeat=2):
        total = add_down(left, right)
        assert total == -np.inf or Fraction(total) <= Fraction(left) + Fraction(right)


def test_moving_the_largest_float_there_and_back_gains_nothing():
    there_and_back = step("move", [1, 2, 2], [0, 0, 0], [-1.5 * ITS_ULP, LARGEST, ITS_ULP - LARGEST])
    assert proved_by(model_of([1]), [WRITE, step("extend", [1, 1], [0, 0]), there_and_back, STOP]) == 0


@pytest.mark.parametrize("scope", [[0], [0, 1]])
def test_version_1_vouches_for_no_more_than_the_exact_sums(scope, tmp_path):
    first_entry = np.eye(1, 2 ** len(scope)).reshape([2] * len(scope))
    model = model_of([2, 2], *((scope, cost * first_entry) for cost in (1e17, -1, -1e17)))
    claims = {"model": merged_statement(model).fingerprint, "bound": 0.0, "energy": 0.0}
    header = json.dumps(claims | {"kind": "none", "lengths": {"labels": 2}})
    content = f"polymrf certificate 1\n{header}\n".encode() + bytes(16)
    (tmp_path / "old.cert").write_bytes(content + hashlib.sha256(content).digest())
    verdict = pm.verify_certificate(model, tmp_path / "old.cert")
    assert verdict.holds and verdict.bound == verdict.proved_bound == verdict.energy == -1


def peak_bytes(model, steps):
    proved_by(model, steps)  # which compiles
    tracemalloc.start()
    try:
        proved_by(model, steps)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("first", "repeated"),
    [([WRITE], [step("branch", [40], True), STOP]), ([], [CONSISTENT])],
    ids=["branch", "consistent"],
)
def test_a_chain_of_open_rules_holds_no_table_each(first, repeated):
    table = np.where(np.arange(2**16) == 1, np.inf, 0.0).reshape([2] * 16)
    assert peak_bytes(model_of([2] * 16, (range(16), table)), [*first, *repeated * 50, STOP]) < 8 * table.nbytes


def test_elimination_keeps_no_index_for_each_entry_of_each_table():
    n_labels = [2] * 10 + [300, 2]
    model = model_of(n_labels, *(([0, v], np.ones((2, n_labels[v]))) for v in range(1, 12)))
    steps = [step("eliminate", [0], [11], np.arange(1, 12), (), ()), STOP]
    assert peak_bytes(model, steps) < 5.5 * 8 * np.prod(n_labels[1:])


def test_the_layouts_of_open_cases_count(monkeypatch):
    monkeypatch.setattr("polymrf.certificates.rules.derivation._MOST_HELD", 10**6)
    model, pairs = model_of([2] * 200), np.array(list(itertools.combinations(range(200), 2)))
    model.add_pairwise(pairs, pm.Potts(1))
    there, back = (step("arrange", np.full(len(pairs), 2), order) for order in (pairs[::-1], pairs))
    with pytest.raises(pm.TooLargeError, match="open cases"):
        proved_by(model, [*[there, CONSISTENT, back, CONSISTENT] * 20, STOP])


def test_tables_that_the_memory_cannot_hold_are_refused(monkeypatch):
    monkeypatch.setattr("polymrf.arrays.usable_memory", lambda: 2**30)
    with pytest.raises(pm.TooLargeError, match="memory"):
        proved_by(model_of([2] * 27), [WRITE, step("extend", [27], np.arange(27)), STOP])


def test_constants_and_sweeps_count_as_work():
    model, many = model_of([2]), np.zeros(10**5, int)
    loops = step("cycles", many + 1.0, many + 1, many, many, many == 0, np.zeros(2 * 10**5, bool))
    leaves = [WRITE, loops, *[step("branch", [0], True), STOP] * 50, STOP]
    sweeps = [step("integers", 1.0, 0.0, 9, [0, 0]), step("sweep", [0], [0], (), (), [0.0], many, many + 9), STOP]
    for steps in leaves, sweeps:
        with pytest.raises(pm.TooLargeError, match="max_work"):
            proved_by(model, steps, max_work=5e6)


@pytest.mark.filterwarnings("error")
def test_huge_amounts_raise_no_warning():
    model = model_of([2, 2], ([0, 1], np.eye(2)))
    model.require_connected([0, 1], [[0, 1]])
    move = step("move", [2, 2], [0, 1], [0, 1e308, 1e308, 0])
    assert proved_by(model, [WRITE, move, step("contract", 0, [0, 1], True), STOP]) <= 0
