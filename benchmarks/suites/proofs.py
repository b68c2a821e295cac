"""Proofs within a time limit on public models, against the best for each of toulbar2's tuned modes and CP-SAT.

The suite is long, so each step keeps its results in a JSON file, and skips the models that it has already done:

    python -m benchmarks.suites.proofs ours | peer | longer | tables | threads | tiny
"""

import csv
import json
import math
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

import polymrf as pm
from benchmarks import search_peers
from benchmarks.harness import SHARED, report, timed
from polymrf.files import read_bytes
from polymrf.machine import usable_cores
from polymrf.solvers.exact.best_first import Frontier

RESULTS = Path(tempfile.gettempdir()) / "polymrf-proofs.json"
LIMIT, LONGER_LIMIT, READING_LIMIT = 10, 60, 20
OURS, LONGER, PEERS = "polymrf", "polymrf, longer", "best peer"
# Between them, these compile every stage.
WARM_UP = "CSP_11", "DBN_11", "Grids_19", "pedigree9", "pdb1kwh", "ProteinFolding_11", "Promedas_60", "wcsp_11"
WARM_UP += "CELAR6-SUB1", "spot5_42", "QPLIB_5721", "1HZ5"
SAME_ENERGY = 1e-4  # the peers round costs
MOST_CLAUSES = 500_000  # beyond this CP-SAT spends the time on loading


def models(pattern=""):
    """Every third file of `search/` is set aside: nothing was tuned on it."""
    rows = []
    for top, folder in ("data", "uai/"), ("challenges", "design/"), ("challenges", "search/"):
        with open(SHARED / top / "expected.tsv", newline="") as file:
            listed = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(folder)]
        for number, row in enumerate(listed):
            is_aside = folder == "search/" and number % 3 == 2
            rows.append(row | {"top": SHARED / top, "family": row["file"].split("/")[-2] + ", set aside" * is_aside})
    return [row for row in rows if "dialects" not in row["file"] and pattern in row["file"]]


def load(row):
    evidence = row["top"] / row["evidence"] if row["evidence"] else None
    return pm.read(row["top"] / row["file"], evidence, format=row.get("format") or None)


def saved(path):
    return json.loads(path.read_text()) if path.exists() else {}


def measure(solver, rows, solve, path):
    """Solve each model that the file lacks, and save after each."""
    for row in rows:
        if row["file"] not in saved(path).get(solver, {}):
            outcome, results = solve(row), saved(path)
            results.setdefault(solver, {})[row["file"]] = outcome
            path.write_text(json.dumps(results))


def our_outcome(row, limit):
    model = load(row)
    seconds, result = timed(lambda: pm.solve(model.copy(), limit), repeats=3, budget=0.2)
    assert result.bound <= float(row["optimum"] or row["best_known"]) + (1e-3 if row["optimum"] else 0.2), row
    return {"seconds": seconds, "proved": result.status == "optimal", "energy": result.energy, "bound": result.bound}


def time_ours(path=RESULTS, limit=LIMIT, pattern=""):
    for name in WARM_UP:
        pm.solve(load(models(name)[0]), limit)
    measure(OURS, models(pattern), lambda row: our_outcome(row, limit), path)


def time_longer(path=RESULTS):
    results = saved(path)
    rows = [row for row in models() if not any(results[each][row["file"]]["proved"] for each in (OURS, PEERS))]
    measure(LONGER, rows, lambda row: our_outcome(row, LONGER_LIMIT), path)


def peer_files(row, model, folder):
    """Return a file that toulbar2 reads, and the tables for CP-SAT if they are few enough."""
    plain, graph = folder / Path(row["file"]).name.removesuffix(".xz"), model.graph
    if row.get("format"):
        pm.write(model, plain := plain.with_suffix(".LG"))
    else:
        plain.write_bytes(read_bytes(row["top"] / row["file"]))
    if np.count_nonzero(excess := graph.excess_entries()) > MOST_CLAUSES:
        return plain, None
    scope, scope_start = graph.scopes
    arrays = {"n_labels": graph.n_labels, "scope": scope, "scope_start": scope_start, "entry_start": graph.entry_start}
    np.savez(folder / "tables.npz", excess=np.where(excess + graph.floor < model.cutoff, excess, np.inf), **arrays)
    return plain, folder / "tables.npz"


