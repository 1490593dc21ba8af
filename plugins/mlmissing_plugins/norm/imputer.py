"""Choose how long to run the chains, run them until they have mixed, and keep m draws."""

import math
from functools import partial

import numpy as np
import pandas as pd

from mlmissing.plugin import (
    Coding,
    ConvergenceError,
    Count,
    Fitted,
    ImputationData,
    Ridge,
    Rows,
    Run,
    Saturated,
    Schedule,
    Whole,
    chain_tables,
    remedy,
    run_until_mixed,
    slowest_direction,
    with_stable_ridge,
)
from mlmissing_plugins.norm.chains import Chains, SingleLevelChains
from mlmissing_plugins.norm.two_level import TwoLevelChains, clustered_rows

FORGOTTEN = 0.02
"""Saved draws are far enough apart for the slowest function to correlate only this much."""
LEAST_TWO_LEVEL_THIN = 6
"""The rate of single-level EM does not show how slowly the clusters' effects move."""
FEWEST_STEPS = 60
MOST_DOUBLINGS = 4
MOST_THIN = 2000


def impute(
    data: ImputationData,
    m: int,
    rng: np.random.Generator,
    *,
    chains: Count = 4,
    burn_in: Whole | None = None,
    thin: Count | None = None,
    ridge: Ridge = "auto",
) -> Fitted:
    sample = partial(_sample, data, m, rng, chains, burn_in, thin)
    (run, rate), fit = with_stable_ridge(data, ridge, sample, posterior=True, tol=1e-3)
    facts = run.facts | {"Slowest EM rate": rate}
    between = clustered_rows(data).varying.tolist() if data.clusters else []
    tables = partial(_diagnostics, run._replace(states=[]), data.coding, between)
    return Fitted.from_normal_model(run.states, data, fit, facts, run.notes, tables)


def _diagnostics(run: Run, coding: Coding, between: list[int]) -> dict[str, pd.DataFrame]:
    names, scale = coding.names, coding.scale
    labels = ["worst linear function", "log determinant"]
    labels += [f"{name}~1" for name in names] + [f"{name}~~{name}" for name in names]
    labels += [f"{names[j]}~~{names[j]}.l2" for j in between]
    variances = np.append(scale, scale[between]) ** 2
    shift = np.concatenate([[0, 2 * np.log(scale).sum()], coding.center, 0 * variances])
    return chain_tables(run, labels, shift, np.concatenate([[1, 1], scale, variances]))


def _sample(
    data: ImputationData,
    m: int,
    rng: np.random.Generator,
    n_chains: int,
    burn_in: int | None,
    thin: int | None,
    rows: Rows,
    fit: Saturated,
) -> tuple[Run, float]:
    rate, worst = slowest_direction(data, rows, fit)
    span = min(math.ceil(math.log(FORGOTTEN) / math.log(max(rate, FORGOTTEN))), MOST_THIN)
    chains: Chains
    if data.clusters:
        chains = TwoLevelChains(data, fit, worst, rng.spawn(n_chains))
        span = max(span, LEAST_TWO_LEVEL_THIN)
    else:
        chains = SingleLevelChains(data, rows, fit, worst, rng.spawn(n_chains))
    burn_in = max(2 * span, 20) if burn_in is None else burn_in
    run = run_until_mixed(
        chains.run,
        m,
        Schedule(n_chains, burn_in, thin or span, is_fixed=bool(thin)),
        n_functions=chains.n_functions,
        fewest_steps=FEWEST_STEPS,
        most_thin=min(max(span, FEWEST_STEPS // 10) << MOST_DOUBLINGS, 2 * MOST_THIN),
    )
    if not (thin or run.has_mixed):
        raise ConvergenceError(
            f"The chains have not mixed after {run.schedule.burn_in + run.traces.shape[1]:,} steps "
            f"each (R-hat {run.r_hat:.2f}): the data say very little about some relation."
            + remedy("Use a larger {ridge}.")
            + remedy("Or leave out the columns that are mostly missing with {exclude}."),
            run.traces,
        )
    return run._replace(states=list(chains.fillers(run.states))), rate
