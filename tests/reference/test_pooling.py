"""Pooling against mice and mitml, on imputations that mice made. See pooling.R."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from mlmissing.data.long import from_long
from mlmissing.inference.pooling import compare_formulas, describe_frames, fit_formula, pool

HERE = Path(__file__).parent
PEERS = json.loads((HERE / "pooling.json").read_text())
OZONE = "Ozone ~ Solar.R + Wind + Temp"
HIGH = "I(Ozone > 40) ~ Solar.R + Wind + Temp"
MODELS = {
    "ols": ("airquality", OZONE, "gaussian"),
    "terms": ("airquality", "log(Ozone) ~ factor(Month) + Wind * Temp + I(Solar.R^2)", "gaussian"),
    "logistic": ("airquality", HIGH, "binomial"),
    "poisson": ("airquality", "Ozone ~ Solar.R + Wind + offset(log(Temp))", "poisson"),
    "gamma": ("airquality", "Ozone ~ Solar.R + Wind", "gamma"),
    "mean": ("nhanes2", "chl ~ 1", "gaussian"),
    "small": ("nhanes2", "chl ~ age + bmi + hyp", "gaussian"),
    "category": ("nhanes2", "hyp ~ bmi", "binomial"),
}
REDUCED = {
    "ols": ("Ozone ~ Temp", ["Solar.R", "Wind"]),
    "logistic": ("I(Ozone > 40) ~ Temp", ["Solar.R", "Wind"]),
    "small": ("chl ~ bmi + hyp", "age"),
}


@cache
def frames_of(name):
    return from_long(pd.read_csv(HERE / "data" / f"{name}_imputed.csv"))[1]


def fitted(case):
    data, formula, family = MODELS[case]
    return fit_formula(frames_of(data), formula, family)


def order_in_r(pooled, peer):
    swaps = {"[T.": "", "]": "", " ** ": "^", "Intercept": "(Intercept)"}
    names = list(pooled.params.index)
    for ours, theirs in swaps.items():
        names = [name.replace(ours, theirs) for name in names]
    return [names.index(term) for term in np.atleast_1d(peer["term"])]


def in_large_samples(frames, case):
    """The same analysis through statsmodels' own formulas, without a complete-data df."""
    from statsmodels.genmod.families import Binomial

    formula = MODELS[case][1].replace("Solar.R", "Q('Solar.R')")
    if case == "logistic":
        formula = formula.replace("I(Ozone > 40)", "I(1.0 * (Ozone > 40))")
        models = [smf.glm(formula, frame, family=Binomial()) for frame in frames]
        fits = [model.fit(atol=1e-12, tol_criterion="params") for model in models]
    else:
        fits = [smf.ols(formula, frame).fit() for frame in frames]
    return pool(fits, df_complete=math.inf)


def assert_same_test(test, peer):
    ours = [test.statistic, test.df_num, test.df_denom, test.pvalue, test.riv]
    assert_allclose(ours, [float(peer[key]) for key in ("F", "df1", "df2", "p", "riv")], rtol=1e-8)


@pytest.mark.parametrize("case", MODELS)
def test_every_column_of_the_pooled_table(case):
    pooled, peer = fitted(case), PEERS["pooled"][case]
    order = order_in_r(pooled, peer)
    table = pooled.to_frame().assign(
        ubar=np.diag(pooled.within), b=np.diag(pooled.between), **{"lambda": pooled.missing_share}
    )
    for column in table.filter(regex="^(?!statistic|mc_error|ratio)"):
        assert_allclose(table[column].iloc[order], peer[column], rtol=1e-8, err_msg=column)
    assert_allclose(pooled.cov_params().iloc[order, order], peer["cov"], rtol=1e-8)


