"""Variable elimination (Bertelè and Brioschi 1972; Dechter 1999): of all variables, or of those with few neighbours.

A step replaces the terms on one variable by their sum's minimum over its labels, which changes no least energy.
"""

import numpy as np
from numpy.typing import ArrayLike

from polymrf.budget import Budget
from polymrf.evidence import Argument
from polymrf.evidence.steps import STOP, Step, listed_terms
from polymrf.kernels import kernel
from polymrf.kernels.buckets import bucket_order
from polymrf.kernels.sums import accurate_sum, take_least
from polymrf.model.cost_tables import CostTables, float_tables
from polymrf.model.leaves import peeled
from polymrf.model.min_fill import Order, elimination_order
from polymrf.model.subgraphs import subtables
from polymrf.rounding import lowered
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.core.run import Run

_MOST_NEIGHBOURS = 26
_LARGEST_STEP, _MOST_STORED = 2**26, 8e7  # entries; a stored one takes 12 bytes
_WORK_BETWEEN_POLLS = 10**7
_BLOCK_OFFSETS = 2**12  # so that a block stays in the nearest cache
# For a partial elimination: pairwise models stay pairwise, and others get no large tables.
# Each is the most neighbours, the largest step and the most work.
_PAIRWISE_LIMITS, _HIGHER_ORDER_LIMITS = (2, 2**16, 1e8), (6, 2**7, 1e8)


def eliminate_all(run: Run, most_work: float = 2e9) -> None:
    """Solve exactly, if a greedy order visits at most `most_work` entries; else do nothing."""
    graph = run.graph
    order = elimination_order(graph, run, _MOST_NEIGHBOURS, min(most_work, _LARGEST_STEP), most_work)
    if len(order.variable) < graph.n_variables or order.table_start[-1] > _MOST_STORED:
        return
    if (done := _eliminated(float_tables(graph), order, run)) is not None:
        (tables, choices, left, taken), labels = done, np.empty(graph.n_variables, np.int64)
        _decode(graph.n_labels, order, choices, labels)
        run.offer_labels(labels)
        least = lowered(
            taken + accurate_sum(tables.cost[tables.cost_start[left]]),
            len(tables.scope_start) + len(labels),
            graph.integral,
        )
        run.offer_bound(least, "elimination", Argument.COMPLETE_SEARCH, (_step(order, (), ()), STOP))
        run.record()


def without_small_degrees(run: Run, least_share: float) -> Reduction | None:
    """Eliminate the variables with few neighbours, if they are at least this share."""
    graph = run.graph
    order = elimination_order(graph, run, *(_HIGHER_ORDER_LIMITS if graph.n_factors else _PAIRWISE_LIMITS))
    if len(order.variable) < least_share * graph.n_variables or run.exhausted():
        return None
    if (done := _eliminated(float_tables(graph), order, run)) is None:
        return None
    (tables, choices, left, taken), kept = done, np.delete(np.arange(graph.n_variables), order.variable)

    def decode(labels: np.ndarray) -> np.ndarray:
        whole = np.zeros(graph.n_variables, np.int64)
        whole[kept] = labels
        _decode(graph.n_labels, order, choices, whole)
        return whole

    roundings = (
        len(tables.scope_start) - len(left) + len(order.variable) + int(np.bincount(tables.scope).max(initial=0))
    )
    target, offset = subtables(tables, left, kept, graph)
    steps = _step(order, *listed_terms(target))
    return Reduction("elimination", target, offset + taken, roundings, lambda labels: labels[kept], decode, steps)


def without_trees(run: Run, least_share: float, most_entries: float) -> Reduction | None:
    """Eliminate the variables with one neighbour, again and again, if they are at least this share."""
    if (found := peeled(run.graph, least_share * run.graph.n_variables, most_entries)) is None:
        return None
    target, offset, back = found
    order, pair = back.order, back.pair[back.order]
    parents = run.graph.pairs.ends[pair[pair >= 0]].sum(axis=1) - order[pair >= 0]
    steps = Step("eliminate", (order, pair >= 0, parents, *listed_terms(target)))
    return Reduction(
        "elimination", target, offset, 4 * len(order), lambda labels: labels[back.kept], back.decode, steps
    )


