"""Match two noisy point sets: distances give pairwise costs, and an assignment oracle keeps the match one-to-one."""

import numpy as np
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

import polymrf as pm
from polymrf.solvers.frank_wolfe import Assignment, relax_with_terms

rng, n = np.random.default_rng(0), 20
points, truth = rng.random((n, 2)), rng.permutation(n)
rotation = np.array([[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]])
targets = np.empty_like(points)
targets[truth] = points @ rotation + 0.012 * rng.normal(size=(n, 2))

# A point's label is its target. Neighbouring points should keep their distance.
triangles = Delaunay(points).simplices
edges = np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
model = pm.Model()
x = model.add_variables(n, labels=n)
model.add_pairwise(edges, np.abs(lengths[:, None, None] - cdist(targets, targets)))

for name, terms in ("without the assignment", []), ("with the assignment", [Assignment(x)]):
    result = relax_with_terms(model, terms, max_iterations=100)
    print(f"{name}: {result.status}, bound {result.bound:.4f}, energy {result.energy:.4f}")
    print(f"  {len(set(result.labels))} distinct targets, {(result.labels == truth).sum()} of {n} as before the noise")
