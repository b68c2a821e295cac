"""The semidefinite relaxation of a pairwise graph, and branch and bound on it."""

from collections.abc import Sequence
from functools import partial

from polymrf.kernels.threads import run_together
from polymrf.relaxations.cuts import Separator
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.units import on_ever_finer_units
from polymrf.solvers.sdp.nodes import Node
from polymrf.solvers.sdp.one_hot import OneHot
from polymrf.solvers.sdp.root import STAGE, raise_bound
from polymrf.solvers.sdp.spins import capped_tables, is_binary, is_swamped, spin_form
from polymrf.solvers.sdp.tree import Tree

_LEAST_GAIN = 0.05  # a root ends when twice the work closes less than this share of the gap
_ROUNDS_A_SPIN = 0.2  # or, if branching follows, after so many


def relax_semidefinite(run: Run, separators: Sequence[Separator] = (), with_inequalities: bool = True) -> None:
    """Raise the bound until it stalls, and round on the way."""
    if (root := _root(run, with_inequalities)) is not None:
        raise_bound(run, root, _LEAST_GAIN)


def relax_basic(run: Run, separators: Sequence[Separator] = ()) -> None:
    relax_semidefinite(run, separators, with_inequalities=False)


def search_semidefinite(run: Run) -> None:
    """Branch on a binary graph until the proof is done, unless another method's bound is above the root's."""
    on_ever_finer_units(run, lambda: _search(run))


def _search(run: Run) -> None:
    if not isinstance(root := _root(run, True), Node):
        return
    run = root.run = run.turn(until=partial(is_swamped, root.form))
    proved = raise_bound(run, root, _LEAST_GAIN, _ROUNDS_A_SPIN * root.n)
    has_lost = run.is_behind and not run.best.bound.stage.startswith(STAGE)
    if proved.closing is not None and not (run.should_stop() or has_lost):
        with run.executor() as executor:
            run_together(Tree(run, root, proved).work, run.threads, executor)


def _root(run: Run, with_inequalities: bool) -> Node | OneHot | None:
    if run.graph.supported is None:
        run.offer_infeasible()
        return None
    if is_binary(run.graph):
        return Node.root(spin_form(run.graph, capped_tables(run)), run, with_inequalities)
    return OneHot(run, capped_tables(run), with_inequalities)
