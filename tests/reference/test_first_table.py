"""Descriptives of the same imputations in R: base R, and survey with mitools (first_table.R)."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import mlmissing as mm

HERE = Path(__file__).parent
R = json.loads((HERE / "first_table.json").read_text())
FIGURES = ["mean", "sd", "median", "q1", "q3"]
DESIGNS = {
    "weights": {"weights": "pw"},
    "strata": {"weights": "pw", "strata": "stype"},
    "clusters": {"weights": "pw", "strata": "stype", "cluster": "dnum"},
}
COLUMNS = ["api00", "acs.46", "awards", "stype"]


@pytest.fixture(scope="module")
def imps():
    return mm.from_long(mm.read(HERE / "data/apistrat_imputed.csv")).assign(large="acs.46 > 28")


def test_groups_that_are_imputed(imps):
    described = imps.describe(COLUMNS, by="large")
    parts = [described, described.groups[False], described.groups[True]]
    for part, expected in zip(parts, [R["all"], *R["by_size"]], strict=True):
        assert part.n == expected["n"]
        for name in ("api00", "acs.46"):
            assert_allclose(part.means.loc[name, FIGURES], expected[name])
        assert_allclose(part.shares.loc["stype", "count"], expected["counts"])
        assert_allclose(part.shares.loc["stype", "share"], expected["stype"])


def test_standardised_differences(imps):
    found = imps.describe(COLUMNS, by="large").differences
    found["three_groups"] = imps.describe("acs.46", by="stype").differences.item()
    assert_allclose(found[list(R["differences"])], list(R["differences"].values()))


@pytest.mark.parametrize("design", DESIGNS)
def test_a_design_and_its_subsets(imps, design):
    options, large = DESIGNS[design], imps.query("large")
    described = imps.describe(COLUMNS, by="large", **options)
    parts = [described, described.groups[True], large.describe(COLUMNS, **options)]
    for part, rows in zip(parts, ["whole", "large", "large"], strict=True):
        expected = R[rows][design]
        assert_allclose(part.to_frame()["mean"].iloc[:4], expected["mean"])
        assert_allclose(part.to_frame()["se"].iloc[:4], expected["se"])
        assert_allclose(
            part.means.loc["api00", FIGURES[1:]], [expected["sd"], *expected["quartiles"]]
        )
    for part, rows in [(imps, "whole"), (large, "large")]:
        fit = part.fit("api00 ~ acs.46", **options)
        assert_allclose([fit.params["acs.46"], fit.bse["acs.46"]], R[rows][design]["slope"])


def test_a_share_of_one_is_exact_under_weights(imps):
    shares = (
        imps.assign(same="stype")
        .describe("same", by="stype", **DESIGNS["strata"])
        .groups["H"]
        .shares
    )
    assert shares[["share", "se"]].to_numpy().tolist() == [[0, 0], [1, 0], [0, 0]]


def test_a_structural_model_with_weights_and_clusters(imps):
    model = "api00 ~ meals + acs.46; meals ~ ell"
    pooled = mm.estimate(imps.assign(api00="api00 / 10"), model=model, weights="pw", cluster="dnum")
    names = ["api00~meals", "api00~acs.46", "meals~ell"]
    assert_allclose(pooled.params[names], R["paths"]["estimate"], rtol=1e-4)
    assert_allclose(pooled.bse[names], R["paths"]["se"], rtol=1e-4)
    assert pooled.df_complete == imps.data["dnum"].nunique() - 1
