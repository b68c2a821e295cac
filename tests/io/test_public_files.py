"""Every public model loads. POLYMRF_ALL_FILES=1 includes the large ones."""

import os

import pytest

import polymrf as pm
from tests.shared_data import DATA, expected, needs_data

FOLDERS = ("uai/", "wcsp/", "maxcut/", "qubo/", "signed/")
LARGEST = float("inf") if os.environ.get("POLYMRF_ALL_FILES") else 200_000
ROWS = {row["file"]: row for row in expected(FOLDERS)}

pytestmark = needs_data


def read(name):
    folder, evidence = name.split("/")[0], ROWS.get(name, {}).get("evidence")
    return pm.read(DATA / name, DATA / evidence if evidence else None, folder if folder in ("maxcut", "qubo") else None)


@pytest.mark.parametrize("folder", [*FOLDERS, "opengm_h5/"])
def test_files_load_below_their_known_energies(folder):
    if folder == "opengm_h5/":
        pytest.importorskip("h5py")
    paths = [path for path in (DATA / folder).rglob("*") if path.is_file() and path.suffix != ".evid"]
    assert paths
    for name in [path.relative_to(DATA).as_posix() for path in paths if path.stat().st_size < LARGEST]:
        known = [float(value) for column in ("optimum", "best_known") if (value := ROWS.get(name, {}).get(column))]
        assert read(name).graph.floor <= min(known, default=float("inf")) + 1e-4, name


@pytest.mark.parametrize(
    "name",
    [
        "uai/dialects/254_ARG.uai",
        "uai/dialects/grid4x4.UAI.LG",
        "uai/dialects/sat-grid-pbl-0010.cnf.uai",
        "uai/promedas/or_chain_10.fg.uai",
        "wcsp/oconnell.wcsp",
        "wcsp/warehouse.wcsp",
        "wcsp/4queens.wcsp",
        "qubo/bqp50-1.sparse",
        "signed/highland_tribes.csv",
    ],
)
def test_published_optima(name):
    assert pm.solve(read(name)).energy == pytest.approx(float(ROWS[name]["optimum"]), abs=1e-4)
