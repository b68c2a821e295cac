"""Connected segmentations of photographs with Potts couplings: proofs at 64x64, and gaps at 256x256."""

import numpy as np
from skimage import color, data, transform

import polymrf as pm
from benchmarks.harness import report

# Photograph, and the share of its pixels that are darker than the threshold.
TUNED = (
    *[("chelsea", 0.7), ("gravel", 0.6), ("coins", 0.6), ("astronaut", 0.6)],
    *[("camera", 0.5), ("coffee", 0.6), ("brick", 0.8), ("rocket", 0.7), ("moon", 0.6)],
)
UNTUNED = ("grass", 0.6), ("clock", 0.6), ("immunohistochemistry", 0.6), ("text", 0.6)
NEAR = 1e-3  # a large image stops once its gap is this share of its energy


def photograph(name, side):
    picture = getattr(data, name)()
    return transform.resize(color.rgb2gray(picture) if picture.ndim == 3 else picture, (side, side))


def segmentation(name, share, weight, side):
    picture, model = photograph(name, side), pm.Model()
    x = model.add_variables(picture.shape)
    model.add_unary(x, np.stack([np.zeros_like(picture), np.quantile(picture, share) - picture], axis=-1))
    model.add_pairwise(pm.grid_edges(x), pm.Potts(weight))
    model.require_connected(x, pm.grid_edges(x))
    return model


def row(name, result, **more):
    gap = 100 * result.gap / abs(result.energy)
    return {"photograph": name, **more, "status": result.status, "gap (% of energy)": gap, "seconds": result.seconds}


def rows(photographs, limit, side):
    def is_near(now):
        return side > 64 and now.energy - now.bound <= NEAR * abs(now.energy) < np.inf

    for name, share in photographs:
        for weight in (0.005, 0.02) if side <= 64 else (0.02,):
            result = pm.solve(segmentation(name, share, weight, side), time_limit=limit, callback=is_near)
            yield row(name, result, size=f"{side}x{side}", Potts=str(weight))


def several(name, labels, connected, limit):
    """Grey levels at evenly spaced quantiles, of which some must be connected."""
    picture, model = photograph(name, 64), pm.Model()
    x = model.add_variables(picture.shape, labels)
    model.add_unary(x, abs(picture[..., None] - np.quantile(picture, (np.arange(labels) + 0.5) / labels)))
    model.add_pairwise(pm.grid_edges(x), pm.Potts(0.02))
    for label in connected:
        model.require_connected(x, pm.grid_edges(x), label)
    return row(name, pm.solve(model, time_limit=limit), labels=labels, connected=len(connected))


def run(limit=60, sides=(64, 256)):
    pm.solve(segmentation("gravel", 0.6, 0.02, 32), time_limit=30)  # compiles every kernel
    for title, photographs in ("Tuned", TUNED), ("Untuned", UNTUNED):
        report(f"{title}, within {limit} s", (each for side in sides for each in rows(photographs, limit, side)))
    cases = ("chelsea", 3, [2]), ("coins", 3, [0, 2]), ("camera", 3, [0, 1, 2]), ("moon", 3, [0, 2])
    report(f"More labels at 64x64, within {limit / 10} s", (several(*case, limit / 10) for case in cases))
