"""Redesign a small protein with at most so many mutations, and prove each design the best.

The energies are made up: a residue prefers some amino acids, and neighbours in the fold like or dislike each other.
Real ones come as a file, such as ``pm.read("design.cfn")``, whose label names say which amino acid a rotamer is.
"""

import numpy as np

import polymrf as pm

ACIDS, ROTAMERS = np.array(list("ACDEFGHIKLMNPQRSTVWY")), 2
NATIVE = np.array(list("MTYKLILNGKTLKGETTTEAVDAA"))

rng, n = np.random.default_rng(0), len(NATIVE)
acid = ACIDS.repeat(ROTAMERS)  # of each label
is_mutation = acid != NATIVE[:, None]
places = rng.normal(size=(n, 3)).cumsum(axis=0)
contacts = np.argwhere(np.triu(np.linalg.norm(places[:, None] - places, axis=-1) < 2.5, 1))
affinity = rng.normal(size=(len(acid), len(acid)))

model = pm.Model()
residues = model.add_variables(n, labels=len(acid))
model.add_unary(residues, rng.normal(size=is_mutation.shape) + 1.5 * is_mutation)
model.add_pairwise(contacts, pm.Scaled(affinity + affinity.T, rng.uniform(0.05, 0.2, len(contacts))))

for budget in 0, 1, 3, 6:
    design = model.copy()
    design.add_constraint(residues, is_mutation, upper=budget)
    result = pm.solve(design, time_limit=60)
    sequence = acid[result.labels]
    changes = " ".join(f"{NATIVE[at]}{at + 1}{sequence[at]}" for at in np.flatnonzero(sequence != NATIVE))
    print(f"at most {budget}: {''.join(sequence)}  energy {result.energy:6.2f}  {result.status}  {changes}")
