"""Writing out the local LP against linopy, and exporting it against HiGHS's writer alone."""

import tempfile
from functools import partial

import highspy
import linopy
import xarray

import polymrf as pm
from benchmarks.harness import report, timed
from benchmarks.workloads import OTHER_LPS, model_of, yardstick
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
    return program


def with_polymrf(workload):
    return pm.local_polytope(model_of(workload))


def loaded(program):
    return load(program, program.c)


def compare_building(name, workload):
    seconds, program = timed(lambda: with_polymrf(workload))
    peer_seconds, matrix = timed(lambda: with_linopy(workload).matrices.A, repeats=3)
    assert (matrix.shape, matrix.nnz) == (program.A.shape, program.A.nnz)
    loading = timed(lambda: loaded(with_polymrf(workload)))[0]
    peer_loading = timed(lambda: with_linopy(workload).to_highspy(), repeats=3)[0]
    row = {"model": name, "columns": program.n_columns, "linopy (s)": peer_seconds, "polymrf (s)": seconds}
    return row | {"ratio": peer_seconds / seconds, "ratio, loaded into HiGHS": peer_loading / loading}


def compare_export(name, workload, path):
    export = timed(lambda: with_polymrf(workload).write(path), 3, budget=12)[0]
    named, nameless = highspy.Highs(), loaded(with_polymrf(workload))
    named.silent()
    named.readModel(path)
    same, shorter = (timed(partial(highs.writeModel, path), 3, budget=12)[0] for highs in (named, nameless))
    row = {"model": name, "export (s)": export, "writer, same file (s)": same, "times as long": export / same}
    return row | {"writer, no names (s)": shorter}


def run():
    workloads = {name: build() for name, build in (yardstick.LP_SET | OTHER_LPS).items()}
    report("From arrays to the LP's sparse matrix", (compare_building(*pair) for pair in workloads.items()))
    with tempfile.TemporaryDirectory() as folder:
        report("Export", (compare_export(name, workloads[name], f"{folder}/model.mps") for name in yardstick.LP_SET))
