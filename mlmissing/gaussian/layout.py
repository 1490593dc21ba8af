"""The data as the conditional pass reads it.

Each row is stored as √w · [x, 1], with zeros in its holes. Rows that share a pattern form a
*run*, and runs are sorted by their number of holes so that neighbours can be factorised side by
side. A pattern with more rows than columns collapses to the triangular factor of its
cross-products: those few pseudo-rows give the same normal likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints, read_only
from mlmissing.compiled import kernel, short_loops, subkernel
from mlmissing.gaussian.normal import cholesky
from mlmissing.gaussian.simd import aligned_zeros, padded
from mlmissing.parallel import share_range
from mlmissing.patterns.grouping import Patterns, group_rows

T = TypeVar("T")
K = TypeVar("K")
LONGEST_RUN = 32
"""Uncollapsed patterns are cut into runs this long, so that they too fill lanes and threads."""


class Runs(NamedTuple):
    """The arrays that kernels read. All but `values` have one entry per run."""

    values: Floats
    columns: Ints
    """The run's missing columns, then its observed ones."""
    n_holes: Ints
    n_rows: Ints
    weight: Floats
    """How many of the user's rows the run stands for."""
    first_row: Ints
    """Where its rows start in `values`, and one last entry for the end. A collapsed run leaves
    a row of zeros after its `n_rows` for each hole: room for the noise of a random draw."""
    first_cell: Ints
    """Where its holes start when all holes are listed row by row, and the end."""

    def between(self, start: int, stop: int) -> "Runs":
        """Some of the runs, as if they were all."""
        first_row, first_cell = self.first_row[start : stop + 1], self.first_cell[start : stop + 1]
        return Runs(
            self.values[first_row[0] : first_row[-1]],
            self.columns[start:stop],
            self.n_holes[start:stop],
            self.n_rows[start:stop],
            self.weight[start:stop],
            first_row - first_row[0],
            first_cell - first_cell[0],
        )


class Passes(Protocol):
    """What EM needs of rows. `Rows` has it, and so do rows that stay in their partitions."""

    @property
    def n_columns(self) -> int: ...

    @property
    def nobs(self) -> float: ...

    @property
    def start_products(self) -> Floats: ...

    def observing(self, columns: list[int]) -> float: ...

    def total(self, statistic: "Callable[[Rows], T]") -> T: ...


