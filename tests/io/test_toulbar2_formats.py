"""CFN files, and the arithmetic and global functions of WCSP and CFN, against their definitions."""

import json
import math
from collections import Counter

import numpy as np
import pytest

import polymrf as pm
from tests.io.samples import CFN, constrained_model, energies, labellings

INF = math.inf


def require(holds):
    return 0 if holds else INF


def soft(excess, most):
    return max(excess, 0) if excess <= most else INF


def changes(x):
    return len(x) - len(set(x))


def equal_pairs(x):
    return sum(math.comb(count, 2) for count in Counter(x).values())


TRIPLES = "weightedvalues: [[x 0 2] [1 1 -3] [z 2 4] [z 0 5]]"
FUNCTIONS = [
    (">= 1 1", ">= params: [1 1]", 2, lambda x, y: soft(y + 1 - x, 1)),
    ("> 0 1", "> params: [0 1]", 2, lambda x, y: soft(y + 1 - x, 1)),
    ("<= -1 2", "<= params: [-1 2]", 2, lambda x, y: soft(x + 1 - y, 2)),
    ("< 0 0", "< params: [0 0]", 2, lambda x, y: require(x < y)),
    ("= 1 1", "= params: [1 1]", 2, lambda x, y: soft(abs(y + 1 - x), 1)),
    ("disj 1 2 3", "disj params: [1 2 3]", 2, lambda x, y: 3 * (not (x >= y + 2 or y >= x + 1))),
    ("sdisj 1 1 2 2 3 4", None, 2, lambda x, y: require(x != y or x == 2) + 3 * (x == 2) + 4 * (y == 2)),
    ("salldiff var 2", "salldiff params: {metric: var cost: 2}", 3, lambda *x: 2 * changes(x)),
    ("salldiff var 5", None, 3, lambda *x: [0, 5, INF][changes(x)]),
    ("salldiffdp var 2", None, 2, lambda *x: 2 * changes(x)),
    ("walldiff lin 2", None, 3, lambda *x: 2 * changes(x)),
    ("salldiff dec 2", "salldiff params: {metric: decbi cost: 2}", 3, lambda *x: 2 * equal_pairs(x)),
    ("salldiff var 10", "salldiffkp params: {metric: hard cost: inf}", 3, lambda *x: require(not changes(x))),
    ("alldiff", "alldiff params: {}", 3, lambda *x: require(not changes(x))),
    ("alldiff 1 0 0", "alldiff params: {exceptedvalues: [0]}", 3, lambda *x: require(max(map(x.count, (1, 2))) < 2)),
    (
        "clique 1 1 0 3 1 2 2 1 1",
        "clique params: {rhs: 1 values: [[0] [1 2] [1]]}",
        3,
        lambda x, y, z: require((x == 0) + (y > 0) + (z == 1) <= 1),
    ),
    (
        "knapsack 2 2 -3 4",
        "knapsack params: {capacity: 2 weights: [2 -3 4]}",
        3,
        lambda x, y, z: require(2 * (x == 1) - 3 * (y == 1) + 4 * (z == 1) >= 2),
    ),
    ("knapsackc 4 2 3 4 1 2 0 1 1 1", None, 3, lambda x, y, z: require(z == 1 and (x, y) != (1, 1))),
    (
        "knapsackv 3 4 0 0 2 1 1 -3 2 2 4 2 0 5",
        f"knapsackv params: {{capacity: 3 {TRIPLES}}}",
        3,
        lambda x, y, z: require(2 * (x == 0) - 3 * (y == 1) + [5, 0, 4][z] >= 3),
    ),
    ("knapsackp 6 1 0 2 0 2 2 4 0 5 0 0 0", None, 3, lambda x, y, z: require(x == 0 and z != 1)),
    (f"knapsack {2**70 + 1} {2**70} 1", None, 2, lambda x, y: require(x == y == 1)),
]


@pytest.mark.parametrize(("wcsp", "cfn", "arity", "cost"), FUNCTIONS, ids=[row[0][:20] for row in FUNCTIONS])
def test_functions_with_a_keyword(load, wcsp, cfn, arity, cost):
    scope = " ".join("012"[:arity])
    models = [load("m.wcsp", f"m 3 3 3 10\n3 3 3\n1 0 0 0\n{arity} {scope} -1 {wcsp}\n0 1 0\n")]
    if cfn:
        functions = f"{{scope: [{scope}] type: {cfn}}} {{scope: [] costs: [1]}}"
        head = "problem: {name: m mustbe: <10} variables: {x: 3 y: 3 z: 3}"
        models.append(load("m.cfn", f"{{{head} functions: {{{functions}}}}}"))
    for model in models:
        assert energies(model).tolist() == [1 + cost(*labels[:arity]) for labels in labellings(model)]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("sregular var 1", "line 3: .*'sregular' is not supported"),
        ("walldiff quad 2", "'walldiff' is not supported with this metric"),
        ("salldiff var 2", "several sizes"),
        ("salldiff edit 2", "expected 'var' or"),
        ("alldiff 0 1 0 5", "delta costs"),
        ("knapsackv 1 1 0 1 1 0 7 0", "delta costs"),
        ("knapsackv 1 1 3 1 1", "a variable of the scope"),
        ("knapsackv 1 1 0 2 1", "a value in the variable's domain"),
        ("knapsack 1 1 1", "ends early"),
        ("clique 2 1 1 1 1 1 1", "limit other than 1"),
        (">= 0 0", "2 variables"),
    ],
)
def test_functions_that_are_refused(load, function, cause):
    with pytest.raises(pm.InputError, match=cause):
        load("m.wcsp", f"m 4 3 1 10\n2 3 3 2\n3 0 1 2 -1 {function}\n")


