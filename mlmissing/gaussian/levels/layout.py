"""Clustered rows as the conditional pass reads them, and the pass's sums by cluster."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.compiled import kernel
from mlmissing.gaussian.conditional import describe_holes
from mlmissing.gaussian.layout import Rows, Runs
from mlmissing.gaussian.normal import Normal
from mlmissing.gaussian.simd import LANES, get, put
from mlmissing.gaussian.sweep import NO_EXTRAS, Extras

NUMBERS_IN_A_BATCH = 250_000


class Totals(NamedTuple):
    """What the pass says about each cluster, if its effect were zero."""

    holes: Extras
    completed: Floats
    """The total of its rows, with each hole at its conditional mean."""
    hole_cov: Floats
    """The sum of its rows' conditional covariances, Σ C."""


@dataclass(frozen=True)
class ClusteredRows:
    """Standardised rows in any order, with the number of each one's cluster.

    Parameters
    ----------
    values : ndarray
        Rows × variables, with NaN at the holes.
    clusters : ndarray
        Each row's cluster.
    is_own : ndarray
        For each variable, whether it has one value in a cluster. Any row may observe that value.
    weights : ndarray, optional
        Each row's weight, which is the same throughout a cluster.
    """

    values: Floats
    clusters: Ints
    is_own: Bools
    weights: Floats | None = None

    @cached_property
    def varying(self) -> Ints:
        """The variables that vary within clusters, which are those that the pass sees."""
        return np.flatnonzero(~self.is_own)

    @cached_property
    def batches(self) -> list["Batch"]:
        """The clusters, in parts that keep a pass's working arrays in the processor's cache."""
        p = len(self.is_own)
        return list(self.divide(p * p, p))

    @cached_property
    def sizes(self) -> Ints:
        """How many rows each cluster has."""
        return np.concatenate([batch.sizes for batch in self.batches])

    @cached_property
    def n_observing(self) -> Ints:
        """How many clusters observe each variable."""
        counts: Ints = np.sum([batch.seen.sum(axis=0) for batch in self.batches], axis=0)
        return counts

    @cached_property
    def counts(self) -> tuple[float, float]:
        """The total weight of the rows, and of the clusters."""
        weights = np.concatenate([batch.weights for batch in self.batches])
        return float(weights @ self.sizes), float(weights.sum())

    def divide(self, per_cluster: int, per_row: int) -> Iterator["Batch"]:
        """Batches of whole clusters, for work that holds this many numbers for each."""
        order = self.clusters.argsort(kind="stable")
        if self.weights is not None:
            order = order[self.weights[order] > 0]
        edges = np.append(np.flatnonzero(np.diff(self.clusters[order], prepend=-1)), len(order))
        before = np.arange(len(edges)) * per_cluster + edges * per_row
        shares = before[:-1] // -(-before[-1] // -(-before[-1] // NUMBERS_IN_A_BATCH))
        firsts = np.unique(shares, return_index=True)[1]
        for first, stop in pairwise([*firsts, len(shares)]):
            yield Batch(self, order[edges[first] : edges[stop]], np.diff(edges[first : stop + 1]))


class Batch:
    """Some whole clusters. Arrays by row follow the order in which `rows` stores them."""

    def __init__(self, whole: ClusteredRows, members: Ints, sizes: Ints) -> None:
        values, firsts = whole.values[members], sizes.cumsum() - sizes
        self.sizes, self.varying = sizes, whole.varying
        self.labels = whole.clusters[members[firsts]]
        weights = whole.weights
        self.weights = np.ones(len(sizes)) if weights is None else weights[members[firsts]]
        self.rows = Rows.each(values.take(self.varying, axis=1))
        self.members = members[self.rows.source]
        self.of_row = np.repeat(np.arange(len(sizes)), sizes)[self.rows.source]
        largest = np.fmax.reduceat(values, firsts)
        self.seen: Bools = ~np.isnan(largest)
        """Clusters × variables: whether any of the cluster's rows observes the variable."""
        self.known: Bools = self.seen & whole.is_own
        self.own_values: Floats = np.where(self.known, largest, 0.0)
        self.observed_totals = self.total(self.rows.runs.values)[:, : len(self.varying)].copy()

    def total(self, by_row: Floats) -> Floats:
        """Each cluster's sum of its rows."""
        sums: Floats = self._membership @ by_row
        return sums

    def sweep(self, within: Normal) -> Totals:
        """One pass over the rows, as if they were independent draws from `within`."""
        runs, totals = self.rows.runs, self.observed_totals.copy()
        holes, hole_cov = describe_holes(runs, within), np.zeros((len(totals), *within.cov.shape))
        add_holes(runs, self.of_row, holes, totals, hole_cov)
        return Totals(holes, totals, hole_cov)

    def residuals(self, within: Normal, means: Floats, noise: Floats = NO_EXTRAS.noise) -> Floats:
        """Each row less its cluster's mean, with the holes filled from `within`.

        They get their conditional means, or with one `noise` for each, a draw.
        """
        runs = self.rows.runs
        shifts = np.zeros((len(means), runs.values.shape[1]))
        shifts[:, : means.shape[1]] = means
        values = np.empty_like(runs.values)
        _shift(runs, self.of_row, shifts, values)
        fills = describe_holes(runs._replace(values=values), within, noise).fills
        values.ravel()[self._cells] = fills
        return values[:, : means.shape[1]]

    @cached_property
    def _cells(self) -> Ints:
        row, column = self.rows.cells
        return row * self.rows.runs.values.shape[1] + column

    @cached_property
    def _membership(self) -> Any:
        from scipy.sparse import csc_array

        n = len(self.of_row)
        return csc_array((np.ones(n), self.of_row, np.arange(n + 1)), (len(self.sizes), n))


@kernel
def add_holes(runs: Runs, of_row: Ints, holes: Extras, totals: Floats, hole_cov: Floats) -> None:
    """Add each row's fills, and its C, to those of its cluster."""
    listed = cell = 0
    for run in range(len(runs.n_holes)):
        k, columns = runs.n_holes[run], runs.columns[run]
        for row in range(runs.first_row[run], runs.first_row[run + 1]):
            cluster, place = np.uint64(of_row[row]), np.uint64(listed)
            for a in range(k):
                totals[cluster, columns[a]] += holes.fills[np.uint64(cell + a)]
                for b in range(a + 1):
                    entry = hole_cov[cluster, columns[a], columns[b]] + holes.covariances[place]
                    hole_cov[cluster, columns[a], columns[b]] = entry
                    hole_cov[cluster, columns[b], columns[a]] = entry
                    place += np.uint64(1)
            cell += k
        listed += k * (k + 1) // 2


@kernel
def _shift(runs: Runs, of_row: Ints, shifts: Floats, out: Floats) -> None:
    """Subtract each cluster's shift from its rows, and keep zeros in their holes."""
    for run in range(len(runs.n_holes)):
        for row in range(runs.first_row[run], runs.first_row[run + 1]):
            for j in range(0, out.shape[1], LANES):
                put(out, row, j, get(runs.values, row, j) - get(shifts, of_row[row], j))
            for a in range(runs.n_holes[run]):
                out[np.uint64(row), runs.columns[run, a]] = 0.0
