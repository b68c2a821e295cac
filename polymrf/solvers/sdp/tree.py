"""Branch and bound on the semidefinite relaxation, best first (Rendl, Rinaldi and Wiegele 2010).

A branch makes two spins agree or differ. Each child starts from its parent's vectors and multipliers. The leaves cover
all spins, so the least of their bounds is a bound. Threads take nodes from one queue.
"""

import heapq
import itertools
import math
import threading
from functools import partial
from typing import NamedTuple

import numpy as np

from polymrf.evidence import Argument
from polymrf.evidence.steps import STOP, Branching
from polymrf.kernels.threads import run_together
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.sdp.nodes import Node, Start
from polymrf.solvers.sdp.root import STAGE, Proved
from polymrf.solvers.sdp.spins import is_swamped

_MOST_BYTES = 2**30  # of waiting nodes; beyond that a thread goes on depth first
_NODES_A_RECORD, _POLL = 32, 0.01
_CHECKERS_MARGIN = 2.0**-10  # of a whole cost
# A node branches once, at the pace of its last rounds, it would need more than so many for each spin to be closed.
_WINDOW, _PATIENCE, _MOST_ROUNDS = 2, 0.04, 100
_NEARLY_CLOSED = 1e-4  # a gap, relative to the excess
_OF_THE_GAP = 0.2  # what the proof of an open node may give away


class _Waiting(NamedTuple):
    bound: float
    order: int  # of equal bounds, the newest goes first
    number: int  # in the log
    parent: Start
    branch: tuple[int, int, bool]


class Tree:
    """The search below a root that has been bounded."""

    def __init__(self, run: Run, root: Node, proved: Proved) -> None:
        self._run, self._form, self._log = run, root.form, Branching("merge")
        self._order, self._changed = itertools.count(-1, -1), threading.Condition(run.lock)
        self._held: dict[int, float] = {}  # by thread, the least bound of the nodes that it has taken
        self._closed, self._n_nodes, self._alone = math.inf, 0, run.turn(threads=1)
        self._rngs = [np.random.default_rng(thread + 1) for thread in range(run.threads)]
        self._log.proofs[0], self.bound = proved.closing or STOP, proved.bound
        self._queue = sorted(self._children(root, 0, proved.bound))
        if not self._queue:
            self._report()

    @property
    def is_open(self) -> bool:
        return bool(self._queue) or self._is_busy()

    def grow(self, seconds: float) -> None:
        """Take nodes until none is left, the run stops or this time is up. A node that has been taken is finished."""
        with self._run.executor() as executor:
            run_together(partial(self._work_or_stop_all, self._run.turn(seconds)), self._run.threads, executor)

    def _work_or_stop_all(self, turn: Run, thread: int) -> None:
        try:
            self._work(turn, thread)
        except BaseException:
            self._run.stop("interrupt")  # or the others would wait for this one's node
            raise

    def _work(self, turn: Run, thread: int) -> None:
        stack = list[_Waiting]()
        while waiting := stack.pop() if stack else self._take(turn, thread):
            stack += self._expand(waiting, self._rngs[thread])
            with self._changed:
                if turn.should_stop() or len(self._queue) * waiting.parent.nbytes <= _MOST_BYTES:
                    while stack:
                        heapq.heappush(self._queue, stack.pop())
                self._held[thread] = min((node.bound for node in stack), default=math.inf)
                self._report()
                self._changed.notify_all()

    def _take(self, turn: Run, thread: int) -> _Waiting | None:
        with self._changed:
            while not self._queue and self._is_busy() and not turn.should_stop():
                self._changed.wait(_POLL)
            if not self._queue or turn.should_stop():
                return None
            self._held[thread] = self._queue[0].bound
            return heapq.heappop(self._queue)

    def _is_busy(self) -> bool:
        return min(self._held.values(), default=math.inf) < math.inf

    def _report(self) -> None:
        self.bound = min(self._closed, *self._held.values(), self._queue[0].bound if self._queue else math.inf)
        is_open, self._n_nodes = self.is_open, self._n_nodes + 1
        evidence = Argument.OPEN_SEARCH if is_open or is_swamped(self._form, self._run) else Argument.COMPLETE_SEARCH
        self._run.offer_bound(self.bound, f"{STAGE} search", evidence, (self._form.steps, self._log))
        if self._n_nodes % _NODES_A_RECORD == 0 or not is_open:
            self._run.record()

    def _cutoff(self) -> float:
        """Return the least bound that closes a node."""
        run = self._run
        if run.labels is None:
            return min(run.excess, run.graph.totals.spread) * (1 + _CHECKERS_MARGIN)
        tolerated = run.best.goal.tolerance * run.excess / 2
        return run.excess - (1 - _CHECKERS_MARGIN if run.best.counts_units else tolerated)

    def _expand(self, waiting: _Waiting, rng: np.random.Generator) -> list[_Waiting]:
        if waiting.bound >= self._cutoff():
            return self._children(None, waiting.number, waiting.bound)
        node = Node(self._form, waiting.parent.merged(*waiting.branch), self._alone, rng)
        proved = Proved() if self._only_descends(node, waiting.bound) else self._tightened(node, waiting.bound)
        if self._run.certifies and proved.closing is not None and proved.bound > waiting.bound:
            self._log.proofs[waiting.number] = proved.closing
        return self._children(node, waiting.number, max(proved.bound, waiting.bound))

    def _only_descends(self, node: Node, bound: float) -> bool:
        """Whether the node has nothing to gain: it holds the best labelling, so no rounded bound can close it."""
        labels, excess = self._run.labels, self._run.excess
        is_tight = node.n > 1 and self._cutoff() >= excess > bound >= (1 - _NEARLY_CLOSED) * excess
        return is_tight and labels is not None and node.holds(labels)

    def _tightened(self, node: Node, bound: float) -> Proved:
        run, progress, estimate = self._run, Progress(), bound
        for _ in range(_MOST_ROUNDS * (node.n > 1)):
            estimate, cutoff = node.advance(), self._cutoff()
            progress.note(estimate)
            if estimate > cutoff and (proved := node.prove(cutoff, math.inf)).bound >= cutoff:
                return proved
            if run.should_stop() or progress.stalled(_WINDOW, _WINDOW * abs(cutoff - estimate) / _PATIENCE / node.n):
                break
        if (labels := node.best_labelling(run.excess)) is not None:
            run.offer_labels(labels)
        return node.prove(bound, _OF_THE_GAP * abs(self._cutoff() - estimate))

    def _children(self, node: Node | None, number: int, bound: float) -> list[_Waiting]:
        """Split the node, or close it. One with a single spin has offered its labelling, unless that is no better."""
        if node is None or node.n == 1 or bound >= self._cutoff():
            with self._changed:
                self._closed = min(self._closed, bound)
            return []
        (kept, lost, leans), start = node.branching_pair(), node.start
        one, other = start.representatives()[[kept, lost]]
        with self._changed:
            numbers = self._log.split(number, np.array([one >> 1, other >> 1])) if self._run.certifies else (0, 0)
        return [
            _Waiting(bound, next(self._order), numbers[(one ^ other ^ differ ^ 1) & 1], start, (kept, lost, differ))
            for differ in (not leans, leans)
        ]
