"""Upper bounds on min-marginals from the labellings that differ from a given one along a single chain.

With every other variable held, a chain's min-marginals are exact, as long as no further term joins two of its
variables. A variable that is in no such chain changes alone.
"""

from functools import partial

import numpy as np

from polymrf.graphs.signed import SignedGraph
from polymrf.graphs.traversal import PARENT, block_heads, depth_first
from polymrf.kernels import kernel
from polymrf.kernels.pairwise import pair_cost
from polymrf.model import FactorGraph, Model
from polymrf.model.connectivity import Connectivity
from polymrf.model.constraints import EXEMPT, Constraint, Linear
from polymrf.model.terms import GraphCosts, cost_under
from polymrf.rounding import EXACT_BELOW, sum_error
from polymrf.solvers.dual.prices import labels_of
from polymrf.solvers.marginals.brackets import Brackets
from polymrf.solvers.marginals.chains import Chains
from polymrf.solvers.marginals.messages import NO_SHIFTS
from polymrf.solvers.marginals.sweeps import Sweeper, chain_roundings

_MOST_LAYERS = 4


def try_moves(brackets: Brackets, sweep: Sweeper, chains: Chains, labels: np.ndarray, excess: float) -> None:
    """Lower the upper bounds by moves from a labelling that meets the requirements."""
    graph, model = brackets.graph, brackets.required
    own, totals = np.empty((2, len(graph.unary)))
    error = sum_error(chain_roundings(graph, chains), 1.0)
    layers = [_induced(graph, chains, layer) for layer in range(0 if model else min(chains.n_layers, _MOST_LAYERS))]
    for moving in layers or [chains.subset(np.zeros(0, np.int64))]:
        is_held = np.ones(graph.n_pairs, bool)
        is_held[moving.arcs >> 1] = False
        _add_own(graph.costs, labels.copy(), own)
        if not sweep.by_pairs(partial(_add_held, graph.costs, is_held, labels, own)):
            return
        totals[:] = own
        if not sweep.pass_messages(moving, range(1), NO_SHIFTS, own, totals):
            return
        if model is not None:
            totals[_breaking(model, graph, labels)] = np.inf
        _lower(graph.costs, labels, totals, brackets.raised(excess), error, graph.integral, brackets.upper)


def _induced(graph: FactorGraph, chains: Chains, layer: int) -> Chains:
    """Return the layer's chains that hold no two variables of any other term."""
    number, factors, count = chains.numbers(graph, layer), graph.factors, len(chains.start)
    first, second = number[graph.pairs.ends.T]
    inside = np.bincount(first[(first == second) & (first >= 0)], minlength=count - 1)
    keys = np.sort(np.arange(graph.n_factors).repeat(factors.arity) * count + number[factors.scope] + 1)
    is_induced = np.append(False, inside == np.diff(chains.start))
    is_induced[keys[1:][keys[1:] == keys[:-1]] % count] = False
    return chains.subset(np.flatnonzero(is_induced[1:]))


def _breaking(model: Model, graph: FactorGraph, labels: np.ndarray) -> np.ndarray:
    """Mark the labels that may break a requirement if one variable takes them."""
    breaks = np.zeros(len(graph.unary), bool)
    for constraint in model.constraints:
        breaks[constraint.columns(graph.label_start)] |= ~_keeps_constraint(constraint, labels)
    for requirement in model.connectivity:
        vertex, label = np.nonzero(np.arange(graph.n_labels.max()) < graph.n_labels[requirement.variables, None])
        crosses = np.isin(label, requirement.labels) != requirement.chosen(labels)[vertex]
        breaks[graph.label_start[requirement.variables[vertex]] + label] |= (
            crosses & ~_may_cross(requirement, labels)[vertex]
        )
    return breaks


def _keeps_constraint(constraint: Constraint, labels: np.ndarray) -> np.ndarray:
    taken = constraint.taken(labels)
    if isinstance(constraint, Linear):
        paid = constraint.weights[taken]
        total = paid.sum() - paid.repeat(constraint.n_labels) + constraint.weights
        return (constraint.lower <= total) & (total <= constraint.upper)
    values, used = constraint.values, constraint.values[taken]
    return (values == EXEMPT) | (values == used.repeat(constraint.n_labels)) | ~np.isin(values, used)


