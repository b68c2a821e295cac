"""Reading toulbar2's CFN files, which have names, decimal costs of either sign, and a direction."""

import re

import numpy as np

from polymrf.arrays import ranges, starts_of
from polymrf.errors import FormatError, UnsupportedModelError
from polymrf.files import PathLike
from polymrf.io.cfn_keywords import take_function
from polymrf.io.cfn_text import CfnText
from polymrf.io.intensional import Intensional
from polymrf.io.limits import MOST_ENTRIES, MOST_VARIABLES, require_at_most
from polymrf.io.numbers import LARGEST_WHOLE
from polymrf.io.tuples import DENSE, Listings, written_out
from polymrf.kernels.sums import all_whole
from polymrf.model import Model
from polymrf.model.costs import LARGEST_COST

_BOUND = re.compile(r"([<>])([+-]?(?=\.?[0-9])[0-9]{0,299}(?:\.([0-9]*))?)")
_ROUNDING = 2.0**-48  # of a sum of decimals, against the sizes of its terms


def read_cfn(path: PathLike) -> Model:
    text = CfnText(path)
    end = text.enter("problem")
    text.single("name")
    if not (given := _BOUND.fullmatch(text.spelling(place := text.single("mustbe")))):
        raise text.unexpected(place, "a bound such as '<100.0' or '>-5'")
    text.leave(end)
    maximize = given[1] == ">"
    bound = -float(given[2]) if maximize else float(given[2])
    domains = _Domains(text)
    model, end = domains.model, text.enter("functions")
    heads = text.inner_groups(text.position - 1)
    gaps = np.append(text.position, text.closing[heads] + 1)
    text.require(gaps, gaps >= np.append(heads - 1, end), "a function in brackets, which may have a name")
    text.position = end + 1
    text.leave(len(text.values) - 1)
    arity, scope_places, bodies = _scopes(text, heads, model.n_variables)
    is_table = _is_table(text, bodies)

    functions = Intensional(text, model)
    for head, count, body in zip(*(part[~is_table].tolist() for part in (heads, arity, bodies)), strict=True):
        text.position = body - text.tagged
        take_function(text, functions, np.arange(count) + head + text.tagged + 2, maximize)
        text.leave(text.closing[head])

    scopes = text.values[scope_places[is_table.repeat(arity)]].astype(np.int64)
    heads, arity = heads[is_table], arity[is_table]
    listings = _listings(text, heads, arity, bodies[is_table])
    domains.number_labels(listings, scopes)
    costs, starts, table = written_out(text, listings, model.n_labels[scopes], -np.inf if maximize else -LARGEST_COST)
    if maximize:  # either infinity forbids
        costs = np.where(costs == np.inf, np.inf, 0.0 - costs)
    least = np.minimum.reduceat(costs, starts[:-1])
    least[least >= LARGEST_COST] = 0
    # A cost that reaches the bound may be offset by negative ones. It forbids if the others' least cannot do that.
    slack = bound - least[table].sum()
    costs[costs >= np.clip(least + slack, bound, LARGEST_COST).repeat(np.diff(starts))] = np.inf
    with text.locating_repeats(heads + text.tagged + 1, arity):
        model.add_tables(arity, scopes, costs, table)
    functions.add_all(max(slack, 0.0) if maximize else max(slack, bound, 0.0))
    if given[3] and not (all_whole(1024 * costs) and is_table.all()):  # 0.1 + 0.7 must reach 0.8
        bound -= min(_ROUNDING * (abs(bound) + np.abs(least[table]).sum()), 0.5 * 0.1 ** len(given[3]))
    model._limit_present_costs(float(bound))
    return model


