"""Multicuts: proofs beside a plain loop in HiGHS, and clusterings beside bioimage-cpp's Kernighan-Lin."""

import importlib.util
import time

import highspy
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

import polymrf as pm
from benchmarks.harness import SHARED, report, timed

LIMIT, PEER_LIMIT = 20.0, 30.0
MICROSCOPY = "CREMI-C-test", "FIB25-train", "FIB25-test"


def grid(shape):
    return pm.grid_edges(np.arange(np.prod(shape)).reshape(shape))


def boundary_weights(contrast, typical):
    """The log odds that two neighbours belong together, from how much they differ."""
    chance = np.clip(1 - np.exp(-contrast / typical * np.log(2)), 1e-3, 1 - 1e-3)
    return np.log((1 - chance) / chance)


def superpixels(name, count):
    from skimage import color, data, segmentation

    picture = getattr(data, name)()
    picture = picture if picture.ndim == 3 else color.gray2rgb(picture)
    regions = segmentation.slic(picture, count, compactness=20, start_label=0).ravel()
    sizes, colours = np.bincount(regions), color.rgb2lab(picture).reshape(-1, 3)
    means = np.column_stack([np.bincount(regions, channel) / sizes for channel in colours.T])
    pairs = np.sort(regions[grid(picture.shape[:2])], axis=1)
    edges, lengths = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    contrast = np.linalg.norm(means[edges[:, 0]] - means[edges[:, 1]], axis=1)
    return edges, lengths * boundary_weights(contrast, np.quantile(contrast, 0.7))


def pixels(name, side):
    from skimage import color, data, transform

    picture = getattr(data, name)()
    grey = transform.resize(picture if picture.ndim == 2 else color.rgb2gray(picture), (side, side)).ravel()
    edges = grid((side, side))
    contrast = np.abs(grey[edges[:, 0]] - grey[edges[:, 1]])
    return edges, boundary_weights(contrast, np.quantile(contrast, 0.8))


def cells(shape, n_cells, noise, seed=0):
    """A grid in Voronoi cells, with weights of 1 within them and -1 between, and Gaussian noise."""
    from scipy.spatial import KDTree

    rng, edges = np.random.default_rng(seed), grid(shape)
    cell = KDTree(rng.random((n_cells, len(shape))) * shape).query(np.indices(shape).reshape(len(shape), -1).T)[1]
    return edges, np.where(cell[edges[:, 0]] == cell[edges[:, 1]], 1, -1) + rng.normal(0, noise, len(edges))


