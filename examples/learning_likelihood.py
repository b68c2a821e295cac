"""Fit a grid model of handwritten digits by maximum likelihood, with the tree-reweighted bound in place of ln Z.

The bound is convex in the costs, so the gradient of the loss is the data's frequencies less the bound's marginals.
Needs scikit-learn, for its digits.
"""

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_digits

import polymrf as pm

LEVELS, RIDGE = 3, 1e-3

images = (load_digits().data * LEVELS / 17).astype(int)
train, test = images[:1200], images[1200:]

model = pm.Model()
pixels = model.add_variables((8, 8), labels=LEVELS)
edges = pm.grid_edges(pixels)

one_hot = np.eye(LEVELS)[train]
singles = one_hot.mean(axis=0)
pairs = np.einsum("nea,neb->eab", one_hot[:, edges[:, 0]], one_hot[:, edges[:, 1]]) / len(train)
frequencies = np.append(singles, pairs)
bound = None


def loss(costs):
    """An upper bound on the mean of -ln p(image), with a ridge penalty, and its gradient."""
    global bound
    model.set_unary(pixels.ravel(), costs[: singles.size].reshape(singles.shape))
    model.set_pairwise(edges, costs[singles.size :].reshape(pairs.shape))
    bound = pm.log_partition(model, method="trw", warm_start=bound, tolerance=1e-4)
    marginals = np.append(bound.marginals, bound.marginal(edges))
    return costs @ frequencies + bound.upper + RIDGE / 2 * costs @ costs, frequencies - marginals + RIDGE * costs


fit = minimize(loss, np.zeros(len(frequencies)), jac=True, method="L-BFGS-B", options={"maxiter": 40})
loss(fit.x)

energy = np.mean([model.energy(image) for image in test])
exact = pm.log_partition(model)  # this grid is narrow enough
smoothed = (singles * len(train) + 1) / (len(train) + LEVELS)
print(f"Mean ln p of a held-out digit, after {fit.nfev} bounds:")
print(f"  independent pixels  {np.log(smoothed[np.arange(64), test]).sum(axis=1).mean():.2f}")
print(f"  the grid model      {-energy - exact.estimate:.2f}, and by the bound at least {-energy - bound.upper:.2f}")
