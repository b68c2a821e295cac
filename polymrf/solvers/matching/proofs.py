"""The steps of the checker's rule `match`, and the tree of cases that holds them."""

import numpy as np
from numpy.typing import ArrayLike

from polymrf.arrays import ranges
from polymrf.evidence.steps import Deferred, Step, Steps, step
from polymrf.solvers.matching.problem import BACK, OTHER
from polymrf.solvers.matching.stars import CHARGED, COLUMN, LINK, MOVED, SIZE, VARIABLE, Stars, lane_start
from polymrf.solvers.matching.vectors import WIDTH

_NONE = np.zeros(0, np.int8)


def price_step(number: int, price: np.ndarray) -> Step:
    """Return the step that bounds by the labels' own costs and these prices alone."""
    return step("match", number, 1.0, _NONE, _NONE, _NONE, _NONE, price, _NONE)


def match_step(number: int, stars: Stars, grid: float, price: np.ndarray, dropped: ArrayLike = ()) -> Step:
    """Return the step for the stars' present multipliers, which are multiples of `grid`."""
    places, size = stars.places[:-1], stars.places[:-1, SIZE]
    degree, height = np.diff(stars.places[:, LINK]), np.diff(stars.places[:, COLUMN])
    star = np.arange(len(places)).repeat(degree)
    forward = np.flatnonzero(star < stars.links[:, OTHER])
    link = np.column_stack([forward, stars.links[forward, BACK]]).ravel()
    star = star[link]
    moved = _by_label(stars.moved, places[star, MOVED] + (link - places[star, LINK]) * WIDTH, size[star], degree[star])
    star, column = np.arange(len(places)).repeat(height - 1), ranges(np.ones_like(height), height - 1)
    charged = _by_label(stars.charged, places[star, CHARGED] + column * WIDTH, size[star], height[star])
    columns = (
        places[star, VARIABLE].astype(np.int32),
        stars.column_value[places[star, COLUMN] + column].astype(np.int32),
    )
    return step("match", number, grid, _small(moved / grid), *columns, _small(charged / grid), price.copy(), dropped)


def _by_label(numbers: np.ndarray, start: np.ndarray, size: np.ndarray, height: np.ndarray) -> np.ndarray:
    return numbers[lane_start(start.repeat(size), ranges(np.zeros_like(size), size), height.repeat(size))]


def _small(whole: np.ndarray) -> np.ndarray:
    largest = np.abs(whole).max(initial=0.0)
    return whole.astype(np.int16 if largest < 2**15 else np.int32 if largest < 2**31 else float)


class Cases(Deferred):
    """The labellings that take each of these labels in turn, and then the rest. Each has one of the proofs."""

    def __init__(self, n_labels: int, labels: np.ndarray, proofs: list[Steps]) -> None:
        self._n_labels, self._labels, self._proofs = n_labels, labels, proofs

    def steps(self) -> Steps:
        splits = (step("exclude", np.arange(self._n_labels) == label) for label in self._labels)
        return [*zip(splits, self._proofs, strict=False), self._proofs[-1]]
