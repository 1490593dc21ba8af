"""Imputation that agrees with the analysis. Each estimate is held to that of the same rows before
any value was deleted."""

import numpy as np
import pandas as pd
import pytest

import mlmissing as mm
from tests.calibration.calibrate_compatible import MAIN, OTHERS, Design, normal
from tests.calibration.coverage import delete

QUICK = {"m": 3, "seed": 1, "method": "emcov"}


def with_product(d, rng):
    return d.assign(y=0.5 * (d["x"] + d["z"] + d["x"] * d["z"]) + 0.7 * rng.normal(size=len(d)))


def moved(design, n=4000, **options):
    """How far the estimates move, in their own standard errors."""
    rng = np.random.default_rng(2)
    full = design.complete(n, rng)
    after = design.estimates(design.with_holes(full, rng), **QUICK | options)
    return (after["estimate"] - design.estimates(full)["estimate"]) / after["se"]


@pytest.fixture(scope="module")
def product():
    rng = np.random.default_rng(3)
    return with_product(normal(3000, rng), rng)


@pytest.mark.parametrize("name", [*MAIN, *(name for name in OTHERS if "slopes" not in name)])
def test_each_family_keeps_its_estimates(name):
    assert moved((MAIN | OTHERS)[name]).abs().max() < 2.5


def test_cox_is_biased_without_the_formula_and_not_with_it():
    design, rng = MAIN["Cox"], np.random.default_rng(1)
    full = design.complete(6000, rng)
    data, before = design.with_holes(full, rng), design.estimates(full)["estimate"]["x"]
    plain = mm.impute(data, **QUICK).fit(design.formula, force=True)
    assert plain.params["x"] < before - 0.08
    for method in ("chained", "norm"):
        pooled = mm.fit(data, design.formula, **QUICK | {"method": method})
        assert pooled.params["x"] == pytest.approx(before, abs=0.04)


@pytest.mark.parametrize("left_out", ["0.5 * x**2", "0.5 * z**2 * x"])
def test_the_tilt_halves_a_false_analysis_pull_in_standard_errors(left_out, monkeypatch):
    def outcome(d, rng):
        return with_product(d, rng).eval(f"y = y + {left_out}")

    design = Design(normal, outcome, "y ~ x * z + w")
    tilted = moved(design, n=10_000)
    monkeypatch.setattr("mlmissing.imputation.steps.compatible.TILTED", 0)
    assert np.linalg.norm(tilted) < np.linalg.norm(moved(design, n=10_000)) / 2


def test_random_slopes_keep_their_variance():
    design, rng = OTHERS["random slopes, holes in y too"], np.random.default_rng(1)
    full = design.complete(2400, rng)
    before, after = (
        mm.fit(full, design.formula),
        mm.fit(design.with_holes(full, rng), design.formula, m=3, seed=1),
    )
    assert ((after.params - before.params) / after.bse).abs().max() < 2.5
    assert after.fit_measures["var(x)"] == pytest.approx(before.fit_measures["var(x)"], 0.25)
    assert (after.imputations[0].groupby("school")["z"].nunique() == 1).all()


@pytest.mark.parametrize("stands_for", ["x", "y"])
def test_an_auxiliary_column_helps_and_keeps_the_product(stands_for):
    assert moved(Design(normal, with_product, "y ~ x * z", auxiliary=stands_for)).abs().max() < 2.5


def test_an_auxiliary_column_narrows_the_imputations(product):
    rng = np.random.default_rng(4)
    holed = product.assign(x=delete(product["x"], 0.4, product["y"], rng))
    holed["a"] = product["x"] + 0.2 * rng.normal(size=len(holed))
    filled = mm.impute(holed, formula="y ~ x * z", **QUICK)[0]
    # Two draws around the same mean, each with the auxiliary's error of 0.2.
    assert (filled["x"] - product["x"])[holed["x"].isna()].std() < 0.2 * np.sqrt(2)


def test_an_auxiliary_cause_of_the_outcome_joins_its_model():
    def with_cause(d, rng):
        d = with_product(d.assign(w=0.5 * d["x"] + rng.normal(size=len(d))), rng)
        return d.assign(y=d["y"] + 1.5 * d["w"])

    assert moved(Design(normal, with_cause, "y ~ x * z"), 20_000).abs().max() < 2.5


def test_an_auxiliary_that_is_missing_with_a_predictor_follows_it(product):
    rng = np.random.default_rng(5)
    x = delete(product["x"], 0.4, product["y"], rng)
    holed = product.assign(x=x, twin=x + 0.2 * rng.normal(size=len(x)))
    pooled, before = mm.fit(holed, "y ~ x * z", **QUICK), mm.fit(product, "y ~ x * z")
    assert pooled.params["x:z"] == pytest.approx(before.params["x:z"], abs=0.05)
    filled = pooled.imputations[0][np.isnan(x)]
    assert (filled["twin"] - filled["x"]).std() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("options", [{}, {"derived": {"x": "a + b"}}], ids=["found", "declared"])
def test_a_total_moves_with_its_items(product, options):
    rng = np.random.default_rng(6)
    b = product["x"] / 4 + 0.3 * rng.normal(size=len(product))
    a = delete(product["x"] - b, 0.4, product["y"], rng)
    pooled = mm.fit(product.assign(a=a, b=b, x=a + b), "y ~ x * z", **QUICK, **options)
    before = mm.fit(product, "y ~ x * z").params["x:z"]
    assert pooled.params["x:z"] == pytest.approx(before, abs=0.05)
    filled = pooled.imputations[0]
    np.testing.assert_allclose(filled["x"], filled["a"] + filled["b"], atol=1e-6)


