"""The semidefinite relaxation of a pairwise graph, and branch and bound on it."""

from collections.abc import Sequence
from functools import partial

from polymrf.budget import WORK_A_SECOND
from polymrf.relaxations.cuts import Separator
from polymrf.solvers.core.progress import Progress
from polymrf.solvers.core.run import Run
from polymrf.solvers.core.traits import is_nearly_tight, semidefinite_order, too_large_to_search
from polymrf.solvers.core.units import on_ever_finer_units
from polymrf.solvers.exact.branch_and_bound import branch_and_bound
from polymrf.solvers.exact.elimination import eliminate_all
from polymrf.solvers.primal.local_search import cheapest_labels, improved
from polymrf.solvers.sdp.nodes import Node
from polymrf.solvers.sdp.one_hot import OneHot
from polymrf.solvers.sdp.root import CATCHING_UP, STAGE, raise_bound
from polymrf.solvers.sdp.spins import SpinForm, capped_tables, is_binary, is_lopsided, is_swamped, spin_form
from polymrf.solvers.sdp.tree import Tree

_LEAST_GAIN = 0.05  # a root ends when twice the work closes less than this share of the gap
_ROUNDS_A_SPIN = 0.2  # or, if branching follows, after so many
_FIRST_TURN_WORK, _TURN_WORK_A_SPIN = 1e7, 1e5  # a turn has room for many nodes
_SLOW, _STALLED = 3, 20  # doublings of the time that a tree needs at its present pace
_SMALL_SHARE = 1 / 8  # of the time, for a method that is a long shot
_ELIMINATING = 16  # turns that elimination may take, as it is sure to end the search
_PURSUIT_WORK = 1e8  # before the root, where a few cycles may close the gap
_SETTING_UP = 10  # work that cannot be interrupted, for each entry of the matrix


def relax_semidefinite(run: Run, separators: Sequence[Separator] = (), with_inequalities: bool = True) -> None:
    """Raise the bound until it stalls, and round on the way."""
    if run.graph.n_variables and (root := _root(run, with_inequalities)) is not None:
        raise_bound(run, root, _LEAST_GAIN)
    if run.labels is None and not run.proved:  # so that even the shortest time limit leaves a labelling
        run.offer_labels(improved(run.graph, cheapest_labels(run.graph.unary, run.graph.label_start)))


def relax_basic(run: Run, separators: Sequence[Separator] = ()) -> None:
    relax_semidefinite(run, separators, with_inequalities=False)


def search_semidefinite(run: Run) -> None:
    """Branch on a binary graph until the proof is done, unless another method's bound stays above this one's."""
    if is_nearly_tight(run) and run.best.tightened is None and not too_large_to_search(run):
        from polymrf.solvers.dual.cluster_pursuit import pursue_clusters

        pursue_clusters(run.turn(min(_PURSUIT_WORK / WORK_A_SECOND, _SMALL_SHARE * run.remaining)))
    on_ever_finer_units(run, lambda: _search(run))


def _search(run: Run) -> None:
    if not isinstance(root := _root(run, True), Node):
        return
    run = root.run = run.turn(until=partial(is_swamped, root.form))
    proved = raise_bound(run, root, _LEAST_GAIN, _ROUNDS_A_SPIN * root.n)
    if proved.closing is not None and not (run.should_stop() or _has_lost(run)):
        _branch(run, Tree(run, root, proved), root.form)


def _branch(run: Run, tree: Tree, form: SpinForm) -> None:
    """Grow the tree in ever longer turns. While it stalls, other searches get as much time.

    So they do if the form is lopsided: then few variables can be switched on together, which suits Russian dolls.
    """
    progress, seconds = Progress(), (_FIRST_TURN_WORK + _TURN_WORK_A_SPIN * len(form.couplings)) / WORK_A_SECOND
    progress.note(tree.bound)
    while tree.is_open and not run.should_stop():
        tree.grow(seconds)
        progress.note(tree.bound)
        if _has_lost(run) and progress.stalled(1, (run.bound - tree.bound) / CATCHING_UP):
            return
        gap = run.excess - tree.bound
        if tree.is_open and (progress.stalled(1, gap / _STALLED) or is_lopsided(form)):
            _search_exactly(run, seconds)
        elif tree.is_open and progress.stalled(1, gap / _SLOW):
            _search_exactly(run, _SMALL_SHARE * seconds)
        seconds *= 2


def _search_exactly(run: Run, seconds: float) -> None:
    """Tell apart what the vectors cannot: labellings that nearly tie, or that pay the same large penalties."""
    if not run.should_stop():
        eliminate_all(run, min(_ELIMINATING * seconds, run.remaining) * WORK_A_SECOND)
    if not (run.should_stop() or too_large_to_search(run)):
        branch_and_bound(run.turn(seconds))


def _has_lost(run: Run) -> bool:
    return run.is_behind and not run.best.bound.stage.startswith(STAGE)


def _root(run: Run, with_inequalities: bool) -> Node | OneHot | None:
    if run.graph.supported is None:
        run.offer_infeasible()
        return None
    if not run.affords(_SETTING_UP * semidefinite_order(run.graph) ** 2):
        run.stop("time_limit")
        return None
    if is_binary(run.graph):
        return Node.root(spin_form(run.graph, capped_tables(run)), run, with_inequalities)
    return OneHot(run, capped_tables(run), with_inequalities)