class _Domains:
    """Reads the variables, and turns their names and their labels' names into numbers."""

    def __init__(self, text: CfnText) -> None:
        self.text, self.model = text, Model()
        places = text.group("variables")
        depth = np.cumsum(text.opens[places].astype(np.int64) - text.closes[places]) - text.opens[places]
        outer = places[(depth == 0) & ~text.closes[places]]
        is_domain = text.opens[outer] | (text.word_numbers[outer] < 0)
        if not is_domain.all():
            expected = "a name that is not a number, and its domain"
            text.require(outer, is_domain == np.arange(len(outer)) % 2, expected)
            text.require(outer[-1:] + 1, is_domain[-1:], expected)
        named, domains, spellings = outer[~is_domain], outer[is_domain], text.names()
        is_list, n_labels = text.opens[domains], text.closing[domains] - domains - 1
        for place in domains[text.values[domains] < 0][:1]:
            raise UnsupportedModelError(f"{text.where(place)}: an interval domain is not supported.")
        n_labels[~is_list] = text.whole(domains[~is_list], 1, LARGEST_WHOLE, "a positive label count")
        text.require(domains + 1, n_labels > 0, "the name of a value")
        require_at_most(MOST_VARIABLES, len(domains), "variables", text.source)
        require_at_most(MOST_ENTRIES, n_labels.sum(dtype=float), "labels in all", text.source)
        words = text.word_numbers[named]
        self.model.add_variables(len(domains), n_labels, names=[spellings[word] for word in words.tolist()] or None)
        text.variable_of[words] = np.arange(len(words))

        listed, sizes = np.flatnonzero(is_list), n_labels[is_list]
        places = ranges(domains[listed] + 1, sizes)
        words = text.word_numbers[places]
        text.require(places, (words >= 0) & ~text.opens[places], "the name of a value, which is not a number")
        keys = listed.repeat(sizes) * len(spellings) + words
        order = keys.argsort(kind="stable")
        text.require(places[order[1:]], np.diff(keys[order]) > 0, "a name that no other value of this variable has")
        self.keys = np.append(keys[order], np.iinfo(np.int64).max)
        self.labels = np.append(ranges(np.zeros_like(sizes), sizes)[order], np.nan)
        names, starts = [spellings[word] for word in words.tolist()], starts_of(sizes).tolist()
        for variable, start, end in zip(listed.tolist(), starts, starts[1:], strict=False):
            self.model.names.labels.append((range(variable, variable + 1), names[start:end]))
        text.label_names = self.model.names.labels_by_variable()

    def number_labels(self, listings: Listings, scopes: np.ndarray) -> None:
        """Give the names in the tuples their labels as values."""
        sparse = np.flatnonzero((listings.defaults != DENSE) & (listings.counts > 0))
        text, firsts, arity = self.text, listings.firsts[sparse], listings.arity[sparse]
        places = ranges(firsts, listings.counts[sparse] * (arity + 1))
        places = places[text.word_numbers[places] >= 0]
        function = firsts.searchsorted(places, "right") - 1
        axis = (places - firsts[function]) % (arity[function] + 1)
        is_label = axis < arity[function]
        variables = scopes[(starts_of(listings.arity)[sparse[function]] + axis)[is_label]]
        keys = variables * len(text.spellings) + text.word_numbers[places[is_label]]
        found = self.keys.searchsorted(keys)
        text.values[places[is_label]] = np.where(self.keys[found] == keys, self.labels[found], np.nan)


def _scopes(text: CfnText, heads: np.ndarray, n_variables: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each function's arity, the places of all their variables, and where the value of its next field is."""
    opening = heads + 1 + text.tagged
    if text.tagged:
        text.require(heads + 1, text.word_numbers[heads + 1] == text.code("scope"), "'scope' as the first field")
    text.require(opening, text.opens[opening], "the bracket that opens a scope")
    ends = text.closing[opening]
    text.require(ends + 1, ~text.closes[ends + 1], "'defaultcost', 'costs' or 'type'")
    places = ranges(opening + 1, ends - opening - 1)
    text.number_variables(places)
    text.whole(places, 0, n_variables - 1, "the name or number of a variable")
    return ends - opening - 1, places, ends + 1 + text.tagged


def _is_table(text: CfnText, bodies: np.ndarray) -> np.ndarray:
    """A table goes on with its costs, a default cost, or only the name of another. Other functions have a type."""
    text.require(bodies, ~text.closes[bodies], "the function's costs or type")
    if text.tagged:
        return text.word_numbers[bodies - 1] != text.code("type")
    return text.opens[bodies] | ~np.isnan(text.values[bodies]) | text.closes[bodies + 1]


def _listings(text: CfnText, heads: np.ndarray, arity: np.ndarray, bodies: np.ndarray) -> Listings:
    is_dense = text.opens[bodies]
    is_sparse = ~is_dense & ~text.closes[bodies + 1]
    values = np.where(is_sparse, bodies + 1 + text.tagged, bodies)  # of the field 'costs'
    if text.tagged:
        is_default = text.word_numbers[bodies - 1] == text.code("defaultcost")
        text.require(bodies - 1, is_default | ~is_sparse, "'defaultcost', 'costs' or 'type'")
        text.require(values - 1, text.word_numbers[values - 1] == text.code("costs"), "the field 'costs'")
    owns = is_dense | is_sparse
    text.require(values, text.opens[values] | ~owns, "the bracket that opens the costs")
    ends = np.where(owns, text.closing[values], values)
    text.require(ends + 1, ends + 1 == text.closing[heads], "the bracket that closes the function")
    counts, extra = np.divmod(ends - values - 1, np.where(is_sparse, arity + 1, 1))
    for head in heads[extra > 0][:1]:
        raise FormatError(
            f"{text.where(head)}: each tuple of this function needs a value for each variable, and a cost."
        )

    # The name of a shared table is that of the next function which is called so.
    owner, base = np.arange(len(heads)), len(heads)
    if not owns.all():
        keys = np.append(np.sort((text.word_numbers[heads - 1] * base + owner)[owns]), -1)
        wanted = text.word_numbers[values[~owns]]
        names, owner[~owns] = np.divmod(keys[keys[:-1].searchsorted(wanted * base + owner[~owns])], base)
        text.require(
            values[~owns], (names == wanted) & (wanted >= 0), "costs, or the name of a later function with costs"
        )
    return Listings(heads, arity, owner, np.where(is_sparse, bodies, DENSE), values + 1, counts)
