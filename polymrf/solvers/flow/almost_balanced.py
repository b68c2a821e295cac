"""Almost balanced and pasted models (Weller, Rowland and Sontag 2016), exactly, by conditioning and maximum flow."""

from __future__ import annotations

from itertools import pairwise, product, starmap
from operator import getitem
from typing import NamedTuple

import numpy as np

from polymrf.errors import UnsupportedModelError
from polymrf.evidence import Argument
from polymrf.graphs import Piece, pasting
from polymrf.graphs.posiform import Posiform, posiform, split_table
from polymrf.graphs.signed import signs_of
from polymrf.graphs.splitting import SMALL
from polymrf.kernels.buckets import bucket_order
from polymrf.model import Model
from polymrf.model.constraints import refuse_constraints
from polymrf.rounding import lowered
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.result import Result
from polymrf.solvers.core.run import Run
from polymrf.solvers.flow.roof import find_roof

_MOST_EXACT_SUM = 2**51  # sums of whole costs below this are not rounded
_ROUNDINGS_A_PIECE = 6
_MOST_SHOWN = 12  # variables in a message

_Best = dict[tuple[int, ...], np.ndarray]  # a piece's best labels, for each feasible labelling of its shared vertices


class _Solved(NamedTuple):
    vertices: np.ndarray
    shared: np.ndarray  # the vertices that earlier pieces have too
    labels: _Best


def solve_almost_balanced(model: Model, time_limit: float | None = None, *, tolerance: float | None = None) -> Result:
    """Minimise an almost balanced model, or one that `polymrf.graphs.pasting` decomposes, with no LP.

    Fixing a piece's special vertex leaves a balanced model, which one maximum flow solves. That makes two flows for
    an almost balanced model, and at most eight for each piece of a pasted one. A triangle needs none.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> result = pm.tightness.solve_almost_balanced(model)
    >>> result.status, result.energy
    ('optimal', 1.0)
    """
    with Call(model, searching=True, tolerance=tolerance, time_limit=time_limit) as call:
        refuse_constraints(model, "The solver for almost balanced models")
        run = call.run
        form = posiform(model.graph, "The solver for almost balanced models", "Use polymrf.solve.")
        found = pasting(signs_of(form), time_limit=run.remaining)
        if found.obstacle is not None:
            shown = ", ".join(map(str, found.obstacle[:_MOST_SHOWN])) + ", ..." * (len(found.obstacle) > _MOST_SHOWN)
            raise UnsupportedModelError(
                f"The model is not pasted from almost balanced pieces: see variables {shown}. Use polymrf.solve."
            )
        if not run.should_stop() and found.pieces is not None:
            _eliminate(form, found.pieces, run)
            run.record()
        return call.result()


def _eliminate(form: Posiform, pieces: list[Piece], run: Run) -> None:
    """Replace each piece, last first, by a table of lower bounds on the vertices that it shares."""
    home, couplings = _homes(form, pieces)
    unary, solved = form.unary, []
    exact = run.graph.integral and run.graph.extremes.spread.sum() < _MOST_EXACT_SUM
    bound = float(unary[home < 0].min(axis=1).sum())
    for number, piece in reversed(list(enumerate(pieces))):
        vertices = np.array(sorted(piece.vertices), np.int64)
        places = (home[vertices] < number).nonzero()[0]
        shared = vertices[places]
        edges, flips, penalty = map(np.concatenate, zip(*couplings[number], strict=True))
        local = Posiform(unary[vertices], vertices.searchsorted(edges), flips, penalty)
        local.unary[places] = 0.0  # an earlier piece pays these
        if piece.reason == SMALL:
            table, labels = _enumerate(local, places.tolist())
        else:
            table, labels = _condition(local, vertices, places.tolist(), piece, run, exact)
        table = np.ceil(table) if exact else table
        bound += float(table.min())
        if run.exhausted() or bound == np.inf:
            run.offer_bound(np.inf if bound == np.inf and not run.stopped_by else 0.0, "flow", Argument.SEARCH)
            return
        solved.append(_Solved(vertices, shared, labels))
        if len(shared) == 1:
            unary[shared] += table - table.min()
        elif len(shared) == 2:
            rows, columns, flip, penalties = split_table(*table.ravel().tolist())
            unary[shared] += rows, columns
            couplings[home[shared].max()].append(([shared], [flip], [penalties]))
    # Every sum on the way is of nonnegative numbers, and no cost goes through more of them than this.
    roundings = 0 if exact else _ROUNDINGS_A_PIECE * len(pieces) + len(form.edges) + len(unary)
    best = unary.argmin(axis=1)
    for step in reversed(solved):
        best[step.vertices] = step.labels[tuple(best[step.shared].tolist())]
    run.offer_labels(best)
    run.offer_bound(lowered(bound, roundings), "flow", Argument.COMPLETE_SEARCH)


