"""Two levels: a factor model against lavaan, augmentation against pan, and how the cost grows."""

from functools import partial

import numpy as np

import mlmissing as mm
from tests.benchmarks import harness
from tests.benchmarks.bench_imputation import agree
from tests.benchmarks.workloads import SCHOOLS_BETWEEN, SCHOOLS_WITHIN, schools

MODEL = f"level: 1\n{SCHOOLS_WITHIN}\nlevel: 2\n{SCHOOLS_BETWEEN}"
TEN_TIMES = {"clusters": {"clusters": 4000}, "rows": {"size": 250}}


def fit_factors(data):
    fit = mm.estimate(data, model=MODEL, cluster="school")
    return fit.params, fit.bse, fit.test.statistic


def augment(data):
    return mm.impute(data, "norm", cluster="school", m=1, chains=1, burn_in=99, thin=1, seed=1)


JOBS = {"Two-level factor model": fit_factors, "100 two-level steps": augment}


def run(only):
    if only and "schools" not in only:
        return []
    data = schools()
    ours = {label: harness.seconds(partial(job, data)) for label, job in JOBS.items()}
    estimates, errors, chi_square = fit_factors(data)
    lavaan = harness.peer("levels_lavaan.R", data, MODEL, blas_threads=[1])
    loadings = estimates.index.str.contains("=~")
    np.testing.assert_allclose(estimates[loadings], lavaan["loadings"], atol=2e-3)
    np.testing.assert_allclose(errors[loadings], lavaan["se"], rtol=1e-2)
    np.testing.assert_allclose(chi_square, lavaan["chisq"], atol=2e-2)
    pan = harness.peer("levels_pan.R", data, blas_threads=[1])
    agree(data.drop(columns="school"), [each.drop(columns="school") for each in augment(data)], pan)
    misses = []
    peers = ("lavaan", lavaan["seconds"], 100), ("pan", pan["seconds"], 3)
    for (label, job), peer in zip(JOBS.items(), peers, strict=True):
        misses += harness.compare(label, ours[label], *peer)
        peak = harness.peak_bytes(partial(job, data))
        for what, sizes in TEN_TIMES.items():
            larger, name = partial(job, schools(**sizes)), f"{label}, ten times the {what}"
            misses += harness.at_most(f"{name}: time", harness.seconds(larger) / ours[label], 11)
            misses += harness.at_most(f"{name}: memory", harness.peak_bytes(larger) / peak, 11)
    return misses
