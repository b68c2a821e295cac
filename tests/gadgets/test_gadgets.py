"""Each gadget's projection is its relation, and rewiring changes nothing but the graph."""

import gc
import itertools
import random
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linprog

import gadgets
from gadgets import Circuit, elementary, evaluate, find_violation, lower_bound, to_graph

HALF = Fraction(1, 2)


def minimum(circuit, costs):
    """Minimise over the local polytope, written out here from its definition. Costs are by (object, label)."""
    n = 3 * circuit.n_objects
    rows = [{3 * u + k: 1 for k in range(3)} for u in range(circuit.n_objects)]
    upper = [k in allowed for allowed in circuit.allowed for k in range(3)]
    for edge in circuit.edges:
        for k in range(3):
            rows.append({3 * edge.tail + k: -1} | {n + 3 * k + other: 1 for other in range(3)})
            rows.append({3 * edge.head + k: -1} | {n + 3 * other + k: 1 for other in range(3)})
        upper += [edge.allows(a, b) for a in range(3) for b in range(3)]
        n += 9
    matrix = scipy.sparse.dok_array((len(rows), n))
    for i, row in enumerate(rows):
        for j, value in row.items():
            matrix[i, j] = value
    c = np.zeros(n)
    for (u, label), cost in costs.items():
        c[3 * u + label] += cost
    rhs = np.arange(len(rows)) < circuit.n_objects
    return linprog(c, A_eq=matrix, b_eq=rhs, bounds=[(0, float(top)) for top in upper]).fun


# A gadget, its relation as rows (coefficients, constant), and that relation's vertices within the simplices.
RELATIONS = {
    "copy": (elementary.copy(), [((1, -1), 0)], [(0, 0), (1, 1)]),
    "addition": (elementary.addition(), [((1, 1, -1), 0)], [(0, 0, 0), (1, 0, 1), (0, 1, 1)]),
    "equality": (elementary.equality(), [((1, -1), 0)], [(0, 0), (HALF, HALF)]),
    "powers": (elementary.powers(2), [((2, -1, 0), 0), ((0, 2, -1), 0)], [(0, 0, 0), (HALF / 2, HALF, 1)]),
    "negpowers": (elementary.negpowers(2), [((1, 0, 0), 1), ((0, 2, 0), 1), ((0, 0, 4), 1)], [(1, HALF, HALF / 2)]),
    "crossing": (
        elementary.crossing(),
        [((1, 0, -1, 0), 0), ((0, 1, 0, -1), 0)],
        [(a, b, a, b) for a in (0, 1) for b in (0, 1)],
    ),
}


@pytest.mark.parametrize("name", RELATIONS)
def test_projection_lies_within_the_relation(name):
    (circuit, terminals), equations, _ = RELATIONS[name]
    for (coefficients, constant), sign in itertools.product(equations, (1, -1)):
        costs = {terminal: sign * a for terminal, a in zip(terminals, coefficients, strict=True)}
        assert minimum(circuit, costs) == pytest.approx(sign * constant, abs=1e-12)


@pytest.mark.parametrize("name", RELATIONS)
def test_every_vertex_of_the_relation_lifts_exactly(name):
    (circuit, terminals), _, vertices = RELATIONS[name]
    for vertex in vertices:
        point = evaluate(circuit, {u: value for (u, label), value in zip(terminals, vertex, strict=True) if not label})
        assert find_violation(circuit, point) is None
        assert tuple(point[u][label] for u, label in terminals) == vertex


def test_crossing_is_planar_with_its_ends_on_one_face():
    circuit, terminals = elementary.crossing()
    assert (circuit.n_objects - 4, len(circuit.edges)) == (13, 20)
    graph, ends = to_graph(circuit), [u for u, _ in terminals]
    nx.add_cycle(graph, ends)
    nx.add_star(graph, ["outside", *ends])
    assert nx.is_planar(graph)


@pytest.mark.parametrize("value", [Fraction(5, 8), 0, 1, 0.75])
def test_constant(value):
    circuit = Circuit()
    u = circuit.constant(value)
    assert minimum(circuit, {(u, 0): 1}) == pytest.approx(value) == -minimum(circuit, {(u, 0): -1})