def test_cfn_in_each_of_its_spellings(load):
    concise = "{{m <20.0} {x [a b] y 3 z [b c a]} {{[] [-1]} {[x] [0.5 -2]} {[0 z] f} f {[x y] 1.5 [a 2 -3 1 0 inf]}}}"
    bare = "# a note [\r\n" + CFN.replace('"', "").replace(",", " ").replace("[", "{").replace("]", "}")
    table = np.array([[1.5, 1.5, -3], [INF, 1.5, 1.5]])
    expected = -1 + np.array([0.5, -2])[:, None, None] + table[:, :, None] + table[:, None, :]
    for text in CFN, json.dumps(json.loads(CFN), indent=1), bare, concise, CFN.rstrip()[:-1]:
        model = load("m.cfn", text)
        assert energies(model).tolist() == expected.ravel().tolist()
        assert model.named([1, 2, 0]) == {"x": "b", "y": 2, "z": "b"}


@pytest.mark.parametrize(
    ("bound", "first", "second", "expected"),
    [
        ("<10", "12 0", "-5 0", [7, INF, -5, 0]),
        ("<0.8", "0.1 0", "0.7 0", [INF, 0.1, 0.7, 0]),
        ("<-1", "-2 0", "0 0.5", [-2, -1.5, INF, INF]),
        (">1", "2 inf", "-1 3", [INF, -5, INF, INF]),
    ],
)
def test_a_cfn_bound_limits_the_total(load, bound, first, second, expected):
    model = load("m.cfn", f"{{{{m {bound}}} [2 2] {{{{[0] [{first}]}} {{[1] [{second}]}}}}}}")
    assert energies(model).tolist() == expected


def test_alldiff_in_cfn_compares_names(load):
    model = load("m.cfn", "{{m <1} {x [z y] y [c y z]} {{[x y] alldiff {[2]}}}}")
    assert [labels for labels in labellings(model) if model.energy(labels)] == [(1, 1)]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<20.0", "20.0", "line 1: expected a bound"),
        ('"y": 3', '"y": -3', "line 2: an interval domain"),
        ('"y": 3', '"x": 3', "'x' twice"),
        ('"c", "a"', '"c", "c"', "line 2: .*no other value"),
        ('"c", "a"', '"c d", "a"', "line 2: .*a space"),
        ('"c", "a"', '"1", "a"', "line 2: .*not a number"),
        ('["x"]', '["w"]', "line 5: .*variable, found 'w'"),
        ("0.5, -2", "0,5, -2", "line 5: .*3 costs, and its scope needs 2"),
        ('"costs": "f"', '"costs": "g"', "line 6: .*later function"),
        ('"a", 2', '"c", 2', "line 7: expected a tuple"),
        ('"a", 2', '"a"', "line 7: each tuple"),
        ('"costs": [-1]', '"type": "wsum", "params": {}', "line 4: .*'wsum' is not supported"),
        ("]}\n}}", "]}", "ends early"),
        ("\n}}", "\n}}}", "nothing after"),
    ],
)
def test_cfn_errors(load, old, new, cause):
    assert old in CFN
    with pytest.raises(pm.InputError, match=cause):
        load("m.cfn", CFN.replace(old, new))


@pytest.mark.parametrize("format", ["wcsp", "cfn"])
@pytest.mark.parametrize("seed", range(12))
def test_constraints_and_cutoffs_are_written(tmp_path, format, seed):
    model = constrained_model(seed)
    if seed % 3 == 0:
        model.cutoff = 20
    pm.write(model, path := tmp_path / f"m.{format}")
    assert energies(pm.read(path)).tolist() == energies(model).tolist()


def test_cfn_keeps_names_and_every_digit(tmp_path):
    model, rng = pm.Model(), np.random.default_rng(0)
    x = model.add_variables(3, 3, names=["é", "New York", 7], label_names=["a", 1, "inf"])
    model.add_factor(x, rng.normal(size=(3, 3, 3)) * 10.0 ** rng.integers(-30, 5, (3, 3, 3)))
    model.require_distinct(x, except_label=2)
    pm.write(model, path := tmp_path / "m.cfn")
    again = pm.read(path)
    assert again.named([0, 1, 2]) == {"é": "a", "New_York": "v1", "v7": "vinf"}
    assert energies(again).tolist() == energies(model).tolist() and len(again.constraints) == 1
    assert json.loads(text := path.read_text("utf-8")) and "e-" not in text


@pytest.mark.parametrize("format", ["uai", "lg", "opengm", "csv", "tsv", "maxcut", "qubo"])
def test_other_formats_refuse_constraints(tmp_path, format):
    model = pm.Model()
    model.add_constraint(model.add_variables(2), [0, 1], upper=1)
    with pytest.raises(pm.UnsupportedModelError, match="constraints"):
        pm.write(model, tmp_path / "m", format)
    assert not list(tmp_path.iterdir())


def test_convert_drops_constraints_only_when_told(saved, tmp_path):
    from click.testing import CliRunner

    from polymrf.cli.convert import convert

    arguments = [str(saved("m.wcsp", "m 2 2 1 9\n2 2\n2 0 1 -1 knapsack 1 1 1")), "-o", str(tmp_path / "m.LG")]
    assert "cannot keep" in str(CliRunner().invoke(convert, arguments).exception)
    assert CliRunner().invoke(convert, [*arguments, "--drop-constraints"]).exit_code == 0
    assert pm.read(tmp_path / "m.LG").energy([0, 0]) == 0
