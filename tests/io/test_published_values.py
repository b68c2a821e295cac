"""The public files with constraints, and the protein designs, reach their published optima."""

import csv

import pytest

import polymrf as pm
from tests.shared_data import DATA

CHALLENGES = DATA.parent / "challenges"


def listed():
    if not CHALLENGES.is_dir():
        return [pytest.param("", 0, marks=pytest.mark.skip(reason="../shared/challenges is absent"))]
    with open(CHALLENGES / "expected.tsv", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(("formats/", "design/"))]
    return [(row["file"], float(row["optimum"])) for row in rows]


@pytest.mark.parametrize(("name", "optimum"), listed())
def test_solve_reaches_the_optimum(name, optimum):
    result = pm.solve(pm.read(CHALLENGES / name), time_limit=120, callback=lambda row: row.energy < optimum + 1e-5)
    assert result.energy == pytest.approx(optimum, abs=1e-5) and result.bound <= optimum + 1e-5
