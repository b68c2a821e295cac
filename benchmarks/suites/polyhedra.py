"""Building extended formulations and higher-order potentials, and solving them."""

import cvxpy
import numpy as np
from scipy.cluster.vq import kmeans2
from skimage import data, segmentation

import polymrf as pm
from benchmarks.harness import report, timed
from polymrf import polyhedra
from polymrf.relaxations.compact import compact_lp

FOLDS = 10  # an error below 1e-4 at every size here
LABELS = 6


def disc_rows(folds):
    for k in folds:
        disc = polyhedra.disc(k)
        corners = polyhedra.outline(disc)
        error = np.linalg.norm(corners, axis=1).max() - 1
        yield {"k": k, "vertices": len(corners), "nonzeros": disc.A.nnz, "error": f"{error:.3e}"}


def ball_in_cvxpy(n):
    """The same tree of discs, one vectorised constraint for each level and fold, compiled for HiGHS."""
    level, constraints = cvxpy.Variable(n), []
    while (pairs := level.size // 2) > 0:
        along, across = cvxpy.Variable(pairs), cvxpy.Variable(pairs)
        for size, value in (along, level[:pairs]), (across, level[pairs : 2 * pairs]):
            constraints += [size >= value, size >= -value]
        for angle in np.pi / 2.0 ** np.arange(2, FOLDS + 2):
            turned = np.cos(angle) * along + np.sin(angle) * across
            rest = np.cos(angle) * across - np.sin(angle) * along
            along, across = cvxpy.Variable(pairs), cvxpy.Variable(pairs)
            constraints += [along == turned, across >= rest, across >= -rest]
        norms = cvxpy.Variable(pairs)
        constraints += [along <= norms, across <= np.tan(angle) * along]
        level = cvxpy.hstack([norms, level[-1:]]) if level.size % 2 else norms
    return cvxpy.Problem(cvxpy.Minimize(0), [*constraints, level <= 1]).get_problem_data(cvxpy.HIGHS)


def ball_rows(sizes):
    for n in sizes:
        ours, ball = timed(lambda n=n: polyhedra.ball(n, k=FOLDS), budget=2)
        peer, _ = timed(lambda n=n: ball_in_cvxpy(n), budget=2)
        size = {"dimension": n, "nonzeros": ball.A.nnz}
        yield size | {"seconds": ours, "ns a nonzero": 1e9 * ours / ball.A.nnz, "cvxpy": peer, "ratio": peer / ours}


def scene(side):
    """Colour costs and superpixels, of about 65 pixels each, for the middle of a photograph."""
    start = (512 - side) // 2
    image = data.astronaut()[start : start + side, start : start + side] / 255
    colours = kmeans2(image.reshape(-1, 3), LABELS, minit="++", rng=0)[0]
    segments = segmentation.slic(image, side**2 // 64, compactness=40, start_label=0)
    return 10 * np.linalg.norm(image[:, :, None] - colours, axis=3), segments


def segmentation_model(unary, segments):
    model, sizes = pm.Model(), np.bincount(segments.ravel())
    x = model.add_variables(segments.shape, LABELS)
    model.add_unary(x, unary)
    model.add_pairwise(pm.grid_edges(x), pm.Potts(0.5))
    model.add_robust_potts(x, max_cost=0.4 * sizes, truncation=0.3 * sizes, segments=segments)
    return model


def building_rows(sides):
    for side in sides:
        unary, segments = inputs = scene(side)
        lowering, _ = timed(lambda inputs=inputs: segmentation_model(*inputs).graph, budget=1)
        model = segmentation_model(unary, segments)
        # Equal repeats at every size, and no LP kept: a first run mostly waits for the system to supply fresh memory.
        writing, _ = timed(lambda model=model: compact_lp(model).n_columns, repeats=3, budget=np.inf)
        row = {"image": f"{side}x{side}", "superpixels": int(segments.max()) + 1, "model and lowering": lowering}
        yield row | {"µs a pixel": 1e6 * lowering / side**2, "compact LP": writing}


def solving_rows(sides, time_limit):
    pm.relax(segmentation_model(*scene(32)))  # compiles
    for side in sides:
        model = segmentation_model(*scene(side))
        ours, result = timed(lambda model=model: pm.relax(model, time_limit=time_limit), repeats=1)
        peer, found = timed(lambda model=model: compact_lp(model).solve(time_limit), repeats=1)
        yield {
            "image": f"{side}x{side}",
            "bound": f"{result.bound:.3f}",
            "energy": f"{result.energy:.3f}",
            "stopped by": result.stopped_by,
            "relax": ours,
            "HiGHS on the compact LP": peer,
            "HiGHS stopped by": found.stopped_by,
            "ratio": peer / ours,
        }


def run():
    report("The disc's projection, traced by LPs", disc_rows([4, 5, 6, 11, 12]))
    report("Building a ball", ball_rows([1_000, 10_000, 100_000]))
    report("Building robust Potts potentials, in seconds", building_rows([64, 128, 256, 512]))
    report("Relaxing robust Potts potentials, in seconds", solving_rows([64, 256], time_limit=25))
