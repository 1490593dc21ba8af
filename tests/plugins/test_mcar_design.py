"""The tests of MCAR for weighted and clustered rows."""

import numpy as np
import pytest
from scipy.optimize import minimize

import mlmissing as mm
from tests.calibration.calibrate_design import TESTS, clustered

DATA = clustered(30, 8, np.random.default_rng(1)).drop(columns="own")
WEIGHTS = np.random.default_rng(2).integers(1, 4, len(DATA))


def test_littles_statistic_is_that_of_repeated_rows_scaled_to_the_rows():
    found = mm.mcar_test(DATA.assign(w=WEIGHTS), weights="w", cluster="school")
    repeated = mm.mcar_test(DATA.loc[DATA.index.repeat(WEIGHTS), list("abcd")])
    assert found.statistic == pytest.approx(repeated.statistic / WEIGHTS.mean(), rel=1e-4)
    assert found.df == repeated.df
    assert np.isnan(found.pvalue_chi2)


def test_the_covariances_part_is_the_least_quadratic_misfit():
    data = DATA[["a", "b", "c", "school"]]
    fit, values = mm.estimate(data), data.iloc[:, :3]
    cov, residuals = fit.cov.to_numpy(), values - fit.mean

    def misfit(change):
        moved, total = cov + change[[[0, 1, 2], [1, 3, 4], [2, 4, 5]]], 0
        for _, rows in residuals.groupby([values["b"].isna(), values["c"].isna()]):
            seen = np.ix_(*[rows.notna().any().to_numpy()] * 2)
            r = rows.dropna(axis=1).to_numpy()
            gap = np.linalg.solve(cov[seen], r.T @ r / len(r) - moved[seen])
            total += len(r) * np.trace(gap @ gap) / 2
        return total

    both, means = (mm.mcar_test(data, name).statistic for name in ("hartley-hocking", "little"))
    assert both - means == pytest.approx(minimize(misfit, np.zeros(6), tol=1e-3).fun, rel=1e-3)


@pytest.mark.parametrize("test", TESTS)
def test_copies_of_each_row_in_its_cluster_add_no_evidence(test):
    copied = DATA.loc[DATA.index.repeat(10)]
    assert mm.mcar_test(copied, test, permutations=39).pvalue > 0.05
    assert (
        mm.mcar_test(copied, test, permutations=39, cluster=False, exclude="school").pvalue <= 0.05
    )


@pytest.mark.parametrize("test", TESTS)
def test_holes_that_depend_on_a_column_are_found(test):
    data = clustered(50, 12, np.random.default_rng(1), slope=0.8, weighted=True)
    assert mm.mcar_test(data, test, weights="w", permutations=39).pvalue <= 0.05


def test_groups_that_share_their_clusters_add_their_statistics():
    data = DATA.assign(w=1.0, g=WEIGHTS > 1)[["a", "b", "school", "w", "g"]]
    fit = mm.estimate(data, "multigroup", group="g", weights="w", permutations=19)
    apart = [mm.mcar_test(rows[["a", "b"]]).statistic for _, rows in data.groupby("g")]
    assert fit.mcar_tests["little"].statistic == pytest.approx(sum(apart), rel=1e-4)
    assert fit.mcar_tests["little"].pvalue > 0.05
