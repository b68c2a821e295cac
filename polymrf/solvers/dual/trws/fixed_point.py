"""A fixed-point scale: costs rounded down to multiples of a power of two.

Message passing then only adds and compares integers, so its bound is exact for the rounded costs, and
hence valid for the true ones. Lowering a huge or infinite cost to a `ceiling` keeps it valid too.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import require_memory, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.convolution import edge_record
from polymrf.kernels.forms import BOWL, LISTED, RAMP, SCALED_BAND, SCALED_ROWS, STEP, TILES
from polymrf.kernels.hints import keep_rolled, peek
from polymrf.kernels.lanes import aligned_zeros
from polymrf.kernels.scaled import USE, ScaledTables
from polymrf.model import FactorGraph
from polymrf.model.kinds import Which, by_pair, kinds_of
from polymrf.model.terms import Pairs, Tables
from polymrf.solvers.dual.trws.layout import Layout, padded

# No belief in an allowed label exceeds its scale's `span`; a forbidden label costs this many spans.
FORBIDDEN_SPANS = 4
_SPANS = {np.int32: 2**28, np.float64: 2**44}
_POOLED = np.dtype([("table", np.int64), ("rows", np.int64), ("columns", np.int64), ("least", float)])


class Scale(NamedTuple):
    number: Any  # int32, or float64 holding integers
    unit: float
    ceiling: float

    @property
    def span(self) -> int:
        return _SPANS[self.number]


class Costs(NamedTuple):
    unary: np.ndarray
    edges: np.ndarray
    pool: Any  # the tables; None selects a sweep that has no code for them
    scaled: ScaledTables | None  # likewise
    factor_table: np.ndarray  # where each higher-order table starts in the pool
    span: int
    fraction: np.ndarray  # of its belief that a position passes to each term ahead of it
    halt: np.ndarray  # one flag, which another thread sets to end a kernel early


def term_reach(graph: FactorGraph, ceiling: float) -> np.ndarray:
    """Return each term's largest excess once costs are lowered to the ceiling; forbidden labels stay forbidden."""
    reach, hard = np.minimum(graph.extremes.spread, ceiling), graph.extremes.forbids[graph.n_variables :]
    if hard.any():
        reach[graph.n_variables :][hard] = ceiling
    return reach


def fine_scale(graph: FactorGraph, best_excess: float) -> Scale:
    """Return the scale that lowers only the costs far above the others, or above the best labelling's total."""
    spread, pairs = graph.extremes.spread, graph.pairs
    ceiling = min(4 * min(best_excess, spread.sum()), 2**12 * spread.max())
    # A repulsive slope cannot be cut off at the top, so lowering it would flatten its cheap end too.
    for which in _slopes(pairs):
        cap = pairs.cap[which]
        ceiling = (-pairs.weight[which] * cap).max(initial=ceiling, where=cap > 1)
    return scale_for(graph, np.float64, ceiling or 1.0)


def units_lost(graph: FactorGraph) -> float:
    """Rounding the costs down loses up to a unit a term, and on a slope about one more for each step in use."""
    caps = [graph.pairs.cap[which] for which in _slopes(graph.pairs)]
    return graph.n_terms + sum(cap.sum() - len(cap) for cap in caps) / 4


def _slopes(pairs: Pairs) -> list[Which]:
    return [which for kind, which in kinds_of(pairs) if kind.form in (RAMP, BOWL)]


def scale_for(graph: FactorGraph, number: Any, ceiling: float) -> Scale:
    """Return the finest scale on which neither a belief nor the bound can overflow."""
    belief = np.empty(graph.n_variables)
    _add_reaches(term_reach(graph, ceiling), graph.pairs.ends, graph.factors.scope, graph.factors.start, belief)
    belief *= 3  # momentum can carry a message a whole reach past either end of its range
    smallest_unit = max(belief.max() / _SPANS[number], belief.sum() / 2**61, 2.0**-1000)
    return Scale(number, 2.0 ** math.frexp(smallest_unit)[1], ceiling)


