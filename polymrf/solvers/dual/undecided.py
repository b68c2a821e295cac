"""The region of a large pairwise graph that message passing leaves undecided, and how it grows."""

import numpy as np

from polymrf.evidence import LocalDuals
from polymrf.model import FactorGraph
from polymrf.model.connectivity import pieces
from polymrf.model.subgraphs import Piece
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.cutting_out import Cut, cut_out, distances, hold_border, spliced
from polymrf.solvers.dual.prices import Moved, priced, shortfalls
from polymrf.solvers.primal.fusion import crossed
from polymrf.solvers.primal.landscape import Landscape, landscape_of

_NOISE = 64  # in the multipliers' units: a shortfall that the rounding of costs explains
_LOOSE_SHARE, _RINGS = 0.06, 3  # at first; both double as the region grows
_REACH = 4  # times the rings: how far from an untrue pair a growing region takes in loose variables
_SAMPLING = 7
_LARGEST_SHARE = 0.6  # of the variables


class Undecided:
    """Starts from the variables where a labelling falls short of the multipliers, and the loosely decided ones nearby.

    Outside `region`, `labels` pay only the least prices. Methods work on the pieces of the `cut`, and write their
    findings to `labels` and, by `absorb`, to the multipliers.
    """

    cut: Cut

    def __init__(self, graph: FactorGraph, duals: LocalDuals, labels: np.ndarray) -> None:
        self.graph, self.labels, self.moved = graph, labels.copy(), Moved.of(duals)
        prices = priced(graph, self.moved)
        self._margin, self._loose_share, self._rings = prices.margin, _LOOSE_SHARE, _RINGS
        self._seeds = shortfalls(graph, self.moved, prices, labels) > _NOISE * duals.unit
        self._changes: list[tuple[np.ndarray, Moved]] = []
        self.region = np.zeros(graph.n_variables, bool)
        self._land: Landscape | None = None

    @property
    def fits(self) -> bool:
        """Whether the labels pay no cut pair more than its ends were given."""
        return not len(self.cut.untrue_ends(self.labels))

    def grow(self, doubtful: np.ndarray | None = None) -> bool:
        """Cut out the first region, or widen it round the untrue pairs and any `doubtful` variables.

        Return False if there is no such region that is small enough.
        """
        graph, ends, seeds = self.graph, self.graph.pairs.ends, self._seeds
        if self.region.any():
            seeds = np.zeros(graph.n_variables, bool) if doubtful is None else doubtful
            seeds[self.cut.untrue_ends(self.labels)] = True
            self._loose_share, self._rings = min(2 * self._loose_share, _LARGEST_SHARE), 2 * self._rings
        loose = self._margin < np.quantile(self._margin[::_SAMPLING], self._loose_share, method="lower")
        reach = _REACH * self._rings if self.region.any() else 1
        distance = distances(graph, seeds, reach)
        loose = (distance <= 1) | (loose & ((distance <= reach) | ~self.region.any()))
        region = self.region | (distances(graph, _touched(ends, loose, seeds), self._rings) <= self._rings)
        if not seeds.any() or region.mean() > _LARGEST_SHARE:
            return False
        self.splice()
        hold_border(graph, self.moved, region, _touched(ends, region, seeds))
        self.region, self.cut = region, cut_out(graph, self.moved, region)
        return True

    def start(self, run: Run, piece: Piece) -> None:
        """Give a piece's run the labels and multipliers so far."""
        run.warm_start = self.moved.of_pairs(piece.pairs).duals(piece.graph)
        run.offer_labels(self.labels[piece.variables])

    def absorb(self, run: Run, piece: Piece) -> None:
        if run.labels is not None:
            self.labels[piece.variables] = run.labels
        if run.best.local_duals is not None:
            self._changes.append((piece.pairs, Moved.of(run.best.local_duals)))

    def offer_labels(self, run: Run) -> None:
        """Offer the whole's run the labels, or if some pieces' do not fit, those of the others."""
        labels = self.labels
        if run.labels is not None and not self.fits:
            self._land = self._land or landscape_of(self.graph, run.excess)
            labels = crossed(self._land, run.labels, labels)
        run.offer_labels(labels)

    def offer_multipliers(self, run: Run) -> None:
        self.splice()
        run.offer_bound(priced(self.graph, self.moved).bound, "trws", self.moved.duals(self.graph))

    def splice(self) -> None:
        """Take up the absorbed multipliers in a new array, since the old one may be the evidence for a bound."""
        self.moved, self._changes = spliced(self.graph, self.moved, *self._changes), []


def _touched(ends: np.ndarray, inside: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Mark the components within a mask that have a seed."""
    component = pieces(ends, inside)
    has_seed = np.zeros(len(inside), bool)
    has_seed[component[seeds]] = True
    return has_seed[component]
