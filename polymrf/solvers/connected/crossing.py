"""The best of several connected sets, piece by piece, as a small problem of the same kind."""

from dataclasses import replace

import numpy as np

from polymrf.model import Model
from polymrf.model.connectivity import pieces
from polymrf.solvers.connected.network import Network


def crossing(network: Network, root: int, sets: list[np.ndarray]) -> tuple[Model, np.ndarray]:
    """Return a model with a variable for each stretch that the same sets share, and each vertex's variable or -1."""
    holders = np.column_stack(sets) @ (1 << np.arange(len(sets)))
    kind = 2 * holders + (network.prize > 0)
    alike = network.edges[kind[network.edges[:, 0]] == kind[network.edges[:, 1]]]
    group = np.where(holders > 0, pieces(alike, holders > 0), -1)
    small, model = replace(network, vertex_of=np.arange(network.size)).merged(group), Model()
    variables, tables = model.add_variables(small.size), np.zeros((len(small.edges), 2, 2))
    tables[:, 1, 0], tables[:, 0, 1] = small.boundary[::2], small.boundary[1::2]
    model.add_unary(variables, np.column_stack([small.prize, small.cost]))
    model.add_pairwise(small.edges, tables)
    model.require_connected(variables, small.edges, roots=[small.vertex_of[root]])
    return model, small.vertex_of
