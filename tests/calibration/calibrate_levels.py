"""Coverage of within and between slopes and of the intraclass correlation, in clustered data."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import zscore

import mlmissing as mm
from tests.calibration.coverage import delete, pooled_intervals, score
from tests.calibration.simulation import replicate

SAMPLES, REAL_SAMPLES, REAL_SCHOOLS = 1000, 200, 60
METHODS = ("ml", "norm", "chained")
DESIGNS = ((50, 12), (200, 4))
COVERAGE, AT_LEAST = (93, 97), (90, 100)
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


def real_schools():
    """brandsma's complete rows, as a list of schools: w is an arithmetic score, and u its mean."""
    names = {"sch": "school", "lpo": "y", "iqv": "x", "apr": "w", "ssi": "z"}
    pupils = pd.read_csv(Path(__file__).parents[1] / "reference/data/brandsma.csv")[list(names)]
    pupils = pupils.dropna().rename(columns=names)
    pupils["u"] = pupils.groupby("school")["w"].transform("mean")
    return [rows for _, rows in pupils.groupby("school")]


def analyse_real(columns):
    """y on x within schools, and on z between them, with errors that need no model."""
    school = pd.factorize(columns["school"])[0]
    rows = np.column_stack([columns[name] for name in "yxz"])
    means = pd.DataFrame(rows).groupby(school).mean().to_numpy()
    n, found = len(means), {}
    pairs = {
        "within slope": (*(rows - means[school])[:, :2].T, school),
        "between slope": (*(means - means.mean(axis=0))[:, ::2].T, np.arange(n)),
    }
    for name, (y, x, of_row) in pairs.items():
        slope = x @ y / (x @ x)
        leverages = np.bincount(of_row, x * x) / (x @ x)
        totals = np.bincount(of_row, x * (y - slope * x)) / (1 - leverages)
        found[name] = slope, totals @ totals / (x @ x) ** 2, n - 2
    return found


def real_study(method, samples):
    """Schools drawn from the real ones lose a quarter of y, x and z, as the generated ones do."""
    schools = real_schools()
    truth = {name: found[0] for name, found in analyse_real(pd.concat(schools)).items()}

    def real_trial(rng):
        drawn = [schools[j] for j in rng.integers(len(schools), size=REAL_SCHOOLS)]
        data = pd.concat([rows.assign(school=j) for j, rows in enumerate(drawn)], ignore_index=True)
        w, u = zscore(data["w"].to_numpy()), zscore([rows["u"].iloc[0] for rows in drawn])
        data["y"], data["x"] = delete(data["y"], 0.25, w, rng), delete(data["x"], 0.25, -w, rng)
        data["z"] += delete(0 * u, 0.25, u, rng)[data["school"]]
        return pooled_intervals(mm.impute(data, method, cluster="school", seed=rng), analyse_real)

    return score(replicate(real_trial, samples, f"{method}, real schools"), truth)


def run(share, methods=METHODS):
    misses = []
    print(f"Bias, and coverage of 95% intervals, in {SAMPLES * share:,.0f} samples")
    print(f"({REAL_SAMPLES * share:,.0f} of the real schools)".ljust(30), end="")
    print("".join(f"{name:>18}" for name in TRUTH))
    for method in methods:
        studies = {
            f"{n} clusters of {size}": partial(study, method, n, size, SAMPLES * share)
            for n, size in DESIGNS
        }
        if method != "ml":
            studies[f"{REAL_SCHOOLS} real schools"] = partial(
                real_study, method, REAL_SAMPLES * share
            )
        for design, carry_out in studies.items():
            label, found = f"{method}, {design}", carry_out()
            cells = (f"{bias:+11.3f}{rate:6.1f}%" for bias, rate in found.to_numpy())
            print(f"{label:30}" + "".join(cells), flush=True)
            for name, rate in found["coverage"].items():
                low, high = AT_LEAST if name == "icc" or "real" in design else COVERAGE
                if not low <= rate <= high:
                    misses.append(f"{label}: {name} is covered in {rate:.1f}%")
    return misses
