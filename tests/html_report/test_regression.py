"""Reports of a formula, of the rows that are left out, and under a sampling design."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mlmissing as mm
from tests.calibration.calibrate_compatible import MAIN, OTHERS
from tests.html_report.pages import pictures_of, text_of

COX = MAIN["Cox"].formula


def sample(design, n=240):
    rng = np.random.default_rng(1)
    return design.with_holes(design.complete(n, rng), rng)


def test_a_cox_model_is_shown_as_hazard_ratios(tmp_path):
    data = sample(MAIN["Cox"])
    report = mm.report(data, tmp_path / "cox.html", formula=COX, m=3, seed=1)
    table, text = report.to_frame(), text_of(report)
    expected = smf.phreg("time ~ x + z + w", data.dropna(), status="y", ties="efron").fit()
    np.testing.assert_allclose(table.loc["Complete cases", "ratio"], np.exp(expected.params), 1e-5)
    pooled = mm.fit(data, COX, m=3, seed=1)
    np.testing.assert_allclose(table.loc["Multiple imputation", "se"], pooled.bse)
    assert f"x {np.exp(expected.params[0]):.2f} " in text
    assert "a Cox regression" in text
    assert "compatible with the analysis model" in text
    assert "FIML is" not in text
    assert any("Hazard ratios" in "".join(each.itertext()) for each in pictures_of(report))


def test_odds_ratios_leave_out_the_intercept(write):
    report = write(sample(MAIN["logistic, a product"]), formula="y ~ x + z", family="binomial")
    assert report.to_frame().loc["Complete cases"].index.tolist() == ["x", "z"]
    assert "a logistic regression" in text_of(report)
    assert "compatible with" not in text_of(report)  # Nothing needed drawing again.
    assert "linear probability" not in text_of(report)


def test_complete_rows_are_compared_with_incomplete_ones(write):
    data = sample(MAIN["a spline"], 400)
    report, complete = write(data, formula="y ~ x + z"), data.notna().all(axis=1)
    y = data["y"].groupby(complete)
    smd = abs(y.mean().diff().iloc[1]) / np.sqrt(y.var().mean())
    sentence = report.overview["Who is left out"]
    assert f"The {(~complete).sum()} incomplete rows" in sentence
    assert f"most in y ({smd:.2f})" in sentence


def test_a_few_incomplete_rows_are_not_described(write, airquality):
    assert "Who is left out" not in write(airquality, formula="Temp ~ Solar.R").overview


@pytest.mark.parametrize("kind", ["model", "formula"])
def test_a_binary_outcome_on_a_line_is_called_what_it_is(write, kind):
    text = text_of(write(sample(MAIN["logistic, a product"]), **{kind: "y ~ x + z"}))
    assert "As y is binary, its regression is a linear probability model" in text
    with_formula = "formula='y ~ x + z' with " * (kind == "model")
    assert f"logistic regression and odds ratios, use {with_formula}family='binomial'" in text


def test_the_predictors_own_moments_are_left_out_unless_the_model_states_them(write, airquality):
    def shown(model):
        return set(write(airquality, model=model).to_frame().loc["FIML"].index)

    assert shown("Ozone ~ Wind + Temp") == {"Ozone~Wind", "Ozone~Temp", "Ozone~1", "Ozone~~Ozone"}
    assert "Wind~~Temp" in shown("Ozone ~ Wind + Temp; Wind ~~ Temp")


def test_the_paragraph_claims_no_imputation_of_a_complete_formula(write, airquality):
    report = write(airquality, formula="Temp ~ Wind")
    assert report.to_frame().index.unique("method").tolist() == ["Complete cases"]
    assert "No row lacked a value that the estimates needed" in text_of(report)
    assert "imputed" not in text_of(report).partition("The data had")[2]


@pytest.mark.parametrize("analysis", [{}, {"model": "y ~ x"}, {"formula": "y ~ x"}], ids=str)
def test_a_design_reaches_every_method(write, analysis):
    data = sample(OTHERS["random slopes"]).drop(columns="z")
    data = data.assign(weight=np.exp(data["w"] / 3), school="secret" + data["school"].astype(str))
    report = write(data, weights="weight", cluster="school", **analysis)
    assert not report.problems
    text, table = text_of(report), report.to_frame()
    assert "allowed for the sampling weights (weight) and 20 clusters (school)" in text
    assert "random intercepts for school" in text
    assert "secret" not in text
    rows = data.dropna()
    fit = smf.wls("y ~ x" if analysis else "x ~ 1", rows, weights=rows["weight"])
    fit = fit.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(rows["school"])[0]})
    first = table.loc[table.index[0][0]].iloc[0]
    assert first["estimate"] == pytest.approx(fit.params.iloc[-1], 1e-4)
    assert first["se"] == pytest.approx(fit.bse.iloc[-1], 0.04)


def test_a_mixed_model_has_its_own_errors(write):
    design = OTHERS["random slopes"]
    data = sample(design)
    report = write(data, formula=design.formula)
    expected = mm.fit(data.dropna(), design.formula).bse["x"]
    assert report.to_frame().loc[("Complete cases", "x"), "se"] == pytest.approx(expected)
    assert "linear mixed model" in text_of(report)
    assert "sandwich" not in text_of(report)


def test_a_model_of_two_levels_is_shown_level_by_level(write):
    data = sample(OTHERS["random slopes"], 480)[["school", "x", "w", "y"]]
    model = "level: 1\ny ~ x + w\nlevel: 2\ny ~ w"
    report = write(data, model=model, cluster="school")
    assert not report.problems
    expected = mm.estimate(data.dropna(), model=model, cluster="school").params["y~w.l2"]
    deleted = report.to_frame().loc["Listwise deletion", "estimate"]
    assert deleted["y~w.l2"] == pytest.approx(expected, 1e-3)
    assert "Regressions between clusters" in text_of(report)
    assert "sandwich" not in text_of(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "Ozone ~ Wind", "model": "Ozone ~ Wind"}, "cannot go with formula="),
        ({"family": "binomial"}, "describe a formula="),
        ({"formula": "Ozone ~ Wnd"}, "Did you mean 'Wind'"),
        ({"formula": "Ozone ~ Wind", "exclude": "Wind"}, "is left out"),
    ],
)
def test_a_slip_stops_the_report(write, airquality, options, message):
    with pytest.raises(mm.MlmissingError, match=message):
        write(airquality, **options)
