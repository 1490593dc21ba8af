"""Repeated measures in long form."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mlmissing as mm

CORRELATIONS = 0.8 ** np.abs(np.subtract.outer(range(4), range(4)))


def visits(n=120, seed=1):
    """Neighbouring visits are more alike than distant ones, and the arms drift apart."""
    rng = np.random.default_rng(seed)
    arm, age = rng.integers(2, size=n), rng.normal(50, 10, n)
    y = rng.multivariate_normal(np.zeros(4), CORRELATIONS, n) + np.outer(arm, [0, 0, 0.5, 1])
    y[:, 1:][rng.random((n, 3)) < 0.2 + 0.3 * (y[:, :1] > 0)] = np.nan
    subject = np.arange(n).repeat(4)
    columns = {"week": np.tile([0, 2, 4, 8], n), "arm": arm[subject], "age": age[subject]}
    return pd.DataFrame({"subject": subject, **columns, "y": y.ravel()})


DATA = visits()


def wide(table, name="y"):
    return table.pivot(index="subject", columns="week", values=name)


@pytest.mark.parametrize("method", ["chained", "emcov"])
def test_each_pair_of_visits_keeps_its_correlation_and_each_visit_its_effect(method):
    data = visits(3000)
    done = mm.impute(data, method, m=1, seed=1, time="week")[0]
    means = done.groupby(["week", "arm"])["y"].transform("mean")
    np.testing.assert_allclose(
        wide(done.assign(y=done["y"] - means)).corr(), CORRELATIONS, atol=0.04
    )
    effects = done.groupby(["week", "arm"])["y"].mean().unstack().diff(axis=1)[1]
    np.testing.assert_allclose(effects, [0, 0, 0.5, 1], atol=0.12)


def test_beat_the_blues_agrees_with_direct_likelihood_with_no_options():
    data = pd.read_csv(Path(__file__).parents[1] / "reference/data/btheb.csv")
    formula = "bdi ~ pre + time + treatment + drug + length + (1 | subject)"
    row = mm.impute(data, seed=1).fit(formula).to_frame().loc["treatment[T.TAU]"]
    # The same model of the observed rows, by maximum likelihood, gives 2.4 with an error of 1.7.
    np.testing.assert_allclose(row[["estimate", "se"]], [2.4, 1.7], atol=1.7 / 3)


def test_unsorted_rows_absent_visits_and_a_subjects_own_columns():
    data = DATA.assign(age=DATA["age"].mask((DATA["subject"] < 9) | (DATA["week"] > 2)))
    data = data.assign(week="w" + data["week"].astype(str)).sample(frac=0.9, random_state=1)
    imputations = pickle.loads(pickle.dumps(mm.impute(data, m=2, seed=1, time="week", where=True)))
    done = imputations[1]
    pd.testing.assert_frame_equal(done.where(data.notna()), data)
    assert done.notna().all(axis=None)
    assert done.groupby("subject")["age"].nunique().max() == 1
    assert any("no row for 48 visits" in note for note in imputations.summary().notes)


def test_products_with_time_are_supported_only_if_time_was_used():
    formula = "y ~ arm * C(week) + age"
    fit = mm.impute(DATA, m=3, seed=1).fit(formula)
    assert fit.params["arm:C(week)[T.8]"] == pytest.approx(1, abs=0.5)
    with pytest.raises(mm.PoolingError):
        mm.impute(DATA, m=2, seed=1, time=False).fit(formula)


def test_rules_hold_at_every_visit():
    rng = np.random.default_rng(1)
    smokes = 1.0 * (rng.random(len(DATA)) < 0.5)
    daily = np.where(smokes * (rng.random(len(DATA)) < 0.8), rng.poisson(12, len(DATA)), np.nan)
    data = DATA.assign(smokes=np.where(rng.random(len(DATA)) < 0.1, np.nan, smokes), daily=daily)
    options = {"derived": {"ratio": "y / age"}, "skips": {"daily": "smokes == 0"}}
    done = mm.impute(data, m=1, seed=1, time="week", bounds={"y": (-4, 4.5)}, by="arm", **options)[
        0
    ]
    np.testing.assert_allclose(done["ratio"], done["y"] / done["age"])
    assert done["daily"].notna().equals(done["smokes"] == 1)
    assert done["y"].between(-4, 4.5).all()


def test_a_visit_that_never_observes_a_column_leaves_it_unfilled():
    data = DATA.assign(y=DATA["y"].mask(DATA["week"] == 2))
    assert wide(mm.impute(data, m=1, seed=1, time="week")[0]).count().tolist() == [120, 0, 120, 120]


def test_new_rows_learn_from_the_subjects_fitted_visits():
    imputations = mm.impute(DATA, m=10, seed=1)
    new = DATA[DATA["week"] == 2].assign(y=np.nan)
    filled = np.mean([table["y"] for table in imputations.transform(new)], axis=0)
    assert np.corrcoef(filled, wide(DATA)[0])[0, 1] > 0.7
    with pytest.raises(mm.DataError, match="no fitted row had"):
        imputations.transform(new.assign(week=3))


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (pd.concat([DATA, DATA[5:6]], ignore_index=True), {}, "earlier row.*data row 481"),
        (DATA.assign(week=DATA["week"] + DATA["subject"] / 200), {}, "480 different times"),
        (DATA.assign(y=DATA["y"].mask((DATA["week"] == 8) & (DATA["subject"] > 1))), {}, "too few"),
        (DATA, {"formula": "y ~ arm * age"}, "cannot hold the term arm:age"),
        (DATA.assign(k=DATA.index % 7), {"formula": "k ~ y", "family": "poisson"}, "to suit"),
        (DATA, {"by": "week"}, "changes within"),
    ],
    ids=["repeated", "irregular", "sparse", "product", "family", "by"],
)
def test_what_does_not_fit_is_refused_if_asked_for_and_else_gets_intercepts(data, options, words):
    with pytest.raises(mm.MlmissingError, match=words) as refusal:
        mm.impute(data, time="week", **options)
    assert refusal.value.remedies == [{"time": False}]
    assert mm.impute(data, m=1, seed=1, **options).record.time is None


def test_time_needs_subjects_and_a_value_in_every_row():
    with pytest.raises(mm.OptionError, match="needs cluster="):
        mm.impute(DATA.drop(columns="subject"), time="week")
    with pytest.raises(mm.DataError, match="1 row has no time"):
        mm.impute(DATA.assign(week=DATA["week"].mask(DATA.index == 3)), time="week")
