"""The relations among weighted or clustered rows, which cannot be shuffled.

A relation is the weighted total of (a − ā)(b − b̄), for indicator a and score b. Under MCAR each
cluster's part of it has mean zero, so its sign can be drawn afresh: the wild cluster bootstrap.
"""

from collections.abc import Sequence

import numpy as np

from mlmissing.plugin import Floats, Ints, SamplingDesign, sum_by


class DesignRelations:
    """As `Relations`, under a sampling design."""

    kind = "wild bootstrap sample"

    def __init__(
        self, indicators: Sequence[Floats], scores: Sequence[Floats], design: SamplingDesign
    ) -> None:
        a, b = np.array(indicators), np.array(scores).T
        w = np.ones(len(b)) if design.weights is None else design.weights
        clusters = np.arange(len(b)) if design.clusters is None else design.clusters
        observed, b, n_clusters = w[:, None] * ~np.isnan(b), np.nan_to_num(b), clusters.max() + 1
        sizes = observed.sum(axis=0)
        centred = b - (observed * b).sum(axis=0) / sizes
        self._design, self._a, self._b = design, a, observed * centred
        self._means = a @ observed / sizes
        variances = a**2 @ observed / sizes - self._means**2
        self.varies = variances > 1e-12
        variances = np.where(self.varies, variances, np.inf)
        spreads = variances * sizes * (self._b * centred).sum(axis=0)
        self.correlations: Floats = self._totals(np.ones(len(b))) / np.sqrt(spreads)

        of_scores, sandwich = sum_by(clusters, self._b, n_clusters), np.empty(variances.shape)
        for i, holes in enumerate(a):
            parts = sum_by(clusters, holes[:, None] * self._b, n_clusters)
            sandwich[i] = np.square(parts - self._means[i] * of_scores).sum(axis=0)
        # The sandwich is far too small if rare holes happen never to meet a rare level. Moulton's
        # variance, for holes with one correlation throughout a cluster, does not depend on that.
        rho = _intraclass(a, clusters)[:, None]
        of_rows, of_clusters = (np.square(each).sum(axis=0) for each in (self._b, of_scores))
        total = np.maximum(sandwich, variances * ((1 - rho) * of_rows + rho * of_clusters))
        # Holes in whole clusters cannot be related to a column that is balanced within each.
        self.varies &= total > 1e-10 * variances * of_rows
        self._variances = np.where(self.varies, total, np.inf)

    def statistics(self, rng: np.random.Generator | None = None) -> Floats:
        """Chi-squares on one degree of freedom, for the data or for one draw under MCAR."""
        n = len(self._b)
        signs = np.ones(n) if rng is None else self._design.random_signs(n, rng)
        statistics: Floats = self._totals(signs) ** 2 / self._variances
        return statistics

    def _totals(self, signs: Floats) -> Floats:
        totals: Floats = self._a * signs @ self._b - self._means * (signs @ self._b)
        return totals


def _intraclass(indicators: Floats, clusters: Ints) -> Floats:
    """Each indicator's correlation between two rows of one cluster, kept between 0 and 1."""
    centred, sizes = indicators.T - indicators.mean(axis=1), np.bincount(clusters)
    squares = np.square(centred).sum(axis=0)
    products = np.square(sum_by(clusters, centred, len(sizes))).sum(axis=0) - squares
    most = squares * (sizes @ (sizes - 1)) / len(clusters)
    correlations: Floats = np.clip(products / np.maximum(most, 1e-12), 0, 1)
    return correlations
