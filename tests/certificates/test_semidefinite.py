"""The rules on spins, with planted faults."""

from contextlib import suppress

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.layout import Refuted
from polymrf.solvers.sdp import search_semidefinite
from tests.certificates.forging import proof_of, proved_by
from tests.certificates.test_mutations import cheapened, mutated, optimum
from tests.random_models import triangle
from tests.solvers.conformance import model_of, run_stage
from tests.solvers.sdp.dense import dense_case

STOP = "stop", ()
OPENING = [("write", ()), ("move", [[3, 3, 4, 4, 5, 5], [0, 1, 0, 2, 1, 2], [1.0, 0, 0, -1] * 3])]


def spins(**changes):
    return "spins", list(({"labels": [1, 3, 5], "unit": 1.0, "costs": [-2.0, -2, 2, -2, 2, 2]} | changes).values())


def closing(**changes):
    arguments = {"diagonal": [1e-9, 0.25 + 1e-9, 0.25 + 1e-9, 0.25 + 1e-9], "multipliers": [0.25], "sizes": [3]}
    return "semidefinite", list((arguments | {"members": [2, 4, 6]} | changes).values())


def test_the_triangle():
    def bound(*steps):
        return proved_by(triangle(), [*OPENING, spins(), *steps])

    assert bound(STOP) == 0
    assert bound(closing(multipliers=[0.0])) == pytest.approx(0.75) and 1 - 1e-8 < bound(closing()) < 1
    assert bound(closing(diagonal=[1e-9, 0.2, 0.2, 0.2])) == 0  # not semidefinite
    assert 1 - 1e-12 < bound(("merge", [[1, 2], True]), STOP, STOP) < 1


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([spins(labels=[1, 1, 5])], "do not increase"),
        ([spins(labels=[1, 3, 6])], "out of range"),
        ([spins(unit=3.0)], "power of two"),
        ([spins(unit=-1.0)], "power of two"),
        ([spins(unit=2.0**-1074, costs=[0.5] * 6)], "not exact"),
        ([spins(costs=[1.0])], "length"),
        ([spins(), closing(sizes=[2], members=[2, 4])], "even"),
        ([spins(), closing(multipliers=[-1.0])], "negative"),
        ([spins(), closing(multipliers=[1e300])], "too large"),
        ([spins(), closing(members=[2, 4, 8])], "out of range"),
        ([spins(), ("merge", [[1, 1], True])], "already merged"),
    ],
)
def test_a_fault_is_named(steps, reason):
    with pytest.raises(Refuted, match=reason):
        proved_by(triangle(), [*OPENING, *steps])


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("seed", [1, 7, 13, 15, 21, 29, 35, 41, 43])
def test_changed_proofs_and_models_prove_nothing_false(seed):
    rng, (case, best) = np.random.default_rng(seed), dense_case(seed, binary=seed % 3 < 2, most=9)
    result = pm.relax(case.model, "sdp") if seed % 3 else run_stage(search_semidefinite, case.model, certify=True)
    steps = list(proof_of(case.model, result))
    assert proved_by(case.model, steps) <= best
    for _ in range(40):
        terms = cheapened(rng, case.terms)
        with suppress(Refuted, pm.TooLargeError):
            assert proved_by(case.model, mutated(rng, steps), 1e9) <= best
        with suppress(Refuted):
            assert proved_by(model_of(case.n_labels, *terms), steps) <= optimum(case.n_labels, terms)
