"""Coverage in a group or subset that an imputed column defines, with and without weights."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import mlmissing as mm
from tests.calibration.coverage import delete, score
from tests.calibration.simulation import replicate

# Three standard normal columns that correlate 0.5. The mean of x above 0 is √(2/π).
TRUTH = {"share": 0.5, "mean": 0.5 * np.sqrt(2 / np.pi), "slope": 1 / 3}


def trial(is_weighted, rng):
    """About 500 rows, with 35% of x missing given y. A weighted sample favours high y."""
    values = np.sqrt(0.5) * (rng.normal(size=(1000, 1)) + rng.normal(size=(1000, 3)))
    data = pd.DataFrame(values, columns=["y", "x", "z"])
    chance = 0.2 + 0.6 * expit(2 * is_weighted * data["y"])
    data = data.assign(**{"w": 1 / chance} if is_weighted else {})[rng.random(1000) < chance]
    data["x"] = delete(data["x"].to_numpy(), 0.35, data["y"].to_numpy(), rng)
    imps = mm.impute(data, m=10, seed=rng, weights="w" if is_weighted else None)
    imps, ends = imps.assign(high="x > 0"), ["lower", "upper"]
    return {
        "share": imps.describe("high").shares.loc[("high", "True"), ["share", *ends]],
        "mean": imps.describe("y", by="high").groups[True].means.loc["y", ["mean", *ends]],
        "slope": imps.query("high").fit("y ~ x + z").to_frame().loc["x", ["estimate", *ends]],
    }


def run(share):
    tables = {
        label: score(replicate(partial(trial, label == "weighted"), 500 * share, label), TRUTH)
        for label in ("simple", "weighted")
    }
    print((table := pd.concat(tables)).round(3), flush=True)
    return [" ".join(row) for row in table.index[table["coverage"] < 92.5]]
