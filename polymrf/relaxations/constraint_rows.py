"""Linear and all-different constraints as rows on pseudomarginals: plain, multiplied by a label, and as covers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from polymrf.arrays import ranges, require_memory, starts_of
from polymrf.kernels.paths import VIOLATED_BY
from polymrf.model import FactorGraph, Model
from polymrf.model.constraint_sets import RowSet, row_set
from polymrf.model.constraints import Constraint, Linear
from polymrf.polyhedra import Polyhedron
from polymrf.relaxations.cuts import Cuts, Point, Separator
from polymrf.relaxations.program import MarginalProgram

_LP_BITS = 30  # HiGHS takes a coefficient that is smaller still, beside a row's largest, for zero
_PLAIN_BITS, _EXPORT_BITS = 20, 40  # smaller weights, and in an export smaller sums, are left as they are
_BYTES_A_PRODUCT, _TINY, _LEEWAY = 80, 2.0**-27, 2.0**-14


class Reason(tuple):
    """A constraint's number, its row and more: the mark of a cut that a certificate can check."""


def scaled_rows(rows: RowSet, n_columns: int) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Return the matrix and limits for an LP solver, and the power of two by which each row was multiplied."""
    largest = np.zeros(len(rows.limits))
    np.maximum.at(largest, row := rows.row, rows.weights.astype(float))
    scale = np.where(largest < 2**_PLAIN_BITS, 1.0, 2.0 ** (10 - np.frexp(largest)[1]))
    weights = np.where(rows.weights * 2.0**_LP_BITS < largest[row], 0.0, rows.weights * scale[row])
    matrix = sparse.csr_array((weights, rows.labels, rows.start), shape=(len(largest), n_columns), copy=True)
    matrix.eliminate_zeros()
    return matrix, rows.limits * scale, scale


def with_constraints(program: MarginalProgram, model: Model, products: bool = False) -> MarginalProgram:
    """Add the constraints' rows, and perhaps their products with every label, over the program's pairs."""
    if not model.constraints:
        return program
    rows, size = row_set(model.constraints, program.simplex_start), program.simplex_start[len(program.n_labels)]
    # No weight is dropped here. HiGHS loads none above 1e15.
    scale = np.where(np.bincount(rows.row, rows.weights, len(rows.limits)) < 2.0**_EXPORT_BITS, 1.0, 2.0**-16)
    whole = sparse.csr_array((rows.weights * scale[rows.row], rows.labels, rows.start), shape=(len(scale), size))
    program.add_matrix(whole, -np.inf, rows.limits * scale, np.arange(size))
    if products and len(scale):
        matrix, limits, _ = scaled_rows(rows, size)
        tables = np.flatnonzero(np.diff(program.scope_start) == 2)
        ends = program.variables[program.scope_start[tables, None] + np.arange(2)]
        lifted = Products(program.n_labels, ends, program.simplex_start[tables], matrix, limits)
        every = np.divmod(np.arange(size * len(limits)), size)
        program.add_matrix(lifted.rows(*every, program.n_columns), -np.inf, 0.0, np.arange(program.n_columns))
    return program


def add_coarse_rows(program: Polyhedron, rows: RowSet, n_labels: int) -> None:
    """Add the rows with their last bits dropped, as a MIP solver's tolerances could cut a labelling off a finer row."""
    largest = np.zeros(len(rows.limits), np.int64)
    np.maximum.at(largest, rows.row, rows.weights)
    shift = np.maximum(np.frexp(largest.astype(float))[1] - _PLAIN_BITS, 0)
    coarse = rows._replace(weights=rows.weights >> shift[rows.row], limits=rows.limits >> shift)
    matrix, limits, _ = scaled_rows(coarse, n_labels)
    program.add_matrix(matrix, -np.inf, limits, np.arange(n_labels))


