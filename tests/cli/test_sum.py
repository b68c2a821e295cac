import math
from pathlib import Path

import pytest

import polymrf as pm
from tests.cli.test_cli import fields, run
from tests.random_models import triangle


@pytest.fixture(autouse=True)
def network_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.uai").write_text("BAYES 2 2 3 2 1 0 2 0 1 2 .4 .6 6 .9 .1 0 .3 .5 .2")
    Path("seen").write_text("1 1 0")


def test_the_probability_of_evidence_and_the_posterior():
    answer = fields("sum net.uai --evidence seen --result net.MAR")
    assert answer["exact"]
    assert answer["lower"] <= answer["estimate"] == pytest.approx(math.log(0.54))
    assert answer["marginals"] == [pytest.approx([2 / 3, 1 / 3, 0]), [1, 0, 0]]
    header, *numbers = Path("net.MAR").read_text().split()
    assert (header, list(map(float, numbers))) == ("MAR", pytest.approx([2, 2, 2 / 3, 1 / 3, 3, 1, 0, 0]))
    assert "0.6667/0.3333 1/0/0" in run("sum net.uai --evidence seen --result net.pr").stdout
    header, number = Path("net.pr").read_text().split()
    assert (header, float(number)) == ("PR", pytest.approx(math.log10(0.54)))


def test_a_sum_of_zero_is_an_answer():
    pm.write(triangle(agree=math.inf), "hard.uai")
    answer = fields("sum hard.uai --result hard.MAR")
    assert [answer[name] for name in ("exact", "upper", "marginals")] == [True, None, None]
    assert Path("hard.MAR").read_text() == "MAR\n"


@pytest.mark.parametrize(("options", "cause"), [("--result net.txt", ".MAR or .PR"), ("--method bp", "method")])
def test_bad_options(options, cause):
    outcome = run(f"sum net.uai {options}")
    assert outcome.exit_code == 2
    assert cause in outcome.stderr