@pytest.mark.parametrize("case", ["ols", "terms", "small"])
def test_explained_variance(case):
    pooled, peer = fitted(case), PEERS["pooled"][case]
    assert pooled.rsquared == pytest.approx(peer["rsquared"][0], rel=1e-8)
    assert pooled.rsquared_adj == pytest.approx(peer["rsquared_adj"], rel=1e-8)
    limits = pooled.fit_measures[["rsquared_lower", "rsquared_upper"]]
    assert_allclose(limits, peer["rsquared"][1:], rtol=1e-8)


@pytest.mark.parametrize("case", REDUCED)
def test_joint_tests(case):
    (data, full, family), (reduced, dropped) = MODELS[case], REDUCED[case]
    peer, pooled = PEERS["joint"][case], fitted(case)
    assert_same_test(pooled.wald_test(dropped), peer["D1"])
    assert_same_test(pooled.wald_test(dropped, method="D2"), peer["D2_wald"])
    for method, key in {"D1": "D1", "D2": "D2_ratio", "D4": "D4"}.items():
        test = compare_formulas(frames_of(data), full, reduced, family, method=method)
        assert_same_test(test, peer[key])


@pytest.mark.parametrize("case", REDUCED)
def test_statsmodels_results_in_large_samples(case):
    pooled, peer = in_large_samples(frames_of(MODELS[case][0]), case), PEERS["pooled"][case]
    order = order_in_r(fitted(case), peer)
    assert_allclose(pooled.df.iloc[order], peer["df_rubin"], rtol=1e-8)
    assert_allclose(pooled.fmi.iloc[order], peer["fmi_rubin"], rtol=1e-8)
    dropped = "age" if case == "small" else ["Q('Solar.R')", "Wind"]
    assert_same_test(pooled.wald_test(dropped), PEERS["joint"][case]["D1_large"])


def cox(frame):
    return smf.phreg("Ozone ~ Q('Solar.R') + Wind", frame, status=frame.hot, ties="efron").fit()


def ordered(frame):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    grades = pd.cut(frame.Ozone, [0, 20, 50, np.inf])
    model = OrderedModel(grades, frame[["Solar.R", "Wind"]], distr="logit")
    return model.fit(method="newton", disp=False)


def in_lifelines(name, **options):
    def fit(frame):
        fitter = getattr(pytest.importorskip("lifelines"), name)()
        return fitter.fit(frame[["Solar.R", "Wind", "Ozone", "hot"]], "Ozone", "hot", **options)

    return fit


@pytest.mark.parametrize(
    ("case", "fit", "tolerance"),
    [
        ("cox", cox, 1e-8),
        ("ordered", ordered, 1e-3),  # Both sides differentiate numerically.
        ("cox", in_lifelines("CoxPHFitter"), 1e-3),
        ("lognormal", in_lifelines("LogNormalAFTFitter"), 1e-3),
    ],
)
def test_other_libraries_models(case, fit, tolerance):
    pooled = pool(fit(frame.assign(hot=frame.Temp > 80)) for frame in frames_of("airquality"))
    peer, table = PEERS["others"][case], pooled.to_frame().filter(regex="Solar|Wind", axis=0)
    assert (pooled.df_complete, pooled.wald_test().df_num) == (peer["dfcom"], 2)
    for column in ("estimate", "se", "df", "fmi"):
        assert_allclose(table[column], peer[column], rtol=tolerance, err_msg=column)


def test_a_constraint_matrix():
    pooled = in_large_samples(frames_of("airquality"), "ols")
    test = pooled.wald_test([[0, 0, 1, 2], [0, 1, 0, 0]], value=[0, 0.1])
    assert_same_test(test, PEERS["contrast"])


def test_a_described_mean_is_the_intercept_of_an_empty_model():
    row, peer = describe_frames(frames_of("nhanes2")).means.loc["chl"], PEERS["pooled"]["mean"]
    expected = [peer[key] for key in ("estimate", "se", "lower", "upper", "fmi")]
    assert_allclose(row[["mean", "se", "lower", "upper", "fmi"]], expected, rtol=1e-8)
