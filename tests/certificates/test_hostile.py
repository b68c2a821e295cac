"""Derivations and files that no solver writes, each aimed at one weak spot of the checker."""

import hashlib
import itertools
import json
from fractions import Fraction

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.rounding import add_down
from polymrf.certificates.version1 import merged_statement
from polymrf.evidence.steps import STOP, WRITE, step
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
