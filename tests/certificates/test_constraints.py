"""The rules for constraints prove nothing false, whatever their arguments and whichever model they are applied to."""

from contextlib import suppress

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.layout import Refuted
from polymrf.evidence.steps import STOP, WRITE, step
from polymrf.solvers.constrained import stages
from tests.certificates.forging import proof_of, proved_by
from tests.certificates.test_mutations import mutated
from tests.solvers.constrained.brute import constrained


def test_no_changed_proof_passes_the_optimum(monkeypatch, seeds=range(40)):
    rules, replayed = set(), 0
    for seed in seeds:
        rng, (model, _, energies) = np.random.default_rng(seed), constrained(seed)
        monkeypatch.setattr(stages, "_SMALL_TOGETHER", 20_000 * (seed % 3 == 0))
        looser = model.copy()
        looser.constraints[0] = constrained_like(model.constraints[0])
        for result in pm.solve(model, certify=True), pm.relax(model, 2):
            steps = list(proof_of(model, result))
            rules |= {rule for rule, _ in steps}
            for other, least in (model, energies.min()), (looser, pm.solve(looser).energy):
                for count in 0, 1, 1, 1, 1, 1, 2:
                    changed = steps
                    for _ in range(count):
                        changed = mutated(rng, changed)
                    with suppress(Refuted, pm.TooLargeError):
                        assert proved_by(other, changed, 1e8) <= least + 1e-12, seed
                        replayed += 1
    assert {"price", "rows", "cover", "propagate", "tabulate"} <= rules and replayed > 8 * len(seeds)


def constrained_like(constraint):
    """The same with more room, or with one value set free."""
    fields = {name: getattr(constraint, name) for name in constraint.__dataclass_fields__}
    if "values" in fields:
        return type(constraint)(**fields | {"values": np.where(constraint.values == 1, -1, constraint.values)})
    room = int(constraint.most.max(initial=0))
    limits = max(constraint.lower - room, 0), min(constraint.upper + room, int(constraint.most.sum()))
    return type(constraint)(**fields | dict(zip(("lower", "upper"), limits, strict=True)))


def knapsack(upper):
    model = pm.Model()
    model.add_unary(x := model.add_variables(3), [0, -1])
    model.add_constraint(x, [[0, 2], [0, 3], [0, 4]], upper=upper)
    return model


def test_a_cover_must_break_the_row():
    steps = [WRITE, step("cover", 0, 0, [1, 3, 5], 1.0), STOP]
    assert proved_by(knapsack(8), steps) == pytest.approx(-2)
    with pytest.raises(Refuted, match="no cover"):
        proved_by(knapsack(9), steps)
    with pytest.raises(Refuted, match="no cover"):
        proved_by(knapsack(7), [WRITE, step("cover", 0, 0, [5, 5], 1.0), STOP])


@pytest.mark.parametrize("steps", [[step("price", [0], [0], [-1.0])], [WRITE, step("rows", 0, [0], [-1], [-1.0])]])
def test_a_multiplier_may_not_be_negative(steps):
    with pytest.raises(Refuted, match="negative"):
        proved_by(knapsack(8), [*steps, STOP])


def test_a_certificate_is_tied_to_the_constraints_but_not_to_their_order(tmp_path):
    def built(*uppers):
        model = knapsack(uppers[0])
        model.add_constraint([0, 1, 2], [[0, 2], [0, 3], [0, 4]], upper=uppers[1])
        return model

    pm.save_certificate(model := built(4, 7), pm.solve(model, certify=True), path := tmp_path / "proof.cert")
    verdicts = [pm.verify_certificate(other, path).holds for other in (built(7, 4), built(5, 7), knapsack(4))]
    assert verdicts == [True, False, False]
