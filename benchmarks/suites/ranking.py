"""The 100 best labellings, and all within 1.7, against toulbar2; and the 100 best of an image.

toulbar2 lists what lies below a given energy, so it first finds the optimum and then enumerates. It is told the energy
of the 100th best and may stop at any 100 within that, and each of its two runs has the quicker of two settings.
Every run starts from a freshly read model. `ratio` times neither solver's reading, though toulbar2 propagates as it
reads; the column before it adds one reading of the file to each.

    python -m benchmarks.suites.ranking proteins | untuned | images
"""

import math
import multiprocessing
import pickle
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed
from benchmarks.suites.images import middlebury
from benchmarks.workloads import model_of, volume
from polymrf.files import plain_name, read_bytes

UAI = SHARED / "data" / "uai"
COUNT, WINDOW, MOST_IN_WINDOW = 100, 1.7, 100_000
LIMIT, REPEATS, ENOUGH = 5, 7, 0.5  # seconds for a run; and runs, or seconds, for a measurement
UNTUNED = (
    "proteinfolding14/ProteinFolding_15.uai.xz",
    "imagealignment/ImageAlignment_12.uai.xz",
    "objdet_mar/ObjectDetection_74.uai",
    "segmentation/Segmentation_14.uai",
    "promedas/Promedas_30.uai",
    "vision/GeomSurf-7-gm256.uai.xz",
)


def quickest(prepare, job):
    """Return the least seconds of `job` on what `prepare` makes afresh, and its answer."""
    seconds, started = [], time.perf_counter()
    while len(seconds) < REPEATS and time.perf_counter() - started < ENOUGH:
        taken, answer = timed(partial(job, prepare()), repeats=1)
        seconds.append(taken)
    return min(seconds), answer


def peer_with(vac, path, ceiling, most, limit):
    import pytoulbar2

    def network():
        made = pytoulbar2.CFN(ceiling, resolution=7 if path.suffix == ".uai" else 0, vac=vac)
        made.Read(str(path))
        return made

    seconds, found = quickest(network, lambda made: made.Solve(allSolutions=most, timeLimit=limit))
    return seconds, *(found or (None, math.inf, 0))[1:], timed(network, 3, ENOUGH / 2)[0] if ceiling is None else 0.0


def peer(path, ceiling=None, most=0):
    """Return toulbar2's seconds, the energy in its terms, how many labellings it listed, and its seconds to read."""
    outcomes, limit = [], LIMIT
    for vac in 1, 0:
        with multiprocessing.get_context("fork").Pool(1) as pool:  # toulbar2 keeps a file's settings for the next
            outcomes.append(pool.apply(peer_with, (vac, path, ceiling, most, limit)))
        limit = min(math.ceil(outcomes[-1][0] + 0.5), LIMIT)  # a run that this stops is not the quicker
    return min(outcomes)


def compared(path, has_window):
    """Return a row for the best labellings and, unless it holds too many, one for the window."""
    fresh = partial(pickle.loads, pickle.dumps(model := pm.read(path)))
    above = 1 if model.graph.integral else 1e-4  # toulbar2 rounds costs, and its ceiling is not reached
    pm.k_best(model, COUNT, time_limit=LIMIT)  # compiles
    is_small = has_window and len(pm.k_best(model, MOST_IN_WINDOW + 1, WINDOW)) <= MOST_IN_WINDOW
    with tempfile.TemporaryDirectory() as folder:
        (plain := Path(folder, plain_name(path).name)).write_bytes(read_bytes(path))
        (to_optimum, optimum, _, its_reading), our_reading = peer(plain), timed(partial(pm.read, plain), 3, ENOUGH)[0]
        rows = {}
        for count, window in [(COUNT, None), (None, WINDOW)][: 1 + is_small]:
            seconds, ours = quickest(fresh, partial(pm.k_best, k=count, within=window, time_limit=LIMIT))
            assert ours.status == "optimal", (path, ours)
            width = np.ptp(ours.energies) if count or model.graph.integral else window
            to_list, _, listed, _ = peer(plain, optimum + width + above, count or 2 * MOST_IN_WINDOW)
            rows[count] = {
                "model": plain.stem,
                "listed": len(ours),
                "by toulbar2": listed,
                "polymrf ms": 1e3 * seconds,
                "toulbar2 ms": 1e3 * (to_optimum + to_list),
                "with reading": (its_reading + to_optimum + to_list) / (our_reading + seconds),
                "ratio": (to_optimum + to_list) / seconds,
            }
    return rows


def compare(title, paths, has_window=False):
    rows = [compared(path, has_window) for path in paths]
    report(f"The {COUNT} best: {title}", [row[COUNT] for row in rows])
    if has_window:
        report(f"All within {WINDOW}: {title}", [row[None] for row in rows if None in row])


def proteins():
    paths = [*(UAI / "sidechain").iterdir(), *(SHARED / "challenges" / "design").iterdir()]
    compare("side chains and designs", sorted(paths), has_window=True)


def untuned():
    compare("untuned models", [UAI / name for name in UNTUNED])


def images():
    def row(name, workload):
        pm.k_best(model_of(workload), COUNT, time_limit=1)  # compiles
        solving, _ = timed(lambda: pm.solve(model_of(workload), 4 * LIMIT), repeats=1)
        seconds, ours = timed(lambda: pm.k_best(model_of(workload), COUNT, time_limit=4 * LIMIT), repeats=1)
        sizes = {"variables": ours.labels.shape[1], "proved rows": ours.n_proved}
        return {"model": name, **sizes, "solve s": solving, "k_best s": seconds}

    workloads = {"tsukuba": middlebury("tsukuba"), "volume, 48x48x48": volume()}
    report(f"The {COUNT} best of an image", (row(*each) for each in workloads.items()))


def run():
    proteins()
    untuned()
    images()


if __name__ == "__main__":
    {"proteins": proteins, "untuned": untuned, "images": images}[sys.argv[1]]()
