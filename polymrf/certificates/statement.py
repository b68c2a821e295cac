"""What a certificate speaks of: the exact sum of a model's terms, in a form that no order of adding them changes.

Costs on the same variables are added exactly and rounded down, so a lower bound on the statement holds for the model.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import group_rows, starts_of
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import LINEAR, QUADRATIC, SCALED_PROFILE, SCALED_TABLE, TABLE
from polymrf.model import Model
from polymrf.model.collecting import collected_terms, joined_blocks, joined_pairs
from polymrf.model.connectivity import Connectivity
from polymrf.model.constraints import Constraint
from polymrf.model.digests import (
    constraint_arrays,
    constraint_digest,
    digest,
    potential_digest,
    requirement_arrays,
    requirement_digest,
)
from polymrf.model.exact_sums import ExactSums
from polymrf.model.switches import joined
from polymrf.model.terms import Factors, Pairs, Tables, expand_pairs, term_cost

_TINY = 2.0**-400  # products of larger numbers are far from underflow


class Statement(NamedTuple):
    """Terms with increasing scopes, one for each scope. Switch variables follow the model's own."""

    n_labels: np.ndarray
    unary: np.ndarray  # inf where the evidence rules a label out
    pairs: Pairs  # sorted, with finite weights
    factors: Factors  # sorted by arity, then by scope
    tables: Tables  # some may be unused
    constants: np.ndarray  # their exact sum is that of the model's
    requirements: tuple[Connectivity, ...]
    cutoff: np.ndarray  # a total is forbidden if it reaches the exact sum of these
    fingerprint: str
    parts: list[str]  # a digest of each potential, requirement and constraint, in the order that numbers them here
    constraints: tuple[Constraint, ...] = ()


def statement_of(model: Model, parts: list[str] | None = None) -> Statement:
    """Return a model's statement, with its `parts` in the given order if that lists them."""
    given = model.summands()
    switches = [lowered for _, lowered in given.potentials]
    own = [*map(potential_digest, switches), *map(requirement_digest, model.connectivity)]
    first_constraint, own = len(own), own + list(map(constraint_digest, model.constraints))
    order = _matching_order(own, parts)
    requirements = tuple(
        model.connectivity[at - len(switches)] for at in order if len(switches) <= at < first_constraint
    )
    constraints = tuple(model.constraints[at - first_constraint] for at in order if at >= first_constraint)

    n_labels, blocks = model.n_labels.copy(), given.blocks
    unary = given.unary.observed(given.label_start, model.evidence, round_down=True)
    if switches:
        extra = joined([switches[at] for at in order if at < len(switches)])
        n_labels, unary = np.append(n_labels, extra.n_states), np.append(unary, extra.unary)
        blocks = [*blocks, extra.block(model.n_variables)]
    pairs, factors, tables = collected_terms(n_labels, given.structured, blocks)
    pairs, tables = _summed_pairs(n_labels, pairs, tables)
    factors, tables = _summed_factors(factors, tables)

    constants = np.array(given.unary.constants)
    arrays: list[ArrayLike] = [[model.n_variables, len(requirements)], n_labels, constants, unary]
    arrays += [pairs.ends, pairs.kind, pairs.weight, pairs.cap, factors.arity, factors.scope]
    arrays += [array for needed in requirements for array in requirement_arrays(needed)]
    arrays += [array for constraint in constraints for array in constraint_arrays(constraint)]
    fingerprint = digest(arrays, np.append(pairs.table, factors.table), tables)
    terms, parts = (n_labels, unary, pairs, factors, tables, constants), [own[at] for at in order]
    return Statement(*terms, requirements, np.array(given.cutoff), fingerprint, parts, constraints)


def exact_energy(model: Model, labels: ArrayLike) -> float:
    """Return the float nearest to the exact sum of a labelling's costs; inf if anything forbids the labelling."""
    flat, given = model.labelling(labels), model.summands()
    if any(flat[variable] != label for variable, label in model.evidence.items()):
        return math.inf
    if not (model.is_connected(flat) and model.meets_constraints(flat)):
        return math.inf
    pairs, (factors, tables) = joined_pairs(given.structured), joined_blocks(given.blocks)
    costs = np.empty(len(pairs.table) + len(factors.table))
    look_up(model.n_labels, pairs, factors, tables, flat, costs)
    unary = given.unary.sums.parts(given.label_start[:-1] + flat)
    higher = [potential.costs_under(flat) for potential, _ in given.potentials]
    costs = np.concatenate([given.unary.constants, unary, costs, *higher])
    energy = math.fsum(costs.data)
    if energy == math.inf or given.cutoff == (math.inf,):
        return energy
    return energy if math.fsum(np.append(costs, np.negative(given.cutoff)).data) < 0 else math.inf


@kernel(allocates=False)
def look_up(
    n_labels: np.ndarray, pairs: Pairs, factors: Factors, tables: Tables, labels: np.ndarray, costs: np.ndarray
) -> None:
    for term in range(len(costs)):
        costs[term] = term_cost(n_labels, pairs, factors, tables, term, labels)


def _matching_order(own: list[str], wanted: object) -> list[int]:
    """Return a permutation of `own` whatever is `wanted`, so that no part can be dropped or counted twice."""
    if not isinstance(wanted, list) or not all(isinstance(part, str) for part in wanted):
        return list(range(len(own)))
    places: dict[str, list[int]] = {}
    for place, part in reversed(list(enumerate(wanted))):
        places.setdefault(part, []).append(place)
    ranks = [places[part].pop() if places.get(part) else len(wanted) for part in own]
    return sorted(range(len(own)), key=ranks.__getitem__)


