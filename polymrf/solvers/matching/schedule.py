"""The order of the stages, and how the search for labellings and the search for a proof share the threads."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from polymrf.budget import Budget
from polymrf.evidence import Argument
from polymrf.evidence.steps import STOP, Step
from polymrf.kernels.assignment import assignment
from polymrf.kernels.sums import accurate_sum
from polymrf.kernels.threads import run_together
from polymrf.model.constraints import Distinct
from polymrf.rounding import lowered, sum_error
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.matching.ascent import BOUND, CLOSED, GRID, PAID, PAUSED, ascend, ascent_on
from polymrf.solvers.matching.labellings import Labeller
from polymrf.solvers.matching.problem import Problem, problem_of
from polymrf.solvers.matching.proofs import match_step, price_step
from polymrf.solvers.matching.stars import propagate, stars_of
from polymrf.solvers.matching.tree import MOST_CHARGES, MOST_ENTRIES, SLICE, Tree, cutoff_of, top_for

_FEWEST_BRIEF_STEPS, _MOST_BRIEF_STEPS, _STEPS_A_SUGGESTION = 8, 64, 64
_SHORTEST_TURN, _LONGEST_TURN = 0.002, 0.05  # seconds
# The share of work for labellings: while they improve, and once they have not for as long again as that took.
_EAGER_SHARE, _LAST_SHARE = 0.25, 0.12
# And from the first of these amounts of their work to the second, if branching has not yet halved the root's gap.
_PATIENT_SHARE, _PATIENT_WORK = 0.7, (1e8, 5e10)
_START_AGAIN_BELOW = 2.0**-10  # of the cutoff, as multipliers on the old scale would drown the costs
_STALLING_ROUNDS, _STALLING_GAIN = 16, 1e-3


def solve_matching(run: Run) -> None:
    """Search until the proof is done or time is up. The graph is pairwise, and its one constraint is a `Distinct`."""
    if (started := _start(run)) is None:
        return
    problem, number, labels = started
    workers = [_Worker(run, problem, labels, seed) for seed in range(run.threads)]
    workers[0].labeller.step()
    run.record()
    with run.executor() as executor:
        while not run.should_stop():
            tree = Tree(run, problem, number)
            searches = [tree.search() for _ in workers]
            while not run.should_stop() and cutoff_of(run) >= _START_AGAIN_BELOW * tree.first_cutoff:
                timer = Budget(min(max(run.elapsed / 4, _SHORTEST_TURN), _LONGEST_TURN), run)
                threads = run.threads if run.elapsed > 2 * _SHORTEST_TURN else 1
                run_together(lambda k: workers[k].work(tree, searches[k], timer), threads, executor)  # noqa: B023
                tree.report()
                run.record()
                if tree.is_over:
                    return


def matching_labels(run: Run) -> None:
    """Look briefly for good labellings of a pairwise graph that meet the run's first `Distinct`."""
    if (started := _start(run)) is not None:
        _label_briefly(run, Labeller(run, started[0], started[2], 0))