class Products:
    """Rows times the indicator of one label: level 1 of reformulation-linearisation (Adams and Sherali 1986).

    The product of two variables' indicators is an entry of their pair. No weight is negative, so one that has no
    pair may be left out.
    """

    def __init__(
        self, n_labels: np.ndarray, ends: np.ndarray, first: np.ndarray, matrix: sparse.csr_array, limits: np.ndarray
    ) -> None:
        start, sizes = starts_of(n_labels), n_labels[ends].prod(axis=1)
        require_memory(_BYTES_A_PRODUCT * sizes.sum(dtype=float), "Multiplying the constraints by labels")
        entry, pair, own = (
            ranges(np.zeros_like(sizes), sizes),
            np.repeat(np.arange(len(ends)), sizes),
            np.arange(start[-1]),
        )
        one, other = start[ends[pair]].T + np.divmod(entry, n_labels[ends[pair, 1]])
        columns = np.concatenate([first[pair] + entry] * 2 + [own])
        where = np.concatenate([one, other, own]), np.concatenate([other, one, own])
        #: One more than the column of each two labels' product.
        self.column = sparse.csr_array((columns + 1, where), shape=(len(own), len(own)))
        self.matrix, self.limits = matrix[:, : len(own)], limits

    def violations(self, x: np.ndarray) -> np.ndarray:
        """Return each row's by each label."""
        joint = sparse.csr_array((x[self.column.data - 1], self.column.indices, self.column.indptr), self.column.shape)
        return (self.matrix @ joint).toarray() - np.outer(self.limits, x[: joint.shape[0]])

    def rows(self, which: np.ndarray, factors: np.ndarray, n_columns: int) -> sparse.csr_array:
        """Return these rows times these labels, each at most 0."""
        require_memory(_BYTES_A_PRODUCT * np.diff(self.matrix.indptr)[which].sum(dtype=float), "The multiplied rows")
        part = self.matrix[which].tocoo()
        columns = np.asarray(self.column[factors[part.row], part.col] if part.nnz else part.col).ravel() - 1
        known = columns >= 0
        where = np.append(part.row[known], np.arange(len(which))), np.append(columns[known], factors)
        matrix = sparse.csr_array((np.append(part.data[known], -self.limits[which]), where), (len(which), n_columns))
        # A weight less the limit can be too small for an LP solver. To lower it keeps the row valid.
        matrix.data = np.where(np.abs(matrix.data) < _TINY, -_TINY * (matrix.data < 0), matrix.data)
        matrix.eliminate_zeros()
        return matrix


def constraint_separators(
    constraints: Sequence[Constraint], graph: FactorGraph, *, products: bool = False, covers: bool = False
) -> list[Separator]:
    """Return a separator for the rows, and one for each further kind of cut that is asked for."""
    if not constraints:
        return []
    rows, size = row_set(constraints, graph.label_start), len(graph.unary)
    matrix, limits, scale = scaled_rows(rows, size)
    if covers:  # they settle a sum that misses by a last digit, which would leave the LP infeasible with no proof
        limits = limits + _LEEWAY * (scale < 1)

    def cuts(point: Point, matrix: Any, limits: Any, which: np.ndarray, factors: np.ndarray) -> list[Cuts]:
        matrix.resize(len(which), len(point.x))
        details = zip(rows.owner[which], rows.place[which], factors, scale[which], strict=True)
        return (
            [Cuts(matrix, -np.inf, limits, reasons=[Reason(("rows", *row)) for row in details])] if len(which) else []
        )

    def violated_rows(point: Point) -> list[Cuts]:
        which = np.flatnonzero(matrix @ point.x[:size] > limits + VIOLATED_BY)
        return cuts(point, matrix[which], limits[which], which, np.full(len(which), -1))

    def violated_products(lifted: Products, point: Point) -> list[Cuts]:
        which, factors = np.nonzero(lifted.violations(point.x) > VIOLATED_BY)
        return cuts(point, lifted.rows(which, factors, len(point.x)), 0.0, which, factors)

    def violated_covers(point: Point) -> list[Cuts]:
        return cover_cuts(constraints, graph.label_start, point.x)

    separators: list[Separator] = [violated_rows, *[violated_covers] * covers]
    if products:
        first = graph.entry_start[graph.n_variables :][: graph.n_pairs]
        separators.append(partial(violated_products, Products(graph.n_labels, graph.pairs.ends, first, matrix, limits)))
    return separators


def cover_cuts(constraints: Sequence[Constraint], label_start: np.ndarray, x: np.ndarray) -> list[Cuts]:
    """Find for each linear constraint a minimal cover (Balas 1975) among the heaviest likely labels.

    The sums are exact, so this cuts off every whole point that breaks a constraint, by however little.
    """
    found = []
    for number, constraint in enumerate(constraints):
        if not isinstance(constraint, Linear):
            continue
        columns, sizes = constraint.columns(label_start), constraint.n_labels
        member, mass = np.repeat(np.arange(len(sizes)), sizes), x[columns]
        for side, (weights, limit) in enumerate(constraint.sides):
            used = np.flatnonzero((mass > VIOLATED_BY) & (weights > 0))
            if limit < 0 or weights[used].sum() <= limit:
                continue
            used = used[np.argsort(-mass[used], kind="stable")]
            places = used[np.sort(np.unique(member[used], return_index=True)[1])]
            enough = np.flatnonzero(np.cumsum(weights[places]) > limit)
            if not len(enough):
                continue
            places = places[: enough[0] + 1]
            places = places[np.argsort(weights[places], kind="stable")]
            places = np.sort(places[np.cumsum(weights[places]) >= weights[places].sum() - limit])
            theirs = ranges(constraint.start[member[places]], sizes[member[places]])
            heavy = theirs[weights[theirs] >= weights[places].repeat(sizes[member[places]])]
            if mass[heavy].sum() > len(places) - 1 + VIOLATED_BY:
                row = sparse.csr_array((np.ones(len(heavy)), columns[heavy], [0, len(heavy)]), (1, len(x)))
                found.append(Cuts(row, -np.inf, len(places) - 1, reasons=[Reason(("cover", number, side, places))]))
    return found
