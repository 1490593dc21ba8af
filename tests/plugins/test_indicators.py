import pickle
from collections import Counter
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlmissing as mm
from mlmissing.plugin import NoteKind
from mlmissing_plugins.indicators.relations import Relations
from tests.calibration.calibrate_mcar import dropout, survey, three_forms

NAN = np.nan


def run(data, **options):
    return mm.mcar_test(data, "indicators", **options)


def strongest(test):
    return tuple(test.tables["Relations"].iloc[0, :3])


@pytest.fixture
def data():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=["x", "y", "z"])


def test_scattered_holes_are_traced_to_their_cause():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(500, 1)) + rng.normal(size=(500, 25))).add_prefix("v")
    holes = rng.random(table.shape) < np.where(table[["v3"]] < 0, 0.3, 0.15)
    holes[:, 3] = False
    test = run(table.mask(holes))
    assert test.pvalue < 0.01
    assert strongest(test) == ("(any column)", "v3", "low")
    note = test.notes[0]
    assert note.kind is NoteKind.RELATED_HOLES
    assert "where 'v3' is low" in note


def test_a_relation_is_the_rank_correlation_over_the_observed_rows(airquality):
    table = airquality[["Ozone", "Wind"]].assign(Wind=lambda d: d["Wind"].mask(d["Ozone"] > 70))
    seen = table.dropna(subset="Ozone")
    expected = stats.spearmanr(seen["Wind"].isna(), seen["Ozone"]).statistic
    test = run(table)
    assert strongest(test) == ("Wind", "Ozone", "high")
    assert test.tables["Relations"]["correlation"].iloc[0] == pytest.approx(expected, rel=1e-5)


def test_one_relation_gets_the_p_value_of_fishers_exact_test():
    """The margins are equal, so that every way to count both tails agrees."""
    x = np.repeat([0.0, 1.0], 20)
    holes = np.repeat([True, False, True, False], [7, 13, 13, 7])
    test = run(
        pd.DataFrame({"x": x, "y": np.where(holes, NAN, np.arange(40.0) / 3)}), permutations=5000
    )
    assert test.pvalue == pytest.approx(stats.fisher_exact([[7, 13], [13, 7]]).pvalue, abs=0.015)
    textbook = stats.chi2_contingency([[7, 13], [13, 7]], correction=False).statistic
    assert test.statistic == pytest.approx(textbook * 39 / 40, rel=1e-4)


def test_shuffling_keeps_the_holes_and_gives_every_order_of_the_values_equally_often():
    score = np.array([1, NAN, 2, 4, NAN, 8])
    relations = Relations([np.arange(1.0, 7)], [score, score[::-1]])
    shuffles = [relations.shuffled(np.array(order)) for order in permutations(range(6))]
    for column, holes in enumerate(np.isnan([score, score[::-1]])):
        assert not any(each[holes, column].any() for each in shuffles)
        assert list(Counter(tuple(each[:, column]) for each in shuffles).values()) == [30] * 24


def test_the_variance_and_the_skewness_are_those_of_all_the_orders():
    holes, score = np.array([1.0, 0, 0, 2, 0, 1, 0]), np.array([1, 2, 4, NAN, 8, 30, 3])
    relations, seen = Relations([holes + np.isnan(score)], [score]), ~np.isnan(score)
    sums = np.array(list(permutations(score[seen]))) @ holes[seen]
    z = stats.zscore(sums)[0]
    u = stats.skew(sums) * z
    assert u > 0.5
    expected = 2 * (z / u) ** 2 * ((1 + u) * np.log1p(u) - u)
    assert relations.statistics().item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("draw", [dropout, three_forms, survey])
def test_it_holds_its_level_where_holes_depend_on_holes(draw):
    rng = np.random.default_rng(2)
    pvalues = np.array([run(draw(rng), permutations=19).pvalue for _ in range(200)])
    assert (pvalues <= 0.1).mean() < 0.15
    assert 0.45 < pvalues.mean() < 0.62