def best_peer(row, limit=LIMIT):
    """Each mode is stopped at the best time so far. Reading is not timed, and energies are worked out here."""
    model, best = load(row), {"seconds": limit, "proved": False, "energy": math.inf, "mode": None}

    def run_mode(mode, file):
        arguments = search_peers.__file__, mode, file, best["seconds"], json.dumps(list(model.evidence.items()))
        try:
            command, patience = [sys.executable, *map(str, arguments)], best["seconds"] + READING_LIMIT
            done = subprocess.run(command, capture_output=True, text=True, timeout=patience, check=True)
        except subprocess.SubprocessError:
            return
        outcome = json.loads(done.stdout.splitlines()[-1])
        if (labels := outcome.pop("labels")) is not None:
            best["energy"] = min(best["energy"], model.energy(labels[: model.n_variables]))
        if outcome["proved"] and outcome["seconds"] < best["seconds"]:
            best.update(outcome, mode=mode)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as executor:
        plain, tables = peer_files(row, model, Path(folder))
        list(executor.map(lambda mode: run_mode(mode, plain), search_peers.TOULBAR2))
        if tables:
            run_mode(search_peers.CP_SAT, tables)
    return best


def time_peer(path=RESULTS, pattern=""):
    measure(PEERS, models(pattern), best_peer, path)


def proof_seconds(outcome, limit=LIMIT):
    return outcome["seconds"] if outcome["proved"] and outcome["seconds"] <= 1.1 * limit else math.inf


def summary(family, rows, results):
    ours, peers = ([results[solver][row["file"]] for row in rows] for solver in (OURS, PEERS))
    our_seconds, peer_seconds = (np.array(list(map(proof_seconds, outcomes))) for outcomes in (ours, peers))
    our_energy, peer_energy = (np.array([outcome["energy"] for outcome in outcomes]) for outcomes in (ours, peers))
    known = np.minimum([float(row["optimum"] or row["best_known"]) for row in rows], peer_energy)
    both, is_open = np.isfinite(our_seconds + peer_seconds), np.isinf(peer_seconds)
    longer = np.array([results.get(LONGER, {}).get(row["file"], {}).get("proved", False) for row in rows])
    return {
        "family": family,
        "models": len(rows),
        "polymrf proves": int(np.isfinite(our_seconds).sum()),
        "a peer proves": int((~is_open).sum()),
        "only a peer": int((~is_open & ~both).sum()),
        f"of the others, proved in {LONGER_LIMIT} s": int((is_open & (np.isfinite(our_seconds) | longer)).sum()),
        "best known energy": int((np.isfinite(our_seconds) | (our_energy <= known + SAME_ENERGY)).sum()),
        "speed-up": float(np.exp(np.log(peer_seconds[both] / our_seconds[both]).mean())) if both.any() else "",
    }


def tables(path=RESULTS, plot="proofs.png"):
    results, families = saved(path), {}
    rows = [row for row in models() if all(row["file"] in results[solver] for solver in (OURS, PEERS))]
    for row in rows:
        families.setdefault(row["family"], []).append(row)
    groups = [*families.items(), ("all", rows)]
    report(f"Proofs within {LIMIT} s", (summary(family, members, results) for family, members in groups))
    seconds = {solver: [proof_seconds(results[solver][row["file"]]) for row in rows] for solver in (OURS, PEERS)}
    cactus(seconds, len(rows), plot)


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


def on_threads(name, threads):
    """A call never takes more threads than there are cores, so this one is told that it has more cores."""
    model = load(models(name)[0])
    with (
        mock.patch("polymrf.solvers.core.call.usable_cores", return_value=threads),
        mock.patch.object(Frontier, "_dive", autospec=True, side_effect=Frontier._dive) as dives,
    ):
        busy = time.process_time()
        seconds, result = timed(lambda: pm.solve(model, LONGER_LIMIT), repeats=1)
        idle = max(1 - (time.process_time() - busy) / seconds / min(threads, usable_cores()), 0.0)
    row = {"model": name, "threads": threads, "status": result.status, "seconds": seconds}
    return row | {"open nodes taken": dives.call_count, "idle share of the cores": idle}


def thread_counts():
    names = "CELAR6-SUB3", "wcsp_14", "spot5_1401"
    for name in names:
        on_threads(name, 2)  # compiles
    report("Threads", (on_threads(name, threads) for name in names for threads in (1, 2, 4, 16)))


def run():
    time_ours()
    time_peer()
    time_longer()
    tables()
    thread_counts()


if __name__ == "__main__":
    steps = {"ours": time_ours, "peer": time_peer, "longer": time_longer, "tables": tables}
    (steps | {"threads": thread_counts})[sys.argv[1]]()
