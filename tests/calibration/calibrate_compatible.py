"""Bias and coverage of `mm.fit`, with 30% of two predictors missing at random.

The holes depend on the outcome or on an auxiliary column, so the complete cases are biased too.
`bias` is in the pooled estimate's standard deviation over the samples. `moved` is its change from
the same sample before any value was deleted, in that sample's smaller standard errors.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import mlmissing as mm
from tests.calibration.coverage import METHODS, delete
from tests.calibration.simulation import replicate

N, RATE, M, REPLICATIONS = 500, 0.3, 5, 1000
LEAST_COVERAGE, MOST_BIAS = 92.5, 0.25


def normal(n, rng):
    x, z, w = rng.multivariate_normal(np.zeros(3), 0.3 + 0.7 * np.eye(3), n).T
    return pd.DataFrame({"x": x, "z": z, "w": w})


def skewed_and_binary(n, rng):
    """x is lognormal with a skewness of 2.3 and an SD of 1, and z is 1 in 30% of the rows."""
    frame = normal(n, rng)
    return frame.assign(x=np.exp(0.6 * frame["x"]) / 0.788, z=1.0 * (frame["z"] > 0.524))


def in_schools(n, rng):
    """Schools of 12. z is the school's own."""
    school = np.arange(n) // 12
    within, between = normal(n, rng), normal(school[-1] + 1, rng).iloc[school].to_numpy()
    frame = 0.87 * within + 0.5 * between
    return frame.assign(z=between[:, 1], school=school)


def survival(d, rng):
    """About half of the times are censored."""
    index = 0.8 * d["x"] + 0.5 * d["z"] - 0.3 * d["w"]
    times = rng.exponential(np.exp(index.mean() - index))
    ends = rng.uniform(0, 1.6, len(d))
    return d.assign(time=np.minimum(times, ends), y=1.0 * (times < ends))


def logistic(d, rng):
    index = 0.5 * d["x"] + 0.5 * d["z"] + 0.5 * d["x"] * d["z"] + 0.3 * d["w"]
    return d.assign(y=1.0 * (rng.random(len(d)) < expit(index - index.mean() - 0.5)))


def curve(d, rng):
    """A cubic that bends at 0.5 and 1.5, which the formula's spline holds exactly."""
    x = d["x"].clip(-2, 3)
    bend = 0.4 * x**2 - 0.5 * (x - 0.5).clip(0) ** 3 + 1.2 * (x - 1.5).clip(0) ** 3
    return d.assign(y=bend + 0.5 * d["z"] + 0.3 * d["w"] + rng.normal(size=len(d)))


def counts(d, rng):
    means = np.exp(0.5 + 0.4 * d["x"] + 0.5 * (d["z"] > 0) + 0.2 * d["w"])
    return d.assign(y=rng.poisson(means * rng.gamma(2, 0.5, len(d))))


def ordered(d, rng):
    latent = 0.8 * d["x"] + 0.5 * d["z"] + 0.4 * d["x"] * d["z"] + rng.logistic(size=len(d))
    return d.assign(y=np.digitize(latent, [-1, 0.3, 1.5]))


def nominal(d, rng):
    logits = np.array([0 * d["x"], 0.8 * d["x"] + 0.4 * d["x"] * d["z"], -0.5 * d["z"]])
    return d.assign(y=(logits + rng.gumbel(size=logits.shape)).argmax(axis=0))


def random_slopes(d, rng):
    level, slope = (rng.normal(size=(d["school"].max() + 1, 2)) * [0.5, 0.4])[d["school"]].T
    y = level + (0.5 + 0.25 * d["z"] + slope) * d["x"] + 0.4 * d["z"] + 0.3 * d["w"]
    return d.assign(y=y + 0.8 * rng.normal(size=len(d)))


