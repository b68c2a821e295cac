"""Models from QUBO and Ising coefficients, and to and from dimod's binary quadratic models."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from polymrf.arrays import broadcast, finite_array
from polymrf.errors import InputError
from polymrf.io.binary import BITS, SPINS, Quadratic, add_products, chosen_vartype, product_form
from polymrf.io.cutoffs import without_cutoff
from polymrf.io.dimod_models import from_constrained, from_discrete, from_polynomial
from polymrf.io.extras import optional
from polymrf.io.vertex_names import distinct_names
from polymrf.model import Model
from polymrf.model.arguments import require_model
from polymrf.model.connectivity import refuse_connectivity
from polymrf.model.constraints import refuse_constraints


def from_qubo(Q: Any, offset: float = 0.0) -> Model:
    """Return the model with energy ``x @ Q @ x + offset`` over bits x.

    `Q` is a square array, a sparse matrix or ``{(u, v): value}`` with any hashable names. Every entry counts
    once, so a symmetric `Q` counts each pair twice.

    Examples
    --------
    >>> from polymrf.io import from_qubo
    >>> from_qubo([[-1, 3], [0, -1]]).energy([1, 1])
    1.0
    """
    numbers: dict[Hashable, int] = {}
    count, edges, weights = _couplings(Q, "Q", numbers)
    return _model(Quadratic(np.zeros(count), edges, weights, offset), BITS, list(numbers))


def from_ising(h: ArrayLike | Mapping[Any, float] | None, J: Any, offset: float = 0.0) -> Model:
    """Return the model with energy ``h @ s + s @ J @ s + offset``, where labels 0 and 1 are spins -1 and +1.

    `h` is an array or ``{u: value}``, `J` is like `from_qubo`'s matrix, and either may be None. A positive
    coupling repels, as in dimod; a Hamiltonian written with minus signs needs ``-h`` and ``-J``.

    Examples
    --------
    >>> from polymrf.io import from_ising
    >>> model = from_ising({"a": 0.5}, {("a", "b"): -1})
    >>> model.energy([0, 0]), model.named([0, 0])
    (-1.5, {'a': -1, 'b': -1})
    """
    keyed, J = isinstance(h, Mapping), {} if J is None else J
    field = _by_position(list(h.values()) if isinstance(h, Mapping) else [] if h is None else h, "h")
    if field.ndim != 1:
        raise InputError(f"h must have one entry for each spin, not shape {field.shape}.")
    if keyed and len(field) and not _is_dictionary(J):
        raise InputError("h is a dictionary, so J must be one too.")
    numbers = {name: number for number, name in enumerate(h if isinstance(h, Mapping) else range(len(field)))}
    count, edges, weights = _couplings(J, "J", numbers)
    if len(field) not in (0, count) and not keyed:
        raise InputError(f"h has {len(field)} entries, but h and J name {count} spins between them.")
    terms = Quadratic(np.pad(field, (0, count - len(field))), edges, weights, offset)
    return _model(terms, SPINS, list(numbers))


def _by_position(values: Any, name: str) -> np.ndarray:
    """Return a finite array, but do not ignore the labels of a pandas series or frame."""
    if any(list(axis) != list(range(len(axis))) for axis in getattr(values, "axes", ())):
        raise InputError(
            f"{name} has labels on its axes. Pass a dictionary to go by those, or an array to go by position."
        )
    return finite_array(values, name)


def _is_dictionary(matrix: Any) -> bool:
    return isinstance(matrix, Mapping) and not sparse.issparse(matrix)  # scipy's dok_array is both


def _couplings(matrix: Any, name: str, numbers: dict[Hashable, int]) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the number of variables, the edges and their weights. A dictionary's names are added to `numbers`."""
    if _is_dictionary(matrix):
        for key in matrix:
            if not isinstance(key, tuple) or len(key) != 2:
                raise InputError(f"The keys of {name} must be pairs of variables, but one is {key!r}.")
        ends = [numbers.setdefault(variable, len(numbers)) for pair in matrix for variable in pair]
        weights = finite_array(list(matrix.values()), name)
        if weights.ndim != 1:
            raise InputError(f"The values of {name} must be single numbers.")
        return len(numbers), np.array(ends, np.int64).reshape(-1, 2), weights
    square = matrix if sparse.issparse(matrix) else _by_position(matrix, name)
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise InputError(f"{name} must be a square matrix or a dictionary, not of shape {square.shape}.")
    entries = sparse.coo_array(square)
    return square.shape[0], np.column_stack([entries.row, entries.col]), finite_array(entries.data, f"{name}.data")


