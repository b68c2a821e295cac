"""Prize-collecting Steiner trees and edge-weighted subgraphs against dapcstp, which must be on PATH.

Both sides read the same uncompressed file on one thread. Ours is `read` and `solve` in a warm process; dapcstp's is its
own clock, at the best of its settings below. DAPCSTP_INSTANCES may name a folder of further `.stp` files.
"""

import csv
import lzma
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
from scipy.spatial import KDTree

import polymrf as pm
from benchmarks.harness import SHARED, report, timed

FOLDER = SHARED / "challenges"
SETTINGS = ["--heur.roots=1"], [], ["--heur.roots=1", "--heur.bb=0"]


def peer_seconds(file, limit, energy):
    """Return the least time of any setting, or None if none proves the optimum within the limit."""
    best = None
    for setting in SETTINGS:
        allowed = best or limit
        try:
            command = ["dapcstp", file, *setting]
            output = subprocess.run(command, capture_output=True, text=True, timeout=allowed + 0.2, check=True).stdout
        except subprocess.TimeoutExpired:
            continue
        *_, lower, upper, seconds, _, _, _ = output.splitlines()[-1].split(";")
        assert energy is None or float(upper) >= energy * (1 - 1e-6), (file, upper, energy)
        if lower == upper:
            best = min(max(float(seconds), 0.001), allowed)
    return best


def rows(files, limit, with_peer=True):
    for file in files:
        ours, result = timed(lambda file=file: pm.solve(pm.read(file), time_limit=limit, threads=1), budget=1.0)
        proved = result.status == "optimal"
        row = {"file": file.stem, "energy": f"{result.energy:.6f}", "gap": "proved" if proved else result.gap}
        row["polymrf (s)"] = ours
        if with_peer and shutil.which("dapcstp"):
            peer = peer_seconds(file, limit, result.energy if proved else None)
            # A peer that does not finish counts as if it had at the limit, which understates the ratio.
            row |= {"dapcstp (s)": peer or f"over {limit}", "ratio": (peer or limit) / ours if proved or peer else ""}
        yield row


def unpacked(name, folder):
    file = folder / Path(name).name.removesuffix(".xz")
    content = (FOLDER / name).read_bytes()
    file.write_bytes(lzma.decompress(content) if name.endswith(".xz") else content)
    return file


def written(file, ends, costs, prizes):
    edges = [f"E {u + 1} {v + 1} {cost:.3f}" for (u, v), cost in zip(ends, costs, strict=True)]
    terminals = [f"TP {node + 1} {prizes[node]:.3f}" for node in np.flatnonzero(prizes)]
    graph = ["SECTION Graph", f"Nodes {len(prizes)}", f"Edges {len(edges)}", *edges, "END"]
    lines = [*graph, "SECTION Terminals", f"Terminals {len(terminals)}", *terminals, "END", "EOF"]
    file.write_text("\n".join(["33D32945 STP File, STP Format Version 1.0", *lines, ""]))
    return file


def generated(folder):
    """Streets between near points, a grid and a sparse random graph, with prizes on a tenth of the nodes."""
    random = np.random.default_rng(7)
    for n in 400, 2500:
        points = random.uniform(0, n**0.5, (n, 2))
        near = KDTree(points).query_pairs(1.8, output_type="ndarray")
        grid = pm.grid_edges(np.arange(n).reshape(int(n**0.5), -1))
        sparse = np.array(nx.gnm_random_graph(n, 4 * n, seed=7).edges)
        for name, ends, costs in [
            ("streets", near, np.linalg.norm(points[near[:, 0]] - points[near[:, 1]], axis=1)),
            ("grid", grid, random.uniform(0.2, 2, len(grid))),
            ("random", sparse, random.uniform(0.5, 3, len(sparse))),
        ]:
            prizes = random.uniform(1, 8, n) * (random.random(n) < 0.1)
            yield written(folder / f"{name}-{n}.stp", ends, costs, prizes)


def run(limit=10, untuned_limit=4):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pm.solve(pm.read(next(generated(folder))))  # loads the kernels
        if FOLDER.is_dir():
            with open(FOLDER / "expected.tsv", newline="") as file:
                listed = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith("trees/")]
            known, rest = ([unpacked(r["file"], folder) for r in listed if bool(r["optimum"]) == has] for has in (1, 0))
            report(f"DIMACS prize-collecting files, within {limit} s", rows(known, limit))
            report("DIMACS files with weights", rows(rest, limit, with_peer=False))
        if more := os.environ.get("DAPCSTP_INSTANCES"):
            report(
                f"Untuned: other files, within {untuned_limit} s", rows(sorted(Path(more).glob("*.stp")), untuned_limit)
            )
        report(f"Untuned: generated graphs, within {untuned_limit} s", rows(generated(folder), untuned_limit))
