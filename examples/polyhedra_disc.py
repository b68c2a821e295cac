"""Approximate the unit disc with a few rows, and use that to solve a cone program as an LP."""

import cvxpy
import matplotlib.pyplot as plt
import numpy as np

from polymrf import polyhedra
from polymrf.plot.polyhedra import draw_polyhedron

print(" k  vertices  nonzeros  error      rows of a plain polygon")
for k in range(2, 7):
    disc = polyhedra.disc(k)
    corners = polyhedra.outline(disc)
    error = np.linalg.norm(corners, axis=1).max() - 1
    plain = polyhedra.polygon(error=error * (1 + 1e-9))
    print(f"{k:2}  {len(corners):8}  {disc.A.nnz:8}  {error:.3e}  {plain.n_rows} against {disc.n_rows}")

# The point nearest to three towns in total. The two LPs bracket the cone program's optimum.
place = cvxpy.Variable(2)
problem = cvxpy.Problem(cvxpy.Minimize(sum(cvxpy.norm(place - np.array(town)) for town in [(0, 0), (4, 0), (1, 3)])))
low, high = (polyhedra.linearize(problem, 1e-4, inner=inner).solve().objective for inner in (False, True))
print(f"outer {low:.6f} <= Clarabel {problem.solve(solver='CLARABEL'):.6f} <= inner {high:.6f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
for k in 1, 2, 3:
    draw_polyhedron(polyhedra.disc(k), left, label=f"k = {k}")
left.add_patch(plt.Circle((0, 0), 1, fill=False, linestyle="--", zorder=3))
left.set_title("The unit disc from outside")
square, far = polyhedra.box([-1, -1], [1, 1]), polyhedra.affine_image(polyhedra.disc(7), np.eye(2), [4, 1.5])
draw_polyhedron(polyhedra.convex_hull(square, far), right, label="hull of a square and a disc")
draw_polyhedron(polyhedra.minkowski_sum(square, polyhedra.disc(7)), right, label="sum of the square and a disc")
right.set_title("Combining polyhedra")
left.legend(loc="upper left", fontsize="small")
right.legend(loc="lower right", fontsize="small")
figure.savefig("disc.png", dpi=120)
