"""Quadratic assignment against toulbar2 and CP-SAT, and graph matching against pylibmgm's fusion moves.

The exact peers run in processes of their own. CP-SAT is left out unless `ortools` can be imported there.
"""

import csv
import json
import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import polymrf as pm
from benchmarks.harness import SHARED, report, timed

FOLDER = SHARED / "challenges" / "matching"
FINDING_LIMIT = 30
PEER_MULTIPLE, PEER_LIMITS = 10, (1, 10)  # a peer is stopped at this multiple of our time, within these seconds
MOST_PEER_ENTRIES = 3e7  # pylibmgm writes out every pair's table

# Each script gets the matrices with the sparser first, and prints the seconds of its proof, if any, and the optimum.
PREAMBLE = """
import json, sys, time
(flow, distance), limit, settings = json.load(sys.stdin), int(sys.argv[1]), json.loads(sys.argv[2])
n = len(flow)
places = range(n)
pairs = [(i, j) for i in places for j in range(i + 1, n) if flow[i][j] or flow[j][i]]
own = lambda i, a: flow[i][i] * distance[a][a]
cost = lambda i, j, a, b: flow[i][j] * distance[a][b] + flow[j][i] * distance[b][a]
"""
TOULBAR2 = """
import pytoulbar2
network = pytoulbar2.CFN(verbose=-1, vac=settings.pop("vac", 0))
for name, value in settings.items():
    setattr(network.Option, name, value)
for i in places:
    network.AddVariable(f"x{i}", places)
    network.AddFunction([i], [own(i, a) for a in places])
for i, j in pairs:
    network.AddFunction([i, j], [network.Top if a == b else cost(i, j, a, b) for a in places for b in places])
network.AddAllDifferent(list(places))
started = time.perf_counter()
found = network.Solve(timeLimit=limit + 1)  # one that runs out returns as if it had finished
seconds = time.perf_counter() - started
print("\\n" + json.dumps([seconds, found[1]] if found and seconds < limit else None))
"""
# A variable for each entry of each pair, tied to the labels by its rows and columns.
CP_SAT = """
from ortools.sat.python import cp_model
model, solver = cp_model.CpModel(), cp_model.CpSolver()
x = [[model.new_bool_var("") for a in places] for i in places]
terms = [own(i, a) * x[i][a] for i in places for a in places]
for i in places:
    model.add_exactly_one(x[i])
    model.add_exactly_one(row[i] for row in x)
for i, j in pairs:
    y = {(a, b): model.new_bool_var("") for a in places for b in places if a != b}
    terms += [cost(i, j, *entry) * taken for entry, taken in y.items()]
    for a in places:
        model.add_exactly_one([~x[i][a], *(y[a, b] for b in places if b != a)])
        model.add_exactly_one([~x[j][a], *(y[b, a] for b in places if b != a)])
model.minimize(sum(terms))
for name, value in (settings | {"max_time_in_seconds": limit}).items():
    setattr(solver.parameters, name, value)
is_proved = solver.solve(model) == cp_model.OPTIMAL
print(json.dumps([solver.wall_time, solver.objective_value] if is_proved else None))
"""
PEERS = {
    "toulbar2": (TOULBAR2, [{}, {"vac": 1}, {"singletonConsistency": 10**6, "GilmoreLawler": 1}]),
    "CP-SAT": (CP_SAT, [{"num_workers": 1, "linearization_level": 2, "cp_model_presolve": False}, {"num_workers": 8}]),
}


def listed():
    with open(FOLDER.parent / "expected.tsv", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["format"] == "qaplib"]
    return {Path(row["file"]).stem: float(row["optimum"]) for row in rows}


def matrices_of(name):
    size, *numbers = map(int, (FOLDER / f"{name}.dat").read_text().split())
    return np.reshape(numbers, (2, size, size))


def drawn(kind, n, seed):
    """Matrices after Taillard's, Nugent's or Christofides's: uniform, on a grid, or with flows along a tree."""
    rng = np.random.default_rng(seed)
    flow, distance = np.triu(rng.integers(1, 100, (2, n, n)), 1)
    if kind == "grid":
        points = np.column_stack(np.divmod(np.arange(n), 4))
        flow, distance = flow // 10 * (rng.random((n, n)) < 0.6), np.triu(cdist(points, points, "cityblock"))
    if kind == "tree":
        flow = flow * (np.arange(n)[:, None] == (rng.random(n) * np.arange(n)).astype(int))
    return np.array([flow + flow.T, distance + distance.T], int)


def model_of(matrices):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "model.dat").write_text(" ".join(map(str, [matrices.shape[1], "\n", *matrices.flat])))
        return pm.read(path, format="qaplib")


