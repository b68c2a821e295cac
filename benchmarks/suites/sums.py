"""`log_partition`: the competition's files, exact marginals beside pyAgrum and pgmpy, and upper bounds beside Merlin.

Needs `merlin` on PATH and pgmpy; a missing peer's columns stay empty. Building a peer's model is not timed.
"""

import csv
import importlib.util
import math
import multiprocessing
import re
import resource
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import polymrf as pm
from benchmarks.harness import SHARED, report, timed

LIMIT, PEER_LIMIT, PEER_MEMORY = 20.0, 8.0, 8 * 2**30
SUMS = SHARED / "challenges" / "sums"
EXACT = [SUMS / name for name in ("Promedus_12.uai", "Promedus_13.uai.xz", "Promedus_15.uai", "Segmentation_11.uai")]
# The rest had no part in the choice of any threshold.
EXACT += [
    SHARED / "data" / "uai" / name
    for name in (
        "grids/Grids_12.uai",
        "objdet_mar/ObjectDetection_30.uai",
        "pedigree/Pedigree_12.uai",
        "promedas/or_chain_10.fg.uai",
    )
]
TOO_WIDE = [
    SHARED / "data" / "uai" / name for name in ("grids/Grids_25.uai", "promedas/Promedas_30.uai", "csp/wcsp_15.uai")
]


def read(path):
    evidence = path.with_name(path.name.removesuffix(".xz") + ".evid")
    return pm.read(path, evidence=evidence if evidence.exists() else None)


def tables_of(model):
    """The model's terms as (scope, potentials), with observed variables sliced out."""
    graph, observed = model.graph, model.evidence
    (scope, start), entries = graph.scopes, np.exp(-graph.entries())
    for on, table in zip(np.split(scope, start[1:-1]), np.split(entries, graph.entry_start[1:-1]), strict=True):
        fixed = {v: observed.get(v, 0) for v in on.tolist() if v in observed or graph.n_labels[v] == 1}
        if len(fixed) < len(on):
            sliced = table.reshape(graph.n_labels[on])[tuple(fixed.get(v, slice(None)) for v in on.tolist())]
            yield [v for v in on.tolist() if v not in fixed], sliced


def by_pyagrum(tables):
    """All marginals, by Shafer-Shenoy propagation, on one thread or on all."""
    import pyagrum

    field = pyagrum.MarkovRandomField()
    for scope, table in tables:
        if len(scope) == 1 and not field.exists(f"v{scope[0]}"):
            field.add(pyagrum.RangeVariable(f"v{scope[0]}", "", 0, len(table) - 1))
    merged = {}
    for scope, table in tables:
        merged[tuple(scope)] = merged.get(tuple(scope), 1.0) * table
    field.beginTopologyTransformation()
    for scope, table in merged.items():
        names = [f"v{v}" for v in scope]
        factor = field.addFactor(names)
        factor.fillWith(table.transpose([names.index(name) for name in reversed(factor.names)]).ravel().tolist())
    field.endTopologyTransformation()

    def infer(threads):
        engine = pyagrum.ShaferShenoyMRFInference(field)
        engine.setNumberOfThreads(threads)
        engine.makeInference()
        return {int(name[1:]): engine.posterior(name).toarray() for name in field.names()}

    return [lambda: infer(1), lambda: infer(multiprocessing.cpu_count())]


def _pgmpy_network(tables):
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork

    network = DiscreteMarkovNetwork()
    for scope, table in tables:
        network.add_nodes_from(scope)
        network.add_edges_from((u, v) for u in scope for v in scope if u < v)
        network.add_factors(DiscreteFactor(scope, table.shape, table))
    return network


def by_pgmpy(tables):
    """All marginals, from its junction tree."""
    from pgmpy.inference import BeliefPropagation

    network = _pgmpy_network(tables)

    def infer():
        engine = BeliefPropagation(network)
        engine.calibrate()
        beliefs = {v: belief for belief in engine.get_clique_beliefs().values() for v in belief.variables}
        sums = {
            v: belief.marginalize(set(belief.variables) - {v}, inplace=False).values for v, belief in beliefs.items()
        }
        return {v: values / values.sum() for v, values in sums.items()}

    return [infer]


def one_by_pgmpy(tables):
    """A single variable's marginal, by elimination."""
    from pgmpy.inference import VariableElimination

    engine, first = VariableElimination(_pgmpy_network(tables)), tables[0][0][0]

    def infer(order):
        values = engine.query([first], elimination_order=order, show_progress=False).values
        return {first: values / values.sum()}

    return [lambda: infer("greedy"), lambda: infer("MinFill")]


PEERS = {"pyagrum": by_pyagrum, "pgmpy": by_pgmpy, "pgmpy one marginal": one_by_pgmpy}


