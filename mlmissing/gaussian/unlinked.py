"""Settle the covariances that the data say nothing about."""

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.compiled import kernel, subkernel
from mlmissing.gaussian.normal import invert_factor

MOST_TURNS, MOST_WORK = 5, 10**8
"""A wide table gets fewer turns, as each costs p³. EM's later iterations finish the job."""


@kernel
def unlink(cov: Floats, unlinked: Bools) -> None:
    """Change the `unlinked` entries of `cov`, and no others, until their partial correlation is 0.

    That is the completion of largest determinant. Each turn settles one column exactly, given
    the others, and updates the precision matrix to match.
    """
    p = len(cov)
    whitener, slopes, others = np.zeros((p, p)), np.zeros((2, p)), np.zeros(p, np.int64)
    for _ in range(max(1, min(MOST_TURNS, MOST_WORK // p**3))):
        if not np.isfinite(invert_factor(cov, whitener)):
            return
        precision, largest = np.dot(whitener.T, whitener, np.empty(whitener.shape)), 0.0
        for j in range(p):
            k = 0
            for i in range(p):
                if unlinked[j, i]:
                    others[k], k = i, k + 1
                    largest = max(largest, precision[i, j] ** 2 / precision[i, i] / precision[j, j])
            if k:
                _settle_column(cov, precision, j, others[:k], slopes)
        if largest < 1e-18:
            return


@kernel
def _settle_column(cov: Floats, precision: Floats, j: int, others: Ints, work: Floats) -> None:
    p, k = len(cov), len(others)
    slopes, whitened, variance = work[0], work[1], 1 / precision[j, j]
    # Take column j out: `precision` becomes the inverse of the other columns' covariance.
    for i in range(p):
        slopes[i] = -precision[j, i] * variance
    _add_outer(precision, slopes, -1 / variance)
    block, whitener = np.zeros((k, k)), np.zeros((k, k))
    for a in range(k):
        for b in range(k):
            block[a, b] = precision[others[a], others[b]]
    invert_factor(block, whitener)
    for a in range(k):
        whitened[a] = 0.0
        for b in range(a + 1):
            whitened[a] += whitener[a, b] * slopes[others[b]]
        variance += whitened[a] * whitened[a]
    # Move the covariances just so far that j's slopes on `others` vanish, and put j back.
    for a in range(k):
        move = 0.0
        for b in range(a, k):
            move -= whitener[b, a] * whitened[b]
        cov[j, others[a]] = cov[others[a], j] = cov[j, others[a]] + move
        for i in range(p):
            slopes[i] += move * precision[others[a], i]
    _add_outer(precision, slopes, 1 / variance)


@subkernel
def _add_outer(matrix: Floats, vector: Floats, multiple: float) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] += multiple * vector[i] * vector[j]