def planted(n, n_groups, degree, flipped, seed=0):
    """A signed network with half its edges within hidden groups, and a share of the signs flipped."""
    rng = np.random.default_rng(seed)
    edges = rng.integers(n, size=(n * degree // 2, 2))
    edges[::2, 1] = (edges[::2, 0] + n_groups * rng.integers(n // n_groups, size=len(edges[::2]))) % n
    edges = np.unique(np.sort(edges[edges[:, 0] != edges[:, 1]], axis=1), axis=0)
    is_inside = (edges[:, 0] - edges[:, 1]) % n_groups == 0
    return edges, np.where(is_inside != (rng.random(len(edges)) < flipped), 1.0, -1.0)


def merged(edges, weights, groups):
    n, ends = groups.max() + 1, np.sort(groups[edges], axis=1)
    apart = ends[:, 0] != ends[:, 1]
    matrix = sparse.coo_array((weights[apart], tuple(ends[apart].T)), shape=(n, n)).tocsr().tocoo()
    return n, np.column_stack([matrix.row, matrix.col]), matrix.data


def adjacency(n, edges, values=1.0):
    matrix = sparse.csr_array((np.broadcast_to(values, len(edges)), tuple(edges.T)), shape=(n, n))
    return matrix + matrix.T


def contracted(edges, weights):
    """Merge along each edge that outweighs all others at an end, and drop those between attracting components."""
    (n, edges, weights), constant = merged(edges, weights, np.arange(edges.max() + 1)), 0.0
    while True:
        side = connected_components(adjacency(n, edges[weights > 0]))[1][edges]
        between = side[:, 0] != side[:, 1]
        constant, edges, weights = constant + weights[between].sum(), edges[~between], weights[~between]
        total = np.bincount(edges.ravel(), np.repeat(np.abs(weights), 2), n)
        dominates = 2 * weights > total[edges].min(axis=1)
        if not dominates.any():
            return n, edges, weights, constant
        n, edges, weights = merged(edges, weights, connected_components(adjacency(n, edges[dominates]))[1])


def broken_cycles(n, edges, cut):
    """For each cut edge within a component of the others, yield it and a path between its ends."""
    whole, number = adjacency(n, edges[~cut]), {(u, v): edge for edge, (u, v) in enumerate(edges.tolist())}
    side = connected_components(whole)[1][edges]
    source = None
    for edge in np.flatnonzero(cut & (side[:, 0] == side[:, 1])).tolist():
        u, v = edges[edge].tolist()
        if u != source:
            source, parent = u, breadth_first_order(whole, u)[1]
        path = []
        while v != u:
            path.append(number[min(v, parent[v]), max(v, parent[v])])
            v = parent[v]
        yield [edge, *path]


def plain_loop(edges, weights, limit):
    """Contract; then solve, and add the cycles that the rounded point breaks. Once none does, require whole numbers."""
    deadline, highs = time.perf_counter() + limit, highspy.Highs()
    n, edges, weights, constant = contracted(edges, weights)
    m, columns, is_whole = len(edges), np.arange(len(edges), dtype=np.int32), False
    for name, value in {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0}.items():
        highs.setOptionValue(name, value)
    highs.addVars(m, np.zeros(m), np.ones(m))
    highs.changeColsCost(m, columns, weights)
    while m and (left := deadline - time.perf_counter()) > 0:
        highs.setOptionValue("time_limit", left + (0.0 if is_whole else highs.getRunTime()))
        highs.run()
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            break
        x, rows = np.array(highs.getSolution().col_value), []
        for cycle in broken_cycles(n, edges, x > 0.5):
            rows += [cycle] if x[cycle[0]] > x[cycle[1:]].sum() + 1e-6 else []
            if time.perf_counter() > deadline:
                return None
        if rows:
            start = np.cumsum([0, *map(len, rows)])
            signs = np.where(np.isin(np.arange(start[-1]), start), 1.0, -1.0)
            zeros = np.zeros(len(rows))
            highs.addRows(len(rows), zeros - np.inf, zeros, len(signs), start[:-1], np.concatenate(rows), signs)
        elif np.abs(x - x.round()).max() < 1e-6:
            return constant + weights @ x.round()
        else:
            is_whole = True
            highs.changeColsIntegrality(m, columns, np.ones(m, np.uint8))
    return None if m else constant


def proofs(graphs, limit=LIMIT, peer_limit=PEER_LIMIT):
    for name, (edges, weights) in graphs.items():
        seconds, found = timed(lambda e=edges, w=weights: pm.multicut(e, w, time_limit=limit, threads=1), 3, 2.0)
        peer, optimum = timed(lambda e=edges, w=weights: plain_loop(e, w, peer_limit), 3, 1.0)
        assert optimum is None or found.bound - 1e-6 * abs(optimum) <= optimum <= found.energy + 1e-6 * abs(optimum)
        is_proved = found.status == "optimal"
        yield {
            "graph": name,
            "edges": len(edges),
            "energy": f"{found.energy:,.2f}",
            "gap": 0 if is_proved else found.gap,
            "polymrf (s)": seconds,
            "plain loop (s)": f"over {peer_limit:g}" if optimum is None else peer,
            "ratio": "" if not is_proved else f"over {peer / seconds:.3g}" if optimum is None else peer / seconds,
        }


def clusterings(graphs):
    from bioimage_cpp.graph import UndirectedGraph, multicut

    for name, (edges, weights) in graphs.items():
        n, ends, costs = merged(edges, weights, np.arange(edges.max() + 1))
        graph = UndirectedGraph.from_edges(int(n), ends.astype(np.uint64))

        def kernighan_lin(graph=graph, costs=costs):  # it starts from greedy contraction by itself
            return multicut.KernighanLinMulticut().optimize(multicut.MulticutObjective(graph, costs))

        peer, labels = timed(kernighan_lin, 3, 2.0)
        seconds, found = timed(lambda e=edges, w=weights, t=peer: pm.multicut(e, w, time_limit=t, threads=1), 1)
        theirs = found.problem.energy(labels.astype(np.int64))
        yield {
            "graph": name,
            "Kernighan-Lin (s)": peer,
            "its energy": f"{theirs:,.2f}",
            "polymrf (s)": seconds,
            "energy": f"{found.energy:,.2f}",
            "bound": f"{found.bound:,.2f}",
            "no worse": found.energy <= theirs + 1e-12 * abs(theirs),
        }


def public(pattern):
    problems = {path.name.split(".")[0]: pm.io.read_multicut(path) for path in sorted(SHARED.glob(pattern))}
    return {name: (problem.edges, problem.weights) for name, problem in problems.items()}


def untuned():
    graphs = {
        "grid 400x400": cells((400, 400), 150, 0.7, seed=11),
        "volume 32x32x32": cells((32, 32, 32), 40, 0.6, seed=12),
        "planted, 3,000": planted(3000, 12, 12, 0.02, seed=13),
        "planted, 300": planted(300, 6, 10, 0.08, seed=14),
    }
    if importlib.util.find_spec("skimage"):
        graphs |= {f"{name}, superpixels": superpixels(name, 8000) for name in ("coffee", "rocket")}
        graphs["coins, pixels"] = pixels("coins", 200)
    return graphs


def run():
    pm.multicut(*planted(60, 3, 12, 0.3))  # compiles
    files, others = public("challenges/multicut/*") | public("data/signed/*.csv"), untuned()
    microscopy = {name: files.pop(name) for name in MICROSCOPY if name in files}
    report("Proofs on microscopy graphs, one thread", proofs(microscopy))
    report("Proofs on modularity and signed networks", proofs(files, peer_limit=10.0))
    report("Proofs on graphs that were not tuned on", proofs(others, 10.0, 10.0))
    if importlib.util.find_spec("bioimage_cpp"):
        report("Stopped at the time that Kernighan-Lin takes", clusterings(microscopy))
        report("The same on graphs that were not tuned on", clusterings(others))
