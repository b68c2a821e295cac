"""The exact solver: shrink the box by persistency, split the graph into components, and search what is left.

Each step returns a point and a gap, with ``energy(point) - gap <= least energy``. The energies of components add, so
their gaps do. A box that may miss the optimum by some slack adds that slack. See docs/gaussian.md for the steps.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from polymrf.budget import Budget
from polymrf.errors import TooLargeError
from polymrf.gaussian.blocks import tighten_by_blocks
from polymrf.gaussian.elimination import condense
from polymrf.gaussian.factor import Factor, empty_factor, solved
from polymrf.gaussian.graph import components
from polymrf.gaussian.levels import flat_point, level_windows, savings, within
from polymrf.gaussian.ordering import elimination_order
from polymrf.gaussian.persistency import local_minimum, separable_gap, tighten
from polymrf.gaussian.pivoting import Cursor, lowest_cursor, open_bits
from polymrf.gaussian.problem import ABOVE, BELOW, HELD, TINY, Problem, diagonal, energy_change, gradient
from polymrf.gaussian.stopping import Stopped, require_time
from polymrf.gaussian.submodular import Progress, minimum_norm
from polymrf.gaussian.trees import solve_forest

Answer = tuple[np.ndarray, float]  # a feasible point, and a bound on how far it is above the optimum

SEARCH_TOLERANCE = 1e-10  # of the least penalty at stake
RESTART_SHARE = 0.5  # of the bits; deciding so many pays for shrinking the problem
RESTART_COST = 6  # in vertices of a small problem
SMALL = 60  # variables; below this, shrinking costs more than it saves
LEAST_PROGRESS = 0.02  # share of the bits that a round of direct solves must decide to earn another
PULL, MOST_PULL = 2.0, 15.0  # towards the first order: for each threshold of distance, and in all
GRACE = 0.4  # seconds past the time limit, to turn the best set into a point


def solve(problem: Problem, budget: Budget) -> Answer:
    """Minimise, shrinking the problem's box in place."""
    converged = tighten(problem, budget)
    x, gap, scratch = problem.low.copy(), 0.0, np.full(problem.size, -1)
    unsolved = problem.low < problem.high
    try:
        require_time(budget)
        for nodes, is_forest in _parts(problem):
            part = problem.restricted(nodes, x, scratch)
            require_time(budget)
            x[nodes], part_gap = solve_forest(part, budget) if is_forest else _solve_cyclic(part, converged, budget)
            problem.low[nodes], problem.high[nodes] = part.low, part.high  # rounding is charged by the box
            unsolved[nodes], gap = False, gap + part_gap
    except Stopped:
        pass
    except TooLargeError as error:
        logging.getLogger("polymrf").warning("%s That part is left unproved.", error)
    if len(nodes := np.flatnonzero(unsolved)):
        x[nodes], rest_gap = _guess(problem if unsolved.all() else problem.restricted(nodes, x, scratch), budget)
        gap += rest_gap
    return x, gap


def _parts(problem: Problem) -> Iterator[tuple[np.ndarray, bool]]:
    # Fixed variables cut the graph. All trees go together, as do all parts with nothing to decide.
    order, starts, cycles = components(problem.graph, problem.low < problem.high)
    if not len(order):
        return
    sizes = np.diff(starts)
    bits = np.add.reduceat((problem.high_state - problem.low_state)[order], starts[:-1])
    for chosen, is_forest in ((cycles == 0, True), ((cycles > 0) & (bits == 0), False)):
        if chosen.any():
            yield order[np.repeat(chosen, sizes)], is_forest
    hard = np.flatnonzero((cycles > 0) & (bits > 0))
    for part in hard[np.argsort(sizes[hard])]:
        yield order[starts[part] : starts[part + 1]], False


def _guess(problem: Problem, budget: Budget) -> Answer:
    x = local_minimum(problem, budget)
    return x, separable_gap(problem, x)


def _better(problem: Problem, first: Answer, second: Answer) -> Answer:
    # The better point with the better bound.
    change = energy_change(problem, first[0], second[0])
    if change <= 0:
        return second[0], max(min(second[1], first[1] + change), 0.0)
    return first[0], max(min(first[1], second[1] - change), 0.0)


def _solve_cyclic(problem: Problem, converged: bool, budget: Budget) -> Answer:
    if converged and not problem.open_bits and problem.curvature.min() >= 0:
        return problem.low, separable_gap(problem, problem.low)
    if problem.open_bits and (windows := level_windows(problem)) is not None:
        return _solve_by_levels(problem, windows, budget)
    order = elimination_order(problem.graph, budget)
    x, gap = _solve_ordered(problem.restricted(order, problem.low), converged, budget)
    return x[np.argsort(order)], gap


def _solve_by_levels(problem: Problem, windows: list[tuple[float, float, float]], budget: Budget) -> Answer:
    best = flat_point(problem)
    secured = possible = savings(problem, best)
    for potential, least, most in windows:
        if potential <= secured or budget.exhausted():
            possible = max(possible, potential)
            break
        if part := within(problem, least, most):
            x, gap = solve(part, budget)
            saved = savings(problem, x)
            possible = max(possible, min(saved + gap, potential))
            if saved > secured:
                best, secured = x, saved
    return best, max(possible - secured, 0.0)


