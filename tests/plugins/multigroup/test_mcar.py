import pickle

import numpy as np
import pytest

import mlmissing as mm
from mlmissing.notes import NoteKind
from tests import oracle
from tests.sem.samples import factor_data
from tests.tables import correlated, with_holes

both_tests = pytest.mark.parametrize("name", ["little", "hartley-hocking"])


def test_little_on_airquality_is_naniars(airquality):
    test = mm.mcar_test(airquality, "little")
    assert (round(test.statistic, 3), test.df, round(test.pvalue_chi2, 5)) == (35.106, 14, 0.00142)
    assert test.pvalue < 0.05


def test_hartley_hocking_is_the_likelihood_ratio_for_freeing_each_patterns_moments():
    values = factor_data(missing=0).to_numpy()[:, :3].copy()
    values[100:200, 1] = values[200:, 1:] = np.nan
    parts = values[:100], values[100:200, [0, 2]], values[200:, :1]
    separate = sum(
        oracle.casewise_loglik(part, part.mean(0), np.atleast_2d(np.cov(part.T, ddof=0))).sum()
        for part in parts
    )
    test = mm.mcar_test(values, "hartley-hocking")
    assert test.statistic == pytest.approx(2 * (separate - mm.estimate(values).loglik), rel=1e-5)
    assert test.df == (9 + 5 + 2) - 9


def test_singular_patterns_count_for_their_means_alone():
    data = factor_data(missing=0).iloc[:, :3].copy()
    data.loc[:1, "x2"] = np.nan  # two rows of two variables
    data.loc[2:30, ["x1", "x3"]] = [1.0, np.nan]  # many rows, but x1 is constant in them
    fit = mm.estimate(data, "multigroup")
    assert fit.patterns["cov_misfit"].isna().tolist() == [False, True, True]
    assert fit.mcar_tests["hartley-hocking"].df == fit.mcar_tests["little"].df == 4


def test_holes_in_the_tails_show_in_the_covariances_but_not_the_means():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 4))
    values[rng.random(500) < np.where(np.abs(values[:, 0]) > 1, 0.6, 0.1), 1] = np.nan
    assert mm.mcar_test(values, "hartley-hocking").pvalue <= 0.01
    assert mm.mcar_test(values, "little").pvalue > 0.05


def test_skewed_data_fools_only_the_textbook_pvalue():
    tests = [
        mm.mcar_test(np.exp(factor_data(seed=seed)), "hartley-hocking", permutations=19)
        for seed in range(30)
    ]
    assert np.mean([test.pvalue_chi2 <= 0.05 for test in tests]) > 0.9
    assert 0.35 < np.mean([test.pvalue for test in tests]) < 0.7


@both_tests
def test_the_pvalue_repeats_everywhere(name):
    data = factor_data()
    test = mm.mcar_test(data, name)
    assert pickle.loads(pickle.dumps(test)).pvalue == test.pvalue
    assert mm.mcar_test(data, name, n_jobs=1).pvalue == test.pvalue
    assert mm.estimate(data, "multigroup").mcar_tests[name].pvalue == test.pvalue
    assert "49 permutations" in test.summary()
    assert "80 permutations" in mm.mcar_test(data, name, permutations=80, seed=5).summary()


@both_tests
def test_order_and_units_do_not_change_the_statistic(name):
    data = factor_data()
    other = (data * [1e-5, 1e6, 1, 1, 1, 1] + [0, 0, 1e9, 0, 0, 0]).iloc[::-1, ::-1]
    expected = mm.mcar_test(data, name).statistic
    assert mm.mcar_test(other.reindex(range(310)), name).statistic == pytest.approx(expected, 1e-5)


@both_tests
def test_complete_data_has_nothing_to_test(name):
    test = mm.mcar_test(factor_data(missing=0), name)
    assert (test.statistic, test.df, test.pvalue) == (0, 0, 1)
    assert "nothing to test" in test.summary()


@both_tests
def test_categories_identifiers_and_pairs_never_seen_together(name):
    data = factor_data(missing=0).assign(id=range(300), arm=["a", "b", "b", "c", None] * 60)
    data = data.assign(x2=data["x2"][:150], x5=data["x5"][150:])
    test = mm.mcar_test(data, name)
    assert test.pvalue > 0.01
    assert "'id' (an identifier)" in test.summary()


def test_with_substantive_groups_the_statistics_add():
    data = factor_data().assign(site=["a", "b"] * 150)
    test = mm.estimate(data, "multigroup", group="site").mcar_tests["little"]
    apart = [mm.mcar_test(rows, exclude="site") for _, rows in data.groupby("site")]
    assert test.statistic == pytest.approx(sum(each.statistic for each in apart), rel=1e-5)
    assert test.df == sum(each.df for each in apart)
    assert 0 < test.pvalue <= 1


@both_tests
def test_a_duplicated_column_is_named_and_left_out(name):
    data = factor_data()
    test, plain = mm.mcar_test(data.assign(copy=data["x2"]), name), mm.mcar_test(data, name)
    assert test.statistic == pytest.approx(plain.statistic, rel=1e-13)
    assert (test.df, test.pvalue) == (plain.df, plain.pvalue)
    assert [note.kind for note in test.notes] == [NoteKind.REDUNDANT_COLUMNS]
    assert "'x2' and 'copy' are exactly related, so the test leaves out 'copy'" in test.summary()


@both_tests
def test_scattered_holes_get_a_note_in_place_of_a_pvalue(name):
    data = with_holes(correlated(600, 20), 0.2)
    test = mm.mcar_test(data, name)
    assert np.isnan(test.pvalue)
    assert "pvalue" not in test.summary().facts
    (note,) = test.notes
    assert note.kind is NoteKind.LITTLE_POWER
    assert 0 < mm.mcar_test(data, **note.remedies[0]).pvalue <= 1
    assert 0 < mm.mcar_test(data, name, permutations=9).pvalue <= 1


def test_without_a_maximum_the_permutations_still_hold_their_level_and_have_power():
    def test(seed, is_random):
        data = correlated(60, 12, seed=seed)
        kept = np.arange(10) if is_random else data["x0"].nlargest(10).index
        return mm.mcar_test(data.assign(x1=data["x1"][kept]), permutations=39)

    assert np.isnan(test(0, True).pvalue_chi2)
    assert "no maximum" in test(0, True).summary()
    assert 0.4 < np.mean([test(seed, True).pvalue for seed in range(40)]) < 0.65
    assert np.mean([test(seed, False).pvalue <= 0.05 for seed in range(10)]) > 0.7


def test_a_misspelt_test_gets_a_suggestion(airquality):
    with pytest.raises(mm.MlmissingError, match="hartley-hocking"):
        mm.mcar_test(airquality, "hartley_hocking")


@both_tests
def test_a_variable_that_one_group_never_had_plays_no_part_there(name):
    data = factor_data(n=400).iloc[:, :4].assign(form=["long", "short"] * 200)
    data["x4"] = data["x4"].where(data["form"] == "long")
    fit = mm.estimate(data, "multigroup", model="f =~ x1 + x2 + x3 + x4", group="form")
    test = fit.mcar_tests[name]
    apart = [mm.mcar_test(rows, name, exclude="form") for _, rows in data.groupby("form")]
    assert test.statistic == pytest.approx(sum(each.statistic for each in apart), rel=1e-5)
    assert test.df == sum(each.df for each in apart)
    assert "shrunken" not in test.calibration.source
