"""Which rows are in which cluster, as an imputer sees them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.data.design import sum_by


@dataclass(frozen=True, eq=False)
class Clusters:
    """The clusters of an `ImputationData`. Its rows are in any order.

    Attributes
    ----------
    of_row : ndarray
        Each row's cluster, numbered from 0 in order of first appearance.
    own : ndarray
        By column, whether it is a cluster's own. Such a column has one value in each cluster, and
        is missing only in whole clusters.
    n_fitted : int
        How many clusters, from the first, have fitted rows. The rest have only new rows.

    Examples
    --------
    >>> clusters = Clusters.of(np.array([7, 3, 7]), own=np.array([False]), n_rows=3)
    >>> clusters.means(np.array([[1.0], [5.0], [2.0]])).tolist()
    [[1.5], [5.0]]
    """

    of_row: Ints
    own: Bools
    n_fitted: int

    @classmethod
    def of(cls, labels: Ints, own: Bools, n_rows: int) -> "Clusters":
        """From any number for each row's cluster. The first `n_rows` are fitted."""
        of_row = pd.factorize(labels)[0]
        return cls(of_row, own, int(of_row[:n_rows].max(initial=-1)) + 1)

    @cached_property
    def first(self) -> Ints:
        """Each cluster's first row."""
        return np.unique(self.of_row, return_index=True)[1]

    @cached_property
    def sizes(self) -> Ints:
        """How many rows each cluster has."""
        return np.bincount(self.of_row)

    def totals(self, values: Floats) -> Floats:
        """Each cluster's sum of `values`, which has a row for each row."""
        return sum_by(self.of_row, values, len(self.sizes))

    def means(self, values: Floats) -> Floats:
        """Clusters × columns, from rows × columns."""
        return self.totals(values) / self.sizes[:, None]

    def leaders(self, rows: Ints, preferred: Bools | None = None) -> Ints:
        """For each of `rows`, where its cluster's first is among them, `preferred` ones first."""
        places = np.arange(len(rows)) if preferred is None else (~preferred).argsort(kind="stable")
        leader = np.zeros(len(self.sizes), np.int64)
        clusters, first = np.unique(self.of_row[rows[places]], return_index=True)
        leader[clusters] = places[first]
        return leader[self.of_row[rows]]
