"""Every feature through the Python API: on a tiny input, on a large one, and on one ten times as large."""

import contextlib
import sys
import tempfile
from functools import partial

import numpy as np

import polymrf as pm
from benchmarks.harness import report, timed
from benchmarks.scalable import clauses, connected, covering_lp, ladder, picture, scene, with_potentials

TINY = 16
binary_picture = partial(picture, labels=2)


def saved(name, build):
    def prepare(n):
        made = build(n)
        made.write(name) if isinstance(made, pm.LinearProgram) else pm.write(made, name)
        return name

    return prepare


def bounded(n):
    model = picture(n)
    return model, pm.relax(model, method="trws", max_iterations=10)


def certified(n):
    model, result = bounded(n)
    pm.save_certificate(model, result, "model.cert")
    return model


def iterations(method, count):
    return lambda model: pm.relax(model, method=method, max_iterations=count, tolerance=0)


# The job's name: how to make its input, what to time on it, and the large size.
FEATURES = {
    "build and merge a picture": (int, lambda n: picture(n).graph, 100_000),
    "build and merge shuffled tables": (int, lambda n: ladder(n, 4).graph, 100_000),
    "build and lower potentials": (int, lambda n: with_potentials(n).graph, 100_000),
    "relax, a picture": (picture, pm.relax, 10_000),
    "relax, triples": (clauses, pm.relax, 3_000),
    "trws, 20 iterations": (picture, iterations("trws", 20), 50_000),
    "trws on triples, 20 iterations": (clauses, iterations("trws", 20), 20_000),
    "pdhg, 5 iterations": (partial(ladder, labels=4), iterations("pdhg", 5), 3_000),
    "frank-wolfe, 5 iterations": (picture, iterations("frank-wolfe", 5), 5_000),
    "roof": (binary_picture, partial(pm.relax, method="roof"), 50_000),
    "cycles": (ladder, partial(pm.relax, relaxation="cycles"), 1_000),
    "solve, a picture": (picture, pm.solve, 10_000),
    "solve, a strip": (partial(ladder, labels=4), pm.solve, 20_000),
    "solve, triples": (clauses, pm.solve, 20_000),
    "solve, potentials": (with_potentials, pm.solve, 5_000),
    "check_tightness": (ladder, pm.check_tightness, 300),
    "signed graph and balance": (ladder, lambda model: pm.graphs.balance(pm.graphs.signed_graph(model)), 100_000),
    "local_polytope": (picture, pm.local_polytope, 10_000),
    "local_polytope with a flow": (connected, pm.local_polytope, 20_000),
    "sherali_adams, triangles": (binary_picture, partial(pm.sherali_adams, k=3, clusters="triangles"), 10_000),
    "compact_lp": (with_potentials, pm.compact_lp, 20_000),
    "write an MPS file": (lambda n: pm.local_polytope(ladder(n)), lambda lp: lp.write("model.mps"), 5_000),
    "read_lp": (saved("lp.mps", covering_lp), pm.read_lp, 20_000),
    "reduce_lp": (covering_lp, lambda lp: pm.reduce_lp(lp).model, 100),
    "save_certificate": (bounded, lambda pair: pm.save_certificate(*pair, "model.cert"), 10_000),
    "verify_certificate": (certified, lambda model: pm.verify_certificate(model, "model.cert"), 10_000),
    **{
        f"{action} {name}": (prepare, job, 20_000)
        for name in ("model.uai", "model.wcsp", "model.h5")
        for action, prepare, job in (
            ("write", partial(ladder, labels=4), partial(pm.write, path=name)),
            ("read", saved(name, partial(ladder, labels=4)), pm.read),
        )
    },
    "to and from networkx": (
        ladder,
        lambda model: pm.io.from_networkx(pm.io.to_networkx(model, "costs"), "costs"),
        10_000,
    ),
    "to and from dimod": (ladder, lambda model: pm.io.from_dimod(pm.io.to_dimod(model)), 10_000),
    "ball": (int, partial(pm.polyhedra.ball, error=1e-3), 10_000),
    "gaussian.sparse": (lambda n: np.maximum(scene(n, 6) - 3, 0), partial(pm.gaussian.sparse, penalty=0.3), 10_000),
    "gaussian.robust, a series": (lambda n: scene(n, 6).ravel(), partial(pm.gaussian.robust, penalty=1.0), 10_000),
}


def measure(name):
    prepare, job, n = FEATURES[name]
    for size in TINY, n:  # compiles
        job(prepare(size))
    tiny, large, larger = (timed(partial(job, prepare(size)), 4, 1.0)[0] for size in (TINY, n, 10 * n))
    return {"job": name, "tiny (ms)": 1e3 * tiny, "n": n, "n (s)": large, "10 n (s)": larger, "growth": larger / large}


def run(words=("",)):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        report("Growth", (measure(name) for name in FEATURES if any(word in name for word in words)))


if __name__ == "__main__":
    run(sys.argv[1:])
