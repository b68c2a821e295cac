"""The relaxation of one subproblem, in which some spins are merged: rounds of cuts and sweeps, and its bound."""

import math
from typing import Any, NamedTuple

import numpy as np

from polymrf.evidence.steps import STOP, Deferred, Steps, step
from polymrf.kernels import kernel
from polymrf.kernels.hints import add_in_any_order
from polymrf.rounding import sum_error
from polymrf.solvers.core.point import FractionalPoint
from polymrf.solvers.core.run import Run
from polymrf.solvers.sdp.algebra import gram, multiply, padded_zeros
from polymrf.solvers.sdp.bounds import add_to_diagonal, least_shift, safety
from polymrf.solvers.sdp.hypermetric import LARGEST, Cliques, charge, separated, sign_of
from polymrf.solvers.sdp.mixing import Mixing, ascend, random_vectors, sweep
from polymrf.solvers.sdp.root import Proved
from polymrf.solvers.sdp.rounding import rounded
from polymrf.solvers.sdp.spins import SpinForm

_FIRST_STEP, _LONGEST_STEP, _GROWTH, _BACKING_OFF = 0.8, 6.0, 1.04, 0.75
_OSCILLATES = -0.5  # a correlation of successive changes
_SWEEPS, _MOMENTUM = 12, 0.6
_POLISHING_SWEEPS, _POLISHING_MOMENTUM = 60, 0.75
_ROOT_EFFORT, _WEIGHT_POWER, _CAUTION = 4, 8, 1.0


class Start(NamedTuple):
    """Spin p of the form is the signed spin ``names[p]`` of the subproblem, which has a row of `vectors` for each."""

    names: np.ndarray
    vectors: np.ndarray
    cliques: Cliques
    step: float
    optimism: float  # by how much the estimate of the bound was last too high

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.names, self.vectors, *self.cliques))

    def merged(self, kept: int, lost: int, differ: bool) -> "Start":
        """Give the later of two spins the earlier's value, or its negative."""
        names = 2 * (np.arange(len(self.vectors)) - (np.arange(len(self.vectors)) > lost))
        names[lost] = 2 * kept + differ
        vectors = np.delete(self.vectors, lost, axis=0)
        renamed = names[self.names >> 1] ^ (self.names & 1)
        return self._replace(names=renamed, vectors=vectors, cliques=self.cliques.renamed(names))

    def representatives(self) -> np.ndarray:
        """Return a signed spin of the form that equals each of the subproblem's."""
        spins = np.empty(len(self.vectors), np.int64)
        spins[self.names >> 1] = 2 * np.arange(len(self.names)) + (self.names & 1)
        return spins


class _Leaf(Deferred):
    """The step that proves a subproblem's bound, in terms of the form's spins."""

    def __init__(self, start: Start, diagonal: np.ndarray) -> None:
        self._spins, self._size, self._diagonal = start.representatives(), len(start.names), diagonal
        self._cliques = start.cliques.subset(start.cliques.multipliers > 0)

    def steps(self) -> Steps:
        members, sizes, multipliers = self._cliques
        members, diagonal = members[np.arange(LARGEST) < sizes[:, None]], np.zeros(self._size)
        # Our matrix leaves out each member's own square, which the checker charges.
        squares = np.bincount(members >> 1, multipliers.repeat(sizes), len(self._spins))
        diagonal[self._spins >> 1] = self._diagonal + squares
        members = self._spins[members >> 1] ^ (members & 1)
        return step("semidefinite", diagonal, multipliers.astype(float), sizes, members.astype(np.int16))


