"""Proofs within a time limit on the UAI competition models, against pytoulbar2 with and without VAC.

The suite is long, so each step keeps its results in a JSON file, and skips the models that it has already done:

    python -m benchmarks.suites.proofs ours | peer | tables | tiny
"""

import csv
import json
import math
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed
from polymrf.files import read_bytes

DATA = SHARED / "data"
RESULTS = Path(tempfile.gettempdir()) / "polymrf-proofs.json"
PEERS = {"toulbar2 vac=0": 0, "toulbar2 vac=1": 1}
LIMIT, GRACE = 10, 10
# Between them, these compile every stage.
WARM_UP = "CSP_11", "DBN_11", "Grids_19", "pedigree9", "pdb1kwh", "ProteinFolding_11", "Promedas_60", "wcsp_11"
SAME_ENERGY = 1e-4  # toulbar2 rounds costs

# Reading is not timed, for either solver. The labelling's energy is recomputed here from the model.
PEER_SCRIPT = """
import json, sys, time, pytoulbar2
path, vac, limit, evidence = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), json.loads(sys.argv[4])
network = pytoulbar2.CFN(vac=vac, resolution=7, verbose=-1)
network.Read(path)
for variable, label in evidence:
    network.CFN.wcsp.assign(variable, label)
started = time.perf_counter()
found = network.Solve(timeLimit=limit)
seconds = time.perf_counter() - started
labels = list(found[0]) if found else None
print("\\n" + json.dumps({"seconds": seconds, "proved": bool(found) and seconds < limit, "labels": labels}))
"""


def models(pattern=""):
    with open(DATA / "expected.tsv", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith("uai/")]
    return [row for row in rows if "dialects" not in row["file"] and pattern in row["file"]]


def load(row):
    return pm.read(DATA / row["file"], DATA / row["evidence"] if row["evidence"] else None)


def measure(jobs, path, workers):
    """Run each (solver, row, function) that the file lacks, and save after each."""
    results = json.loads(path.read_text()) if path.exists() else {}
    jobs = [job for job in jobs if job[1]["file"] not in results.get(job[0], {})]
    with ThreadPoolExecutor(workers) as executor:
        for (solver, row, _), outcome in zip(jobs, executor.map(lambda job: job[2](*job[:2]), jobs), strict=True):
            results.setdefault(solver, {})[row["file"]] = outcome
            path.write_text(json.dumps(results))


def time_ours(path=RESULTS, limit=LIMIT, pattern=""):
    def solve(_, row):
        model = load(row)
        seconds, result = timed(lambda: pm.solve(model, limit), repeats=1)
        assert result.bound <= float(row["optimum"] or row["best_known"]) + (1e-3 if row["optimum"] else 0.2), row
        return {"seconds": seconds, "proved": result.status == "optimal", "energy": result.energy}

    for name in WARM_UP:
        pm.solve(load(models(name)[0]), 2 * limit)
    measure([("polymrf", row, solve) for row in models(pattern)], path, 1)


def time_peer(path=RESULTS, limit=LIMIT, pattern=""):
    def solve(solver, row):
        model = load(row)
        with tempfile.TemporaryDirectory() as folder:
            plain = Path(folder) / "model.uai"
            plain.write_bytes(read_bytes(DATA / row["file"]))
            arguments = plain, PEERS[solver], limit, json.dumps(list(model.evidence.items()))
            command = [sys.executable, "-c", PEER_SCRIPT, *map(str, arguments)]
            try:
                done = subprocess.run(command, capture_output=True, text=True, timeout=limit + GRACE, check=True)
            except subprocess.TimeoutExpired:
                return {"seconds": limit + GRACE, "proved": False, "energy": math.inf}
        outcome = json.loads(done.stdout.splitlines()[-1])
        labels = outcome.pop("labels")
        return outcome | {"energy": math.inf if labels is None else model.energy(labels)}

    measure([(solver, row, solve) for row in models(pattern) for solver in PEERS], path, 2)


