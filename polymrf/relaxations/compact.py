"""Higher-order potentials as a few rows on the variables' pseudomarginals."""

import numpy as np
from scipy import sparse

from polymrf.model import Model
from polymrf.model.arguments import require_model
from polymrf.model.label_sets import Cooccurrence, LabelCosts
from polymrf.model.potentials import Patterns, RobustPotts
from polymrf.relaxations.connected_rows import with_connectivity
from polymrf.relaxations.constraint_rows import with_constraints
from polymrf.relaxations.local import local_program
from polymrf.relaxations.program import MarginalProgram


def compact_lp(model: Model, integer: bool = False) -> MarginalProgram:
    """Write out the local polytope with each higher-order potential's own small formulation.

    It has no tables on switch variables, so it is smaller than `local_polytope` by a factor of about the
    number of labels or patterns. Its bound is the same, except that it can be lower with co-occurrence costs
    or with patterns that are dearer than their default. With ``integer=True`` it is exact.

    Examples
    --------
    >>> import numpy as np
    >>> from polymrf import Model, compact_lp
    >>> model = Model()
    >>> x = model.add_variables(3, labels=3)
    >>> model.add_unary(x, np.where(np.eye(3), np.inf, 0))
    >>> model.add_label_costs(x, [1, 1, 1])
    >>> compact_lp(model).solve().objective, compact_lp(model, integer=True).solve().objective
    (1.5, 2.0)
    """
    require_model(model)
    graph, potentials = model.split_potentials()
    program = local_program(graph, integer).named_after(model)
    for potential in potentials:
        match potential:
            case Patterns():
                _add_patterns(program, potential)
            case Cooccurrence():
                _add_cooccurrence(program, potential)
            case LabelCosts():
                _add_label_costs(program, potential)
            case RobustPotts():
                _add_robust_potts(program, potential)
    return with_connectivity(with_constraints(program, model), model)


def _add_patterns(program: MarginalProgram, potential: Patterns) -> None:
    """The patterns that share a label at some place can together weigh no more than that label's marginal."""
    (count, arity), first = potential.scopes.shape, program.simplex_start[potential.scopes]
    dear = potential.costs > potential.default
    cheap = potential.patterns[~dear]
    shares = _add_shares(program, np.tile(np.append(potential.costs[~dear], potential.default), (count, 1)))
    program.add_rows(shares, 1, 1, 1)
    for place in range(arity):
        for label in np.unique(cheap[:, place]):
            users = shares[:, :-1][:, cheap[:, place] == label]
            program.add_rows(np.column_stack([first[:, place] + label, users]), _one_against(users.shape[1]), lower=0)
    if dear.any():  # a surcharge, which a full match forces to 1
        surcharges = _add_shares(program, np.tile(potential.costs[dear] - potential.default, (count, 1)))
        matches = first[:, None, :] + potential.patterns[dear]
        program.add_rows(np.dstack([surcharges, matches]), _one_against(arity), lower=1 - arity)


def _add_cooccurrence(program: MarginalProgram, potential: Cooccurrence) -> None:
    """A label is available with the total weight of the sets that hold it."""
    marginals, shares = program.variable_columns(potential.scope), _add_shares(program, potential.costs)
    width = marginals.shape[1]
    available = _add_shares(program, np.zeros(width))
    program.add_rows(shares, 1, 1, 1)
    totals = sparse.hstack([-sparse.eye_array(width), sparse.csr_array(potential.allowed.T)])
    program.add_matrix(totals, 0, 0, np.append(available, shares))
    program.add_rows(np.stack(np.broadcast_arrays(available, marginals), axis=-1), [1, -1], lower=0)
    for label in np.flatnonzero(potential.required.any(axis=0)):
        _require_use(program, shares[potential.required[:, label]], marginals[:, label])


def _add_label_costs(program: MarginalProgram, potential: LabelCosts) -> None:
    marginals, paid = program.variable_columns(potential.scope), _add_shares(program, potential.costs)
    for group, cost, column in zip(potential.groups, potential.costs, paid, strict=True):
        if cost > 0:
            terms = np.column_stack([np.full(len(marginals), column), marginals[:, group]])
            program.add_rows(terms, _one_against(group.sum()), lower=0)
        else:
            _require_use(program, column[None], marginals[:, group].ravel())


def _add_robust_potts(program: MarginalProgram, potential: RobustPotts) -> None:
    """A variable pays for the amount by which its segment's weight on a label exceeds its own."""
    shares = _add_shares(program, np.column_stack([potential.min_costs, potential.max_cost]))
    program.add_rows(shares, 1, 1, 1)
    shortfall = _add_shares(program, potential.slopes[potential.segment])
    terms = [shares[potential.segment, :-1], program.variable_columns(potential.variables), shortfall]
    program.add_rows(np.stack(terms, axis=-1), [1, -1, -1], upper=0)


def _add_shares(program: MarginalProgram, costs: np.ndarray) -> np.ndarray:
    """Add auxiliary columns between 0 and 1, which are fixed at 0 where the cost is infinite."""
    finite = costs < np.inf
    return program.add_variables(costs.shape, 0, finite, cost=np.where(finite, costs, 0.0), visible=False)


def _require_use(program: MarginalProgram, claims: np.ndarray, uses: np.ndarray) -> None:
    program.add_rows(np.append(claims, uses), np.repeat([1, -1], [len(claims), len(uses)]), upper=0)


def _one_against(count: int) -> np.ndarray:
    return np.append(1.0, np.full(count, -1.0))
