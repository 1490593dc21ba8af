"""Bias on samples from real clustered tables, imputed at two levels and at one.

A sample loses a third of several columns, a cluster's own among them, at random given a complete
column. Bias is measured against the same sample before deletion, in that estimate's errors.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import minimize_scalar

import mlmissing as mm
from tests.calibration.calibrate_real import squared_bias
from tests.calibration.coverage import delete
from tests.calibration.simulation import replicate
from tests.sweep.tables import load

RATE, REPLICATIONS, M, LARGEST = 1 / 3, 60, 5, 15
MOST_BIAS = 0.3


class Population(NamedTuple):
    """The first of the `rows` columns is the outcome. The last of each level drives its holes."""

    name: str
    cluster: str
    n_clusters: int
    rows: str
    own: str


POPULATIONS = [
    Population("mlmRev/Hsb82", "school", 60, "mAch minrty sx ses", "sector meanses"),
    Population("mlmRev/Exam", "school", 50, "normexam sex standLRT", "schgend schavg"),
    Population("mlmRev/egsingle", "childid", 200, "math retained year", "black size lowinc"),
    Population(
        "nlme/bdf", "schoolNR", 70, "langPOST langPRET ses Minority IQ.verb", "satiprin schoolSES"
    ),
    Population("mlmRev/Contraception", "district", 50, "use livch urban age", ""),
]


def sample(population, table, rng):
    """A complete sample of up to `LARGEST` rows from each of some clusters, and it with holes."""
    cluster, rows, own = population.cluster, population.rows.split(), population.own.split()
    chosen = rng.choice(table[cluster].unique(), population.n_clusters, replace=False)
    full = table.loc[table[cluster].isin(chosen), [cluster, *rows, *own]]
    full = full.sample(frac=1, random_state=rng).groupby(cluster).head(LARGEST)
    holed = full.copy()
    for names, unit in [(rows, np.arange(len(full))), (own, pd.factorize(full[cluster])[0])]:
        for name in names[:-1]:
            ranks = full[names[-1]].groupby(unit).first().rank()
            drive = stats.norm.ppf(ranks / (len(ranks) + 1))
            holed[name] = full[name].mask(np.isnan(delete(drive, RATE, drive, rng))[unit])
    return full, holed


def random_intercept_fit(y, x, of_row):
    """The slopes and then the intraclass correlation by REML, and their standard errors."""
    both, sizes = np.column_stack([np.ones(len(y)), x, y]), np.bincount(of_row)
    totals, df = pd.DataFrame(both).groupby(of_row).sum().to_numpy(), len(y) - x.shape[1] - 1

    def factor(icc):
        shrunk = totals.T * icc / (1 - icc + sizes * icc)
        return np.linalg.cholesky(both.T @ both - shrunk @ totals)

    def deviance(icc):
        logs = 2 * np.log(factor(icc).diagonal())
        return df * logs[-1] + logs[:-1].sum() + np.log1p(sizes * icc / (1 - icc)).sum()

    icc = minimize_scalar(deviance, bounds=(0, 0.99), options={"xatol": 1e-3}).x
    lower, n = factor(icc), sizes.mean()
    inverse = np.linalg.inv(lower[:-1, :-1])
    errors = lower[-1, -1] * np.sqrt((inverse**2).sum(axis=0) / df)
    icc_error = (1 - icc) * (1 + (n - 1) * icc) * np.sqrt(2 / (n * (n - 1) * len(sizes)))
    return np.append(lower[-1, :-1] @ inverse, icc), np.append(errors, icc_error)


def estimands(population, table, levels):
    """(kind, name) to an estimate and its error: a mixed model, and each column's mean and ICC."""
    of_row, found = pd.factorize(table[population.cluster])[0], {}
    table = table.drop(columns=population.cluster).astype(levels)
    coded = pd.get_dummies(table, drop_first=True, dtype=float)
    outcome, *others = sorted(coded, key=lambda name: not name.startswith(table.columns[0]))
    is_own = {name: name.startswith(tuple(population.own.split())) for name in coded}
    fit = random_intercept_fit(coded[outcome].to_numpy(), coded[others].to_numpy(), of_row)
    for name, *pair in zip(others, fit[0][1:], fit[1][1:], strict=False):
        found["between slopes" if is_own[name] else "within slopes", name] = pair
    for name, cells in coded.items():
        if is_own[name]:
            means = cells.groupby(of_row).mean()
            found["means", name] = means.mean(), means.sem()
        else:
            fit = random_intercept_fit(cells.to_numpy(), np.empty((len(cells), 0)), of_row)
            found["means", name], found["ICCs", name] = np.transpose(fit)
    return found


def trial(population, table, rng):
    """By number of levels, each estimand's error in standard errors."""
    full, holed = sample(population, table, rng)
    text = full.select_dtypes(exclude="number")
    levels = {name: pd.CategoricalDtype(sorted(cells.unique())) for name, cells in text.items()}
    before = estimands(population, full, levels)
    estimate, error = np.transpose([*before.values()])
    options = {
        "two levels": {"cluster": population.cluster, "time": False},
        "one level": {"cluster": False, "exclude": population.cluster},
    }
    errors = {}
    for label, given in options.items():
        tables = mm.impute(holed, m=M, seed=rng, where=True, **given)
        after = np.mean([[*estimands(population, t, levels).values()] for t in tables], axis=0)
        errors[label] = (after[:, 0] - estimate) / error
    return pd.DataFrame(errors, pd.MultiIndex.from_tuples(before, names=["kind", "name"]))


def bias(errors):
    """The root mean square over the estimands, less simulation noise, for each method."""
    return errors.apply(lambda e: max(squared_bias(e.unstack("sample").T.to_numpy()), 0) ** 0.5)


def study(replications):
    found = {}
    for population in POPULATIONS:
        job = partial(trial, population, load(population.name))
        for k, errors in enumerate(replicate(job, replications, population.name)):
            found[population.name, k] = errors
    return pd.concat(found, names=["table", "sample"])


def run(share):
    errors = study(REPLICATIONS * share)
    parts = [errors.groupby(level, sort=False).apply(bias) for level in ("table", "kind")]
    table = pd.concat([*parts, bias(errors).to_frame("all").T])
    print(table.round(2).to_string())
    worse = parts[0].index[parts[0]["two levels"] > parts[0]["one level"]]
    misses = [f"more bias at two levels than at one on {name}" for name in worse]
    return misses + ["the bias at two levels"] * bool(table.loc["all", "two levels"] > MOST_BIAS)
