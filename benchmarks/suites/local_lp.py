"""The local LP to a bracket of 1e-6, against the best of HiGHS's methods on the written-out LP."""

import time

import highspy

import polymrf as pm
from benchmarks.harness import report, timed
from benchmarks.workloads import OTHER_LPS, UNTUNED_LPS, model_of, yardstick
from polymrf.polyhedra.highs import load

HIGHS_METHODS = {
    "ipx": {"solver": "ipx", "run_crossover": "off"},
    "hipo": {"solver": "hipo", "run_crossover": "off"},
    "simplex": {"solver": "simplex"},
    "pdlp": {"solver": "pdlp"},
}


def best_of_highs(program, limit=40.0):
    """Return the seconds, name and value of the quickest method. Each gets only as long as the best so far."""
    best = limit, "none", None
    for name, options in HIGHS_METHODS.items():
        try:
            highs = load(program, program.c, time_limit=best[0], **options)
        except pm.InputError:  # HiPO is an extra of highspy
            continue
        started = time.perf_counter()
        highs.run()
        seconds = time.perf_counter() - started
        if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal and seconds < best[0]:
            best = seconds, name, highs.getObjectiveValue() + program.offset
    return best


def compare(name, workload):
    pm.relax(model_of(workload))
    seconds, result = timed(lambda: pm.relax(model_of(workload)), repeats=3)
    peer_seconds, method, value = best_of_highs(pm.local_polytope(model_of(workload)))
    assert result.relaxation_value - result.bound <= 1e-6 * abs(result.bound)
    assert value is None or abs(value - result.bound) <= 1e-5 * abs(value)
    row = {"model": name, "last stage": result.stage, "best of HiGHS": method}
    return row | {"HiGHS (s)": peer_seconds, "auto (s)": seconds, "ratio": peer_seconds / seconds}


def run():
    groups = {"the yardstick's models": yardstick.LP_SET, "others": OTHER_LPS, "untuned ones": UNTUNED_LPS}
    for title, workloads in groups.items():
        report(f"Local LP on {title}", (compare(name, build()) for name, build in workloads.items()))
