"""The order of work in listing a graph's labellings, and its thresholds.

No stage may drop a labelling whose excess is within the ceiling. So of the usual reductions only those remain that
remove labels by a bound. Each leads to a smaller graph, which goes back to `listed`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymrf.evidence import LocalDuals
from polymrf.model import FactorGraph
from polymrf.model.constraint_sets import propagated, restricted_constraints, row_set
from polymrf.model.constraints import Constraint
from polymrf.model.cost_tables import CostTables
from polymrf.model.min_fill import elimination_order
from polymrf.model.subgraphs import induced
from polymrf.solvers.core.best import Best
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import too_large_to_search
from polymrf.solvers.core.units import integer_tables
from polymrf.solvers.dual.trws import trws
from polymrf.solvers.exact.side_rows import Priced
from polymrf.solvers.methods import method_named
from polymrf.solvers.presolve.components import parts_of
from polymrf.solvers.presolve.dead_ends import undominated
from polymrf.solvers.presolve.diffusion import diffused_with_prices
from polymrf.solvers.presolve.restriction import removes_share, restricted
from polymrf.solvers.ranking.deviations import list_around_core, list_by_elimination
from polymrf.solvers.ranking.findings import evaluated
from polymrf.solvers.ranking.leaves import Leaves
from polymrf.solvers.ranking.lists import Listing, Wanted, blur, product
from polymrf.solvers.ranking.rows import Rows

_QUICK_WORK, _QUICK_WORK_AN_ENTRY = 3e5, 4  # of elimination
# The work of the search by the end of each turn, and that of the elimination that follows it, which takes as long.
_TURNS, _TIGHTENING_TURN = ((2e5, 5e6), (2e6, 1e8), (3e7, 2e9), (math.inf, 0.0)), 1
_PROBING_WORK, _PROBING_WORK_AN_ENTRY = 5e4, 6
_TINIEST = 1e-290
_WORTHWHILE, _WORTH_REPEATING = 0.2, 0.6  # shares of the entries, that diffusion and cluster pursuit must remove
_IMPATIENCE, _MOST_PARTS = 0.01, 16
MOST_ENTRIES = 6e7  # that are ever written out


class Part(NamedTuple):
    """A graph and a `centre`, a labelling within the ceiling. No labelling's excess is `spare` below the centre's."""

    graph: FactorGraph
    constraints: Sequence[Constraint]
    centre: np.ndarray
    spare: float
    duals: LocalDuals | None = None

    @property
    def excess(self) -> float:
        return self.graph.evaluate(self.centre)[1]


class _Ceiling(Best):
    """Stands in for the best labelling, so that stages keep all up to this excess."""

    def __init__(self, part: Part, clock: Run, excess: float) -> None:
        super().__init__(part.graph, clock.best.goal)
        self.excess = max(excess, 0.5 if part.graph.integral else _TINIEST)  # which sets the unit, so it cannot be 0
        self.constraints = part.constraints

    def offer_labels(self, labels: np.ndarray, value: tuple[float, float] | None = None) -> bool:
        return False


def _quick_work(graph: FactorGraph) -> float:
    return _QUICK_WORK + _QUICK_WORK_AN_ENTRY * float(graph.entry_start[-1])


def listed(clock: Run, part: Part, wanted: Wanted, shrinks: bool = True) -> Listing:
    """List what is wanted, or as much as the clock allows."""
    graph = part.graph
    if graph.n_variables == 0:
        return Listing(Rows.of(part.centre[None]), np.zeros(1), math.inf, True)
    if (found := _eliminate(clock, part, wanted, _quick_work(graph))) is not None:
        return found
    if clock.exhausted():
        return Listing.of_none(graph.n_variables)
    if not (shrinks and wanted.ceiling < math.inf):
        return _around_core(clock, part, wanted) or _search(clock, part, wanted, None)
    if not part.constraints and (found := _split(clock, part, wanted)) is not None:
        return found
    start = _diffused(clock, part, wanted)
    tables = start.tables
    allowed = tables.cost[: len(graph.unary)] < tables.top
    if not (part.constraints or removes_share(graph, allowed, _WORTHWHILE)):
        run, margin = clock.subproblem(graph), wanted.ceiling - part.excess + part.spare
        run.best.labels = part.centre
        allowed = undominated(run, allowed, margin + blur(graph, wanted.ceiling) + math.ulp(margin))[0]
    if removes_share(graph, allowed, _WORTHWHILE):
        return listed_among(clock, part, allowed, wanted)
    return _around_core(clock, part, wanted) or _search(clock, part, wanted, start)


def listed_among(clock: Run, part: Part, allowed: np.ndarray, wanted: Wanted) -> Listing:
    """List the labellings that take only these labels, as the centre does."""
    graph, centre = part.graph, part.centre
    propagated(part.constraints, graph.label_start, allowed)
    reduction = restricted(graph, allowed, "ranking", most_entries=MOST_ENTRIES)
    if reduction is None or reduction.target.entry_start[-1] > MOST_ENTRIES:
        clock.stop("memory_limit")
        return Listing.of_none(graph.n_variables)
    left = [each for each in restricted_constraints(part.constraints, graph.label_start, allowed) if each.can_break]
    smaller = Part(reduction.target, left, reduction.encode(centre), part.spare + blur(graph, part.excess))
    ceiling = max(wanted.ceiling - reduction.offset, 0.0) + blur(graph, wanted.ceiling)
    found = listed(clock, smaller, wanted._replace(ceiling=ceiling))
    rows, rest = found.rows.lifted(graph.label_start, allowed), min(found.rest + reduction.offset, wanted.ceiling)
    return Listing(rows, found.excess + reduction.offset, rest, found.complete)


def probed(clock: Run, part: Part, wanted: Wanted) -> Listing | None:
    """List by a short search that shrinks nothing first, if that is enough."""
    run = _run_below(clock, part, wanted)
    start = part.duals and diffused_with_prices(run, None, part.duals, diffuses=False)
    leaves = Leaves(run, start.tables if start else integer_tables(run), wanted)
    leaves.run_to(_PROBING_WORK + _PROBING_WORK_AN_ENTRY * part.graph.entry_start[-1])
    found = leaves.listing()
    return found if found.complete and not leaves.too_coarse else None


def _run_below(clock: Run, part: Part, wanted: Wanted) -> Run:
    return Run(_Ceiling(part, clock, wanted.ceiling), None, clock.threads, clock)


def _eliminate(clock: Run, part: Part, wanted: Wanted, work: float) -> Listing | None:
    return None if part.constraints else list_by_elimination(part.graph, clock, wanted, work)


def _diffused(clock: Run, part: Part, wanted: Wanted) -> Priced:
    """Return the reduced costs, after message passing with the constraints' rows priced."""
    run, below = clock.subproblem(part.graph, part.constraints), _run_below(clock, part, wanted)
    if part.constraints or part.duals is None:
        run.offer_labels(part.centre)
    if part.constraints:
        from polymrf.solvers.constrained.multipliers import FEW_ROWS, best_trial

        rows = row_set(part.constraints, part.graph.label_start)
        trial = best_trial(run, rows, trws, persists=0 < len(rows.limits) <= FEW_ROWS, impatience=_IMPATIENCE)
        start = diffused_with_prices(below, trial.pricing.multipliers, trial.found.local_duals)
    else:
        if part.duals is None and not run.should_stop():
            trws(run.turn(impatience=_IMPATIENCE))
        start = diffused_with_prices(below, None, part.duals or run.best.local_duals)
    assert start is not None  # the centre is within the ceiling
    return start


