"""Models to and from networkx graphs."""

from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np

from polymrf.arrays import real_array
from polymrf.edges import weighted_edges
from polymrf.errors import InputError, UnsupportedModelError
from polymrf.io.binary import add_signed_edges, cut_form, require_pairwise
from polymrf.io.cutoffs import without_cutoff
from polymrf.io.extras import optional
from polymrf.io.named_tables import Term, from_terms, require_meaning
from polymrf.io.potentials import potentials_of
from polymrf.io.vertex_names import distinct_names
from polymrf.model import FactorGraph, Model, Potts
from polymrf.model.arguments import require_model
from polymrf.model.connectivity import refuse_connectivity
from polymrf.model.constraints import refuse_constraints

_TABLE_ATTRIBUTES = {"costs": "cost", "potentials": "potential"}
_MEANINGS = (*_TABLE_ATTRIBUTES, "signed", "maxcut")


def from_networkx(graph: Any, values: str, *, attribute: str | None = None) -> Model:
    """Return a model with one variable for each node, in the graph's order and under the node's name.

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
        With costs or potentials, the graph's own attribute of that name is a constant.

    Examples
    --------
    >>> from polymrf.io import from_networkx
    >>> import networkx as nx
    >>> model = from_networkx(nx.DiGraph([("a", "b", {"cost": [[0, 2], [1, 0]]})]), "costs")
    >>> model.energy([0, 1]), model.named([0, 1])
    (2.0, {'a': 0, 'b': 1})
    """
    require_meaning(values, _MEANINGS)
    if not hasattr(graph, "is_multigraph"):
        raise InputError(f"from_networkx takes a networkx graph, not {type(graph).__name__}.")
    if values in _TABLE_ATTRIBUTES:
        return _from_tables(graph, attribute or _TABLE_ATTRIBUTES[values], values == "potentials")
    return _from_weights(graph, attribute, values == "signed")


def _from_weights(graph: Any, attribute: str | None, signed: bool) -> Model:
    model = Model()
    model.add_variables(len(graph), names=graph)
    # As in networkx, a cut counts an edge with no weight as 1.
    default = None if attribute or signed else 1
    edges, weights = weighted_edges(graph, attribute or (None if signed else "weight"), signed, default)
    loops = edges[:, 0] == edges[:, 1]
    if signed:
        add_signed_edges(model, edges, weights)
    else:
        model.add_pairwise(edges[~loops], Potts(-weights[~loops]))
    return model


def _from_tables(graph: Any, attribute: str, potentials: bool) -> Model:
    terms: list[Term] = [((node,), data[attribute]) for node, data in graph.nodes(data=True) if attribute in data]
    for u, v, data in graph.edges(data=True):
        if attribute not in data:
            raise InputError(f"Edge {(u, v)!r} has no attribute {attribute!r}. Name the right one with attribute=.")
        table, rows = data[attribute], data.get("rows", u if graph.is_directed() else None)
        if rows is None:  # an undirected graph forgets the order in which an edge's ends were given
            table = real_array(table, f"The table on {(u, v)!r}")
            rows = u if np.array_equal(table, table.T) else None
        if rows not in (u, v):
            raise InputError(
                f"It is unclear which end of edge {(u, v)!r} the table's rows belong to. "
                "Use a DiGraph, or name that node in the edge's attribute 'rows'."
            )
        terms.append(((u, v) if rows == u else (v, u), table))
    if attribute in graph.graph:
        terms.append(((), graph.graph[attribute]))
    label_names = {node: names for node, names in graph.nodes(data="labels") if names is not None}
    return from_terms(list(graph), label_names, terms, potentials)


def to_networkx(model: Model, values: str) -> Any:
    """Return a pairwise model as an undirected graph that `from_networkx` reads back with the same `values`.

    Examples
    --------
    >>> from polymrf import Model, Potts
    >>> from polymrf.io import to_networkx
    >>> model = Model()
    >>> model.add_pairwise([model.add_variables(2, names="ab")], Potts(3))
    >>> list(to_networkx(model, "signed").edges(data="weight"))
    [('a', 'b', 3.0)]
    """
    require_meaning(values, _MEANINGS)
    require_model(model)
    refuse_connectivity(model, "A networkx graph")
    refuse_constraints(model, "A networkx graph")
    model = without_cutoff(model, "A networkx graph")
    names, network = distinct_names(model), optional("networkx", "to_networkx").Graph()
    network.add_nodes_from(names)
    if values in _TABLE_ATTRIBUTES:
        _add_tables(network, model, names, values)
    else:
        _add_weights(network, model.graph, names, values == "signed")
    return network


def _add_weights(network: Any, graph: FactorGraph, names: list[Hashable], signed: bool) -> None:
    form = cut_form(graph, "A weighted graph", signed)
    edges = zip(form.edges.tolist(), (form.weights if signed else -form.weights).tolist(), strict=True)
    network.add_weighted_edges_from((names[u], names[v], weight) for (u, v), weight in edges)
    if signed and form.offset > 0 and names:
        network.add_edge(names[0], names[0], weight=-form.offset)  # a negative loop is never satisfied
    elif form.offset:
        raise UnsupportedModelError(f"A weighted graph cannot hold the constant {form.offset}. Use 'costs'.")


def _add_tables(network: Any, model: Model, names: list[Hashable], values: str) -> None:
    graph, attribute = model.graph, _TABLE_ATTRIBUTES[values]
    require_pairwise(graph, "A graph", names)
    entries = np.append(graph.entries(), graph.constant)
    if values == "potentials":
        entries = potentials_of(entries, graph, "Use 'costs'.")
    tables = [entries[start:end] for start, end in pairwise(graph.entry_start.tolist())]
    network.add_nodes_from((name, {attribute: table}) for name, table in zip(names, tables, strict=False))
    for variable, labels in model.names.labels_by_variable().items():
        network.nodes[names[variable]]["labels"] = list(labels)
    for (u, v), table in zip(graph.pairs.ends.tolist(), tables[len(names) :], strict=True):
        network.add_edge(names[u], names[v], rows=names[u], **{attribute: table.reshape(graph.n_labels[u], -1)})
    network.graph[attribute] = float(entries[-1])
