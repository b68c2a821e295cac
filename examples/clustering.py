"""Cut a noisy picture into however many regions it has, with a proof, and find the karate club's communities."""

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import polymrf as pm

row, column = np.indices((48, 48))
picture = (row > 30) + 2.0 * (np.hypot(row - 20, column - 16) < 11) + 3.0 * (column > 36)
picture += np.random.default_rng(0).normal(0, 0.2, picture.shape)

edges = pm.grid_edges(np.arange(picture.size).reshape(picture.shape))
contrast = np.abs(np.diff(picture.ravel()[edges])).ravel()
parts = pm.multicut(edges, 0.65 - contrast, time_limit=20)  # like neighbours attract, and unlike ones repel
print(parts)

club = pm.max_modularity(nx.karate_club_graph(), weight=None)
print(f"Modularity {club.modularity:.4f}, and at most {club.bound:.4f}: {club.status}")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4.5), layout="constrained")
left.imshow(picture, cmap="gray")
middle.imshow(parts.labels.reshape(picture.shape) % 20, cmap="tab20")
pm.plot.draw_clusters(club, right)
figure.savefig("clustering.png")
