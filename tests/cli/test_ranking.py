"""`solve --count`, `--within` and `--distance`."""

import pytest

import polymrf as pm
from tests.cli.test_cli import fields, run, triangle_file  # noqa: F401
from tests.random_models import triangle


def energies(options):
    return [row["energy"] for row in fields(f"solve tri.uai.LG {options}")["ranking"]]


def test_the_options_choose_the_list():
    assert energies("--count 7") == [1] * 6 + [3]
    assert energies("--within 1") == [1] * 6 and energies("--within 1 --count 2") == [1, 1]
    assert energies("--distance 3") == [1, 1]
    assert "ranking" not in fields("solve tri.uai.LG")


def test_the_usual_fields_and_files_are_for_the_first_labelling(tmp_path):
    answer = fields("solve tri.uai.LG --count 7 --result best.MPE --plot list.png")
    assert [answer[name] for name in ("status", "energy", "bound", "ranking_bound")] == ["optimal", 1, 1, 3]
    assert answer["labels"] == answer["ranking"][0]["labels"] == pm.io.read_result("best.MPE").tolist()
    assert (tmp_path / "list.png").exists()
    last = run("solve tri.uai.LG --count 8").stdout.splitlines()[-2:]
    assert sorted(line.split() for line in last) == [["3", "0", "0", "0"], ["3", "1", "1", "1"]]


def test_names_and_an_empty_list():
    model = pm.Model()
    model.add_unary(model.add_variables(1, names=["door"], label_names=["shut", "open"]), [2, 1])
    pm.write(model, "door.cfn")
    assert fields("solve door.cfn --count 2")["ranking"][1]["named_labels"] == {"door": "shut"}
    assert "2  door=shut" in run("solve door.cfn --count 2").stdout
    pm.write(triangle(agree=float("inf")), "hard.uai")
    answer = fields("solve hard.uai --count 2")
    assert (answer["status"], answer["ranking"], answer["labels"]) == ("infeasible", [], None)


@pytest.mark.parametrize("option", ["--certificate tri.cert", "--tolerance 0.1", "--within nan"])
def test_what_cannot_go_with_a_list_is_refused(option):
    outcome = run(f"solve tri.uai.LG --count 2 {option}")
    assert outcome.exit_code == 2 and option.split()[0][2:] in outcome.stderr
