"""Copies, totals and sparse columns: what is estimated, what is refused, and the advice."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import mlmissing as mm
from mlmissing.notes import NoteKind
from mlmissing.partitioned import census
from tests.tables import correlated, with_holes

LOADINGS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 2, 1.0]])
TOTALLED = with_holes(correlated(150, 3).eval("total = a + 2 * b + c"), 0.25).dropna(how="all")
OF_ITEMS = ["a~1", "b~1", "c~1", "a~~a", "a~~b", "a~~c", "b~~b", "b~~c", "c~~c"]


def logliks(params):
    """SciPy's, given the items' moments. A row's fourth cell adds nothing to its other three."""
    mean, cov = (
        LOADINGS @ params[:3],
        LOADINGS @ params[[[3, 4, 5], [4, 6, 7], [5, 7, 8]]] @ LOADINGS.T,
    )
    found, observed = np.empty(len(TOTALLED)), TOTALLED.notna().to_numpy()
    for pattern in np.unique(observed, axis=0):
        rows, used = (observed == pattern).all(axis=1), np.flatnonzero(pattern)[:3]
        cells = TOTALLED.to_numpy()[np.ix_(rows, used)]
        found[rows] = multivariate_normal.logpdf(cells, mean[used], cov[np.ix_(used, used)])
    return found


def slopes(function, at, step=1e-4):
    moves = step * np.eye(len(at))
    return np.array([function(at + h) - function(at - h) for h in moves]).T / (2 * step)


def many_faults(n=300):
    """A category that is also a number, one nested in another, and a total."""
    rng = np.random.default_rng(1)
    town = pd.Series(rng.choice(list("uvwxyz"), n))
    table = correlated(n).assign(sex=rng.choice(["female", "male"], n), town=town)
    table = table.assign(female=1.0 * (table["sex"] == "female"), total=table.eval("a + b"))
    table["region"] = np.where(town < "x", "north", "south")
    return table.mask(rng.random(table.shape) < 0.05)


def test_the_fit_is_the_maximum_of_the_likelihood_of_every_cell():
    fit = mm.estimate(TOTALLED)
    at = fit.params[OF_ITEMS].to_numpy()
    scores = slopes(logliks, at)
    bread = np.linalg.inv(-slopes(lambda x: slopes(logliks, x).sum(axis=0), at))
    assert_allclose(bread @ scores.sum(axis=0), 0, atol=1e-5)
    assert_allclose(fit.cov, LOADINGS @ fit.cov.iloc[:3, :3].to_numpy() @ LOADINGS.T)
    assert_allclose(fit.cov_params().loc[OF_ITEMS, OF_ITEMS], bread, rtol=1e-3, atol=1e-6)
    assert fit.bse["total~1"] ** 2 == pytest.approx(LOADINGS[3] @ bread[:3, :3] @ LOADINGS[3], 1e-4)
    robust = mm.estimate(TOTALLED, "em", se="robust").bse[OF_ITEMS]
    assert_allclose(robust**2, np.diag(bread @ scores.T @ scores @ bread), rtol=1e-3)
    assert np.isnan(fit.loglik)


def test_the_bootstrap_agrees_with_the_sandwich():
    resampled = mm.estimate(TOTALLED, "em", se="bootstrap", replications=200, seed=1)
    assert_allclose(resampled.bse, mm.estimate(TOTALLED, "em", se="robust").bse, rtol=0.2)


def test_a_complete_total_keeps_its_own_mean_and_explains_the_holes_of_its_items():
    whole = correlated(4000, 3).eval("total = a + b + c")
    high = whole["total"] > whole["total"].median()
    fit = mm.estimate(whole.assign(a=whole["a"].mask(high), b=whole["b"].mask(high)))
    assert fit.mean["total"] == pytest.approx(whole["total"].mean())
    assert_allclose(fit.mean, whole.mean(), atol=0.06 * whole.std().max())


def test_copies_with_different_holes_count_as_one_column():
    table = with_holes(correlated().eval("e = 1 - 2 * c"), 0.3)
    merged = table.assign(c=table["c"].fillna((1 - table["e"]) / 2)).drop(columns="e")
    fit, expected = mm.estimate(table), mm.estimate(merged)
    assert_allclose(fit.to_frame().loc[expected.params.index], expected.to_frame(), atol=1e-4)


def test_relations_that_together_contradict_a_row_are_not_both_assumed():
    table = correlated(40, 2).eval("corrected = a").eval("late = a")
    table.loc[:5, "late"], table.loc[2, "corrected"] = np.nan, 9.0
    fit, complete = mm.estimate(table), ["a", "b", "corrected"]
    assert_allclose(fit.cov.loc[complete, complete], table[complete].cov(ddof=0), rtol=1e-6)


def test_an_item_that_one_site_never_recorded_is_known_there_from_the_total():
    whole = correlated(300, 3).assign(site=["x", "y", "z"] * 100)
    whole = whole.assign(a=whole["a"] + 2 * (whole["site"] == "y")).eval("total = a + b + c")
    table = whole.mask(
        pd.DataFrame({"a": whole["site"] == "y", "b": whole["site"] == "z"}).reindex(
            columns=whole.columns, fill_value=False
        )
    )
    fit, numbers = mm.estimate(table), ["a", "b", "c", "total"]
    assert_allclose(fit.mean[numbers], whole[numbers].mean(), rtol=1e-6)
    assert_allclose(fit.cov.loc[numbers, numbers], whole[numbers].cov(ddof=0), rtol=1e-6)
    assert fit.bse["a~1"] == pytest.approx(whole["a"].std(ddof=0) / np.sqrt(300))