def peer_seconds(peer, matrices, optimum, limit):
    """Return the time of the quickest proof among the peer's settings: inf if none, and None if it cannot run."""
    (script, choices), best = PEERS[peer], math.inf
    given = json.dumps([matrix.tolist() for matrix in sorted(matrices, key=np.count_nonzero)])
    for settings in choices:
        command = [sys.executable, "-c", PREAMBLE + script, str(math.ceil(min(limit, best))), json.dumps(settings)]
        try:
            done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=limit + 5, check=False)
        except subprocess.TimeoutExpired:
            continue
        if "ModuleNotFoundError" in done.stderr:
            return None
        done.check_returncode()
        if outcome := json.loads(done.stdout.splitlines()[-1]):
            assert outcome[1] == optimum, (peer, outcome, optimum)
            best = min(best, outcome[0])
    return best


def proof_row(name, matrices, optimum=None):
    model = model_of(matrices)
    ours, result = timed(lambda: pm.solve(model.copy(), 60), budget=2.0)
    assert result.status == "optimal" and optimum in (None, result.energy), (name, result)
    limit = math.ceil(np.clip(PEER_MULTIPLE * ours, *PEER_LIMITS))
    peers = {peer: peer_seconds(peer, matrices, result.energy, limit) for peer in PEERS}
    words = {None: "not run", math.inf: f"more than {limit}"}
    best = min((seconds for seconds in peers.values() if seconds is not None), default=None)
    ratio = "" if best is None else best / ours if best < math.inf else f"more than {limit / ours:.3g}"
    cells = {f"{peer} s": words.get(seconds, seconds) for peer, seconds in peers.items()}
    return {"model": name, "polymrf s": ours, **cells, "ratio": ratio}


def finding_row(name, optimum):
    result = pm.solve(model_of(matrices_of(name)), FINDING_LIMIT, callback=lambda row: row.energy <= optimum)
    assert result.bound <= optimum <= result.energy
    row = {"model": name, "optimum": int(optimum), "energy": int(result.energy), "bound": result.bound}
    return row | {"seconds": result.seconds}


def neighbour_edges(points, count):
    near = KDTree(points).query(points, count + 1)[1]
    return np.unique(np.sort(np.column_stack([near[:, :1].repeat(count), near[:, 1:].ravel()]), axis=1), axis=0)


def planted(kind, n, seed):
    """Return a model that matches points to their moved and shuffled copies, and the labelling that undoes that."""
    rng, model = np.random.default_rng(seed), pm.Model()
    points, truth, spacing = rng.random((n, 2)), rng.permutation(n), n**-0.5
    noise = {"candidates": 0.2, "lengths": 0.1, "distances": 0.15, "adjacency": 0.03}[kind]
    targets = (points + noise * spacing * rng.normal(size=(n, 2)))[truth.argsort()]
    edges, apart = neighbour_edges(points, 5), cdist(targets, targets) / spacing
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1) / spacing
    unlike = rng.normal(size=(n, n)) - 2.5 * (truth[:, None] == np.arange(n))  # as a weak descriptor would say
    if kind == "candidates":  # as in a .dd file: ten for each point, or none, and rewards for lengths that agree
        unlike[np.arange(n), truth] -= 100 * (is_seen := rng.random(n) < 0.8)
        near = KDTree(targets).query(points + spacing * rng.normal(size=(n, 2)), 25)[1]
        values = np.take_along_axis(near, np.take_along_axis(unlike, near, 1).argsort(axis=1)[:, :10], 1)
        own = 0.2 * (np.take_along_axis(unlike, values, 1) + 100 * (is_seen[:, None] & (values == truth[:, None])))
        stretch = lengths[:, None, None] - apart[values[edges[:, 0], :, None], values[edges[:, 1], None]]
        x = model.add_variables(n, 11)
        model.add_unary(x, np.pad(own, [(0, 0), (0, 1)]))
        model.add_pairwise(edges, np.pad(np.minimum(2 * abs(stretch) - 1, 0), [(0, 0), (0, 1), (0, 1)]))
        model.require_distinct(x, values=np.pad(values, [(0, 0), (0, 1)], constant_values=-1))
        return model, np.pad(values == truth[:, None], [(0, 0), (0, 1)], constant_values=True).argmax(axis=1)
    model.require_distinct(x := model.add_variables(n, n))
    if kind == "lengths":
        model.add_pairwise(edges, np.minimum(np.abs(lengths[:, None, None] - apart), 1.0))
    elif kind == "distances":
        model.add_unary(x, unlike)
        model.add_pairwise(edges, pm.Scaled(np.minimum(apart, 3.0), np.exp(-lengths / 2)))
    else:
        table, (first, second) = np.ones((n, n)), neighbour_edges(targets, 5).T
        table[first, second] = table[second, first] = 0
        model.add_pairwise(edges, table)
    return model, truth


