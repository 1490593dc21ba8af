"""Weighted and clustered fits against lavaan and survey, whose output design.R stored."""

import json
from functools import cache

import numpy as np
import pytest

import mlmissing as mm
from tests.reference.test_models import HERE, assert_same_estimates, peer_table, table

STORED = json.loads((HERE / "design.json").read_text())
CASES = STORED["cases"]


def data_of(name):
    if name == "cholesterol":
        data = mm.example(name)
        return data.assign(old=1 * (data["age"] == "60+"), black=1 * (data["race"] == "black"))
    data = table(name)
    if name == "api":
        return (data / 100).assign(dnum=data["dnum"])
    scores = data[["lpr", "lpo", "apr", "apo"]] / 6
    return data.assign(**scores, half=data["sch"] % 2, w=1 + (data["sch"] + data.index + 1) % 5)


@cache
def fitted(name, method="fiml"):
    case = CASES[name]
    return mm.estimate(data_of(case["data"]), method, model=case["model"], **case["options"])


@pytest.mark.parametrize("name", CASES)
def test_estimates_and_errors(name):
    fit = fitted(name)
    peer = peer_table(CASES[name]["parameters"], fit.params)
    assert_same_estimates(fit, peer["estimate"], peer["se"])
    assert_same_estimates(fit.standardized, peer["std"], peer["std_se"])


@pytest.mark.parametrize("name", CASES)
def test_scaled_tests_and_fit_measures(name):
    ours = fitted(name).fit_measures
    for measure, value in CASES[name]["measures"].items():
        if value is not None and (ours["df"] or "scal" not in measure):
            tolerance = 1e-4 if "chisq" in measure else 1e-8
            assert ours[measure] == pytest.approx(value, rel=tolerance, abs=2e-4), measure


def test_the_scaled_difference():
    test = mm.lr_test(fitted("clustered_factors"), fitted("clustered_freer"))
    assert test.df == STORED["difference"]["df"]
    assert test.statistic == pytest.approx(STORED["difference"]["statistic"], rel=1e-3)


def test_multigroup_equals_fiml():
    fit = fitted("both_groups", "multigroup")
    np.testing.assert_allclose(fit.to_frame(), fitted("both_groups").to_frame())
    logl = CASES["both_groups"]["measures"]["logl"]
    assert fit.patterns["loglik"].sum() == pytest.approx(logl, abs=1e-3)


@pytest.mark.parametrize("name", STORED["means"])
def test_a_stratified_mean(name):
    data, peer = data_of("cholesterol"), STORED["means"][name]
    if name == "other":
        data["sampling_weight"] *= (data["race"] == "other") * data["old"]
    design = {"weights": "sampling_weight", "strata": "stratum"}
    cluster = False if name == "unclustered" else "psu"
    fit = mm.estimate(data, columns="high_cholesterol", cluster=cluster, **design)
    assert fit.mean.item() == pytest.approx(peer["mean"], rel=1e-6)
    assert fit.bse.iloc[0] == pytest.approx(peer["se"], rel=1e-5)
    if name != "unclustered":  # There survey's count includes the rows with nothing observed.
        assert fit.data.design.df == peer["df"]
