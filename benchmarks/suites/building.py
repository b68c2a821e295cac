"""Writing out the local LP against linopy, and exporting it against HiGHS's writer alone."""

import tempfile
from pathlib import Path

import linopy
import xarray

import polymrf as pm
from benchmarks.harness import report, timed
from benchmarks.workloads import model_of, yardstick
from polymrf.polyhedra.highs import load


def with_linopy(workload):
    program = linopy.Model()
    unary, tables = (
        xarray.DataArray(workload.unary, dims=["node", "a"]),
        xarray.DataArray(workload.tables(), dims=["edge", "a", "b"]),
    )
    nodes, pairs = program.add_variables(lower=0 * unary), program.add_variables(lower=0 * tables)
    first, second = (nodes.isel(node=xarray.DataArray(end, dims="edge")) for end in workload.edges.T)
    program.add_constraints(nodes.sum("a") == 1)
    program.add_constraints(pairs.sum("b") - first == 0)
    program.add_constraints(pairs.sum("a") - second.rename(a="b") == 0)
    program.add_objective((unary * nodes).sum() + (tables * pairs).sum())
    return program.to_highspy()


def with_polymrf(workload):
    program = pm.local_polytope(model_of(workload))
    return load(program, program.c)


def compare(name, workload, path):
    program = pm.local_polytope(model_of(workload))
    seconds, highs = timed(lambda: with_polymrf(workload))
    peer_seconds, peer = timed(lambda: with_linopy(workload), repeats=3)
    assert (peer.getNumCol(), peer.getNumNz()) == (highs.getNumCol(), highs.getNumNz())
    export, writer = timed(lambda: program.write(path), 3)[0], timed(lambda: highs.writeModel(str(path)), 3)[0]
    row = {"model": name, "columns": program.n_columns, "linopy (s)": peer_seconds, "polymrf (s)": seconds}
    return row | {"ratio": peer_seconds / seconds, "export (s)": export, "HiGHS's writer (s)": writer}


def run():
    with tempfile.TemporaryDirectory() as folder:
        rows = (compare(name, build(), Path(folder) / "model.mps") for name, build in yardstick.LP_SET.items())
        report("From arrays to a loaded HiGHS, and export", rows)
