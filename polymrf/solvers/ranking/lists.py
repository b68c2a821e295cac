"""Lists of labellings: what is asked for, what is found, and the product of independent ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polymrf.arrays import ranges, require_memory
from polymrf.model import FactorGraph
from polymrf.rounding import EXACT_BELOW, sum_error
from polymrf.solvers.ranking.rows import Rows

ALL = 2**62  # a count
_COPIES, _BYTES_BESIDE_A_ROW = 3, 32  # that sorting and decoding a list need


class Wanted(NamedTuple):
    """The `size` best of the labellings whose excess is at most `ceiling`, and at most `window` above the least."""

    size: int
    ceiling: float
    window: float
    width: int  # the variables that each labelling will have in the end

    def given(self, graph: FactorGraph, excess: float) -> "Wanted":
        """Lower the ceiling, now that a labelling is known to have this excess. Whole costs have a whole one."""
        ceiling = min(self.ceiling, excess + self.window + blur(graph, excess + self.window))
        is_whole = abs(ceiling) < EXACT_BELOW and graph.integral
        return Wanted(self.size, float(math.floor(ceiling)) if is_whole else ceiling, self.window, self.width)

    def require_room(self, known: int) -> None:
        """Refuse the list if there is no room for so many of its labellings."""
        known = min(known, self.size)
        needed = _COPIES * (8.0 * self.width + _BYTES_BESIDE_A_ROW) * known
        require_memory(needed, f"A list of {known:,} labellings or more", "Ask for a smaller k or a narrower window.")


class Listing(NamedTuple):
    """Distinct labellings by increasing excess, and a bound on the excess of all others, both give or take `blur`.

    If the list is `complete`, it holds all that was wanted.
    """

    rows: Rows
    excess: np.ndarray
    rest: float
    complete: bool

    @classmethod
    def of_none(cls, n_variables: int, rest: float = 0.0, complete: bool = False) -> "Listing":
        return cls(Rows.of(np.zeros((0, n_variables), np.int64)), np.zeros(0), rest, complete)


def blur(graph: FactorGraph, excess: float) -> float:
    """Return the most by which rounding, in floats or to a search's units, can move an excess of this size."""
    is_exact = excess == math.inf or (excess < EXACT_BELOW / 2 and graph.integral)
    return 0.0 if is_exact else float(sum_error(8 * (graph.n_terms + graph.n_variables + 1), excess))


def product(parts: Sequence[Listing], places: Sequence[np.ndarray], wanted: Wanted) -> Listing:
    """Take one labelling from each list, none of them empty. Each list's variables go to its `places`."""
    least = np.array([min(part.excess[0], part.rest) for part in parts])
    rest = min(wanted.ceiling, *(part.rest + np.delete(least, at).sum() for at, part in enumerate(parts)))
    rows, totals = np.zeros((1, 0), np.int64), np.zeros(1)
    for at, part in enumerate(parts):
        to_come = least[at + 1 :].sum()
        # The i-th of one list with the j-th of the other is no better than i * j pairs.
        sizes = np.minimum(
            part.excess.searchsorted(wanted.ceiling - to_come - totals, "right"),
            wanted.size // np.arange(1, len(totals) + 1),
        )
        wanted.require_room(int(sizes.sum()))
        left, right = np.repeat(np.arange(len(totals)), sizes), ranges(np.zeros_like(sizes), sizes)
        order = (sums := totals[left] + part.excess[right]).argsort(kind="stable")[: wanted.size]
        rows, totals = np.column_stack([rows[left[order]], right[order]]), sums[order]
        if len(totals) == wanted.size:
            rest = min(rest, totals[-1] + to_come)
    base = np.empty(sum(map(len, places)), np.int64)
    base[np.concatenate(places)] = np.concatenate([part.rows.base for part in parts])
    variables = np.concatenate([place[part.rows.variables] for part, place in zip(parts, places, strict=True)])
    labels = np.hstack([part.rows.labels[chosen] for part, chosen in zip(parts, rows.T, strict=True)])
    return Listing(Rows(base, variables, labels), totals, float(rest), all(part.complete for part in parts))
