"""Certificates against exact brute force, and files that must not pass."""

import hashlib
import json
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner

import polymrf as pm
from polymrf.certificates import save_certificate, verify_certificate
from polymrf.certificates.statement import statement_of
from polymrf.cli.verify import verify
from tests.certificates.forging import loaded, proved_by
from tests.random_models import random_case, structured_table, triangle
from tests.solvers.conformance import frustrated


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proof.cert"


@cache
def case_and_optimum(seed, binary=False):
    case = random_case(seed, 4, *((2, 2) if binary else (3, 2 + seed % 3)))
    return case, case.optimum()


def saved(model, path, *arguments):
    save_certificate(model, pm.relax(model, *arguments), path)
    return loaded(path)


def assert_verifies(model, result, path, rounding=0.0):
    save_certificate(model, result, path)
    verdict = verify_certificate(model, path)
    assert verdict and result.bound - rounding <= verdict.bound <= min(result.bound, verdict.proved_bound)
    assert np.array_equal(verdict.labels, result.labels) and verdict.energy == pytest.approx(result.energy)
    return verdict


@pytest.mark.parametrize(
    "how",
    [
        ("local", "trws"),
        ("local", "frank-wolfe"),
        ("local", "pdhg"),
        ("local", "highs"),
        ("local", "roof"),
        ("cycles",),
        (3,),
    ],
    ids=str,
)
def test_each_method_is_verified_and_never_above_the_optimum(how, path):
    for seed in range(100):
        case, optimum = case_and_optimum(seed, binary="roof" in how)
        result = pm.relax(case.model, *how)
        rounding = 1e-14 * (case.magnitude() + abs(result.bound)) if result.bound < np.inf else 0.0
        assert assert_verifies(case.model, result, path, rounding).proved_bound <= optimum, seed


@pytest.mark.parametrize("relaxation", ["local", "cycles", 3])
def test_no_multipliers_prove_too_much(relaxation, path):
    rng = np.random.default_rng(0)
    for seed in range(100):
        case, optimum = case_and_optimum(seed)
        genuine = saved(case.model, path, relaxation, "highs")
        for noise in 1e-16, 1e-3, 1e20, 1e100:
            steps = [
                (rule, [a * (1 + noise * rng.random(len(a))) if a.dtype == float else a for a in arrays])
                for rule, arrays in genuine.steps
            ]
            assert proved_by(case.model, steps) <= optimum, seed


@pytest.mark.parametrize("weight", [0.1, -0.3, 2.0, np.inf])
@pytest.mark.parametrize("cap", [0.5, 1, 2.5, 4, np.inf])
@pytest.mark.parametrize(
    "kinds", [[pm.TruncatedLinear], [pm.TruncatedQuadratic], [pm.TruncatedLinear, pm.TruncatedQuadratic]]
)
def test_structured_costs_give_the_exact_minimum_rounded_down(kinds, cap, weight):
    rng = np.random.default_rng(0)
    for shape in (9, 6), (4, 11):
        model, moved = pm.Model(), rng.normal(size=shape[0])
        model.add_variables(2, shape)
        model.add_unary(1, rng.normal(size=shape[1]))
        for kind in kinds:
            model.add_pairwise([[0, 1]], kind(weight, cap))
        graph = model.graph
        tables = [structured_table(kind(weight, cap), shape) for kind in kinds]
        table, second = sum(tables), graph.unary[shape[0] :]
        exact = Fraction(moved.min()) + min(
            sum(Fraction(part[a, b]) for part in tables) - Fraction(moved[a]) + Fraction(second[b])
            for a, b in np.argwhere(table < np.inf)
        )
        proved = proved_by(model, [("local", (moved, 1.0, ())), ("stop", ())])
        assert proved <= max(exact, graph.floor + 1e-14) and proved == pytest.approx(max(exact, graph.floor), abs=1e-12)


