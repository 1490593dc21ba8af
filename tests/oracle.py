"""The slow, obvious version of the engine: one row at a time, straight from the textbook."""

import numpy as np
from scipy.stats import multivariate_normal


def casewise_loglik(values, mean, cov):
    def one(row):
        seen = ~np.isnan(row)
        if not seen.any():
            return 0.0
        return multivariate_normal.logpdf(row[seen], mean[seen], cov[np.ix_(seen, seen)])

    return np.array([one(row) for row in values])


def conditional(row, mean, cov):
    """The row with its holes at their conditional means, and their covariance."""
    hole = np.isnan(row)
    slopes = np.linalg.solve(cov[np.ix_(~hole, ~hole)], cov[np.ix_(~hole, hole)]).T
    filled, spread = row.copy(), np.zeros_like(cov)
    filled[hole] = mean[hole] + slopes @ (row - mean)[~hole]
    spread[np.ix_(hole, hole)] = cov[np.ix_(hole, hole)] - slopes @ cov[np.ix_(~hole, hole)]
    return filled, spread


def scatter(values, mean, cov):
    """E Σ vv′ with v = [x − μ, 1], over the rows with something observed."""
    total = np.zeros((len(mean) + 1,) * 2)
    for row in values[~np.isnan(values).all(axis=1)]:
        filled, spread = conditional(row, mean, cov)
        residual = np.append(filled - mean, 1)
        total += np.outer(residual, residual) + np.pad(spread, (0, 1))
    return total


def em(values, iterations=300):
    mean, cov = np.nanmean(values, axis=0), np.diag(np.nanvar(values, axis=0))
    for _ in range(iterations):
        moments = scatter(values, mean, cov)
        moments /= moments[-1, -1]
        step = moments[-1, :-1]
        mean, cov = mean + step, moments[:-1, :-1] - np.outer(step, step)
    return mean, cov


def random_moments(rng, p):
    root = rng.normal(size=(p, p + 3))
    return rng.normal(size=p) / 2, root @ root.T / (p + 3) + 0.2 * np.eye(p)


def incomplete_sample(rng, n, p, rate):
    values = rng.multivariate_normal(*random_moments(rng, p), size=n)
    values[rng.random((n, p)) < rate] = np.nan
    return values


def whole_cluster(values, is_own, mean, within, between):
    """A cluster's cells in one vector, its own variables only once, and that vector's moments."""
    n, cells = len(values), values.copy()
    cells[0, is_own], cells[1:, is_own] = np.fmax.reduce(values[:, is_own]), np.nan
    cov = np.kron(np.eye(n), within) + np.kron(np.ones((n, n)), between)
    return cells.ravel(), np.tile(mean, n), cov
