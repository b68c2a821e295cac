"""CombiLP on structured costs: solve the undecided regions of an image or a volume, each by itself.

The pairs round the regions are cut, so the regions and the rest are independent, and their bounds add up. No table is
written out here. A region's own run does that, for the labels that survive its much smaller gap.
"""

import math
from typing import NamedTuple

import numpy as np

from polymrf.evidence import Argument
from polymrf.evidence.steps import STOP, Steps, joined, listed_terms, step
from polymrf.model.subgraphs import Piece
from polymrf.rounding import negligible_gap
from polymrf.solvers.core.reduction import Stage
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.prices import priced
from polymrf.solvers.dual.undecided import Undecided
from polymrf.solvers.presolve.components import parts_of

_MOST_PARTS = 256
_ROUND_GROWTH, _SHORTEST_ROUND = 2, 1.0  # a round may take so many times the time so far, or these seconds
_OFFERING_SHARE = 0.05  # of the time, for passing up findings within a round


class Stages(NamedTuple):
    narrow: Stage  # a brief effort on a region, which mostly shows whether it is wide enough
    solve: Stage
    finish: Stage  # for the rest, whose gap is no more than the rounding of the multipliers


def solve_regions(run: Run, stages: Stages, persists: bool) -> bool:
    """Widen the regions until their labellings fit together, and solve them. Return False if they are too large.

    If they outgrow that limit, the run gets the multipliers that were found in them, for another attempt. One that
    `persists` goes on with the last regions instead, for what their bounds and labellings are worth.
    """
    if run.labels is None or run.best.local_duals is None:
        return False
    undecided, parts, may_grow = Undecided(run.graph, run.best.local_duals, run.labels), None, True
    while not run.should_stop():
        if may_grow and (parts is None or not undecided.fits):
            may_grow = undecided.grow()
            if may_grow:
                parts = _Parts(run, undecided, {} if parts is None else parts.known)
                parts.work_on(parts.new, stages.narrow)
                continue
        if parts is None or not (persists or undecided.fits):
            break
        is_cut_short = parts.work_on(set(parts.known), stages.solve)
        if parts.are_solved and undecided.fits and not run.should_stop():
            parts.finish(stages.finish)
        if not is_cut_short and (undecided.fits or not may_grow):
            break
    if parts is not None and not run.should_stop():
        undecided.offer_multipliers(run)
    return parts is not None


class _Part(NamedTuple):
    run: Run
    piece: Piece


class _Parts:
    """The runs on one cut: one on the rest, and one for each group of the region's components."""

    def __init__(self, run: Run, undecided: Undecided, earlier: dict[bytes, _Part]) -> None:
        self._run, self._undecided, cut, region = run, undecided, undecided.cut, undecided.region
        inner, outer = cut.piece(region), cut.piece(~region)
        self._rest, moved = self._started(outer), undecided.moved.of_pairs(outer.pairs)
        self._rest.run.offer_bound(priced(outer.graph, moved).bound, "trws", moved.duals(outer.graph))
        self.known, self._splits, group = dict[bytes, _Part](), list[Steps](), parts_of(inner.graph, _MOST_PARTS)
        for number in range(group.max() + 1):
            piece = inner.piece(group == number)
            key = piece.variables.tobytes() + piece.graph.unary.tobytes()  # a piece that is unchanged keeps its run
            self.known[key] = earlier.get(key) or self._started(piece)
            if run.certifies:
                self._splits.append(step("split", group == number, *listed_terms(piece.graph)))
        self.new = self.known.keys() - earlier.keys()
        self._steps: Steps | None = None
        if run.certifies:
            apart = (
                step("split", region, *listed_terms(inner.graph)),
                step("split", ~region, *listed_terms(outer.graph)),
            )
            self._steps = cut.steps, apart, STOP
        self._offered_at, self._offering = run.elapsed, 0.0

    @property
    def are_solved(self) -> bool:
        return all(part.run.proved for part in self.known.values())

    def work_on(self, keys: set[bytes], stage: Stage) -> bool:
        """Share a round among these parts, the smaller first, and return whether any ran out of time.

        Small ones run side by side on a thread each, and a large one gets all the threads.
        """
        run = self._run
        waiting = [part for key, part in self.known.items() if key in keys and not part.run.proved]
        sizes = np.array([len(part.piece.variables) for part in waiting])
        turn, left = run.turn(max(_ROUND_GROWTH * run.elapsed, _SHORTEST_ROUND)), np.cumsum(sizes[::-1])[::-1]
        shares = np.maximum(sizes / left, 1 / np.arange(len(sizes), 0, -1))

        def work(number: int, threads: int) -> bool:
            seconds = min(shares[number] * run.threads / threads, 1) * turn.remaining
            if not (own := waiting[number].run.turn(seconds, threads=threads)).should_stop():
                stage(own)
            return own.exhausted() and not own.proved

        n_small = int(np.count_nonzero(sizes * 2 * run.threads < sizes.sum())) if run.threads > 1 else 0
        is_cut_short = False
        with run.executor() as executor:
            try:
                outcomes = executor.map(work, range(n_small), [1] * n_small)
                for number, part in enumerate(waiting):
                    is_cut_short |= next(outcomes) if number < n_small else work(number, run.threads)
                    self._undecided.absorb(*part)
                    if part is waiting[-1] or _OFFERING_SHARE * (run.elapsed - self._offered_at) > self._offering:
                        self._offer()
            except BaseException:
                run.stop("interrupt")
                raise
        return is_cut_short

    def finish(self, stage: Stage) -> None:
        rest, piece = self._rest
        stage(rest)
        self._undecided.labels[piece.variables] = rest.labels
        self._offer()

    def _started(self, piece: Piece) -> _Part:
        self._undecided.start(run := self._run.subproblem(piece.graph), piece)
        return _Part(run, piece)

    def _offer(self) -> None:
        run, cut, started = self._run, self._undecided.cut, self._run.elapsed
        with run.lock:
            rest, found = self._rest.run.best, [part.run.best for part in self.known.values()]
            self._undecided.offer_labels(run)
            bound = cut.bound(math.fsum([rest.bound.value, *(best.bound.value for best in found)]))
            is_complete = rest.proved and self.are_solved and self._undecided.fits
            is_complete = is_complete and run.excess - bound <= negligible_gap(run.excess, run.graph.cost_step)
            steps = joined(self._steps, rest.steps, self._splits, STOP, *(best.steps for best in reversed(found)))
            run.offer_bound(bound, "regions", Argument.COMPLETE_SEARCH if is_complete else Argument.OPEN_SEARCH, steps)
            if run.stopped_by is None:
                run.record()
        self._offered_at, self._offering = run.elapsed, run.elapsed - started