@pytest.mark.parametrize("factor", [0, 1, 2, 11, Fraction(13, 4), Fraction(3, 16)])
def test_multiple(factor):
    circuit = Circuit()
    x = circuit.variable()
    y = circuit.multiply(x, factor)
    for sign in (1, -1):
        assert minimum(circuit, {(y, 0): sign} | {(x, 0): -sign * factor + sign * (x == y)}) == pytest.approx(0)
    assert minimum(circuit, {(x, 0): -1}) == pytest.approx(-1 / max(1, factor))


def test_repeated_objects_make_no_parallel_edges():
    circuit = Circuit()
    x, y = circuit.variable(), circuit.variable()
    twice = circuit.add(x, x)
    circuit.copy(x, y)
    circuit.copy(x, y, 1, 2)
    circuit.copy(y, y, 1, 2)
    circuit.equate(x, x)
    graph = to_graph(circuit)
    assert graph.number_of_edges() == len(circuit.edges) and not nx.number_of_selfloops(graph)
    assert minimum(circuit, {(twice, 0): -1}) == pytest.approx(-1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda circuit: circuit.add(0, 7), "no object 7"),
        (lambda circuit: circuit.copy(0, 0, 3), "Labels must be"),
        (lambda circuit: circuit.constant(Fraction(1, 3)), "power of 2"),
        (lambda circuit: circuit.constant(2), r"\[0, 1\]"),
        (lambda circuit: circuit.multiply(0, -1), "nonnegative"),
        (lambda circuit: circuit.multiply(0, float("inf")), "finite"),
        (lambda circuit: circuit.multiply(7, 0), "no object 7"),
        (lambda circuit: circuit.shift(0, 0.5), "whole"),
        (lambda circuit: circuit.powers(0, -1), "at least 0"),
        (lambda circuit: evaluate(circuit, {-1: 0}), "no object -1"),
        (lambda circuit: find_violation(circuit, []), "the point has 0"),
        (lambda _: gadgets.encode([{0: 0.5}], [1], [0]), "whole"),
        (lambda _: gadgets.encode([[1]], [1], [0]), "map columns"),
        (lambda _: gadgets.encode([{0: 1}], [], [0]), "1 rows but 0"),
        (lambda _: gadgets.encode_classical([{5: 1}], [1], 1), "column 5"),
    ],
)
def test_mistakes_are_named(mistake, message):
    circuit = Circuit()
    circuit.variable()
    with pytest.raises(ValueError, match=message):
        mistake(circuit)


def test_checker_rejects_what_is_outside_the_relation():
    circuit, _ = elementary.addition()
    assert "distribution" in find_violation(circuit, evaluate(circuit, {0: 1, 1: HALF}))
    circuit, _ = elementary.copy()
    assert "edge" in find_violation(circuit, evaluate(circuit, {0: HALF, 1: HALF + Fraction(1, 10**30)}))


def test_checker_accepts_exactly_the_ends_that_a_table_joins():
    corners = [point for point in itertools.product((0, HALF, 1), repeat=3) if sum(point) == 1]
    for ports in itertools.product([(0,), (1,), (0, 1), (0, 1, 2)], repeat=2):
        circuit = Circuit(2)
        edge = circuit.edges[circuit.link(0, ports[0], 1, ports[1])]
        for ends in itertools.product(corners, repeat=2):
            table = np.array(gadgets.joint(edge, *ends))
            joined = (tuple(table.sum(axis=1)), tuple(table.sum(axis=0))) == ends
            assert joined == (find_violation(circuit, ends) is None)


def test_numpy_integers_do_not_overflow():
    rows, rhs, exponents = [{0: 3, 1: -(2**63)}], [3 * 2**61], [70, 1]
    plain = gadgets.encode(rows, rhs, exponents)
    given = gadgets.encode([dict(enumerate(np.array([3, -(2**63)])))], np.array(rhs), np.array(exponents))
    assert list(given.circuit.edges) == list(plain.circuit.edges)
    assert find_violation(given.circuit, given.lift_primal(np.array([2**61, 0]))) is None