def round_costs(graph: FactorGraph, layout: Layout, allowed: np.ndarray | None, scale: Scale) -> Costs:
    """Round the excess costs down to the scale. Labels that are not `allowed` become forbidden."""
    width, per_unit = len(layout.lanes), 1 / scale.unit
    given = graph.unary if allowed is None else np.where(allowed, graph.unary, np.inf)
    unary, forbidden = aligned_zeros(layout.n_unary_entries, scale.number), float(FORBIDDEN_SPANS * scale.span)
    order = graph.label_start, graph.extremes.least, layout.schedule.variable, width
    _round_unaries(given, *order, scale.ceiling, per_unit, forbidden, unary)
    forms = by_pair(graph.pairs, lambda kind, _: kind.form, np.uint8)
    pool, place = _rounded_pool(graph, forms, layout, scale)
    edges = np.zeros(graph.n_pairs, edge_record(scale.number))
    terms = graph.pairs, forms, graph.tables.start, layout.pair
    _round_edges(*terms, place, pool, width, scale.ceiling, per_unit, edges)
    scaled = _scaled_tables(graph, layout, scale, edges) if forms.max(initial=0) >= SCALED_ROWS else None
    # int32 is scaled in float32, which can round a belief up; the shares must never add up to more than it.
    fraction = (
        ((1 - 2.0**-21) / layout.chains()).astype(np.float32) if scale.number is np.int32 else 1 / layout.chains()
    )
    return Costs(unary, edges, pool, scaled, place[graph.factors.table], scale.span, fraction, np.zeros(1, np.int64))


def _scaled_tables(graph: FactorGraph, layout: Layout, scale: Scale, edges: np.ndarray) -> ScaledTables:
    """Lay out the tables that are rounded as they are read, and complete the records of the edges that use them."""
    at, width = np.flatnonzero(edges["form"] >= SCALED_ROWS), len(layout.lanes)
    pairs, pair, pool = graph.pairs, layout.pair[at].astype(np.int64), graph.tables
    numbers, first, table = np.unique(pairs.table[pair], return_index=True, return_inverse=True)
    parts = []
    for number, user in zip(numbers, first, strict=True):
        values = pool.values[pool.start[number] : pool.start[number + 1]]
        if edges["form"][at[user]] == SCALED_ROWS:
            shape = graph.n_labels[pairs.ends[pair[user]]]
            block = np.full(padded(shape, width), values.min())
            block[: shape[0], : shape[1]] = values.reshape(shape)
            values = np.append(block, block.T)
        parts.append(np.pad(values, (0, -len(values) % width)))
    start, term = starts_of(np.array([len(part) for part in parts])), graph.n_variables + pair
    uses, values = np.empty(len(at), USE), aligned_zeros(start[-1], float)
    np.concatenate(parts, out=values)
    uses["weight"], uses["least"], uses["start"] = pairs.weight[pair], graph.extremes.least[term], start[table]
    edges["table"][at], edges["radius"][at] = np.arange(len(at)), pairs.cap[pair]
    edges["ceiling"][at] = np.floor(term_reach(graph, scale.ceiling)[term] / scale.unit)
    return ScaledTables(uses, values, 1 / scale.unit)


