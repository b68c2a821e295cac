"""Rules on the vertices that a connectivity requirement chooses: inequalities, and contraction into groups.

y[v] says that vertex v is chosen. If every labelling meets ``g >= 0``, then taking a nonnegative multiple of g off the
costs raises no labelling's total.
"""

import numpy as np

from polymrf.arrays import require_memory, starts_of
from polymrf.certificates.rules.cases import Case, Conditions, Derivation, Tables, as_terms, table_formulas
from polymrf.certificates.rules.layout import laid_out, require, require_below, require_runs
from polymrf.certificates.rules.rounding import add_down_at
from polymrf.model.connectivity import Connectivity, pieces, simple_edges

SEPARATOR, INDEGREE, COVER = range(3)  # kinds of rows


def requirement_of(case: Case, number: int) -> Connectivity:
    require(0 <= number < len(case.conditions.connected), "The case has no such connectivity requirement.")
    return case.conditions.connected[number]


def connected(
    case: Tables, number: int, multipliers: np.ndarray, kinds: np.ndarray, lengths: np.ndarray, vertices: np.ndarray
) -> Tables:
    """Add inequalities on the chosen vertices, each given by its kind and a list."""
    needed, layout, start = requirement_of(case, number), case.layout, starts_of(lengths)
    charges = np.zeros(len(needed.variables))  # for being chosen
    require(len(multipliers) == len(kinds) == len(lengths), "The rows' arrays differ in length.")
    require((multipliers >= 0).all(), "A multiplier is negative.")
    require_runs(lengths, len(vertices), "vertices")
    require_below(vertices, len(charges), "vertices")
    case.meter.spend(len(kinds) * (100 + len(charges) + len(needed.edges)) + len(case.cost))
    for row, (kind, multiplier) in enumerate(zip(kinds, multipliers, strict=True)):
        plus, minus = _row(needed, kind, vertices[start[row] : start[row + 1]])
        add_down_at(charges, plus, multiplier)
        add_down_at(charges, minus, -multiplier)
    vertex, which = np.nonzero(needed.labels < layout.n_labels[needed.variables, None])
    add_down_at(case.cost, layout.start[needed.variables[vertex]] + needed.labels[which], charges[vertex])
    case.constants.append(np.where(kinds == COVER, multipliers, -multipliers))
    return case


def _row(needed: Connectivity, kind: int, listed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two lists for which ``y(plus) - y(minus)`` is at most 1, or at most -1 for a cover."""
    unlisted = np.ones(len(needed.variables), bool)
    if kind == SEPARATOR:  # i, j and then a set that every path from i to j meets
        ends, separator = listed[:2], listed[2:]
        unlisted[separator] = False
        require(len(set(pieces(needed.edges, unlisted)[ends])) == 2, "A separator does not separate.")
        return ends, separator
    if kind == INDEGREE:  # an end of each edge: k connected vertices have k - 1 edges or more
        are_ends = len(listed) == len(needed.edges) and (listed == needed.edges.T).any(axis=0).all()
        require(are_ends, "An edge's end is wrong.")
        return np.arange(len(needed.variables)), listed
    unlisted[listed] = False
    has_root, has_all = not unlisted[needed.roots].all(), not unlisted.any()
    is_met = has_root or (has_all and not needed.allow_empty)
    require(kind == COVER and is_met, "A cover has neither a root nor all of a set that may not be empty.")
    return listed[:0], listed


def contract(case: Tables, number: int, group: np.ndarray, coupled: bool) -> Derivation:
    """Go on with a binary variable for each group of vertices, which is 1 if any is chosen. Those are connected too.

    Each table is replaced by its least entry for what the groups tell of its first and last variable. It goes to
    their group's table, or to their edge's if `coupled`. Otherwise only its least entry of all is kept.
    """
    needed, old, n = requirement_of(case, number), case.layout, len(case.layout.n_labels)
    require(len(group) == len(needed.variables) == n, "The groups and the requirement must cover every variable.")
    require_below(group + 1, n + 1, "group")  # -1 is no group
    case.meter.spend(10 * (len(case.cost) + len(needed.edges)))
    first, last = old.scope[old.scope_start[:-1]], old.scope[old.scope_start[1:] - 1]
    least = _least_by_choice(case, needed.labels, first, last)
    least[needed.roots, 0, 0] = np.inf
    require((least[:n, 1, 1] == np.inf)[group < 0].all(), "A vertex that may be chosen is in no group.")

    # From here on the axes are the groups'. One of several vertices can be chosen without this member.
    has_company = np.bincount(group + 1)[group + 1] > 1
    least[has_company[first], 1, :] = least[has_company[first]].min(axis=1)
    least[has_company[last], :, 1] = least[has_company[last]].min(axis=2)
    backwards = group[first] > group[last]
    least[backwards] = least[backwards].swapaxes(1, 2)
    low, high = np.sort([group[first], group[last]], axis=0)

    size, links = group.max(initial=-1) + 1, group[needed.edges]
    edges = simple_edges(links[links.min(axis=1) >= 0], size)
    pairs = edges if coupled else edges[:0]
    keys, key = pairs[:, 0] * size + pairs[:, 1], low * size + high
    on_one, on_pair = (low >= 0) & (low == high), (low >= 0) & np.isin(key, keys)
    layout = laid_out(np.full(size, 2), np.full(len(pairs), 2), pairs.ravel())
    cost, pair_table = np.zeros(layout.start[-1]), size + np.searchsorted(keys, key[on_pair])
    add_down_at(cost, layout.start[low[on_one], None] + np.arange(2), least[on_one].diagonal(axis1=1, axis2=2))
    add_down_at(cost, layout.start[pair_table, None] + np.arange(4), least[on_pair])
    constants = np.concatenate([least[~(on_one | on_pair)].min(axis=(1, 2)), *case.constants], axis=None)
    left = Connectivity(np.arange(size), edges, labels=np.array([1]), roots=group[:0], allow_empty=True)
    return as_terms(Case(layout, case.meter, Conditions((left,))), *table_formulas(layout, cost), constants)


def _least_by_choice(case: Tables, chosen: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return each table's least entry, by whether its first variable is chosen and whether its last is."""
    layout, least = case.layout, np.full((case.layout.n_tables, 2, 2), np.inf)
    require_memory(64 * len(case.cost), "A step of the certificate")
    table = np.repeat(np.arange(layout.n_tables), layout.sizes)
    entry, first_stride = np.arange(len(table)) - layout.start[table], layout.sizes // layout.n_labels[first]
    first_chosen = np.isin(entry // first_stride[table], chosen)
    last_chosen = np.isin(entry % layout.n_labels[last][table], chosen)
    np.minimum.at(least.reshape(-1), 4 * table + 2 * first_chosen + last_chosen, case.cost)
    return least
