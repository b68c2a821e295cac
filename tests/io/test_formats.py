"""WCSP, OpenGM and edge lists, the limits, and choosing a format."""

import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import polymrf as pm
from polymrf.cli import main
from polymrf.cli.convert import convert
from tests.io.samples import EDGE_LIST, MARKOV, OPENGM, WCSP, energies, labellings, save_opengm
from tests.random_models import triangle


def test_wcsp_shares_tables_and_forbids_at_the_upper_bound(load):
    model, shared = load("m.wcsp", WCSP), np.array([[0, 1, 1], [1, 1, np.inf]])
    assert energies(model).tolist() == [shared[a, b] + shared[a, c] + 4 * (c == 1) + 2 for a, b, c in labellings(model)]


@pytest.mark.parametrize(("upper_bound", "status"), [(4, "infeasible"), (5, "optimal")])
def test_wcsp_upper_bound_cuts_off_the_total(load, tmp_path, upper_bound, status):
    pairs = "".join(f"2 {a} {b} 0 2 0 0 2 1 1 2\n" for a in range(4) for b in range(a))
    model = load("m.wcsp", f"k4 4 2 6 {upper_bound}\n2 2 2 2\n{pairs}")
    assert energies(model).min() == pm.solve(model).energy and pm.solve(model).status == status
    pm.write(model, tmp_path / "again.wcsp")
    assert pm.solve(pm.read(tmp_path / "again.wcsp")).status == status
    pm.save_certificate(model, result := pm.relax(model, "cycles"), tmp_path / "bound")
    assert result.status == status and pm.certificates.verify_certificate(model, tmp_path / "bound")


def test_wcsp_whose_least_costs_reach_the_upper_bound_is_infeasible(load):
    assert np.isinf(energies(load("m.wcsp", "m 2 2 2 6\n2 2\n1 0 3 0\n1 1 3 0"))).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2 0 2 0 -1", "2 0 2 -1 sgcc var 1 0", "line 6: .*'sgcc' is not supported"),
        ("2 3 3\n", "2 -3 3\n", "line 2: .*interval domain"),
        ("0 -1", "0 -2", "line 6: .*earlier shared function"),
        ("2 0 2 0 -1", "2 1 2 0 -1", "line 6: this scope does not fit"),
        ("2 0 2 0 -1", "2 2 0 0 -1", "m.wcsp: Factors that share a table"),
        ("1 2 10", "1 3 10", "line 5: expected a tuple"),
        ("1 4", "1 -4", "line 8: expected a tuple"),
        ("\n0 2 0", "", "ends early"),
    ],
)
def test_wcsp_errors(load, old, new, message):
    with pytest.raises(pm.InputError, match=message):
        load("m.wcsp", WCSP.replace(old, new))


def test_maxcut_and_qubo(load):
    bits = labellings(load("g", EDGE_LIST, format="qubo"))
    assert energies(load("g", EDGE_LIST, format="maxcut")).tolist() == [
        1.5 * (b != c) - 3 * (a != b) for a, b, c in bits
    ]
    assert energies(load("g", EDGE_LIST, format="qubo")).tolist() == [6 * a * b - 3 * b * c + 2 * a for a, b, c in bits]
    with pytest.raises(pm.FormatError, match=r"line 5: .*one triangle"):
        load("g", EDGE_LIST.replace("3 1 0", "2 1 3"), format="qubo")
    with pytest.raises(pm.FormatError, match="line 2: expected a variable from 1 to 3"):
        load("g", EDGE_LIST.replace("1 2 3", "0 2 3"), format="maxcut")


@pytest.fixture
def opengm(tmp_path):
    pytest.importorskip("h5py")
    return lambda changes, group="gm": pm.read(save_opengm(tmp_path / "m.h5", OPENGM | changes, group))


@pytest.mark.parametrize(
    ("code", "parameters", "cost"),
    [
        (16006, [-0.5, 100], lambda d: 100 if d else -0.5),
        (16006, [np.inf, 2], lambda d: 2 if d else np.inf),
        (16006, [1e18, 0.5], lambda d: 0.5 if d else 1e18),
        (16002, [3], lambda d: 3 * d),
        (16003, [1.5, 3], lambda d: 3 * min(d, 1.5)),
        (16004, [-3], lambda d: -3 * d * d),
        (16005, [3, 5], lambda d: 5 * min(d * d, 3)),
    ],
)
def test_opengm_functions(opengm, code, parameters, cost):
    changes = {f"function-id-{code}/indices": [2, 3], f"function-id-{code}/values": parameters}
    model = opengm(changes | {"header": [2, 0, 2, 2, 2, 16000, 1, code, 1, 1]}, group="any name")
    assert energies(model).tolist() == [10 * a + b + cost(abs(a - b)) for a, b in labellings(model)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": [2, 0, 2, 2, 2, 16000, 1, 16011, 1, 1]}, "PottsG"),
        ({"function-id-16000/indices": [2, 3, 2]}, "shape does not fit"),
        ({"function-id-16000/values": [1.0]}, "ends early"),
        ({"function-id-16006/values": [np.nan, 1]}, "16006/values', entry 0"),
        ({"factors": [0, 0, 2, 0, 1, 1, 1, 2, 0, 1]}, "'factors', entry 5"),
    ],
)
def test_opengm_errors(opengm, changes, message):
    with pytest.raises(pm.InputError, match=message):
        opengm(changes)


