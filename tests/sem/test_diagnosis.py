"""Diagnosis against derivations of its own. tests/reference has the comparisons with lavaan."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mlmissing as mm
from tests.sem.samples import FACTORS, factor_data

TIED = "f =~ x1 + a*x2 + a*x3; g =~ x4 + x5 + x6; g ~ f + z"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    return factor_data(400).assign(z=rng.normal(size=400), sex=np.arange(400) % 2)


@pytest.fixture(scope="module")
def fit(data):
    return mm.estimate(data, model=TIED)


@pytest.fixture(scope="module")
def imputations(data):
    return mm.impute(data, "norm", m=3, by="sex", seed=1)


def same(first, second, rtol=1e-4):
    pd.testing.assert_frame_equal(first, second, check_like=True, rtol=rtol, atol=rtol)


class TestScoreTests:
    @pytest.mark.parametrize("options", [{}, {"se": "robust"}, {"method": "em"}], ids=str)
    def test_under_mar_the_corrected_index_is_the_wald_statistic_of_the_refit(self, options):
        rng = np.random.default_rng(0)
        x, error = rng.normal(size=(2, 20_000))
        data = pd.DataFrame({"x": x, "y": np.where(abs(x) < 1, np.nan, 0.02 * x + error)})
        index = mm.estimate(data, model="y ~ 0*x", **options).modification_indices().loc["y~x"]
        wald = mm.estimate(data, model="y ~ x", **options).tvalues["y~x"] ** 2
        assert index["mi_robust"] == pytest.approx(wald, rel=0.01)
        assert "method" in options or index["mi"] > 2 * wald

    def test_complete_normal_rows_need_no_correction(self, data):
        indices = mm.estimate(data.dropna(), model=TIED).modification_indices()
        np.testing.assert_allclose(indices["mi_robust"], indices["mi"], rtol=1e-5)

    def test_whole_weights_count_as_repeated_rows(self, data):
        weights = np.arange(len(data)) % 3 + 1
        weighted = mm.estimate(data.assign(w=weights), model=TIED, weights="w")
        repeated = mm.estimate(data.loc[data.index.repeat(weights)], model=TIED)
        expected = repeated.modification_indices()[["mi", "epc"]] / [weights.mean(), 1]
        same(weighted.modification_indices()[["mi", "epc"]], expected)

    def test_each_way_of_naming_a_restriction(self, data, fit):
        by_constraint = mm.estimate(data, model=TIED.replace("a*x3", "b*x3") + "; b == a")
        tests = [fit.score_test(each) for each in (None, "a", "f =~ x3", ["f=~x2"])]
        tests += [by_constraint.score_test(each) for each in (None, "b==a")]
        np.testing.assert_allclose([test.statistic for test in tests], tests[0].statistic, 1e-4)
        changes = [test.to_frame()["epc"].item() for test in tests]
        np.testing.assert_allclose(changes, changes[0] * np.array([1, 1, 1, -1, 1, 1]), 1e-4)

    def test_one_absent_parameter_is_its_modification_index(self, fit):
        alone = fit.score_test("x5 ~~ x2").to_frame().drop(columns="df")
        np.testing.assert_allclose(alone.iloc[0], fit.modification_indices().loc["x2~~x5"])

    def test_restrictions_that_only_set_a_scale_cost_no_df(self, data):
        fit = mm.estimate(data, model=FACTORS, group="sex", equal=["loadings", "intercepts"])
        configural = mm.estimate(data, model=FACTORS, group="sex")
        test, refitted = fit.score_test(), mm.lr_test(fit, configural)
        assert (len(test.to_frame()), test.df) == (10, refitted.df)
        assert test.statistic == pytest.approx(refitted.statistic, rel=0.1)

    def test_with_clusters_a_likelihood_ratio_is_referred_to_f(self):
        rng, school = np.random.default_rng(0), np.arange(120) // 5
        values = rng.normal(size=(120, 3)) + rng.normal(size=(24, 3))[school]
        rows = pd.DataFrame(values, columns=[*"yxz"]).assign(school=school)
        texts = "y ~ 0*x + 0*z", "y ~ x + z"
        ratio = mm.lr_test(*(mm.estimate(rows, model=text, cluster="school") for text in texts))
        assert ratio.pvalue == pytest.approx(stats.f.sf(ratio.statistic / 2, 2, 2 * 23))

    def test_a_saturated_model_has_no_index(self, data):
        fit = mm.estimate(data, model="x2 ~ x1 + z")
        assert fit.modification_indices().empty
        assert not fit.residuals.to_frame()["z"].any()

    def test_batches_do_not_matter(self, data, fit, monkeypatch):
        whole = fit.modification_indices(), fit.residuals.to_frame()
        monkeypatch.setattr("mlmissing.sem.diagnosis.linearised.BATCH", 1)
        again = mm.estimate(data, model=TIED)
        same(again.modification_indices(), whole[0])
        same(again.residuals.to_frame(), whole[1])

    @pytest.mark.parametrize(
        ("release", "message"),
        [
            ("g~f", "free already"),
            ("f=~x1", "unidentified"),
            ("x1~~x7", "no variable 'x7'"),
            ("aa", "Did you mean 'a'"),
            ("x1~~x2.g2", "does not have"),
            ("x1 ~~ x2 + x3", "one parameter"),
            ([], "no equality"),
            (3, "not valid"),
        ],
    )
    def test_refusals(self, fit, release, message):
        with pytest.raises(mm.MlmissingError, match=message):
            fit.score_test(release)


def test_units_and_origins_do_not_matter(data, fit):
    moved = data.assign(x2=data["x2"] * 1e-5, x3=data["x3"] * 1e-5, x5=data["x5"] * 1e6)
    far = mm.estimate(moved.assign(z=data["z"] + 1e9, x6=data["x6"] + 1e9), model=TIED)
    kept = ["mi", "std_epc", "mi_robust"]
    same(far.modification_indices()[kept], fit.modification_indices()[kept], 1e-3)
    kept = ["std", "corr", "z"]
    same(far.residuals.to_frame()[kept], fit.residuals.to_frame()[kept], 1e-3)
    same(far.scores().filter(like="_se"), fit.scores().filter(like="_se"))


def test_multigroup_and_summary_statistics_give_what_fiml_does(data, fit):
    same(
        mm.estimate(data, "multigroup", model=TIED).modification_indices(),
        fit.modification_indices(),
    )
    whole = data.dropna().drop(columns="sex")
    moments = mm.Moments(n=len(whole), mean=whole.mean(), cov=whole.cov())
    fits = mm.estimate(moments, "multigroup", model=TIED), mm.estimate(whole, model=TIED)
    same(*(each.residuals.to_frame() for each in fits))


def test_with_no_saturated_fit_only_the_residuals_are_refused():
    fit = mm.estimate(factor_data(9, 0.4), model="f =~ " + "+".join(f"1*x{j}" for j in range(1, 7)))
    assert fit.modification_indices().notna().all(axis=None)
    assert fit.reliability.loc["f", "omega"] == pytest.approx(
        36 * fit.params["f~~f"] / fit.cov.sum().sum()
    )
    with pytest.raises(mm.ModelError, match="saturated model"):
        _ = fit.residuals


class TestResiduals:
    def test_they_are_the_saturated_moments_less_the_models(self, data, fit):
        saturated, residuals = mm.estimate(data[fit.cov.index]), fit.residuals
        same(residuals.cov, saturated.cov - fit.cov)
        same(residuals.corr, saturated.corr - fit.corr)
        np.testing.assert_allclose(residuals.mean, saturated.mean - fit.mean, atol=1e-5)
        srmr = np.sqrt((residuals.to_frame()["std"] ** 2).mean())
        assert srmr == pytest.approx(fit.fit_measures["srmr"])

    def test_moments_that_the_data_do_not_show_are_left_out(self, data):
        first, later = data.index < 200, data["sex"] == 1
        apart = data.assign(x2=data["x2"].mask(first), x5=data["x5"].mask(~first))
        fit = mm.estimate(
            apart.assign(x6=data["x6"].mask(later)), model=FACTORS, group="sex", equal="loadings"
        )
        residuals, indices = fit.residuals, fit.modification_indices()
        assert np.isnan(residuals.cov_z.loc[(0, "x2"), "x5"])
        assert residuals.mean_z.loc[1].index.tolist() == ["x1", "x2", "x3", "x4", "x5"]
        assert residuals.to_frame().notna().all(axis=None)
        assert indices.notna().all(axis=None)
        assert {"x1~~x6", "x2~~x5", "x1~~x6.g2"} & set(indices.index) == {"x1~~x6"}


class TestFactors:
    def test_a_row_that_sees_nothing_of_a_factor_gets_its_mean_and_sd(self, data):
        holed = data.copy()
        holed.loc[0, ["x4", "x5", "x6"]] = np.nan
        fit = mm.estimate(holed.set_axis(holed.index + 10), model=FACTORS + "; f ~~ 0*g; g ~ 2*1")
        expected = [2, np.sqrt(fit.params["g~~g"])]
        np.testing.assert_allclose(fit.scores().loc[10, ["g", "g_se"]], expected)

    def test_a_perfect_indicator_is_its_factor(self, data):
        scores = mm.estimate(data, model="f =~ x1 + x2 + x3; g =~ x4; x4 ~ 0*1; g ~ 1").scores()
        seen = data["x4"].notna()
        np.testing.assert_allclose(scores["g"][seen], data["x4"][seen])
        assert (scores["g_se"] > 0).equals(~seen)

    def test_at_two_levels_they_condition_on_the_whole_cluster(self, data):
        rng, items = np.random.default_rng(0), ["x1", "x2", "x3"]
        school, effects = rng.integers(60, size=400), rng.normal(size=(60, 5))
        effects = (effects[:, :1] + 0.6 * effects[:, 1:])[school]
        rows = (data[items] + effects[:, :3]).assign(w=effects[:, 3], school=school)
        model = "level: 1; f =~ x1 + x2 + x3; level: 2; f =~ x1 + x2 + x3 + w"
        fit = mm.estimate(rows, model=model, cluster="school")
        own, found = rows[school == 0], fit.params
        n, names = len(own), [*items, "w"]
        inner, outer = found.filter(regex=r"=~..$"), found.filter(regex=r"=~.*l2")
        # The cluster's cells, from its rows' factors and errors and then its own.
        shared = np.vstack([np.tile(np.eye(3, 4), (n, 1)), np.eye(4)[3]])
        of_rows = np.eye(3 * n + 1, 3 * n)
        loadings = np.column_stack([of_rows @ np.kron(np.eye(n), inner).T, shared @ outer])
        variances = np.append([found["f~~f"]] * n, found["f~~f.l2"])
        cov = loadings * variances @ loadings.T
        cov += of_rows * np.tile(found[[f"{x}~~{x}" for x in items]], n) @ of_rows.T
        cov += shared * found[[f"{x}~~{x}.l2" for x in names]].to_numpy() @ shared.T
        cells = np.append(own[items], own["w"].iloc[0]) - shared @ fit.mean[names]
        across = (loadings * variances)[seen := ~np.isnan(cells)]
        weights = np.linalg.solve(cov[seen][:, seen], across)
        expected = cells[seen] @ weights, np.sqrt(variances - (across * weights).sum(axis=0))
        scores = fit.scores().loc[own.index]
        for end, wanted in zip(["", "_se"], expected, strict=True):
            np.testing.assert_allclose([*scores["f" + end], scores["f.l2" + end].mean()], wanted)

    def test_keyed_omega_is_that_of_the_reversed_items(self, data):
        turned = mm.estimate(data.assign(x2=-data["x2"]), model=FACTORS).reliability
        plain = mm.estimate(data, model=FACTORS).reliability
        np.testing.assert_allclose(turned["omega_keyed"], plain["omega"], rtol=1e-5)
        assert turned.loc["f", "omega"] < 0.5 * plain.loc["f", "omega"]

    def test_a_path_model_has_none(self, data):
        with pytest.raises(mm.ModelError, match="no factors"):
            mm.estimate(data, model="x2 ~ x1").scores()


class TestWald:
    @pytest.mark.parametrize("options", [{}, {"cluster": "k"}], ids=str)
    def test_one_equation_is_the_test_of_a_defined_parameter(self, data, options):
        data = data.assign(k=data.index % 12)
        fit = mm.estimate(data, model="x2 ~ a*x1 + b*z; gap := a*a - b", **options)
        for hypothesis in ("a*a == b", "gap", "`x2~x1`^2 - `x2~z` == 0"):
            assert fit.wald_test(hypothesis).pvalue == pytest.approx(fit.pvalues["gap"])

    @pytest.mark.parametrize(
        ("hypothesis", "message"),
        [
            ("a > 0", "takes equations"),
            ("a == c", "no parameter 'c'"),
            ("f=~x5 == f=~x6", "needs backticks"),
            ("a == 1; 2*a == 2", "other equations settle"),
            ("`f=~x2` == `f=~x3`", "cannot be tested"),
            ("f=~x1", "cannot be tested"),
            ("log(-a) == 0", "undefined"),
            ([], "nothing to test"),
        ],
    )
    def test_refusals(self, fit, hypothesis, message):
        with pytest.raises(mm.MlmissingError, match=message):
            fit.wald_test(hypothesis)


class TestIntervals:
    MODEL = "x2 ~ a*x1 + b*z; sum := a + b; grown := exp(sum); root := sqrt(b - 0.03)"

    def test_simulation_is_exact_for_a_monotone_function(self, data):
        fit = mm.estimate(data.assign(k=data.index % 8), model=self.MODEL, cluster="k")
        wald, simulated = fit.conf_int(), fit.conf_int(method="monte-carlo")
        np.testing.assert_allclose(simulated.loc["sum"], wald.loc["sum"], rtol=0.02)
        np.testing.assert_allclose(simulated.loc["grown"], np.exp(simulated.loc["sum"]))
        assert simulated.loc["root"].isna().all()
        same(simulated[:-3], wald[:-3])

    def test_bias_correction_needs_a_bootstrap_and_its_advice_works(self, data):
        with pytest.raises(mm.OptionError) as caught:
            mm.estimate(data, model=self.MODEL).conf_int(method="bias-corrected")
        options = caught.value.remedies[0] | {"replications": 61, "seed": 1}
        fit = mm.estimate(data, model=self.MODEL, **options)
        limits = fit.conf_int(0.2, method="bias-corrected")
        np.testing.assert_allclose(limits.loc["grown"], np.exp(limits.loc["sum"]), rtol=1e-3)
        assert (limits.loc["sum"] != fit.conf_int(0.2).loc["sum"]).all()


class TestImputations:
    def test_identical_imputations_give_the_complete_data_results(self, data):
        whole = data.dropna()
        pooled, fit = (
            mm.estimate(each, model=TIED) for each in (mm.impute(whole, "norm", m=2), whole)
        )
        same(pooled.modification_indices(), fit.modification_indices())
        same(pooled.score_test().to_frame(), fit.score_test().to_frame())
        same(pooled.residuals.to_frame(), fit.residuals.to_frame())
        same(pooled.scores(), fit.scores())
        same(pooled.reliability, fit.reliability)
        assert pooled.wald_test("a").chisq == pytest.approx(fit.wald_test("a").statistic)

    def test_holes_widen_the_scores_errors_as_under_fiml(self, data, imputations):
        errors = mm.estimate(imputations, model=FACTORS).scores()["g_se"]
        n_holes = data[["x4", "x5", "x6"]].isna().sum(axis=1)
        direct = mm.estimate(data, model=FACTORS).scores()["g_se"]
        found, expected = ((each**2).groupby(n_holes).mean()[:2] for each in (errors, direct))
        np.testing.assert_allclose(found, expected, rtol=0.2)

    def test_a_fit_to_the_rows_is_not_nested_in_one_to_imputations(self, data, imputations):
        with pytest.raises(mm.ModelError, match="same imputations"):
            mm.lr_test(*(mm.estimate(each, model=FACTORS) for each in (data, imputations)))

    def test_an_inequality_is_tested_only_if_it_always_binds(self, imputations):
        slopes = mm.estimate(imputations, model="x2 ~ x3").estimates["x2~x3"]
        for bound, binds in ((0.9, True), (round(slopes.nlargest(2).mean(), 6), False)):
            model, text = f"x2 ~ a*x3; a > {bound}", f"a > {bound}"
            pooled = mm.estimate(imputations, model=model)
            if binds:
                change = pooled.score_test(text).to_frame()["epc"].item()
                assert change == pytest.approx(slopes.mean() - bound, rel=1e-3)
            else:
                with pytest.raises(mm.MlmissingError, match=r"only some|in force"):
                    pooled.score_test(text)

    def test_a_label_finds_its_parameter(self, imputations):
        pooled = mm.estimate(imputations, model=TIED)
        for each in (pooled.params, pooled.pvalues, pooled.fmi, pooled.standardized.bse):
            assert each["a"] == each["f=~x2"]

    def test_invariance(self, data):
        result = pickle.loads(pickle.dumps(mm.invariance(data, model=FACTORS, group="sex", m=2)))
        assert [step.df for step in result.steps] == [4, 4, 6]
        assert "D4" in result.summary()


class TestInvariance:
    @pytest.mark.parametrize(
        ("column", "change", "step", "parameter"),
        [
            ("x5", lambda x: x + 0.8, "scalar", "x5~1"),
            ("x1", lambda x: 0.3 * x, "metric", "f=~x1"),
        ],
    )
    def test_it_names_the_fault_and_its_advice_mends_it(self, column, change, step, parameter):
        data = factor_data(900).assign(site=np.arange(900) % 3)
        data[column] = data[column].mask(data["site"] == 2, change)
        result = mm.invariance(data, model=FACTORS, group="site")
        worst = result.constraints.loc[step].iloc[0]
        assert (worst.name, worst["df"]) == (parameter, 2)
        advice = next(note.remedies[0] for note in result.notes if getattr(note, "remedies", []))
        mended = mm.invariance(data, model=FACTORS, group="site", **advice).to_frame()
        assert result.to_frame().loc[step, "pvalue"] < 1e-4 < 0.05 < mended.loc[step, "pvalue"]

    @pytest.mark.parametrize(
        ("marker", "more", "options"),
        [
            ("", "", {"effect_coding": True}),
            ("1*", "", {"defaults": "lavaan"}),
            ("", "; f + g + h ~ 1; x1 + x4 + x3 ~ 0*1", {}),
        ],
    )
    def test_a_second_order_factor_however_it_is_scaled(self, data, marker, more, options):
        model = "f =~ x1 + x2; g =~ x4 + x5; h =~ x3 + x6; top =~ f + g + h"
        table = mm.invariance(data, model=model, group="sex").to_frame()
        assert table["delta_df"].tolist()[1:] == [5, 3, 6]
        model = model.replace("=~ ", "=~ " + marker) + more
        other = mm.invariance(data, model=model, group="sex", **options).to_frame()
        same(other[["df", "chisq"]], table[["df", "chisq"]])

    def test_the_advice_on_a_loading_that_the_text_fixes_is_to_edit_the_text(self):
        data = factor_data(900).assign(site=np.arange(900) % 3)
        data["x1"] = data["x1"].mask(data["site"] == 2, 0.3 * data["x1"])
        result = mm.invariance(data, model=FACTORS.replace("x1", "1*x1"), group="site")
        assert "first remove its value from the text" in result.summary()

    def test_a_step_that_adds_nothing_is_left_out(self, data):
        exempt = ["f=~x2", "f=~x3"]
        result = mm.invariance(data, model="f =~ x1 + x2 + x3", group="sex", partial=exempt)
        assert list(result.fits) == ["configural", "scalar", "strict"]

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"model": "x2 ~ x1", "group": "sex"}, "has none"),
            ({"model": FACTORS}, "between groups"),
            ({"model": FACTORS, "group": "sex", "equal": "loadings"}, "itself"),
            ({"model": "f =~ NA*x1 + x2 + x3; f ~~ 1*f", "group": "sex"}, "variances are equal"),
            ({"model": FACTORS + "; f ~ 0*1", "group": "sex"}, "means are equal"),
            ({"model": "f =~ x1 + a*x2 + x3", "group": "sex"}, "'f=~x2' has a label"),
            ({"model": FACTORS + "; x2 ~ c(a, b)*1", "group": "sex"}, "'x2~1' has a label"),
        ],
    )
    def test_refusals(self, data, options, message):
        with pytest.raises(mm.MlmissingError, match=message):
            mm.invariance(data, **options)
