"""What rounding may cost a Gaussian bound, and the gap that still counts as closed.

The objective E of `minimize` is computed as a sum of edge terms, curvature terms, linear terms and penalties. Added
in pairs, as numpy does, such a sum errs by less than `ROUNDING` times the sum of its terms' sizes. Within r of x,
the triangle inequality and ``(ri + rj)**2 <= 2 ri**2 + 2 rj**2`` bound the sizes of the smooth terms by

    size(x, r) = (sqrt(edge terms at x) + sqrt(degrees @ r**2))**2 + |curvature| @ (|x| + r)**2 / 2 + |b| @ (|x| + r).

The solvers return x and a gap, which they reach by comparing such sums within a box that holds an optimum. So

    least E >= computed E(x) - gap - ROUNDING * (size(x, r) + |penalties paid| + gap),

where r is the box's width. That is the one allowance, and it decides both the bound and the verdict.

One step is an assumption, which the tests hold against rational arithmetic: widths under `WIDE` times what the data
ask for are charged at most a tenth of `TOLERANCE`. The solvers work a long step out again from where it landed, which
keeps their errors near the size of x over that range.

The denoising models have no negative term, so their sizes add up to the objective itself.
"""

import numpy as np

from polymrf.gaussian.graph import Graph
from polymrf.gaussian.problem import ABOVE, BELOW, HELD, Problem, diagonal, gradient, in_energy_units, lone_sizes
from polymrf.kernels.sums import EPSILON

ROUNDING = 64 * EPSILON  # of a computed energy or force, relative to the sum of its terms' sizes
MEAN_ROUNDING = ROUNDING / 8  # of a weighted mean of vertices, relative to the sum of their entries' sizes
WIDE = 1e6  # a box so many times wider than the data ask for is charged for rounding at its ends
TRUSTED_PIVOT = 1e-12  # relative to the diagonal; a smaller one may be a singular matrix's
TOLERANCE = 1e-8  # the relative gap that counts as closed
EXCUSED = 8  # times the noise, since the gaps of the solvers' steps have their own
LOOSEST_TOLERANCE = 1e-6  # the most that rounding may excuse


def energy_noise(problem: Problem, x: np.ndarray, scale: float) -> float:
    """``ROUNDING * size(x, r)`` of the module's inequality, for an objective of about this `scale`."""
    graph, own, widths = problem.graph, diagonal(problem), problem.high - problem.low
    edges, degrees = np.sqrt(graph.energy(x)), graph.degrees()

    def noise(reach: np.ndarray) -> float:
        extent = np.abs(x) + reach
        own_terms = extent @ (np.abs(problem.curvature) * extent / 2 + np.abs(problem.linear))
        return ROUNDING * float((edges + np.sqrt(degrees @ reach**2)) ** 2 + own_terms)

    wide = in_energy_units(widths, own) > WIDE * in_energy_units(_wanted_sizes(problem), own).max(initial=0)
    return max(noise(widths * wide), min(noise(widths), TOLERANCE / 10 * scale))


def pivot_noise(size: int) -> float:
    """The relative error of a pivot: a computed Cholesky factor is exact for entries changed by about `size` u."""
    return ROUNDING + 4 * size * EPSILON


def force_noise(problem: Problem, x: np.ndarray) -> np.ndarray:
    """The error of each entry of the gradient: `ROUNDING` times the sizes of its terms.

    The neighbours' terms add up to the gradient less the variable's own, so those bound them where they share a sign.
    """
    pulls = (2 * problem.graph.degrees() + np.abs(problem.curvature) + problem.stiffness) * np.abs(x)
    return ROUNDING * (2 * pulls + np.abs(problem.linear) + np.abs(gradient(problem, x)))


def loss_noise(graph: Graph, fit: np.ndarray, observed: np.ndarray, x: np.ndarray) -> float:
    """The denoising loss that errors e in `x` cause by themselves.

    At a minimum the first-order term vanishes, and ``(ei - ej)**2 <= 2 ei**2 + 2 ej**2`` bounds the rest by
    ``(fit + degree) @ e**2``. Each e is `ROUNDING` times the size of x and of the median observation.
    """
    typical = np.sort(np.abs(observed))[(x.size - 1) // 2] if x.size else 0.0
    return float((fit + graph.degrees()) @ (ROUNDING * (np.abs(x) + typical)) ** 2)


def denoising_bound(objective: float, gap: float, noise: float) -> float:
    """The objective less `gap`, the error of its sum, and `loss_noise`. No term is negative, so neither is this.

    That noise is a worst case, so it is capped; but x is always out by its last bits.
    """
    noise = max(min(noise, TOLERANCE / 10 * objective), noise * (2 * EPSILON / ROUNDING) ** 2)
    return max(float(objective - gap - ROUNDING * objective - noise), 0.0)


def window_noise(problem: Problem, fit: np.ndarray, objective: float) -> float:
    """The gap that a robust search may leave: it adds up energies as large as the window's, whatever the penalties."""
    swing = (fit + problem.graph.degrees()) @ (problem.ceiling - problem.floor)[:, HELD] ** 2
    return min(ROUNDING * swing, LOOSEST_TOLERANCE * objective)


def _wanted_sizes(problem: Problem) -> np.ndarray:
    # How far from zero each variable's own terms or bounds take it. Where every row's diagonal dominates, the
    # edges cancel nothing and are left out, so that stiff smoothing does not make the data's range look wide.
    sizes = np.maximum(lone_sizes(problem), np.maximum(problem.floor[:, ABOVE], -problem.ceiling[:, BELOW]))
    if (problem.curvature < 0).any():
        return sizes
    firm = problem.curvature > TRUSTED_PIVOT * diagonal(problem)
    return np.maximum(sizes, np.abs(problem.linear) / np.where(firm, problem.curvature, np.inf))
