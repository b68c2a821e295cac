"""Reading UAI and WCSP files, against pytoulbar2's `Read`, and MPS files against highspy's `readModel`.

Both sides read the same uncompressed file. Our time for a model includes merging its terms into the solvers' form.
"""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import highspy
import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed
from polymrf.files import plain_name, read_bytes
from polymrf.io.numbers import TextNumbers

FILES = [
    "uai/imagealignment/ImageAlignment_11.uai.xz",
    "uai/imagealignment/ImageAlignment_15.uai.xz",
    "uai/sidechain/pdb1m3y.uai.xz",
    "uai/dialects/1cb6.LG.xz",
    "uai/objdet/ObjectDetection_15.uai.xz",
    "uai/proteinprotein/didNotconverge1.uai.xz",
    "uai/pedigree/pedigree9.uai",
    "uai/grids/Grids_11.uai",
    "uai/dialects/cancer.uai",
    "wcsp/scen06.wcsp.xz",
]
NETLIB = ["afiro.mps", "degen2.mps", "80bau3b.mps.xz"]
GRID_SIDES = [20, 45, 130]  # 2, 11 and 100 MB

# toulbar2 keeps global state, so each reading gets a process of its own. Only `Read` is timed.
PEER = """
import sys, time, pytoulbar2
network = pytoulbar2.CFN()
started = time.perf_counter()
network.Read(sys.argv[1])
print(time.perf_counter() - started)
"""


def peer_seconds(path, script=PEER):
    command = [sys.executable, "-c", script, path]
    return min(float(subprocess.check_output(command).split()[-1]) for _ in range(2))


def our_seconds(path, repeats=5):
    return timed(lambda: pm.read(path).graph, repeats)[0]


def against_peer(files, folder):
    for name in files:
        path = folder / plain_name(name)
        path.write_bytes(read_bytes(SHARED / "data" / name))
        ours, peer = our_seconds(path), peer_seconds(path)
        sizes = {"file": path.name, "MB": path.stat().st_size / 1e6}
        yield sizes | {"polymrf ms": 1e3 * ours, "pytoulbar2 ms": 1e3 * peer, "ratio": peer / ours}


def write_copies(source, copies, path):
    """Write a UAI model of disjoint copies of the source, reusing the text of its tables."""
    numbers = TextNumbers(source)
    numbers.position = 1
    n_labels = numbers.variables(numbers.count("variables")).n_labels
    n_factors, first = numbers.count("factors"), numbers.position
    heads, _ = numbers.lists(n_factors, "scopes")
    scopes = numbers.values[first : numbers.position].astype(int)
    shift = np.full(len(scopes), len(n_labels))
    shift[heads - first] = 0
    tables = numbers.content.split(maxsplit=numbers.position)[-1]
    head = ["MARKOV", copies * len(n_labels), *np.tile(n_labels, copies), copies * n_factors]
    head += np.concatenate([scopes + copy * shift for copy in range(copies)]).tolist()
    path.write_bytes(b"\n".join([" ".join(map(str, head)).encode()] + [tables] * copies))


def growth(files, folder):
    for name in files:
        for copies in 1, 10:
            path = folder / "copies.uai"
            write_copies(SHARED / "data" / name, copies, path)
            seconds, size = our_seconds(path, 2), path.stat().st_size
            tracemalloc.start()
            _ = pm.read(path).graph
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            sizes = {"file": plain_name(name).name, "copies": copies, "MB": size / 1e6}
            yield sizes | {"ns a byte": 1e9 * seconds / size, "peak allocation a byte": peak / size}


def mps_files(sides, folder):
    for name in NETLIB:
        path = folder / plain_name(name)
        path.write_bytes(read_bytes(SHARED / "data" / "netlib" / name))
        yield path
    random = np.random.default_rng(0)
    for side in sides:
        model, path = pm.Model(), folder / f"grid{side}.mps"
        grid = model.add_variables(side * side, 4).reshape(side, side)
        edges = np.concatenate([np.stack([half[:-1], half[1:]], -1).reshape(-1, 2) for half in (grid, grid.T)])
        model.add_pairwise(edges, random.random((len(edges), 4, 4)))
        pm.local_polytope(model).write(path)
        yield path


def highs_seconds(path, program):
    highs = highspy.Highs()
    highs.silent()
    seconds, _ = timed(lambda: highs.readModel(str(path)), 1)
    assert (*program.A.shape, program.A.nnz) == (highs.getNumRow(), highs.getNumCol(), highs.getNumNz())
    return seconds


def against_highs(path):
    pm.read_lp(path)  # compiles
    ours, program = timed(lambda: pm.read_lp(path), 3)
    peer = min(highs_seconds(path, program) for _ in range(3))
    sizes = {"file": path.name, "MB": path.stat().st_size / 1e6}
    return sizes | {"polymrf ms": 1e3 * ours, "highspy ms": 1e3 * peer, "ratio": peer / ours}


def run(files=FILES, grown=(FILES[0], FILES[5]), sides=GRID_SIDES):
    with tempfile.TemporaryDirectory() as folder:
        report("Reading a file", against_peer(files, Path(folder)))
        report("Reading ten times as much", growth(grown, Path(folder)))
        report("Reading an MPS file", map(against_highs, mps_files(sides, Path(folder))))