def test_a_level_at_which_neither_items_nor_total_are_observed_stays_a_gap():
    table = correlated(300, 3).assign(site=["x", "y", "z"] * 100).eval("total = a + b")
    table.loc[table["site"] == "y", ["a", "b", "total"]] = np.nan
    fit, plain = mm.estimate(table), mm.estimate(table, exclude="total")
    assert_allclose(fit.to_frame().loc[plain.params.index], plain.to_frame(), atol=1e-4)


def test_answers_that_agree_in_a_few_rows_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(1.0 * (rng.random((200, 2)) < [0.45, 0.55]), columns=["a", "b"])
    table.loc[:95, "a"], table.loc[104:, "b"] = np.nan, np.nan
    table.loc[96:103] = np.tile([[0.0], [1.0]], (4, 2))
    with pytest.raises(mm.ConvergenceError) as refusal:
        mm.estimate(table)
    assert mm.estimate(table, **refusal.value.remedies[0]).converged


def test_a_total_stored_in_single_precision_is_redundant():
    table = correlated(500).eval("total = a + b + c").astype(np.float32)
    assert_allclose(mm.estimate(table).cov, table.astype(float).cov(ddof=0), atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_rounded_total_brings_no_false_relation_with_it(seed):
    rng = np.random.default_rng(seed)
    table = correlated(100, 16, seed=seed).eval("copy = x0")
    total = table.iloc[:, :4].sum(axis=1)
    table["total"] = total + 9e-5 * total.std() * rng.normal(size=100)
    table.iloc[:10, 6:10] = table.iloc[60:, 10:13] = table.iloc[20:50, 13:16] = np.nan
    fit, plain = mm.estimate(table), mm.estimate(table, exclude=["copy", "total"])
    assert_allclose(fit.mean[plain.mean.index], plain.mean, atol=0.1 * table.std().min())
    complete = table.columns[table.notna().all()]
    assert_allclose(fit.corr.loc[complete, complete], table[complete].corr(), atol=1e-3)


def test_every_redundant_column_is_named_once():
    notes = mm.estimate(many_faults()).summary().notes
    (note,) = (n for n in notes if getattr(n, "kind", None) is NoteKind.REDUNDANT_COLUMNS)
    assert note.startswith("Redundant: 'female', 'total' and 'region'.")


@pytest.mark.parametrize("most_numbers", [0, census.MOST_PATTERN_NUMBERS])
def test_partitions_give_the_same_fit(monkeypatch, most_numbers):
    monkeypatch.setattr(census, "MOST_PATTERN_NUMBERS", most_numbers)
    fit = mm.estimate(dd.from_pandas(TOTALLED, npartitions=2))
    assert_allclose(fit.to_frame(), mm.estimate(TOTALLED).to_frame(), atol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        {"method": "multigroup"},
        {"method": "multigroup", "exclude": "d"},
        {"method": "em", "distribution": "t"},
        {"model": "d ~ a + b + sex + town + female + total + region"},
        {"model": "d ~ a + sex + town", "auxiliary": ["b", "female", "total", "region"]},
    ],
    ids=str,
)
def test_a_model_is_refused_with_one_exclude_that_works(call):
    with pytest.raises(mm.SingularError, match="exactly related") as refusal:
        mm.estimate(many_faults(), **call)
    (advice,) = refusal.value.remedies
    assert set(advice["exclude"]) == {"female", "total", "region", *call.get("exclude", "")}
    assert mm.estimate(many_faults(), **call | advice).converged


def test_an_excluded_column_leaves_the_model_and_the_summary_says_so():
    fit = mm.estimate(TOTALLED, model="a ~ b + c + total", exclude="total")
    assert_allclose(fit.params, mm.estimate(TOTALLED, model="a ~ b + c").params)
    assert "'total'" in fit.summary()


def sparse():
    table = with_holes(correlated(200, 6), 0.05).fillna({"a": 0, "b": 0, "c": 0})
    return table.assign(rare=pd.Series([1.0, 4.0, 2.0]))


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_column_too_sparse_for_a_maximum_is_set_aside(partitioned):
    fit = mm.estimate(dd.from_pandas(sparse(), npartitions=2) if partitioned else sparse())
    assert_allclose(fit.params, mm.estimate(sparse(), exclude="rare").params, atol=1e-6)
    assert "'rare' (observed in so few rows" in fit.summary()


def test_so_is_a_category_whose_rare_levels_leave_no_maximum():
    table = with_holes(correlated(40, 6), 0.25).assign(maker=[*"abcdefghijklmnopqrst" * 2])
    fit = mm.estimate(table)
    assert_allclose(fit.params, mm.estimate(table, exclude="maker").params, atol=1e-6)
    assert "'maker' (observed in so few rows" in fit.summary()


@pytest.mark.parametrize("method", ["em", "fiml", "multigroup"])
def test_it_is_refused_if_the_user_chose_it_and_the_advice_works(method):
    call = {"method": method, "columns": list(sparse())}
    with pytest.raises(mm.SingularError, match="no maximum") as refusal:
        mm.estimate(sparse(), **call)
    (advice,) = refusal.value.remedies
    assert "rare" in mm.estimate(sparse(), **call | advice).mean
