"""Small models that need a search, and each stage that logs a proof, to be run on them alone."""

import itertools
from unittest.mock import patch

import numpy as np

import polymrf as pm
from polymrf.solvers.core.units import summable_tables
from polymrf.solvers.dual import undecided
from polymrf.solvers.dual.cluster_pursuit import pursue_clusters
from polymrf.solvers.exact import branch_and_bound as exact
from polymrf.solvers.exact.elimination import eliminate_all
from polymrf.solvers.exact.russian_dolls import Dolls
from polymrf.solvers.presolve.regions import Stages, solve_regions
from tests.solvers import test_schedule


def dense(seed, kind="plain"):
    """Integer costs on most pairs of a few variables."""
    rng, model = np.random.default_rng(seed), pm.Model()
    n, labels = (9, 8) if kind == "wide" else (10, 3)
    x = model.add_variables(n, labels)
    model.add_unary(x, rng.integers(0, {"wide": 40, "tight": 99}.get(kind, 9), (n, labels)))
    edges = np.array(
        [(u, v) for u, v in itertools.combinations(x, 2) if rng.random() < (0.6 if kind == "wide" else 0.9)]
    )
    edges = edges[edges.sum(axis=1) % 2 == 0] if kind == "apart" else edges
    tables = 1.0 * rng.integers(0, 19, (len(edges), labels, labels))
    model.add_pairwise(edges, np.where(rng.random(tables.shape) < 0.04 * (kind == "hard"), np.inf, tables))
    return model


def searched(run):
    with patch.object(exact, "_MOST_ENUMERATION", 0):
        exact.branch_and_bound(run)


def clusters_and_search(run):
    turn = run.turn()
    turn.max_iterations = 2
    pursue_clusters(turn)
    searched(run)


def regions(run):
    with (
        patch.object(undecided, "_RINGS", 0),
        patch.object(undecided, "_LARGEST_SHARE", 0.95),
        patch.object(undecided, "distances", only_sources),
    ):
        if not run.graph.n_factors:
            solve_regions(run, Stages(eliminate_all, eliminate_all, eliminate_all), persists=False)


def only_sources(graph, sources, most):
    return np.where(sources, 0, most + 1)


def dolls(run):
    opened = Dolls(summable_tables(run))
    while opened.left:
        opened.advance(1000)
    exact.offer_dolls(run, opened)


STAGES = test_schedule.STAGES | {
    "messages": test_schedule.after_messages(lambda run: None),
    "search": searched,
    "clusters": pursue_clusters,
    "clusters and search": clusters_and_search,
    "regions": test_schedule.after_messages(regions),
    "dolls": dolls,
    "enumeration": exact.branch_and_bound,
}
del STAGES["mip"]
