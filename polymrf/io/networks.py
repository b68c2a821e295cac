"""Models to and from networkx graphs, and from pgmpy's networks."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from polymrf.arrays import finite_array, real_array
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.io.binary import add_signed_edges, cut_form
from polymrf.io.extras import distinct_names, optional
from polymrf.io.potentials import potentials_of
from polymrf.model import Model, Potts
from polymrf.model.connectivity import refuse_connectivity
from polymrf.model.costs import cost_array

_TABLE_ATTRIBUTES = {"costs": "cost", "potentials": "potential"}
_MEANINGS = (*_TABLE_ATTRIBUTES, "signed", "maxcut")


def from_networkx(graph: Any, values: str, *, attribute: str | None = None) -> Model:
    """Return a model with one variable for each node, under the node's name.

    Parameters
    ----------
    graph : networkx graph
        Of any kind. Parallel and opposed edges add up.
    values : {"costs", "potentials", "signed", "maxcut"}
        What the attribute holds. Costs and potentials are a vector on a node and a table on an edge. A table's
        rows belong to the tail of a directed edge; an undirected edge whose table is not symmetric names that
        node in its ``rows`` attribute. A node's ``labels`` attribute names its labels. With "signed", an
        unsatisfied edge costs its absolute weight, and positive attracts. With "maxcut", the energy is minus the cut.
    attribute : str, optional
        By default ``cost``, ``potential`` or ``weight``; for "signed", ``sign`` where no edge has a weight.
        The graph's own attribute of that name is a constant.

    Examples
    --------
    >>> import networkx as nx
    >>> model = from_networkx(nx.DiGraph([("a", "b", {"cost": [[0, 2], [1, 0]]})]), "costs")
    >>> model.energy([0, 1]), model.named([0, 1])
    (2.0, {'a': 0, 'b': 1})
    """
    _require_meaning(values, _MEANINGS)
    if not hasattr(graph, "is_multigraph"):
        raise InputError(f"from_networkx takes a networkx graph, not {type(graph).__name__}.")
    if values in _TABLE_ATTRIBUTES:
        return _from_tables(graph, attribute or _TABLE_ATTRIBUTES[values], values == "potentials")
    model = Model()
    model.add_variables(len(graph), names=graph)
    rows = list(graph.edges(data=True))
    edges = np.array([(model.names.numbers[u], model.names.numbers[v]) for u, v, _ in rows], np.int64).reshape(-1, 2)
    if attribute is None and values == "signed":
        attribute = _sign_attribute({name for _, _, data in rows for name in data})
    # As in networkx, a cut counts an edge with no weight as 1.
    given = [data.get(attribute or "weight", None if attribute else 1) for _, _, data in rows]
    for (u, v, _), weight in zip(rows, given, strict=True):
        if weight is None or isinstance(weight, bool | np.bool_) or np.ndim(weight):
            raise InputError(f"Edge {(u, v)!r} needs a number as its {attribute or 'weight'!r}, not {weight!r}.")
    weights, loops = finite_array(given, "The edges' weights"), edges[:, 0] == edges[:, 1]
    if values == "signed":
        add_signed_edges(model, edges, weights)
    else:
        model.add_pairwise(edges[~loops], Potts(-weights[~loops]))
    return model


def _require_meaning(values: str, known: Sequence[str]) -> None:
    if values not in known:
        raise InputError(f"values must be one of {', '.join(map(repr, known))}, not {values!r}.")


def _sign_attribute(present: set[Hashable]) -> str:
    if {"sign", "weight"} <= present:
        raise InputError("The edges have both 'sign' and 'weight'. Name the signed one with attribute=.")
    return "sign" if "sign" in present else "weight"


def _from_tables(graph: Any, attribute: str, potentials: bool) -> Model:
    terms: list[tuple[Any, Any]] = [
        ((node,), data[attribute]) for node, data in graph.nodes(data=True) if attribute in data
    ]
    for u, v, data in graph.edges(data=True):
        if attribute not in data:
            raise InputError(f"Edge {(u, v)!r} has no attribute {attribute!r}. Name the right one with attribute=.")
        table = real_array(data[attribute], f"The table on {(u, v)!r}")
        # An undirected graph forgets the order in which an edge's ends were given.
        rows = data.get("rows", u if graph.is_directed() or np.array_equal(table, table.T) else None)
        if rows not in (u, v):
            raise InputError(
                f"It is unclear which end of edge {(u, v)!r} the table's rows belong to. "
                "Use a DiGraph, or name that node in the edge's attribute 'rows'."
            )
        terms.append(((u, v) if rows == u else (v, u), table))
    if attribute in graph.graph:
        terms.append(((), graph.graph[attribute]))
    label_names = {node: names for node, names in graph.nodes(data="labels") if names is not None}
    return _from_terms(list(graph), label_names, terms, potentials)


def _from_terms(
    variables: list[Hashable], label_names: dict[Hashable, Any], terms: list[tuple[Any, Any]], potentials: bool
) -> Model:
    """Build a model from (scope, table) pairs, whose shapes tell the label counts."""
    for variable, names in label_names.items():
        if isinstance(names, str) or not hasattr(names, "__len__"):
            raise InputError(f"The labels of {variable!r} must be a list of names, not {names!r}.")
    n_labels, tables = {variable: len(names) for variable, names in label_names.items()}, [np.zeros(0)]
    for scope, given in terms:
        name = f"The table on {scope!r}"
        table = _costs_of_potentials(given, name) if potentials else cost_array(given, name)
        if table.ndim != len(scope) or len(set(scope)) < len(scope):
            raise InputError(f"{name} has shape {table.shape}, and needs one axis for each of its distinct variables.")
        for variable, side in zip(scope, table.shape, strict=True):
            if n_labels.setdefault(variable, side) != side:
                raise InputError(f"{name} has shape {table.shape}, but {variable!r} has {n_labels[variable]} labels.")
        tables.append(table.ravel())
    for variable in variables:
        if variable not in n_labels:
            raise InputError(f"{variable!r} has no table and no list of labels, so its number of labels is unknown.")
    spelled = [list(label_names.get(name, range(n_labels[name]))) for name in variables] if label_names else None
    model = Model()
    model.add_variables(len(variables), [n_labels[name] for name in variables], names=variables, label_names=spelled)
    scopes = [model.names.numbers[variable] for scope, _ in terms for variable in scope]
    model.add_tables([len(scope) for scope, _ in terms], scopes, np.concatenate(tables))
    return model


def _costs_of_potentials(values: Any, name: str) -> np.ndarray:
    potentials = real_array(values, name)
    if (potentials < 0).any() or np.isinf(potentials).any():
        raise InputError(f"{name} has a negative or infinite entry, so it cannot hold potentials.")
    with np.errstate(divide="ignore"):
        return 0.0 - np.log(potentials)


def to_networkx(model: Model, values: str) -> Any:
    """Return a pairwise model as an undirected graph that `from_networkx` reads back with the same `values`.

    Examples
    --------
    >>> model = Model()
    >>> model.add_pairwise([model.add_variables(2, names="ab")], Potts(3))
    >>> list(to_networkx(model, "signed").edges(data="weight"))
    [('a', 'b', 3.0)]
    """
    _require_meaning(values, _MEANINGS)
    refuse_connectivity(model, "A networkx graph")
    graph, names, network = model.graph, distinct_names(model), optional("networkx", "to_networkx").Graph()
    network.add_nodes_from(names)
    ends = [(names[u], names[v]) for u, v in graph.pairs.ends.tolist()]
    if values not in _TABLE_ATTRIBUTES:
        form = cut_form(graph, "A weighted graph", signed=values == "signed")
        weights = form.weights if values == "signed" else -form.weights
        network.add_weighted_edges_from((*pair, weight) for pair, weight in zip(ends, weights.tolist(), strict=True))
        if values == "signed" and form.offset > 0 and names:
            network.add_edge(names[0], names[0], weight=-form.offset)  # a negative loop is never satisfied
        elif form.offset:
            raise UnsupportedModelError(f"A weighted graph cannot hold the constant {form.offset}. Use 'costs'.")
        return network
    if graph.n_factors:
        scope = tuple(names[variable] for variable in graph.factors.scope[: graph.factors.start[1]])
        raise UnsupportedModelError(f"A graph holds only pairwise terms, but there is a factor on {scope}.")
    attribute, entries = _TABLE_ATTRIBUTES[values], np.append(graph.entries(), graph.constant)
    if values == "potentials":
        entries = potentials_of(entries, graph, "Use 'costs'.")
    tables = np.split(entries, graph.entry_start[1:])
    network.add_nodes_from((name, {attribute: table}) for name, table in zip(names, tables, strict=False))
    for variable, labels in model.names.labels_by_variable().items():
        network.nodes[names[variable]]["labels"] = list(labels)
    for pair, table, shape in zip(ends, tables[len(names) :], graph.n_labels[graph.pairs.ends], strict=False):
        network.add_edge(*pair, rows=pair[0], **{attribute: table.reshape(shape)})
    network.graph[attribute] = float(entries[-1])
    return network


def from_pgmpy(network: Any, values: str) -> Model:
    """Return a discrete pgmpy Markov network, factor graph or Bayesian network as a model, with its names.

    `values` says what the factors hold: "potentials", as is usual in pgmpy, or "costs".

    Examples
    --------
    >>> from types import SimpleNamespace as Like
    >>> factor = Like(variables=["sky"], state_names={"sky": ["grey", "blue"]}, values=[0.5, 1.0])
    >>> model = from_pgmpy(Like(factors=[factor], nodes=["sky"]), "potentials")
    >>> model.energy([1]), model.named([1])
    (0.0, {'sky': 'blue'})
    """
    _require_meaning(values, list(_TABLE_ATTRIBUTES))
    factors = getattr(network, "cpds", getattr(network, "factors", None))
    if factors is None or not all(hasattr(factor, "state_names") for factor in factors):
        raise InputError(f"from_pgmpy takes a network with discrete factors, not {type(network).__name__}.")
    label_names: dict[Hashable, list[Hashable]] = {}
    terms = []
    for factor in factors:
        table = np.asarray(factor.values)
        for axis, variable in enumerate(factor.variables):
            states = list(factor.state_names[variable])
            known = label_names.setdefault(variable, states)
            if set(states) != set(known):
                raise InputError(f"The factors disagree on the states of {variable!r}: {known} and {states}.")
            if states != known:
                table = table.take([states.index(state) for state in known], axis)
        terms.append((tuple(factor.variables), table))
    if hasattr(network, "cpds") and (lacking := set(network.nodes) - {factor.variable for factor in factors}):
        raise InputError(f"{lacking.pop()!r} has no conditional distribution.")
    # A factor graph has its factors as nodes too.
    nodes = [node for node in network.nodes if not hasattr(node, "state_names")]
    return _from_terms(list(dict.fromkeys([*nodes, *label_names])), label_names, terms, values == "potentials")
