"""A cluster's own columns: those that have one value in each cluster."""

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints

LEAST_EVIDENCE = 5.0
"""A column is a cluster's own only if chance would make it look so less often than exp(−5)."""


def cluster_values(numbers: Floats, clusters: Ints, n_clusters: int) -> Floats:
    """Clusters × columns: a value observed in each cluster, or NaN if the cluster has none."""
    values = np.full((n_clusters, numbers.shape[1]), np.nan)
    rows, columns = np.nonzero(~np.isnan(numbers))
    values[clusters[rows], columns] = numbers[rows, columns]
    return values


def own_columns(numbers: Floats, clusters: Ints, least: float = LEAST_EVIDENCE) -> Bools:
    """Which columns are constant within clusters, apart from their holes, and not by chance.

    Parameters
    ----------
    numbers : ndarray
        Rows × columns, with NaN at the holes.
    clusters : ndarray
        Each row's cluster, numbered from 0.
    least : float
        Minus the log of the largest chance of so much agreement among unrelated rows.

    Examples
    --------
    >>> school = np.repeat(np.arange(10), 3)
    >>> own_columns(np.column_stack([school * 1.5, np.arange(30)]), school).tolist()
    [True, False]
    """
    values = cluster_values(numbers, clusters, int(clusters.max()) + 1)
    is_own: Bools = np.count_nonzero(np.abs(numbers - values[clusters]) > 0, axis=0) == 0
    for j in np.flatnonzero(is_own):
        seen = numbers[~np.isnan(numbers[:, j]), j]
        shares = np.unique(seen, return_counts=True)[1] / len(seen)
        n_repeats = len(seen) - np.count_nonzero(~np.isnan(values[:, j]))
        is_own[j] = n_repeats > 0 and -n_repeats * np.log(shares @ shares) >= least
    return is_own
