"""A Bayesian linear regression with a random intercept for each cluster.

Row i of cluster j is x′β + u_j + e, with e ~ N(0, σ²) and u ~ N(0, λσ²). The slopes and λ are
drawn with u integrated out, so the chain mixes as fast with small clusters as with large ones.
"""

import math
from dataclasses import dataclass

import numpy as np

from mlmissing.plugin import Floats, Ints, cholesky, kernel, subkernel
from mlmissing_plugins.chained.linear import LinearEquation, LinearModel, solve_transposed
from mlmissing_plugins.chained.matrix import Layout, Matrix, Singles, cross_products, predict
from mlmissing_plugins.chained.means import ClusteredMatrix

SLICE_WIDTH, SLICE_TRIES = 6.0, 24
"""The slice sampler of log λ looks within this range, at up to this many points."""


@dataclass(frozen=True, kw_only=True)
class MixedLinearModel(LinearModel):
    """Its first `n_between` terms, from the constant on, are the same through each cluster."""

    n_between: int
    absent: Ints
    """The members of clusters that are not among the rows that observe the column."""
    n_clusters: int
    is_mixed = True

    @property
    def cost(self) -> float:
        k = len(self.terms)
        return (
            super().cost + 30_000 + self.n_clusters * (100 + k * k / 8) + 4 * len(self.target.rows)
        )

    def start(self, layout: Layout) -> "MixedLinearEquation":
        return MixedLinearEquation(self, layout)


class MixedLinearEquation(LinearEquation):
    """It keeps λ, the ratio of the variances, from one draw to the next."""

    model: MixedLinearModel
    ratio = 0.5

    def predictions(
        self, matrix: Matrix, donors: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Floats, float]:
        assert isinstance(matrix, ClusteredMatrix)
        model, target, members = self.model, self.model.target, matrix.members
        counts, means, within = _split_by_level(
            matrix.values,
            matrix.products,
            matrix.means,
            self.places,
            model.n_between,
            target.rows,
            target.other_rows,
            model.absent,
            members.of_row,
            members.sizes,
            members.n_fitted,
        )
        slopes, effects, sd, self.ratio = _draw_parameters(
            counts,
            means,
            within,
            members.n_fitted,
            model.penalties,
            self.ratio,
            rng.chisquare(model.df),
            rng.standard_normal(len(model.terms) + len(counts)),
            rng.random(SLICE_TRIES + 2),
        )
        places = self.places[model.n_between : -1]
        index, wanted = (
            predict(matrix.values, places, slopes[k], rows) + effects[k].take(members.of_row[rows])
            for k, rows in enumerate([donors, target.holes])
        )
        return index, wanted, sd


@kernel
def _split_by_level(
    values: Singles,
    products: Floats,
    all_means: Floats,
    places: Ints,
    n_between: int,
    rows: Ints,
    other_rows: Ints,
    absent: Ints,
    of_row: Ints,
    sizes: Ints,
    n_fitted: int,
) -> tuple[Floats, Floats, Floats]:
    """For the rows that observe the column: each cluster's count, each term's means, and the
    cross-products within clusters of the terms that vary there."""
    counts, means = np.empty(len(sizes)), np.empty((len(places), len(sizes)))
    for j in range(len(sizes)):
        counts[j] = sizes[j]
    for i in range(len(absent)):
        counts[of_row[absent[i]]] -= 1
    varying = places[n_between:]
    scaled = np.zeros((len(varying), n_fitted))
    for k in range(len(places)):
        own, mean = values[places[k]], means[k]
        for j in range(len(sizes)):
            mean[j] = all_means[places[k], j] * (sizes[j] if k >= n_between else 1)
        if k >= n_between:
            for i in range(len(absent)):
                mean[np.uint64(of_row[np.uint64(absent[i])])] -= own[np.uint64(absent[i])]
            for j in range(len(sizes)):
                mean[j] = mean[j] / counts[j] if counts[j] else 0.0
            for j in range(n_fitted):
                scaled[k - n_between, j] = mean[j] * math.sqrt(counts[j])
    is_subtracted = len(other_rows) < len(rows)
    within = cross_products(values, varying, other_rows if is_subtracted else rows, np.empty(0))
    between = np.dot(scaled, scaled.T)
    for k in range(len(varying)):
        for t in range(len(varying)):
            if is_subtracted:
                within[k, t] = products[varying[k], varying[t]] - within[k, t]
            within[k, t] -= between[k, t]
    return counts, means, within


