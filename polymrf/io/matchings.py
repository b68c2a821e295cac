"""Matching problems: QAPLIB's quadratic assignments, and the graph matchings of `.dd` files."""

import numpy as np

from polymrf.arrays import starts_of
from polymrf.errors import FormatError, UnsupportedModelError
from polymrf.files import PathLike
from polymrf.io.limits import MOST_ENTRIES, MOST_VARIABLES, require_at_most
from polymrf.io.numbers import TextNumbers
from polymrf.io.scanning import commented
from polymrf.kernels import kernel
from polymrf.model import Model, Scaled
from polymrf.model.constraints import EXEMPT

UNMATCHED = "unmatched"
_LARGEST_ENTRY = 1e149  # so that the sum of two products is a cost
_ASSIGNMENT, _EDGE = "'a number left right cost'", "'e assignment assignment cost'"


def read_qaplib(path: PathLike) -> Model:
    """Read n and the matrices of ``sum A[i, j] * B[p(i), p(j)]``. A third one adds ``sum C[i, p(i)]``."""
    numbers = TextNumbers(path)
    size = numbers.count("the size")
    extra = len(numbers.values) - 1 - 2 * size**2
    if extra in (1, 2) and numbers.where(0) == numbers.where(extra) != numbers.where(extra + 1):
        numbers.position += extra  # some collections note the best known values beside the size
    count = 3 if len(numbers.values) - numbers.position == 3 * size**2 else 2
    expected = f"two matrices of {size:,} by {size:,} finite numbers"
    places = numbers.take(count * size**2, expected)
    numbers.require(places, np.abs(numbers.values[places]) <= _LARGEST_ENTRY, expected)
    numbers.finish(expected)
    flow, distance, *linear = numbers.values[places].reshape(count, size, size)
    model = Model()
    if not size:
        return model
    facilities = model.add_variables(size, size)
    for costs in np.outer(flow.diagonal(), distance.diagonal()), *linear:
        model.add_unary(facilities, costs)
    np.fill_diagonal(flow, 0)
    if (distance == distance.T).all():
        flow = np.triu(flow + flow.T)
    elif (flow == flow.T).all():
        flow, distance = np.triu(flow), distance + distance.T
    # A flow that is left in both directions needs a table of its own.
    require_at_most(MOST_ENTRIES, ((flow != 0) & (flow.T != 0)).sum() * size**2, "table entries", path)
    model.add_pairwise(np.argwhere(flow), Scaled(distance, flow[flow != 0]))
    model.require_distinct(facilities)
    return model


def read_dd(path: PathLike) -> Model:
    """Make a variable of each left point. Its labels are its candidates on the right, in order, and then none."""
    numbers = TextNumbers(path, prepare=lambda text: commented(text, b"cin"))  # also coordinates and neighbours
    if numbers.word(0) == "gm":
        raise UnsupportedModelError(f"{path} matches many graphs. Save one pair, without its 'gm' line, to read it.")
    if numbers.word(0) != "p":
        raise numbers.unexpected(0, "the line 'p left-points right-points assignments edges'")
    numbers.position = 1
    n_left, n_right, *counts = (
        numbers.count(f"the number of {what}") for what in ("left points", "right points", "assignments", "edges")
    )
    require_at_most(MOST_VARIABLES, n_left, "variables", path)
    assignments, edges = _records(numbers, *counts)
    left = numbers.whole(assignments + 2, 0, n_left - 1, f"a left point from 0 to {n_left - 1}")
    right = numbers.whole(assignments + 3, 0, n_right - 1, f"a right point from 0 to {n_right - 1}")
    order = np.lexsort((right, left))
    is_new = (np.diff(left[order]) != 0) | (np.diff(right[order]) != 0)
    numbers.require(assignments[order[1:]] + 3, is_new, "a right point that this left point has not been given")
    n_labels, label = np.bincount(left, minlength=n_left) + 1, np.empty_like(left)
    label[order] = np.arange(len(left)) - starts_of(n_labels - 1)[left[order]]

    require_at_most(MOST_ENTRIES, n_left * n_labels.max(initial=0), "points times candidates", path)
    values = np.full((n_left, n_labels.max(initial=0)), EXEMPT)
    values[left, label] = right
    model = Model()
    names = [[*row[: count - 1].tolist(), UNMATCHED] for row, count in zip(values, n_labels, strict=True)]
    points = model.add_variables(n_left, n_labels, label_names=names or None)
    model.require_distinct(points, values=values)

    # An assignment's own cost is that of an edge to itself.
    places = np.concatenate([assignments + 1, edges + 1, assignments + 1, edges + 2])
    ends = numbers.whole(places, 0, len(left) - 1, f"an assignment from 0 to {len(left) - 1}").reshape(2, -1)
    given = ends[0, : len(left)]
    numbers.require(assignments + 1, np.bincount(given)[given] == 1, "a number that no other assignment has")
    costs = numbers.costs(np.concatenate([assignments + 4, edges + 3]))
    by_number = given.argsort()
    _add_products(model, left[by_number], label[by_number], ends, costs, path)
    return model


