"""Weights, clusters and strata on a `Dataset`, against repeated rows and direct derivations."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import multivariate_normal, t

import mlmissing as mm
from mlmissing.cli import cli
from mlmissing.data.dataset import Dataset
from mlmissing.data.design import SamplingDesign
from mlmissing.data.table import check_table
from mlmissing.gaussian.em import fit_saturated
from mlmissing.gaussian.sample import RowSample
from mlmissing.methods import Estimator
from mlmissing.registry import registry

N = 90
RNG = np.random.default_rng(5)
CLUSTERS, WEIGHTS = RNG.integers(15, size=N), RNG.integers(1, 5, size=N)
STRATA = CLUSTERS % 3
WHOLE = pd.DataFrame(
    RNG.normal(size=(N, 2)) @ [[2, 1], [0, 3]] + RNG.normal(size=(15, 1))[CLUSTERS] + 10,
    columns=["a", "b"],
)
FRAME = WHOLE.mask(RNG.integers(5, size=(N, 1)) == [0, 1])
DESIGNS = {
    "weights": {"weights": WEIGHTS / 3},
    "clusters": {"clusters": CLUSTERS},
    "strata": {"strata": STRATA},
    "all": {"weights": WEIGHTS / 3, "clusters": CLUSTERS, "strata": STRATA},
}


def dataset(frame=FRAME, **design):
    return Dataset.from_table(check_table(frame), design=SamplingDesign.of(**design))


def fit(method, data, **options):
    return mm.get_estimator(method).run(data, **options)


def logliks(params):
    """Each row's, from SciPy, at the means and then the covariances."""
    mean, cov = params[:2], params[[[2, 3], [3, 4]]]
    seen = FRAME.notna().to_numpy()
    rows = zip(FRAME.to_numpy(), seen, strict=True)
    return np.array([multivariate_normal.logpdf(x[o], mean[o], cov[o][:, o]) for x, o in rows])


def slopes(function, at, step=1e-3):
    moves = step * np.eye(len(at))
    return np.array([function(at + h) - function(at - h) for h in moves]).T / (2 * step)


def covariance_of_total(scores, clusters=None, strata=None):
    if clusters is None and strata is None:
        return scores.T @ scores
    keys = [
        np.zeros(N) if strata is None else strata,
        np.arange(N) if clusters is None else clusters,
    ]
    totals = pd.DataFrame(scores).groupby(keys).sum()
    by_stratum = totals.groupby(level=0)
    centred, k = totals - by_stratum.transform("mean"), by_stratum[0].transform("size")
    return (centred.T * (k / (k - 1)) @ centred).to_numpy()


@pytest.mark.parametrize("method", ["em", "listwise", "pairwise"])
def test_whole_number_weights_give_the_fit_of_repeated_rows(method):
    found = fit(method, dataset(weights=WEIGHTS))
    expected = mm.estimate(FRAME.loc[FRAME.index.repeat(WEIGHTS)], method)
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-6)
    np.testing.assert_allclose(found.loglik, expected.loglik, rtol=1e-10)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_a_design_gives_the_sandwich_of_numerical_derivatives(design):
    found = fit("em", dataset(**design))
    at, weights = found.params.to_numpy(), design.get("weights", np.ones(N))
    bread = np.linalg.inv(slopes(lambda x: weights @ slopes(logliks, x), at))
    scores = slopes(logliks, at) * weights[:, None]
    meat = covariance_of_total(scores, design.get("clusters"), design.get("strata"))
    np.testing.assert_allclose(found.cov_params(), bread @ meat @ bread, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_on_complete_rows_the_estimators_share_their_errors(design):
    data = dataset(WHOLE, **design)
    np.testing.assert_allclose(fit("pairwise", data).bse, fit("em", data).bse, rtol=1e-6)


def test_the_bootstrap_of_a_mean_agrees_with_the_sandwich():
    data = dataset(**DESIGNS["all"])
    resampled = fit("em", data, se="bootstrap", replications=800, seed=1)
    np.testing.assert_allclose(resampled.bse[:2], fit("em", data).bse[:2], rtol=0.1)


def test_scores_add_over_groups_that_cut_across_clusters():
    data = dataset(**DESIGNS["all"])
    normal, odd = fit_saturated(data).normal, np.arange(N) % 2 == 1
    whole, first, second = (
        RowSample.of(part).score_sums(normal, np.eye(5))
        for part in (data, data.take(odd), data.take(~odd))
    )
    np.testing.assert_allclose((first + second).covariance, whole.covariance)
    mix = np.arange(10.0).reshape(5, 2)
    np.testing.assert_allclose((whole @ mix).covariance, mix.T @ whole.covariance @ mix)


def test_the_design_follows_the_rows_when_empty_ones_are_left_out():
    frame = FRAME.copy()
    frame.iloc[:7] = np.nan
    found = fit("em", dataset(frame, weights=WEIGHTS))
    expected = fit("em", dataset(frame[7:], weights=WEIGHTS[7:]))
    np.testing.assert_allclose(found.to_frame(), expected.to_frame())


def test_what_would_ignore_a_design_refuses_it():
    with pytest.raises(mm.OptionError, match="weights, clusters"):
        fit("em", dataset(clusters=CLUSTERS), distribution="t")


@pytest.mark.parametrize("design", [{"weights": [1, -1]}, {"clusters": [0, 1], "strata": [0, 1]}])
def test_an_impossible_design_is_refused(design):
    with pytest.raises(mm.DataError):
        SamplingDesign.of(**design)


SURVEY = FRAME.assign(w=WEIGHTS, unit=CLUSTERS, layer=STRATA)
NAMED = {"weights": "w", "cluster": "unit", "strata": "layer"}


@pytest.mark.parametrize("method", ["fiml", "em", "multigroup", "listwise"])
def test_whole_number_weights_give_a_model_the_estimates_of_repeated_rows(method):
    options = {"model": "a ~ b", "group": "layer", "equal": "regressions"}
    found = mm.estimate(SURVEY, method, weights="w", **options)
    expected = mm.estimate(SURVEY.loc[SURVEY.index.repeat(WEIGHTS)], method, **options)
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-4)


