import math
from pathlib import Path

import numpy as np
import pytest

import polymrf as pm
from polymrf.certificates import container
from polymrf.certificates.multicut import fingerprint, proved_bound
from polymrf.certificates.rules.cases import Meter
from polymrf.certificates.rules.layout import Refuted
from polymrf.certificates.rules.multicut import RULES
from polymrf.solvers.multicut import relaxation
from tests.random_models import triangle
from tests.solvers.test_multicut import TRIANGLE, dense_graph, exact_optimum, partitions, small_graph

STORED = Path(__file__).parents[1] / "stored" / "version2" / "multicut"


def proved(problem, steps):
    try:
        return proved_bound(problem, steps, Meter(math.inf))
    except Refuted:
        return -math.inf


def corrupted(steps, rng):
    place = rng.choice([place for place, (_, arguments) in enumerate(steps) if any(map(np.size, arguments))])
    rule, arguments = steps[place][0], [np.array(each).ravel() for each in steps[place][1]]
    array = arguments[rng.choice([which for which, each in enumerate(arguments) if each.size])]
    entry = rng.integers(array.size)
    if array.dtype == bool:
        array[entry] ^= True
    else:
        array[entry] = rng.choice(
            [array[entry] + 1, array[entry] - 1, 2 * array[entry], -array[entry], rng.choice(array)]
        )
    return [*steps[:place], (rule, arguments), *steps[place + 1 :]]


@pytest.mark.parametrize("seed", range(6))
def test_no_corrupted_argument_proves_too_much(seed, monkeypatch):
    monkeypatch.setattr(relaxation, "_FEW_CYCLES", -1 if seed % 3 == 0 else 1)
    edges, weights = dense_graph(7, seed + 20, whole=seed % 2)
    edges, weights = np.vstack([edges, [[7, 0], [7, 1]]]), np.append(weights, [3, -1])
    found, rng = pm.multicut(edges, weights, certify=True), np.random.default_rng(seed)
    steps, optimum = list(found.certificate), exact_optimum(8, edges, weights)
    bounds = [proved(found.problem, corrupted(steps, rng)) for _ in range(40)]
    assert min(bounds) < optimum - 1e-6 and max(bounds) <= optimum


def test_every_accepted_join_keeps_the_optimum():
    accepted = 0
    for seed in range(0, 350, 7):
        n, edges, weights = small_graph(seed + 3 * (seed % 2))
        problem, rng = pm.multicut_problem(edges, weights, n), np.random.default_rng(seed)
        cuts = partitions(n)[:, edges[:, 0]] != partitions(n)[:, edges[:, 1]]
        for count in 1, 1, 1, 2, 2, 2:
            pairs = edges[rng.integers(len(edges), size=count)]
            if proved(problem, [("join", (pairs, rng.random(count) < 0.5)), ("stop", ())]) > -math.inf:
                together = (partitions(n)[:, pairs[:, 0]] == partitions(n)[:, pairs[:, 1]]).all(axis=1)
                assert (cuts @ weights)[together].min() == (cuts @ weights).min()
                accepted += 1
    assert accepted > 20


@pytest.mark.parametrize(
    ("kinds", "sizes", "items", "cause"),
    [
        ([0], [2], [0, 1], "do not close up"),
        ([1], [3], [0, 0, 1], "lacks an edge"),
        ([1], [2], [0, 1], "wrong number"),
        ([2], [1], [0], "later row"),
        ([2], [1], [-4], "out of range"),
        ([3], [1], [0], "kinds"),
    ],
)
def test_a_row_that_does_not_follow_is_refused(kinds, sizes, items, cause):
    with pytest.raises(Refuted, match=cause):
        proved_bound(pm.multicut_problem(*TRIANGLE), [("derive", (kinds, sizes, items)), ("stop", ())], Meter(math.inf))


def test_false_claims_and_other_problems_are_refused(tmp_path):
    found, path = pm.multicut(*TRIANGLE, certify=True), tmp_path / "cut.cert"
    pm.save_certificate(TRIANGLE, found, path)
    assert "another graph" in pm.verify_certificate((TRIANGLE[0], [3, 1, -3]), path).reason
    assert "for a multicut" in pm.verify_certificate(triangle(), path).reason
    records = [("labelling", (found.labels,)), *found.certificate]
    for bound, energy, cause in (-0.5, -1.0, "prove a bound"), (-1.0, -2.0, "has energy"):
        container.write(
            container.Claims(fingerprint(found.problem), bound, energy), 1, records, path, problem="multicut"
        )
        assert cause in pm.verify_certificate(TRIANGLE, path).reason
    pm.save_certificate(triangle(), pm.solve(triangle(), certify=True), path)
    assert "for a model" in pm.verify_certificate(TRIANGLE, path).reason
    with pytest.raises(pm.InputError, match="other vertices, edges or weights"):
        pm.save_certificate((TRIANGLE[0], [3, 1, -3]), found, path)
    with pytest.raises(pm.UnsupportedModelError, match="certify=True"):
        pm.save_certificate(TRIANGLE, pm.multicut(*TRIANGLE), path)


def test_stored_certificates_still_verify():
    content = b""
    for graph in sorted(STORED.glob("*.txt")):
        verdict = pm.verify_certificate(pm.io.read_multicut(graph), graph.with_suffix(".cert"))
        assert verdict.holds and verdict.gap == 0
        content += graph.with_suffix(".cert").read_bytes()
    assert all(f'["{rule}"'.encode() in content for rule in RULES)
