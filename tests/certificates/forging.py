"""Certificates taken apart and put together again, with a fresh checksum."""

from dataclasses import dataclass, replace

import numpy as np

from polymrf.certificates import container
from polymrf.certificates.checking import proved_bound
from polymrf.certificates.rules.cases import Meter
from polymrf.certificates.statement import statement_of
from polymrf.evidence import Argument, Bound, Proof, whole_proof


@dataclass(frozen=True)
class Certificate:
    model: str
    bound: float
    energy: float
    labels: np.ndarray
    parts: np.ndarray
    steps: list

    def write(self, path, work=0):
        claims = container.Claims(self.model, self.bound, self.energy)
        container.write(claims, work, [("labelling", (self.labels, self.parts)), *self.steps], path)

    def changing(self, rule, place, change):
        """Change one argument of every step of a rule."""
        steps = [
            (name, [change(array) if (name, at) == (rule, place) else array for at, array in enumerate(arrays)])
            for name, arrays in self.steps
        ]
        return replace(self, steps=steps)


def loaded(path):
    with open(path, "rb") as file:
        reader = container.Reader(file, path)
        header = reader.line()
        (_, labelling), *steps = reader.records(header["bytes"])
    return Certificate(*container.Claims.of(header), *labelling, steps)


def proved_by(model, steps, max_work=np.inf):
    return proved_bound(statement_of(model), steps, Meter(max_work))


def proof_of(model, result):
    if isinstance(result.certificate, Proof):
        return result.certificate
    return whole_proof(model.graph, Bound(result.bound, result.stage, result.certificate or Argument.CONSISTENCY))
