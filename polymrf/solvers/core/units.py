"""Rounding a run's costs down to integers, so that a search adds them exactly and its bounds hold for the true ones."""

import math
from collections.abc import Callable

import numpy as np

from polymrf.evidence import Argument
from polymrf.evidence.steps import Step, Steps, step
from polymrf.kernels import kernel
from polymrf.machine import usable_memory
from polymrf.model import FactorGraph
from polymrf.model.cost_tables import CostTables, float_tables
from polymrf.model.terms import GraphCosts, cost_under
from polymrf.rounding import EXACT_BELOW, excess_error
from polymrf.solvers.core.run import Run

_BITS, _BITS_OF_A_SUM = 53, 61  # a float holds the first exactly, and an int64 a few of the second
# The checker rounds down where solvers round to nearest, so its costs may be lower by this share.
_CHECKERS_SPARE = 2.0**-47
_CHECKERS_MARGIN = 2.0**-10  # and its bounds by this much, where a proof has nearly 1 to spare
_REFINEMENT = 4  # how many times finer a unit must be to repay starting again
_LAST_DIGITS = 4  # a unit is mere rounding if it is at most this many times the error of the excess itself
_LOGS_SHARE, _LARGEST_LOG = 1 / 4, 2**33  # of the memory, and bytes


def integer_tables(run: Run, largest_sum: float = 0.0) -> CostTables:
    """Round the excess down as finely as can be, with room in an int64 for sums of this size."""
    graph, ceiling = run.graph, ceiling_of(run)
    exponent = max(math.frexp(ceiling)[1] - _BITS, math.frexp(largest_sum or ceiling)[1] - _BITS_OF_A_SUM)
    unit, tables = max(math.ldexp(1.0, exponent), 2.0**-1022), float_tables(graph)
    top = math.ceil(ceiling / unit)
    cost = (np.minimum(tables.cost, top * unit, out=tables.cost) / unit).astype(np.int64)
    return tables._replace(cost=cost, unit=unit, top=top)


def summable_tables(run: Run) -> CostTables:
    """Round the excess so that one entry of every table adds up without overflow."""
    extremes, ceiling = run.graph.extremes, ceiling_of(run)
    return integer_tables(run, 2 * np.where(extremes.forbids, ceiling, np.minimum(extremes.spread, ceiling)).sum())


def rounding_step(run: Run, tables: CostTables, will_change: bool = False) -> Step:
    """Return the checker's step from the graph to these tables, which are its costs rounded down."""
    cost = np.minimum(tables.cost, tables.top) if will_change and run.certifies else tables.cost
    return step("integers", tables.unit, 0.0 if run.graph.integral else tables.unit * _CHECKERS_SPARE, tables.top, cost)


def ceiling_of(run: Run) -> float:
    """Return an excess above that of every labelling worth finding."""
    largest = min(run.excess, run.graph.totals.spread)
    # Integers below 2^53 must be counted one by one, so the headroom may not double the unit.
    return min(1.01 * largest, EXACT_BELOW - 1 if largest < 0.99999 * EXACT_BELOW else math.inf) or 1.0


def cutoff_of(run: Run, tables: CostTables) -> int:
    """Return the least bound, in units, that proves the run's labelling."""
    graph, labels = run.graph, run.labels
    if run.excess >= tables.top * tables.unit:
        return tables.top
    if labels is None:  # the run wants every labelling up to its excess
        return int(run.excess / tables.unit) + 1
    cost = _units_paid(graph.costs, labels, tables.unit)
    if run.best.counts_units:
        return max(cost - integer_slack(graph, tables), 0)
    # A tie can round lower by as much as this labelling has lost, and is not worth searching for.
    margin = max(run.excess / tables.unit - cost, run.best.goal.tolerance * run.excess / tables.unit / 2)
    return max(cost - int(margin), 0)


def integer_slack(graph: FactorGraph, tables: CostTables) -> int:
    """Return how many units below one labelling's cost no other's can lie, less a margin for a checker's rounding."""
    return int((1 - _CHECKERS_MARGIN) / tables.unit) if graph.integral else 0


def is_precise(run: Run, unit: float) -> bool:
    """Whether the optimum in whole units is the graph's, rounding aside, now that the run's labelling is known."""
    if run.labels is None or run.best.counts_units:
        return run.labels is None or unit <= 1
    is_tolerated = run.graph.n_terms * unit <= run.best.goal.tolerance * run.excess / 2
    return is_tolerated or unit <= _LAST_DIGITS * excess_error(run.excess)


def too_coarse(run: Run, tables: CostTables) -> bool:
    """Whether rounding stands in the way of a proof, and a better labelling now allows a much finer unit."""
    return _REFINEMENT * ceiling_of(run) < tables.top * tables.unit and not is_precise(run, tables.unit)


def on_ever_finer_units(run: Run, search: Callable[[], object]) -> None:
    """Repeat a search that rounds the costs, for as long as it has found a labelling that allows a finer unit."""
    ceiling = math.inf
    while not run.should_stop() and ceiling_of(run) < ceiling / 2:
        ceiling = ceiling_of(run)
        search()


def offer_integer_bound(run: Run, tables: CostTables, bound: int, stage: str, complete: bool, steps: Steps) -> None:
    """Offer a bound in units. It is `complete` if no labelling costs fewer units than the best one offered."""
    evidence = Argument.COMPLETE_SEARCH if complete and is_precise(run, tables.unit) else Argument.OPEN_SEARCH
    run.offer_bound(min(bound, tables.top) * tables.unit, stage, evidence, steps)


def log_is_too_long(n_bytes: int) -> bool:
    return n_bytes > min(_LOGS_SHARE * usable_memory(), _LARGEST_LOG)


@kernel(allocates=False)
def _units_paid(costs: GraphCosts, labels: np.ndarray, unit: float) -> int:
    total = 0
    for term, least in enumerate(costs.least):
        total += int((cost_under(costs, term, labels) - least) / unit)
    return total