def _rounded_pool(graph: FactorGraph, forms: np.ndarray, layout: Layout, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """Return the tables in use, each once and in the order of the sweep, and where each starts."""
    width, tables = len(layout.lanes), graph.tables
    place, found = np.full(len(tables.start), -1), np.empty(len(tables.start), _POOLED)
    if not len(tables.values):
        return np.zeros(0, scale.number), place
    terms = graph.n_labels, graph.pairs, forms, graph.factors.table, tables.start
    least, order = graph.extremes.least[graph.n_variables :], np.append(layout.pair, graph.n_pairs + layout.factor)
    count, size = _place_tables(*terms, least, order, width, place, found)
    require_memory(size * np.dtype(scale.number).itemsize, "Message passing")
    pool = aligned_zeros(size, scale.number)
    _round_tables(tables, found[:count], place, width, scale.ceiling, 1 / scale.unit, pool)
    return pool, place


@kernel(allocates=False)
def _add_reaches(reach: np.ndarray, ends: np.ndarray, scope: np.ndarray, start: np.ndarray, total: np.ndarray) -> None:
    """Give each variable the sum of the reaches of its terms."""
    n, m = len(total), len(ends)
    for variable in range(n):
        total[variable] = reach[variable]
    for pair in range(m):
        total[ends[pair, 0]] += reach[n + pair]
        total[ends[pair, 1]] += reach[n + pair]
    for factor in range(len(start) - 1):
        for link in range(start[factor], start[factor + 1]):
            total[scope[link]] += reach[n + m + factor]


@kernel(allocates=False)
def _round_unaries(
    costs: np.ndarray,
    label_start: np.ndarray,
    least: np.ndarray,
    variable_at: np.ndarray,
    width: int,
    ceiling: float,
    per_unit: float,
    forbidden: float,
    out: np.ndarray,
) -> None:
    written = np.uint64(0)
    for variable in variable_at:
        first, floor = peek(label_start, variable), peek(least, variable)
        count = peek(label_start, variable + 1) - first
        for label in range(padded(count, width)):
            keep_rolled()
            cost = peek(costs, first + label) if label < count else np.inf
            out[written] = np.floor(min(cost - floor, ceiling) * per_unit) if cost < np.inf else forbidden
            written += np.uint64(1)


@kernel(allocates=False)
def _place_tables(
    n_labels: np.ndarray,
    pairs: Pairs,
    forms: np.ndarray,
    factor_table: np.ndarray,
    table_start: np.ndarray,
    least: np.ndarray,
    order: np.ndarray,
    width: int,
    place: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int]:
    """List and place the tables of the terms in `order`. Return how many there are, and the size of the pool."""
    m, count, size = len(pairs.table), 0, 0
    for term in order:
        table = pairs.table[term] if term < m else factor_table[term - m]
        if table >= 0 and place[table] < 0 and (term >= m or forms[term] < SCALED_ROWS):
            rows, columns = 0, table_start[table + 1] - table_start[table]
            if term < m and forms[term] == TILES:
                rows, columns = n_labels[pairs.ends[term, 0]], n_labels[pairs.ends[term, 1]]
            pooled, place[table] = found[count], size
            pooled.table, pooled.rows, pooled.columns, pooled.least = table, rows, columns, least[term]
            count += 1
            size += padded(columns, width) * max(padded(rows, width), 1)
    return count, size


@kernel(allocates=False)
def _round_tables(
    tables: Tables,
    found: np.ndarray,
    place: np.ndarray,
    width: int,
    ceiling: float,
    per_unit: float,
    pool: np.ndarray,
) -> None:
    """Copy tables into the pool: as tiles, or flat where they are said to have no rows."""
    for pooled in found:
        table, count, floor = pooled.table, pooled.columns, pooled.least
        row_size, stretch = padded(count, width), width if pooled.rows else 1
        for row in range(max(pooled.rows, 1)):
            given = tables.values[tables.start[table] + row * count :]
            out = pool[place[table] + (row & -width) * row_size + (row & (width - 1)) * width :]
            for column in range(count):
                entry = np.uint64((column & -width) * stretch + (column & (width - 1)))
                out[entry] = np.floor(min(given[column] - floor, ceiling) * per_unit)


@kernel(allocates=False)
def _round_edges(
    pairs: Pairs,
    forms: np.ndarray,
    table_start: np.ndarray,
    order: np.ndarray,
    place: np.ndarray,
    pool: np.ndarray,
    width: int,
    ceiling: float,
    per_unit: float,
    edges: np.ndarray,
) -> None:
    for number, pair in enumerate(order):
        edge, form, table = edges[np.uint64(number)], peek(forms, pair), peek(pairs.table, pair)
        if form == TILES:
            edge.form, edge.table = TILES, place[table] // width
        elif form == LISTED:
            edge.form, edge.table = LISTED, place[table] // width
            profile = pool[place[table] : place[table] + table_start[table + 1] - table_start[table]]
            for cost in profile:
                edge.ceiling = max(edge.ceiling, cost)
            for distance in range(len(profile)):
                edge.radius = distance if profile[distance] < edge.ceiling else edge.radius
        elif form in (RAMP, BOWL) and peek(pairs.cap, pair) == 1 and peek(pairs.weight, pair) >= 0:
            edge.ceiling = edge.slope = np.floor(min(peek(pairs.weight, pair), ceiling) * per_unit)
            edge.form = STEP
        elif form in (RAMP, BOWL):
            weight, cap = pairs.weight[pair], pairs.cap[pair]
            top = np.floor(min(abs(weight) * cap, ceiling) * per_unit)
            if weight >= 0:
                slope = np.floor(min(weight * per_unit, top))
            else:  # the cost falls from the top, so a steeper slope is the safe side
                slope = -min(np.ceil(min(-weight, ceiling / cap) * per_unit), top)
            reach = min(cap, top / abs(slope)) if slope and cap > 1 else cap
            radius = 0 if reach <= 1 else int(np.ceil(np.sqrt(reach) if form == BOWL else reach)) - 1
            edge.form = STEP if radius == 0 and slope >= 0 else form
            edge.ceiling, edge.slope, edge.radius = top, slope, radius
        elif form in (SCALED_ROWS, SCALED_BAND):
            edge.form = form
        else:
            raise NotImplementedError("This form of pairwise cost has no rounding to fixed point.")
