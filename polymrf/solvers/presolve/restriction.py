"""The reduction that keeps some labels, and drops the variables left with one."""

import numpy as np

from polymrf.arrays import starts_of
from polymrf.evidence.steps import listed_terms, step
from polymrf.model import FactorGraph
from polymrf.model.subgraphs import FIXED, Relabelling, relabelled
from polymrf.solvers.core.reduction import Reduction
from polymrf.solvers.primal.local_search import improved


def entries_left(graph: FactorGraph, allowed: np.ndarray) -> float:
    """Count the entries of the terms that keep a choice, given these labels."""
    (variables, start), counts = graph.scopes, np.add.reduceat(allowed, graph.label_start[:-1], dtype=float)
    sizes = np.multiply.reduceat(counts[variables], start[:-1])
    return float(sizes[sizes > 1].sum())


def removes_share(graph: FactorGraph, allowed: np.ndarray, share: float) -> bool:
    return entries_left(graph, allowed) <= (1 - share) * graph.entry_start[-1]


def restricted(
    graph: FactorGraph, allowed: np.ndarray, name: str, divisor: int = 1, most_entries: float = np.inf
) -> Reduction | None:
    """Keep these labels, at least one a variable, unless that means writing out too many entries."""
    label_start, before = graph.label_start, starts_of(allowed)
    first, counts = before[label_start[:-1]], np.diff(before[label_start])
    free, intact = counts > 1, (counts == graph.n_labels) & (counts > 1)
    intact[graph.factors.scope] = False  # a factor may shrink to a pair
    survivors = np.flatnonzero(allowed) - np.repeat(label_start[:-1], counts)
    how = Relabelling(np.where(free, np.cumsum(free) - 1, FIXED), first, survivors, counts[free])
    if (built := relabelled(graph, how, intact, divisor, most_entries)) is None:
        return None
    target, offset = built

    def encode(labels: np.ndarray) -> np.ndarray:
        chosen = label_start[:-1] + labels
        kept = np.where(allowed[chosen], before[chosen] - first, 0)[free]
        return kept if allowed[chosen].all() else improved(target, kept)

    degree = int(np.bincount(graph.scopes[0]).max())  # so many terms can fall on one variable
    reduction = Reduction(
        name, target, offset, degree, encode, how.decode, step("restrict", allowed, *listed_terms(target)), divisor
    )
    return reduction if divisor == 1 else reduction.after(step("whole", divisor, True))
