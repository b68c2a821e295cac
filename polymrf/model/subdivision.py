"""Connected subgraphs whose edges count too, as connected sets of a graph with a vertex in the middle of each edge."""

import numpy as np

from polymrf.model.model import Model


def subgraph_model(
    node_costs: np.ndarray, ends: np.ndarray, edge_costs: np.ndarray | None, roots: np.ndarray, allow_empty: bool = True
) -> Model:
    """Return a model whose label 1 chooses a connected subgraph, given (n, 2) costs of leaving out and taking a node.

    With `edge_costs`, variable n + e chooses edge e. An edge that lacks an end is a leaf of the subdivided graph, so
    a labelling can drop it. Where that would not pay by itself, each missing end has a penalty that makes it pay.
    """
    model = Model()
    nodes = model.add_variables(len(node_costs))
    model.add_unary(nodes, node_costs)
    if edge_costs is None:
        model.require_connected(nodes, ends, roots=roots, allow_empty=allow_empty)
        return model
    edges = model.add_variables(len(ends))
    model.add_unary(edges, np.column_stack([np.zeros(len(ends)), edge_costs]))
    halves = np.column_stack([ends.ravel(), np.repeat(edges, 2)])
    penalty = np.maximum(-2 * edge_costs, 0.0)
    if not (allow_empty or len(roots)) and (cheapest := np.diff(node_costs).min(initial=np.inf)) >= 0:
        penalty[edge_costs <= cheapest] += cheapest or 1.0  # an edge by itself must not pass for a nonempty subgraph
    tables = np.zeros((2 * np.count_nonzero(penalty), 2, 2))
    tables[:, 0, 1] = np.repeat(penalty[penalty > 0], 2)
    if len(tables):
        model.add_pairwise(halves[np.repeat(penalty > 0, 2)], tables)
    model.require_connected(np.append(nodes, edges), halves, roots=roots, allow_empty=allow_empty)
    return model
