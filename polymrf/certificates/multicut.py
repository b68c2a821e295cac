"""What a certificate says of a multicut."""

import hashlib
from collections.abc import Iterable

import numpy as np

from polymrf.certificates.container import Record
from polymrf.certificates.rules.cases import Meter
from polymrf.certificates.rules.derivation import derived_bound
from polymrf.certificates.rules.multicut import RULES, merged
from polymrf.certificates.rules.rounding import sum_down
from polymrf.model.multicut import MulticutProblem


def fingerprint(problem: MulticutProblem) -> str:
    digest = hashlib.sha256(b"multicut")
    for array in np.array([problem.n_vertices, len(problem.edges), problem.signed]), problem.edges:
        digest.update(array.astype("<i8").tobytes())
    digest.update((problem.weights + 0.0).astype("<f8").tobytes())
    return digest.hexdigest()


def proved_bound(problem: MulticutProblem, steps: Iterable[Record], meter: Meter) -> float:
    """Return a lower bound on the energy."""
    weights = problem.weights
    with np.errstate(over="ignore", invalid="ignore"):
        paid = derived_bound(merged(problem.n_vertices, problem.edges, weights, meter), iter(steps), RULES)
    return paid if problem.signed else sum_down(paid, weights[weights < 0])
