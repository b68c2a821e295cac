"""Small files of each format, and brute force."""

import itertools

import numpy as np

import polymrf as pm

BAYES = "BAYES\n2\n2 2\n2\n1 0\n2 0 1\n\n2\n.4 .6\n\n4\n.9 .1\n.3 .7\n"
MARKOV = "MARKOV\n3\n2 3 1\n4\n1 0\n2 1 0\n0\n3 0 2 1\n2 10 1\n6 1 2 3 0 5e-1 6\n1 2.5\n6 1 1 2 2 3 3\n"
WCSP = "demo 3 3 4 10\n2 3 3\n-2 0 1 1 2\n0 0 0\n1 2 10\n2 0 2 0 -1\n1 2 0 1\n1 4\n0 2 0\n"
CFN = """{"problem": {"name": "m", "mustbe": "<20.0"},
"variables": {"x": ["a", "b"], "y": 3, "z": ["b", "c", "a"]},
"functions": {
"c": {"scope": [], "costs": [-1]},
"u": {"scope": ["x"], "costs": [0.5, -2]},
"g": {"scope": [0, "z"], "costs": "f"},
"f": {"scope": ["x", "y"], "defaultcost": "1.5", "costs": ["a", 2, -3, 1, 0, "inf"]}
}}
"""
SIGNED = "source,target,weight\na,b,1.5\nb,c,-2\na,c,0.25\nc,a,-1\n"
EDGE_LIST = "3 4\n1 2 3\n2 3 -1.5\n1 1 2\n3 1 0\n"
# Two variables with 2 and 3 labels: an explicit table on both, and a Potts function.
OPENGM = {
    "header": [2, 0, 2, 2, 2, 16000, 1, 16006, 1, 1],
    "numbers-of-states": [2, 3],
    "factors": [0, 0, 2, 0, 1, 0, 1, 2, 0, 1],
    "function-id-16000/indices": [2, 2, 3],
    "function-id-16000/values": [0.0, 10, 1, 11, 2, 12],
    "function-id-16006/indices": [2, 3],
    "function-id-16006/values": [-0.5, 100.0],
}


def constrained_model(seed):
    """Four variables with whole costs, a linear constraint, and an all-different one."""
    rng, model = np.random.default_rng(seed), pm.Model()
    x = model.add_variables(4, sizes := [2, 4, 3, rng.integers(1, 5)])
    for pair in [0, 1], [2, 1], [2, 3]:
        model.add_factor(pair, rng.choice([*range(12), np.inf], [sizes[v] for v in pair]))
    model.add_constraint(x, rng.integers(-9, 9, (4, 4)) / 10, -1, rng.integers(0, 15) / 10)
    values = rng.integers(-1, 6, (3, 4)) if seed % 2 else None
    model.require_distinct(x[:3], except_label=[None, 0, 3][seed % 3], values=values)
    model.add_constraint(x[:2], [1, 1, 1, 1], upper=1 if seed == 5 else 2)  # which no label affects
    return model


def labellings(model):
    return list(itertools.product(*map(range, model.n_labels)))


def energies(model):
    return np.array([model.energy(labels) for labels in labellings(model)])


def best(model):
    return min((model.energy(labels), labels) for labels in labellings(model))


def save_opengm(path, arrays, group="gm"):
    import h5py

    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[f"{group}/{name}"] = values
    return path