def _solve_ordered(problem: Problem, converged: bool, budget: Budget) -> Answer:
    empty = empty_factor(problem.graph, diagonal(problem), budget)
    if problem.size > SMALL and problem.open_bits:
        return _solve_large(problem, empty, converged, budget)
    lowest = lowest_cursor(problem, empty, budget)
    if problem.open_bits:
        return _search(lowest, budget)
    # Every state is decided, so the energy is a quadratic, and a residual r leaves at most r @ inv(Q) @ r to gain.
    x, residual = lowest.walk.x, np.abs(lowest.walk.force)
    return x, float(residual @ solved(lowest.factor, residual))


def _solve_large(problem: Problem, empty: Factor, converged: bool, budget: Budget) -> Answer:
    # Try to shrink the problem, by the cheapest means first, and search it whole only if none works.
    bits, slack = problem.open_bits, 0.0
    try:
        if not converged:
            _tighten_directly(problem, empty, budget)
        if problem.open_bits >= RESTART_SHARE * bits:
            slack = tighten_by_blocks(problem, solve, RESTART_SHARE * bits, budget)
        require_time(budget)
        if problem.open_bits < RESTART_SHARE * bits:
            x, gap = solve(problem, budget)
        elif condensed := condense(problem, empty, budget):
            kept_x, gap = solve(condensed.target, budget)
            x = condensed.decode(kept_x)
        else:
            x, gap = _search(lowest_cursor(problem, empty, budget), budget)
    except Stopped:  # caught here, where the box is smallest
        x, gap = _guess(problem, budget)
    return x, gap + slack


def _tighten_directly(problem: Problem, empty: Factor, budget: Budget) -> None:
    # Sweeps converge slowly when edges are stiff; exact solves jump to where they are heading.
    while True:
        require_time(budget)
        bits = problem.open_bits
        problem.low[:] = np.minimum(lowest_cursor(problem, empty, budget).walk.x, problem.high)
        problem.high[:] = np.maximum(-lowest_cursor(problem.mirrored(), empty, budget).walk.x, problem.low)
        tighten(problem, budget)
        if problem.open_bits >= (1 - LEAST_PROGRESS) * bits:
            return


def _search(lowest: Cursor, budget: Budget) -> Answer:
    problem = lowest.problem
    bits, guess = open_bits(problem), local_minimum(problem, budget)
    target = SEARCH_TOLERANCE * _stakes(problem, bits).min()
    progress = _search_until_restart(lowest, bits, guess, target, budget)
    if progress is None or (best := _point_of(lowest, bits[progress.members], budget)) is None:
        return guess, separable_gap(problem, guess)
    answer = best, progress.gap + progress.error
    if progress.closed(target):
        return answer
    rest = _without_decided(problem, bits, progress)
    if rest.open_bits < len(bits) and not budget.exhausted():
        return _better(problem, answer, solve(rest, budget))
    return _better(problem, answer, (guess, separable_gap(problem, guess)))


def _point_of(lowest: Cursor, bits: np.ndarray, budget: Budget) -> np.ndarray | None:
    # The best x with these bits set. It is worth a short overrun, since without it the search is lost.
    for is_overrun in False, True:
        with suppress(Stopped):
            cursor = lowest.copy()
            cursor.raise_bits(bits, Budget(GRACE) if is_overrun else budget, audit=False)
            return cursor.walk.x
    return None


def _search_until_restart(
    lowest: Cursor, bits: np.ndarray, guess: np.ndarray, target: float, budget: Budget
) -> Progress | None:
    # Stop when the gap closes, or when enough bits are decided to go on with a smaller problem.
    def chain(order: np.ndarray) -> tuple[np.ndarray, float] | None:
        with suppress(Stopped):
            require_time(budget)
            cursor = lowest.copy()
            return cursor.raise_bits(bits[order], budget), cursor.walk.error[0]
        return None

    progress, first_restart = None, 0 if lowest.problem.size > SMALL else RESTART_COST
    for count, progress in enumerate(minimum_norm(chain, *_first_order(lowest.problem, bits, guess))):
        if progress.closed(target):
            break
        if count >= first_restart and np.logical_or(*progress.decided()).mean() > RESTART_SHARE:
            break
    return progress


def _stakes(problem: Problem, bits: np.ndarray) -> np.ndarray:
    # The penalty that each bit switches.
    return np.abs(problem.cost[bits // 2, np.where(bits % 2, ABOVE, BELOW)])


def _first_order(problem: Problem, bits: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, float]:
    # Order the bits by how far each variable, with its neighbours fixed at the guess, is past the value at which the
    # bit pays. Also returns the weight of that order in later ones, which grows with those distances.
    nodes, side = bits // 2, 2 * (bits % 2) - 1
    curvature = np.maximum(diagonal(problem)[nodes], TINY)
    stiffness = problem.stiffness[nodes]
    unheld = (guess - problem.anchor)[nodes] - gradient(problem, guess)[nodes] / curvature
    holding = curvature * np.where(stiffness > 0, stiffness / (stiffness + curvature), 1.0)
    threshold = np.sqrt(2 * _stakes(problem, bits) / holding)
    distance = np.abs(unheld).sum()
    pull = min(PULL * distance / max(threshold.sum(), distance / MOST_PULL, TINY), MOST_PULL)
    return np.argsort(side * threshold - unheld, kind="stable"), float(pull)


def _without_decided(problem: Problem, bits: np.ndarray, progress: Progress) -> Problem:
    rest, (inside, outside) = problem.copy_box(), progress.decided()
    np.maximum.at(rest.low_state, bits[inside] // 2, HELD + bits[inside] % 2)
    np.minimum.at(rest.high_state, bits[outside] // 2, BELOW + bits[outside] % 2)
    rest.confine()
    return rest
