"""The yardstick's models, further ones of other shapes, and turning them into a `Model`."""

import sys

import numpy as np
from scipy import ndimage, spatial

import polymrf as pm
from benchmarks.harness import SHARED

sys.path.append(str(SHARED / "yardstick"))
import yardstick


def model_of(workload):
    model = pm.Model()
    model.add_unary(model.add_variables(*workload.unary.shape), workload.unary)
    costs = {
        "dense": workload.weight,
        "potts": pm.Potts(workload.weight),
        "truncated_linear": pm.TruncatedLinear(workload.weight, workload.cap),
        "truncated_quadratic": pm.TruncatedQuadratic(workload.weight, workload.cap),
    }
    model.add_pairwise(workload.edges, costs[workload.kind])
    return model


def volume(side=48, labels=4):
    """Noisy blobs in three dimensions."""
    rng, edges = np.random.default_rng(0), yardstick.grid(side, side, side)
    blobs = ndimage.gaussian_filter(rng.normal(size=(labels, side, side, side)), (0, 3, 3, 3)).argmax(axis=0).ravel()
    unary = (blobs[:, None] != np.arange(labels)) + rng.normal(size=(side**3, labels))
    return yardstick.Workload(unary, edges, rng.uniform(0.2, 0.8, len(edges)), "potts")


def point_cloud(n=50_000, labels=12):
    """Noisy heights on the nearest-neighbour graph of points in no particular order."""
    rng = np.random.default_rng(0)
    points = rng.random((n, 2))
    neighbours = spatial.KDTree(points).query(points, k=6)[1][:, 1:]
    edges = np.unique(np.sort(np.stack([np.arange(n).repeat(5), neighbours.ravel()], axis=1)), axis=0)
    heights = labels * np.abs(np.sin(5 * points).prod(axis=1)) + 3 * rng.normal(size=n)
    unary = np.minimum(np.abs(heights[:, None] - np.arange(labels)), 4)
    return yardstick.Workload(unary, edges, rng.uniform(0.3, 1, len(edges)), "truncated_linear", 4.0)


OTHER_SWEEPS = {
    "colour, 2 labels": lambda: yardstick.colour(1, 2, "astronaut"),
    "colour, 5 labels": lambda: yardstick.colour(2, 5, "chelsea"),
    "colour, 21 labels": lambda: yardstick.colour(2, 21, "rocket"),
    "stereo, cap 12": lambda: yardstick.stereo(4, 20, 12.0),
    "dense, 2 labels": lambda: yardstick.dense(150, 2),
    "dense, 12 labels": lambda: yardstick.dense(48, 12),
    "volume": volume,
    "point cloud": point_cloud,
    "colour, 3 labels": lambda: yardstick.colour(2, 3, "immunohistochemistry"),
    "colour, 14 labels": lambda: yardstick.colour(2, 14, "astronaut"),
    "stereo, 48 labels, cap 6": lambda: yardstick.stereo(4, 48, 6.0),
    "dense, 6 labels": lambda: yardstick.dense(90, 6, seed=7),
    "glass, 7 labels": lambda: yardstick.glass(80, 7, seed=8),
    "volume, 10 labels": lambda: volume(32, 10),
    "point cloud, 5 labels": lambda: point_cloud(20_000, 5),
}
UNTUNED_SWEEPS = {
    "colour, 4 labels": lambda: yardstick.colour(2, 4, "rocket"),
    "colour, 11 labels": lambda: yardstick.colour(1, 11, "chelsea"),
    "stereo, 28 labels, cap 3": lambda: yardstick.stereo(3, 28, 3.0),
    "dense, 5 labels": lambda: yardstick.dense(110, 5, seed=11),
    "glass, 9 labels": lambda: yardstick.glass(120, 9, seed=12),
    "volume, 6 labels": lambda: volume(40, 6),
    "point cloud, 8 labels": lambda: point_cloud(35_000, 8),
}
UNTUNED_LPS = {
    "dense, 6 labels": lambda: yardstick.dense(38, 6, seed=21),
    "glass, 4 labels": lambda: yardstick.glass(64, 4, seed=22),
    "glass, 8 labels": lambda: yardstick.glass(36, 8, seed=23),
}
OTHER_LPS = {
    "dense, 4 labels": lambda: yardstick.dense(56, 4, seed=3),
    "dense, 16 labels": lambda: yardstick.dense(14, 16, seed=4),
    "glass, 5 labels": lambda: yardstick.glass(50, 5, seed=5),
    "stereo, 12 labels": lambda: yardstick.stereo(12, 12),
}
