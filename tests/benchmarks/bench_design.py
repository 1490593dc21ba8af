"""A factor model of clustered rows, from a DataFrame to its sandwich errors and scaled test."""

from functools import partial

import numpy as np

import mlmissing as mm
from tests.benchmarks import harness
from tests.benchmarks.workloads import SCHOOLS_WITHIN, schools


def fit_clustered(data):
    fit = mm.estimate(data, model=SCHOOLS_WITHIN, cluster="school")
    return fit.params, fit.bse, fit.test.statistic


def run(only):
    if not harness.chosen({"schools": None}, only):
        return []
    data = schools()
    job, (estimates, errors, chi_square) = partial(fit_clustered, data), fit_clustered(data)
    answer = harness.peer("clustered_lavaan.R", data, SCHOOLS_WITHIN, blas_threads=[1])
    np.testing.assert_allclose(estimates[:12], answer["loadings"], atol=1e-3)
    np.testing.assert_allclose(errors[:12], answer["se"], rtol=1e-2)
    np.testing.assert_allclose(chi_square, answer["chisq"], rtol=1e-3)
    ours = harness.seconds(job)
    misses = harness.compare("Cluster-robust, schools", ours, "lavaan", answer["seconds"], 300)
    for more, tables in {
        "clusters": (schools(clusters=1000), schools(clusters=10_000)),
        "rows in each": (schools(size=60), schools(size=600)),
    }.items():
        jobs = [partial(fit_clustered, table) for table in tables]
        for what, measure in {"time": harness.seconds, "memory": harness.peak_bytes}.items():
            small, large = map(measure, jobs)
            label = f"Cluster-robust: {what} for ten times the {more}"
            misses += harness.at_most(label, large / small, 11)
    return misses