def _split(clock: Run, part: Part, wanted: Wanted) -> Listing | None:
    """List the wide components apart, each within its own gap, and the narrow ones together."""
    graph = part.graph
    if not (component := parts_of(graph, graph.n_variables)).any():
        return None
    narrow = elimination_order(graph, clock, graph.n_variables.bit_length() + 8, _QUICK_WORK, _quick_work(graph))
    wide = np.unique(np.delete(component, narrow.variable))
    group = np.where(np.isin(component, wide), wide.searchsorted(component) % _MOST_PARTS, -1)
    if len(groups := np.unique(group)) == 1:
        return None
    loss, found = blur(graph, wanted.ceiling), list[Listing]()
    margin = wanted.ceiling - part.excess + part.spare + loss
    for inside in group == groups[:, None]:
        subgraph = induced(graph, inside)
        assert subgraph is not None
        own = Part(subgraph, (), part.centre[inside], part.spare + loss)
        each = listed(clock, own, wanted._replace(ceiling=own.excess + margin))
        found.append(
            each if len(each.excess) else Listing(Rows.of(own.centre[None]), np.array([own.excess]), each.rest, False)
        )
        if len(each.excess) == wanted.size:  # these alone, with the centre elsewhere, fill the list
            margin = min(margin, max(each.excess[-1] - own.excess, 0.0) + part.spare + 2 * loss)
    places = [np.flatnonzero(group == number) for number in groups]
    wanted = wanted.given(graph, sum(each.excess[0] for each in found) + loss)
    return product(found, places, wanted._replace(ceiling=wanted.ceiling + loss))


