"""Min-sum dynamic programming on forests, with piecewise quadratic messages.

A subtree's message is ``m(t) = min over x of f(x) + weight (x - t)^2 / 2``, the Moreau envelope of its cost f; compare
"A parametric approach for solving convex quadratic optimization with indicators over trees" (arXiv:2404.08178).
The root's least cost is the optimum, and the gap is its distance from the energy of the point traced back.

A function is a run of rows, each a quadratic on an interval, in order. Intervals may be single points and
may leave gaps. Each quadratic is written about its lowest point, so distant pieces lose no digits.
"""

import numpy as np

from polymrf.arrays import require_memory
from polymrf.budget import Budget
from polymrf.gaussian.allowances import ROUNDING
from polymrf.gaussian.graph import Graph, components
from polymrf.gaussian.problem import ABOVE, BELOW, HELD, Problem, state_costs
from polymrf.gaussian.slack import take_in_slack
from polymrf.gaussian.stopping import is_set, require_time, run_stoppably
from polymrf.kernels import kernel

N_FIELDS = 6
LEFT, RIGHT, CENTRE, VALUE, SLOPE, CURVATURE = range(N_FIELDS)
USUAL_PIECES = 16  # for each variable; the pool doubles if it needs more
OWN_PIECES = 4  # at most: three states and the smooth term
PARTS = 3  # at most, that one piece gives to a message
PIECES_COPIED_AT_ONCE = 2**20
WORK_PER_PIECE = 50


def solve_forest(problem: Problem, budget: Budget) -> tuple[np.ndarray, float]:
    """Return a minimiser and a bound on its gap."""
    take_in_slack(problem, budget)
    size, origin = problem.size, np.clip(0.0, problem.low, problem.high)
    local = problem.shifted(origin)
    order = components(problem.graph, np.ones(size, bool))[0]
    parent, coupling = _parents(problem.graph, order)
    # Row 0 of `spans` locates each variable's own function in the pool, and row 1 its message.
    pool, spans = np.zeros((USUAL_PIECES * (size + USUAL_PIECES), N_FIELDS)), np.zeros((2, size, 2), np.int64)
    least = np.zeros(size)
    tree, left, used = (order, parent, coupling), size, 0
    while True:
        work = WORK_PER_PIECE * len(pool)
        left, used = run_stoppably(_collect, local, *tree, pool, spans, least, left, used, work=work, budget=budget)
        if not left:
            break
        pool = _doubled(pool, used, budget)
    step = run_stoppably(_descend, *tree, pool, spans, work=WORK_PER_PIECE * used, budget=budget)
    x = np.where(step == local.anchor, problem.anchor, origin + step).clip(problem.low, problem.high)
    # The programme's own value checks the point that was traced back from it.
    reached = local.graph.energy(step) + step @ (local.curvature * step / 2 + local.linear)
    reached += state_costs(local, step).sum()
    return x, abs(reached - least.sum())


def _doubled(pool: np.ndarray, used: int, budget: Budget) -> np.ndarray:
    require_memory(3 * pool.nbytes, "The dynamic programme")
    larger = np.zeros((2 * len(pool), N_FIELDS))
    for first in range(0, used, PIECES_COPIED_AT_ONCE):
        require_time(budget)
        rows = slice(first, min(first + PIECES_COPIED_AT_ONCE, used))
        larger[rows] = pool[rows]
    return larger


@kernel
def _parents(graph: Graph, order: np.ndarray) -> tuple:
    parent, coupling = np.zeros(order.size, np.int64), np.zeros(order.size)
    for node in order:
        parent[node] = -1
    for node in order:
        for entry in range(graph.starts[node], graph.starts[node + 1]):
            other = graph.neighbours[entry]
            if other != parent[node]:
                parent[other], coupling[other] = node, graph.weights[entry]
    return parent, coupling


@kernel(allocates=False, inline=True)
def _at(pool: np.ndarray, row: int, x: float) -> tuple[float, float]:
    offset = x - pool[row, CENTRE]
    bend = pool[row, CURVATURE] * offset
    return pool[row, VALUE] + offset * (pool[row, SLOPE] + bend / 2), pool[row, SLOPE] + bend


@kernel(allocates=False, inline=True)
def _write(
    pool: np.ndarray, row: int, left: float, right: float, centre: float, value: float, slope: float, curvature: float
) -> None:
    pool[row, LEFT], pool[row, RIGHT], pool[row, CENTRE] = left, right, centre
    pool[row, VALUE], pool[row, SLOPE], pool[row, CURVATURE] = value, slope, curvature


@kernel(allocates=False)
def _respond(pool: np.ndarray, row: int, coupling: float, target: float) -> tuple[float, float]:
    # Minimise a piece plus coupling * (x - target)^2 / 2. Returns the value and x.
    centre, left, right = pool[row, CENTRE], pool[row, LEFT], pool[row, RIGHT]
    curvature = pool[row, CURVATURE] + coupling
    slope = pool[row, SLOPE] + coupling * (centre - target)
    if curvature > 0:
        x = min(max(centre - slope / curvature, left), right)
    else:
        x = left if slope + curvature * ((left + right) / 2 - centre) > 0 else right
    return _at(pool, row, x)[0] + coupling * (x - target) ** 2 / 2, x


