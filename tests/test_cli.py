import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

import polymrf as pm
from polymrf.cli import main
from tests.random_models import triangle
from tests.test_local_polytope import read_with_highs


@pytest.fixture(autouse=True)
def triangle_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pm.write(triangle(), "tri.uai.LG")


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def fields(line):
    outcome = run(f"{line} --json")
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout)


def test_solve_and_relax():
    solved, relaxed = fields("solve tri.uai.LG"), fields("relax tri.uai.LG --method highs")
    assert (solved["status"], solved["energy"], solved["bound"], len(solved["labels"])) == ("optimal", 1, 1, 3)
    assert (relaxed["status"], relaxed["bound"], relaxed["marginals"]) == ("unproved", 0, [[0.5, 0.5]] * 3)
    assert fields("relax tri.uai.LG --relaxation 3")["status"] == "optimal"
    assert "optimal" in run("solve tri.uai.LG").stdout


def test_an_infeasible_model_is_an_answer():
    pm.write(triangle(agree=float("inf")), "hard.uai")
    answer = fields("solve hard.uai")
    assert [answer[name] for name in ("status", "energy", "bound", "gap", "labels")] == [
        "infeasible",
        None,
        None,
        0,
        None,
    ]


def test_evidence_is_applied_only_when_asked(tmp_path):
    (tmp_path / "tri.uai.LG.evid").write_text("3 0 1 1 1 2 1\n")
    assert "tri.uai.LG.evid is not applied" in run("solve tri.uai.LG").stderr
    assert fields("solve tri.uai.LG")["energy"] == 1
    assert fields("solve tri.uai.LG --evidence tri.uai.LG.evid")["energy"] == 3


@pytest.mark.parametrize(("flag", "value"), [("", 0), ("--integer", 1), ("--relaxation 3", 1)])
def test_export(flag, value):
    fields(f"export tri.uai.LG -o tri.mps {flag}")
    assert read_with_highs("tri.mps").getObjectiveValue() == pytest.approx(value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve absent.uai", "absent.uai"),
        ("relax tri.uai.LG --method magic", "magic"),
        ("relax tri.uai.LG --relaxation loose", "loose"),
        ("solve tri.uai.LG --tolerance 2", "tolerance"),
        ("export tri.uai.LG -o no/tri.mps", "no/tri.mps"),
    ],
)
def test_bad_input_gives_one_line_and_exit_2(line, cause):
    outcome = run(line)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1) and cause in outcome.stderr


def test_help_loads_no_heavy_library():
    code = "import sys, polymrf.cli; print({'numba', 'numpy', 'scipy', 'highspy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
