"""The public call, and when it rounds and stops."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from polymrf.blocks.chunks import Grid
from polymrf.blocks.cluster import Cluster, OutOfTimeError, WorkerLostError
from polymrf.blocks.rounds import Rounds
from polymrf.budget import Budget, TimeLimit
from polymrf.errors import InputError, MissingPackageError, SolverError
from polymrf.rounding import ROUNDING_GAP, sum_error
from polymrf.solvers.core.call import check_options
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.result import HISTORY_ROW

_TOLERANCE = 5e-5
_ENERGY_GAIN = 4  # in tolerances: a better labelling keeps a run going after its bound has stalled
_WIDE_GAP = 50  # likewise: where the relaxation is loose, the bound creeps up for longer
_ROUNDING_WAIT = 1.4  # rounds between labellings, times the root of the rounds so far
_MOST_LOSSES = 5  # in a row, with no round ended in between


@dataclass(frozen=True, eq=False, repr=False)
class BlocksResult:
    """A labelling of the whole grid, and a bound on how much better any other could be.

    Attributes
    ----------
    energy : float
        The energy of `labels`; inf if there are none.
    bound : float
        No labelling has less energy, whenever the solver stopped. It is inf if a block forbids everything.
    labels : dask.array.Array or None
        In the grid's shape and chunks. The workers hold them, so store or compute them before closing the client.
    stopped_by : {"converged", "stalled", "time_limit", "max_iterations", "interrupt", "callback"}
    history : recarray
        One row a round, with `iteration`, `seconds`, `bound` and `energy`.
    traffic : int
        The bytes of multipliers that all faces carried. Those between blocks on one worker never left it.
    """

    energy: float
    bound: float
    labels: Any
    stopped_by: str
    seconds: float
    history: np.recarray
    traffic: int

    @property
    def gap(self) -> float:
        """``energy - bound``, and 0 for an infeasible grid."""
        return 0.0 if self.bound == math.inf else self.energy - self.bound

    def __repr__(self) -> str:
        values = f"energy {self.energy:.10g}, bound {self.bound:.10g}, gap {self.gap:.3g}"
        return f"<BlocksResult: {values}; {self.stopped_by} after {len(self.history)} rounds, {self.seconds:.3g} s>"


def relax_blocks(
    unary: Any,
    cost: Any,
    client: Any,
    *,
    time_limit: float | None = None,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    threads: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
) -> BlocksResult:
    """Bound and label a grid that does not fit one machine, by dual decomposition over its chunks.

    Parameters
    ----------
    unary : dask.array.Array
        Costs of shape grid + (labels,), where +inf forbids. Each chunk of the grid is a block.
    cost : Potts, TruncatedLinear, TruncatedQuadratic, Scaled or (K, K) array_like
        The cost on every edge of `grid_edges`. A table's rows belong to the entry with the lower index. A `weight` is a
        number, or a list of one Dask array for each axis, shaped as ``diff(grid, axis=axis)``.
    client : distributed.Client
    time_limit : float, optional
        Seconds. The bound is valid whenever the solver stops, Ctrl-C included. The first round always ends.
    tolerance : float, optional
        Stop once the gap is this small, or the gain of the last third of the rounds; by default 5e-5. It is relative to
        the excess over the sum of each term's least cost, or to the bound if that is smaller, down to a sixteenth.
        With 0 and another limit, only a closed gap stops the solver early.
    max_iterations : int, optional
        The most rounds.
    threads : int, optional
        At most this many for each block; by default one, as each of a worker's threads takes a block.
    callback : callable, optional
        Called here with each new row of the history. It stops the solver by returning True.
    progress : bool
        Show a progress bar.

    Returns
    -------
    polymrf.blocks.BlocksResult
    """
    try:
        distributed, _ = import_module("distributed"), import_module("dask.array")
    except ImportError:
        advice = 'relax_blocks needs dask. Install it with: pip install "dask[array,distributed]"'
        raise MissingPackageError(advice, name="dask") from None
    from tqdm.auto import tqdm

    check_options(tolerance, max_iterations, threads, callback)
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise InputError(f"client must be a synchronous dask.distributed.Client, not {client!r}.")
    budget, grid = TimeLimit(time_limit), Grid(unary, cost)
    rows: list[tuple[int, float, float, float]] = []

    def record() -> None:
        rows.append((len(rows) + 1, budget.seconds, _checked_bound(rounds), rounds.energy))
        bar.set_postfix_str(f"bound {rounds.bound:.10g}, energy {rounds.energy:.10g}", refresh=False)
        bar.update()
        try:
            if callback is not None and callback(np.rec.array(rows[-1:], HISTORY_ROW)[0]):
                budget.stop("callback")
        except KeyboardInterrupt:
            budget.stop("interrupt")

    bar = tqdm(total=max_iterations, leave=False, disable=not progress)
    with budget, Cluster(client, grid.neighbours) as cluster, bar:
        rounds = Rounds(grid, cluster, budget, threads or 1)
        may_stall = tolerance != 0 or (time_limit is None and max_iterations is None and callback is None)
        precision = _TOLERANCE if tolerance is None else tolerance
        with suppress(OutOfTimeError):
            _run(rounds, budget, record, precision, may_stall, max_iterations or math.inf)
    labels, history = grid.assemble(rounds.labels) if rounds.labels else None, np.array(rows, HISTORY_ROW)
    stop = budget.stopped_by or "stalled", budget.seconds
    return BlocksResult(rounds.energy, _checked_bound(rounds), labels, *stop, history.view(np.recarray), rounds.traffic)


def _run(
    rounds: Rounds, budget: Budget, record: Callable[[], None], tolerance: float, may_stall: bool, most: float
) -> None:
    progress, done, lost_at, rounded_at, losses = Progress(), 0, 0, 0, 0
    while not (rounds.has_answer and budget.exhausted()):
        now, energy = done + 1, rounds.energy
        try:
            if (latest := rounds.ascend()) == math.inf:
                budget.stop("converged")
                return record()
            progress.note(rounds.bound)
            excess = rounds.bound - rounds.floor
            enough = max(tolerance, ROUNDING_GAP) * min(abs(excess), max(abs(rounds.bound), excess / 16))
            # The best bound also stands still while lost blocks catch up, or momentum overshoots.
            is_level = latest >= rounds.bound - enough or progress.stalled(max(2 * lost_at, now // 2, 20), enough)
            least_gain = enough / 2 if energy - rounds.bound > _WIDE_GAP * enough else enough
            stalled = is_level and progress.stalled(max(now // 3, 2), max(least_gain, rounds.blur / 16))
            is_due = now - rounded_at >= _ROUNDING_WAIT * math.sqrt(now) or now >= most or (stalled and may_stall)
            if is_due or not rounds.has_answer:
                rounds.round_labels()
                rounded_at = now
        except WorkerLostError:
            if (losses := losses + 1) >= _MOST_LOSSES:
                advice = "If they ran out of memory, use smaller chunks."
                raise SolverError(f"Workers were lost {losses} times in one round. {advice}") from None
            rounds.recover()
            progress, lost_at = Progress(), done
            continue
        done, losses = now, 0
        record()
        if rounds.energy - rounds.bound <= enough:
            budget.stop("converged")
        elif now >= most:
            budget.stop("max_iterations")
        elif stalled and rounds.blur > 2 * enough and rounds.refine():
            progress = Progress()
        elif stalled and may_stall and rounds.energy >= energy - _ENERGY_GAIN * enough:
            budget.stop("stalled")


def _checked_bound(rounds: Rounds) -> float:
    """Raise if the labelling refutes the bound by more than the rounding of its own energy."""
    bound, energy = rounds.bound, rounds.energy
    if bound > energy + sum_error(4, abs(energy) + abs(rounds.floor)):
        raise SolverError(
            f"The bound {bound!r} is above the energy {energy!r} of a labelling. This is a bug in polymrf."
        )
    return min(bound, energy)
