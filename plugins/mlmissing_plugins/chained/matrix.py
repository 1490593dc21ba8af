"""The terms' values in every row, and their cross-products, kept up to date as holes are redrawn.

A regression on the rows that observe its column is then those cross-products less the other
rows', which costs little when holes are few.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlmissing.plugin import Draft, Floats, Ints, kernel, subkernel
from mlmissing_plugins.chained.terms import HINGE, LEVEL, LOGARITHM, MEAN, PRODUCT, Terms

Singles = NDArray[np.float32]
BLOCK = 256
FURTHEST_FACTOR = 2.5
"""In SDs. A product's factors are clipped here, so that it is not followed beyond the data."""


class Layout(NamedTuple):
    """The terms that are in use, as arrays for the kernels. They are numbered afresh, by place."""

    place: dict[int, int]
    shapes: Ints
    """Places × (shape, first factor, second factor)."""
    constants: Floats
    """Places × (knot, edge, center, scale, and a hinge's line)."""
    of_column: list[Ints]
    """The places that change with each column: its own terms, then their products."""
    mean_of: Ints
    """The place of each term's mean in a cluster, or 0. Those places are the last."""

    @classmethod
    def of(cls, terms: Terms, wanted: Iterable[int]) -> "Layout":
        factors = [k for t in wanted for k in (t, terms.all[t].first, terms.all[t].second)]
        order = sorted({0, *factors}, key=lambda t: (terms.all[t].shape == MEAN, t))
        place = {t: k for k, t in enumerate(order)}
        used = [terms.all[t] for t in place]
        shapes = np.array([(term.shape, place[term.first], place[term.second]) for term in used])
        constants = np.array([(t.knot, t.edge, t.center, t.scale, *t.line) for t in used])
        of_column: list[list[int]] = [[] for _ in terms.of_column]
        for t in list(place)[1:]:
            for c in terms.columns(t) if terms.all[t].shape != MEAN else ():
                of_column[c].append(place[t])
        mean_of = np.array([place.get(terms.means.get(t, 0), 0) for t in place])
        return cls(
            place, shapes, constants, [np.array(own, np.int64) for own in of_column], mean_of
        )

    def places(self, terms: Iterable[int]) -> Ints:
        return np.array([self.place[t] for t in terms], np.int64)


class Matrix:
    """`values` is terms × rows. `products` are summed over the fitted rows."""

    def __init__(self, layout: Layout, draft: Draft, *, with_products: bool = True) -> None:
        data, self.layout, self.n_fitted = draft.data, layout, draft.data.n_fitted
        self.values: Singles = np.zeros((len(layout.place), len(data.values)), np.float32)
        self.values[0], self.products, rows = 1, np.empty((0, 0)), np.arange(len(data.values))
        for c, places in enumerate(layout.of_column):
            if len(places):
                numbers = data.numbers[:, c].copy()
                # A question that was not asked is at its mean.
                numbers[data.missing[c]] = np.where(data.skipped(c), np.nan, draft.cells[c])
                self.put(c, rows, numbers)
        if with_products:
            summed = np.flatnonzero(layout.shapes[:, 0] != MEAN)
            self.products = cross_products(self.values, summed, rows[: self.n_fitted], np.empty(0))

    def put(self, c: int, rows: Ints, numbers: Floats) -> tuple[float, float]:
        """Give a column new model numbers in these rows, and return their mean and variance."""
        return self._put(self.layout.of_column[c], self.products, rows, numbers)

    def _put(
        self, places: Ints, products: Floats, rows: Ints, numbers: Floats
    ) -> tuple[float, float]:
        shapes, constants = self.layout.shapes, self.layout.constants
        return _put(self.values, products, self.n_fitted, shapes, constants, places, rows, numbers)


