"""Binary segmentation from arrays to labels, and again after a scribble, against PyMaxflow."""

import itertools
import statistics
import time
from typing import NamedTuple

import maxflow
import numpy as np
from scipy import ndimage
from skimage import color, data

import polymrf as pm
from benchmarks.harness import report, timed

_SCRIBBLES, _SEED_COST = 12, 1000


class Instance(NamedTuple):
    """The same energy, laid out as each library takes it."""

    name: str
    unary: np.ndarray  # (*shape, 2)
    diagonal: bool
    weights: np.ndarray  # in the order of `grid_edges`
    by_label: list[np.ndarray]
    by_step: list[tuple[np.ndarray, np.ndarray]]  # a PyMaxflow structure and its weights


def instance(name, image, smoothing, *, diagonal=False, whole=False):
    """Two Gaussian classes, and weights that fall with contrast (Boykov and Jolly 2001)."""
    means = np.quantile(image, [0.25, 0.75])
    unary = (image[..., None] - means) ** 2 / (2 * image.var())
    edges = pm.grid_edges(np.arange(image.size).reshape(image.shape), diagonal)
    contrast = np.diff(image.ravel()[edges]).ravel() ** 2
    weights = smoothing * np.exp(-contrast / (2 * contrast.mean()))
    if whole:
        unary, weights = (np.rint(100 * costs).astype(np.int64) for costs in (unary, weights))
    moves = np.diff(np.array(np.unravel_index(edges, image.shape)))[..., 0].T
    by_step = []
    for step in itertools.product((-1, 0, 1), repeat=image.ndim):
        if (taken := (moves == step).all(axis=1)).any():
            structure, plane = np.zeros((3,) * image.ndim), np.zeros(image.size, weights.dtype)
            structure[tuple(np.add(step, 1))], plane[edges[taken, 0]] = 1, weights[taken]
            by_step.append((structure, plane.reshape(image.shape)))
    return Instance(name, unary, diagonal, weights, [unary[..., label].copy() for label in (0, 1)], by_step)


def seeded(case, inside, outside):
    """Keep only two strokes of unary costs, so that all the flow goes a long way."""
    unary = np.zeros_like(case.unary)
    unary[(*inside, 0)] = unary[(*outside, 1)] = _SEED_COST
    return case._replace(unary=unary, by_label=[unary[..., label].copy() for label in (0, 1)])


def instances():
    rng, camera = np.random.default_rng(0), data.camera() / 255
    yield instance("coins, weak", data.coins() / 255, 0.3)
    yield instance("camera, weak", camera, 0.3)
    yield instance("camera", camera, 2)
    yield instance("camera, strong", camera, 20)
    yield instance("camera, integers", camera, 2, whole=True)
    yield instance("noisy camera", camera + rng.normal(0, 0.3, camera.shape), 1)
    yield seeded(instance("camera, seeds only", camera, 1), np.s_[200:300, 80:90], np.s_[20:25, 300:480])
    yield instance("astronaut, 8 neighbours", color.rgb2gray(data.astronaut()), 2, diagonal=True)
    yield instance("retina", color.rgb2gray(data.retina()), 2)
    blobs = ndimage.gaussian_filter(rng.normal(size=(80, 80, 80)), 5) > 0
    yield instance("noisy volume", blobs + rng.normal(0, 0.5, blobs.shape), 0.5)


def ours(case, threads=None):
    model = pm.Model()
    x = model.add_variables(case.unary.shape[:-1])
    model.add_unary(x, case.unary)
    model.add_pairwise(pm.grid_edges(x, case.diagonal), pm.Potts(case.weights))
    return model, x, pm.solve(model, threads=threads)


def theirs(case):
    graph = maxflow.Graph[int if case.unary.dtype.kind == "i" else float](case.unary.size // 2, len(case.weights))
    nodes = graph.add_grid_nodes(case.unary.shape[:-1])
    for structure, weights in case.by_step:
        graph.add_grid_edges(nodes, weights, structure, symmetric=True)
    graph.add_grid_tedges(nodes, case.by_label[1], case.by_label[0])
    graph.maxflow()
    return graph, nodes, graph.get_grid_segments(nodes)


def strokes(shape):
    """Yield boxes of 3 by 40 pixels."""
    rng = np.random.default_rng(1)
    for _ in range(_SCRIBBLES):
        sides = rng.permutation([40, 3, *[1] * (len(shape) - 2)])
        corner = rng.integers(np.array(shape) - sides)
        yield tuple(map(slice, corner, corner + sides))


def scribble_seconds(case):
    """Return each library's time for each stroke, which asks for the label that most of its pixels lack."""
    (model, x, result), (graph, nodes, segments), unary, seconds = ours(case), theirs(case), case.unary.copy(), []
    for box in strokes(x.shape):
        costs = np.array([0, _SEED_COST] if segments[box].mean() > 0.5 else [_SEED_COST, 0], unary.dtype)
        change, unary[box] = costs - unary[box], costs
        started = time.perf_counter()
        model.set_unary(x[box], costs)
        result = pm.solve(model, warm_start=result)
        between = time.perf_counter()
        graph.add_grid_tedges(nodes[box], change[..., 1], change[..., 0])
        graph.mark_grid_nodes(nodes[box])
        graph.maxflow(reuse_trees=True)
        segments = graph.get_grid_segments(nodes)
        seconds.append((between - started, time.perf_counter() - between))
        assert result.status == "optimal"
    assert np.isclose(result.energy, model.energy(segments), rtol=1e-12)
    return seconds


def cold_row(case):
    ours(case)  # compiles
    own, (model, _, result) = timed(lambda: ours(case), repeats=7, budget=1.5)
    other, (_, _, segments) = timed(lambda: theirs(case), repeats=7, budget=1.5)
    assert result.status == "optimal" and np.isclose(result.energy, model.energy(segments), rtol=1e-12)
    return {
        "image": case.name,
        "pixels": segments.size,
        "polymrf (ms)": 1e3 * own,
        "on one thread (ms)": 1e3 * timed(lambda: ours(case, threads=1), budget=1.0)[0],
        "PyMaxflow (ms)": 1e3 * other,
        "ratio": other / own,
    }


def scribble_row(case):
    own, other = 1e3 * np.min([scribble_seconds(case) for _ in range(2)], axis=0).T
    return {
        "image": case.name,
        "polymrf, median (ms)": statistics.median(own),
        "mean (ms)": own.mean(),
        "PyMaxflow, median (ms)": statistics.median(other),
        "its mean (ms)": other.mean(),
        "ratio": statistics.median(other / own),
    }


def run():
    cases = list(instances())
    report("Binary segmentation, from arrays to labels", map(cold_row, cases))
    report("A scribble, from new unary costs to labels", map(scribble_row, cases))
