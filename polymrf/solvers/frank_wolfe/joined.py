"""One Lagrangian relaxation of a model's terms together with its constraints and users' min-oracles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import padded_rows, starts_of
from polymrf.errors import InputError, SolverError
from polymrf.evidence import LocalDuals, OracleDuals
from polymrf.model import FactorGraph, Model
from polymrf.model.arguments import require_model
from polymrf.model.constraint_sets import row_set
from polymrf.model.extremes import Totals, totals_of
from polymrf.solvers.core.best import FEASIBLE_WITHIN
from polymrf.solvers.core.call import Call
from polymrf.solvers.core.result import Result
from polymrf.solvers.core.run import Run
from polymrf.solvers.dual.feasible_points import offer_repaired
from polymrf.solvers.dual.trws import start_passing, until_halted
from polymrf.solvers.dual.trws.fixed_point import Scale
from polymrf.solvers.dual.trws.passing import MessagePassing
from polymrf.solvers.frank_wolfe.attached import Attached, attach
from polymrf.solvers.frank_wolfe.constraint_oracles import row_count
from polymrf.solvers.frank_wolfe.local import FrankWolfe, Work
from polymrf.solvers.frank_wolfe.proof import prove
from polymrf.solvers.frank_wolfe.terms import Term
from polymrf.solvers.primal import repair

_PROBES, _SAMPLES = 8, 3
_HEADROOM = 4  # of the ceiling over the sum of all terms' spreads, and of the scale over the largest
_TIE_BREAK = 0.01  # beside marginals, which are at most 1
# Multipliers this many scale units long are running away, as they do where the terms cannot agree.
_RUNAWAY = 2.0**60

# Takes the multipliers of the constraints' `row_set`, and those of the local polytope.
Certify = Callable[[np.ndarray, LocalDuals], None]


def frank_wolfe(run: Run, in_face: bool = True, certify: Certify | None = None) -> Work:
    """Close the bracket on the optimum of the local LP, with the rows of the run's constraints.

    An iteration is up to 24 proximal steps and one exact bound. With constraints, that bound rests on their oracles,
    unless `certify` offers one instead. Then, if an oracle finds no labelling at all, nothing is done.
    """
    terms = attach(run.graph, run.best.constraints) if run.best.constraints else []
    if certify is not None and any(term.floor == np.inf for term in terms):
        return Work()
    method = _solve(run, run.graph, terms, in_face, certify)
    return Work() if method is None else Work(*map(int, map(sum, zip(*method.work_done, strict=True))))


def relax_with_terms(
    model: Model,
    terms: Iterable[Term],
    *,
    time_limit: float | None = None,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    callback: Callable[[Any], Any] | None = None,
    progress: bool = False,
    warm_start: Result | ArrayLike | None = None,
) -> Result:
    """Bound the least sum of a model's energy and some `Term`s, by Frank-Wolfe, and round to a labelling.

    The relaxation is the local polytope, with each term's marginals inside the convex hull of its labellings.
    The model's constraints join in as their rows.
    The result's `energy` includes the terms. It is "optimal" only if no labelling is better, or within a given
    `tolerance`. The options mean what they do in `polymrf.relax`, but a warm start gives only a labelling.

    Examples
    --------
    >>> import polymrf as pm
    >>> from polymrf.solvers.frank_wolfe import Assignment, relax_with_terms
    >>> model = pm.Model()
    >>> x = model.add_variables(2, labels=2)
    >>> model.add_unary(x, [[0, 1], [0, 5]])
    >>> result = relax_with_terms(model, [Assignment(x)])
    >>> result.labels.tolist(), result.energy, result.status
    ([1, 0], 1.0, 'optimal')
    """
    require_model(model)
    given = terms if isinstance(terms, Iterable) else [terms]
    graph, attached = model.graph, attach(model.graph, model.constraints, given, model.n_variables)
    options: dict[str, Any] = {"time_limit": time_limit, "max_iterations": max_iterations, "callback": callback}
    options |= {"tolerance": tolerance, "progress": progress, "warm_start": warm_start}
    with Call(model, searching=False, graph=_joined(graph, attached) if attached else None, **options) as call:
        try:
            run = call.run
            if (
                (method := _solve(run, graph, attached))
                and run.best.nearly_proved
                and not (run.proved or run.exhausted())
            ):
                with until_halted(method.passing, run) as method.executor:
                    prove(method, model.n_variables)
        except SolverError as error:
            if not (names := sorted({term.name for term in attached if term.is_foreign})):
                raise
            raise InputError(
                f"{' or '.join(names)}.minimize is inexact: a labelling costs less than the bound that its answers "
                "give. It must return a true minimum of cost plus prices, for any prices."
            ) from error
        return call.result()


@dataclass(frozen=True, eq=False, kw_only=True)
class _JoinedGraph(FactorGraph):
    """A graph whose energy also has users' terms. Its constant includes their least costs."""

    own: FactorGraph
    terms: list[Attached]

    @cached_property
    def integral(self) -> bool:
        return self.own.integral and all(term.integral for term in self.terms)

    @cached_property
    def cost_step(self) -> float:
        """Nothing is known of the steps between a term's costs, unless it is only a constraint."""
        return 0.0 if any(term.spread for term in self.terms) else self.own.cost_step

    @cached_property
    def totals(self) -> Totals:
        own = totals_of(self.extremes, self.constant)
        return own._replace(spread=own.spread + sum(term.spread for term in self.terms))

    def evaluate(self, labels: np.ndarray) -> tuple[float, float]:
        energy, excess = self.own.evaluate(labels)
        costs = [term.cost(labels[term.scope]) for term in self.terms]
        extra = (cost - term.floor for cost, term in zip(costs, self.terms, strict=True))
        return (np.inf, np.inf) if np.inf in costs else (math.fsum([energy, *costs]), math.fsum([excess, *extra]))


