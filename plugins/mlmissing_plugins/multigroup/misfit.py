"""How far each pattern's own mean and covariance lie from common ones.

With d the mean's residual and S the ML covariance, a pattern of n rows and k variables adds
n d′Σ⁻¹d for its means, and n [tr(SΣ⁻¹) − log det(SΣ⁻¹) − k] for its covariances. The second is
defined only where S is not singular.
"""

import numpy as np

from mlmissing.plugin import (
    Bools,
    Floats,
    Normal,
    PatternMoments,
    Patterns,
    condition,
    invert_factor,
    kernel,
    short_loops,
)

SINGULAR_PRECISION = 1e9


def mean_misfit(moments: PatternMoments, normal: Normal) -> Floats:
    # Holes at their conditional means add nothing to a row's distance.
    residuals, whitened = condition(moments.means, normal)
    residuals -= normal.mean
    np.matmul(residuals, normal.whitener.T, out=whitened)  # Fresh memory costs as much as this.
    misfit: Floats = moments.patterns.counts * np.einsum("gj,gj->g", whitened, whitened)
    return misfit


def cov_misfit(moments: PatternMoments, normal: Normal) -> Floats:
    """NaN for a pattern whose covariance matrix is singular."""
    patterns = moments.patterns
    large = patterns.counts > patterns.n_observed
    per_row, misfit = np.empty(large.sum()), np.full(len(large), np.nan)
    _discrepancies(moments.covs(large), patterns.missing[large], normal.cov, per_row)
    misfit[large] = patterns.counts[large] * per_row
    return misfit


def mean_df(patterns: Patterns) -> int:
    """The means that the patterns observe, less the distinct ones."""
    return int(patterns.n_observed.sum() - (~patterns.missing).any(axis=0).sum())


def cov_df(missing: Bools) -> int:
    """The covariances that patterns with these holes observe, less the distinct ones."""
    observed = (~missing).astype(np.float64)
    repeats = np.triu(observed.T @ observed)
    return int(repeats.sum() - np.count_nonzero(repeats))


@kernel
def _discrepancies(covs: Floats, missing: Bools, common: Floats, out: Floats) -> None:
    """Holes are given unit variance in both matrices, which leaves the discrepancy as it is."""
    short_loops()
    p = len(common)
    own, shared, whitener = np.zeros((p, p)), np.zeros((p, p)), np.zeros((p, p))
    for g in range(len(covs)):
        for i in range(p):
            for j in range(p):
                hole = missing[g, i] or missing[g, j]
                own[i, j] = 1.0 * (i == j) if hole else covs[g, i, j]
                shared[i, j] = 1.0 * (i == j) if hole else common[i, j]
        total = -p - invert_factor(own, whitener)
        for i in range(p):
            if not whitener[i, i] ** 2 * shared[i, i] < SINGULAR_PRECISION:
                total = np.nan
        total += invert_factor(shared, whitener)
        precision = np.dot(whitener.T, whitener, np.empty(whitener.shape))
        for i in range(p):
            for j in range(p):
                total += precision[i, j] * own[i, j]
        out[g] = total
