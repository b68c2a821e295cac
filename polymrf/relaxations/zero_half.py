"""Zero-half cuts (Caprara and Fischetti 1996): add up whole rows ``a x <= b``, halve the sum, and round it down.

At a point x >= 0 the result is violated by half of 1 - loss, if the limits add up to an odd number. The loss is the
rows' slack, plus x in the columns whose sum is odd. Gaussian elimination modulo 2 looks for sums that lose little.
"""

import math

import numpy as np
from scipy import sparse

from polymrf.kernels import kernel

_TIGHT, _MOST_LOSS = 1e-6, 0.9
_MOST_ROWS = 4000  # of the dense matrix


def odd_sums(rows: sparse.csr_array, limits: np.ndarray, x: np.ndarray, most: int) -> sparse.csr_array:
    """Return up to `most` sets of rows that give violated cuts, as the rows of a matrix of ones.

    >>> triangle = sparse.csr_array([[1, 1, 0], [0, 1, 1], [1, 0, 1]])
    >>> odd_sums(triangle, np.ones(3), np.full(3, 0.5), 1).toarray()
    array([[1., 1., 1.]])
    """
    slack = np.maximum(limits - rows @ x, 0.0)
    slack[slack < _TIGHT] = 0.0
    is_fractional = (slack < _MOST_LOSS) & (rows @ ((x > _TIGHT) & (x < 1 - _TIGHT)) > 0)
    used = (is_fractional @ rows > 0) & (x > _TIGHT)
    # A row with a single column at 1 serves to make that column even.
    chosen = np.flatnonzero(is_fractional | ((slack == 0) & (limits == 1) & (rows @ used == 1)))
    return lightest_odd_sums(rows, limits % 2 == 1, slack, x, chosen, np.flatnonzero(used), most)


def lightest_odd_sums(
    rows: sparse.csr_array,
    is_odd: np.ndarray,
    slack: np.ndarray,
    x: np.ndarray,
    chosen: np.ndarray,
    columns: np.ndarray,
    most: int,
) -> sparse.csr_array:
    """The same among the `chosen` rows, given whether each limit is odd. Only `columns` count in the loss."""
    slack = np.where(slack < _TIGHT, 0.0, slack)
    chosen = chosen[np.argsort(slack[chosen], kind="stable")[:_MOST_ROWS]]
    columns = columns[rows[chosen].sum(axis=0)[columns] > 0]
    columns = columns[np.argsort(-x[columns], kind="stable")]
    part = rows[chosen][:, columns].tocoo()
    odd = part.data % 2 == 1
    words = len(columns) // 64 + 1
    bits = np.zeros((len(chosen), words + len(chosen) // 64 + 1), np.uint64)
    place = np.append(part.col[odd], 64 * words + np.arange(len(chosen))).astype(np.uint64)
    np.bitwise_or.at(bits, (np.append(part.row[odd], np.arange(len(chosen))), place // 64), np.uint64(1) << place % 64)
    best, score = np.zeros_like(bits), np.zeros(len(chosen))
    weights = np.concatenate([x[columns], np.zeros(64 * words - len(columns)), slack[chosen]])
    _eliminate(bits, words, is_odd[chosen], weights, best, score)
    top = np.argsort(-score, kind="stable")[: min(most, np.count_nonzero(score))]
    row, member = np.nonzero(np.unpackbits(best[top, words:].view(np.uint8), axis=1, bitorder="little"))
    return sparse.csr_array((np.ones(len(row)), (row, chosen[member])), shape=(len(top), len(is_odd)))


@kernel(allocates=False)
def _eliminate(
    bits: np.ndarray, words: int, is_odd: np.ndarray, weights: np.ndarray, best: np.ndarray, score: np.ndarray
) -> None:
    """A row of `bits` marks its odd columns in the first `words`, and then the rows that it is the sum of."""
    for pivot in range(len(bits)):
        word = 0
        while word < words and not bits[pivot, word]:
            word += 1
        if word == words:
            continue
        bit = bits[pivot, word] & (~bits[pivot, word] + np.uint64(1))  # its heaviest column
        if weights[64 * words + pivot] >= weights[64 * word + _place(bit)]:
            continue
        for row in range(len(bits)):
            if row != pivot and bits[row, word] & bit:
                for at in range(bits.shape[1]):
                    bits[row, at] ^= bits[pivot, at]
                is_odd[row] ^= is_odd[pivot]
                found = _score(bits[row], weights) if is_odd[row] else 0.0
                if found > score[row]:
                    score[row] = found
                    for at in range(bits.shape[1]):
                        best[row, at] = bits[row, at]


@kernel(allocates=False, inline=True)
def _score(bits: np.ndarray, weights: np.ndarray) -> float:
    """The violation, with a preference for short sums, whose cuts are sparse."""
    loss, count = 0.0, 0
    for word in range(len(bits)):
        rest = bits[word]
        while rest:
            bit = rest & (~rest + np.uint64(1))
            rest, loss, count = rest ^ bit, loss + weights[64 * word + _place(bit)], count + 1
            if loss > _MOST_LOSS:
                return 0.0
    return (1 - loss) / np.sqrt(count)


@kernel(allocates=False, inline=True)
def _place(bit: np.uint64) -> int:
    return math.frexp(np.float64(bit))[1] - 1
