"""Connected subgraphs against a single-commodity flow MIP in HiGHS, and connected segmentations of photographs."""

import numpy as np
from scipy import ndimage
from skimage import color, data, transform

import polymrf as pm
from benchmarks.harness import SHARED, report, timed

# Photograph, the share of its pixels that are darker than the threshold, and the Potts weight.
PHOTOGRAPHS = ("coins", 0.6, 0.0), ("chelsea", 0.7, 0.005), ("astronaut", 0.6, 0.02)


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


def file_rows(files, limit):
    for file in files:
        model = pm.read(file)
        ours, result = timed(lambda model=model: pm.solve(model, time_limit=60), budget=1.0)
        peer, found = timed(lambda model=model: pm.local_polytope(model, integer=True).solve(limit), repeats=1)
        finished = found.status == "optimal"
        yield {
            "file": file.name,
            "weight": f"{-result.energy:.3f}",
            "status": result.status,
            "polymrf (s)": ours,
            "flow MIP (s)": peer if finished else f"over {limit}",
            "ratio": peer / ours if finished else f"over {peer / ours:.0f}",
        }


def image_rows(sides, limit):
    for side in sides:
        for name, share, weight in PHOTOGRAPHS:
            model = segmentation(name, share, weight, side)
            pieces = ndimage.label(pm.solve(model.without_connectivity()).labels.reshape(side, side))[1]
            result = pm.solve(model, time_limit=limit)
            yield {
                "photograph": f"{name}, {side}x{side}, Potts {weight}",
                "free pieces": pieces,
                "status": result.status,
                "gap (% of energy)": 100 * result.gap / abs(result.energy),
                "seconds": result.seconds,
            }


def run(limit=6, sides=(64, 256), pattern="*.stp*"):
    for weight in 0.0, 0.02:  # compiles every kernel
        pm.solve(segmentation("gravel", 0.6, weight, 24), time_limit=30)
    files = sorted((SHARED / "data" / "mwcs").glob(pattern))
    report("Maximum-weight connected subgraphs", file_rows(files, limit))
    report(f"Connected segmentations, within {limit} s", image_rows(sides, limit))
