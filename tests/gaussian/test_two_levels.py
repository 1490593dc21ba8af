"""The two-level engine against one large normal distribution for each cluster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from mlmissing.gaussian.levels import layout
from mlmissing.gaussian.levels.em import fit_two_levels
from mlmissing.gaussian.levels.information import information, scores
from mlmissing.gaussian.levels.layout import ClusteredRows
from mlmissing.gaussian.levels.likelihood import TwoLevel, evaluate
from tests import oracle

IS_OWN = np.array([False, True, False, False, True])
SIZES = [1, 1, 2, 3, 5, 4, 9, 2, 1, 6, 3]


def awkward_rows(weighted=False):
    """Shuffled rows of unequal clusters, with holes in rows and in whole clusters."""
    rng = np.random.default_rng(0)
    clusters = rng.permutation(np.repeat(2 * np.arange(len(SIZES)), SIZES))
    values = rng.normal(size=(22, 5))[clusters] + rng.normal(size=(len(clusters), 5)) * ~IS_OWN
    values[(rng.random(values.shape) < 0.25) | (rng.random((22, 5)) < 0.2)[clusters]] = np.nan
    values[clusters == 4] = np.nan
    weights = rng.integers(0, 4, 22)[clusters] / 2 if weighted else None
    return ClusteredRows(values, clusters, IS_OWN, weights)


def moments(kind):
    rng = np.random.default_rng(1)
    within, between = rng.normal(size=(2, 5, 8)) / 3
    within[IS_OWN] = 0
    if kind != "regular":  # Rank 2, and the first variable varies only within clusters.
        between[0], between[:, 2:] = 0, 0
    improper = np.diag([0, 0, 0.002, 0, 0]) * (kind == "improper")
    return TwoLevel(rng.normal(size=5) / 3, within @ within.T, between @ between.T - improper)


def directions():
    rng = np.random.default_rng(2)
    within, between = rng.normal(size=(2, 6, 5, 5)) / 10
    within[:, IS_OWN], within[:, :, IS_OWN], within[:2], between[1:3] = 0, 0, 0, 0
    return TwoLevel(rng.normal(size=(6, 5)), within + within.mT, between + between.mT)


def moved(at, step):
    return TwoLevel(*(x + np.tensordot(step, d, 1) for x, d in zip(at, directions(), strict=True)))


def logliks(rows, at):
    """Each cluster's, with a place for those numbers that no cluster has."""
    found = np.zeros(rows.clusters.max() + 1)
    for j in np.unique(rows.clusters):
        cells, mean, cov = oracle.whole_cluster(rows.values[rows.clusters == j], rows.is_own, *at)
        weight = 1 if rows.weights is None else rows.weights[rows.clusters == j][0]
        found[j] = weight * oracle.casewise_loglik(cells[None], mean, cov)[0]
    return found


def gradient(rows, at):
    _, *slopes, _ = evaluate(rows, at)
    return sum(np.tensordot(d, s, s.ndim) for d, s in zip(directions(), slopes, strict=True))


def differences(function, at):
    steps = 1e-6 * np.eye(6)
    return np.array([function(moved(at, s)) - function(moved(at, -s)) for s in steps]) / 2e-6


@pytest.mark.parametrize("kind", ["regular", "singular", "improper"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_likelihood_and_its_derivatives(kind, weighted, monkeypatch):
    monkeypatch.setattr(layout, "NUMBERS_IN_A_BATCH", 150 if weighted else 10**6)
    rows, at = awkward_rows(weighted), moments(kind)
    assert (len(rows.batches) > 1) == weighted
    assert evaluate(rows, at).loglik == pytest.approx(logliks(rows, at).sum(), rel=1e-10)
    by_cluster = differences(lambda there: logliks(rows, there), at).T
    assert_allclose(scores(rows, at, directions(), 21), by_cluster, rtol=1e-5, atol=1e-6)
    assert_allclose(gradient(rows, at), by_cluster.sum(axis=0), rtol=1e-5)
    curvature = differences(lambda there: gradient(rows, there), at)
    assert_allclose(information(rows, at, directions()), -curvature, rtol=1e-5)


def test_moments_that_no_cluster_could_have_are_outside_the_domain():
    at = moments("singular")
    assert evaluate(awkward_rows(), at._replace(between=at.between - np.diag(~IS_OWN))) is None
    assert evaluate(awkward_rows(), at._replace(within=0 * at.within)) is None


def test_em_gives_the_analysis_of_variance_on_balanced_rows():
    rng = np.random.default_rng(3)
    table = rng.normal(size=(30, 1, 3)) + rng.normal(size=(30, 4, 3))
    rows = ClusteredRows(np.vstack(table), np.arange(120) // 4, np.zeros(3, bool))
    fit = fit_two_levels(rows, np.ones(3, bool), None, 1e-9, 100)
    means, deviations = table.mean(axis=1), np.vstack(table - table.mean(axis=1, keepdims=True))
    within = deviations.T @ deviations / 90
    expected = means.mean(axis=0), within, np.cov(means.T, ddof=0) - within / 4
    assert_allclose(np.vstack(fit.moments), np.vstack(expected), atol=1e-8)


def test_em_reaches_a_singular_between_covariance_in_a_few_steps():
    rng = np.random.default_rng(5)
    clusters = np.repeat(np.arange(30), rng.integers(1, 12, 30))
    values = rng.normal(size=(30, 1))[clusters] / 2 + rng.normal(size=(len(clusters), 3))
    values[rng.random(values.shape) < 0.2] = np.nan
    rows, lower = ClusteredRows(values, clusters, np.zeros(3, bool)), np.tril_indices(3)
    fit = fit_two_levels(rows, np.ones(3, bool), None, 1e-8, 60)

    def deviance(free):
        roots = np.zeros((2, 3, 3))
        roots[:, *lower] = free[3:].reshape(2, 6)
        loglik, mean, *covs, _ = evaluate(rows, TwoLevel(free[:3], *roots @ roots.mT))
        return -loglik, -np.append(mean, (2 * np.array(covs) @ roots)[:, *lower])

    best = optimize.minimize(deviance, np.append(np.zeros(3), [np.eye(3)[lower]] * 2), jac=True)
    assert fit.convergence.converged
    assert abs(np.linalg.eigvalsh(fit.moments.between)[0]) < 1e-12
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-7)
