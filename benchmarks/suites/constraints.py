"""Proofs under a mutation budget or a size limit, against toulbar2 and HiGHS's MIP."""

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import highspy
import numpy as np
from skimage import color, data, transform

import polymrf as pm
from benchmarks.harness import SHARED, report, timed
from polymrf.polyhedra.loading import load

LIMIT, PATIENCE, LEAST = 30, 10, 2  # seconds; a peer is stopped at so many times our time, but no sooner than this
SAME_ENERGY = 1e-3  # toulbar2 rounds costs
SIDE_CHAINS = "pdb1jmx", "pdb1kgn", "pdb1kwh", "pdb1m3y", "pdb1rb9"
DESIGNS = "1HZ5.wcsp.xz", "2PCY.wcsp.xz", "1aho.cfn.xz"
PICTURES = ["camera", "coins", "gravel"], ["astronaut", "moon", "text", "coffee"]  # the second were not tuned on

PEER_SCRIPT = """
import json, sys, time, pytoulbar2
path, vac, limit, (scope, row) = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), json.load(sys.stdin)
network = pytoulbar2.CFN(vac=vac, resolution=6, verbose=-1)
network.Read(path)
started = time.perf_counter()
network.CFN.wcsp.postKnapsackConstraint(scope, row, kp=True)
found = network.Solve(timeLimit=limit)
seconds = time.perf_counter() - started
print("\\n" + json.dumps([seconds, list(found[0]) if found and seconds < limit else None]))
"""


def budgeted(path, changes, seed):
    """The reference takes one of each variable's three best labels by itself, and only so many may differ from it."""
    model, rng = pm.read(path), np.random.default_rng(seed)
    own = np.split(model.graph.unary, model.graph.label_start[1:-1])
    start = model.copy()
    for variable, costs in enumerate(own):  # a reference that clashes with nothing, as a real protein does not
        start.add_unary(variable, rng.gumbel(size=len(costs)) * max(np.std(np.sort(costs)[:3]), 1.0) * 2)
    reference, free = pm.solve(start, 10).labels, pm.solve(model, 10).labels
    allowed = changes if changes >= 1 else max(int(changes * np.count_nonzero(reference != free)), 1)
    return model, (np.arange(model.n_labels.max()) != reference[:, None]).astype(int), allowed


def limited(name, smoothing, share):
    """Segment a photograph at 100 x 100, with only a share of the foreground that it would have had."""
    image = getattr(data, name)()
    image = transform.resize(color.rgb2gray(image) if image.ndim == 3 else image, (100, 100), anti_aliasing=True)
    model = pm.Model()
    x = model.add_variables(image.shape)
    model.add_unary(x, (image[..., None] - np.quantile(image, [0.25, 0.75])) ** 2 / (2 * image.var()))
    contrast = np.diff(image.ravel()[edges := pm.grid_edges(x)]).ravel() ** 2
    model.add_pairwise(edges, pm.Potts(smoothing * np.exp(-contrast / (2 * contrast.mean()))))
    return model, np.tile([0, 1], (image.size, 1)), int(share * pm.solve(model).labels.sum())


def cases(seed):
    """Seed 0 was tuned on."""
    for name in SIDE_CHAINS:
        for changes in 3, 0.5:
            yield name, *budgeted(SHARED / "data/uai/sidechain" / f"{name}.uai.xz", changes, seed)
    for name in DESIGNS:
        yield name.split(".")[0], *budgeted(SHARED / "challenges/design" / name, 3, seed)
    for name in PICTURES[seed > 0]:
        for smoothing, share in (0.3, 0.5), (1.0, 0.8):
            yield f"{name}, Potts {smoothing}", *limited(name, smoothing, share)


def toulbar2_labels(free, weights, upper, limit):
    """Yield the seconds and the proved labels, with and without virtual arc consistency."""
    terms = [
        f"{np.count_nonzero(row[:size])} " + " ".join(f"{label} {-row[label]}" for label in np.flatnonzero(row[:size]))
        for row, size in zip(weights, free.n_labels, strict=True)
    ]
    given = json.dumps([list(range(free.n_variables)), f"{-upper} " + " ".join(terms)])
    with tempfile.TemporaryDirectory() as folder:
        suffix = ".wcsp" if free.graph.integral else ".cfn" if free.names.variables else ".uai"
        pm.write(free, path := Path(folder, "model").with_suffix(suffix))
        for vac in 0, 1:
            command = [sys.executable, "-c", PEER_SCRIPT, str(path), str(vac), str(math.ceil(limit))]
            try:
                done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=limit + 3)
                yield json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else (limit, None)
            except subprocess.TimeoutExpired:
                yield limit, None


def highs_labels(free, weights, upper, limit):
    """A binary Potts model gets the usual compact rows, and any other the local polytope."""
    graph, n = free.graph, free.n_variables
    if is_binary := graph.n_labels.max() == 2:
        program = pm.LinearProgram()
        x, cut = program.add_variables(n, 0, 1, integer=True), program.add_variables(graph.n_pairs, 0, 1)
        for signs in [1, 1, -1], [1, -1, 1]:
            program.add_rows(np.column_stack([cut, x[graph.pairs.ends]]), signs, lower=0)
        program.add_rows(x[None], weights[None, :, 1], upper=upper)
        program.c = np.append(np.diff(graph.unary.reshape(-1, 2)), graph.pairs.weight)
    else:
        program = pm.local_polytope(with_limit(free, weights, upper), integer=True)
    highs = load(program, program.c, mip_rel_gap=0.0, mip_abs_gap=1e-6, time_limit=float(limit))
    seconds, _ = timed(highs.run, repeats=1)
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return seconds, None
    values = np.array(highs.getSolution().col_value).round()
    return seconds, values[:n] if is_binary else np.flatnonzero(values[: len(graph.unary)]) - graph.label_start[:-1]


def with_limit(free, weights, upper):
    model = free.copy()
    model.add_constraint(np.arange(model.n_variables), weights, upper=upper)
    return model


def rows(seed):
    for name, free, weights, upper in cases(seed):
        models = [with_limit(pm.Model.copy(free), weights, upper) for _ in range(3)]
        for model in models:
            model.add_constant(0)  # so that nothing is known of its graph yet
        seconds, result = timed(lambda models=models: pm.solve(models.pop(), LIMIT), repeats=3, budget=2)
        limit, model, times = min(max(PATIENCE * seconds, LEAST), LIMIT), with_limit(free, weights, upper), []
        for peer in list(toulbar2_labels(free, weights, upper, limit)), [highs_labels(free, weights, upper, limit)]:
            for _, labels in peer:
                assert labels is None or result.bound <= model.energy(labels) <= result.energy + SAME_ENERGY, name
            times.append(min((spent for spent, labels in peer if labels is not None), default=math.inf))
        is_proved, best = result.status == "optimal", min(*times, limit)
        yield {
            "model": name,
            "limit": upper,
            "polymrf (s)": seconds if is_proved else f"gap {result.gap:.3g}",
            "toulbar2 (s)": times[0] if times[0] < math.inf else f"over {limit:.0f}",
            "HiGHS (s)": times[1] if times[1] < math.inf else f"over {limit:.0f}",
            "ratio": best / seconds if is_proved or best < limit else "",
        }


def run():
    for seed, title in (0, "tuned on"), (1, "not tuned on"):
        report(f"One constraint: models {title}", rows(seed))