@kernel(allocates=False)
def _add(pool: np.ndarray, first: int, first_end: int, second: int, second_end: int, used: int) -> int:
    # Append the sum of a function and a continuous one that covers it. Returns the new end of the pool.
    for row in range(first, first_end):
        left = pool[row, LEFT]
        while True:
            while second + 1 < second_end and pool[second, RIGHT] <= left:
                second += 1
            right = min(pool[row, RIGHT], pool[second, RIGHT]) if second + 1 < second_end else pool[row, RIGHT]
            curvature = pool[row, CURVATURE] + pool[second, CURVATURE]
            centre = pool[row if pool[row, CURVATURE] > pool[second, CURVATURE] else second, CENTRE]
            if curvature > 0:
                centre -= (_at(pool, row, centre)[1] + _at(pool, second, centre)[1]) / curvature
            centre = min(max(centre, left), right)
            value, slope = _at(pool, row, centre)
            other_value, other_slope = _at(pool, second, centre)
            _write(pool, used, left, right, centre, value + other_value, slope + other_slope, curvature)
            used += 1
            left = right
            if left >= pool[row, RIGHT]:
                break
    return used


@kernel(allocates=False)
def _own_terms(problem: Problem, node: int, pool: np.ndarray, used: int) -> int:
    # Append the best state's cost. Releasing pays only beyond `reach` of the anchor.
    anchor, stiffness = problem.anchor[node], problem.stiffness[node]
    first, last = problem.low_state[node], problem.high_state[node]
    reach = np.sqrt(2 * max(problem.cost[node, BELOW], problem.cost[node, ABOVE]) / stiffness) if stiffness else 0.0
    for state in range(first, last + 1):
        left = max(problem.floor[node, state], problem.low[node])
        right = min(problem.ceiling[node, state], problem.high[node])
        if stiffness > 0 and state > first:
            left = max(left, anchor - reach if state == HELD else anchor + reach)
        if stiffness > 0 and state < last:
            right = min(right, anchor + reach if state == HELD else anchor - reach)
        if left <= right:
            _write(pool, used, left, right, anchor, problem.cost[node, state], 0.0, stiffness * (state == HELD))
            used += 1
    return used


@kernel(allocates=False, inline=True)
def _target_for(pool: np.ndarray, row: int, coupling: float, end: int) -> float:
    # The parent's value at which the best x in a piece reaches its left or right end.
    return pool[row, end] + _at(pool, row, pool[row, end])[1] / coupling


@kernel(allocates=False)
def _overtakes(pool: np.ndarray, old: int, new: int, coupling: float, low: float, high: float) -> float:
    # The parent's value in [low, high] from which the later piece is the better one; inf if never.
    # Its lead only grows.
    if _respond(pool, new, coupling, low)[0] <= _respond(pool, old, coupling, low)[0]:
        return low
    if _respond(pool, new, coupling, high)[0] >= _respond(pool, old, coupling, high)[0]:
        return np.inf
    for kink in range(4):
        target = _target_for(pool, new if kink < 2 else old, coupling, kink % 2)
        if low < target < high:
            old_value, new_value = _respond(pool, old, coupling, target)[0], _respond(pool, new, coupling, target)[0]
            if abs(old_value - new_value) <= ROUNDING * abs(new_value):
                return target
            low, high = (low, target) if new_value < old_value else (target, high)
    # Between kinks the lead is one quadratic. Solving again from the first root restores lost digits.
    middle = (low + high) / 2
    bend = 0.0
    for row, sign in ((new, 1.0), (old, -1.0)):
        if pool[row, LEFT] < _respond(pool, row, coupling, middle)[1] < pool[row, RIGHT]:
            bend += sign * coupling * coupling / (pool[row, CURVATURE] + coupling)
    for _ in range(3):
        old_value, old_x = _respond(pool, old, coupling, middle)
        new_value, new_x = _respond(pool, new, coupling, middle)
        lead, slope = old_value - new_value, coupling * (new_x - old_x)
        divisor = slope + np.sqrt(max(slope * slope - 2 * bend * lead, 0.0))
        if divisor > 0:
            middle = min(max(middle - 2 * lead / divisor, low), high)
    return middle


@kernel(allocates=False)
def _message(pool: np.ndarray, first: int, end: int, coupling: float, low: float, high: float, stack: int) -> int:
    # Append, at `end`, the least cost of a subtree for each value of its parent. Rows from `stack` are scratch:
    # each names a piece (VALUE) and the parent's value from which it is best (LEFT).
    top = stack
    for row in range(first, end):
        start = low
        while top > stack:
            start = _overtakes(pool, int(pool[top - 1, VALUE]), row, coupling, pool[top - 1, LEFT], high)
            if start > pool[top - 1, LEFT]:
                break
            top -= 1
        if start < np.inf:
            pool[top, LEFT], pool[top, VALUE] = start, row
            top += 1
    used = end
    for place in range(stack, top):
        finish = pool[place + 1, LEFT] if place + 1 < top else high
        used = _envelope(pool, int(pool[place, VALUE]), coupling, pool[place, LEFT], finish, end, used)
    return used


