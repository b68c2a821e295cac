"""Nothing compiles after `polymrf compile`. Every test fails on a signature that is not listed; these seek them out."""

import ast
import pkgutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import polymrf as pm
from polymrf.kernels import signatures
from polymrf.kernels.dispatch import Kernel


def test_the_list_names_kernels_and_spells_their_types_in_one_way():
    lines = signatures.listed()
    assert [signatures.line_for(*signatures.call_in(line)) for line in lines] == sorted(set(lines))


def test_the_list_has_every_kernel_that_plain_python_mentions():
    mentioned = set()
    for found in pkgutil.walk_packages(pm.__path__, "polymrf."):
        if not found.name.endswith("__main__"):
            module = import_module(found.name)
            for node in ast.parse(Path(module.__file__).read_text()).body:
                if not any(
                    ast.unparse(each).startswith(("kernel", "view")) for each in getattr(node, "decorator_list", [])
                ):
                    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
                    names -= {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
                    mentioned |= {vars(module)[name] for name in names if isinstance(vars(module).get(name), Kernel)}
    assert len(mentioned) > 100
    assert {signatures.name_of(each) for each in mentioned} <= {line.split()[0] for line in signatures.listed()}


def grid(side, labels, scaled, extra=None):
    rng, model = np.random.default_rng(labels), pm.Model()
    x = model.add_variables((side, side), labels)
    model.add_unary(x, rng.random((side, side, labels)))
    edges = pm.grid_edges(x)
    weights = rng.uniform(-1, 1, len(edges))
    model.add_pairwise(edges, pm.Scaled(rng.random((labels, labels)), weights) if scaled else pm.Potts(weights))
    if extra == "forbidden":
        model.add_pairwise([[0, 2]], np.where(np.eye(labels), np.inf, 0))
    elif extra == "factor":
        model.add_factor([0, 2, 4], rng.random((labels,) * 3))
    return model


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("labels", range(12, 77, 8))
def test_message_passing_with_any_label_count(labels, scaled):
    result = pm.relax(grid(45, labels, scaled), method="trws", max_iterations=2)
    assert result.bound <= result.energy


@pytest.mark.parametrize("extra", [None, "forbidden", "factor"])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("labels", [3, 7, 11])
def test_every_layout_of_messages(labels, scaled, extra):
    model, result = grid(12, labels, scaled, extra), None
    for method in "trws", "trws", "pdhg", "trws", "frank-wolfe", "trws":
        result = pm.relax(model, method=method, max_iterations=20, warm_start=result)
        assert result.bound <= result.energy
    for other in pm.solve(model, 0.1), pm.min_marginals(model, time_limit=0.1):
        assert other.bound <= result.energy


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


AS_USERS_HAVE_THEM = {
    "read-only": read_only,
    "by columns": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "narrow": lambda array: array.astype(np.float32 if array.dtype == float else np.int32),
    "unsigned": lambda array: array.astype(np.uint8 if array.dtype == float else np.uint64),
}


@pytest.mark.parametrize("form", AS_USERS_HAVE_THEM)
def test_arrays_of_any_type_and_layout(form):
    def answers(given, whole):
        rng, model = np.random.default_rng(0), pm.Model()

        def draw(*shape):
            return given(rng.integers(1, 9, shape).astype(float))

        x = model.add_variables((4, 5), given(np.full((4, 5), 3)))
        edges, labels = given(pm.grid_edges(given(x))), given(np.arange(20) % 3)
        model.add_unary(given(x), draw(4, 5, 3))
        model.set_unary(given(x[0]), draw(5, 3))
        for cost in draw(31, 3, 3), draw(3, 3), pm.Potts(draw(31)), pm.Scaled(draw(3, 3), draw(31)):
            model.add_pairwise(edges, cost)
        model.set_pairwise(edges, pm.TruncatedLinear(draw(31), whole(2)))
        model.add_factor(given(x[0, :3]), draw(3, 3, 3))
        limit, signal = {"time_limit": whole(60)}, draw(20)
        found = [model.energy(labels), pm.solve(model, warm_start=labels, **limit).energy]
        found += [pm.k_best(model, 3, within=whole(2)).energies[-1], pm.log_partition(model, **limit).estimate]
        found += [pm.multicut(edges, draw(31)).energy]
        found += [pm.max_weight_connected_subgraph(sparse.coo_array((np.ones(31), edges.T), (20, 20)), draw(20)).weight]
        found += [pm.gaussian.sparse(signal, edges, smooth=whole(1), penalty=draw(20)).objective]
        found += [pm.gaussian.robust(signal, edges, smooth=draw(31), penalty=whole(3)).objective]
        model.add_constraint(given(x[0]), draw(5, 3), upper=whole(25))
        return [*found, pm.solve(model).energy]

    assert answers(AS_USERS_HAVE_THEM[form], int) == pytest.approx(answers(np.array, float))
