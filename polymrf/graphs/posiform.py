"""A binary pairwise energy as a signed network, which both the edge signs and roof duality are read from."""

from typing import NamedTuple

import numpy as np

from polymrf.errors import UnsupportedModelError
from polymrf.kernels import kernel
from polymrf.kernels.arcs import edge_array
from polymrf.kernels.pairwise import pair_cost
from polymrf.model import FactorGraph
from polymrf.model.terms import Pairs, Tables
from polymrf.rounding import sum_error


class Posiform(NamedTuple):
    """The excess of an energy as a sum of nonnegative costs, which may be infinite.

    Edge e = (u, v) asks for ``x[v] == x[u] ^ flips[e]``, and pays ``penalty[e, x[u]]`` otherwise.
    """

    unary: np.ndarray  # (n, 2)
    edges: np.ndarray
    flips: np.ndarray
    penalty: np.ndarray  # (m, 2)


def is_binary_pairwise(graph: FactorGraph) -> bool:
    return graph.beyond_binary_pairwise() is None


def posiform(graph: FactorGraph, what: str, advice: str = "", moved: np.ndarray | None = None) -> Posiform:
    """Rewrite a graph, or say why `what` cannot take it. A one-label variable gains a forbidden second label.

    `moved`, if given, receives the (m, 2) costs that went from each pair to its first variable.
    """
    if cause := graph.beyond_binary_pairwise():
        raise UnsupportedModelError(f"{what} needs {cause}. {advice}".strip())
    edges, m = edge_array(graph.pairs.ends, graph.n_variables), graph.n_pairs
    form = Posiform(np.empty((graph.n_variables, 2)), edges, np.empty(m, np.bool_), np.empty((m, 2)))
    _rewrite(
        graph.label_start, graph.unary, graph.pairs, graph.tables, form, np.empty((0, 2)) if moved is None else moved
    )
    return form


def is_submodular(graph: FactorGraph) -> bool:
    """Whether no edge of the posiform would pay for agreement, in a pairwise graph with two labels a variable."""
    return _none_flips(graph.pairs, graph.tables)


@kernel(allocates=False)
def _none_flips(pairs: Pairs, tables: Tables) -> bool:
    for edge in range(len(pairs.kind)):
        _, _, flip, penalties = _split_pair(pairs, tables, edge, 1, 1)
        if flip and penalties[0] + penalties[1] > 0:
            return False
    return True


@kernel(allocates=False, inline=True)
def _split_pair(pairs: Pairs, tables: Tables, edge: int, a: int, b: int) -> tuple[tuple, tuple, bool, tuple]:
    """Split a pair whose variables' last labels are `a` and `b`."""
    kind, weight, cap, start = pairs.kind[edge], pairs.weight[edge], pairs.cap[edge], tables.start[pairs.table[edge]]
    return split_table(
        pair_cost(kind, weight, cap, tables.values, start, b + 1, 0, 0),
        pair_cost(kind, weight, cap, tables.values, start, b + 1, 0, b),
        pair_cost(kind, weight, cap, tables.values, start, b + 1, a, 0),
        pair_cost(kind, weight, cap, tables.values, start, b + 1, a, b),
    )


@kernel(allocates=False, inline=True)
def _lowered(first: float, second: float) -> tuple[float, float, float]:
    """Return the lesser of two costs, and what each has beyond it."""
    least = min(first, second)
    return (least, first - least, second - least) if least < np.inf else (least, 0.0, 0.0)


@kernel(allocates=False, inline=True)
def split_table(t00: float, t01: float, t10: float, t11: float) -> tuple[tuple, tuple, bool, tuple]:
    """Split a table, less its least entry, into costs by row and by column, a flip and two penalties.

    Every part is nonnegative, so each entry is reproduced to a few roundings of its own size.
    """
    noise = sum_error(1, abs(t00) + abs(t01) + abs(t10) + abs(t11))
    row0, t00, t01 = _lowered(t00, t01)
    row1, t10, t11 = _lowered(t10, t11)
    _, row0, row1 = _lowered(row0, row1)
    if row0 == np.inf:  # a forbidden row couples nothing
        t00, t01 = t10, t11
    elif row1 == np.inf:
        t10, t11 = t00, t01
    column0, t00, t10 = _lowered(t00, t10)
    column1, t01, t11 = _lowered(t01, t11)
    # Every row and column now has a zero, so one diagonal is zero.
    flip = t00 + t11 > 0
    first, second = t00 + t01, t10 + t11
    # A sum of unary costs keeps a trace of rounding. The second test stops a large constant from hiding a coupling.
    if first + second <= noise < np.inf and first + second < 1e-9 * (row0 + row1 + column0 + column1):
        # The trace may be all of a cheap row's entry, so it moves to the column and the dear row takes the error.
        if row0 + row1 > column0 + column1:
            trace, on_zero = (second, not flip) if row0 > row1 else (first, flip)
            row0, row1 = max(row0 - trace, 0.0), max(row1 - trace, 0.0)
            column0, column1 = column0 + trace * on_zero, column1 + trace * (not on_zero)
        first = second = 0.0
    return (row0, row1), (column0, column1), flip, (first, second)


@kernel(allocates=False)
def _rewrite(
    label_start: np.ndarray, unary: np.ndarray, pairs: Pairs, tables: Tables, form: Posiform, moved: np.ndarray
) -> None:
    for variable in range(len(form.unary)):
        start, last = label_start[variable], label_start[variable + 1] - 1
        _, form.unary[variable, 0], form.unary[variable, 1] = _lowered(unary[start], unary[last])
        if start == last:
            form.unary[variable, 1] = np.inf
    for edge in range(len(form.edges)):
        u, v = form.edges[edge, 0], form.edges[edge, 1]
        a, b = label_start[u + 1] - label_start[u] - 1, label_start[v + 1] - label_start[v] - 1
        rows, columns, form.flips[edge], penalties = _split_pair(pairs, tables, edge, a, b)
        for label in range(2):
            form.unary[u, label] += rows[label]
            form.unary[v, label] += columns[label]
            form.penalty[edge, label] = penalties[label]
            if len(moved):
                moved[edge, label] = rows[label]
