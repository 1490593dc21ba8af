"""Real mixed tables with no options: possible values, agreement across seeds, and time."""

import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.datasets import fertility

import mlmissing as mm
from tests.benchmarks import harness
from tests.tables import correlated, survey, with_holes

PACKAGES = {"airquality": "datasets", "bfi": "psych", "riskfactors": "naniar", "africa": "Amelia"}
PACKAGES |= dict.fromkeys(
    ["nhanes2", "brandsma", "selfreport", "walking", "mammalsleep", "fdd"], "mice"
)
TARGETS = {"bfi": 50, "brandsma": 30}
"""Times mice's speed, for the default imputer."""
SHAPES = {"sparse": ((2000, 20), 0.9, 10), "wide": ((3000, 1000), 0.02, 120)}
"""A table's shape, the share of it to delete, and the seconds that the default may take."""
TIMED = {"airquality", "nhanes2", "walking", "mammalsleep", *TARGETS}


def load(name):
    if name == "fertility":
        return fertility.load_pandas().data
    if name == "bfi":
        return pd.read_csv(harness.HERE.parent / "reference" / "data" / "bfi.csv")
    rscript = harness.RSCRIPT_AMELIA if name == "africa" else harness.RSCRIPT
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        subprocess.run([rscript, harness.HERE / "export.R", PACKAGES[name], name, path], check=True)
        return pd.read_csv(path, keep_default_na=False, na_values="")


def impossible(data, imputations):
    """Cells outside a column's few observed values, or negative in a column that never is."""
    wrong = 0
    for name, cells in imputations.to_long()[data.columns].items():
        observed, cells = data[name].dropna(), cells.dropna()
        if observed.dtype.kind not in "if" or observed.nunique() <= min(7, len(observed) / 3):
            wrong += (~cells.isin(observed)).sum()
        elif observed.min() >= 0:
            wrong += (~cells.between(0, np.inf, inclusive="left")).sum()
    return wrong


def agreement(runs):
    """The least p-value, times their number, of tests that two runs' means and shares agree."""
    filled = runs[0].imputed.any().loc[lambda some: some].index
    if filled.empty:  # Every hole is a skipped question.
        return np.nan
    means = [pd.DataFrame([pd.get_dummies(d[filled]).mean() for d in run]) for run in runs]
    varying = means[0].columns[(means[0].nunique() > 2) & (means[1].nunique() > 2)]
    pvalues = stats.ttest_ind(means[0][varying], means[1][varying]).pvalue
    return min(1, pvalues.min(initial=1) * max(1, len(pvalues)))


def over_seeds(data, method):
    """The median time. Some seeds' chains disagree by chance, and run on for twice as long."""
    seeds = count(1)
    return harness.seconds(lambda: mm.impute(data, method, seed=next(seeds)), budget=4)


def run(only):
    misses = []
    for name in harness.chosen(dict.fromkeys([*PACKAGES, "fertility"]), only):
        data = load(name)
        theirs = (
            harness.peer("mice.R", data, blas_threads=[1])["seconds"] if name in TIMED else None
        )
        for method in ("chained", "norm", "emcov"):
            runs = [mm.impute(data, method, seed=seed) for seed in (1, 2)]
            wrong, pvalue = sum(impossible(data, each) for each in runs), agreement(runs)
            ours = over_seeds(data, method)
            ratio = f"mice {theirs:6.2f} s {theirs / ours:6.1f}x" if theirs else ""
            print(
                f"{name:12}{method:8} impossible {wrong}  "
                f"seeds agree p {pvalue:.3f}  {ours:6.3f} s  {ratio}",
                flush=True,
            )
            target = TARGETS.get(name, 0) if method == "chained" else 10 * (name in TARGETS)
            if wrong or pvalue < 0.001 or (theirs or 0) / ours < target:
                misses.append(f"{method} on {name}")
    for name, (shape, rate, limit) in harness.chosen(SHAPES, only).items():
        table = with_holes(correlated(*shape), rate)
        mm.impute(survey(), m=1)  # This compiles.
        started = time.perf_counter()
        mm.impute(table, seed=1)
        misses += harness.at_most(
            f"{name}, {table.shape}", time.perf_counter() - started, limit, " s"
        )
    return misses
