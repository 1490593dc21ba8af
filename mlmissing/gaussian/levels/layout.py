"""Clustered rows as the conditional pass reads them, and the pass's sums by cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.compiled import kernel
from mlmissing.data.design import sum_by
from mlmissing.gaussian.conditional import describe_holes
from mlmissing.gaussian.layout import Rows, Runs
from mlmissing.gaussian.normal import Normal
from mlmissing.gaussian.simd import LANES, get, put, repeat
from mlmissing.gaussian.sweep import Extras
from mlmissing.parallel import share_out

NUMBERS_IN_A_BATCH = 100_000
NO_NOISE = np.empty(0)


class Totals(NamedTuple):
    """What the pass says about each cluster, if its effect were zero."""

    within: Normal
    holes: Extras
    residuals: Floats
    """Σ r: the total of its rows' residuals, with each hole at its conditional mean."""
    spread: Floats
    """The covariance of that total, nΣ_W − Σ C."""


class Completed(NamedTuple):
    """The holes' `fills`, and with those, the clusters' `totals` and the weighted `products`."""

    fills: Floats
    totals: Floats
    products: Floats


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
        """The clusters, in parts for threads to take, each of which fits the processor's cache."""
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

    def total(self, statistic: Callable[[int], Sequence[Any]]) -> list[Any]:
        """Add up each part of `statistic(a batch's number)`, in one order on any threads."""
        parts: list[Sequence[Any]] = [()] * len(self.batches)

        def work(number: int) -> None:
            parts[number] = statistic(number)

        share_out(work, len(parts))
        return [sum(rest, first) for first, *rest in zip(*parts, strict=True)]

    def divide(self, per_cluster: int, per_row: int) -> Iterator["Batch"]:
        """Batches of whole clusters, for work that holds this many numbers for each."""
        order = self.clusters.argsort(kind="stable")
        if self.weights is not None:
            order = order[self.weights[order] > 0]
        edges = np.append(np.flatnonzero(np.diff(self.clusters[order], prepend=-1)), len(order))
        before = np.arange(len(edges)) * per_cluster + edges * per_row
        shares = before[:-1] * math.ceil(before[-1] / NUMBERS_IN_A_BATCH) // before[-1]
        firsts = np.unique(shares, return_index=True)[1]
        for first, stop in pairwise([*firsts, len(shares)]):
            yield Batch(self, order[edges[first] : edges[stop]], np.diff(edges[first : stop + 1]))


class Batch:
    """Some whole clusters. Arrays by row follow the order in which `rows` stores them.

    Parameters
    ----------
    whole : ClusteredRows
        It makes its own batches.
    members, sizes : ndarray
        The rows of `whole`, cluster after cluster, and how many each cluster has.
    """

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
        observed = self.rows.runs.values[:, : len(self.varying)]
        self.observed_totals = sum_by(self.of_row, observed, len(sizes))
        self.observed_products = (observed.T * self.weights[self.of_row]) @ observed

    def sweep(self, within: Normal) -> Totals:
        """One pass over the rows, as if they were independent draws from `within`."""
        runs, totals = self.rows.runs, self.observed_totals - np.outer(self.sizes, within.mean)
        holes = describe_holes(runs, within)
        spread = np.einsum("j,ab->jab", 1.0 * self.sizes, within.cov)
        add_holes(runs, self.of_row, holes, totals, spread)
        return Totals(within, holes, totals, spread)

    def complete(self, totals: Totals, shifts: Floats, noise: Floats = NO_NOISE) -> Completed:
        """Fill the holes when each cluster adds its shift to the mean that the pass had.

        They get their conditional means, or with one `noise` for each, a draw.
        """
        runs, r, pulls = self.rows.runs, shifts.shape[1], shifts @ totals.within.precision
        half = np.zeros((r, runs.values.shape[1]))
        found = Completed(np.empty(len(totals.holes.fills)), self.observed_totals.copy(), half)
        _complete(runs, self.of_row, self.weights, totals.holes, pulls, noise, found)
        return Completed(*found[:2], self.observed_products + half[:, :r] + half[:, :r].T)

    def filled(self, fills: Floats) -> Floats:
        """The rows, with these values in their holes."""
        values = self.rows.runs.values[:, : len(self.varying)].copy()
        values[self.rows.cells] = fills
        return values


@kernel
def add_holes(runs: Runs, of_row: Ints, holes: Extras, totals: Floats, spread: Floats) -> None:
    """Add each row's fills to its cluster's `totals`, and take its C from the `spread`."""
    r, listed, cell = totals.shape[1], 0, 0
    flat = spread.reshape(len(spread), r * r)
    cov, places = np.zeros(r * r), np.zeros(r * r, np.uint32)
    for run in range(len(runs.n_holes)):
        k, columns = runs.n_holes[run], runs.columns[run]
        for a in range(k):
            for b in range(a + 1):
                cov[a * k + b] = cov[b * k + a] = holes.covariances[listed]
                places[a * k + b] = columns[a] * r + columns[b]
                places[b * k + a] = columns[b] * r + columns[a]
                listed += 1
        for row in range(runs.first_row[run], runs.first_row[run + 1]):
            cluster = np.uint64(of_row[np.uint64(row)])
            for a in range(k):
                totals[cluster, columns[a]] += holes.fills[np.uint64(cell + a)]
            for t in range(k * k):
                flat[cluster, places[t]] -= cov[t]
            cell += k


@kernel
def _complete(
    runs: Runs,
    of_row: Ints,
    weights: Floats,
    holes: Extras,
    pulls: Floats,
    noise: Floats,
    out: Completed,
) -> None:
    """A shift b moves a row's holes by CKb, so the pass need not be run again. `pulls` are Kb.

    `out.products` gets half of what the holes add to the cross-products.
    """
    (fills, totals, half), width, listed, cell = out, runs.values.shape[1], 0, 0
    cov, root, moves = np.zeros((width, width)), np.zeros((width, width)), np.zeros((1, width))
    among = np.zeros((width, width))  # Apart from `half`, as single stores would stall its loads.
    for run in range(len(runs.n_holes)):
        k, columns = runs.n_holes[run], runs.columns[run]
        for a in range(k):  # C = R′R, with R upper triangular.
            for b in range(a + 1):
                rest = cov[a, b] = cov[b, a] = holes.covariances[listed]
                listed += 1
                for t in range(b):
                    rest -= root[t, a] * root[t, b]
                root[b, a] = rest / root[b, b] if b < a else math.sqrt(rest)
        for row in range(runs.first_row[run], runs.first_row[run + 1]):
            cluster = np.uint64(of_row[np.uint64(row)])
            for j in range(0, k, LANES):
                move = repeat(0.0)
                for b in range(k):
                    move = move + get(cov, b, j) * repeat(pulls[cluster, columns[b]])
                    if len(noise):
                        move = move + get(root, b, j) * repeat(noise[np.uint64(cell + b)])
                put(moves, 0, j, move)
            for a in range(k):
                hole, place = columns[a], np.uint64(cell + a)
                fills[place] = moves[0, a] = holes.fills[place] + moves[0, a]
                totals[cluster, hole] += moves[0, a]
                fill = weights[cluster] * moves[0, a]
                for j in range(0, width, LANES):
                    put(half, hole, j, get(half, hole, j) + repeat(fill) * get(runs.values, row, j))
                for b in range(a):
                    among[hole, columns[b]] += fill * moves[0, b]
                among[hole, hole] += fill * moves[0, a] / 2
            cell += k
    for a in range(len(half)):
        for b in range(a + 1):
            half[a, b] += among[a, b]