def test_an_image_with_evidence_and_switches(tmp_path):
    rng, model = np.random.default_rng(0), pm.Model()
    x = model.add_variables((4, 5), 8)
    model.add_unary(x, rng.integers(20, size=(4, 5, 8)))
    model.add_pairwise(pm.grid_edges(x), pm.TruncatedLinear(3, 4))
    model.add_robust_potts(x[0], 9.0, 2.0)
    model.set_evidence({3: 1})
    assert_verifies(model, pm.relax(model, method="trws"), tmp_path / "proof.cert.gz")
    model.set_evidence({3: 2})
    assert "other evidence" in verify_certificate(model, tmp_path / "proof.cert.gz").reason


def test_connectivity_is_part_of_the_model(path):
    model = triangle()
    genuine = saved(model, path, "local", "highs")
    model.require_connected([0, 1, 2], [[0, 1], [1, 2]])
    assert "another model" in verify_certificate(model, path).reason
    replace(genuine, model=statement_of(model).fingerprint, labels=[1, 0, 1]).write(path)
    assert "forbidden" in verify_certificate(model, path).reason


def test_infeasibility_by_a_ray(path):
    model = pm.Model()
    model.add_variables(3)
    model.add_factor([0, 1, 2], np.where(np.indices((2, 2, 2)).sum(axis=0) == 1, 1e9, np.inf))
    model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[np.inf, 0], [0, 1e9]])
    assert assert_verifies(model, pm.relax(model, method="highs"), path).bound == np.inf
    hard = triangle(agree=np.inf)
    assert assert_verifies(hard, pm.relax(hard, "cycles"), path).bound == np.inf
    replace(saved(hard, path), bound=np.inf).write(path)
    assert not verify_certificate(hard, path)


def test_every_changed_byte_is_noticed(path):
    model = triangle()
    saved(model, path, "cycles")
    content = path.read_bytes()
    for place in range(len(b"polymrf certificate 2\n"), len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        assert "checksum" in verify_certificate(model, path).reason
    path.write_bytes(content[:-40])
    assert not verify_certificate(model, path)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("bound", lambda bound: np.nextafter(1.0, 2), "prove a bound"),
        ("bound", lambda bound: np.inf, "prove a bound"),
        ("energy", lambda energy: 0.0, "has energy"),
        ("labels", np.zeros_like, "has energy"),
        ("labels", lambda labels: labels + 2, "labelling"),
        ("labels", lambda labels: labels[1:], "entries"),
        ("steps", lambda steps: steps[:-1], "still open"),
        ("steps", lambda steps: steps + steps[-1:], "after the derivation's end"),
        ("steps", lambda steps: steps[::-1], "after the derivation's end"),
        ("steps", lambda steps: [("guess", ()), *steps], "No rule 'guess'"),
        ("steps", lambda steps: [step for step in steps if step[0] != "write"], "applies to terms"),
        (("move", 2), lambda moved: moved[1:], "moved"),
        (("move", 2), lambda moved: moved + np.nan, "finite"),
        (("move", 2), lambda moved: moved + 1e308, "prove a bound"),
        (("move", 1), lambda children: children[::-1], "lacks"),
        (("move", 1), lambda children: children + 0.5, "wrong type"),
        (("cycles", 0), np.zeros_like, "prove a bound"),
        (("cycles", 0), np.negative, "negative"),
        (("cycles", 1), lambda sizes: np.array([2**62] * 4 + [3]), "length"),
        (("cycles", 2), lambda variables: variables.astype(int) + 2**62, "variables"),
        (("cycles", 3), lambda tables: np.roll(tables, 1), "lacks"),
        (("cycles", 3), lambda tables: tables - 99, "tables"),
        (("cycles", 4), np.zeros_like, "even"),
        (("cycles", 5), lambda sides: sides + 1, "wrong type"),
    ],
)
def test_a_false_claim_fails_even_with_a_fresh_checksum(name, change, reason, path):
    genuine = saved(triangle(), path, "cycles")
    if isinstance(name, tuple):
        genuine.changing(*name, change).write(path)
    else:
        replace(genuine, **{name: change(getattr(genuine, name))}).write(path)
    assert reason in verify_certificate(triangle(), path).reason