def test_opengm_container_errors(tmp_path, load):
    h5py = pytest.importorskip("h5py")
    path = save_opengm(tmp_path / "m.h5", OPENGM)
    with pytest.raises(pm.FormatError, match="not a whole HDF5 file"):
        load("cut.h5", path.read_bytes()[:-200])
    with h5py.File(path, "a") as file:
        file.create_dataset("gm/unwritten", shape=(10**11,), dtype=float, chunks=(1000,))
    with pytest.raises(pm.TooLargeError, match="array entries"):
        pm.read(path)


def test_a_missing_extra_gives_the_command(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="pip install h5py"):
        load("m.h5", "")


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("uai", "MARKOV 1 9000000000 0"),
        ("uai", "MARKOV 9000000000 2 2"),
        ("maxcut", "9000000000 0"),
        ("wcsp", "m 3 1000 1 5 1000 1000 1000 3 0 1 2 0 0"),
    ],
)
def test_declared_sizes_are_limited(load, format, text):
    with pytest.raises(pm.TooLargeError, match="the limit is"):
        load("m", text, format=format)


def test_decompressed_size_is_limited(tmp_path, monkeypatch):
    pm.write(triangle(), tmp_path / "m.uai.gz")
    monkeypatch.setattr("polymrf.files.LARGEST_DECOMPRESSED", 20)
    with pytest.raises(pm.TooLargeError, match="expands"):
        pm.read(tmp_path / "m.uai.gz")


def test_choosing_a_format(load, tmp_path):
    for name, options, message in [
        ("m.txt", {}, "does not tell its format.*maxcut"),
        ("m.uai", {"format": "xml"}, "no format 'xml'"),
        ("m.mps", {}, "linear program"),
        ("m.uai", {"evidence": [0, 1]}, "file name or a dictionary"),
    ]:
        with pytest.raises(pm.InputError, match=message):
            load(name, MARKOV, **options)
    with pytest.raises(pm.InputError, match="Cannot read"):
        pm.read(tmp_path / "absent.uai")


@pytest.mark.parametrize(
    ("format", "change", "message"),
    [
        ("wcsp", lambda model: model.add_unary(0, [0, 0.5]), "whole numbers"),
        ("wcsp", lambda model: model.add_constant(-3), "negative"),
        ("wcsp", lambda model: model.add_unary(0, [0, 1e18]), r"2\^53"),
        ("qubo", lambda model: None, "constant"),
        ("qubo", lambda model: model.add_variables(1, 3), "variable 3 has 3"),
        ("maxcut", lambda model: model.add_factor([0, 1, 2], np.ones((2, 2, 2))), "pairwise"),
        ("csv", lambda model: model.add_unary(1, [0, 1e-9]), "variable 1 prefers"),
        ("csv", lambda model: model.add_constant(-1), "constant"),
        ("csv", lambda model: model.set_evidence({0: 1}), "observes"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, format, change, message):
    model = triangle()
    change(model)
    with pytest.raises(pm.UnsupportedModelError, match=message):
        pm.write(model, tmp_path / "m", format)
    assert not list(tmp_path.iterdir())


def test_a_damaged_file_gives_exit_2_and_one_line(saved):
    answer = CliRunner().invoke(main, ["solve", str(saved("m.uai", MARKOV[:-9]))])
    assert answer.exit_code == 2 and len(answer.output.splitlines()) == 1 and "m.uai, line 12" in answer.output


def test_convert(saved, tmp_path):
    source, evidence, output = saved("m.uai", MARKOV), saved("e.evid", "1 0 1"), tmp_path / "out.gz"
    arguments = [source, "-o", output, "--to", "lg", "--evidence", evidence, "--json"]
    answer = CliRunner().invoke(convert, list(map(str, arguments)))
    assert json.loads(answer.stdout)["variables"] == 3
    assert energies(pm.read(output, format="lg")).tolist() == energies(pm.read(source, evidence)).tolist()


def test_an_overwritten_file_keeps_its_permissions(saved):
    path = saved("private.LG", "earlier")
    path.chmod(0o600)
    before = path.stat().st_mode
    pm.write(pm.Model(), path)
    assert path.stat().st_mode == before and pm.read(path).n_variables == 0


def test_one_file_loads_only_what_it_needs(saved):
    code = "import sys, polymrf.cli; print(*sys.modules); polymrf.read(sys.argv[1]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, saved("m.uai", "MARKOV 1 2 0")], text=True)
    at_start, after_reading = (set(line.split()) for line in output.splitlines())
    assert not at_start & {"multiprocessing", "concurrent.futures", "tqdm"}
    assert not after_reading & {f"polymrf.io.{name}" for name in ("wcsp", "opengm", "signed", "networks", "quadratic")}


def test_mqlib_maximises(load):
    assert (
        energies(load("q", EDGE_LIST, format="mqlib")).tolist()
        == (-energies(load("q", EDGE_LIST, format="qubo"))).tolist()
    )
