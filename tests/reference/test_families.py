"""Every family of regression against R, on imputations that mice made. See families.R."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, stdtrit

from mlmissing.data.design_columns import read_design
from mlmissing.inference.pooling import compare_formulas, d4, fit_formula

HERE = Path(__file__).parent
PEERS = json.loads((HERE / "families.json").read_text())
STAGE = "stage ~ log(bili) + log(copper) + sex"
MODELS = {
    "cox": ("Surv(time, status == 2) ~ age + sex + log(bili) + log(copper) + chol", None, None),
    "cox_ties": ("Surv(years, status == 2) ~ age + log(copper) + strata(stage, sex)", None, None),
    "cox_entry": ("Surv(age, age + years, status > 0) ~ log(copper) + offset(edema)", None, None),
    "ordinal": (STAGE, "ordinal", None),
    "probit": (STAGE, "ordinal", "probit"),
    "cloglog": (STAGE, "ordinal", "cloglog"),
    "multinomial": ("status ~ log(bili) + log(copper) + sex", "multinomial", None),
    "negative_binomial": ("copper ~ log(bili) + sex + offset(log(age))", "negative_binomial", None),
    "splines": ("log(copper) ~ ns(age, df=3) + cut(bili, [0, 1, 3, 99])", None, None),
    "intercepts": ("lpo ~ iqv + ses + ssi + (1 | sch)", None, None),
    "slopes": ("lpo ~ iqv + ses + (1 + iqv | sch)", None, None),
    "uncorrelated": ("lpo ~ iqv + ses + (1 + iqv + ses || sch)", None, None),
    "logistic": ("hepato ~ log(copper) * sex + age + I(age^2)", "binomial", None),
}
NEW = pd.DataFrame(
    {"age": [40, 65], "sex": ["f", "m"], "copper": [30, 200], "bili": [1, 5], "stage": [3, 4]}
)


@cache
def frames_of(name):
    long = pd.read_csv(HERE / "data" / f"{name}_imputed.csv")
    if name == "pbc":
        row = long[".id"]
        long = long.assign(years=np.ceil(long.time / 365), w=1 + row % 7 / 2, psu=row % 40)
        long = long.assign(region=row % 4)
    return [frame for _, frame in long.groupby(".imp")]


def frames_for(formula):
    return frames_of("pupils" if "lpo" in formula else "survey" if "HI_CHOL" in formula else "pbc")


@cache
def fitted(case):
    formula, family, link = MODELS[case]
    return fit_formula(frames_for(formula), formula, family, link=link)


def assert_same(pooled, peer, columns, rtol):
    """R orders and spells the coefficients in its own way, so they are matched by size."""
    table, order = pooled.to_frame().sort_values("estimate"), np.argsort(peer["estimate"])
    for column in columns:
        assert_allclose(table[column], np.ravel(peer[column])[order], rtol=rtol, err_msg=column)


@pytest.mark.parametrize("case", PEERS["pooled"])
def test_estimates_errors_and_df(case):
    pooled, peer = fitted(case), PEERS["pooled"][case]
    is_newton = pooled.family in ("cox", "gaussian", "negative_binomial")
    # polr, multinom and lmer stop sooner, and polr's second derivatives are numerical.
    rtol = 1e-7 if is_newton else 1e-5
    assert_same(pooled, peer, ["estimate", "se", "df"], rtol)
    assert pooled.df_complete == peer["dfcom"]
    if "measures" in peer:
        measures = pooled.fit_measures.drop("icc", errors="ignore")
        assert_allclose(measures, peer["measures"], rtol=10 * rtol, atol=1e-8)


LINEAR = "log(copper) ~ age + chol"
NATIONAL, WHOLE = ("WTMEC2YR", "SDMVPSU", "SDMVSTRA"), ("w", "psu", "region")
DESIGNS = {
    "logistic": (NATIONAL, "HI_CHOL ~ agecat + C(race) + RIAGENDR", {"family": "binomial"}),
    "subset": (NATIONAL, "HI_CHOL ~ agecat", {}),
    "weights": (("w", False, None), LINEAR, {}),
    "strata": (("w", False, "region"), LINEAR, {}),
    "robust": ((None, False, None), LINEAR, {"se": "robust"}),
    "gamma": (WHOLE, "copper ~ age + log(chol)", {"family": "gamma", "link": "log"}),
    "cox": (WHOLE, "Surv(years, status == 2) ~ age + log(copper) + strata(sex)", {}),
    "ordinal": (WHOLE, "stage ~ log(bili) + log(copper)", {"family": "ordinal"}),
}


@pytest.mark.parametrize("case", DESIGNS)
def test_designs_as_in_survey_with_mitools(case):
    (names, formula, options), peer = DESIGNS[case], PEERS["designs"][case]
    frames = frames_for(formula)
    design = read_design(frames[0], *names)
    if case == "subset":  # A hole leaves its row out, and some clusters then have no row.
        frames = [d.assign(agecat=d.agecat.where((d.race == 3) & (d.agecat > 1))) for d in frames]
    pooled = fit_formula(frames, formula, design=design, **options)
    rtol = 1e-5 if case == "ordinal" else 1e-7
    if design.names.cluster:
        assert pooled.df_complete == peer["dfcom"]
        assert_same(pooled, peer, ["estimate", "se", "df"], rtol)
    else:
        assert pooled.df_complete == min(peer["dfcom"], 418 - 3)
        assert_same(pooled, peer, ["estimate", "se"], rtol)


@pytest.mark.parametrize(
    ("case", "reduced", "df"),
    [
        ("cox", "Surv(years, status == 2) ~ chol", 1),
        ("ordinal", "stage ~ sex", 2),
        ("multinomial", "status ~ sex", 4),
        ("negative_binomial", "copper ~ offset(log(age))", 2),
        ("slopes", "lpo ~ iqv + (1 + iqv | sch)", 1),
    ],
)
def test_likelihood_ratios(case, reduced, df):
    full, family, _ = MODELS[case]
    full = f"{reduced} + copper" if case == "cox" else full
    *each, stacked = PEERS["likelihood_ratios"][case]
    test, expected = (
        compare_formulas(frames_for(full), full, reduced, family),
        d4(each, stacked, df),
    )
    assert test.df_num == df
    assert_allclose([test.statistic, test.riv], [expected.statistic, expected.riv], rtol=1e-6)


@pytest.mark.parametrize("case", PEERS["predictions"])
def test_predictions(case):
    is_cox, peer = case == "cox_ties", PEERS["predictions"][case]
    table = fitted(case).predict(NEW, 0.1, times=[4, 6] if is_cox else None)
    reach = np.outer([0, -1, 1], stdtrit(table["df"], 0.95) * peer["se"])
    unbounded = peer["estimate"] + reach
    expected = np.exp(-np.exp(unbounded[[0, 2, 1]])) if is_cox else expit(unbounded)
    assert_allclose(table[["estimate", "lower", "upper"]].T, expected, rtol=1e-5)


@pytest.mark.parametrize("case", PEERS["margins"])
def test_average_marginal_effects(case):
    table, peer = fitted(case).margins().to_frame(), PEERS["margins"][case]
    table = table.filter(regex=r"copper$|sex\[T.m\]$", axis=0)
    assert_allclose(table[["estimate", "se"]].T, [peer["estimate"], peer["se"]], rtol=1e-4)
