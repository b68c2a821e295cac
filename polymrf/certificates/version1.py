"""Files of version 1, which speak of the merged costs in `model.graph`. Their multipliers make a short derivation."""

import hashlib
import math
from typing import Any

import numpy as np

from polymrf.certificates.container import Reader, Record
from polymrf.certificates.rules.layout import require_below
from polymrf.certificates.statement import Statement, look_up
from polymrf.model import Model

# The arrays of each kind of certificate, in the file's order.
_ARRAYS = {
    "none": {"labels": "i8"},
    "local": {"labels": "i8", "moved": "f8"},
    "tables": {"labels": "i8", "moved": "f8", "cycle_multipliers": "f8"}
    | dict.fromkeys(["cluster_sizes", "cluster_variables", "parents", "children"], "i8")
    | dict.fromkeys(["cycle_sizes", "step_variables", "step_tables"], "i8")
    | dict.fromkeys(["step_crosses", "sides"], "u1"),
}


def merged_statement(model: Model) -> Statement:
    graph, digest = model.graph, hashlib.sha256()
    parts = [model.n_variables, graph.n_labels, graph.constant, graph.unary]
    parts += [*graph.pairs, *graph.factors, *graph.tables]
    for needed in model.connectivity:
        parts += [needed.variables, needed.edges, needed.labels, needed.roots, needed.allow_empty]
    for part in parts:
        array = np.asarray(part)
        array = np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8").ravel()
        digest.update(array.size.to_bytes(8, "little"))
        digest.update(array.data)
    costs = graph.n_labels, graph.unary, graph.pairs, graph.factors, graph.tables, np.array([graph.constant])
    return Statement(*costs, (), np.array([model.cutoff]), digest.hexdigest(), [])


def read_steps(reader: Reader, header: dict[str, Any], model: Model) -> tuple[np.ndarray, list[Record]]:
    """Return the labelling and the derivation."""
    arrays = [reader.array(name, code, header["lengths"][name]) for name, code in _ARRAYS[header["kind"]].items()]
    steps: list[Record] = [("local", (arrays[1], 1.0, ()))] if header["kind"] == "local" else []
    if header["kind"] == "tables":
        _, moved, multipliers, sizes, clusters, parents, children, *walks, crosses, sides = arrays
        require_below(np.append(crosses, sides), 2, "step_crosses or sides")
        steps = [("write", ()), ("extend", (sizes, clusters)), ("move", (parents, children, moved))]
        steps.append(("cycles", (multipliers, *walks, crosses == 1, sides == 1)))
    steps.append(("stop", ()))
    if header["bound"] is None:
        steps = [("ray", ()), *steps, *steps]
    return arrays[0], [*[("whole", (1, False))] * model.graph.integral, ("consistent", ()), *steps]


def merged_energy(model: Model, labels: np.ndarray) -> float:
    """Return the float nearest to the exact sum of a labelling's merged costs."""
    if model.energy(labels) == math.inf:
        return math.inf
    graph, lifted = model.graph, model.lifted(labels)
    costs = np.empty(graph.n_pairs + graph.n_factors)
    look_up(graph.n_labels, graph.pairs, graph.factors, graph.tables, lifted, costs)
    return math.fsum(np.concatenate([[graph.constant], graph.unary[graph.label_start[:-1] + lifted], costs]).data)