@pytest.mark.parametrize("allowed", [(0, 1), (0, 2), (0, 1, 2)])
def test_a_float_signal_is_spread_over_allowed_labels(allowed):
    circuit = Circuit()
    half = circuit.halve(circuit.variable(allowed))
    point = evaluate(circuit, {0: 0.75})
    assert find_violation(circuit, point) is None and point[half][0] == Fraction(3, 8)


def test_a_circuit_gives_the_garbage_collector_nothing_for_each_object():
    before = len(gc.get_objects())
    circuit = elementary.negpowers(10_000).circuit
    assert len(gc.get_objects()) - before < circuit.n_objects / 10


def test_any_messages_give_a_valid_bound():
    rng = random.Random(0)
    circuit, _ = elementary.powers(2)
    least = minimum(circuit, {(0, 0): -8})
    for _ in range(200):
        messages = [tuple([rng.randint(-1, 1) for _ in range(3)] for _ in range(2)) for _ in circuit.edges]
        assert lower_bound(circuit, {0: -8}, messages) <= least


@pytest.mark.parametrize("depth", [2, 9, 40])
def test_classical_size_and_certificates(depth):
    encoding = gadgets.encode_classical([{0: 1, 1: 2, 2: 2}, {0: 1, 1: -3}], [3, 1], 3, depth)
    circuit = encoding.circuit
    assert (circuit.n_objects, len(circuit.edges)) == (22 + 3 * depth, 27 + 4 * depth)
    assert find_violation(circuit, encoding.lift_primal([Fraction(11, 5), Fraction(2, 5), 0])) is None
    costs = {j: cost * 2**depth for j, cost in enumerate([2, -5, 1])}
    assert lower_bound(circuit, costs, encoding.lift_dual([Fraction(1, 5), Fraction(9, 5)])) == Fraction(12, 5)


@pytest.mark.parametrize("seed", range(12))
def test_rewired_circuits_keep_both_certificates(seed):
    rng = random.Random(seed)
    rows = [{j: rng.randint(-5, 5) for j in range(4) if rng.random() < 0.8} for _ in range(rng.randint(1, 3))]
    x = [rng.randint(0, 2) for _ in range(5)]
    rhs = [sum(a * x[j] for j, a in row.items()) for row in rows]
    y = [Fraction(rng.randint(-9, 9), 7) for _ in rows]
    encoding = gadgets.encode(rows, rhs, [1] * 5) if seed % 2 else gadgets.encode_classical(rows, rhs, 5, 6)
    exponent = encoding.column_exponents[0]
    costs = {j: sum(row.get(j, 0) * v for row, v in zip(rows, y, strict=True)) * 2**exponent for j in range(5)}
    circuit, point, messages = encoding.circuit, encoding.lift_primal(x), encoding.lift_dual(y)
    for rewire in [gadgets.planarize, gadgets.limit_degree, gadgets.embed_in_grid][: 3 if len(rows) < 3 else 2]:
        step = rewire(circuit)
        circuit, point, messages = step.circuit, step.lift_primal(point), step.lift_dual(messages)
        costs = {step.objects[u]: cost for u, cost in costs.items()}
        graph = to_graph(circuit)
        assert graph.number_of_edges() == len(circuit.edges)
        if step.shape:
            cells = nx.grid_2d_graph(*step.shape)
            assert all(cells.has_edge(divmod(u, step.shape[1]), divmod(v, step.shape[1])) for u, v in graph.edges)
        else:
            assert nx.is_planar(graph)
        assert rewire is gadgets.planarize or max(degree for _, degree in graph.degree) <= 3
    assert find_violation(circuit, point) is None
    assert lower_bound(circuit, costs, messages) == sum(b * v for b, v in zip(rhs, y, strict=True))


def test_rewiring_refuses_past_its_limit():
    circuit = Circuit()
    for u, v in itertools.combinations([circuit.variable() for _ in range(6)], 2):
        circuit.copy(u, v)
    with pytest.raises(gadgets.CircuitTooLargeError):
        gadgets.planarize(circuit, max_objects=20)
    with pytest.raises(ValueError, match="planarize"):
        gadgets.embed_in_grid(circuit)
    with pytest.raises(gadgets.CircuitTooLargeError):
        gadgets.embed_in_grid(gadgets.planarize(circuit).circuit, max_objects=20)