def _serve(peer, tables, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY, PEER_MEMORY))
    settings = peer(tables)
    pipe.send(None)
    for infer in settings:
        with suppress(Exception):  # pyAgrum reports a lack of memory as a plain Exception
            pipe.send(timed(infer, budget=1.0))


def peer_time(peer, tables, marginals):
    """The best time of the peer's settings that give the right marginals within the limit, or inf."""
    context, best = multiprocessing.get_context("spawn"), math.inf
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(peer, tables, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        deadline = time.perf_counter() + PEER_LIMIT
        while ours.poll(max(deadline - time.perf_counter(), 0)):
            seconds, found = ours.recv()
            if all(np.allclose(row, marginals[v, : len(row)], atol=1e-6) for v, row in found.items()):
                best = min(best, seconds)
    except EOFError:
        pass
    process.kill()
    process.join()
    return best


def exact_rows(paths):
    for path in paths:
        model = read(path)
        seconds, sums = timed(lambda model=model: pm.log_partition(model), budget=1.0)
        row, tables = {"file": path.name, "polymrf, s": seconds}, list(tables_of(model))
        for name, peer in PEERS.items():
            theirs = peer_time(peer, tables, sums.marginals) if importlib.util.find_spec(name.split()[0]) else math.nan
            row[f"{name}, s"] = "" if math.isnan(theirs) else theirs if theirs < math.inf else "no answer"
            row["ratio" if name == "pyagrum" else f"{name}, ratio"] = theirs / seconds if theirs < math.inf else ""
        yield row


def merlin_bound(model):
    """Return the least bound that Merlin prints within the limit, and its i-bound.

    Each i-bound gets the whole limit, and tries about 16 times larger tables than the last, until one is no better.
    """
    bits, best = np.log2(model.n_labels[model.n_labels > 1].mean()), (math.inf, 0)
    with tempfile.TemporaryDirectory() as folder:
        free, observed = model.copy(), model.evidence
        free.set_evidence(None)
        pm.write(free, Path(folder, "model.uai"))
        Path(folder, "seen").write_text(" ".join(map(str, [len(observed), *np.ravel(list(observed.items()))])))
        for i_bound in (round(size / bits) for size in (12, 16, 20)):
            command = ["merlin", "--input-file", "model.uai", "--evidence-file", "seen", "--output-file", "out"]
            command += ["--task", "PR", "--algorithm", "wmb", "--ibound", str(i_bound), "--iterations", "100"]
            try:
                printed = subprocess.run(command, cwd=folder, capture_output=True, timeout=LIMIT, check=False).stdout
            except subprocess.TimeoutExpired as stopped:
                printed = stopped.stdout or b""
            bound = min(map(float, re.findall(rb"logZ: +(-?[\d.]+)", printed)), default=math.inf)
            if bound >= best[0]:
                break
            best = bound, i_bound
    return best


def bound_rows(results):
    for path, sums in results:
        bound, i_bound = merlin_bound(read(path)) if shutil.which("merlin") else (math.nan, "")
        ours = {name: f"{getattr(sums, name):.2f}" for name in ("lower", "estimate", "upper")}
        yield {"file": path.name, **ours, "Merlin's upper": f"{bound:.2f}" if i_bound else "", "i-bound": i_bound}


def published_rows(inexact):
    with open(SUMS.with_name("expected.tsv"), newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["log10_z"]]
    for row in rows:
        path, log_z = SUMS.parent / row["file"], float(row["log10_z"]) * math.log(10)
        model, answer = read(path), path.with_name(path.name.removesuffix(".xz") + ".MAR")
        quick, sums, error = pm.log_partition(model, 0.1), pm.log_partition(model, LIMIT), ""
        for result in quick, sums:  # the published values have about six digits
            assert result.lower <= log_z + 5e-6 * abs(log_z) and log_z - 5e-6 * abs(log_z) <= result.upper, path
        if answer.exists():
            ours = np.concatenate([[k, *line[:k]] for line, k in zip(sums.marginals, model.n_labels, strict=True)])
            error = float(np.abs(ours - np.array(answer.read_text().split()[2:], float)).max())
        if not sums.exact:
            inexact.append((path, sums))
        yield {"file": path.name, "gap at 0.1 s": quick.gap, "exact": sums.exact, "s": sums.seconds, "error": error}


def run():
    inexact = []
    pm.log_partition(read(TOO_WIDE[0]), 2.0)  # loads every kernel
    report("Published sums, and the largest error of a marginal", published_rows(inexact))
    report("Exact marginals", exact_rows(EXACT))
    inexact += [(path, pm.log_partition(read(path), LIMIT)) for path in TOO_WIDE]
    report(f"Bounds on ln Z in {LIMIT:g} s", bound_rows(inexact))
