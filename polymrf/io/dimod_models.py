"""To and from dimod's polynomials, discrete quadratic models and constrained quadratic models."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from polymrf.arrays import finite_array, ranges, require_memory, starts_of
from polymrf.errors import TooLargeError, UnsupportedModelError
from polymrf.io.binary import BITS, SPINS, chosen_vartype, finite_entries, require_pairwise
from polymrf.io.conjunctions import add_conjunctions
from polymrf.io.cutoffs import without_cutoff
from polymrf.io.extras import optional
from polymrf.io.vertex_names import distinct_names
from polymrf.model import Model
from polymrf.model.arguments import require_model
from polymrf.model.connectivity import refuse_connectivity
from polymrf.model.constraints import Linear, refuse_constraints

_MOST_VALUES = 10_000  # of an integer variable
_LARGEST_TABLE = 2**20  # of a product of spins, and of a quadratic or soft constraint


def from_polynomial(polynomial: Any) -> Model:
    is_spin = polynomial.vartype.name == "SPIN"
    # A term is a set, whose order changes from run to run.
    names = _in_order({name: None for term in polynomial for name in sorted(term, key=repr)})
    model = _variables(names, [SPINS if is_spin else BITS] * len(names))
    numbers = {name: number for number, name in enumerate(names)}
    lengths = np.array([len(term) for term in polynomial], np.int64)
    variables = np.array([numbers[name] for term in polynomial for name in term], np.int64)
    biases = finite_array(list(polynomial.values()), "biases")
    if not is_spin:
        add_conjunctions(model, lengths, 2 * variables + 1, biases)
        return model
    for degree in np.unique(lengths).tolist():
        which = np.flatnonzero(lengths == degree)
        _require_small(2**degree, f"A product of {degree} spins")
        require_memory(16.0 * len(which) * 2**degree, f"Tabulating the products of {degree} spins")
        signs = reduce(np.multiply.outer, [SPINS] * degree, np.ones(()))
        scopes = variables[starts_of(lengths)[which, None] + np.arange(degree)]
        model.add_factors(scopes, np.multiply.outer(biases[which], signs))
    return model


def from_discrete(dqm: Any) -> Model:
    names = _in_order(dqm.variables)
    model = _variables(names, [range(dqm.num_cases(name)) for name in names])
    numbers = {name: number for number, name in enumerate(names)}
    neighbours = dqm.adj
    for name, number in numbers.items():
        model.add_unary(number, dqm.get_linear(name))
        for other in neighbours[name]:
            if number < numbers[other]:
                model.add_factor([number, numbers[other]], dqm.get_quadratic(name, other, array=True))
    model.add_constant(dqm.offset)
    return model


def from_constrained(cqm: Any) -> Model:
    """Take a `ConstrainedQuadraticModel`, or a `QuadraticModel`, which is only an objective."""
    names = _in_order(cqm.variables)
    domains = {name: _domain(cqm, name) for name in names}
    model, numbers = _variables(names, list(domains.values())), {name: number for number, name in enumerate(names)}
    objective = getattr(cqm, "objective", cqm)
    blocks: dict[tuple[Sequence[int], ...], list[tuple[float, ...]]] = {}
    for name, bias in objective.iter_linear():
        blocks.setdefault((domains[name],), []).append((bias, numbers[name]))
    for first, second, bias in objective.iter_quadratic():
        if first == second:
            model.add_unary(numbers[first], bias * np.square(domains[first], dtype=float))
        else:
            blocks.setdefault((domains[first], domains[second]), []).append((bias, numbers[first], numbers[second]))
    for axes, listed in blocks.items():
        require_memory(16.0 * len(listed) * math.prod(map(len, axes)), "Tabulating the objective")
        terms, products = np.array(listed), reduce(np.multiply.outer, axes, np.ones(()))
        model.add_factors(terms[:, 1:], np.multiply.outer(finite_array(terms[:, 0], "biases"), products))
    model.add_constant(objective.offset)
    for label, comparison in getattr(cqm, "constraints", {}).items():
        _add_constraint(model, label, comparison, numbers, domains)
    return model


def _in_order(names: Iterable[Hashable]) -> list[Hashable]:
    """Variables that are named 0 to n - 1 keep those numbers."""
    listed = list(names)
    return list(range(len(listed))) if set(listed) == set(range(len(listed))) else listed


def _variables(names: list[Hashable], domains: Sequence[Sequence[int]]) -> Model:
    model, is_plain = Model(), all(domain[0] == 0 for domain in domains)
    model.add_variables(
        len(names),
        np.array(list(map(len, domains)), np.int64),
        names=None if names == list(range(len(names))) else names,
        label_names=None if is_plain else list(map(list, domains)),
    )
    return model


def _domain(cqm: Any, name: Hashable) -> Sequence[int]:
    kind = cqm.vartype(name).name
    if kind == "REAL":
        raise UnsupportedModelError(f"Variable {name!r} is real. Only binary, spin and integer variables have labels.")
    if kind == "SPIN":
        return SPINS
    values = range(math.ceil(cqm.lower_bound(name)), math.floor(cqm.upper_bound(name)) + 1)
    if len(values) > _MOST_VALUES:
        raise TooLargeError(
            f"Variable {name!r} has {len(values):,} values, and the limit is {_MOST_VALUES:,}. Bound it."
        )
    return values


def _require_small(n_entries: int, what: str) -> None:
    if n_entries > _LARGEST_TABLE:
        raise TooLargeError(f"{what} needs a table of more than {_LARGEST_TABLE:,} entries.")


def _add_constraint(
    model: Model, label: Hashable, comparison: Any, numbers: Mapping[Hashable, int], domains: Mapping[Hashable, Any]
) -> None:
    """Work in integers, where each float means its shortest decimal."""
    left, sense = comparison.lhs, comparison.sense.value
    terms = [((), left.offset), ((), -comparison.rhs), *(((name,), bias) for name, bias in left.iter_linear())]
    terms += [(pair, bias) for *pair, bias in left.iter_quadratic() if bias]
    exact = [Fraction(str(bias)) for bias in finite_array([bias for _, bias in terms], f"Constraint {label!r}")]
    scale = math.lcm(*(bias.denominator for bias in exact))
    whole = [(factors, int(bias * scale)) for (factors, _), bias in zip(terms, exact, strict=True)]
    place = {name: axis for axis, name in enumerate(left.variables)}
    values, scope = [np.array(domains[name], object) for name in place], [numbers[name] for name in place]
    constant = whole[0][1] + whole[1][1]
    if not left.is_soft() and all(len(set(factors)) < 2 for factors, _ in whole):
        weights = np.zeros((len(place), max(map(len, values), default=0)), object)
        for factors, bias in whole[2:]:
            axis = place[factors[0]]
            weights[axis, : len(values[axis])] += bias * values[axis] ** len(factors)
        model.add_constraint(
            scope, weights, -math.inf if sense == "<=" else -constant, math.inf if sense == ">=" else -constant
        )
        return
    _require_small(math.prod(map(len, values)), f"Constraint {label!r}, which is quadratic or soft,")
    axes, excess = np.ix_(*values), np.full(list(map(len, values)), constant, object)
    for factors, bias in whole[2:]:
        excess += math.prod([axes[place[name]] for name in factors], start=bias)
    violation = np.asarray(np.maximum((sense != ">=") * excess, (sense != "<=") * -excess) / scale, float)
    if left.is_soft():
        model.add_factor(scope, left.weight() * violation ** (2 if left.penalty() == "quadratic" else 1))
    else:
        model.add_factor(scope, np.where(violation > 0, np.inf, 0.0))


def to_dimod_polynomial(model: Model, vartype: str | None = None) -> Any:
    """Return a binary model with finite costs, of any arity, as a dimod `BinaryPolynomial`.

    `vartype` is as in `to_dimod`.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> model.add_factor(model.add_variables(3), [[[0, 0], [0, 0]], [[0, 0], [0, 5]]])
    >>> dict(pm.io.to_dimod_polynomial(model))
    {frozenset({0, 1, 2}): 5.0}
    """
    require_model(model)
    refuse_connectivity(model, "A polynomial")
    refuse_constraints(model, "A polynomial")
    dimod, graph = optional("dimod", "to_dimod_polynomial"), without_cutoff(model, "A polynomial").graph
    wanted, costs, names = chosen_vartype(model, vartype), finite_entries(graph, "A polynomial"), distinct_names(model)
    # Along each axis, a pair of costs becomes a constant and a slope: the Moebius or the Walsh-Hadamard transform.
    step = np.array([[1, 0], [-1, 1]] if wanted == "BINARY" else [[0.5, 0.5], [-0.5, 0.5]])
    (variables, start), biases = graph.scopes, {frozenset[Hashable](): float(graph.constant)}
    for arity in np.unique(np.diff(start)).tolist():
        which = np.flatnonzero(np.diff(start) == arity)
        tables = costs[graph.entry_start[which, None] + np.arange(2**arity)].reshape(-1, *[2] * arity)
        for _ in range(arity):
            tables = np.tensordot(tables, step, (1, 1))
        for (term, *used), bias in zip(np.argwhere(tables).tolist(), tables[tables != 0].tolist(), strict=True):
            scope = variables[start[which[term]] :][:arity].tolist()
            key = frozenset(names[variable] for variable, is_used in zip(scope, used, strict=True) if is_used)
            biases[key] = biases.get(key, 0.0) + bias
    unused = {frozenset([name]): 0.0 for name in set(names).difference(*biases)}
    return dimod.BinaryPolynomial({key: bias for key, bias in biases.items() if key or bias} | unused, wanted)


def to_dimod_cqm(model: Model) -> Any:
    """Return a pairwise model, with its constraints, as a dimod `ConstrainedQuadraticModel` over bits.

    A variable with two labels becomes one bit. Any other gets a bit ``(variable, label)`` for each label, with names
    where there are any, and exactly one of those is 1. Each forbidden entry becomes a constraint.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> model.add_constraint(model.add_variables(2), [0, 1], upper=1)
    >>> pm.io.to_dimod_cqm(model).check_feasible({0: 1, 1: 1})
    False
    """
    require_model(model)
    what = "A constrained quadratic model"
    refuse_connectivity(model, what)
    dimod, graph, names = optional("dimod", "to_dimod_cqm"), without_cutoff(model, what).graph, distinct_names(model)
    require_pairwise(graph, what, names)
    label_names, cqm = model.names.labels_by_variable(), dimod.ConstrainedQuadraticModel()
    own = [
        [name] if count == 2 else [(name, label) for label in label_names.get(variable, range(count))]
        for variable, (name, count) in enumerate(zip(names, graph.n_labels.tolist(), strict=True))
    ]
    bits = [bit for group in own for bit in group]
    if len(set(bits)) < len(bits):
        raise UnsupportedModelError(f"{what} names bits (variable, label), but a variable has such a name already.")

    # A label's indicator is its bit, or for label 0 of two, 1 less the other label's bit.
    negated = np.zeros(len(graph.unary), bool)
    negated[graph.label_start[:-1][graph.n_labels == 2]] = True
    bit = np.cumsum(~negated) - ~negated
    slopes = sparse.csr_array((1.0 - 2 * negated, (np.arange(len(bit)), bit)), (len(bit), len(bits)))
    sizes, (first, second) = np.diff(graph.entry_start)[graph.n_variables :], graph.pairs.ends.T
    rows, columns = np.divmod(ranges(np.zeros_like(sizes), sizes), graph.n_labels[second].repeat(sizes))
    pairs = np.array([rows + graph.label_start[first].repeat(sizes), columns + graph.label_start[second].repeat(sizes)])
    costs = np.append(graph.entries(), graph.constant)
    unary, pairwise, constant = np.split(np.where(costs < np.inf, costs, 0), [len(bit), len(costs) - 1])
    table = sparse.csr_array((pairwise, tuple(pairs)), (len(bit), len(bit)))
    quadratic, linear = (slopes.T @ table @ slopes).tocoo(), slopes.T @ (unary + (table + table.T) @ negated)
    offset = constant[0] + negated @ (unary + table @ negated)
    couplings = quadratic.row, quadratic.col, quadratic.data
    cqm.set_objective(dimod.BQM.from_numpy_vectors(linear, couplings, offset, "BINARY", variable_order=bits))

    def at_most(labels: np.ndarray, weights: np.ndarray, limit: int) -> None:
        terms = zip([bits[index] for index in bit[labels]], (weights * (1 - 2 * negated[labels])).tolist(), strict=True)
        cqm.add_constraint_from_iterable(terms, "<=", limit - int(weights @ negated[labels]))

    for group, count in zip(own, graph.n_labels, strict=True):
        if count != 2:
            cqm.add_discrete_from_iterable(group)
    forbidden = [*np.argwhere(graph.unary == np.inf), *pairs.T[costs[len(bit) : -1] == np.inf]]
    for labels in forbidden + [bit[:0]] * (graph.constant == math.inf):
        at_most(labels, np.ones_like(labels), len(labels) - 1)
    for constraint in model.constraints:
        if isinstance(constraint, Linear) and constraint.weights.dtype == object:
            raise UnsupportedModelError(
                f"{what} holds floats, and a constraint's weights need over 52 bits. Round them."
            )
        start, labels, weights, limits = constraint.rows(graph.label_start)
        for begin, end, limit in zip(start, start[1:], limits.tolist(), strict=False):
            if begin < end or limit < 0:
                at_most(labels[begin:end], weights[begin:end], limit)
    return cqm