def _step(order: Order, *terms_left: ArrayLike) -> Step:
    return Step("eliminate", (order.variable, np.diff(order.bag_start), order.bags, *terms_left))


def _eliminated(
    tables: CostTables, order: Order, budget: Budget
) -> tuple[CostTables, np.ndarray, np.ndarray, float] | None:
    """Return the terms and each step's table, each entry's best label, the terms left, and a constant."""
    n_entries, n_new = len(tables.cost), int(order.table_start[-1])
    costs, choices = np.empty(n_entries + n_new), np.empty(n_new, np.int32)
    costs[:n_entries] = tables.cost
    tables = CostTables(
        tables.n_labels,
        np.concatenate([tables.scope, order.bags]),
        np.concatenate([tables.scope_start, len(tables.scope) + order.bag_start[1:]]),
        costs,
        np.concatenate([tables.cost_start, n_entries + order.table_start[1:]]),
    )
    terms, first = bucket_order(_using_steps(tables, order.variable), len(order.variable) + 1)
    labels, step, filled = np.zeros(len(tables.n_labels), np.int64), 0, 0
    taken = np.zeros(len(order.variable))
    while filled < n_new:
        if filled and budget.exhausted():
            return None
        step, filled = _run_steps(tables, order, terms, first, step, filled, labels, choices, taken)
    return tables, choices, terms[first[-2] :], accurate_sum(taken)


@kernel
def _using_steps(tables: CostTables, eliminated: np.ndarray) -> np.ndarray:
    """Return the first step that takes one of each term's variables, or else the number of steps."""
    step_of, using = np.empty(len(tables.n_labels), np.int64), np.empty(len(tables.scope_start) - 1, np.int64)
    for variable in range(len(step_of)):
        step_of[variable] = len(eliminated)
    for step in range(len(eliminated)):
        step_of[eliminated[step]] = step
    for term in range(len(using)):
        using[term] = len(eliminated)
        for link in range(tables.scope_start[term], tables.scope_start[term + 1]):
            using[term] = min(using[term], step_of[tables.scope[link]])
    return using


@kernel
def _run_steps(
    tables: CostTables,
    order: Order,
    terms: np.ndarray,
    first: np.ndarray,
    step: int,
    filled: int,
    labels: np.ndarray,
    choices: np.ndarray,
    taken: np.ndarray,
) -> tuple[int, int]:
    """Fill the steps' tables until it is time to look at the clock. Return the step and the entry to go on from.

    A table is filled in *blocks*, within which only the last variables of its bag change label. A block has a *cell*
    for each of its entries and each label of the variable that goes. `labels` is all zero between steps.
    """
    work, n_labels, made = 0, tables.n_labels, tables.cost[len(tables.cost) - len(choices) :]
    while filled < len(choices) and work < _WORK_BETWEEN_POLLS:
        variable, bag = order.variable[step], order.bags[order.bag_start[step] : order.bag_start[step + 1]]
        bucket, n_outer, size = terms[first[step] : first[step + 1]], len(bag), 1
        while n_outer and size * n_labels[bag[n_outer - 1]] * n_labels[variable] * len(bucket) <= _BLOCK_OFFSETS:
            n_outer, size = n_outer - 1, size * n_labels[bag[n_outer - 1]]
        n_cells = size * n_labels[variable]
        offsets, changing = np.empty(len(bucket) * n_cells, np.int64), np.empty(len(bucket), np.int64)
        steady, sums = np.empty(n_cells), np.empty(n_cells)
        n_changing = _lay_out(tables, bucket, variable, bag, n_outer, steady, changing, offsets)
        while filled < order.table_start[step + 1] and work < _WORK_BETWEEN_POLLS:
            block = (filled - order.table_start[step]) // size
            for axis in range(n_outer - 1, -1, -1):
                labels[bag[axis]], block = block % n_labels[bag[axis]], block // n_labels[bag[axis]]
            for cell in range(n_cells):
                sums[cell] = steady[cell]
            for row in range(n_changing):
                _add_term(tables, changing[row], labels, offsets[row * n_cells :], size, sums)
            _minimise(sums, made[filled : filled + size], choices[filled:])
            filled, work = filled + size, work + n_cells * (1 + n_changing)
        for other in bag:
            labels[other] = 0
        work += len(offsets)
        if filled == order.table_start[step + 1]:
            taken[step], step = take_least(made[order.table_start[step] : filled]), step + 1
    return step, filled


