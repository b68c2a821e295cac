"""A fault is planted in a solver for each rule. Whenever that makes a false claim, the checker must refuse it."""

import itertools
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pkgutil import resolve_name

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates.rules.layout import Refuted
from polymrf.evidence.steps import step
from polymrf.solvers.core.run import Run
from polymrf.solvers.exact.elimination import eliminate_all
from tests.certificates.forging import proof_of, proved_by
from tests.certificates.stages import STAGES, dense
from tests.solvers.conformance import run_stage


def changing_result(change):
    return lambda function: lambda *arguments, **options: change(function(*arguments, **options), *arguments)


def changing_arguments(change):
    return lambda function: lambda *arguments, **options: function(*change(*arguments), **options)


def one_too_high(stage):
    def raised(run, value, name, *rest):
        return run, value + (name == stage), name, *rest

    return "core.run:Run.offer_bound", changing_arguments(raised)


def without_first_label(allowed, *_):
    allowed = allowed.copy()
    allowed[0] &= not allowed[1]
    return allowed


def wrong_dominator(found, *_):
    allowed, removals = found
    return without_first_label(allowed), np.vstack([removals, [0, 0, 1]]) if allowed[:2].all() else removals


def with_a_dear_label(found, *_):
    if found is not None and found[0].cost[1] < found[0].top:
        found[0].cost[0] = found[0].top
    return found


def with_costly_clusters(_, regions, *__):
    costs = regions.costs
    costs.cost[costs.cost_start[-2] :] += int(1 / costs.unit) * (costs.arity[-1] > 2)


def even_cycles(batches, *_):
    return [replace(found, crosses=found.crosses & (np.arange(len(found.crosses)) > 2)) for found in batches]


def infeasible_at_nodes(found, loop, *_):
    program = loop.form.program
    return replace(found, bound=np.inf) if (program.lower == program.upper).any() else found


def skipping_a_sum(function):
    def skipping(tables, *rest):
        function(tables, *rest)
        tables.cost[: tables.n_labels[0]] += int(99 / tables.unit)

    return skipping


