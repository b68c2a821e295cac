"""Certificates of every released format version must go on verifying, and pickles must go on opening."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.derivation import RULES
from tests.certificates.forging import loaded


def stored_model():
    """Uses every part of merging, since a certificate is tied to the merged arrays."""
    model = pm.Model()
    x = model.add_variables(6, labels=[2, 2, 2, 3, 3, 3])
    model.add_unary(x[3:], np.arange(9).reshape(3, 3) % 4 / 8)
    model.add_pairwise([[0, 1], [2, 1], [0, 2]], [[1, 0], [0.25, 1]])
    model.add_pairwise([[3, 4], [5, 4]], pm.TruncatedLinear(0.5, cap=2))
    model.add_pairwise([[4, 3], [2, 3]], pm.Potts(-0.75))
    model.add_factor([3, 2], [[0, 1], [np.inf, 0], [2, 0]])
    for scope in [5, 0, 4], [4, 0, 5]:
        model.add_factor(scope, np.arange(18).reshape(3, 2, 3) % 5 / 4)
    model.add_constant(7)
    model.set_evidence({5: 1})
    return model


@pytest.mark.parametrize("name", ["version1-local.cert", "version1-tables.cert"])
def test_a_stored_certificate_holds(name):
    verdict = pm.verify_certificate(stored_model(), Path(__file__).parents[1] / "stored" / name)
    assert verdict.holds and stored_model().graph.floor < verdict.bound <= pm.solve(stored_model()).energy


def test_stored_certificates_of_version_2_hold_and_use_every_rule():
    folder, rules = Path(__file__).parents[1] / "stored" / "version2", set()
    for models in folder.rglob("models.pickle"):
        for number, model in enumerate(pickle.loads(models.read_bytes())):
            verdict = pm.verify_certificate(model, path := models.with_name(f"{number}.cert"))
            assert verdict.holds and verdict.gap < 1e-9, path
            assert verdict.energy == pytest.approx(pm.solve(model).energy), path
            rules |= {rule for rule, _ in loaded(path).steps}
    assert rules == set(RULES)


def test_models_and_results_that_the_first_release_pickled_open_whole(tmp_path):
    model, local, cycles = pickle.loads((Path(__file__).parents[1] / "stored" / "0.1.0.pickle").read_bytes())
    assert model.cutoff == 100 and model.evidence == {5: 1}
    assert pm.solve(model.copy(), warm_start=local).energy == pm.solve(stored_model()).energy
    assert local.marginals[local.fractional].max() < 1 and local.history.bound[-1] == local.bound
    for result in local, cycles:
        pm.save_certificate(model, result, tmp_path / "again.cert")
        assert pm.verify_certificate(model, tmp_path / "again.cert").holds
