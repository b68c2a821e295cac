"""Segment a photograph with and without the requirement that the object is one piece."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data, transform

import polymrf as pm

picture = transform.resize(data.camera(), (96, 96), anti_aliasing=True)
model = pm.Model()
x = model.add_variables(picture.shape)
edges = pm.grid_edges(x)
model.add_unary(x, np.stack([np.zeros_like(picture), picture - 0.42], axis=-1))  # dark pixels are the object
model.add_pairwise(edges, pm.Potts(0.01))
free = pm.solve(model)
model.require_connected(x, edges)
connected = pm.solve(model, time_limit=10)

figure, axes = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
axes[0].set_title("Photograph")
for axis in axes:
    axis.imshow(picture, cmap="gray", alpha=1 if axis is axes[0] else 0.35)
    axis.set_axis_off()
for axis, name, result in (axes[1], "Free", free), (axes[2], "Connected", connected):
    piece, count = ndimage.label(result.labels[x])
    axis.imshow(np.ma.masked_equal(piece, 0) % 10, cmap="tab10", vmin=0, vmax=9, interpolation="nearest")
    axis.set_title(f"{name}: {count} piece{'s' * (count != 1)}")
    print(f"{name}: pieces {count}, energy {result.energy:.3f}, bound {result.bound:.3f}, {result.status}")
figure.savefig("connected_photograph.png", dpi=110)
