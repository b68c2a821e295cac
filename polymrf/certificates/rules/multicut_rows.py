"""Rows in whole numbers that every clustering meets, on z, which is 1 for each edge that is unsatisfied."""

import numpy as np
from scipy import sparse

from polymrf.arrays import starts_of
from polymrf.certificates.rules.cases import Meter
from polymrf.certificates.rules.layout import require, require_below

_CYCLE, _STAR, _HALF = range(3)
_LARGEST = 2**24  # so that every sum of rows is exact


def derived_rows(
    n: int, ends: np.ndarray, repels: np.ndarray, kinds: np.ndarray, sizes: np.ndarray, items: np.ndarray, meter: Meter
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the matrix and the upper limits."""
    require_below(kinds, 3, "kinds")
    meter.allocate(len(items))
    m, count, start = len(ends), len(kinds), starts_of(sizes)
    row = np.repeat(np.arange(count), sizes)
    kind, place = kinds[row], np.arange(len(items)) - start[row]
    require_below(items[kind != _HALF], m, "edges")
    # An edge of a closed walk is not cut alone.
    visits = np.sort((row[kind == _CYCLE, None] * n + ends[items[kind == _CYCLE]]).ravel())
    require((visits[::2] == visits[1::2]).all(), "The edges of a cycle do not close up.")
    signs, limits = np.where(place == 0, 1.0, -1.0), np.zeros(count)
    for size in np.unique(sizes[kinds == _STAR]).tolist():
        stars = np.flatnonzero((kinds == _STAR) & (sizes == size))
        places = start[stars, None] + np.arange(size)
        k = _checked_spokes(ends[items[places]])
        signs[places], limits[stars] = np.where(np.arange(size) < k, -1.0, 1.0), size - 2 * k + 1
    # So far the rows are on the edges that are cut. A repelling edge is cut by 1 - z.
    row_of, edge, signs = row[kind != _HALF], items[kind != _HALF], signs[kind != _HALF]
    limits -= np.bincount(row_of, signs * repels[edge], count)
    columns = np.append(edge, np.full(count, m))  # the last column has the limits
    entries = np.append(np.where(repels[edge], -signs, signs), limits), (np.append(row_of, np.arange(count)), columns)
    matrix = _with_halves(sparse.csr_array(entries, (count, m + 1)), row[kind == _HALF], items[kind == _HALF], meter)
    return matrix[:, :m], matrix[:, m:].toarray().ravel()


def _checked_spokes(stars: np.ndarray) -> int:
    """Check the ends of equally many edges for each star, and return how many of those are spokes."""
    k = int((2 * stars.shape[1]) ** 0.5)
    require(k >= 2 and k * (k + 1) // 2 == stars.shape[1], "A star has the wrong number of edges.")
    hub = np.where((stars[:, 0, :1] == stars[:, 1]).any(axis=1), stars[:, 0, 0], stars[:, 0, 1])[:, None]
    require((stars[:, :k] == hub[:, :, None]).any(axis=2).all(), "A star's spokes have no common end.")
    tips, (later, earlier) = stars[:, :k].sum(axis=2) - hub, np.tril_indices(k, -1)
    rim = np.sort(np.stack([tips[:, later], tips[:, earlier]], axis=2), axis=2)
    require(np.array_equal(rim, stars[:, k:]), "A star lacks an edge between two of its tips.")
    return k


def _with_halves(matrix: sparse.csr_array, row: np.ndarray, items: np.ndarray, meter: Meter) -> sparse.csr_array:
    """Fill in each half once the rows that it cites are there."""
    count, m, cites = matrix.shape[0], matrix.shape[1] - 1, items >= 0
    require(((items < row) & (items >= -m)).all(), "A half cites a later row, or an edge that is out of range.")
    sums = sparse.csr_array((np.ones(cites.sum()), (row[cites], items[cites])), (count, count))
    columns = np.append(-1 - items[~cites], np.full((~cites).sum(), m))
    raised = sparse.csr_array((np.ones(len(columns)), (np.tile(row[~cites], 2), columns)), matrix.shape)
    waiting = np.isin(np.arange(count), row)
    while True:
        require(np.abs(matrix.data).max(initial=0) < _LARGEST, "A row's numbers are too large.")
        if not waiting.any():
            return matrix
        ready = waiting & (sums @ waiting == 0)
        meter.allocate(int((sums @ np.diff(matrix.indptr))[ready].sum()) + matrix.nnz + count)
        chosen = sparse.diags_array(1.0 * ready, format="csr")
        chosen.eliminate_zeros()
        halves = (chosen @ sums) @ matrix + chosen @ raised
        halves.data = np.floor(halves.data / 2)
        matrix, waiting = matrix + halves, waiting & ~ready
