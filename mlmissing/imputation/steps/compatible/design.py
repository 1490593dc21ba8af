"""The analysis model's design matrix in one draft, kept up to date as holes are drawn again."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.imputation.steps.compatible.columns import Columns, ModelOf
from mlmissing.imputation.terms import FormulaTerms, Product


class Block(NamedTuple):
    """One term: the columns that it is made of, its standardised variables, and their places."""

    columns: set[int]
    variables: Callable[[ModelOf], Floats]
    places: slice


class Design:
    """`x` has ones, each predictor as the method sees it, the other terms, and the random ones.

    It spans more than the analysis will, which is seldom exactly true: a cut-point's column is
    there too, and a skewed predictor's normal scores.
    """

    def __init__(self, columns: Columns, terms: FormulaTerms) -> None:
        self.columns, self.terms = columns, terms
        self.blocks: list[Block] = []
        self._parts = [np.ones((len(columns.data.values), 1))]
        for c in columns.predictors:
            self._add({c}, partial(self._plain, c))
        for product in terms.products:
            self._add_product(product)
        first_random = self._width
        for product in terms.random:
            self._add_product(product)
        self.x = np.asfortranarray(np.hstack(self._parts))
        self.random = [0, *range(first_random, self._width)]
        """The places of the variables whose slopes differ between clusters."""

    def using(self, moved: Collection[int]) -> Iterator[Block]:
        return (block for block in self.blocks if not block.columns.isdisjoint(moved))

    def free_of(self, moved: Collection[int]) -> Bools:
        """Which variables these columns have no part in."""
        kept = np.ones(self.x.shape[1], np.bool_)
        for block in self.using(moved):
            kept[block.places] = False
        return kept

    def without(self, moved: Collection[int]) -> Floats:
        """Those variables, less the ones."""
        return self.x[:, 1:][:, self.free_of(moved)[1:]]

    def times(self, slopes: Floats, moved: Mapping[int, Floats], rows: Ints) -> Floats:
        """`x @ slopes` in these rows, for each candidate of the `moved` columns."""
        x, model_of = self.x[rows], self.columns.model_of(rows, moved)
        product = x @ slopes
        with np.errstate(all="ignore"):
            for block in self.using(moved):
                change = block.variables(model_of) - x[:, block.places]
                product = product + np.tensordot(change, slopes[block.places], 1)
        return product

    def update(self, moved: Collection[int], rows: Ints) -> None:
        for block in self.using(moved):
            self.x[rows, block.places] = _finite(block.variables(self.columns.model_of(rows)))

    def _plain(self, c: int, model_of: ModelOf) -> Floats:
        return self.columns.variables(c, model_of(c))

    def _add_product(self, product: Product) -> None:
        columns, numbers_of = self.columns, self.columns.numbers_of
        fitted = columns.model_of(columns.analysed_rows)
        coded = self.terms.coded(product, numbers_of(fitted))
        values = np.ma.masked_invalid(coded(numbers_of(fitted)))
        centre, sd = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
        unit = np.where(sd > 1e-12 * np.abs(centre), sd, np.inf)
        used = {columns.data.position[name] for factor in product for name in factor.columns}
        self._add(used, lambda model_of: (coded(numbers_of(model_of)) - centre) / unit)

    def _add(self, used: set[int], variables: Callable[[ModelOf], Floats]) -> None:
        start = self._width
        self._parts.append(_finite(variables(self.columns.model_of(slice(None)))))
        self.blocks.append(Block(used, variables, slice(start, self._width)))

    @property
    def _width(self) -> int:
        return sum(part.shape[1] for part in self._parts)


def _finite(values: Floats) -> Floats:
    """A term that has no value, as the logarithm of a negative draw, stands at its mean."""
    return np.where(np.isfinite(values), values, 0.0)
