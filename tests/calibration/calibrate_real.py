"""Bias and coverage on samples from real tables, beside mice.

A sample loses a third of four or five columns, completely at random or given a complete column.
Bias is measured against the same sample before deletion, in that estimate's standard errors.
"""

import zlib
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import mlmissing as mm
from tests.calibration import mice
from tests.calibration.coverage import METHODS, delete
from tests.calibration.estimands import Estimands
from tests.calibration.populations import TUNED, UNTOUCHED, rows_of

ROWS, RATE, REPLICATIONS, M = 800, 1 / 3, 60, 5
MECHANISMS = ("MCAR", "MAR")


def samples(population, mechanism, replications):
    """Pairs of a complete sample and the same with holes.

    Rows are drawn without replacement, or a hole could be filled from its own twin.
    """
    rows = rows_of(population)
    seeds = np.random.SeedSequence(zlib.crc32(f"{population.name} {mechanism}".encode()))
    for rng in map(np.random.default_rng, seeds.spawn(max(2, round(replications)))):
        full = rows.sample(min(ROWS, len(rows) // 2), random_state=rng).reset_index(drop=True)
        drive = stats.norm.ppf(full[population.driver].rank() / (len(full) + 1))
        drive *= mechanism == "MAR"
        holes = {n: np.isnan(delete(drive, RATE, drive, rng)) for n in population.holes.split()}
        yield full, full.assign(**{name: full[name].mask(gone) for name, gone in holes.items()})


def pooled(estimands, tables):
    """Estimands × (estimate, half-width of its interval), by Rubin's rules."""
    return rubin(*np.array([list(estimands(table).values()) for table in tables]).T)


def rubin(estimates, variances):
    m = estimates.shape[1]
    between = (1 + 1 / m) * estimates.var(axis=1, ddof=1) + 1e-300
    total = variances.mean(axis=1) + between
    df = (m - 1) / np.maximum((between / total) ** 2, 1e-6)
    return np.column_stack([estimates.mean(axis=1), np.sqrt(total) * stats.t.ppf(0.975, df)])


def by_ours(estimands, holed, seed, method, **options):
    return pooled(estimands, mm.impute(holed, method, m=M, seed=seed, n_jobs=1, **options))


def errors(population, mechanism, method, replications, **options):
    """One row per sample and estimand: the error in standard errors, and whether it is covered."""
    estimands, rows = Estimands(population), rows_of(population)
    full, holed = zip(*samples(population, mechanism, replications), strict=True)
    if method == "mice":
        found = [pooled(estimands, tables) for tables in mice.imputations(holed)]
    else:
        jobs = (delayed(by_ours)(estimands, d, k, method, **options) for k, d in enumerate(holed))
        found = Parallel(n_jobs=-1)(jobs)
    truth = estimands(rows)
    estimate, margin = np.array(found).T
    before, variance = np.array([list(estimands(table).values()) for table in full]).T
    # A sample is a large part of a small population, so its error is scaled up to that of
    # independent rows, which every interval assumes.
    sampling = before - np.array([value for value, _ in truth.values()])[:, None]
    sampling /= np.sqrt(1 - len(full[0]) / len(rows))
    columns = {
        "error": (estimate - before) / np.sqrt(variance.mean(axis=1, keepdims=True)),
        "covered": np.abs(estimate - before + sampling) <= margin,
        "complete": np.abs(sampling) <= 1.96 * np.sqrt(variance),
    }
    keys = [(population.name, mechanism, *name, k) for name in truth for k in range(len(full))]
    index = pd.MultiIndex.from_tuples(keys, names=["table", "holes", "kind", "name", "sample"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def squared_bias(error):
    """The mean over the columns of samples × estimands, less the part that is simulation noise."""
    return np.mean(error.mean(axis=0) ** 2 - error.var(axis=0, ddof=1) / len(error))


def by_sample(scores):
    return scores["error"].unstack("sample").to_numpy().T


def bias(scores):
    return np.sqrt(max(squared_bias(by_sample(scores)), 0))


def is_worse(ours, theirs):
    """Whether our squared bias is larger by over two of its jackknife errors."""
    ours, theirs, n = by_sample(ours), by_sample(theirs), ours.index.levshape[-1]
    excess = [
        squared_bias(np.delete(ours, k, 0)) - squared_bias(np.delete(theirs, k, 0))
        for k in range(n)
    ]
    return np.mean(excess) > 2 * np.sqrt((n - 1) * np.var(excess))


def report(scores):
    """Bias by table, mechanism and kind of estimand, then bias and coverage over all."""
    columns = {}
    for method, own in scores.items():
        parts = [own.groupby(level, sort=False).apply(bias) for level in ("table", "holes", "kind")]
        overall = {"all": bias(own), "coverage": 100 * own["covered"].mean()}
        overall["complete samples' coverage"] = 100 * own["complete"].mean()
        columns[method] = pd.concat([*parts, pd.Series(overall)])
    return pd.DataFrame(columns)


def run(share):
    misses = []
    for label, populations in {"tuned on": TUNED, "untouched": UNTOUCHED}.items():
        scores = {
            method: pd.concat(
                errors(population, mechanism, method, REPLICATIONS * share)
                for population, mechanism in product(populations, MECHANISMS)
            )
            for method in [*METHODS, *["mice"] * mice.IS_INSTALLED]
        }
        table, ours = report(scores), scores[METHODS[0]]
        print(f"Tables {label}\n{table.round(2).to_string()}\n", flush=True)
        if abs(ours["covered"].mean() - ours["complete"].mean()) > 0.03:
            misses.append(f"coverage on the tables {label}")
        if "mice" in scores:
            if populations is UNTOUCHED and bias(ours) > bias(scores["mice"]) / 2:
                misses.append("half of mice's bias")
            worse = [
                p.name
                for p in populations
                if is_worse(ours.loc[[p.name]], scores["mice"].loc[[p.name]])
            ]
            misses += [f"worse than mice on {name}" for name in worse]
    return misses
