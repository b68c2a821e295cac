"""The rules on clauses, with planted faults."""

from contextlib import suppress

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.layout import Refuted
from polymrf.solvers.cores import search_cores
from tests.certificates.forging import proof_of, proved_by
from tests.certificates.test_mutations import mutated
from tests.solvers.conformance import model_of, run_stage
from tests.solvers.test_cores import parities, scheduling

STOP, TOP = ("stop", ()), 9
# Of three jobs, which pay 1 unless they take label 0, no two may take it. Booleans 0, 2 and 4 say that they do not.
JOBS = [((job,), [0, 1]) for job in range(3)] + [(pair, [[np.inf, 0], [0, 0]]) for pair in ((0, 1), (0, 2), (1, 2))]
OPENING = [("integers", [1.0, 0.0, TOP, [0, 1] * 3 + [TOP, 0, 0, 0] * 3])]


def clauses(**changes):
    arguments = {"room": 9, "levels": [1, 1, 1], "step_tables": [], "step_costs": []}
    arguments |= {"tables": [3, 4, 5], "sizes": [2, 2, 2], "literals": [0, 4, 0, 8, 4, 8]}
    return "clauses", list((arguments | changes).values())


def bound(*steps):
    return proved_by(model_of([2, 2, 2], *JOBS), [*OPENING, *steps, STOP])


def test_three_jobs():
    counter = "count", [[0, 2, 4], [1, 1, 1], 3, 1]
    at_least_two = [3, 14, 1, 5, 3, 14, 1, 9, 3, 14, 5, 9, 2, 14, 0, 1, 14]
    assert bound(clauses()) == 0
    assert bound(clauses(), ("clique", [[0, 2, 4], 1])) == 2
    assert bound(clauses(), counter, ("learn", [[*at_least_two, 2, 15, 12]])) == 2
    assert bound(clauses(), ("harden", [1, [0, 2]])) == 1


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([clauses(literals=[0, 5, 0, 8, 4, 8])], "does not follow from its table"),
        ([clauses(tables=[4, 4, 5])], "does not follow from its table"),
        ([clauses(room=5)], "no room"),
        ([clauses(step_tables=[0], step_costs=[1])], "do not increase"),
        ([clauses(literals=[0, 4, 0, 8, 4, 12])], "out of range"),
        ([clauses(), ("learn", [[1, 0]])], "does not follow"),
        ([clauses(), ("learn", [[3, 0, 4]])], "malformed"),
        ([clauses(), ("learn", [[-1, 2, 0, 4]])], "does not follow"),
        ([clauses(), ("learn", [[-1]]), ("clique", [[0, 2, 4], 1])], "false together"),
        ([clauses(), ("clique", [[0, 0], 1])], "false together"),
        ([clauses(), ("clique", [[0, 2, 4], 2])], "lacks the weight"),
        ([clauses(), ("count", [[0, 0], [1, 1], 2, 1])], "lacks the weight"),
        ([clauses(), ("count", [[0, 2], [1, 1], 4, 1])], "no room"),
        ([clauses(), ("count", [[0, 2], [1, 1], 2, 1]), ("learn", [[2, 14, 1]])], "does not follow"),
        ([clauses(), ("harden", [2, [0]])], "too little"),
    ],
)
def test_a_fault_is_named(steps, reason):
    with pytest.raises(Refuted, match=reason):
        bound(*steps)


def test_a_constant_far_below_zero_hardens_nothing():
    top, n = 2**53, 300
    costs = np.append(np.zeros(n - 1, np.int64), top)
    opening = ("integers", [1.0, 0.0, top, costs]), ("clauses", [n + 256, [top], [], [], [], [], []])
    steps = [*opening, ("count", [[0], [n - 1], 256, top]), ("harden", [top, [n + 255]]), STOP]
    with pytest.raises(Refuted, match="too far below"):
        proved_by(model_of([n], ((0,), costs)), steps)


def test_the_work_of_learning_is_metered():
    model = parities(0)
    steps = list(proof_of(model, run_stage(search_cores, model, certify=True)))
    with pytest.raises(pm.TooLargeError):
        proved_by(model, steps, 20_000)


@pytest.mark.parametrize("seed", range(6))
def test_changed_proofs_prove_nothing_false(seed):
    rng, model = np.random.default_rng(seed), scheduling(seed, 16) if seed % 2 else parities(seed, 16)
    result = run_stage(search_cores, model, certify=True)
    steps, best = list(proof_of(model, result)), pm.solve(model).energy
    for _ in range(60):
        with suppress(Refuted, pm.TooLargeError):
            assert proved_by(model, mutated(rng, steps), 1e9) <= best + 1e-12
