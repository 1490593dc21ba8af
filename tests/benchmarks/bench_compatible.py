"""Compatible imputation: Cox beside smcfcs's stated time, and each family beside its own fit."""

from functools import partial

import numpy as np
import pandas as pd

import mlmissing as mm
from tests.benchmarks import harness

SMCFCS, TARGET = 2.1, 30
"""Seconds for one imputation of such a table on a two-core AMD EPYC. It is stated, not run here."""
M = 20
TERMS = " + ".join(f"x{k}" for k in range(1, 9))
FORMULAS = {
    "Cox": (f"Surv(time, event) ~ {TERMS}", None),
    "linear, a product": (f"score ~ x1:x2 + {TERMS}", None),
    "linear, a spline": (f"score ~ bs(x1, df=4) + {TERMS} - x1", None),
    "logistic": (f"event ~ {TERMS}", "binomial"),
    "Poisson": (f"count ~ {TERMS}", "poisson"),
    "negative binomial": (f"count ~ {TERMS}", "negative_binomial"),
    "gamma": (f"time ~ {TERMS}", "gamma"),
    "ordinal": (f"grade ~ {TERMS}", "ordinal"),
    "multinomial": (f"grade ~ {TERMS}", "multinomial"),
    "mixed, a random slope": (f"score ~ {TERMS} + (1 + x1 | school)", None),
}


def table(formula=FORMULAS["Cox"][0], n=2000):
    """Eight predictors, of which five are 20% missing, and the formula's other columns."""
    rng = np.random.default_rng(1)
    x = rng.multivariate_normal(np.zeros(8), 0.3 + 0.7 * np.eye(8), n)
    index, school = x @ np.tile([0.4, -0.2], 4), np.arange(n) // 20
    times, ends = rng.exponential(np.exp(-index)), rng.uniform(0, 3, n)
    others = {
        "time": np.minimum(times, ends),
        "event": 1.0 * (times < ends),
        "score": index + rng.normal(size=n) + 0.5 * rng.normal(size=n)[school] * (1 + x[:, 0] / 2),
        "count": rng.poisson(np.exp(index) * rng.gamma(2, 0.5, n)),
        "grade": np.digitize(index + rng.logistic(size=n), [-1, 0, 1]),
        "school": school,
    }
    x[:, :5][rng.random((n, 5)) < 0.2] = np.nan
    frame = pd.DataFrame(x, columns=TERMS.split(" + "))
    return frame.assign(**{name: cells for name, cells in others.items() if name in formula})


def run(only):
    misses = []
    print(f"{'Milliseconds for each of 20 imputations':40}{'impute':>8}{'fit':>8}")
    for name, (formula, family) in harness.chosen(FORMULAS, only).items():
        analysis = {"family": family, "link": "log" if family == "gamma" else None}
        impute = partial(mm.impute, table(formula), m=M, seed=1, formula=formula, **analysis)
        imputing = harness.seconds(impute, budget=1.0) / M
        fitting = harness.seconds(partial(impute().fit, formula, **analysis), budget=0.5) / M
        print(f"{name:40}{imputing * 1e3:8.1f}{fitting * 1e3:8.1f}", flush=True)
        misses += [f"{name}: the fit takes longer than the imputation"] * (fitting > imputing)
        if name == "Cox":
            alone = harness.seconds(partial(impute, m=1), budget=1.0)
            print(f"With m = 1, which bears all of the chains' cost: {alone * 1e3:.0f} ms")
            misses += harness.compare(
                "a Cox-compatible imputation", imputing, "smcfcs", SMCFCS, TARGET
            )
    return misses