# By the rule that has to notice: the stage, the model's kind, and the function that is wrapped, with its wrapper.
FAULTS = {
    "stop: a bound one too high": ("probe", "plain", *one_too_high("depth-first search")),
    "arrange: a term counted twice": (
        "elimination",
        "plain",
        "exact.elimination:float_tables",
        changing_result(lambda tables, _: tables._replace(cost=tables.cost * (1 + (np.arange(len(tables.cost)) > 40)))),
    ),
    "consistent: a supported label removed": (
        "dead ends",
        "hard",
        "presolve.dead_ends:undominated",
        changing_arguments(lambda run, allowed: (run, without_first_label(allowed))),
    ),
    "local: a bound one too high": ("messages", "tight", *one_too_high("trws")),
    "local: labels removed by too small a gap": (
        "reduced costs",
        "plain",
        "presolve.reduced_costs:_sweep",
        changing_arguments(lambda *given: (*given[:4], 0.0, *given[5:])),
    ),
    "detach: a cut pair that gives more than it has": (
        "regions",
        "tight",
        "dual.undecided:cut_out",
        changing_result(lambda cut, *_: cut._replace(offset=cut.offset + 9)),
    ),
    "dominate: a wrong dominator": (
        "dead ends",
        "plain",
        "presolve.dead_ends:undominated",
        changing_result(wrong_dominator),
    ),
    "exclude: a label wrongly removed": (
        "diffusion",
        "plain",
        "presolve.diffusion:_moved",
        changing_result(with_a_dear_label),
    ),
    "restrict: a label wrongly removed": (
        "dead ends",
        "plain",
        "presolve.dead_ends:restricted",
        changing_arguments(lambda graph, allowed, *rest: (graph, without_first_label(allowed), *rest)),
    ),
    "follow: a partner that is only the cheapest": (
        "substitution",
        "hard",
        "presolve.substitution:_match",
        changing_arguments(lambda tables, _, *rest: (tables, 0.0, *rest)),
    ),
    "eliminate: a bound one too high": ("elimination", "plain", *one_too_high("elimination")),
    "split: a part counted twice": (
        "components",
        "apart",
        "presolve.components:lowered",
        changing_result(lambda total, *_: 1.5 * total),
    ),
    "whole: a wrong divisor": (
        "dead ends",
        "plain",
        "presolve.dead_ends:restricted",
        changing_result(lambda found, *_: found._replace(offset=found.offset + 1).after(step("whole", 2, False))),
    ),
    "write: a bound one too high": ("cycles", "plain", *one_too_high("branch and cut")),
    "ray: a feasible node called infeasible": (
        "cycles",
        "plain",
        "lp.cutting_planes:CuttingPlanes.solve",
        changing_result(infeasible_at_nodes),
    ),
    "move: a bound one too high": ("cycles", "plain", *one_too_high("cuts")),
    "cycles: an even number of crossings": (
        "cycles",
        "plain",
        "lp.cycle_search:violated_cycles",
        changing_result(even_cycles),
    ),
    "branch: a branch left out": (
        "cycles",
        "plain",
        "heapq:heappush",
        lambda push: lambda heap, node: None if len(heap) == 1 else push(heap, node),
    ),
    "integers: costs rounded up": (
        "search",
        "plain",
        "exact.branch_and_bound:integer_tables",
        changing_result(lambda tables, _: tables._replace(cost=np.minimum(tables.cost * 5 // 4, tables.top))),
    ),
    "shift: a cost added and not taken away": (
        "diffusion of messages",
        "plain",
        "presolve.diffusion:_move",
        skipping_a_sum,
    ),
    "sweep: a bound one too high": ("clusters", "plain", *one_too_high("clusters")),
    "extend: a cluster that is not costless": (
        "clusters",
        "plain",
        "dual.cluster_pursuit.regions:Regions.add_clusters",
        changing_result(with_costly_clusters),
    ),
    "shrink: a label wrongly removed": (
        "clusters",
        "wide",
        "dual.cluster_pursuit.regions:Regions.keep_labels",
        changing_arguments(lambda regions, kept: (regions, without_first_label(kept))),
    ),
    "reals: the rest counted too high": (
        "confinement",
        "plain",
        "presolve.combilp:_region",
        changing_arguments(lambda *given: (*given[:-1], given[-1] + 1)),
    ),
    "dolls: a bound one too high": ("dolls", "plain", *one_too_high("russian dolls")),
    "dolls: a part not enumerated": (
        "enumeration",
        "plain",
        "exact.enumeration:Enumeration.scan",
        changing_arguments(lambda own, part, cutoff: (own, part if part.start % 2 else part[:1], cutoff)),
    ),
    "search: a branch left out": (
        "search",
        "plain",
        "exact.best_first:Frontier._put",
        lambda put: lambda frontier, bound, path: None if path[-1, 2] == 0 else put(frontier, bound, path),
    ),
    "dive: a cutoff too low": (
        "search",
        "plain",
        "exact.diving:Diver.dive",
        changing_arguments(lambda diver, path, cutoff, *rest: (diver, path, cutoff * 3 // 4, *rest)),
    ),
}


@cache
def model_and_optimum(seed, kind):
    model = dense(seed, kind)
    return model, run_stage(eliminate_all, model)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_false_claim_is_refused(fault, monkeypatch, tmp_path):
    stage, kind, name, wrapper = FAULTS[fault]
    cases = [model_and_optimum(seed, kind) for seed in range(30)]
    module, _, attribute = name.partition(":")
    path = module if module == "heapq" else f"polymrf.solvers.{module}"
    monkeypatch.setattr(f"{path}.{attribute}", wrapper(resolve_name(f"{path}:{attribute}")))
    monkeypatch.setattr("polymrf.solvers.exact.best_first._SHORTEST_DIVE", 1)
    offer, rules, refused = Run.offer_labels, set(), 0
    for (model, best), hidden in itertools.product(cases, [0, np.inf]):
        # A solver that knew the optimum would see its own fault, so it is shown only the runner-up, or nothing.
        def offer_if_poor(run, labels, model=model, limit=best.energy + hidden):
            return (run.graph is not model.graph or model.energy(labels) > limit) and offer(run, labels)

        monkeypatch.setattr(Run, "offer_labels", offer_if_poor)
        try:
            result = run_stage(STAGES[stage], model, certify=True, warm_start=runner_up(model, best), time_limit=0.5)
        except pm.SolverError:
            continue
        if result.bound > best.energy:
            with pytest.raises(pm.InputError, match="does not fit"):
                pm.save_certificate(model, result, tmp_path / "false.cert")
            steps = list(proof_of(model, result))
            with suppress(Refuted):
                assert proved_by(model, steps) <= best.energy
            rules, refused = rules | {rule for rule, _ in steps}, refused + 1
            if refused > 1 and fault.split(":")[0] in rules:
                return
    raise AssertionError(f"The fault made {refused} false claims, with the rules {rules}.")


def runner_up(model, best):
    near = [
        np.where(np.arange(model.n_variables) == v, a, best.labels)
        for v, count in enumerate(model.n_labels)
        for a in range(count)
    ]
    return min(near, key=lambda labels: (model.energy(labels) == best.energy, model.energy(labels)))
