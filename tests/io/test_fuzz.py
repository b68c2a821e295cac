"""A damaged file loads as a valid model or gives a one-line error. POLYMRF_FUZZ_RUNS makes the run longer."""

import os
import random
import re

import numpy as np
import pytest

import polymrf as pm
from tests.io.samples import BAYES, CFN, EDGE_LIST, MARKOV, OPENGM, SIGNED, WCSP, save_opengm

RUNS = int(os.environ.get("POLYMRF_FUZZ_RUNS", 500))
NUMBERS = [*range(-3, 6), 0.5, 70, 16000, 16003, 16004, 1e10, 2**53, 2**63, 1e19, 1e300, -1e300, 1e308, 5e-324]
NUMBERS += [np.inf, -np.inf, np.nan]
WORDS = [str(number).encode() for number in NUMBERS] + [b"1e-999", b"9" * 400, b"1e" + b"9" * 30, b"", b"#", b'"', b"'"]
WORDS += [b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff", "\u2028".encode(), b"-", b"1,5", b"-BEGIN-", b"weight"]
CLIQUE = "2 0 1 -1 clique 1 1 1 1 0\n"

pytestmark = pytest.mark.filterwarnings("error")


def mutated(items, rng, substitutes):
    items = list(items)
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        place, action = rng.randrange(len(items) + 1), rng.random()
        if action < 0.6:
            items[place : place + 1] = [rng.choice(substitutes)]
        elif action < 0.75:
            items[place:place] = items[place : place + rng.randrange(6)]
        else:
            del items[place : place + rng.choice([1, 2, 999])]
    return items


def damaged(text, rng):
    if rng.random() < 0.3:
        return bytes(mutated(text.encode(), rng, range(256)))
    return b"".join(mutated(re.findall(rb"[^\s,]+|[\s,]", text.encode()), rng, WORDS))


def check(read, path):
    try:
        answer = read(path)
    except pm.InputError as error:
        assert len(str(error).splitlines()) == 1 and path.name in str(error)
        return False
    if isinstance(answer, pm.Model) and answer.n_labels.sum() < 10**6:
        assert answer.energy(answer.n_labels - 1) > -np.inf and answer.graph.floor > -np.inf
    return True


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    for module in "numbers", "edge_lists", "tuples", "opengm", "cfn", "intensional", "wcnf", "opb", "matchings":
        for limit in "MOST_ENTRIES", "MOST_VARIABLES":
            monkeypatch.setattr(f"polymrf.io.{module}.{limit}", 10**5, raising=False)


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("uai", BAYES),
        ("uai", MARKOV),
        ("lg", MARKOV),
        ("wcsp", WCSP),
        ("wcsp", "m 3 2 4 9\n2 2 2\n2 0 1 -1 knapsackp 1 1 1 2 0\n2 1 2 -1 alldiff 1 0\n2 0 2 -1 < 0 1\n" + CLIQUE),
        ("cfn", CFN),
        ("cfn", "{ { m >1 } [ 2 [ a b ] ] { { [ 0 1 ] knapsackv { 1 [ [ 0 1 2 ] ] } } { [ 1 ] alldiff { [ 0 ] } } } }"),
        ("wcnf", "p wcnf 3 3 9\n9 1 -2 0\n2 3 0\n1 -1 2 -3 0\n"),
        ("wcnf", "h 1 -2 0\n2 3 0\n"),
        ("opb", "min: +1 x1 -2 x2 ~x3 ;\n+1 x1 +2 x2 x3 -1 x3 +1 x4 >= 1 ;\n"),
        ("opb", "soft: 5 ;\n[ 2 ] +1 x1 +2 x2 = 1 ;\n"),
        ("dd", "p 2 2 3 1\na 0 0 0 -1\na 1 0 1 2\na 2 1 1 -3\ne 0 2 0.5\n"),
        ("qaplib", "2\n0 1\n2 0\n1 3\n4 0\n"),
        ("csv", SIGNED),
        ("maxcut", EDGE_LIST),
        ("qubo", EDGE_LIST),
        ("evidence", "1\n2 0 1 1 2\n"),
        ("result", "MPE\n1\n2 0 1\n"),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_text_formats(saved, format, text):
    rng, model = random.Random(0), saved("model.uai", MARKOV)
    readers = {"evidence": lambda path: pm.read(model, evidence=path), "result": pm.io.read_result}
    read = readers.get(format, lambda path: pm.read(path, format=format))
    assert 0 < sum(check(read, saved("damaged", damaged(text, rng))) for _ in range(RUNS)) < RUNS


def test_opengm_arrays(tmp_path):
    pytest.importorskip("h5py")
    rng, loaded = random.Random(0), 0
    for _ in range(RUNS // 4):
        changes = {name: np.array(mutated(OPENGM[name], rng, NUMBERS), float) for name in rng.sample(list(OPENGM), 1)}
        loaded += check(pm.read, save_opengm(tmp_path / "damaged.h5", OPENGM | changes))
    assert 0 < loaded < RUNS // 4
