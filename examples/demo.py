"""Restore a noisy picture of rings: bound the model, solve it, and export its LP."""

from pathlib import Path

import numpy as np

import polymrf as pm

rows, columns = np.indices((48, 48)) - 24
truth = np.minimum(np.hypot(rows, columns) // 7, 3)
noisy = truth + np.random.default_rng(0).normal(scale=0.7, size=truth.shape)

model = pm.Model()
x = model.add_variables(noisy.shape, labels=4)
model.add_unary(x, (noisy[..., None] - np.arange(4)) ** 2)
model.add_pairwise(pm.grid_edges(x), pm.Potts(0.6))
print(model)

relaxed = pm.relax(model)
print(f"relax: no labelling has less energy than {relaxed.bound:.6f}")

best = pm.solve(model)
print(f"solve: energy {best.energy:.6f}, {best.status}")
before, after = np.mean(noisy.round().clip(0, 3) != truth), np.mean(best.labels[x] != truth)
print(f"wrong pixels: {before:.0%} before, {after:.0%} after")

Path("build").mkdir(exist_ok=True)
lp = pm.local_polytope(model)
lp.write("build/demo.mps")
print(f"wrote build/demo.mps: {lp}")
