"""Bias and coverage in structural models with products, with 30% of some columns missing at random.

"likelihood" takes the product for one more normal variable, as lavaan does. "ordinary" multiplies
after an imputation that was not told the model. Both need `force`. "suited" is `m=`.
`bias` is in the estimate's standard deviation over the samples.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import mlmissing as mm
from tests.calibration.calibrate_compatible import normal, skewed_and_binary
from tests.calibration.coverage import delete
from tests.calibration.simulation import replicate

N, RATE, M, REPLICATIONS = 500, 0.3, 5, 1000
LEAST_COVERAGE, MOST_BIAS = 92.5, 0.3

EFFECTS = "; product := am; indirect := a*b; index := am*b"
FIRST = "m ~ a*x + z + am*x:z; y ~ b*m + x + w" + EFFECTS
BOTH = "m ~ a*x + z + am*x:z; y ~ b*m + x + w + bm*m:w; second := bm" + EFFECTS
FACTOR = "f =~ y + y2 + y3; m ~ a*x + z + am*x:z; f ~ b*m + x + w" + EFFECTS
INDICATORS = "f =~ x + x2; g =~ z + z2; fg =~ x:z + x2:z2; m ~ f + g + am*fg; product := am"


def paths(predictors, second=0.0):
    def complete(n, rng):
        d = predictors(n, rng)
        d["m"] = d.eval("0.4*x + 0.3*z + 0.4*x*z") + rng.normal(size=n)
        f = d.eval(f"0.5*m + 0.2*x + 0.3*w + {second}*m*w") + rng.normal(size=n)
        y2, y3, proxy = np.array([f, f, d["m"]]) + 0.7 * rng.normal(size=(3, n))
        return d.assign(y=f + 0.5 * rng.normal(size=n), y2=y2, y3=y3, proxy=proxy)

    return complete


def with_errors(n, rng):
    d = paths(normal)(n, rng)
    x, x2, z, z2 = d[["x", "x", "z", "z"]].to_numpy().T + 0.6 * rng.normal(size=(4, n))
    return d.assign(x=x, x2=x2, z=z, z2=z2)


@cache
def all_pupils():
    names = {"iqv": "x", "ses": "z", "lpr": "m", "lpo": "y", "iqp": "w"}
    rows = pd.read_csv(Path(__file__).parents[1] / "reference/data/brandsma.csv")[list(names)]
    rows = rows.dropna().rename(columns=names)
    return rows / rows.std()


def pupils(n, rng):
    """Real rows, drawn with replacement, in which the model is not exactly true."""
    return all_pupils().sample(n, replace=True, random_state=rng, ignore_index=True)


class Design(NamedTuple):
    complete: object
    model: str
    holes: str
    driver: str
    """The column that the holes depend on. If it is "proxy", that is an auxiliary variable."""
    se: str = "information"

    def estimates(self, data, **options):
        if "xz" in self.model:
            data = data.assign(xz=(data["x"] - 0.5) * (data["z"] + 1))
        auxiliary = ["proxy"] if self.driver == "proxy" else None
        if options.pop("ordinary", False):
            used = [name for name in data if re.search(rf"\b{name}\b", self.model)]
            data = mm.impute(data[used + (auxiliary or [])], m=M, seed=options.pop("seed"))
        elif options:
            options["auxiliary"] = auxiliary
        fit = mm.estimate(data, model=self.model, se=self.se, **options)
        labels = re.findall(r"(\w+) :=", self.model)
        return fit.to_frame().loc[labels, ["estimate", "lower", "upper"]].to_numpy().T, labels


DESIGNS = {
    "first stage": Design(paths(normal), FIRST, "x z", "m"),
    "both stages": Design(paths(normal, 0.3), BOTH, "x m", "y"),
    "a calculated column": Design(paths(normal), FIRST.replace("x:z", "xz"), "x z y", "m"),
    "skewed and binary": Design(paths(skewed_and_binary), FIRST, "x z", "m"),
    "a factor as the outcome": Design(paths(normal), FACTOR, "x m y2", "y"),
    "an auxiliary for the mediator": Design(paths(normal), FIRST, "x m", "proxy"),
    "products as indicators": Design(with_errors, INDICATORS, "x z2", "m", "robust"),
    "Dutch pupils": Design(pupils, FIRST, "x m", "y", "robust"),
}
ROUTES = {
    "likelihood": lambda rng: {"force": True},
    "ordinary": lambda rng: {"force": True, "ordinary": True, "seed": rng},
    "suited": lambda rng: {"m": M, "seed": rng},
}


def study(label, replications, routes=tuple(ROUTES)):
    """The truth is the estimate from 200,000 complete rows."""
    design = DESIGNS[label]
    (truth, *_), labels = design.estimates(design.complete(200_000, np.random.default_rng(0)))

    def attempt(frame, **options):
        """A fit that does not converge counts as an interval that misses."""
        try:
            return design.estimates(frame, **options)[0]
        except mm.ConvergenceError:
            return np.full((3, len(labels)), np.nan)

    def trial(rng):
        frame = design.complete(N, rng)
        drive = frame[design.driver]
        drive = (drive - drive.mean()) / drive.std()
        frame = frame.assign(
            **{n: delete(frame[n], RATE, drive, rng) for n in design.holes.split()}
        )
        return [attempt(frame, **ROUTES[route](rng)) for route in routes]

    estimate, lower, upper = np.array(replicate(trial, replications, label)).transpose(2, 0, 1, 3)
    columns = {
        "truth": np.tile(truth, (len(routes), 1)),
        "mean": np.nanmean(estimate, axis=0),
        "bias": (np.nanmean(estimate, axis=0) - truth) / np.nanstd(estimate, axis=0, ddof=1),
        "coverage": 100 * ((lower <= truth) & (truth <= upper)).mean(axis=0),
        "failed": np.isnan(estimate).sum(axis=0),
    }
    index = pd.MultiIndex.from_product([routes, labels])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def run(share):
    misses = []
    for label in DESIGNS:
        found = study(label, REPLICATIONS * share)
        print(f"{label}\n{found.round(3).to_string()}\n", flush=True)
        suited = found.loc["suited"]
        if suited["bias"].abs().max() > MOST_BIAS or suited["coverage"].min() < LEAST_COVERAGE:
            misses.append(label)
    return misses
