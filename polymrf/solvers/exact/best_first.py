"""Hybrid best-first search (Allouche and others 2015): threads dive from the open node of least bound."""

import heapq
import itertools
import math
import threading
from collections.abc import Callable

import numpy as np

from polymrf.budget import WORK_A_SECOND, Budget
from polymrf.errors import UnsupportedModelError
from polymrf.evidence.steps import STOP, Step, Steps, step
from polymrf.model.cost_tables import CostTables
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import cutoff_of, integer_slack, log_is_too_long, offer_integer_bound, rounding_step
from polymrf.solvers.exact.diving import ROOT, Diver, Node
from polymrf.solvers.exact.splitting import label_contrasts

SLICE_WORK = 4e6  # between looks at the run
_SHORTEST_DIVE, _LONGEST_DIVE = 20_000, 1_000_000
_MOST_STORED = 30_000_000  # decisions; beyond this the newest nodes go first, which keeps the pool from growing


def slice_of_time(share: float = 1.0) -> Budget:
    return Budget(share * SLICE_WORK / WORK_A_SECOND)


class Frontier:
    """Every labelling that costs less than `cutoff` lies below one of the open nodes."""

    def __init__(
        self,
        run: Run,
        costs: CostTables,
        steps: Steps | None = None,
        decode: Callable[[np.ndarray], np.ndarray] = np.asarray,
        prices: np.ndarray | None = None,
    ) -> None:
        """The checker's `steps` lead to `costs`, unless those are just the graph's, rounded. See `Diver`."""
        if run.certifies and run.best.constraints:
            raise UnsupportedModelError("Branch and bound under EDAC cannot log what it infers from constraints.")
        self.costs, self.slack, self.cutoff = costs, integer_slack(run.graph, costs), cutoff_of(run, costs)
        self._run, self._decode, self._prices, self._contrasts = run, decode, prices, label_contrasts(costs)
        self.labels: np.ndarray | None = None
        self.spent = 0  # the work of all dives
        self._heap: list[tuple[int, int, np.ndarray]] = [(costs.constant, 0, ROOT)]
        self._overflow: list[tuple[int, int, np.ndarray]] = []
        self._numbers, self._stored, self._dives = itertools.count(1), 0, 0
        self._lock, self._divers = threading.Lock(), dict[int, Diver]()
        self._steps = rounding_step(run, costs) if steps is None else steps, step("search")
        self._logs, self._logged = list[list[Step]](), 0  # each diver's, and their bytes

    @property
    def bound(self) -> int:
        """Valid only while no thread is at work."""
        return min([self.cutoff, *(node[0] for node in self._heap[:1] + self._overflow)])

    def report(self) -> int:
        """Between slices, offer the run the labelling and the bound, and take up its own. Return the gap in units."""
        if self.labels is not None:
            self._run.offer_labels(self._decode(self.labels))
        self.cutoff = min(self.cutoff, cutoff_of(self._run, self.costs))
        if not self._run.certifies or self._collect_logs():
            steps = self._steps, self._logs, STOP
            offer_integer_bound(
                self._run, self.costs, self.bound, "depth-first search", self.bound >= self.cutoff, steps
            )
        return self.cutoff - self.bound

    def _collect_logs(self) -> bool:
        """Return whether they are whole. If not, or if they fill their share of the memory, the call ends here."""
        self._logs += [[] for _ in range(len(self._logs), len(self._divers))]
        programs = [diver.take_log() for diver in self._divers.values()]
        whole = [program for program in programs if program is not None]
        self._logged += sum(program.nbytes for program in whole)
        if len(whole) < len(programs) or log_is_too_long(self._logged):
            self._run.stop_all("memory_limit")
        if len(whole) == len(programs):
            for log, program in zip(self._logs, whole, strict=True):
                log.append(step("dive", program))
        return len(whole) == len(programs)

    def work(self, thread: int, timer: Budget, most_spent: float = math.inf) -> None:
        """Dive once, and on until the timer runs out, `spent` passes its limit, or no node is waiting."""
        if thread not in self._divers:
            run = self._run
            self._divers[thread] = Diver(self.costs, run.certifies, run.best.constraints, self._prices, self._contrasts)
        diver = self._divers[thread]
        while node := self._take():
            work = min(_SHORTEST_DIVE * (1 + self._dives // 4), _LONGEST_DIVE)
            opened = self._dive(diver, node[2], work)
            with self._lock:
                self.spent += diver.work
                for bound, decisions in opened:
                    self._put(max(bound, node[0]), decisions)
            if timer.exhausted() or self.spent >= most_spent:
                return

    def _dive(self, diver: Diver, decisions: np.ndarray, work: int) -> list[Node]:
        found, opened = diver.dive(decisions, self.cutoff, self.slack, work, self.labels)
        with self._lock:
            if found is not None and diver.cutoff < self.cutoff:
                self.labels, self.cutoff = found, diver.cutoff
        return opened

    def _put(self, bound: int, decisions: np.ndarray) -> None:
        self._stored += len(decisions)
        node = (bound, -next(self._numbers), decisions)
        if self._stored > _MOST_STORED:
            self._overflow.append(node)
        else:
            heapq.heappush(self._heap, node)

    def _take(self) -> tuple[int, int, np.ndarray] | None:
        with self._lock:
            self._dives += 1
            while self._overflow or self._heap:
                node = self._overflow.pop() if self._overflow else heapq.heappop(self._heap)
                self._stored -= len(node[2])
                if node[0] < self.cutoff:
                    return node
        return None
