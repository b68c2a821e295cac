"""Lower bounds, each with what proves it."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from polymrf.evidence.cut_duals import CutDuals
from polymrf.evidence.flow_duals import FlowDuals
from polymrf.evidence.local_duals import LocalDuals
from polymrf.evidence.multipliers import CutSteps, LocalSteps
from polymrf.evidence.steps import CONSISTENT, STOP, WRITE, Proof, Step, Steps, listed_terms, step
from polymrf.model import FactorGraph

__all__ = ["Argument", "Bound", "CutDuals", "Evidence", "FlowDuals", "LocalDuals", "OracleDuals", "Proof", "Step"]


class OracleDuals(NamedTuple):
    """Each user's term's prices. With them added to its cost and taken off the model's, the minima sum to the bound."""

    prices: list[np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class DerivedDuals:
    """Multipliers for a graph that was derived from this one, as by pricing its constraints, given as their steps."""

    steps: Steps | None


class Argument(Enum):
    """The grounds for a bound that has no multipliers."""

    #: Each term's least cost, and arc consistency. A certificate's checker works these out for itself.
    CONSISTENCY = auto()
    #: Presolve or branching, which log a proof on request. As for multipliers, a gap that is only rounding is closed.
    SEARCH = auto()
    #: The same, from an exact search that goes on, and can still tell such a gap from a better labelling.
    OPEN_SEARCH = auto()
    #: That search is over: only rounding keeps the bound below the best labelling offered.
    COMPLETE_SEARCH = auto()


Evidence = LocalDuals | CutDuals | OracleDuals | DerivedDuals | Argument


class Bound(NamedTuple):
    """No labelling's excess is below `value`, as the algorithm `stage` has shown. inf means infeasible."""

    value: float
    stage: str
    evidence: Evidence
    logged: Steps | None = None  # the proof of a search's bound

    @property
    def is_dual(self) -> bool:
        """Whether it rests on multipliers for the graph as it stands, and not on a search."""
        return self.evidence is Argument.CONSISTENCY or not isinstance(self.evidence, Argument)


def steps_for(graph: FactorGraph, bound: Bound) -> Steps | None:
    """Return the steps that prove a bound on this graph's excess, if it has any."""
    steps, evidence = bound.logged, bound.evidence
    if evidence is Argument.CONSISTENCY:
        steps = CONSISTENT, STOP
    elif isinstance(evidence, LocalDuals):
        steps = LocalSteps(evidence, graph.n_pairs), STOP
        steps = (step("ray"), steps, steps) if bound.value == math.inf else steps
    elif isinstance(evidence, DerivedDuals):
        steps = evidence.steps
    elif isinstance(evidence, CutDuals):
        steps = CONSISTENT, WRITE, CutSteps(evidence, graph.n_terms)
    return (step("whole", 1, False), steps) if steps is not None and graph.integral else steps


def whole_proof(graph: FactorGraph, bound: Bound) -> Proof | None:
    """The same for a model's own graph, whose terms the checker may hold in another order."""
    steps = steps_for(graph, bound)
    return None if steps is None else Proof((step("arrange", *listed_terms(graph)), steps))