def _records(numbers: TextNumbers, n_assignments: int, n_edges: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the places where the lines of each of the two kinds start."""
    heads = numbers.position + np.flatnonzero(np.isnan(numbers.values[numbers.position :]))
    if not len(heads) or heads[0] != numbers.position:
        numbers.finish("the line 'p' and its four numbers")
    letters, lengths = numbers.letters(heads), np.diff(heads, append=len(numbers.values))
    numbers.require(heads, (letters == ord("a")) | (letters == ord("e")), f"{_ASSIGNMENT} or {_EDGE}")
    found = []
    for letter, length, count, form in ("a", 5, n_assignments, _ASSIGNMENT), ("e", 4, n_edges, _EDGE):
        chosen = letters == ord(letter)
        found.append(heads[chosen])
        if (wrong := chosen & (lengths != length)).any():
            raise FormatError(f"{numbers.where(heads[wrong][0])}: expected {form}.")
        if len(found[-1]) != count:
            raise FormatError(f"{numbers.source} declares {count:,} lines {form}, and has {len(found[-1]):,}.")
    return found[0], found[1]


def _add_products(
    model: Model, point: np.ndarray, label: np.ndarray, ends: np.ndarray, costs: np.ndarray, path: PathLike
) -> None:
    """Add each cost where both of its `ends` are chosen. Those are assignments, which give a `point` a `label`."""
    n_labels, count = model.n_labels, model.n_variables
    first, second = point[ends]
    keys = np.minimum(first, second) * count + np.maximum(first, second)
    opens = np.flatnonzero(np.diff(keys, prepend=-1))  # most files list a pair of points' edges together
    distinct, term = np.unique(keys[opens], return_inverse=True)
    scopes = np.column_stack(np.divmod(distinct, max(count, 1)))
    is_pair = scopes[:, 0] != scopes[:, 1]
    sizes = n_labels[scopes[:, 0]] * np.where(is_pair, n_labels[scopes[:, 1]], 1)
    require_at_most(MOST_ENTRIES, sizes.sum(dtype=float), "table entries", path)
    starts = starts_of(sizes)
    tables = np.zeros(starts[-1])
    _fill(n_labels.copy(), point, label, ends, costs, starts[term].repeat(np.diff(opens, append=len(keys))), tables)
    model.add_tables(1 + is_pair, scopes[np.column_stack([np.ones_like(is_pair), is_pair])], tables)


@kernel(allocates=False)
def _fill(
    n_labels: np.ndarray,
    point: np.ndarray,
    label: np.ndarray,
    ends: np.ndarray,
    costs: np.ndarray,
    starts: np.ndarray,
    tables: np.ndarray,
) -> None:
    for edge in range(len(costs)):
        low, high = ends[0, edge], ends[1, edge]
        if point[low] > point[high]:
            low, high = high, low
        if low == high:
            tables[starts[edge] + label[low]] += costs[edge]
        elif point[low] != point[high]:  # two assignments of one point are never both chosen
            tables[starts[edge] + label[low] * n_labels[point[high]] + label[high]] += costs[edge]
