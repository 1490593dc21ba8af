"""Weighted and clustered samples: the coverage of a mean, and the size of the tests of MCAR."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import mlmissing as mm
from tests.calibration.simulation import replicate

SAMPLES = 1000
COVERAGE, SIZE, LEAST_POWER = (0.93, 0.97), (0.0, 0.07), 0.8
TESTS = ("little", "hartley-hocking", "indicators")
MEAN = 1.0


def informative(rng, is_clustered):
    """About 500 rows, drawn by a size that is related to y. A third of y is missing, given x."""
    n = 2000
    psu = np.arange(n) // 40
    shared = 0.4 * is_clustered * rng.normal(size=50)[psu]
    size, x, error = rng.normal(size=(3, n))
    chance = 0.05 + 0.4 * expit(1.5 * size)
    y = MEAN + 0.6 * size + 0.5 * x + shared + 0.7 * error
    table = pd.DataFrame({"x": x, "y": np.where(rng.random(n) < expit(x - 0.8), np.nan, y)})
    table = table.assign(w=1 / chance, **({"psu": psu, "region": psu % 5} if is_clustered else {}))
    return table[rng.random(n) < chance]


def mean_of_y(method, is_clustered, rng):
    table = informative(rng, is_clustered)
    design = {"weights": "w"} | ({"cluster": "psu", "strata": "region"} if is_clustered else {})
    if method == "unweighted":
        fit = mm.estimate(table[["x", "y"]])
    elif method == "em":
        fit = mm.estimate(table, **design)
    else:
        imputations = mm.impute(table, method, m=10, seed=rng, **design)
        fit = imputations.fit("y ~ 1", **design)
    row = fit.to_frame().loc["y~1" if "y~1" in fit.params else "Intercept"]
    return row["lower"] <= MEAN <= row["upper"], row["estimate"] - MEAN, row["se"]


def clustered(n_clusters, size, rng, *, skewed=False, weighted=False, slope=0.0):
    """Values and holes are both alike within clusters of unequal sizes. The last is their own."""
    school = np.repeat(np.arange(n_clusters), 1 + rng.poisson(size - 1, n_clusters))

    def correlated():
        between = rng.normal(size=(n_clusters, 4)) + rng.normal(size=(n_clusters, 1))
        within = rng.normal(size=(len(school), 4)) + rng.normal(size=(len(school), 1))
        return 0.4 * between[school] + 0.58 * within

    values, own = correlated(), rng.normal(size=n_clusters)
    holes = correlated() + slope * values[:, :1] > 1.1
    holes[:, 0] = False
    table = pd.DataFrame(np.exp(values) if skewed else values, columns=list("abcd")).mask(holes)
    table = table.assign(school=school, own=(own > 1.3 if skewed else own)[school] * 1.0)
    return table.assign(w=np.exp(0.5 * values[:, 0])) if weighted else table


def whole_schools(rng):
    """One school in ten lacks a column altogether, and one in ten is of a rare kind."""
    table = clustered(100, 8, rng, skewed=True)
    return table.assign(
        b=table["a"].where((rng.random(100) > 0.1)[table["school"]]) * rng.normal(size=len(table))
    )


def rejects(test, draw, rng):
    table = draw(rng)
    if test == "no design":
        return mm.mcar_test(table[list("abcd")]).pvalue_chi2 <= 0.05
    design = {"cluster": "school", "weights": "w" if "w" in table else None}
    return mm.mcar_test(table, test, permutations=39, seed=rng, **design).pvalue <= 0.05


def coverage(share, methods=("unweighted", "em", "chained", "norm")):
    print(f"A mean under informative weights, {SAMPLES * share:,.0f} samples")
    for is_clustered in (False, True):
        for method in methods:
            label = f"{'weights, clusters, strata' if is_clustered else 'weights'}: {method}"
            found = replicate(partial(mean_of_y, method, is_clustered), SAMPLES * share, label)
            (covered, bias, se), sd = np.mean(found, axis=0), np.std(found, axis=0)[1]
            print(
                f"{label:40} covers {covered:.1%}, bias {bias:+.3f}, se {se:.3f}, sd {sd:.3f}",
                flush=True,
            )
            if method != "unweighted" and not COVERAGE[0] <= covered <= COVERAGE[1]:
                yield f"{label} covers {covered:.1%}"


def sizes(share):
    samples = SAMPLES * share
    print(f"Rejections at 5%, of {samples:,.0f} samples, and four times as many for indicators")
    print(" " * 28 + "".join(f"{name:>17}" for name in (*TESTS, "no design")))
    for label, draw in {
        "50 x 12": partial(clustered, 50, 12),
        "200 x 4, skewed": partial(clustered, 200, 4, skewed=True),
        "12 x 40": partial(clustered, 12, 40),
        "50 x 12, weighted": partial(clustered, 50, 12, weighted=True),
        "100 x 8, whole schools": whole_schools,
        "50 x 12, not MCAR (power)": partial(clustered, 50, 12, slope=0.5),
    }.items():
        is_power = label.endswith("(power)")
        n = samples / (1 + 4 * is_power)
        rates = [
            np.mean(
                replicate(partial(rejects, test, draw), n * (1 + 3 * (test == "indicators")), label)
            )
            for test in (*TESTS, "no design")
        ]
        print(f"{label:28}" + "".join(f"{rate:17.1%}" for rate in rates), flush=True)
        least, most = (LEAST_POWER, 1) if is_power else SIZE
        for name, rate in zip(TESTS, rates, strict=False):
            if not least <= rate <= most:
                yield f"{name} rejects {rate:.1%} at {label}"


def run(share):
    return [*coverage(share), *sizes(share)]