@dataclass(frozen=True)
class Rows:
    """Standardised data, laid out once for any number of passes."""

    runs: Runs
    source: Ints
    """The row of the input behind each stored row. It has no meaning in a collapsed run."""
    _remembered: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def collapsed(
        cls, values: Floats, patterns: Patterns | None = None, weights: Floats | None = None
    ) -> "Rows":
        """The shortest layout with the likelihood of `values`, whose holes are NaN.

        `weights` count each row that many times. Rows with nothing observed are left out.
        """
        patterns = patterns or group_rows(np.isnan(values))
        p, of_row, n_holes = values.shape[1], patterns.of_row, patterns.n_holes
        if weights is None:
            counts, weight, weights = patterns.counts, patterns.counts, np.empty(0)
        else:
            weight = np.bincount(of_row, weights)
            counts = np.bincount(of_row, weights > 0).astype(np.int64)
        kept = (counts * (p - n_holes)).nonzero()[0]
        return cls._build(values, weights, patterns, kept, counts[kept], weight[kept], p + 1)

    @classmethod
    def each(cls, values: Floats, patterns: Patterns | None = None) -> "Rows":
        """A layout that keeps every row apart, for results that are wanted row by row."""
        patterns = patterns or group_rows(np.isnan(values))
        pieces = -(-patterns.counts // LONGEST_RUN)
        pattern = np.repeat(np.arange(len(pieces)), pieces)
        skipped = LONGEST_RUN * (np.arange(len(pattern)) - (pieces.cumsum() - pieces)[pattern])
        counts = np.minimum(patterns.counts[pattern] - skipped, LONGEST_RUN)
        unweighted = values, np.empty(0), patterns
        return cls._build(*unweighted, pattern, counts, counts, LONGEST_RUN, skipped)

    @classmethod
    def from_moments(cls, counts: Floats, means: Floats, covs: Floats) -> "Rows":
        """The layout of groups known only by their sizes, means and ML covariances.

        `means` is groups × columns, NaN where a group did not observe a column.
        """
        missing, p = np.isnan(means), means.shape[1]
        order = np.argsort(missing.sum(axis=1), kind="stable")
        n_holes, stored = missing[order].sum(axis=1), np.full(len(order), p + 1)
        runs = _allocate(missing, order, n_holes, stored, stored - n_holes, counts[order])
        for run, group in enumerate(order):
            mean = np.append(np.nan_to_num(means[group]), 1.0)
            products = np.outer(mean, mean)
            products[:p, :p] += np.where(missing[group] | missing[group, :, None], 0, covs[group])
            _collapse(counts[group] * products, runs, run)
        return cls(runs, np.zeros(len(runs.values), np.int64))

    @classmethod
    def _build(
        cls,
        values: Floats,
        weights: Floats,
        patterns: Patterns,
        pattern: Ints,
        counts: Ints,
        weight: Ints | Floats,
        room: int,
        skipped: Ints | None = None,
    ) -> "Rows":
        """Sort runs of `counts` rows of each `pattern`, and collapse those with over `room`.

        A run starts at its pattern's first row, or after so many `skipped` ones.
        """
        n_holes = patterns.n_holes[pattern]
        n_rows = np.where(counts > room, room - n_holes, counts)
        # Longest first within each number of holes, so that lanes finish from the right.
        keys = n_holes * (room + 1) + (room - n_rows)
        small_keys = keys.astype(np.min_scalar_type((values.shape[1] + 1) * (room + 1)))
        order = small_keys.argsort(kind="stable")
        pattern, counts = pattern[order], counts[order]
        stored = np.minimum(counts, room)
        runs = _allocate(
            patterns.missing, pattern, n_holes[order], stored, n_rows[order], weight[order]
        )
        cursor = patterns.counts.cumsum()
        members, source = np.empty(len(values), np.int64), np.zeros(len(runs.values), np.int64)
        _list_members(patterns.of_row, weights, cursor, members)
        starts = cursor[pattern] if skipped is None else cursor[pattern] + skipped[order]
        work = partial(
            _copy_rows, read_only(values), weights, members, starts, counts, runs, source
        )
        share_range(work, len(pattern), values.size)
        return cls(runs, source)

    @cached_property
    def n_columns(self) -> int:
        """The number of variables."""
        return int(self.runs.columns.shape[1])

    @cached_property
    def nobs(self) -> float:
        """The rows' total weight."""
        return float(self.runs.weight.sum())

    @cached_property
    def n_observed(self) -> float:
        """The number of observed cells."""
        return self.nobs * self.n_columns - float(self.runs.weight @ self.runs.n_holes)

    @cached_property
    def n_few_holes(self) -> int:
        """How many runs, from the first, are quicker to solve by their holes."""
        return int(self.runs.n_holes.searchsorted(max(self.n_columns // 2, 8), side="right"))

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """The stored row and the column of every hole, in the order of fills and noise."""
        run = np.repeat(np.arange(len(self.runs.n_holes)), np.diff(self.runs.first_row))
        per_row = self.runs.n_holes[run]
        row = np.repeat(np.arange(len(run)), per_row)
        place = np.arange(len(row)) - (np.cumsum(per_row) - per_row)[row]
        return row, self.runs.columns[run[row], place]

    def observing(self, columns: list[int]) -> float:
        """How many of the user's rows observe all these columns."""
        return float(self.runs.weight[~self.missing[:, columns].any(axis=1)].sum())

    def products_among(self, columns: list[int]) -> Floats:
        """The cross-products of these columns and a 1, in the rows that observe them all."""
        stored = np.repeat(~self.missing[:, columns].any(axis=1), np.diff(self.runs.first_row))
        values: Floats = self.runs.values[np.ix_(stored, np.append(columns, self.n_columns))]
        return values.T @ values

    @cached_property
    def missing(self) -> Bools:
        """Runs × columns: True at the holes."""
        missing = np.empty(self.runs.columns.shape, np.bool_)
        is_hole = np.arange(self.n_columns) < self.runs.n_holes[:, None]
        np.put_along_axis(missing, self.runs.columns, is_hole, axis=1)
        return missing

    def part(self, chosen: Bools, columns: Ints) -> "Rows":
        """Some columns of the `chosen` runs. It leaves no room for the noise of a random draw."""
        runs, missing = self.runs, np.ascontiguousarray(self.missing[:, columns])
        n_holes = missing.sum(axis=1)
        order = np.lexsort([-runs.n_rows, n_holes])
        order = order[chosen[order]]
        n_rows = runs.n_rows[order]
        part = _allocate(missing, order, n_holes[order], n_rows, n_rows, runs.weight[order])
        stored = np.repeat(runs.first_row[order] - part.first_row[:-1], n_rows)
        stored, kept = stored + np.arange(len(stored)), np.append(columns, self.n_columns)
        part.values[:, : len(kept)] = runs.values[np.ix_(stored, kept)]
        return Rows(part, self.source[stored])

    def split(self) -> list["Rows"]:
        """The shares that threads take, each as rows of its own."""
        if len(self.parts) == 2:
            return [self]
        first = self.runs.first_row
        edges = [(start, stop) for start, stop in pairwise(self.parts) if start < stop]
        return [Rows(self.runs.between(a, b), self.source[first[a] : first[b]]) for a, b in edges]

    def remember(self, derive: "Callable[[Rows, K], T]", key: K) -> T:
        """`derive(self, key)`, computed once."""
        found: T | None = self._remembered.get((derive, key))
        if found is None:
            found = self._remembered[derive, key] = derive(self, key)
        return found

    def total(self, statistic: "Callable[[Rows], T]") -> T:
        """The sum of `statistic` over the blocks in which the rows are held: here, only one."""
        return statistic(self)

    @property
    def start_products(self) -> Floats:
        """The cross-products that EM starts from, which its first pass needs anyway."""
        return self.products(self.n_few_holes)

    def products(self, n_runs: int) -> Floats:
        """The cross-products of the first runs' stored rows, which no pass changes."""
        return self.remember(_first_products, n_runs)

    @cached_property
    def parts(self) -> list[int]:
        """Edges of the equal shares of runs that threads take. They depend on the data alone."""
        holes, width = self.runs.n_holes, self.runs.values.shape[1]
        if (self.runs.first_cell[-1] + 1) * width < 100_000:
            return [0, len(holes)]
        block = np.minimum(holes, self.n_columns - holes)
        cost = np.cumsum(block * (self.runs.n_rows * (width + block) + block * (3 + block / 4)))
        wanted = cost[-1] / (150_000 + 100 * width**2)
        n_parts = 2 ** int(np.log2(np.clip(wanted, 1, 32)))
        inner = np.searchsorted(cost, cost[-1] * np.arange(1, n_parts) / n_parts)
        return [0, *inner.tolist(), len(holes)]


def single_rows(values: Floats) -> tuple[Runs, Ints]:
    """A run for each incomplete row, without the cost of grouping, and the row behind each run."""
    missing = np.isnan(values)
    counts = np.einsum("ij->i", missing.view(np.uint8), dtype=np.uint16)
    source = counts.argsort(kind="stable")[len(counts) - np.count_nonzero(counts) :]
    (n,), p, n_holes = source.shape, values.shape[1], counts[source].astype(np.int64)
    stored, columns = aligned_zeros(n, padded(p)), np.empty((n, p), np.uint16)
    ones, first_row, first_cell = np.ones(n, np.int64), np.arange(n + 1), np.zeros(n + 1, np.int64)
    runs = Runs(stored, columns, n_holes, ones, np.ones(n), first_row, first_cell)
    _copy_single_rows(values, source, runs)
    return runs, source


def _allocate(
    missing: Bools, pattern: Ints, n_holes: Ints, stored: Ints, n_rows: Ints, weight: Ints | Floats
) -> Runs:
    n_runs, p = len(pattern), missing.shape[1]
    first_row, first_cell = np.zeros(n_runs + 1, np.int64), np.zeros(n_runs + 1, np.int64)
    stored.cumsum(out=first_row[1:])
    (stored * n_holes).cumsum(out=first_cell[1:])
    columns = np.empty((n_runs, p), np.uint16)
    _list_columns(missing, pattern, n_holes, columns)
    values = aligned_zeros(int(first_row[-1]), padded(p))
    return Runs(values, columns, n_holes, n_rows, weight.astype(np.float64), first_row, first_cell)


def _first_products(rows: Rows, n_runs: int) -> Floats:
    values: Floats = rows.runs.values[: rows.runs.first_row[n_runs]]
    return values.T @ values


@kernel
def _list_columns(missing: Bools, pattern: Ints, n_holes: Ints, columns: Ints) -> None:
    for run in range(len(pattern)):
        holes_so_far, k, own, listed = 0, n_holes[run], missing[pattern[run]], columns[run]
        for j in range(len(own)):
            # Arithmetic, not a branch: holes are unpredictable.
            is_hole, observed_place = 1 * own[j], k + j - holes_so_far
            listed[np.uint64(observed_place + is_hole * (holes_so_far - observed_place))] = j
            holes_so_far += is_hole


@kernel
def _list_members(of_row: Ints, weights: Floats, cursor: Ints, members: Ints) -> None:
    """List the rows pattern by pattern, moving each cursor from its pattern's end to its start."""
    for row in range(len(of_row) - 1, -1, -1):
        if len(weights) == 0 or weights[row] > 0:
            cursor[of_row[row]] -= 1
            members[cursor[of_row[row]]] = row


@kernel
def _copy_rows(
    values: Floats,
    weights: Floats,
    members: Ints,
    starts: Ints,
    counts: Ints,
    runs: Runs,
    source: Ints,
    first_run: int,
    stop: int,
) -> None:
    short_loops()
    p, width = values.shape[1], runs.values.shape[1]
    batch, products = np.zeros((128, width)), np.zeros((p + 1, p + 1))
    for run in range(first_run, stop):
        start, count, first = starts[run], counts[run], runs.first_row[run]
        if count == runs.n_rows[run]:
            _gather(values, weights, members, start, count, runs.values, first)
            for i in range(count):
                source[first + i] = members[start + i]
            continue
        for done in range(0, count, len(batch)):
            size = min(len(batch), count - done)
            _gather(values, weights, members, start + done, size, batch, np.int64(0))  # type: ignore[arg-type]
            more = np.dot(batch[:size].T, batch[:size], np.empty((width, width)))
            for i in range(p + 1):
                for j in range(i + 1):
                    products[i, j] = more[i, j] + (products[i, j] if done else 0.0)
        _collapse(products, runs, run)


@kernel
def _copy_single_rows(values: Floats, source: Ints, runs: Runs) -> None:
    """List only each run's missing columns, which are all that the hole side reads."""
    short_loops()
    p, stored, columns = values.shape[1], runs.values, runs.columns
    for run in range(len(source)):
        row, k = np.uint64(source[run]), np.uint64(0)
        for j in range(p):
            value = values[row, j]
            stored[run, j], columns[run, k] = value if value == value else 0.0, j
            k += np.uint64(value != value)
        stored[run, p], runs.first_cell[run + 1] = 1.0, runs.first_cell[run] + np.int64(k)


@subkernel
def _gather(
    values: Floats, weights: Floats, members: Ints, start: int, count: int, out: Floats, at: int
) -> None:
    p = values.shape[1]
    for i in range(count):
        row = members[start + i]
        root = np.sqrt(weights[row]) if len(weights) else 1.0
        for j in range(p):
            value = values[row, j]
            out[at + i, j] = root * value if value == value else 0.0
        out[at + i, p] = root


@kernel
def _collapse(products: Floats, runs: Runs, run: int) -> None:
    """Store pseudo-rows with these cross-products: one per observed column and the constant."""
    short_loops()
    p = len(products) - 1
    lower = np.zeros((p + 1, p + 1))
    cholesky(products, lower)
    # A pivot that is all rounding spoils the later ones. A tiny ridge then keeps the factor true.
    worst = 0.0
    for i in range(p + 1):
        excess = -products[i, i] * (1 + 1e-11)
        for j in range(i + 1):
            excess += lower[i, j] * lower[i, j]
        worst = max(worst, excess)
    if worst > 0:
        for i in range(p + 1):
            products[i, i] *= 1 + 1e-12
        cholesky(products, lower)
    for i in range(runs.n_rows[run]):
        place = runs.n_holes[run] + i
        column = np.int64(runs.columns[run, place]) if place < p else p
        for j in range(p + 1):
            runs.values[runs.first_row[run] + i, j] = lower[j, column]
