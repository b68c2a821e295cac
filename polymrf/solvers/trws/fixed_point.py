"""Costs rounded down to whole multiples of a power of two.

Message passing then only adds and compares whole numbers, so its bound is exact for the rounded costs, and
hence valid for the true ones. Lowering a huge or infinite cost to a `ceiling` keeps it valid too.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import require_memory
from polymrf.kernels import kernel
from polymrf.kernels.convolution import BOWL, LISTED, RAMP, STEP, TILES, edge_record
from polymrf.kernels.lanes import aligned_zeros
from polymrf.kernels.pairwise import PROFILE, QUADRATIC, TABLE
from polymrf.model import FactorGraph
from polymrf.model.terms import Pairs, Tables
from polymrf.solvers.trws.layout import Layout

# No belief in an allowed label exceeds its grid's `span`; a forbidden label costs this many spans.
FORBIDDEN_SPANS = 4
_SPANS = {np.int32: 2**28, np.float64: 2**44}


class Grid(NamedTuple):
    number: Any  # int32, or float64 holding whole numbers
    unit: float
    ceiling: float

    @property
    def span(self) -> int:
        return _SPANS[self.number]


class Costs(NamedTuple):
    unary: np.ndarray
    edges: np.ndarray
    pool: np.ndarray
    factor_table: np.ndarray  # where each higher-order table starts in the pool
    span: int
    fraction: np.ndarray  # of its belief that a position passes to each term ahead of it


def term_reach(graph: FactorGraph, ceiling: float) -> np.ndarray:
    """Return each term's largest excess once costs are lowered to the ceiling; forbidden labels stay forbidden."""
    reach = np.minimum(graph.extremes.spread, ceiling)
    reach[graph.n_variables :][graph.extremes.forbids[graph.n_variables :]] = ceiling
    return reach


def fine_grid(graph: FactorGraph, best_excess: float) -> Grid:
    """Return the grid that lowers only the costs far above the others, or above the best labelling's total."""
    spread = graph.extremes.spread
    return grid_for(graph, np.float64, min(4 * min(best_excess, spread.sum()), 2**12 * spread.max()) or 1.0)


def grid_for(graph: FactorGraph, number: Any, ceiling: float) -> Grid:
    """Return the finest grid on which neither a belief nor the bound can overflow."""
    n, m, reach = graph.n_variables, graph.n_pairs, term_reach(graph, ceiling)
    belief = reach[:n] + np.bincount(graph.factors.scope, np.repeat(reach[n + m :], graph.factors.arity), n)
    for end in graph.pairs.ends.T:
        belief += np.bincount(end, reach[n : n + m], n)
    belief *= 3  # momentum can carry a message a whole reach past either end of its range
    smallest_unit = max(belief.max() / _SPANS[number], belief.sum() / 2**61, 2.0**-1000)
    return Grid(number, 2.0 ** math.frexp(smallest_unit)[1], ceiling)


def round_costs(graph: FactorGraph, layout: Layout, allowed: np.ndarray | None, grid: Grid) -> Costs:
    """Round the excess costs down to the grid. Labels that are not `allowed` become forbidden."""
    width, scale, pairs, tables = len(layout.lanes), 1 / grid.unit, graph.pairs, graph.tables
    least, given = graph.extremes.least, graph.unary if allowed is None else np.where(allowed, graph.unary, np.inf)
    unary = aligned_zeros(layout.spans.unary[-1], grid.number)
    forbidden = float(FORBIDDEN_SPANS * grid.span)
    variable = layout.schedule.variable
    _round_unaries(given, graph.label_start, least, variable, layout.spans.unary, grid.ceiling, scale, forbidden, unary)

    # Each table in use gets one place in the pool, in the order of the sweep.
    tabled = layout.pair[pairs.table[layout.pair] >= 0]
    terms = np.concatenate([tabled, graph.n_pairs + np.arange(graph.n_factors)])
    numbers = np.concatenate([pairs.table[tabled], graph.factors.table])
    user = np.full(len(tables.start), -1)
    user[numbers] = np.arange(len(numbers))
    owners = np.flatnonzero(user[numbers] == np.arange(len(numbers)))
    rows = np.concatenate(
        [
            np.where(pairs.kind[tabled] == TABLE, graph.n_labels[pairs.ends[tabled, 0]], 0),
            np.zeros(graph.n_factors, int),
        ]
    )
    rows, numbers = rows[owners], numbers[owners]
    columns = np.diff(tables.start)[numbers] // np.maximum(rows, 1)
    sizes = ((columns + (width - 1)) & -width) * np.maximum((rows + (width - 1)) & -width, 1)
    require_memory(sizes.sum() * unary.itemsize, "Message passing")
    place, pool = np.zeros(len(tables.start), np.int64), aligned_zeros(sizes.sum(), grid.number)
    place[numbers] = np.cumsum(sizes) - sizes
    floors = least[graph.n_variables + terms[owners]]
    _round_tables(tables, numbers, rows, columns, floors, place, width, grid.ceiling, scale, pool)

    edges = np.zeros(graph.n_pairs, edge_record(grid.number))
    _round_edges(pairs, tables.start, layout.pair, place, pool, width, grid.ceiling, scale, edges)
    # int32 is scaled in float32, which can round a belief up; the shares must never add up to more than it.
    fraction = ((1 - 2.0**-21) / layout.chains).astype(np.float32) if grid.number is np.int32 else 1 / layout.chains
    return Costs(unary, edges, pool, place[graph.factors.table], grid.span, fraction)


