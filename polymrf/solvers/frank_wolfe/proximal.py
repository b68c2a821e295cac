"""The accelerated proximal point method (Kolmogorov and Pock 2021), with Frank-Wolfe for its steps.

This is dual decomposition. Block b has multipliers y_b on its copies of the variables, and the y_b add up to the
unary costs, so ``energy(x) >= the sum over b of min over z of (cost_b(z) + y_b @ z)`` whatever they are.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polymrf.arrays import ranges, require_memory
from polymrf.evidence import LocalDuals
from polymrf.kernels.convolution import convolution_work
from polymrf.model.constraints import Constraint
from polymrf.rounding import sum_error
from polymrf.solvers.core.point import Entries
from polymrf.solvers.dual.feasible_points import by_variable
from polymrf.solvers.dual.pdhg.pricing import Multipliers
from polymrf.solvers.dual.rescaling import typical_cost
from polymrf.solvers.dual.trws.passing import MessagePassing
from polymrf.solvers.frank_wolfe import passes
from polymrf.solvers.frank_wolfe.attached import Attached, AttachedConstraint
from polymrf.solvers.frank_wolfe.blocks import LARGEST_TREE, Blocks
from polymrf.solvers.frank_wolfe.mixtures import descend
from polymrf.solvers.frank_wolfe.projections import Projection
from polymrf.solvers.frank_wolfe.state import CACHED, FORBIDDEN, MEMBER, PAIR, PLAN, Atoms, Point, Scratch, State

_FIRST_STEP = 0.7  # times a typical cost
_STEPS_A_WHOLE_PASS = 3
# Momentum survives a step whose gap is at most this many times the step's length times the disagreement.
# From about 2.5 on, momentum can amplify the steps' errors until the copies never agree.
_LOOSEST_STEP = 2
_PROJECTION_ERROR, _LEAST_ERROR = 1e-3, 1e-26  # squared: against the disagreement, and from rounding
_FIRST_ROOM = 8  # atoms for each piece
_BYTES_A_LABEL, _BYTES_AN_ATOM = 64, 30  # for each node
_WORK_A_LABEL = 400  # of a pass, beside its messages


class _Projected(NamedTuple):
    """A constraint's block. The arrays go by its places."""

    projection: Projection
    own: np.ndarray  # where each lies in arrays with a copy for each block
    shared: np.ndarray  # and in arrays with one copy
    share: np.ndarray
    barred: np.ndarray  # -inf or 0


