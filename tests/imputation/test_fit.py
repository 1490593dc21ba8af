"""`mm.fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mlmissing as mm
from tests.calibration.calibrate_compatible import MAIN

FORMULA = "Ozone ~ Solar.R * Wind"


def test_it_is_impute_and_fit_with_the_options_of_both(airquality):
    options = {"m": 3, "seed": 1, "exclude": "Day", "bounds": {"Ozone": (1, 200)}, "chains": 2}
    pooled = mm.fit(airquality, FORMULA, "gamma", link="log", se="robust", **options)
    imputations = mm.impute(airquality, formula=FORMULA, family="gamma", link="log", **options)
    expected = imputations.fit(FORMULA, "gamma", link="log", se="robust")
    pd.testing.assert_frame_equal(pooled.to_frame(), expected.to_frame())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(pooled)).imputations[2], imputations[2])


def test_m_rises_until_the_errors_are_stable_and_the_summary_repeats_the_run(airquality):
    # Most of the outcome is missing, so 20 imputations are too few whatever the seed.
    airquality = airquality.assign(Ozone=airquality["Ozone"].where(airquality["Day"] % 2 == 0))
    pooled = mm.fit(airquality, "Ozone ~ Solar.R + Wind", method="emcov")
    assert pooled.m > 20
    assert pooled.m >= pooled.imputations_needed()
    seed = pooled.summary().facts["Seed"]
    for m in (None, pooled.m):
        again = mm.fit(airquality, "Ozone ~ Solar.R + Wind", method="emcov", seed=seed, m=m)
        pd.testing.assert_frame_equal(again.to_frame(), pooled.to_frame())


def test_complete_columns_get_the_ordinary_fit(airquality):
    pooled, expected = mm.fit(airquality, "Temp ~ Wind"), smf.ols("Temp ~ Wind", airquality).fit()
    np.testing.assert_allclose(pooled.conf_int(), expected.conf_int())
    assert pooled.m == 1
    assert "nothing was imputed" in str(pooled)


def test_a_code_for_missing_is_a_hole(airquality):
    pooled = mm.fit(airquality.fillna(-99), "Ozone ~ Wind", na_values=-99, m=2, seed=1)
    assert pooled.imputations.imputed["Ozone"].sum() == 37


def test_times_need_no_censoring():
    design, rng = MAIN["Cox"], np.random.default_rng(1)
    data = design.with_holes(design.complete(200, rng), rng).assign(y=1)
    assert mm.fit(data, design.formula, m=2, seed=1).summary().facts["Events"] == 200


def test_a_design_reaches_the_imputation_and_the_fit(airquality):
    data = airquality.assign(w=1.0 + airquality["Day"] % 3, week=np.arange(153) // 4)
    design = {"weights": "w", "cluster": "week", "strata": "Month"}
    pooled = mm.fit(data, FORMULA, m=2, seed=1, **design)
    record = pooled.imputations.record
    assert (record.weights, record.cluster, record.strata) == tuple(design.values())
    assert pooled.df_complete == data.groupby(["Month", "week"]).ngroups - 5
    weighted = smf.wls("Temp ~ Wind", data, weights=data["w"]).fit()
    np.testing.assert_allclose(mm.fit(data, "Temp ~ Wind", **design).params, weighted.params)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "em"}, "best predictions"),
        ({"exlude": "Day"}, "Did you mean 'exclude'"),
        ({"exclude": "Wind"}, "not among the modelled"),
        ({"se": "robsut", "m": 2}, "robust"),
    ],
)
def test_bad_options_are_explained(airquality, options, message):
    with pytest.raises(mm.MlmissingError, match=message):
        mm.fit(airquality, FORMULA, **options)