@kernel(allocates=False)
def _round_unaries(
    costs: np.ndarray,
    label_start: np.ndarray,
    least: np.ndarray,
    variable_at: np.ndarray,
    start: np.ndarray,
    ceiling: float,
    scale: float,
    forbidden: float,
    out: np.ndarray,
) -> None:
    for position, variable in enumerate(variable_at):
        own, floor = costs[label_start[variable] : label_start[variable + 1]], least[variable]
        padded = out[start[position] : start[position + 1]]
        for label in range(len(own)):
            padded[label] = np.floor(min(own[label] - floor, ceiling) * scale) if own[label] < np.inf else forbidden
        for label in range(len(own), len(padded)):
            padded[label] = forbidden


@kernel(allocates=False)
def _round_tables(
    tables: Tables,
    numbers: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    least: np.ndarray,
    place: np.ndarray,
    width: int,
    ceiling: float,
    scale: float,
    pool: np.ndarray,
) -> None:
    """Copy tables into the pool: as tiles, or flat where they are said to have no rows."""
    for item, table in enumerate(numbers):
        count, floor = columns[item], least[item]
        padded, stretch = (count + width - 1) & -width, width if rows[item] else 1
        for row in range(max(rows[item], 1)):
            given = tables.values[tables.start[table] + row * count :]
            out = pool[place[table] + (row & -width) * padded + (row & (width - 1)) * width :]
            for column in range(count):
                entry = np.uint64((column & -width) * stretch + (column & (width - 1)))
                out[entry] = np.floor(min(given[column] - floor, ceiling) * scale)


@kernel(allocates=False)
def _round_edges(
    pairs: Pairs,
    table_start: np.ndarray,
    order: np.ndarray,
    place: np.ndarray,
    pool: np.ndarray,
    width: int,
    ceiling: float,
    scale: float,
    edges: np.ndarray,
) -> None:
    for number, pair in enumerate(order):
        edge, kind, table = edges[number], pairs.kind[pair], pairs.table[pair]
        if kind == TABLE:
            edge.form, edge.table = TILES, place[table] // width
        elif kind == PROFILE:
            edge.form, edge.table = LISTED, place[table] // width
            profile = pool[place[table] : place[table] + table_start[table + 1] - table_start[table]]
            for cost in profile:
                edge.ceiling = max(edge.ceiling, cost)
            for distance in range(len(profile)):
                edge.radius = distance if profile[distance] < edge.ceiling else edge.radius
        else:
            weight, cap = pairs.weight[pair], pairs.cap[pair]
            top = np.floor(min(abs(weight) * cap, ceiling) * scale)
            if weight >= 0:
                slope = np.floor(min(weight * scale, top))
            else:  # the cost falls from the top, so a steeper slope is the safe side
                slope = -min(np.ceil(min(-weight, ceiling / cap) * scale), top)
            reach = min(cap, top / abs(slope)) if slope else cap
            radius = 0 if reach <= 1 else int(np.ceil(np.sqrt(reach) if kind == QUADRATIC else reach)) - 1
            edge.form = STEP if radius == 0 and slope >= 0 else BOWL if kind == QUADRATIC else RAMP
            edge.ceiling, edge.slope, edge.radius = top, slope, radius
