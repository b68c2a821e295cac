"""The kinds of pairwise cost, and the value of each at a pair of labels."""

import numpy as np

from polymrf.kernels import kernel

TABLE = 0  # pool[start + a * width + b]
LINEAR = 1  # weight * min(|a - b|, cap); Potts has cap 1
QUADRATIC = 2  # weight * min((a - b)**2, cap)
PROFILE = 3  # pool[start + |a - b|], for sums of different structured costs on one edge


@kernel(allocates=False, inline=True)
def pair_cost(kind: int, weight: float, cap: float, pool: np.ndarray, start: int, width: int, a: int, b: int) -> float:
    if kind == TABLE:
        return pool[start + a * width + b]
    distance = abs(a - b)
    if kind == PROFILE:
        return pool[start + distance]
    if kind == QUADRATIC:
        distance *= distance
    # An infinite weight forbids disagreement, and must not turn agreement into NaN.
    return weight * min(distance, cap) if distance else 0.0
