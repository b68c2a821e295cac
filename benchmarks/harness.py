"""Timing and reporting for every suite."""

import statistics
import time
from pathlib import Path

from numba.core import event

SHARED = Path(__file__).resolve().parents[2] / "shared"


def timed(job, repeats=5, budget=5.0):
    """Return (least seconds, last answer) over `repeats` runs, or fewer once `budget` seconds are spent.

    A run that compiles a kernel does not count.
    """
    seconds = []
    while len(seconds) < repeats and sum(seconds) < budget:
        with event.install_recorder("numba:compile") as compiled:
            started = time.perf_counter()
            answer = job()
            elapsed = time.perf_counter() - started
        if not compiled.buffer:
            seconds.append(elapsed)
    return min(seconds), answer


def report(title, rows):
    """Print dictionaries as a Markdown table, a row as soon as it is measured; then the mean of any `ratio`."""
    print(f"\n### {title}\n")
    ratios = []
    for number, row in enumerate(rows):
        if number == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(_cell(value) for value in row.values()) + " |", flush=True)
        if isinstance(row.get("ratio"), float):
            ratios.append(row["ratio"])
    if len(ratios) > 1:
        print(f"\nGeometric mean of the ratios: {_cell(statistics.geometric_mean(ratios))}")


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)
