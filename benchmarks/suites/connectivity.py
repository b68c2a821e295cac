"""Connected subgraphs against a single-commodity flow MIP in HiGHS."""

import polymrf as pm
from benchmarks.harness import SHARED, report, timed


def file_rows(files, limit):
    for file in files:
        model = pm.read(file)
        ours, result = timed(lambda model=model: pm.solve(model, time_limit=60), budget=1.0)
        peer, found = timed(lambda model=model: pm.local_polytope(model, integer=True).solve(limit), repeats=1)
        finished = found.status == "optimal"
        yield {
            "file": file.name,
            "weight": f"{-result.energy:.3f}",
            "status": result.status,
            "polymrf (s)": ours,
            "flow MIP (s)": peer if finished else f"over {limit}",
            "ratio": peer / ours if finished else f"over {peer / ours:.0f}",
        }


def run(limit=6, pattern="*.stp*"):
    files = sorted((SHARED / "data" / "mwcs").glob(pattern))
    for file in files:  # compiles every kernel
        pm.solve(pm.read(file), time_limit=60)
    report("Maximum-weight connected subgraphs", file_rows(files, limit))
