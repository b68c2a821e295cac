"""Segment a noisy image with twelve candidate grey levels, and let label costs choose how many to use."""

import matplotlib.pyplot as plt
import numpy as np

import polymrf as pm

rows, columns = np.mgrid[:48, :48]
levels = np.linspace(0, 1, 12)
clean = levels[np.where(np.hypot(rows - 18, columns - 18) < 12, 10, np.where(columns > 31, 6, 1))]
image = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)

figure, axes = plt.subplots(1, 3, figsize=(10, 3.7), layout="constrained")
axes[0].imshow(image, cmap="gray", vmin=0, vmax=1)
axes[0].set_title("Noisy image")
for ax, price in zip(axes[1:], (0, 300), strict=True):
    model = pm.Model()
    x = model.add_variables(image.shape, labels=len(levels))
    model.add_unary(x, 50 * (image[..., None] - levels) ** 2)
    model.add_pairwise(pm.grid_edges(x), pm.Potts(0.25))
    model.add_label_costs(x, price)
    result = pm.relax(model, method="trws")
    used = len(np.unique(result.labels))
    print(f"label cost {price}: {used} labels, energy {result.energy:.2f}, bound {result.bound:.2f}, {result.status}")
    ax.imshow(levels[result.labels[x]], cmap="gray", vmin=0, vmax=1)
    ax.set_title(f"Label cost {price}: {used} labels")
for ax in axes:
    ax.set_axis_off()
figure.savefig("label_costs.png", dpi=120)