def _sums(costs: np.ndarray, group: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Add tables, laid end to end, to their groups' tables of these sizes. Round the exact sums down."""
    sums = ExactSums(np.zeros(sizes.sum()))
    sums.add(starts_of(sizes), group, costs)
    return sums.rounded_down()


def _summed_factors(factors: Factors, tables: Tables) -> tuple[Factors, Tables]:
    if not len(factors.table):
        return factors, tables
    arity, group, first = factors.arity, np.empty(len(factors.table), np.int64), np.zeros(0, np.int64)
    for count in np.unique(arity):
        which = np.flatnonzero(arity == count)
        leaders, places = group_rows(factors.scope[factors.start[which, None] + np.arange(count)])
        group[which], first = len(first) + places, np.append(first, which[leaders])
    merged, repeated = factors.subset(first), np.bincount(group) > 1
    if repeated.any():
        members, sizes = repeated[group], np.diff(tables.start)[merged.table] * repeated
        sums = _sums(tables.gathered(factors.table[members]), group[members], sizes)
        tables, merged.table[repeated] = tables.extended(sums, sizes[repeated])
    return merged, tables


def _summed_pairs(n_labels: np.ndarray, pairs: Pairs, tables: Tables) -> tuple[Pairs, Tables]:
    keys = pairs.ends[:, 0] * len(n_labels) + pairs.ends[:, 1]
    if (keys[1:] < keys[:-1]).any():
        order = keys.argsort(kind="stable")
        pairs, keys = pairs.subset(order), keys[order]
    leads = np.diff(keys, prepend=-1) > 0
    if leads.all() and pairs.weight.max(initial=0.0) < np.inf:
        return pairs, tables
    first, edge = np.flatnonzero(leads), np.cumsum(leads) - 1

    def all_terms(holds: np.ndarray) -> np.ndarray:
        return np.logical_and.reduceat(holds, first)

    merged = pairs.subset(first)._replace(weight=_sums(pairs.weight, edge, np.ones_like(first)))
    pending = ~all_terms(leads) | (merged.weight == np.inf)
    same = (pairs.kind == merged.kind[edge]) & (pairs.cap == merged.cap[edge]) & (pairs.table == merged.table[edge])
    alike = all_terms(same) & (merged.kind != TABLE) & (merged.weight < np.inf)
    if len(scaled := np.flatnonzero(pending & alike & (merged.kind == SCALED_TABLE))):
        whole = all_terms(pairs.weight == np.floor(pairs.weight))[scaled]
        tables, merged.table[scaled], pending[scaled] = _scaled_tables(merged.subset(scaled), whole, tables)

    # The rest are written out: in full, or where all terms go by distance, as one row that ends at the largest cap.
    by_distance = all_terms(np.isin(pairs.kind, (LINEAR, QUADRATIC, SCALED_PROFILE)))
    shapes = n_labels[merged.ends]
    row = np.minimum(np.maximum(*shapes.T), np.ceil(np.maximum.reduceat(pairs.cap, first)) + 1)
    shapes[by_distance, 0], shapes[by_distance, 1] = 1, row[by_distance]
    members, sizes = pending[edge], shapes[:, 0] * shapes[:, 1] * pending
    sums = _sums(expand_pairs(pairs.subset(members), tables, shapes[edge[members]]), edge[members], sizes)

    # Like terms keep their form if the sum of their weights gives those very costs.
    tried, new = pending & alike, pending.copy()
    differs = expand_pairs(merged.subset(tried), tables, shapes[tried]) != sums[tried.repeat(sizes)]
    new[tried] = np.logical_or.reduceat(differs, starts_of(sizes[tried])[:-1])
    tables, merged.table[new] = tables.extended(sums[new.repeat(sizes)], sizes[new])
    merged.kind[new] = np.where(by_distance, SCALED_PROFILE, TABLE)[new]
    merged.weight[new], merged.cap[new] = by_distance[new], np.where(by_distance, row - 1, 1)[new]
    return merged, tables


def _scaled_tables(merged: Pairs, whole_weights: np.ndarray, tables: Tables) -> tuple[Tables, np.ndarray, np.ndarray]:
    """Find a table for each sum of multiples of one table. Return the pool, the numbers, and where there is none.

    Whole numbers below 2^53 multiply exactly. Otherwise let u = 2^-53, and W be the exact sum of the weights, which
    are not negative. At an entry t the terms' rounded products sum to within u W |t| of W t. Rounding W down costs
    2u more, and the new entry and its product u each. So lowering t by 6u |t| is enough, except at extreme sizes.
    """
    numbers, which = np.unique(merged.table, return_inverse=True)
    values, sizes = tables.gathered(numbers), np.diff(tables.start)[numbers]
    size, first = np.where(values < np.inf, np.abs(values), 0.0), starts_of(sizes)[:-1]
    largest, whole = np.maximum.reduceat(size, first)[which], np.logical_and.reduceat(size % 1 == 0, first)[which]
    extreme = np.logical_or.reduceat((size > 0) & (size < _TINY), first)[which]
    extreme |= (merged.weight < _TINY) | (merged.weight * largest > 1e300)
    exact = (merged.weight == 0) | (whole_weights & whole & (merged.weight * largest < 2.0**53))
    if (exact | extreme).all():
        return tables, merged.table, ~exact
    tables, lowered = tables.extended(values * (1 - np.sign(values) * 6 * 2.0**-53), sizes)
    return tables, np.where(exact | extreme, merged.table, lowered[which]), extreme & ~exact