def test_a_derived_product_is_a_product():
    rng = np.random.default_rng(13)
    product = with_product(normal(8000, rng), rng)
    holed = product.assign(x=delete(product["x"], 0.35, product["y"], rng))
    pooled = mm.fit(holed, "y ~ x + z + p", derived={"p": "x * z"}, m=3, seed=1)
    assert pooled.params["p"] == pytest.approx(mm.fit(product, "y ~ x * z").params["x:z"], abs=0.04)


def test_values_stay_possible(airquality):
    rng = np.random.default_rng(7)
    data = airquality.assign(
        hot=pd.Series(np.where(airquality["Temp"] > 80, "yes", "no")).mask(rng.random(153) < 0.2),
        Month=airquality["Month"].mask(rng.random(153) < 0.2),
    )
    formula = "Wind ~ ns(Ozone, df=3) + hot * cut(Solar.R, [150]) + C(Month) + I(hot == 'no'):Day"
    for table in mm.impute(data, m=2, seed=1, formula=formula, bounds={"Solar.R": (5, 340)}):
        assert table["Solar.R"].between(5, 340).all()
        assert (table["Ozone"] >= 0).all()
        assert (table[["Ozone", "Solar.R"]] % 1 == 0).all(axis=None)
        assert set(table["hot"]) == {"yes", "no"}
        assert set(table["Month"]) == {5, 6, 7, 8, 9}


def test_a_censored_predictor_stays_below_its_limit(product):
    holed = product.assign(x=product["x"].mask(product["x"] < -0.5))
    pooled = mm.fit(holed, "y ~ x * z", censored={"x": (None, -0.5)}, m=3, seed=1)
    assert (pooled.imputations[0]["x"][holed["x"].isna()] <= -0.5).all()
    assert pooled.params["x:z"] == pytest.approx(0.5, abs=0.05)


def test_an_ordinal_outcome_has_the_order_that_the_formula_gives():
    design, rng = OTHERS["ordinal, a product"], np.random.default_rng(8)
    data = design.with_holes(design.complete(3000, rng), rng)
    words = ["none", "mild", "bad", "severe"]
    named = data.assign(y=data["y"].map(dict(enumerate(words))))
    by_name = mm.fit(named, f"C(y, levels={words}) ~ x * z", "ordinal", **QUICK)
    assert by_name.params["x"] == pytest.approx(0.8, abs=0.12)


def test_strata_have_their_own_hazards():
    design, rng = MAIN["Cox"], np.random.default_rng(9)
    full = design.complete(4000, rng).assign(g=np.arange(4000) % 2)
    full["time"] *= 20.0 ** full["g"]
    formula = design.formula + " + strata(g)"
    pooled = mm.fit(design.with_holes(full, rng), formula, **QUICK)
    assert pooled.params["x"] == pytest.approx(mm.fit(full, formula).params["x"], abs=0.05)


def test_new_rows_and_best_predictions_follow_the_product(product):
    old, new = product.head(2500), product.tail(500)
    holed = old.assign(y=old["y"].mask(np.arange(2500) % 5 == 0))
    expected = 0.5 * (new["x"] + new["z"] + new["x"] * new["z"])
    drawn = mm.impute(holed, formula="y ~ x * z", **QUICK).transform(new.drop(columns="y"))[0]
    assert (drawn["y"] - expected).std() == pytest.approx(0.7, abs=0.07)
    both = pd.concat([old, new.assign(y=np.nan)])
    assert (mm.impute(both, "em", formula="y ~ x * z")[0]["y"] - expected).std() < 0.1


def test_a_link_without_a_maximum_gives_way_to_a_safe_one():
    design, rng = MAIN["logistic, a product"], np.random.default_rng(10)
    data = design.with_holes(design.complete(400, rng), rng)
    imputations = mm.impute(data, formula=design.formula, family="binomial", link="log", **QUICK)
    assert imputations.fit(design.formula, "binomial").params["x"] > 0.2


def test_an_unsuitable_outcome_is_refused_before_imputing(airquality):
    with pytest.raises(mm.ModelError, match=r"0 or 1.*41 in the table"):
        mm.impute(airquality, formula="Ozone ~ Solar.R", family="binomial")
    with pytest.raises(mm.OptionError, match="describe a formula="):
        mm.impute(airquality, family="binomial")


def test_a_skipped_question_is_related_only_where_it_was_asked(product):
    rng = np.random.default_rng(11)
    asked = rng.random(len(product)) < 0.6
    x = pd.Series(delete(product["x"], 0.3, product["y"], rng)).where(asked)
    data = product.assign(asked=1.0 * asked, x=x, y=product["y"].where(asked, 5 * product["w"]))
    pooled = mm.fit(data, "y ~ x * z", skips={"x": "asked == 0"}, m=3, seed=1)
    assert pooled.nobs == asked.sum()
    assert pooled.params["x:z"] == pytest.approx(0.5, abs=0.06)


def test_a_curve_needs_no_other_column(product):
    rng = np.random.default_rng(12)
    y = product["x"] ** 2 + rng.normal(size=len(product))
    data = pd.DataFrame({"x": delete(product["x"], 0.3, y / 2, rng), "y": y})
    heights = mm.fit(data, "y ~ bs(x, df=4)", **QUICK).predict(pd.DataFrame({"x": [-1.5, 0, 1.5]}))
    np.testing.assert_allclose(heights["estimate"], [2.25, 0, 2.25], atol=0.15)
