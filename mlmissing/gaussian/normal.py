"""A multivariate normal distribution with the factors that the engine needs."""

import math
from typing import NamedTuple

import numpy as np

from mlmissing.arrays import Floats
from mlmissing.compiled import kernel
from mlmissing.gaussian.simd import aligned_zeros, padded


class Normal(NamedTuple):
    """N(μ, Σ) on the engine's standardised scale. Make one with `normal`."""

    mean: Floats
    cov: Floats
    whitener: Floats
    """W = L⁻¹, where Σ = LL′."""
    augmented: Floats
    """[K, −Kμ] with K = Σ⁻¹, padded with zeros: it maps a row [x, 1] to K(x − μ)."""
    logdet: float
    inflation: float
    """The largest variance inflation factor, Σⱼⱼ Kⱼⱼ: how near Σ is to singular. A variance
    that all but vanishes counts too."""

    @property
    def precision(self) -> Floats:
        return self.augmented[:, : len(self.mean)]


def normal(mean: Floats, cov: Floats) -> Normal | None:
    """Factorise N(mean, cov); None if `cov` is not positive definite."""
    p = len(mean)
    mean, cov = np.ascontiguousarray(mean), np.ascontiguousarray(cov)
    whitener, augmented = np.empty((p, p)), aligned_zeros(p, padded(p))
    logdet, inflation = factorise(mean, cov, whitener, augmented)
    if not math.isfinite(logdet):
        return None
    return Normal(mean, cov, whitener, augmented, logdet, inflation)


@kernel
def cholesky(matrix: Floats, lower: Floats) -> None:
    """Write L with LL′ = matrix. A column that the earlier ones determine is left zero."""
    size = len(lower)
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j]
            for t in range(j):
                rest -= lower[i, t] * lower[j, t]
            if j < i:
                lower[i, j] = rest / lower[j, j] if lower[j, j] > 0 else 0.0
                lower[j, i] = 0.0
            else:
                lower[i, i] = math.sqrt(rest) if rest > 1e-14 * matrix[i, i] else 0.0


@kernel
def invert_factor(matrix: Floats, whitener: Floats) -> float:
    """Write W = L⁻¹ and return log det; that is not finite unless `matrix` is positive definite."""
    cholesky(matrix, whitener)
    logdet = 0.0
    for i in range(len(whitener)):
        logdet += 2 * math.log(whitener[i, i])
        reciprocal = 1 / whitener[i, i]
        for t in range(i):
            multiple = -reciprocal * whitener[i, t]
            whitener[i, t] = 0.0
            for j in range(t + 1):
                whitener[i, j] += multiple * whitener[t, j]
        whitener[i, i] = reciprocal
    return logdet


@kernel
def factorise(
    mean: Floats, cov: Floats, whitener: Floats, augmented: Floats
) -> tuple[float, float]:
    """Fill in a `Normal`'s arrays, and return its log-determinant and inflation."""
    p = len(mean)
    logdet = invert_factor(cov, whitener)
    precision = np.dot(whitener.T, whitener, np.empty((p, p)))
    inflation = 0.0
    for i in range(p):
        shift = 0.0
        for j in range(p):
            augmented[i, j] = precision[i, j]
            shift -= precision[i, j] * mean[j]
        augmented[i, p] = shift
        inflation = max(inflation, precision[i, i] * max(cov[i, i], 1e-12))
    return logdet, inflation
