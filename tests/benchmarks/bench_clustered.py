"""Two-level chained equations against mice with 2l.pan, and their growth with the table."""

from functools import partial

import numpy as np

import mlmissing as mm
from tests.benchmarks import harness
from tests.benchmarks.workloads import schools

TARGET, MOST_GROWTH = 100, 11
LARGER = {"clusters": (4000, 25), "rows in each": (400, 250)}


def job(data):
    """One chain of five sweeps, as mice's is. The time includes the choice of the models."""
    return partial(mm.impute, data, cluster="school", m=1, chains=1, burn_in=4, thin=1, seed=1)


def agree(data, completed, answer):
    """Two random completions have much the same means, and variances between schools."""
    means = completed.groupby("school").mean()
    assert np.abs((means.mean() - answer["mean"][:-1]) / data[means.columns].sem()).max() < 4
    assert np.abs(means.var() / answer["between"][:-1] - 1).max() < 0.15


def run(only):
    if only and "schools" not in only:
        return []
    data = schools()
    answer, ours = (
        harness.peer("clustered_mice.R", data, blas_threads=[1]),
        harness.seconds(job(data)),
    )
    agree(data, job(data)()[0], answer)
    misses = harness.compare("Chained imputation, schools", ours, "mice", answer["seconds"], TARGET)
    default = harness.seconds(partial(mm.impute, data, seed=1))
    print(f"With the defaults, 20 imputations take {default:.2f} s")
    for label, shape in LARGER.items():
        growth = harness.seconds(job(schools(*shape))) / ours
        misses += harness.at_most(f"Ten times the {label}: time", growth, MOST_GROWTH, "x")
    return misses
