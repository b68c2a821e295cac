"""How often are levels 2 and 3 tight on random signed graphs? Writes tightness_sweep.png."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

import polymrf as pm

N_VARIABLES, TRIALS = 12, 10
PAIRS = np.array(list(combinations(range(N_VARIABLES), 2)))
EDGE_COUNTS = [6, 12, 18, 24, 36, 50, 66]
rng = np.random.default_rng(0)


def random_model(n_edges):
    model = pm.Model()
    model.add_unary(model.add_variables(N_VARIABLES), rng.normal(0, 0.7, (N_VARIABLES, 2)))
    weights = rng.choice([-1, 1], n_edges) * rng.uniform(0.5, 1.5, n_edges)
    model.add_pairwise(rng.permutation(PAIRS)[:n_edges], pm.Potts(weights))
    return model


models = [[random_model(n_edges) for _ in range(TRIALS)] for n_edges in EDGE_COUNTS]
figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
for level, colour in (2, "tab:orange"), (3, "tab:blue"):
    reports = [[pm.check_tightness(model, level) for model in row] for row in models]
    for question, style, label in ("tight", "o-", "these costs"), ("always_tight", "s--", "all costs with these signs"):
        shares = [100 * np.mean([getattr(report, question) for report in row]) for row in reports]
        axes.plot(EDGE_COUNTS, shares, style, color=colour, label=f"level {level}, {label}")
axes.set(xlabel="edges", ylabel="tight (%)", title=f"Random signed graphs on {N_VARIABLES} vertices, {TRIALS} a point")
figure.legend(loc="outside lower center", ncols=2)
figure.savefig("tightness_sweep.png", dpi=120)
print("Wrote tightness_sweep.png")
