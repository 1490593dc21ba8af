"""Bias and coverage of `mm.fit` on real tables, of which the analysis model is not exactly true.

The model is y ~ d * a + b. A sample loses a third of a and of b, given d or given y. Bias is
measured against the same sample before deletion, in that estimate's standard errors.
"""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import mlmissing as mm
from tests.calibration.calibrate_real import RATE, ROWS, rubin, squared_bias
from tests.calibration.coverage import delete
from tests.calibration.estimands import regression
from tests.calibration.populations import TUNED, UNTOUCHED, rows_of
from tests.calibration.simulation import replicate

M, REPLICATIONS = 5, 60
MOST_BIAS, MOST_UNDERCOVERAGE = 0.4, 3.0
FORMULA, TERMS = "y ~ d * a + b", ["d", "a", "d:a", "b"]


@cache
def renamed(population):
    """The table with y, d, a and b. Two-valued columns serve where there are too few numbers."""
    rows = rows_of(population).copy()
    for name in population.logged.split():
        rows[name] = np.log(rows[name])
    holes = [name for name in population.holes.split() if name != population.linear]
    numbers = [name for name in holes if rows[name].dtype != "category"]
    a, b, *_ = numbers + [name for name in holes if rows[name].nunique() == 2]
    rows = rows.rename(columns={population.linear: "y", population.driver: "d", a: "a", b: "b"})
    codes = {n: 1.0 * rows[n].cat.codes for n in "ab" if rows[n].dtype == "category"}
    return rows.assign(d=rows["d"] - rows["d"].mean(), **codes)


def fitted(frame):
    """Terms × (estimate, variance by the sandwich)."""
    y, d, a, b = (frame[name].to_numpy(float) for name in "ydab")
    design = np.column_stack([d, a, d * a, b, np.ones(len(y))])
    return np.array(regression(design, y, False))[:, :-1]


def pooled(tables):
    """The estimates and the half-widths of their intervals, by Rubin's rules."""
    estimates, variances = np.array([fitted(table) for table in tables]).transpose(1, 0, 2)
    return rubin(estimates.T, variances.T).T


ROUTES = {
    "listwise": lambda holed, rng: pooled([holed.dropna()] * 2),
    "ordinary": lambda holed, rng: pooled(mm.impute(holed, m=M, seed=rng, n_jobs=1)),
    "suited": lambda holed, rng: pooled(mm.impute(holed, formula=FORMULA, m=M, seed=rng, n_jobs=1)),
}


def study(population, driver, replications, routes=tuple(ROUTES)):
    """Samples × routes × terms, of the error in standard errors and of whether it is covered.

    The last route is the complete sample.
    """
    rows = renamed(population)
    truth, n = fitted(rows)[0], min(ROWS, len(rows) // 2)

    def trial(rng):
        full = rows.sample(n, random_state=rng, ignore_index=True)
        drive = stats.norm.ppf(full[driver].rank() / (n + 1))
        holed = full.assign(**{name: delete(full[name], RATE, drive, rng) for name in "ab"})
        return [*(ROUTES[route](holed, rng) for route in routes), pooled([full] * 2)]

    found = np.array(replicate(trial, replications, f"{population.name} {driver}"))
    estimates, margins = found[:, :, 0], found[:, :, 1]
    moved, se = estimates - estimates[:, -1:], np.sqrt((margins[:, -1] ** 2).mean(axis=0)) / 1.96
    sampling = (estimates[:, -1:] - truth) / np.sqrt(1 - n / len(rows))
    return moved / se, np.abs(moved + sampling) <= margins


def report(populations, replications, routes=tuple(ROUTES)):
    studies = [study(*each, replications, routes) for each in product(populations, "dy")]
    errors, covered = np.array(studies).transpose(1, 3, 4, 2, 0)

    def bias(errors):
        return np.sqrt(max(np.mean([squared_bias(term) for term in errors]), 0))

    rows = [
        {term: bias(error[[k]]) for k, term in enumerate(TERMS)}
        | {"all": bias(error), "spread": np.sqrt(error.var(axis=1, ddof=1).mean())}
        | {"coverage": 100 * covers.mean()}
        for error, covers in zip(errors, covered, strict=True)
    ]
    return pd.DataFrame(rows, [*routes, "complete"])


def run(share):
    misses = []
    for label, populations in {"tuned on": TUNED, "untouched": UNTOUCHED}.items():
        table = report(populations, REPLICATIONS * share)
        print(f"Tables {label}\n{table.round(2).to_string()}\n", flush=True)
        if table.loc["suited", "all"] > min(MOST_BIAS, table.loc["ordinary", "all"]):
            misses.append(f"bias on the tables {label}")
        if table["coverage"].diff()["complete"] > MOST_UNDERCOVERAGE:
            misses.append(f"coverage on the tables {label}")
    return misses
