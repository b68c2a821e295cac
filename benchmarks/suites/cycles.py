"""The cycle bound by cutting planes, against HiGHS on the explicit chordal level-3 LP, which has the same value."""

from functools import partial

import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed

GRIDS = ["Grids_11.uai", "Grids_12.uai", "Grids_26.uai", "Grids_19.uai", "Grids_20.uai.xz"]


def spin_glass(shape, seed):
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables(shape)
    model.add_unary(x, rng.normal(size=(*shape, 2)) / 2)
    edges = pm.grid_edges(x)
    model.add_pairwise(edges, pm.Potts(2 * rng.normal(size=len(edges))))
    return model


def compare(name, model, limit):
    """HiGHS gets the better of its two methods, and is not charged for building the LP."""
    ours, result = timed(partial(pm.relax, model, "cycles"), budget=2.0)
    assert result.stopped_by == "converged"
    row = {"model": name, "variables": model.n_variables, "rounds": len(result.history), "polymrf s": ours}
    if model.n_variables > 2000:  # HiGHS's set-up alone would outlast the limit
        return row | {"HiGHS s": "not run", "ratio": ""}
    program, finished = pm.sherali_adams(model, 3, "chordal"), []
    for solver in "simplex", "ipm":
        seconds, solution = timed(partial(program.solve, min([limit, *finished]), solver=solver), repeats=1)
        if solution.status == "optimal":
            assert abs(solution.objective - result.bound) <= 1e-5 * abs(solution.objective)
            finished.append(seconds)
    if not finished:
        return row | {"HiGHS s": f"over {limit}", "ratio": f"over {limit / ours:,.0f}"}
    return row | {"HiGHS s": min(finished), "ratio": min(finished) / ours}


def models(shapes, files):
    for shape in shapes:
        yield "spin glass " + "x".join(map(str, shape)), spin_glass(shape, seed=1)
    for name in files:
        if (path := SHARED / "data" / "uai" / "grids" / name).exists():
            yield name.split(".")[0], pm.read(path)


def run(shapes=((10, 10), (20, 20), (5, 5, 5)), files=GRIDS, limit=10):
    pm.relax(spin_glass((8, 8), seed=0), "cycles")  # compiles
    report("Cycle bound", (compare(name, model, limit) for name, model in models(shapes, files)))