@kernel(allocates=False)
def _lay_out(
    tables: CostTables,
    bucket: np.ndarray,
    variable: int,
    bag: np.ndarray,
    n_outer: int,
    steady: np.ndarray,
    changing: np.ndarray,
    offsets: np.ndarray,
) -> int:
    """Sum into `steady` the terms that are the same in every block, and list and count the others.

    Each of those gets a row of `offsets`: how far each cell's cost lies from that of the block's first cell.
    """
    n_changing, last_outer = 0, bag[n_outer - 1] if n_outer else -1
    for cell in range(len(steady)):
        steady[cell] = 0.0
    for term in bucket:
        row, known = offsets[n_changing * len(steady) :], 1
        row[0] = 0
        for axis in range(len(bag) - 1, n_outer - 2, -1):
            inner, stride = bag[axis] if axis >= n_outer else variable, 0
            for link in range(tables.scope_start[term], tables.scope_start[term + 1]):
                stride = 1 if tables.scope[link] == inner else stride * tables.n_labels[tables.scope[link]]
            for cell in range(known, known * tables.n_labels[inner]):
                row[cell] = row[cell - known] + stride
            known *= tables.n_labels[inner]
        changes = False
        for link in range(tables.scope_start[term], tables.scope_start[term + 1]):
            changes |= tables.scope[link] != variable and tables.scope[link] <= last_outer  # bags are sorted
        if changes:
            changing[n_changing], n_changing = term, n_changing + 1
        else:
            for cell in range(len(steady)):
                steady[cell] += tables.cost[tables.cost_start[term] + row[cell]]
    return n_changing


@kernel(allocates=False)
def _add_term(
    tables: CostTables, term: int, labels: np.ndarray, offsets: np.ndarray, size: int, sums: np.ndarray
) -> None:
    """Add a term's costs to the cells of the block that starts at `labels`."""
    entry = 0
    for link in range(tables.scope_start[term], tables.scope_start[term + 1]):
        entry = entry * tables.n_labels[tables.scope[link]] + labels[tables.scope[link]]
    table = tables.cost[tables.cost_start[term] + entry :]
    if offsets[size - 1]:
        for cell in range(len(sums)):
            sums[cell] += table[np.uint64(offsets[cell])]
    else:  # within the block, only the variable that goes matters
        for start in range(0, len(sums), size):
            cost, run = table[offsets[start]], sums[start:]
            for cell in range(size):
                run[cell] += cost


@kernel(allocates=False)
def _minimise(sums: np.ndarray, least: np.ndarray, choices: np.ndarray) -> None:
    for entry in range(len(least)):
        least[entry], choices[entry] = sums[entry], 0
    for label in range(1, len(sums) // len(least)):
        run = sums[label * len(least) :]
        for entry in range(len(least)):
            choices[entry] = label if run[entry] < least[entry] else choices[entry]
            least[entry] = min(run[entry], least[entry])


@kernel(allocates=False)
def _decode(n_labels: np.ndarray, order: Order, choices: np.ndarray, labels: np.ndarray) -> None:
    """Fill in the eliminated variables' labels."""
    for step in range(len(order.variable) - 1, -1, -1):
        entry = 0
        for other in order.bags[order.bag_start[step] : order.bag_start[step + 1]]:
            entry = entry * n_labels[other] + labels[other]
        labels[order.variable[step]] = choices[order.table_start[step] + entry]
