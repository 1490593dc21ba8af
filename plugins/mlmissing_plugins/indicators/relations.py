"""How strongly each indicator is related to each score, in the data and in shuffled data."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mlmissing.plugin import Floats, Ints


class Relations:
    """Every indicator with every score, each pair over the rows where the score is observed.

    Results are matrices of indicators × scores.
    """

    kind = "permutation"

    def __init__(self, indicators: Sequence[Floats], scores: Sequence[Floats]) -> None:
        # An indicator is zero in a complete row, so only the other rows enter a sum. They go first.
        is_complete = ~np.any(indicators, axis=0)
        order = np.argsort(is_complete, kind="stable")
        a, b = np.array(indicators)[:, order], np.array(scores).T[order]
        self._observed = np.ascontiguousarray(~np.isnan(b))
        self._holes = np.array(np.nonzero(~self._observed.T))
        b = np.nan_to_num(b - np.nanmean(b, axis=0))
        b /= np.linalg.norm(b, axis=0)
        # Single precision halves the time, and rounds far less than any p-value could show.
        self._indicators = a[:, : (~is_complete).sum()].astype(np.float32)
        self._scores = np.ascontiguousarray(b, np.float32)

        # The variance and skewness of Σab over all orders of b, for indicator a and score b.
        n = self._observed.sum(axis=0)
        first, second, third = (a**power @ self._observed for power in (1, 2, 3))
        squares = (n * second - first**2) / n
        cubes = third - 3 * first * second / n + 2 * first**3 / n**2
        self.varies = squares > 0
        """False where the indicator is constant over the rows, as it can be with dropout."""
        self._n, self._sd = n, np.sqrt(np.where(self.varies, squares / (n - 1), np.inf))
        third_moment = cubes * (b * b * b).sum(axis=0) * n / np.maximum((n - 1) * (n - 2), 1)
        self._skewness = third_moment / self._sd**3

    @property
    def correlations(self) -> Floats:
        correlations: Floats = self._z(self._scores) / np.sqrt(self._n - 1)
        return correlations

    def statistics(self, rng: np.random.Generator | None = None) -> Floats:
        """Chi-squares on one degree of freedom, for the data or for one shuffle of its rows.

        A few holes and a rare level meet by chance far more often than z² suggests, and such pairs
        would drown all the others. So in its long tail, z is read as a Poisson count with the
        same skewness γ, whose deviance is z² × 2[(1 + u) log(1 + u) − u] / u², with u = γz.
        """
        n = len(self._scores)
        z = self._z(self._scores if rng is None else self.shuffled(rng.permutation(n)))
        u = np.maximum(self._skewness * z, 1e-6)
        statistics: Floats = 2 * (z / u) ** 2 * ((1 + u) * np.log1p(u) - u)
        return statistics

    def shuffled(self, order: Ints) -> NDArray[np.float32]:
        """The incomplete rows' scores, once each row has taken those of the row `order` gives it.

        Every hole stays where it is, since MCAR lets holes depend on other holes. A value that
        lands on a hole moves on to a cell of its column that received a hole. Each column's
        observed values are then in a uniformly random order, and most rows stay whole.
        """
        (columns, rows), width = self._holes, self._scores.shape[1]
        destination = np.empty_like(order)
        destination[order] = np.arange(len(order))
        # Cells are numbered row by row, and both lists run through the columns in the same order.
        spare, vacant = (each.take(rows) * width + columns for each in (order, destination))
        spare, vacant = (cells.compress(self._observed.take(cells)) for cells in (spare, vacant))
        moved = self._scores.take(order[: self._indicators.shape[1]], axis=0)
        is_used = vacant < moved.size
        moved.reshape(-1)[vacant.compress(is_used)] = self._scores.take(spare.compress(is_used))
        moved *= self._observed[: len(moved)]
        return moved

    def _z(self, scores: NDArray[np.float32]) -> Floats:
        z: Floats = self._indicators @ scores[: self._indicators.shape[1]] / self._sd
        return z
