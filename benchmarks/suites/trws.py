"""TRW-S against the C++ yardstick: time from arrays to the bound that the yardstick has after 200 iterations."""

import polymrf as pm
from benchmarks.harness import report, timed
from benchmarks.workloads import OTHER_SWEEPS, UNTUNED_SWEEPS, model_of, yardstick


def compare(name, workload):
    def ours(iterations, threads=None):
        return pm.relax(model_of(workload), method="trws", max_iterations=iterations, tolerance=0, threads=threads)

    bound = yardstick.run_trws(workload, 200)[1]
    target = bound - 1e-6 * abs(bound)
    history = ours(200).history
    needed = int(history.iteration[history.bound >= target][0])
    # The yardstick is charged only for a number of iterations with which it is still short of the target.
    for iterations in 195, 180, 160, 130, 100, 75, 55, 40, 30, 20, 14, 10, 7, 5, 3, 2, 1:
        peer_seconds, bound = yardstick.run_trws(workload, iterations)
        if bound < target:
            break
    seconds, result = timed(lambda: ours(needed))
    assert result.bound >= target
    return {
        "model": name,
        "iterations": f"{needed} against over {iterations}",
        "yardstick (s)": peer_seconds,
        "one thread (s)": timed(lambda: ours(needed, threads=1), repeats=3)[0],
        "polymrf (s)": seconds,
        "ratio": peer_seconds / seconds,
    }


def run():
    groups = {"the yardstick's models": yardstick.SWEEP_SET, "others": OTHER_SWEEPS, "untuned ones": UNTUNED_SWEEPS}
    for title, workloads in groups.items():
        report(f"TRW-S on {title}", (compare(name, build()) for name, build in workloads.items()))
