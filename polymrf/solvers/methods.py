"""The tables of methods and relaxations, which `relax`, `solve`'s schedule, the command line and the tests all read.

A row names its functions as ``module:function``. They are imported when called, so a job loads only what it reaches.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable
from enum import Flag, auto
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from polymrf.errors import InputError

if TYPE_CHECKING:
    from polymrf.model import FactorGraph
    from polymrf.solvers.core.run import Run


class Role(Flag):
    """Where a method is used. Those of one role run in the order of the table."""

    RELAX = auto()  # solves the local relaxation, as ``relax(method=name)``
    BOUND = auto()  # gives `solve` a quick bound, before any reduction
    PRIMAL = auto()  # improves the labelling
    REDUCTION = auto()  # also takes the least share worth removing, and returns a `Reduction` or None
    LINEAR_SEARCH = auto()  # one side of the search's race
    TIGHTENING = auto()  # raises the bound on the other side
    SEARCH = auto()  # the other side's search
    NAMED = auto()  # is called by name, with further arguments


class Method(NamedTuple):
    """An algorithm. Its function takes a `Run`, and offers what it finds to that."""

    name: str
    role: Role
    function: str
    #: A function of the run that returns what the method needs and the graph lacks, or else None.
    refuses: str | None = None
    #: The work of setting up, which cannot be interrupted. The schedule skips a method that it has no time for.
    work: Callable[[FactorGraph], float] = lambda graph: 0.0
    #: Whether it knows of the run's constraints. If not, it is shown only graphs in which they are priced or tabulated.
    constrained: bool = False
    #: Of a relaxation: whether it is a linear program, which can take more rows and be exported.
    is_linear: bool = True

    def __call__(self, run: Run, *arguments: Any) -> Any:
        return _resolved(self.function)(run, *arguments)

    def refusal(self, run: Run) -> str | None:
        return None if self.refuses is None else _resolved(self.refuses)(run)

    def can_start(self, run: Run) -> bool:
        if run.best.constraints and not self.constrained:
            return False
        return not run.should_stop() and run.affords(self.work(run.graph)) and self.refusal(run) is None


def _writing_out(graph: FactorGraph) -> float:
    return 4.0 * float(graph.entry_start[-1]) + 50.0 * graph.n_terms


def _linking_regions(graph: FactorGraph) -> float:
    return 200.0 * (graph.n_pairs + float(graph.factors.arity @ graph.factors.arity))


def _crossing_trees(graph: FactorGraph) -> float:
    return float(graph.entry_start[-1]) / 16 + len(graph.unary)


def _reading_labels(graph: FactorGraph) -> float:
    return 4.0 * len(graph.unary)


_BINARY, _SOFT, _SMALL, _DENSE = (
    f".core.traits:{name}"
    for name in ("not_binary_pairwise", "not_soft_pairwise", "too_large_to_search", "not_dense_binary")
)
_PAIRWISE = ".core.traits:not_small_pairwise"

METHODS = [
    Method("auto", Role.RELAX, ".relax_schedule:relax_local"),
    Method("highs", Role.RELAX, ".lp.local:solve_local_lp"),
    Method("trws", Role.RELAX | Role.BOUND, ".dual.trws:trws", work=_reading_labels),
    Method("pdhg", Role.RELAX, ".dual.pdhg:pdhg"),
    Method("frank-wolfe", Role.RELAX, ".frank_wolfe:frank_wolfe"),
    Method("roof", Role.RELAX, ".flow.roof:roof_duality", _BINARY),
    Method("moves", Role.PRIMAL, ".primal.moves:improve_labelling", work=_reading_labels),
    Method("dead ends", Role.REDUCTION, ".presolve.dead_ends:without_dead_ends", work=_writing_out),
    Method("small degrees", Role.REDUCTION, ".exact.elimination:without_small_degrees", work=_writing_out),
    Method("substitution", Role.REDUCTION, ".presolve.substitution:substituted", work=_writing_out),
    Method("branch and cut", Role.LINEAR_SEARCH, ".lp.cycle_search:search_with_cycles", _SOFT, constrained=True),
    Method(
        "conflicts",
        Role.LINEAR_SEARCH,
        ".lp.conflict_search:search_with_conflicts",
        ".core.traits:wants_no_proof",
        constrained=True,
    ),
    Method("mip", Role.LINEAR_SEARCH, ".lp.mip:search_mip", ".core.traits:wants_proof", constrained=True),
    Method("clusters", Role.TIGHTENING, ".dual.cluster_pursuit:pursue_clusters", _SMALL, _linking_regions),
    Method("one-hot", Role.TIGHTENING, ".sdp:relax_semidefinite", ".core.traits:not_dense_labels"),
    Method(
        "branch and bound",
        Role.SEARCH,
        ".exact.branch_and_bound:branch_and_bound",
        ".core.traits:cannot_branch",
        constrained=True,
    ),
    Method("splitting", Role.NAMED, ".exact.branch_and_bound:branch_and_bound", ".exact.splitting:not_ordered"),
    Method("cores", Role.NAMED, ".cores:search_cores", ".core.traits:not_clausal", _writing_out),
    Method("max-flow", Role.NAMED, ".flow.graph_cut:graph_cut", ".core.traits:not_large_binary"),
    Method("elimination", Role.NAMED, ".exact.elimination:eliminate_all", work=_writing_out),
    Method("independent sets", Role.NAMED, ".exact.independent_sets:search_independent_sets", _DENSE, _writing_out),
    Method("semidefinite", Role.NAMED, ".sdp:search_semidefinite", ".core.traits:not_crowded_binary"),
    Method("forest", Role.NAMED, ".exact.trees:solve_forest", work=_crossing_trees),
    Method("trees", Role.NAMED, ".exact.trees:without_trees", work=_crossing_trees),
    Method("components", Role.NAMED, ".presolve.components:solve_components", work=_writing_out),
    Method("reduced costs", Role.NAMED, ".presolve.reduced_costs:fix_by_reduced_costs"),
    Method("diffusion", Role.NAMED, ".presolve.diffusion:diffused", work=_writing_out),
    Method("probe", Role.NAMED, ".exact.probing:Probe"),
    Method("messages for regions", Role.NAMED, ".dual.trws:trws_for_regions"),
    Method("regions", Role.NAMED, ".presolve.regions:solve_regions", work=_reading_labels),
    Method("relaxed regions", Role.NAMED, ".dual.focus:relax_regions", work=_reading_labels),
    Method("combilp", Role.NAMED, ".presolve.combilp:combilp"),
]

#: Their functions also take a list of further separators. With none, the methods above solve the local one.
RELAXATIONS = [
    Method("local", Role.NAMED, ".lp.tightening:cut_level"),
    Method("cycles", Role.NAMED, ".lp.tightening:cut_cycles"),
    Method("sdp", Role.NAMED, ".sdp:relax_semidefinite", _PAIRWISE, is_linear=False),
    Method("basic-sdp", Role.NAMED, ".sdp:relax_basic", _PAIRWISE, is_linear=False),
]
#: Sherali-Adams, for which users give a number. Its function takes that as well.
LEVELS = Method("a level", Role.NAMED, ".lp.tightening:cut_level")


def methods_for(role: Role) -> list[Method]:
    return [method for method in METHODS if role in method.role]


def method_named(name: Any, role: Role | None = None) -> Method:
    offered = METHODS if role is None else methods_for(role)
    for method in offered if isinstance(name, str) else ():
        if method.name == name:
            return method
    raise InputError(f"method must be one of {', '.join(repr(method.name) for method in offered)}, not {name!r}.")


def relaxation_named(name: Any) -> Method:
    if isinstance(name, numbers.Integral) and not isinstance(name, bool) and int(name) >= 1:
        return LEVELS
    for relaxation in RELAXATIONS:
        if isinstance(name, str) and relaxation.name == name:
            return relaxation
    names = ", ".join(repr(relaxation.name) for relaxation in RELAXATIONS)
    raise InputError(f"relaxation must be {names} or a whole level of at least 1, not {name!r}.")


@cache
def _resolved(path: str) -> Callable[..., Any]:
    return resolve_name(__package__ + path if path.startswith(".") else path)