def for_pylibmgm(model):
    """Return the model as pylibmgm takes it, and each variable's values. A reward stands in for a missing exemption."""
    import pylibmgm

    graph, (distinct,) = model.graph, model.constraints
    n, costs, start = graph.n_variables, graph.entries(), graph.entry_start
    values, is_complete = np.split(distinct.values, graph.label_start[1:-1]), distinct.values.min() >= 0
    stakes = np.bincount(graph.scopes[0], graph.extremes.spread.repeat(np.diff(graph.scopes[1])))
    peer = pylibmgm.GmModel(pylibmgm.Graph(0, n), pylibmgm.Graph(1, int(distinct.values.max()) + 1))
    for variable, row in enumerate(values):
        own = costs[start[variable] : start[variable + 1]]
        for value, cost in zip(row.tolist(), (own - is_complete * (own.max() + stakes.max())).tolist(), strict=True):
            if value >= 0:
                peer.add_assignment(variable, value, cost)
    for pair, (u, v) in enumerate(graph.pairs.ends.tolist()):
        table = costs[start[n + pair] : start[n + pair + 1]].reshape(len(values[u]), -1)
        table = (table - is_complete * table.max()) * (values[u][:, None] != values[v])
        a, b = table.nonzero()
        for left, right, cost in zip(values[u][a].tolist(), values[v][b].tolist(), table[a, b].tolist(), strict=True):
            peer.add_edge(u, left, v, right, cost)
    return peer, values


def pylibmgm_runs(model):
    """Yield the seconds and the energy of one step of pylibmgm, of one batch, and of its default run."""
    import pylibmgm

    peer, values = for_pylibmgm(model)
    for batches, steps in (1, 1), (1, 10), (None, None):
        started = time.perf_counter()
        solver = pylibmgm.QAPSolver(peer)
        if batches:
            solver.stopping_criteria.max_batches, solver.run_settings.batch_size = batches, steps
        matched = solver.run().labeling()
        seconds, hits = (
            time.perf_counter() - started,
            [row == value for row, value in zip(values, matched, strict=True)],
        )
        yield seconds, model.energy([hit.argmax() for hit in hits]) if all(map(np.any, hits)) else math.inf
        if seconds > 2:
            return


def matching_rows(name, model, truth=None, alone=3.0):
    """We get the time that the peer took, each time, and its set-up from our arrays is not counted."""
    fits = model.graph.entry_start[-1] <= MOST_PEER_ENTRIES
    for seconds, energy in pylibmgm_runs(model) if fits else [(alone, None)]:
        result = pm.solve(model.copy(), seconds, threads=1)
        yield {
            "model": name,
            "planted": "" if truth is None else f"{model.energy(truth):.3f}",
            "pylibmgm s": seconds if fits else "too large",
            "its energy": f"{energy:.3f}" if fits else "",
            "polymrf s": result.seconds,
            "energy": f"{result.energy:.3f}",
            "bound": f"{result.bound:.3f}",
        }


def matchings(sizes, seed):
    for path in sorted(FOLDER.glob("*.dd*")):
        yield from matching_rows(path.name.split(".")[0], pm.read(path))
    for kind in "candidates", "lengths", "distances", "adjacency":
        for n in sizes:
            if kind != "lengths" or n <= 200:  # beyond that, a table for each edge takes gigabytes
                yield from matching_rows(f"{kind} {n}", *planted(kind, n, seed))


def run(sizes=(50, 100, 500), seed=19):
    for model in model_of(drawn("grid", 10, 0)), planted("candidates", 80, 0)[0]:
        pm.solve(model, 2)  # compiles
    optima = listed() if FOLDER.is_dir() else {}
    proved = [name for name in optima if name.startswith("chr") or len(matrices_of(name)[0]) <= 15]
    jobs = [partial(proof_row, name, matrices_of(name), optima[name]) for name in proved]
    for kind, n in ("uniform", 11), ("uniform", 13), ("grid", 12), ("grid", 14), ("tree", 18), ("tree", 24):
        jobs.append(partial(proof_row, f"{kind} {n}", drawn(kind, n, seed)))
    report("Proofs of quadratic assignments", (job() for job in jobs))
    report("Finding the optimum", (finding_row(name, optima[name]) for name in optima if name not in proved))
    report("Graph matching in the same time, on one thread", matchings(sizes, seed))
