"""One run of toulbar2 or CP-SAT, in a process of its own: both keep global state, and OR-Tools clashes with highspy.

The arguments are a mode, a file, the seconds allowed, and the evidence. The last line printed is the outcome in JSON.
"""

import json
import signal
import sys
import time

import numpy as np

#: Arguments of `CFN`, and options.
TOULBAR2 = {
    "toulbar2": ({}, {}),
    "toulbar2, VAC": ({"vac": 1}, {}),
    "toulbar2, RASPS": ({"vac": 1}, {"FullEAC": True, "VACthreshold": True, "useRASPS": 1}),
    "toulbar2, discrepancies": ({}, {"lds": 4, "FullEAC": True}),
    "toulbar2, decomposition": ({}, {"btdMode": 1}),
    "toulbar2, VNS": ({"vns": -1}, {}),
}
CP_SAT, WORKERS = "CP-SAT", 8  # with fewer it leaves out its core-guided and LP searches
REAL_UNIT, GRACE = 1e-6, 3


def toulbar2(mode, path, seconds, evidence):
    import pytoulbar2

    arguments, options = TOULBAR2[mode]
    network = pytoulbar2.CFN(resolution=0 if path.endswith(".wcsp") else 7, **arguments)
    for name, value in options.items():
        setattr(network.Option, name, value)
    if "btdMode" in options or "vns" in arguments:
        network.Option.setVarOrder("-3")  # least fill
    network.Read(path)
    for variable, label in evidence:
        network.CFN.wcsp.assign(variable, label)
    # Its own timer counts whole seconds, and some stages do not look at it.
    signal.setitimer(signal.ITIMER_REAL, seconds + GRACE * (seconds % 1 == 0))
    started = time.perf_counter()
    found = network.Solve(timeLimit=int(seconds) + (seconds % 1 > 0))
    taken = time.perf_counter() - started
    return taken, bool(found) and taken < seconds and not network.Option.limited, list(found[0]) if found else None


def cp_sat(path, seconds):
    """A Boolean for each label, and a clause for each entry with a cost."""
    from ortools.sat.python import cp_model

    tables, model, paid = dict(np.load(path)), cp_model.CpModel(), []
    n_labels, scope, excess = (
        tables["n_labels"],
        np.split(tables["scope"], tables["scope_start"][1:-1]),
        tables["excess"],
    )
    finite = excess[excess < np.inf]
    costs = np.split(np.round(excess / (REAL_UNIT if (finite % 1).any() else 1)), tables["entry_start"][1:-1])
    takes = [[model.new_bool_var("") for _ in range(count)] for count in n_labels]
    for choices in takes:
        model.add_exactly_one(choices)
    for variables, table in zip(scope, costs, strict=True):
        table, flags = table.reshape(n_labels[variables]), {}
        for entry in np.argwhere(table > 0).tolist():
            cost, chosen = table[tuple(entry)], [takes[v][a] for v, a in zip(variables, entry, strict=True)]
            if cost < np.inf and cost not in flags:
                flags[cost] = model.new_bool_var("")
                paid.append(int(cost) * flags[cost])
            model.add_bool_or([~each for each in chosen] + ([flags[cost]] if cost < np.inf else []))
    model.minimize(sum(paid))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_time_in_seconds = WORKERS, seconds
    status = solver.solve(model)
    has_labels = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    labels = [[solver.value(each) for each in choices].index(1) for choices in takes] if has_labels else None
    return solver.wall_time, status == cp_model.OPTIMAL, labels


if __name__ == "__main__":
    mode, path, seconds, evidence = sys.argv[1], sys.argv[2], float(sys.argv[3]), json.loads(sys.argv[4])
    outcome = cp_sat(path, seconds) if mode == CP_SAT else toulbar2(mode, path, seconds, evidence)
    print("\n" + json.dumps(dict(zip(("seconds", "proved", "labels"), outcome, strict=True))))
