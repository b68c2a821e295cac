"""Denoise a sparse image and one with 10% outliers, each to proved optimality."""

import matplotlib.pyplot as plt
import numpy as np

from polymrf import gaussian

rng = np.random.default_rng(0)
rows, columns = np.mgrid[:48, :48]
spots = [(12, 14, 3), (34, 20, -3), (22, 37, 2.5)]
truth = sum(height * np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 30) for row, column, height in spots)
noisy = truth + rng.normal(0, 0.4, truth.shape)
spiky = np.where(rng.random(truth.shape) < 0.1, rng.choice([-8, 8], truth.shape), noisy)

figure, panels = plt.subplots(2, 3, figsize=(9, 6), layout="constrained")
for row, solver, observed, penalty, paid in [
    (panels[0], gaussian.sparse, noisy, 0.5, "nonzero"),
    (panels[1], gaussian.robust, spiky, 2.0, "dropped"),
]:
    result = solver(observed, penalty=penalty, time_limit=60)
    print(f"{solver.__name__}: objective {result.objective:.4f}, bound {result.bound:.4f}, {result.status}")
    for axes, picture, title in [(row[0], observed, "observed"), (row[1], result.x, f"{solver.__name__} estimate")]:
        axes.imshow(picture, cmap="RdBu_r", vmin=-3, vmax=3)
        axes.set(title=title, xticks=[], yticks=[])
    row[2].imshow(result.support, cmap="Greys")
    row[2].set(title=f"{result.support.sum()} {paid}", xticks=[], yticks=[])
figure.savefig("gaussian_image.png", dpi=120)