class Proximal:
    """Multipliers and mixtures on the scale of `passing`, from its messages if `warm`."""

    def __init__(
        self, passing: MessagePassing, blocks: Blocks, terms: list[Attached], in_face: bool, warm: bool
    ) -> None:
        self.passing, self.blocks, self.in_face, self.unit = passing, blocks, in_face, passing.scale.unit
        nodes, sizes, layout, self._unary = blocks.nodes, np.diff(blocks.start), passing.layout, passing.costs.unary
        require_memory(_BYTES_A_LABEL * nodes["size"].sum(dtype=float), "Frank-Wolfe")
        #: Where each copy's labels, and each of the graph's, lie in arrays with one copy.
        self._shared = ranges(nodes["shared"], nodes["size"].astype(np.int64))
        self._by_label = ranges(layout.spans.unary[layout.schedule.position], passing.graph.n_labels)
        self._terms = dict(enumerate(terms, len(sizes) - len(terms)))  # by block
        self.usable = (self._unary <= passing.costs.span)[self._shared]
        members = np.zeros(len(nodes), MEMBER)
        members["head"], members["next"] = np.repeat(blocks.start[:-1], sizes), np.arange(1, len(nodes) + 1)
        members["next"][blocks.start[1:] - 1], members["count"], members["free"] = -1, 1, True
        self.atoms = Atoms(members, np.zeros((len(nodes), 0), np.int32), *np.zeros((2, len(nodes), 0)))
        self.work_done = np.zeros(3, np.int64)
        self._make_room(_FIRST_ROOM)
        self.previous, step = self._first_centre(warm), _FIRST_STEP * typical_cost(passing) / self.unit
        self.point = Point(self.previous.copy(), np.zeros(len(self._shared)), np.zeros(len(self._unary)), step)
        self.residual = np.inf  # the squared distance of the copies' marginals from their means
        self._steps = self._streak = 0  # in all, and since the momentum restarted
        self.atoms.costs[blocks.start[:-1], 0] = self._answers(self.previous)
        self.atoms.labels[:, 0], self.atoms.weights[:, 0] = members["label"], 1.0
        self._projected: dict[int, _Projected] = {}
        for block, term in self._terms.items():
            if isinstance(term, AttachedConstraint):  # its marginals are kept whole, and not as a mixture
                self._projected[block], self.atoms.weights[blocks.start[block], 0] = (
                    self._projected_block(block, term),
                    0.0,
                )
        self.recount()

    def recount(self) -> None:
        """Add up the masses afresh, which clears the drift of many small steps."""
        passes.recount(self.blocks.nodes, self.point, self.atoms)
        for projection, own, shared, _, _ in self._projected.values():
            self.point.mass[own] = projection.mass
            self.point.total[shared] += projection.mass

    def advance(self) -> None:
        """Take one proximal step: a pass of oracles, then cheap passes over the pieces that are mixtures."""
        nodes, members, point, lanes = self.blocks.nodes, self.atoms.members, self.point, self.passing.layout.lanes
        before = self.work_done[:CACHED].sum()
        gap = self._oracle_pass(whole=not self.in_face or self._steps % _STEPS_A_WHOLE_PASS == 0)
        mixed = np.flatnonzero(members["count"] > 1)
        mixed = mixed[members["head"][mixed] == mixed]
        at_stake, reads = min(gap, point.step * self.residual), self.work_done[:CACHED].sum() - before
        self._call(passes.cheap_passes, point, self.in_face, mixed, at_stake, reads)
        self._project()
        self.residual, uphill = passes.disagreement(nodes, point, self.previous, lanes)
        self.residual += sum(block.projection.violation for block in self._projected.values())
        self._streak = self._streak + 1 if uphill > 0 and gap <= _LOOSEST_STEP * point.step * self.residual else 0
        passes.extrapolate(nodes, point, self.previous, self._streak / (self._streak + 3), lanes)
        self._steps += 1

    def duals(self) -> LocalDuals:
        """Return multipliers of the local polytope whose bound is at least that of the last proximal step."""
        self._answers(self.previous)
        known = self.passing.duals
        return LocalDuals(known.n_labels, known.variables, known.start, self.scratch.links, self.unit)

    def bound(self) -> tuple[float, float, list[np.ndarray]]:
        """Return the last step's bound on the excess, what it allows for rounding, and the users' terms' prices."""
        nodes, one_copy = self.blocks.nodes, np.empty(len(self._unary), np.int64)
        # Integers, so that one copy can make the multipliers add up to the unary costs exactly.
        integers = np.where(self.usable, np.rint(self.previous), 0.0)
        one_copy[self._shared] = np.arange(len(integers))
        integers[one_copy] += self._unary - np.bincount(self._shared, integers)
        integers[~self.usable] = FORBIDDEN
        parts = np.append(self._answers(integers), integers[nodes["start"] + self.atoms.members["label"]])
        # A user's oracle rounds as it adds, and so may miss its minimum by that much.
        size = np.maximum.reduceat(np.abs(integers) * self.usable, nodes["start"]).sum() + np.abs(parts).sum()
        error = sum_error(np.diff(self.blocks.start).max() + 4, size)
        prices = [self._prices(block, self.point._replace(centre=integers, step=0.0)) for block in self._terms]
        return (math.fsum(parts.tolist()) - error) * self.unit, error * self.unit, prices

    def discount(self, units: np.ndarray) -> None:
        """Go on with the unary costs lowered by these integers, laid out as the graph's, instead of any before."""
        before, self._unary = self._unary, self.passing.costs.unary.copy()
        self._unary[self._by_label] -= units
        change = (self._unary - before)[self._shared] * np.repeat(self.blocks.nodes["share"], self.blocks.nodes["size"])
        self.previous += change
        self.point.centre[:] += change

    def marginals(self) -> np.ndarray:
        """Return the mean of the blocks' marginals, laid out as the graph's unary costs."""
        totals = self.point.total[self._by_label]
        return totals / by_variable(self.passing.graph, np.add, totals)

    def entries(self) -> Entries:
        """Return the entries that the atoms use. An edge is read at the node below it, and a table from its first."""
        graph, (nodes, start, n_trees), (members, labels, weights, _) = self.passing.graph, self.blocks, self.atoms
        below = np.flatnonzero(nodes["parent"] >= 0)
        by_pair = np.empty(graph.n_pairs, np.int64)
        by_pair[self.passing.layout.pair[nodes["edge"][below]]] = below
        firsts = np.concatenate([by_pair, start[n_trees : n_trees + graph.n_factors]])
        counts = members["count"][members["head"][firsts]].astype(np.int64)
        terms, atom = np.repeat(np.arange(len(firsts)), counts), ranges(np.zeros_like(counts), counts)
        node, split = firsts[terms], counts[: graph.n_pairs].sum()
        head, entries = members["head"][node], labels[node, atom].astype(np.int64)

        own, parent, n_labels = node[:split], nodes["parent"][node[:split]], nodes["n_labels"]
        label, above = entries[:split], labels[parent, atom[:split] * (head[:split] != own)].astype(np.int64)
        is_second = nodes["second"][own]
        entries[:split] = np.where(is_second, above * n_labels[own] + label, label * n_labels[parent] + above)
        arity = graph.factors.arity[terms[split:] - graph.n_pairs]
        for axis in range(1, arity.max(initial=0)):
            rows = split + np.flatnonzero(arity > axis)
            entries[rows] = entries[rows] * n_labels[node[rows] + axis] + labels[node[rows] + axis, atom[rows]]
        return Entries(terms, entries, weights[head, atom])

    def sample(self, quantile: float) -> np.ndarray:
        """Take the atom at this quantile of each piece's weights, and give each variable its first copy's label."""
        (members, labels, weights, _), variables = self.atoms, self.blocks.nodes["variable"]
        copies = np.unique(variables, return_index=True)[1]
        heads = members["head"][copies]
        atoms = np.count_nonzero(weights[heads].cumsum(axis=1) < quantile, axis=1)
        return labels[copies, np.minimum(atoms, members["count"][heads] - 1)].astype(np.int64)

    def row_prices(self) -> dict[Constraint, np.ndarray]:
        """Return the multipliers that the last step gave the constraints' rows."""
        return {block.projection.constraint: block.projection.prices * self.unit for block in self._projected.values()}

    def term_excess(self) -> float:
        """Return what the users' terms' mixtures cost, above their floors."""
        heads, atoms = self.blocks.start[list(self._terms)], self.atoms
        held = np.arange(atoms.labels.shape[1]) < atoms.members["count"][heads, None]
        return float((atoms.weights[heads] * atoms.costs[heads])[held].sum()) * self.unit

    def _call(self, kernel: Callable[..., Any], point: Point, *arguments: object) -> Any:
        state = State(self.passing.costs, self.blocks.nodes, point, self.atoms, self.scratch, self.passing.layout.lanes)
        return self.passing.call(kernel, state, self.blocks, *arguments, work=_WORK_A_LABEL * len(self._shared))

    def _answers(self, multipliers: np.ndarray) -> np.ndarray:
        """Call every oracle at these multipliers, and return the costs of their answers."""
        costs, frozen = np.empty(len(self.blocks.start) - 1), self.point._replace(centre=multipliers, step=0.0)
        self._call(passes.oracle_pass, frozen, 0, False, True, costs)
        costs[list(self._terms)] = [self._ask(block, frozen) for block in self._terms]
        return costs

    def _oracle_pass(self, whole: bool) -> float:
        block, gap = 0, 0.0
        while block >= 0:
            block, part = self._call(passes.oracle_pass, self.point, block, self.in_face, whole, np.empty(0))
            gap += part
            if block >= 0:
                self._make_room(2 * self.atoms.labels.shape[1])
        self._project()
        for block in self._terms.keys() - self._projected.keys():
            piece, cost = np.arange(*self.blocks.start[block : block + 2]), self._ask(block, self.point)
            if self.atoms.members["count"][piece[0]] == self.atoms.labels.shape[1]:
                self._make_room(2 * self.atoms.labels.shape[1])
            gap += descend(self.blocks.nodes, piece, cost, self.point, self.atoms, self.scratch)
        return gap

    def _projected_block(self, block: int, term: AttachedConstraint) -> "_Projected":
        piece = slice(*self.blocks.start[block : block + 2])
        nodes, sizes = self.blocks.nodes[piece], term.constraint.n_labels
        own, share = ranges(nodes["start"], sizes), nodes["share"].repeat(sizes)
        projection = Projection(term.constraint, 1 / (1 - share))
        projection.mass[projection.start[:-1] + self.atoms.members["label"][piece]] = 1.0
        return _Projected(projection, own, self._shared[own], share, np.where(term.allowed[term.has_label], 0, -np.inf))

    def _project(self) -> None:
        """Minimise the step's objective over each constraint's marginals in turn."""
        centre, mass, total, step = self.point
        accuracy = max(_PROJECTION_ERROR * min(self.residual, 1.0), _LEAST_ERROR)
        for projection, own, shared, share, barred in self._projected.values():
            self.passing.poll()
            others = total[shared] - mass[own]
            projection.project(share * others - centre[own] / step + barred, step, accuracy)
            mass[own], total[shared] = projection.mass, others + projection.mass

    def _prices(self, block: int, point: Point) -> np.ndarray:
        nodes, allowed = self.blocks.nodes[slice(*self.blocks.start[block : block + 2])], self._terms[block].allowed
        where = nodes["start"][:, None] + np.arange(allowed.shape[1]) * allowed
        apart = point.mass[where] - nodes["share"][:, None] * point.total[self._shared[where]]
        return np.where(allowed, point.centre[where] + point.step * apart, np.inf) * self.unit

    def _ask(self, block: int, point: Point) -> float:
        labels, cost = self._terms[block].ask(self._prices(block, point))
        self.atoms.members["label"][slice(*self.blocks.start[block : block + 2])] = labels
        return (cost - self._terms[block].floor) / self.unit

    def _make_room(self, room: int) -> None:
        """Allow each piece this many atoms."""
        self.passing.poll()
        require_memory(_BYTES_AN_ATOM * room * len(self.blocks.nodes), f"Caching {room} atoms for each block")
        members, *columns = self.atoms
        self.atoms = Atoms(members, *(np.pad(old, ((0, 0), (0, room - old.shape[1]))) for old in columns))
        layout, most = self.passing.layout, max(np.diff(self.blocks.start).max(), LARGEST_TREE)
        labels = max(LARGEST_TREE * layout.widest, most)
        self.scratch = Scratch(
            belief=np.zeros(labels),
            support=np.zeros(labels, np.int64),
            work=convolution_work(layout.widest),
            links=np.zeros(layout.n_message_entries),
            piece=np.zeros(most, np.int64),
            counters=np.zeros((2, most), np.int64),
            plan=np.zeros(LARGEST_TREE, PLAN),
            pairs=np.zeros((LARGEST_TREE, room), PAIR),
            scores=np.zeros(room),
            work_done=self.work_done,
        )

    def _first_centre(self, warm: bool) -> np.ndarray:
        """Give each block back what its terms have moved, and an equal part of what the variable then has."""
        nodes, unary, usable, moved = self.blocks.nodes, self._unary, self.usable, np.zeros(len(self._shared))
        if warm:  # there are then no users' terms
            layout, below = self.passing.layout, nodes[nodes["parent"] >= 0]
            linked = np.concatenate([below, nodes[below["parent"]], nodes[self.blocks.start[self.blocks.n_trees] :]])
            ends = np.append(below["second"], ~below["second"])  # a pair's second end has the later multipliers
            linked["link"][: len(ends)] = np.tile(below["link"], 2) + layout.n_message_entries * ends
            own, given = (ranges(linked[name], linked["n_labels"].astype(np.int64)) for name in ("start", "link"))
            moved += np.bincount(own, Multipliers(self.passing).values[given], len(moved))
        belief = unary + np.bincount(self._shared, moved, len(unary))
        return np.where(usable, belief[self._shared] * np.repeat(nodes["share"], nodes["size"]) - moved, FORBIDDEN)