@pytest.mark.parametrize("design", [NAMED, {"strata": "layer"}], ids=["all", "strata"])
def test_named_columns_give_that_design_and_its_degrees_of_freedom(design):
    found = mm.estimate(SURVEY, columns=["a", "b"], **design)
    expected = fit("em", dataset(**DESIGNS["all" if design is NAMED else "strata"]))
    np.testing.assert_allclose(found.cov_params(), expected.cov_params(), rtol=1e-5)
    df = (15 if design is NAMED else N) - 3
    np.testing.assert_allclose(
        found.conf_int()["upper"], found.params + t.isf(0.025, df) * found.bse
    )


def test_the_units_of_the_weights_change_nothing():
    fits = [mm.estimate(SURVEY.assign(w=WEIGHTS * k), model="a ~ 0*b", **NAMED) for k in (1, 1e6)]
    np.testing.assert_allclose(fits[0].fit_measures, fits[1].fit_measures, rtol=1e-6)
    assert fits[0].casewise_loglik.sum() == pytest.approx(fits[0].loglik)


def test_a_row_of_weight_zero_counts_for_nothing():
    wild = SURVEY.assign(w=WEIGHTS * (CLUSTERS > 0), a=SURVEY["a"].where(CLUSTERS > 0, 1e9))
    found, without = mm.estimate(wild, **NAMED), mm.estimate(wild[CLUSTERS > 0], **NAMED)
    np.testing.assert_allclose(found.params, without.params, rtol=1e-6)
    assert (found.nobs, found.data.design.df) == (without.nobs, 11)


def test_a_models_bootstrap_draws_whole_clusters():
    options = {"model": "a ~ 1", "cluster": "unit"}
    drawn = mm.estimate(SURVEY, se="bootstrap", replications=300, seed=1, **options).bse["a~1"]
    assert drawn == pytest.approx(mm.estimate(SURVEY, **options).bse["a~1"], rel=0.12)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("w", -1, "2 rows have a negative or infinite weight: column 'w', data row 4, and also 8"),
        ("w", np.nan, "2 rows have no weight.*the weight 0"),
        ("w", "heavy", "'heavy' is not a number .column 'w', data row 4"),
        ("unit", np.nan, "2 rows have no cluster: column 'unit', data row 4.*Fill in"),
        ("layer", np.nan, "2 rows have no stratum"),
        ("layer", [7, 8], "only one in '7' and '8' .column 'layer', data row 4.*Merge"),
    ],
)
@pytest.mark.parametrize("call", [mm.estimate, mm.mcar_test, mm.describe])
def test_a_faulty_design_is_refused_with_its_rows(call, column, value, words):
    data = SURVEY.astype({column: object})
    data.loc[[3, 7], column] = value
    with pytest.raises(mm.DataError, match=words):
        call(data, **NAMED)


def test_rows_that_lie_in_one_cluster_are_refused():
    with pytest.raises(mm.OptionError, match="group 'True' all lie in one cluster"):
        mm.estimate(SURVEY.assign(g=CLUSTERS == 0), model="a ~ 1", group="g", cluster="unit")
    with pytest.raises(mm.OptionError, match="all lie in one cluster"):
        mm.estimate(SURVEY.assign(w=1 * (CLUSTERS == 0)), columns=["a"], **NAMED)


def test_a_plugin_that_knows_no_design_is_not_given_one():
    plain = Estimator("plain", "It ignores weights", mm.get_estimator("listwise").run)
    with registry().including([plain]), pytest.raises(mm.OptionError, match="'plain' cannot allow"):
        mm.estimate(SURVEY, "plain", weights="w")


def test_a_description_weights_the_holes_and_counts_the_clusters_that_lack_a_column():
    data = SURVEY.assign(a=SURVEY["a"].mask(CLUSTERS < 2))
    found = mm.describe(data, **NAMED).variables.loc["a"]
    assert found["weighted_percent"] == pytest.approx(
        100 * np.average(data["a"].isna(), weights=WEIGHTS)
    )
    assert found["empty_clusters"] == (data.groupby("unit")["a"].count() == 0).sum() >= 2


@pytest.mark.parametrize("command", ["estimate", "mcar", "describe"])
def test_the_command_line_takes_a_design(command):
    flags = "--example cholesterol --weights sampling_weight --cluster psu --strata stratum --json"
    assert '"design_df": 16' in CliRunner().invoke(cli, [command, *flags.split()]).output