class Node:
    """A `Relaxation` of a subproblem on spins."""

    def __init__(self, form: SpinForm, start: Start, run: Run, rng: np.random.Generator, cuts: bool = True) -> None:
        self.form, self.run, self.rng, self._cuts = form, run, rng, cuts
        self.names, vectors, self.cliques, self.step, self._optimism = start
        n = self.n = len(vectors)
        self.couplings, self.matrix = padded_zeros(n, n, float), padded_zeros(n, n)
        _merge(form.couplings, start.names, self.couplings)
        self.matrix[:], self.mixing = self._charged(), Mixing.of(self.matrix, vectors)
        self.vectors, self._rounds, self._shift = self.mixing.vectors, 0, 0.0
        sweep(self.mixing, 1, 0.0, run)

    @classmethod
    def root(cls, form: SpinForm, run: Run, cuts: bool) -> "Node":
        n, rng = len(form.couplings), np.random.default_rng(0)
        start = Start(2 * np.arange(n), random_vectors(n, rng), Cliques.zeros(0), _FIRST_STEP, 0.0)
        return cls(form, start, run, rng, cuts)

    @property
    def start(self) -> Start:
        return Start(self.names, self.vectors[: self.n], self.cliques, self.step, self._optimism)

    def advance(self) -> float:
        """Add cuts, except at first, and move vectors and multipliers. The step is kept just below oscillation."""
        if self._rounds and self._cuts:
            self.cliques = separated(self.cliques, self.vectors, self.n, int(self.rng.integers(2**62)))
        momentum, self._rounds = _MOMENTUM if self._cuts else _POLISHING_MOMENTUM, self._rounds + 1
        self._estimate, steadiness = ascend(self.mixing, self.cliques, _SWEEPS, self.step, momentum, self.run)
        self.step = self.step * _BACKING_OFF if steadiness < _OSCILLATES else min(self.step * _GROWTH, _LONGEST_STEP)
        return self.form.excess(self._estimate - _CAUTION * self._optimism)

    def prove(self, least: float, within: float) -> Proved:
        """Let copied vectors settle under the multipliers. Their fields give the diagonal, but for a shift."""
        n, form, matrix = self.n, self.form, self._charged()
        if n == 1:
            value = self.couplings[0, 0] - sum_error(4 * len(self.names) + 4, form.size)
            return Proved(form.excess(value), form.steps, STOP)
        self.matrix[:] = matrix  # which also clears the rounding that has built up
        _, vectors, fields, _ = settled = Mixing.of(self.matrix, self.vectors[:n])
        sweep(settled, _POLISHING_SWEEPS, _POLISHING_MOMENTUM, self.run)
        multiply(self.matrix, vectors, n, n, fields)
        add_to_diagonal(matrix, diagonal := -np.einsum("ij,ij->i", fields[:n], vectors[:n]).astype(float))
        sizes, multipliers = self.cliques.sizes.astype(float), self.cliques.multipliers
        value, least = float((multipliers * (1 - sizes)).sum() - diagonal.sum()), form.value(least)
        self._optimism = max(self._estimate - value, 0.0) if self._cuts else 0.0
        magnitude = form.size + float((multipliers * sizes**2).sum() + np.abs(diagonal).sum()) + abs(value - least)
        spare = safety(len(self.names), (sizes**2).sum(), magnitude)
        shift = least_shift(matrix, n, self._shift, (value - 3 * spare - least) / n, within / form.unit / n, self.run)
        if shift == math.inf:
            return Proved()
        self._shift, leaf = shift, _Leaf(self.start, diagonal + shift + spare / n)
        return Proved(form.excess(value - 2 * spare - n * shift), form.steps, leaf)

    def labelling(self) -> np.ndarray:
        return self.best_labelling(math.inf, _ROOT_EFFORT)

    def best_labelling(self, below: float, effort: int = 1) -> Any:
        """Round the vectors. Return None if the excess is clearly not below that given."""
        couplings = self.couplings.astype(np.float32)
        np.fill_diagonal(couplings, 0.0)
        spins = rounded(couplings, self.vectors, self.n, effort, self.rng)
        if self.form.excess(_value(self.couplings, spins) - safety(len(self.names), 0, self.form.size)) >= below:
            return None
        return self.form.decode(spins[self.names >> 1] * (1 - 2 * (self.names & 1)))

    def holds(self, labels: np.ndarray) -> bool:
        """Whether this labelling is one of the subproblem's."""
        is_taken = np.isin(self.form.labels, self.form.graph.label_start[:-1] + labels)
        signs, merged = np.append(1, is_taken) ^ (self.names & 1), np.empty(self.n, np.int64)
        merged[self.names >> 1] = signs
        return np.array_equal(merged[self.names >> 1], signs)

    def point(self) -> tuple[FractionalPoint, float] | None:
        graph = self.form.graph
        if self._cuts or graph.extremes.forbids[graph.n_variables :].any():
            return None
        vectors, marginals = self.vectors[: self.n].astype(float), np.zeros(len(graph.unary))
        vectors /= np.linalg.norm(vectors, axis=1)[:, None]
        marginals[self.form.labels] = np.clip((1 + vectors[1:] @ vectors[0]) / 2, 0, 1)
        marginals[self.form.references] = 1 - np.add.reduceat(marginals, graph.label_start[:-1])
        value = np.vdot(self.couplings[: self.n, : self.n] @ vectors, vectors)
        return FractionalPoint(marginals, graph.n_labels, None), self.form.excess(float(value))

    def branching_pair(self) -> tuple[int, int, bool]:
        """Return two heavy spins whose vectors are far from parallel, and whether they lean towards differing."""
        products = gram(self.vectors, self.n)[: self.n, : self.n]
        weights = (self.mixing.pulls / max(self.mixing.pulls.max(), 1e-30) + 1e-3) ** _WEIGHT_POWER
        scores = (1.001 - np.abs(products)) * np.outer(weights, weights)
        np.fill_diagonal(scores, -np.inf)
        kept, lost = sorted(divmod(int(scores.argmax()), self.n))
        return kept, lost, bool(products[kept, lost] < 0)

    def _charged(self) -> np.ndarray:
        matrix = self.couplings.copy()
        _charge_all(matrix, self.cliques)
        return matrix


@kernel
def _merge(couplings: np.ndarray, names: np.ndarray, out: np.ndarray) -> None:
    """Add up by rows, so that no coupling goes through more than 2n sums."""
    sums = np.empty(len(out))
    for p, name in enumerate(names):
        sums[:] = 0.0
        for q, other in enumerate(names):
            sums[np.uint64(other >> 1)] += sign_of(name ^ other) * couplings[p, q]
        for column, amount in enumerate(sums):
            out[name >> 1, column] += amount


@kernel(allocates=False)
def _charge_all(matrix: np.ndarray, cliques: Cliques) -> None:
    for clique, multiplier in enumerate(cliques.multipliers):
        charge(matrix, cliques, clique, multiplier)


@kernel(allocates=False)
def _value(couplings: np.ndarray, spins: np.ndarray) -> float:
    value = 0.0
    for p, spin in enumerate(spins):
        for q, other in enumerate(spins):
            value = add_in_any_order(value, spin * other * couplings[p, q])
    return value
