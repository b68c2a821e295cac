"""The arithmetic of bucket elimination on one block, which has a *cell* for each label that goes and each entry.

The cells of one label lie together, so the inner loops run over consecutive memory.
"""

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.exponentials import cost_of, weight_of
from polymrf.kernels.hints import add_in_any_order

SCATTERED, CONSTANT, CONSECUTIVE = range(3)  # how a table's entries lie under a block's entries for one label


@kernel(allocates=False)
def add_table(table: np.ndarray, lie: int, offsets: np.ndarray, size: int, sums: np.ndarray) -> None:
    for cell in range(0 if lie == CONSECUTIVE else len(sums)):
        sums[cell] += table[offsets[cell]]
    for label in range(len(sums) // size if lie == CONSECUTIVE else 0):
        source, run = table[offsets[label * size] :], sums[label * size :]
        for cell in range(size):
            run[cell] += source[cell]


@kernel(allocates=False)
def collect(cells: np.ndarray, is_soft: bool, lie: int, offsets: np.ndarray, size: int, table: np.ndarray) -> None:
    """The transpose of `add_table`, for beliefs."""
    for cell in range(0 if lie == CONSECUTIVE else len(cells)):
        table[offsets[cell]] = joined(table[offsets[cell]], cells[cell], is_soft)
    for label in range(len(cells) // size if lie == CONSECUTIVE else 0):
        target, run = table[offsets[label * size] :], cells[label * size :]
        for cell in range(size):
            target[cell] = joined(target[cell], run[cell], is_soft)


@kernel(allocates=False)
def add_by_label(steady: np.ndarray, each: np.ndarray, sums: np.ndarray) -> None:
    size = len(sums) // len(each)
    for label in range(len(each)):
        source, run, cost = steady[label * size :], sums[label * size :], each[label]
        for cell in range(size):
            run[cell] = source[cell] + cost


@kernel(allocates=False)
def gather(cells: np.ndarray, is_soft: bool, gathered: np.ndarray, each: np.ndarray) -> None:
    """The transpose of `add_by_label`, for beliefs."""
    size = len(cells) // len(each)
    for cell in range(len(cells)):
        gathered[cell] = joined(gathered[cell], cells[cell], is_soft)
    for label in range(len(each)):
        run, total = cells[label * size : (label + 1) * size], 0.0
        for cell in range(size if is_soft else 0):
            total = add_in_any_order(total, run[cell])
        each[label] = total if is_soft else least_of(run)


@kernel(allocates=False, inline=True)
def least_of(values: np.ndarray) -> float:
    least = np.inf
    for item in range(len(values)):
        least = values[item] if values[item] < least else least
    return least


@kernel(allocates=False, inline=True)
def joined(belief: float, other: float, is_soft: bool) -> float:
    return belief + other if is_soft else other if other < belief else belief


@kernel(allocates=False)
def weigh(sums: np.ndarray, temperature: float, least: np.ndarray, total: np.ndarray) -> None:
    """Find each entry's least cell. Above temperature 0, turn cells into weights beside that one's, and total them."""
    size = len(least)
    for entry in range(size):
        least[entry] = sums[entry]
    for label in range(1, len(sums) // size):
        run = sums[label * size :]
        for entry in range(size):
            least[entry] = run[entry] if run[entry] < least[entry] else least[entry]
    if temperature == 0:
        return
    if len(sums) == 2 * size:  # one exponential is then enough
        run, coldness = sums[size:], 1 / temperature
        for entry in range(size):
            rise = run[entry] - sums[entry]
            weight = weight_of(abs(rise) * coldness)
            sums[entry], run[entry] = 1.0 if rise >= 0 else weight, weight if rise >= 0 else 1.0
            total[entry] = 1 + weight
        return
    for label in range(len(sums) // size):
        run = sums[label * size :]
        for entry in range(size):
            run[entry] -= least[entry]
    coldness = 1 / temperature
    for cell in range(len(sums)):
        sums[cell] = weight_of(sums[cell] * coldness)
    fill(total, 0.0)
    for label in range(len(sums) // size):
        run = sums[label * size :]
        for entry in range(size):
            total[entry] += run[entry]


@kernel(allocates=False)
def soften(
    least: np.ndarray, temperature: float, total: np.ndarray, count: int, made: np.ndarray, lowest: np.ndarray
) -> None:
    """Write a block of the step's table, and keep the `lowest` that each of a block's entries has been."""
    share = 1 / count
    for entry in range(len(least) if temperature > 0 else 0):
        least[entry] += temperature * abs(cost_of(total[entry] * share))
    for entry in range(len(least)):
        made[entry], lowest[entry] = least[entry], joined(lowest[entry], least[entry], False)


@kernel(allocates=False)
def condition(cells: np.ndarray, temperature: float, least: np.ndarray, total: np.ndarray, given: np.ndarray) -> float:
    """Turn weighed cells into beliefs, from those `given` for the entries. Return their part of the entropy."""
    size, entropy = len(least), 0.0
    if 0 < temperature < 1:
        for label in range(len(cells) // size):
            run = cells[label * size :]
            for entry in range(size):
                chance = run[entry] / max(total[entry], 1.0)
                entropy = add_in_any_order(entropy, given[entry] * chance * cost_of(chance))
    for entry in range(size if temperature > 0 else 0):
        total[entry] = given[entry] / max(total[entry], 1.0)
    for label in range(len(cells) // size):
        run = cells[label * size :]
        if temperature > 0:
            for entry in range(size):
                run[entry] *= total[entry]
        else:
            for entry in range(size):
                run[entry] = given[entry] + (run[entry] - least[entry]) if run[entry] < np.inf else np.inf
    return entropy


@kernel(allocates=False, inline=True)
def fill(values: np.ndarray, value: float) -> None:
    for item in range(len(values)):
        values[item] = value


@kernel(allocates=False, inline=True)
def all_equal(values: np.ndarray, value: float) -> bool:
    item = 0
    while item < len(values) and values[item] == value:
        item += 1
    return item == len(values)