def proof_seconds(outcome, limit):
    return outcome["seconds"] if outcome["proved"] and outcome["seconds"] <= 1.1 * limit else math.inf


def summary(family, files, results, limit):
    ours, *peers = ([results[solver][file] for file in files] for solver in ("polymrf", *PEERS))
    our_seconds = np.array([proof_seconds(outcome, limit) for outcome in ours])
    peer_seconds = np.min([[proof_seconds(outcome, limit) for outcome in peer] for peer in peers], axis=0)
    our_energy = np.array([outcome["energy"] for outcome in ours])
    peer_energy = np.min([[outcome["energy"] for outcome in peer] for peer in peers], axis=0)
    both = np.isfinite(our_seconds + peer_seconds)
    speed = float(np.exp(np.log(peer_seconds[both] / our_seconds[both]).mean())) if both.any() else ""
    return {
        "family": family,
        "models": len(files),
        "polymrf proves": int(np.isfinite(our_seconds).sum()),
        "toulbar2 proves": int(np.isfinite(peer_seconds).sum()),
        "only toulbar2": int((np.isfinite(peer_seconds) & ~both).sum()),
        "better labelling": int((our_energy < peer_energy - SAME_ENERGY).sum()),
        "worse labelling": int((our_energy > peer_energy + SAME_ENERGY).sum()),
        "speed-up where both prove": speed,
    }


def tables(path=RESULTS, limit=LIMIT, plot="proofs.png"):
    results = json.loads(path.read_text())
    files = sorted(set(results["polymrf"]).intersection(*(results[solver] for solver in PEERS)))
    families = {}
    for file in files:
        families.setdefault(file.split("/")[1], []).append(file)
    groups = [*families.items(), ("all", files)]
    report(f"Proofs within {limit} s", (summary(family, members, results, limit) for family, members in groups))
    seconds = {solver: [proof_seconds(results[solver][file], limit) for file in files] for solver in results}
    seconds["better toulbar2"] = np.min([seconds[solver] for solver in PEERS], axis=0)
    cactus(seconds, len(files), plot)


def cactus(seconds, n_models, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for solver, times in sorted(seconds.items()):
        proved = np.sort([value for value in times if value < math.inf])
        axes.plot(np.arange(1, len(proved) + 1), proved, marker=".", label=f"{solver} ({len(proved)})")
    axes.set(xlabel=f"Models proved, of {n_models}", ylabel="Seconds for each", yscale="log", xlim=(0, n_models + 1))
    axes.legend()
    figure.savefig(path, dpi=120)


def tiny_models(count=1000, n=10):
    """Build and solve many small models, where only overheads matter."""
    import pytoulbar2

    rng, edges = np.random.default_rng(0), np.array([(u, (u + step) % n) for u in range(n) for step in (1, 3)])
    costs = rng.integers(0, 100, (count, len(edges), 3, 3))

    def ours(tables):
        model = pm.Model()
        model.add_variables(n, 3)
        model.add_pairwise(edges, tables)
        return pm.solve(model).energy

    def peer(tables):
        network = pytoulbar2.CFN(verbose=-1)
        for variable in range(n):
            network.AddVariable(f"x{variable}", range(3))
        for edge, table in zip(edges.tolist(), tables.reshape(len(edges), -1).tolist(), strict=True):
            network.AddFunction(edge, table)
        return network.Solve()[1]

    ours(costs[0])  # compiles
    (our_seconds, mine), (peer_seconds, theirs) = (timed(lambda f=f: list(map(f, costs)), 2) for f in (ours, peer))
    assert mine == theirs
    row = {"models": count, "polymrf s": our_seconds, "toulbar2 s": peer_seconds, "ratio": peer_seconds / our_seconds}
    report(f"Models of {n} variables, in a loop", [row])


def run():
    tiny_models()
    time_ours()
    time_peer()
    tables()


if __name__ == "__main__":
    {"ours": time_ours, "peer": time_peer, "tables": tables, "tiny": tiny_models}[sys.argv[1]]()
