"""Nothing loses a requirement silently."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import polymrf as pm
from polymrf.certificates import save_certificate, verify_certificate
from polymrf.cli import main
from polymrf.io.formats import FORMATS
from polymrf.io.networks import to_networkx
from polymrf.io.quadratic import to_dimod
from polymrf.solvers.cuts_found import connected_lp
from polymrf.solvers.flow.almost_balanced import solve_almost_balanced
from tests.solvers.connected.brute import attractive, general, optimum

STP = """33D32945 STP File, STP Format Version 1.0
SECTION Comments
Name "E 1 2"
END
SECTION Terminals
Terminals 3
T 3 4
T\t1\t3
T 2 -1.5
END
SECTION Graph
Nodes 3
Edges 2
E 1 2
E 3 2
END
EOF
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "path.stp").write_text(STP)
    return tmp_path / "path.stp"


@pytest.fixture
def path(file):
    """Energy -7 free, and -5.5 connected."""
    return pm.read(file)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_energy_and_warm_starts(path):
    assert [path.energy(labels) for labels in ([1, 0, 1], [1, 1, 1], [0, 0, 0])] == [np.inf, -5.5, 0]
    assert pm.solve(path, warm_start=[1, 0, 1]).energy == -5.5
    assert path.without_connectivity().energy([1, 0, 1]) == -7
    assert len(path.connectivity) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [[0, 2]]), "edges names variable 2"),
        (([0, 7], []), "names variable 7"),
        (([0, 1, 2], [0, 1, 2]), "shape"),
        (([0, 1], [[0, 1]], 2), "label must be"),
        (([0, 1], [[0, 1]], set()), "label must be"),
    ],
)
def test_bad_requirements(path, arguments, message):
    with pytest.raises(pm.InputError, match=message):
        path.require_connected(*arguments)
    assert len(path.connectivity) == 1


@pytest.mark.parametrize("name", FORMATS)
def test_writers_refuse(path, tmp_path, name):
    with pytest.raises(pm.UnsupportedModelError, match=r"connectivity|only be read"):
        pm.write(path, tmp_path / "out", format=name)
    assert not (tmp_path / "out").exists()


def test_adapters_refuse(path):
    for adapter in to_dimod, lambda model: to_networkx(model, "costs"):
        with pytest.raises(pm.UnsupportedModelError, match="connectivity"):
            adapter(path)


@pytest.mark.parametrize("build", [pm.local_polytope, pm.compact_lp, lambda m, **kw: pm.sherali_adams(m, 2, **kw)])
def test_integer_programs_are_exact(build):
    for model in map(general, range(8)):
        assert build(model, integer=True).solve().objective == pytest.approx(pm.solve(model).energy)


def test_marginal_polytope(path):
    assert len(pm.marginal_polytope(path).vertices) == 7


@pytest.mark.parametrize("relaxation", ["local", "cycles", 3])
def test_relaxations_bound_the_connected_optimum(path, relaxation):
    assert pm.relax(path, relaxation).bound == pytest.approx(-5.5)
    for model in [*map(general, range(4)), *map(attractive, range(4))]:
        result = pm.relax(model, relaxation)
        assert result.bound <= optimum(model) + 1e-12
        assert result.labels is None or model.energy(result.labels) == result.energy


def test_the_exported_cuts_give_the_bound():
    for model in map(attractive, range(8)):
        assert connected_lp(model).solve().objective == pytest.approx(pm.relax(model).bound, abs=1e-4)


@pytest.mark.parametrize("method", ["trws", "pdhg", "frank-wolfe", "roof"])
def test_other_methods_say_that_they_ignore_it(path, method):
    result = pm.relax(path, method=method)
    assert (result.bound, result.energy, result.status) == (pytest.approx(-7), -5.5, "unproved")
    assert "ignoring connectivity" in result.stage
    assert result.persistent is result.relaxation_value is result.marginals is None


def test_almost_balanced_claims_nothing(path):
    result = solve_almost_balanced(path)
    assert result.status == "unproved"
    assert "ignoring connectivity" in result.stage


def test_tightness(path):
    report = pm.check_tightness(path, 2)
    assert (report.tight, report.always_tight, report.energy) == (True, None, -5.5)
    for model in map(general, range(6)):
        best = optimum(model)
        assert pm.check_tightness(model, 2).tight == (pm.relax(model).bound >= best - 1e-5)


def test_certificates(path, tmp_path):
    file, free = tmp_path / "bound.cert", path.without_connectivity()
    with pytest.raises(pm.UnsupportedModelError, match="certify=True"):
        save_certificate(path, pm.solve(path), file)
    for result in pm.solve(path, certify=True), pm.relax(path):
        save_certificate(path, result, file)
        assert verify_certificate(path, file).bound == pytest.approx(-5.5)
        assert not verify_certificate(free, file).holds
    save_certificate(free, pm.relax(free), file)
    assert not verify_certificate(path, file).holds


def test_commands(file, tmp_path):
    assert json.loads(run("solve", file, "--json").stdout)["energy"] == -5.5
    out = tmp_path / "out.mps"
    for options, value in ([], -5.5), (["--integer"], -5.5), (["--drop-connectivity"], -7):
        assert run("export", file, "-o", out, *options).exit_code == 0
        assert pm.read_lp(out).solve().objective == pytest.approx(value)
    assert run("convert", file, "-o", tmp_path / "out.LG").exit_code == 2
    assert run("convert", file, "-o", tmp_path / "out.LG", "--drop-connectivity").exit_code == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("E 3 2", "E 3 4", "line 15: expected a node from 1 to 3"),
        ("E 3 2", "E 3 2 7", "an edge with a number and an edge without"),
        ("E 3 2\n", "", "2 edges declared, 1 listed"),
        ("-1.5", "-1,5", "line 9: expected a finite weight"),
        ("T 3", "T 1", "only one weight"),
        ("END\nEOF\n", "", "ends early"),
        ("Nodes 3", "Nodes 3000000000", "limit"),
    ],
)
def test_bad_files(file, old, new, message):
    file.write_text(STP.replace(old, new))
    with pytest.raises((pm.InputError, pm.TooLargeError), match=message):
        pm.read(file)
