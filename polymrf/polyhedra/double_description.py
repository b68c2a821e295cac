"""The generators of a cone from its inequalities, in whole numbers of any size."""

import numpy as np

from polymrf.errors import TooLargeError

MOST_RAYS = 20_000
_MOST_WORK = 3e11  # multiplications in the adjacency tests; several seconds' worth
_PAIR_OVERHEAD = 32.0  # what looking at a pair of rays costs besides, in multiplications
_CHUNK = 2**22  # pairs of rays compared at once


def generators(equations: np.ndarray, inequalities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lines and extreme rays of ``equations @ v == 0, inequalities @ v >= 0``, one a row.

    This is Motzkin's double description method: start from the whole space, and cut by one row at a time.
    The arrays hold Python integers.
    """
    width = inequalities.shape[1]
    lines, rays = np.eye(width, dtype=int).astype(object), np.zeros((0, width), object)
    for row in equations:
        if (heights := _heights(lines, row)).any():
            lines = _spend_line(lines, heights, rays, row)[0]
    free, tight, work = len(lines), np.zeros((0, 0), bool), 0.0
    for row in inequalities:
        if (heights := _heights(lines, row)).any():
            lines, rays = _spend_line(lines, heights, rays, row)
            tight = np.pad(tight, (0, 1), constant_values=True)
            tight[-1, -1] = False
            continue
        heights = _heights(rays, row)
        above, below = np.flatnonzero(heights > 0), np.flatnonzero(heights < 0)
        if not len(below):
            continue
        first, second, work = _adjacent(tight, above, below, free - len(lines) - 2, work)
        crossings = primitive(heights[first, None] * rays[second] - heights[second, None] * rays[first])
        kept, on_plane = heights >= 0, np.ones(len(first), bool)
        rays = np.vstack([rays[kept], crossings])
        tight = np.vstack([tight[kept], tight[first] & tight[second]])
        tight = np.column_stack([tight, np.append(heights[kept] == 0, on_plane)])
    return lines, rays


def primitive(rows: np.ndarray) -> np.ndarray:
    """Divide each row of whole numbers by their greatest common divisor."""
    return rows // np.maximum(np.gcd.reduce(rows, axis=1, initial=0), 1)[:, None]


def _heights(vectors: np.ndarray, row: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(row)
    return (vectors[:, used] * row[used]).sum(axis=1)


def _spend_line(
    lines: np.ndarray, heights: np.ndarray, rays: np.ndarray, row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slide everything along one line onto the row's plane. Half of that line becomes the last ray."""
    chosen = np.flatnonzero(heights)[-1]
    pivot, height = lines[chosen] * (1 if heights[chosen] > 0 else -1), abs(heights[chosen])
    moved = [np.delete(lines, chosen, axis=0), rays.copy()]
    for vectors in moved:
        off = np.flatnonzero(distances := _heights(vectors, row))
        vectors[off] = primitive(height * vectors[off] - distances[off, None] * pivot)
    return moved[0], np.vstack([moved[1], pivot])


def _adjacent(
    tight: np.ndarray, above: np.ndarray, below: np.ndarray, needed: int, work: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Pair the rays that span an edge: they share enough tight rows, and no third ray is tight on all of those."""
    counts, (n_rays, n_rows) = tight.astype(np.float32), tight.shape
    slack, step = 1 - counts.T, max(_CHUNK // n_rays, 1)
    edges, total = [np.zeros((0, 2), np.int64)], n_rays - len(below)
    for start in range(0, len(above), step):
        some = above[start : start + step]
        rows, columns = np.nonzero(counts[some] @ counts[below].T >= needed)
        pairs = np.column_stack([some[rows], below[columns]])
        work += (len(some) * len(below) + len(pairs) * n_rays) * (n_rows + _PAIR_OVERHEAD)
        if work > _MOST_WORK:
            raise TooLargeError("This polytope is too complex to enumerate exactly; use support or outline.")
        for batch in np.array_split(pairs, len(pairs) // step + 1):
            shared = counts[batch[:, 0]] * counts[batch[:, 1]]
            edges.append(batch[np.count_nonzero(shared @ slack == 0, axis=1) == 2])
            total += len(edges[-1])
        if total > MOST_RAYS:
            raise TooLargeError(f"Exact enumeration is for small polytopes, and this one passed {MOST_RAYS:,} faces.")
    first, second = np.concatenate(edges).T
    return first, second, work
