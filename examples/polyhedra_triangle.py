"""Find, in exact arithmetic, what the local polytope of a binary triangle gets wrong."""

import polymrf as pm
from polymrf.polyhedra import Polytope
from polymrf.relaxations.local import marginal_polytope

model = pm.Model()
x = model.add_variables(3)
edges = [[0, 1], [1, 2], [0, 2]]
model.add_pairwise(edges, [[1, 0], [0, 1]])

program = pm.local_polytope(model)
local, exact = Polytope.of(program), marginal_polytope(model)
for name, polytope in ("local", local), ("level 3", Polytope.of(pm.sherali_adams(model, 3))), ("marginal", exact):
    print(f"{name}: {len(polytope.vertices)} vertices, {len(polytope.fractional_vertices)} of them fractional")

print("The fractional vertices, as P(x = 1) by variable and P(both 1) by edge:")
shown = [*program.variable_columns(x)[:, 1], *(program.columns(edge)[1, 1] for edge in edges)]
for vertex in local.fractional_vertices:
    print(" ", *(f"{vertex[column]!s:>4}" for column in shown))

print("'Some pair agrees' on the local polytope:", local.classify(-program.c, -1))
print("'Some pair agrees' on the marginal polytope:", exact.classify(-program.c, -1))
