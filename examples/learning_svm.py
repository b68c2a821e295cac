"""Learn to restore noisy handwritten digits: a structured SVM, trained on the LP relaxation by subgradient descent.

The energy is linear in the weights. The loss asks the true image to beat every other by their Hamming distance, and
the relaxation's best point, in place of the best labelling, bounds that loss from above (Finley and Joachims 2008).
"""

import numpy as np
from sklearn.datasets import load_digits

import polymrf as pm

rng = np.random.default_rng(0)
grey = load_digits().images[:400] / 16
truth, noisy = (grey > 0.5).astype(int), grey + rng.normal(0, 0.5, grey.shape)
BATCH, TRAINING = 20, 300

model = pm.Model()  # one for a whole batch, whose costs are replaced at every step
x = model.add_variables((BATCH, 8, 8))
edges = np.stack([pm.grid_edges(image) for image in x])
ends = edges[0]  # within one image
# Ink costs a gain times the pixel's brightness, plus a bias for its place. Each edge has a Potts weight of either sign.
weights = np.zeros(1 + 64 + len(ends))


def set_costs(images, weights, reward=0.0):
    ink = weights[0] * images + weights[1:65].reshape(8, 8)
    model.set_unary(x, np.stack([np.zeros_like(ink), ink], axis=-1) - reward)
    model.set_pairwise(edges.reshape(-1, 2), pm.Potts(np.tile(weights[65:], BATCH)))


def features(images, ink):
    """The energy's gradient, at a labelling or at the relaxation's point, which has only 0, 1/2 and 1."""
    ink = ink.reshape(BATCH, 64)
    first, second = ink[:, ends[:, 0]], ink[:, ends[:, 1]]
    cut = np.where((first == 0.5) & (second == 0.5), weights[65:] < 0, abs(first - second))
    return np.concatenate([[np.vdot(ink, images) / BATCH], ink.mean(axis=0), cut.mean(axis=0)])


def held_out_error(weights):
    wrong = []
    for batch in np.arange(TRAINING, len(grey)).reshape(-1, BATCH):
        set_costs(noisy[batch], weights)
        wrong.append(pm.solve(model).labels != truth[batch].ravel())
    return np.mean(wrong)


squares, mean, result = np.full(len(weights), 1e-9), weights.copy(), None
for step in range(150):
    batch = rng.choice(TRAINING, BATCH)
    set_costs(noisy[batch], weights, reward=truth[batch, ..., None] != [0, 1])
    result = pm.relax(model, warm_start=result)
    gradient = features(noisy[batch], truth[batch]) - features(noisy[batch], result.marginals[:, 1]) + 0.003 * weights
    squares += gradient**2
    weights -= 0.5 * gradient / np.sqrt(squares)  # AdaGrad
    mean += (weights - mean) * 2 / (step + 2)

print(f"Wrong pixels after thresholding: {np.mean((noisy[TRAINING:] > 0.5) != truth[TRAINING:]):.1%}")
print(f"With the learned energy: {held_out_error(mean):.1%}")
print(f"With its edges dropped: {held_out_error(np.append(mean[:65], np.zeros(len(ends)))):.1%}")
