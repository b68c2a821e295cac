"""Check every model in a folder: python tightness_folder.py [FOLDER]. With no folder, write three and check those."""

import sys
from itertools import combinations
from pathlib import Path

import numpy as np

import polymrf as pm


def write_samples(folder):
    folder.mkdir(exist_ok=True)
    grid, k4 = pm.grid_edges(np.arange(16).reshape(4, 4)), list(combinations(range(4), 2))
    ring = [(v, (v + 1) % 5) for v in range(5)]
    for name, edges, weight, field in ("grid", grid, 1, 1), ("odd_ring", ring, -1, 0), ("odd_k4", k4, -1, 1):
        model = pm.Model()
        model.add_unary(model.add_variables(np.max(edges) + 1), [field, 0])
        model.add_pairwise(edges, pm.Potts(weight))
        pm.write(model, folder / f"{name}.uai")
    return folder


folder = Path(sys.argv[1]) if len(sys.argv) > 1 else write_samples(Path("sample_models"))
print(f"{'file':24}{'level':7}{'tight':7}{'always':8}{'gap':9}reason")
for path in sorted(folder.iterdir()):
    try:
        model = pm.read(path)
    except pm.InputError as error:
        print(f"{path.name:24}skipped: {error}")
        continue
    for level in 2, 3:
        report = pm.check_tightness(model, level, time_limit=30)
        print(f"{path.name:24}{level:<7}{report.tight!s:7}{report.always_tight!s:8}{report.gap:<9.3g}{report.reason}")