@kernel(allocates=False)
def _envelope(pool: np.ndarray, row: int, coupling: float, start: float, finish: float, first: int, used: int) -> int:
    # Append one piece's share of a message: x at its left end, then inside, then at its right end.
    enters = min(max(_target_for(pool, row, coupling, LEFT), start), finish)
    leaves = min(max(_target_for(pool, row, coupling, RIGHT), enters), finish)
    if pool[row, LEFT] == pool[row, RIGHT]:
        enters = leaves = finish
    elif enters < leaves:
        # Rounding would otherwise breed slivers where two pieces join smoothly.
        if coupling * (enters - start) ** 2 <= ROUNDING * _respond(pool, row, coupling, enters)[0]:
            enters = start
        if coupling * (finish - leaves) ** 2 <= ROUNDING * _respond(pool, row, coupling, leaves)[0]:
            leaves = finish
    inside = coupling * pool[row, CURVATURE] / (pool[row, CURVATURE] + coupling)
    for part, (left, right) in enumerate(((start, enters), (enters, leaves), (leaves, finish))):
        if left < right or (part == 0 and start == finish and used == first):
            centre = min(max(pool[row, CENTRE if part == 1 else part // 2], left), right)
            value, x = _respond(pool, row, coupling, centre)
            _write(pool, used, left, right, centre, value, coupling * (centre - x), inside if part == 1 else coupling)
            used += 1
    return used


@kernel(allocates=False)
def _move(pool: np.ndarray, first: int, end: int, target: int) -> int:
    for row in range(end - first):
        for column in range(N_FIELDS):
            pool[target + row, column] = pool[first + row, column]
    return target + end - first


@kernel(allocates=False)
def _add_messages(
    pool: np.ndarray, first: int, end: int, spans: np.ndarray, children: np.ndarray, runs: np.ndarray, flag: np.ndarray
) -> int:
    # Add the messages that exist to the pool's last function. Adding runs of like length keeps a hub cheap.
    depth, runs[0] = 0, first
    for place, child in enumerate(children):
        if is_set(flag):
            break
        if spans[child, 0] < spans[child, 1]:
            depth += 1
            runs[depth], end = end, _move(pool, spans[child, 0], spans[child, 1], end)
        while depth and (place == children.size - 1 or 2 * (end - runs[depth]) >= runs[depth] - runs[depth - 1]):
            end = _move(pool, end, _add(pool, runs[depth - 1], runs[depth], runs[depth], end, end), runs[depth - 1])
            depth -= 1
    return end


@kernel
def _collect(
    problem: Problem,
    order: np.ndarray,
    parent: np.ndarray,
    coupling: np.ndarray,
    pool: np.ndarray,
    spans: np.ndarray,
    least: np.ndarray,
    left: int,
    used: int,
    flag: np.ndarray,
) -> tuple[int, int]:
    # Pass messages from the leaves until the pool is full. Returns how many variables are left, and the pool's end.
    graph = problem.graph
    runs = np.zeros(64, np.int64)  # each is less than half as long as the one before, so this is enough
    while left and not is_set(flag):
        node = order[left - 1]
        neighbours = graph.neighbours[graph.starts[node] : graph.starts[node + 1]]
        pieces = OWN_PIECES
        for child in neighbours:
            pieces += spans[1, child, 1] - spans[1, child, 0]
        if used + (PARTS + 3) * pieces > len(pool):  # the message, the function, and scratch for each
            break
        own = _own_terms(problem, node, pool, used)
        _write(pool, own, -np.inf, np.inf, 0.0, 0.0, problem.linear[node], problem.curvature[node])
        end = _move(pool, own + 1, _add(pool, used, own, own, own + 1, own + 1), used)
        end = _add_messages(pool, used, end, spans[1], neighbours, runs, flag)
        if is_set(flag):
            break
        least[node] = np.inf
        for row in range(used, end):
            least[node] = min(least[node], _respond(pool, row, 0.0, 0.0)[0])
        for row in range(used, end):
            pool[row, VALUE] -= least[node]
        spans[0, node, 0], spans[0, node, 1] = used, end
        above, first, used = parent[node], used, end
        if above >= 0:
            stack = end + PARTS * pieces
            used = _message(pool, first, end, coupling[node], problem.low[above], problem.high[above], stack)
            spans[1, node, 0], spans[1, node, 1] = end, used
        left -= 1
    return left, used


@kernel
def _descend(
    order: np.ndarray, parent: np.ndarray, coupling: np.ndarray, pool: np.ndarray, spans: np.ndarray, flag: np.ndarray
) -> np.ndarray:
    x = np.zeros(order.size)
    for node in order:
        if is_set(flag):
            break
        least, target = np.inf, x[parent[node]]
        for row in range(spans[0, node, 0], spans[0, node, 1]):
            value, candidate = _respond(pool, row, coupling[node], target)
            if value < least:
                least, x[node] = value, candidate
    return x
