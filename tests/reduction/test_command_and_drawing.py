import json
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import gadgets
import polymrf as pm
from polymrf.cli.reduce import reduce
from polymrf.plot.gadgets import draw_circuit

PROGRAM = "Maximize\n 3 x + 0.1 y + 100\nSubject To\n x + y <= 4.5\nBounds\n -1 <= x <= 1\nEnd\n"


def run(tmp_path, text, *options):
    (tmp_path / "a.lp").write_text(text)
    arguments = [str(tmp_path / "a.lp"), "-o", str(tmp_path / "a.uai.LG"), "--json", *options]
    return json.loads(CliRunner().invoke(reduce, arguments, catch_exceptions=False).stdout)


@pytest.mark.parametrize("options", [[], ["--finite", "--degree3"]])
def test_written_model_has_the_optimum(tmp_path, options):
    report = run(tmp_path, PROGRAM, "--solve", *options)
    assert (report["status"], report["objective"]) == ("optimal", pytest.approx(103.35))
    model = pm.read(tmp_path / "a.uai.LG")
    assert model.n_variables == report["objects"]
    assert report["scale"] * pm.local_polytope(model).solve().objective + report["offset"] == pytest.approx(103.35)


@pytest.mark.parametrize("options", [[], ["--solve"]])
@pytest.mark.parametrize(("row", "status"), [("x + y >= 4.5", "unbounded"), ("x + y <= -2", "infeasible")])
def test_no_optimum_is_always_reported(tmp_path, row, status, options):
    report = run(tmp_path, PROGRAM.replace("x + y <= 4.5", row), *options)
    assert (report["status"], report["objective"]) == (status, None)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (PROGRAM.replace("End", "General\n y\nEnd"), [], "column y is integer"),
        (PROGRAM.replace("4.5", "4.56789012"), ["--scaling", "classical"], "classical scale"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, text, options, cause):
    with pytest.raises(pm.InputError, match=cause):
        run(tmp_path, text, *options)
    assert not (tmp_path / "a.uai.LG").exists()


def test_drawing_has_a_line_for_each_allowed_pair():
    ax = Figure().add_subplot()
    assert draw_circuit(gadgets.elementary.addition(), ax) is ax
    assert len(ax.collections[0].get_segments()) == 5 + 5 + 4
    assert [len(shapes.get_paths()) for shapes in ax.collections[1:]] == [4, 4 * 3]


def test_the_crossing_is_drawn_as_one():
    ax = draw_circuit(gadgets.elementary.crossing(), Figure().add_subplot())
    spots = np.array([complex(*text.xy) for text in ax.texts])
    around = np.argsort(np.angle(spots - spots.mean()))
    assert abs(around[0] - around[2]) == 2


def test_a_reduction_is_labelled_by_gadget():
    circuit = pm.reduce_lp([1, 2], A_eq=[[1, 3]], b_eq=[1]).circuit
    ax = draw_circuit(circuit, Figure().add_subplot())
    assert Counter(text.get_text() for text in ax.texts) == {"v0": 1, "v1": 1, "1": 1, "÷2": 4, "+": 2, "=": 1}
    assert len(ax.patches) == len(ax.texts) and len(ax.get_legend().get_texts()) == 5
    assert not draw_circuit(circuit, Figure().add_subplot(), by_gadget=False).texts


def test_a_gadget_hides_those_inside_it():
    assert gadgets.elementary.powers(2).circuit.parts == [("variable", 0), ("POWERS", 1), ("POWERS", 4)]
    assert gadgets.elementary.crossing().circuit.parts[4:] == [("crossing", 4)]


def test_names_stay_text():
    ax = draw_circuit(gadgets.elementary.copy(), Figure().add_subplot(), names={(0, 0): r"$\b$"})
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == [r"$\b$"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: draw_circuit(gadgets.elementary.powers(200)), "up to 400"),
        (lambda: draw_circuit(pm.Model()), "not a Model"),
        (lambda: draw_circuit(gadgets.Circuit(1), names={(5, 0): "x"}), r"\(5, 0\)"),
        (lambda: pm.reduction.circuit_model(gadgets.elementary.copy()), "not a Gadget"),
        (lambda: pm.reduction.circuit_model(gadgets.Circuit(2), {-1: 1}), "variable -1"),
    ],
)
def test_misuse_is_named(call, cause):
    with pytest.raises(pm.InputError, match=cause):
        call()
