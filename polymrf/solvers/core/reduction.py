"""Reductions from graph to graph, and running a stage on one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from polymrf.evidence import Argument, Bound
from polymrf.evidence.steps import Steps, joined
from polymrf.model import FactorGraph
from polymrf.model.constraints import Constraint
from polymrf.rounding import lowered
from polymrf.solvers.core.run import Run

Stage = Callable[[Run], object]


class Reduction(NamedTuple):
    """A smaller graph that holds an optimal labelling of the source, unless it only `relaxes` that.

    The source's least excess is at least ``multiple * (offset + the target's)``. Those parts are not negative, and
    each cost in them went through at most `roundings` additions. `steps` take the checker from source to target.
    """

    name: str
    target: FactorGraph
    offset: float
    roundings: int
    encode: Callable[[np.ndarray], np.ndarray]
    decode: Callable[[np.ndarray], np.ndarray]
    steps: Steps | None
    multiple: float = 1.0
    relaxes: bool = False
    constraints: Sequence[Constraint] = ()  # the target's

    def after(self, *steps: Steps) -> "Reduction":
        """Put first the steps that justify it."""
        return self._replace(steps=joined(*steps, self.steps))

    def lift(self, bound: float, source: FactorGraph) -> float:
        """Turn a bound on the target's excess into one on the source's."""
        # Four more roundings: a cost less its least in either graph, the offset's sum, and this sum.
        integral = source.integral and self.target.integral and self.offset % 1 == 0
        return lowered(self.multiple * (self.offset + bound), self.roundings + 4, integral)


def solve_reduced(run: Run, reduction: Reduction, then: Stage) -> Run:
    """Run a stage on the reduction's target, whose multipliers say nothing of the source. Return the target's run."""
    part = run.subproblem(reduction.target, reduction.constraints)
    found = part.best  # the functions below must not hold `part`, or only garbage collection would free its graph

    def pass_labels() -> None:
        if found.labels is not None:
            run.offer_labels(reduction.decode(found.labels))
        pass_bound(found.bound)

    def pass_bound(bound: Bound) -> None:
        evidence = Argument.COMPLETE_SEARCH if found.proved and not reduction.relaxes else Argument.OPEN_SEARCH
        stage = reduction.name if bound.stage == "floor" else bound.stage
        run.offer_bound(
            reduction.lift(found.bound.value, run.graph), stage, evidence, joined(reduction.steps, found.steps)
        )

    with run.lock:
        if run.labels is not None:
            part.offer_labels(reduction.encode(run.labels))
        part.on_labels, part.on_bound = pass_labels, pass_bound
        pass_labels()
    if part.should_stop():
        part.record()
    else:
        then(part)
    return part
