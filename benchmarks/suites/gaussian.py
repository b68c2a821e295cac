"""Sparse and robust Gaussian MRFs: pivoting against separate QPs, proofs against SCIP, and large instances."""

import time

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csc_matrix, identity

from benchmarks.harness import SHARED, report, timed
from polymrf import gaussian
from polymrf.model import grid_edges

PENALTY = 0.5


def signal(kind, shape, seed=0):
    """Signed bumps of height 3 in noise; for the robust model, 10% of the observations are 3 to 7 further off."""
    rng = np.random.default_rng(seed)
    points, truth = np.moveaxis(np.indices(shape), 0, -1), np.zeros(shape)
    for _ in range(max(2, truth.size // 400)):
        truth += rng.choice([-3, 3]) * np.exp(-((points - rng.uniform(0, shape)) ** 2).sum(axis=-1) / 18)
    if kind == "sparse":
        return truth + 0.5 * rng.normal(size=shape)
    outliers = (rng.random(shape) < 0.1) * rng.choice([-1, 1], shape) * rng.uniform(3, 7, shape)
    return truth + 0.3 * rng.normal(size=shape) + outliers


def chain_by_osqp(Q, b, upper):
    """Each QP on its first k variables, started from the last one's solution."""
    import osqp

    x, values = np.zeros(0), [0.0]
    for size in range(1, len(b) + 1):
        solver, block = osqp.OSQP(), csc_matrix(np.triu(Q[:size, :size]))
        box = csc_matrix(identity(size)), np.zeros(size), upper[:size]
        solver.setup(block, b[:size], *box, eps_abs=1e-8, eps_rel=1e-8, verbose=False)
        solver.warm_start(x=np.append(x, 0))
        result = solver.solve(raise_error=True)
        x = result.x
        values.append(result.info.obj_val)
    return np.array(values)


def chain_by_lbfgsb(Q, b, upper):
    """The same with L-BFGS-B, which factorises nothing."""
    x, values = np.zeros(0), [0.0]
    for size in range(1, len(b) + 1):

        def energy(y, block=Q[:size, :size], linear=b[:size]):
            product = block @ y
            return y @ (product / 2 + linear), product + linear

        bounds, options = np.column_stack([np.zeros(size), upper[:size]]), {"ftol": 1e-13, "gtol": 1e-8}
        result = minimize(energy, np.append(x, 0), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        x = result.x
        values.append(result.fun)
    return np.array(values)


def pivoting_rows(size):
    rng = np.random.default_rng(0)
    for name, density in [("dense", 1.0), ("4 neighbours on average", 4 / size)]:
        weights = np.triu(rng.random((size, size)) * (rng.random((size, size)) < density), 1)
        weights += weights.T
        Q = np.diag(weights.sum(axis=1) + rng.uniform(0.1, 1, size)) - weights
        b, upper = rng.normal(-1, 1, size), np.full(size, 2.0)
        ours, values = timed(lambda Q=Q, b=b, upper=upper: gaussian.chain_values(Q, b, upper))
        row = {"Q": name, "n": size, "pivoting (s)": ours}
        for peer, chain in [("OSQP (s)", chain_by_osqp), ("L-BFGS-B (s)", chain_by_lbfgsb)]:
            row[peer], peer_values = timed(lambda Q=Q, b=b, upper=upper, chain=chain: chain(Q, b, upper), repeats=1)
            assert np.allclose(values, peer_values, rtol=1e-5, atol=1e-6)
        yield row | {"OSQP / ours": row["OSQP (s)"] / ours, "ratio": min(row["OSQP (s)"], row["L-BFGS-B (s)"]) / ours}


def scip(kind, a, time_limit):
    """The big-M formulation, with M as small as the range of the data allows. Returns seconds, value, proved."""
    from pyscipopt import Model, quicksum

    model, flat = Model(), a.ravel().tolist()
    model.hideOutput()
    model.setParam("limits/time", time_limit)
    low, high = min(*flat, 0), max(*flat, 0)
    x, z = [model.addVar(lb=low, ub=high) for _ in flat], [model.addVar(vtype="B") for _ in flat]
    if kind == "sparse":
        switched, anchors, misfits = x, [0] * a.size, [xi - ai for xi, ai in zip(x, flat, strict=True)]
    else:
        switched, anchors = [model.addVar(lb=None) for _ in flat], flat
        misfits = [xi - ai - wi for xi, ai, wi in zip(x, flat, switched, strict=True)]
    for variable, bit, anchor in zip(switched, z, anchors, strict=True):
        model.addCons(variable <= (high - anchor) * bit)
        model.addCons(variable >= (low - anchor) * bit)
    differences = [x[i] - x[j] for i, j in grid_edges(np.arange(a.size).reshape(a.shape))]
    loss = model.addVar()
    model.addCons(quicksum(term * term for term in misfits + differences) <= loss)
    model.setObjective(loss + PENALTY * quicksum(z))
    started = time.perf_counter()
    model.optimize()
    return time.perf_counter() - started, model.getPrimalbound(), model.getStatus() == "optimal"


def scip_rows(instances, time_limit):
    for kind, shape in instances:
        a, solver = signal(kind, shape), getattr(gaussian, kind)
        ours, result = timed(lambda a=a, solver=solver: solver(a, penalty=PENALTY))
        theirs, value, proved = scip(kind, a, time_limit)
        assert result.objective <= value + 1e-4
        yield {
            "model": kind,
            "shape": "x".join(map(str, shape)),
            "status": result.status,
            "ours (s)": ours,
            "SCIP (s)": theirs,
            "SCIP proved": proved,
            "ratio": theirs / ours,
        }


def large_rows(instances):
    series = SHARED / "data" / "signals" / "accelerometer.csv.xz"
    jobs = [(kind, "x".join(map(str, shape)), signal(kind, shape), *weights) for kind, shape, *weights in instances]
    if series.exists():
        a = np.loadtxt(series, delimiter=",", skiprows=1, usecols=0)
        jobs += [(kind, "accelerometer", a, 20.0, 1.0) for kind in ("sparse", "robust")]
    for kind, name, a, penalty, smooth in jobs:
        started = time.perf_counter()
        result = getattr(gaussian, kind)(a, penalty=penalty, smooth=smooth, time_limit=60)
        seconds = time.perf_counter() - started
        yield {"model": kind, "data": name, "penalty": penalty, "smooth": smooth, "status": result.status, "s": seconds}


def run():
    for shape in [(30,), (30, 30)]:  # compile
        gaussian.robust(signal("robust", shape))
        gaussian.sparse(signal("sparse", shape), penalty=0.05, smooth=16)
    report("The chain of values, against n warm-started QPs", pivoting_rows(500))
    small = [("robust", (50,)), ("robust", (6, 6)), ("robust", (10, 10)), ("sparse", (100,)), ("sparse", (10, 10))]
    report("Against a big-M MIQP in SCIP; where it stops unproved, the ratio is a lower bound", scip_rows(small, 12))
    grids = [("sparse", (100, 100), *weights) for weights in [(0.5, 1.0), (0.1, 1.0), (0.05, 16.0)]]
    grids += [("sparse", (500, 500), 0.5, 1.0), *(("robust", (side, side), 1.0, 1.0) for side in (20, 100, 200))]
    report("Large instances, with a limit of 60 s", large_rows(grids))
