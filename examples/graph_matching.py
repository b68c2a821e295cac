"""Match two noisy point sets one to one, when the second is turned and each has points that the other lacks."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

import polymrf as pm

rng, n, shared = np.random.default_rng(0), 30, 27
points, strays = rng.random((n, 2)), rng.random((n - shared, 2))
turn = np.array([[np.cos(0.5), np.sin(0.5)], [-np.sin(0.5), np.cos(0.5)]])
targets = (np.concatenate([points[:shared], strays]) - 0.5) @ turn + 0.5 + 0.005 * rng.normal(size=(n, 2))
targets = targets[order := rng.permutation(n)]

# A point's label is its target, or n for none. Neighbours gain up to 1 if their targets are as far apart as they are.
edges = np.unique(np.sort(Delaunay(points).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
costs = np.minimum(np.abs(lengths[:, None, None] - cdist(targets, targets)) / 0.025 - 1, 1)
model = pm.Model()
x = model.add_variables(n, labels=n + 1)
model.add_pairwise(edges, np.pad(costs, [(0, 0), (0, 1), (0, 1)]))
model.require_distinct(x, except_label=n)

result = pm.solve(model, time_limit=10)
matched = np.flatnonzero(result.labels < n)
is_right = (order[result.labels[matched]] == matched) & (matched < shared)
print(result)
print(f"{len(matched)} of {n} points are matched, and {is_right.sum()} of the {shared} true pairs are found")

figure, axes = plt.subplots(figsize=(9, 4), layout="constrained")
beside = targets + np.array([1.6, 0])
pairs = np.stack([points[matched], beside[result.labels[matched]]], axis=1)
axes.add_collection(LineCollection(pairs, colors=np.where(is_right, "tab:blue", "tab:red"), linewidths=0.6, alpha=0.5))
kept = result.labels[edges][(result.labels[edges] < n).all(axis=1)]
for cloud, lines, used in (points, edges, matched), (beside, kept, result.labels[matched]):
    axes.add_collection(LineCollection(cloud[lines], colors="0.3", linewidths=0.8))
    axes.scatter(*cloud.T, c=np.where(np.isin(np.arange(n), used), "black", "white"), edgecolors="black", zorder=2)
axes.set(aspect="equal", title=f"The {result.status} matching. Hollow points are unmatched")
axes.set_axis_off()
figure.savefig("graph_matching.png")
