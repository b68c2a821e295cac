"""What each kind of pairwise cost says of itself, against its entries; and kinds that nobody knows."""

import inspect
from dataclasses import replace

import numpy as np
import pytest

import polymrf as pm
from polymrf.model.kinds import KINDS, Linear, kinds_of
from polymrf.model.merging import merge_terms
from polymrf.solvers.dual.trws.fixed_point import fine_scale, round_costs
from polymrf.solvers.dual.trws.layout import Layout
from tests.random_models import random_case


def test_each_kind_describes_its_entries():
    seen = set()
    for seed in range(400):
        graph = random_case(seed, max_labels=6, max_arity=2, scaled=seed % 2).model.graph
        entries, pairs, extremes = np.split(graph.entries(), graph.entry_start[1:-1]), graph.pairs, graph.extremes
        assert not graph.integral or all((costs == np.floor(costs)).all() for costs in entries)
        if graph.divisor > 1:
            assert all((np.diff(costs[costs < np.inf]) % graph.divisor == 0).all() for costs in entries)
        for kind, which in kinds_of(pairs):
            seen.add(kind.number)
            for pair in np.arange(graph.n_pairs)[which]:
                term = graph.n_variables + pair
                costs = entries[term].reshape(graph.n_labels[pairs.ends[pair]])
                finite = costs[costs < np.inf]
                assert extremes.least[term] == costs.min() and extremes.forbids[term] == (costs.max() == np.inf)
                assert extremes.spread[term] == (np.ptp(finite) if len(finite) else 0)
                if kind.by_distance:
                    distance = np.abs(np.subtract(*np.indices(costs.shape)))
                    assert all(len(set(costs[distance == d])) == 1 for d in np.unique(distance))
    assert seen == set(KINDS)


def graph_of_kind(number):
    model = pm.Model()
    model.add_variables(3, labels=3)
    model.add_pairwise([[0, 1], [1, 2]], pm.TruncatedLinear(1, 2))
    return replace(model.graph, pairs=model.graph.pairs._replace(kind=np.array([Linear.number, number], np.uint8)))


@pytest.mark.parametrize(
    "use",
    [
        lambda graph: graph.extremes,
        lambda graph: graph.integral,
        lambda graph: graph.entries(),
        lambda graph: graph.evaluate(np.zeros(3, np.int64)),
        lambda graph: merge_terms(graph.n_labels, [graph.pairs, graph.pairs], []),
    ],
)
def test_an_unknown_kind_raises(use):
    with pytest.raises(NotImplementedError, match="of pairwise cost has no"):
        use(graph_of_kind(99))


def test_a_kind_that_the_kernels_lack_raises(monkeypatch):
    class Unfinished(Linear):
        number = form = 99

    monkeypatch.setitem(KINDS, 99, Unfinished())
    graph = graph_of_kind(99)
    with pytest.raises(NotImplementedError, match="no line in pair_cost"):
        graph.evaluate(np.zeros(3, np.int64))
    with pytest.raises(NotImplementedError, match="no rounding to fixed point"):
        round_costs(graph, Layout(graph), None, fine_scale(graph, np.inf))


@pytest.mark.parametrize("cost", [object(), pm.Potts, "potts", None, abs, {"weight": 1}])
def test_an_unknown_object_is_no_cost(cost):
    model = pm.Model()
    with pytest.raises(pm.InputError, match=r"must be a table of numbers or one of Potts\(\.\.\.\), .*Scaled"):
        model.add_pairwise([model.add_variables(2)], cost)
    assert model.graph.n_pairs == 0


@pytest.mark.parametrize("cost", [pm.Potts, pm.TruncatedLinear, pm.TruncatedQuadratic, pm.Scaled])
def test_signatures_are_short(cost):
    assert len(str(inspect.signature(cost))) < 80