def _around_core(clock: Run, part: Part, wanted: Wanted) -> Listing | None:
    def list_core(core: FactorGraph, kept: np.ndarray, wanted: Wanted) -> Listing:
        return listed(clock, Part(core, (), part.centre[kept], part.spare + blur(part.graph, part.excess)), wanted)

    return None if part.constraints else list_around_core(part.graph, clock, wanted, list_core)


def _search(clock: Run, part: Part, wanted: Wanted, start: Priced | None) -> Listing:
    """Branch and eliminate by turns, with more work each time. Once, tighten the tables."""
    graph, run, allowed = part.graph, _run_below(clock, part, wanted), None
    # Spread-out costs slow propagation down, which pays only if they carry most of the bound.
    if start is None or 2 * start.refunded.constant * start.tables.unit < part.excess:
        start = Priced.free(integer_tables(run))
    leaves, found = Leaves(run, start.refunded, wanted, start.prices), Listing.of_none(graph.n_variables)
    for turn, (dives, work) in enumerate(_TURNS):
        leaves.run_to(dives)
        latest, before = leaves.listing(), wanted.ceiling
        if allowed is not None:
            latest = latest._replace(rows=latest.rows.lifted(graph.label_start, allowed, keeps_fixed=True))
        found = latest if latest.complete or len(latest.excess) >= len(found.excess) else found
        if found.complete and not leaves.too_coarse:
            return found
        if clock.exhausted():
            break
        part, wanted = _informed(part, wanted, latest)
        if leaves.too_coarse or wanted.ceiling < before == math.inf:
            return _if_complete(listed(clock, part, wanted), found)
        if work and (eliminated := _eliminate(clock, part, wanted, work)) is not None:
            return _if_complete(eliminated, found)
        if turn == _TIGHTENING_TURN and (tightened := _tightened(run := _run_below(clock, part, wanted))) is not None:
            tables, left = tightened
            if removes_share(graph, left, _WORTH_REPEATING):
                return _if_complete(listed_among(clock, part, left, wanted), found)
            if tables.constant * tables.unit > leaves.bound * leaves.costs.unit:
                leaves, allowed = Leaves(run, tables, wanted), left
    return found._replace(complete=False)


def _if_complete(found: Listing, earlier: Listing) -> Listing:
    return found if found.complete or len(found.excess) > len(earlier.excess) else earlier._replace(complete=False)


def _informed(part: Part, wanted: Wanted, found: Listing) -> tuple[Part, Wanted]:
    """Lower the ceiling by the true excesses of what was found, and keep the centre within it."""
    if not len(found.excess):
        return part, wanted
    exact = evaluated(part.graph, found.rows)
    last = float(exact.excess.max()) if len(exact.excess) == wanted.size else math.inf
    wanted = wanted._replace(ceiling=min(wanted.ceiling, last + blur(part.graph, last))).given(
        part.graph, float(exact.excess[0])
    )
    return part._replace(centre=exact.rows.row(0)) if exact.excess[0] < part.excess else part, wanted


def _tightened(run: Run) -> tuple[CostTables, np.ndarray] | None:
    """Return the tables that cluster pursuit leaves, and the labels that they still have."""
    if not (run.best.constraints or too_large_to_search(run) or run.exhausted()):
        method_named("clusters")(run.turn(run.remaining / 3))
    if run.best.tightened is None:
        return None
    (tables, _, decode), allowed = run.best.tightened, np.zeros(len(run.graph.unary), bool)
    for label in range(tables.n_labels.max()):
        allowed[run.graph.label_start[:-1] + decode(np.minimum(label, tables.n_labels - 1))] = True
    return tables, allowed
