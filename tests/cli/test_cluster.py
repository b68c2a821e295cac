from pathlib import Path

import pytest

import polymrf as pm
from tests.cli.test_cli import fields, run

CLEAN = "MULTICUT\n0 1 3\n1 2 1\n0 2 -2\n"


@pytest.fixture(autouse=True)
def graph_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cut.txt").write_text(CLEAN)
    Path("signed.csv").write_text("source,target,weight\na,b,3\nb,c,1\na,c,-2\n")


@pytest.mark.parametrize(("file", "energy"), [("cut.txt", -1), ("signed.csv", 1)])
def test_a_file_is_clustered_verified_and_exported(file, energy):
    answer = fields(f"cluster {file} --time-limit 10 --certificate cut.cert --plot cut.png")
    assert (answer["status"], answer["labels"], answer["energy"], answer["bound"]) == (
        "optimal",
        [0, 0, 1],
        energy,
        energy,
    )
    assert (answer["cut_weight"], answer["unsatisfied"], answer["n_clusters"]) == (-1, 1, 2)
    assert Path("cut.png").read_bytes().startswith(b"\x89PNG")
    assert fields(f"verify {file} cut.cert")["bound"] == energy
    fields(f"export {file} -o cut.mps --relaxation multicut")
    assert pm.read_lp("cut.mps").solve().objective == pytest.approx(energy)


def test_names_are_shown():
    assert "a=0 b=0 c=1" in run("cluster signed.csv").stdout
    assert fields("cluster signed.csv")["named_labels"] == {"a": 0, "b": 0, "c": 1}


def test_solve_points_to_cluster():
    with pytest.raises(pm.InputError, match="the command cluster"):
        pm.read("cut.txt")


@pytest.mark.parametrize(
    "text",
    [CLEAN.replace("\n", "\r\n"), "\ufeff" + CLEAN.replace(" ", "\t"), f"# note\n\n{CLEAN.lower()}\n# end", CLEAN[:-1]],
)
def test_files_as_people_save_them(text):
    Path("other.txt").write_bytes(text.encode())
    problem = pm.io.read_multicut("other.txt")
    assert (problem.edges.tolist(), problem.weights.tolist(), problem.signed) == (
        [[0, 1], [1, 2], [0, 2]],
        [3, 1, -2],
        False,
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2 3", "'u v weight'"),
        ("2 3 1 1", "'u v weight'"),
        ("2 -3 1", "a vertex"),
        ("2 3 nan", "a finite"),
        ("2 3 1,5", "a finite"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    Path("bad.txt").write_text(f"{CLEAN}{row}\n3 4 1\n")
    with pytest.raises(pm.FormatError, match=f"line 5: expected .*{cause}"):
        pm.io.read_multicut("bad.txt")