def _may_cross(requirement: Connectivity, labels: np.ndarray) -> np.ndarray:
    """Mark vertices that can join or leave the chosen set, and leave it connected."""
    chosen, edges = requirement.chosen(labels), requirement.edges
    if not chosen.any():
        return ~chosen
    may_cross = chosen & (requirement.allow_empty or chosen.sum() > 1)
    border = edges[chosen[edges[:, 0]] != chosen[edges[:, 1]]].ravel()
    may_cross[border[~chosen[border]]] = True
    if len(inner := edges[chosen[edges].all(axis=1)]):
        forest, order, _ = depth_first(SignedGraph(len(chosen), inner, np.zeros(len(inner), bool)))
        heads = block_heads(forest, order)
        # A vertex holds the set together if it is in two blocks: that of the edge above it, and any that hang from it.
        blocks = (heads >= 0) + np.bincount(forest[heads == np.arange(len(heads)), PARENT], minlength=len(heads))
        may_cross[np.flatnonzero(blocks > 1)] = False
    may_cross[requirement.roots] = False
    return may_cross


@kernel(allocates=False)
def _add_own(costs: GraphCosts, labels: np.ndarray, out: np.ndarray) -> None:
    """Write each label's own excess, and add that of its factors if all their other variables are held."""
    factors, first_term = costs.factors, len(costs.least) - len(costs.factors.table)
    for variable in range(len(labels)):
        own, given, floor = (
            labels_of(costs, variable, out),
            labels_of(costs, variable, costs.unary),
            costs.least[variable],
        )
        for label in range(np.uint64(len(own))):
            own[label] = given[label] - floor
    for factor in range(len(factors.table)):
        for variable in factors.scope[factors.start[factor] : factors.start[factor + 1]]:
            own, held = labels_of(costs, variable, out), labels[variable]
            for label in range(len(own)):
                labels[variable] = label
                own[label] += cost_under(costs, first_term + factor, labels) - costs.least[first_term + factor]
            labels[variable] = held


@kernel(allocates=False)
def _add_held(costs: GraphCosts, is_held: np.ndarray, labels: np.ndarray, out: np.ndarray, low: int, high: int) -> None:
    """Add to each end of the marked pairs their excess if the other end is held."""
    pairs, pool = costs.pairs, costs.tables.values
    for pair in range(low, high):
        if is_held[pair]:
            kind, weight, cap, start = (
                pairs.kind[pair],
                pairs.weight[pair],
                pairs.cap[pair],
                costs.tables.start[pairs.table[pair]],
            )
            u, v, floor = pairs.ends[pair, 0], pairs.ends[pair, 1], costs.least[len(labels) + pair]
            first, second, a, b = labels_of(costs, u, out), labels_of(costs, v, out), labels[u], labels[v]
            for label in range(len(first)):
                first[np.uint64(label)] += pair_cost(kind, weight, cap, pool, start, len(second), label, b) - floor
            for label in range(len(second)):
                second[np.uint64(label)] += pair_cost(kind, weight, cap, pool, start, len(second), a, label) - floor


@kernel(allocates=False)
def _lower(
    costs: GraphCosts,
    labels: np.ndarray,
    totals: np.ndarray,
    excess: float,
    error: float,
    is_whole: bool,
    out: np.ndarray,
) -> None:
    """The chain's least cost with the held label is at most what the labelling pays there, so this errs upwards."""
    spare = sum_error(4, excess)
    for variable in range(len(labels)):
        own, upper = labels_of(costs, variable, totals), labels_of(costs, variable, out)
        held = own[labels[variable]]
        for label in range(np.uint64(len(own))):
            is_exact = is_whole & (excess + own[label] < EXACT_BELOW)
            value = excess + (own[label] - held) + (0.0 if is_exact else spare + error * (own[label] + held))
            upper[label] = value if value < upper[label] else upper[label]