def test_huge_sizes_are_refused(path):
    model = frustrated(30)
    genuine = saved(model, path, "local", "trws")
    steps = [("write", ()), ("extend", ([25], np.arange(25))), ("stop", ())]
    replace(genuine, steps=steps).write(path)
    with pytest.raises(pm.TooLargeError, match="entries"):
        verify_certificate(model, path)
    header = {"model": genuine.model, "bound": 0, "energy": None, "work": 0}
    for version, fields, records, error, message in [
        (1, {"kind": "none", "lengths": {"labels": 10**15}}, b"", pm.FormatError, "labels cannot have"),
        (2, {"bytes": 99}, b'["labelling",["i8",1000000000000000]]\n', pm.FormatError, "labelling cannot have"),
        (2, {"bytes": 99}, b'["labelling",["O",1]]\n', pm.FormatError, "of type 'O'"),
        (2, {"bytes": 0}, b"", pm.FormatError, "bad header"),
        (2, {"bytes": "many"}, b"", pm.FormatError, "bad header"),
        (2, {"bytes": 10**15}, b"", pm.TooLargeError, "bytes; the limit"),
        (2, {"bytes": 0, "work": 10**15}, b"", pm.TooLargeError, "max_work"),
    ]:
        body = f"polymrf certificate {version}\n{json.dumps(header | fields)}\n".encode() + records
        path.write_bytes(body + hashlib.sha256(body).digest())
        with pytest.raises(error, match=message):
            verify_certificate(model, path)


@pytest.mark.parametrize("declared", [0, 1e9])
def test_a_long_search_is_refused_whatever_the_file_says_of_it(declared, path):
    model = frustrated(40)
    rounded = [1.0 / 2**20, 0.0, 2**40, (model.graph.excess_entries() * 2**20).astype(int)]
    steps = [("integers", rounded), ("dolls", (np.arange(40), [2**40] + [0] * 39))]
    replace(saved(model, path, "local", "trws"), steps=steps).write(path, declared)
    with pytest.raises(pm.TooLargeError, match="max_work"):
        verify_certificate(model, path, max_work=1e7)


@pytest.mark.parametrize(("content", "message"), [(b"", "not a polymrf"), (b"polymrf certificate 3\n", "version '3'")])
def test_other_files_are_named(content, message, path):
    path.write_bytes(content)
    with pytest.raises(pm.FormatError, match=message):
        verify_certificate(triangle(), path)


def test_what_cannot_be_certified_is_not_saved(path):
    model = frustrated(5)
    result = pm.relax(model, method="highs")
    with pytest.raises(pm.UnsupportedModelError, match="search"):
        save_certificate(model, replace(result, bound_source="search"), path)
    with pytest.raises(pm.InputError, match="prove a bound"):
        save_certificate(model, replace(result, bound=result.bound + 1e-6), path)
    with pytest.raises(pm.InputError, match="does not fit"):
        save_certificate(triangle(), result, path)
    assert not path.exists()


def test_the_command(tmp_path, path):
    file, evidence = tmp_path / "model.uai", tmp_path / "seen"
    pm.write(triangle(), file)
    evidence.write_text("1 0 1")
    saved(pm.read(file, evidence=evidence), path)
    good = CliRunner().invoke(verify, [str(file), str(path), "--evidence", str(evidence), "--json"])
    fields = json.loads(good.output)
    assert (good.exit_code, fields["holds"], fields["bound"]) == (0, True, pytest.approx(1, abs=1e-5))
    bad = CliRunner().invoke(verify, [str(file), str(path)])
    assert bad.exit_code == 1 and "other evidence" in bad.output
