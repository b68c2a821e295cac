"""The model that users build."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import (
    broadcast,
    checked_shape,
    first_entry,
    integer_array,
    real_array,
    require_memory,
    starts_of,
)
from polymrf.errors import InputError
from polymrf.kernels import kernel
from polymrf.kernels.sums import all_whole
from polymrf.model.blocks import table_block
from polymrf.model.caches import GraphCache
from polymrf.model.checks import (
    check_labels,
    check_scopes,
    check_table_sizes,
    first_without,
    variable_array,
    variable_pairs,
)
from polymrf.model.connectivity import Connectivity
from polymrf.model.constraints import Constraint, Distinct, Linear
from polymrf.model.costs import cost_array
from polymrf.model.cutoff import Cutoff
from polymrf.model.graph import FactorGraph
from polymrf.model.label_sets import Cooccurrence, LabelCosts, SetCosts, SetFunction
from polymrf.model.merging import PairOrder, merge_terms
from polymrf.model.names import Names
from polymrf.model.pairwise import SharedTables, StructuredCost, pairwise_tables, shared_block
from polymrf.model.potentials import Patterns, RobustPotts
from polymrf.model.removing import without_edges
from polymrf.model.summands import Potential, Summands
from polymrf.model.switches import Switches, joined, with_best_switches
from polymrf.model.terms import Factors, Pairs, Tables
from polymrf.model.unary import UnaryCosts, grown

_EXACT_TOTALS = 2.0**52  # beside a larger constant, a total below the cut-off could round up to it
# That earlier releases pickled.
_OLD_FIELDS = (
    "cutoff",
    "_cutoff_follows_costs",
    "_cutoff_error",
    "_constant",
    "_merged",
    "_graph",
    "_ledger",
    "_changed",
)


class Model:
    """A sum of costs over discrete variables, to be minimised. A cost of +inf forbids.

    Costs on the same set of variables add up. A call that raises leaves the model unchanged, and arrays
    are copied, so changing them later changes nothing.

    Examples
    --------
    >>> import polymrf as pm
    >>> model = pm.Model()
    >>> x = model.add_variables(2, labels=2)
    >>> model.add_unary(x, [[0, 3], [2, 0]])
    >>> model.add_pairwise([[0, 1]], pm.Potts(1))
    >>> model.energy([0, 1])
    1.0
    """

    def __init__(self) -> None:
        self.names = Names()
        self.n_variables = 0
        self._cutoff = Cutoff()
        self.connectivity: tuple[Connectivity, ...] = ()  # requirements that `graph` knows nothing of
        self.constraints: list[Constraint] = []  # likewise
        # These three have spare room at the end, so that adding variables one by one takes linear time.
        self._n_labels = np.zeros(0, np.int64)
        self._label_start = np.zeros(1, np.int64)
        self._unary = UnaryCosts(np.zeros(0))
        self._whole_summands = self._whole_constants = True
        self._structured: list[Pairs] = []
        self._shared: SharedTables = {}
        self._blocks: list[tuple[Factors, Tables]] = []
        self._potentials: list[tuple[Potential, Switches]] = []
        self._evidence: dict[int, int] = {}
        self._cache = GraphCache()

    @property
    def n_labels(self) -> np.ndarray:
        """The number of labels of each variable."""
        counts = self._n_labels[: self.n_variables]
        counts.flags.writeable = False
        return counts

    @property
    def evidence(self) -> dict[int, int]:
        """The observed label of each observed variable, by number."""
        return dict(self._evidence)

    @property
    def cutoff(self) -> float:
        """The least total that is forbidden; by default inf.

        One that you assign stays. One that a WCSP file set speaks of that file's costs: it moves with an added
        constant, stays when labellings are only forbidden, and is dropped when any other cost changes.
        """
        return self._cutoff.total(self._unary)

    @cutoff.setter
    def cutoff(self, total: float) -> None:
        total = float(broadcast(real_array(total, "cutoff"), (), "cutoff"))
        if self._cutoff.follows_costs:
            self._cache.release()
        self._cutoff = Cutoff(total)

    def _limit_present_costs(self, total: float) -> None:
        """Set a cut-off as a file does, to last only as long as these costs."""
        self._cache.release()
        if self._unary.constant < math.inf:
            self._cutoff = Cutoff.on_present_costs(total, self._unary)

    @property
    def graph(self) -> FactorGraph:
        """The merged form that solvers read, with switch variables after the model's own. It never changes."""
        if (cache := self._cache).graph is not None:
            return cache.graph
        n_labels, blocks = self._n_labels[: self.n_variables], []
        label_start = self._label_start[: self.n_variables + 1]
        unary = self._unary.observed(label_start, self._evidence)
        if self._potentials:
            switches = joined([lowered for _, lowered in self._potentials])
            n_labels, unary = np.append(n_labels, switches.n_states), np.append(unary, switches.unary)
            label_start, blocks = starts_of(n_labels), [switches.block(self.n_variables)]
        if cache.merged is None:
            cache.merged = merge_terms(n_labels, self._structured, self._table_blocks() + blocks, cache.pair_order)
        constants = self._unary.constant, self._whole_summands, self._whole_constants
        graph = FactorGraph(n_labels, label_start, unary, *cache.merged, *constants)
        is_cut_off = self._cutoff.follows_costs and graph.floor >= self.cutoff
        return cache.keep(replace(graph, constant=math.inf) if is_cut_off else graph)

    def summands(self) -> Summands:
        """Return the terms as they were added, from which certificates take exact sums."""
        terms = self._unary, self._structured, self._table_blocks(), self._potentials
        return Summands(self._label_start[: self.n_variables + 1], *terms, self._cutoff.exact_total(self._unary))

    def split_potentials(self) -> tuple[FactorGraph, list[Potential]]:
        """Return the graph of everything but the higher-order potentials, and those potentials."""
        if not self._potentials:
            return self.graph, []
        rest = self.copy()
        potentials = rest._take_potentials()
        return rest.graph, potentials

    def add_variables(
        self,
        shape: int | tuple[int, ...],
        labels: ArrayLike = 2,
        *,
        names: Iterable[Hashable] | None = None,
        label_names: Iterable[Any] | None = None,
    ) -> np.ndarray:
        """Add variables, and return their numbers as an array of this shape.

        Parameters
        ----------
        shape : int or tuple of int
        labels : int or array_like of int
            How many labels each variable has.
        names : iterable, optional
            One distinct hashable name for each variable, in row-major order.
        label_names : iterable, optional
            The labels' names for all these variables, or one `list` of them for each variable.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.add_variables((2, 3), labels=4).tolist()
        [[0, 1, 2], [3, 4, 5]]
        >>> model.add_variables(1, names=["sky"], label_names=["grey", "blue"]).tolist()
        [6]
        """
        shape, counts = checked_shape(shape), integer_array(labels, "labels")
        count, is_one = math.prod(shape), counts.ndim == 0
        if (fewest := int(counts if is_one else counts.min(initial=1))) < 1:
            raise InputError(f"{first_entry('labels', counts < 1)} is {fewest}; a variable needs a label.")
        mean = fewest if is_one else counts.sum(dtype=float) / max(counts.size, 1)
        require_memory(8 * count * (3 + mean), f"Adding {count:,} variables")
        first, end = self.n_variables, self.n_variables + count
        counts = counts if is_one else broadcast(counts, shape, "labels").ravel()
        if names is not None or label_names is not None:
            self.names.add(first, np.broadcast_to(counts, count), names, label_names)
        self._cache.release()
        self._n_labels, self._label_start = grown(self._n_labels, end), grown(self._label_start, end + 1)
        self._n_labels[first:end] = counts
        numbers = np.empty(count, np.int64)
        _number_variables(first, self._n_labels, self._label_start, numbers)
        self._unary.reserve(self._label_start[end])
        self.n_variables = end
        if self._potentials:  # their switches move up
            self._cache.release_terms()
        return numbers.reshape(shape)

    def add_constant(self, cost: float) -> None:
        """Add a cost that every labelling pays."""
        self.add_factor([], cost)

    def add_unary(self, variables: ArrayLike, costs: ArrayLike) -> None:
        """Add ``costs[..., label]`` to variables with the same number of labels; `costs` is broadcast.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.add_unary(model.add_variables(2, labels=3), [0, 1, 5])
        >>> model.energy([1, 2])
        6.0
        """
        flat, costs = self._unary_entries(variables, costs)
        if costs.ndim == 1:
            costs = costs[None] if len(flat) == 1 else np.broadcast_to(costs, (len(flat), len(costs)))
        self._drop_stale_cutoff(costs)
        self._unary.add(self._label_start, flat, costs)

    def set_unary(self, variables: ArrayLike, costs: ArrayLike) -> None:
        """Replace these variables' unary costs. The other terms are not merged again, so a re-solve is quick."""
        flat, costs = self._unary_entries(variables, costs)
        self._drop_stale_cutoff()
        self._unary.replace(self._label_start, flat, costs)

    def add_pairwise(self, edges: ArrayLike, cost: StructuredCost | ArrayLike) -> None:
        """Add a cost on each of the `edges`: (m, 2) variables, or a sparse matrix as `adjacency_edges` reads it.

        `cost` is a `Potts`, `TruncatedLinear`, `TruncatedQuadratic` or `Scaled`, one (K, L) table that all
        edges share, or (m, K, L) tables. A table's rows belong to the edge's first variable.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> x = model.add_variables((2, 2), labels=3)
        >>> model.add_pairwise(pm.grid_edges(x), pm.Potts(0.5))
        >>> model.energy([[0, 0], [0, 2]])
        1.0
        """
        ends = variable_pairs(edges, self.n_variables)
        if isinstance(cost, StructuredCost):
            self._add_structured(cost._stored(self._n_labels[: self.n_variables], ends, self._shared))
        else:
            self._add_block(*table_block(self._n_labels, ends, pairwise_tables(cost), "edges"))

    def set_pairwise(self, edges: ArrayLike, cost: StructuredCost | ArrayLike) -> None:
        """Replace all pairwise costs on these edges, whichever way round they were added, as `add_pairwise` takes them.

        A call takes time linear in the model's edges, so pass all that change together. Edges that come as they did
        last time are not sorted again, and an earlier result remains a warm start if none is new.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> edges = pm.grid_edges(model.add_variables(3))
        >>> model.add_pairwise(edges, pm.Potts(1))
        >>> model.set_pairwise(edges, pm.Potts([20, 300]))
        >>> model.energy([0, 1, 0])
        320.0
        """
        ends, earlier = variable_pairs(edges, self.n_variables), (self._structured, self._shared, self._blocks)
        self._structured, self._shared, self._blocks = without_edges(ends, self.n_variables, *earlier)
        try:
            self.add_pairwise(ends, cost)
        except BaseException:
            self._structured, self._shared, self._blocks = earlier
            raise
        self._drop_stale_cutoff()
        self._cache.pair_order = self._cache.pair_order or PairOrder()

    def add_factor(self, scope: ArrayLike, table: ArrayLike) -> None:
        """Add one table of any arity, whose axes follow `scope` as given.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> a, b = model.add_variables(2, labels=[2, 3])
        >>> model.add_factor([b, a], [[5, 4], [3, 2], [0, 1]])
        >>> model.energy([1, 0])
        4.0
        """
        variables = variable_array(scope, self.n_variables, "scope")
        if variables.ndim > 1:
            raise InputError(f"scope must be a list of variables, not of shape {variables.shape}; see add_factors.")
        self._add_block(*table_block(self._n_labels, variables.reshape(1, -1), cost_array(table, "table"), "scope"))

    def add_factors(self, scopes: ArrayLike, tables: ArrayLike) -> None:
        """Add a table on each row of the (m, arity) `scopes`: one that all share, or m of them."""
        variables = variable_array(scopes, self.n_variables, "scopes")
        if variables.ndim != 2:
            raise InputError(f"scopes must have shape (m, arity), not {variables.shape}.")
        self._add_block(*table_block(self._n_labels, variables, cost_array(tables, "tables"), "scopes"))

    def add_tables(
        self, arities: ArrayLike, scopes: ArrayLike, costs: ArrayLike, table_numbers: ArrayLike | None = None
    ) -> None:
        """Add many tables of mixed arities and shapes, as files hold them.

        Parameters
        ----------
        arities : (m,) array_like of int
        scopes : array_like of int
            The m scopes, end to end.
        costs : array_like
            The flat row-major tables, end to end.
        table_numbers : (m,) array_like of int, optional
            Which table each factor uses, where tables are shared. Every table must be used.
        """
        arity, scope = integer_array(arities, "arities").ravel(), variable_array(scopes, self.n_variables, "scopes")
        table = np.arange(len(arity)) if table_numbers is None else integer_array(table_numbers, "table_numbers")
        if (arity < 0).any() or arity.sum() != scope.size or table.shape != arity.shape:
            raise InputError(f"The {len(arity)} arities do not fit {scope.size} scope entries and {table.size} tables.")
        factors, values = Factors(scope.flatten(), starts_of(arity), table.copy()), cost_array(costs, "costs").flatten()
        check_scopes(factors, "scopes")
        self._add_block(factors, Tables(values, starts_of(check_table_sizes(factors, self._n_labels, len(values)))))

    def add_patterns(self, variables: ArrayLike, patterns: ArrayLike, costs: ArrayLike, default: float) -> None:
        """Add ``costs[p]`` if the variables' labels are ``patterns[p]``, and `default` if they match none.

        A pattern is shaped as the last axes of `variables`. Any axes before those list separate scopes.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.add_patterns(model.add_variables(3), [[1, 0, 1]], [-2], default=0)
        >>> model.energy([1, 0, 1])
        -2.0
        """
        self._add_potential(Patterns.checked(self.n_labels, variables, patterns, costs, default))

    def add_cooccurrence(
        self, variables: ArrayLike, costs: SetFunction | SetCosts, default: float | None = None
    ) -> None:
        """Add a cost, monotone or not, that depends on the set of labels these variables use.

        `costs` is a function of a frozenset of labels, or a mapping from sets with `default` for the others.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.add_cooccurrence(model.add_variables(3, labels=3), lambda used: len(used) ** 2)
        >>> model.energy([0, 2, 2])
        4.0
        """
        self._add_potential(Cooccurrence.checked(self.n_labels, variables, costs, default))

    def add_label_costs(self, variables: ArrayLike, costs: ArrayLike | SetCosts) -> None:
        """Add ``costs[label]``, of either sign, once for each label that these variables use.

        `costs` may also map tuples of labels to a cost that is paid once if any of them is used.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.add_label_costs(model.add_variables(3, labels=3), [1, 10, 100])
        >>> model.energy([0, 2, 2])
        101.0
        """
        self._add_potential(LabelCosts.checked(self.n_labels, variables, costs))

    def add_robust_potts(
        self,
        variables: ArrayLike,
        max_cost: ArrayLike,
        truncation: ArrayLike = 1.0,
        min_costs: ArrayLike = 0.0,
        *,
        segments: ArrayLike | None = None,
    ) -> None:
        """Add a robust P^n Potts cost: ``min_costs[k]`` if all variables have label k, and at most `max_cost`.

        The cost rises linearly with the number of variables that differ, until `truncation` of them do.
        `segments`, shaped as `variables`, makes one potential for each of its values. The other arguments
        may then have a first axis that follows those values in increasing order.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.add_robust_potts(model.add_variables(6), max_cost=4, truncation=2)
        >>> model.energy([0, 0, 0, 0, 0, 1])
        2.0
        """
        self._add_potential(RobustPotts.checked(self.n_labels, variables, max_cost, truncation, min_costs, segments))

    def require_connected(
        self, variables: ArrayLike, edges: ArrayLike, label: Any = 1, *, roots: Any = None, allow_empty: bool = True
    ) -> None:
        """Forbid labellings in which those of `variables` that have `label` fall apart along the `edges`.

        `edges` is (m, 2) variables, or a sparse adjacency matrix with a row for each of the model's variables, or
        else for each of `variables`.
        `label` may be a set of labels, which then count as one. The variables in `roots` must have it.
        The empty set counts as connected, unless `allow_empty` is false.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.require_connected(model.add_variables(3), [[0, 1], [1, 2]])
        >>> model.energy([1, 1, 0]), model.energy([1, 0, 1])
        (0.0, inf)
        """
        self.connectivity += (Connectivity.checked(self.n_labels, variables, edges, label, roots, allow_empty),)

    def add_constraint(
        self, variables: ArrayLike, weights: ArrayLike, lower: float = -math.inf, upper: float = math.inf
    ) -> None:
        """Require ``lower <= the sum over i of weights[i, label of variables[i]] <= upper``.

        `weights` is broadcast to ``variables.shape + (labels,)``, where `labels` is the most that any of them has.
        The sum is exact, and a float means its shortest decimal, so ``0.1 + 0.2 <= 0.3`` holds.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.add_constraint(model.add_variables(3, labels=3), [0, 1, 0], upper=1)  # label 1 at most once
        >>> model.energy([0, 1, 2]), model.energy([1, 1, 2])
        (0.0, inf)
        """
        self.constraints.append(Linear.checked(self.n_labels, variables, weights, lower, upper))

    def require_distinct(
        self, variables: ArrayLike, except_label: ArrayLike | None = None, *, values: ArrayLike | None = None
    ) -> None:
        """Forbid two of these variables to have the same label, unless it is `except_label` or one of those.

        Where each variable has its own short list of candidates, ``values[i, label]`` numbers what each label stands
        for, and those must differ. It is broadcast as a constraint's weights are, and -1 may be taken by any number.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> model.require_distinct(model.add_variables(3, labels=3), except_label=0)
        >>> model.energy([0, 0, 2]), model.energy([0, 2, 2])
        (0.0, inf)
        """
        self.constraints.append(Distinct.checked(self.n_labels, variables, except_label, values))

    def copy(self) -> Model:
        """Return a model that can be changed without changing this one.

        Only the unary costs, the names and the evidence are duplicated; the other terms' arrays are shared.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> x = model.add_variables(1)
        >>> variant = model.copy()
        >>> variant.add_unary(x, [0, 7])
        >>> model.energy([1]), variant.energy([1])
        (0.0, 7.0)
        """
        twin = object.__new__(type(self))
        vars(twin).update({name: copy.copy(value) for name, value in self.__getstate__().items()})
        twin._cache = self._cache.for_copy(bool(self._potentials))
        return twin

    __copy__ = copy

    def without_connectivity(self) -> Model:
        """Return a copy that has the same costs and no connectivity requirements."""
        free = self.copy()
        free.connectivity = ()
        return free

    def without_constraints(self) -> Model:
        """Return a copy without what `add_constraint` and `require_distinct` added."""
        free = self.copy()
        free.constraints = []
        return free

    def set_evidence(self, observed: Mapping[Any, Any] | None, *, positions: bool = False) -> None:
        """Fix variables to labels, given as ``{variable: label}``, in place of any earlier evidence.

        Both go by name, or by position from 0. Where names are themselves numbers, a number is a name, and
        one that is not is refused. With `positions`, every number is a position, as in `evidence`.

        Examples
        --------
        >>> import polymrf as pm
        >>> model = pm.Model()
        >>> x = model.add_variables(1, labels=3, names=["die"], label_names=[1, 2, 3])
        >>> model.set_evidence({"die": 3})
        >>> model.evidence
        {0: 2}
        """
        if not isinstance(observed, Mapping | None):
            raise InputError(f"Evidence must be a mapping from variables to labels, not {type(observed).__name__}.")
        evidence = (Names() if positions else self.names).positions(observed or {})
        variables = variable_array(list(evidence), self.n_variables, "evidence")
        check_labels(variables, integer_array(list(evidence.values()), "evidence"), self._n_labels, "The evidence")
        self._cache.release_unaries(np.array([*self._evidence, *evidence], np.int64), bool(self._potentials))
        self._evidence = evidence

    def labelling(self, labels: ArrayLike) -> np.ndarray:
        """Return `labels` as a flat array, checked to give every variable one of its labels."""
        flat = integer_array(labels, "labels").flatten()
        if len(flat) != self.n_variables:
            raise InputError(f"labels has {len(flat)} entries, and the model has {self.n_variables} variables.")
        check_labels(np.arange(len(flat)), flat, self._n_labels, "The labelling")
        return flat

    def lifted(self, labels: np.ndarray) -> np.ndarray:
        """Extend a checked labelling to all of `graph`'s variables, at the least energy."""
        return with_best_switches(self.graph, labels) if self._potentials else labels

    def energy(self, labels: ArrayLike) -> float:
        """Return the total cost of one label for each variable; inf where anything is violated."""
        flat = self.labelling(labels)
        energy = self.graph.evaluate(self.lifted(flat))[0]
        return energy if energy < self.cutoff and self.is_connected(flat) and self.meets_constraints(flat) else math.inf

    def is_connected(self, labels: np.ndarray) -> bool:
        """Whether a checked labelling meets every connectivity requirement."""
        return all(requirement.holds(labels) for requirement in self.connectivity)

    def meets_constraints(self, labels: np.ndarray) -> bool:
        """Whether a checked labelling meets every linear and all-different constraint."""
        return all(constraint.holds(labels) for constraint in self.constraints)

    def named(self, labels: ArrayLike) -> dict[Hashable, Hashable]:
        """Return a labelling as a dictionary, with names in place of numbers where there are any."""
        return self.names.spelled(range(self.n_variables), self.labelling(labels).tolist())

    def __repr__(self) -> str:
        graph = self.graph
        counts = "-".join(map(str, sorted({self.n_labels.min(), self.n_labels.max()}))) if self.n_variables else "0"
        switches = f", {graph.n_variables - self.n_variables:,} switch variables" if self._potentials else ""
        switches += f", {len(self.connectivity)} connectivity requirements" if self.connectivity else ""
        switches += f", {len(self.constraints):,} constraints" if self.constraints else ""
        return (
            f"<Model: {self.n_variables:,} variables, {counts} labels, {graph.n_pairs:,} pairwise "
            f"and {graph.n_factors:,} higher-order terms, {len(self._evidence):,} observed{switches}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Model()) | state)
        old = {name: vars(self).pop(name) for name in _OLD_FIELDS if name in state}
        if "cutoff" in old or "_cutoff_follows_costs" in old:
            flags = old.get("_cutoff_follows_costs", False), old.get("_cutoff_error", ())
            self._cutoff = Cutoff(old.get("cutoff", self._cutoff), *flags)
        if "_constant" in old:  # its sums then count as the terms
            self._unary = UnaryCosts(state["_unary"], old["_constant"])

    def _take_potentials(self) -> list[Potential]:
        """Remove the higher-order potentials, and return them."""
        taken, self._potentials = [potential for potential, _ in self._potentials], []
        self._cache.release_terms()
        return taken

    def _table_blocks(self) -> list[tuple[Factors, Tables]]:
        return [shared_block(self._shared), *self._blocks] if self._shared else self._blocks

    def _drop_stale_cutoff(self, added: np.ndarray | None = None) -> None:
        """Drop a file's cut-off on a change of costs, unless these `added` ones only forbid."""
        if self._cutoff.follows_costs and (added is None or np.any(added, where=added < np.inf)):
            self.cutoff = math.inf

    def _add_potential(self, potential: Potential) -> None:
        self._potentials.append((potential, potential.lowered()))
        self._drop_stale_cutoff()
        self._cache.release_terms()

    def _unary_entries(self, variables: ArrayLike, costs: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Check the arguments, get ready to write, and return the variables in a row and their costs.

        Those are one row for all, or else broadcast.
        """
        numbers, costs = variable_array(variables, self.n_variables, "variables"), cost_array(costs, "costs")
        if costs.ndim == 0:
            raise InputError("costs must have one entry for each label along its last axis.")
        width, flat = costs.shape[-1], numbers.ravel()
        is_whole = all_whole(costs.ravel())
        costs = costs if costs.ndim == 1 else broadcast(costs, (*numbers.shape, width), "costs")
        if (misfit := first_without(self._n_labels, flat, width)) >= 0:
            variable = flat[misfit]
            raise InputError(f"costs has {width} labels, but variable {variable} has {self._n_labels[variable]}.")
        self._cache.release_unaries(flat, bool(self._potentials))
        self._whole_summands &= is_whole
        return flat, costs

    def _add_structured(self, pairs: Pairs) -> None:
        self._cache.release_terms()
        self._whole_summands &= all_whole(pairs.weight)
        self._drop_stale_cutoff(pairs.weight)
        self._structured.append(pairs)

    def _add_block(self, factors: Factors, tables: Tables) -> None:
        self._cache.release()
        if np.count_nonzero((arity := factors.arity) < 2):
            unaries = factors.subset(arity == 1)
            constants, costs = tables.gathered(factors.table[arity == 0]), tables.gathered(unaries.table)
            self._unary.add_constants(constants)
            self._drop_stale_cutoff(costs if abs(self._unary.constant) < _EXACT_TOTALS else None)
            self._unary.add(self._label_start, unaries.scope, costs)
            self._whole_summands &= all_whole(costs)
            self._whole_constants &= all_whole(constants)
            factors = factors.subset(arity > 1)
        if len(factors.table):
            self._drop_stale_cutoff(tables.values)
            self._blocks.append((factors, tables))
            self._cache.release_terms()


@kernel(allocates=False)
def _number_variables(first: int, n_labels: np.ndarray, label_start: np.ndarray, numbers: np.ndarray) -> None:
    """Write the new variables' numbers, and where their costs end."""
    counts, ends, end = n_labels[first:], label_start[first + 1 :], label_start[first]
    for variable in range(len(numbers)):
        end += counts[variable]
        numbers[variable], ends[variable] = first + variable, end