class Design(NamedTuple):
    predictors: object
    outcome: object
    formula: str
    family: str | None = None
    auxiliary: str | None = None
    """The column that an auxiliary one stands for. The holes then depend on that one."""
    holes: str = "x z"
    n: int = N

    def complete(self, n, rng):
        frame = self.outcome(self.predictors(n, rng), rng)
        if self.auxiliary:
            frame["a"] = frame[self.auxiliary] / frame[self.auxiliary].std()
            frame["a"] += 0.6 * rng.normal(size=n)
        return frame

    def with_holes(self, frame, rng):
        drive = frame["a" if self.auxiliary else "w" if "y" in self.holes else "y"]
        drive = 0.7 * (drive - drive.mean()) / drive.std()
        holed = {name: delete(frame[name], RATE, drive, rng) for name in self.holes.split()}
        if "school" in frame:  # The school's own column is missing for whole schools.
            mean = drive.groupby(frame["school"]).mean()
            holed["z"] = frame["z"] + delete(0 * mean, RATE, mean, rng)[frame["school"]]
        return frame.assign(**holed)

    def estimates(self, data, **options):
        pooled = mm.fit(data, self.formula, self.family, **options)
        table = pooled.to_frame()[["estimate", "se", "lower", "upper"]]
        return table[table.index.str.contains("x|z")]


COX, PRODUCT = "Surv(time, y) ~ x + z + w", "y ~ x * z + w"
SPLINE = "y ~ bs(clip(x, -2, 3), knots=[0.5, 1.5], lower_bound=-2, upper_bound=3) + z + w"
MAIN = {
    "Cox": Design(normal, survival, COX),
    "logistic, a product": Design(normal, logistic, PRODUCT, "binomial"),
    "a spline": Design(normal, curve, SPLINE),
}
MIXED = "y ~ x * z + w + (1 + x | school)"
OTHERS = {
    "Cox, skewed and binary": Design(skewed_and_binary, survival, COX),
    "logistic, skewed and binary": Design(skewed_and_binary, logistic, PRODUCT, "binomial"),
    "a spline, skewed and binary": Design(skewed_and_binary, curve, SPLINE.replace("-2", "0")),
    "logistic, holes in y too": Design(normal, logistic, PRODUCT, "binomial", holes="x z y"),
    "Cox, an auxiliary for x": Design(normal, survival, COX, auxiliary="x"),
    "a spline, an auxiliary for y": Design(normal, curve, SPLINE, auxiliary="y"),
    "negative binomial, a cut-point": Design(
        normal, counts, "y ~ x + I(z > 0) + w", "negative_binomial"
    ),
    "ordinal, a product": Design(normal, ordered, "y ~ x * z", "ordinal"),
    "multinomial, a product": Design(normal, nominal, "y ~ x * z", "multinomial"),
    "random slopes": Design(in_schools, random_slopes, MIXED, n=600),
    "random slopes, holes in y too": Design(in_schools, random_slopes, MIXED, holes="x z y", n=600),
}


def study(design, label, method, replications):
    """The truth is the estimate from 200,000 complete rows."""
    truth = design.estimates(design.complete(200_000, np.random.default_rng(0)))["estimate"]

    def trial(rng):
        frame = design.complete(design.n, rng)
        before = design.estimates(frame)
        after = design.estimates(design.with_holes(frame, rng), method=method, m=M, seed=rng)
        covers = (after["lower"] <= truth) & (truth <= after["upper"])
        return [after["estimate"], after["estimate"] - before["estimate"], before["se"], covers]

    results = np.array(replicate(trial, replications, label), float)
    (mean, moved, se, covered), sd = results.mean(axis=0), results[:, 0].std(axis=0, ddof=1)
    columns = {"truth": truth, "mean": mean, "bias": (mean - truth) / sd, "moved": moved / se}
    return pd.DataFrame(columns | {"coverage": 100 * covered})


def run(share):
    jobs = [(label, method) for label in MAIN for method in METHODS]
    misses = []
    for label, method in jobs + [(label, METHODS[0]) for label in OTHERS]:
        table = study((MAIN | OTHERS)[label], label, method, REPLICATIONS * share)
        print(f"{label}, by {method}\n{table.round(3).to_string()}\n", flush=True)
        if table["coverage"].min() < LEAST_COVERAGE or table["bias"].abs().max() > MOST_BIAS:
            misses.append(f"{label}, by {method}")
    return misses
