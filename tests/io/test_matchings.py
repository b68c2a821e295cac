"""QAPLIB and `.dd` files against the formulas that define them."""

import itertools
import math

import numpy as np
import pytest

import polymrf as pm


@pytest.mark.parametrize("symmetric", [(), (0,), (1,), (0, 1)])
@pytest.mark.parametrize(("head", "count"), [("4", 2), ("4 578", 2), ("4 578 578", 2), ("4", 3)])
def test_a_quadratic_assignment_has_its_formulas_energy(tmp_path, symmetric, head, count):
    matrices = np.random.default_rng(1).integers(-3, 9, (count, 4, 4))
    matrices[0, 1, 2] = matrices[0, 2, 1] = 0
    for which in symmetric:
        matrices[which] += matrices[which].T.copy()
    path = tmp_path / "four.dat"
    path.write_text(head + "\n\n" + "\n".join(" ".join(map(str, row)) for row in matrices.reshape(-1, 4)))
    model = pm.read(path, format="qaplib")
    for order in itertools.permutations(range(4)):
        value = (matrices[0] * matrices[1][np.ix_(order, order)]).sum() + matrices[2:, range(4), order].sum()
        assert model.energy(order) == value
    assert model.energy([0, 1, 1, 2]) == math.inf
    assert [1, 2] not in model.graph.pairs.ends.tolist()


def test_a_graph_matching_pays_for_the_assignments_and_edges_that_it_chooses(tmp_path):
    rng = np.random.default_rng(2)
    assignments = [divmod(int(key), 4) for key in rng.permutation(12)[:9]]  # left point 3 has no candidate
    unary, edges = rng.integers(-9, 9, 9), rng.integers(0, 9, (60, 3))
    lines = [f"a {k} {left} {right} {unary[k]}" for k, (left, right) in enumerate(assignments)]
    lines += [f"e {a} {b} {cost}" for a, b, cost in edges] + ["c a note", "i0 0 1.5 2", "n1 0 1"]
    path = tmp_path / "points.dd"
    path.write_text("c made up\np 4 4 9 60\n" + "\r\n".join(rng.permutation(lines)))
    model = pm.read(path)
    assert model.n_labels.sum() == 9 + 4
    for labels in itertools.product(*map(range, model.n_labels)):
        matched = [pair for pair in model.named(labels).items() if pair[1] != "unmatched"]
        chosen = np.array([pair in matched for pair in assignments])
        value = unary @ chosen + edges[:, 2] @ chosen[edges[:, :2]].all(axis=1)
        assert model.energy(labels) == (value if len({right for _, right in matched}) == len(matched) else math.inf)


@pytest.mark.parametrize(
    ("format", "text", "cause"),
    [
        ("qaplib", "2\n0 1 1 0\n0 2 2", "ends early"),
        ("qaplib", "2\n0 1 1 0\n0 2 2 0 7", "line 3: expected nothing after"),
        ("qaplib", "2\n0 1 1 0\n0 x 2 0", "line 3.*'x'"),
        ("dd", "gm 0 1\np 1 1 0 0", "many graphs"),
        ("dd", "a 0 0 0 1", "expected the line 'p"),
        ("dd", "p 1 1 1 1\na 0 0 0 1", "declares 1 lines 'e .* has 0"),
        ("dd", "p 1 1 1 0\na 0 0 0", "line 2: expected 'a number"),
        ("dd", "p 1 1 1 0\na 0 0 1 1", "line 2: expected a right point"),
        ("dd", "p 1 1 1 0\na 0 0 0 1,5", "with a point"),
        ("dd", "p 1 2 2 0\na 0 0 0 1\na 0 0 1 1", "no other assignment"),
        ("dd", "p 1 2 2 0\na 0 0 0 1\na 1 0 0 1", "line 3: .*has not been given"),
        ("dd", "p 1 1 1 1\na 0 0 0 1\ne 0 1 1", "line 3: expected an assignment"),
    ],
)
def test_a_faulty_matching_is_refused_with_its_cause(tmp_path, format, text, cause):
    (tmp_path / "bad").write_text(text)
    with pytest.raises(pm.InputError, match=cause):
        pm.read(tmp_path / "bad", format=format)