def _model(terms: Quadratic, values: tuple[int, int], names: Sequence[Hashable]) -> Model:
    count, model = len(terms.linear), Model()
    if set(names) == set(range(count)):  # variables that are named by number keep that number
        order = np.array(names, np.int64)
        terms, names = terms._replace(linear=terms.linear[np.argsort(order)], edges=order[terms.edges]), []
    model.add_variables(count, names=names or None, label_names=None if values == BITS else values)
    offset = broadcast(finite_array(terms.offset, "offset"), (), "offset")
    add_products(model, terms._replace(offset=float(offset)), values)
    return model


def from_dimod(bqm: Any) -> Model:
    """Return one of dimod's models as a model, whose `named` gives samples in dimod's terms.

    It may be a `BinaryQuadraticModel`, a `BinaryPolynomial`, a `DiscreteQuadraticModel`, or a `QuadraticModel` or
    `ConstrainedQuadraticModel` over bits, spins and bounded integers.

    Examples
    --------
    >>> from polymrf.io import from_dimod
    >>> import dimod
    >>> from_dimod(dimod.BQM({"a": 1}, {"ab": 2}, 0, "SPIN")).named([0, 1])
    {'a': -1, 'b': 1}
    """
    dimod = optional("dimod", "from_dimod")
    if isinstance(bqm, dimod.BinaryPolynomial):
        return from_polynomial(bqm)
    if isinstance(bqm, dimod.ConstrainedQuadraticModel | dimod.QuadraticModel):
        return from_constrained(bqm)
    if isinstance(bqm, dimod.DiscreteQuadraticModel) and not isinstance(bqm, dimod.CaseLabelDQM):
        return from_discrete(bqm)
    if not isinstance(bqm, dimod.BinaryQuadraticModel):
        raise InputError(
            "from_dimod takes a BinaryQuadraticModel, BinaryPolynomial, DiscreteQuadraticModel, QuadraticModel or "
            f"ConstrainedQuadraticModel, not {type(bqm).__name__}."
        )
    names = list(bqm.variables)
    linear, (first, second, weights), offset = bqm.to_numpy_vectors(names)
    edges = np.column_stack([first, second]).astype(np.int64)
    terms = Quadratic(finite_array(linear, "linear"), edges, finite_array(weights, "quadratic"), offset)
    return _model(terms, SPINS if bqm.vartype.name == "SPIN" else BITS, names)


def to_dimod(model: Model, vartype: str | None = None) -> Any:
    """Return a binary pairwise model with finite costs as a dimod `BinaryQuadraticModel`.

    Label 0 becomes bit 0 or spin -1. `vartype` is "BINARY" or "SPIN"; by default "SPIN" only where every
    variable's labels are named -1 and 1.

    Examples
    --------
    >>> from polymrf.io import from_qubo, to_dimod
    >>> float(to_dimod(from_qubo({("a", "b"): 2})).energy({"a": 1, "b": 1}))
    2.0
    """
    require_model(model)
    refuse_connectivity(model, "A binary quadratic model")
    refuse_constraints(model, "Unlike to_dimod_cqm, to_dimod")
    dimod, graph = optional("dimod", "to_dimod"), without_cutoff(model, "A binary quadratic model").graph
    wanted = chosen_vartype(model, vartype)
    form = product_form(graph, "A binary quadratic model", spins=wanted == "SPIN")
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        form.linear, (*form.edges.T, form.weights), form.offset, wanted, variable_order=distinct_names(model)
    )
