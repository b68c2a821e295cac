"""Solve a small diet problem as the relaxation of a three-label model, in each variant, and prove the answer."""

import polymrf as pm

# Servings of oats, milk and beans: the cheapest mix with 2,000 kcal and 75 g of protein.
diet = {
    "c": [0.3, 0.9, 0.75],
    "A_ub": [[-150, -160, -260], [-5, -8, -14]],
    "b_ub": [-2000, -75],
    "bounds": [(0, 6), (1, 8), (0, 4)],
}

for variant in [], ["finite"], ["degree3"], ["planar"]:
    reduction = pm.reduce_lp(**diet, **dict.fromkeys(variant, True))
    answer = reduction.decode(pm.relax(reduction.model))
    proof = reduction.verify()
    print(
        f"{variant[0] if variant else 'plain':8} {reduction.circuit.n_objects:6,} objects: {answer.status}, "
        f"cost {answer.objective:.6f} (exactly {proof.objective}) at {answer.x.round(4)}"
    )
