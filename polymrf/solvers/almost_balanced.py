"""The exact optimum of almost balanced and pasted models, by conditioning and maximum flow."""

from itertools import product
from typing import NamedTuple

import numpy as np

from polymrf.errors import UnsupportedModelError
from polymrf.graphs import Piece, pasting
from polymrf.graphs.posiform import Posiform, posiform, split_table
from polymrf.graphs.signed import signs_of
from polymrf.graphs.splitting import SMALL
from polymrf.kernels.sums import EPSILON
from polymrf.model import Model
from polymrf.solvers.result import Result
from polymrf.solvers.roof import find_roof
from polymrf.solvers.tracker import Tracker


class _Solved(NamedTuple):
    vertices: np.ndarray
    shared: np.ndarray  # the vertices that earlier pieces have too
    labels: dict[tuple[int, ...], np.ndarray]  # the best for each feasible labelling of those


def solve_almost_balanced(model: Model, time_limit: float | None = None, *, tolerance: float = 1e-8) -> Result:
    """Minimise an almost balanced model, or one that `polymrf.graphs.pasting` decomposes, with no LP.

    Fixing a piece's special vertex leaves a balanced model, which one maximum flow solves. That makes two flows for
    an almost balanced model, and at most eight for each piece of a pasted one.

    Examples
    --------
    >>> model = Model()
    >>> x = model.add_variables(3)
    >>> model.add_pairwise([[0, 1], [1, 2], [0, 2]], [[1, 0], [0, 1]])
    >>> result = solve_almost_balanced(model)
    >>> result.status, result.energy
    ('optimal', 1.0)
    """
    with Tracker(model, tolerance=tolerance, searching=True, time_limit=time_limit) as tracker:
        form = posiform(model.graph, "The solver for almost balanced models", "Use polymrf.solve.")
        found = pasting(signs_of(form), time_limit=tracker.remaining)
        if found.obstacle is not None:
            shown = ", ".join(map(str, found.obstacle[:12])) + ", ..." * (len(found.obstacle) > 12)
            raise UnsupportedModelError(
                f"The model is not pasted from almost balanced pieces: see variables {shown}. Use polymrf.solve."
            )
        if not tracker.should_stop() and found.pieces is not None:
            _eliminate(form, found.pieces, tracker)
            tracker.record()
        return tracker.result()


def _eliminate(form: Posiform, pieces: list[Piece], tracker: Tracker) -> None:
    """Replace each piece, last first, by a table of lower bounds on the vertices that it shares."""
    home = np.full(len(form.unary), -1)  # the first piece with each vertex; a pair's is the later of its two
    for number, piece in reversed(list(enumerate(pieces))):
        home[piece.vertices] = number
    coupled = np.flatnonzero(form.penalty.any(axis=1))
    owner = home[form.edges[coupled]].max(axis=1, initial=-1)
    own_edges = np.split(coupled[np.argsort(owner)], np.cumsum(np.bincount(owner, minlength=len(pieces))))
    received: list[list[tuple]] = [[] for _ in pieces]
    unary, solved = form.unary, []
    exact = tracker.graph.integral and tracker.graph.extremes.spread.sum() < 2**51  # then no sum is rounded
    bound = float(unary[home < 0].min(axis=1).sum())
    for number, piece in reversed(list(enumerate(pieces))):
        vertices = np.sort(np.array(piece.vertices, np.int64))
        shared = vertices[home[vertices] < number]
        edges, flips, penalty = (
            np.concatenate([column[own_edges[number]], *([row[place]] for row in received[number])])
            for place, column in enumerate(form[1:])
        )
        local = Posiform(unary[vertices], np.searchsorted(vertices, edges), flips, penalty)
        table, labels = _condition(local, vertices, shared, piece, tracker, exact)
        table = np.ceil(table) if exact else table
        bound += float(table.min())
        if tracker.exhausted() or bound == np.inf:
            tracker.offer_bound(np.inf if bound == np.inf and not tracker.stopped_by else 0.0, "flow", source="search")
            return
        solved.append(_Solved(vertices, shared, labels))
        if len(shared) == 1:
            unary[shared] += table - table.min()
        elif len(shared) == 2:
            rows, columns, flip, penalties = split_table(*table.ravel())
            unary[shared] += rows, columns
            received[home[shared].max()].append((shared, flip, penalties))
    # Every sum on the way is of nonnegative numbers, and no cost goes through more of them than this.
    roundings = 0 if exact else 6 * len(pieces) + len(form.edges) + len(unary)
    tracker.offer_bound(bound * (1 - roundings * EPSILON), "flow", source="search")
    best = unary.argmin(axis=1)
    for step in reversed(solved):
        best[step.vertices] = step.labels[tuple(best[step.shared].tolist())]
    tracker.offer_labels(best)


def _condition(
    form: Posiform, vertices: np.ndarray, shared: np.ndarray, piece: Piece, tracker: Tracker, exact: bool
) -> tuple[np.ndarray, dict[tuple[int, ...], np.ndarray]]:
    """Return a piece's least cost and its best labels, for each labelling of the shared vertices."""
    fixed = np.searchsorted(vertices, shared).tolist()
    form.unary[fixed] = 0.0  # an earlier piece pays these
    if piece.reason == SMALL:
        fixed += [place for place in range(len(vertices)) if place not in fixed][1:]
    else:
        if piece.special is not None and piece.special not in shared:
            fixed.append(np.searchsorted(vertices, piece.special))
        # Only rounding can give a received table the wrong sign, and dropping a penalty keeps the bound valid.
        flipped = np.isin(vertices, piece.flips or [])[form.edges]
        wrong = (flipped[:, 0] ^ flipped[:, 1] != form.flips) & ~np.isin(form.edges, fixed).any(axis=1)
        form.penalty[wrong] = 0.0
    table, labels = np.full((2,) * len(shared), np.inf), {}
    for values in product((0, 1), repeat=len(fixed)):
        unary, key = form.unary.copy(), values[: len(shared)]
        unary[fixed, [1 - value for value in values]] = np.inf
        roof = find_roof(form._replace(unary=unary), tracker, exact)
        if roof.labels is not None and roof.bound < table[key]:
            table[key], labels[key] = roof.bound, roof.labels
    return table, labels