def _homes(form: Posiform, pieces: list[Piece]) -> tuple[np.ndarray, list[list[tuple]]]:
    """Return the first piece with each vertex, or -1, and for each piece a list that holds its own edges.

    An entry of that list is (edges, flips, penalty). An edge belongs to the later of its ends' first pieces.
    """
    home = np.full(len(form.unary), -1)
    for number, piece in reversed(list(enumerate(pieces))):
        home[piece.vertices] = number
    coupled = np.flatnonzero(form.penalty.any(axis=1))
    order, starts = bucket_order(home[form.edges[coupled]].max(axis=1, initial=-1), len(pieces))
    edges, flips, penalty = (column[coupled[order]] for column in (form.edges, form.flips, form.penalty))
    return home, [[(edges[own], flips[own], penalty[own])] for own in starmap(slice, pairwise(starts.tolist()))]


def _enumerate(form: Posiform, shared: list[int]) -> tuple[np.ndarray, _Best]:
    """Return a small piece's least cost and its best labels, for each labelling of the shared vertices."""
    unary, edges = form.unary.tolist(), list(zip(*(column.tolist() for column in form[1:]), strict=True))
    table, best = np.full((2,) * len(shared), np.inf), {}
    for labels in product((0, 1), repeat=len(unary)):
        cost = sum(map(getitem, unary, labels))
        for (u, v), flip, penalty in edges:
            if labels[v] != labels[u] ^ flip:
                cost += penalty[labels[u]]
        key = tuple(labels[place] for place in shared)
        if cost < table[key]:
            table[key], best[key] = cost, np.array(labels)
    return table, best


def _condition(
    form: Posiform, vertices: np.ndarray, shared: list[int], piece: Piece, run: Run, exact: bool
) -> tuple[np.ndarray, _Best]:
    """`_enumerate` for an almost balanced piece: one flow for each labelling of the shared and special vertices."""
    fixed = list(shared)
    if piece.special is not None and piece.special not in vertices[shared]:
        fixed.append(int(vertices.searchsorted(piece.special)))
    # Only rounding can give a received table the wrong sign, and dropping a penalty keeps the bound valid.
    flipped, free = np.zeros(len(vertices), bool), np.ones(len(vertices), bool)
    flipped[vertices.searchsorted(piece.flips or [])], free[fixed] = True, False
    tails, heads = form.edges.T
    form.penalty[(flipped[tails] ^ flipped[heads] != form.flips) & free[tails] & free[heads]] = 0.0
    table, best = np.full((2,) * len(shared), np.inf), {}
    for values in product((0, 1), repeat=len(fixed)):
        unary, key = form.unary.copy(), values[: len(shared)]
        unary[fixed, [1 - value for value in values]] = np.inf
        roof = find_roof(form._replace(unary=unary), run, exact)
        if roof.labels is not None and roof.bound < table[key]:
            table[key], best[key] = roof.bound, roof.labels
    return table, best