def _joined(own: FactorGraph, terms: list[Attached]) -> _JoinedGraph:
    parts = {part.name: getattr(own, part.name) for part in fields(own)}
    parts["constant"] = math.fsum([own.constant, *(attached.floor for attached in terms)])
    parts["whole_constants"] &= own.constant % 1 == 0
    return _JoinedGraph(**parts, own=own, terms=terms)


def _solve(
    run: Run, graph: FactorGraph, terms: list[Attached], in_face: bool = True, certify: Certify | None = None
) -> FrankWolfe | None:
    """`graph` is the run's, without the terms."""
    if terms and (allowed := graph.supported) is not None:
        prices = [np.where(term.allowed, 0.0, np.inf) for term in terms]
        least = np.inf if any(term.floor == np.inf for term in terms) else 0.0
        if certify is None:
            run.offer_bound(least, "min-oracle" if least else "floor", OracleDuals(prices))
        passing = None if run.proved else MessagePassing(graph, allowed, run)
    else:
        passing = start_passing(run, fine=True)
    if passing is None:
        return None
    method = _Joined(passing, run, terms, in_face, certify) if terms else FrankWolfe(passing, run, terms, in_face)
    method.solve()
    return method


class _Joined(FrankWolfe):
    """The users' costs are not in the graph, so the bound is the blocks' own, and the scale must leave them room."""

    def __init__(
        self, passing: MessagePassing, run: Run, terms: list[Attached], in_face: bool, certify: Certify | None
    ) -> None:
        super().__init__(passing, run, terms, in_face)
        self._certify, self._random = certify, np.random.default_rng(0)
        added = [term.constraint for term in terms if term.constraint is not None]
        self._constraints = list(dict.fromkeys([*run.best.constraints, *added]))
        self._rows = row_set(self._constraints, self.graph.label_start)
        self._spreads = np.append(self.graph.extremes.spread, [_probed_spread(term) for term in terms])
        passing.restart(self.finest_scale(math.inf), None)

    def finest_scale(self, excess: float) -> Scale:
        return self.scale_under(_HEADROOM * min(self._spreads.sum(), excess or math.inf) or 1.0)

    def scale_under(self, ceiling: float) -> Scale:
        scale, largest = super().scale_under(ceiling), min(_HEADROOM * self._spreads.max(), ceiling) or ceiling
        return scale._replace(unit=max(scale.unit, 2.0 ** math.frexp(largest)[1] / scale.span))

    def offer(self) -> float:
        """Give the run a bound, labellings and, once the blocks agree, a feasible point. Return the bound."""
        run, solver, (excess, _, prices) = self.run, self.solver, self.solver.bound()
        if self._certify is None:
            run.offer_bound(excess, "frank-wolfe", OracleDuals(prices))
        rows, answered = padded_rows(self.marginals, self.graph.n_labels), np.zeros(self.graph.n_variables, np.int64)
        answered[solver.blocks.nodes["variable"]] = solver.atoms.members["label"]  # users' terms come last, and so win
        run.offer_labels(answered)
        run.offer_labels(self._accepted(rows.argmax(axis=1), rows, _TIE_BREAK))
        # Marginals that mix tied labellings round badly, but the blocks' atoms keep neighbours together.
        for quantile in (np.arange(_SAMPLES) + self._random.random()) / _SAMPLES:
            if not (run.best.nearly_proved or run.exhausted()):
                run.offer_labels(self._accepted(solver.sample(quantile), rows, 1.0))
        if solver.residual <= FEASIBLE_WITHIN**2:
            offer_repaired(run, self.marginals, self.entries, solver.term_excess())
        if self._certify is not None:
            self._certify(self._multipliers(), solver.duals())
        elif len(self._rows.limits) and not (run.best.nearly_proved or run.exhausted()):
            repair.offer_repaired(run, self._rows, self._multipliers(), rows.argmax(axis=1))
        self.is_spent = np.abs(solver.previous[solver.usable]).max() > _RUNAWAY
        return excess

    def _multipliers(self) -> np.ndarray:
        found = self.solver.row_prices()
        prices = [found.get(constraint, np.zeros(row_count(constraint))) for constraint in self._constraints]
        return np.concatenate(prices)[starts_of(np.array(list(map(len, prices))))[self._rows.owner] + self._rows.place]

    def _accepted(self, labels: np.ndarray, marginals: np.ndarray, loyalty: float) -> np.ndarray:
        """Let each term in turn choose its likeliest labels, where those chosen so far count `loyalty` more."""
        for term in self.terms:
            liking = marginals[term.scope, : term.allowed.shape[1]]
            liking[np.arange(len(liking)), labels[term.scope]] += loyalty
            # The pull outweighs the term's own costs.
            labels[term.scope] = term.ask(np.where(term.allowed, -liking * self.passing.scale.ceiling, np.inf))[0]
        return labels


def _probed_spread(term: Attached) -> float:
    """Guess the size of a term's costs from a few random labellings."""
    draws = np.random.default_rng(0).random((_PROBES, *term.allowed.shape))
    spreads = [term.cost(labels) - term.floor for labels in np.where(term.allowed, draws, -1).argmax(axis=2)]
    return max(spread for spread in (0.0, *spreads, term.spread) if spread < np.inf)