@kernel
def _draw_parameters(
    counts: Floats,
    means: Floats,
    within: Floats,
    n_fitted: int,
    penalties: Floats,
    ratio: float,
    chi_square: float,
    normals: Floats,
    uniforms: Floats,
) -> tuple[Floats, Floats, float, float]:
    """The slopes within clusters and each cluster's intercept, at the estimate and at a draw; σ; λ.

    Generalised least squares adds to the cross-products `within` those of the clusters' means,
    each with the weight n / (1 + nλ). The estimate's intercepts get the draw's noise too, or a
    donor's residual would be smaller than a hole's.
    """
    k, n_between = len(means) - 1, len(means) - len(within)
    scaled, roots, factor = (
        np.empty((k + 1, n_fitted)),
        np.empty(n_fitted),
        np.zeros((k + 1, k + 1)),
    )
    for j in range(n_fitted):
        roots[j] = math.sqrt(counts[j] / (1 + counts[j] * ratio))
    for i in range(k + 1):
        for j in range(n_fitted):
            scaled[i, j] = means[i, j] * roots[j]
    sums = np.dot(scaled, scaled.T)
    for i in range(k + 1):
        for j in range(n_between, i + 1):
            sums[i, j] += within[i - n_between, j - n_between]
        sums[i, i] += penalties[i] if i < k else 0.0
    cholesky(sums, factor)
    sd = max(factor[k, k] / math.sqrt(chi_square), 1e-8)

    slopes, kept = np.empty((2, k)), np.empty((2, k - n_between))
    effects, residuals = np.zeros((2, len(counts))), np.zeros((2, len(counts)))
    for s in range(2):
        for i in range(k):
            slopes[s, i] = factor[k, i] + s * sd * normals[i]
        solve_transposed(factor, slopes[s])
        for i in range(k + 1):
            slope = slopes[s, i] if i < k else -1.0
            for j in range(len(counts)):
                residuals[s, j] -= slope * means[i, j]
            for j in range(len(counts) if i < n_between else 0):
                effects[s, j] += slope * means[i, j]
            if n_between <= i < k:
                kept[s, i - n_between] = slope
    ratio = _draw_ratio(ratio, counts[:n_fitted], residuals[1], sd, uniforms)
    for j in range(len(counts)):
        variance = ratio / (1 + counts[j] * ratio)
        noise = sd * math.sqrt(variance) * normals[k + j]
        for s in range(2):
            effects[s, j] += counts[j] * variance * residuals[s, j] + noise
    return kept, effects, sd, ratio


@subkernel
def _draw_ratio(
    ratio: float, counts: Floats, residuals: Floats, sd: float, uniforms: Floats
) -> float:
    """One step of Neal's (2003) slice sampler, on log λ."""
    now = math.log(ratio)
    level = _log_density(now, counts, residuals, sd) + math.log(uniforms[0])
    low = now - SLICE_WIDTH * uniforms[1]
    high = low + SLICE_WIDTH
    for i in range(2, len(uniforms)):
        point = low + (high - low) * uniforms[i]
        if _log_density(point, counts, residuals, sd) > level:
            return math.exp(point)
        low, high = (point, high) if point < now else (low, point)
    return ratio


@subkernel
def _log_density(log_ratio: float, counts: Floats, residuals: Floats, sd: float) -> float:
    """A cluster's mean residual is N(0, σ²(λ + 1/n)), and the prior of √λ is half-Cauchy."""
    ratio = math.exp(log_ratio)
    squares, logs, product = 0.0, 0.0, 1.0
    for j in range(len(counts)):
        inflation = 1 + counts[j] * ratio
        squares += counts[j] * residuals[j] ** 2 / inflation
        product *= inflation
        if product > 1e200:  # A logarithm for each cluster would take most of the time.
            logs, product = logs + math.log(product), 1.0
    return (log_ratio - logs - math.log(product) - squares / sd**2) / 2 - math.log1p(ratio)