def test_holes_in_both_tails_are_seen(data):
    test = run(data.assign(y=data["y"].mask(data["x"].abs() > 1.3)))
    assert (test.pvalue, strongest(test)) == (0.005, ("y", "x", "extreme"))
    assert test.calibration.is_bound


@pytest.mark.parametrize("level", ["east", "north", "west"])
def test_any_level_of_a_category_is_named(data, level):
    region = pd.Series(np.resize(["east", "north", "west"], 400)).mask(data["z"] > 1.5)
    holes = (region == level) & (data["x"] > 0)
    test = run(pd.DataFrame({"y": data["y"].mask(holes), "region": region}))
    assert strongest(test) == ("y", "region", level)


def test_an_ordered_category_is_ranked_and_two_levels_are_named(data):
    grade = pd.qcut(data["x"], 4, labels=["poor", "fair", "good", "best"])
    y = data["y"].mask((data["x"] < 0) & (data["z"] > 0))
    assert strongest(run(pd.DataFrame({"y": y, "k": grade}))) == ("y", "k", "low")
    sex = np.where(data["x"] < 0, "female", "male")
    assert strongest(run(pd.DataFrame({"y": y, "k": sex}))) == ("y", "k", "female")


def test_columns_that_are_missing_together_are_named_together(data):
    data.loc[data["x"] > 0.5, ["y", "z"]] = NAN
    test = run(data)
    assert test.facts["Relations tested"] == 1
    assert "in 'y' and 'z' where 'x' is high" in test.summary()


def test_skew_and_copies_change_nothing(airquality):
    plain = run(airquality, permutations=300)
    changed = airquality.assign(Wind=np.exp(airquality["Wind"]), copy=airquality["Temp"] * 1e9)
    other = run(changed, permutations=300)
    assert (other.pvalue, other.statistic) == pytest.approx((plain.pvalue, plain.statistic))


def test_a_lone_hole_at_a_lone_level_does_not_hide_a_real_relation(data):
    rng = np.random.default_rng(3)
    rare = {f"rare{j}": (np.arange(400) == j) * 1.0 for j in range(20)}
    lone = {f"lone{j}": np.where(np.arange(400) == 50 + j, NAN, rng.random(400)) for j in range(20)}
    y = data["y"].mask(rng.random(400) < np.where(data["x"] > 0, 0.45, 0.15))
    test = run(data.assign(y=y, **rare, **lone))
    assert test.pvalue < 0.01
    assert strongest(test) == ("y", "x", "high")


@pytest.mark.parametrize(
    "table",
    [
        {"x": [1.0, 2, 4], "y": [3.0, 1, 2]},
        {"x": [1, 2, NAN]},
        {"x": [1, 2, NAN], "y": [5, 3, NAN]},
    ],
)
def test_with_nothing_to_relate_there_is_nothing_to_test(table):
    test = run(pd.DataFrame(table))
    assert (test.statistic, test.pvalue) == (0, 1)
    assert "nothing to test" in test.summary()


def test_a_seed_repeats_the_result_and_the_result_pickles(data):
    table = data.mask(np.random.default_rng(4).random(data.shape) < 0.1)
    first, second = (run(table, permutations=200, seed=seed) for seed in (1, 2))
    assert first.pvalue != second.pvalue
    assert repr(pickle.loads(pickle.dumps(first))) == repr(run(table, permutations=200, seed=1))
    assert "Holes are commoner" not in first.summary()


def test_a_column_that_is_balanced_in_every_cluster_tells_nothing_of_whole_clusters_holes():
    rng = np.random.default_rng(0)
    site, (size, funds) = np.arange(240) // 4, rng.normal(size=(2, 60))
    funds[size > 0.3] = np.nan
    table = pd.DataFrame({"site": site, "size": size[site], "funds": funds[site]})
    balanced = table.assign(arm=np.arange(240) % 2)
    tests = [mm.mcar_test(each, "indicators", cluster="site") for each in (table, balanced)]
    assert tests[1].statistic == pytest.approx(tests[0].statistic)
    assert tests[1].pvalue == tests[0].pvalue < 0.01
