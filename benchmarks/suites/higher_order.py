"""Message passing on higher-order tables, against SRMP: time to the bound that SRMP has after 200 iterations.

Needs Kolmogorov's `srmp` on PATH. Reading is excluded on both sides.
"""

import copy
import re
import subprocess
import tempfile

import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed
from benchmarks.scalable import clauses, scene

_LOGGED = re.compile(r"iter \d+ \[(\S+) secs\]: lower bound=([-.\d]+)")


def curvature(n, labels):
    """A picture whose second differences are penalised, by one shared table."""
    heights, model = scene(n, labels), pm.Model()
    x = model.add_variables(heights.shape, labels)
    model.add_unary(x, np.abs(heights[..., None] - np.arange(labels)))
    a, b, c = np.indices((labels,) * 3)
    for lines in x, x.T:
        triples = np.lib.stride_tricks.sliding_window_view(lines, 3, axis=1).reshape(-1, 3)
        model.add_factors(triples, 0.3 * np.minimum(np.abs(a - 2 * b + c), 2))
    return model


def patches(n):
    """A binary picture with a random cost for each pattern of 2x3 pixels."""
    heights, model = scene(n, 2), pm.Model()
    x = model.add_variables(heights.shape)
    model.add_unary(x, np.abs(heights[..., None] - np.arange(2)))
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 3)).reshape(-1, 6)
    model.add_factors(windows, np.random.default_rng(0).random((2,) * 6) / 2)
    return model


MODELS = {
    "triples, 2 labels": lambda: clauses(20_000),
    "curvature, 4 labels": lambda: curvature(10_000, 4),
    "curvature, 16 labels": lambda: curvature(1_000, 16),
    "2x3 patches": lambda: patches(5_000),
    "GeomSurf-7": lambda: pm.read(SHARED / "data/uai/vision/GeomSurf-7-gm256.uai.xz"),
}


def srmp_curve(model):
    with tempfile.TemporaryDirectory() as folder:
        pm.write(model, f"{folder}/model.LG")
        command = ["srmp", "-SRMP", "-BLP", "-iter=200", "-eps=-1", f"{folder}/model.LG"]
        return np.array(_LOGGED.findall(subprocess.check_output(command, text=True)), float).T


def compare(name, model):
    def ours(iterations):
        return pm.relax(copy.copy(model), method="trws", max_iterations=iterations, tolerance=0)  # merges afresh

    peer_seconds, peer_bounds = srmp_curve(model)
    target, history = peer_bounds[-1] - 1e-6 * abs(peer_bounds[-1]), ours(1000).history
    if history.bound[-1] < target:
        return {"model": name, "iterations": f"short by {target - history.bound[-1]:.3g}"}
    needed, peer_needed = np.argmax(history.bound >= target) + 1, np.argmax(peer_bounds >= target) + 1
    seconds, peer = timed(lambda: ours(needed))[0], float(peer_seconds[peer_needed - 1])
    row = {"model": name, "iterations": f"{needed} against {peer_needed}", "SRMP (s)": peer, "polymrf (s)": seconds}
    return row | {"ratio": peer / seconds}


def run():
    report("Higher-order messages", (compare(name, build()) for name, build in MODELS.items()))
