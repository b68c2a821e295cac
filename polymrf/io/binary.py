"""Binary pairwise models as QUBO, cut and signed-graph coefficients, and back."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from polymrf.errors import InputError, UnsupportedModelError
from polymrf.model import FactorGraph, Model
from polymrf.rounding import sum_error

BITS, SPINS = (0, 1), (-1, 1)


class Quadratic(NamedTuple):
    """``offset + sum(linear * x) + sum(weights * f(x[u], x[v]))`` over the edges (u, v)."""

    linear: np.ndarray
    edges: np.ndarray
    weights: np.ndarray
    offset: float


def add_products(model: Model, terms: Quadratic, values: tuple[int, int] = (0, 1)) -> None:
    """Add terms where f is the product, and the two labels stand for these `values`."""
    loops = terms.edges[:, 0] == terms.edges[:, 1]
    model.add_unary(np.arange(len(terms.linear)), np.outer(terms.linear, values))
    model.add_unary(terms.edges[loops, 0], np.outer(terms.weights[loops], np.square(values)))
    model.add_pairwise(terms.edges[~loops], terms.weights[~loops, None, None] * np.outer(values, values))
    model.add_constant(terms.offset)


def add_signed_edges(model: Model, edges: np.ndarray, weights: np.ndarray) -> None:
    """Charge each unsatisfied edge its absolute weight. A positive edge wants its ends to agree."""
    loops = edges[:, 0] == edges[:, 1]
    agree, differ = np.maximum(-weights, 0), np.maximum(weights, 0)
    # Tables keep a satisfied edge at exactly 0, which a negative Potts weight plus a constant would not.
    model.add_pairwise(edges[~loops], np.stack([agree, differ, differ, agree], axis=1)[~loops].reshape(-1, 2, 2))
    model.add_constant(math.fsum(agree[loops]))


def product_form(graph: FactorGraph, what: str, spins: bool = False) -> Quadratic:
    """Return the energy over bits, or over spins -1 and 1, where f is the product."""
    unary, (both_0, second_1, first_1, both_1) = _finite_costs(graph, what)
    if spins:
        rise, tilt = both_1 - both_0, first_1 - second_1
        linear = _by_variable(graph, 2 * (unary[:, 1] - unary[:, 0]), rise + tilt, rise - tilt) / 4
        means = np.concatenate([[graph.constant], unary.mean(axis=1), ((both_0 + first_1) + (both_1 + second_1)) / 4])
        return Quadratic(linear, graph.pairs.ends, ((both_1 - first_1) + (both_0 - second_1)) / 4, math.fsum(means))
    linear = _by_variable(graph, unary[:, 1] - unary[:, 0], first_1 - both_0, second_1 - both_0)
    offset = math.fsum(np.concatenate([[graph.constant], unary[:, 0], both_0]))
    return Quadratic(linear, graph.pairs.ends, (both_1 - first_1) - (second_1 - both_0), offset)


def cut_form(graph: FactorGraph, what: str, signed: bool = False) -> Quadratic:
    """Return the energy with no linear part, where f is 1 if the ends differ; with `signed`, see `add_signed_edges`."""
    unary, (both_0, second_1, first_1, both_1) = _finite_costs(graph, what)
    rise, tilt = (both_1 - both_0) / 2, (first_1 - second_1) / 2
    shares = unary[:, 1] - unary[:, 0], rise + tilt, rise - tilt
    biased = np.abs(_by_variable(graph, *shares)) > sum_error(4, _by_variable(graph, *map(np.abs, shares)))
    if biased.any():
        raise UnsupportedModelError(f"{what} has no unary costs, but variable {np.argmax(biased)} prefers one label.")
    weights = ((first_1 - both_0) + (second_1 - both_1)) / 2
    parts = np.concatenate([[graph.constant], unary[:, 0], both_0 + np.minimum(weights, 0) if signed else both_0])
    offset = math.fsum(parts)
    if abs(offset) <= sum_error(1, np.abs(parts).sum()):
        offset = 0.0
    return Quadratic(np.zeros(graph.n_variables), graph.pairs.ends, weights, offset)


def require_pairwise(graph: FactorGraph, what: str, names: Sequence[Hashable]) -> None:
    if graph.n_factors:
        scope = tuple(names[variable] for variable in graph.factors.scope[: graph.factors.start[1]])
        raise UnsupportedModelError(f"{what} holds only pairwise terms, but there is a factor on {scope}.")


def chosen_vartype(model: Model, vartype: Any) -> str:
    """Return dimod's name for bits or spins; by default spins only if every variable's labels are named so."""
    spins = sum(len(block) for block, names in model.names.labels if tuple(names) == SPINS)
    wanted = getattr(vartype, "name", vartype) or ("SPIN" if spins == model.graph.n_variables > 0 else "BINARY")
    if wanted not in ("BINARY", "SPIN"):
        raise InputError(f"vartype must be 'BINARY' or 'SPIN', not {vartype!r}.")
    return str(wanted)


def finite_entries(graph: FactorGraph, what: str) -> np.ndarray:
    """Return the entries of a graph that must be binary, and forbid nothing."""
    if (graph.n_labels != 2).any():
        variable = np.argmax(graph.n_labels != 2)
        raise UnsupportedModelError(f"{what} needs 2 labels, but variable {variable} has {graph.n_labels[variable]}.")
    costs = graph.entries()
    if np.isinf(costs).any() or graph.constant == np.inf:
        raise UnsupportedModelError(f"{what} needs finite costs, but the model forbids or observes a label.")
    return costs


def _finite_costs(graph: FactorGraph, what: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the (n, 2) unary costs and the (4, m) pairwise ones."""
    require_pairwise(graph, what, range(graph.n_variables))
    costs = finite_entries(graph, what)
    return graph.unary.reshape(-1, 2), costs[len(graph.unary) :].reshape(-1, 4).T


def _by_variable(graph: FactorGraph, own: np.ndarray, as_first: np.ndarray, as_second: np.ndarray) -> np.ndarray:
    ends, count = graph.pairs.ends, graph.n_variables
    return own + np.bincount(ends[:, 0], as_first, count) + np.bincount(ends[:, 1], as_second, count)
