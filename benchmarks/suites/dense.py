"""Dense models: proofs of maximum cuts beside BiqBin, QUBO files, and gaps on large and many-label models.

Needs `biqbin` on PATH, or its column stays empty. It runs on one thread, with and without heptagonal inequalities.
"""

import csv
import math
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed
from polymrf.files import read_bytes

LIMIT, SHORT_LIMIT, MOST_VARIABLES = 60, 10, 400
PATIENCE, PEER_LIMITS = 12, (2, 120)  # BiqBin is stopped at so many times our time, within these seconds
SETTINGS = {"init_bundle_iter": 5, "max_bundle_iter": 20, "min_outer_iter": 20, "max_outer_iter": 30}
SETTINGS |= {"violated_Ineq": 0.05, "TriIneq": 500, "Pent_Trials": 100, "Hepta_Trials": 75, "include_Pent": 1}
SETTINGS |= {"root": 0, "use_diff": 1, "time_limit": 0, "branchingStrategy": 1, "detailedOutput": 0}


def listed(*folders):
    """Yield each file's path, model, and the least energy that is known of it."""
    for top in SHARED / "data", SHARED / "challenges":
        with open(top / "expected.tsv", newline="") as file:
            rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(folders)]
        for row in rows:
            kind = row.get("format") or (None if ".uai" in row["file"] else row["file"].split("/")[0])
            model = pm.read(top / row["file"], top / row["evidence"] if row["evidence"] else None, format=kind)
            yield top / row["file"], kind, model, float(row["optimum"]) if row["optimum"] else None


def biqbin_seconds(text, optimum, limit):
    best = math.inf
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "graph").write_bytes(text)
        for heptagons in 1, 0:
            settings = SETTINGS | {"include_Hepta": heptagons}
            Path(folder, "params").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
            options = {"cwd": folder, "env": os.environ | {"OPENBLAS_NUM_THREADS": "1"}, "capture_output": True}
            started = time.perf_counter()
            try:
                printed = subprocess.run(["biqbin", "graph", "params"], timeout=min(limit, best), **options).stdout
            except subprocess.TimeoutExpired:
                continue
            if value := re.search(rb"Maximum value = (\S+)", printed):
                best = min(best, time.perf_counter() - started)
                assert -float(value[1]) == optimum, (value[1], optimum)
    return best


def proof_row(name, model, optimum=None, text=None):
    seconds, result = timed(lambda: pm.solve(model.copy(), LIMIT), repeats=3, budget=0.5)
    assert optimum is None or result.bound <= optimum <= result.energy, (name, result)
    is_proved = result.status == "optimal"
    row = {"model": name, "variables": model.n_variables, "polymrf s": seconds if is_proved else gap_of(result)}
    if text is None or not is_proved or not shutil.which("biqbin"):
        return row
    limit = float(np.clip(PATIENCE * seconds, *PEER_LIMITS))
    theirs = biqbin_seconds(text, result.energy, limit)
    return row | {
        "BiqBin s": theirs if theirs < math.inf else f"over {limit:.0f}",
        "ratio": min(theirs, limit) / seconds,
    }


def drawn(n, density, weights, seed=22):
    rng = np.random.default_rng([seed, n])
    edges = np.argwhere(np.triu(rng.random((n, n)) < density, 1))
    lines = np.column_stack([edges + 1, rng.choice(weights, len(edges))])
    text = "\n".join([f"{n} {len(edges)}", *(" ".join(map(str, line)) for line in lines), ""]).encode()
    model = pm.Model()
    model.add_pairwise(model.add_variables(n)[edges], pm.Potts(-lines[:, 2]))
    return f"{n} vertices, density {density}, weights {min(weights)} to {max(weights)}", model, None, text


def gap_of(result):
    return f"{result.gap / abs(result.energy):.2%}"


def gap_row(path, model):
    result, local = pm.solve(model, SHORT_LIMIT), pm.relax(model, method="trws")
    row = {"model": path.name.split(".")[0], "variables": model.n_variables, "energy": f"{result.energy:.2f}"}
    return row | {
        "TRW-S's gap": f"{1 - local.bound / result.energy:.0%}".lstrip("-"),
        "gap": gap_of(result),
        "s": result.seconds,
    }


def run():
    pm.solve(drawn(70, 0.5, [1])[1], LIMIT), pm.solve(drawn(90, 0.1, [-1, 1])[1], LIMIT)  # compiles
    files = list(listed("maxcut/", "qubo/", "dense/", "uai/objdet/", "uai/dbn/rus"))
    small = [each for each in files if each[1] and each[2].n_variables <= MOST_VARIABLES]
    cuts = ((path.name, model, optimum, read_bytes(path)) for path, kind, model, optimum in small if kind == "maxcut")
    report("Maximum cuts", (proof_row(*each) for each in cuts))
    shapes = (40, 0.9, range(1, 100)), (70, 0.3, [1]), (90, 1.0, range(-50, 51)), (130, 0.07, [-1, 1])
    report("Maximum cuts that nothing was tuned on", (proof_row(*drawn(*shape)) for shape in shapes))
    report("QUBO", (proof_row(path.name, model, optimum) for path, kind, model, optimum in small if kind == "qubo"))
    large = [(path, model) for path, _, model, optimum in files if optimum is None]
    report(f"Gaps in {SHORT_LIMIT} s", (gap_row(*each) for each in large))
