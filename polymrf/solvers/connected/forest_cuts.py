"""The forest cuts of `dual_ascent` as rows ``>= 0``, on columns x by arc, then z by arc, then y by vertex.

A row has a 1 for each term on the left, and a -1 for its terminal. Its set W is worked out only for a certificate.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from polymrf.kernels import kernel
from polymrf.solvers.connected.network import Network, Star
from polymrf.solvers.connected.proofs import CUT, NEW_SET


def rows_of(columns: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Read rows that are listed end to end, each closed by the complement of its terminal's column."""
    layout = np.sign(columns + 0.5), np.maximum(columns, ~columns), np.append(0, np.flatnonzero(columns < 0) + 1)
    return sparse.csr_array(layout, shape=(len(layout[2]) - 1, n_columns))


class ForestCuts(NamedTuple):
    """Rows that hold for the trees of `usable` arcs."""

    network: Network
    usable: np.ndarray
    rows: sparse.csr_array

    def within(self, part: Network, usable: np.ndarray) -> "ForestCuts":
        """Restate the cuts for a part of the network. A forest's arc that leaves it makes its tail a payer."""
        whole, m = self.network, len(usable)
        vertex, is_kept = np.full(whole.size, -1), part.vertex_of >= 0
        vertex[whole.vertex_of[is_kept]] = part.vertex_of[is_kept]
        tail, head, arc = vertex[whole.tail], vertex[whole.head], np.full(len(whole.tail), -1)
        arc[(tail >= 0) & (head >= 0)] = np.arange(m)  # a part keeps the order of the edges
        payer = np.where(vertex >= 0, 2 * m + vertex, -1)
        on_tree = np.where(np.append(usable, False)[arc], arc, -1)
        column = np.concatenate([on_tree, np.where(arc >= 0, m + arc, payer[whole.tail]), payer])
        old = np.flatnonzero(column >= 0)
        rows = self.rows @ sparse.csr_array((np.ones(len(old)), (old, column[old])), (len(column), 2 * m + part.size))
        rows.data = np.sign(rows.data)  # a payer pays once
        has_terminal = rows[:, 2 * m :].minimum(0) @ (part.prize > 0) < 0
        return ForestCuts(part, usable, rows[np.flatnonzero(has_terminal)])

    def items(self, row: int) -> np.ndarray:
        """Describe one cut to the checker's `tree`."""
        return np.concatenate([[NEW_SET], *self._described(row)])

    def chained(self) -> tuple[np.ndarray, np.ndarray]:
        """Describe all the cuts, and return their order too. One whose set holds another's goes on from that."""
        chains: dict[int, list[list[int]]] = {}
        members, sizes = [], []  # as the bits of a number
        for row in range(self.rows.shape[0]):
            inside, _ = self._described(row)
            members.append(int.from_bytes(np.packbits(np.bincount(inside) > 0, bitorder="little").tobytes(), "little"))
            sizes.append((len(inside), int(inside[0]), row))
        for _, terminal, row in sorted(sizes):
            others, bits = chains.setdefault(terminal, []), members[row]
            fitting = (chain for chain in reversed(others) if members[chain[-1]] & bits == members[chain[-1]])
            if (chain := next(fitting, None)) is None:
                others.append(chain := [])
            chain.append(row)
        items, order = [np.zeros(0, np.int64)], []
        for chain in (chain for others in chains.values() for chain in others):
            is_new = np.ones(self.network.size, np.bool_)
            items.append(np.array([NEW_SET]))
            for row in chain:
                inside, forest = self._described(row)
                items += [inside[is_new[inside]], forest]
                is_new[inside] = False
            order += chain
        return np.concatenate(items), np.array(order, np.int64)

    def _described(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        entries = slice(*self.rows.indptr[row : row + 2])
        columns, signs = self.rows.indices[entries], self.rows.data[entries]
        is_term = np.zeros(self.rows.shape[1], np.bool_)
        is_term[columns[signs > 0]] = True
        terminal = int(columns[signs < 0][0]) - 2 * len(self.usable)
        return _describe(self.network.star, self.usable, is_term, terminal)


@kernel
def _describe(star: Star, usable: np.ndarray, is_term: np.ndarray, terminal: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the least set W of a cut with these terms, from its terminal on, and the items for its forest."""
    (first, arcs, heads), n, m = star, len(star.first) - 1, len(usable)
    served, queue, forest, count = is_term[2 * m :], np.empty(n, np.int64), np.empty(n + m + 1, np.int64), 0
    for vertex in range(n):
        if served[vertex]:
            queue[count], forest[count], count = vertex, n + vertex, count + 1
    place, size = 0, count
    while place < count:
        for slot in range(first[queue[place]], first[queue[place] + 1]):
            if is_term[m + (arcs[slot] ^ 1)]:  # even if its tail is served, as the LP's flows count on its charge
                forest[size], size = 2 * n + (arcs[slot] ^ 1), size + 1
                if not served[heads[slot]]:
                    served[heads[slot]], queue[count], count = True, heads[slot], count + 1
        place += 1
    forest[size] = CUT
    inside, place, count = np.zeros(n, np.bool_), 0, 1
    inside[terminal], queue[0] = True, terminal
    while place < count:
        for slot in range(first[queue[place]], first[queue[place] + (not served[queue[place]])]):
            if usable[arcs[slot] ^ 1] and not (is_term[arcs[slot] ^ 1] or inside[heads[slot]]):
                inside[heads[slot]], queue[count], count = True, heads[slot], count + 1
        place += 1
    return queue[:count], forest[: size + 1].copy()
