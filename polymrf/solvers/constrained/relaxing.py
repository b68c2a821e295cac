"""Relaxations of a model with constraints: a polytope with their rows, and those rows times each label."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from polymrf.evidence import Bound, DerivedDuals, steps_for
from polymrf.evidence.steps import joined, listed_terms, step
from polymrf.model.constraint_sets import row_set
from polymrf.model.subgraphs import with_tables
from polymrf.relaxations.constraint_rows import constraint_separators
from polymrf.relaxations.cuts import Separator
from polymrf.rounding import lowered
from polymrf.solvers.constrained.multipliers import FEW_ROWS, best_trial
from polymrf.solvers.constrained.stages import is_matching
from polymrf.solvers.core.run import Run
from polymrf.solvers.lp.cutting_planes import affords, local_nonzeros, obstacle
from polymrf.solvers.matching import matching_bound, matching_labels
from polymrf.solvers.methods import method_named
from polymrf.solvers.primal.local_search import cheapest_labels
from polymrf.solvers.primal.repair import offer_repaired, rounding_offer

_SMALL_LP = 3_000  # entries, below which HiGHS is the quickest
_IMPATIENCE = 0.001  # of messages that only go before a tighter relaxation

Cutting = Callable[[Run, Sequence[Separator]], object]


def price_rows(run: Run, method: str, is_final: bool) -> None:
    """Bound the local polytope with the rows by multipliers. "auto" leaves to HiGHS what that does sooner."""
    graph = run.graph
    rows = row_set(run.best.constraints, graph.label_start)
    if len(hopeless := rows.owner[rows.limits < 0]):
        return run.offer_bound(np.inf, "propagation", DerivedDuals(step("propagate", hopeless)))
    if is_matching(run):
        matching_labels(run.scout(run.best.goal._replace(searching=True), run.remaining / 3))
    if method == "highs" or (method == "auto" and graph.entry_start[-1] <= _SMALL_LP):
        return offer_repaired(run, rows, np.zeros(len(rows.limits)), cheapest_labels(graph.unary, graph.label_start))
    persists = method != "auto" or len(rows.limits) <= FEW_ROWS or obstacle(run, local_nonzeros(graph)) is not None
    if not (is_final and persists):
        best_trial(run, rows, partial(_call, "trws"), persists=persists, impatience=_IMPATIENCE)
    elif method == "frank-wolfe":
        from polymrf.solvers.constrained.projected import frank_wolfe_with_rows

        frank_wolfe_with_rows(run, rows)
    else:
        best_trial(run, rows, partial(_call, method), mixes=True)


def cut_with_rows(
    run: Run, method: str, cut: Cutting, separators: Sequence[Separator], products: bool, all_pairs: bool
) -> None:
    """Run a cutting-plane loop with the rows, and perhaps their `products`, over the graph's pairs or `all_pairs`."""
    if products and method == "auto" and is_matching(run):
        _ascend_on_products(run)
    if run.should_stop():
        return
    part = _with_all_pairs(run) if products and all_pairs else run
    if part is not None:
        cut(part, [*constraint_separators(run.best.constraints, part.graph, products=products), *separators])
    if part is not None and (point := part.best.point) is not None:
        run.best.keep_point(point, part.best.point_excess)
        if not run.best.nearly_proved:
            rounding_offer(run)(cheapest_labels(-point.marginals, run.graph.label_start))


def _call(method: str, run: Run) -> None:
    """For "auto", a minimum cut goes first. It goes on from the last multipliers' flow, which roof duality cannot."""
    if method == "auto" and (cut := method_named("max-flow")).can_start(run):
        cut(run)
    if not run.best.finished:
        method_named(method)(run)


def _ascend_on_products(run: Run) -> None:
    """Dual ascent comes near the bound of a matching's products long before their LP is solved."""
    child = run.scout(run.best.goal._replace(certifying=True))
    child.on_bound = lambda bound: run.offer_bound(bound.value, bound.stage, DerivedDuals(bound.logged))
    matching_bound(child)


def _with_all_pairs(run: Run) -> Run | None:
    """Return a child whose graph also has a costless pair from each constrained variable to every other."""
    graph, n = run.graph, run.graph.n_variables
    is_constrained = np.zeros(n, bool)
    is_constrained[np.concatenate([constraint.variables for constraint in run.best.constraints])] = True
    if not affords(run, 4.0 * graph.n_labels[is_constrained].sum(dtype=float) * len(graph.unary)):
        return None
    one, other = np.flatnonzero(is_constrained)[:, None], np.arange(n)
    keys = (np.minimum(one, other) * n + np.maximum(one, other))[one != other]
    ends = np.column_stack(np.divmod(np.setdiff1d(keys, graph.pairs.ends @ [n, 1]), n))
    if not len(ends):
        return run
    arity, kept = np.full(len(ends), 2), np.ones(len(run.best.constraints), bool)
    target, _ = with_tables(graph, arity, ends.ravel(), np.zeros(graph.n_labels[ends].prod(axis=1).sum()))
    opening = step("tabulate", np.full(len(ends), -1), arity, ends, kept), step("arrange", *listed_terms(target))
    child = run.scout(run.best.goal, graph=target)

    def pass_bound(bound: Bound) -> None:
        duals = DerivedDuals(joined(opening, steps_for(target, bound)))
        run.offer_bound(lowered(bound.value, 1, graph.integral), bound.stage, duals)

    child.on_bound = pass_bound
    return child