@kernel
def cross_products(values: Singles, terms: Ints, rows: Ints, root_weights: Floats) -> Floats:
    """Summed over these rows, which are weighted unless `root_weights` is empty."""
    total = np.zeros((len(terms), len(terms)))
    for start in range(0, len(rows), BLOCK):
        block = np.empty((len(terms), min(BLOCK, len(rows) - start)))
        for j in range(len(terms)):
            own = values[terms[j]]
            for i in range(block.shape[1]):
                block[j, i] = own[np.uint64(rows[np.uint64(start + i)])]
            for i in range(block.shape[1] if len(root_weights) else 0):
                block[j, i] *= root_weights[start + i]
        part = np.dot(block, block.T, np.empty(total.shape))
        for j in range(len(terms)):
            for k in range(len(terms)):
                total[j, k] += part[j, k]
    return total


@kernel
def predict(values: Singles, terms: Ints, slopes: Floats, rows: Ints) -> Floats:
    """The linear predictor in these rows. For many rows it is quicker to compute all and choose."""
    predicted, n = np.zeros(len(rows)), values.shape[1]
    if 6 * len(rows) < n:
        for j in range(len(terms)):
            own, slope = values[terms[j]], slopes[j]
            for i in range(len(rows)):
                predicted[i] += slope * own[np.uint64(rows[i])]
        return predicted
    every = np.zeros(n, np.float32)
    for j in range(len(terms)):
        own, slope = values[terms[j]], np.float32(slopes[j])
        for i in range(n):
            every[i] += slope * own[i]
    for i in range(len(rows)):
        predicted[i] = every[np.uint64(rows[i])]
    return predicted


@kernel
def _put(
    values: Singles,
    products: Floats,
    n_fitted: int,
    shapes: Ints,
    constants: Floats,
    places: Ints,
    rows: Ints,
    numbers: Floats,
) -> tuple[float, float]:
    """A term that moves by δ adds δ′x to its cross-product with each other term x."""
    for start in range(0, len(rows), BLOCK):
        size = min(BLOCK, len(rows) - start)
        changes, gathered = np.zeros((len(places), size)), np.empty(size)
        for k in range(len(places)):
            own = values[places[k]]
            for i in range(size):
                row = rows[start + i]
                new = np.float32(
                    _value(values, shapes, constants, places[k], row, numbers[start + i])
                )
                changes[k, i] = (np.float64(new) - own[row]) * (row < n_fitted)
                own[row] = new
        for j in range(len(products)):
            own = values[j]
            for i in range(size):
                gathered[i] = own[np.uint64(rows[np.uint64(start + i)])]
            for k in range(len(places)):
                total = 0.0
                for i in range(size):
                    total += changes[k, i] * gathered[i]
                products[places[k], j] += total
                products[j, places[k]] += total
        for j in range(len(places) if len(products) else 0):  # Both new values were used above.
            for k in range(len(places)):
                total = 0.0
                for i in range(size):
                    total += changes[j, i] * changes[k, i]
                products[places[j], places[k]] -= total
    mean = variance = 0.0
    for i in range(len(numbers)):
        mean += (numbers[i] - numbers[0]) / len(numbers)
    for i in range(len(numbers)):
        variance += (numbers[i] - numbers[0] - mean) ** 2 / len(numbers)
    return mean + numbers[0] if len(numbers) else 0.0, variance


@subkernel
def _value(values: Singles, shapes: Ints, constants: Floats, t: int, row: int, x: float) -> float:
    shape, knot, edge = shapes[t, 0], constants[t, 0], constants[t, 1]
    if shape == PRODUCT:
        first = min(max(values[shapes[t, 1], row], -FURTHEST_FACTOR), FURTHEST_FACTOR)
        return float(first * min(max(values[shapes[t, 2], row], -FURTHEST_FACTOR), FURTHEST_FACTOR))
    if np.isnan(x):
        return 0.0
    if shape == LEVEL:
        x = 1.0 * (x == knot)
    elif shape == LOGARITHM:
        x = np.log(max(x, edge) - knot) if knot < edge else -np.log(knot - min(x, edge))
    elif shape == HINGE:
        inside = min(max(x, constants[t, 4]), constants[t, 5])
        x = max(inside - knot, 0.0) + constants[t, 6] * (x - inside)
    return float((x - constants[t, 2]) / constants[t, 3])
