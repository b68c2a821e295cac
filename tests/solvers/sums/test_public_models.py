import csv
import math

import numpy as np
import pytest

import polymrf as pm
from tests.shared_data import DATA

CHALLENGES = DATA.with_name("challenges")
pytestmark = pytest.mark.skipif(not CHALLENGES.is_dir(), reason="../shared/challenges is absent")


def published(name):
    with open(CHALLENGES / "expected.tsv", newline="") as file:
        row = next(row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(f"sums/{name}."))
    return pm.read(CHALLENGES / row["file"], evidence=CHALLENGES / row["evidence"]), float(row["log10_z"]) * math.log(
        10
    )


@pytest.mark.parametrize("name", ["Promedus_12", "Segmentation_13", "linkage_18", "log-1"])
def test_the_competitions_answers(name):
    model, log_z = published(name)
    sums, file = pm.log_partition(model), CHALLENGES / "sums" / f"{name}.uai.MAR"
    assert sums.exact
    assert sums.estimate == pytest.approx(log_z, rel=5e-6)
    if file.exists():
        rows = [[count, *row[:count]] for row, count in zip(sums.marginals, model.n_labels, strict=True)]
        np.testing.assert_allclose(np.concatenate(rows), np.array(file.read_text().split()[2:], float), atol=1e-6)


@pytest.mark.parametrize("name", ["Grids_18", "linkage_23"])
def test_a_short_run_brackets_them(name):
    model, log_z = published(name)
    sums = pm.log_partition(model, 0.1)
    assert sums.lower - 0.02 <= log_z <= sums.upper + 0.02
