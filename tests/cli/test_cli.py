import _thread
import json
import re
import subprocess
import sys
from functools import partial

import pytest
from click.testing import CliRunner

import polymrf as pm
from polymrf.cli import main
from tests.other_solvers import read_with_highs
from tests.random_models import triangle
from tests.solvers.conformance import frustrated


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


@pytest.mark.parametrize("command", ["solve", "relax", "check", "check --jobs 2", "relax -j 2 --method trws"])
def test_one_bad_file_loses_no_other_answer(command):
    pm.write(triangle(agree=2), "two.uai")
    outcome = run(f"{command} tri.uai.LG absent.uai two.uai --json")
    assert [json.loads(line)["file"] for line in outcome.stdout.splitlines()] == ["tri.uai.LG", "two.uai"]
    assert (outcome.exit_code, outcome.stderr.count("\n")) == (2, 1) and "absent.uai" in outcome.stderr


def test_ctrl_c_prints_what_is_done(monkeypatch):
    monkeypatch.setattr(pm, "relax", partial(pm.relax, callback=lambda row: _thread.interrupt_main()))
    outcome = run("relax tri.uai.LG tri.uai.LG --method trws --json")
    assert (outcome.exit_code, json.loads(outcome.stdout)["bound"]) == (130, 0) and "1 of 2" in outcome.stderr
    assert run("relax tri.uai.LG --method trws").exit_code == 0


@pytest.mark.parametrize("command", ["solve", "relax --relaxation cycles"])
def test_outputs(command, tmp_path):
    answer = fields(f"{command} tri.uai.LG --certificate bound --result best.MPE --plot run.PNG")
    assert fields("verify tri.uai.LG bound")["bound"] == pytest.approx(1)
    assert pm.io.read_result("best.MPE").tolist() == answer["labels"]
    assert (tmp_path / "run.PNG").read_bytes().startswith(b"\x89PNG")


def test_several_files_write_into_a_folder(tmp_path):
    pm.write(triangle(), "other.uai.gz")
    (tmp_path / "out").mkdir()
    assert run("solve tri.uai.LG other.uai.gz --result out").exit_code == 0
    assert run("check tri.uai.LG --level 2 --plot out").exit_code == 0
    assert {path.name for path in tmp_path.glob("out/*")} == {"tri.uai.LG.MPE", "other.uai.MPE", "tri.uai.LG.png"}


@pytest.mark.parametrize("limit", [0, 0.2, 60])
def test_the_certificate_has_the_bound_that_is_printed(limit):
    pm.write(frustrated(12 if limit == 60 else 40), "knot.uai.LG")
    answer = fields(f"solve knot.uai.LG --certificate bound --time-limit {limit}")
    assert answer["bound_source"] == "dual" and (answer["status"] == "optimal") == (limit == 60)
    assert fields("verify knot.uai.LG bound")["bound"] == pytest.approx(answer["bound"], abs=1e-10)


@pytest.mark.parametrize("command", ["solve", "relax --relaxation 3"])
def test_outputs_of_an_infeasible_model_replace_earlier_ones(command, tmp_path):
    pm.write(triangle(agree=float("inf")), "hard.uai")
    for file in "tri.uai.LG", "hard.uai":
        outcome = run(f"{command} {file} --certificate bound --result best.MPE --plot run.png")
    assert outcome.exit_code == 0 and "no labelling" in outcome.stderr
    assert (tmp_path / "best.MPE").read_text() == "MPE\n" and fields("verify hard.uai bound")["infeasible"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--certificate no/bound", "no/bound"),
        ("--result ./tri.uai.LG", "overwrite"),
        ("--evidence seen --result seen", "overwrite"),
        ("--result out --certificate out", "second time"),
        ("--plot run.bmp", ".png"),
        ("other.uai --result out", "folder"),
        ("sub/tri.uai.LG --result .", "second time"),
    ],
)
def test_outputs_are_checked_before_the_work(options, cause, monkeypatch):
    monkeypatch.setattr(pm, "solve", lambda *_, **__: pytest.fail("The work started."))
    outcome = run(f"solve tri.uai.LG {options}")
    assert (outcome.exit_code, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1) and cause in outcome.stderr


def test_a_missing_matplotlib_is_noticed_first(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    outcome = run("solve tri.uai.LG --plot run.png")
    assert (outcome.exit_code, outcome.stdout) == (2, "") and "pip install matplotlib" in outcome.stderr


def test_answers_use_the_files_names(tmp_path):
    (tmp_path / "feud.csv").write_text("source,target,weight\nAnn,Bo Li,-1\nBo Li,Cy,-1\nCy,Ann,-1\n")
    answer = fields("solve feud.csv")
    assert answer["variable_names"] == ["Ann", "Bo Li", "Cy"]
    assert answer["named_labels"] == dict(zip(answer["variable_names"], answer["labels"], strict=True))
    assert '"Bo Li"=' in run("solve feud.csv").stdout and "named_labels" not in fields("solve tri.uai.LG")
    assert re.search("cycle .*Ann", run("check feud.csv --level 2").stdout)


def test_reduce_draws_its_circuit(tmp_path):
    (tmp_path / "tiny.lp").write_text("Minimize\n x + 2 y\nSubject To\n x + y = 1\nEnd\n")
    assert fields("reduce tiny.lp -o tiny.LG --plot tiny.svg")["objects"] > 0
    assert "<svg" in (tmp_path / "tiny.svg").read_text()
