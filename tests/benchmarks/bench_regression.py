"""Each family's fits, beside the imputation that they follow and beside statsmodels' own."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import mlmissing as mm
from tests.benchmarks import harness

M = 20
COLUMNS = [f"x{j}" for j in range(8)]
MODELS = {
    "linear": ("score", None, ""),
    "logistic": ("event", "binomial", ""),
    "poisson": ("count", "poisson", ""),
    "negative_binomial": ("count", "negative_binomial", ""),
    "ordinal": ("grade", "ordinal", ""),
    "multinomial": ("grade", "multinomial", ""),
    "cox": ("Surv(days, event)", None, ""),
    "mixed": ("score", None, " + (1 + x0 | site)"),
}
PEERS = {
    "ordinal": lambda d: OrderedModel(d.grade, d[COLUMNS], distr="logit").fit(
        method="bfgs", disp=False
    ),
    "cox": lambda d: sm.PHReg(d.days, d[COLUMNS], d.event, ties="efron").fit(),
    "mixed": lambda d: sm.MixedLM(
        d.score, sm.add_constant(d[COLUMNS]), d.site, sm.add_constant(d.x0)
    ).fit(),
}


def patients(n=2000):
    """Eight predictors, five of them 20% missing, and an outcome of each kind."""
    rng = np.random.default_rng(1)
    x, site = rng.normal(size=(n, 8)) + 0.5 * rng.normal(size=(n, 1)), np.arange(n) % 100
    index, (intercepts, slopes) = 0.6 * x[:, 0] - 0.3 * x[:, 1], rng.normal(size=(2, 100))[:, site]
    score = index + intercepts + 0.5 * slopes * x[:, 0] + rng.normal(size=n)
    x[:, :5][rng.random((n, 5)) < 0.2] = np.nan
    return pd.DataFrame(x, columns=COLUMNS).assign(
        site=site,
        score=score,
        event=1 * (index + 1 > rng.logistic(size=n)),
        count=rng.poisson(np.exp(index) * rng.gamma(2, 0.5, n)),
        grade=np.digitize(index + rng.logistic(size=n), [-1, 0, 1]),
        days=rng.exponential(np.exp(-index)),
    )


def run(only):
    misses, data = [], patients()
    for name, (outcome, family, random) in harness.chosen(MODELS, only).items():
        formula = f"{outcome} ~ {' + '.join(COLUMNS)}{random}"
        table = data[[column for column in data if column in formula]]
        impute = partial(mm.impute, table, m=M, seed=1, formula=formula, family=family)
        imps = impute()
        fit = partial(imps.fit, formula, family)
        ours = harness.seconds(fit)
        misses += harness.at_most(f"{name}: fits over imputing", ours / harness.seconds(impute), 1)
        if name in PEERS:
            peer = partial(PEERS[name], imps[0])
            theirs = pd.Series(peer().params).filter(regex="^x.$|^[0-7]$")
            np.testing.assert_allclose(fit().estimates.loc[1, COLUMNS], theirs, atol=1e-3)
            seconds = harness.seconds(peer)
            misses += harness.compare(f"One {name} fit", ours / M, "statsm.", seconds, 10)
    return misses
