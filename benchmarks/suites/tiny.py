"""Jobs that a few lines of other code do well: tiny models in a loop, and chains. Building the model is timed too."""

import numpy as np

import polymrf as pm
from benchmarks.harness import report, timed

# Variables, labels, and the distances round a ring at which variables are joined.
RINGS = (10, 3, (1, 3)), (6, 2, (1, 2)), (12, 4, (1, 2)), (20, 2, (1, 4, 7)), (8, 6, (1, 3))
# Variables, labels, and the cost between neighbours.
CHAINS = (
    (20, 5, "table"),
    (100, 10, "table"),
    (1000, 26, "table"),
    (300, 8, "tables"),
    (10_000, 4, "table"),
    (100_000, 16, "table"),
    (5000, 64, "table"),
    (2000, 32, "tables"),
    (1000, 256, "table"),
    (20_000, 12, "Potts"),
    (2000, 128, "truncated linear"),
)


def solved(n, labels, unary, edges, cost):
    model = pm.Model()
    x = model.add_variables(n, labels)
    if unary is not None:
        model.add_unary(x, unary)
    model.add_pairwise(edges, cost)
    result = pm.solve(model)
    assert result.status == "optimal"
    return result.energy


def toulbar2(n, labels, edges, tables):
    import pytoulbar2

    network = pytoulbar2.CFN(verbose=-1)
    for variable in range(n):
        network.AddVariable(f"x{variable}", range(labels))
    for edge, table in zip(edges.tolist(), tables.reshape(len(edges), -1).tolist(), strict=True):
        network.AddFunction(edge, table)
    return network.Solve()[1]


def viterbi(unary, tables):
    """`tables[step, b, a]` is the cost of going from a to b, which is the quicker layout for numpy."""
    rows, back, best = np.arange(unary.shape[1]), np.empty(unary.shape, np.intp), unary[0]
    for step in range(1, len(unary)):
        sums = tables[step - 1] + best
        back[step] = sums.argmin(axis=1)
        best = sums[rows, back[step]] + unary[step]
    labels = [best.argmin()]
    for step in range(len(unary) - 1, 0, -1):
        labels.append(back[step, labels[-1]])
    return best.min(), labels[::-1]


def ring(n, labels, steps, count=300):
    edges = np.array([(u, (u + step) % n) for u in range(n) for step in steps])
    costs = np.random.default_rng(0).integers(0, 100, (count, len(edges), labels, labels))
    ours, mine = timed(lambda: [solved(n, labels, None, edges, tables) for tables in costs])
    peer, theirs = timed(lambda: [toulbar2(n, labels, edges, tables) for tables in costs])
    assert mine == theirs
    row = {"variables": n, "labels": labels, "edges": len(edges)}
    return row | {"polymrf (ms)": 1e3 * ours / count, "toulbar2 (ms)": 1e3 * peer / count, "ratio": peer / ours}


def chain(n, labels, kind):
    rng, distance = np.random.default_rng(0), abs(np.arange(labels) - np.arange(labels)[:, None])
    unary, edges = rng.random((n, labels)), np.arange(n - 1)[:, None] + [0, 1]
    cost = table = rng.random((n - 1,) * (kind == "tables") + (labels, labels))
    if kind not in ("table", "tables"):
        cap = 1 if kind == "Potts" else 8
        cost, table = pm.Potts(0.3) if cap == 1 else pm.TruncatedLinear(0.3, cap), 0.3 * np.minimum(distance, cap)
    tables = np.broadcast_to(table.swapaxes(-1, -2).copy(), (n - 1, labels, labels))
    ours, mine = timed(lambda: solved(n, labels, unary, edges, cost), 200, 1)
    peer, (theirs, _) = timed(lambda: viterbi(unary, tables), 200, 1)
    assert np.isclose(mine, theirs, rtol=1e-10)
    row = {"variables": n, "labels": labels, "cost": kind}
    return row | {"polymrf (ms)": 1e3 * ours, "Viterbi (ms)": 1e3 * peer, "ratio": peer / ours}


def run():
    report("Tiny models", (ring(*each) for each in RINGS))
    report("Chains", (chain(*each) for each in CHAINS))
