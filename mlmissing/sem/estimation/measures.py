"""Fit measures from chi-square statistics and residuals, under lavaan's names."""

import math

import numpy as np

from mlmissing.arrays import Bools, Floats
from mlmissing.gaussian.normal import Normal
from mlmissing.results.tests import ChiSquare

RMSEA_LEVEL = 0.90
CLOSE_FIT = 0.05


def conventional(test: ChiSquare, null: ChiSquare, nobs: float, n_groups: int) -> dict[str, float]:
    """The measures that ignore any scaling of the model's test and the baseline's, `null`."""
    test, null = test._replace(scaling=1.0), null._replace(scaling=1.0)
    tests = chi_square(test) | chi_square(null, "baseline.")
    return tests | comparative(test, null) | rmsea(test, nobs, n_groups)


def chi_square(test: ChiSquare, prefix: str = "", suffix: str = "") -> dict[str, float]:
    values = {"chisq": test.scaled, "df": test.df, "pvalue": test.pvalue}
    measures = {prefix + name + suffix: value for name, value in values.items()}
    return measures | ({f"{prefix}chisq.scaling.factor": test.scaling} if suffix else {})


def comparative(test: ChiSquare, baseline: ChiSquare, suffix: str = "") -> dict[str, float]:
    """CFI and TLI."""
    misfit, worst = np.maximum([test.excess, baseline.excess], 0)
    cfi = 1 - misfit / np.maximum(misfit, worst) if misfit else 1.0
    tli = 1.0
    if test.df and baseline.df and baseline.excess:
        tli = 1 - (test.excess / test.df) / (baseline.excess / baseline.df)
    return {f"cfi{suffix}": float(cfi), f"tli{suffix}": tli}


def rmsea(test: ChiSquare, nobs: float, n_groups: int, suffix: str = "") -> dict[str, float]:
    """RMSEA with its 90% interval and its test of close fit."""
    per_df = n_groups / (nobs * test.df) if test.df else 0.0
    tail = (1 - RMSEA_LEVEL) / 2
    lower, upper = (_noncentrality(test, below) for below in (1 - tail, tail))
    values = {
        "rmsea": math.sqrt(np.maximum(test.excess, 0) * per_df),
        "rmsea.ci.lower": math.sqrt(lower * per_df),
        "rmsea.ci.upper": math.sqrt(upper * per_df),
        "rmsea.pvalue": 1 - _below(test, CLOSE_FIT**2 / per_df) if test.df else math.nan,
    }
    return {name + suffix: value for name, value in values.items()}


def _below(test: ChiSquare, noncentrality: float) -> float:
    from scipy.special import chndtr

    return float(chndtr(test.scaled, test.df, noncentrality / test.scaling))


def _noncentrality(test: ChiSquare, below: float) -> float:
    """The noncentrality that puts this share of the distribution below the statistic."""
    from scipy.special import chndtrinc

    if not test.df or _below(test, 0.0) <= below:
        return 0.0
    return test.scaling * float(chndtrinc(test.scaled, test.df, below))


def srmr(saturated: Normal, implied: Normal, unlinked: Bools) -> float:
    """Bentler's SRMR of one group, over the means and covariances that its data show."""
    sd = np.sqrt(np.diag(saturated.cov))
    of_means = ((saturated.mean - implied.mean) / sd)[~unlinked.diagonal()]
    of_covs = ((saturated.cov - implied.cov) / np.outer(sd, sd))[np.triu(~unlinked)]
    return math.hypot(*of_means, *of_covs) / math.sqrt(len(of_means) + len(of_covs))


def srmr_of_level(saturated: Floats, implied: Floats) -> float:
    """The SRMR of one level's covariance matrices, which lavaan compares as correlations."""
    with np.errstate(invalid="ignore", divide="ignore"):
        first, second = (
            c / np.sqrt(np.outer(np.diag(c), np.diag(c))) for c in (saturated, implied)
        )
    return float(np.sqrt(np.mean(np.square(first - second)[np.triu_indices(len(first))])))
