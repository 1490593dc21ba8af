"""A design matrix rescaled so that neither a fit nor a test of rank depends on units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlmissing.arrays import Bools, Floats


@dataclass(frozen=True)
class Basis:
    """`columns` is predictors @ `transform`: of unit size, and centred given an intercept."""

    columns: Floats
    transform: Floats

    @classmethod
    def of(cls, predictors: Floats, has_intercept: bool) -> Self:
        columns = np.array(predictors, order="F")  # All that follows works column by column.
        centres = columns.mean(axis=0) * has_intercept
        centres[0] = 0
        columns -= centres
        sizes = np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))
        # What is left of a constant column is rounding error, which must not be scaled up.
        constant = sizes <= 1e-12 * np.abs(centres)
        columns[:, constant], sizes[constant] = 0, 1
        columns /= sizes
        transform = np.diag(1 / sizes)
        transform[0] -= centres / sizes
        return cls(columns, transform)


def dependent_columns(columns: Floats) -> Bools:
    """Which columns take part in an exact linear relation."""
    products = columns.T @ columns
    return singular_directions(products, 1e-14 * np.trace(products))


def singular_directions(matrix: Floats, least: float) -> Bools:
    """Which columns of a symmetric matrix take part in an eigenvalue of at most `least`."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(np.linalg.norm(vectors[:, values <= least], axis=1) > 1e-4)
