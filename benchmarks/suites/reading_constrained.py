"""Reading CFN, WCNF, OPB and WCSP with global functions against pytoulbar2, and `.dd` against pylibmgm.

Both sides read the same uncompressed file, and our time includes merging its terms into the solvers' form.
"""

import tempfile
from pathlib import Path

import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report
from benchmarks.suites.reading import our_seconds, peer_seconds
from polymrf.files import plain_name, read_bytes

FILES = [
    "design/1aho.cfn.xz",
    "formats/munin2.cfn.xz",
    "formats/link.cfn.xz",
    "formats/brock200_4.clq.wcnf.xz",
    "formats/cat_sched_60_200_0004_clq.wcsp.xz",
    "formats/geno20_10.opb",
    "matching/opengm1.dd.xz",
    "matching/qap_000.dd.xz",
]
SIZE = 50_000  # functions, clauses or constraints; a matching has 20 times as many edges

DD_PEER = """
import sys, time, pylibmgm
started = time.perf_counter()
pylibmgm.io.parse_dd_file_gm(sys.argv[1])
print(time.perf_counter() - started)
"""


def scopes(random, count, arity, n_variables):
    """Distinct variables near one another, counted from 0."""
    steps = random.integers(1, 10, (count, arity)).cumsum(axis=1)
    return (random.integers(n_variables, size=(count, 1)) + steps) % n_variables


def write_generated(size, folder):
    random, n = np.random.default_rng(0), max(size // 5, 100)
    model = pm.Model()
    model.add_variables(n, 4, names=[f"x{variable}" for variable in range(n)], label_names=list("acgt"))
    model.add_pairwise(scopes(random, size, 2, n), random.integers(0, 1000, (size, 4, 4)) / 8)
    pm.write(model, folder / "pairs.cfn")
    model = pm.Model()
    model.add_variables(n, 4)
    for scope in scopes(random, size // 5, 8, n):
        model.add_constraint(scope, random.integers(0, 9, (8, 4)), upper=45)
    pm.write(model, folder / "knapsacks.cfn")
    pm.write(model, folder / "knapsacks.wcsp")

    lines = [f"p wcnf {n} {size} {10 * size}"]
    for arity, weight in (2, 3), (3, 1), (4, 10 * size), (9, 10 * size):
        clauses = (scopes(random, size // 4, arity, n) + 1) * random.choice([-1, 1], (size // 4, arity))
        lines += [f"{weight} {' '.join(map(str, clause))} 0" for clause in clauses.tolist()]
    (folder / "clauses.wcnf").write_text("\n".join(lines) + "\n")

    lines = ["min: " + " ".join(f"{random.integers(-9, 9):+} x{variable + 1}" for variable in range(n)) + ";"]
    for scope, weights in zip(scopes(random, size, 8, n).tolist(), random.integers(1, 9, (size, 8)), strict=True):
        lines.append(" ".join(f"+{weight} x{v + 1}" for v, weight in zip(scope, weights, strict=True)) + " >= 5;")
    (folder / "rows.opb").write_text("\n".join(lines) + "\n")

    points = max(size // 100, 20)  # each has 15 candidates, and 9 later neighbours
    left, shift = np.divmod(np.arange(15 * points), 15)
    right = (left + shift) % points
    lines = [f"a {k} {point} {right[k]} -1.5" for k, point in enumerate(left)]
    ends = np.array(
        [(a, b) for a in range(len(left)) for b in range(15 * left[a] + 15, 15 * min(left[a] + 10, points))]
    )
    ends = ends[right[ends[:, 0]] != right[ends[:, 1]]]
    lines += [f"e {a} {b} {cost:.6f}" for (a, b), cost in zip(ends.tolist(), random.random(len(ends)), strict=True)]
    (folder / "points.dd").write_text("\n".join([f"p {points} {points} {len(left)} {len(ends)}", *lines, ""]))


def against_peer(path):
    is_matching = path.suffix == ".dd"
    ours, peer = our_seconds(path, 3), peer_seconds(path, DD_PEER) if is_matching else peer_seconds(path)
    row = {"file": path.name, "MB": path.stat().st_size / 1e6, "peer": "pylibmgm" if is_matching else "pytoulbar2"}
    return row | {"polymrf ms": 1e3 * ours, "peer ms": 1e3 * peer, "ratio": peer / ours}


def run(files=FILES, size=SIZE):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in files:
            (folder / plain_name(file)).write_bytes(read_bytes(SHARED / "challenges" / file))
        write_generated(size, folder)
        report("Reading formats with constraints", map(against_peer, sorted(folder.iterdir())))
