"""Peak memory on image-size stereo models, each in a fresh process. Needs Linux."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polymrf as pm
from benchmarks.harness import report
from benchmarks.workloads import model_of, yardstick

JOBS = {
    "500x741, 64 labels, trws, 100 iterations": ((1, 64), {"method": "trws", "max_iterations": 100}),
    "250x371, 32 labels, auto to 1e-4": ((2, 32), {"tolerance": 1e-4}),
    "250x371, 32 labels, auto to 1e-6": ((2, 32), {"time_limit": 60}),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1000


def measure(name):
    size, options = JOBS[name]
    pm.relax(model_of(yardstick.stereo(12, 12)), method="pdhg", max_iterations=2)
    workload = yardstick.stereo(*size)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, result = megabytes("VmRSS"), pm.relax(model_of(workload), **options)
    upper = result.energy if result.relaxation_value is None else result.relaxation_value
    row = {"job": name, "peak above the input arrays (MB)": megabytes("VmHWM") - before, "seconds": result.seconds}
    return row | {"relative bracket": f"{1 - result.bound / upper:.1e}"}


def run():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as executor:
        report("Memory", executor.map(measure, JOBS))
