"""Proofs on images and volumes, from arrays, against the time in which gco's moves converge with no proof.

python -m benchmarks.suites.images proofs | untuned | hard | relaxations
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed
from benchmarks.workloads import model_of, point_cloud, volume, yardstick

LIMIT = 60
_LARGEST_COST = 20_000  # gco takes integers


def middlebury(name):
    with np.load(SHARED / "challenges" / "images" / f"{name}.npz") as given:
        unary, x = given["unary"], np.arange(given["unary"][..., 0].size).reshape(given["unary"].shape[:2])
        edges = np.concatenate([np.stack(ends, -1).reshape(-1, 2) for ends in [(x[:, :-1], x[:, 1:]), (x[:-1], x[1:])]])
        kind = "truncated_linear" if given["power"] == 1 else "truncated_quadratic"
        weight = np.append(given["h"], given["v"])
        return yardstick.Workload(unary.reshape(x.size, -1), edges, weight, kind, float(given["cap"]))


PROOFS = {
    "tsukuba": partial(middlebury, "tsukuba"),
    "venus": partial(middlebury, "venus"),
    "motorcycle, a third": partial(yardstick.stereo, 3, 22),
    "motorcycle, a half": partial(yardstick.stereo, 2, 32),
    "volume, 100x100x100": partial(volume, 100, 4),
    "rocket, 21 labels": partial(yardstick.colour, 1, 21, "rocket"),
}
UNTUNED = {
    "astronaut, 12 labels": partial(yardstick.colour, 1, 12, "astronaut"),
    "chelsea, 5 labels": partial(yardstick.colour, 1, 5, "chelsea"),
    "stained cells, 16 labels": partial(yardstick.colour, 1, 16, "immunohistochemistry"),
    "motorcycle, a quarter, cap 6": partial(yardstick.stereo, 4, 16, 6.0),
    "motorcycle, a half, cap 2": partial(yardstick.stereo, 2, 40, 2.0),
    "volume, 64x64x64, 8 labels": partial(volume, 64, 8),
    "point cloud, 16 labels": partial(point_cloud, 200_000, 16),
}
HARD = {
    "teddy": partial(middlebury, "teddy"),
    "penguin": partial(middlebury, "penguin"),
    "motorcycle, full size": partial(yardstick.stereo, 1, 64),
}


def gco_moves(workload):
    """Return the seconds and the labels of expansion or swap, whichever converges first."""
    import gco

    labels, power = np.arange(workload.unary.shape[1]), 1 + (workload.kind == "truncated_quadratic")
    table = np.minimum(np.abs(labels[:, None] - labels) ** power, workload.cap)
    scale = 1 if workload.unary.dtype.kind != "f" else _LARGEST_COST / np.abs(workload.unary).max()
    arrays = workload.edges, np.rint(scale * workload.weight), np.rint(scale * workload.unary.astype(float)), table
    moves = partial(gco.cut_general_graph, *(np.ascontiguousarray(array, np.int32) for array in arrays), n_iter=-1)
    names = ["swap"] if power == 2 else ["expansion", "swap"]  # expansion needs a metric
    return min(
        (timed(partial(moves, algorithm=name, down_weight_factor=1), 1) for name in names), key=lambda run: run[0]
    )


def certified(workload, repeats):
    seconds, (model, result) = timed(
        lambda: (model := model_of(workload), pm.solve(model, LIMIT, certify=True)), repeats
    )
    with tempfile.TemporaryDirectory() as folder:
        pm.save_certificate(model, result, path := Path(folder) / "image.cert")
        checking, verdict = timed(lambda: pm.verify_certificate(model, path), 1)
        assert verdict.holds
        return model, result, seconds, {"check (s)": checking, "MB": path.stat().st_size / 1e6}


def proofs(title, workloads):
    def row(name):
        peer_seconds, labels = gco_moves(workload := workloads[name]())
        model, result, seconds, checked = certified(workload, 2)
        above = (model.energy(labels) - result.energy) / abs(result.energy)
        times = {"gco (s)": peer_seconds, "polymrf (s)": seconds, "ratio": peer_seconds / seconds}
        return {"model": name, "status": result.status, "gco is above by": above, **times, **checked}

    report(title, map(row, workloads))


def hard():
    def row(name):
        _, result, seconds, checked = certified(HARD[name](), 1)
        values = {"energy": result.energy, "bound": result.bound, "gap": result.gap / result.energy}
        return {"model": name, **values, "seconds": seconds, **checked}

    report(f"With a limit of {LIMIT} s", map(row, HARD))


def relaxations():
    def row(name):
        workload = PROOFS[name]()
        seconds, result = timed(lambda: pm.relax(model_of(workload), time_limit=LIMIT), 2)
        return {"model": name, "stopped by": result.stopped_by, "seconds": seconds}

    report("The local LP to 1e-6", map(row, PROOFS))


STEPS = {
    "proofs": partial(proofs, "Proved, with a certificate", PROOFS),
    "untuned": partial(proofs, "Models that played no part in tuning", UNTUNED),
    "hard": hard,
    "relaxations": relaxations,
}


def run(names=STEPS):
    for name in names:
        STEPS[name]()


if __name__ == "__main__":
    run(sys.argv[1:])
