"""dimod's polynomials, discrete models and constrained models, with dimod as the judge."""

import math

import numpy as np
import pytest

import polymrf as pm
from tests.io.samples import constrained_model, energies, labellings

dimod = pytest.importorskip("dimod")


@pytest.mark.parametrize("vartype", ["BINARY", "SPIN"])
def test_polynomials_both_ways(vartype):
    polynomial = dimod.BinaryPolynomial({"": 0.5, "a": 1, "bc": -2, "abd": 3, "bcde": -1.5}, vartype)
    model = pm.io.from_dimod(polynomial)
    assert energies(model).tolist() == [polynomial.energy(model.named(x)) for x in labellings(model)]
    assert pm.io.to_dimod_polynomial(model) == polynomial


def test_a_long_product_of_bits_needs_no_table():
    model = pm.io.from_dimod(dimod.BinaryPolynomial({tuple(range(60)): -2}, "BINARY"))
    assert (model.energy([1] * 60), model.energy([1] * 59 + [0])) == (-2, 0)


def test_a_discrete_quadratic_model():
    dqm = dimod.DQM()
    for name, count in ("u", 3), ("v", 2):
        dqm.set_linear(dqm.add_variable(count, name), range(count))
    dqm.set_quadratic("v", "u", {(0, 2): 5, (1, 0): -7})
    dqm.offset = 2
    model = pm.io.from_dimod(dqm)
    assert energies(model).tolist() == [dqm.energy(model.named(x)) for x in labellings(model)]


def test_a_constrained_model_with_every_kind_of_variable_and_constraint():
    (a, b), s, i = dimod.Binaries("ab"), dimod.Spin("s"), dimod.Integer("i", lower_bound=-1, upper_bound=2)
    cqm = dimod.CQM()
    cqm.set_objective(a * s - 2 * i * b + i * i + 3 * a + 1)
    cqm.add_discrete(["p", "q"])
    cqm.add_constraint(0.1 * a + 0.2 * b + 0.1 * i * i + 1 <= 1.3)
    cqm.add_constraint(a * i + s * b >= 0)
    cqm.add_constraint(a + b == 1, weight=3, penalty="quadratic")
    cqm.add_constraint(i + s <= 0, weight=0.5)
    model = pm.io.from_dimod(cqm)
    samples = dimod.SampleSet.from_samples_cqm([model.named(x) for x in labellings(model)], cqm).record
    assert 0 < samples.is_feasible.sum() < len(samples)
    assert energies(model).tolist() == np.where(samples.is_feasible, samples.energy, math.inf).tolist()


@pytest.mark.parametrize(("variable", "cause"), [(dimod.Real("r"), "'r' is real"), (dimod.Integer("i"), "Bound it")])
def test_variables_without_a_short_list_of_values_are_refused(variable, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.io.from_dimod(variable)


@pytest.mark.parametrize("seed", range(6))
def test_constraints_go_out_only_in_a_constrained_model(seed):
    model = constrained_model(seed)
    cqm, sizes = pm.io.to_dimod_cqm(model), model.n_labels
    samples = [
        {v: x[v] for v in range(4) if sizes[v] == 2}
        | {(v, label): int(x[v] == label) for v in range(4) if sizes[v] != 2 for label in range(sizes[v])}
        for x in labellings(model)
    ]
    found = [cqm.objective.energy(sample) if cqm.check_feasible(sample) else math.inf for sample in samples]
    assert found == energies(model).tolist() and len(cqm.discrete) == np.count_nonzero(sizes != 2)
    for adapter in pm.io.to_dimod, pm.io.to_dimod_polynomial, lambda model: pm.io.to_networkx(model, "costs"):
        with pytest.raises(pm.UnsupportedModelError, match="constraints"):
            adapter(model)
