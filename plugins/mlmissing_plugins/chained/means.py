"""Each term's mean in each cluster, kept up to date as holes are redrawn."""

from typing import NamedTuple

import numpy as np

from mlmissing.plugin import Bools, Draft, Floats, ImputationData, Ints, kernel
from mlmissing_plugins.chained.matrix import Layout, Matrix, Singles
from mlmissing_plugins.chained.terms import PRODUCT


class Members(NamedTuple):
    """The rows that speak for each cluster: its fitted ones, or in a new cluster, all of them.

    New rows therefore change nothing that was learnt about an old cluster.
    """

    of_row: Ints
    is_member: Bools
    sizes: Ints
    """How many members each cluster has."""
    order: Ints
    starts: Ints
    """The rows by cluster, members first, and where each cluster's begin among them."""
    n_fitted: int
    """How many of the clusters are old."""

    @classmethod
    def of(cls, data: ImputationData) -> "Members":
        assert data.clusters
        of_row, n_fitted = data.clusters.of_row, data.clusters.n_fitted
        is_member = (np.arange(len(of_row)) < data.n_fitted) | (of_row >= n_fitted)
        order, starts = of_row.argsort(kind="stable"), np.append(0, data.clusters.sizes.cumsum())
        return cls(of_row, is_member, np.bincount(of_row[is_member]), order, starts, n_fitted)


class ClusteredMatrix(Matrix):
    """`means` is terms × clusters. Only terms that vary within them keep their cross-products."""

    def __init__(self, layout: Layout, draft: Draft, *, with_products: bool = True) -> None:
        self.members, self.is_own = draft.data.remember(Members.of), draft.data.is_own
        self.means = np.ones((len(layout.place), len(self.members.sizes)))
        super().__init__(layout, draft, with_products=with_products)

    def put(self, c: int, rows: Ints, numbers: Floats) -> tuple[float, float]:
        layout, members, places = self.layout, self.members, self.layout.of_column[c]
        if self.is_own(c):
            is_product = layout.shapes[places, 0] == PRODUCT
            self._put(places[~is_product], self.products[:0], rows, numbers)
            places = places[is_product]
        moments = self._put(
            places, self.products if len(places) else self.products[:0], rows, numbers
        )
        _average(
            self.values,
            self.means,
            layout.of_column[c],
            layout.mean_of,
            layout.constants,
            members.of_row,
            members.order,
            members.starts,
            members.sizes,
            rows,
        )
        return moments


def matrix_of(layout: Layout, draft: Draft, *, with_products: bool = True) -> Matrix:
    kind = ClusteredMatrix if draft.data.clusters else Matrix
    return kind(layout, draft, with_products=with_products)


@kernel
def _average(
    values: Singles,
    means: Floats,
    places: Ints,
    mean_of: Ints,
    constants: Floats,
    of_row: Ints,
    order: Ints,
    starts: Ints,
    sizes: Ints,
    rows: Ints,
) -> None:
    """Average these terms afresh in the clusters of `rows`, and update the terms that are means."""
    is_changed = np.zeros(len(sizes), np.bool_)
    for i in range(len(rows)):
        is_changed[of_row[rows[i]]] = True
    for k in range(len(places)):
        own, t = values[places[k]], mean_of[places[k]]
        for j in range(len(sizes)):
            if not is_changed[j]:
                continue
            total = 0.0
            for i in range(starts[j], starts[j] + sizes[j]):
                total += own[np.uint64(order[np.uint64(i)])]
            means[places[k], j] = total / sizes[j]
            if t:
                means[t, j] = (total / sizes[j] - constants[t, 2]) / constants[t, 3]
                mean, spread = np.float32(means[t, j]), values[t]
                for i in range(starts[j], starts[j + 1]):
                    spread[np.uint64(order[np.uint64(i)])] = mean
