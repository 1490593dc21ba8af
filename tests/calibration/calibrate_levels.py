"""Coverage of within and between slopes and of the intraclass correlation, in clustered data."""

from functools import partial

import numpy as np
import pandas as pd

import mlmissing as mm
from tests.calibration.coverage import delete, pooled_intervals, score
from tests.calibration.simulation import replicate

SAMPLES = 1000
METHODS = ("ml", "norm", "chained")
DESIGNS = ((50, 12), (200, 4))
COVERAGE, LEAST_FOR_ICC = (93, 97), 90
MODEL = "level: 1; y ~ x + w; level: 2; y ~ z + u"
# y's variance is 0.4² + 0.3² + 2·0.4·0.3·0.3 + 0.2 between clusters, and 0.25 + 0.09 + 0.12 + 1
# within them.
TRUTH = {"within slope": 0.5, "between slope": 0.4, "icc": 0.522 / (0.522 + 1.46)}


def sample(n_clusters, size, rng):
    """Rows have x, w and y, and clusters z and u. Holes follow w and u, which are complete.

    A quarter of x, of y and of z is missing, and the rows are shuffled.
    """
    school = np.repeat(np.arange(n_clusters), size)
    u, z, effect = rng.normal(size=(3, n_clusters))
    z = 0.3 * u + np.sqrt(1 - 0.3**2) * z
    w, x, error = rng.normal(size=(3, len(school)))
    x = 0.4 * w + np.sqrt(1 - 0.4**2) * x
    y = 0.5 * x + 0.3 * w + (0.4 * z + 0.3 * u + np.sqrt(0.2) * effect)[school] + error
    columns = {
        "school": school,
        "y": delete(y, 0.25, (w + u[school]) / np.sqrt(2), rng),
        "x": delete(x, 0.25, -w, rng),
        "w": w,
        "z": delete(z, 0.25, u, rng)[school],
        "u": u[school],
    }
    return pd.DataFrame(columns).iloc[rng.permutation(len(school))].reset_index(drop=True)


def analyse(columns):
    """The analysis of complete clusters of one size, where least squares at each level is exact.

    The intraclass correlation is on Fisher's scale, half the log of the ratio of mean squares.
    """
    order, n_clusters = np.argsort(columns["school"]), len(np.unique(columns["school"]))
    table = np.stack([columns[name][order].reshape(n_clusters, -1) for name in "yxwzu"], axis=-1)
    means, size = table.mean(axis=1), table.shape[1]
    deviations, df = (table - means[:, None]).reshape(-1, 5), n_clusters * (size - 1)
    within = _first_slope(deviations[:, 0], deviations[:, 1:3], df - 2)
    means -= means.mean(axis=0)
    adjusted = (
        means[:, 0] - means[:, 1:3] @ np.linalg.lstsq(deviations[:, 1:3], deviations[:, 0])[0]
    )
    ratio = size * means[:, 0].var(ddof=1) / (np.square(deviations[:, 0]).sum() / df)
    return {
        "within slope": within,
        "between slope": _first_slope(adjusted, means[:, 3:], n_clusters - 3),
        "icc": (np.log(ratio) / 2, (1 / (n_clusters - 1) + 1 / df) / 2, np.inf),
    }


def _first_slope(outcome, predictors, df):
    inverse = np.linalg.inv(predictors.T @ predictors)
    slopes = inverse @ predictors.T @ outcome
    return slopes[0], np.square(outcome - predictors @ slopes).sum() / df * inverse[0, 0], df


def trial(method, n_clusters, size, rng):
    """Each quantity's estimate and 95% interval in one sample."""
    data = sample(n_clusters, size, rng)
    if method == "ml":
        slopes = mm.estimate(data, model=MODEL, cluster="school").to_frame()
        icc = mm.estimate(data, cluster="school", levels=2).icc
        rows = slopes.loc["y~x"], slopes.loc["y~z.l2"], icc.loc["y"]
        ends = [row[["estimate", "lower", "upper"]].tolist() for row in rows]
        return dict(zip(TRUTH, ends, strict=True))
    found = pooled_intervals(mm.impute(data, method, cluster="school", seed=rng), analyse)
    ratios = np.exp(2 * np.array(found["icc"]))
    return found | {"icc": (ratios - 1) / (ratios + size - 1)}


def study(method, n_clusters, size, samples):
    label = f"{method}, {n_clusters} clusters of {size}"
    return score(replicate(partial(trial, method, n_clusters, size), samples, label), TRUTH)


def run(share, methods=METHODS):
    misses = []
    print(f"Bias, and coverage of 95% intervals, in {SAMPLES * share:,.0f} samples")
    print(" " * 30 + "".join(f"{name:>18}" for name in TRUTH))
    for method in methods:
        for n_clusters, size in DESIGNS:
            label = f"{method}, {n_clusters} clusters of {size}"
            found = study(method, n_clusters, size, SAMPLES * share)
            cells = (f"{bias:+11.3f}{rate:6.1f}%" for bias, rate in found.to_numpy())
            print(f"{label:30}" + "".join(cells), flush=True)
            for name, rate in found["coverage"].items():
                low, high = (LEAST_FOR_ICC, 100) if name == "icc" else COVERAGE
                if not low <= rate <= high:
                    misses.append(f"{label}: {name} is covered in {rate:.1f}%")
    return misses