def matching_bound(run: Run) -> None:
    """Raise the level-1 bound of a pairwise graph under the run's first `Distinct`, until it stalls."""
    if (started := _start(run)) is None:
        return
    problem, number, labels = started
    _label_briefly(run, labeller := Labeller(run, problem, labels, 0))  # the gap sets the scale of the smoothing
    live, left = problem.own < np.inf, np.empty(len(labels), np.int64)
    propagate(problem, live, -1, left)
    if left.max() == 1:
        excess = run.graph.evaluate(labels - problem.label_start[:-1])[1]
        return _offer(run, lowered(excess, 2, run.graph.integral), price_step(number, np.zeros(problem.n_values)))
    scale = math.inf
    while not run.should_stop() and cutoff_of(run) < _START_AGAIN_BELOW * scale:
        scale, best, progress = cutoff_of(run), -math.inf, Progress()
        stars, cost, constant = stars_of(problem, live, left, top_for(scale), MOST_ENTRIES, MOST_CHARGES)
        ascent = ascent_on(stars, cost, constant, top_for(scale), (run.bound, 0.0, 0.0, 1.0))
        while not run.should_stop() and cutoff_of(run) >= _START_AGAIN_BELOW * scale:
            aim = scale if run.labels is None else run.excess
            if (status := ascend(problem, stars, ascent, aim, 0.0, SLICE)) == PAUSED:
                continue
            if (bound := float(ascent.state[BOUND])) > max(best, 0.0):
                _offer(run, bound, match_step(number, stars, ascent.state[GRID], ascent.price[:-1]))
            if ascent.chosen[0] >= 0 and (ascent.state[PAID] < aim or run.iterations.bit_count() == 1):
                labels = labels.copy()
                labels[left > 1] = stars.label[ascent.chosen]
                labeller.step(labels)
            progress.note(best := max(best, bound))
            run.record()
            least_gain = max(_STALLING_GAIN, run.impatience) * (aim - best)
            if status == CLOSED or (run.may_stall and progress.stalled(_STALLING_ROUNDS, least_gain)):
                break


def _offer(run: Run, bound: float, step: Step) -> None:
    run.offer_bound(max(bound, 0.0), "matching", Argument.SEARCH, (step, STOP))


def _start(run: Run) -> tuple[Problem, int, np.ndarray] | None:
    """Solve the linear assignment on the labels' own costs. Return the problem, its constraint's number and that."""
    if not run.graph.n_variables:
        run.offer_labels(np.zeros(0, np.int64))
    if run.best.finished:
        return None
    number, distinct = next((k, one) for k, one in enumerate(run.best.constraints) if isinstance(one, Distinct))
    problem = problem_of(run.graph, distinct)
    labels, price = assignment(problem.label_start, problem.value, problem.own, problem.n_values)
    if labels is None:
        _offer(run, math.inf, price_step(number, price * (2 * run.graph.totals.spread or 1.0)))
        return None
    run.offer_labels(labels - problem.label_start[:-1])
    least = np.minimum.reduceat(problem.own + np.append(price, 0.0)[problem.value], problem.label_start[:-1])
    bound = accurate_sum(np.append(least, -price)) - sum_error(4, least.sum() + price.sum())
    if bound > run.bound:
        _offer(run, bound, price_step(number, price))
    return None if run.should_stop() else (problem, number, labels)


def _label_briefly(run: Run, labeller: Labeller) -> None:
    for step in range(_MOST_BRIEF_STEPS):
        if run.should_stop() or (step >= _FEWEST_BRIEF_STEPS and labeller.work > 3 * labeller.work_to_gain):
            return
        labeller.step()


class _Worker:
    """One thread's two searches, and the work that each has had."""

    def __init__(self, run: Run, problem: Problem, labels: np.ndarray, seed: int) -> None:
        self._start = run, problem, labels, seed
        self._lead = 1.0  # by which the labellings are ahead of their share
        self._steps = 0

    @cached_property
    def labeller(self) -> Labeller:
        return Labeller(*self._start)

    def work(self, tree: Tree, search: Iterator[float], timer: Budget) -> None:
        labeller = self.labeller
        while not (timer.exhausted() or tree.is_over):
            before = labeller.work
            share = _EAGER_SHARE if before < 2 * labeller.work_to_gain else _LAST_SHARE
            if _PATIENT_WORK[0] < before < _PATIENT_WORK[1] and tree.is_far_from_done:
                share = _PATIENT_SHARE
            self._steps += 1
            if tree.suggestion is not None and (not tree.has_branched or self._steps >= _STEPS_A_SUGGESTION):
                suggestion, tree.suggestion, self._steps = tree.suggestion, None, 0
                labeller.step(suggestion)
            elif self._lead > 0 and (work := next(search)):
                self._lead -= share * work
            else:
                labeller.step()
                self._lead = min(self._lead, 0.0)
            self._lead += (1 - share) * (labeller.work - before)
