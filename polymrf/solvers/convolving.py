"""Messages across an edge in float64, for the methods that keep their multipliers apart from TRW-S's own."""

from typing import Any

import numpy as np

from polymrf.kernels import kernel
from polymrf.kernels.convolution import min_convolve
from polymrf.kernels.lanes import Lanes, aligned_zeros, least, load, minimum, splat

# `min_convolve` needs up to this many times the widest label count on either side of its source's start.
_ROOM = 3


def convolution_work(widest: int) -> np.ndarray:
    """Return scratch space, into which a caller writes a source from `source_start` on."""
    return aligned_zeros(2 * _ROOM * widest, float)


@kernel(allocates=False, inline=True)
def source_start(work: np.ndarray) -> int:
    return len(work) // 2


@kernel(allocates=False, inline=True)
def convolve_source(
    edge: Any,
    pool: np.ndarray,
    backward: bool,
    work: np.ndarray,
    source_size: int,
    out: np.ndarray,
    target: int,
    target_size: int,
    forbidden: float,
    lanes: Lanes,
) -> Any:
    """Run `min_convolve` on the source in `work`, and return that source's least entry in every lane."""
    source, never = source_start(work), splat(forbidden, work, lanes)
    lowest = never
    for label in range(0, source_size, len(lanes)):
        lowest = minimum(lowest, load(work, source + label, lanes))
    lowest = least(lowest)
    min_convolve(edge, pool, backward, work, source, source_size, lowest, out, target, target_size, never, lanes)
    return lowest
