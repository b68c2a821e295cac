"""Min-marginal brackets against one `relax`, and against clamping by hand; and a training loop's steps."""

from functools import partial

import numpy as np

import polymrf as pm
from benchmarks.harness import report, timed
from benchmarks.suites.images import middlebury
from benchmarks.workloads import model_of, point_cloud, volume, yardstick

_CLAMPED = 3  # labels that are solved by hand, to estimate the time for all


def square_stereo(labels=16):
    """The middle 500x500 pixels of the motorcycle pair, at every fourth disparity."""
    whole = yardstick.stereo(1, 4 * labels)
    kept = np.arange(len(whole.unary)).reshape(500, -1)[:, 120:620].ravel()
    place = np.full(len(whole.unary), -1)
    place[kept] = np.arange(len(kept))
    inside = (place[whole.edges] >= 0).all(axis=1)
    unary = whole.unary[kept].reshape(len(kept), labels, 4).min(axis=2)
    return yardstick.Workload(unary, place[whole.edges[inside]], whole.weight[inside], whole.kind, whole.cap)


TUNED = {
    "motorcycle, 500x500, 16 labels": square_stereo,
    "venus": partial(middlebury, "venus"),
    "tsukuba": partial(middlebury, "tsukuba"),
    "volume, 48x48x48": partial(volume, 48, 4),
    "point cloud": point_cloud,
    "astronaut, 2 labels": partial(yardstick.colour, 1, 2, "astronaut"),
}
UNTUNED = {
    "motorcycle, 500x500, 12 labels": partial(square_stereo, 12),
    "motorcycle, a quarter, cap 6": partial(yardstick.stereo, 4, 16, 6.0),
    "chelsea, 5 labels": partial(yardstick.colour, 1, 5, "chelsea"),
    "stained cells, 2 labels": partial(yardstick.colour, 1, 2, "immunohistochemistry"),
}


def brackets(workloads):
    for name, workload in workloads.items():
        model, rng = model_of(workload()), np.random.default_rng(0)
        pm.min_marginals(model, 0.3)  # loads the kernels
        relaxing, result = timed(partial(pm.relax, model), 3, 2.0)
        seconds, table = timed(partial(pm.min_marginals, model), 3, 2.0)
        ruling_out, possible = timed(partial(pm.possible_labels, model), 1)
        proved, found = table.confidence, table.margins(table.upper)
        by_hand = 0.0
        for variable in rng.integers(model.n_variables, size=_CLAMPED):
            label, clamped = table.lower[variable].argsort()[1], model.copy()
            clamped.set_evidence({variable: label})
            spent, answer = timed(partial(pm.solve, clamped, 0.5, warm_start=result), 1)
            assert table.lower[variable, label] <= answer.energy and answer.bound <= table.upper[variable, label]
            by_hand += spent / _CLAMPED * (table.lower.size - model.n_variables)
        yield {
            "model": name,
            "relax, s": relaxing,
            "min_marginals, s": seconds,
            "times relax": seconds / relaxing,
            "by hand, h": by_hand / 3600,
            "exact": table.exact,
            "gap": table.energy - table.bound,
            "median width": float(np.median(table.upper - table.lower)),
            "median margin, proved": float(np.median(proved)),
            "found": float(np.median(found)),
            "margin above 0": f"{np.mean(proved > 0):.1%}",
            "possible_labels, s": ruling_out,
            "one label left": f"{np.mean(possible.sum(axis=1) == 1):.2%}",
        }


def training_steps():
    """Every cost moves by about 1% in a step. Edges come shuffled, as those of a mesh or of superpixels do."""
    for step, labels, steps in (16, 4, 50), (4, 2, 10), (4, 6, 5), (1, 2, 3):
        workload, rng = yardstick.colour(step, labels), np.random.default_rng(0)
        order = rng.permutation(len(workload.edges))
        unary, edges, weight = workload.unary, workload.edges[order], workload.weight[order]
        model = model_of(yardstick.Workload(unary, edges, weight, "potts"))
        model.set_pairwise(edges, pm.Potts(weight))
        result, seconds = pm.relax(model), np.zeros(4)

        def replaced(costs, weights, model=model, edges=edges):
            model.set_unary(np.arange(len(costs)), costs)
            model.set_pairwise(edges, pm.Potts(weights))
            return model.graph

        def rebuilt(costs, weights, edges=edges):
            fresh = model_of(yardstick.Workload(costs, edges, weights, "potts"))
            return fresh, fresh.graph

        for _ in range(steps):
            unary, weight = unary * rng.normal(1, 0.01, labels), weight * rng.normal(1, 0.01)
            building, (fresh, _) = timed(partial(rebuilt, unary, weight), 1)
            cold, _ = timed(partial(pm.relax, fresh), 1)
            setting, _ = timed(partial(replaced, unary, weight), 1)
            warm, result = timed(partial(pm.relax, model, warm_start=result), 1)
            seconds += building, cold, setting, warm
        times = dict(zip(("rebuild", "cold relax", "set costs", "warm relax"), 1000 * seconds / steps, strict=True))
        yield (
            {"variables": len(unary), "labels": labels}
            | {f"{name}, ms": float(time) for name, time in times.items()}
            | {"ratio": float(seconds[:2].sum() / seconds[2:].sum())}
        )


def run():
    report("Min-marginals", brackets(TUNED))
    report("Min-marginals, on models that nothing was tuned on", brackets(UNTUNED))
    report("A step of a training loop", training_steps())
