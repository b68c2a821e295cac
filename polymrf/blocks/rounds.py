"""The client's side of a run: it holds futures and sums, and never a block or a face."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from operator import attrgetter, xor
from typing import Any

from polymrf.blocks import tasks
from polymrf.blocks.block import Index, Range
from polymrf.blocks.chunks import Grid, load, reach_of
from polymrf.blocks.cluster import Cluster, Futures, OutOfTimeError
from polymrf.blocks.tasks import BlockBound, Outcome
from polymrf.budget import Budget
from polymrf.errors import InputError, SolverError
from polymrf.rounding import sum_error

_MOST_MOMENTUM = 0.9


class Rounds:
    """Each method waits for its tasks, and may raise `WorkerLostError`. After `recover`, the run can go on.

    Dask would compute a lost block again from the first round, and for that every other block too. But any messages
    give a bound, so here it only starts afresh from its neighbours' faces.
    """

    def __init__(self, grid: Grid, cluster: Cluster, budget: Budget, threads: int) -> None:
        self.grid, self.cluster, self._budget, self._threads = grid, cluster, budget, threads
        self.bound, self.energy, self.floor, self.blur = -math.inf, math.inf, -math.inf, 0.0
        self.labels: Futures = {}  # of the best labelling
        self.has_answer = False  # until then, no limit cuts a round short
        self.traffic = 0
        self.range = Range(0.0)
        self._blocks: Futures = {}
        self._messages: Futures = {}
        self._faces: Futures = {}
        self._age, self._latest = 0, -math.inf

    def ascend(self) -> float:
        """Run a round, and return its own bound, which may be below the best."""
        self.cluster.share_out(self._budget.exhausted)
        if len(self._blocks) < len(self.grid.neighbours):
            self._load()
        self._faces |= self._outward({index: at for index, at in self._messages.items() if index not in self._faces})
        heard = self._heard(self._faces, list(self._blocks))
        arguments = {
            index: (block, self._messages.get(index), heard.pop(index)) for index, block in self._blocks.items()
        }
        momentum = min(self._age / (self._age + 2), _MOST_MOMENTUM)
        messages = self.cluster.map(
            tasks.ascend, arguments, range_=self.range, momentum=momentum, threads=self._threads
        )
        faces, self._faces = self._outward(messages), {}
        del arguments

        def let_go() -> None:  # of old messages, which would only be spilled
            self._messages |= {index: at for index, at in messages.items() if at.status == "finished"}
            self._look()

        reports: list[BlockBound] = self._reports(faces, let_go)
        self._messages, self._faces = messages, faces
        return self._add_up(reports)

    def round_labels(self) -> None:
        """Label the blocks in wavefronts, each after those before it, and keep the labelling if it is the best."""
        fronts = defaultdict(list)
        labels: Futures = {}
        for index in self._blocks:
            fronts[sum(index)].append(index)
        for _, front in sorted(fronts.items()):
            heard = self._heard(labels, front)
            arguments = {at: (self._blocks[at], self._messages[at], heard[at], self.labels.get(at)) for at in front}
            labels |= self.cluster.map(tasks.label, arguments, range_=self.range)
        if (energy := math.fsum(self._reports(labels, self._look))) < self.energy:
            self.energy, self.labels = energy, labels
            self.cluster.unbind(labels)
        self.has_answer = True

    def refine(self) -> bool:
        """Move to a fine scale, or to a finer one if the labelling has become far better. Say whether it did."""
        excess = max(self.energy - self.floor, 0.0)
        if is_finer := self.range.excess is None or excess < self.range.excess / 16:
            self.range = self.range._replace(excess=excess)
        return is_finer

    def recover(self) -> None:
        """Forget all that was lost, so that Dask does not compute it again."""
        self.cluster.accept_losses()
        self._blocks, self._messages, self._faces = *map(self.cluster.surviving, (self._blocks, self._messages)), {}
        if len(self.cluster.surviving(self.labels)) < len(self.labels):
            self.labels, self.energy, self.has_answer = {}, math.inf, False
        self._age, self._latest = 0, -math.inf

    def _load(self) -> None:
        grid, arguments = self.grid, {}
        for worker, blocks in self.cluster.by_home(i for i in grid.neighbours if i not in self._blocks).items():
            delayed = [piece for index in blocks for piece in grid.pieces(index)]
            pieces = iter(self.cluster.client.compute(delayed, workers=[worker], allow_other_workers=True))
            for index in blocks:
                own = [next(pieces) for _ in grid.pieces(index)]
                arguments[index] = own, grid.corner(index), list(grid.neighbours[index])
        loaded = self.cluster.map(load, arguments, priority=1, cost=grid.cost)
        del arguments, pieces, own  # so that a chunk goes once its block is made
        reports = self._reports(loaded, self._look)
        if faults := [report for report in reports if isinstance(report, InputError)]:
            raise faults[0]
        self._blocks |= loaded
        self.range = self.range._replace(reach=max(reach_of(reports), self.range.reach))

    def _outward(self, outcomes: Futures) -> Futures:
        """Split off the faces at once, before the rest is spilled."""
        return self.cluster.map(Outcome.outward, {index: (at,) for index, at in outcomes.items()}, priority=1)

    def _heard(self, faces: Futures, blocks: list[Index]) -> dict[Index, list[Any]]:
        """Return what each block's neighbours tell it. One on another worker sends only the face that they share."""
        home, neighbours = self.cluster.home, self.grid.neighbours
        heard = {index: {side: faces.get(other) for side, other in neighbours[index].items()} for index in blocks}
        senders: dict[Any, dict[Index, Index]] = defaultdict(dict)
        for index in blocks:
            for side, other in neighbours[index].items():
                if other in faces and home[other] != home[index]:
                    senders[side][other] = index
        for (axis, step), receiver in senders.items():
            arguments = {other: (faces[other], (axis, -step)) for other in receiver}
            for other, face in self.cluster.map(Outcome.outward, arguments, priority=1).items():
                heard[receiver[other]][axis, step] = face
        return {index: list(by_side.values()) for index, by_side in heard.items()}

    def _reports(self, outcomes: Futures, on_look: Callable[[], object]) -> list[Any]:
        reports = self.cluster.map(attrgetter("report"), {index: (at,) for index, at in outcomes.items()}, priority=1)
        return self.cluster.gather(reports, on_look)

    def _look(self) -> None:
        if self.has_answer and self._budget.exhausted():
            raise OutOfTimeError

    def _add_up(self, reports: list[BlockBound]) -> float:
        bounds, floors, blurs, checksums, sizes = zip(*reports, strict=True)
        if math.inf in bounds:
            self.bound, self.has_answer = math.inf, True
            return math.inf
        if reduce(xor, checksums):
            raise SolverError("Two blocks disagree on the multipliers between them. This is a bug in polymrf.")
        bound = math.fsum(bounds)
        bound -= sum_error(1, abs(bound)) if len(bounds) > 1 else 0.0
        self._age = self._age + 1 if bound >= self._latest else self._age // 2  # momentum grows while it helps
        self.bound, self._latest, self.floor, self.blur = max(self.bound, bound), bound, math.fsum(floors), sum(blurs)
        self.traffic += sum(sizes)
        return bound
