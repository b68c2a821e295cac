"""Roof duality from arrays to answer, against thinqpbo and dwave-preprocessing."""

import dimod
import numpy as np
import thinqpbo
from dwave.preprocessing import roof_duality

import polymrf as pm
from benchmarks.harness import report, timed


def instances(side):
    """Yield (name, unary costs, edges, Potts weights)."""
    rng, n = np.random.default_rng(0), side * side
    grid, depth = pm.grid_edges(np.arange(n).reshape(side, side)), round(n ** (1 / 3))
    volume = pm.grid_edges(np.arange(depth**3).reshape(depth, depth, depth))
    sparse = np.unique(np.sort(rng.integers(n // 4, size=(n, 2)), axis=1), axis=0)
    for name, edges, mean, spread in [
        ("attractive grid", grid, 0.8, 0.0),
        ("grid, a few repulsive", grid, 0.8, 0.5),
        ("spin glass grid", grid, 0.0, 1.0),
        ("attractive volume", volume, 0.4, 0.0),
        ("random sparse graph", sparse[sparse[:, 0] < sparse[:, 1]], 0.0, 0.5),
    ]:
        yield name, rng.normal(size=(edges.max() + 1, 2)), edges, rng.normal(mean, spread, len(edges))


def ours(unary, edges, weights):
    model = pm.Model()
    model.add_unary(model.add_variables(len(unary)), unary)
    model.add_pairwise(edges, pm.Potts(weights))
    return pm.relax(model, method="roof").bound


def qpbo_model(unary, edges, weights):
    solver = thinqpbo.QPBODouble(len(unary), len(edges))
    solver.add_node(len(unary))
    for node, (zero, one) in enumerate(unary.tolist()):
        solver.add_unary_term(node, zero, one)
    for u, v, weight in zip(*edges.T.tolist(), weights.tolist(), strict=True):
        solver.add_pairwise_term(u, v, 0, weight, weight, 0)
    return solver


def qpbo_answer(solver):
    solver.solve()
    solver.compute_weak_persistencies()
    return solver


def qpbo(unary, edges, weights):
    solver = qpbo_answer(qpbo_model(unary, edges, weights))
    return [solver.get_label(node) for node in range(len(unary))]


def dwave(unary, edges, weights):
    linear = unary[:, 1] - unary[:, 0] + np.bincount(edges.ravel(), np.repeat(weights, 2), len(unary))
    model = dimod.BQM.from_numpy_vectors(linear, (*edges.T, -2 * weights), unary[:, 0].sum(), "BINARY")
    return roof_duality(model, strict=False)[0]


def rows(sides):
    for side in sides:
        for name, *arrays in instances(side):
            ours(*arrays)  # compiles
            (own, bound), (qpbo_time, _), (dwave_time, dwave_bound) = (
                timed(lambda solver=solver, arrays=arrays: solver(*arrays), budget=2.0)
                for solver in (ours, qpbo, dwave)
            )
            assert np.isclose(bound, dwave_bound)
            built = qpbo_model(*arrays)
            yield {
                "model": name,
                "edges": len(arrays[1]),
                "polymrf (s)": own,
                "thinqpbo (s)": qpbo_time,
                "of which solving (s)": timed(lambda built=built: qpbo_answer(built), repeats=1)[0],
                "dwave-preprocessing (s)": dwave_time,
                "ratio": min(qpbo_time, dwave_time) / own,
            }


def run(sides=(32, 500)):
    report("Roof duality, from arrays to bound and persistent labels", rows(sides))
