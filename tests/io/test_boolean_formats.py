"""WCNF, OPB and WBO files against direct evaluation."""

import itertools
import math
import operator

import numpy as np
import pytest

import polymrf as pm
from polymrf.io.linear_rows import Summands, linear_rows
from tests.io.samples import energies, labellings

RELATIONS = {">=": operator.ge, "<=": operator.le, "=": operator.eq, "!=": operator.ne}


def literals(rng, count, n_variables):
    chosen = rng.choice(n_variables, count, replace=count < 4) + 1
    return (chosen * rng.choice([-1, 1], count)).tolist()


def truths(listed, bits):
    return [bits[abs(literal) - 1] == (literal > 0) for literal in listed]


@pytest.mark.parametrize("dialect", ["top", "h", "plain", "cnf"])
@pytest.mark.parametrize("seed", range(3))
def test_maxsat_costs_the_weight_of_the_false_clauses(load, dialect, seed):
    rng = np.random.default_rng(seed)
    clauses = [literals(rng, length, 8) for length in [0, 1, 1, 2, 2, 3, 3, 3, 4, 6, 7, 7, 7, 8, 8, 8]]
    weights = [1] * 16 if dialect == "cnf" else rng.integers(0, 4, 16).tolist()
    if dialect in ("top", "h"):
        weights[6::3] = [math.inf] * 4
    spelled = {math.inf: 99 if dialect == "top" else "h"}
    lines = [
        [spelled.get(weight, weight)] * (dialect != "cnf") + [*c, 0] for weight, c in zip(weights, clauses, strict=True)
    ]
    header = {"top": "p wcnf 8 16 99", "h": "", "plain": "p wcnf 8 16", "cnf": "p cnf 8 16"}[dialect]
    body = "\n".join(" ".join(map(str, line)) for line in lines)
    model = load("m.wcnf", f"c 1 2 0\n{header}\nc------\n{body}\n" + "%\n0\n" * (dialect == "cnf"))
    assert energies(model).tolist() == [
        sum(weight for weight, clause in zip(weights, clauses, strict=True) if not any(truths(clause, bits)))
        for bits in labellings(model)
    ]


def test_a_weight_just_below_a_huge_top_is_soft(load):
    model = load("m.wcnf", f"p wcnf 1 2 {2**63}\n{2**63} 1 0\n{2**63 - 1} -1 0\n")
    assert energies(model).tolist() == [math.inf, 2.0**63]


def random_sum(rng, lengths):
    return [(int(rng.integers(-5, 6)), literals(rng, length, 8)) for length in lengths]


def value(terms, bits):
    return sum(weight * all(truths(listed, bits)) for weight, listed in terms)


def spelled_sum(terms):
    return " ".join(f"{w:+} " + " ".join("~" * (k < 0) + f"x{abs(k)}" for k in listed) for w, listed in terms)


@pytest.mark.parametrize("seed", range(9))
def test_pseudo_boolean_problems(load, seed):
    rng, sense = np.random.default_rng(seed), ["min", "max", "soft"][seed % 3]
    objective = [] if sense == "soft" else random_sum(rng, [1, 1, 2, 3, 7, 0])
    sums = [random_sum(rng, [1, 1, 1]), random_sum(rng, [1, 2, 1, 1]), [(k, [k]) for k in range(1, 9)]]
    relations, limits = [rng.choice(list(RELATIONS)), *rng.choice([">=", "<=", "="], 2)], [0, 0, 18]
    costs = [2, math.inf, 5] if sense == "soft" else [math.inf] * 3
    rows = list(zip(costs, sums, relations, limits, strict=True))
    text = f"* #variable= 8 #constraint= 3\n{sense}:{7 if sense == 'soft' else spelled_sum(objective)};\n"
    for cost, terms, relation, limit in rows:
        text += f"* note\n{f'[{cost}]' * (cost < math.inf)}{spelled_sum(terms)}{relation}{limit} ;\n"
    model = load("m.opb", text)
    expected = np.array(
        [
            (-1 if sense == "max" else 1) * value(objective, bits)
            + sum(cost for cost, terms, relation, limit in rows if not RELATIONS[relation](value(terms, bits), limit))
            for bits in itertools.product((0, 1), repeat=8)
        ]
    )
    expected = np.where((expected >= 7) & (sense == "soft"), math.inf, expected)
    assert energies(model).reshape(256, -1).min(axis=1).tolist() == expected.tolist()


def test_opb_orders_its_variables_and_sums_exactly(load):
    assert list(load("m.opb", "min: +1*x10 +1*x2;").named([0, 0])) == ["x2", "x10"]
    model = load("m.opb", f"+0.1 b +0.2 a = 0.3;\n+{10**30} a +1 b +1 c +1 d >= {10**30 + 3};")
    assert [model.named(x) for x in labellings(model) if not model.energy(x)] == [dict.fromkeys("bacd", 1)]


@pytest.mark.parametrize("scale", [1, 2**55, 2**80])
def test_rows_built_together_match_those_added_one_by_one(scale):
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables(4, 3)
    weights = rng.integers(-1, 2, (60, 4, 3)).astype(object) * rng.integers(0, 4, (60, 4, 1)) * scale
    weights[::2, 0, 0] += 1
    limits, kind = rng.integers(-9, 9, 60).astype(object) * scale, rng.integers(0, 3, 60)
    rows = linear_rows(model.n_labels, Summands(*weights.nonzero(), weights[weights != 0]), limits, kind > 0, kind < 2)
    for row, built in enumerate(rows.constraints(np.arange(60))):
        model.add_constraint(
            x, weights[row], *np.where([kind[row] > 0, kind[row] < 2], limits[[row]], [-np.inf, np.inf])
        )
        for name, added in vars(model.constraints[row]).items():
            assert np.array_equal(getattr(built, name), added), name
        assert built.weights.dtype == model.constraints[row].weights.dtype


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.wcnf", "p wcnf 2 2 9\n1 1 0", "declares 2 clauses, and has 1"),
        ("m.wcnf", "p wcnf 2 1 9\n1 1 2", "ends early"),
        ("m.wcnf", "p wcnf 2 1 9\n1 3 0", "line 2: expected a literal"),
        ("m.wcnf", "h 1 2\n3 1 0", "line 1: expected a weight or 'h', literals, and then 0"),
        ("m.wcnf", "-1 2 0", "a weight of 0 or more"),
        ("m.wcnf", "x 2 0", "found 'x'"),
        ("m.cnf", "1 2 0", "expected the line 'p cnf"),
        ("m.opb", "+1 x1 >= 1", "the ';'"),
        ("m.opb", "min: +1 x1\n+1 x1 >= 1;", "line 2: .*found '>='"),
        ("m.opb", "+1 x1 >= 1\n+1 x2 >= 1;", "line 1: .*found '>='"),
        ("m.opb", "+1 x1 > 1;", "ends with >="),
        ("m.opb", "min: x1;", "a coefficient"),
        ("m.opb", "min: +1 x1 + 2 x2;", "found '\\+'"),
        ("m.opb", "min: +1 x1+2 x2;", "found 'x1\\+2'"),
        ("m.opb", "min: 1 000 x1;", "a variable after each coefficient"),
        ("m.opb", "1 a 1 b 1 c 1 d 1 e 1 f 1 g != 2;", "!= is not supported"),
    ],
)
def test_faulty_files_are_refused_with_their_cause(load, name, text, cause):
    with pytest.raises(pm.InputError, match=cause):
        load(name, text)
